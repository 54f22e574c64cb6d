// A Gather of a few of a product's rows comes before the product. So an ONNX decoder computes the
// logits of a prompt's last token alone.
#include "engine/trace/rewrite/passes.h"
#include "ops/movement/indexed.h"
#include "ops/quantized/products.h"

#define MAX_DEPTH 4

// Whether each row of the result needs only that row of input 0, and constants that all rows share.
static bool works_by_rows(const trace_node *node) {
  if (rewrite_is(node, "Cast")) return true;
  return (rewrite_is(node, "MatMul") || rewrite_is(node, "pipit.BlockMatMul")) &&
         node->inputs[OP_PRODUCT_WEIGHTS]->tensor.rank == 2 && !node->inputs[OP_PRODUCT_RESIDUAL];
}

// The rows of `value` that `gather` takes, if a product then has fewer to make. Else NULL.
static trace_value *made_of_few_rows(trace *t, const trace_node *gather, const trace_value *value,
                                     int depth) {
  const trace_node *node = rewrite_sole(value, NULL);
  if (depth == MAX_DEPTH || !works_by_rows(node)) return NULL;
  trace_value *inputs[QUANTIZED_INPUTS], *x = node->inputs[0];
  memcpy(inputs, node->inputs, (size_t)node->input_count * sizeof *inputs);
  pipit_tensor rows = gather->outputs[0]->tensor, taken = rows;
  rows.type = value->tensor.type;
  taken.type = x->tensor.type;
  taken.shape[taken.rank - 1] = x->tensor.shape[x->tensor.rank - 1];
  inputs[0] = rewrite_is(node, "Cast")
                  ? made_of_few_rows(t, gather, x, depth + 1)
                  : rewrite_repeat(t, gather, (trace_value *[]){x, gather->inputs[1]}, taken);
  return inputs[0] ? rewrite_repeat(t, node, inputs, rows) : NULL;
}

void rewrite_gathered_rows(trace *t, trace_node *node) {
  if (!rewrite_is(node, "pipit.Gather")) return;
  const pipit_tensor *all = &node->inputs[0]->tensor, *few = &node->outputs[0]->tensor;
  int axis = ((const movement_indexed_params *)node->params)->axis;
  if (axis == all->rank - 1 || pipit_tensor_count(few) >= pipit_tensor_count(all)) return;
  trace_value *rows = made_of_few_rows(t, node, node->inputs[0], 0);
  if (rows) rewrite_replace(t, node->outputs[0], rows);
}
