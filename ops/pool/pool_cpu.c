// MaxPool and AveragePool on the CPU, a vector of channels at a time.
#include "ops/cpu/bytes.h"
#include "ops/pool/pool.h"

static bool supports(const op_call *call, const op_target *target) {
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS | OP_BYTES) &&
         call->op->variant != POOL_LP && call->output_count == 1 &&
         pipit_tensor_count(&call->inputs[0]) > 0;
}

static void arrange(op_call *call, const op_target *target) {
  simd_widen_all(call);
  if (!simd_runs_along(&call->inputs[0], 1)) op_layout_channels_last(&call->inputs[0], 1);
  op_layout_channels_last(&call->outputs[0], 1);
}

// Several vectors at once share the loops over the taps. Only the last may be partly filled.
SIMD_INLINE void pool_vectors(const pool_span *spans, const int64_t *apart, const pool_job *job,
                              pipit_type type, int64_t x, int64_t y, int vectors, int64_t last,
                              bool is_max, float divisor) {
  floats totals[4];
  float lowest = type == PIPIT_FLOAT32 ? -INFINITY : (float)-simd_sign_bit(type);
  SIMD_UNROLL
  for (int v = 0; v < vectors; v++) totals[v] = simd_all(is_max ? lowest : 0);
  for (int d = 0; d < spans[0].taps; d++) {
    for (int h = 0; h < spans[1].taps; h++) {
      for (int w = 0; w < spans[2].taps; w++) {
        int64_t tap = x + d * apart[0] + h * apart[1] + w * apart[2];
        SIMD_UNROLL
        for (int v = 0; v < vectors; v++) {
          floats next = simd_load_as(job->x.data, type, tap + v * SIMD_LANES,
                                     v < vectors - 1 ? SIMD_LANES : last);
          totals[v] = type != PIPIT_FLOAT32 ? simd_at_least(totals[v], next)
                      : is_max              ? simd_max(totals[v], next)
                                            : totals[v] + next;
        }
      }
    }
  }
  SIMD_UNROLL
  for (int v = 0; v < vectors; v++) {
    simd_store_as(job->y.data, type, y + v * SIMD_LANES, is_max ? totals[v] : totals[v] / divisor,
                  v < vectors - 1 ? SIMD_LANES : last);
  }
}

// An item is a row of the output.
SIMD_INLINE void pool_rows(const pool_job *job, pipit_type type, int64_t first, int64_t end) {
  const pool_params *params = &job->params;
  const int *size = params->window.output, *dilation = params->window.dilation;
  const int64_t *strides = job->x.strides + 2, channels = job->x.shape[1];
  const int64_t apart[] = {dilation[0] * strides[0], dilation[1] * strides[1],
                           dilation[2] * strides[2]};
  bool is_max = type != PIPIT_FLOAT32 || params->kind == POOL_MAX;
  for (int64_t row = first; row < end; row++) {
    pool_span spans[] = {pool_span_at(params, 0, (int)(row / size[1] % size[0]), dilation[0]),
                         pool_span_at(params, 1, (int)(row % size[1]), dilation[1]),
                         {0}};
    int64_t sample = row / size[1] / size[0];
    int64_t y = sample * job->y.strides[0] + row / size[1] % size[0] * job->y.strides[2] +
                row % size[1] * job->y.strides[3];
    for (int column = 0; column < size[2]; column++, y += job->y.strides[4]) {
      spans[2] = pool_span_at(params, 2, column, dilation[2]);
      int64_t x = sample * job->x.strides[0];
      float divisor = 1;
      for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
        if (spans[axis].taps) x += spans[axis].first * strides[axis];
        divisor *= (float)OP_MAX(spans[axis].divisor, 1);
      }
      int64_t i = 0;
      for (; i + 4 * SIMD_LANES <= channels; i += 4 * SIMD_LANES) {
        pool_vectors(spans, apart, job, type, x + i, y + i, 4, SIMD_LANES, is_max, divisor);
      }
      for (; i < channels; i += SIMD_LANES) {
        pool_vectors(spans, apart, job, type, x + i, y + i, 1, channels - i, is_max, divisor);
      }
    }
  }
}

static void do_rows(const void *context, int64_t first, int64_t end) {
  const pool_job job = *(const pool_job *)context;
  if (job.x.type == PIPIT_FLOAT32) pool_rows(&job, PIPIT_FLOAT32, first, end);
  if (job.x.type == PIPIT_UINT8) pool_rows(&job, PIPIT_UINT8, first, end);
  if (job.x.type == PIPIT_INT8) pool_rows(&job, PIPIT_INT8, first, end);
}

static pipit_status run(const op_call *call, const op_context *context) {
  pool_job job = pool_job_make(call);
  const int64_t *shape = job.y.shape;
  const int *kernel = job.params.window.kernel;
  double taps = OP_MIN((double)kernel[0] * kernel[1] * kernel[2], 1e4);
  int64_t cycles = shape[4] * OP_CEIL_DIV(shape[1], SIMD_LANES) * (int64_t)(4 + 2 * taps);
  op_parallel(context->threads, shape[0] * shape[2] * shape[3], cycles, do_rows, &job);
  return PIPIT_OK;
}

SIMD_KERNEL(pool, .supports = supports, .arrange = arrange, .run = run);
