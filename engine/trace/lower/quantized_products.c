// Products of levels. Their sums are exact, in int32. The float32 steps around them come in
// onnxruntime's order, since another order rounds some values the other way.
#include <inttypes.h>

#include "engine/trace/lower/attention.h"
#include "engine/trace/lower/quantize.h"

// Up to this many products of levels add up exactly in float32.
#define EXACT_FLOAT_K ((1 << 24) / (255 * 255))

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
  return lower_per_axis(t, x, product == CONV ? 0 : side - 2, values);
}

// A value for each column, from one or from all.
static trace_value *for_columns(trace *t, trace_value *values, int64_t columns) {
  if (!values) return NULL;
  return trace_expand(t, trace_reshape(t, values, 1, LIST(pipit_tensor_count(&values->tensor))), 1,
                      &columns);
}

typedef struct factor {
  trace_value *levels, *scale, *zero;
} factor;

// The int32 sums of a's and b's products, from `offset`. If the two have scales, the result is
// times those, and over `divisor` if there is one.
static pipit_status multiply(trace *t, int product, op_attrs attrs, factor a, factor b,
                             trace_value *offset, trace_value *divisor, trace_value **y) {
  factor *sides[] = {&a, &b};
  for (int side = 0; side < 2; side++) {
    factor *f = sides[side];
    OP_REQUIRE(OP_TYPE_IN(f->levels->tensor.type, OP_BYTES), "the operands must be int8 or uint8");
    OP_REQUIRE(!f->zero || f->zero->tensor.type == f->levels->tensor.type,
               "a zero point must have its operand's type, which is %s",
               pipit_type_name(f->levels->tensor.type));
    OP_TRY(per_line(t, product, side, &f->levels->tensor, &f->zero));
    OP_TRY(per_line(t, product, side, &f->levels->tensor, &f->scale));
  }
  const pipit_tensor *w = &b.levels->tensor;
  OP_REQUIRE(w->rank > 0, "the second operand is a scalar");
  OP_SUPPORT(w->rank > 1 || !a.scale || is_single(a.scale),
             "a scale for each row needs a matrix B");
  int64_t columns = w->rank == 1 ? 1 : w->shape[product == CONV ? 0 : w->rank - 1];
  OP_REQUIRE(!offset || (offset->tensor.type == PIPIT_INT32 && offset->tensor.rank == 1 &&
                         offset->tensor.shape[0] == columns),
             "the bias must be int32, with a value for each of the %" PRId64 " channels", columns);
  trace_value *scale = a.scale ? TRACE(t, "Mul", real(t, a.scale), real(t, b.scale)) : NULL;
  OP_TRY(trace_status(t));
  const char *op = product == CONV ? "Conv" : "MatMul";
  if (scale && lower_skips_rounding(t)) {
    *y = TRACE_WITH(
        t, op, attrs, lower_dequantize(t, a.levels, a.scale, a.zero),
        lower_dequantize(t, b.levels, b.scale, b.zero),
        offset ? lower_dequantize(t, offset, for_columns(t, scale, columns), NULL) : NULL);
    return PIPIT_OK;
  }
  if (divisor) scale = TRACE(t, "Div", scale, real(t, divisor));
  bool by_rows = (a.zero && !is_single(a.zero)) || (a.scale && !is_single(a.scale));
  if (!t->target.cuda && !by_rows && (product == CONV || w->rank == 2)) {
    *y = TRACE_WITH(t, product == CONV ? "pipit.IntegerConv" : "pipit.IntegerMatMul", attrs,
                    a.levels, b.levels, NULL, NULL, for_columns(t, b.zero, columns),
                    for_columns(t, scale, columns), a.zero, offset);
    return PIPIT_OK;
  }
  // Floats are far quicker. Longer sums are rounded, as the scale is about to do anyway.
  bool exact = product == MATMUL && w->shape[OP_MAX(w->rank - 2, 0)] <= EXACT_FLOAT_K;
  bool floats = scale || (exact && !t->target.cuda);
  pipit_type type = floats ? PIPIT_FLOAT32 : PIPIT_INT32;
  *y = TRACE_WITH(t, op, attrs, lower_centre(t, a.levels, a.zero, type),
                  lower_centre(t, b.levels, b.zero, type),
                  offset ? trace_cast(t, offset, type) : NULL);
  // This changes no sum, but it keeps the scale out of the weights, where it would be rounded.
  if (floats && scale && b.levels->constant) *y = TRACE(t, "Round", *y);
  if (scale && product == CONV) {
    scale = trace_reshape(t, scale, w->rank - 1,
                          LIST(pipit_tensor_count(&scale->tensor), 1, 1, 1, 1, 1, 1));
  }
  *y = scale ? TRACE(t, "Mul", real(t, *y), scale) : trace_cast(t, *y, PIPIT_INT32);
  return PIPIT_OK;
}

