// Folding a constant scale into a product's weights and bias, where their type can hold the result.
#include <float.h>
#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/core/element.h"
#include "ops/core/epilogue.h"

// The least sizes that keep all their bits. A float's last ones must fit a second TF32 value.
#define HALF_MIN 0x1p-14
#define FLOAT_MIN 0x1p-112
// Trained weights come arbitrarily near zero, so any scale below 1 makes a few of them subnormal.
// No normal weight may end up below this share of the least size.
#define SUBNORMAL_SHARE 0x1p-8
// Terms that cancel in a sum could overflow fp32 if they were scaled up much further.
#define LARGEST_FLOAT_SCALE 0x1p12
// As many scales in a row as may join one product.
#define MAX_SCALES 8

typedef struct interval {
  double low, high;
} interval;

// Multiplies `factor` by the sizes of `scale`, or divides it. False if one is 0 or not finite.
static bool include(trace *t, trace_value *scale, bool divides, interval *factor) {
  const pipit_tensor *known = trace_peek_within(t, rewrite_unarranged(scale), REWRITE_PEEK_BUDGET);
  if (!known || pipit_tensor_count(known) > REWRITE_PEEK_BUDGET) return false;
  interval own = {INFINITY, 0};
  for (int64_t i = 0, count = pipit_tensor_count(known); i < count; i++) {
    double size = fabs(op_load_double(known->data, known->type, i));
    if (!isnormal(size)) return false;
    own = (interval){OP_MIN(own.low, size), OP_MAX(own.high, size)};
  }
  factor->low *= divides ? 1 / own.high : own.low;
  factor->high *= divides ? 1 / own.low : own.high;
  return true;
}

static bool can_fold(trace *t, const trace_node *product, trace_value *scale, bool divides) {
  trace_value *weights = product->inputs[OP_PRODUCT_WEIGHTS];
  trace_value *bias = product->inputs[OP_PRODUCT_BIAS];
  bool declared_half = weights->tensor.type == PIPIT_FLOAT16;
  bool half = declared_half || (t->target.cuda && t->math == OP_MATH_FP16);
  double least = half ? HALF_MIN : FLOAT_MIN, most = half ? OP_HALF_MAX : FLT_MAX;
  interval factor = {1, 1};
  if (!include(t, scale, divides, &factor)) return false;
  // A BatchNormalization's scale is fp32, and is about to be cast.
  if (scale->tensor.type != weights->tensor.type && (factor.low < least || factor.high > most)) {
    return false;
  }
  if (bias && rewrite_magnitudes(t, bias).largest * factor.high > most) return false;

  // Weights that are scaled already are judged by the whole factor, so no loss adds up.
  for (int count = 1; !weights->tensor.data; count++) {
    const trace_node *earlier = weights->producer;
    if (!rewrite_is(earlier, "Mul") && !rewrite_is(earlier, "Div")) break;
    if (count == MAX_SCALES) return false;
    if (!include(t, earlier->inputs[1], rewrite_is(earlier, "Div"), &factor)) return false;
    weights = earlier->inputs[0];
  }
  graph_magnitudes sizes = rewrite_magnitudes(t, weights);
  if (sizes.largest * factor.high > most) return false;
  if (!half && factor.high > LARGEST_FLOAT_SCALE) return false;
  // Weights that are rounded to fp16 in any case lose less if they grow first.
  if (half && !declared_half && factor.low >= 1) return true;
  return sizes.largest * factor.low >= least &&
         fmax(sizes.smallest, least) * factor.low >= least * SUBNORMAL_SHARE;
}

bool rewrite_fold_scale(trace *t, trace_node *product, trace_value *scale, bool divides) {
  trace_value *weights = product->inputs[OP_PRODUCT_WEIGHTS];
  trace_value *bias = product->inputs[OP_PRODUCT_BIAS];
  if (OP_TYPE_IN(weights->tensor.type, OP_BYTES))
    return !divides && rewrite_scale_levels(product, scale);
  if (!scale->constant || !weights->constant || (bias && !bias->constant)) return false;
  // A transposed convolution's groups split its channels over two axes of the weights.
  int64_t channels = product->outputs[0]->tensor.shape[1];
  bool transposed = rewrite_is(product, "ConvTranspose");
  if (transposed && weights->tensor.shape[1] != channels) return false;
  if (product->inputs[OP_PRODUCT_RESIDUAL] || !can_fold(t, product, scale, divides)) return false;
  scale = trace_cast(t, scale, weights->tensor.type);
  int64_t shape[PIPIT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  int rank = weights->tensor.rank;
  shape[rewrite_is(product, "MatMul") ? rank - 1 : transposed] = scale->tensor.shape[0];
  const char *op = divides ? "Div" : "Mul";
  rewrite_set_input(product, OP_PRODUCT_WEIGHTS,
                    TRACE(t, op, weights, trace_reshape(t, scale, rank, shape)));
  if (bias) rewrite_set_input(product, OP_PRODUCT_BIAS, TRACE(t, op, bias, scale));
  return true;
}
