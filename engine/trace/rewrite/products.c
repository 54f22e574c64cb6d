// Moving what follows a MatMul or a convolution into its weights, its bias or its epilogue. A
// GroupNorm has the same three.
#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/core/epilogue.h"
#include "ops/elementwise/elementwise.h"

// Two biases are added to each other first only up to this size. Larger ones may overflow, or be
// there to round the sum, as in (x + 2^23) - 2^23.
#define LARGEST_JOINED_BIAS 0x1p10

// The product that makes `value`, if it can still take on more and the result keeps its shape.
static trace_node *open_product(const trace_value *value, const trace_value *result) {
  trace_node *product = rewrite_sole(value, NULL);
  if (!product || !(product->op->flags & OP_PRODUCT || rewrite_is(product, "pipit.GroupNorm")))
    return NULL;
  const op_epilogue *epilogue = product->params;
  return !epilogue->activation && op_same_shape(&value->tensor, &result->tensor) ? product : NULL;
}

// `value` as one number for each of the product's channels, or NULL if it varies otherwise.
static trace_value *per_channel(trace *t, const trace_node *product, trace_value *value) {
  const pipit_tensor *result = &product->outputs[0]->tensor, *tensor = &value->tensor;
  bool matmul = strstr(product->op->signature.name, "MatMul");
  if (matmul && product->inputs[OP_PRODUCT_WEIGHTS]->tensor.rank < 2) return NULL;
  int channel_axis = matmul ? result->rank - 1 : 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->shape[axis] != 1 && axis + result->rank - tensor->rank != channel_axis) return NULL;
  }
  trace_value *flat = trace_reshape(t, value, 1, &(int64_t){pipit_tensor_count(tensor)});
  return trace_expand(t, flat, 1, &result->shape[channel_axis]);
}

static bool is_small_bias(trace *t, trace_value *bias) {
  return rewrite_magnitudes(t, bias).largest <= LARGEST_JOINED_BIAS;
}

// The residual is added last, so nothing can be added after it.
static bool take_addend(trace *t, trace_node *product, trace_value *addend) {
  if (product->inputs[OP_PRODUCT_RESIDUAL]) return false;
  trace_value *bias = product->inputs[OP_PRODUCT_BIAS];
  // A kernel may add the bias to the residual first, too.
  if (bias && !is_small_bias(t, bias)) return false;
  trace_value *channels = per_channel(t, product, addend);
  if (channels && (!bias || is_small_bias(t, addend))) {
    rewrite_set_input(product, OP_PRODUCT_BIAS, bias ? TRACE(t, "Add", bias, channels) : channels);
  } else {
    if (rewrite_splits_into_phases(t, product)) return false;
    const pipit_tensor *result = &product->outputs[0]->tensor;
    rewrite_set_input(product, OP_PRODUCT_RESIDUAL,
                      trace_expand(t, addend, result->rank, result->shape));
  }
  return true;
}

static bool take_scale(trace *t, trace_node *product, trace_value *scale, bool divides) {
  trace_value *channels = per_channel(t, product, scale);
  return channels && rewrite_fold_scale(t, product, channels, divides);
}

// A BatchNormalization's scale and shift, which are fp32 in an fp16 model too.
static bool take_affine(trace *t, trace_node *product, trace_value *scale, trace_value *shift) {
  pipit_type type = product->outputs[0]->tensor.type;
  bool any_size = shift->tensor.type == type && !rewrite_splits_into_phases(t, product);
  if (!any_size && !is_small_bias(t, shift)) return false;
  // Once the scale is in, the shift must follow it.
  trace_value *bias = product->inputs[OP_PRODUCT_BIAS];
  double scaled =
      bias ? rewrite_magnitudes(t, bias).largest * rewrite_magnitudes(t, scale).largest : 0;
  if (!(scaled <= LARGEST_JOINED_BIAS / 2)) return false;
  return take_scale(t, product, scale, false) &&
         take_addend(t, product, trace_cast(t, shift, type));
}

static bool set_activation(op_epilogue *epilogue, op_activation kind, float alpha, float beta) {
  *epilogue = (op_epilogue){kind, alpha, beta, epilogue->low, epilogue->high};
  return true;
}

static bool clip_bounds(const trace_node *clip, op_epilogue *epilogue) {
  double low = -INFINITY, high = INFINITY;
  if (clip->inputs[1] && !rewrite_number(clip->inputs[1], &low)) return false;
  if (clip->inputs[2] && !rewrite_number(clip->inputs[2], &high)) return false;
  if (isnan(low) || isnan(high)) return false;  // Clip ignores it, and a GPU's epilogue would not
  return set_activation(epilogue, OP_ACTIVATION_CLIP, (float)low, (float)high);
}

