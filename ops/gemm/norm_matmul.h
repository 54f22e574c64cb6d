// "pipit.NormMatMul": a MatMul by one matrix that does a part of the LayerNorm before it, or after
// it, or both. A norm between two of them needs no kernel.
//
// The product before the norm gives its result's moments: the mean and the standard deviation of
// each run of NORM_RUN columns, as [..., runs, 2]. The product after it takes them, and divides
// each row's sums by the row's deviation. The rest of the norm must be in its weights and bias.
// If others need the norm's result, that product also gives it, from `scale` and `shift`.
#ifndef OPS_GEMM_NORM_MATMUL_H
#define OPS_GEMM_NORM_MATMUL_H

#include "ops/gemm/matmul.h"

OP_BEGIN_C

enum { NORM_RUN = 16, NORM_WIDTH_MULTIPLE = 4 * NORM_RUN, NORM_MAX_WIDTH = 1024 };

// The inputs after those of every product.
enum { NORM_MATMUL_MOMENTS = OP_PRODUCT_INPUTS, NORM_MATMUL_SCALE, NORM_MATMUL_SHIFT };
// Output 1 is the normalised x if there is a scale. The last is y's moments, if one more is wanted.
enum { NORM_MATMUL_INPUTS = NORM_MATMUL_SHIFT + 1, NORM_MATMUL_OUTPUTS = 3 };

typedef struct norm_matmul_params {
  matmul_params matmul;
  float epsilon;  // the attribute
} norm_matmul_params;

// NULL where the call does not have that output.
pipit_tensor *norm_matmul_normalised(const op_call *call);
pipit_tensor *norm_matmul_y_moments(const op_call *call);

pipit_status norm_matmul_infer(op_attrs attrs, op_call *call);
extern const op_kernel norm_matmul_hopper, *const norm_matmul_kernels[];

OP_END_C

// A constant row is all zeros once it is centred. Its sums are only the weights' rounding errors,
// which a tiny epsilon would magnify.
OP_INLINE float norm_matmul_factor(float variance, float epsilon) {
  return (variance == 0 ? 0.0f : 1.0f) / sqrtf(variance + epsilon);
}

#endif  // OPS_GEMM_NORM_MATMUL_H
