// A depthwise convolution takes in the 1x1 convolution before it.
#include "engine/trace/rewrite/passes.h"
#include "ops/conv/expanding.h"

// With more input channels, the 1x1 convolution is so much faster as a plain product that only
// the saved launch is a gain, which counts for a small one alone.
#define FEW_INPUTS 128
#define FEW_MULTIPLICATIONS (1 << 28)

static bool is_pointwise(const trace_node *node) {
  if (!node || node->inputs[OP_PRODUCT_RESIDUAL]) return false;
  const conv_params *params = node->params;
  return params->groups == 1 && conv_is_pointwise(&params->window);
}

void rewrite_expansion(trace *t, trace_node *node) {
  trace_value *result = node->outputs[0], **second = node->inputs;
  bool half = t->math == OP_MATH_FP16 || result->tensor.type == PIPIT_FLOAT16;
  if (!t->target.cuda || !half || t->vendor_first) return;
  if (!rewrite_is(node, "Conv") || second[OP_PRODUCT_RESIDUAL]) return;
  const trace_node *expansion = rewrite_sole(second[OP_PRODUCT_X], "Conv");
  if (!is_pointwise(expansion)) return;
  trace_value **first = expansion->inputs;
  const conv_params *params = node->params;
  const op_window *window = &params->window;
  int64_t channels = result->tensor.shape[1];
  if (params->groups != channels || second[OP_PRODUCT_X]->tensor.shape[1] != channels) return;
  if (!expanding_is_fast(&first[OP_PRODUCT_X]->tensor, channels, window)) return;
  int64_t inputs = first[OP_PRODUCT_X]->tensor.shape[1];
  int64_t multiplications = pipit_tensor_count(&first[OP_PRODUCT_X]->tensor) * channels;
  if (inputs > FEW_INPUTS && multiplications > FEW_MULTIPLICATIONS) return;

  const op_epilogue *before = expansion->params, *after = node->params;
  int64_t activations[] = {before->activation, after->activation};
  float coefficients[] = {before->alpha, before->beta, after->alpha, after->beta,
                          before->low,   before->high, after->low,   after->high};
  int64_t strides[] = {window->stride[1], window->stride[2]};
  int64_t pads[] = {window->pad_begin[1], window->pad_begin[2], window->pad_end[1],
                    window->pad_end[2]};
  op_attrs attrs = OP_ATTRS(OP_INTS("strides", 2, strides), OP_INTS("pads", 4, pads),
                            OP_INTS("activations", 2, activations),
                            {"coefficients", PIPIT_ATTRIBUTE_FLOATS, 8, coefficients});
  rewrite_replace(
      t, result,
      TRACE_WITH(t, "pipit.ExpandingConv", attrs, first[OP_PRODUCT_X], first[OP_PRODUCT_WEIGHTS],
                 first[OP_PRODUCT_BIAS], second[OP_PRODUCT_WEIGHTS], second[OP_PRODUCT_BIAS]));
}
