// Such a tensor is a shape, and an ordinary value with the same elements in row-major order. Axes
// that a Transpose keeps together count as one, so it nearly always fits an ordinary Transpose.
#include "engine/trace/many_axes.h"

#include <inttypes.h>

#include "ops/core/element.h"

#define MOST_AXES 32

typedef struct many_axes {
  trace_value *elements;
  int rank;
  int64_t shape[MOST_AXES];
} many_axes;

void many_axes_refuse(trace *t, const trace_value *value, const char *user) {
  if (!value || !value->many_axes) return;
  trace_check(t, OP_FAIL(PIPIT_UNSUPPORTED,
                         "%s has a tensor of %d axes; the limit is %d, except between the Reshapes "
                         "and Transposes of one plan",
                         user, value->many_axes->rank, PIPIT_MAX_RANK));
}

static pipit_status reshape(trace *t, op_attrs attrs, trace_value *sizes, many_axes *x) {
  const pipit_tensor *list = trace_read(t, sizes);
  if (!list) return t->status;
  OP_SUPPORT(pipit_tensor_count(list) <= MOST_AXES,
             "the shape has %" PRId64 " axes; the limit is %d", pipit_tensor_count(list),
             MOST_AXES);
  many_axes y = {x->elements, (int)pipit_tensor_count(list)};
  int free_axis = -1;
  // Sizes of 0 are left out of these products, so that an empty batch still tells the free size.
  int64_t had = 1, known = 1, count = pipit_tensor_count(&x->elements->tensor);
  bool empty = false;
  for (int axis = 0; axis < x->rank; axis++) had *= OP_MAX(x->shape[axis], 1);
  for (int axis = 0; axis < y.rank; axis++) {
    int64_t size = op_get_int(list, axis);
    if (size == 0 && axis < x->rank && !op_attr_int(attrs, "allowzero", 0)) size = x->shape[axis];
    if (size == -1 && free_axis < 0) free_axis = axis;
    OP_REQUIRE((size >= 0 || axis == free_axis) && size <= OP_MAX_ELEMENTS / known,
               "axis %d cannot have the size %" PRId64, axis, size);
    known *= OP_MAX(size, 1);
    empty |= size == 0;
    y.shape[axis] = size;
  }
  if (free_axis >= 0) known *= y.shape[free_axis] = (empty ? had : count) / known;
  OP_REQUIRE((empty ? 0 : known) == count,
             "the shape of %d axes does not fit the input's %" PRId64 " elements", y.rank, count);
  *x = y;
  return PIPIT_OK;
}

// Reorders `count` axes of `x`, from `from` to `to`, if one ordinary Transpose can.
static bool reorder(trace *t, many_axes *x, const int *from, const int *to, int count) {
  int place[MOST_AXES], starts[PIPIT_MAX_RANK], runs = 0;
  int64_t sizes[PIPIT_MAX_RANK], shape[PIPIT_MAX_RANK] = {0}, order[PIPIT_MAX_RANK] = {0};
  for (int i = 0; i < count; i++) place[from[i]] = i;
  for (int i = 0; i < count; i++) {
    if (i == 0 || place[to[i]] != place[to[i - 1]] + 1) {
      if (runs == PIPIT_MAX_RANK) return false;
      starts[runs] = place[to[i]];
      sizes[runs++] = 1;
    }
    sizes[runs - 1] *= x->shape[to[i]];
  }
  for (int run = 0; run < runs; run++) {
    for (int other = 0; other < runs; other++) order[run] += starts[other] < starts[run];
    shape[order[run]] = sizes[run];
  }
  x->elements = trace_transpose(t, trace_reshape(t, x->elements, runs, shape), order);
  return true;
}

// Each pass brings as many axes to their places as it can, and leaves the others in their order.
static void move_axes(trace *t, many_axes *x, const int *wanted, int count) {
  int now[MOST_AXES], next[MOST_AXES];
  for (int axis = 0, i = 0; axis < x->rank; axis++) {
    if (x->shape[axis] != 1) now[i++] = axis;
  }
  size_t bytes = (size_t)count * sizeof *now;
  for (int placed = count; memcmp(now, wanted, bytes); placed--) {
    uint64_t taken = 0;
    for (int i = 0; i < placed; i++) taken |= (uint64_t)1 << (next[i] = wanted[i]);
    for (int i = 0, end = placed; i < count; i++) {
      if (!(taken >> now[i] & 1)) next[end++] = now[i];
    }
    if (!reorder(t, x, now, next, count)) continue;
    memcpy(now, next, bytes);
    placed = count + 1;
  }
}

static pipit_status transpose(trace *t, op_attrs attrs, many_axes *x) {
  const int64_t *perm;
  int given = op_attr_ints(attrs, "perm", &perm), wanted[MOST_AXES], count = 0;
  OP_REQUIRE(!given || given == x->rank, "perm has %d axes, but the input has %d", given, x->rank);
  int64_t shape[MOST_AXES] = {0};
  uint64_t seen = 0;
  for (int i = 0, axis; i < x->rank; i++) {
    OP_TRY(op_axis(given ? perm[i] : x->rank - 1 - i, x->rank, &axis));
    OP_REQUIRE(!(seen >> axis & 1), "perm: axis %d is given twice", axis);
    seen |= (uint64_t)1 << axis;
    shape[i] = x->shape[axis];
    if (shape[i] != 1) wanted[count++] = axis;
  }
  move_axes(t, x, wanted, count);
  memcpy(x->shape, shape, sizeof shape);
  return PIPIT_OK;
}

static trace_value *shape_of(trace *t, op_attrs attrs, const many_axes *x) {
  return trace_slice(t, trace_ints(t, x->rank, x->shape), 0, op_attr_int(attrs, "start", 0),
                     op_attr_int(attrs, "end", x->rank));
}

bool many_axes_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                     int input_count, trace_value **outputs, int output_count) {
  bool has_one_result = input_count > 0 && inputs[0] && output_count == 1;
  bool reshapes = has_one_result && input_count == 2 && !strcmp(op, "Reshape");
  bool takes =
      has_one_result && inputs[0]->many_axes &&
      (reshapes || (input_count == 1 &&
                    (!strcmp(op, "Transpose") || !strcmp(op, "Identity") || !strcmp(op, "Shape"))));
  for (int i = takes; i < input_count; i++) many_axes_refuse(t, inputs[i], op);
  if (t->status != PIPIT_OK) return true;
  if (!takes && !(reshapes && pipit_tensor_count(&inputs[1]->tensor) > PIPIT_MAX_RANK))
    return false;

  many_axes *x = trace_alloc(t, 1, sizeof *x);
  if (!x) return true;
  *x = takes ? *inputs[0]->many_axes : (many_axes){inputs[0], inputs[0]->tensor.rank};
  if (!takes) memcpy(x->shape, inputs[0]->tensor.shape, sizeof inputs[0]->tensor.shape);
  if (reshapes) trace_check(t, reshape(t, attrs, inputs[1], x));
  if (!strcmp(op, "Transpose")) trace_check(t, transpose(t, attrs, x));
  if (!strcmp(op, "Shape")) {
    outputs[0] = shape_of(t, attrs, x);
  } else if (x->rank <= PIPIT_MAX_RANK) {
    outputs[0] = trace_reshape(t, x->elements, x->rank, x->shape);
  } else {
    outputs[0] = trace_leaf(t, &(pipit_tensor){.type = x->elements->tensor.type}, -1);
    outputs[0]->many_axes = x;
  }
  return true;
}
