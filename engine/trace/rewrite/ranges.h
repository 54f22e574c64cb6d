// Where a quantised model's tensors need not be saturated: because their values lie within the
// range already, or because a kernel spares them.
#ifndef ENGINE_TRACE_REWRITE_RANGES_H
#define ENGINE_TRACE_REWRITE_RANGES_H

#include "engine/trace/trace.h"

// A tensor's value for each of the levels of an earlier one, of which it is a function. That keeps
// x * Sigmoid(x) as narrow as it really is. Both are NULL if nothing is known.
typedef struct range {
  const float *source, *samples;
} range;

bool range_within(range values, double low, double high);
// After saturating to the levels from `low` to `high`, which are `scale` apart and include 0.
range range_saturated(trace *t, range given, double low, double high, double scale);
// Of a value that lies between those of its `count` parts and 0.
range range_union(trace *t, const range *parts, int count);
// Of an elementwise node's result, given those of its inputs.
range range_of_function(trace *t, const trace_node *node, const range *given);

// A range that ends at 0 may stand for a Relu. Any other only records what calibration saw, unless
// the float model had a Clip there.
typedef enum range_sparing { RANGE_KEPT, RANGE_SPARED_IF_SIGNED, RANGE_SPARED } range_sparing;

// By the id of the value that is quantised: in attention, after a norm, and before a MatMul's bias.
const range_sparing *range_find_sparings(trace *t);

#endif  // ENGINE_TRACE_REWRITE_RANGES_H
