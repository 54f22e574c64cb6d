// A GPU multiplies floats, so a tensor that is quantised only to be dequantised stays a float.
//
// At full accuracy it is rounded and saturated as its levels would be. At fp16 it is not rounded,
// which leaves a Clip that an epilogue can do. That Clip must stay, since quantisers drop a Relu or
// a Clip whose work the range does. docs/quantised.md lists where it goes all the same.
#include "engine/trace/lower/quantize.h"
#include "engine/trace/rewrite/passes.h"
#include "engine/trace/rewrite/ranges.h"
#include "ops/core/epilogue.h"
#include "ops/quantized/levels.h"

typedef struct known {
  trace_value *twin;  // the floats that levels stand for, or those that take a float's place
  double unit;        // of levels: the twin is (level - zero) * unit
  int zero;
  const trace_node *dynamic;  // of levels whose range was fitted to them: the node that made them
  range values;               // of the floats, or of the twin
} known;

static trace_value *number(trace *t, double value) { return trace_scalar(t, PIPIT_FLOAT32, value); }

static double number_at(const trace_node *node, int input) {
  return op_get_double(&node->inputs[input]->tensor, 0);
}

static known quantize(trace *t, const trace_node *node, range given, range_sparing sparing) {
  trace_value *x = node->inputs[LEVELS_X];
  double scale = number_at(node, LEVELS_SCALE), zero = number_at(node, LEVELS_ZERO);
  double low = levels_lowest(node->outputs[0]->tensor.type) - zero, high = low + UINT8_MAX;
  if (!lower_skips_rounding(t)) {
    x = TRACE(t, "Round", scale == 1 ? x : TRACE(t, "Div", x, number(t, scale)));
    return (known){TRACE(t, "Clip", x, number(t, low), number(t, high)), 1, (int)zero};
  }
  bool spared = sparing == RANGE_SPARED || (sparing == RANGE_SPARED_IF_SIGNED && low * high < 0);
  if (range_within(given, (low - 1) * scale, (high + 1) * scale))
    return (known){x, scale, (int)zero, .values = given};
  if (!spared) x = TRACE(t, "Clip", x, number(t, low * scale), number(t, high * scale));
  return (known){x, scale, (int)zero, .values = range_saturated(t, given, low, high, scale)};
}

static known dequantize(trace *t, const trace_node *node, known levels) {
  double scale = number_at(node, LEVELS_SCALE), zero = number_at(node, LEVELS_ZERO);
  double low = levels_lowest(node->inputs[LEVELS_X]->tensor.type) - zero;
  bool undoes = levels.twin && levels.unit == scale && levels.zero == zero;
  known result = {.values = undoes ? levels.values
                                   : range_saturated(t, (range){0}, low, low + UINT8_MAX, scale)};
  if (!levels.twin || levels.dynamic) return result;
  trace_value *x = levels.twin;
  bool is_output = node->outputs[0]->is_output;
  if (undoes && !is_output) return (known){x, .values = result.values};
  if (lower_skips_rounding(t) && is_output) {
    x = TRACE(t, "Round", TRACE(t, "Div", x, number(t, levels.unit)));
    levels.unit = 1;
  }
  if (levels.zero != zero) x = TRACE(t, "Add", x, number(t, (levels.zero - zero) * levels.unit));
  rewrite_replace(t, node->outputs[0], TRACE(t, "Mul", x, number(t, scale / levels.unit)));
  return result;
}

// What picks or joins levels can do the same to their twins.
static known move_levels(trace *t, const trace_node *node, const known *facts) {
  known first = facts[node->inputs[0]->id];
  if (!first.twin || first.dynamic || (rewrite_is(node, "Pad") && first.zero)) return (known){0};
  trace_value **inputs = trace_alloc(t, (size_t)node->input_slots, sizeof *inputs);
  if (!inputs) return (known){0};
  for (int i = 0; i < node->input_count; i++) {
    inputs[i] = rewrite_is(node, "Pad") ? NULL : node->inputs[i];
    if (i > 0 && !rewrite_is(node, "Concat")) continue;
    known part = facts[node->inputs[i]->id];
    if (!part.twin || part.unit != first.unit || part.zero != first.zero) return (known){0};
    inputs[i] = part.twin;
  }
  pipit_tensor result = node->outputs[0]->tensor;
  result.type = PIPIT_FLOAT32;
  return (known){rewrite_repeat(t, node, inputs, result), first.unit, first.zero};
}

static bool undoes_dynamic(const trace_node *node, const trace_node *dynamic) {
  for (int i = LEVELS_SCALE; dynamic && i <= LEVELS_ZERO; i++) {
    if (rewrite_unarranged(node->inputs[i]) != dynamic->inputs[i]) return false;
  }
  return dynamic && !node->outputs[0]->is_output;
}

// Has a node read the floats that take the place of its inputs.
static void redirect(trace_node *node, const known *facts) {
  bool first = true;
  for (int i = 0; i < node->input_count; i++) {
    trace_value *input = node->inputs[i], *twin = input ? facts[input->id].twin : NULL;
    if (twin && input->tensor.type == PIPIT_FLOAT32) {
      node->inputs[i] = twin;
      if (first) node->next_user = twin->users;
      if (first) twin->users = node;
    }
    first &= !input || input->constant;
  }
}

