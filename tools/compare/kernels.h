// The kernels that run on a problem: the operator's own list, and any that a user links in.
#ifndef TOOLS_COMPARE_KERNELS_H
#define TOOLS_COMPARE_KERNELS_H

#include "tools/compare/problems.h"

OP_BEGIN_C

#define COMPARE_MOST_KERNELS 16

// A kernel from outside the operator's list.
typedef struct compare_extra {
  const char *op;
  const op_kernel *kernel;
  struct compare_extra *next;
} compare_extra;

void compare_register(compare_extra *extra);
// Fills `kernels` with the GPU kernels that support `p`, in the planner's order and extra ones
// last. Gives their number. `*chosen` is the planner's hand-written choice, or NULL.
int compare_kernels(const problem *p, const op_target *target, bool with_vendor,
                    const op_kernel **kernels, const op_kernel **chosen);

OP_END_C

// Gives the op_kernel `kernel` a row in each problem of the operator `op` that it supports.
#define COMPARE_KERNEL(op, kernel)                                   \
  __attribute__((constructor)) static void register_##kernel(void) { \
    static compare_extra extra = {op, &(kernel), NULL};              \
    compare_register(&extra);                                        \
  }

#endif  // TOOLS_COMPARE_KERNELS_H
