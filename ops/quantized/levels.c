#include "ops/quantized/levels.h"

#include "ops/core/each.h"
#include "ops/core/threads.h"

static int walked_inputs(const op_call *call) {
  return call->op->variant == LEVELS_LOOK_UP ? 1 : call->input_count;
}

pipit_status levels_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs;
  levels_function function = (levels_function)call->op->variant;
  pipit_type type = function == LEVELS_DEQUANTIZE ? PIPIT_FLOAT32 : in[call->input_count - 1].type;
  const pipit_attribute *numbers = op_attr_find(attrs, "numbers", PIPIT_ATTRIBUTE_FLOATS);
  levels_params *params = call->params;
  if (numbers) memcpy(params->numbers, numbers->values, sizeof params->numbers);
  params->covers = (int)op_attr_int(attrs, "covers", 0);
  call->outputs[0] = op_tensor(type, in->rank, in->shape);
  for (int i = 1; i < walked_inputs(call); i++) OP_TRY(op_broadcast_shape(call->outputs, &in[i]));
  return PIPIT_OK;
}

void levels_arrange(op_call *call, const op_target *target) {
  pipit_tensor *in = call->inputs, *y = call->outputs;
  for (int i = 0; i < call->input_count; i++) {
    if (in[i].type == PIPIT_FLOAT16) in[i].type = PIPIT_FLOAT32;
  }
  if (y->type == PIPIT_FLOAT16) y->type = PIPIT_FLOAT32;
  if (call->op->variant == LEVELS_LOOK_UP) op_layout_dense(&in[1]);
  op_walk x = op_walk_make(in, 1, OP_ALL_AXES);
  if (x.strides[0][x.rank - 1] > 1) op_layout_like(in, (const pipit_tensor[]){*in});
  bool second = walked_inputs(call) == 2 && pipit_tensor_count(&in[1]) > pipit_tensor_count(in);
  pipit_tensor leader = op_broadcast_view(&in[second], y);
  op_layout_like(y, &leader);
}

levels_job levels_job_make(const op_call *call) {
  levels_job job = {(levels_function)call->op->variant, *(const levels_params *)call->params};
  pipit_tensor operands[OP_WALK_OPERANDS] = {call->outputs[0]};
  for (int k = 1; k < OP_WALK_OPERANDS; k++) {
    operands[k] = call->inputs[OP_MIN(k, call->input_count) - 1];
    if (k <= walked_inputs(call)) operands[k] = op_broadcast_view(&operands[k], operands);
  }
  for (int k = 0; k < OP_WALK_OPERANDS; k++) {
    job.data[k] = operands[k].data;
    job.types[k] = operands[k].type;
  }
  job.walk = op_walk_make(operands, 1 + walked_inputs(call), OP_ALL_AXES);
  return job;
}

static void levels_element(const levels_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->walk, index, at);
  float v[OP_WALK_OPERANDS] = {0}, result;
  for (int k = 1; k < OP_WALK_OPERANDS; k++) {
    v[k] = (float)op_load_double(job->data[k], job->types[k], at[k]);
  }
  const float *n = job->params.numbers;
  pipit_type type = job->types[0];
  switch (job->function) {
    case LEVELS_QUANTIZE: result = (float)levels_round(v[1] / v[2], v[3], type); break;
    case LEVELS_DEQUANTIZE: result = (v[1] - v[3]) * v[2]; break;
    case LEVELS_ADD:
      result = (float)levels_round(fmaf(v[1], n[0], fmaf(v[2], n[1], n[2])), 0, type);
      break;
    case LEVELS_MUL:
      result = (float)levels_round((v[1] - n[0]) * (v[2] - n[1]) * n[2] + n[3], 0, type);
      break;
    default: result = (float)op_load_int(job->data[2], type, (int)v[1] & 255);
  }
  op_store_double(job->data[0], type, at[0], result);
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  levels_job job = levels_job_make(call);
  OP_HOST_EACH(levels_element, job, job.walk.count);
  return PIPIT_OK;
}

static const op_kernel reference = {"levels_reference", OP_REFERENCE, NULL, levels_arrange,
                                    run_reference};

OP_DECLARE_CPU_KERNELS(levels);
const op_kernel *const levels_kernels[] = {OP_CPU_KERNELS(levels) & reference, NULL};
