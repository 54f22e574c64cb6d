// Sequences. The loader has made each a pair of tensors: all the elements end to end, and a layout
// with a row for each item. Within a trace the layout also remembers the items themselves, so
// nothing reads the first tensor, and it is computed only if another plan needs it.
#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/core/element.h"

enum { ELEMENTS, LAYOUT, OPERAND };  // inputs, and the first two are outputs too

typedef struct layout_row {
  int64_t start, end;  // among the elements
  int64_t rank, shape[PIPIT_MAX_RANK];
} layout_row;

typedef struct sequence {
  trace_value *elements;
  layout_row *rows;
  trace_value **items;  // it, or any of them, is NULL if they come from another plan
  int64_t length;
} sequence;

static pipit_status open_sequence(trace *t, const lower_call *call, sequence *s) {
  const pipit_tensor *layout = trace_read_key(t, call->inputs[LAYOUT]);
  if (!layout) return PIPIT_INVALID;  // the trace keeps the cause
  *s = (sequence){call->inputs[ELEMENTS], layout->data, call->inputs[LAYOUT]->items,
                  layout->shape[0]};
  return PIPIT_OK;
}

static trace_value *item_at(trace *t, const sequence *s, int64_t index) {
  if (s->items && s->items[index]) return s->items[index];
  const layout_row *row = &s->rows[index];
  trace_value *flat = trace_slice(t, s->elements, 0, row->start, row->end);
  return trace_reshape(t, flat, (int)row->rank, row->shape);
}

static trace_value *concat(trace *t, int64_t axis, trace_value *const *parts, int64_t count) {
  return trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", axis)), parts, (int)count);
}

static trace_value *splice_elements(trace *t, const sequence *s, int64_t at, int64_t removed,
                                    trace_value *const *added, int64_t count) {
  trace_value **parts = trace_alloc(t, (size_t)count + 2, sizeof *parts);
  if (!parts) return &t->failed;
  int64_t used = 0, rest = at + removed;
  if (at > 0) {
    parts[used++] =
        at == s->length ? s->elements : trace_slice(t, s->elements, 0, 0, s->rows[at].start);
  }
  for (int64_t i = 0; i < count; i++) {
    parts[used++] =
        trace_reshape(t, added[i], 1, &(int64_t){pipit_tensor_count(&added[i]->tensor)});
  }
  if (rest < s->length) {
    parts[used++] = trace_slice(t, s->elements, 0, s->rows[rest].start, INT64_MAX);
  }
  return used ? concat(t, 0, parts, used) : trace_slice(t, s->elements, 0, 0, 0);
}

// Gives `s` with `added` in the place of the `removed` items from `at` on.
static pipit_status splice(trace *t, lower_call *call, sequence s, int64_t at, int64_t removed,
                           trace_value *const *added, int64_t count) {
  enum { WIDTH = sizeof(layout_row) / sizeof(int64_t) };
  int64_t length = s.length - removed + count, room = 1;
  // The lists' room is a power of two. The first to append to one may use it, so a Loop is linear.
  bool in_place = at == s.length && count == 1 && (at & (at - 1)) && s.items && !s.items[at];
  while (room < length) room *= 2;
  if (!in_place && !trace_spend(t, (double)(room * WIDTH))) return t->status;
  layout_row *rows = in_place ? s.rows : trace_alloc(t, (size_t)room, sizeof *rows);
  trace_value **items = in_place ? s.items : trace_alloc(t, (size_t)room, sizeof *items);
  if (!rows || !items) return t->status;
  for (int64_t i = in_place ? at : 0; i < length; i++) {
    int64_t old = i < at ? i : i - count + removed;
    if (i >= at && i < at + count) {
      const pipit_tensor *item = &(items[i] = added[i - at])->tensor;
      rows[i] = (layout_row){0, pipit_tensor_count(item), item->rank};
      memcpy(rows[i].shape, item->shape, sizeof item->shape);
    } else {
      items[i] = s.items ? s.items[old] : NULL;
      rows[i] = s.rows[old];
    }
    int64_t start = i ? rows[i - 1].end : 0;
    rows[i].end += start - rows[i].start;
    rows[i].start = start;
  }
  pipit_tensor layout = op_tensor(PIPIT_INT64, 2, LIST(length, WIDTH));
  layout.data = rows;
  call->outputs[ELEMENTS] = splice_elements(t, &s, at, removed, added, count);
  call->outputs[LAYOUT] = trace_leaf(t, &layout, -1);
  call->outputs[LAYOUT]->items = items;
  return PIPIT_OK;
}

