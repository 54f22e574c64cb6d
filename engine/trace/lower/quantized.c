// onnxruntime's other operators on levels. Most dequantise their operands, and quantise the result
// of a float operator.
#include "engine/trace/lower/quantize.h"
#include "ops/core/element.h"

enum { ADD, MUL };
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO };

// These two add the zero point before they round. Their four numbers are those of
// ops/quantized/levels.h.
static pipit_status lower_linear_binary(trace *t, lower_call *call) {
  trace_value **in = call->inputs, *y;
  pipit_type type = in[A]->tensor.type;
  OP_REQUIRE(in[B] && in[B]->tensor.type == type, "B must be %s, as A is", pipit_type_name(type));
  const int scales[] = {A_SCALE, B_SCALE, Y_SCALE};
  for (int i = 0; i < OP_COUNT(scales); i++) {
    int scale = scales[i];
    OP_TRY(lower_per_tensor(t, call, scale, scale + 2));
    if (lower_skips_rounding(t)) continue;
    in[scale] = real(t, in[scale]);
    in[scale + 1] = in[scale + 1] ? real(t, in[scale + 1]) : trace_scalar(t, PIPIT_FLOAT32, 0);
  }
  if (lower_skips_rounding(t)) {
    y = TRACE(t, call->variant == ADD ? "Add" : "Mul",
              lower_dequantize(t, in[A], in[A_SCALE], in[A_ZERO]),
              lower_dequantize(t, in[B], in[B_SCALE], in[B_ZERO]));
    call->outputs[0] = lower_quantize(t, y, in[Y_SCALE], in[Y_ZERO], type);
    return PIPIT_OK;
  }
  trace_value *n[] = {in[A_ZERO], in[B_ZERO], in[Y_ZERO], in[Y_ZERO]};
  if (call->variant == ADD) {
    n[0] = TRACE(t, "Div", in[A_SCALE], in[Y_SCALE]);
    n[1] = TRACE(t, "Div", in[B_SCALE], in[Y_SCALE]);
    y = TRACE(t, "Add", TRACE(t, "Mul", n[0], in[A_ZERO]), TRACE(t, "Mul", n[1], in[B_ZERO]));
    n[2] = TRACE(t, "Sub", in[Y_ZERO], y);
  } else {
    n[2] = TRACE(t, "Div", TRACE(t, "Mul", in[A_SCALE], in[B_SCALE]), in[Y_SCALE]);
  }
  float numbers[4];
  int known = 0;
  for (; known < 4 && n[known]->tensor.data; known++)
    numbers[known] = (float)op_get_double(&n[known]->tensor, 0);
  if (known == 4 && !t->target.cuda) {
    call->outputs[0] =
        TRACE_WITH(t, call->variant == ADD ? "pipit.AddLevels" : "pipit.MulLevels",
                   OP_ATTRS({"numbers", PIPIT_ATTRIBUTE_FLOATS, 4, numbers}), in[A], in[B]);
    return PIPIT_OK;
  }
  if (call->variant == ADD) {
    y = TRACE(t, "pipit.MulAdd", lower_dequantize(t, in[A], NULL, NULL), n[0],
              TRACE(t, "pipit.MulAdd", lower_dequantize(t, in[B], NULL, NULL), n[1], n[2]));
  } else {
    y = TRACE(t, "Mul", lower_centre(t, in[A], n[0], PIPIT_FLOAT32),
              lower_centre(t, in[B], n[1], PIPIT_FLOAT32));
    y = TRACE(t, "Add", TRACE(t, "Mul", y, n[2]), n[3]);
  }
  call->outputs[0] = lower_quantize(t, y, NULL, NULL, type);
  return PIPIT_OK;
}

// The inputs of those with one operand.
enum { X, X_SCALE, X_ZERO, RESULT_SCALE, RESULT_ZERO };
enum { AVERAGE_POOL, LEAKY_RELU, SIGMOID, SOFTMAX };

static pipit_status lower_linear_unary(trace *t, lower_call *call) {
  static const char *const names[] = {"AveragePool", "LeakyRelu", "Sigmoid", "Softmax"};
  trace_value **in = call->inputs;
  OP_TRY(lower_per_tensor(t, call, X_SCALE, X_ZERO + 1));
  OP_TRY(lower_per_tensor(t, call, RESULT_SCALE, RESULT_ZERO + 1));
  const pipit_tensor *x = &in[X]->tensor;
  trace_value *y = lower_dequantize(t, in[X], in[X_SCALE], in[X_ZERO]);
  if (op_attr_int(call->attrs, "channels_last", 0) && x->rank > 2) {
    int64_t back[PIPIT_MAX_RANK] = {0, 2, 3, 4, 5, 6, 7};
    back[x->rank - 1] = 1;
    y = trace_transpose(t, y, LIST(0, x->rank - 1, 1, 2, 3, 4, 5, 6));
    y = trace_transpose(t, TRACE_WITH(t, "AveragePool", call->attrs, y), back);
  } else if (call->variant == SOFTMAX && op_attr_int(call->attrs, "opset", 13) < 13) {
    y = TRACE_WITH(t, "Flatten", OP_ATTRS(OP_INT("axis", op_attr_int(call->attrs, "axis", -1))), y);
    y = trace_reshape(t, TRACE(t, "Softmax", y), x->rank, x->shape);
  } else {
    y = TRACE_WITH(t, names[call->variant], call->attrs, y);
  }
  call->outputs[0] = lower_quantize(t, y, in[RESULT_SCALE], in[RESULT_ZERO], x->type);
  return PIPIT_OK;
}

