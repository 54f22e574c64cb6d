#include "tools/compare/answers.h"

#include <stdlib.h>

#include "ops/attention/attention.h"
#include "ops/conv/conv.h"
#include "ops/decoding/cached_attention.h"
#include "ops/evaluate.h"
#include "ops/linear/linear.h"
#include "ops/norm/norm.h"
#include "ops/pool/pool.h"
#include "ops/reduce/reduce.h"

typedef int64_t place[PIPIT_MAX_RANK];

// An absent input reads as zero.
static double read_offset(const problem *p, int input, int64_t offset) {
  pipit_type type = p->inputs[input].type;
  if (p->values[input]) return p->values[input][offset];
  return type ? answer_input(input, offset, p->ranges[input], type) : 0;
}

// The offset of a place in the output, in an input that broadcasts to it. `skipped` is a bit set
// of axes, counted from the last, that are taken as 0.
static int64_t offset_in(const problem *p, int input, const int64_t *at, unsigned skipped) {
  const pipit_tensor *tensor = &p->inputs[input];
  int64_t offset = 0;
  for (int back = 0; back < tensor->rank; back++) {
    int axis = tensor->rank - 1 - back;
    if (tensor->shape[axis] == 1 || (skipped >> back & 1)) continue;
    offset += at[p->outputs[0].rank - 1 - back] * tensor->strides[axis];
  }
  return offset;
}

static int64_t stride_from_end(const problem *p, int input, int back) {
  const pipit_tensor *tensor = &p->inputs[input];
  return back < tensor->rank ? tensor->strides[tensor->rank - 1 - back] : 0;
}

static double read_place(const problem *p, int input, const int64_t *at) {
  return read_offset(p, input, offset_in(p, input, at, 0));
}

// Element `i` of the row that holds `at`.
static double read_in_row(const problem *p, int input, const int64_t *at, int64_t i) {
  const pipit_tensor *tensor = &p->inputs[input];
  bool varies = tensor->rank > 0 && tensor->shape[tensor->rank - 1] > 1;
  return read_offset(p, input,
                     offset_in(p, input, at, 1) + (varies ? i * stride_from_end(p, input, 0) : 0));
}

// Of the runs of inputs 0 and 1 that start at these offsets.
static double dot(const problem *p, int64_t a, int64_t a_step, int64_t b, int64_t b_step,
                  int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) {
    sum += read_offset(p, 0, a + i * a_step) * read_offset(p, 1, b + i * b_step);
  }
  return sum;
}

static double apply_epilogue(const problem *p, double sum, const int64_t *at, int64_t channel) {
  sum += read_offset(p, OP_PRODUCT_BIAS, channel) + read_place(p, OP_PRODUCT_RESIDUAL, at);
  const op_epilogue *epilogue = (const op_epilogue *)p->params;
  return epilogue->activation ? op_activate(epilogue, (float)sum) : sum;
}

static double matmul(const problem *p, const int64_t *at) {
  const pipit_tensor *x = &p->inputs[0];
  double sum = dot(p, offset_in(p, 0, at, 1), stride_from_end(p, 0, 0), offset_in(p, 1, at, 2),
                   stride_from_end(p, 1, 1), x->shape[x->rank - 1]);
  return apply_epilogue(p, sum, at, at[p->outputs[0].rank - 1]);
}

static double linear_weight(const problem *p, const linear_job *job, int row, int64_t column,
                            bool up) {
  const pipit_tensor *w = &p->inputs[OP_PRODUCT_WEIGHTS];
  if (w->type != PIPIT_UINT8) {
    return read_offset(p, up ? LINEAR_UP : OP_PRODUCT_WEIGHTS,
                       row * w->strides[0] + column * w->strides[1]);
  }
  linear_place at = linear_packed_place(job, row, (int)column, up);
  int level = (int)read_offset(p, OP_PRODUCT_WEIGHTS, at.byte) >> at.shift & at.mask;
  double zero = job->zero_size ? read_offset(p, LINEAR_ZEROS, at.scale) : at.middle;
  return (level - zero) * read_offset(p, LINEAR_SCALES, at.scale);
}

