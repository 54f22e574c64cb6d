// A LayerNorm between two MatMuls is shared out between them: see ops/gemm/norm_matmul.h. With few
// rows, the norm's launch costs far more than its work.
#include "engine/trace/rewrite/passes.h"
#include "ops/gemm/norm_matmul.h"
#include "ops/norm/norm.h"

// For each multiprocessor. Beyond this the products want their large tiles, which know nothing of
// norms.
#define MAX_ELEMENTS 2000

static bool is_layer(const trace_node *node) {
  if (!rewrite_is(node, "MatMul")) return false;
  const pipit_tensor *w = &node->inputs[OP_PRODUCT_WEIGHTS]->tensor;
  const pipit_tensor *y = &node->outputs[0]->tensor;
  return w->rank == 2 && w->shape[0] > 0 && w->shape[0] % 8 == 0 && w->shape[1] > 0 &&
         w->shape[1] % 8 == 0 && y->rank > 1 && y->rank < PIPIT_MAX_RANK &&
         !node->outputs[0]->is_output;
}

static bool is_constant(const trace_value *value) { return !value || value->constant; }

static bool can_fold(const trace *t, const trace_node *norm) {
  const norm_params *params = norm->params;
  const trace_value *x = norm->inputs[NORM_X];
  int64_t width = x->tensor.shape[x->tensor.rank - 1], count = pipit_tensor_count(&x->tensor);
  return params->kind == NORM_LAYER && params->first_axis == x->tensor.rank - 1 &&
         norm->output_count == 1 && !norm->outputs[NORM_Y]->is_output &&
         !norm->inputs[NORM_RESIDUAL] && is_constant(norm->inputs[NORM_SCALE]) &&
         is_constant(norm->inputs[NORM_BIAS]) && count > 0 &&
         count <= (int64_t)MAX_ELEMENTS * t->target.multiprocessors &&
         width % NORM_WIDTH_MULTIPLE == 0 && width <= NORM_MAX_WIDTH && !x->constant &&
         is_layer(x->producer) &&
         ((const op_epilogue *)x->producer->params)->activation <= OP_ACTIVATION_CLIP;
}

// Gives a layer's result to a pipit.NormMatMul of these inputs, and returns that one's last output.
static trace_value *replace_layer(trace *t, const trace_node *layer, trace_value *const *inputs,
                                  int input_count, op_attrs attrs, int output_count) {
  trace_value *outputs[2];
  t->node_name = layer->name;
  trace_apply(t, "pipit.NormMatMul", attrs, inputs, input_count, outputs, output_count);
  if (t->status != PIPIT_OK) return &t->failed;
  memcpy(outputs[0]->producer->params, layer->params, sizeof(op_epilogue));
  rewrite_replace(t, layer->outputs[0], outputs[0]);
  return outputs[output_count - 1];
}

// The norm's scale or bias in float32, or `neutral` for each column.
static trace_value *affine(trace *t, const trace_node *norm, int input, double neutral) {
  const pipit_tensor *x = &norm->inputs[NORM_X]->tensor;
  const int64_t *width = &x->shape[x->rank - 1];
  trace_value *given = norm->inputs[input];
  if (!given) return trace_expand(t, trace_scalar(t, PIPIT_FLOAT32, neutral), 1, width);
  return trace_cast(t, trace_reshape(t, given, 1, width), PIPIT_FLOAT32);
}

void rewrite_norm_between_layers(trace *t, trace_node *node) {
  bool half = t->math == OP_MATH_FP16 || node->outputs[0]->tensor.type == PIPIT_FLOAT16;
  if (!t->target.cuda || !half || t->vendor_first || !is_layer(node)) return;
  trace_value *const *in = node->inputs, *y = in[OP_PRODUCT_X];
  const trace_node *norm = y->producer;
  // A residual might be computed from the norm's result, which this node is about to make.
  if (!rewrite_is(norm, "pipit.RowNorm") || !can_fold(t, norm) ||
      !in[OP_PRODUCT_WEIGHTS]->constant || !is_constant(in[OP_PRODUCT_BIAS]) ||
      in[OP_PRODUCT_RESIDUAL]) {
    return;
  }
  trace_value *scale = affine(t, norm, NORM_SCALE, 1), *shift = affine(t, norm, NORM_BIAS, 0);
  double largest = rewrite_magnitudes(t, scale).largest;
  if (!rewrite_is_modest(largest)) return;
  // Only a scale of at most 1/2 joins the weights, so that they still fit fp16 once centred.
  float gain = (float)(2 * largest);
  op_attrs attrs = OP_ATTRS(OP_FLOAT("epsilon", ((const norm_params *)norm->params)->epsilon),
                            OP_FLOAT("gain", gain));
  trace_value *share = TRACE(t, "Div", scale, trace_scalar(t, PIPIT_FLOAT32, gain));

  // Columns that add up to zero take the mean out of each row that they multiply.
  trace_value *w = trace_cast(t, in[OP_PRODUCT_WEIGHTS], PIPIT_FLOAT32),
              *bias = in[OP_PRODUCT_BIAS];
  trace_value *scaled = TRACE(t, "Mul", trace_swap_last_axes(t, w), share);
  trace_value *mean = TRACE(t, "ReduceMean", scaled, trace_ints(t, 1, &(int64_t){1}));
  trace_value *centred = trace_swap_last_axes(t, TRACE(t, "Sub", scaled, mean));
  bias = TRACE(t, "MatMul", shift, w, bias ? trace_cast(t, bias, PIPIT_FLOAT32) : NULL);

  trace_value *x = norm->inputs[NORM_X];
  trace_value *moments =
      replace_layer(t, x->producer, x->producer->inputs, OP_PRODUCT_INPUTS, OP_NO_ATTRS, 2);
  bool shared = y->readers > 1;
  trace_value *inputs[] = {x, centred, bias, NULL, moments, scale, shift};
  trace_value *last = replace_layer(
      t, node, inputs, shared ? NORM_MATMUL_INPUTS : NORM_MATMUL_SCALE, attrs, 1 + shared);
  if (shared) rewrite_replace(t, y, last);
}
