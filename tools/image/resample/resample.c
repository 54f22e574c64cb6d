// Chooses the CPU's instruction set, and stands in for the GPU in a build without CUDA.
#include "tools/image/resample/resample.h"

#include "ops/core/machine.h"

typedef void resampler(const resampling *job, void *scratch);
resampler resample_portable, resample_avx2, resample_avx512;

size_t resample_scratch_bytes(const resampling *job) {
  enum { SPARE_PIXELS = 64 };  // whole vectors are stored
  size_t rows = OP_MIN(job->down.most, MOST_KEPT_ROWS) + 1;
  return (rows * job->channels * job->across.pitch + job->source.width + SPARE_PIXELS) *
         sizeof(int32_t);
}

pipit_status resample_on_cpu(const resampling *job, void *scratch) {
  op_target target = {0};
  OP_TRY(op_choose_isa(&target));
#ifdef __x86_64__
  resampler *const builds[] = {resample_portable, resample_avx2, resample_avx512};
#else
  resampler *const builds[] = {resample_portable};
#endif
  builds[target.isa](job, scratch);
  return PIPIT_OK;
}

#if !PIPIT_WITH_CUDA
pipit_status resample_on_gpu(const resampling *job, void *stream) {
  return OP_FAIL(PIPIT_DEVICE_ERROR, "this build of pipit has no CUDA");
}

pipit_status resample_upload(void *to, const void *from, size_t stride, size_t row_bytes, int rows,
                             void *stream) {
  return resample_on_gpu(NULL, stream);
}
#endif
