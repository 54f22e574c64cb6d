#include "ops/quantized/tiles_cpu.h"

#include "ops/cpu/functions.h"
#include "ops/quantized/levels.h"

// ---- Packing

typedef struct pack_job {
  const pipit_tensor *source;  // [group, column, K...]
  uint32_t *panels;
  int bits;
} pack_job;

static void pack_panels(const void *context, int64_t first, int64_t end) {
  const pack_job *job = context;
  const pipit_tensor *source = job->source;
  int64_t columns = source->shape[1], across = OP_CEIL_DIV(columns, GEMM_PANEL);
  int64_t k = op_tensor_extent(source, 2, source->rank), rows = panel_rows(k, job->bits);
  int bits = job->bits,
      middle = bits == 8 ? 128 - simd_sign_bit(source->type) : -simd_sign_bit(source->type) / 16;
  op_walk terms = {source->rank - 2, k};
  memcpy(terms.shape, source->shape + 2, (size_t)terms.rank * sizeof *terms.shape);
  memcpy(terms.strides[0], source->strides + 2, (size_t)terms.rank * sizeof *terms.shape);
  for (int64_t item = first; item < end; item++) {
    int64_t group = item / across, column = item % across * GEMM_PANEL, step = source->strides[1];
    int64_t count = OP_MIN(columns - column, GEMM_PANEL), width = OP_ROUND_UP(count, SIMD_LANES);
    uint32_t *panel = job->panels + (group * OP_ROUND_UP(columns, SIMD_LANES) + column) * rows;
    uint32_t *restrict sums = panel + (rows - 1) * width;
    memset(panel, 0, (size_t)(rows * width) * sizeof *panel);
    const uint8_t *from =
        (const uint8_t *)source->data + group * source->strides[0] + column * step;
    simd_cursor term;
    simd_cursor_start(&term, &terms, 0);
    for (int64_t i = 0; i < k; i++, simd_cursor_advance(&term, &terms, 1)) {
      uint32_t *restrict row = panel + i * bits / 32 * width;
      for (int64_t c = 0; c < count; c++) {
        uint32_t level = (uint32_t)(int8_t)(from[term.at[0] + c * step] - middle);
        row[c] |= (level & ((1u << bits) - 1)) << panel_shift((int)(i % 8), bits);
        sums[c] += level;
      }
    }
  }
}

static pipit_status pack(const op_call *call, const op_context *context, int bits) {
  const pipit_tensor *source = call->inputs;
  int64_t count = source->shape[0] * OP_CEIL_DIV(source->shape[1], GEMM_PANEL);
  op_parallel(context->threads, count, pipit_tensor_count(source) / count, pack_panels,
              &(pack_job){source, call->outputs[0].data, bits});
  return PIPIT_OK;
}

static pipit_status pack_4(const op_call *call, const op_context *c) { return pack(call, c, 4); }
static pipit_status pack_8(const op_call *call, const op_context *c) { return pack(call, c, 8); }

op_packing quantized_packing(const op_call *call) {
  static const op_kernel packers[] = {{SIMD_TEXT(SIMD_NAME(pack_4_bits)), OP_CPU, .run = pack_4},
                                      {SIMD_TEXT(SIMD_NAME(pack_8_bits)), OP_CPU, .run = pack_8}};
  quantized_job job = quantized_job_make(call);
  const int64_t *shape = job.conv.w.shape, *strides = job.conv.w.strides;
  int64_t groups = job.params.conv.groups, columns = job.conv.group_outputs;
  pipit_tensor view = {.type = job.conv.w.type,
                       .rank = 6,
                       .shape = {groups, columns, shape[2], shape[3], shape[4], shape[1]},
                       .strides = {columns * strides[0], strides[0], strides[2], strides[3],
                                   strides[4], strides[1]}};
  int64_t count = groups * OP_ROUND_UP(columns, SIMD_LANES) * panel_rows(job.k, job.params.bits);
  return (op_packing){&packers[job.params.bits == 8], view, op_tensor(PIPIT_UINT32, 1, &count)};
}

// ---- The epilogue

