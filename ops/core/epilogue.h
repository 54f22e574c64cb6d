// What a product does to each result before storing it: activation(sum + bias + residual).
#ifndef OPS_CORE_EPILOGUE_H
#define OPS_CORE_EPILOGUE_H

#include "ops/core/element.h"

// The inputs of MatMul and Conv. The bias is 1-D; the residual has the output's shape.
enum { OP_PRODUCT_X, OP_PRODUCT_WEIGHTS, OP_PRODUCT_BIAS, OP_PRODUCT_RESIDUAL, OP_PRODUCT_INPUTS };

typedef enum op_activation {
  OP_ACTIVATION_NONE,
  OP_ACTIVATION_CLIP,   // to [alpha, beta]; Relu is [0, infinity]
  OP_ACTIVATION_LEAKY,  // alpha is the slope
  OP_ACTIVATION_SIGMOID,
  OP_ACTIVATION_SWISH,
  OP_ACTIVATION_HARD_SWISH,
  OP_ACTIVATION_TANH,
  OP_ACTIVATION_GELU,
  OP_ACTIVATION_GELU_TANH,
  OP_ACTIVATION_COUNT,
} op_activation;

// The first member of the params of MatMul and Conv. Zero does nothing.
typedef struct op_epilogue {
  op_activation activation;
  float alpha, beta;
} op_epilogue;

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

// Where a product's sums go, and what is done to them on the way. The bias repeats down the rows.
typedef struct op_result {
  op_epilogue epilogue;
  op_matrix output, bias, residual;
} op_result;

OP_INLINE float op_times_sigmoid(float factor, float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(factor, 1 + expf(-x));  // within 2 ulp, and without a branch
#else
  return factor / (1 + expf(-x));
#endif
}

// A GPU takes a minimax fit to log2 of the normal distribution's tail, for half the work of erff.
// It adds at most 1e-7 to the result's error.
OP_INLINE float op_gelu(float x) {
#ifdef __CUDA_ARCH__
  const float terms[] = {3.37182282e-5f,  -1.61209173e-4f, -1.91887215e-4f, 7.12707639e-3f,
                         -5.25337383e-2f, -0.459198236f,   -1.151106f,      -1};
  float size = fabsf(x), tail = -2.33316632e-6f;
  for (float term : terms) tail = tail * size + term;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
  size = fabsf(fminf(x, 16));  // the tail is 0 by then, and only -infinity must make a NaN of it
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x - size * tail;
#else
  return 0.5f * x * (1 + erff(x * 0.70710678f));
#endif
}

OP_INLINE float op_activate(const op_epilogue *epilogue, float x) {
  switch (epilogue->activation) {
    case OP_ACTIVATION_CLIP:
      x = x < epilogue->alpha ? epilogue->alpha : x;  // not fmaxf, which would drop a NaN
      return x > epilogue->beta ? epilogue->beta : x;
    case OP_ACTIVATION_LEAKY: return x < 0 ? epilogue->alpha * x : x;
    case OP_ACTIVATION_SIGMOID: return op_times_sigmoid(1, x);
    case OP_ACTIVATION_SWISH: return op_times_sigmoid(x, x);
    case OP_ACTIVATION_HARD_SWISH: return x * fminf(fmaxf(x * (1.0f / 6) + 0.5f, 0), 1);
    case OP_ACTIVATION_TANH: return tanhf(x);
    case OP_ACTIVATION_GELU: return op_gelu(x);
    case OP_ACTIVATION_GELU_TANH:
      return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    default: return x;
  }
}

#endif  // OPS_CORE_EPILOGUE_H
