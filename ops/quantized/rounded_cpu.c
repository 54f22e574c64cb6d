// pipit.BlockMatMul with x rounded to levels, so that each block's sums are integers.
#include "ops/quantized/blocks_cpu.h"

enum { LEVEL_ROWS = 4 };

// The workspace has one of these for each block of each row, and after them the rows' levels.
typedef struct x_block {
  float scale, sum;  // the sum is of its levels
} x_block;

typedef struct work {
  quantized_job job;
  bool vnni;
  int64_t blocks, row_bytes;
  x_block *x_blocks;
  int8_t *levels;
} work;

static work work_make(const op_call *call) {
  work w = {quantized_job_make(call), .x_blocks = call->workspace};
  w.blocks = OP_CEIL_DIV(w.job.k, w.job.params.block_size);
  w.row_bytes = OP_ROUND_UP(w.job.k, 8);
  if (w.x_blocks) w.levels = (int8_t *)(w.x_blocks + w.job.pixels * w.blocks);
  return w;
}

static void round_rows(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  int64_t size = w->job.params.block_size, k = w->job.k;
  for (int64_t row = first; row < end; row++) {
    const float *x = (const float *)w->job.conv.x.data + row * w->job.conv.x.strides[4];
    uint8_t *to = (uint8_t *)w->levels + row * w->row_bytes;
    memset(to + k, 0, (size_t)(w->row_bytes - k));
    for (int64_t block = 0, at = 0; at < k; block++, at += size) {
      int64_t stop = OP_MIN(at + size, k);
      float scale = quantized_block_scale(x + at, stop - at);
      floats sums = {0};
      for (int64_t i = at; i < stop; i += SIMD_LANES) {
        ints levels = simd_round_small(simd_load_some(x + i, stop - i) / scale);
        simd_store_bytes(to + i, levels, stop - i);
        sums += (floats)levels - 0x1.8p23f;
      }
      w->x_blocks[row * w->blocks + block] = (x_block){scale, simd_sum_lanes(sums)};
    }
  }
}

// As add_quads(), which the CPU may lack.
SIMD_INLINE words add_products(words sum, words levels, words x, int bits, bool vnni) {
  if (vnni) return add_quads(sum, levels, x);
#if defined(SIMD_AVX512)
  words pairs = (words)_mm512_maddubs_epi16((__m512i)levels, (__m512i)x);
#elif defined(SIMD_AVX2)
  words pairs = (words)_mm256_maddubs_epi16((__m256i)levels, (__m256i)x);
#endif
#ifdef SIMD_X86
  if (bits == 4)
    return sum + multiply_pairs(pairs, 0x00010001 + (words){0});  // too small to saturate
#endif
  return sum + multiply_pairs(levels & 0x00ff00ff, (words)((shorts)(x << 8) >> 8)) +
         multiply_pairs(levels >> 8 & 0x00ff00ff, (words)((shorts)x >> 8));
}

// Multiplies `height` rows by some vectors of a panel that is `width` columns wide.
SIMD_INLINE void multiply_levels(const work *w, int64_t row, int64_t column, const uint32_t *panel,
                                 int width, floats *sums, int height, int vectors, int bits,
                                 bool vnni) {
  const uint8_t *x = (const uint8_t *)w->levels + row * w->row_bytes;
  int halves = bits == 4 ? 2 : 1;
  const x_block *x_blocks = w->x_blocks + row * w->blocks;
  EACH_ROW EACH_VECTOR sums[r * GEMM_VECTORS + v] = simd_all(0);
  for (int64_t block = 0, k = 0; block < w->blocks; block++) {
    words accumulators[LEVEL_ROWS][GEMM_VECTORS] = {{{0}}};
    for (int64_t stop = OP_MIN(k + w->job.params.block_size, w->job.k); k < stop; panel += width) {
      SIMD_UNROLL
      for (int half = 0; half < halves; half++, k += 4) {
        EACH_VECTOR {
          words levels = load_unsigned(panel + v * SIMD_LANES, bits);
          if (bits == 4) levels = levels >> 4 * half & 0x0f0f0f0f;
          EACH_ROW accumulators[r][v] = add_products(
              accumulators[r][v], levels, repeat_word(x + r * w->row_bytes + k), bits, vnni);
        }
      }
    }
    EACH_VECTOR {
      floats scale, zero;
      load_block(&w->job, block, column + v * SIMD_LANES, bits, &scale, &zero);
      EACH_ROW {
        x_block own = x_blocks[r * w->blocks + block];
        sums[r * GEMM_VECTORS + v] +=
            (simd_floats((ints)accumulators[r][v]) - zero * own.sum) * (scale * own.scale);
      }
    }
  }
}

SIMD_INLINE void multiply_rounded(const work *w, const tile_columns *columns, int64_t row,
                                  int count, tile_row *sums, int bits, bool vnni) {
  const uint32_t *panel = panel_at(&w->job, 0, columns->first);
  int width = columns->vectors * SIMD_LANES;
  for (int r = 0, height; r < count; r += height) {
    floats totals[LEVEL_ROWS * GEMM_VECTORS];
    height = count - r < LEVEL_ROWS || width < GEMM_PANEL ? 1 : LEVEL_ROWS;
    for (int v = 0; v < columns->vectors; v += width == GEMM_PANEL ? GEMM_VECTORS : 1) {
#define CASE(rows, vectors)                                                                   \
  if (height == (rows) && (width == GEMM_PANEL) == ((vectors) > 1))                           \
  multiply_levels(w, row + r, columns->first + v * SIMD_LANES, panel + v * SIMD_LANES, width, \
                  totals + v, rows, vectors, bits, vnni)
      CASE(1, 1);
      CASE(1, GEMM_VECTORS);
      CASE(LEVEL_ROWS, GEMM_VECTORS);
    }
    memcpy(sums + r, totals, (size_t)height * sizeof *sums);
  }
}

static void multiply(const quantized_job *job, const void *context, const tile_columns *columns,
                     int64_t row, int count, tile_row *sums) {
  const work *w = context;
  bool vnni = w->vnni;
  int bits = job->params.bits;
  if (bits == 4 && vnni) multiply_rounded(w, columns, row, count, sums, 4, true);
  if (bits == 4 && !vnni) multiply_rounded(w, columns, row, count, sums, 4, false);
  if (bits == 8 && vnni) multiply_rounded(w, columns, row, count, sums, 8, true);
  if (bits == 8 && !vnni) multiply_rounded(w, columns, row, count, sums, 8, false);
}

static pipit_status run(const op_call *call, const op_context *context) {
  work w = work_make(call);
  w.vnni = context->target.vnni;
  op_parallel(context->threads, w.job.pixels, w.job.k, round_rows, &w);
  blocks_run(&w.job, context->threads, multiply, &w);
  return PIPIT_OK;
}

static void arrange(op_call *call, const op_target *target) {
  quantized_arrange(call, target);
  work w = work_make(call);
  call->workspace_size =
      (size_t)w.job.pixels * ((size_t)w.blocks * sizeof(x_block) + (size_t)w.row_bytes);
}

static bool supports(const op_call *call, const op_target *target) {
  quantized_job job = quantized_job_make(call);
  return blocks_fit(&job) && job.params.rounds_x;
}

SIMD_KERNEL(rounded_blocks, .supports = supports, .arrange = arrange, .packing = quantized_packing,
            .run = run);
