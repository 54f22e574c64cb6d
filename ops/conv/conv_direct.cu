// The plain kernel for every Conv that the others leave.
#include "ops/conv/conv.h"
#include "ops/cuda/launch.cuh"

static pipit_status run_direct(const op_call *call, const op_context *context) {
  conv_job job = conv_job_make(call);
  return OP_CUDA_EACH(context, conv_element, job, pipit_tensor_count(&job.y));
}

const op_kernel conv_direct = {"conv_direct", OP_CUDA, nullptr, nullptr, run_direct};
