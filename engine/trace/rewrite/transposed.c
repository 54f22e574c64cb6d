// ConvTranspose as ordinary convolutions, which have the fast kernels on a GPU.
//
// With stride s, every s-th output along an axis is made by the same taps. Each such phase is a
// Conv of stride 1. Phases whose windows agree share one Conv, as its filters, and a last copy
// interleaves them. No weights are filled out with zeros, which would spread a NaN.
#include "engine/trace/rewrite/passes.h"
#include "ops/conv/conv.h"

#define MAX_CONVS 64
#define MAX_SPAN 8192  // of a stride or a kernel
// The plain kernel does this many in the time that one more launch takes.
#define MULTIPLICATIONS_A_LAUNCH (1 << 18)

// Neighbouring phases along one axis. Their Conv has `taps` taps, and starts at input `first`.
typedef struct phase_run {
  int phase, count, taps, first;
} phase_run;

typedef struct phased_axis {
  int index;  // in the window
  int shift;  // output i is phase (i + shift) % stride of position (i + shift) / stride
  int positions, dilation, tap_step;
  int run_count;
  phase_run runs[MAX_CONVS];
} phased_axis;

// The kernel's tap that meets the earliest input in this phase, or a negative number.
static int last_tap(const op_window *window, const phased_axis *axis, int phase) {
  int i = axis->index, tap = window->kernel[i] - 1;
  int64_t reach = phase - axis->shift + window->pad_begin[i];
  while (tap >= 0 && (reach - (int64_t)tap * window->dilation[i]) % window->stride[i] != 0) tap--;
  return tap;
}

// It has more than MAX_CONVS runs only in its count.
static phased_axis divide_axis(const op_window *window, int index, int shift, bool joins) {
  int stride = window->stride[index], divisor = stride;
  while (stride % divisor || window->dilation[index] % divisor) divisor--;
  phased_axis axis = {index, shift, OP_CEIL_DIV(window->output[index] + shift, stride),
                      window->dilation[index] / divisor, stride / divisor};
  for (int phase = 0; phase < stride && axis.run_count <= MAX_CONVS; phase++) {
    int tap = last_tap(window, &axis, phase);
    phase_run run = {phase, 1}, *before = &axis.runs[OP_MAX(axis.run_count - 1, 0)];
    if (tap >= 0) {
      run.taps = tap / axis.tap_step + 1;
      run.first =
          (phase - shift + window->pad_begin[index] - tap * window->dilation[index]) / stride;
    }
    if (joins && phase > 0 && before->taps == run.taps && before->first == run.first) {
      before->count++;
    } else if (axis.run_count++ < MAX_CONVS) {
      axis.runs[axis.run_count - 1] = run;
    }
  }
  return axis;
}

// Returns the number of convolutions. Their filters must follow each other in the order of their
// phases, so phases join only while all later axes are whole.
static int divide(const conv_params *params, int count, phased_axis *axes) {
  const op_window *window = &params->window;
  int convs = 1;
  for (int i = count - 1, index = OP_WINDOW_AXES - 1; i >= 0; i--, index--) {
    if (OP_MAX(window->stride[index], window->kernel[index]) > MAX_SPAN) return INT32_MAX;
    bool joins = convs == 1 && params->groups == 1;
    axes[i] = divide_axis(window, index, 0, joins);
    phased_axis shifted =
        divide_axis(window, index, window->pad_begin[index] % window->stride[index], joins);
    if (shifted.run_count < axes[i].run_count) axes[i] = shifted;
    convs *= axes[i].run_count;
  }
  return convs;
}

// Gives the axis `place` of the weights two in its stead: the run's phases, and their taps.
static trace_value *pick_taps(trace *t, trace_value *w, int place, const op_window *window,
                              const phased_axis *axis, const phase_run *run) {
  int64_t shape[] = {run->count, OP_MAX(run->taps, 1)};
  pipit_tensor picks = op_tensor(PIPIT_INT64, 2, shape);
  int64_t *pick = picks.data = trace_alloc(t, (size_t)(shape[0] * shape[1]), sizeof *pick);
  if (!pick) return w;
  for (int i = 0; i < run->count; i++) {
    int tap = last_tap(window, axis, run->phase + i);
    for (int j = 0; j < run->taps; j++) *pick++ = tap - j * axis->tap_step;
  }
  return TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", place)), w, trace_constant(t, &picks));
}

// From [channels, a group's filters, ...] to Conv's [filters, a group's channels, ...].
static trace_value *swap_roles(trace *t, trace_value *w, int groups) {
  pipit_tensor given = w->tensor;
  int64_t shape[] = {groups, given.shape[0] / groups, given.shape[1],
                     op_tensor_extent(&given, 2, given.rank)};
  w = trace_transpose(t, trace_reshape(t, w, 4, shape), (int64_t[]){0, 2, 1, 3});
  given.shape[0] = groups * shape[2];
  given.shape[1] = shape[1];
  return trace_reshape(t, w, given.rank, given.shape);
}

