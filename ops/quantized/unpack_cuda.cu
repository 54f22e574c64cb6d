#include "ops/cuda/launch.cuh"
#include "ops/quantized/unpack.h"

static pipit_status run(const op_call *call, const op_context *context) {
  unpack_job job = unpack_job_make(call);
  return OP_CUDA_EACH(context, unpack_byte, job, pipit_tensor_count(call->inputs));
}

const op_kernel unpack_cuda = {.name = "unpack_cuda", .backend = OP_CUDA, .run = run};
