// RNN, GRU and LSTM, unrolled over time. The inputs of all steps go through one product first.
#include <inttypes.h>
#include <strings.h>

#include "engine/trace/lower.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define MAX_STEPS 16384
#define STEP_LIMIT "at most 16,384 time steps"

enum { RNN, GRU, LSTM };
enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { AFFINE, SCALED_TANH };

typedef struct activation {
  const char *name;  // an operator's, but for the first two
  int parameter_count;
  float alpha, beta;
} activation;

static const activation known_activations[] = {
    {"Affine", 2, 1, 0},
    {"ScaledTanh", 2, 1, 1},
    {"Elu", 1, 1, 0},
    {"HardSigmoid", 2, .2f, .5f},
    {"LeakyRelu", 1, .01f, 0},
    {"Relu", 0, 0, 0},
    {"Sigmoid", 0, 0, 0},
    {"Softplus", 0, 0, 0},
    {"Softsign", 0, 0, 0},
    {"Tanh", 0, 0, 0},
    {"ThresholdedRelu", 1, 1, 0},
};

// One direction of a layer. The states are [batch, width].
typedef struct layer {
  trace *t;
  op_attrs attrs;
  pipit_type type;
  int64_t width;
  const activation *functions;          // ONNX's f, g and h
  trace_value *recurrence;              // [width, gates * width]
  trace_value *reset_bias, *peepholes;  // each may be NULL
  trace_value *hidden, *cell;
} layer;

static trace_value *activate(const layer *l, int function, trace_value *x) {
  trace *t = l->t;
  const activation *f = &l->functions[function];
  trace_value *alpha = trace_scalar(t, l->type, f->alpha),
              *beta = trace_scalar(t, l->type, f->beta);
  if (f->name == known_activations[AFFINE].name) return TRACE(t, "pipit.MulAdd", x, alpha, beta);
  if (f->name == known_activations[SCALED_TANH].name) {
    return TRACE(t, "Mul", TRACE(t, "Tanh", TRACE(t, "Mul", x, beta)), alpha);
  }
  op_attrs parameters = OP_ATTRS(OP_FLOAT("alpha", f->alpha), OP_FLOAT("beta", f->beta));
  parameters.count = f->parameter_count;
  return TRACE_WITH(t, f->name, parameters, x);
}

static trace_value *gate(const layer *l, int function, trace_value *x) {
  float clip = op_attr_float(l->attrs, "clip", 0);
  if (clip > 0) {
    x = TRACE(l->t, "Clip", x, trace_scalar(l->t, l->type, -clip),
              trace_scalar(l->t, l->type, clip));
  }
  return activate(l, function, x);
}

// The columns of gates [first, end).
static trace_value *columns(const layer *l, trace_value *x, int first, int end) {
  return trace_slice(l->t, x, 1, first * l->width, end * l->width);
}

// state * recurrence + input, for gates [first, end).
static trace_value *recur(const layer *l, trace_value *state, trace_value *input, int first,
                          int end) {
  return TRACE(l->t, "Add", TRACE(l->t, "MatMul", state, columns(l, l->recurrence, first, end)),
               columns(l, input, first, end));
}

static void step_rnn(layer *l, trace_value *input) {
  l->hidden = gate(l, 0, recur(l, l->hidden, input, 0, 1));
}

static void step_gru(layer *l, trace_value *input) {
  trace *t = l->t;
  trace_value *gates = gate(l, 0, recur(l, l->hidden, input, 0, 2)), *sum;
  trace_value *update = columns(l, gates, 0, 1), *reset = columns(l, gates, 1, 2);
  if (op_attr_int(l->attrs, "linear_before_reset", 0)) {
    sum = TRACE(t, "MatMul", l->hidden, columns(l, l->recurrence, 2, 3));
    if (l->reset_bias) sum = TRACE(t, "Add", sum, l->reset_bias);
    sum = TRACE(t, "pipit.MulAdd", sum, reset, columns(l, input, 2, 3));
  } else {
    sum = recur(l, TRACE(t, "Mul", reset, l->hidden), input, 2, 3);
  }
  trace_value *candidate = gate(l, 1, sum);
  l->hidden = TRACE(t, "pipit.MulAdd", TRACE(t, "Sub", l->hidden, candidate), update, candidate);
}

