// Operators that compute each result from the elements at the same place in their broadcast inputs.
#ifndef OPS_ELEMENTWISE_ELEMENTWISE_H
#define OPS_ELEMENTWISE_ELEMENTWISE_H

#include "ops/core/op.h"

OP_BEGIN_C

// The `variant` of each operator in this family. It alone decides the formula: an attribute that
// picks between formulas (Gelu's, Mod's, BitShift's) is lowered to a "pipit." operator.
typedef enum elementwise_function {
  // Of x.
  ELEMENTWISE_ABS,
  ELEMENTWISE_ACOS,
  ELEMENTWISE_ACOSH,
  ELEMENTWISE_ASIN,
  ELEMENTWISE_ASINH,
  ELEMENTWISE_ATAN,
  ELEMENTWISE_ATANH,
  ELEMENTWISE_BIT_NOT,
  ELEMENTWISE_CEIL,
  ELEMENTWISE_CELU,
  ELEMENTWISE_COS,
  ELEMENTWISE_COSH,
  ELEMENTWISE_ELU,
  ELEMENTWISE_ERF,
  ELEMENTWISE_EXP,
  ELEMENTWISE_FLOOR,
  ELEMENTWISE_GELU,
  ELEMENTWISE_GELU_TANH,
  ELEMENTWISE_HARD_SIGMOID,
  ELEMENTWISE_HARD_SWISH,
  ELEMENTWISE_LEAKY_RELU,
  ELEMENTWISE_LOG,
  ELEMENTWISE_MISH,
  ELEMENTWISE_NEG,
  ELEMENTWISE_NOT,
  ELEMENTWISE_RECIPROCAL,
  ELEMENTWISE_RELU,
  ELEMENTWISE_ROUND,
  ELEMENTWISE_SELU,
  ELEMENTWISE_SHRINK,
  ELEMENTWISE_SIGMOID,
  ELEMENTWISE_SIGN,
  ELEMENTWISE_SIN,
  ELEMENTWISE_SINH,
  ELEMENTWISE_SOFTPLUS,
  ELEMENTWISE_SOFTSIGN,
  ELEMENTWISE_SQRT,
  ELEMENTWISE_SWISH,
  ELEMENTWISE_TAN,
  ELEMENTWISE_TANH,
  ELEMENTWISE_THRESHOLDED_RELU,
  // Of x and y.
  ELEMENTWISE_ADD,
  ELEMENTWISE_BIT_AND,
  ELEMENTWISE_BIT_OR,
  ELEMENTWISE_BIT_XOR,
  ELEMENTWISE_DIV,
  ELEMENTWISE_FMOD,
  ELEMENTWISE_MAX,
  ELEMENTWISE_MIN,
  ELEMENTWISE_MOD,
  ELEMENTWISE_MUL,
  ELEMENTWISE_POW,
  ELEMENTWISE_PRELU,
  ELEMENTWISE_SHIFT_LEFT,
  ELEMENTWISE_SHIFT_RIGHT,
  ELEMENTWISE_SUB,
  // Of x and y, giving bool.
  ELEMENTWISE_EQUAL,
  ELEMENTWISE_GREATER,
  ELEMENTWISE_GREATER_OR_EQUAL,
  ELEMENTWISE_LESS,
  ELEMENTWISE_LESS_OR_EQUAL,
  // Of x, y and z.
  ELEMENTWISE_CLIP,  // either bound may be absent
  ELEMENTWISE_MUL_ADD,
  ELEMENTWISE_WHERE,
} elementwise_function;

// The attributes of these names; beta also holds Selu's gamma, and Shrink's are lambd and bias.
typedef struct elementwise_params {
  float alpha, beta;
} elementwise_params;

// Whether `op` is of this family and no chain, so that its variant is an elementwise_function.
bool elementwise_owns(const op_def *op);

OP_END_C

#endif  // OPS_ELEMENTWISE_ELEMENTWISE_H