static pipit_status lower_linear_average(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  const pipit_tensor *x = &in[X]->tensor;
  OP_REQUIRE(x->rank >= 3, "the input %s has no spatial axes", op_shape_text(x).text);
  OP_TRY(lower_per_tensor(t, call, X_SCALE, RESULT_ZERO + 1));
  int first = op_attr_int(call->attrs, "channels_last", 0) ? 1 : 2;
  trace_value *axes = trace_ints(t, x->rank - 2, LIST(0, 1, 2, 3, 4, 5, 6, 7) + first);
  if (lower_skips_rounding(t)) {
    trace_value *mean =
        TRACE(t, "ReduceMean", lower_dequantize(t, in[X], in[X_SCALE], in[X_ZERO]), axes);
    call->outputs[0] = lower_quantize(t, mean, in[RESULT_SCALE], in[RESULT_ZERO], x->type);
    return PIPIT_OK;
  }
  pipit_type type =
      t->target.cuda ? PIPIT_INT32 : PIPIT_FLOAT32;  // the CPU's long sums are doubles
  trace_value *sums = TRACE(t, "ReduceSum", lower_centre(t, in[X], in[X_ZERO], type), axes);
  trace_value *area =
      trace_scalar(t, PIPIT_FLOAT32, (double)op_tensor_extent(x, first, first + x->rank - 2));
  trace_value *scale = TRACE(t, "Div", in[X_SCALE], TRACE(t, "Mul", in[RESULT_SCALE], area));
  call->outputs[0] =
      lower_quantize(t, TRACE(t, "Mul", real(t, sums), scale), NULL, in[RESULT_ZERO], x->type);
  return PIPIT_OK;
}

// The result's scale and zero point come first, then each part with its own.
static pipit_status lower_linear_concat(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  OP_REQUIRE(call->input_count % 3 == 2, "each part needs a scale and a zero point");
  OP_TRY(lower_per_tensor(t, call, 0, 2));
  pipit_type type = in[1]->tensor.type;
  OP_REQUIRE(OP_TYPE_IN(type, OP_BYTES), "the output must be int8 or uint8");
  int count = call->input_count / 3;
  trace_value **parts = trace_alloc(t, (size_t)count, sizeof(trace_value *));
  if (!parts) return t->status;
  for (int i = 0, at = 2; i < count; i++, at += 3) {
    OP_REQUIRE(in[at], "part %d is missing", i);
    OP_TRY(lower_per_tensor(t, call, at + X_SCALE, at + X_ZERO + 1));
    parts[i] = lower_quantize(t, lower_dequantize(t, in[at], in[at + X_SCALE], in[at + X_ZERO]),
                              in[0], in[1], type);
  }
  call->outputs[0] = trace_apply_one(t, "Concat", call->attrs, parts, count);
  return PIPIT_OK;
}

// After the condition come both choices and then the result, each with its scale and zero point.
static pipit_status lower_linear_where(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  const int scales[] = {2, 5, 7};
  for (int i = 0; i < OP_COUNT(scales); i++)
    OP_TRY(lower_per_tensor(t, call, scales[i], scales[i] + 2));
  OP_REQUIRE(OP_TYPE_IN(in[8]->tensor.type, OP_BYTES), "the output must be int8 or uint8");
  trace_value *y = TRACE(t, "Where", in[0], lower_dequantize(t, in[1], in[2], in[3]),
                         lower_dequantize(t, in[4], in[5], in[6]));
  call->outputs[0] = lower_quantize(t, y, in[7], in[8], in[8]->tensor.type);
  return PIPIT_OK;
}

// The three embeddings, gamma and beta are levels. Their scales and zero points follow the mask.
static pipit_status lower_embeddings(trace *t, lower_call *call) {
  enum { WORDS = 2, MASK = 7, SCALES, ZEROS = SCALES + MASK - WORDS };
  trace_value **in = call->inputs;
  for (int i = 0; i < MASK - WORDS; i++) {
    if (!in[WORDS + i]) continue;
    OP_TRY(lower_per_tensor(t, call, SCALES + i, SCALES + i + 1));
    if (in[ZEROS + i]) OP_TRY(lower_per_tensor(t, call, ZEROS + i, ZEROS + i + 1));
    in[WORDS + i] = lower_dequantize(t, in[WORDS + i], in[SCALES + i], in[ZEROS + i]);
  }
  trace_apply(t, "com.microsoft.EmbedLayerNormalization", call->attrs, in, MASK + 1, call->outputs,
              call->output_count);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"com.microsoft.QEmbedLayerNormalization", 1, 18, 2, OP_TYPE_BIT(PIPIT_INT32)},
     lower_embeddings},
    {{"com.microsoft.QLinearAdd", 2, 8, 1, OP_BYTES}, lower_linear_binary, ADD},
    {{"com.microsoft.QLinearAveragePool", 2, 5, 1, OP_BYTES}, lower_linear_unary, AVERAGE_POOL},
    {{"com.microsoft.QLinearConcat", 5, OP_VARIADIC, 1, OP_FAST_FLOATS}, lower_linear_concat},
    {{"com.microsoft.QLinearGlobalAveragePool", 5, 5, 1, OP_BYTES}, lower_linear_average},
    {{"com.microsoft.QLinearLeakyRelu", 2, 5, 1, OP_BYTES}, lower_linear_unary, LEAKY_RELU},
    {{"com.microsoft.QLinearMul", 2, 8, 1, OP_BYTES}, lower_linear_binary, MUL},
    {{"com.microsoft.QLinearSigmoid", 2, 5, 1, OP_BYTES}, lower_linear_unary, SIGMOID},
    {{"com.microsoft.QLinearSoftmax", 2, 5, 1, OP_BYTES}, lower_linear_unary, SOFTMAX},
    {{"com.microsoft.QLinearWhere", 9, 9, 1, OP_BOOLS}, lower_linear_where},
};

const lower_family lower_quantized_family = {defs, OP_COUNT(defs)};
