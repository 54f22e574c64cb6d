// A constant Pad joins the window that slides over it, as TensorFlow's exports need.
#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/conv/conv.h"
#include "ops/movement/movement.h"
#include "ops/pool/pool.h"

enum { PAD_CONSTANT = 2 };  // input

// It may still be NaN.
static bool is_never_negative(const trace_value *value) {
  const trace_node *node = value->producer;
  if (rewrite_is(node, "Transpose")) node = node->inputs[0]->producer;
  double low = -1, high = 0;
  return rewrite_is(node, "Relu") ||
         (rewrite_is(node, "Clip") && rewrite_number(node->inputs[1], &low) && low >= 0 &&
          (!node->inputs[2] || (rewrite_number(node->inputs[2], &high) && high >= 0)));
}

static bool always_meets_input(const op_window *window) {
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    int last = (window->output[axis] - 1) * window->stride[axis] - window->pad_begin[axis];
    if (window->dilation[axis] > 1 || window->pad_begin[axis] >= window->kernel[axis] ||
        last >= window->input[axis]) {
      return false;
    }
  }
  return true;
}

static bool has_padding(const op_window *window) {
  int any = 0;
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++)
    any |= window->pad_begin[axis] | window->pad_end[axis];
  return any != 0;
}

// Whether `node` gives the same with the `wider` window over x, as over x padded with `fill`.
static bool is_exact(trace *t, const trace_node *node, const trace_value *x, double fill,
                     const op_window *wider) {
  // Kernels may skip their own padding, where an infinite weight would have made NaN.
  if (rewrite_is(node, "Conv")) {
    return fill == 0 && rewrite_magnitudes(t, node->inputs[OP_PRODUCT_WEIGHTS]).largest < INFINITY;
  }
  const pool_params *pool = node->params;
  if (pool->kind == POOL_AVERAGE) {
    return fill == 0 && (pool->counts_padding || !has_padding(&pool->window));
  }
  return node->output_count == 1 &&
         (fill == -INFINITY || (fill == 0 && is_never_negative(x) && always_meets_input(wider)));
}

void rewrite_padding(trace *t, trace_node *node) {
  bool pools = rewrite_is(node, "AveragePool") || rewrite_is(node, "MaxPool");
  if (!pools && !rewrite_is(node, "Conv")) return;
  const trace_node *pad = node->inputs[0]->producer;
  const int *turned = NULL;
  if (rewrite_is(pad, "Transpose")) {
    turned = ((const movement_transpose_params *)pad->params)->order;
    pad = pad->inputs[0]->producer;
  }
  if (!rewrite_is(pad, "Pad") || pad->inputs[0]->constant) return;
  const movement_pad_params *amounts = pad->params;
  double fill = 0;
  if (amounts->mode != MOVEMENT_PAD_CONSTANT) return;
  if (pad->inputs[PAD_CONSTANT] && !rewrite_number(pad->inputs[PAD_CONSTANT], &fill)) return;

  trace_value *x = pad->inputs[0];
  op_window *window =
      pools ? &((pool_params *)node->params)->window : &((conv_params *)node->params)->window;
  op_window wider = *window;
  int64_t order[PIPIT_MAX_RANK];
  for (int axis = 0; axis < x->tensor.rank; axis++) {
    order[axis] = turned ? turned[axis] : axis;
    int64_t before = amounts->before[order[axis]], after = amounts->after[order[axis]];
    if (before == 0 && after == 0) continue;
    if (axis < 2 || before < 0 || after < 0) return;
    int own = OP_WINDOW_AXES - x->tensor.rank + axis;
    wider.input[own] -= (int)(before + after);
    wider.pad_begin[own] += (int)before;
    wider.pad_end[own] += (int)after;
  }
  if (!is_exact(t, node, x, fill, &wider)) return;
  *window = wider;
  if (pools) ((pool_params *)node->params)->counts_padding = true;
  node->inputs[0] = turned ? trace_transpose(t, x, order) : x;
}
