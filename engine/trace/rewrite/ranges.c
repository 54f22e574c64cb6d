#include "engine/trace/rewrite/ranges.h"

#include "engine/trace/rewrite/passes.h"
#include "ops/elementwise/functions.h"
#include "ops/norm/norm.h"
#include "ops/quantized/levels.h"

#define SAMPLES LEVELS_TABLE_SIZE
// Of the steps between two of attention's operators.
#define LONGEST_WAY 64

bool range_within(range values, double low, double high) {
  for (int i = 0; values.samples && i < SAMPLES; i++) {
    if (!(values.samples[i] >= low && values.samples[i] <= high)) return false;
  }
  return values.samples;
}

range range_saturated(trace *t, range given, double low, double high, double scale) {
  float *samples = trace_alloc(t, SAMPLES, sizeof *samples);
  // Rounding the zero point has moved both ends by up to half a step.
  for (int i = 0; samples && i < SAMPLES; i++) {
    double level = given.samples ? given.samples[i] / scale : low + i;
    samples[i] = (float)(scale * fmin(fmax(level, fmin(low + 0.5, 0)), fmax(high - 0.5, 0)));
  }
  return (range){given.samples ? given.source : samples, samples};
}

range range_union(trace *t, const range *parts, int count) {
  double low = 0, high = 0;
  for (const range *part = parts; part < parts + count; part++) {
    if (!range_within(*part, -OP_HALF_MAX, OP_HALF_MAX)) return (range){0};
    for (int i = 0; i < SAMPLES; i++) {
      low = fmin(low, part->samples[i]);
      high = fmax(high, part->samples[i]);
    }
  }
  if (low == high) return parts[0];
  double step = (high - low) / (SAMPLES - 2), first = floor(low / step);
  float *samples = trace_alloc(t, SAMPLES, sizeof *samples);
  for (int i = 0; samples && i < SAMPLES; i++)
    samples[i] = (float)fmin(fmax((first + i) * step, low), high);
  return (range){samples, samples};
}

range range_of_function(trace *t, const trace_node *node, const range *given) {
  if (!elementwise_owns(node->op) || node->outputs[0]->tensor.type != PIPIT_FLOAT32)
    return (range){0};
  const float *source = NULL;
  double operands[] = {0, -INFINITY, INFINITY};  // where a Clip lacks a bound
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i] || rewrite_number(node->inputs[i], &operands[i])) continue;
    if (!given[i].samples || (source && source != given[i].source)) return (range){0};
    source = given[i].source;
  }
  float *samples = source ? trace_alloc(t, SAMPLES, sizeof *samples) : NULL;
  for (int k = 0; samples && k < SAMPLES; k++) {
    for (int i = 0; i < node->input_count; i++) {
      if (given[i].samples) operands[i] = given[i].samples[k];
    }
    samples[k] = (float)elementwise_double((elementwise_function)node->op->variant,
                                           *(const elementwise_params *)node->params, operands[0],
                                           operands[1], operands[2]);
  }
  return (range){source, samples};
}

// ---- Sparing

// The input that a view, a scale, a bias or a change to or from levels works on; or NULL. With
// `masks`, a step may also bring in another computed value.
static const trace_value *step_back(const trace_node *node, bool masks) {
  if (!node) return NULL;
  if (node->op->view || node->op->infer == levels_infer) return node->inputs[0];
  bool chooses = masks && rewrite_is(node, "Where");
  if (!chooses && !rewrite_is(node, "Add") && !rewrite_is(node, "Mul") && !rewrite_is(node, "Div"))
    return NULL;
  const trace_value *const *pair = (const trace_value *const *)node->inputs + chooses;
  int side = pair[0]->constant || !op_same_shape(&pair[0]->tensor, &node->outputs[0]->tensor);
  return masks || pair[!side]->constant ? pair[side] : NULL;
}

// Marks the values on the way back, if there are `marks`, and returns the node where it ends.
static const trace_node *walk_back(const trace_value *value, bool masks, range_sparing *marks,
                                   range_sparing mark) {
  for (int steps = 0; steps < LONGEST_WAY; steps++) {
    if (marks) marks[value->id] = OP_MAX(marks[value->id], mark);
    const trace_value *earlier = step_back(value->producer, masks);
    if (!earlier) break;
    value = earlier;
  }
  return value->producer;
}

static void spare_attention(const trace_node *mixing, range_sparing *marks) {
  const trace_node *softmax = walk_back(mixing->inputs[0], true, NULL, RANGE_KEPT);
  if (!rewrite_is(softmax, "Softmax")) return;
  const trace_node *scoring = walk_back(softmax->inputs[0], true, NULL, RANGE_KEPT);
  if (!rewrite_is(scoring, "MatMul") || scoring->inputs[1]->constant) return;
  walk_back(mixing->inputs[0], true, marks, RANGE_SPARED);
  walk_back(softmax->inputs[0], true, marks, RANGE_SPARED);
  const trace_value *ends[] = {scoring->inputs[0], scoring->inputs[1], mixing->inputs[1],
                               mixing->outputs[0]};
  for (int i = 0; i < OP_COUNT(ends); i++) walk_back(ends[i], false, marks, RANGE_SPARED_IF_SIGNED);
}

static void spare_before_bias(const trace_node *add, range_sparing *marks) {
  const trace_value *sums = step_back(add, false);
  while (sums && sums->producer && sums->producer->op->infer == levels_infer)
    sums = sums->producer->inputs[0];
  if (sums && rewrite_is(sums->producer, "MatMul"))
    marks[sums->id] = OP_MAX(marks[sums->id], RANGE_SPARED_IF_SIGNED);
}

const range_sparing *range_find_sparings(trace *t) {
  range_sparing *marks = trace_alloc(t, (size_t)t->value_count, sizeof *marks);
  for (const trace_node *node = t->first; marks && node; node = node->next) {
    if (rewrite_is(node, "MatMul") && !node->inputs[1]->constant) spare_attention(node, marks);
    if (rewrite_is(node, "Add")) spare_before_bias(node, marks);
    if (rewrite_is(node, "pipit.RowNorm") && ((const norm_params *)node->params)->kind <= NORM_RMS)
      marks[node->outputs[NORM_Y]->id] = RANGE_SPARED_IF_SIGNED;
  }
  return marks;
}
