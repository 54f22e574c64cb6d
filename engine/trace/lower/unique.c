// Unique, by sorting. Its items are the elements, or the slices along an axis. The size of its
// result depends on the data, so the loader puts three nodes before it:
//
//   order = pipit.SortedOrder(x); starts = pipit.RunStarts(x, order); places = NonZero(starts)
#include "engine/trace/lower.h"

enum { X, ORDER, STARTS, PLACES };

// Gives x, flattened if the node has no axis, and the axis of its items.
static pipit_status read_items(trace *t, const lower_call *call, trace_value **x, int *axis) {
  *x = call->inputs[X];
  if (!op_attr_find(call->attrs, "axis", PIPIT_ATTRIBUTE_INTS)) {
    *x = trace_reshape(t, *x, 1, LIST(pipit_tensor_count(&(*x)->tensor)));
  }
  return op_axis(op_attr_int(call->attrs, "axis", 0), (*x)->tensor.rank, axis);
}

// The items as the rows of a matrix.
static pipit_status read_rows(trace *t, const lower_call *call, trace_value **rows) {
  int axis;
  OP_TRY(read_items(t, call, rows, &axis));
  pipit_tensor x = (*rows)->tensor;
  int64_t outer = op_tensor_extent(&x, 0, axis), inner = op_tensor_extent(&x, axis + 1, x.rank);
  *rows = trace_reshape(t, *rows, 3, LIST(outer, x.shape[axis], inner));
  *rows = trace_reshape(t, trace_transpose(t, *rows, LIST(1, 0, 2)), 2,
                        LIST(x.shape[axis], outer * inner));
  if (x.type == PIPIT_BOOL) *rows = trace_cast(t, *rows, PIPIT_UINT8);
  return t->status;
}

// TopK keeps equal values in their order.
static trace_value *ascending_order(trace *t, trace_value *list) {
  trace_value *results[2];
  trace_apply(t, "TopK", OP_ATTRS(OP_INT("largest", 0)),
              (trace_value *[]){list, trace_int(t, list->tensor.shape[0])}, 2, results, 2);
  return results[1];
}

// Sorts by each column in turn, from the last to the first.
static pipit_status lower_sorted_order(trace *t, lower_call *call) {
  trace_value *rows, *order = NULL;
  OP_TRY(read_rows(t, call, &rows));
  for (int64_t i = rows->tensor.shape[1] - 1; i >= 0 && t->status == PIPIT_OK; i--) {
    trace_value *keys = TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", 1)), rows, trace_int(t, i));
    order = order ? TRACE(t, "Gather", order, ascending_order(t, TRACE(t, "Gather", keys, order)))
                  : ascending_order(t, keys);
  }
  call->outputs[0] = order ? order : trace_range(t, 0, rows->tensor.shape[0], 0);
  return PIPIT_OK;
}

// True for each sorted item that differs from the one before it.
static pipit_status lower_run_starts(trace *t, lower_call *call) {
  trace_value *rows;
  OP_TRY(read_rows(t, call, &rows));
  int64_t count = rows->tensor.shape[0];
  rows = TRACE(t, "Gather", rows, call->inputs[ORDER]);
  trace_value *same =
      TRACE(t, "Equal", trace_slice(t, rows, 0, 0, -1), trace_slice(t, rows, 0, 1, count));
  same = TRACE_WITH(t, "ReduceMin", OP_ATTRS(OP_INT("keepdims", 0)), same, trace_int(t, 1));
  call->outputs[0] = TRACE(t, "Not", TRACE(t, "Pad", same, trace_ints(t, 2, LIST(count > 0, 0))));
  return PIPIT_OK;
}

// The list that has values[i] at places[i].
static trace_value *placed(trace *t, trace_value *values, trace_value *places) {
  return TRACE(t, "ScatterElements", values, places, values);
}

static pipit_status lower_unique(trace *t, lower_call *call) {
  trace_value *const *in = call->inputs, *x;
  int axis;
  OP_TRY(read_items(t, call, &x, &axis));
  int64_t runs = in[PLACES]->tensor.shape[1];
  trace_value *starts = trace_reshape(t, in[PLACES], 1, &runs);
  trace_value *bounds = trace_concat(t, 0, starts, trace_ints(t, 1, in[ORDER]->tensor.shape));
  trace_value *counts = TRACE(t, "Sub", trace_slice(t, bounds, 0, 1, runs + 1), starts);
  trace_value *firsts = TRACE(t, "Gather", in[ORDER], starts);
  trace_value *run_numbers =
      TRACE(t, "CumSum", trace_cast(t, in[STARTS], PIPIT_INT64), trace_int(t, 0));
  run_numbers = TRACE(t, "Sub", run_numbers, trace_int(t, 1));
  if (!op_attr_int(call->attrs, "sorted", 1)) {
    trace_value *as_met = ascending_order(t, firsts);
    firsts = TRACE(t, "Gather", firsts, as_met);
    counts = TRACE(t, "Gather", counts, as_met);
    run_numbers = TRACE(t, "Gather", placed(t, trace_range(t, 0, runs, 0), as_met), run_numbers);
  }
  call->outputs[0] = TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", axis)), x, firsts);
  call->outputs[1] = firsts;
  call->outputs[2] = placed(t, run_numbers, in[ORDER]);
  call->outputs[3] = counts;
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"Unique", 4, 4, 4, OP_ALL_TYPES}, lower_unique},
    {{"pipit.RunStarts", 2, 2, 1, OP_ALL_TYPES}, lower_run_starts},
    {{"pipit.SortedOrder", 1, 1, 1, OP_ALL_TYPES}, lower_sorted_order},
};

const lower_family lower_unique_family = {defs, OP_COUNT(defs)};
