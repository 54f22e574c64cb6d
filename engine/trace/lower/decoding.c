// The operators that a decoder needs beside those of ops/decoding.
#include "engine/trace/lower.h"
#include "ops/quantized/choosing.h"

// pipit.LastToken(x, count): of [batch, tokens, ...], the token before `count`, which is one int32.
static pipit_status lower_last_token(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *count = trace_reshape(t, call->inputs[1], 1, LIST(1));
  OP_REQUIRE(x->tensor.rank >= 2, "%s has no axis of tokens", op_shape_text(&x->tensor).text);
  trace_value *last = TRACE(t, "Sub", count, trace_scalar(t, count->tensor.type, 1));
  call->outputs[0] =
      x->tensor.shape[1] == 1 ? x : TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", 1)), x, last);
  return PIPIT_OK;
}

// pipit.Positions(ids, first, limit): for [1, tokens], the numbers from `first`, which is below
// `limit`, on. They stop rising just below `limit`.
static pipit_status lower_positions(trace *t, lower_call *call) {
  const pipit_tensor *ids = &call->inputs[0]->tensor;
  OP_REQUIRE(ids->rank == 2, "the ids are %s, and need 2 axes", op_shape_text(ids).text);
  trace_value *first = trace_reshape(t, call->inputs[1], 2, LIST(1, 1));
  pipit_type type = first->tensor.type;
  trace_value *all =
      TRACE(t, "Add", first, trace_cast(t, trace_range(t, 0, ids->shape[1], 0), type));
  trace_value *last =
      TRACE(t, "Sub", trace_cast(t, call->inputs[2], type), trace_scalar(t, type, 1));
  call->outputs[0] = ids->shape[1] == 1 ? first : TRACE(t, "Min", all, last);
  return PIPIT_OK;
}

// pipit.QuantizedLinear(x, weights): x times the transpose of the weights, quantised to `bits`.
// With `rounds_x`, the CPU rounds x to int8 too.
static pipit_status lower_quantized_linear(trace *t, lower_call *call) {
  trace_value *chosen[CHOSEN_OUTPUTS];
  trace_apply(t, "pipit.ChooseLevels", call->attrs, &call->inputs[1], 1, chosen, CHOSEN_OUTPUTS);
  int64_t bits = op_attr_int(call->attrs, "bits", 8);
  for (int i = 0; i < CHOSEN_OUTPUTS; i++) chosen[i] = trace_swap_last_axes(t, chosen[i]);
  op_attrs attrs =
      OP_ATTRS(OP_INT("bits", bits), OP_INT("block_size", CHOOSING_BLOCK),
               OP_INT("rounds_x", !t->target.cuda && op_attr_int(call->attrs, "rounds_x", 0)));
  call->outputs[0] =
      TRACE_WITH(t, "pipit.BlockMatMul", attrs, call->inputs[0], chosen[CHOSEN_LEVELS], NULL, NULL,
                 chosen[CHOSEN_ZEROS], chosen[CHOSEN_SCALES]);
  return PIPIT_OK;
}

// pipit.UnlessEmpty(x, other): x, or `other` if x has no elements.
static pipit_status lower_unless_empty(trace *t, lower_call *call) {
  call->outputs[0] = call->inputs[pipit_tensor_count(&call->inputs[0]->tensor) == 0];
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"pipit.LastToken", 2, 2, 1, OP_ALL_TYPES}, lower_last_token},
    {{"pipit.Positions", 3, 3, 1, OP_INTEGERS}, lower_positions},
    {{"pipit.QuantizedLinear", 2, 2, 1, OP_FAST_FLOATS}, lower_quantized_linear},
    {{"pipit.UnlessEmpty", 2, 2, 1, OP_ALL_TYPES}, lower_unless_empty},
};

const lower_family lower_decoding_family = {defs, OP_COUNT(defs)};
