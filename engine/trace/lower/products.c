// Operators that are a MatMul or a Conv. The rewrites then move scales and addends into it.
#include <math.h>

#include "engine/trace/lower.h"

static trace_value *scaled(trace *t, trace_value *x, float factor) {
  return factor == 1 ? x : TRACE(t, "Mul", x, trace_scalar(t, x->tensor.type, factor));
}

static pipit_status lower_gemm(trace *t, lower_call *call) {
  trace_value *a = call->inputs[0], *b = call->inputs[1], *c = call->inputs[2];
  OP_REQUIRE(a->tensor.rank >= 1 && b->tensor.rank == 2,
             "A is %s and B is %s; A needs at least 1 axis, and B exactly 2",
             op_shape_text(&a->tensor).text, op_shape_text(&b->tensor).text);
  float alpha = op_attr_float(call->attrs, "alpha", 1);
  float beta = c ? op_attr_float(call->attrs, "beta", 1) : 0;
  OP_SUPPORT(
      OP_TYPE_IN(a->tensor.type, OP_FLOATS) || (alpha == truncf(alpha) && beta == truncf(beta)),
      "alpha and beta must be whole numbers for %s", pipit_type_name(a->tensor.type));
  if (op_attr_int(call->attrs, "transA", 0)) a = trace_swap_last_axes(t, a);
  if (op_attr_int(call->attrs, "transB", 0)) b = trace_swap_last_axes(t, b);
  // In float16, a factor or the term that it scales could overflow where the result does not.
  pipit_type type = a->tensor.type;
  if (type == PIPIT_FLOAT16 && (alpha != 1 || (beta != 0 && beta != 1))) {
    a = trace_cast(t, a, PIPIT_FLOAT32);
    b = trace_cast(t, b, PIPIT_FLOAT32);
    if (c) c = trace_cast(t, c, PIPIT_FLOAT32);
  }
  trace_value *product = scaled(t, TRACE(t, "MatMul", a, b), alpha);
  call->outputs[0] = c && beta != 0 ? TRACE(t, "Add", product, scaled(t, c, beta)) : product;
  OP_REQUIRE(
      !c || t->status != PIPIT_OK || op_same_shape(&call->outputs[0]->tensor, &product->tensor),
      "C is %s, which does not broadcast to the product's %s", op_shape_text(&c->tensor).text,
      op_shape_text(&product->tensor).text);
  call->outputs[0] = trace_cast(t, call->outputs[0], type);
  return PIPIT_OK;
}

// Gathering a matrix costs about this many times as much as multiplying a row by it.
#define GATHER_COST 3

// A few rows gather the matrices that they chose. More rows meet all of them, and choose
// afterwards.
static pipit_status lower_grouped_matmul(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *w = call->inputs[1], *groups = call->inputs[2], *y;
  trace_value *bias = call->inputs[3];
  const pipit_tensor *choices = &groups->tensor;
  OP_REQUIRE(x->tensor.rank == 2 && w->tensor.rank == 3 && choices->rank == 2 &&
                 choices->shape[0] == x->tensor.shape[0],
             "the input %s, the weights %s and the indices %s do not fit each other",
             op_shape_text(&x->tensor).text, op_shape_text(&w->tensor).text,
             op_shape_text(choices).text);
  if (op_attr_int(call->attrs, "transB", 0)) w = trace_swap_last_axes(t, w);
  pipit_tensor biases = op_tensor(w->tensor.type, 2, LIST(w->tensor.shape[0], w->tensor.shape[2]));
  OP_REQUIRE(!bias || op_same_shape(&bias->tensor, &biases), "the bias is %s, not %s",
             op_shape_text(&bias->tensor).text, op_shape_text(&biases).text);
  if (GATHER_COST * pipit_tensor_count(choices) < w->tensor.shape[0]) {
    x = TRACE(t, "Unsqueeze", x, trace_ints(t, 2, LIST(1, 2)));
    y = TRACE(t, "Squeeze", TRACE(t, "MatMul", x, TRACE(t, "Gather", w, groups)), trace_int(t, 2));
  } else {
    y = TRACE_WITH(t, "GatherND", OP_ATTRS(OP_INT("batch_dims", 1)),
                   trace_transpose(t, TRACE(t, "MatMul", x, w), LIST(1, 0, 2)),
                   TRACE(t, "Unsqueeze", groups, trace_int(t, 2)));
  }
  call->outputs[0] = bias ? TRACE(t, "Add", y, TRACE(t, "Gather", bias, groups)) : y;
  return PIPIT_OK;
}

static pipit_status lower_causal_conv(trace *t, lower_call *call) {
  static const char *const activations[] = {"none", "silu", "swish", NULL};
  enum { X, WEIGHTS, BIAS, PAST };
  trace_value *const *in = call->inputs;
  const pipit_tensor *x = &in[X]->tensor, *w = &in[WEIGHTS]->tensor;
  int activated;
  OP_TRY(op_attr_choice(call->attrs, "activation", activations, &activated));
  OP_REQUIRE(x->rank == 3 && w->rank == 3 && w->shape[0] == x->shape[1] && w->shape[2] > 0,
             "the weights %s do not fit the input %s", op_shape_text(w).text,
             op_shape_text(x).text);
  int64_t dilation = op_attr_int(call->attrs, "dilation", 1), length = x->shape[2];
  pipit_tensor state = *x;
  OP_REQUIRE(dilation > 0 && !__builtin_mul_overflow(w->shape[2] - 1, dilation, &state.shape[2]),
             "the dilation is out of range");
  OP_REQUIRE(!in[PAST] || op_same_shape(&in[PAST]->tensor, &state), "past_state is %s, not %s",
             op_shape_text(&in[PAST]->tensor).text, op_shape_text(&state).text);
  trace_value *past =
      in[PAST] ? in[PAST] : trace_expand(t, trace_scalar(t, x->type, 0), 3, state.shape);
  trace_value *samples = trace_concat(t, 2, past, in[X]);
  op_attrs attrs =
      OP_ATTRS(OP_INT("group", x->shape[1]), OP_INT("dilations", w->shape[2] > 1 ? dilation : 1));
  trace_value *y =
      pipit_tensor_count(x) ? TRACE_WITH(t, "Conv", attrs, samples, in[WEIGHTS], in[BIAS]) : in[X];
  call->outputs[0] = activated ? TRACE(t, "Swish", y) : y;
  call->outputs[1] = trace_slice(t, samples, 2, length, INT64_MAX);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"CausalConvWithState", 2, 4, 2, OP_FAST_FLOATS}, lower_causal_conv},
    {{"Gemm", 2, 3, 1, OP_NUMBERS, "whole alpha and beta for integers"}, lower_gemm},
    {{"GroupedMatMul", 3, 4, 1, OP_FLOATS}, lower_grouped_matmul},
};

const lower_family lower_products_family = {defs, OP_COUNT(defs)};
