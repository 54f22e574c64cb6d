// On the CPU, a MatMul takes float16 and bfloat16 weights as they are stored, and widens them as it
// goes. They then take half the memory, and a product of few rows takes half the time. So it is
// with the scales and zero points of quantised blocks.
#include "engine/trace/rewrite/passes.h"
#include "ops/core/epilogue.h"
#include "ops/evaluate.h"
#include "ops/quantized/products.h"

#define MAX_DEPTH 4  // of the views and Concats between a Cast and its MatMul

// The same elements before they were widened to float32, or NULL.
static trace_value *unwidened(trace *t, const trace_value *value, int depth) {
  const trace_node *node = value->producer;
  if (rewrite_is(node, "Cast")) {
    pipit_type type = node->inputs[0]->tensor.type;
    return type == PIPIT_FLOAT16 || type == PIPIT_BFLOAT16 ? node->inputs[0] : NULL;
  }
  if (!node || depth == MAX_DEPTH || node->input_count > TRACE_USER_LIMIT) return NULL;
  if (!node->op->view && !op_is_concat(node->op)) return NULL;
  trace_value *inputs[TRACE_USER_LIMIT] = {NULL};
  pipit_tensor narrow = value->tensor;
  for (int i = 0; i < (node->op->view ? 1 : node->input_count); i++) {
    inputs[i] = unwidened(t, node->inputs[i], depth + 1);
    if (!inputs[i] || inputs[i]->tensor.type != inputs[0]->tensor.type) return NULL;
    narrow.type = inputs[i]->tensor.type;
  }
  return rewrite_repeat(t, node, inputs, narrow);
}

trace_value *rewrite_unwidened(trace *t, const trace_value *value) {
  return unwidened(t, value, 0);
}

void rewrite_narrow_weights(trace *t, trace_node *node) {
  if (t->target.cuda) return;
  for (int i = QUANTIZED_W_ZERO; i <= QUANTIZED_SCALE && rewrite_is(node, "pipit.BlockMatMul");
       i++) {
    trace_value *narrow = rewrite_unwidened(t, node->inputs[i]);
    if (narrow && narrow->tensor.type == PIPIT_FLOAT16) node->inputs[i] = narrow;
  }
  if (!rewrite_is(node, "MatMul")) return;
  const trace_value *weights = node->inputs[OP_PRODUCT_WEIGHTS];
  if (!weights->constant || weights->tensor.rank != 2) return;
  trace_value *narrow = rewrite_unwidened(t, weights);
  if (narrow) node->inputs[OP_PRODUCT_WEIGHTS] = narrow;
}
