// Two MatMuls with a Softmax between them, as one operator. Exporters differ in where they scale,
// how they mask, and whether the heads are folded into the batch.
#include "ops/attention/attention.h"

#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/norm/norm.h"

typedef struct pattern {
  attention_params params;
  pipit_tensor scores;       // their shape where the mask meets them
  trace_value *mask, *bias;  // the bias is added first
  const trace_node *choice;  // a Where in place of a mask
  const trace_node *product;
} pattern;

// Looks through reshapes of the leading axes, and casts between floats. A cast to float16 rounds
// and overflows, so it is passed only if that cannot matter.
static const trace_value *beneath(const trace_value *value, bool may_narrow) {
  for (const trace_node *node; (node = rewrite_sole(value, NULL)); value = node->inputs[0]) {
    const pipit_tensor *input = &node->inputs[0]->tensor;
    bool cast = rewrite_is(node, "Cast") && OP_TYPE_IN(input->type, OP_FAST_FLOATS) &&
                (may_narrow || value->tensor.type == PIPIT_FLOAT32);
    if (!cast && !(rewrite_is(node, "Reshape") && rewrite_same_matrices(input, &value->tensor)))
      break;
  }
  return value;
}

// For `value` = x * number or x / number, x, with the factor applied to `scale`. Else `value`.
static trace_value *unscaled(trace_value *value, bool (*may_move)(double factor), float *scale) {
  const trace_node *node = rewrite_sole(value, NULL);
  double number = 0;
  for (int side = 0; side < (rewrite_is(node, "Mul") ? 2 : rewrite_is(node, "Div")); side++) {
    if (!rewrite_number(node->inputs[1 - side], &number)) continue;
    double factor = rewrite_is(node, "Mul") ? number : 1 / number;
    if (!may_move(factor) || !op_same_shape(&node->inputs[side]->tensor, &value->tensor)) continue;
    *scale *= (float)factor;
    return node->inputs[side];
  }
  return value;
}

// PyTorch turns the NaNs of a fully masked row into zeros: Where(Not(Equal(p, p)), 0, p).
static const trace_node *guarded_softmax(const trace_value *value) {
  const trace_node *where = rewrite_sole(value, "Where");
  if (!where || !rewrite_equals(where->inputs[1], 0)) return NULL;
  const trace_node *negation = rewrite_sole(where->inputs[0], "Not");
  const trace_node *equal = negation ? rewrite_sole(negation->inputs[0], "Equal") : NULL;
  const trace_value *p = where->inputs[2];
  return equal && equal->inputs[0] == p && equal->inputs[1] == p && p->readers == 3 ? p->producer
                                                                                    : NULL;
}

// Whether a factor stays a normal float when those of the queries and the keys join it.
static bool leaves_room(double factor) { return fabs(factor) >= 0x1p-64 && fabs(factor) <= 0x1p64; }

// Any other factor may be there to bring the queries or the keys into range.
static bool shrinks_modestly(double factor) {
  return rewrite_is_modest(factor) && fabs(factor) <= 1;
}

static bool match_product(const trace_value *scores, pattern *found) {
  float scale = 1;
  const trace_value *product = unscaled((trace_value *)beneath(scores, false), leaves_room, &scale);
  found->product = rewrite_sole(beneath(product, false), "MatMul");
  found->params.scale = scale;
  return found->product && found->product->input_count == 2 &&
         pipit_tensor_count(&scores->tensor) == pipit_tensor_count(&found->scores);
}

// Whether a value broadcasts to both shapes along the same axes, counted from the end.
static bool broadcasts_alike(const pipit_tensor *value, const pipit_tensor *a,
                             const pipit_tensor *b) {
  if (value->rank > b->rank) return false;
  for (int back = 1; op_tensor_extent(value, 0, value->rank - back + 1) > 1; back++) {
    if (a->shape[a->rank - back] != b->shape[b->rank - back]) return false;
  }
  return true;
}

// Swin adds a learned bias before its mask. One so small can join the mask without overflowing.
static bool match_biased(trace *t, const trace_value *scores, pattern *found) {
  const trace_value *sum = beneath(scores, false);
  const trace_node *add = rewrite_sole(sum, "Add");
  for (int side = 0; add && side < 2; side++) {
    trace_value *bias = add->inputs[1 - side];
    if (broadcasts_alike(&bias->tensor, &sum->tensor, &found->scores) &&
        match_product(add->inputs[side], found) && rewrite_magnitudes(t, bias).largest < 0x1p100) {
      found->bias = bias;
      return true;
    }
  }
  return false;
}

