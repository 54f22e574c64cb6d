// The microkernels: one template, for every size of tile. Each sum is added up in the same order
// whatever its tile, so results do not depend on how the work was cut up.
#include "ops/cpu/functions.h"
#include "ops/gemm/gemm_cpu.h"

#define EACH_ROW SIMD_UNROLL for (int r = 0; r < height; r++)
#define EACH_VECTOR SIMD_UNROLL for (int v = 0; v < vectors; v++)

// Only a row's last vector may hang over the edge.
SIMD_INLINE floats load_part(const float *row, int v, int vectors, int last) {
  row += v * SIMD_LANES;
  return v < vectors - 1 ? simd_load(row) : simd_load_some(row, last);
}

SIMD_INLINE void compute(gemm_tile *tile, const gemm_row *rows, int height, int vectors,
                         bool depthwise) {
  int last = tile->columns - (vectors - 1) * SIMD_LANES;
  floats accumulators[GEMM_MOST_ROWS][GEMM_VECTORS], w[GEMM_VECTORS];
  EACH_VECTOR w[v] = tile->bias ? load_part(tile->bias, v, vectors, last) : simd_all(0);
  EACH_ROW EACH_VECTOR accumulators[r][v] = w[v];

  const float *x[GEMM_MOST_ROWS];
  EACH_ROW x[r] = tile->x + rows[r].x;
  uintptr_t ahead = tile->ahead, ahead_step = tile->ahead_step;
  for (const gemm_run *run = tile->runs; run < tile->runs + tile->run_count; run++) {
    const float *panel = tile->panel + (int64_t)run->first * vectors * SIMD_LANES;
    int64_t k = run->x, end = k + run->length;
    do {
      EACH_VECTOR w[v] = simd_load(panel + v * SIMD_LANES);
      panel += vectors * SIMD_LANES;
      if (depthwise) {
        EACH_ROW EACH_VECTOR accumulators[r][v] += load_part(x[r] + k, v, vectors, last) * w[v];
        break;
      }
      EACH_ROW EACH_VECTOR accumulators[r][v] += x[r][k] * w[v];
      if (vectors > 1) __builtin_prefetch((const void *)ahead, 0, 2);  // else loads are the limit
      ahead += ahead_step;
    } while (++k < end);
  }
  tile->ahead = ahead;

  if (tile->addend) {
    EACH_ROW {
      const float *addend = tile->addend + rows[r].to[tile->addend_lies];
      EACH_VECTOR accumulators[r][v] += load_part(addend, v, vectors, last);
    }
  }
  if (tile->epilogue.activation == OP_ACTIVATION_CLIP) {
    EACH_ROW EACH_VECTOR accumulators[r][v] =
        simd_clip(accumulators[r][v], tile->epilogue.alpha, tile->epilogue.beta);
  } else if (tile->epilogue.activation == OP_ACTIVATION_LEAKY) {
    const op_epilogue leaky = {OP_ACTIVATION_LEAKY, tile->epilogue.alpha};
    EACH_ROW EACH_VECTOR accumulators[r][v] = simd_activate(leaky, accumulators[r][v]);
  }
  float *y = tile->y;
  EACH_ROW {
    float *to = y + rows[r].to[GEMM_TO_Y];
    EACH_VECTOR if (v < vectors - 1) simd_store(to + v * SIMD_LANES, accumulators[r][v]);
    simd_store_some(to + (vectors - 1) * SIMD_LANES, accumulators[r][vectors - 1], last);
  }
}

typedef void microkernel(gemm_tile *tile, const gemm_row *rows);

// clang-format off
#define UP_TO_6(F, vectors) F(1, vectors) F(2, vectors) F(3, vectors) F(4, vectors) F(5, vectors) F(6, vectors)
#define UP_TO_8(F, vectors) UP_TO_6(F, vectors) F(7, vectors) F(8, vectors)
#if GEMM_VECTORS == 4
#define EACH_SIZE(F) UP_TO_8(F, 1) UP_TO_8(F, 2) UP_TO_8(F, 3) UP_TO_6(F, 4)
#else
#define EACH_SIZE(F) UP_TO_8(F, 1) UP_TO_6(F, 2)
#endif
// clang-format on

#define DEFINE(height, vectors)                                                       \
  static void dense_##height##x##vectors(gemm_tile *tile, const gemm_row *rows) {     \
    compute(tile, rows, height, vectors, false);                                      \
  }                                                                                   \
  static void depthwise_##height##x##vectors(gemm_tile *tile, const gemm_row *rows) { \
    compute(tile, rows, height, vectors, true);                                       \
  }
EACH_SIZE(DEFINE)

#define ENTRY(height, vectors) \
  [(vectors)-1][(height)-1] = {dense_##height##x##vectors, depthwise_##height##x##vectors},
static microkernel *const microkernels[GEMM_VECTORS][GEMM_MOST_ROWS][2] = {EACH_SIZE(ENTRY)};

// The activations that are too long to repeat in every microkernel find the tile in the cache.
static void activate(const gemm_tile *tile, const gemm_row *rows, int height) {
  op_epilogue epilogue = tile->epilogue;
  for (int r = 0, columns = tile->columns; r < height; r++) {
    float *y = tile->y + rows[r].to[GEMM_TO_Y];
    for (int i = 0; i < columns; i += SIMD_LANES) {
      simd_store_some(y + i, simd_activate(epilogue, simd_load_some(y + i, columns - i)),
                      columns - i);
    }
  }
}

void gemm_cpu_tiles(gemm_tile *tile, const gemm_row *rows, int count, bool depthwise) {
  int vectors = OP_CEIL_DIV(tile->columns, SIMD_LANES), most = GEMM_TILE_ROWS(vectors);
  for (int height; count > 0; count -= height, rows += height) {
    // A low tile waits on its own accumulators, so the last two share their rows.
    height = count <= most ? count : count < 2 * most ? (count + 1) / 2 : most;
    microkernels[vectors - 1][height - 1][depthwise](tile, rows);
    op_activation kind = tile->epilogue.activation;
    if (kind > OP_ACTIVATION_CLIP && kind != OP_ACTIVATION_LEAKY) activate(tile, rows, height);
  }
}
