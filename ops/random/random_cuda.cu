#include "ops/cuda/launch.cuh"
#include "ops/random/random.h"

namespace {

pipit_status run(const op_call *call, const op_context *context) {
  random_job job = random_job_make(call);
  return OP_CUDA_EACH(context, random_pair, job, OP_CEIL_DIV(job.count, 2));
}

pipit_status run_state(const op_call *call, const op_context *context) {
  random_state_job job = {context->random, static_cast<op_random *>(call->outputs[0].data)};
  return OP_CUDA_EACH(context, random_advance, job, 1);
}

}  // namespace

const op_kernel random_cuda_kernel = {"random", OP_CUDA, nullptr, nullptr, run};
const op_kernel random_state_cuda_kernel = {"random_state", OP_CUDA, nullptr, nullptr, run_state};