static bool match_scores(trace *t, const trace_value *scores, pattern *found) {
  found->scores = scores->tensor;
  const trace_node *node = rewrite_sole(scores, NULL);
  double number = 0;
  for (int side = 0; side < 2; side++) {
    if (rewrite_is(node, "Add") &&
        (match_product(node->inputs[side], found) || match_biased(t, node->inputs[side], found))) {
      found->mask = node->inputs[1 - side];
      return true;
    }
    if (rewrite_is(node, "Where") && rewrite_number(node->inputs[2 - side], &number) &&
        number != 0 && match_product(node->inputs[1 + side], found)) {
      found->choice = node;
      return true;
    }
  }
  return match_product(scores, found);
}

static bool match(trace *t, const trace_node *node, pattern *found) {
  const trace_value *weights =
      beneath(node->inputs[0], node->outputs[0]->tensor.type == PIPIT_FLOAT16);
  const trace_node *softmax = guarded_softmax(weights);
  found->params.zero_nan = softmax != NULL;
  if (!softmax) softmax = rewrite_sole(weights, NULL);
  if (!rewrite_is(softmax, "Softmax")) return false;
  const norm_params *params = softmax->params;
  return params->first_axis == weights->tensor.rank - 1 &&
         match_scores(t, beneath(softmax->inputs[0], false), found);
}

// A factor of `product`, with the leading sizes of `like`. NULL if it is a vector.
static trace_value *with_leading(trace *t, trace_value *factor, const trace_node *product,
                                 const pipit_tensor *like) {
  const pipit_tensor *own = &factor->tensor;
  pipit_tensor shapes[] = {product->outputs[0]->tensor, *like};
  if (own->rank < 2 || shapes[0].rank < 2) return NULL;
  for (int i = 0; i < 2; i++) {
    shapes[i].shape[shapes[i].rank - 2] = own->shape[own->rank - 2];
    shapes[i].shape[shapes[i].rank - 1] = own->shape[own->rank - 1];
  }
  if (pipit_tensor_count(&shapes[0]) != pipit_tensor_count(&shapes[1])) return NULL;
  factor = trace_expand(t, factor, shapes[0].rank, shapes[0].shape);
  return trace_reshape(t, factor, shapes[1].rank, shapes[1].shape);
}

static bool hides_nothing(trace *t, trace_value *mask) {
  mask = rewrite_unarranged(mask);
  return trace_peek(t, mask) && rewrite_magnitudes(t, mask).largest == 0;
}

// Whether the mask is a constant that the causal attribute can stand for. If so, it sets that.
static bool take_causal(trace *t, pattern *found) {
  const pipit_tensor *mask = &found->mask->tensor;
  if (mask->rank < 2 || !rewrite_same_matrices(mask, &found->scores)) return false;
  mask = trace_peek(t, found->mask);
  if (!mask || pipit_tensor_count(mask) == 0) return false;
  int64_t queries = mask->shape[mask->rank - 2], keys = mask->shape[mask->rank - 1];
  float fill = (float)op_get_double(mask, keys - 1);
  for (int64_t i = 0, count = pipit_tensor_count(mask); i < count; i++) {
    if (op_get_double(mask, i) != (i % keys > i / keys % queries ? fill : 0)) return false;
  }
  found->params.causal = true;
  found->params.causal_fill = fill;
  return true;
}

// The Expand that repeats each head of the keys or values for a group of query heads, if any.
static trace_value *repeated_heads(trace_value *x) {
  const pipit_tensor *wanted = &x->tensor;
  bool swapped = false;
  for (const trace_node *node; (node = x->producer) && !rewrite_is(node, "Expand");
       x = node->inputs[0]) {
    if (rewrite_swaps_last_axes(node)) {
      swapped = !swapped;
    } else if (!rewrite_is(node, "Reshape") ||
               !rewrite_same_matrices(&node->inputs[0]->tensor, &x->tensor)) {
      return NULL;
    }
  }
  return x->producer && !swapped && x->tensor.rank == wanted->rank + 1 ? x : NULL;
}

// `x` has the leading sizes of the scores, and gets those of `like`.
static trace_value *regrouped(trace *t, trace_value *x, const pipit_tensor *like) {
  if (!x || t->status != PIPIT_OK) return x;
  pipit_tensor shape = *like;
  memcpy(&shape.shape[shape.rank - 2], &x->tensor.shape[x->tensor.rank - 2],
         2 * sizeof *shape.shape);
  return trace_reshape(t, x, shape.rank, shape.shape);
}

