// Global pooling and Hardmax, as reductions.
#include "engine/trace/lower.h"

// Other powers than 1 and 2 are taken through logarithms, so that they cannot overflow.
static trace_value *p_norm(trace *t, trace_value *x, int64_t p, trace_value *axes) {
  if (p <= 2) return TRACE(t, p == 1 ? "ReduceL1" : "ReduceL2", x, axes);
  trace_value *power = trace_scalar(t, PIPIT_FLOAT64, (double)p);
  trace_value *logs = TRACE(t, "Log", TRACE(t, "Abs", trace_cast(t, x, PIPIT_FLOAT64)));
  logs = TRACE(t, "ReduceLogSumExp", TRACE(t, "Mul", logs, power), axes);
  return trace_cast(t, TRACE(t, "Exp", TRACE(t, "Div", logs, power)), x->tensor.type);
}

enum { AVERAGE, LP, MAX };

static pipit_status global_pool(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0];
  OP_REQUIRE(x->tensor.rank > 2, "the input %s needs a batch, channels and a spatial axis",
             op_shape_text(&x->tensor).text);
  int64_t p = op_attr_int(call->attrs, "p", 2);
  OP_REQUIRE(p > 0, "p must be positive");
  trace_value *axes = trace_range(t, 2, x->tensor.rank - 2, 0);
  call->outputs[0] = call->variant == LP
                         ? p_norm(t, x, p, axes)
                         : TRACE(t, call->variant == MAX ? "ReduceMax" : "ReduceMean", x, axes);
  return PIPIT_OK;
}

static pipit_status hardmax(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", -1), x->rank, &axis));
  call->outputs[0] = call->inputs[0];
  if (pipit_tensor_count(x) == 0) return PIPIT_OK;
  int end = op_attr_int(call->attrs, "flatten", 0) ? x->rank : axis + 1;
  int64_t shape[] = {op_tensor_extent(x, 0, axis), op_tensor_extent(x, axis, end),
                     op_tensor_extent(x, end, x->rank)};
  trace_value *best = TRACE_WITH(t, "ArgMax", OP_ATTRS(OP_INT("axis", 1)),
                                 trace_reshape(t, call->inputs[0], 3, shape));
  trace_value *is_best = TRACE(t, "Equal", best, trace_range(t, 0, shape[1], 1));
  call->outputs[0] = trace_reshape(t, trace_cast(t, is_best, x->type), x->rank, x->shape);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"GlobalAveragePool", 1, 1, 1, OP_FLOATS}, global_pool, AVERAGE},
    {{"GlobalLpPool", 1, 1, 1, OP_FLOATS}, global_pool, LP},
    {{"GlobalMaxPool", 1, 1, 1, OP_FLOATS}, global_pool, MAX},
    {{"Hardmax", 1, 1, 1, OP_FLOATS}, hardmax},
};

const lower_family lower_reduce_family = {defs, OP_COUNT(defs)};
