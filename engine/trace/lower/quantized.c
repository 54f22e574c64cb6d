// Quantised operators. Products are exact, in int32. The float32 steps around them come in
// onnxruntime's order, since another order rounds some values the other way.
#include <inttypes.h>

#include "engine/trace/lower.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define BYTES (OP_TYPE_BIT(PIPIT_INT8) | OP_TYPE_BIT(PIPIT_UINT8))
#define QUANTIZED (BYTES | OP_TYPE_BIT(PIPIT_INT16) | OP_TYPE_BIT(PIPIT_UINT16))
#define INT32S OP_TYPE_BIT(PIPIT_INT32)

// Below, a zero point of NULL is zero.

static trace_value *real(trace *t, trace_value *x) { return trace_cast(t, x, PIPIT_FLOAT32); }

static trace_value *centre(trace *t, trace_value *x, trace_value *zero, pipit_type type) {
  x = trace_cast(t, x, type);
  return zero ? TRACE(t, "Sub", x, trace_cast(t, zero, type)) : x;
}

// Rounds halves to even, adds the zero point, and saturates.
static trace_value *round_to(trace *t, trace_value *x, trace_value *zero, pipit_type type) {
  double levels = pipit_type_size(type) == 1 ? 0x1p8 : 0x1p16;
  double lowest = OP_TYPE_IN(type, OP_SIGNED) ? -levels / 2 : 0;
  x = real(t, TRACE(t, "Round", x));
  if (zero) x = TRACE(t, "Add", x, real(t, zero));
  x = TRACE(t, "Clip", x, trace_scalar(t, PIPIT_FLOAT32, lowest),
            trace_scalar(t, PIPIT_FLOAT32, lowest + levels - 1));
  return trace_cast(t, x, type);
}

static trace_value *quantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero,
                             pipit_type type) {
  return round_to(t, TRACE(t, "Div", real(t, x), real(t, scale)), zero, type);
}

static trace_value *dequantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero) {
  return TRACE(t, "Mul", centre(t, x, zero, PIPIT_FLOAT32), real(t, scale));
}

static bool is_single(const trace_value *x) { return pipit_tensor_count(&x->tensor) == 1; }

// Makes scalars of the inputs [first, end), which hold one number each. The first is a scale.
static pipit_status per_tensor(trace *t, lower_call *call, int first, int end) {
  OP_REQUIRE(call->inputs[first], "input %d, a scale, is missing", first);
  for (int i = first; i < end; i++) {
    if (!call->inputs[i]) continue;
    OP_REQUIRE(is_single(call->inputs[i]), "input %d must be one number, not %s", i,
               op_shape_text(&call->inputs[i]->tensor).text);
    call->inputs[i] = trace_reshape(t, call->inputs[i], 0, LIST(1));
  }
  return PIPIT_OK;
}

