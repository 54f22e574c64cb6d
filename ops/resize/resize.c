#include "ops/resize/resize.h"

#include "ops/core/each.h"
#include "ops/resize/roi_align.h"

typedef struct resize_params {
  int axis_count, axes[2];
  float outside;
} resize_params;

static pipit_status resize_infer(op_attrs attrs, op_call *call) {
  resize_params *params = call->params;
  pipit_tensor x = call->inputs[0];
  const int64_t *axes;
  params->axis_count = op_attr_ints(attrs, "axes", &axes);
  params->outside = op_attr_float(attrs, "outside", 0);
  OP_REQUIRE(params->axis_count == 1 + op_present(&call->inputs[3]), "each axis needs its tables");
  for (int i = 0; i < params->axis_count; i++) {
    const pipit_tensor *indices = &call->inputs[1 + 2 * i], *weights = indices + 1;
    OP_TRY(op_axis(axes[i], x.rank, &params->axes[i]));
    OP_REQUIRE(indices->type == PIPIT_INT32 && indices->rank == 2 &&
                   op_same_shape(indices, weights) &&
                   (indices->shape[1] == 1 || OP_TYPE_IN(x.type, OP_FLOATS)),
               "the tables of axis %d are malformed", params->axes[i]);
    x.shape[params->axes[i]] = indices->shape[0];
  }
  call->outputs[0] = op_tensor(x.type, x.rank, x.shape);
  return PIPIT_OK;
}

void resize_arrange(op_call *call, const op_target *target) {
  for (int i = 1; i < call->input_count; i++) op_layout_dense(&call->inputs[i]);
  op_layout_like(&call->outputs[0], &call->inputs[0]);
}

resize_job resize_job_make(const op_call *call) {
  const resize_params *params = call->params;
  pipit_tensor operands[OP_WALK_OPERANDS] = {call->outputs[0], call->inputs[0]};
  resize_job job = {op_elements_of(&call->inputs[0]), op_elements_of(&call->outputs[0]),
                    params->outside, .tables[1].taps = 1};
  for (int i = 0; i < params->axis_count; i++) {
    const pipit_tensor *indices = &call->inputs[1 + 2 * i];
    int axis = params->axes[i];
    job.tables[i] = (resize_table){indices->data, op_elements_of(indices + 1),
                                   call->inputs[0].strides[axis], (int)indices->shape[1]};
    operands[RESIZE_AT_X].strides[axis] = 0;
    operands[RESIZE_AT_TABLE + i].strides[axis] = indices->shape[1];
  }
  job.walk = op_walk_make(operands, OP_WALK_OPERANDS, OP_ALL_AXES);
  return job;
}

static pipit_status resize_run(const op_call *call, const op_context *context) {
  resize_job job = resize_job_make(call);
  OP_HOST_EACH(resize_element, job, job.walk.count);
  return PIPIT_OK;
}

static pipit_status grid_infer(op_attrs attrs, op_call *call) {
  // The last two are the names from before opset 20.
  static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
  static const resize_filter filters[] = {RESIZE_LINEAR, RESIZE_NEAREST, RESIZE_CUBIC,
                                          RESIZE_LINEAR, RESIZE_CUBIC};
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  const pipit_tensor *x = &call->inputs[0], *grid = &call->inputs[1];
  int mode, padding, axes = x->rank - 2;
  OP_TRY(op_attr_choice(attrs, "mode", modes, &mode));
  OP_TRY(op_attr_choice(attrs, "padding_mode", paddings, &padding));
  *(grid_params *)call->params = (grid_params){filters[mode], (grid_padding)padding,
                                               op_attr_int(attrs, "align_corners", 0) != 0};
  OP_REQUIRE(axes >= 1 && grid->rank == x->rank && grid->shape[0] == x->shape[0] &&
                 grid->shape[axes + 1] == axes,
             "the grid %s does not fit the input %s", op_shape_text(grid).text,
             op_shape_text(x).text);
  OP_SUPPORT(axes <= OP_WINDOW_AXES, "%d spatial axes are not supported; the limit is 3", axes);
  OP_REQUIRE(op_tensor_extent(x, 2, x->rank) > 0, "the input %s has nothing to sample",
             op_shape_text(x).text);
  pipit_tensor y = *x;
  memcpy(y.shape + 2, grid->shape + 1, (size_t)axes * sizeof *y.shape);
  call->outputs[0] = op_tensor(y.type, y.rank, y.shape);
  return PIPIT_OK;
}

void grid_arrange(op_call *call, const op_target *target) { op_layout_dense(&call->inputs[1]); }

grid_job grid_job_make(const op_call *call) {
  const pipit_tensor *y = &call->outputs[0];
  return (grid_job){*(const grid_params *)call->params, y->rank - 2,
                    op_tensor_extent(y, 2, y->rank),    call->inputs[0],
                    op_elements_of(&call->inputs[1]),   op_elements_of(y)};
}

static pipit_status grid_run(const op_call *call, const op_context *context) {
  grid_job job = grid_job_make(call);
  OP_HOST_EACH(grid_element, job, pipit_tensor_count(&call->outputs[0]));
  return PIPIT_OK;
}

static const op_kernel resize_reference = {"interpolate_reference", OP_REFERENCE, NULL,
                                           resize_arrange, resize_run};
static const op_kernel grid_reference = {"grid_reference", OP_REFERENCE, NULL, grid_arrange,
                                         grid_run};

OP_DECLARE_CPU_KERNELS(interpolate);
static const op_kernel *const resize_kernels[] = {
    OP_IF_CUDA(&resize_cuda_vectors, &resize_cuda_each) OP_CPU_KERNELS(interpolate) &
        resize_reference,
    NULL};
OP_DECLARE_CPU_KERNELS(grid);
static const op_kernel *const grid_kernels[] = {
    OP_IF_CUDA(&grid_cuda_each) OP_CPU_KERNELS(grid) & grid_reference, NULL};

static const op_def ops[] = {
    {{"GridSample", 2, 2, 1, OP_ALL_TYPES, "at most 3 spatial axes"},
     .params_size = sizeof(grid_params),
     .infer = grid_infer,
     .kernels = grid_kernels},
    {{"RoiAlign", 3, 3, 1, OP_FLOATS, "a sampling_ratio of at most 4096"},
     .flags = OP_EXACT_INPUTS,
     .params_size = sizeof(roi_params),
     .infer = roi_infer,
     .kernels = roi_kernels},
    {{"pipit.Interpolate", 3, 5, 1, OP_ALL_TYPES},
     .flags = OP_STRIDED_RESULT,
     .params_size = sizeof(resize_params),
     .infer = resize_infer,
     .kernels = resize_kernels},
};

const op_family op_resize_family = {"resize", ops, OP_COUNT(ops)};
