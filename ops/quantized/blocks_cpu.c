// pipit.BlockMatMul on the CPU. The weights stay packed. A few rows meet each weight as it is
// unpacked; for more, a part of a panel is unpacked into the cache, for the float microkernels.
#include "ops/quantized/blocks_cpu.h"

enum { FEW_ROWS = 2, PART_K = 128 };

// Unpacks rows [first, end) of a panel, from its vector `from` on. With no height it stores them in
// `to`; otherwise `to` gets their products with that many rows of x.
SIMD_INLINE void unpack(const quantized_job *job, const tile_columns *columns, int from,
                        int64_t first, int64_t end, const float *x, float *to, int height,
                        int vectors, int bits) {
  int per_word = 32 / bits, width = columns->vectors * SIMD_LANES;
  int64_t column = columns->first + from * SIMD_LANES;
  const uint32_t *panel =
      panel_at(job, 0, columns->first) + first / per_word * width + from * SIMD_LANES;
  int64_t x_step = job->conv.x.strides[4], size = job->params.block_size;
  floats sums[FEW_ROWS][GEMM_VECTORS] = {{{0}}}, scale[GEMM_VECTORS] = {{0}},
         zero[GEMM_VECTORS] = {{0}};
  for (int64_t k = first, block = first / size; k < end; block++) {
    EACH_VECTOR load_block(job, block, column + v * SIMD_LANES, bits, &scale[v], &zero[v]);
    for (int64_t stop = OP_MIN(end, (block + 1) * size); k < stop; k += per_word, panel += width) {
      words levels[GEMM_VECTORS] = {{0}};
      EACH_VECTOR levels[v] = load_unsigned(panel + v * SIMD_LANES, bits);
      SIMD_UNROLL
      for (int i = 0; i < per_word; i++) {
        if (k + i == stop) break;
        EACH_VECTOR {
          ints level = (ints)(levels[v] >> panel_shift(i, bits) & ((1u << bits) - 1));
          floats w = (simd_floats(level) - zero[v]) * scale[v];
          if (height == 0) simd_store(to + (k + i - first) * width + v * SIMD_LANES, w);
          EACH_ROW sums[r][v] += x[r * x_step + k + i] * w;
        }
      }
    }
  }
  EACH_ROW EACH_VECTOR simd_store(to + r * GEMM_PANEL + v * SIMD_LANES, sums[r][v]);
}

// With no height, it unpacks only vector v of the panel's columns.
static void unpack_any(const quantized_job *job, const tile_columns *columns, int v, int64_t first,
                       int64_t end, const float *x, float *to, int height) {
#define CASE(rows, vectors, size)                     \
  if (height == (rows) && job->params.bits == (size)) \
  unpack(job, columns, v, first, end, x, to, rows, vectors, size)
  CASE(0, 1, 4);
  CASE(0, 1, 8);
  CASE(1, GEMM_VECTORS, 4);
  CASE(1, GEMM_VECTORS, 8);
  CASE(FEW_ROWS, GEMM_VECTORS, 4);
  CASE(FEW_ROWS, GEMM_VECTORS, 8);
}

static void multiply_many(const quantized_job *job, const tile_columns *columns, const float *x,
                          int count, float *sums) {
  _Alignas(floats) float part[PART_K * GEMM_PANEL];
  gemm_row rows[BOX_ROWS];
  for (int r = 0; r < count; r++)
    rows[r] = (gemm_row){r * job->conv.x.strides[4], {r * GEMM_PANEL}};
  for (int64_t k = 0; k < job->k; k += PART_K) {
    gemm_run run = {k, 0, (int)OP_MIN(job->k - k, PART_K)};
    for (int v = 0; v < columns->vectors; v++)
      unpack_any(job, columns, v, k, k + run.length, NULL, part + v * SIMD_LANES, 0);
    gemm_tile tile = {
        x, part, NULL, k ? sums : NULL, sums, GEMM_TO_Y, columns->vectors * SIMD_LANES, 1, &run};
    tile.ahead = (uintptr_t)part;
    gemm_cpu_tiles(&tile, rows, count, false);
  }
}

static void multiply(const quantized_job *job, const void *context, const tile_columns *columns,
                     int64_t row, int count, tile_row *sums) {
  const float *x = (const float *)job->conv.x.data + row * job->conv.x.strides[4];
  if (count <= FEW_ROWS && columns->vectors == GEMM_VECTORS) {
    unpack_any(job, columns, 0, 0, job->k, x, (float *)sums, count);
  } else {
    multiply_many(job, columns, x, count, (float *)sums);
  }
}

typedef struct items {
  const quantized_job *job;
  blocks_multiply *multiply;
  const void *context;
} items;

static void do_items(const void *context, int64_t first, int64_t end) {
  const items *all = context;
  const quantized_job *job = all->job;
  int64_t panels = OP_CEIL_DIV(job->conv.group_outputs, GEMM_PANEL);
  tile_row sums[BOX_ROWS];
  for (int64_t item = first; item < end; item++) {
    int64_t column = item % panels * GEMM_PANEL, row = item / panels * BOX_ROWS;
    int count = (int)OP_MIN(job->pixels - row, BOX_ROWS);
    tile_columns columns = quantized_columns(job, column, job->conv.group_outputs - column);
    all->multiply(job, all->context, &columns, row, count, sums);
    quantized_epilogue(job, &columns, sums, row, count);
  }
}

void blocks_run(const quantized_job *job, op_threads *threads, blocks_multiply *multiply,
                const void *context) {
  int64_t count =
      OP_CEIL_DIV(job->pixels, BOX_ROWS) * OP_CEIL_DIV(job->conv.group_outputs, GEMM_PANEL);
  op_parallel(threads, count, (OP_MIN(job->pixels, BOX_ROWS) + 3) * job->k * GEMM_VECTORS / 2,
              do_items, &(items){job, multiply, context});
}

static pipit_status run(const op_call *call, const op_context *context) {
  quantized_job job = quantized_job_make(call);
  blocks_run(&job, context->threads, multiply, NULL);
  return PIPIT_OK;
}

static bool supports(const op_call *call, const op_target *target) {
  quantized_job job = quantized_job_make(call);
  return blocks_fit(&job) && !job.params.rounds_x;
}

SIMD_KERNEL(blocks, .supports = supports, .arrange = quantized_arrange,
            .packing = quantized_packing, .run = run);
