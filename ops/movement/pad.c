#include "ops/movement/pad.h"

#include <inttypes.h>

#include "ops/core/each.h"
#include "ops/core/threads.h"
#include "ops/movement/views.h"

enum { DATA, PADS, CONSTANT, AXES };  // inputs

// What negative amounts leave of an axis.
static int64_t cropped_size(const op_call *call, int axis) {
  const movement_pad_params *params = call->params;
  return call->inputs[DATA].shape[axis] + OP_MIN(params->before[axis], 0) +
         OP_MIN(params->after[axis], 0);
}

pipit_status movement_infer_pad(op_attrs attrs, op_call *call) {
  static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
  const pipit_tensor *in = call->inputs;
  movement_pad_params *params = call->params;
  pipit_tensor y = in[DATA];
  int mode, axes[PIPIT_MAX_RANK];
  OP_TRY(op_attr_choice(attrs, "mode", modes, &mode));
  params->mode = (movement_pad_mode)mode;
  int64_t count = op_present(&in[AXES]) ? pipit_tensor_count(&in[AXES]) : y.rank;
  OP_TRY(movement_read_axes(&in[AXES], count, y.rank, axes));
  OP_REQUIRE(pipit_tensor_count(&in[PADS]) == 2 * count,
             "there are %" PRId64 " pads for %" PRId64 " axes", pipit_tensor_count(&in[PADS]),
             count);
  OP_REQUIRE(!op_present(&in[CONSTANT]) || pipit_tensor_count(&in[CONSTANT]) <= 1,
             "the constant must be a scalar, not %s", op_shape_text(&in[CONSTANT]).text);
  for (int i = 0; i < count; i++) {
    int axis = axes[i];
    int64_t before = params->before[axis] = op_get_int(&in[PADS], i);
    int64_t after = params->after[axis] = op_get_int(&in[PADS], count + i);
    OP_REQUIRE(OP_MIN(before, after) >= -OP_MAX_ELEMENTS &&
                   OP_MAX(before, after) <= OP_MAX_ELEMENTS && y.shape[axis] + before + after >= 0,
               "the pads %" PRId64 " and %" PRId64 " do not fit axis %d of %s", before, after, axis,
               op_shape_text(&in[DATA]).text);
    y.shape[axis] += before + after;
    OP_REQUIRE(mode == MOVEMENT_PAD_CONSTANT || y.shape[axis] == 0 || cropped_size(call, axis) > 0,
               "axis %d has no elements for mode '%s' to repeat", axis, modes[mode]);
  }
  call->outputs[0] = op_tensor(y.type, y.rank, y.shape);
  return PIPIT_OK;
}

// Orders the axes of a gapless tensor; those of size 1 come first.
static bool lies_outside(const pipit_tensor *tensor, int a, int b) {
  if (tensor->shape[a] == 1) return tensor->shape[b] > 1 || a < b;
  return tensor->shape[b] > 1 && tensor->strides[a] > tensor->strides[b];
}

movement_pad_job movement_pad_job_make(const op_call *call) {
  const movement_pad_params *params = call->params;
  const pipit_tensor *x = &call->inputs[DATA], *constant = &call->inputs[CONSTANT],
                     *y = call->outputs;
  movement_pad_job job = {movement_transfer_make(call), movement_transfer_make(call), params->mode};
  job.constant.from = op_present(constant) && pipit_tensor_count(constant) ? constant->data : NULL;
  job.constant.from_type = constant->type;
  int order[PIPIT_MAX_RANK] = {0};
  for (int axis = 0; axis < y->rank; axis++) {
    int place = 0;
    for (int other = 0; other < y->rank; other++) place += lies_outside(y, other, axis);
    order[place] = axis;
  }
  for (; job.rank < y->rank; job.rank++) {
    int axis = order[job.rank];
    job.axes[job.rank] = (movement_pad_axis){y->shape[axis], cropped_size(call, axis),
                                             OP_MAX(params->before[axis], 0), x->strides[axis]};
    job.start += OP_MIN(OP_MAX(-params->before[axis], 0), x->shape[axis]) * x->strides[axis];
  }
  return job;
}

pipit_status movement_pad_on_host(const op_call *call, const op_context *context) {
  movement_pad_job job = movement_pad_job_make(call);
  OP_HOST_EACH(movement_pad_element, job, pipit_tensor_count(&call->outputs[0]));
  return PIPIT_OK;
}

// What a row has of the input is moved as one run.
static void pad_rows(const void *context, int64_t first, int64_t end) {
  const movement_pad_job *job = context;
  const movement_pad_axis *inner = &job->axes[job->rank - 1];
  int64_t before = OP_MIN(inner->before, inner->padded);
  int64_t size = OP_MAX(OP_MIN(inner->size, inner->padded - before), 0), from;
  for (int64_t row = first * inner->padded; row < end * inner->padded; row += inner->padded) {
    bool copied = size > 0 && movement_pad_locate(job, row + before, &from);
    if (copied) movement_move_run(&job->transfer, row + before, 1, from, inner->stride, size);
    for (int64_t i = 0; i < inner->padded; i++) {
      if (copied && i == before) i += size;
      if (i < inner->padded) movement_pad_element(job, row + i);
    }
  }
}

static pipit_status run_rows(const op_call *call, const op_context *context) {
  movement_pad_job job = movement_pad_job_make(call);
  if (job.rank < 1) return movement_pad_on_host(call, context);
  int64_t width = job.axes[job.rank - 1].padded;
  op_parallel(context->threads, pipit_tensor_count(call->outputs) / width, 50 + width / 4, pad_rows,
              &job);
  return PIPIT_OK;
}

const op_kernel movement_pad_rows = {"pad_rows", OP_CPU, NULL, movement_arrange_like_input,
                                     run_rows};
