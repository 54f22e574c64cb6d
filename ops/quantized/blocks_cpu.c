// pipit.BlockMatMul on the CPU. The weights stay packed. A few rows meet each weight as it is
// unpacked; for more, a part of a panel is unpacked into the cache, for the float microkernels.
#include "ops/quantized/tiles_cpu.h"

enum { FEW_ROWS = 3, BOX_ROWS = 192, PART_K = 128 };

// Unpacks rows [first, end) of a panel. With no height it stores them in `to`; otherwise `to` gets
// their products with that many rows of x.
SIMD_INLINE void unpack(const quantized_job *job, int64_t column, int64_t first, int64_t end,
                        const float *x, float *to, int height, int vectors, int bits) {
  const pipit_tensor *scales = &job->inputs[QUANTIZED_SCALE],
                     *zeros = &job->inputs[QUANTIZED_W_ZERO];
  int per_word = 32 / bits, width = vectors * SIMD_LANES;
  const uint32_t *panel = panel_at(job, 0, column) + first / per_word * width;
  int64_t x_step = job->conv.x.strides[4], size = job->params.block_size;
  float middle = job->conv.w.type == PIPIT_INT8 ? (float)(1 << (bits - 1)) : 0;
  floats sums[FEW_ROWS][GEMM_VECTORS] = {{{0}}}, scale[GEMM_VECTORS] = {{0}},
         zero[GEMM_VECTORS] = {{0}};
  for (int64_t k = first, block = first / size; k < end; block++) {
    EACH_VECTOR {
      int64_t at = column + v * SIMD_LANES, left = job->conv.group_outputs - at;
      scale[v] = simd_load_spaced(scales->data, PIPIT_FLOAT32,
                                  block * scales->strides[0] + at * scales->strides[1],
                                  scales->strides[1], left);
      zero[v] = middle + simd_load_spaced(zeros->data, zeros->type,
                                          block * zeros->strides[0] + at * zeros->strides[1],
                                          zeros->strides[1], left);
    }
    for (int64_t stop = OP_MIN(end, (block + 1) * size); k < stop; panel += width) {
      words levels[GEMM_VECTORS] = {{0}};
      EACH_VECTOR levels[v] =
          load_words(panel + v * SIMD_LANES) ^ (bits == 4 ? 0x88888888 : 0x80808080);
      for (int64_t word_end = OP_MIN(stop, k + per_word); k < word_end; k++) {
        EACH_VECTOR {
          floats w = (simd_floats((ints)(levels[v] & ((1u << bits) - 1))) - zero[v]) * scale[v];
          levels[v] >>= bits;
          if (height == 0) simd_store(to + (k - first) * width + v * SIMD_LANES, w);
          EACH_ROW sums[r][v] += x[r * x_step + k] * w;
        }
      }
    }
  }
  EACH_ROW EACH_VECTOR simd_store(to + r * GEMM_PANEL + v * SIMD_LANES, sums[r][v]);
}

static void unpack_any(const quantized_job *job, int64_t column, int64_t first, int64_t end,
                       const float *x, float *to, int height, int vectors) {
  // Only whole panels get loops of their own.
#define CASE(rows)                                                                            \
  if (height == (rows) && vectors == GEMM_VECTORS) {                                          \
    if (job->params.bits == 4) unpack(job, column, first, end, x, to, rows, GEMM_VECTORS, 4); \
    if (job->params.bits == 8) unpack(job, column, first, end, x, to, rows, GEMM_VECTORS, 8); \
    return;                                                                                   \
  }
  CASE(0)
  CASE(1)
  CASE(2)
  CASE(FEW_ROWS)
      unpack(job, column, first, end, NULL, to, 0, OP_MIN(vectors, GEMM_VECTORS), job->params.bits);
}

static void multiply_many(const quantized_job *job, const tile_columns *columns, const float *x,
                          int count, float *sums) {
  _Alignas(floats) float part[PART_K * GEMM_PANEL];
  gemm_row rows[BOX_ROWS];
  for (int r = 0; r < count; r++)
    rows[r] = (gemm_row){r * job->conv.x.strides[4], {r * GEMM_PANEL}};
  for (int64_t k = 0; k < job->k; k += PART_K) {
    gemm_run run = {k, 0, (int)OP_MIN(job->k - k, PART_K)};
    unpack_any(job, columns->first, k, k + run.length, NULL, part, 0, columns->vectors);
    gemm_tile tile = {
        x, part, NULL, k ? sums : NULL, sums, GEMM_TO_Y, columns->vectors * SIMD_LANES, 1, &run};
    tile.ahead = (uintptr_t)part;
    gemm_cpu_tiles(&tile, rows, count, false);
  }
}

static void do_items(const void *context, int64_t first, int64_t end) {
  const quantized_job *job = context;
  int64_t panels = OP_CEIL_DIV(job->conv.group_outputs, GEMM_PANEL);
  int64_t boxes = OP_CEIL_DIV(job->pixels, BOX_ROWS);
  tile_row sums[BOX_ROWS];
  for (int64_t item = first; item < end; item++) {
    int64_t column = item % panels * GEMM_PANEL, row = item / panels * job->pixels / boxes;
    int count = (int)((item / panels + 1) * job->pixels / boxes - row);
    tile_columns columns = quantized_columns(job, column, job->conv.group_outputs - column);
    const float *x = (const float *)job->conv.x.data + row * job->conv.x.strides[4];
    if (count <= FEW_ROWS && columns.vectors == GEMM_VECTORS) {
      unpack_any(job, column, 0, job->k, x, (float *)sums, count, GEMM_VECTORS);
    } else {
      multiply_many(job, &columns, x, count, (float *)sums);
    }
    quantized_epilogue(job, &columns, sums, row, count);
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  quantized_job job = quantized_job_make(call);
  int64_t items =
      OP_CEIL_DIV(job.pixels, BOX_ROWS) * OP_CEIL_DIV(job.conv.group_outputs, GEMM_PANEL);
  op_parallel(context->threads, items,
              (OP_MIN(job.pixels, BOX_ROWS) + 3) * job.k * GEMM_VECTORS / 2, do_items, &job);
  return PIPIT_OK;
}

// A block must end with a word.
static bool supports(const op_call *call, const op_target *target) {
  quantized_job job = quantized_job_make(call);
  return job.k > 0 && job.conv.group_outputs > 0 &&
         (job.params.block_size % 8 == 0 || job.params.block_size >= job.k);
}

SIMD_KERNEL(blocks, .supports = supports, .arrange = quantized_arrange,
            .packing = quantized_packing, .run = run);