static sequence empty_sequence(trace *t, pipit_type type) {
  return (sequence){trace_leaf(t, &(pipit_tensor){.type = type, .rank = 1}, -1)};
}

// Reads a position from -length to `last`. An absent one is `last`.
static pipit_status read_position(trace *t, trace_value *given, int64_t length, int64_t last,
                                  int64_t *position) {
  const pipit_tensor *number = given ? trace_read(t, given) : NULL;
  if (given && !number) return t->status;
  OP_REQUIRE(!number || pipit_tensor_count(number) == 1, "the position must be one number");
  *position = number ? op_get_int(number, 0) : last;
  OP_REQUIRE(*position >= -length && *position <= last,
             "the position %" PRId64 " is out of range for a sequence of %" PRId64, *position,
             length);
  if (*position < 0) *position += length;
  return PIPIT_OK;
}

static pipit_status lower_empty(trace *t, lower_call *call) {
  int64_t type = op_attr_int(call->attrs, "dtype", PIPIT_FLOAT32);
  OP_REQUIRE(type > 0 && type <= UINT8_MAX, "%" PRId64 " is not the number of a type", type);
  return splice(t, call, empty_sequence(t, (pipit_type)type), 0, 0, NULL, 0);
}

static pipit_status lower_construct(trace *t, lower_call *call) {
  sequence s = empty_sequence(t, call->inputs[0]->tensor.type);
  return splice(t, call, s, 0, 0, call->inputs, call->input_count);
}

static pipit_status lower_insert(trace *t, lower_call *call) {
  sequence s = {0};
  int64_t at = 0;
  OP_TRY(open_sequence(t, call, &s));
  OP_TRY(read_position(t, call->inputs[OPERAND + 1], s.length, s.length, &at));
  return splice(t, call, s, at, 0, &call->inputs[OPERAND], 1);
}

static pipit_status lower_erase(trace *t, lower_call *call) {
  sequence s = {0};
  int64_t at = 0;
  OP_TRY(open_sequence(t, call, &s));
  OP_TRY(read_position(t, call->inputs[OPERAND], s.length, s.length - 1, &at));
  return splice(t, call, s, at, 1, NULL, 0);
}

static bool has_one_shape(const sequence *s) {
  for (const layout_row *row = s->rows; row < s->rows + s->length; row++) {
    if (row->rank != s->rows->rank || memcmp(row->shape, s->rows->shape, sizeof row->shape)) {
      return false;
    }
  }
  return s->length > 0;
}

static pipit_status lower_at(trace *t, lower_call *call) {
  sequence s = {0};
  OP_TRY(open_sequence(t, call, &s));
  trace_value *position = call->inputs[OPERAND];
  if (!position->constant && has_one_shape(&s)) {  // so one plan serves every position
    trace_value *rows = trace_reshape(t, s.elements, 2, LIST(s.length, s.rows->end));
    call->outputs[0] =
        trace_reshape(t, TRACE(t, "Gather", rows, position), (int)s.rows->rank, s.rows->shape);
    return PIPIT_OK;
  }
  int64_t at = 0;
  OP_TRY(read_position(t, position, s.length, s.length - 1, &at));
  call->outputs[0] = item_at(t, &s, at);
  return PIPIT_OK;
}