// Each gate has an activation of its own, so that it can join the chain that uses it.
static trace_value *lstm_gate(const layer *l, trace_value *sums, int index) {
  trace_value *sum = columns(l, sums, index, index + 1);
  if (l->peepholes) {
    sum = TRACE(l->t, "pipit.MulAdd", l->cell, columns(l, l->peepholes, index, index + 1), sum);
  }
  return gate(l, 0, sum);
}

static void step_lstm(layer *l, trace_value *input) {
  enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE };
  trace *t = l->t;
  trace_value *sums = recur(l, l->hidden, input, 0, 4);
  trace_value *admit = lstm_gate(l, sums, INPUT_GATE);
  trace_value *keep = op_attr_int(l->attrs, "input_forget", 0)
                          ? TRACE(t, "Sub", trace_scalar(t, l->type, 1), admit)
                          : lstm_gate(l, sums, FORGET_GATE);
  trace_value *fresh = TRACE(t, "Mul", admit, gate(l, 1, columns(l, sums, 3, 4)));
  l->cell = TRACE(t, "pipit.MulAdd", l->cell, keep, fresh);
  l->hidden = TRACE(t, "Mul", lstm_gate(l, sums, OUTPUT_GATE), activate(l, 2, l->cell));
}

static const struct {
  int gates, function_count;
  const char *functions[3];
  void (*step)(layer *l, trace_value *input);
} kinds[] = {
    [RNN] = {1, 1, {"Tanh"}, step_rnn},
    [GRU] = {3, 2, {"Sigmoid", "Tanh"}, step_gru},
    [LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm},
};

static float next_parameter(op_attrs attrs, const char *name, int *used, float fallback) {
  const pipit_attribute *list = op_attr_find(attrs, name, PIPIT_ATTRIBUTE_FLOATS);
  return list && *used < list->count ? ((const float *)list->values)[(*used)++] : fallback;
}

static pipit_status read_activations(const lower_call *call, int directions, activation *result) {
  const pipit_attribute *names = op_attr_find(call->attrs, "activations", PIPIT_ATTRIBUTE_STRINGS);
  int each = kinds[call->variant].function_count, alphas = 0, betas = 0;
  OP_REQUIRE(!names || names->count >= each * directions, "activations must have %d names",
             each * directions);
  for (int i = 0; i < each * directions; i++) {
    const char *name =
        names ? ((const char *const *)names->values)[i] : kinds[call->variant].functions[i % each];
    int known = 0;
    while (strcasecmp(name, known_activations[known].name)) {
      OP_SUPPORT(++known < OP_COUNT(known_activations), "the activation '%s' is unknown", name);
    }
    activation f = known_activations[known];
    if (f.parameter_count > 0)
      f.alpha = next_parameter(call->attrs, "activation_alpha", &alphas, f.alpha);
    if (f.parameter_count > 1)
      f.beta = next_parameter(call->attrs, "activation_beta", &betas, f.beta);
    result[i] = f;
  }
  return PIPIT_OK;
}

// Slice `index` of a stack of matrices.
static trace_value *matrix(trace *t, trace_value *stack, int64_t index) {
  return trace_reshape(t, trace_slice(t, stack, 0, index, index + 1), 2, stack->tensor.shape + 1);
}

// The share of the input and the biases in every step's gates: [steps, batch, gates * width].
static trace_value *input_product(layer *l, trace_value *const *in, int kind, int side) {
  trace *t = l->t;
  trace_value *product =
      TRACE(t, "MatMul", in[X], trace_transpose(t, matrix(t, in[WEIGHTS], side), LIST(1, 0)));
  if (!in[BIAS]) return product;
  int gates = kinds[kind].gates;
  trace_value *both = trace_slice(t, in[BIAS], 0, side, side + 1);
  trace_value *recurrent = columns(l, both, gates, 2 * gates);
  if (kind == GRU && op_attr_int(l->attrs, "linear_before_reset", 0)) {
    l->reset_bias = trace_reshape(t, columns(l, recurrent, 2, 3), 1, &l->width);
    recurrent =
        TRACE(t, "Pad", columns(l, recurrent, 0, 2), trace_ints(t, 4, LIST(0, 0, 0, l->width)));
  }
  trace_value *bias = TRACE(t, "Add", columns(l, both, 0, gates), recurrent);
  return TRACE(t, "Add", product, trace_reshape(t, bias, 1, LIST(gates * l->width)));
}

