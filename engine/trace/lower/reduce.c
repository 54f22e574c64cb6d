// Global pooling and Hardmax, as reductions.
#include "engine/trace/lower.h"

static pipit_status global_pool(trace *t, lower_call *call) {
  static const int64_t spatial[] = {2, 3, 4, 5, 6, 7};
  trace_value *x = call->inputs[0];
  OP_REQUIRE(x->tensor.rank > 2, "the input %s needs a batch, channels and a spatial axis",
             op_shape_text(&x->tensor).text);
  call->outputs[0] = TRACE(t, call->variant ? "ReduceMax" : "ReduceMean", x,
                           trace_ints(t, x->tensor.rank - 2, spatial));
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
  trace_value *places =
      TRACE(t, "Range", trace_scalar(t, PIPIT_INT64, 0),
            trace_scalar(t, PIPIT_INT64, (double)shape[1]), trace_scalar(t, PIPIT_INT64, 1));
  trace_value *is_best =
      TRACE(t, "Equal", best, trace_reshape(t, places, 2, (int64_t[]){shape[1], 1}));
  call->outputs[0] = trace_reshape(t, trace_cast(t, is_best, x->type), x->rank, x->shape);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"GlobalAveragePool", 1, 1, 1, OP_FLOATS}, global_pool, false},
    {{"GlobalMaxPool", 1, 1, 1, OP_FLOATS}, global_pool, true},
    {{"Hardmax", 1, 1, 1, OP_FLOATS}, hardmax},
};

const lower_family lower_reduce_family = {defs, OP_COUNT(defs)};
