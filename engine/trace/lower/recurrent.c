// RNN, GRU and LSTM. The inputs of all steps and both directions go through one MatMul, and
// ops/recurrent does the rest.
#include "ops/recurrent/recurrent.h"

#include <inttypes.h>

#include "engine/trace/lower.h"

enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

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

// The share of the input and the biases in every gate: [X's first two axes, directions, gates *
// width]. The last `held` of the recurrent biases are left out.
static trace_value *project(trace *t, trace_value *const *in, int64_t held) {
  const int64_t *x = in[X]->tensor.shape, *w = in[WEIGHTS]->tensor.shape, columns = w[0] * w[1];
  trace_value *weights = trace_reshape(t, in[WEIGHTS], 2, LIST(columns, w[2]));
  trace_value *product = TRACE(t, "MatMul", in[X], trace_transpose(t, weights, LIST(1, 0)));
  if (in[BIAS]) {
    trace_value *recurrent = trace_slice(t, in[BIAS], 1, w[1], 2 * w[1] - held);
    if (held) recurrent = TRACE(t, "Pad", recurrent, trace_ints(t, 4, LIST(0, 0, 0, held)));
    trace_value *bias = TRACE(t, "Add", trace_slice(t, in[BIAS], 1, 0, w[1]), recurrent);
    product = TRACE(t, "Add", product, trace_reshape(t, bias, 1, &columns));
  }
  return trace_reshape(t, product, 4, LIST(x[0], x[1], w[0], w[1]));
}

static pipit_status lower_recurrent(trace *t, lower_call *call) {
  static const char *const names[] = {[RECURRENT_RNN] = "pipit.RNN",
                                      [RECURRENT_GRU] = "pipit.GRU",
                                      [RECURRENT_LSTM] = "pipit.LSTM"};
  trace_value *in[PEEPHOLES + 1] = {call->inputs[X], call->inputs[WEIGHTS],
                                    call->inputs[RECURRENCE]};
  for (int i = BIAS; i < call->input_count; i++) in[i] = call->inputs[i];
  int gates = call->variant, direction;
  OP_TRY(op_attr_choice(call->attrs, "direction",
                        (const char *const[]){"forward", "reverse", "bidirectional", NULL},
                        &direction));
  int directions = direction == BIDIRECTIONAL ? 2 : 1;
  bool batch_first = op_attr_int(call->attrs, "layout", 0) != 0;
  OP_REQUIRE(in[X]->tensor.rank == 3 && in[RECURRENCE]->tensor.rank == 3,
             "X and R must have 3 axes");
  int64_t width = in[RECURRENCE]->tensor.shape[2];
  OP_REQUIRE(op_attr_int(call->attrs, "hidden_size", width) == width,
             "hidden_size differs from R's last axis, %" PRId64, width);
  OP_TRY(check_shapes(in, gates, directions, batch_first, width));

  bool holds_bias =
      gates == RECURRENT_GRU && in[BIAS] && op_attr_int(call->attrs, "linear_before_reset", 0);
  trace_value *diagonal =
      holds_bias ? trace_slice(t, in[BIAS], 1, 5 * width, 6 * width) : in[PEEPHOLES];
  if (diagonal)
    diagonal = trace_reshape(t, diagonal, 3, LIST(directions, 1, holds_bias ? width : 3 * width));
  for (int i = FIRST_HIDDEN; batch_first && i <= FIRST_CELL; i++) {
    if (in[i]) in[i] = trace_transpose(t, in[i], LIST(1, 0, 2));
  }
  trace_value *x = trace_transpose(t, project(t, in, holds_bias ? width : 0),
                                   batch_first ? LIST(1, 2, 0, 3) : LIST(0, 2, 1, 3));
  trace_value *weights = trace_reshape(t, in[RECURRENCE], 4, LIST(directions, gates, width, width));
  trace_value *inputs[] = {x, weights, diagonal, in[LENGTHS], in[FIRST_HIDDEN], in[FIRST_CELL]};
  trace_apply(t, names[gates], call->attrs, inputs, OP_COUNT(inputs), call->outputs,
              call->output_count);
  for (int i = 0; batch_first && i < call->output_count; i++) {
    call->outputs[i] =
        trace_transpose(t, call->outputs[i], i == 0 ? LIST(2, 0, 1, 3) : LIST(1, 0, 2));
  }
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"GRU", 3, 6, 2, OP_FLOATS}, lower_recurrent, RECURRENT_GRU},
    {{"LSTM", 3, 8, 3, OP_FLOATS}, lower_recurrent, RECURRENT_LSTM},
    {{"RNN", 3, 6, 2, OP_FLOATS}, lower_recurrent, RECURRENT_RNN},
};

const lower_family lower_recurrent_family = {defs, OP_COUNT(defs)};
