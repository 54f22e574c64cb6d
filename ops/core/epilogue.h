// What a product does to each result before storing it:
//   activation(limit(accumulator + bias) + residual)
#ifndef OPS_CORE_EPILOGUE_H
#define OPS_CORE_EPILOGUE_H

#include "ops/core/element.h"

// The inputs of MatMul and Conv. The bias is 1-D; the residual has the output's shape.
enum { OP_PRODUCT_X, OP_PRODUCT_WEIGHTS, OP_PRODUCT_BIAS, OP_PRODUCT_RESIDUAL, OP_PRODUCT_INPUTS };

// Kernels test for them in this order, so the common ones come first.
typedef enum op_activation {
  OP_ACTIVATION_NONE,
  OP_ACTIVATION_CLIP,  // to [alpha, beta]; Relu is [0, infinity]
  OP_ACTIVATION_GELU,
  OP_ACTIVATION_SWISH,
  OP_ACTIVATION_LEAKY,  // alpha is the slope
  OP_ACTIVATION_SIGMOID,
  OP_ACTIVATION_HARD_SWISH,
  OP_ACTIVATION_TANH,
  OP_ACTIVATION_GELU_TANH,
  OP_ACTIVATION_COUNT,
} op_activation;

// The first member of the params of MatMul and Conv. Zero does nothing.
typedef struct op_epilogue {
  op_activation activation;
  float alpha, beta;
  float low, high;  // the limits, if low < high: a Clip that a residual or an activation follows
} op_epilogue;

OP_INLINE bool op_is_limited(const op_epilogue *epilogue) { return epilogue->low < epilogue->high; }

static inline bool op_is_relu(const op_epilogue *epilogue) {
  return epilogue->activation == OP_ACTIVATION_CLIP && epilogue->alpha == 0 &&
         epilogue->beta == INFINITY;
}

// Strides count elements. An absent matrix has no type.
typedef struct op_matrix {
  void *data;
  pipit_type type;
  int64_t row_stride, column_stride;
} op_matrix;

// Where a product's accumulators go, and what is done to them on the way. The bias repeats down the
// rows.
typedef struct op_result {
  op_epilogue epilogue;
  op_matrix output, bias, residual;
} op_result;

#ifdef __CUDACC__
// Results below 2^-126 become 0.
static __device__ __forceinline__ float op_fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

static __device__ __forceinline__ float op_max_keeping_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}
#endif

// Keeps a NaN, which fminf and fmaxf would drop.
OP_INLINE float op_clip(float x, float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;" : "+f"(x) : "f"(low), "f"(high));
  return x;
#else
  x = x < low ? low : x;
  return x > high ? high : x;
#endif
}

// factor * sigmoid(x * scale)
OP_INLINE float op_gated(float factor, float x, float scale) {
#ifdef __CUDA_ARCH__
  return __fdividef(factor, 1 + op_fast_exp2(x * (scale * -1.44269504f)));
#else
  return factor / (1 + expf(-x * scale));
#endif
}

// A GPU takes a minimax fit to log2 of the normal distribution's tail, for half the work of erff.
// It adds about 1e-7 to the result's error. The polynomial falls all the way, so the tail ends at
// 0.
OP_INLINE float op_gelu(float x) {
#ifdef __CUDA_ARCH__
  const float terms[] = {4.23605488e-5f,
                         -7.89414393e-4f,
                         8.07342865e-3f,
                         -5.3332068e-2f,
                         -0.458872646f,
                         -1.15115404f,
                         -1};
  float tail = -1.2e-6f, size = fabsf(fminf(x, 16));  // only -infinity must make a NaN of a 0 tail
  for (float term : terms) tail = tail * fabsf(x) + term;
  return op_max_keeping_nan(x, 0) - size * op_fast_exp2(tail);
#else
  return 0.5f * x * (1 + erff(x * 0.70710678f));
#endif
}

// Every GPU kernel, and the reference, gets its activations from here.
OP_INLINE float op_activate(const op_epilogue *epilogue, float x) {
  switch (epilogue->activation) {
    case OP_ACTIVATION_CLIP: return op_clip(x, epilogue->alpha, epilogue->beta);
    case OP_ACTIVATION_LEAKY: return x < 0 ? epilogue->alpha * x : x;
    case OP_ACTIVATION_SIGMOID: return op_gated(1, x, 1);
    case OP_ACTIVATION_SWISH: return op_gated(x, x, 1);
    case OP_ACTIVATION_HARD_SWISH: return x * fminf(fmaxf(x * (1.0f / 6) + 0.5f, 0), 1);
    case OP_ACTIVATION_TANH: return tanhf(x);
    case OP_ACTIVATION_GELU: return op_gelu(x);
    // (1 + tanh(u)) / 2 is the sigmoid of 2u.
    case OP_ACTIVATION_GELU_TANH: return op_gated(x, x * (1 + 0.044715f * x * x), 1.59576912f);
    default: return x;
  }
}

#endif  // OPS_CORE_EPILOGUE_H
