// Gemm as a MatMul. The rewrites then move its scaling and its addend into the product.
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

static const lower_def defs[] = {
    {{"Gemm", 2, 3, 1, OP_NUMBERS, "whole alpha and beta for integers"}, lower_gemm},
};

const lower_family lower_products_family = {defs, OP_COUNT(defs)};
