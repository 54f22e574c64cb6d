// Movement operators that are views of their input, or selections by a mask of positions.
#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/core/element.h"

// One index that is known when planning picks a slice, which costs no kernel.
static pipit_status lower_gather(trace *t, lower_call *call) {
  trace_value *data = call->inputs[0], *indices = call->inputs[1];
  const pipit_tensor *x = &data->tensor, *list = &indices->tensor;
  bool is_index = list->type == PIPIT_INT32 || list->type == PIPIT_INT64;
  if (!indices->constant || !is_index || pipit_tensor_count(list) != 1) {
    call->outputs[0] = TRACE_WITH(t, "pipit.Gather", call->attrs, data, indices);
    return PIPIT_OK;
  }
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", 0), x->rank, &axis));
  list = trace_read(t, indices);
  if (!list) return t->status;
  int64_t index = op_get_int(list, 0), size = x->shape[axis], shape[2 * PIPIT_MAX_RANK] = {0};
  OP_REQUIRE(index >= -size && index < size,
             "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
  if (index < 0) index += size;
  trace_value *slice = trace_slice(t, data, axis, index, index + 1);
  int rank = x->rank - 1 + list->rank;
  for (int i = 0; i < rank; i++) {
    shape[i] = i < axis ? x->shape[i] : i < axis + list->rank ? 1 : x->shape[i + 1 - list->rank];
  }
  call->outputs[0] = trace_reshape(t, slice, rank, shape);
  return PIPIT_OK;
}

// The loader has replaced the condition by its NonZero.
static pipit_status lower_compress(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *places = call->inputs[1];
  const int64_t *shape = places->tensor.shape;
  OP_REQUIRE(shape[0] == 1, "the condition has %" PRId64 " axes, but must have one", shape[0]);
  if (!op_attr_find(call->attrs, "axis", PIPIT_ATTRIBUTE_INTS)) {
    x = trace_reshape(t, x, 1, &(int64_t){pipit_tensor_count(&x->tensor)});
  }
  call->outputs[0] =
      TRACE_WITH(t, "Gather", call->attrs, x, trace_reshape(t, places, 1, shape + 1));
  return PIPIT_OK;
}

static pipit_status lower_split(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0];
  int axis, count = call->output_count;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", 0), x->tensor.rank, &axis));
  const pipit_tensor *sizes = call->inputs[1] ? trace_read(t, call->inputs[1]) : NULL;
  if (call->inputs[1] && !sizes) return t->status;
  if (sizes && pipit_tensor_count(sizes) == 0) sizes = NULL;
  int64_t parts =
      sizes ? pipit_tensor_count(sizes) : op_attr_int(call->attrs, "num_outputs", count);
  OP_REQUIRE(parts == count, "%" PRId64 " parts are asked for, but there are %d outputs", parts,
             count);
  int64_t total = x->tensor.shape[axis], start = 0;
  for (int i = 0; i < count; i++) {
    int64_t size = sizes ? op_get_int(sizes, i) : OP_MIN(OP_CEIL_DIV(total, count), total - start);
    OP_REQUIRE(size >= 0 && size <= total - start && (i + 1 < count || size == total - start),
               "the parts' sizes do not add up to %" PRId64 ", the size of axis %d", total, axis);
    call->outputs[i] = trace_slice(t, x, axis, start, start + size);
    start += size;
  }
  return PIPIT_OK;
}

