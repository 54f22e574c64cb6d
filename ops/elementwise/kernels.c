// The layout rule and the job that all elementwise kernels share, and the CPU reference.
#include "ops/elementwise/kernels.h"

#include "ops/core/each.h"

enum {
  BLOCK = 64,              // elements of a row that the reference converts to float at a time
  WORTH_A_COPY = 1 << 18,  // elements above which a GPU transposes an input rather than stride it
};

bool elementwise_is_float(const op_call *call, const op_target *target) {
  unsigned types = 0;
  for (int i = 0; i < call->input_count; i++) {
    if (op_present(&call->inputs[i])) types |= OP_TYPE_BIT(call->inputs[i].type);
  }
  return (types & OP_FAST_FLOATS) && !(types & ~(OP_FAST_FLOATS | OP_BOOLS));
}

// The elements that a view really steps through.
static int64_t distinct_elements(const pipit_tensor *tensor) {
  int64_t count = op_present(tensor);
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->strides[axis] != 0) count *= tensor->shape[axis];
  }
  return count;
}

static bool is_constant(const op_call *call, int input) {
  return call->constant_inputs >> input & 1;
}

void elementwise_arrange(op_call *call, const op_target *target) {
  pipit_tensor *output = &call->outputs[0];
  int leader = 0;
  int64_t best = -1;
  for (int i = 0; i < call->input_count; i++) {
    int64_t score = 2 * distinct_elements(&call->inputs[i]) + !is_constant(call, i);
    if (op_present(&call->inputs[i]) && score > best) best = score, leader = i;
  }
  pipit_tensor model = op_broadcast_view(&call->inputs[leader], output);
  op_layout_like(output, &model);

  int64_t count = pipit_tensor_count(output);
  for (int i = 0; target->cuda && i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    if (i == leader || input->rank != output->rank || distinct_elements(input) != count) continue;
    op_walk walk = op_walk_make((const pipit_tensor[]){*output, *input}, 2, OP_ALL_AXES);
    bool strided = walk.strides[1][walk.rank - 1] > 1;
    if (strided && (is_constant(call, i) || count > WORTH_A_COPY)) op_layout_like(input, output);
  }
}

elementwise_job elementwise_job_make(const op_call *call) {
  elementwise_job job = {.function = (elementwise_function)call->op->variant,
                         .params = *(const elementwise_params *)call->params};
  pipit_tensor operands[OP_WALK_OPERANDS] = {call->outputs[0]};
  for (int i = 0; i < call->input_count; i++) {
    if (!op_present(&call->inputs[i])) continue;
    operands[++job.input_count] = op_broadcast_view(&call->inputs[i], &operands[0]);
  }
  if (job.function == ELEMENTWISE_CLIP && job.input_count < 3) {
    job.function = op_present(&call->inputs[2]) ? ELEMENTWISE_MIN : ELEMENTWISE_MAX;
    if (job.input_count == 1) operands[++job.input_count] = operands[1];
  }
  job.walk = op_walk_make(operands, 1 + job.input_count, OP_ALL_AXES);
  job.exact = job.function != ELEMENTWISE_ERF && job.function != ELEMENTWISE_SHRINK;
  for (int k = 0; k < OP_WALK_OPERANDS; k++) {
    const pipit_tensor *operand = &operands[k <= job.input_count ? k : 1];
    job.data[k] = operand->data;
    job.types[k] = operand->type;
    if (OP_TYPE_IN(operand->type, OP_FLOATS)) job.exact = false;
  }
  return job;
}

static void load_block(const elementwise_job *job, int k, int64_t at, int count, float *values) {
  int64_t stride = job->walk.strides[k][job->walk.rank - 1];
  if (job->types[k] == PIPIT_FLOAT32 && stride == 1) {
    memcpy(values, (const float *)job->data[k] + at, (size_t)count * sizeof(float));
  } else if (stride == 0) {
    float value = (float)op_load_double(job->data[k], job->types[k], at);
    for (int i = 0; i < BLOCK; i++) values[i] = value;
  } else {
    for (int i = 0; i < count; i++) {
      values[i] = (float)op_load_double(job->data[k], job->types[k], at + i * stride);
    }
  }
}

static void store_block(const elementwise_job *job, int64_t at, int count, const float *values) {
  int64_t stride = job->walk.strides[0][job->walk.rank - 1];
  if (job->types[0] == PIPIT_FLOAT32 && stride == 1) {
    memcpy((float *)job->data[0] + at, values, (size_t)count * sizeof(float));
  } else {
    for (int i = 0; i < count; i++)
      op_store_double(job->data[0], job->types[0], at + i * stride, values[i]);
  }
}

// Flattened, so that each loop holds its one formula and not the switch.
__attribute__((flatten)) static void compute_block(const elementwise_job *job, int count,
                                                   float v[OP_WALK_OPERANDS][BLOCK]) {
  elementwise_params params = job->params;
#define LOOP(function)            \
  for (int i = 0; i < count; i++) \
  v[0][i] = elementwise_float(function, params, v[1][i], v[2][i], v[3][i])
#define CASE(name) \
  case ELEMENTWISE_##name: LOOP(ELEMENTWISE_##name); break;
  switch (job->function) {
    ELEMENTWISE_COMMON_UNARY(CASE)
    ELEMENTWISE_COMMON_BINARY(CASE)
    ELEMENTWISE_COMMON_TERNARY(CASE)
    default: LOOP(job->function);
  }
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  elementwise_job job = elementwise_job_make(call);
  if (!elementwise_is_float(call, &context->target)) {
    OP_HOST_EACH(elementwise_element, job, job.walk.count);
    return PIPIT_OK;
  }
  int last = job.walk.rank - 1;
  int64_t width = job.walk.shape[last], at[OP_WALK_OPERANDS];
  float values[OP_WALK_OPERANDS][BLOCK] = {{0}};
  for (int64_t row = 0; row < job.walk.count; row += width) {
    op_walk_offsets(&job.walk, row, at);
    for (int64_t column = 0; column < width; column += BLOCK) {
      int count = (int)OP_MIN(BLOCK, width - column);
      for (int k = 1; k <= job.input_count; k++) {
        load_block(&job, k, at[k] + column * job.walk.strides[k][last], count, values[k]);
      }
      compute_block(&job, count, values);
      store_block(&job, at[0] + column * job.walk.strides[0][last], count, values[0]);
    }
  }
  return PIPIT_OK;
}

const op_kernel elementwise_reference_kernel = {"elementwise_reference", OP_REFERENCE, NULL,
                                                elementwise_arrange, run_reference};
