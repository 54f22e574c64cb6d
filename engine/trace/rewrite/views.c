// Moving views out of the way, where they would cost a copy or a kernel.
#include "engine/trace/rewrite/passes.h"
#include "ops/core/epilogue.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/movement.h"

bool rewrite_swaps_last_axes(const trace_node *node) {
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
    trace_value *original = node->inputs[0] = before->inputs[0];
    // If the two cancel, what follows can join what came before.
    if (rewrite_sole(original, "pipit.GroupNorm")) rewrite_replace(t, node->outputs[0], original);
    return;
  }
  const trace_node *folding = rewrite_swaps_last_axes(before) ? before->inputs[0]->producer : NULL;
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
