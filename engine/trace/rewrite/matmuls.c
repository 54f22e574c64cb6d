// Rearranging MatMuls, so that more joins them and fewer are left.
#include <string.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/conv/conv.h"
#include "ops/quantized/products.h"

// Parts of a joined result must start on 16 bytes, or their readers would copy them.
#define PART_MULTIPLE 8

static int64_t width_of(const trace_node *matmul) {
  return matmul->inputs[OP_PRODUCT_WEIGHTS]->tensor.shape[1];
}

// A MatMul that applies one matrix to every row, and adds at most a bias.
static bool is_linear_layer(const trace_node *node) {
  return rewrite_is(node, "MatMul") && node->inputs[OP_PRODUCT_WEIGHTS]->tensor.rank == 2 &&
         !node->inputs[OP_PRODUCT_RESIDUAL];
}

static trace_value *apply_like(trace *t, const trace_node *like, trace_value *x,
                               trace_value *weights, trace_value *bias) {
  trace_value *product = TRACE(t, "MatMul", x, weights, bias);
  if (t->status == PIPIT_OK) memcpy(product->producer->params, like->params, sizeof(op_epilogue));
  return product;
}

// A Gemm's rows are flattened before it and restored after it, which would hide it from what
// follows.
void rewrite_reshaped_matmul(trace *t, trace_node *node) {
  const trace_node *matmul =
      rewrite_is(node, "Reshape") ? rewrite_sole(node->inputs[0], NULL) : NULL;
  pipit_tensor rows = node->outputs[0]->tensor;
  if (!is_linear_layer(matmul) || rows.rank < 2) return;
  if (rows.shape[rows.rank - 1] != width_of(matmul)) return;
  // A lone key head gets an axis of its own, and its product would lose its siblings.
  int rank = matmul->outputs[0]->tensor.rank;
  if (rank > 2 && rows.rank == rank + 1 && rows.shape[rank - 1] == 1) return;
  trace_value *weights = matmul->inputs[OP_PRODUCT_WEIGHTS];
  rows.shape[rows.rank - 1] = weights->tensor.shape[0];
  t->share_results = true;  // so that siblings stay siblings
  trace_value *x = trace_reshape(t, matmul->inputs[OP_PRODUCT_X], rows.rank, rows.shape);
  t->share_results = false;
  t->node_name = matmul->name;
  rewrite_replace(t, node->outputs[0],
                  apply_like(t, matmul, x, weights, matmul->inputs[OP_PRODUCT_BIAS]));
}

// A vision transformer's first layer cuts a picture into patches that do not overlap. With so few
// channels it is slow as a convolution, and quick as a copy and a MatMul.
void rewrite_patch_convolution(trace *t, trace_node *node) {
  if (!t->target.cuda || !rewrite_is(node, "Conv") || node->inputs[OP_PRODUCT_RESIDUAL]) return;
  const conv_params *params = node->params;
  const op_window *window = &params->window;
  trace_value *x = node->inputs[OP_PRODUCT_X], *w = node->inputs[OP_PRODUCT_WEIGHTS];
  const int64_t *in = x->tensor.shape, *filter = w->tensor.shape;
  if (x->tensor.rank != 4 || params->groups != 1 || in[1] >= PART_MULTIPLE) return;
  int64_t patch = op_tensor_extent(&w->tensor, 1, 4);
  for (int axis = 1; axis < OP_WINDOW_AXES; axis++) {
    if (window->kernel[axis] < PART_MULTIPLE || window->stride[axis] != window->kernel[axis] ||
        window->dilation[axis] != 1 || window->pad_begin[axis] != 0 ||
        window->output[axis] * window->kernel[axis] != window->input[axis]) {
      return;
    }
  }
  int64_t rows = window->output[1], columns = window->output[2];
  x = trace_reshape(t, x, 6, (int64_t[]){in[0], in[1], rows, filter[2], columns, filter[3]});
  x = trace_transpose(t, x, (int64_t[]){0, 2, 4, 1, 3, 5});
  x = trace_reshape(t, x, 4, (int64_t[]){in[0], rows, columns, patch});
  w = trace_swap_last_axes(t, trace_reshape(t, w, 2, (int64_t[]){filter[0], patch}));
  trace_value *y = apply_like(t, node, x, w, node->inputs[OP_PRODUCT_BIAS]);
  rewrite_replace(t, node->outputs[0], trace_transpose(t, y, (int64_t[]){0, 3, 1, 2}));
}

