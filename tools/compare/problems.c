#include "tools/compare/problems.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/attention/attention.h"
#include "ops/conv/conv.h"
#include "ops/decoding/cached_attention.h"
#include "ops/decoding/next_token.h"
#include "ops/evaluate.h"
#include "ops/linear/linear.h"
#include "ops/norm/norm.h"
#include "ops/table.h"

op_call problem_call(const problem *p) {
  problem *own = (problem *)p;
  return (op_call){p->op, own->inputs, own->outputs, p->input_count,
                   1,     own->params, p->math,      p->constants};
}

pipit_tensor problem_tensor(const problem_list *list, int rank, const int64_t *shape) {
  pipit_tensor tensor = {.type = list->math == OP_MATH_FP16 ? PIPIT_FLOAT16 : PIPIT_FLOAT32,
                         .rank = rank};
  memcpy(tensor.shape, shape, (size_t)rank * sizeof *shape);
  if (op_tensor_check(&tensor) == PIPIT_OK) op_layout_dense(&tensor);
  return tensor;
}

__attribute__((format(printf, 2, 3))) static void name_more(problem *p, const char *format, ...) {
  size_t used = strlen(p->name);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(p->name + used, sizeof p->name - used, format, arguments);
  va_end(arguments);
}

static pipit_status infer(problem *p, op_attrs attrs) {
  OP_SUPPORT(p->op->params_size <= sizeof p->params &&
                 op_input_slots(p->op, p->input_count) <= PROBLEM_SLOTS,
             "%s has too many operands to be compared", p->op->signature.name);
  for (int i = 0; i < p->input_count; i++) {
    if (op_present(&p->inputs[i])) OP_TRY(op_tensor_check(&p->inputs[i]));
  }
  op_call call = problem_call(p);
  OP_TRY(p->op->infer(attrs, &call));
  return op_tensor_check(&p->outputs[0]);
}

static bool start(problem_list *list, const char *op, op_attrs attrs, const pipit_tensor *inputs,
                  int input_count, problem *p) {
  *p = (problem){.group = list->group,
                 .op = op_find(op),
                 .input_count = input_count,
                 .math = list->math,
                 .cold = list->cold};
  memcpy(p->inputs, inputs, (size_t)input_count * sizeof *inputs);
  for (int i = 0; i < PROBLEM_SLOTS; i++) p->ranges[i] = 1;
  if (list->status == PIPIT_OK) list->status = infer(p, attrs);
  return list->status == PIPIT_OK;
}

static problem *finish(problem_list *list, problem *p) {
  for (const problem *other = list->items; other < list->items + list->count; other++) {
    if (!strcmp(other->group, p->group) && !strcmp(other->name, p->name)) return NULL;
  }
  for (int i = 0; i < p->input_count; i++) {
    if (p->op->reads >> i & 1) p->inputs[i] = (pipit_tensor){0};
  }
  problem *items = realloc(list->items, ((size_t)list->count + 1) * sizeof *items);
  if (!items) {
    list->status = OP_NO_MEMORY();
    return NULL;
  }
  list->items = items;
  items[list->count] = *p;
  return &items[list->count++];
}

problem *problems_add(problem_list *list, const char *label, const char *op, op_attrs attrs,
                      const pipit_tensor *inputs, int input_count) {
  problem p;
  if (!start(list, op, attrs, inputs, input_count, &p)) return NULL;
  p.cold = false;
  name_more(&p, "%s %s", label, op_shape_text(inputs).text);
  return finish(list, &p);
}

static const char *activation_name(const op_epilogue *epilogue) {
  static const char *const names[] = {[OP_ACTIVATION_NONE] = "",
                                      [OP_ACTIVATION_CLIP] = " clip",
                                      [OP_ACTIVATION_GELU] = " gelu",
                                      [OP_ACTIVATION_SWISH] = " swish",
                                      [OP_ACTIVATION_LEAKY] = " leaky",
                                      [OP_ACTIVATION_SIGMOID] = " sigmoid",
                                      [OP_ACTIVATION_HARD_SWISH] = " hardswish",
                                      [OP_ACTIVATION_TANH] = " tanh",
                                      [OP_ACTIVATION_GELU_TANH] = " gelu_tanh"};
  if (epilogue->activation == OP_ACTIVATION_CLIP && epilogue->alpha == 0) {
    if (epilogue->beta == INFINITY) return " relu";
    if (epilogue->beta == 6) return " relu6";
  }
  return (int)epilogue->activation < OP_COUNT(names) ? names[epilogue->activation] : " activation";
}

