// PyTorch exports an assignment to a slice as a ScatterND that lists every place in it.
#include "engine/trace/rewrite/passes.h"
#include "ops/movement/indexed.h"

enum { DATA, INDICES, UPDATES };

// Where the indices count through one range of one axis, the result is a Concat along that axis.
void rewrite_slice_assignment(trace *t, trace_node *node) {
  const movement_indexed_params *params = node->params;
  if (!rewrite_is(node, "pipit.ScatterND") || params->reduction != MOVEMENT_REPLACE) return;
  trace_value *data = node->inputs[DATA];
  int64_t count = pipit_tensor_count(&node->inputs[INDICES]->tensor);
  if (count == 0 || count > REWRITE_PEEK_BUDGET) return;
  // Exporters compute the list from a Range and an Expand for each axis.
  const pipit_tensor *list = trace_peek_within(t, node->inputs[INDICES], 8 * REWRITE_PEEK_BUDGET);
  if (!list) return;
  pipit_tensor part = data->tensor;
  int depth = params->depth, axis = 0;
  int64_t tuples = count / depth, whole = op_tensor_extent(&part, 0, depth);
  while (axis + 1 < depth && op_load_int(list->data, list->type, axis) == 0 &&
         op_load_int(list->data, list->type, count - depth + axis) == part.shape[axis] - 1) {
    axis++;
  }
  int64_t start = op_load_int(list->data, list->type, axis), size = part.shape[axis];
  if (whole == 0 || tuples % (whole / size) != 0) return;
  part.shape[axis] = tuples / (whole / size);
  if (start < 0 || start > size - part.shape[axis]) return;
  for (int64_t tuple = 0; tuple < tuples; tuple++) {
    for (int64_t i = depth - 1, rest = tuple; i >= 0; rest /= part.shape[i--]) {
      int64_t wanted = rest % part.shape[i] + (i == axis ? start : 0);
      if (op_load_int(list->data, list->type, tuple * depth + i) != wanted) return;
    }
  }
  rewrite_replace(
      t, node->outputs[0],
      TRACE_WITH(t, "Concat", OP_ATTRS(OP_INT("axis", axis)), trace_slice(t, data, axis, 0, start),
                 trace_reshape(t, node->inputs[UPDATES], part.rank, part.shape),
                 trace_slice(t, data, axis, start + part.shape[axis], size)));
}
