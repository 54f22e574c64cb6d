// The random operators' shape rules, and their kernel on the CPU.
#include "ops/random/random.h"

#include <inttypes.h>

#include "ops/core/threads.h"

static pipit_status infer_state(op_attrs attrs, op_call *call) {
  call->outputs[0] = op_tensor(PIPIT_UINT64, 1, &(int64_t){sizeof(op_random) / sizeof(uint64_t)});
  return PIPIT_OK;
}

// The inputs are the state and the result's shape.
static pipit_status infer(op_attrs attrs, op_call *call) {
  random_params *params = call->params;
  params->distribution = (random_distribution)op_attr_int(attrs, "distribution", RANDOM_UNIFORM);
  params->low = op_attr_float(attrs, "low", 0);
  params->high = op_attr_float(attrs, "high", 1);
  params->mean = op_attr_float(attrs, "mean", 0);
  params->scale = op_attr_float(attrs, "scale", 1);
  params->stream = (uint32_t)op_attr_int(attrs, "stream", 0);
  float seed = op_attr_float(attrs, "seed", NAN);
  params->has_own_seed = !isnan(seed);
  memcpy(&params->own_seed, &seed, sizeof seed);

  int64_t type = op_attr_int(attrs, "dtype", PIPIT_FLOAT32), shape[PIPIT_MAX_RANK] = {0};
  OP_REQUIRE(type > 0 && type < 32 && OP_TYPE_IN(type, OP_FLOATS),
             "dtype is %" PRId64 ", which is not a type of floats", type);
  int rank = (int)pipit_tensor_count(&call->inputs[1]);
  for (int axis = 0; axis < OP_MIN(rank, PIPIT_MAX_RANK); axis++) {
    shape[axis] = op_get_int(&call->inputs[1], axis);
  }
  call->outputs[0] = op_tensor((pipit_type)type, rank, shape);
  return op_tensor_check(&call->outputs[0]);
}

random_job random_job_make(const op_call *call) {
  const pipit_tensor *y = &call->outputs[0];
  return (random_job){*(const random_params *)call->params, call->inputs[0].data, y->data, y->type,
                      pipit_tensor_count(y)};
}

static void make_pairs(const void *job, int64_t first, int64_t end) {
  for (int64_t pair = first; pair < end; pair++) random_pair(job, pair);
}

static pipit_status run(const op_call *call, const op_context *context) {
  enum { PAIR_COST = 128 };
  random_job job = random_job_make(call);
  op_parallel(context->threads, OP_CEIL_DIV(job.count, 2), PAIR_COST, make_pairs, &job);
  return PIPIT_OK;
}

static pipit_status run_state(const op_call *call, const op_context *context) {
  random_advance(&(random_state_job){context->random, call->outputs[0].data}, 0);
  return PIPIT_OK;
}

static const op_kernel reference = {"random_reference", OP_REFERENCE, .run = run};
static const op_kernel state_reference = {"random_state_reference", OP_REFERENCE, .run = run_state};
static const op_kernel *const kernels[] = {OP_IF_CUDA(&random_cuda_kernel) & reference, NULL};
static const op_kernel *const state_kernels[] = {
    OP_IF_CUDA(&random_state_cuda_kernel) & state_reference, NULL};

static const op_def ops[] = {
    {{"pipit.Random", 2, 2, 1, OP_TYPE_BIT(PIPIT_UINT64)},
     .flags = OP_EXACT_TYPE,
     .reads = 1 << 1,
     .params_size = sizeof(random_params),
     .infer = infer,
     .kernels = kernels},
    {{"pipit.RandomState", 0, 0, 1},
     .flags = OP_DRAWS,
     .infer = infer_state,
     .kernels = state_kernels},
};

const op_family op_random_family = {"random", ops, OP_COUNT(ops)};