// `p` has x and the weights, and its output's layout. Each result sums `terms` products.
static void complete_product(problem_list *list, problem *p, int64_t channels, int64_t terms,
                             problem_tail tail) {
  if (tail.bias) p->inputs[OP_PRODUCT_BIAS] = problem_tensor(list, 1, &channels);
  if (tail.residual) p->inputs[OP_PRODUCT_RESIDUAL] = p->outputs[0];
  int inputs = tail.residual ? OP_PRODUCT_RESIDUAL + 1 : OP_PRODUCT_BIAS + tail.bias;
  p->input_count = OP_MAX(p->input_count, inputs);
  p->constants |= (unsigned)tail.bias << OP_PRODUCT_BIAS;
  p->cold &= p->constants >> OP_PRODUCT_WEIGHTS & 1;
  // The sums then have a deviation of 2, which exercises every activation.
  bool packed = p->inputs[OP_PRODUCT_WEIGHTS].type == PIPIT_UINT8;
  p->ranges[OP_PRODUCT_WEIGHTS] = packed ? UINT8_MAX : 6 / sqrtf((float)OP_MAX(terms, 1));
  memcpy(p->params, &tail.epilogue, sizeof tail.epilogue);
  name_more(p, "%s%s%s", tail.bias ? " bias" : "", tail.residual ? " residual" : "",
            activation_name(&tail.epilogue));
  finish(list, p);
}

void problems_add_gemm(problem_list *list, int64_t m, int64_t n, int64_t k, problem_tail tail) {
  pipit_tensor inputs[] = {problem_tensor(list, 2, (int64_t[]){m, k}),
                           problem_tensor(list, 2, (int64_t[]){k, n})};
  problem p;
  if (!start(list, "MatMul", OP_NO_ATTRS, inputs, 2, &p)) return;
  p.constants = 1u << OP_PRODUCT_WEIGHTS;
  name_more(&p, "%" PRId64 "x%" PRId64 "x%" PRId64, m, n, k);
  complete_product(list, &p, n, k, tail);
}

void problems_add_linear(problem_list *list, problem_linear form, problem_tail tail) {
  pipit_tensor inputs[LINEAR_INPUTS] = {problem_tensor(list, 2, (int64_t[]){form.m, form.k}),
                                        problem_tensor(list, 2, (int64_t[]){form.k, form.n})};
  int64_t tiles = OP_CEIL_DIV(form.n << form.gated, LINEAR_TILE);
  int64_t slabs = OP_CEIL_DIV(form.k, LINEAR_SLAB), blocks[] = {tiles, slabs, 2, LINEAR_TILE};
  if (form.bits) {
    inputs[OP_PRODUCT_WEIGHTS] = op_tensor(
        PIPIT_UINT8, 3, (int64_t[]){tiles, slabs, LINEAR_TILE * LINEAR_SLAB / 8 * form.bits});
    inputs[LINEAR_SCALES] = op_tensor(form.wide_scales ? PIPIT_FLOAT32 : PIPIT_FLOAT16, 4, blocks);
    if (form.has_zeros) inputs[LINEAR_ZEROS] = op_tensor(PIPIT_UINT8, 4, blocks);
  } else if (form.gated) {
    inputs[LINEAR_UP] = inputs[OP_PRODUCT_WEIGHTS];
  }
  if (form.normalises) inputs[LINEAR_NORM_SCALE] = problem_tensor(list, 1, &form.k);
  problem p;
  op_attrs attrs = OP_ATTRS(OP_INT("columns", form.n), OP_INT("gated", form.gated),
                            OP_INT("norm", form.normalises ? LINEAR_RMS_NORM : LINEAR_NO_NORM));
  if (!start(list, "pipit.Linear", attrs, inputs, LINEAR_INPUTS, &p)) return;
  p.constants = ~(1u << OP_PRODUCT_X | 1u << OP_PRODUCT_RESIDUAL);
  p.ranges[LINEAR_ZEROS] = (float)((1 << form.bits) - 1);
  p.ranges[LINEAR_SCALES] =
      (float)(form.bits ? 14 : 6) / sqrtf((float)form.k) / (float)(1 << form.bits);
  name_more(&p, "%" PRId64 "x%" PRId64 "x%" PRId64, form.m, form.n, form.k);
  if (form.bits) name_more(&p, " int%d", form.bits);
  name_more(&p, "%s%s", form.wide_scales ? " wide" : "", form.has_zeros ? " zeros" : "");
  name_more(&p, "%s%s", form.normalises ? " rms" : "", form.gated ? " gated" : "");
  tail.bias &= !form.gated;
  complete_product(list, &p, form.n, form.k, tail);
}