// The result's scale is multiply()'s divisor, unless the result is to stay a float.
static trace_value *divisor_of(const trace *t, trace_value *scale) {
  return lower_skips_rounding(t) ? NULL : scale;
}

static trace_value *requantize(trace *t, trace_value *y, trace_value *scale, trace_value *zero,
                               pipit_type type) {
  return lower_quantize(t, y, divisor_of(t, scale) ? NULL : scale, zero, type);
}

static pipit_status lower_integer_product(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  return multiply(t, call->variant, call->attrs, (factor){in[0], NULL, in[2]},
                  (factor){in[1], NULL, in[3]}, NULL, NULL, call->outputs);
}

static pipit_status lower_linear_product(trace *t, lower_call *call) {
  enum { Y_SCALE = 6, Y_ZERO, BIAS };
  trace_value **in = call->inputs, *y;
  OP_TRY(lower_per_tensor(t, call, Y_SCALE, BIAS));
  OP_REQUIRE(OP_TYPE_IN(in[Y_ZERO]->tensor.type, OP_BYTES), "the output must be int8 or uint8");
  OP_TRY(multiply(t, call->variant, call->attrs, (factor){in[0], in[1], in[2]},
                  (factor){in[3], in[4], in[5]}, call->variant == CONV ? in[BIAS] : NULL,
                  divisor_of(t, in[Y_SCALE]), &y));
  call->outputs[0] = requantize(t, y, in[Y_SCALE], in[Y_ZERO], in[Y_ZERO]->tensor.type);
  return PIPIT_OK;
}

static pipit_status lower_gemm(trace *t, lower_call *call) {
  enum { C = 6, Y_SCALE, Y_ZERO };
  trace_value **in = call->inputs, *c = in[C], *y;
  factor a = {in[0], in[1], in[2]}, b = {in[3], in[4], in[5]};
  OP_REQUIRE(a.levels->tensor.rank == 2 && b.levels->tensor.rank == 2,
             "A is %s and B is %s; both must be matrices", op_shape_text(&a.levels->tensor).text,
             op_shape_text(&b.levels->tensor).text);
  OP_REQUIRE(is_single(a.scale) && b.scale->tensor.rank <= 1,
             "A takes one scale, and B one or a list");
  if (op_attr_int(call->attrs, "transA", 0)) a.levels = trace_swap_last_axes(t, a.levels);
  if (op_attr_int(call->attrs, "transB", 0)) b.levels = trace_swap_last_axes(t, b.levels);
  a.scale = TRACE(t, "Mul", real(t, a.scale),
                  trace_scalar(t, PIPIT_FLOAT32, op_attr_float(call->attrs, "alpha", 1)));
  if (in[Y_SCALE] || in[Y_ZERO]) OP_TRY(lower_per_tensor(t, call, Y_SCALE, Y_ZERO + 1));
  trace_value *divisor = divisor_of(t, in[Y_SCALE]);
  bool by_rows = c && c->tensor.rank > 1 && c->tensor.shape[0] != 1;
  OP_TRY(multiply(t, MATMUL, OP_NO_ATTRS, a, b,
                  by_rows ? NULL : for_columns(t, c, b.levels->tensor.shape[1]), divisor, &y));
  if (by_rows) {
    c = lower_dequantize(t, trace_expand(t, c, 2, y->tensor.shape),
                         TRACE(t, "Mul", a.scale, b.scale), NULL);
    y = TRACE(t, "Add", y, divisor ? TRACE(t, "Div", c, divisor) : c);
  }
  pipit_type type = (in[Y_ZERO] ? in[Y_ZERO] : a.levels)->tensor.type;
  OP_REQUIRE(OP_TYPE_IN(type, OP_BYTES), "the output must be int8 or uint8");
  call->outputs[0] = in[Y_SCALE] ? requantize(t, y, in[Y_SCALE], in[Y_ZERO], type) : y;
  return PIPIT_OK;
}