// x is a dense matrix, and a norm has a scale but no bias.
static double linear(const problem *p, const int64_t *at) {
  op_call call = problem_call(p);
  linear_job job = linear_job_make(&call);
  const linear_params *params = &job.params;
  int k = job.k;
  double sums[2] = {0}, squares = 0;
  for (int i = 0; i < k; i++) {
    double x = read_offset(p, OP_PRODUCT_X, at[0] * k + i);
    squares += x * x;
    if (params->norm) x *= read_offset(p, LINEAR_NORM_SCALE, i);
    for (int up = 0; up <= params->gated; up++)
      sums[up] += x * linear_weight(p, &job, i, at[1], up);
  }
  double deviation = params->norm ? sqrt(squares / k + params->epsilon) : 1;
  return apply_epilogue(p, sums[0] / deviation, at, at[1]) *
         (params->gated ? sums[1] / deviation : 1);
}

static double conv(const problem *p, const int64_t *at) {
  const conv_params *params = (const conv_params *)p->params;
  const op_window *window = &params->window;
  const pipit_tensor *x = &p->inputs[0], *w = &p->inputs[1];
  int64_t first_channel = at[1] / (w->shape[0] / params->groups) * w->shape[1];
  double sum = 0;
  for (int64_t tap = 0; tap < op_tensor_extent(w, 2, w->rank); tap++) {
    place in_x = {at[0], first_channel}, in_w = {at[1]};
    bool inside = true;
    for (int axis = 2; axis < x->rank; axis++) {
      int own = OP_WINDOW_AXES - x->rank + axis;
      in_w[axis] = tap / op_tensor_extent(w, axis + 1, w->rank) % w->shape[axis];
      in_x[axis] = at[axis] * window->stride[own] + in_w[axis] * window->dilation[own] -
                   window->pad_begin[own];
      inside &= in_x[axis] >= 0 && in_x[axis] < x->shape[axis];
    }
    if (!inside) continue;
    sum += dot(p, answer_offset(x, in_x), x->strides[1], answer_offset(w, in_w), w->strides[1],
               w->shape[1]);
  }
  return apply_epilogue(p, sum, at, at[1]);
}

// Of one group, in 2-D, and with no dilation.
static double conv_transpose(const problem *p, const int64_t *at) {
  const op_window *window = &((const conv_params *)p->params)->window;
  const pipit_tensor *x = &p->inputs[0], *w = &p->inputs[1];
  double sum = 0;
  for (int64_t tap = 0; tap < w->shape[2] * w->shape[3]; tap++) {
    place in_x = {at[0]}, in_w = {0, at[1], tap / w->shape[3], tap % w->shape[3]};
    bool inside = true;
    for (int axis = 2; axis < 4; axis++) {
      int64_t spread = at[axis] + window->pad_begin[axis - 1] - in_w[axis];
      in_x[axis] = spread / window->stride[axis - 1];
      inside &=
          spread >= 0 && spread % window->stride[axis - 1] == 0 && in_x[axis] < x->shape[axis];
    }
    if (!inside) continue;
    sum += dot(p, answer_offset(x, in_x), x->strides[1], answer_offset(w, in_w), w->strides[0],
               w->shape[0]);
  }
  return apply_epilogue(p, sum, at, at[1]);
}

// In 2-D. An average leaves out the padding.
static double pooled(const problem *p, const int64_t *at) {
  const pool_params *params = (const pool_params *)p->params;
  const op_window *window = &params->window;
  double most = -INFINITY, sum = 0, count = 0;
  for (int tap = 0; tap < window->kernel[1] * window->kernel[2]; tap++) {
    int64_t y = at[2] * window->stride[1] + tap / window->kernel[2] - window->pad_begin[1];
    int64_t x = at[3] * window->stride[2] + tap % window->kernel[2] - window->pad_begin[2];
    if (y < 0 || y >= window->input[1] || x < 0 || x >= window->input[2]) continue;
    double value = read_offset(p, 0, answer_offset(p->inputs, (place){at[0], at[1], y, x}));
    most = fmax(most, value);
    sum += value;
    count++;
  }
  return params->kind == POOL_MAX ? most : sum / count;
}