void problems_add_twins(problem_list *list, const problem *p) {
  if (p->op != op_find("pipit.Linear")) return;
  const linear_params *params = (const linear_params *)p->params;
  const int64_t *x = p->inputs[OP_PRODUCT_X].shape;
  problems_add_gemm(list, x[0], (int64_t)params->columns << params->gated, x[1],
                    (problem_tail){op_present(&p->inputs[OP_PRODUCT_BIAS]),
                                   op_present(&p->inputs[OP_PRODUCT_RESIDUAL]), params->epilogue});
  op_call call = problem_call(p);
  if (linear_job_make(&call).format != LINEAR_8_BITS) return;
  const int64_t weights[] = {x[1], (int64_t)params->columns << params->gated};
  const pipit_tensor inputs[] = {op_tensor(PIPIT_INT8, 2, x), op_tensor(PIPIT_INT8, 2, weights)};
  problem *levels = problems_add(list, "int8", "pipit.IntegerMatMul", OP_NO_ATTRS, inputs, 2);
  if (!levels) return;
  levels->ranges[OP_PRODUCT_X] = levels->ranges[OP_PRODUCT_WEIGHTS] = INT8_MAX;
  levels->constants = 1u << OP_PRODUCT_WEIGHTS;
  levels->cold = p->cold;
}

// Such as " s2", or " s1x2" where the axes differ; nothing if all are `usual`.
static void name_axes(problem *p, char letter, const int *values, int usual) {
  int first = OP_WINDOW_AXES + 2 - p->inputs[0].rank;
  bool alike = true;
  for (int axis = first; axis < OP_WINDOW_AXES; axis++) alike &= values[axis] == values[first];
  if (alike && values[first] == usual) return;
  name_more(p, " %c%d", letter, values[first]);
  for (int axis = first + 1; !alike && axis < OP_WINDOW_AXES; axis++) {
    name_more(p, "x%d", values[axis]);
  }
}

void problems_add_conv(problem_list *list, pipit_tensor x, pipit_tensor w, op_attrs attrs,
                       problem_tail tail) {
  problem p;
  if (!start(list, "Conv", attrs, (pipit_tensor[]){x, w}, 2, &p)) return;
  op_layout_channels_last(&p.inputs[OP_PRODUCT_X], 1);
  op_layout_channels_last(&p.outputs[0], 1);
  p.constants = 1u << OP_PRODUCT_WEIGHTS;
  const conv_params *params = (const conv_params *)p.params;
  name_more(&p, "%s > %" PRId64, op_shape_text(&x).text, w.shape[0]);
  name_axes(&p, 'k', params->window.kernel, 0);
  name_axes(&p, 's', params->window.stride, 1);
  name_axes(&p, 'd', params->window.dilation, 1);
  if (params->groups > 1) name_more(&p, " g%d", params->groups);
  complete_product(list, &p, w.shape[0], op_tensor_extent(&w, 1, w.rank), tail);
}

void problems_add_transposed(problem_list *list, pipit_tensor x, int64_t filters, int64_t kernel,
                             int64_t stride, problem_tail tail) {
  const int64_t pad = (kernel - stride) / 2, strides[] = {stride, stride},
                pads[] = {pad, pad, pad, pad};
  pipit_tensor w = problem_tensor(list, 4, (int64_t[]){x.shape[1], filters, kernel, kernel});
  problem p;
  if (!start(list, "ConvTranspose",
             OP_ATTRS(OP_INTS("strides", 2, strides), OP_INTS("pads", 4, pads)),
             (pipit_tensor[]){x, w}, 2, &p)) {
    return;
  }
  op_layout_channels_last(&p.inputs[OP_PRODUCT_X], 1);
  op_layout_channels_last(&p.outputs[0], 1);
  p.constants = 1u << OP_PRODUCT_WEIGHTS;
  name_more(&p, "%s > %" PRId64 " k%" PRId64 " up%" PRId64, op_shape_text(&x).text, filters, kernel,
            stride);
  complete_product(list, &p, filters, x.shape[1] * (kernel / stride) * (kernel / stride), tail);
}

