// Kernels that compute each output element on its own share one function between both devices.
#ifndef OPS_CORE_EACH_H
#define OPS_CORE_EACH_H

#include "ops/core/element.h"
#include "ops/core/op.h"

// Records an index outside an axis of `size`. The kernel then carries on, within bounds.
OP_INLINE void op_fault_report(op_fault *fault, const void *step, int64_t index, int64_t size) {
#ifdef __CUDA_ARCH__
  if (atomicCAS((unsigned long long *)&fault->step, 0, (uintptr_t)step) != 0) return;
#else
  if (fault->step) return;
  fault->step = step;
#endif
  fault->index = index;
  fault->size = size;
}

// Calls element(&job, index) for each index below `count`. OP_CUDA_EACH is its twin.
#define OP_HOST_EACH(element, job, count) \
  for (int64_t index_ = 0, end_ = (count); index_ < end_; index_++) element(&(job), index_)

#endif  // OPS_CORE_EACH_H
