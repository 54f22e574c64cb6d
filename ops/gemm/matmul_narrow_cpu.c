// MatMul on the CPU with a matrix of float16 or bfloat16. A few rows meet each weight as it is
// widened. For more, a part of a panel is widened into the cache, for the float microkernels.
#include "ops/cpu/bytes.h"
#include "ops/cpu/functions.h"
#include "ops/gemm/gemm_cpu.h"
#include "ops/gemm/matmul.h"

#define EACH_ROW SIMD_UNROLL for (int r = 0; r < height; r++)
#define EACH_VECTOR SIMD_UNROLL for (int v = 0; v < GEMM_VECTORS; v++)

enum { FEW_ROWS = 4, BOX_ROWS = 264, PART_K = 128, PREFETCHED_BYTES = 4096, CACHE_LINE = 64 };

// ---- Packing. Panels are whole, and have an even number of rows. A vector's room holds two rows
// of its columns: in turn for bfloat16, which a shift or a mask then widens, and else one after the
// other.

static int64_t panel_size(int64_t k) { return OP_ROUND_UP(k, 2) * GEMM_PANEL; }

static void pack_panels(const void *context, int64_t first, int64_t end) {
  const op_call *call = context;
  const pipit_tensor *source = call->inputs;
  int64_t k = source->shape[0], down = source->strides[0], across = source->strides[1];
  bool in_turn = source->type == PIPIT_BFLOAT16;
  int next_row = in_turn ? 1 : SIMD_LANES, next_column = in_turn ? 2 : 1;
  for (int64_t panel = first; panel < end; panel++) {
    uint16_t *to = (uint16_t *)call->outputs[0].data + panel * panel_size(k);
    int64_t columns = OP_MIN(source->shape[1] - panel * GEMM_PANEL, GEMM_PANEL);
    if (columns < GEMM_PANEL || k % 2) memset(to, 0, (size_t)panel_size(k) * sizeof *to);
    for (int64_t row = 0; row < k; row++) {
      const uint16_t *from =
          (const uint16_t *)source->data + row * down + panel * GEMM_PANEL * across;
      uint16_t *vector = to + row / 2 * 2 * GEMM_PANEL + row % 2 * next_row;
      for (int64_t column = 0; column < columns; column += SIMD_LANES, vector += 2 * SIMD_LANES) {
        for (int64_t i = 0; i < OP_MIN(columns - column, SIMD_LANES); i++) {
          vector[i * next_column] = from[(column + i) * across];
        }
      }
    }
  }
}

static pipit_status run_packer(const op_call *call, const op_context *context) {
  const int64_t *shape = call->inputs[0].shape;
  op_parallel(context->threads, OP_CEIL_DIV(shape[1], GEMM_PANEL), panel_size(shape[0]),
              pack_panels, call);
  return PIPIT_OK;
}

static op_packing packing(const op_call *call) {
  static const op_kernel packer = {SIMD_TEXT(SIMD_NAME(pack_narrow)), OP_CPU, .run = run_packer};
  const pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  int64_t count = OP_CEIL_DIV(w->shape[1], GEMM_PANEL) * panel_size(w->shape[0]);
  return (op_packing){&packer, *w, op_tensor(PIPIT_UINT16, 1, &count)};
}

// Vector v of the first or the second of the two rows at `pair`.
SIMD_INLINE floats widen(const uint16_t *pair, int v, int second, bool bfloat) {
  pair += 2 * v * SIMD_LANES;
  if (!bfloat) return simd_load_halves(pair + second * SIMD_LANES);
  words both = (words)simd_load((const float *)pair);
  return (floats)(second == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) ? both & 0xffff0000
                                                                        : both << 16);
}

// ---- Multiplying

// Some rows times one panel.
typedef struct box {
  const gemm_problem *problem;
  const uint16_t *panel;
  const float *x, *bias, *residual;
  float *y;
  int rows, columns;
} box;

SIMD_INLINE void multiply_few(const box *b, floats sums[][GEMM_VECTORS], int height, bool bfloat) {
  floats accumulators[FEW_ROWS][GEMM_VECTORS] = {{{0}}};
  int64_t x_step = b->problem->a.row_stride, k = b->problem->k;
  const uint16_t *pair = b->panel;
  const float *x = b->x;
  for (; k > 1; k -= 2, x += 2, pair += 2 * GEMM_PANEL) {
    EACH_VECTOR {
      __builtin_prefetch((void *)((uintptr_t)(pair + 2 * v * SIMD_LANES) + PREFETCHED_BYTES), 0, 2);
      EACH_ROW accumulators[r][v] += x[r * x_step] * widen(pair, v, 0, bfloat);
      EACH_ROW accumulators[r][v] += x[r * x_step + 1] * widen(pair, v, 1, bfloat);
    }
  }
  EACH_VECTOR EACH_ROW {
    if (k == 1) accumulators[r][v] += x[r * x_step] * widen(pair, v, 0, bfloat);
    sums[r][v] = accumulators[r][v];
  }
}