void problems_add_phases(problem_list *list, const problem *p) {
  if (p->op != op_find("ConvTranspose")) return;
  const conv_params *params = (const conv_params *)p->params;
  const int64_t *x = p->inputs[OP_PRODUCT_X].shape, filters = p->outputs[0].shape[1];
  const int64_t stride = params->window.stride[2], taps = params->window.kernel[2] / stride;
  const int64_t pads[] = {taps - 1, taps - 1, taps - 1, taps - 1};
  problems_add_conv(
      list, problem_tensor(list, 4, x),
      problem_tensor(list, 4, (int64_t[]){stride * stride * filters, x[1], taps, taps}),
      OP_ATTRS(OP_INTS("pads", 4, pads)),
      (problem_tail){op_present(&p->inputs[OP_PRODUCT_BIAS]), false, params->epilogue});
  pipit_tensor phases = problem_tensor(
      list, 4, (int64_t[]){x[0] * (x[2] + taps - 1), stride, x[3] + taps - 1, stride * filters});
  op_layout_ordered(&phases, (int[]){0, 2, 1, 3}, 1);
  problems_add(list, "interleave", "pipit.Copy", OP_NO_ATTRS, &phases, 1);
}

static pipit_tensor list_of(pipit_type type, int64_t count) { return op_tensor(type, 1, &count); }

void problems_add_cached(problem_list *list, pipit_tensor q, int64_t key_heads, int64_t capacity,
                         const double *position) {
  pipit_tensor cache = problem_tensor(list, 4, (int64_t[]){1, key_heads, capacity, q.shape[3]});
  pipit_tensor added = problem_tensor(list, 4, (int64_t[]){1, q.shape[1], key_heads, q.shape[3]});
  pipit_tensor table = op_tensor(PIPIT_FLOAT32, 2, (int64_t[]){capacity, q.shape[3] / 2});
  const pipit_tensor inputs[CACHED_INPUTS] = {
      q, cache, cache, added, added, list_of(PIPIT_INT32, 1), table, table};
  char label[64];
  snprintf(label, sizeof label, "at %.0f, %" PRId64 " key heads,", *position, key_heads);
  problem *p =
      problems_add(list, label, "pipit.CachedAttention", OP_NO_ATTRS, inputs, CACHED_INPUTS);
  if (!p) return;
  p->ranges[CACHED_Q] = 4;  // or the softmax would be nearly flat
  p->values[CACHED_POSITION] = position;
}

void problems_add_choice(problem_list *list, const char *label, int64_t vocabulary,
                         const double *sampling) {
  enum { HISTORY = 500 };
  static const double cursor[] = {HISTORY, 0, 0};  // with no new tokens, it does not move
  const pipit_tensor inputs[] = {list_of(PIPIT_FLOAT32, vocabulary), list_of(PIPIT_INT32, 3),
                                 list_of(PIPIT_INT32, HISTORY), list_of(PIPIT_FLOAT64, 4),
                                 list_of(PIPIT_UINT64, 1)};
  problem *p = problems_add(list, label, "pipit.NextToken", OP_NO_ATTRS, inputs, OP_COUNT(inputs));
  if (!p) return;
  // At a temperature of 1, about one token in a hundred is then likely enough to count.
  p->ranges[NEXT_LOGITS] = 700;
  p->ranges[NEXT_HISTORY] = (float)(vocabulary - 1);
  p->values[NEXT_CURSOR] = cursor;
  p->values[NEXT_SAMPLING] = sampling;
}

static void add_conv_step(problem_list *list, const op_call *step, const pipit_tensor *inputs,
                          problem_tail tail) {
  const conv_params *params = step->params;
  int axes = inputs[0].rank - 2, first = OP_WINDOW_AXES - axes;
  int64_t strides[OP_WINDOW_AXES], dilations[OP_WINDOW_AXES], pads[2 * OP_WINDOW_AXES];
  for (int i = 0; i < axes; i++) {
    strides[i] = params->window.stride[first + i];
    dilations[i] = params->window.dilation[first + i];
    pads[i] = params->window.pad_begin[first + i];
    pads[axes + i] = params->window.pad_end[first + i];
  }
  problems_add_conv(
      list, inputs[0], inputs[1],
      OP_ATTRS(OP_INTS("strides", axes, strides), OP_INTS("dilations", axes, dilations),
               OP_INTS("pads", 2 * axes, pads), OP_INT("group", params->groups)),
      tail);
}

static void add_matmul_step(problem_list *list, const op_call *step, const pipit_tensor *inputs,
                            problem_tail tail) {
  const pipit_tensor *x = &inputs[0], *w = &inputs[1];
  int64_t k = x->shape[x->rank - 1], n = w->shape[w->rank - 1];
  problem p;
  if (w->rank == 2 && (step->constant_inputs >> OP_PRODUCT_WEIGHTS & 1)) {
    problems_add_gemm(list, op_tensor_extent(x, 0, x->rank - 1), n, k, tail);
  } else if (w->rank >= 2 && x->rank >= 2 && start(list, "MatMul", OP_NO_ATTRS, inputs, 2, &p)) {
    name_more(&p, "%s by %s", op_shape_text(x).text, op_shape_text(w).text);
    complete_product(list, &p, n, k, tail);
  }
}

