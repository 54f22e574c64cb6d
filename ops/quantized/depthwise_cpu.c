// Integer convolutions in which each column reads its own channel. An item is a box of pixels
// times a panel. Only a pixel that has padding is gathered first.
#include "ops/quantized/windows_cpu.h"

typedef struct work {
  quantized_job job;
  tap_runs taps;
} work;

// `x` has the bytes of tap i at offsets[i].
SIMD_INLINE void sum_taps(const uint8_t *x, const int64_t *offsets, int taps, tile_row *weights,
                          words *sums, int vectors, int last, int sign) {
  words accumulators[GEMM_VECTORS] = {{0}};
  _Pragma("GCC unroll 3") for (int tap = 0; tap < taps; tap++) {
    EACH_VECTOR {
      ints bytes =
          simd_load_bytes(x + offsets[tap] + v * SIMD_LANES, v < vectors - 1 ? SIMD_LANES : last);
      accumulators[v] += multiply_pairs((words)(bytes ^ sign), weights[tap][v]);
    }
  }
  EACH_VECTOR sums[v] = accumulators[v];
}

// With `whole`, the columns fill their vectors, and x is unsigned.
SIMD_INLINE void do_panel(const work *w, const pixel_box *box, int64_t column, int vectors,
                          bool whole) {
  const quantized_job *job = &w->job;
  const conv_job *conv = &job->conv;
  tile_columns columns = quantized_columns(job, column, conv->y.shape[1] - column);
  int last = whole ? SIMD_LANES : columns.count - (vectors - 1) * SIMD_LANES;
  int sign = whole ? 0 : simd_sign_bit(conv->x.type), taps = w->taps.count;
  tile_row weights[MOST_RUNS], sums[EPILOGUE_ROWS];
  int64_t gathered_offsets[MOST_RUNS];
  for (int tap = 0; tap < taps; tap++) {
    gathered_offsets[tap] = tap * columns.count;
    EACH_VECTOR {
      floats levels =
          simd_load_as(conv->w.data, conv->w.type, tap * conv->y.shape[1] + column + v * SIMD_LANES,
                       columns.count - v * SIMD_LANES);
      weights[tap][v] = (words) __builtin_convertvector(levels, ints) - columns.w_zero[v];
      columns.offset[v] -= weights[tap][v] * (uint32_t)(job->x_zero + sign);
    }
  }
  const uint8_t *x = (const uint8_t *)conv->x.data + column;
  for (int first = 0; first < box->count; first += EPILOGUE_ROWS) {
    int most = OP_MIN(box->count - first, EPILOGUE_ROWS);
    for (int r = 0; r < most; r++) {
      uint8_t gathered[MOST_RUNS * GEMM_PANEL];
      const uint8_t *from = box->padded[first + r] ? gathered : x + box->offsets[first + r];
      const int64_t *offsets = box->padded[first + r] ? gathered_offsets : w->taps.offsets;
      if (box->padded[first + r])
        quantized_gather(job, box, first + r, column, columns.count, gathered);
      if (taps == 9) sum_taps(from, offsets, 9, weights, sums[r], vectors, last, sign);
      if (taps != 9) sum_taps(from, offsets, taps, weights, sums[r], vectors, last, sign);
    }
    quantized_epilogue(job, &columns, sums, box->first + first, most);
  }
}

static void do_items(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  const quantized_job *job = &w->job;
  int64_t channels = job->conv.y.shape[1], panels = OP_CEIL_DIV(channels, GEMM_PANEL);
  pixel_box box;
  for (int64_t item = first; item < end; item++) {
    int64_t pixel = item / panels * BOX_PIXELS, column = item % panels * GEMM_PANEL;
    int columns = (int)OP_MIN(channels - column, GEMM_PANEL);
    if (item == first || column == 0)
      quantized_box(job, pixel, (int)OP_MIN(job->pixels - pixel, BOX_PIXELS), &box);
    bool whole = columns % SIMD_LANES == 0 && job->conv.x.type == PIPIT_UINT8;
    SIMD_UNROLL
    for (int vectors = 1; vectors <= GEMM_VECTORS; vectors++) {
      if (vectors != OP_CEIL_DIV(columns, SIMD_LANES)) continue;
      if (whole) do_panel(w, &box, column, vectors, true);
      if (!whole) do_panel(w, &box, column, vectors, false);
    }
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  work w = {quantized_job_make(call)};
  quantized_runs(&w.job, 0, &w.taps);
  int64_t items =
      OP_CEIL_DIV(w.job.pixels, BOX_PIXELS) * OP_CEIL_DIV(w.job.conv.y.shape[1], GEMM_PANEL);
  op_parallel(context->threads, items,
              OP_MIN(w.job.pixels, BOX_PIXELS) * (w.job.taps + 4) * GEMM_VECTORS, do_items, &w);
  return PIPIT_OK;
}

static bool supports(const op_call *call, const op_target *target) {
  quantized_job job = quantized_job_make(call);
  return call->op->variant == QUANTIZED_CONV && job.conv.group_inputs == 1 &&
         job.conv.group_outputs == 1 && job.taps <= MOST_RUNS && integer_supports(call, target);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_tensor *weights = &call->inputs[OP_PRODUCT_WEIGHTS];
  quantized_arrange(call, target);
  product_repack(weights, weights->type, 0, 1);
}

SIMD_KERNEL(integer_depthwise, .supports = supports, .arrange = arrange, .run = run);