// `x` in the sequences that are longer than `step`, and `otherwise` in the rest.
static trace_value *while_running(trace *t, trace_value *lengths, int64_t step, trace_value *x,
                                  trace_value *otherwise) {
  if (!lengths) return x;
  return TRACE(t, "Where", TRACE(t, "Greater", lengths, trace_scalar(t, PIPIT_INT32, (double)step)),
               x, otherwise);
}

// Concatenates by halves, as planning memory is slow with thousands of parts alive at once.
static trace_value *join(trace *t, trace_value *const *parts, int count) {
  op_attrs by_rows = OP_ATTRS(OP_INT("axis", 0));
  if (count <= 256) return trace_apply_one(t, "Concat", by_rows, parts, count);
  return TRACE_WITH(t, "Concat", by_rows, join(t, parts, count / 2),
                    join(t, parts + count / 2, count - count / 2));
}

// Runs one direction. Its results are Y [steps, 1, batch, width], and Y_h and Y_c [1, batch,
// width].
static void unroll(layer *l, trace_value *const *in, int kind, int side, bool backwards,
                   trace_value **results) {
  trace *t = l->t;
  int64_t steps = in[X]->tensor.shape[0], batch = in[X]->tensor.shape[1];
  trace_value **history = trace_alloc(t, (size_t)steps + 1, sizeof(trace_value *));
  trace_value *zero = trace_scalar(t, l->type, 0);
  trace_value *zeros = trace_expand(t, zero, 2, LIST(batch, l->width));
  trace_value *lengths = in[LENGTHS] ? trace_reshape(t, in[LENGTHS], 2, LIST(batch, 1)) : NULL;
  trace_value *inputs = input_product(l, in, kind, side);
  l->recurrence = trace_transpose(t, matrix(t, in[RECURRENCE], side), LIST(1, 0));
  l->peepholes = in[PEEPHOLES] ? trace_slice(t, in[PEEPHOLES], 0, side, side + 1) : NULL;
  l->hidden = in[FIRST_HIDDEN] ? matrix(t, in[FIRST_HIDDEN], side) : zeros;
  l->cell = in[FIRST_CELL] ? matrix(t, in[FIRST_CELL], side) : zeros;
  for (int64_t done = 0; done < steps && history && t->status == PIPIT_OK; done++) {
    int64_t step = backwards ? steps - 1 - done : done;
    trace_value *hidden = l->hidden, *cell = l->cell;
    kinds[kind].step(l, matrix(t, inputs, step));
    history[done] = while_running(t, lengths, step, l->hidden, zero);
    l->hidden = while_running(t, lengths, step, l->hidden, hidden);
    l->cell = while_running(t, lengths, step, l->cell, cell);
  }
  trace_value *y =
      steps > 0 && history ? join(t, history, (int)steps) : trace_slice(t, zeros, 0, 0, 0);
  results[0] = trace_reshape(t, y, 4, LIST(steps, 1, batch, l->width));
  if (backwards) {
    trace_value *back = trace_ints(t, 1, LIST(-1));
    results[0] = TRACE(t, "Slice", results[0], back, trace_ints(t, 1, LIST(INT64_MIN)), NULL, back);
  }
  // An empty sequence ends in zeros, as in onnxruntime.
  const int64_t state[] = {1, batch, l->width};
  results[1] = trace_reshape(t, while_running(t, lengths, 0, l->hidden, zero), 3, state);
  results[2] = trace_reshape(t, while_running(t, lengths, 0, l->cell, zero), 3, state);
}