// Repeating an axis is expanding a new one in front of it. Three axes at a time fit the limit on
// the rank, together with one for those before them and one for those after.
static pipit_status lower_tile(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0];
  const pipit_tensor *repeats = trace_read(t, call->inputs[1]);
  if (!repeats) return t->status;
  pipit_tensor y = x->tensor;
  OP_REQUIRE(pipit_tensor_count(repeats) == y.rank, "there are %" PRId64 " repeats for %d axes",
             pipit_tensor_count(repeats), y.rank);
  for (int end = y.rank; end > 0; end -= 3) {
    int first = OP_MAX(end - 3, 0), rank = 0;
    int64_t spread[PIPIT_MAX_RANK], repeated[PIPIT_MAX_RANK];
    bool changes = false;
    spread[rank] = op_tensor_extent(&y, 0, first), repeated[rank++] = 1;
    for (int axis = first; axis < end; axis++) {
      int64_t times = op_get_int(repeats, axis);
      spread[rank] = 1, repeated[rank++] = times;
      spread[rank] = y.shape[axis], repeated[rank++] = 1;
      OP_REQUIRE(times >= 0 && !__builtin_mul_overflow(y.shape[axis], times, &y.shape[axis]),
                 "axis %d cannot be repeated %" PRId64 " times", axis, times);
      changes |= times != 1;
    }
    OP_TRY(op_tensor_check(&y));
    spread[rank] = op_tensor_extent(&y, end, y.rank), repeated[rank++] = 1;
    if (!changes) continue;
    x = TRACE(t, "Expand", trace_reshape(t, x, rank, spread), trace_ints(t, rank, repeated));
    x = trace_reshape(t, x, y.rank, y.shape);
  }
  call->outputs[0] = x;
  return PIPIT_OK;
}

enum { TO_SPACE, TO_DEPTH };

static pipit_status lower_blocks(trace *t, lower_call *call) {
  static const char *const modes[] = {"DCR", "CRD", NULL};
  // By direction and mode: the order that the six axes of `split` take.
  static const int64_t orders[2][2][6] = {{{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}},
                                          {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}}};
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int crd;
  OP_TRY(op_attr_choice(call->attrs, "mode", modes, &crd));
  OP_REQUIRE(x->rank == 4, "the input must have 4 axes, but is %s", op_shape_text(x).text);
  int64_t b = op_attr_int(call->attrs, "blocksize", 0);
  int64_t n = x->shape[0], c = x->shape[1], h = x->shape[2], w = x->shape[3];
  bool to_depth = call->variant == TO_DEPTH;
  OP_REQUIRE(b > 0 && b <= 1 << 20 && (to_depth ? h % b == 0 && w % b == 0 : c % (b * b) == 0),
             "blocksize %" PRId64 " does not fit an input of shape %s", b, op_shape_text(x).text);
  const int64_t *split = to_depth ? LIST(n, c, h / b, b, w / b, b)
                         : crd    ? LIST(n, c / (b * b), b, b, h, w)
                                  : LIST(n, b, b, c / (b * b), h, w);
  const int64_t *joined =
      to_depth ? LIST(n, c * b * b, h / b, w / b) : LIST(n, c / (b * b), h * b, w * b);
  trace_value *y =
      trace_transpose(t, trace_reshape(t, call->inputs[0], 6, split), orders[call->variant][crd]);
  call->outputs[0] = trace_reshape(t, y, 4, joined);
  return PIPIT_OK;
}

static pipit_status lower_one_hot(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor, *depth = trace_read(t, call->inputs[1]);
  trace_value *values = call->inputs[2];
  if (!depth) return t->status;
  OP_SUPPORT(x->rank < PIPIT_MAX_RANK, "the result has %d axes; the limit is %d", x->rank + 1,
             PIPIT_MAX_RANK);
  int64_t count = pipit_tensor_count(depth) == 1 ? op_get_int(depth, 0) : 0;
  OP_REQUIRE(count > 0 && count <= OP_MAX_ELEMENTS, "the depth must be one number from 1 to 2^40");
  OP_REQUIRE(values->tensor.rank == 1 && values->tensor.shape[0] == 2,
             "the values must be a list of two, not %s", op_shape_text(&values->tensor).text);
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", -1), x->rank + 1, &axis));
  trace_value *indices = TRACE(t, "Unsqueeze", trace_cast(t, call->inputs[0], PIPIT_INT64),
                               trace_ints(t, 1, LIST(axis)));
  trace_value *hot =
      TRACE(t, "Or", TRACE(t, "Equal", indices, trace_range(t, 0, count, x->rank - axis)),
            TRACE(t, "Equal", indices, trace_range(t, -count, count, x->rank - axis)));
  call->outputs[0] =
      TRACE(t, "Where", hot, trace_slice(t, values, 0, 1, 2), trace_slice(t, values, 0, 0, 1));
  return PIPIT_OK;
}

