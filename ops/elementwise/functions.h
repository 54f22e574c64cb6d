// The formula of every elementwise function, for both devices.
#ifndef OPS_ELEMENTWISE_FUNCTIONS_H
#define OPS_ELEMENTWISE_FUNCTIONS_H

#include "ops/core/epilogue.h"
#include "ops/elementwise/elementwise.h"

// Defines `name` for the type `real`, whose <math.h> functions end in `f`. Each comparison is
// written so that a NaN passes through it.
#define ELEMENTWISE_DEFINE_REAL(name, real, f)                                                    \
  OP_INLINE real name##_clip(real x, real low, real high) {                                       \
    x = x < low ? low : x;                                                                        \
    return x > high ? high : x;                                                                   \
  }                                                                                               \
  OP_INLINE real name##_softplus(real x) {                                                        \
    return (x > 0 ? x : 0) + log1p##f(exp##f(-fabs##f(x)));                                       \
  }                                                                                               \
  OP_INLINE real name(elementwise_function function, elementwise_params p, real x, real y,        \
                      real z) {                                                                   \
    switch (function) {                                                                           \
      case ELEMENTWISE_ABS: return fabs##f(x);                                                    \
      case ELEMENTWISE_ACOS: return acos##f(x);                                                   \
      case ELEMENTWISE_ACOSH: return acosh##f(x);                                                 \
      case ELEMENTWISE_ASIN: return asin##f(x);                                                   \
      case ELEMENTWISE_ASINH: return asinh##f(x);                                                 \
      case ELEMENTWISE_ATAN: return atan##f(x);                                                   \
      case ELEMENTWISE_ATANH: return atanh##f(x);                                                 \
      case ELEMENTWISE_CEIL: return ceil##f(x);                                                   \
      case ELEMENTWISE_CELU: return x < 0 ? p.alpha * expm1##f(x / p.alpha) : x;                  \
      case ELEMENTWISE_COS: return cos##f(x);                                                     \
      case ELEMENTWISE_COSH: return cosh##f(x);                                                   \
      case ELEMENTWISE_ELU: return x < 0 ? p.alpha * expm1##f(x) : x;                             \
      case ELEMENTWISE_ERF: return erf##f(x);                                                     \
      case ELEMENTWISE_EXP: return exp##f(x);                                                     \
      case ELEMENTWISE_EXPM1: return expm1##f(x);                                                 \
      case ELEMENTWISE_FLOOR: return floor##f(x);                                                 \
      case ELEMENTWISE_GELU:                                                                      \
        return sizeof x == sizeof(float) ? op_gelu((float)x)                                      \
                                         : 0.5##f * x * (1 + erf##f(x * 0.7071067811865476##f));  \
      case ELEMENTWISE_GELU_TANH:                                                                 \
        return 0.5##f * x * (1 + tanh##f(0.7978845608028654##f * (x + 0.044715##f * x * x * x))); \
      case ELEMENTWISE_HARD_SIGMOID: return name##_clip(p.alpha * x + p.beta, 0, 1);              \
      case ELEMENTWISE_HARD_SWISH: return x * name##_clip(x * (1.0##f / 6) + 0.5##f, 0, 1);       \
      case ELEMENTWISE_LEAKY_RELU: return x < 0 ? p.alpha * x : x;                                \
      case ELEMENTWISE_LOG: return log##f(x);                                                     \
      case ELEMENTWISE_LOG1P: return log1p##f(x);                                                 \
      case ELEMENTWISE_MISH: return x * tanh##f(name##_softplus(x));                              \
      case ELEMENTWISE_NEG: return -x;                                                            \
      case ELEMENTWISE_RECIPROCAL: return 1 / x;                                                  \
      case ELEMENTWISE_RELU: return x < 0 ? 0 : x;                                                \
      case ELEMENTWISE_ROUND: return rint##f(x);                                                  \
      case ELEMENTWISE_SELU: return p.beta * (x < 0 ? p.alpha * expm1##f(x) : x);                 \
      case ELEMENTWISE_SHRINK: return x < -p.alpha ? x + p.beta : x > p.alpha ? x - p.beta : 0;   \
      case ELEMENTWISE_SIGMOID: return 1 / (1 + exp##f(-x));                                      \
      case ELEMENTWISE_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;                                   \
      case ELEMENTWISE_SIN: return sin##f(x);                                                     \
      case ELEMENTWISE_SINH: return sinh##f(x);                                                   \
      case ELEMENTWISE_SOFTPLUS: return name##_softplus(x);                                       \
      case ELEMENTWISE_SOFTSIGN: return x / (1 + fabs##f(x));                                     \
      case ELEMENTWISE_SQRT: return sqrt##f(x);                                                   \
      case ELEMENTWISE_SWISH: return x / (1 + exp##f(-p.alpha * x));                              \
      case ELEMENTWISE_TAN: return tan##f(x);                                                     \
      case ELEMENTWISE_TANH: return tanh##f(x);                                                   \
      case ELEMENTWISE_THRESHOLDED_RELU: return x > p.alpha ? x : 0;                              \
      case ELEMENTWISE_ADD: return x + y;                                                         \
      case ELEMENTWISE_DIV: return x / y;                                                         \
      case ELEMENTWISE_FMOD: return fmod##f(x, y);                                                \
      case ELEMENTWISE_MAX: return x < y || isnan(y) ? y : x;                                     \
      case ELEMENTWISE_MIN: return x > y || isnan(y) ? y : x;                                     \
      case ELEMENTWISE_MOD:                                                                       \
        x = fmod##f(x, y);                                                                        \
        return x == 0 ? copysign##f(x, y) : (x < 0) != (y < 0) ? x + y : x;                       \
      case ELEMENTWISE_MUL: return x * y;                                                         \
      case ELEMENTWISE_POW: return y == 2 ? x * x : y == 3 ? x * x * x : pow##f(x, y);            \
      case ELEMENTWISE_PRELU: return x < 0 ? x * y : x;                                           \
      case ELEMENTWISE_SUB: return x - y;                                                         \
      case ELEMENTWISE_EQUAL: return x == y;                                                      \
      case ELEMENTWISE_GREATER: return x > y;                                                     \
      case ELEMENTWISE_GREATER_OR_EQUAL: return x >= y;                                           \
      case ELEMENTWISE_LESS: return x < y;                                                        \
      case ELEMENTWISE_LESS_OR_EQUAL: return x <= y;                                              \
      case ELEMENTWISE_CLIP: return name##_clip(x, y, z);                                         \
      case ELEMENTWISE_MUL_ADD: return x * y + z;                                                 \
      case ELEMENTWISE_WHERE: return x != 0 ? y : z;                                              \
      default: return x; /* the functions of bits, which never get floats */                      \
    }                                                                                             \
  }

// elementwise_float(function, params, x, y, z), and likewise elementwise_double().
ELEMENTWISE_DEFINE_REAL(elementwise_float, float, f)
ELEMENTWISE_DEFINE_REAL(elementwise_double, double, )

// The functions that networks spend time in. Kernels give each a loop of its own.
// clang-format off
#define ELEMENTWISE_COMMON_UNARY(F) \
  F(ABS) F(ERF) F(EXP) F(GELU) F(GELU_TANH) F(HARD_SIGMOID) F(HARD_SWISH) F(LEAKY_RELU) F(NEG) \
  F(RELU) F(SIGMOID) F(SQRT) F(SWISH) F(TANH)
#define ELEMENTWISE_COMMON_BINARY(F) F(ADD) F(DIV) F(MAX) F(MIN) F(MUL) F(PRELU) F(SUB)
#define ELEMENTWISE_COMMON_TERNARY(F) F(CLIP) F(MUL_ADD) F(WHERE)
// clang-format on

OP_INLINE int64_t elementwise_integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1, square = (uint64_t)base;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return (int64_t)power;
}

// Results wrap around, and a division by zero gives 0, as in NumPy. Every type but uint64 fits
// the operands as they are.
OP_INLINE int64_t elementwise_integer(elementwise_function function, bool is_uint64, int64_t x,
                                      int64_t y, int64_t z) {
  uint64_t a = (uint64_t)x, b = (uint64_t)y, c = (uint64_t)z;
  bool negative = !is_uint64 && x < 0, less = is_uint64 ? a < b : x < y;
  switch (function) {
    case ELEMENTWISE_ABS: return negative ? (int64_t)-a : x;
    case ELEMENTWISE_BIT_NOT: return ~x;
    case ELEMENTWISE_NEG: return (int64_t)-a;
    case ELEMENTWISE_NOT: return !x;
    case ELEMENTWISE_RELU: return negative ? 0 : x;
    case ELEMENTWISE_SIGN: return negative ? -1 : x != 0;
    case ELEMENTWISE_ADD: return (int64_t)(a + b);
    case ELEMENTWISE_BIT_AND: return x & y;
    case ELEMENTWISE_BIT_OR: return x | y;
    case ELEMENTWISE_BIT_XOR: return x ^ y;
    case ELEMENTWISE_DIV:
      return y == 0 ? 0 : is_uint64 ? (int64_t)(a / b) : y == -1 ? (int64_t)-a : x / y;
    case ELEMENTWISE_FMOD:
    case ELEMENTWISE_MOD:
      if (is_uint64) return b == 0 ? 0 : (int64_t)(a % b);
      x = y == 0 || y == -1 ? 0 : x % y;
      return function == ELEMENTWISE_MOD && x != 0 && (x < 0) != (y < 0) ? x + y : x;
    case ELEMENTWISE_MAX: return less ? y : x;
    case ELEMENTWISE_MIN: return less ? x : y;
    case ELEMENTWISE_MUL: return (int64_t)(a * b);
    case ELEMENTWISE_POW: return elementwise_integer_power(x, y);
    case ELEMENTWISE_PRELU: return negative ? (int64_t)(a * b) : x;
    case ELEMENTWISE_SHIFT_LEFT: return b < 64 ? (int64_t)(a << b) : 0;
    case ELEMENTWISE_SHIFT_RIGHT:
      return b >= 64 ? -(int64_t)negative : (int64_t)(negative ? ~(~a >> b) : a >> b);
    case ELEMENTWISE_SUB: return (int64_t)(a - b);
    case ELEMENTWISE_EQUAL: return x == y;
    case ELEMENTWISE_GREATER: return !less && x != y;
    case ELEMENTWISE_GREATER_OR_EQUAL: return !less;
    case ELEMENTWISE_LESS: return less;
    case ELEMENTWISE_LESS_OR_EQUAL: return less || x == y;
    case ELEMENTWISE_CLIP: x = less ? y : x; return (is_uint64 ? (uint64_t)x > c : x > z) ? z : x;
    case ELEMENTWISE_MUL_ADD: return (int64_t)(a * b + c);
    case ELEMENTWISE_WHERE: return x ? y : z;
    default: return x;  // the functions that are computed as doubles
  }
}

#endif  // OPS_ELEMENTWISE_FUNCTIONS_H
