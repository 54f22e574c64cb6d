// Elementwise operators that take any number of inputs, or whose attributes pick the formula.
#include <math.h>

#include "engine/trace/lower.h"

enum { SUM, MEAN, MAX, MIN };

static pipit_status lower_variadic(trace *t, lower_call *call) {
  static const char *const steps[] = {"Add", "Add", "pipit.Max", "pipit.Min"};
  pipit_type type = call->inputs[0]->tensor.type;
  // The sum may outgrow float16 where the mean does not.
  pipit_type wide = call->variant == MEAN && type == PIPIT_FLOAT16 ? PIPIT_FLOAT32 : type;
  trace_value *result = trace_cast(t, call->inputs[0], wide);
  for (int i = 1; i < call->input_count; i++) {
    trace_value *x = call->inputs[i];
    result =
        TRACE(t, steps[call->variant], result, x->tensor.type == type ? trace_cast(t, x, wide) : x);
  }
  if (call->variant == MEAN) {
    result = trace_cast(t, TRACE(t, "Div", result, trace_scalar(t, wide, call->input_count)), type);
  }
  call->outputs[0] = result;
  return PIPIT_OK;
}

static pipit_status lower_bit_shift(trace *t, lower_call *call) {
  static const char *const directions[] = {"LEFT", "RIGHT", NULL};
  int right;
  OP_REQUIRE(op_attr_string(call->attrs, "direction", NULL), "the attribute direction is missing");
  OP_TRY(op_attr_choice(call->attrs, "direction", directions, &right));
  call->outputs[0] =
      TRACE(t, right ? "pipit.ShiftRight" : "pipit.ShiftLeft", call->inputs[0], call->inputs[1]);
  return PIPIT_OK;
}

static pipit_status lower_cast_like(trace *t, lower_call *call) {
  call->outputs[0] = trace_cast(t, call->inputs[0], call->inputs[1]->tensor.type);
  return PIPIT_OK;
}

static pipit_status lower_gelu(trace *t, lower_call *call) {
  static const char *const forms[] = {"none", "tanh", NULL};
  int approximate;
  OP_TRY(op_attr_choice(call->attrs, "approximate", forms, &approximate));
  call->outputs[0] = TRACE(t, approximate ? "pipit.GeluTanh" : "pipit.Gelu", call->inputs[0]);
  return PIPIT_OK;
}

enum { GELU, SWISH };

static pipit_status lower_gated(trace *t, lower_call *call) {
  trace_value *gate = call->inputs[0], *value = call->inputs[1];
  OP_REQUIRE(op_same_shape(&gate->tensor, &value->tensor), "the shapes %s and %s differ",
             op_shape_text(&gate->tensor).text, op_shape_text(&value->tensor).text);
  gate = TRACE_WITH(t, call->variant == GELU ? "Gelu" : "Swish", call->attrs, gate);
  call->outputs[0] = TRACE(t, "Mul", gate, value);
  return PIPIT_OK;
}

static pipit_status lower_is_inf(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0];
  bool positive = op_attr_int(call->attrs, "detect_positive", 1);
  bool negative = op_attr_int(call->attrs, "detect_negative", 1);
  double wanted = positive ? INFINITY : negative ? -INFINITY : NAN;  // nothing equals NaN
  call->outputs[0] = TRACE(t, "Equal", positive && negative ? TRACE(t, "Abs", x) : x,
                           trace_scalar(t, x->tensor.type, wanted));
  return PIPIT_OK;
}

static pipit_status lower_is_nan(trace *t, lower_call *call) {
  call->outputs[0] = TRACE(t, "Not", TRACE(t, "Equal", call->inputs[0], call->inputs[0]));
  return PIPIT_OK;
}

static pipit_status lower_mod(trace *t, lower_call *call) {
  const char *op = op_attr_int(call->attrs, "fmod", 0) ? "pipit.Fmod" : "pipit.Mod";
  call->outputs[0] = TRACE(t, op, call->inputs[0], call->inputs[1]);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"BitShift", 2, 2, 1, OP_INTEGERS}, lower_bit_shift},
    {{"CastLike", 2, 2, 1, OP_ALL_TYPES}, lower_cast_like},
    {{"GeGLU", 2, 2, 1, OP_FLOATS}, lower_gated, GELU},
    {{"Gelu", 1, 1, 1, OP_FLOATS}, lower_gelu},
    {{"IsInf", 1, 1, 1, OP_FLOATS}, lower_is_inf},
    {{"IsNaN", 1, 1, 1, OP_FLOATS}, lower_is_nan},
    {{"Max", 1, OP_VARIADIC, 1, OP_NUMBERS}, lower_variadic, MAX},
    {{"Mean", 1, OP_VARIADIC, 1, OP_FLOATS}, lower_variadic, MEAN},
    {{"Min", 1, OP_VARIADIC, 1, OP_NUMBERS}, lower_variadic, MIN},
    {{"Mod", 2, 2, 1, OP_NUMBERS}, lower_mod},
    {{"Sum", 1, OP_VARIADIC, 1, OP_FLOATS}, lower_variadic, SUM},
    {{"SwiGLU", 2, 2, 1, OP_FLOATS}, lower_gated, SWISH},
};

const lower_family lower_elementwise_family = {defs, OP_COUNT(defs)};