static pipit_status lower_length(trace *t, lower_call *call) {
  call->outputs[0] = trace_scalar(t, PIPIT_INT64, (double)call->inputs[LAYOUT]->tensor.shape[0]);
  return PIPIT_OK;
}

static pipit_status lower_identity(trace *t, lower_call *call) {
  call->outputs[ELEMENTS] = call->inputs[ELEMENTS];
  call->outputs[LAYOUT] = call->inputs[LAYOUT];
  return PIPIT_OK;
}

static pipit_status lower_concat(trace *t, lower_call *call) {
  sequence s = {0};
  OP_TRY(open_sequence(t, call, &s));
  OP_REQUIRE(op_attr_find(call->attrs, "axis", PIPIT_ATTRIBUTE_INTS),
             "the attribute axis is missing");
  OP_REQUIRE(s.length > 0, "the sequence is empty");
  int64_t axis = op_attr_int(call->attrs, "axis", 0);
  trace_value *new_axis = op_attr_int(call->attrs, "new_axis", 0) ? trace_ints(t, 1, &axis) : NULL;
  trace_value **parts = trace_alloc(t, (size_t)s.length, sizeof *parts);
  if (!parts) return t->status;
  for (int64_t i = 0; i < s.length; i++) {
    parts[i] = new_axis ? TRACE(t, "Unsqueeze", item_at(t, &s, i), new_axis) : item_at(t, &s, i);
  }
  call->outputs[0] = concat(t, axis, parts, s.length);
  return PIPIT_OK;
}

// `split` lists the parts' sizes, or is the size of all but the last. Without it they have size 1.
static pipit_status lower_split(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *sizes = call->inputs[1];
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", 0), x->tensor.rank, &axis));
  const pipit_tensor *split = sizes ? trace_read(t, sizes) : NULL;
  if (sizes && !split) return t->status;
  bool listed = split && split->rank > 0;
  int64_t total = x->tensor.shape[axis], size = split && !listed ? op_get_int(split, 0) : 1;
  OP_REQUIRE(size > 0, "the parts' size is %" PRId64 ", but must be positive", size);
  size = OP_MIN(size, OP_MAX(total, 1));
  int64_t count = listed ? pipit_tensor_count(split) : OP_CEIL_DIV(total, size);
  if (!trace_spend(t, (double)count)) return t->status;
  trace_value **parts = trace_alloc(t, (size_t)count, sizeof *parts);
  if (!parts) return t->status;
  if (listed) trace_apply(t, "Split", call->attrs, call->inputs, 2, parts, (int)count);
  for (int64_t i = 0; !listed && i < count; i++) {
    parts[i] = trace_slice(t, x, axis, i * size, (i + 1) * size);
    if (split || op_attr_int(call->attrs, "keepdims", 1)) continue;
    parts[i] = TRACE(t, "Squeeze", parts[i], trace_ints(t, 1, &(int64_t){axis}));
  }
  return splice(t, call, empty_sequence(t, x->tensor.type), 0, 0, parts, count);
}

static const lower_def defs[] = {
    {{"ConcatFromSequence", 2, 2, 1, OP_ALL_TYPES}, lower_concat},
    {{"SequenceAt", 3, 3, 1, OP_ALL_TYPES}, lower_at},
    {{"SequenceConstruct", 1, OP_VARIADIC, 2, OP_ALL_TYPES}, lower_construct},
    {{"SequenceEmpty", 0, 0, 2, OP_ALL_TYPES}, lower_empty},
    {{"SequenceErase", 2, 3, 2, OP_ALL_TYPES}, lower_erase},
    {{"SequenceInsert", 3, 4, 2, OP_ALL_TYPES}, lower_insert},
    {{"SequenceLength", 2, 2, 1, OP_ALL_TYPES}, lower_length},
    {{"SplitToSequence", 1, 2, 2, OP_ALL_TYPES}, lower_split},
    {{"pipit.SequenceIdentity", 2, 2, 2, OP_ALL_TYPES}, lower_identity},
};

const lower_family lower_sequence_family = {defs, OP_COUNT(defs)};
