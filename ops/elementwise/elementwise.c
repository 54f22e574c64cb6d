// The table of elementwise operators, and their shape rule.
#include "ops/elementwise/elementwise.h"

#include "ops/elementwise/chain.h"
#include "ops/elementwise/kernels.h"

// The attributes that fill elementwise_params, with their defaults.
static const struct {
  const char *alpha_name;
  float alpha;
  const char *beta_name;
  float beta;
} attributes[ELEMENTWISE_WHERE + 1] = {
    [ELEMENTWISE_CELU] = {"alpha", 1},
    [ELEMENTWISE_ELU] = {"alpha", 1},
    [ELEMENTWISE_HARD_SIGMOID] = {"alpha", 0.2f, "beta", 0.5f},
    [ELEMENTWISE_LEAKY_RELU] = {"alpha", 0.01f},
    [ELEMENTWISE_SELU] = {"alpha", 1.67326319f, "gamma", 1.05070102f},
    [ELEMENTWISE_SHRINK] = {"lambd", 0.5f, "bias", 0},
    [ELEMENTWISE_SWISH] = {"alpha", 1},
    [ELEMENTWISE_THRESHOLDED_RELU] = {"alpha", 1},
};

static pipit_status infer(op_attrs attrs, op_call *call) {
  elementwise_function function = (elementwise_function)call->op->variant;
  elementwise_params *params = call->params;
  if (attributes[function].alpha_name) {
    params->alpha =
        op_attr_float(attrs, attributes[function].alpha_name, attributes[function].alpha);
  }
  if (attributes[function].beta_name) {
    params->beta = op_attr_float(attrs, attributes[function].beta_name, attributes[function].beta);
  }

  const pipit_tensor *x = &call->inputs[0];
  pipit_type type = call->inputs[function == ELEMENTWISE_WHERE].type;
  bool compares = function >= ELEMENTWISE_EQUAL && function <= ELEMENTWISE_LESS_OR_EQUAL;
  call->outputs[0] = op_tensor(compares ? PIPIT_BOOL : type, x->rank, x->shape);
  for (int i = 1; i < call->input_count; i++) {
    const pipit_tensor *input = &call->inputs[i];
    if (!op_present(input)) continue;
    bool may_differ = function == ELEMENTWISE_POW
                          ? input->type != PIPIT_BOOL
                          : function == ELEMENTWISE_MUL_ADD && type == PIPIT_FLOAT16 &&
                                input->type == PIPIT_FLOAT32;
    OP_REQUIRE(input->type == type || may_differ,
               "the inputs are %s and %s, but must have one type", pipit_type_name(type),
               pipit_type_name(input->type));
    OP_TRY(op_broadcast_shape(&call->outputs[0], input));
  }
  if (function == ELEMENTWISE_CLIP || function == ELEMENTWISE_PRELU) {
    OP_REQUIRE(pipit_tensor_count(x) == pipit_tensor_count(&call->outputs[0]),
               "the other inputs must broadcast to the first, which is %s", op_shape_text(x).text);
  }
  return PIPIT_OK;
}

OP_DECLARE_CPU_KERNELS(elementwise);
static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&elementwise_vectors_kernel, &elementwise_general_kernel)
            OP_CPU_KERNELS(elementwise) &
        elementwise_reference_kernel,
    NULL};

#define ROW(name, function, least, most, types, flags)                                     \
  {                                                                                        \
    {name, least, most, 1, types}, ELEMENTWISE_##function, (flags) | OP_STRIDED_RESULT, 0, \
        sizeof(elementwise_params), infer, NULL, kernels                                   \
  }
#define UNARY(name, function, types) ROW(name, function, 1, 1, types, 0)
#define BINARY(name, function, types) ROW(name, function, 2, 2, types, 0)
#define WIDE(name, function, inputs, types) \
  ROW(name, function, inputs, inputs, types, OP_WIDE_RESULT)
#define CHAIN(name, flags)                                                         \
  {                                                                                \
    {name, 1, CHAIN_INPUTS, 1, OP_FAST_FLOATS}, 0, (flags) | OP_STRIDED_RESULT, 0, \
        sizeof(chain_params), chain_infer, NULL, chain_kernels                     \
  }

