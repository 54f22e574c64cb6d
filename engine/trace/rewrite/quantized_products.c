// Products of dequantised operands become products of their levels, and take in the steps after
// them.
#include "engine/trace/rewrite/passes.h"
#include "ops/movement/movement.h"
#include "ops/quantized/levels.h"
#include "ops/quantized/products.h"
#include "ops/table.h"

// Weights as [K, N] for a MatMul, or as they are for a convolution.
typedef struct weights {
  trace_value *levels, *scale, *zero;  // the last two as [blocks, columns]
  int64_t block_size;                  // 0 if a column is one block
} weights;

// Views `values`, which broadcast to `whole`, as [blocks, columns]. NULL if they vary on another
// axis.
static trace_value *by_blocks(trace *t, trace_value *values, const pipit_tensor *whole,
                              int block_axis, int column_axis) {
  const pipit_tensor *given = &values->tensor;
  int64_t sizes[] = {1, 1}, lead = whole->rank - given->rank;
  for (int axis = 0; axis < given->rank; axis++) {
    if (given->shape[axis] == 1) continue;
    if (axis + lead != block_axis && axis + lead != column_axis) return NULL;
    sizes[axis + lead == column_axis] = given->shape[axis];
  }
  bool swapped = column_axis < block_axis;
  values = trace_reshape(t, values, 2, (int64_t[]){sizes[swapped], sizes[!swapped]});
  return trace_expand(
      t, swapped ? trace_swap_last_axes(t, values) : values, 2,
      (int64_t[]){block_axis < 0 ? 1 : whole->shape[block_axis], whole->shape[column_axis]});
}

static bool read_weights(trace *t, const trace_node *product, weights *w) {
  const trace_value *given = product->inputs[OP_PRODUCT_WEIGHTS];
  const trace_node *maker = given->producer;
  bool matmul = rewrite_is(product, "MatMul"), transposed = false;
  if (!given->constant || (matmul && given->tensor.rank != 2)) return false;
  // On the way there may be a Cast to float16, a Transpose, and a Slice that drops the last block's
  // padding.
  for (; matmul && maker; maker = maker->inputs[0]->producer) {
    const movement_slice_params *slice = maker->params;
    bool crops = rewrite_is(maker, "Slice") && !slice->starts[0] && !slice->starts[1] &&
                 slice->steps[0] == 1 && slice->steps[1] == 1;
    bool narrows = rewrite_is(maker, "Cast") && maker->outputs[0]->tensor.type == PIPIT_FLOAT16;
    if (!crops && !narrows && !rewrite_swaps_last_axes(maker)) break;
    transposed ^= rewrite_swaps_last_axes(maker);
  }
  if (!maker) return false;
  const pipit_tensor *matrix = &maker->outputs[0]->tensor;
  bool blocked = matmul && rewrite_is(maker, "Reshape");
  const trace_node *dequantize = blocked ? maker->inputs[0]->producer : maker;
  if (!rewrite_is(dequantize, "pipit.Dequantize")) return false;
  const pipit_tensor *whole = &dequantize->outputs[0]->tensor;
  if (!op_same_shape(whole, &dequantize->inputs[0]->tensor) || pipit_tensor_count(whole) == 0)
    return false;
  // Blocks are spelled [outer, blocks, levels, inner].
  int column_axis = !matmul || transposed ? 0 : whole->rank - 1;
  if (blocked && (whole->rank != 4 || whole->shape[3 - column_axis] != 1 ||
                  whole->shape[column_axis] != matrix->shape[!transposed])) {
    return false;
  }
  *w = (weights){
      dequantize->inputs[LEVELS_X],
      by_blocks(t, dequantize->inputs[LEVELS_SCALE], whole, blocked ? 1 : -1, column_axis),
      by_blocks(t, dequantize->inputs[LEVELS_ZERO], whole, blocked ? 1 : -1, column_axis),
      blocked ? whole->shape[2] : 0};
  if (!w->scale || !w->zero || !matmul) return w->scale && w->zero;
  w->levels = trace_reshape(t, w->levels, 2, matrix->shape);
  w->levels = trace_slice(t, transposed ? trace_swap_last_axes(t, w->levels) : w->levels, 0, 0,
                          given->tensor.shape[0]);
  return matrix->shape[!transposed] == given->tensor.shape[1];
}

static bool are_four_bits(const trace_value *levels) {
  const trace_node *maker = levels->producer;
  while (maker && (maker->op->view || (rewrite_is(maker, "Pad") && !maker->inputs[2])))
    maker = maker->inputs[0]->producer;
  return rewrite_is(maker, "pipit.Unpack");
}

