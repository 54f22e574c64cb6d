#include "ops/norm/norm.h"

#include <inttypes.h>

#include "ops/core/each.h"
#include "ops/norm/group_norm.h"

// Shows the whole row along its first axis; false if the strides do not allow that.
static bool merge_row(pipit_tensor *tensor, const norm_params *params) {
  pipit_tensor merged = *tensor;
  for (int axis = params->first_axis + 1; axis < params->end_axis; axis++) {
    merged.shape[params->first_axis] *= merged.shape[axis];
    merged.shape[axis] = 1;
  }
  if (!op_reshape_view(tensor, &merged)) return false;
  *tensor = merged;
  return true;
}

static bool has_even_rows(pipit_tensor tensor, const norm_params *params) {
  return merge_row(&tensor, params);
}

static pipit_status softmax_infer(op_attrs attrs, op_call *call) {
  norm_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0];
  params->kind = (norm_kind)call->op->variant;
  OP_TRY(op_axis(op_attr_int(attrs, "axis", -1), x->rank, &params->first_axis));
  params->end_axis = op_attr_int(attrs, "flatten", 0) ? x->rank : params->first_axis + 1;
  call->outputs[0] = op_tensor(x->type, x->rank, x->shape);
  return PIPIT_OK;
}

static pipit_status check_operands(const op_call *call) {
  const norm_params *params = call->params;
  const pipit_tensor *x = &call->inputs[NORM_X];
  int64_t length = op_tensor_extent(x, params->first_axis, params->end_axis);
  for (int i = NORM_SCALE; i < NORM_INPUTS; i++) {
    const pipit_tensor *operand = &call->inputs[i];
    if (!op_present(operand)) continue;
    OP_REQUIRE(OP_TYPE_IN(operand->type, OP_FLOATS) &&
                   (operand->type == PIPIT_FLOAT64) == (x->type == PIPIT_FLOAT64),
               "an operand of type %s does not go with an input of type %s",
               pipit_type_name(operand->type), pipit_type_name(x->type));
    bool fits = pipit_tensor_count(operand) == length;
    if (i == NORM_RESIDUAL) {
      pipit_tensor both = *x;
      OP_TRY(op_broadcast_shape(&both, operand));
      pipit_tensor dense = op_tensor(operand->type, operand->rank, operand->shape);
      fits = op_same_shape(&both, x) && has_even_rows(op_broadcast_view(&dense, x), params);
    }
    OP_REQUIRE(fits,
               "an operand of shape %s does not fit the input %s, whose rows have %" PRId64
               " elements",
               op_shape_text(operand).text, op_shape_text(x).text, length);
  }
  return PIPIT_OK;
}

static pipit_status row_norm_infer(op_attrs attrs, op_call *call) {
  norm_params *params = call->params;
  const pipit_tensor *x = &call->inputs[NORM_X];
  OP_TRY(op_axis(op_attr_int(attrs, "axis", -1), x->rank, &params->first_axis));
  int64_t kind = op_attr_int(attrs, "kind", NORM_LAYER), left = x->rank - params->first_axis;
  int64_t axis_count = op_attr_int(attrs, "axis_count", left);
  OP_REQUIRE(kind >= NORM_LAYER && kind <= NORM_L2 && axis_count >= 1 && axis_count <= left,
             "kind or axis_count is out of range");
  params->kind = (norm_kind)kind;
  params->end_axis = params->first_axis + (int)axis_count;
  params->epsilon = op_attr_float(attrs, "epsilon", 1e-5f);
  OP_TRY(check_operands(call));
  pipit_tensor statistics = *x;
  if (x->type == PIPIT_FLOAT16) statistics.type = PIPIT_FLOAT32;
  for (int axis = params->first_axis; axis < params->end_axis; axis++) statistics.shape[axis] = 1;
  for (int i = 0; i < call->output_count; i++) {
    const pipit_tensor *like = i < NORM_MEAN ? x : &statistics;
    call->outputs[i] = op_tensor(like->type, like->rank, like->shape);
  }
  return PIPIT_OK;
}

static bool is_row_norm(const op_call *call) { return call->op->variant < NORM_SOFTMAX; }