// Shapes one number, or one for each index along `axis`, so that it broadcasts to x.
static pipit_status per_axis(trace *t, const pipit_tensor *x, int64_t axis, trace_value **values) {
  if (!*values) return PIPIT_OK;
  int64_t shape[PIPIT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  int place = x->rank;
  if (!is_single(*values)) {
    const pipit_tensor *given = &(*values)->tensor;
    OP_TRY(op_axis(axis, x->rank, &place));
    OP_REQUIRE(given->rank == 1 && given->shape[0] == x->shape[place],
               "a scale or zero point of shape %s does not fit axis %d of %s",
               op_shape_text(given).text, place, op_shape_text(x).text);
    shape[0] = x->shape[place];
  }
  *values = trace_reshape(t, *values, x->rank - place, shape);
  return PIPIT_OK;
}

// As per_axis, by the attributes `axis` and `block_size`.
static pipit_status per_block(trace *t, op_attrs attrs, const pipit_tensor *x,
                              trace_value **values) {
  int64_t block = op_attr_int(attrs, "block_size", 0), named_axis = op_attr_int(attrs, "axis", 1);
  OP_REQUIRE(block >= 0, "block_size is negative");
  if (!*values || block == 0 || is_single(*values)) return per_axis(t, x, named_axis, values);
  int axis;
  OP_TRY(op_axis(named_axis, x->rank, &axis));
  block = OP_MIN(block, OP_MAX(x->shape[axis], 1));
  pipit_tensor wanted = *x;
  int64_t blocks = wanted.shape[axis] = OP_CEIL_DIV(x->shape[axis], block);
  OP_REQUIRE(op_same_shape(&(*values)->tensor, &wanted),
             "blocks of %" PRId64 " need scales and zero points of shape %s, not %s", block,
             op_shape_text(&wanted).text, op_shape_text(&(*values)->tensor).text);
  int64_t outer = op_tensor_extent(x, 0, axis + 1) / OP_MAX(x->shape[axis], 1) * blocks;
  int64_t inner = op_tensor_extent(x, axis + 1, x->rank);
  trace_value *repeated = trace_expand(t, trace_reshape(t, *values, 3, LIST(outer, 1, inner)), 3,
                                       LIST(outer, block, inner));
  wanted.shape[axis] = blocks * block;
  *values =
      trace_slice(t, trace_reshape(t, repeated, x->rank, wanted.shape), axis, 0, x->shape[axis]);
  return PIPIT_OK;
}

// The attribute output_dtype, if it is set; else `type`.
static pipit_status output_type(op_attrs attrs, unsigned allowed, pipit_type *type) {
  int64_t named = op_attr_int(attrs, "output_dtype", 0);
  OP_REQUIRE(named >= 0 && named <= INT16_MAX, "output_dtype is not a type");
  if (named) *type = (pipit_type)named;
  OP_SUPPORT(OP_TYPE_IN(*type, allowed), "the output type %s is not supported",
             pipit_type_name(*type));
  return PIPIT_OK;
}

static pipit_status lower_quantize(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *scale = call->inputs[1], *zero = call->inputs[2];
  pipit_type type = zero ? zero->tensor.type : PIPIT_UINT8;
  OP_TRY(output_type(call->attrs, QUANTIZED, &type));
  OP_TRY(per_block(t, call->attrs, &x->tensor, &scale));
  OP_TRY(per_block(t, call->attrs, &x->tensor, &zero));
  int64_t precision = op_attr_int(call->attrs, "precision", 0);
  if (precision == 0) precision = PIPIT_FLOAT32;
  OP_SUPPORT(precision == PIPIT_FLOAT16 || precision == PIPIT_FLOAT32 || precision == PIPIT_FLOAT64,
             "precision must be float16, float32 or float64, not type %" PRId64, precision);
  trace_value *steps = TRACE(t, "Div", trace_cast(t, x, (pipit_type)precision),
                             trace_cast(t, scale, (pipit_type)precision));
  // The planner may hold a float16 result as float32, but it always carries out a cast.
  if (precision == PIPIT_FLOAT16) steps = trace_cast(t, real(t, steps), PIPIT_FLOAT16);
  call->outputs[0] = round_to(t, steps, zero, type);
  return PIPIT_OK;
}

static pipit_status lower_dequantize(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *scale = call->inputs[1], *zero = call->inputs[2];
  pipit_type type = scale->tensor.type;
  OP_TRY(output_type(call->attrs, OP_FAST_FLOATS, &type));
  OP_TRY(per_block(t, call->attrs, &x->tensor, &scale));
  OP_TRY(per_block(t, call->attrs, &x->tensor, &zero));
  call->outputs[0] = trace_cast(t, dequantize(t, x, scale, zero), type);
  return PIPIT_OK;
}

static pipit_status lower_dynamic_quantize(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *nought = trace_scalar(t, PIPIT_FLOAT32, 0);
  op_attrs to_scalar = OP_ATTRS(OP_INT("keepdims", 0));
  trace_value *low = TRACE(t, "Min", TRACE_WITH(t, "ReduceMin", to_scalar, x), nought);
  trace_value *high = TRACE(t, "Max", TRACE_WITH(t, "ReduceMax", to_scalar, x), nought);
  trace_value *scale =
      TRACE(t, "Div", TRACE(t, "Sub", high, low), trace_scalar(t, PIPIT_FLOAT32, 255));
  scale =
      TRACE(t, "Where", TRACE(t, "Equal", scale, nought), trace_scalar(t, PIPIT_FLOAT32, 1), scale);
  trace_value *zero = quantize(t, TRACE(t, "Neg", low), scale, NULL, PIPIT_UINT8);
  call->outputs[0] = quantize(t, x, scale, zero, PIPIT_UINT8);
  call->outputs[1] = scale;
  call->outputs[2] = zero;
  return PIPIT_OK;
}

enum { MATMUL, CONV };

// Shapes a scale or zero point for one side of a product: by A's rows, B's columns, or a
// convolution's filters. A stack of matrices may also come with a stack of them, shaped already.
static pipit_status per_line(trace *t, int product, int side, const pipit_tensor *x,
                             trace_value **values) {
  if (product == MATMUL && *values && (*values)->tensor.rank > 1 && !is_single(*values)) {
    pipit_tensor lines = *x;
    OP_REQUIRE(x->rank > 1, "a vector takes one scale and one zero point");
    lines.shape[x->rank - 1 - side] = 1;
    *values = trace_expand(t, *values, x->rank, lines.shape);
    return PIPIT_OK;
  }
  OP_REQUIRE(!*values || is_single(*values) || (product == MATMUL ? x->rank > 1 : side == 1),
             "the operand of shape %s takes one scale and one zero point", op_shape_text(x).text);
  return per_axis(t, x, product == CONV ? 0 : side - 2, values);
}

static pipit_status integer_product(trace *t, const lower_call *call, trace_value *const *operands,
                                    trace_value **zeros, trace_value *bias, trace_value **result) {
  trace_value *centred[2];
  for (int side = 0; side < 2; side++) {
    OP_REQUIRE(OP_TYPE_IN(operands[side]->tensor.type, BYTES),
               "the operands must be int8 or uint8");
    OP_TRY(per_line(t, call->variant, side, &operands[side]->tensor, &zeros[side]));
    centred[side] = centre(t, operands[side], zeros[side], PIPIT_INT32);
  }
  *result = call->variant == CONV ? TRACE_WITH(t, "Conv", call->attrs, centred[0], centred[1], bias)
                                  : TRACE(t, "MatMul", centred[0], centred[1]);
  return PIPIT_OK;
}

static pipit_status lower_integer_product(trace *t, lower_call *call) {
  return integer_product(t, call, call->inputs, call->inputs + 2, NULL, &call->outputs[0]);
}

// The inputs of the QLinear operators that have two operands.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static trace_value *product_scale(trace *t, trace_value *const *in) {
  return TRACE(t, "Div", TRACE(t, "Mul", real(t, in[A_SCALE]), real(t, in[B_SCALE])),
               real(t, in[Y_SCALE]));
}

