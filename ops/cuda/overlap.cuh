// The two halves of op_await_inputs(), for a kernel that chooses when the next one may start.
#ifndef OPS_CUDA_OVERLAP_CUH
#define OPS_CUDA_OVERLAP_CUH

#include <cuda_runtime.h>

// Once every thread has called this or ended, the next kernel may start. It may come before the
// wait, since the next kernel's own wait is for the end of this one.
__device__ __forceinline__ void op_release_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ __forceinline__ void op_await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#endif  // OPS_CUDA_OVERLAP_CUH
