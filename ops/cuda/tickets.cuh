// Letting the last of several blocks finish the work of all, without another launch.
#ifndef OPS_CUDA_TICKETS_CUH
#define OPS_CUDA_TICKETS_CUH

#include <cuda_runtime.h>

// Every thread of `blocks` blocks calls this. It is true in the last block to do so, which may then
// read what the others wrote before. The ticket is zero before and after.
__device__ __forceinline__ bool op_is_last_block(int *ticket, int blocks) {
  __syncthreads();
  unsigned before = 0;
  if (threadIdx.x == 0) {
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(ticket), "r"(blocks - 1)
                 : "memory");
  }
  return __syncthreads_or(threadIdx.x == 0 && before == blocks - 1);
}

#endif  // OPS_CUDA_TICKETS_CUH
