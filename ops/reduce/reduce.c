#include "ops/reduce/reduce.h"

#include "ops/core/each.h"
#include "ops/reduce/rank.h"

void reduce_as_it_lies(op_call *call, const op_target *target) {}

pipit_tensor reduce_result(const pipit_tensor *x, pipit_type type, const reduce_params *params) {
  int64_t shape[PIPIT_MAX_RANK] = {0};
  int rank = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    bool reduced = params->axes >> axis & 1;
    if (!reduced || params->keep_axes) shape[rank++] = reduced ? 1 : x->shape[axis];
  }
  return op_tensor(type, rank, shape);
}

pipit_tensor reduce_kept_view(const pipit_tensor *y, int rank, const reduce_params *params) {
  if (params->keep_axes) return *y;
  pipit_tensor view = *y;
  view.rank = rank;
  for (int axis = 0, own = 0; axis < rank; axis++) {
    bool reduced = params->axes >> axis & 1;
    view.shape[axis] = reduced ? 1 : y->shape[own];
    view.strides[axis] = reduced ? 0 : y->strides[own++];
  }
  return view;
}

static pipit_status reduce_infer(op_attrs attrs, op_call *call) {
  reduce_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0], *axes = &call->inputs[1];
  int64_t count = op_present(axes) ? pipit_tensor_count(axes) : 0;
  for (int64_t i = 0; i < count; i++) {
    int axis;
    OP_TRY(op_axis(op_get_int(axes, i), x->rank, &axis));
    params->axes |= 1u << axis;
  }
  if (count == 0 && !op_attr_int(attrs, "noop_with_empty_axes", 0)) {
    params->axes = (1u << x->rank) - 1;
  }
  params->keep_axes = op_attr_int(attrs, "keepdims", 1) != 0;
  call->outputs[0] = reduce_result(x, x->type, params);
  return PIPIT_OK;
}

reduce_job reduce_job_make(const op_call *call) {
  const reduce_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0];
  pipit_tensor operands[] = {*x, reduce_kept_view(&call->outputs[0], x->rank, params)};
  return (reduce_job){.kind = (reduce_kind)call->op->variant,
                      .bits = 8 * (int)pipit_type_size(x->type),
                      .x = op_elements_of(x),
                      .y = op_elements_of(&call->outputs[0]),
                      .kept = op_walk_make(operands, 2, ~params->axes),
                      .reduced = op_walk_make(operands, 1, params->axes)};
}

static pipit_status reduce_run(const op_call *call, const op_context *context) {
  reduce_job job = reduce_job_make(call);
  OP_HOST_EACH(reduce_element, job, job.kept.count);
  return PIPIT_OK;
}

static pipit_status cumulative_infer(op_attrs attrs, op_call *call) {
  cumulative_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0], *axis = x + 1;
  bool is_input = call->input_count > 1;
  OP_REQUIRE(!is_input || pipit_tensor_count(axis) == 1, "axis must be one number, not %s",
             op_shape_text(axis).text);
  OP_TRY(op_axis(is_input ? op_get_int(axis, 0) : op_attr_int(attrs, "axis", 0), x->rank,
                 &params->axis));
  params->exclusive = op_attr_int(attrs, "exclusive", 0) != 0;
  params->reverse = op_attr_int(attrs, "reverse", 0) != 0;
  call->outputs[0] = op_tensor(x->type, x->rank, x->shape);
  return PIPIT_OK;
}

cumulative_job cumulative_job_make(const op_call *call) {
  const cumulative_params *params = call->params;
  pipit_tensor operands[] = {call->inputs[0], call->outputs[0]};
  return (cumulative_job){(reduce_kind)call->op->variant, *params, op_elements_of(&operands[0]),
                          op_elements_of(&operands[1]), op_lines_make(operands, 2, params->axis)};
}

static pipit_status cumulative_run(const op_call *call, const op_context *context) {
  cumulative_job job = cumulative_job_make(call);
  OP_HOST_EACH(cumulative_line, job, job.lines.starts.count);
  return PIPIT_OK;
}

static const op_kernel reduce_reference = {"reduce_reference", OP_REFERENCE, NULL,
                                           reduce_as_it_lies, reduce_run};
static const op_kernel cumulative_reference = {"cumulative_reference", OP_REFERENCE, NULL,
                                               reduce_as_it_lies, cumulative_run};

OP_DECLARE_CPU_KERNELS(reduce);
static const op_kernel *const reduce_kernels[] = {
    OP_IF_CUDA(&reduce_cuda_teams, &reduce_cuda_each) OP_CPU_KERNELS(reduce) & reduce_reference,
    NULL};
static const op_kernel *const cumulative_kernels[] = {
    OP_IF_CUDA(&cumulative_cuda) & cumulative_reference, NULL};

#define REDUCE(name, types, kind, flags)                                                     \
  {                                                                                          \
    {name, 1, 2, 1, types}, kind, flags, 1u << 1, sizeof(reduce_params), reduce_infer, NULL, \
        reduce_kernels                                                                       \
  }
#define CUMULATIVE(name, inputs, types, kind, flags)                                   \
  {                                                                                    \
    {name, inputs, inputs, 1, types}, kind, flags, 1u << 1, sizeof(cumulative_params), \
        cumulative_infer, NULL, cumulative_kernels                                     \
  }
#define ARG(name, smallest)                                                                 \
  {                                                                                         \
    {name, 1, 1, 1, OP_NUMBERS}, smallest, 0, 0, sizeof(rank_params), rank_arg_infer, NULL, \
        rank_arg_kernels                                                                    \
  }

static const op_def ops[] = {
    ARG("ArgMax", false),
    ARG("ArgMin", true),
    CUMULATIVE("CumProd", 2, OP_NUMBERS, REDUCE_PRODUCT, OP_WIDE_RESULT),
    CUMULATIVE("CumSum", 2, OP_NUMBERS, REDUCE_SUM, OP_WIDE_RESULT),
    CUMULATIVE("LogCumSumExp", 1, OP_FLOATS, REDUCE_LOG_SUM_EXP, 0),
    REDUCE("ReduceL1", OP_NUMBERS, REDUCE_L1, OP_WIDE_RESULT),
    REDUCE("ReduceL2", OP_NUMBERS, REDUCE_L2, OP_WIDE_RESULT),
    REDUCE("ReduceLogSum", OP_NUMBERS, REDUCE_LOG_SUM, 0),
    REDUCE("ReduceLogSumExp", OP_NUMBERS, REDUCE_LOG_SUM_EXP, 0),
    REDUCE("ReduceMax", OP_ALL_TYPES, REDUCE_MAX, 0),
    REDUCE("ReduceMean", OP_NUMBERS, REDUCE_MEAN, 0),
    REDUCE("ReduceMin", OP_ALL_TYPES, REDUCE_MIN, 0),
    REDUCE("ReduceProd", OP_NUMBERS, REDUCE_PRODUCT, OP_WIDE_RESULT),
    REDUCE("ReduceSum", OP_NUMBERS, REDUCE_SUM, OP_WIDE_RESULT),
    REDUCE("ReduceSumSquare", OP_NUMBERS, REDUCE_SUM_SQUARE, OP_WIDE_RESULT),
    {{"TopK", 2, 2, 2, OP_NUMBERS},
     0,
     0,
     1u << 1,
     sizeof(rank_params),
     rank_top_infer,
     NULL,
     rank_top_kernels},
};

const op_family op_reduce_family = {"reduce", ops, OP_COUNT(ops)};