static pipit_status lower_linear_product(trace *t, lower_call *call) {
  trace_value **in = call->inputs, *sums;
  OP_TRY(per_tensor(t, call, Y_SCALE, BIAS));
  OP_REQUIRE(OP_TYPE_IN(in[Y_ZERO]->tensor.type, BYTES), "the output must be int8 or uint8");
  OP_TRY(integer_product(t, call, (trace_value *[]){in[A], in[B]},
                         (trace_value *[]){in[A_ZERO], in[B_ZERO]},
                         call->variant == CONV ? in[BIAS] : NULL, &sums));
  if (call->variant == CONV) {
    OP_TRY(per_tensor(t, call, A_SCALE, A_ZERO));
    OP_TRY(per_axis(t, &sums->tensor, 1, &in[B_SCALE]));
  } else {
    OP_TRY(per_line(t, MATMUL, 0, &in[A]->tensor, &in[A_SCALE]));
    OP_TRY(per_line(t, MATMUL, 1, &in[B]->tensor, &in[B_SCALE]));
    OP_SUPPORT(in[B]->tensor.rank > 1 || is_single(in[A_SCALE]),
               "a scale for each row needs a matrix B");
  }
  call->outputs[0] = round_to(t, TRACE(t, "Mul", real(t, sums), product_scale(t, in)), in[Y_ZERO],
                              in[Y_ZERO]->tensor.type);
  return PIPIT_OK;
}

enum { ADD, MUL };

// These two add the zero point before they round.
static pipit_status lower_linear_binary(trace *t, lower_call *call) {
  trace_value **in = call->inputs, *y;
  pipit_type type = in[A]->tensor.type;
  OP_REQUIRE(in[B] && in[B]->tensor.type == type, "B must be %s, as A is", pipit_type_name(type));
  const int scales[] = {A_SCALE, B_SCALE, Y_SCALE};
  for (int i = 0; i < OP_COUNT(scales); i++) {
    int scale = scales[i];
    OP_TRY(per_tensor(t, call, scale, scale + 2));
    in[scale + 1] = in[scale + 1] ? real(t, in[scale + 1]) : trace_scalar(t, PIPIT_FLOAT32, 0);
  }
  if (call->variant == ADD) {
    trace_value *a_ratio = TRACE(t, "Div", in[A_SCALE], in[Y_SCALE]);
    trace_value *b_ratio = TRACE(t, "Div", in[B_SCALE], in[Y_SCALE]);
    y = TRACE(t, "Add", TRACE(t, "Mul", a_ratio, in[A_ZERO]), TRACE(t, "Mul", b_ratio, in[B_ZERO]));
    y = TRACE(t, "pipit.MulAdd", real(t, in[B]), b_ratio, TRACE(t, "Sub", in[Y_ZERO], y));
    y = TRACE(t, "pipit.MulAdd", real(t, in[A]), a_ratio, y);
  } else {
    y = TRACE(t, "Mul", centre(t, in[A], in[A_ZERO], PIPIT_FLOAT32),
              centre(t, in[B], in[B_ZERO], PIPIT_FLOAT32));
    y = TRACE(t, "Add", TRACE(t, "Mul", y, product_scale(t, in)), in[Y_ZERO]);
  }
  call->outputs[0] = round_to(t, y, NULL, type);
  return PIPIT_OK;
}

