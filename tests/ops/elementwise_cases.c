#include <math.h>

#include "ops/elementwise/chain.h"
#include "tests/ops/kernel_check.h"

#define RANGE(low, high, ...) TYPED(PIPIT_FLOAT32, low, high, __VA_ARGS__)
#define F64(...) TYPED(PIPIT_FLOAT64, -3, 3, __VA_ARGS__)
#define BOOLS(...) TYPED(PIPIT_BOOL, 0, 1, __VA_ARGS__)
#define I32(...) TYPED(PIPIT_INT32, -9, 9, __VA_ARGS__)
#define U8(...) TYPED(PIPIT_UINT8, 0, 255, __VA_ARGS__)
#define SPECIAL LIST(PIPIT_FLOAT32, NAN, INFINITY, -INFINITY, 0, -0.5, 2.5, 60000, -60000)

// Rows of 24 go in packs where they are aligned, and one by one where they are not.
#define UNARY(op, low, high)        \
  {                                 \
    op, { RANGE(low, high, 3, 24) } \
  }
#define BINARY(op)                                   \
  {op, {RANGE(-3, 3, 3, 24), RANGE(0.25, 2, 24)}}, { \
    op, { I32(3, 7), I32(7) }                        \
  }
#define COMPARISON(op)                          \
  BINARY(op), {                                 \
    op, { SPECIAL, SCALAR(PIPIT_FLOAT32, 2.5) } \
  }