static void add_row_step(problem_list *list, const op_call *step, const pipit_tensor *inputs) {
  const norm_params *params = step->params;
  bool softmax = params->kind == NORM_SOFTMAX;
  if (params->first_axis != inputs[0].rank - 1 || (!softmax && params->kind > NORM_RMS)) return;
  bool adds = !softmax && op_present(&inputs[NORM_RESIDUAL]);
  const char *label = softmax                    ? "softmax"
                      : params->kind == NORM_RMS ? (adds ? "add rms" : "rms")
                                                 : (adds ? "add layer" : "layer");
  problems_add(list, label, step->op->signature.name,
               OP_ATTRS(OP_INT("kind", params->kind), OP_FLOAT("epsilon", params->epsilon)), inputs,
               softmax ? 1 : NORM_INPUTS);
}

static void add_attention_step(problem_list *list, const op_call *step, pipit_tensor *inputs) {
  for (int i = 0; i <= ATTENTION_MASK; i++) {
    bool forwards = true;
    for (int axis = 0; axis < inputs[i].rank; axis++)
      forwards &= step->inputs[i].strides[axis] >= 0;
    if (forwards) memcpy(inputs[i].strides, step->inputs[i].strides, sizeof inputs[i].strides);
  }
  const attention_params *params = step->params;
  char label[64];
  snprintf(label, sizeof label, "attention%s%s over %" PRId64, params->causal ? " causal" : "",
           op_present(&inputs[ATTENTION_MASK]) ? " masked" : "",
           inputs[ATTENTION_K].shape[inputs[ATTENTION_K].rank - 2]);
  problems_add(list, label, "pipit.Attention",
               OP_ATTRS(OP_FLOAT("scale", params->scale), OP_INT("causal", params->causal)), inputs,
               ATTENTION_MASK + 1);
}

static problem_tail tail_of(const op_call *step) {
  return (problem_tail){op_present(&step->inputs[OP_PRODUCT_BIAS]),
                        op_present(&step->inputs[OP_PRODUCT_RESIDUAL]),
                        *(const op_epilogue *)step->params};
}

static void add_linear_step(problem_list *list, const op_call *step) {
  linear_job job = linear_job_make(step);
  list->math = step->math;
  list->group = "linear";
  problem_linear form = {job.rows,
                         job.params.columns,
                         job.k,
                         job.format <= LINEAR_8_BITS ? 4 << job.format : 0,
                         job.params.norm != LINEAR_NO_NORM,
                         job.params.gated,
                         job.zero_size > 0,
                         job.scale_size == sizeof(float)};
  if (form.bits || form.m <= LINEAR_FEW_ROWS) {
    if (form.m) problems_add_linear(list, form, tail_of(step));
  } else {
    problems_add_gemm(list, form.m, form.n << form.gated, form.k, tail_of(step));
  }
}

void problems_add_step(problem_list *list, const op_call *step) {
  if (step->op == op_find("pipit.Linear")) {
    add_linear_step(list, step);
    return;
  }
  pipit_tensor inputs[PROBLEM_SLOTS] = {0};
  for (int i = 0; i < OP_MIN(step->input_count, PROBLEM_SLOTS); i++) {
    const pipit_tensor *given = &step->inputs[i];
    if (!op_present(given) || (i == ATTENTION_STEPS && given->type == PIPIT_INT32)) continue;
    if (!OP_TYPE_IN(given->type, OP_FAST_FLOATS) || pipit_tensor_count(given) == 0) return;
    list->math = step->math;
    inputs[i] = problem_tensor(list, given->rank, given->shape);
  }
  const char *op = step->op->signature.name;
  bool conv = !strcmp(op, "Conv");
  if (conv || !strcmp(op, "MatMul")) {
    list->group = conv ? "conv" : "gemm";
    (conv ? add_conv_step : add_matmul_step)(list, step, inputs, tail_of(step));
  } else if (!strcmp(op, "pipit.RowNorm") || !strcmp(op, "Softmax")) {
    list->group = strcmp(op, "Softmax") ? "norm" : "softmax";
    add_row_step(list, step, inputs);
  } else if (!strcmp(op, "pipit.Attention")) {
    list->group = "attention";
    add_attention_step(list, step, inputs);
  }
}