static pipit_status multiply_to_floats(trace *t, factor a, factor b, trace_value *bias,
                                       trace_value **y) {
  OP_TRY(multiply(t, MATMUL, OP_NO_ATTRS, a, b, NULL, NULL, y));
  *y = trace_cast(t, bias ? TRACE(t, "Add", *y, real(t, bias)) : *y, b.scale->tensor.type);
  return PIPIT_OK;
}

static pipit_status lower_matmul_to_floats(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  return multiply_to_floats(t, (factor){in[0], in[2], in[4]}, (factor){in[1], in[3], in[5]}, in[6],
                            call->outputs);
}

static pipit_status lower_dynamic_matmul(trace *t, lower_call *call) {
  trace_value **in = call->inputs, *a[3];
  trace_apply(t, "DynamicQuantizeLinear", OP_NO_ATTRS, in, 1, a, 3);
  OP_TRY(trace_status(t));
  return multiply_to_floats(t, (factor){a[0], a[1], a[2]}, (factor){in[1], in[2], in[3]}, in[4],
                            call->outputs);
}

static pipit_status lower_attention(trace *t, lower_call *call) {
  enum { X, W, BIAS, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST };
  trace_value **in = call->inputs, *qkv;
  OP_SUPPORT(!op_attr_int(call->attrs, "past_present_share_buffer", 0),
             "past_present_share_buffer is not supported");
  OP_TRY(multiply_to_floats(t, (factor){in[X], in[X_SCALE], in[X_ZERO]},
                            (factor){in[W], in[W_SCALE], in[W_ZERO]}, in[BIAS], &qkv));
  OP_TRY(trace_status(t));
  return lower_projected_attention(t, call, qkv, (lower_attention_extras){in[MASK], in[PAST]});
}

// Only the weights stay quantised, which is nearer to the float model than quantising each state.
static pipit_status lower_dynamic_lstm(trace *t, lower_call *call) {
  enum { W = 1, R, W_SCALE = 8 };
  trace_value **in = call->inputs;
  for (int i = W; i <= R; i++) {
    trace_value **parameters = &in[W_SCALE + 2 * (i - W)];
    const pipit_tensor *w = &in[i]->tensor;
    OP_REQUIRE(w->rank == 3 && OP_TYPE_IN(w->type, OP_BYTES),
               "input %d must be int8 or uint8, with 3 axes", i);
    for (int k = 0; k < 2; k++) {
      const pipit_tensor *given = parameters[k] ? &parameters[k]->tensor : NULL;
      OP_REQUIRE(given && given->rank > 0 && given->rank < 3 && given->shape[0] == w->shape[0] &&
                     (given->rank == 1 || given->shape[1] == w->shape[2]),
                 "the weights %s need a scale and a zero point for each direction, or for each of "
                 "its columns",
                 op_shape_text(w).text);
      parameters[k] = trace_reshape(t, parameters[k], 3,
                                    LIST(w->shape[0], 1, given->rank == 1 ? 1 : w->shape[2]));
    }
    in[i] = trace_swap_last_axes(t, lower_dequantize(t, in[i], parameters[0], parameters[1]));
  }
  trace_apply(t, "LSTM", call->attrs, in, W_SCALE, call->outputs, call->output_count);
  return PIPIT_OK;
}

#define FLOAT32S OP_TYPE_BIT(PIPIT_FLOAT32)

static const lower_def defs[] = {
    {{"ConvInteger", 2, 4, 1, OP_BYTES}, lower_integer_product, CONV},
    {{"MatMulInteger", 2, 4, 1, OP_BYTES}, lower_integer_product, MATMUL},
    {{"QLinearConv", 8, 9, 1, OP_BYTES}, lower_linear_product, CONV},
    {{"QLinearMatMul", 8, 8, 1, OP_BYTES}, lower_linear_product, MATMUL},
    {{"com.microsoft.DynamicQuantizeLSTM", 3, 12, 3, FLOAT32S}, lower_dynamic_lstm},
    {{"com.microsoft.DynamicQuantizeMatMul", 3, 5, 1, FLOAT32S}, lower_dynamic_matmul},
    {{"com.microsoft.MatMulIntegerToFloat", 4, 7, 1, OP_BYTES}, lower_matmul_to_floats},
    {{"com.microsoft.QAttention", 5, 9, 2, OP_BYTES, "no past_present_share_buffer"},
     lower_attention},
    {{"com.microsoft.QGemm", 5, 9, 1, OP_BYTES}, lower_gemm},
};

const lower_family lower_quantized_products_family = {defs, OP_COUNT(defs)};
