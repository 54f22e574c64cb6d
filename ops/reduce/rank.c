#include "ops/reduce/rank.h"

#include <inttypes.h>

#include "ops/core/each.h"
#include "ops/reduce/reduce.h"

static reduce_params as_reduction(const rank_params *params) {
  return (reduce_params){1u << params->axis, params->keep_axis};
}

pipit_status rank_arg_infer(op_attrs attrs, op_call *call) {
  rank_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0];
  OP_TRY(op_axis(op_attr_int(attrs, "axis", 0), x->rank, &params->axis));
  params->keep_axis = op_attr_int(attrs, "keepdims", 1) != 0;
  params->smallest = call->op->variant;
  params->prefer_last = op_attr_int(attrs, "select_last_index", 0) != 0;
  reduce_params reduction = as_reduction(params);
  call->outputs[0] = reduce_result(x, PIPIT_INT64, &reduction);
  OP_REQUIRE(x->shape[params->axis] > 0 || pipit_tensor_count(&call->outputs[0]) == 0,
             "axis %d of the input %s has no element to choose", params->axis,
             op_shape_text(x).text);
  return PIPIT_OK;
}

pipit_status rank_top_infer(op_attrs attrs, op_call *call) {
  rank_params *params = call->params;
  pipit_tensor x = call->inputs[0];
  OP_TRY(op_axis(op_attr_int(attrs, "axis", -1), x.rank, &params->axis));
  OP_REQUIRE(pipit_tensor_count(&call->inputs[1]) == 1, "k must be one number, not %s",
             op_shape_text(&call->inputs[1]).text);
  params->count = op_get_int(&call->inputs[1], 0);
  OP_REQUIRE(params->count >= 0 && params->count <= x.shape[params->axis],
             "k is %" PRId64 ", but axis %d has %" PRId64 " elements", params->count, params->axis,
             x.shape[params->axis]);
  params->smallest = !op_attr_int(attrs, "largest", 1);
  x.shape[params->axis] = params->count;
  call->outputs[0] = op_tensor(x.type, x.rank, x.shape);
  if (call->output_count > 1) call->outputs[1] = op_tensor(PIPIT_INT64, x.rank, x.shape);
  return PIPIT_OK;
}

void rank_top_arrange(op_call *call, const op_target *target) {
  if (op_present(&call->outputs[1])) return;
  call->workspace_size = (size_t)pipit_tensor_count(&call->outputs[0]) * sizeof(int64_t);
}

rank_job rank_job_make(const op_call *call) {
  const rank_params *params = call->params;
  const pipit_tensor *outputs = call->outputs;
  pipit_tensor operands[3] = {call->inputs[0]};
  if (params->count == 0) {
    reduce_params reduction = as_reduction(params);
    operands[RANK_INDICES] = reduce_kept_view(&outputs[0], call->inputs[0].rank, &reduction);
  } else {
    operands[RANK_VALUES] = outputs[0];
    operands[RANK_INDICES] = outputs[1];
    if (!op_present(&outputs[1])) {
      operands[RANK_INDICES] = op_tensor(PIPIT_INT64, outputs[0].rank, outputs[0].shape);
      operands[RANK_INDICES].data = call->workspace;
    }
  }
  return (rank_job){*params, op_elements_of(&call->inputs[0]),
                    op_elements_of(&operands[RANK_VALUES]), operands[RANK_INDICES].data,
                    op_lines_make(operands, 3, params->axis)};
}

static pipit_status arg_run(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  OP_HOST_EACH(rank_arg_line, job, job.lines.starts.count);
  return PIPIT_OK;
}

static pipit_status top_run(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  OP_HOST_EACH(rank_top_line, job, job.lines.starts.count);
  return PIPIT_OK;
}

static const op_kernel arg_reference = {"arg_reference", OP_REFERENCE, NULL, reduce_as_it_lies,
                                        arg_run};
static const op_kernel top_reference = {"top_reference", OP_REFERENCE, NULL, rank_top_arrange,
                                        top_run};

const op_kernel *const rank_arg_kernels[] = {
    OP_IF_CUDA(&rank_cuda_arg_teams, &rank_cuda_arg_each) & arg_reference, NULL};
const op_kernel *const rank_top_kernels[] = {
    OP_IF_CUDA(&rank_cuda_top_radix, &rank_cuda_top_each) & rank_cpu_top, &top_reference, NULL};
