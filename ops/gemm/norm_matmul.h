// "pipit.NormMatMul": a MatMul by one matrix that does a part of the LayerNorm after it, or of the
// one before it. A norm between two of them needs no kernel.
//
// The first one's second output is its result's moments: the mean and the standard deviation of
// each run of NORM_RUN columns, as [..., runs, 2]. The second takes those, and no residual, and
// divides each row's sums by the row's deviation. The rest of the norm must be in its weights and
// bias. Given the norm's scale and shift, it has the norm's result as its second output.
#ifndef OPS_GEMM_NORM_MATMUL_H
#define OPS_GEMM_NORM_MATMUL_H

#include "ops/gemm/matmul.h"

OP_BEGIN_C

enum { NORM_RUN = 16, NORM_WIDTH_MULTIPLE = 4 * NORM_RUN, NORM_MAX_WIDTH = 1024 };

// The inputs after those of every product.
enum { NORM_MATMUL_MOMENTS = OP_PRODUCT_INPUTS, NORM_MATMUL_SCALE, NORM_MATMUL_SHIFT };
enum { NORM_MATMUL_INPUTS = NORM_MATMUL_SHIFT + 1 };

typedef struct norm_matmul_params {
  matmul_params matmul;
  float epsilon, gain;  // the attributes; `gain` scales the sums along with the deviation
} norm_matmul_params;

static inline bool norm_matmul_measures(const op_call *call) {
  return !op_present(&call->inputs[NORM_MATMUL_MOMENTS]);
}

pipit_status norm_matmul_infer(op_attrs attrs, op_call *call);
extern const op_kernel norm_matmul_hopper, norm_matmul_mma, *const norm_matmul_kernels[];

// ---- For the GPU's kernels

// What pipit.NormMatMul adds to a product. All are dense, and any may be NULL.
typedef struct gemm_norm {
  const void *x, *x_moments;
  const float *scale, *bias;
  void *normalised, *y_moments;
  int width;
  float epsilon, gain, inverse_runs;
  bool constant;  // the scale and the bias are
} gemm_norm;

bool norm_matmul_supports(const op_call *call, const op_target *target);
void norm_matmul_arrange(op_call *call, const op_target *target);
gemm_norm norm_matmul_parts(const op_call *call);

OP_END_C

// A constant row is all zeros once it is centred. Its sums are only the weights' rounding errors,
// which a tiny epsilon would magnify.
OP_INLINE float norm_matmul_factor(float variance, float epsilon) {
#ifdef __CUDA_ARCH__
  return (variance != 0) * rsqrtf(variance + epsilon);
#else
  return (float)(variance != 0) / sqrtf(variance + epsilon);
#endif
}

#endif  // OPS_GEMM_NORM_MATMUL_H
