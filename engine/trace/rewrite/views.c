// Shortening chains of views, where a Reshape on the way would need a copy that the end does not.
#include "engine/trace/rewrite/passes.h"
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