static bool can_join(const trace *t, const trace_node *node) {
  bool blocks =
      t->target.cuda && rewrite_is(node, "pipit.BlockMatMul") && !node->inputs[OP_PRODUCT_RESIDUAL];
  if (!blocks && !is_linear_layer(node)) return false;
  if (!node->inputs[OP_PRODUCT_WEIGHTS]->constant) return false;
  for (int i = OP_PRODUCT_BIAS; i < node->input_count; i++) {
    if (node->inputs[i] && !node->inputs[i]->constant) return false;
  }
  const trace_value *result = node->outputs[0];
  return width_of(node) % PART_MULTIPLE == 0 && result->producer == node && result->readers > 0 &&
         !result->is_output;
}

static bool are_alike(const trace_node *a, const trace_node *b) {
  if (a->op != b->op || memcmp(a->params, b->params, a->op->params_size)) return false;
  return rewrite_is(a, "MatMul") ||
         (a->inputs[OP_PRODUCT_WEIGHTS]->tensor.type ==
              b->inputs[OP_PRODUCT_WEIGHTS]->tensor.type &&
          a->inputs[QUANTIZED_W_ZERO]->tensor.type == b->inputs[QUANTIZED_W_ZERO]->tensor.type);
}

// Layers that read one input, such as attention's Q, K and V, become one with a wider result.
void rewrite_sibling_matmuls(trace *t, trace_node *node) {
  if (!can_join(t, node)) return;
  trace_value *x = node->inputs[OP_PRODUCT_X];
  trace_node *siblings[TRACE_USER_LIMIT], *user = x->users;
  int count = 0;
  for (int i = 0; user && i < TRACE_USER_LIMIT; i++, user = user->next_user) {
    if (can_join(t, user) && are_alike(user, node)) siblings[count++] = user;
  }
  if (count < 2) return;

  trace_value *inputs[QUANTIZED_INPUTS] = {x}, *parts[TRACE_USER_LIMIT];
  for (int input = OP_PRODUCT_WEIGHTS; input < node->input_slots; input++) {
    if (input != OP_PRODUCT_BIAS && !node->inputs[input]) continue;
    for (int i = 0; i < count; i++) {
      parts[i] =
          input == OP_PRODUCT_BIAS ? rewrite_bias_of(t, siblings[i]) : siblings[i]->inputs[input];
    }
    inputs[input] = trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", -1)), parts, count);
  }
  trace_node like = *node;
  like.input_count = OP_MAX(node->input_count, OP_PRODUCT_BIAS + 1);
  pipit_tensor result = node->outputs[0]->tensor;
  result.shape[result.rank - 1] = inputs[OP_PRODUCT_WEIGHTS]->tensor.shape[1];
  trace_value *joined = rewrite_repeat(t, &like, inputs, result);
  int64_t start = 0;
  for (int i = 0; i < count; start += width_of(siblings[i++])) {
    trace_value *part = trace_slice(t, joined, -1, start, start + width_of(siblings[i]));
    rewrite_replace(t, siblings[i]->outputs[0], part);
  }
}

trace_value *rewrite_bias_of(trace *t, const trace_node *matmul) {
  if (matmul->inputs[OP_PRODUCT_BIAS]) return matmul->inputs[OP_PRODUCT_BIAS];
  // +0 would turn a -0 into +0.
  trace_value *neutral = trace_scalar(t, matmul->outputs[0]->tensor.type, -0.0);
  return trace_expand(t, neutral, 1, &(int64_t){width_of(matmul)});
}
