// Operators that only read or change a shape, and those that make a tensor from one.
#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/core/element.h"
#include "ops/movement/views.h"

static pipit_status lower_identity(trace *t, lower_call *call) {
  call->outputs[0] = call->inputs[0];
  return PIPIT_OK;
}

static pipit_status lower_dropout(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  if (call->inputs[2]) {
    const pipit_tensor *training = trace_read(t, call->inputs[2]);
    if (!training) return t->status;
    OP_REQUIRE(pipit_tensor_count(training) == 1, "training_mode must be a scalar");
    OP_SUPPORT(!op_get_int(training, 0), "training mode is not supported");
  }
  call->outputs[0] = call->inputs[0];
  if (call->output_count > 1) {
    call->outputs[1] = trace_expand(t, trace_scalar(t, PIPIT_BOOL, 1), x->rank, x->shape);
  }
  return PIPIT_OK;
}

static int clamp_axis(int64_t axis, int rank) {
  return (int)(axis < 0 ? OP_MAX(axis + rank, 0) : OP_MIN(axis, rank));
}

static pipit_status lower_shape(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int start = clamp_axis(op_attr_int(call->attrs, "start", 0), x->rank);
  int end = clamp_axis(op_attr_int(call->attrs, "end", x->rank), x->rank);
  call->outputs[0] = trace_ints(t, OP_MAX(end - start, 0), x->shape + start);
  return PIPIT_OK;
}

static pipit_status lower_size(trace *t, lower_call *call) {
  call->outputs[0] =
      trace_scalar(t, PIPIT_INT64, (double)pipit_tensor_count(&call->inputs[0]->tensor));
  return PIPIT_OK;
}

static pipit_status lower_flatten(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int64_t asked = op_attr_int(call->attrs, "axis", 1);
  int axis = x->rank;
  if (asked != x->rank) OP_TRY(op_axis(asked, x->rank, &axis));
  const int64_t shape[] = {op_tensor_extent(x, 0, axis), op_tensor_extent(x, axis, x->rank)};
  call->outputs[0] = trace_reshape(t, call->inputs[0], 2, shape);
  return PIPIT_OK;
}

static pipit_status read_axis_set(const pipit_tensor *list, int rank, unsigned *set) {
  int axes[PIPIT_MAX_RANK];
  int64_t count = pipit_tensor_count(list);
  OP_TRY(movement_read_axes(list, count, rank, axes));
  for (int i = 0; i < count; i++) *set |= 1u << axes[i];
  return PIPIT_OK;
}

static pipit_status lower_squeeze(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  unsigned named = 0;
  if (call->inputs[1]) {
    const pipit_tensor *axes = trace_read(t, call->inputs[1]);
    if (!axes) return t->status;
    OP_TRY(read_axis_set(axes, x->rank, &named));
  }
  int64_t shape[PIPIT_MAX_RANK] = {0};
  int rank = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    bool dropped = named ? named >> axis & 1 : x->shape[axis] == 1;
    OP_REQUIRE(!dropped || x->shape[axis] == 1, "axis %d of %s does not have size 1", axis,
               op_shape_text(x).text);
    if (!dropped) shape[rank++] = x->shape[axis];
  }
  call->outputs[0] = trace_reshape(t, call->inputs[0], rank, shape);
  return PIPIT_OK;
}

static pipit_status lower_unsqueeze(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor, *axes = trace_read(t, call->inputs[1]);
  if (!axes) return t->status;
  int64_t rank = x->rank + pipit_tensor_count(axes), shape[PIPIT_MAX_RANK] = {0};
  OP_SUPPORT(rank <= PIPIT_MAX_RANK, "the result has %" PRId64 " axes; the limit is %d", rank,
             PIPIT_MAX_RANK);
  unsigned added = 0;
  OP_TRY(read_axis_set(axes, (int)rank, &added));
  for (int axis = 0, old = 0; axis < rank; axis++)
    shape[axis] = added >> axis & 1 ? 1 : x->shape[old++];
  call->outputs[0] = trace_reshape(t, call->inputs[0], (int)rank, shape);
  return PIPIT_OK;
}