static void stay_in_floats(trace *t) {
  known *facts = trace_alloc(t, (size_t)t->value_count, sizeof *facts);
  const range_sparing *sparings = range_find_sparings(t);
  for (trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
    const trace_value *x = node->input_count ? node->inputs[0] : NULL, *result = node->outputs[0];
    if (!x || result->constant) continue;
    t->node_name = node->name;
    range *given = trace_alloc(t, (size_t)node->input_count, sizeof *given);
    for (int i = 0; given && i < node->input_count; i++) {
      if (node->inputs[i]) given[i] = facts[node->inputs[i]->id].values;
    }
    if (!given) return;
    known *own = &facts[result->id], levels = facts[x->id];
    bool moves = rewrite_is(node, "Concat") || rewrite_only_picks(node);
    if (moves && OP_TYPE_IN(result->tensor.type, OP_BYTES)) *own = move_levels(t, node, facts);
    redirect(node, facts);
    if (rewrite_is_plain(node, "pipit.Quantize")) {
      *own = quantize(t, node, given[0], sparings[x->id]);
    } else if (rewrite_is_plain(node, "pipit.Dequantize")) {
      *own = dequantize(t, node, levels);
    } else if (rewrite_is(node, "pipit.Quantize") && lower_skips_rounding(t)) {
      if (((const levels_params *)node->params)->covers)
        *own = (known){node->inputs[0], .dynamic = node};
    } else if (rewrite_is(node, "pipit.Dequantize")) {
      if (undoes_dynamic(node, levels.dynamic)) own->twin = levels.twin;
    } else if (lower_skips_rounding(t)) {
      bool between = moves || rewrite_is(node, "AveragePool");
      int parts = rewrite_is(node, "Concat") ? node->input_count : 1;
      own->values = between ? range_union(t, given, parts) : range_of_function(t, node, given);
    }
  }
  if (t->status == PIPIT_OK) trace_sort(t);
}

// A table of embeddings stays in 8 bits.
static void gather_levels(trace *t, trace_node *node) {
  if (rewrite_is(node, "pipit.Gather") && node->inputs[0]->constant && !node->outputs[0]->constant)
    rewrite_dequantize_later(t, node);
}

// For `centred` = levels - zero in int32, the same in floats, times `scale`.
static trace_value *as_floats(trace *t, const trace_value *centred, trace_value *scale) {
  trace_value *operands[] = {NULL, NULL};
  bool subtracts = rewrite_is(centred->producer, "Sub");
  for (int i = 0; i <= subtracts; i++) {
    const trace_node *cast = (subtracts ? centred->producer->inputs[i] : centred)->producer;
    if (!rewrite_is(cast, "Cast") || !OP_TYPE_IN(cast->inputs[0]->tensor.type, OP_BYTES))
      return NULL;
    operands[i] = cast->inputs[0];
  }
  return lower_dequantize(t, operands[0], scale, operands[1]);
}

// The product of levels whose int32 sums `cast` makes floats of, or NULL.
static const trace_node *summed_by(const trace_node *cast) {
  if (!rewrite_is(cast, "Cast") || cast->outputs[0]->tensor.type != PIPIT_FLOAT32) return NULL;
  const trace_node *product = rewrite_sole(cast->inputs[0], NULL);
  bool sums = rewrite_is(product, "MatMul") || rewrite_is(product, "Conv");
  return sums && product->outputs[0]->tensor.type == PIPIT_INT32 &&
                 !product->inputs[OP_PRODUCT_BIAS]
             ? product
             : NULL;
}

static void multiply_floats(trace *t, trace_value *result, const trace_node *product,
                            trace_value *x_scale, trace_value *w_scale) {
  trace_value *inputs[OP_PRODUCT_INPUTS] = {as_floats(t, product->inputs[0], x_scale),
                                            as_floats(t, product->inputs[1], w_scale)};
  if (!inputs[0] || !inputs[1] || !op_same_shape(&product->outputs[0]->tensor, &result->tensor))
    return;
  rewrite_replace(t, result, rewrite_repeat(t, product, inputs, result->tensor));
}

// The dynamic form spells a product as Cast(sums) * (x_scale * w_scale). The sums would overflow
// fp16, so there the factors are scaled instead.
static void sum_in_floats(trace *t, trace_node *node) {
  if (!lower_skips_rounding(t)) {
    if (summed_by(node)) multiply_floats(t, node->outputs[0], summed_by(node), NULL, NULL);
    return;
  }
  for (int side = 0; rewrite_is(node, "Mul") && side < 2; side++) {
    const trace_node *product = summed_by(rewrite_sole(node->inputs[side], NULL));
    const trace_node *scales = node->inputs[1 - side]->producer;
    if (!product || !rewrite_is(scales, "Mul")) continue;
    int fixed = scales->inputs[1]->constant;
    trace_value *x_scale = scales->inputs[!fixed], *w_scale = scales->inputs[fixed];
    bool by_columns = rewrite_is(product, "MatMul") && product->inputs[1]->tensor.rank > 1 &&
                      w_scale->tensor.rank == 1;
    if (!is_single(x_scale) || !(is_single(w_scale) || by_columns)) continue;
    multiply_floats(t, node->outputs[0], product, trace_reshape(t, x_scale, 0, NULL),
                    by_columns ? w_scale : trace_reshape(t, w_scale, 0, NULL));
  }
}

void rewrite_round_trips(trace *t) {
  rewrite_each(t, sum_in_floats);
  rewrite_each(t, gather_levels);
  stay_in_floats(t);
}

void rewrite_spelling_levels(trace *t, trace_node *node) {
  trace_value *const *in = node->inputs, *result = node->outputs[0];
  if (rewrite_is(node, "pipit.Quantize"))
    rewrite_replace(t, result, lower_spell_quantize(t, in[0], in[1], in[2], result->tensor.type));
  if (rewrite_is(node, "pipit.Dequantize"))
    rewrite_replace(t, result, lower_spell_dequantize(t, in[0], in[1], in[2]));
}