static pipit_status check_shapes(trace_value *const *in, int gates, int directions,
                                 bool batch_first, int64_t width) {
  const pipit_tensor *x = &in[X]->tensor;
  int64_t batch = x->shape[!batch_first], rows = gates * width;
  const int64_t *state =
      batch_first ? LIST(batch, directions, width) : LIST(directions, batch, width);
  const struct {
    const char *name;
    pipit_tensor tensor;
  } wanted[] = {
      [WEIGHTS] = {"W", op_tensor(x->type, 3, LIST(directions, rows, x->shape[2]))},
      [RECURRENCE] = {"R", op_tensor(x->type, 3, LIST(directions, rows, width))},
      [BIAS] = {"B", op_tensor(x->type, 2, LIST(directions, 2 * rows))},
      [LENGTHS] = {"sequence_lens", op_tensor(PIPIT_INT32, 1, &batch)},
      [FIRST_HIDDEN] = {"initial_h", op_tensor(x->type, 3, state)},
      [FIRST_CELL] = {"initial_c", op_tensor(x->type, 3, state)},
      [PEEPHOLES] = {"P", op_tensor(x->type, 2, LIST(directions, 3 * width))},
  };
  for (int i = WEIGHTS; i <= PEEPHOLES; i++) {
    const pipit_tensor *tensor = &wanted[i].tensor;
    OP_REQUIRE(
        !in[i] || (in[i]->tensor.type == tensor->type && op_same_shape(&in[i]->tensor, tensor)),
        "%s is %s %s, not %s %s", wanted[i].name, pipit_type_name(in[i]->tensor.type),
        op_shape_text(&in[i]->tensor).text, pipit_type_name(tensor->type),
        op_shape_text(tensor).text);
  }
  return PIPIT_OK;
}

static pipit_status lower_recurrent(trace *t, lower_call *call) {
  trace_value *in[PEEPHOLES + 1] = {call->inputs[X], call->inputs[WEIGHTS],
                                    call->inputs[RECURRENCE]};
  for (int i = BIAS; i < call->input_count; i++) in[i] = call->inputs[i];
  int kind = call->variant, direction;
  OP_TRY(op_attr_choice(call->attrs, "direction",
                        (const char *const[]){"forward", "reverse", "bidirectional", NULL},
                        &direction));
  int directions = direction == BIDIRECTIONAL ? 2 : 1;
  bool batch_first = op_attr_int(call->attrs, "layout", 0) != 0;
  OP_REQUIRE(in[X]->tensor.rank == 3 && in[RECURRENCE]->tensor.rank == 3,
             "X and R must have 3 axes");
  int64_t width = in[RECURRENCE]->tensor.shape[2], steps = in[X]->tensor.shape[batch_first];
  OP_REQUIRE(op_attr_int(call->attrs, "hidden_size", width) == width,
             "hidden_size differs from R's last axis, %" PRId64, width);
  OP_TRY(check_shapes(in, kinds[kind].gates, directions, batch_first, width));
  OP_SUPPORT(steps <= MAX_STEPS, "X has %" PRId64 " steps; pipit unrolls " STEP_LIMIT, steps);
  activation functions[6];
  OP_TRY(read_activations(call, directions, functions));

  if (batch_first) {
    in[X] = trace_transpose(t, in[X], LIST(1, 0, 2));
    for (int i = FIRST_HIDDEN; i <= FIRST_CELL; i++) {
      if (in[i]) in[i] = trace_transpose(t, in[i], LIST(1, 0, 2));
    }
  }
  trace_value *results[2][3];
  for (int side = 0; side < directions; side++) {
    layer l = {.t = t,
               .attrs = call->attrs,
               .type = in[X]->tensor.type,
               .width = width,
               .functions = functions + side * kinds[kind].function_count};
    unroll(&l, in, kind, side, side == 1 || direction == REVERSE, results[side]);
  }
  for (int i = 0; i < OP_MIN(call->output_count, 3); i++) {
    trace_value *y = results[0][i];
    if (directions == 2)
      y = TRACE_WITH(t, "Concat", OP_ATTRS(OP_INT("axis", i == 0)), y, results[1][i]);
    if (batch_first) y = trace_transpose(t, y, i == 0 ? LIST(2, 0, 1, 3) : LIST(1, 0, 2));
    call->outputs[i] = y;
  }
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"GRU", 3, 6, 2, OP_FLOATS, STEP_LIMIT}, lower_recurrent, GRU},
    {{"LSTM", 3, 8, 3, OP_FLOATS, STEP_LIMIT}, lower_recurrent, LSTM},
    {{"RNN", 3, 6, 2, OP_FLOATS, STEP_LIMIT}, lower_recurrent, RNN},
};

const lower_family lower_recurrent_family = {defs, OP_COUNT(defs)};
