// Elementwise operators on the GPU: kernels in vectors for floats and for chains, and a plain one
// for the rest.
#include "ops/cuda/vector_walk.cuh"
#include "ops/elementwise/chain.h"
#include "ops/elementwise/kernels.h"

namespace {

constexpr int ELEMENTS = OP_THREAD_ELEMENTS;

template <int inputs>
struct vector_job {
  elementwise_function function;
  elementwise_params params;
  op_walked operands[1 + inputs];
  op_short_walk<1 + inputs> walk;
};

// One copy of the long formulas serves every kernel.
__device__ __noinline__ float evaluate_rare(elementwise_function function,
                                            elementwise_params params, float x, float y) {
  return elementwise_float(function, params, x, y, 0);
}

template <int inputs>
__device__ __forceinline__ void evaluate(elementwise_function function, elementwise_params params,
                                         float (*v)[ELEMENTS]) {
  float *x = v[0], *y = v[OP_MIN(1, inputs - 1)], *z = v[inputs - 1];
#define CASE(name)                                                       \
  case ELEMENTWISE_##name:                                               \
    _Pragma("unroll") for (int i = 0; i < ELEMENTS; i++) x[i] =          \
        elementwise_float(ELEMENTWISE_##name, params, x[i], y[i], z[i]); \
    return;
  // clang-format off
  if constexpr (inputs == 1) switch (function) { ELEMENTWISE_COMMON_UNARY(CASE) default: break; }
  if constexpr (inputs == 2) switch (function) { ELEMENTWISE_COMMON_BINARY(CASE) default: break; }
  if constexpr (inputs == 3) switch (function) { ELEMENTWISE_COMMON_TERNARY(CASE) default: break; }
  // clang-format on
  if constexpr (inputs < 3) {
#pragma unroll
    for (int i = 0; i < ELEMENTS; i++) x[i] = evaluate_rare(function, params, x[i], y[i]);
  }
}

template <int inputs, int width>
__global__ void elementwise_vectors(const __grid_constant__ vector_job<inputs> job) {
  using vectors = op_thread_vectors<width>;
  unsigned first = blockIdx.x * blockDim.x * vectors::count + threadIdx.x;
  int at[1 + inputs][vectors::count];
  job.walk.offsets(first, blockDim.x, at);
  op_await_inputs();
  vectors loaded[inputs];
  float values[inputs][ELEMENTS];
#pragma unroll
  for (int k = 0; k < inputs; k++) loaded[k].load(job.operands[1 + k], at[1 + k]);
#pragma unroll
  for (int k = 0; k < inputs; k++) loaded[k].widen_to(job.operands[1 + k], values[k]);
  evaluate<inputs>(job.function, job.params, values);
  vectors::store(job.operands[0], at[0], job.walk.count - first, blockDim.x, values[0]);
}

template <int inputs>
pipit_status launch_vectors(const elementwise_job &job, const op_context *context) {
  op_walked operands[1 + inputs];
  for (int k = 0; k <= inputs; k++) operands[k] = {job.data[k], job.types[k], job.walk, k};
  int width = op_vector_width(job.walk, operands, 1 + inputs);
  vector_job<inputs> vectorised = {job.function, job.params, {}, {job.walk, width}};
  memcpy(vectorised.operands, operands, sizeof operands);
  auto kernel = width == 8   ? elementwise_vectors<inputs, 8>
                : width == 4 ? elementwise_vectors<inputs, 4>
                             : elementwise_vectors<inputs, 1>;
  return op_launch(context, kernel, op_vector_grid(job.walk.count), vectorised);
}

pipit_status run_general(const op_call *call, const op_context *context) {
  elementwise_job job = elementwise_job_make(call);
  return OP_CUDA_EACH(context, elementwise_element, job, job.walk.count);
}

pipit_status run_vectors(const op_call *call, const op_context *context) {
  elementwise_job job = elementwise_job_make(call);
  if (!op_walk_is_short(job.walk)) return run_general(call, context);
  return job.input_count == 1   ? launch_vectors<1>(job, context)
         : job.input_count == 2 ? launch_vectors<2>(job, context)
                                : launch_vectors<3>(job, context);
}

struct chain_job {
  int input_count;
  op_walked output, inputs[CHAIN_INPUTS];
  op_short_walk<2> walks[CHAIN_INPUTS];
  chain_params program;
};

// Registers cannot be indexed, so each slot has its own copy of `use`, behind a uniform test.
template <typename Use>
__device__ __forceinline__ void with_slot(float (&slots)[CHAIN_SLOTS][ELEMENTS], int slot,
                                          Use use) {
#pragma unroll
  for (int k = 0; k < CHAIN_SLOTS; k++) {
#pragma unroll
    for (int i = 0; i < ELEMENTS; i++) {
      if (k == slot) use(slots[k][i], i);
    }
  }
}

template <int width>
__global__ void chain_vectors(const __grid_constant__ chain_job job) {
  using vectors = op_thread_vectors<width>;
  unsigned first = blockIdx.x * blockDim.x * vectors::count + threadIdx.x;
  int at[CHAIN_INPUTS][2][vectors::count];
#pragma unroll
  for (int k = 0; k < CHAIN_INPUTS; k++) {
    if (k == 0 || k < job.input_count) job.walks[k].offsets(first, blockDim.x, at[k]);
  }
  op_await_inputs();
  vectors loaded[CHAIN_INPUTS];
  float slots[CHAIN_SLOTS][ELEMENTS] = {}, v[2][ELEMENTS] = {};
#pragma unroll
  for (int k = 0; k < CHAIN_INPUTS; k++) {
    if (k < job.input_count) loaded[k].load(job.inputs[k], at[k][1]);
  }
#pragma unroll
  for (int k = 0; k < CHAIN_INPUTS; k++) {
    if (k < job.input_count) loaded[k].widen_to(job.inputs[k], slots[k]);
  }
#pragma unroll 1
  for (int s = 0; s < job.program.count; s++) {
    chain_step step = job.program.steps[s];
    auto function = static_cast<elementwise_function>(step.function);
    if (step.function != CHAIN_LOAD && function < ELEMENTWISE_ADD) {
      evaluate<1>(function, step.params, v);
    } else {
      for (float &operand : v[1]) operand = step.params.alpha;
      with_slot(slots, step.operand, [&](float slot, int i) { v[1][i] = slot; });
      if (step.swapped || step.function == CHAIN_LOAD) {
        for (int i = 0; i < ELEMENTS; i++) {
          float operand = v[1][i];
          v[1][i] = v[0][i];
          v[0][i] = operand;
        }
      }
      if (step.function != CHAIN_LOAD) evaluate<2>(function, step.params, v);
    }
    if (step.keep == CHAIN_NO_SLOT) continue;
    with_slot(slots, step.keep, [&](float &slot, int i) { slot = v[0][i]; });
  }
  vectors::store(job.output, at[0][0], job.walks[0].count - first, blockDim.x, v[0]);
}

pipit_status run_chain(const op_call *call, const op_context *context) {
  const pipit_tensor *output = &call->outputs[0];
  chain_job job = {call->input_count};
  job.program = *static_cast<const chain_params *>(call->params);
  int width = 4;
  for (int k = 0; k < call->input_count; k++) {
    op_walk walk = chain_walk(call, k);
    op_walked both[] = {{output->data, output->type, walk, 0},
                        {call->inputs[k].data, call->inputs[k].type, walk, 1}};
    if (op_vector_width(walk, both, 2) == 1) width = 1;
    job.output = both[0];
    job.inputs[k] = both[1];
  }
  for (int k = 0; k < call->input_count; k++) job.walks[k] = {chain_walk(call, k), width};
  return op_launch(context, width == 4 ? chain_vectors<4> : chain_vectors<1>,
                   op_vector_grid(pipit_tensor_count(output)), job);
}

bool supports_chain(const op_call *call, const op_target *target) {
  return pipit_tensor_count(&call->outputs[0]) <= INT32_MAX;
}

void arrange_chain(op_call *call, const op_target *target) {
  elementwise_arrange(call, target);
  for (int k = 0; k < call->input_count && pipit_tensor_count(call->outputs) > 0; k++) {
    if (!op_walk_is_short(chain_walk(call, k))) op_layout_dense(&call->inputs[k]);
  }
}

}  // namespace

const op_kernel chain_kernel = {"elementwise_chain", OP_CUDA, supports_chain, arrange_chain,
                                run_chain};
const op_kernel elementwise_vectors_kernel = {"elementwise", OP_CUDA, elementwise_is_float,
                                              elementwise_arrange, run_vectors};
const op_kernel elementwise_general_kernel = {"elementwise_general", OP_CUDA, nullptr,
                                              elementwise_arrange, run_general};