// The Conv with the given number, or NULL in a corner that the plain kernel had better take.
static trace_value *convolve(trace *t, const trace_node *node, trace_value *w,
                             const phased_axis *axes, int number) {
  const conv_params *params = node->params;
  trace_value *x = node->inputs[OP_PRODUCT_X], *bias = node->inputs[OP_PRODUCT_BIAS];
  int count = x->tensor.rank - 2;
  int64_t pads[2 * OP_WINDOW_AXES], dilations[OP_WINDOW_AXES], order[PIPIT_MAX_RANK];
  int64_t filters = w->tensor.shape[0], phases = 1, shape[PIPIT_MAX_RANK] = {0, w->tensor.shape[1]};
  for (int i = count - 1; i >= 0; i--) {
    const phased_axis *axis = &axes[i];
    const phase_run *run = &axis->runs[number % axis->run_count];
    number /= axis->run_count;
    w = pick_taps(t, w, 2 + i, &params->window, axis, run);
    phases *= run->count;
    shape[2 + i] = OP_MAX(run->taps, 1);
    dilations[i] = axis->dilation;
    int64_t size = x->tensor.shape[2 + i];
    int64_t end = run->first + axis->positions + (shape[2 + i] - 1) * axis->dilation;
    if (run->first >= size || end <= 0) return NULL;
    x = trace_slice(t, x, 2 + i, OP_MAX(run->first, 0), OP_MIN(end, size));
    pads[i] = OP_MAX(-run->first, 0);
    pads[count + i] = OP_MAX(end - size, 0);
    order[i] = 2 + 2 * i;
    order[count + 2 + i] = 3 + 2 * i;
    if (run->taps > 0) continue;
    // No tap reaches this phase, so it is a sum over no channels.
    x = trace_slice(t, x, 1, 0, shape[1] = 0);
    w = trace_slice(t, w, 1, 0, 0);
  }
  order[count] = 0;
  order[count + 1] = 1;
  shape[0] = phases * filters;
  w = trace_reshape(t, trace_transpose(t, w, order), 2 + count, shape);
  if (bias)
    bias = trace_reshape(t, trace_expand(t, bias, 2, (int64_t[]){phases, filters}), 1, shape);
  op_attrs attrs =
      OP_ATTRS(OP_INTS("pads", 2 * count, pads), OP_INTS("dilations", count, dilations),
               OP_INT("group", params->groups));
  trace_value *y = TRACE_WITH(t, "Conv", attrs, x, w, bias);
  if (y->tensor.data) return NULL;  // a small constant, which is computed before it has an epilogue
  if (t->status == PIPIT_OK) *(op_epilogue *)y->producer->params = params->epilogue;
  return y;
}

// From [batch, phases and filters, positions...] to the result, by way of channels last. With one
// axis, that is only a view.
static trace_value *interleave(trace *t, trace_value *y, const trace_node *node,
                               const phased_axis *axes) {
  const pipit_tensor *result = &node->outputs[0]->tensor;
  const op_window *window = &((const conv_params *)node->params)->window;
  int count = result->rank - 2;
  int64_t split[PIPIT_MAX_RANK] = {result->shape[0]}, order[PIPIT_MAX_RANK] = {0};
  int64_t joined[PIPIT_MAX_RANK] = {result->shape[0]}, back[PIPIT_MAX_RANK] = {0, count + 1};
  split[count + 1] = joined[count + 1] = result->shape[1];
  order[2 * count + 1] = count + 1;
  for (int i = 0; i < count; i++) {
    split[1 + i] = window->stride[axes[i].index];
    split[count + 2 + i] = axes[i].positions;
    order[1 + 2 * i] = count + 2 + i;
    order[2 + 2 * i] = back[2 + i] = 1 + i;
    joined[1 + i] = split[1 + i] * axes[i].positions;
  }
  y = trace_transpose(t, trace_reshape(t, y, 2 * count + 2, split), order);
  y = trace_reshape(t, y, count + 2, joined);
  for (int i = 0; i < count; i++) {
    y = trace_slice(t, y, 1 + i, axes[i].shift, axes[i].shift + result->shape[2 + i]);
  }
  return trace_transpose(t, y, back);
}

void rewrite_transposed_convolution(trace *t, trace_node *node) {
  if (!rewrite_splits_into_phases(t, node) || node->inputs[OP_PRODUCT_RESIDUAL]) return;
  const conv_params *params = node->params;
  trace_value *x = node->inputs[OP_PRODUCT_X], *w = node->inputs[OP_PRODUCT_WEIGHTS];
  double multiplications = (double)pipit_tensor_count(&x->tensor) *
                           (double)op_tensor_extent(&w->tensor, 1, w->tensor.rank);
  if (multiplications == 0 || pipit_tensor_count(&node->outputs[0]->tensor) == 0) return;
  phased_axis axes[OP_WINDOW_AXES] = {0};
  int convs = divide(params, x->tensor.rank - 2, axes);
  if (convs > MAX_CONVS || multiplications < (convs - 1) * MULTIPLICATIONS_A_LAUNCH) return;

  w = swap_roles(t, w, params->groups);
  trace_value *parts[MAX_CONVS];
  for (int i = 0; i < convs; i++) {
    parts[i] = convolve(t, node, w, axes, i);
    if (!parts[i] || t->status != PIPIT_OK) return;
  }
  trace_value *y = convs == 1
                       ? parts[0]
                       : trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", 1)), parts, convs);
  rewrite_replace(t, node->outputs[0], interleave(t, y, node, axes));
}
