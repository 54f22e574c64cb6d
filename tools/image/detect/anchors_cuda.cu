// One thread decodes one anchor. With a place for each, there is no counter to share or to reset.
#include "ops/cuda/error.h"
#include "tools/image/detect/anchors.h"

namespace {

constexpr int THREADS = 64, WARP = 32;

__global__ void anchors_kernel(const __grid_constant__ anchor_table table, uint32_t *passed,
                               candidate *found) {
  int anchor = blockIdx.x * THREADS + threadIdx.x;
  candidate box;
  bool passes = anchor < table.count && anchor_decode(&table, anchor, &box);
  if (passes) found[anchor] = box;
  uint32_t bits = __ballot_sync(~0u, passes);
  if (anchor % WARP == 0 && anchor < table.count) passed[anchor / WARP] = bits;
}

}  // namespace

pipit_status anchors_decode_on_gpu(const anchor_table *table, uint32_t *passed, candidate *found,
                                   void *stream) {
  void *parameters[] = {const_cast<anchor_table *>(table), &passed, &found};
  return op_cuda_status(cudaLaunchKernel(anchors_kernel, OP_CEIL_DIV(table->count, THREADS),
                                         THREADS, parameters, 0, static_cast<cudaStream_t>(stream)),
                        "decoding boxes");
}
