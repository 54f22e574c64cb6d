#include "tools/text/head.h"

#include <math.h>
#include <stdio.h>

#include "ops/core/attributes.h"

#define OPSET 20
#define INPUTS(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *const pooling_names[] = {"cls",          "max",       "mean", "mean_sqrt_len_tokens",
                                     "weightedmean", "lasttoken", NULL};

// Max pooling adds its input to the tokens. Every other mode is a sum that its input weights.
static double pooled_weight(pooling mode, size_t at, size_t first, size_t end) {
  double count = (double)(end - first);
  switch (mode) {
    case POOLING_CLS: return at == first;
    case POOLING_MEAN: return 1 / count;
    case POOLING_MEAN_SQRT_LEN: return 1 / sqrt(count);
    case POOLING_WEIGHTED_MEAN: return 2 * (double)(at + 1) / (count * (double)(first + 1 + end));
    case POOLING_LAST_TOKEN: return at + 1 == end;
    default: return 0;
  }
}

void pooling_fill(pooling mode, size_t first, size_t end, size_t length, float *row) {
  for (size_t at = 0; at < length; at++) row[at] = mode == POOLING_MAX ? -INFINITY : 0;
  for (size_t at = first; at < end; at++) row[at] = (float)pooled_weight(mode, at, first, end);
}

static op_text new_name(head *h) {
  op_text name;
  snprintf(name.text, sizeof name.text, "head/%d", h->name_count++);
  return name;
}

static op_text constant(head *h, pipit_tensor value) {
  op_text name = new_name(h);
  if (h->status == PIPIT_OK) h->status = pipit_builder_add_constant(h->builder, name.text, &value);
  return name;
}

static op_text one_integer(head *h, int64_t value) {
  return constant(h, (pipit_tensor){&value, PIPIT_INT64, .rank = 1, .shape = {1}});
}

static void add_node(head *h, const char *op, const char *const *inputs, op_attrs attrs,
                     const char *output) {
  if (h->status != PIPIT_OK) return;
  int count = 1;
  while (inputs[count]) count++;
  h->status =
      pipit_builder_add_node(h->builder, op, inputs, count, &output, 1, attrs.items, attrs.count);
}

static op_text apply(head *h, const char *op, const char *const *inputs, op_attrs attrs) {
  op_text output = new_name(h);
  add_node(h, op, inputs, attrs, output.text);
  return output;
}

static op_text as_float(head *h, const char *input) {
  return apply(h, "Cast", INPUTS(input), OP_ATTRS(OP_INT("to", PIPIT_FLOAT32)));
}

head head_start(void) {
  head h = {0};
  h.status = pipit_builder_create(OPSET, &h.builder);
  if (h.status == PIPIT_OK) {
    h.status = pipit_builder_add_input(h.builder, HEAD_INPUT, PIPIT_NO_TYPE, -1, NULL);
  }
  h.last = as_float(&h, HEAD_INPUT);
  return h;
}

void head_pool(head *h, const pooling *modes, int count) {
  op_text pooled[POOLING_COUNT], tokens_axis = one_integer(h, 1);
  const char *names[POOLING_COUNT + 1] = {0};
  for (int i = 0; i < count; i++) {
    const char *weights = pooling_names[modes[i]];
    if (h->status == PIPIT_OK) {
      h->status = pipit_builder_add_input(h->builder, weights, PIPIT_FLOAT32, -1, NULL);
    }
    bool max = modes[i] == POOLING_MAX;
    op_text terms = apply(h, max ? "Add" : "Mul", INPUTS(h->last.text, weights), OP_NO_ATTRS);
    pooled[i] = apply(h, max ? "ReduceMax" : "ReduceSum", INPUTS(terms.text, tokens_axis.text),
                      OP_ATTRS(OP_INT("keepdims", 0)));
    names[i] = pooled[i].text;
  }
  h->last = count == 1 ? pooled[0] : apply(h, "Concat", names, OP_ATTRS(OP_INT("axis", 1)));
}

void head_dense(head *h, const pipit_tensor *weight, const pipit_tensor *bias,
                const char *activation) {
  op_text weights = as_float(h, constant(h, *weight).text);
  op_text biases = bias ? as_float(h, constant(h, *bias).text) : (op_text){""};
  h->last = apply(h, "Gemm", INPUTS(h->last.text, weights.text, biases.text),
                  OP_ATTRS(OP_INT("transB", 1)));
  h->last = apply(h, activation, INPUTS(h->last.text), OP_NO_ATTRS);
}

// As PyTorch's normalize, which leaves a vector of zeros as it is.
void head_normalize(head *h) {
  op_text axis = one_integer(h, 1);
  op_text least = constant(h, (pipit_tensor){&(float){1e-12f}, PIPIT_FLOAT32});
  op_text norm = apply(h, "ReduceL2", INPUTS(h->last.text, axis.text), OP_NO_ATTRS);
  op_text divisor = apply(h, "Max", INPUTS(norm.text, least.text), OP_NO_ATTRS);
  h->last = apply(h, "Div", INPUTS(h->last.text, divisor.text), OP_NO_ATTRS);
}

void head_keep_first(head *h, size_t columns) {
  op_text start = one_integer(h, 0), end = one_integer(h, (int64_t)columns);
  op_text axis = one_integer(h, 1);
  h->last = apply(h, "Slice", INPUTS(h->last.text, start.text, end.text, axis.text), OP_NO_ATTRS);
}

pipit_status head_finish(head *h, pipit_model **model) {
  add_node(h, "Identity", INPUTS(h->last.text), OP_NO_ATTRS, HEAD_OUTPUT);
  if (h->status == PIPIT_OK) h->status = pipit_builder_add_output(h->builder, HEAD_OUTPUT);
  if (h->status == PIPIT_OK) h->status = pipit_builder_finish(h->builder, model);
  pipit_builder_destroy(h->builder);
  h->builder = NULL;
  return h->status;
}
