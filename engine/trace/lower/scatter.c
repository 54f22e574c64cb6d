// The scatters. Their kernels lack only the mean, which is a sum over a count.
#include <string.h>

#include "engine/trace/lower.h"

enum { DATA, INDICES, UPDATES };

static trace_value *scatter(trace *t, const lower_call *call, const char *reduction,
                            trace_value *data, trace_value *updates) {
  op_attrs attrs = OP_ATTRS(OP_INT("axis", op_attr_int(call->attrs, "axis", 0)),
                            OP_STRING("reduction", reduction));
  return TRACE_WITH(t, call->variant ? "pipit.ScatterND" : "pipit.ScatterElements", attrs, data,
                    call->inputs[INDICES], updates);
}

static trace_value *ones_like(trace *t, const trace_value *x) {
  return trace_expand(t, trace_scalar(t, x->tensor.type, 1), x->tensor.rank, x->tensor.shape);
}

// Rounds towards minus infinity, where Div rounds towards zero.
static trace_value *floor_divide(trace *t, trace_value *x, trace_value *divisor) {
  return TRACE(t, "Div", TRACE(t, "Sub", x, TRACE(t, "Mod", x, divisor)), divisor);
}

// A sum of 64-bit integers may overflow where their mean does not, so each half is added up alone.
static trace_value *integer_mean(trace *t, const lower_call *call, trace_value *data,
                                 trace_value *updates, trace_value *counts) {
  trace_value *base = trace_scalar(t, data->tensor.type, 0x1p32);
  trace_value *high =
      scatter(t, call, "add", floor_divide(t, data, base), floor_divide(t, updates, base));
  trace_value *low =
      scatter(t, call, "add", TRACE(t, "Mod", data, base), TRACE(t, "Mod", updates, base));
  low = TRACE(t, "Add", low, TRACE(t, "Mul", TRACE(t, "Mod", high, counts), base));
  return TRACE(t, "Add", TRACE(t, "Mul", floor_divide(t, high, counts), base),
               TRACE(t, "Div", low, counts));
}

static pipit_status lower_scatter(trace *t, lower_call *call) {
  trace_value *data = call->inputs[DATA], *updates = call->inputs[UPDATES];
  const char *reduction = op_attr_string(call->attrs, "reduction", "none");
  if (strcmp(reduction, "mean")) {
    call->outputs[0] = scatter(t, call, reduction, data, updates);
    return PIPIT_OK;
  }
  pipit_type type = data->tensor.type;
  OP_REQUIRE(type != PIPIT_BOOL && updates->tensor.type == type,
             "a mean needs data and updates of one numeric type, not %s and %s",
             pipit_type_name(type), pipit_type_name(updates->tensor.type));
  bool floats = OP_TYPE_IN(type, OP_FLOATS);
  pipit_type wide = floats ? PIPIT_FLOAT64 : type == PIPIT_UINT64 ? type : PIPIT_INT64;
  data = trace_cast(t, data, wide);
  updates = trace_cast(t, updates, wide);
  trace_value *counts = scatter(t, call, "add", ones_like(t, data), ones_like(t, updates));
  trace_value *mean = floats ? TRACE(t, "Div", scatter(t, call, "add", data, updates), counts)
                             : integer_mean(t, call, data, updates, counts);
  call->outputs[0] = trace_cast(t, mean, type);
  return PIPIT_OK;
}

// Writes a run of tokens into each sequence's cache.
static pipit_status lower_tensor_scatter(trace *t, lower_call *call) {
  static const char *const modes[] = {"linear", "circular", NULL};
  trace_value *cache = call->inputs[0], *update = call->inputs[1], *starts = call->inputs[2];
  pipit_tensor run = cache->tensor;
  int axis, circular;
  OP_TRY(op_attr_choice(call->attrs, "mode", modes, &circular));
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", -2), run.rank, &axis));
  int64_t room = run.shape[axis];
  run.shape[axis] = update->tensor.shape[axis];
  OP_REQUIRE(axis > 0 && op_same_shape(&run, &update->tensor) && run.shape[axis] <= room,
             "the update %s does not fit the cache %s along axis %d",
             op_shape_text(&update->tensor).text, op_shape_text(&cache->tensor).text, axis);
  trace_value *places = trace_range(t, 0, run.shape[axis], run.rank - 1 - axis);
  if (starts) {
    starts = trace_reshape(t, starts, run.rank, LIST(run.shape[0], 1, 1, 1, 1, 1, 1, 1));
    places = TRACE(t, "Add", places, starts);
  }
  if (circular) places = TRACE(t, "Mod", places, trace_int(t, room));
  call->outputs[0] = TRACE_WITH(t, "pipit.ScatterElements", OP_ATTRS(OP_INT("axis", axis)), cache,
                                trace_expand(t, places, run.rank, run.shape), update);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"ScatterElements", 3, 3, 1, OP_ALL_TYPES}, lower_scatter, false},
    {{"ScatterND", 3, 3, 1, OP_ALL_TYPES}, lower_scatter, true},
    {{"TensorScatter", 2, 3, 1, OP_ALL_TYPES}, lower_tensor_scatter},
};

const lower_family lower_scatter_family = {defs, OP_COUNT(defs)};