static bool multiplies_levels(trace *t, const trace_node *x, const weights *w) {
  if (t->target.cuda || !rewrite_is_plain(x, "pipit.Dequantize") || w->block_size) return false;
  graph_magnitudes scales = rewrite_magnitudes(t, w->scale);
  return w->zero->tensor.type == w->levels->tensor.type && scales.smallest >= 0x1p-80 &&
         scales.largest <= 0x1p40 &&
         pipit_tensor_count(&w->levels->tensor) / w->scale->tensor.shape[1] <= QUANTIZED_MAX_K;
}

static void take_levels(trace *t, trace_node *node) {
  bool matmul = rewrite_is(node, "MatMul");
  weights w;
  if ((!matmul && !rewrite_is(node, "Conv")) || node->outputs[0]->constant ||
      !read_weights(t, node, &w))
    return;
  // A GPU multiplies many rows soonest with fp16 weights, which are only twice the size of these.
  if (t->target.cuda && !w.block_size && !are_four_bits(w.levels)) return;
  const trace_node *x = node->inputs[OP_PRODUCT_X]->producer;
  quantized_params *params = trace_alloc(t, 1, sizeof *params);
  trace_value *inputs[QUANTIZED_INPUTS] = {node->inputs[0], w.levels, node->inputs[2],
                                           node->inputs[3], w.zero,   w.scale};
  if (t->status != PIPIT_OK || pipit_tensor_count(&inputs[0]->tensor) > 1 << 29) return;
  *params = (quantized_params){.bits = 8};
  if (!matmul) params->conv = *(const conv_params *)node->params;
  const char *op = matmul ? "pipit.IntegerMatMul" : "pipit.IntegerConv";
  if (multiplies_levels(t, x, &w)) {
    const int64_t *columns = &w.scale->tensor.shape[1];
    inputs[OP_PRODUCT_X] = x->inputs[LEVELS_X];
    inputs[QUANTIZED_X_ZERO] = x->inputs[LEVELS_ZERO];
    inputs[QUANTIZED_W_ZERO] = trace_reshape(t, w.zero, 1, columns);
    inputs[QUANTIZED_SCALE] =
        TRACE(t, "Mul", trace_reshape(t, w.scale, 1, columns), x->inputs[LEVELS_SCALE]);
  } else if (matmul && w.block_size % 8 == 0 && w.levels->tensor.shape[0] <= 1 << 29) {
    op = "pipit.BlockMatMul";
    params->bits = are_four_bits(w.levels) ? 4 : 8;
    params->block_size = (int)(w.block_size ? w.block_size : w.levels->tensor.shape[0]);
  } else {
    return;
  }
  trace_node like = {op_find(op), params, .input_count = QUANTIZED_X_ZERO + 1,
                     .input_slots = QUANTIZED_INPUTS, .name = node->name};
  rewrite_replace(t, node->outputs[0], rewrite_repeat(t, &like, inputs, node->outputs[0]->tensor));
}

// With a scale of 1 the product gives floats, and the Mul after it can become its scale.
static void take_cast(trace *t, trace_node *node) {
  trace_node *product = rewrite_is(node, "Cast") ? rewrite_sole(node->inputs[0], NULL) : NULL;
  if (!product || !quantized_is_product(product->op) || product->inputs[QUANTIZED_SCALE]) return;
  const pipit_tensor *y = &node->outputs[0]->tensor;
  if (y->type != PIPIT_FLOAT32) return;
  const int64_t *columns = &y->shape[product->op->variant == QUANTIZED_CONV ? 1 : y->rank - 1];
  rewrite_set_input(product, QUANTIZED_SCALE,
                    trace_expand(t, trace_scalar(t, y->type, 1), 1, columns));
  rewrite_replace(t, node->outputs[0], node->inputs[0]);
}

void rewrite_quantized_products(trace *t) {
  rewrite_each(t, take_levels);
  rewrite_each(t, take_cast);
}

bool rewrite_scale_levels(trace_node *product, trace_value *scale) {
  const trace_value *own = product->inputs[QUANTIZED_SCALE];
  if (rewrite_is(own->producer, "Expand")) own = own->producer->inputs[0];
  if (product->op->variant == QUANTIZED_BLOCKS || product->inputs[OP_PRODUCT_BIAS] ||
      product->inputs[OP_PRODUCT_RESIDUAL] || !rewrite_equals(own, 1)) {
    return false;
  }
  product->inputs[QUANTIZED_SCALE] = scale;
  return true;
}

void rewrite_requantizing(trace *t, trace_node *node) {
  const trace_node *product =
      rewrite_is_plain(node, "pipit.Quantize") ? rewrite_sole(node->inputs[0], NULL) : NULL;
  if (!product || !quantized_is_product(product->op) || product->op->variant == QUANTIZED_BLOCKS)
    return;
  quantized_params *params = product->params;
  params->y_factor = (float)(1 / op_get_double(&node->inputs[LEVELS_SCALE]->tensor, 0));
  params->y_zero = (int)op_get_int(&node->inputs[LEVELS_ZERO]->tensor, 0);
  rewrite_replace(t, node->outputs[0], node->inputs[0]);
}