// The inputs of those with one operand.
enum { X, X_SCALE, X_ZERO, RESULT_SCALE, RESULT_ZERO };

static pipit_status lower_linear_sigmoid(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  OP_TRY(per_tensor(t, call, X_SCALE, X_ZERO + 1));
  OP_TRY(per_tensor(t, call, RESULT_SCALE, RESULT_ZERO + 1));
  trace_value *y = TRACE(t, "Sigmoid", dequantize(t, in[X], in[X_SCALE], in[X_ZERO]));
  call->outputs[0] = quantize(t, y, in[RESULT_SCALE], in[RESULT_ZERO], in[X]->tensor.type);
  return PIPIT_OK;
}

static pipit_status lower_linear_average(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  const pipit_tensor *x = &in[X]->tensor;
  OP_REQUIRE(x->rank >= 3, "the input %s has no spatial axes", op_shape_text(x).text);
  OP_TRY(per_tensor(t, call, X_SCALE, RESULT_ZERO + 1));
  int first = op_attr_int(call->attrs, "channels_last", 0) ? 1 : 2;
  trace_value *sums = TRACE(t, "ReduceSum", centre(t, in[X], in[X_ZERO], PIPIT_INT32),
                            trace_ints(t, x->rank - 2, LIST(0, 1, 2, 3, 4, 5, 6, 7) + first));
  trace_value *area =
      trace_scalar(t, PIPIT_FLOAT32, (double)op_tensor_extent(x, first, first + x->rank - 2));
  trace_value *scale = TRACE(t, "Div", in[X_SCALE], TRACE(t, "Mul", in[RESULT_SCALE], area));
  call->outputs[0] = round_to(t, TRACE(t, "Mul", real(t, sums), scale), in[RESULT_ZERO], x->type);
  return PIPIT_OK;
}

// The result's scale and zero point come first, then each part with its own.
static pipit_status lower_linear_concat(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  OP_REQUIRE(call->input_count % 3 == 2, "each part needs a scale and a zero point");
  OP_TRY(per_tensor(t, call, 0, 2));
  pipit_type type = in[1]->tensor.type;
  OP_REQUIRE(OP_TYPE_IN(type, BYTES), "the output must be int8 or uint8");
  int count = call->input_count / 3;
  trace_value **parts = trace_alloc(t, (size_t)count, sizeof(trace_value *));
  if (!parts) return t->status;
  for (int i = 0, at = 2; i < count; i++, at += 3) {
    OP_REQUIRE(in[at], "part %d is missing", i);
    OP_TRY(per_tensor(t, call, at + X_SCALE, at + X_ZERO + 1));
    parts[i] =
        quantize(t, dequantize(t, in[at], in[at + X_SCALE], in[at + X_ZERO]), in[0], in[1], type);
  }
  call->outputs[0] = trace_apply_one(t, "Concat", call->attrs, parts, count);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"ConvInteger", 2, 4, 1, BYTES, NULL}, lower_integer_product, CONV},
    {{"DequantizeLinear", 2, 3, 1, QUANTIZED | INT32S, NULL}, lower_dequantize, 0},
    {{"DynamicQuantizeLinear", 1, 1, 3, OP_TYPE_BIT(PIPIT_FLOAT32), NULL},
     lower_dynamic_quantize,
     0},
    {{"MatMulInteger", 2, 4, 1, BYTES, NULL}, lower_integer_product, MATMUL},
    {{"QLinearConv", 8, 9, 1, BYTES, NULL}, lower_linear_product, CONV},
    {{"QLinearMatMul", 8, 8, 1, BYTES, NULL}, lower_linear_product, MATMUL},
    {{"QuantizeLinear", 2, 3, 1, OP_FAST_FLOATS | INT32S, "to 8- and 16-bit integers only"},
     lower_quantize,
     0},
    {{"com.microsoft.QLinearAdd", 2, 8, 1, BYTES, NULL}, lower_linear_binary, ADD},
    {{"com.microsoft.QLinearConcat", 5, OP_VARIADIC, 1, OP_FAST_FLOATS, NULL},
     lower_linear_concat,
     0},
    {{"com.microsoft.QLinearGlobalAveragePool", 5, 5, 1, BYTES, NULL}, lower_linear_average, 0},
    {{"com.microsoft.QLinearMul", 2, 8, 1, BYTES, NULL}, lower_linear_binary, MUL},
    {{"com.microsoft.QLinearSigmoid", 2, 5, 1, BYTES, NULL}, lower_linear_sigmoid, 0},
};

const lower_family lower_quantized_family = {defs, OP_COUNT(defs)};