static pipit_status lower_constant_of_shape(trace *t, lower_call *call) {
  const pipit_attribute *value = op_attr_find(call->attrs, "value", PIPIT_ATTRIBUTE_TENSOR);
  float zero = 0;
  pipit_tensor scalar = {&zero, PIPIT_FLOAT32};
  if (value && value->count > 0) {
    scalar = *(const pipit_tensor *)value->values;
    OP_TRY(op_tensor_check(&scalar));
    OP_REQUIRE(pipit_tensor_count(&scalar) == 1, "the value must have one element, but is %s",
               op_shape_text(&scalar).text);
    scalar.rank = 0;
  }
  call->outputs[0] = TRACE(t, "Expand", trace_constant(t, &scalar), call->inputs[0]);
  return PIPIT_OK;
}

// Integers are counted exactly, whatever their size.
static double range_count(const pipit_tensor *start, const pipit_tensor *limit,
                          const pipit_tensor *delta) {
  if (OP_TYPE_IN(start->type, OP_FLOATS)) {
    return ceil((op_get_double(limit, 0) - op_get_double(start, 0)) / op_get_double(delta, 0));
  }
  int64_t step = op_get_int(delta, 0);
  int64_t low = op_get_int(step > 0 ? start : limit, 0);
  int64_t high = op_get_int(step > 0 ? limit : start, 0);
  uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
  uint64_t count = high > low && stride ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
  return (double)count;
}

static pipit_status lower_range(trace *t, lower_call *call) {
  enum { START, LIMIT, DELTA, INPUTS };
  const pipit_tensor *in[INPUTS];
  for (int i = 0; i < INPUTS; i++) {
    in[i] = trace_read(t, call->inputs[i]);
    if (!in[i]) return t->status;
    OP_REQUIRE(pipit_tensor_count(in[i]) == 1 && in[i]->type == in[START]->type,
               "start, limit and delta must be scalars of one type");
  }
  double start = op_get_double(in[START], 0), delta = op_get_double(in[DELTA], 0);
  OP_REQUIRE(delta != 0, "delta is 0");
  double length = range_count(in[START], in[LIMIT], in[DELTA]);
  OP_REQUIRE(length <= (double)OP_MAX_ELEMENTS, "the range has %g elements; the limit is 2^40",
             length);
  int64_t count = length > 0 ? (int64_t)length : 0;
  pipit_tensor range = op_tensor(in[START]->type, 1, &count);
  if (!trace_spend(t, (double)pipit_tensor_count(&range))) return t->status;
  range.data = trace_alloc(t, (size_t)count + 1, pipit_type_size(range.type));
  if (!range.data) return t->status;
  uint64_t first = (uint64_t)op_get_int(in[START], 0), step = (uint64_t)op_get_int(in[DELTA], 0);
  for (int64_t i = 0; i < count; i++) {
    if (OP_TYPE_IN(range.type, OP_FLOATS)) {
      op_store_double(range.data, range.type, i, start + (double)i * delta);
    } else {
      op_store_int(range.data, range.type, i, (int64_t)(first + (uint64_t)i * step));
    }
  }
  call->outputs[0] = trace_constant(t, &range);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"ConstantOfShape", 1, 1, 1, OP_TYPE_BIT(PIPIT_INT64)}, lower_constant_of_shape},
    {{"Dropout", 1, 3, 2, OP_FLOATS, "no training mode"}, lower_dropout},
    {{"Flatten", 1, 1, 1, OP_ALL_TYPES}, lower_flatten},
    {{"Identity", 1, 1, 1, OP_ALL_TYPES}, lower_identity},
    {{"Range", 3, 3, 1, OP_FLOATS | OP_SIGNED}, lower_range},
    {{"Shape", 1, 1, 1, OP_ALL_TYPES}, lower_shape},
    {{"Size", 1, 1, 1, OP_ALL_TYPES}, lower_size},
    {{"Squeeze", 1, 2, 1, OP_ALL_TYPES}, lower_squeeze},
    {{"Unsqueeze", 2, 2, 1, OP_ALL_TYPES}, lower_unsqueeze},
};

const lower_family lower_shape_family = {defs, OP_COUNT(defs)};
