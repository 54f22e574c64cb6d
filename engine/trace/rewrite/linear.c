// On a GPU, products of few rows and those whose weights are to stay small become pipit.Linear,
// which also takes in a gate after them and a norm before them.
#include "ops/linear/linear.h"

#include "engine/trace/rewrite/packing.h"
#include "engine/trace/rewrite/passes.h"
#include "ops/norm/norm.h"
#include "ops/quantized/products.h"

// A decoder comes to its first attention within this many nodes.
#define DECODER_SEARCH 256

static bool has_blocks(const trace_node *node) { return rewrite_is(node, "pipit.BlockMatMul"); }

static int64_t row_count(const trace_node *product) {
  const pipit_tensor *x = &product->inputs[OP_PRODUCT_X]->tensor;
  return op_tensor_extent(x, 0, x->rank - 1);
}

static bool in_halves(const trace *t, const trace_node *product) {
  return t->math == OP_MATH_FP16 || product->outputs[0]->tensor.type == PIPIT_FLOAT16;
}

// A MatMul's weights in the 16 bits that the model has them in, or NULL to leave them to the
// planner. In fp16 that narrows them as it does for a MatMul of many rows, which then shares them.
// But it would make a second copy of weights that are also a table of embeddings.
static trace_value *stored_weights(trace *t, const trace_node *matmul) {
  trace_value *narrow = rewrite_unwidened(t, matmul->inputs[OP_PRODUCT_WEIGHTS]), *source = narrow;
  if (!narrow || !in_halves(t, matmul)) return narrow;
  while (source->producer && source->producer->op->view) source = source->producer->inputs[0];
  return source->readers > 1 ? narrow : NULL;
}

static bool is_decoder(const trace *t) {
  const trace_node *node = t->first;
  for (int i = 0; node && i < DECODER_SEARCH; i++, node = node->next) {
    if (rewrite_is(node, "pipit.CachedAttention")) return true;
  }
  return false;
}

static bool suits_linear(trace *t, const trace_node *node) {
  if (!t->target.cuda || (!has_blocks(node) && !rewrite_is(node, "MatMul"))) return false;
  const trace_value *weights = node->inputs[OP_PRODUCT_WEIGHTS];
  int64_t k = weights->tensor.shape[0], rows = row_count(node);
  if (!weights->constant || weights->tensor.rank != 2 || k % LINEAR_K_MULTIPLE != 0 ||
      pipit_tensor_count(&weights->tensor) == 0 ||
      OP_MAX(rows * k, weights->tensor.shape[1]) > 1 << 29) {
    return false;
  }
  if (has_blocks(node)) return packing_fits(node);
  if (t->vendor_first || op_is_limited(node->params)) return false;
  if (linear_rows_are_few(rows, k, false, &t->target)) return true;
  // MatMul is quicker, but a decoder's prompts would then have a copy of all weights in float32.
  return !in_halves(t, node) && is_decoder(t) && stored_weights(t, node);
}

// A pipit.Linear that computes `product`, times `up` if there is one.
static trace_value *linear_for(trace *t, const trace_node *product, const trace_node *up) {
  trace_value *const *in = product->inputs, *bias = in[OP_PRODUCT_BIAS];
  trace_value *inputs[LINEAR_INPUTS] = {in[OP_PRODUCT_X], in[OP_PRODUCT_WEIGHTS], bias,
                                        in[OP_PRODUCT_RESIDUAL]};
  const pipit_tensor *y = &product->outputs[0]->tensor;
  t->node_name = product->name;
  if (up && (bias || up->inputs[OP_PRODUCT_BIAS])) {
    inputs[OP_PRODUCT_BIAS] =
        trace_concat(t, 0, rewrite_bias_of(t, product), rewrite_bias_of(t, up));
  } else if (bias && !bias->constant && !in[OP_PRODUCT_RESIDUAL] &&
             !op_is_limited(product->params)) {
    // A single row's residual passes for a bias, but the kernel reads a bias ahead of its time.
    inputs[OP_PRODUCT_RESIDUAL] = trace_expand(t, bias, y->rank, y->shape);
    inputs[OP_PRODUCT_BIAS] = NULL;
  }
  if (up) inputs[LINEAR_UP] = up->inputs[OP_PRODUCT_WEIGHTS];
  if (has_blocks(product)) packing_apply(t, product, up, inputs);
  trace_value *result = trace_apply_one(
      t, "pipit.Linear",
      OP_ATTRS(OP_INT("gated", up != NULL), OP_INT("columns", y->shape[y->rank - 1])), inputs,
      LINEAR_INPUTS);
  if (t->status != PIPIT_OK) return result;
  trace_node *linear = result->producer;
  memcpy(linear->params, product->params, sizeof(op_epilogue));
  // As an operand of a new node, bfloat16 would be widened again.
  trace_value *stored = has_blocks(product) ? NULL : stored_weights(t, product);
  if (stored) linear->inputs[OP_PRODUCT_WEIGHTS] = stored;
  if (stored && up) linear->inputs[LINEAR_UP] = stored_weights(t, up);
  return result;
}