// Scores are small enough to need no shift.
static double attention(const problem *p, const int64_t *at) {
  const attention_params *params = (const attention_params *)p->params;
  const pipit_tensor *k = &p->inputs[ATTENTION_K];
  int64_t keys = k->shape[k->rank - 2], query = at[k->rank - 2];
  double sum = 0, total = 0;
  for (int64_t key = 0; key < (params->causal ? OP_MIN(query + 1, keys) : keys); key++) {
    double score = dot(p, offset_in(p, ATTENTION_Q, at, 1), stride_from_end(p, ATTENTION_Q, 0),
                       offset_in(p, ATTENTION_K, at, 3) + key * stride_from_end(p, ATTENTION_K, 1),
                       stride_from_end(p, ATTENTION_K, 0), k->shape[k->rank - 1]);
    double weight = exp(score * params->scale + read_in_row(p, ATTENTION_MASK, at, key));
    int64_t value = offset_in(p, ATTENTION_V, at, 2) + key * stride_from_end(p, ATTENTION_V, 1);
    sum += weight * read_offset(p, ATTENTION_V, value);
    total += weight;
  }
  return sum / total;
}

// A head of one of the call's own tokens, all of whose features rotate.
static void read_rotated(const problem *p, int input, int64_t token, int64_t head, double *row) {
  int64_t pairs = p->inputs[input].shape[3] / 2;
  int64_t first = answer_offset(&p->inputs[input], (place){0, token, head});
  int64_t angles = ((int64_t)read_offset(p, CACHED_POSITION, 0) + token) * pairs;
  for (int64_t i = 0; i < pairs; i++) {
    double a = read_offset(p, input, first + i), b = read_offset(p, input, first + pairs + i);
    double cosine = read_offset(p, CACHED_COSINES, angles + i);
    double sine = read_offset(p, CACHED_SINES, angles + i);
    row[i] = a * cosine - b * sine;
    row[pairs + i] = b * cosine + a * sine;
  }
}

// For one sequence.
static double cached_attention(const problem *p, const int64_t *at) {
  const pipit_tensor *cache = &p->inputs[CACHED_KEYS];
  int64_t position = (int64_t)read_offset(p, CACHED_POSITION, 0), size = cache->shape[3];
  int64_t head = at[2] / (p->inputs[CACHED_Q].shape[2] / cache->shape[1]);
  double query[CACHED_MAX_HEAD_SIZE] = {0}, key[CACHED_MAX_HEAD_SIZE] = {0}, sum = 0, total = 0;
  read_rotated(p, CACHED_Q, at[1], at[2], query);
  for (int64_t token = -position; token <= at[1]; token++) {
    int64_t row = token < 0 ? answer_offset(cache, (place){0, head, position + token})
                            : answer_offset(&p->inputs[CACHED_V], (place){0, token, head});
    if (token >= 0) read_rotated(p, CACHED_K, token, head, key);
    double score = 0;
    for (int64_t i = 0; i < size; i++)
      score += query[i] * (token < 0 ? read_offset(p, CACHED_KEYS, row + i) : key[i]);
    double weight = exp(score * ((const cached_params *)p->params)->scale);
    sum += weight * read_offset(p, token < 0 ? CACHED_VALUES : CACHED_V, row + at[3]);
    total += weight;
  }
  return sum / total;
}

// A draw has no formula but the reference's own.
static double next_token(const problem *p, const int64_t *at) {
  problem own = *p;
  bool has_memory = true;
  for (int i = 0; i < own.input_count; i++) {
    pipit_tensor *input = &own.inputs[i];
    has_memory &= (input->data = malloc(op_tensor_bytes(input))) != NULL;
    for (int64_t k = 0; has_memory && k < pipit_tensor_count(input); k++)
      op_store_double(input->data, input->type, k, read_offset(p, i, k));
  }
  int32_t token = 0;
  own.outputs[0].data = &token;
  op_call call = problem_call(&own);
  bool chosen = has_memory && op_evaluate(&call) == PIPIT_OK;
  for (int i = 0; i < own.input_count; i++) free(own.inputs[i].data);
  return chosen ? token : (double)NAN;
}

static double normalised(const problem *p, const int64_t *at) {
  const norm_params *params = (const norm_params *)p->params;
  int last = p->outputs[0].rank - 1;
  double sum = 0, squares = 0, length = (double)p->outputs[0].shape[last], own = 0;
  for (int64_t i = 0; i < p->outputs[0].shape[last]; i++) {
    double x = read_in_row(p, NORM_X, at, i) + read_in_row(p, NORM_RESIDUAL, at, i);
    if (params->kind == NORM_SOFTMAX) x = exp(x);
    if (i == at[last]) own = x;
    sum += x;
    squares += x * x;
  }
  if (params->kind == NORM_SOFTMAX) return own / sum;
  double mean = params->kind == NORM_LAYER ? sum / length : 0;
  double scale = op_present(&p->inputs[NORM_SCALE]) ? read_offset(p, NORM_SCALE, at[last]) : 1;
  return (own - mean) / sqrt(squares / length - mean * mean + params->epsilon) * scale +
         read_offset(p, NORM_BIAS, at[last]);
}

