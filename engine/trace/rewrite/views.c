// Moving views out of the way, where they would cost a copy or a kernel.
#include "engine/trace/rewrite/passes.h"
#include "ops/attention/attention.h"
#include "ops/core/epilogue.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/movement.h"

#define MAX_MERGING_VIEWS 8

static bool swaps_last_axes(const trace_node *node) {
  if (!rewrite_is(node, "Transpose")) return false;
  const movement_transpose_params *params = node->params;
  int rank = node->outputs[0]->tensor.rank;
  for (int axis = 0; axis < rank - 2; axis++) {
    if (params->order[axis] != axis) return false;
  }
  return rank >= 2 && params->order[rank - 1] == rank - 2;
}

// PyTorch transposes attention's keys with the heads folded into the batch, and unfolds them again.
void rewrite_reshape_chains(trace *t, trace_node *node) {
  if (!rewrite_is(node, "Reshape")) return;
  const trace_node *before = node->inputs[0]->producer;
  if (rewrite_is(before, "Reshape") && node->inputs[0]->readers == 1) {
    node->inputs[0] = before->inputs[0];
    return;
  }
  const trace_node *folding = swaps_last_axes(before) ? before->inputs[0]->producer : NULL;
  if (!rewrite_is(folding, "Reshape")) return;
  trace_value *x = folding->inputs[0];
  if (!rewrite_same_matrices(&x->tensor, &folding->outputs[0]->tensor) ||
      !rewrite_same_matrices(&node->inputs[0]->tensor, &node->outputs[0]->tensor)) {
    return;
  }
  const pipit_tensor *result = &node->outputs[0]->tensor;
  trace_value *swapped = trace_swap_last_axes(t, x);
  rewrite_replace(t, node->outputs[0], trace_reshape(t, swapped, result->rank, result->shape));
}

// An activation passes the views between it and a product, if the epilogue then takes it.
void rewrite_viewed_activation(trace *t, trace_node *node) {
  if (!elementwise_owns(node->op) || (node->input_count > 1 && !rewrite_is(node, "Clip"))) return;
  trace_node *first_view = NULL, *above = rewrite_sole(node->inputs[0], NULL);
  while (rewrite_is(above, "Reshape") || rewrite_is(above, "Transpose") ||
         rewrite_is(above, "Slice")) {
    first_view = above;
    above = rewrite_sole(above->inputs[0], NULL);
  }
  if (!first_view || !above || !(above->op->flags & OP_PRODUCT)) return;
  if (!op_same_shape(&node->inputs[0]->tensor, &node->outputs[0]->tensor)) return;
  const op_epilogue *epilogue = above->params;
  if (epilogue->activation) return;
  trace_value *product = first_view->inputs[0];
  trace_node moved = *node;
  moved.inputs = (trace_value *[]){product, NULL, NULL};
  for (int i = 1; i < node->input_count; i++) moved.inputs[i] = node->inputs[i];
  moved.outputs = &product;
  rewrite_into_product(t, &moved);
  if (epilogue->activation) rewrite_replace(t, node->outputs[0], node->inputs[0]);
}

// `value` with the leading axes of `like`, taken from before the views that merged them.
static trace_value *unmerged(trace *t, trace_value *value, const pipit_tensor *like, int depth) {
  const trace_node *node = depth > 0 ? value->producer : NULL;
  if (swaps_last_axes(node)) {
    return trace_swap_last_axes(t, unmerged(t, node->inputs[0], like, depth - 1));
  }
  if (rewrite_is(node, "Reshape") &&
      rewrite_same_matrices(&node->inputs[0]->tensor, &value->tensor)) {
    return unmerged(t, node->inputs[0], like, depth - 1);
  }
  pipit_tensor shape = *like;
  memcpy(shape.shape + shape.rank - 2, value->tensor.shape + value->tensor.rank - 2,
         2 * sizeof *shape.shape);
  return trace_reshape(t, value, shape.rank, shape.shape);
}

// Grouped-query attention repeats each head of its keys and values, and merges the new axis with
// the heads. If the queries get that axis instead, the repetition is a view.
void rewrite_repeated_heads(trace *t, trace_node *node) {
  if (!rewrite_is(node, "pipit.Attention")) return;
  const trace_value *v = node->inputs[ATTENTION_V], *repeated = v;
  while (rewrite_is(repeated->producer, "Reshape")) repeated = repeated->producer->inputs[0];
  if (!rewrite_is(repeated->producer, "Expand") || repeated->tensor.rank <= v->tensor.rank ||
      repeated->tensor.rank > ATTENTION_LEADING_AXES + 2 ||
      !rewrite_same_matrices(&repeated->tensor, &v->tensor)) {
    return;
  }
  trace_value *operands[ATTENTION_Y] = {0};
  t->share_results = true;  // every layer has the same mask
  for (int i = 0; i < OP_MIN(node->input_count, ATTENTION_Y); i++) {
    operands[i] = unmerged(t, node->inputs[i], &repeated->tensor, MAX_MERGING_VIEWS);
  }
  t->share_results = false;
  trace_value *y = trace_apply_one(t, "pipit.Attention", OP_NO_ATTRS, operands, ATTENTION_Y);
  if (t->status != PIPIT_OK) return;
  memcpy(y->producer->params, node->params, node->op->params_size);
  const pipit_tensor *result = &node->outputs[0]->tensor;
  rewrite_replace(t, node->outputs[0], trace_reshape(t, y, result->rank, result->shape));
}