static pipit_type stored_type(trace *t, const trace_node *matmul) {
  const trace_value *stored = stored_weights(t, matmul);
  return stored ? stored->tensor.type : PIPIT_NO_TYPE;
}

static bool can_gate(trace *t, const trace_node *gate, const trace_node *up) {
  if (!gate || !up || !suits_linear(t, gate) || !suits_linear(t, up) || gate->op != up->op ||
      gate->inputs[OP_PRODUCT_X] != up->inputs[OP_PRODUCT_X] ||
      !op_same_shape(&gate->outputs[0]->tensor, &up->outputs[0]->tensor) ||
      gate->inputs[OP_PRODUCT_RESIDUAL] || up->inputs[OP_PRODUCT_RESIDUAL] ||
      ((const op_epilogue *)up->params)->activation || op_is_limited(up->params)) {
    return false;
  }
  const quantized_params *a = gate->params, *b = up->params;
  return has_blocks(gate) ? a->bits == b->bits && a->block_size == b->block_size
                          : stored_type(t, gate) == stored_type(t, up);
}

// activation(x a) * (x b)
void rewrite_gate(trace *t, trace_node *node) {
  for (int side = 0; rewrite_is(node, "Mul") && side < 2; side++) {
    const trace_node *gate = rewrite_sole(node->inputs[side], NULL);
    const trace_node *up = rewrite_sole(node->inputs[1 - side], NULL);
    if (!can_gate(t, gate, up)) continue;
    rewrite_replace(t, node->outputs[0], linear_for(t, gate, up));
    return;
  }
}

// A GPU has no kernel for pipit.BlockMatMul itself.
static trace_value *with_float_weights(trace *t, const trace_node *node) {
  trace_value *const *in = node->inputs;
  int block_size = ((const quantized_params *)node->params)->block_size;
  trace_value *weights = TRACE_WITH(
      t, "DequantizeLinear", OP_ATTRS(OP_INT("axis", 0), OP_INT("block_size", block_size)),
      in[OP_PRODUCT_WEIGHTS], in[QUANTIZED_SCALE], in[QUANTIZED_W_ZERO]);
  trace_value *y =
      TRACE(t, "MatMul", in[OP_PRODUCT_X], trace_cast(t, weights, in[OP_PRODUCT_X]->tensor.type),
            in[OP_PRODUCT_BIAS], in[OP_PRODUCT_RESIDUAL]);
  if (t->status == PIPIT_OK) memcpy(y->producer->params, node->params, sizeof(op_epilogue));
  return y;
}

void rewrite_linear(trace *t, trace_node *node) {
  if (suits_linear(t, node)) {
    rewrite_replace(t, node->outputs[0], linear_for(t, node, NULL));
  } else if (t->target.cuda && has_blocks(node)) {
    rewrite_replace(t, node->outputs[0], with_float_weights(t, node));
  }
}

// Every block works out the norm for itself, which is cheap only for few rows.
void rewrite_norm_into_linear(trace *t, trace_node *node) {
  if (!rewrite_is(node, "pipit.Linear")) return;
  const trace_node *norm = rewrite_sole(node->inputs[OP_PRODUCT_X], "pipit.RowNorm");
  if (!norm || norm->output_count > 1 || norm->inputs[NORM_RESIDUAL]) return;
  const norm_params *given = norm->params;
  const pipit_tensor *x = &norm->inputs[NORM_X]->tensor;
  int64_t k = x->shape[x->rank - 1];
  if (given->kind > NORM_RMS || given->first_axis != x->rank - 1 ||
      !linear_rows_are_few(row_count(node), k, true, &t->target)) {
    return;
  }
  linear_params *params = node->params;
  params->norm = given->kind == NORM_RMS ? LINEAR_RMS_NORM : LINEAR_LAYER_NORM;
  params->epsilon = given->epsilon;
  node->inputs[OP_PRODUCT_X] = norm->inputs[NORM_X];
  for (int i = NORM_SCALE; i <= NORM_BIAS; i++) {
    if (!norm->inputs[i]) continue;
    rewrite_set_input(node, i == NORM_SCALE ? LINEAR_NORM_SCALE : LINEAR_NORM_BIAS,
                      trace_reshape(t, norm->inputs[i], 1, &k));
  }
}
