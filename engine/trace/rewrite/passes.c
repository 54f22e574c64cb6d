#include "engine/trace/rewrite/passes.h"

#include "ops/core/element.h"

static void (*const passes[])(trace *, trace_node *) = {
    rewrite_padding,
    rewrite_gathered_rows,
    rewrite_reshape_chains,
    rewrite_activation_spellings,
    rewrite_norm_spellings,
    rewrite_attention,

    rewrite_reshaped_matmul,
    rewrite_into_product,
    rewrite_viewed_activation,
    rewrite_transposed_convolution,
    rewrite_patch_convolution,
    rewrite_sibling_matmuls,
    rewrite_into_norm,
    rewrite_gate,
    rewrite_linear,
    rewrite_norm_into_linear,
    rewrite_norm_between_layers,
    rewrite_expansion,
    rewrite_rolls,
    rewrite_rotation,
    rewrite_multiply_add,
    rewrite_slice_assignment,
    rewrite_narrow_weights,
};

void rewrite_each(trace *t, void (*pass)(trace *, trace_node *)) {
  for (trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
    t->node_name = node->name;
    if (node->outputs[0]->producer == node) pass(t, node);
  }
  if (t->status == PIPIT_OK) trace_sort(t);
}

void rewrite_all(trace *t) {
  bool quantized = rewrite_has_levels(t);
  if (quantized) (t->target.cuda ? rewrite_round_trips : rewrite_levels)(t);
  if (quantized) rewrite_quantized_products(t);
  for (int i = 0; i < OP_COUNT(passes) && t->status == PIPIT_OK; i++) {
    for (trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
      const trace_value *result = node->outputs[0];
      if (result->producer != node) continue;  // replaced during this pass
      if (result->constant || !OP_TYPE_IN(result->tensor.type, OP_FAST_FLOATS)) continue;
      t->node_name = node->name;
      passes[i](t, node);
    }
    if (t->status == PIPIT_OK) trace_sort(t);
  }
  if (quantized && !t->target.cuda) rewrite_each(t, rewrite_requantizing);
  if (t->target.cuda) rewrite_each(t, rewrite_spelling_levels);
  rewrite_concats(t);
  if (t->target.cuda) rewrite_chains(t);
}

trace_node *rewrite_sole(const trace_value *value, const char *op) {
  if (!value || value->constant || value->readers != 1) return NULL;
  return !op || rewrite_is(value->producer, op) ? value->producer : NULL;
}

bool rewrite_number(const trace_value *value, double *number) {
  if (!value || !value->tensor.data || pipit_tensor_count(&value->tensor) != 1) return false;
  *number = op_get_double(&value->tensor, 0);
  return true;
}

bool rewrite_equals(const trace_value *value, double number) {
  double given = 0;
  return rewrite_number(value, &given) && given == number;
}

bool rewrite_is_modest(double factor) { return fabs(factor) >= 0x1p-8 && fabs(factor) <= 0x1p8; }

bool rewrite_same_matrices(const pipit_tensor *a, const pipit_tensor *b) {
  return a->rank >= 2 && b->rank >= 2 && a->shape[a->rank - 1] == b->shape[b->rank - 1] &&
         a->shape[a->rank - 2] == b->shape[b->rank - 2];
}

void rewrite_set_input(trace_node *node, int index, trace_value *value) {
  node->inputs[index] = value;
  node->input_count = OP_MAX(node->input_count, index + 1);
}

void rewrite_replace(trace *t, trace_value *result, trace_value *fresh) {
  if (t->status != PIPIT_OK || !op_same_shape(&result->tensor, &fresh->tensor)) return;
  trace_node *producer = fresh->producer;
  for (int i = 0; i < producer->output_count; i++) {
    if (producer->outputs[i] == fresh) producer->outputs[i] = result;
  }
  result->producer = producer;
}

trace_value *rewrite_repeat(trace *t, const trace_node *node, trace_value *const *inputs,
                            pipit_tensor result) {
  trace_node *copy = trace_alloc(t, 1, sizeof *copy);
  trace_value **slots = trace_alloc(t, (size_t)node->input_slots + 1, sizeof *slots);
  result.data = NULL;
  trace_value *y = trace_leaf(t, &result, -1);
  if (t->status != PIPIT_OK) return &t->failed;
  *copy = (trace_node){
      node->op, node->params,      slots,     slots + node->input_slots, node->input_count,
      1,        node->input_slots, node->name};
  y->constant = true;
  for (int i = 0; i < node->input_count; i++) {
    slots[i] = inputs[i];
    y->constant &= !inputs[i] || inputs[i]->constant;
  }
  y->producer = copy;
  return copy->outputs[0] = y;
}
