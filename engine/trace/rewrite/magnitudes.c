// How small and how large a constant's elements are, which decides whether it may be folded.
#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/core/element.h"

// Without their signs, floats are ordered as their bits are, with NaN last. The compiler
// vectorises that order.
static inline graph_magnitudes scan(const char *data, int64_t count, bool half) {
  int32_t infinity = half ? 0x7c00 : 0x7f800000, smallest = infinity, largest = 0;
  for (int64_t i = 0; i < count; i++) {
    int16_t narrow = 0;
    int32_t wide = 0;
    if (half) memcpy(&narrow, data + i * sizeof narrow, sizeof narrow);
    if (!half) memcpy(&wide, data + i * sizeof wide, sizeof wide);
    int32_t bits = half ? narrow & INT16_MAX : wide & INT32_MAX, nonzero = bits ? bits : infinity;
    smallest = OP_MIN(smallest, nonzero);
    largest = OP_MAX(largest, bits);
  }
  int32_t ends[] = {smallest, OP_MIN(largest, infinity)};
  float sizes[] = {op_half_to_float((uint16_t)ends[0]), op_half_to_float((uint16_t)ends[1])};
  if (!half) memcpy(sizes, ends, sizeof sizes);
  return (graph_magnitudes){sizes[0], sizes[1]};
}

static graph_magnitudes measure(const pipit_tensor *tensor) {
  int64_t count = pipit_tensor_count(tensor);
  return tensor->type == PIPIT_FLOAT16 ? scan(tensor->data, count, true)
                                       : scan(tensor->data, count, false);
}

// Threads that race to measure a weight store the same answer.
static graph_magnitudes remembered(graph_value *weight) {
  graph_magnitudes known = weight->magnitudes;
  if (known.smallest == 0) weight->magnitudes = known = measure(&weight->constant);
  return known;
}

trace_value *rewrite_unarranged(trace_value *value) {
  for (const trace_node *node; !value->tensor.data && (node = value->producer);) {
    bool widens = rewrite_is(node, "Cast") && node->inputs[0]->tensor.type == PIPIT_FLOAT16;
    bool moves =
        rewrite_is(node, "Transpose") || rewrite_is(node, "Reshape") || rewrite_is(node, "Expand");
    if (!widens && !moves) break;
    value = node->inputs[0];
  }
  return value;
}

graph_magnitudes rewrite_magnitudes(trace *t, trace_value *value) {
  value = rewrite_unarranged(value);
  graph_value *weight = value->source >= 0 ? &t->model->values[value->source] : NULL;
  if (weight && op_present(&weight->constant)) return remembered(weight);
  const pipit_tensor *known = trace_peek_within(t, value, REWRITE_PEEK_BUDGET);
  return known ? measure(known) : (graph_magnitudes){0, INFINITY};
}
