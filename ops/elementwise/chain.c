#include "ops/elementwise/chain.h"

#include "ops/elementwise/kernels.h"

static pipit_status read_step(const float *numbers, chain_step *step) {
  static const float ends[] = {ELEMENTWISE_EQUAL, CHAIN_SLOTS, 2, CHAIN_SLOTS};
  for (int i = 0; i < OP_COUNT(ends); i++) {
    OP_REQUIRE(numbers[i] >= -1 && numbers[i] < ends[i], "the program has a step out of range");
  }
  *step = (chain_step){
      (int)numbers[0], (int)numbers[1], (int)numbers[2], (int)numbers[3], {numbers[4], numbers[5]}};
  return PIPIT_OK;
}

pipit_status chain_infer(op_attrs attrs, op_call *call) {
  chain_params *params = call->params;
  const pipit_attribute *program = op_attr_find(attrs, "program", PIPIT_ATTRIBUTE_FLOATS);
  OP_REQUIRE(program && program->count <= CHAIN_STEPS * CHAIN_STEP_NUMBERS,
             "the program is missing or too long");
  params->count = program->count / CHAIN_STEP_NUMBERS;
  const float *numbers = program->values;
  for (int i = 0; i < params->count; i++, numbers += CHAIN_STEP_NUMBERS) {
    OP_TRY(read_step(numbers, &params->steps[i]));
  }
  call->outputs[0] = op_tensor(call->inputs[0].type, 0, NULL);
  for (int i = 0; i < call->input_count; i++) {
    OP_REQUIRE(OP_TYPE_IN(call->inputs[i].type, OP_FAST_FLOATS), "input %d is not a float", i);
    OP_TRY(op_broadcast_shape(&call->outputs[0], &call->inputs[i]));
  }
  return PIPIT_OK;
}

op_walk chain_walk(const op_call *call, int input) {
  pipit_tensor both[] = {call->outputs[0], op_broadcast_view(&call->inputs[input], call->outputs)};
  return op_walk_make(both, 2, OP_ALL_AXES);
}

static float interpret(const chain_params *program, float slots[CHAIN_SLOTS]) {
  float result = 0;
  for (const chain_step *step = program->steps; step < program->steps + program->count; step++) {
    float operand = step->operand == CHAIN_NO_SLOT ? step->params.alpha : slots[step->operand];
    float x = step->swapped ? operand : result, y = step->swapped ? result : operand;
    result = step->function == CHAIN_LOAD
                 ? operand
                 : elementwise_float((elementwise_function)step->function, step->params, x, y, 0);
    if (step->keep != CHAIN_NO_SLOT) slots[step->keep] = result;
  }
  return result;
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  const pipit_tensor *output = &call->outputs[0];
  op_walk walks[CHAIN_INPUTS];
  for (int k = 0; k < call->input_count; k++) walks[k] = chain_walk(call, k);
  for (int64_t i = 0, count = pipit_tensor_count(output); i < count; i++) {
    float slots[CHAIN_SLOTS] = {0};
    int64_t at[OP_WALK_OPERANDS] = {0};
    for (int k = 0; k < call->input_count; k++) {
      op_walk_offsets(&walks[k], i, at);
      slots[k] = op_load_float(call->inputs[k].data, call->inputs[k].type, at[1]);
    }
    op_store_float(output->data, output->type, at[0], interpret(call->params, slots));
  }
  return PIPIT_OK;
}

static const op_kernel reference = {"chain_reference", OP_REFERENCE, NULL, elementwise_arrange,
                                    run_reference};

const op_kernel *const chain_kernels[] = {OP_IF_CUDA(&chain_kernel) & reference, NULL};