static const op_def ops[] = {
    UNARY("Abs", ABS, OP_NUMBERS),
    UNARY("Acos", ACOS, OP_FLOATS),
    UNARY("Acosh", ACOSH, OP_FLOATS),
    BINARY("Add", ADD, OP_NUMBERS),
    BINARY("And", BIT_AND, OP_BOOLS),
    UNARY("Asin", ASIN, OP_FLOATS),
    UNARY("Asinh", ASINH, OP_FLOATS),
    UNARY("Atan", ATAN, OP_FLOATS),
    UNARY("Atanh", ATANH, OP_FLOATS),
    BINARY("BitwiseAnd", BIT_AND, OP_INTEGERS),
    UNARY("BitwiseNot", BIT_NOT, OP_INTEGERS),
    BINARY("BitwiseOr", BIT_OR, OP_INTEGERS),
    BINARY("BitwiseXor", BIT_XOR, OP_INTEGERS),
    UNARY("Ceil", CEIL, OP_FLOATS),
    UNARY("Celu", CELU, OP_FLOATS),
    ROW("Clip", CLIP, 1, 3, OP_NUMBERS, 0),
    UNARY("Cos", COS, OP_FLOATS),
    WIDE("Cosh", COSH, 1, OP_FLOATS),
    BINARY("Div", DIV, OP_NUMBERS),
    UNARY("Elu", ELU, OP_FLOATS),
    BINARY("Equal", EQUAL, OP_ALL_TYPES),
    UNARY("Erf", ERF, OP_NUMBERS),
    WIDE("Exp", EXP, 1, OP_FLOATS),
    WIDE("Expm1", EXPM1, 1, OP_FLOATS),
    UNARY("Floor", FLOOR, OP_FLOATS),
    BINARY("Greater", GREATER, OP_NUMBERS),
    BINARY("GreaterOrEqual", GREATER_OR_EQUAL, OP_NUMBERS),
    UNARY("HardSigmoid", HARD_SIGMOID, OP_FLOATS),
    UNARY("HardSwish", HARD_SWISH, OP_FLOATS),
    UNARY("LeakyRelu", LEAKY_RELU, OP_FLOATS),
    BINARY("Less", LESS, OP_NUMBERS),
    BINARY("LessOrEqual", LESS_OR_EQUAL, OP_NUMBERS),
    UNARY("Log", LOG, OP_FLOATS),
    UNARY("Log1p", LOG1P, OP_FLOATS),
    UNARY("Mish", MISH, OP_FLOATS),
    BINARY("Mul", MUL, OP_NUMBERS),
    UNARY("Neg", NEG, OP_FLOATS | OP_SIGNED),
    UNARY("Not", NOT, OP_BOOLS),
    BINARY("Or", BIT_OR, OP_BOOLS),
    WIDE("Pow", POW, 2, OP_NUMBERS),
    BINARY("PRelu", PRELU, OP_NUMBERS),
    WIDE("Reciprocal", RECIPROCAL, 1, OP_FLOATS),
    UNARY("Relu", RELU, OP_FLOATS | OP_SIGNED),
    UNARY("Round", ROUND, OP_FLOATS),
    UNARY("Selu", SELU, OP_FLOATS),
    UNARY("Shrink", SHRINK, OP_NUMBERS),
    UNARY("Sigmoid", SIGMOID, OP_FLOATS),
    UNARY("Sign", SIGN, OP_NUMBERS),
    UNARY("Sin", SIN, OP_FLOATS),
    WIDE("Sinh", SINH, 1, OP_FLOATS),
    UNARY("Softplus", SOFTPLUS, OP_FLOATS),
    UNARY("Softsign", SOFTSIGN, OP_FLOATS),
    UNARY("Sqrt", SQRT, OP_FLOATS),
    BINARY("Sub", SUB, OP_NUMBERS),
    UNARY("Swish", SWISH, OP_FLOATS),
    WIDE("Tan", TAN, 1, OP_FLOATS),
    UNARY("Tanh", TANH, OP_FLOATS),
    UNARY("ThresholdedRelu", THRESHOLDED_RELU, OP_FLOATS),
    ROW("Where", WHERE, 3, 3, OP_BOOLS, 0),
    BINARY("Xor", BIT_XOR, OP_BOOLS),
    CHAIN("pipit.Chain", 0),
    BINARY("pipit.Fmod", FMOD, OP_NUMBERS),
    UNARY("pipit.Gelu", GELU, OP_FLOATS),
    UNARY("pipit.GeluTanh", GELU_TANH, OP_FLOATS),
    BINARY("pipit.Max", MAX, OP_NUMBERS),
    BINARY("pipit.Min", MIN, OP_NUMBERS),
    BINARY("pipit.Mod", MOD, OP_NUMBERS),
    ROW("pipit.MulAdd", MUL_ADD, 3, 3, OP_NUMBERS, 0),
    BINARY("pipit.ShiftLeft", SHIFT_LEFT, OP_INTEGERS),
    BINARY("pipit.ShiftRight", SHIFT_RIGHT, OP_INTEGERS),
    CHAIN("pipit.WideChain", OP_WIDE_RESULT),
};

const op_family op_elementwise_family = {"elementwise", ops, OP_COUNT(ops)};

bool elementwise_owns(const op_def *op) { return op->kernels == kernels; }