SIMD_INLINE floats load_columns(const pipit_tensor *values, int64_t first, int64_t count) {
  if (!op_present(values)) return simd_all(0);
  pipit_type type = values->type == PIPIT_INT32 ? PIPIT_FLOAT32 : values->type;  // only the bits
  return simd_load_spaced(values->data, type, first * values->strides[0], values->strides[0],
                          count);
}

tile_columns quantized_columns(const quantized_job *job, int64_t first, int64_t count) {
  const pipit_tensor *in = job->inputs;
  tile_columns columns = {first, (int)OP_MIN(count, GEMM_PANEL)};
  for (int v = 0; v < GEMM_VECTORS && count > 0; v++, first += SIMD_LANES, count -= SIMD_LANES) {
    columns.vectors++;
    columns.bias[v] = load_columns(&in[OP_PRODUCT_BIAS], first, count);
    if (job->params.block_size) continue;
    columns.scale[v] = load_columns(&in[QUANTIZED_SCALE], first, count);
    columns.offset[v] = (words)load_columns(&in[QUANTIZED_OFFSET], first, count);
    floats zero = load_columns(&in[QUANTIZED_W_ZERO], first, count);
    columns.w_zero[v] = (words) __builtin_convertvector(zero, ints);
  }
  return columns;
}

// With `plain` there is no residual, and at most a Clip. `lanes` of this vector are columns.
SIMD_INLINE void finish_vector(const quantized_job *job, const tile_columns *columns,
                               tile_row *sums, int64_t pixel, int count, int v, int lanes,
                               bool plain) {
  const op_epilogue epilogue = job->params.conv.epilogue;
  int64_t column = columns->first + v * SIMD_LANES, y_step = job->conv.result.output.row_stride;
  int64_t at = pixel * y_step + column, residual_step = job->conv.result.residual.row_stride;
  const float *residual = plain ? NULL : job->conv.residual.data;
  void *y = job->conv.y.data;
  pipit_type type = plain ? PIPIT_UINT8 : job->conv.y.type;
  bool integer = plain || !job->params.block_size;
  float factor = job->params.y_factor;
  int zero = job->params.y_zero;
  floats low = simd_all(levels_lowest(job->conv.y.type) - (float)zero), high = low + 255;
  if (plain && epilogue.activation) {  // the factor is positive, so the two clips are one
    floats clipped = simd_clip(simd_all(epilogue.alpha * factor), low[0], high[0]);
    high = simd_clip(simd_all(epilogue.beta * factor), low[0], high[0]);
    low = clipped;
  }
  words offset = columns->offset[v];
  floats scale = columns->scale[v], bias = columns->bias[v];
  for (int r = 0; r < count; r++, at += y_step) {
    words sum = sums[r][v] + offset;
    if (type == PIPIT_INT32) {
      simd_store_some((float *)y + at, (floats)sum, lanes);
      continue;
    }
    floats x = integer ? simd_floats((ints)sum) * scale + bias : (floats)sum + bias;
    if (residual) x += simd_load_some(residual + (pixel + r) * residual_step + column, lanes);
    if (!plain) x = simd_activate(epilogue, x);
    if (type == PIPIT_FLOAT32) {
      simd_store_some((float *)y + at, x, lanes);
    } else {
      simd_store_bytes((uint8_t *)y + at, simd_saturate(x * factor, low, high) + zero, lanes);
    }
  }
}

void quantized_epilogue(const quantized_job *job, const tile_columns *columns, tile_row *sums,
                        int64_t pixel, int count) {
  bool plain = OP_TYPE_IN(job->conv.y.type, OP_BYTES) && !job->conv.residual.data &&
               job->params.conv.epilogue.activation <= OP_ACTIVATION_CLIP;
  for (int v = 0, left = columns->count; left > 0; v++, left -= SIMD_LANES) {
    if (plain && left >= SIMD_LANES) {
      finish_vector(job, columns, sums, pixel, count, v, SIMD_LANES, true);
    } else {
      finish_vector(job, columns, sums, pixel, count, v, left, false);
    }
  }
}