// Over one axis, which is kept.
static double reduced(const problem *p, const int64_t *at) {
  const pipit_tensor *x = &p->inputs[0];
  const reduce_params *params = (const reduce_params *)p->params;
  int axis = __builtin_ctz(params->axes);
  int64_t start = answer_offset(x, at);
  double total = reduce_identity(p->op->variant);
  for (int64_t i = 0; i < x->shape[axis]; i++) {
    total = reduce_step(p->op->variant, total, read_offset(p, 0, start + i * x->strides[axis]));
  }
  return total;
}

static double sum_of_inputs(const problem *p, const int64_t *at) {
  return read_place(p, 0, at) + read_place(p, 1, at);
}

static double relu(const problem *p, const int64_t *at) { return fmax(read_place(p, 0, at), 0); }

static double gelu(const problem *p, const int64_t *at) {
  double x = read_place(p, 0, at);
  return x * (1 + erf(x * M_SQRT1_2)) / 2;
}

static const struct {
  const char *op;
  double (*answer)(const problem *p, const int64_t *at);
} formulas[] = {
    {"MatMul", matmul},
    {"pipit.IntegerMatMul", matmul},
    {"pipit.Linear", linear},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"MaxPool", pooled},
    {"AveragePool", pooled},
    {"pipit.Attention", attention},
    {"pipit.CachedAttention", cached_attention},
    {"pipit.NextToken", next_token},
    {"pipit.RowNorm", normalised},
    {"Softmax", normalised},
    {"ReduceSum", reduced},
    {"ReduceMax", reduced},
    {"Add", sum_of_inputs},
    {"pipit.Copy", sum_of_inputs},
    {"Relu", relu},
    {"pipit.Gelu", gelu},
};

// The `index`th position worth a look along an axis; -1 after the last.
static int64_t edge(int64_t size, int index) {
  static const int tiles[] = {8, 32, 64, 128, 256};
  if (index < 4) return index < 2 ? index : size + 1 - index;
  if (index >= 4 + 4 * OP_COUNT(tiles)) return -1;
  int64_t tile = tiles[index / 4 - 1], seam = index & 2 ? (size - 1) / tile * tile : tile;
  return OP_MAX(seam - (index & 1), 0);
}

static void choose_places(const pipit_tensor *output, answers *made) {
  for (int i = 0; i < ANSWER_COUNT; i++) {
    for (int axis = 0; axis < output->rank; axis++) {
      int64_t size = output->shape[axis];
      int64_t seeded = answer_hash((uint64_t)i * PIPIT_MAX_RANK + axis + 1) % size;
      made->places[i][axis] = i < 1 << output->rank ? (i >> axis & 1) * (size - 1) : seeded;
    }
  }
  int next = 1 << output->rank;
  for (int axis = 0; axis < output->rank; axis++) {
    int64_t size = output->shape[axis];
    for (int i = 0; size > 2 && edge(size, i) >= 0 && next < ANSWER_COUNT; i++) {
      if (edge(size, i) < size) made->places[next++][axis] = edge(size, i);
    }
  }
}

void answers_make(const problem *p, answers *made) {
  int row = 0;
  while (row < OP_COUNT(formulas) && strcmp(formulas[row].op, p->op->signature.name) != 0) row++;
  choose_places(&p->outputs[0], made);
  for (int i = 0; i < ANSWER_COUNT; i++) {
    if (i > 0 && pipit_tensor_count(p->outputs) == 1) {
      made->values[i] = made->values[0];
    } else {
      made->values[i] = row < OP_COUNT(formulas) ? formulas[row].answer(p, made->places[i]) : NAN;
    }
  }
}

double answers_error(const answers *right, const float *results) {
  double wrong = 0, whole = 0;
  for (int i = 0; i < ANSWER_COUNT; i++) {
    wrong += (results[i] - right->values[i]) * (results[i] - right->values[i]);
    whole += right->values[i] * right->values[i];
  }
  return wrong == 0 ? 0 : sqrt(wrong / whole);
}

// Several times what rounding gives, and at full accuracy well under the 3e-4 of one TF32 product.
double answers_tolerance(const problem *p) { return p->math == OP_MATH_FULL ? 2e-5 : 2e-3; }