// Compares each column's number with its row's plus `k`, over the last two axes of `x`.
static trace_value *diagonal_mask(trace *t, const char *comparison, const pipit_tensor *x,
                                  trace_value *k) {
  int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
  k = TRACE(t, "pipit.Min", k,
            trace_scalar(t, PIPIT_INT64, (double)columns));  // or the sum could wrap
  return TRACE(t, comparison, trace_range(t, 0, columns, 0),
               TRACE(t, "Add", trace_range(t, 0, rows, 1), k));
}

static pipit_status lower_trilu(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *k = call->inputs[1];
  OP_REQUIRE(x->tensor.rank >= 2, "the input must have at least 2 axes, but is %s",
             op_shape_text(&x->tensor).text);
  k = k ? trace_reshape(t, trace_cast(t, k, PIPIT_INT64), 0, LIST(0))
        : trace_scalar(t, PIPIT_INT64, 0);
  const char *comparison = op_attr_int(call->attrs, "upper", 1) ? "GreaterOrEqual" : "LessOrEqual";
  call->outputs[0] = TRACE(t, "Where", diagonal_mask(t, comparison, &x->tensor, k), x,
                           trace_scalar(t, x->tensor.type, 0));
  return PIPIT_OK;
}

static pipit_status lower_eye_like(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  OP_REQUIRE(x->rank == 2, "the input must have 2 axes, but is %s", op_shape_text(x).text);
  int64_t k = op_attr_int(call->attrs, "k", 0), type = op_attr_int(call->attrs, "dtype", x->type);
  call->outputs[0] = TRACE_WITH(t, "Cast", OP_ATTRS(OP_INT("to", type)),
                                diagonal_mask(t, "Equal", x, trace_ints(t, 1, &k)));
  return PIPIT_OK;
}

static pipit_status lower_reverse_sequence(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *lengths = call->inputs[1];
  int64_t batch = op_attr_int(call->attrs, "batch_axis", 1),
          time = op_attr_int(call->attrs, "time_axis", 0);
  OP_REQUIRE((batch == 0 && time == 1) || (batch == 1 && time == 0),
             "batch_axis and time_axis must be 0 and 1, in either order");
  const int64_t *shape = x->tensor.shape, order[] = {batch, time, 2, 3, 4, 5, 6, 7};
  OP_REQUIRE(x->tensor.rank >= 2 && pipit_tensor_count(&lengths->tensor) == shape[batch],
             "the lengths %s do not fit the input %s", op_shape_text(&lengths->tensor).text,
             op_shape_text(&x->tensor).text);
  lengths = trace_reshape(t, lengths, 3, LIST(shape[batch], 1, 1));
  trace_value *steps = trace_range(t, 0, shape[time], 1);
  trace_value *sources = TRACE(t, "Where", TRACE(t, "Less", steps, lengths),
                               TRACE(t, "Sub", lengths, trace_range(t, 1, shape[time], 1)), steps);
  x = TRACE_WITH(t, "GatherND", OP_ATTRS(OP_INT("batch_dims", 1)), trace_transpose(t, x, order),
                 sources);
  call->outputs[0] = trace_transpose(t, x, order);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"Compress", 2, 2, 1, OP_ALL_TYPES}, lower_compress},
    {{"DepthToSpace", 1, 1, 1, OP_ALL_TYPES}, lower_blocks, TO_SPACE},
    {{"EyeLike", 1, 1, 1, OP_ALL_TYPES}, lower_eye_like},
    {{"Gather", 2, 2, 1, OP_ALL_TYPES}, lower_gather},
    {{"OneHot", 3, 3, 1, OP_NUMBERS}, lower_one_hot},
    {{"ReverseSequence", 2, 2, 1, OP_ALL_TYPES}, lower_reverse_sequence},
    {{"SpaceToDepth", 1, 1, 1, OP_ALL_TYPES}, lower_blocks, TO_DEPTH},
    {{"Split", 1, 2, OP_VARIADIC, OP_ALL_TYPES}, lower_split},
    {{"Tile", 2, 2, 1, OP_ALL_TYPES}, lower_tile},
    {{"Trilu", 1, 2, 1, OP_ALL_TYPES}, lower_trilu},
};

const lower_family lower_movement_family = {defs, OP_COUNT(defs)};
