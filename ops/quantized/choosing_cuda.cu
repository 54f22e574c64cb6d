#include "ops/cuda/launch.cuh"
#include "ops/quantized/choosing.h"

namespace {

pipit_status run(const op_call *call, const op_context *context) {
  choosing_job job = choosing_job_make(call);
  return OP_CUDA_EACH(context, choosing_block, job, job.blocks);
}

}  // namespace

const op_kernel choosing_cuda_kernel = {"choose_levels", OP_CUDA, nullptr, nullptr, run};