static bool take_activation(trace_node *product, const trace_node *node) {
  op_epilogue *epilogue = product->params;
  float alpha = ((const elementwise_params *)node->params)->alpha;
  switch (node->op->variant) {
    case ELEMENTWISE_CLIP: return clip_bounds(node, epilogue);
    case ELEMENTWISE_RELU: return set_activation(epilogue, OP_ACTIVATION_CLIP, 0, INFINITY);
    case ELEMENTWISE_LEAKY_RELU: return set_activation(epilogue, OP_ACTIVATION_LEAKY, alpha, 0);
    case ELEMENTWISE_SIGMOID: epilogue->activation = OP_ACTIVATION_SIGMOID; break;
    case ELEMENTWISE_SWISH: epilogue->activation = alpha == 1 ? OP_ACTIVATION_SWISH : 0; break;
    case ELEMENTWISE_HARD_SWISH: epilogue->activation = OP_ACTIVATION_HARD_SWISH; break;
    case ELEMENTWISE_TANH: epilogue->activation = OP_ACTIVATION_TANH; break;
    case ELEMENTWISE_GELU: epilogue->activation = OP_ACTIVATION_GELU; break;
    case ELEMENTWISE_GELU_TANH: epilogue->activation = OP_ACTIVATION_GELU_TANH; break;
    default: break;
  }
  return epilogue->activation != OP_ACTIVATION_NONE;
}

// `side` is the input of `node` that the product makes.
static bool take(trace *t, trace_node *product, const trace_node *node, int side) {
  trace_value *other = node->input_count > 1 ? node->inputs[1 - side] : NULL;
  if (!other) return side == 0 && take_activation(product, node);
  switch (node->op->variant) {
    case ELEMENTWISE_ADD: return take_addend(t, product, other);
    case ELEMENTWISE_MUL: return take_scale(t, product, other, false);
    case ELEMENTWISE_MUL_ADD: return take_affine(t, product, other, node->inputs[2]);
    case ELEMENTWISE_SUB:
      return side == 0 && other->constant && take_addend(t, product, TRACE(t, "Neg", other));
    case ELEMENTWISE_DIV: return side == 0 && take_scale(t, product, other, true);
    default: return side == 0 && take_activation(product, node);
  }
}

// A Clip in a GPU's epilogue makes room for a residual or another activation, by becoming the
// limits. Two Clips are one.
static bool take_after_clip(trace *t, const trace_node *node, int side) {
  trace_node *product = rewrite_sole(node->inputs[side], NULL);
  if (!t->target.cuda || (!rewrite_is(product, "Conv") && !rewrite_is(product, "MatMul")) ||
      !op_same_shape(&node->inputs[side]->tensor, &node->outputs[0]->tensor)) {
    return false;
  }
  op_epilogue *epilogue = product->params, clip = *epilogue;
  if (clip.activation != OP_ACTIVATION_CLIP || !(clip.alpha < clip.beta)) return false;
  bool has_room = !op_is_limited(&clip) && !product->inputs[OP_PRODUCT_RESIDUAL];
  *epilogue = (op_epilogue){.low = clip.alpha, .high = clip.beta};
  if (rewrite_is(node, "Add")) {
    trace_value *other = node->inputs[1 - side];
    if (has_room && op_same_shape(&other->tensor, &node->outputs[0]->tensor)) {
      rewrite_set_input(product, OP_PRODUCT_RESIDUAL, other);
      return true;
    }
  } else if (side == 0 && take_activation(product, node)) {
    if (epilogue->activation == OP_ACTIVATION_CLIP) {
      *epilogue =
          (op_epilogue){OP_ACTIVATION_CLIP, op_clip(clip.alpha, epilogue->alpha, epilogue->beta),
                        op_clip(clip.beta, epilogue->alpha, epilogue->beta), clip.low, clip.high};
      return true;
    }
    if (has_room) return true;
  }
  *epilogue = clip;
  return false;
}

void rewrite_into_product(trace *t, trace_node *node) {
  if (!elementwise_owns(node->op)) return;
  for (int side = 0; side < OP_MIN(node->input_count, 2); side++) {
    trace_node *product = open_product(node->inputs[side], node->outputs[0]);
    if (product ? take(t, product, node, side) : take_after_clip(t, node, side)) {
      rewrite_replace(t, node->outputs[0], node->inputs[side]);
      return;
    }
  }
}
