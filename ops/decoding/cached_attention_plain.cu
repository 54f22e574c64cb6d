// pipit.CachedAttention for any call, with one thread for each head of each token.
#include "ops/cuda/launch.cuh"
#include "ops/decoding/cached_attention.h"

namespace {

pipit_status run(const op_call *call, const op_context *context) {
  cached_job job = cached_job_make(call);
  if (job.position) {
    OP_TRY(OP_CUDA_EACH(context, cached_append, job, pipit_tensor_count(&call->inputs[CACHED_K])));
  }
  return OP_CUDA_EACH(context, cached_attend, job, op_tensor_extent(call->outputs, 0, 3));
}

// For a cache that is half full. A thread's own sums take the time, however many threads there are.
double plain_us(const op_call *call) {
  constexpr double kFeatureUs = 0.01;
  return static_cast<double>(op_tensor_extent(&call->inputs[CACHED_KEYS], 2, 4)) / 2 * kFeatureUs;
}

}  // namespace

const op_kernel cached_attention_plain = {"cached_attention_plain",
                                          OP_CUDA,
                                          nullptr,
                                          cached_attention_arrange,
                                          run,
                                          0,
                                          nullptr,
                                          nullptr,
                                          nullptr,
                                          plain_us};
