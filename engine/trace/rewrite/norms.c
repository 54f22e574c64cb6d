// Recognising a normalisation that is spelled out, and moving its neighbours into it.
#include "engine/trace/rewrite/passes.h"
#include "ops/norm/norm.h"
#include "ops/reduce/reduce.h"

// For `value` = the mean of some x along its last axis, which is kept, that x.
static trace_value *row_mean_of(const trace_value *value) {
  const trace_node *mean = rewrite_sole(value, "ReduceMean");
  if (!mean || value->tensor.rank == 0) return NULL;
  const reduce_params *params = mean->params;
  return params->keep_axes && params->axes == 1u << (value->tensor.rank - 1) ? mean->inputs[0]
                                                                             : NULL;
}

static bool is_square_of(const trace_value *value, const trace_value *x) {
  const trace_node *node = rewrite_sole(value, NULL);
  if (!node || node->inputs[0] != x) return false;
  return rewrite_is(node, "Mul") ? node->inputs[1] == x
                                 : rewrite_is(node, "Pow") && rewrite_equals(node->inputs[1], 2);
}

// Whether `value` is sqrt(mean(x^2) + epsilon).
static bool is_deviation_of(const trace_value *value, const trace_value *x, double *epsilon) {
  const trace_node *root = rewrite_sole(value, "Sqrt");
  const trace_node *sum = root ? rewrite_sole(root->inputs[0], "Add") : NULL;
  for (int i = 0; sum && i < 2; i++) {
    if (rewrite_number(sum->inputs[i], epsilon)) {
      return is_square_of(row_mean_of(sum->inputs[1 - i]), x);
    }
  }
  return false;
}

// For `value` = 1 / y, y.
static const trace_value *inverse_of(const trace_value *value) {
  const trace_node *node = rewrite_sole(value, NULL);
  if (rewrite_is(node, "Div") && rewrite_equals(node->inputs[0], 1)) return node->inputs[1];
  return rewrite_is(node, "Reciprocal") ? node->inputs[0] : NULL;
}

// For `node` = x / sqrt(mean(x^2) + epsilon), x.
static trace_value *normalised_by(const trace_node *node, double *epsilon) {
  trace_value *const *in = node->inputs;
  if (rewrite_is(node, "Div")) return is_deviation_of(in[1], in[0], epsilon) ? in[0] : NULL;
  for (int i = 0; rewrite_is(node, "Mul") && i < 2; i++) {
    if (is_deviation_of(inverse_of(in[1 - i]), in[i], epsilon)) return in[i];
  }
  return NULL;
}

// LayerNormalization and RMSNormalization, as exporters spell them for opsets that lack them.
void rewrite_norm_spellings(trace *t, trace_node *node) {
  double epsilon = 0;
  trace_value *x = normalised_by(node, &epsilon);
  if (!x) return;
  const trace_node *centring = x->producer;
  bool centred = rewrite_is(centring, "Sub") && !x->is_output &&
                 row_mean_of(centring->inputs[1]) == centring->inputs[0];
  op_attrs attrs = OP_ATTRS(OP_INT("kind", centred ? NORM_LAYER : NORM_RMS),
                            OP_FLOAT("epsilon", (float)epsilon));
  rewrite_replace(t, node->outputs[0],
                  TRACE_WITH(t, "pipit.RowNorm", attrs, centred ? centring->inputs[0] : x));
}

static bool along_last_axis(const trace_node *norm) {
  const norm_params *params = norm->params;
  return params->first_axis == norm->outputs[NORM_Y]->tensor.rank - 1;
}

// `node` is a Mul or an Add, and its input `side` may be a norm's result.
static bool take_affine(trace *t, trace_node *node, int side) {
  trace_node *norm = rewrite_sole(node->inputs[side], "pipit.RowNorm");
  if (!norm || norm->outputs[NORM_Y] != node->inputs[side] || !along_last_axis(norm)) return false;
  const pipit_tensor *y = &node->inputs[side]->tensor;
  trace_value *other = node->inputs[1 - side];
  int64_t length = y->shape[y->rank - 1];
  bool fits = other->constant && other->tensor.rank > 0 && other->tensor.rank <= y->rank &&
              other->tensor.shape[other->tensor.rank - 1] == length &&
              pipit_tensor_count(&other->tensor) == length;
  int slot = rewrite_is(node, "Mul") ? NORM_SCALE : NORM_BIAS;
  if (!fits || norm->inputs[slot] || norm->inputs[NORM_BIAS]) return false;
  rewrite_set_input(norm, slot, other);
  rewrite_replace(t, node->outputs[0], node->inputs[side]);
  return true;
}

static void take_residual(trace *t, trace_node *norm) {
  trace_value *sum = norm->inputs[NORM_X], *const *in = norm->inputs;
  const trace_node *add = sum->producer;
  if (!rewrite_is(add, "Add") || in[NORM_RESIDUAL] || norm->output_count > 1) return;
  // Were these computed from the sum, the norm could not be what makes it.
  if ((in[NORM_SCALE] && !in[NORM_SCALE]->constant) ||
      (in[NORM_BIAS] && !in[NORM_BIAS]->constant)) {
    return;
  }
  int side = !op_same_shape(&add->inputs[0]->tensor, &sum->tensor);
  trace_value *x = add->inputs[side], *residual = add->inputs[1 - side], *results[2];
  if (sum->constant || !op_same_shape(&x->tensor, &sum->tensor) || !along_last_axis(norm)) return;
  const norm_params *params = norm->params;
  trace_apply(t, "pipit.RowNorm",
              OP_ATTRS(OP_INT("kind", params->kind), OP_FLOAT("epsilon", params->epsilon)),
              (trace_value *[]){x, in[NORM_SCALE], in[NORM_BIAS], residual}, NORM_INPUTS, results,
              sum->readers > 1 ? 2 : 1);
  rewrite_replace(t, norm->outputs[NORM_Y], results[NORM_Y]);
  if (sum->readers > 1) rewrite_replace(t, sum, results[NORM_SUM]);
}

void rewrite_into_norm(trace *t, trace_node *node) {
  if (rewrite_is(node, "pipit.RowNorm")) {
    take_residual(t, node);
  } else if ((rewrite_is(node, "Mul") || rewrite_is(node, "Add")) && !take_affine(t, node, 0)) {
    take_affine(t, node, 1);
  }
}