// Zero where the score is chosen, and the fill elsewhere.
static trace_value *mask_of_choice(trace *t, const trace_node *where) {
  trace_value *sides[2];
  for (int i = 0; i < 2; i++) {
    trace_value *side = where->inputs[1 + i];
    sides[i] = side->constant ? side : trace_scalar(t, side->tensor.type, 0);
  }
  return TRACE(t, "Where", where->inputs[0], sides[0], sides[1]);
}

// Leaves the mask and its steps in `inputs`, unless the attributes can do without.
static void prepare_mask(trace *t, pattern *found, trace_value **inputs) {
  if (found->choice) found->mask = mask_of_choice(t, found->choice);
  if (found->bias) {
    found->mask = TRACE(t, "Add", trace_cast(t, found->bias, PIPIT_FLOAT32),
                        trace_cast(t, found->mask, PIPIT_FLOAT32));
  }
  if (!found->mask || t->status != PIPIT_OK || hides_nothing(t, found->mask) ||
      take_causal(t, found))
    return;
  pipit_tensor shape = found->scores;
  const pipit_tensor *own = &found->mask->tensor;
  inputs[ATTENTION_MASK] = trace_expand(t, found->mask, shape.rank, shape.shape);
  // Finding the steps costs a kernel, once for all layers. A mask that differs by head is a bias.
  int64_t keys = shape.shape[shape.rank - 1];
  bool by_head = shape.rank > 3 && own->rank > 2 && own->shape[own->rank - 3] > 1;
  if (!t->target.cuda || by_head || own->rank == 0 || own->shape[own->rank - 1] != keys) return;
  shape.shape[shape.rank - 1] = 1;
  inputs[ATTENTION_STEPS] =
      trace_expand(t, TRACE(t, "pipit.MaskSteps", found->mask), shape.rank, shape.shape);
}

void rewrite_attention(trace *t, trace_node *node) {
  trace_value *result = node->outputs[0];
  if (!rewrite_is(node, "MatMul") || node->input_count > 2) return;
  pattern found = {0};
  if (!match(t, node, &found) || found.scores.rank < 2) return;
  const pipit_tensor *scores = &found.scores;
  const trace_node *product = found.product;
  trace_value *q = unscaled(product->inputs[0], shrinks_modestly, &found.params.scale);
  trace_value *k = unscaled(product->inputs[1], shrinks_modestly, &found.params.scale);
  q = with_leading(t, q, product, scores);
  k = with_leading(t, k, product, scores);
  trace_value *v = with_leading(t, node->inputs[1], node, scores);
  if (!q || !k || !v) return;
  k = trace_swap_last_axes(t, k);
  if (!attention_fits(&q->tensor, &k->tensor) || !op_same_shape(&k->tensor, &v->tensor)) return;
  if (q->tensor.type != result->tensor.type) return;

  // With an axis for the groups, the repeated keys and values need no copy.
  trace_value *grouped_k = repeated_heads(k), *grouped_v = repeated_heads(v);
  bool grouped = grouped_k && grouped_v && op_same_shape(&grouped_k->tensor, &grouped_v->tensor) &&
                 grouped_k->tensor.rank <= ATTENTION_LEADING_AXES + 2;
  trace_value *in[ATTENTION_INPUTS] = {q, grouped ? grouped_k : k, grouped ? grouped_v : v};
  found.params.causal_fill = -INFINITY;
  found.params.mask_fills = found.choice != NULL;
  t->share_results = true;  // every layer has the same mask
  prepare_mask(t, &found, in);
  t->share_results = false;
  for (int i = 0; grouped && i < ATTENTION_INPUTS; i++) {
    if (i != ATTENTION_K && i != ATTENTION_V) in[i] = regrouped(t, in[i], &grouped_k->tensor);
  }
  const attention_params *params = &found.params;
  op_attrs attrs =
      OP_ATTRS(OP_FLOAT("scale", params->scale), OP_INT("causal", params->causal),
               OP_FLOAT("causal_fill", params->causal_fill),
               OP_INT("mask_fills", params->mask_fills), OP_INT("zero_nan", params->zero_nan));
  trace_value *y = TRACE_WITH(t, "pipit.Attention", attrs, in[0], in[1], in[2], in[3], in[4]);
  rewrite_replace(t, result, trace_reshape(t, y, result->tensor.rank, result->tensor.shape));
}
