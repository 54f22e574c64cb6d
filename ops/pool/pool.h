// MaxPool, AveragePool and LpPool over one to three spatial axes.
#ifndef OPS_POOL_POOL_H
#define OPS_POOL_POOL_H

#include "ops/core/lines.h"
#include "ops/core/op.h"
#include "ops/core/window.h"

OP_BEGIN_C

typedef enum pool_kind { POOL_MAX, POOL_AVERAGE, POOL_LP } pool_kind;

typedef struct pool_params {
  op_window window;
  pool_kind kind;
  int counts_padding, column_major_indices, power;
} pool_params;

// The tensors are NCDHW.
typedef struct pool_job {
  pool_params params;
  pipit_tensor x, y;
  int64_t *indices;  // dense, or NULL
} pool_job;

pool_job pool_job_make(const op_call *call);

extern const op_kernel pool_cuda_tiles, pool_cuda_each, pool_cudnn;

OP_END_C

// The part of a window that lies on the input, along one axis.
typedef struct pool_span {
  int first;    // the position of its first tap
  int taps;     // how many there are
  int divisor;  // how many an average counts
} pool_span;

OP_INLINE int pool_taps_within(int distance, int dilation) {
  return distance <= 0 ? 0 : dilation == 1 ? distance : OP_CEIL_DIV(distance, dilation);
}

OP_INLINE pool_span pool_span_at(const pool_params *params, int axis, int place, int dilation) {
  const op_window *window = &params->window;
  int kernel = window->kernel[axis];
  int origin = place * window->stride[axis] - window->pad_begin[axis];
  int room = window->input[axis] - origin, skipped = pool_taps_within(-origin, dilation);
  int inside = pool_taps_within(room, dilation);
  int padded = pool_taps_within(room + window->pad_end[axis], dilation);
  int taps = OP_MAX(OP_MIN(inside, kernel) - skipped, 0);
  pool_span span = {origin + skipped * dilation, taps,
                    params->counts_padding ? OP_MIN(padded, kernel) : taps};
  return span;
}

// A position's number among all the input's elements, as MaxPool's second output gives it.
OP_INLINE int64_t pool_index(const pool_job *job, int64_t plane, const int *at) {
  const int *size = job->params.window.input;
  for (int i = 0; i < OP_WINDOW_AXES; i++) {
    int axis = job->params.column_major_indices ? OP_WINDOW_AXES - 1 - i : i;
    plane = plane * size[axis] + at[axis];
  }
  return plane;
}

OP_INLINE void pool_element(const pool_job *job, int64_t index) {
  const pool_params *params = &job->params;
  const pipit_tensor *x = &job->x;
  const int *dilation = params->window.dilation;
  pool_span spans[OP_WINDOW_AXES];
  int64_t plane = index, winner = -1;
  double divisor = 1, total = 0;
  for (int axis = OP_WINDOW_AXES - 1; axis >= 0; axis--) {
    spans[axis] =
        pool_span_at(params, axis, (int)(plane % params->window.output[axis]), dilation[axis]);
    plane /= params->window.output[axis];
    divisor *= OP_MAX(spans[axis].divisor, 1);
  }
  if (params->kind == POOL_MAX) total = x->type == PIPIT_INT8 ? INT8_MIN : -INFINITY;
  int64_t start = plane / x->shape[1] * x->strides[0] + plane % x->shape[1] * x->strides[1];
  for (int d = 0; d < spans[0].taps; d++) {
    for (int h = 0; h < spans[1].taps; h++) {
      for (int w = 0; w < spans[2].taps; w++) {
        int at[] = {spans[0].first + d * dilation[0], spans[1].first + h * dilation[1],
                    spans[2].first + w * dilation[2]};
        double value = op_load_double(
            x->data, x->type,
            start + at[0] * x->strides[2] + at[1] * x->strides[3] + at[2] * x->strides[4]);
        if (params->kind != POOL_MAX) {
          total += params->kind == POOL_LP ? pow(fabs(value), params->power) : value;
        } else if (winner < 0 || value > total || isnan(value)) {
          total = value;
          winner = pool_index(job, plane, at);
        }
      }
    }
  }
  if (params->kind == POOL_AVERAGE) total /= divisor;
  if (params->kind == POOL_LP) total = pow(total, 1.0 / params->power);
  op_store_double(job->y.data, job->y.type, op_offset(&job->y, index), total);
  if (job->indices) job->indices[index] = winner;
}

#endif  // OPS_POOL_POOL_H