void norm_arrange(op_call *call, const op_target *target) {
  const norm_params *params = call->params;
  pipit_tensor *x = &call->inputs[NORM_X], *y = &call->outputs[NORM_Y];
  if (!has_even_rows(*x, params)) op_layout_dense(x);
  op_layout_like(y, x);
  if (!has_even_rows(*y, params)) op_layout_dense(y);
  if (!is_row_norm(call)) return;
  op_layout_dense(&call->inputs[NORM_SCALE]);
  op_layout_dense(&call->inputs[NORM_BIAS]);
  if (op_present(&call->outputs[NORM_SUM])) {
    memcpy(call->outputs[NORM_SUM].strides, y->strides, sizeof y->strides);
  }
  for (int i = NORM_MEAN; i < NORM_OUTPUTS; i++) {
    if (call->outputs[i].type == PIPIT_FLOAT16) call->outputs[i].type = PIPIT_FLOAT32;
  }
  pipit_tensor *residual = &call->inputs[NORM_RESIDUAL];
  if (op_present(residual) && !has_even_rows(op_broadcast_view(residual, x), params)) {
    op_layout_dense(residual);
  }
}

norm_job norm_job_make(const op_call *call) {
  const norm_params *params = call->params;
  const pipit_tensor *in = call->inputs, *out = call->outputs;
  pipit_tensor operands[OP_WALK_OPERANDS] = {in[NORM_X], out[NORM_Y]};
  norm_job job = {params->kind, params->epsilon, .x = op_elements_of(&in[NORM_X]),
                  .y = op_elements_of(&out[NORM_Y])};
  if (is_row_norm(call)) {
    job.scale = op_elements_if_any(&in[NORM_SCALE]);
    job.bias = op_elements_if_any(&in[NORM_BIAS]);
    job.residual = op_elements_if_any(&in[NORM_RESIDUAL]);
    job.sum = op_elements_if_any(&out[NORM_SUM]);
    job.mean = op_elements_if_any(&out[NORM_MEAN]);
    job.inverse_deviation = op_elements_if_any(&out[NORM_INVERSE_DEVIATION]);
    operands[NORM_AT_RESIDUAL] = op_broadcast_view(&in[NORM_RESIDUAL], &in[NORM_X]);
    operands[NORM_AT_STATISTICS] = out[job.mean.data ? NORM_MEAN : NORM_INVERSE_DEVIATION];
  }
  for (int k = 0; k < (job.residual.data ? 3 : 2); k++) merge_row(&operands[k], params);
  job.rows = op_lines_make(operands, OP_WALK_OPERANDS, params->first_axis);
  return job;
}

static pipit_status run(const op_call *call, const op_context *context) {
  norm_job job = norm_job_make(call);
  OP_HOST_EACH(norm_row, job, job.rows.starts.count);
  return PIPIT_OK;
}

static const op_kernel reference = {"norm_reference", OP_REFERENCE, NULL, norm_arrange, run};

OP_DECLARE_CPU_KERNELS(norm);
static const op_kernel *const kernels[] = {OP_IF_CUDA(&norm_cuda_teams, &norm_cuda_each)
                                                   OP_IF_CUDNN(&norm_cudnn_softmax)
                                                       OP_CPU_KERNELS(norm) &
                                               reference,
                                           NULL};

#define NORM(name, inputs, outputs, kind, infer) \
  { {name, 1, inputs, outputs, OP_FLOATS}, kind, 0, 0, sizeof(norm_params), infer, NULL, kernels }

static const op_def ops[] = {
    NORM("LogSoftmax", 1, 1, NORM_LOG_SOFTMAX, softmax_infer),
    NORM("Softmax", 1, 1, NORM_SOFTMAX, softmax_infer),
    {{"pipit.GroupNorm", 2, OP_PRODUCT_INPUTS, 1, OP_FAST_FLOATS},
     .params_size = sizeof(group_norm_params),
     .infer = group_norm_infer,
     .kernels = group_norm_kernels},
    NORM("pipit.RowNorm", NORM_INPUTS, NORM_OUTPUTS, NORM_LAYER, row_norm_infer),
};

const op_family op_norm_family = {"norm", ops, OP_COUNT(ops)};
