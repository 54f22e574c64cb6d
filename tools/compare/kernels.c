#include "tools/compare/kernels.h"

static compare_extra *extras;

void compare_register(compare_extra *extra) {
  extra->next = extras;
  extras = extra;
}

#if PIPIT_WITH_CUDA
extern const op_kernel matmul_cublas_int8;
COMPARE_KERNEL("pipit.IntegerMatMul", matmul_cublas_int8)
#endif

#if PIPIT_WITH_CUDNN
extern const op_kernel attention_cudnn;
COMPARE_KERNEL("pipit.Attention", attention_cudnn)
#endif

static bool supports(const op_kernel *kernel, const problem *p, const op_target *target) {
  op_call call = problem_call(p);
  return !kernel->supports || kernel->supports(&call, target);
}

int compare_kernels(const problem *p, const op_target *target, bool with_vendor,
                    const op_kernel **kernels, const op_kernel **chosen) {
  int count = 0;
  *chosen = NULL;
  for (const op_kernel *const *own = p->op->kernels; *own && count < COMPARE_MOST_KERNELS; own++) {
    bool custom = (*own)->backend == OP_CUDA, vendor = (*own)->backend == OP_VENDOR;
    if (!(custom || (vendor && with_vendor)) || !supports(*own, p, target)) continue;
    // A ConvTranspose becomes other steps.
    if (custom && !*chosen && strcmp(p->op->signature.name, "ConvTranspose")) *chosen = *own;
    kernels[count++] = *own;
  }
  for (const compare_extra *extra = extras; extra && count < COMPARE_MOST_KERNELS;
       extra = extra->next) {
    if (extra->kernel->backend == OP_VENDOR && !with_vendor) continue;
    if (!strcmp(extra->op, p->op->signature.name) && supports(extra->kernel, p, target)) {
      kernels[count++] = extra->kernel;
    }
  }
  return count;
}