static void compute_few(const box *b) {
  const op_result *result = &b->problem->result;
  bool bfloat = b->problem->b.type == PIPIT_BFLOAT16;
  floats sums[FEW_ROWS][GEMM_VECTORS] = {{{0}}};
  SIMD_UNROLL
  for (int height = 1; height <= FEW_ROWS; height++) {
    if (b->rows == height && bfloat) multiply_few(b, sums, height, true);
    if (b->rows == height && !bfloat) multiply_few(b, sums, height, false);
  }
  for (int r = 0; r < b->rows; r++) {
    for (int i = 0, left = b->columns; left > 0; i += SIMD_LANES, left -= SIMD_LANES) {
      floats y = sums[r][i / SIMD_LANES];
      if (b->bias) y += simd_load_some(b->bias + i, left);
      if (b->residual) y += simd_load_some(b->residual + r * result->residual.row_stride + i, left);
      simd_store_some(b->y + r * result->output.row_stride + i, simd_activate(result->epilogue, y),
                      left);
    }
  }
}

static void compute_many(const box *b) {
  const gemm_problem *p = b->problem;
  _Alignas(floats) float part[PART_K * GEMM_PANEL];
  gemm_row rows[BOX_ROWS];
  for (int r = 0; r < b->rows; r++) {
    rows[r] = (gemm_row){r * p->a.row_stride,
                         {r * p->result.output.row_stride, r * p->result.residual.row_stride}};
  }
  int vectors = OP_CEIL_DIV(b->columns, SIMD_LANES),
      tiles = OP_CEIL_DIV(b->rows, GEMM_TILE_ROWS(vectors));
  gemm_run run;
  // While one part is used, its tiles fetch the next between them.
  gemm_tile tile = {
      b->x,
      part,
      b->bias,
      b->residual,
      b->y,
      GEMM_TO_RESIDUAL,
      b->columns,
      1,
      &run,
      .ahead_step = OP_MIN(OP_CEIL_DIV(GEMM_PANEL * sizeof *b->panel, tiles), CACHE_LINE)};
  for (int64_t k = 0; k < p->k; k += PART_K) {
    run = (gemm_run){k, 0, (int)OP_MIN(p->k - k, PART_K)};
    const uint16_t *pair = b->panel + k * GEMM_PANEL;
    for (int i = 0; i < run.length; i += 2, pair += 2 * GEMM_PANEL) {
      for (int v = 0; v < vectors; v++) {
        float *to = part + (i * vectors + v) * SIMD_LANES;
        simd_store(to, widen(pair, v, 0, p->b.type == PIPIT_BFLOAT16));
        simd_store(to + vectors * SIMD_LANES, widen(pair, v, 1, p->b.type == PIPIT_BFLOAT16));
      }
    }
    tile.ahead = (uintptr_t)pair;
    if (k + run.length == p->k) tile.epilogue = p->result.epilogue;
    gemm_cpu_tiles(&tile, rows, b->rows, false);
    tile.bias = NULL;
    tile.addend = tile.y;
    tile.addend_lies = GEMM_TO_Y;
  }
}

static float *element(const op_matrix *matrix, int64_t offset, int64_t row, int64_t column) {
  return (float *)matrix->data + offset + row * matrix->row_stride + column;
}

static void do_boxes(const void *context, int64_t first, int64_t end) {
  const gemm_problem *p = context;
  int64_t panels = OP_CEIL_DIV(p->n, GEMM_PANEL), down = OP_CEIL_DIV(p->m, BOX_ROWS);
  for (int64_t item = first; item < end; item++) {
    int64_t at[OP_WALK_OPERANDS], column = item % panels * GEMM_PANEL, place = item / panels % down;
    int64_t row = place * p->m / down;
    op_walk_offsets(&p->batch, item / panels / down, at);
    box b = {p,
             (const uint16_t *)p->b.data + item % panels * panel_size(p->k),
             element(&p->a, at[GEMM_A], row, 0),
             p->result.bias.data ? element(&p->result.bias, 0, 0, column) : NULL,
             p->result.residual.data ? element(&p->result.residual, at[GEMM_RESIDUAL], row, column)
                                     : NULL,
             element(&p->result.output, at[GEMM_OUTPUT], row, column),
             (int)((place + 1) * p->m / down - row),
             (int)OP_MIN(p->n - column, GEMM_PANEL)};
    (p->m <= FEW_ROWS ? compute_few : compute_many)(&b);
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  gemm_problem p = matmul_problem(call);
  op_parallel(context->threads,
              p.batch.count * OP_CEIL_DIV(p.m, BOX_ROWS) * OP_CEIL_DIV(p.n, GEMM_PANEL),
              (OP_MIN(p.m, BOX_ROWS) + 8) * p.k * GEMM_VECTORS / 2, do_boxes, &p);
  return PIPIT_OK;
}

static bool supports(const op_call *call, const op_target *target) {
  const pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  return w->rank == 2 && pipit_type_size(w->type) == sizeof(uint16_t) && product_is_fast(call) &&
         !op_is_limited(call->params);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_type stored = call->inputs[OP_PRODUCT_WEIGHTS].type;
  gemm_cpu_arrange_matmul(call, target);
  call->inputs[OP_PRODUCT_WEIGHTS].type = stored;
}

SIMD_KERNEL(matmul_narrow, .supports = supports, .arrange = arrange, .packing = packing,
            .run = run);