#define PROGRAM(...)                                                                               \
  {                                                                                                \
    "program", PIPIT_ATTRIBUTE_FLOATS, OP_COUNT(((const float[]){__VA_ARGS__})), (const float[]) { \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
#define STEP(function, operand, swapped, keep, alpha) function, operand, swapped, keep, alpha, 0
#define LOAD(slot) STEP(CHAIN_LOAD, slot, 0, -1, 0)
#define THEN(function, slot) STEP(ELEMENTWISE_##function, slot, 0, -1, 0)
#define KEEP(function, keep) STEP(ELEMENTWISE_##function, -1, 0, keep, 0)

static const kernel_case cases[] = {
    // An LSTM's cell; every slot, with broadcasts; numbers, attributes and rare functions.
    {"pipit.Chain",
     {F32(5, 264), F32(5, 264), F32(5, 264), F32(5, 264)},
     {PROGRAM(LOAD(0), KEEP(SIGMOID, 0), LOAD(1), THEN(TANH, -1), STEP(ELEMENTWISE_MUL, 0, 0, 1, 0),
              LOAD(2), THEN(SIGMOID, -1), THEN(MUL, 3), THEN(ADD, 1))}},
    {"pipit.Chain",
     {F32(2, 8, 3, 12), F32(8, 1, 1), F32(12), F32(2, 1, 3, 1), F32(1)},
     {PROGRAM(LOAD(0), KEEP(ABS, 5), THEN(MUL, 1), STEP(ELEMENTWISE_SUB, 2, 1, -1, 0), THEN(MAX, 3),
              THEN(ADD, 4), THEN(PRELU, 5))}},
    {"pipit.WideChain",
     {F32(37, 1), F32(31)},
     {PROGRAM(LOAD(1), STEP(ELEMENTWISE_ELU, -1, 0, -1, 0.3f), THEN(SUB, 0),
              STEP(ELEMENTWISE_POW, -1, 1, -1, 3), STEP(ELEMENTWISE_DIV, -1, 0, -1, 7))}},

    UNARY("Abs", -3, 3),
    UNARY("Acos", -1, 1),
    UNARY("Acosh", 1, 9),
    UNARY("Asin", -1, 1),
    UNARY("Asinh", -9, 9),
    UNARY("Atan", -9, 9),
    UNARY("Atanh", -0.9, 0.9),
    UNARY("Ceil", -9, 9),
    UNARY("Celu", -3, 3),
    UNARY("Cos", -9, 9),
    UNARY("Cosh", -9, 9),
    UNARY("Elu", -3, 3),
    UNARY("Erf", -3, 3),
    UNARY("Exp", -20, 20),
    UNARY("Expm1", -9, 9),
    UNARY("Floor", -9, 9),
    UNARY("HardSigmoid", -5, 5),
    UNARY("HardSwish", -5, 5),
    UNARY("LeakyRelu", -3, 3),
    UNARY("Log", 0.01, 9),
    UNARY("Log1p", -0.99, 9),
    UNARY("Mish", -99, 99),
    UNARY("Neg", -3, 3),
    UNARY("Reciprocal", 0.01, 9),
    UNARY("Relu", -3, 3),
    UNARY("Round", -9, 9),
    UNARY("Selu", -3, 3),
    UNARY("Shrink", -1, 1),
    UNARY("Sigmoid", -9, 9),
    UNARY("Sign", -3, 3),
    UNARY("Sin", -9, 9),
    UNARY("Sinh", -9, 9),
    UNARY("Softplus", -99, 99),
    UNARY("Softsign", -9, 9),
    UNARY("Sqrt", 0, 9),
    UNARY("Swish", -9, 9),
    UNARY("Tan", -1.5, 1.5),
    UNARY("Tanh", -5, 5),
    UNARY("ThresholdedRelu", -3, 3),
    UNARY("pipit.Gelu", -5, 5),
    UNARY("pipit.GeluTanh", -5, 5),
    BINARY("Add"),
    BINARY("Div"),
    BINARY("Mul"),
    BINARY("PRelu"),
    BINARY("Sub"),
    BINARY("pipit.Fmod"),
    BINARY("pipit.Mod"),
    COMPARISON("Equal"),
    COMPARISON("Greater"),
    COMPARISON("GreaterOrEqual"),
    COMPARISON("Less"),
    COMPARISON("LessOrEqual"),
    COMPARISON("pipit.Max"),
    COMPARISON("pipit.Min"),

    // Shapes: several blocks of each pack width, every way to broadcast, scalars and nothing.
    {"Relu", {F32(3, 5, 7, 11)}},
    {"Relu", {F32(1, 12, 11, 9)}},
    {"Relu", {F32(2, 24, 5, 7)}},
    {"Add", {F32(2, 24, 5, 7), F32(2, 24, 5, 7)}},
    {"Add", {F32(2, 24, 5, 12), F32(24, 1, 1)}},
    {"Sub", {F32(2, 24, 1, 1), F32(2, 24, 5, 7)}},
    {"Mul", {F32(37, 1), F32(1, 40)}},
    {"Mul", {F32(2, 1, 3, 1, 2, 1, 3, 1), F32(1, 3, 1, 2, 1, 2, 1, 5)}},
    {"Add", {F32(1, 16, 129, 129), F32(1, 16, 129, 129)}},
    {"Add", {SCALAR(PIPIT_FLOAT32, 1.5), SCALAR(PIPIT_FLOAT32, 2)}},
    {"Add", {F32(0, 3), F32(3)}},
    {"pipit.MulAdd", {F32(2, 16, 7, 8), F32(16, 1, 1), F32(16, 1, 1)}},
    {"pipit.MulAdd", {F32(5, 13), F32(5, 13), F32(13)}},
    {"Where", {BOOLS(3, 1, 40), F32(3, 9, 40), SCALAR(PIPIT_FLOAT32, -3.4e38)}},
    {"Where", {BOOLS(7, 1), F32(12), F32(7, 12)}},
    {"Clip", {F32(5, 24), SCALAR(PIPIT_FLOAT32, -0.5), SCALAR(PIPIT_FLOAT32, 0.25)}},
    {"Clip", {F32(5, 24), ABSENT, SCALAR(PIPIT_FLOAT32, 0.25)}},
    {"Clip", {F32(5, 7), SCALAR(PIPIT_FLOAT32, -0.5)}},
    {"Clip", {F32(5, 7)}},
    {"Pow", {RANGE(0.1, 3, 3, 24), RANGE(-3, 3, 24)}},
    {"Pow", {RANGE(-300, 300, 3, 24), SCALAR(PIPIT_FLOAT32, 2)}},

    // Values at the edges.
    {"Relu", {SPECIAL}},
    {"Round", {SPECIAL}},
    {"Sigmoid", {SPECIAL}},
    {"Add", {SPECIAL, SPECIAL}},
    {"Div", {INTS(-0x1p63, 7, 0), INTS(-1, 0, 0)}},
    {"pipit.Mod", {INTS(-0x1p63, 7, -7), INTS(-1, 0, 2)}},

    // The other types.
    {"Abs", {I32(3, 7)}},
    {"Sign", {I32(3, 7)}},
    {"Shrink", {I32(3, 7)}, {OP_FLOAT("lambd", 2), OP_FLOAT("bias", 1.5f)}},
    {"Tanh", {F64(3, 7)}},
    {"Add", {F64(2, 3, 5, 7), F64(3, 1, 1)}},
    {"Mul", {U8(3, 7), U8(3, 1)}},
    {"Div", {TYPED(PIPIT_UINT64, 0, 0x1p64, 3, 7), TYPED(PIPIT_UINT64, 0, 9, 7)}},
    {"Clip", {I32(3, 7), SCALAR(PIPIT_INT32, -2), SCALAR(PIPIT_INT32, 5)}},
    {"Where", {BOOLS(3, 7), I32(7), I32(3, 1)}},
    {"Pow", {I32(3, 7), TYPED(PIPIT_INT64, -2, 12, 7)}},
    {"Pow", {F32(3, 7), TYPED(PIPIT_INT32, 0, 5, 7)}},
    {"And", {BOOLS(3, 7), BOOLS(7)}},
    {"Or", {BOOLS(3, 7), BOOLS(7)}},
    {"Xor", {BOOLS(3, 7), BOOLS(7)}},
    {"Not", {BOOLS(3, 7)}},
    {"BitwiseAnd", {I32(3, 7), I32(7)}},
    {"BitwiseOr", {U8(3, 7), U8(7)}},
    {"BitwiseXor", {I32(3, 7), I32(7)}},
    {"BitwiseNot", {U8(3, 7)}},
    {"pipit.ShiftLeft", {U8(3, 7), TYPED(PIPIT_UINT8, 0, 9, 7)}},
    {"pipit.ShiftRight", {TYPED(PIPIT_INT8, -128, 127, 3, 7), TYPED(PIPIT_INT8, -2, 9, 3, 7)}},
    {"pipit.ShiftRight", {TYPED(PIPIT_UINT64, 0, 0x1p64, 3, 7), TYPED(PIPIT_UINT64, 0, 70, 3, 7)}},
};

KERNEL_CASES(elementwise, cases);
