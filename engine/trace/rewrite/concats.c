// Concats that put together again what is already together, or what one tensor holds.
#include "engine/trace/rewrite/passes.h"
#include "ops/evaluate.h"
#include "ops/movement/indexed.h"

#define MAX_MOVES 12  // that join one Gather

// The elements from `start` to `end` along one axis of `source`.
typedef struct range {
  trace_value *source;
  int64_t start, end;
} range;

static int axis_of(const trace_node *concat) { return *(const int *)concat->params; }

// Any value but a plain Slice along `axis` is all of itself.
static range range_of(trace_value *value, int axis) {
  const trace_node *slice = value->producer;
  range all = {value, 0, value->tensor.shape[axis]};
  if (!rewrite_is(slice, "Slice") || value->constant) return all;
  const movement_slice_params *params = slice->params;
  const pipit_tensor *x = &slice->inputs[0]->tensor;
  for (int i = 0; i < x->rank; i++) {
    if (params->steps[i] != 1 || (i != axis && x->shape[i] != value->tensor.shape[i])) return all;
  }
  return (range){slice->inputs[0], params->starts[axis], params->starts[axis] + all.end};
}

// ---- Shorter lists

// Makes one part of the last few of `count`, if they are neighbours in one tensor, or all the parts
// of an earlier Concat. Returns how many are left.
static int join_last(trace *t, trace_value **parts, int count, int axis,
                     const trace_node *earlier) {
  int length = earlier && axis_of(earlier) == axis ? earlier->input_count : 0;
  if (length > 1 && length <= count &&
      !memcmp(earlier->inputs, parts + count - length, (size_t)length * sizeof *parts)) {
    parts[count - length] = earlier->outputs[0];
    return count - length + 1;
  }
  if (count < 2) return count;
  range a = range_of(parts[count - 2], axis), b = range_of(parts[count - 1], axis);
  if (a.source != b.source || a.end != b.start || a.source->constant) return count;
  bool all = b.end - a.start == a.source->tensor.shape[axis];
  parts[count - 2] = all ? a.source : trace_slice(t, a.source, axis, a.start, b.end);
  return count - 1;
}

// Whether the Concat's result may be stored in a narrower type than one of its parts.
static bool may_narrow(const trace_node *concat) {
  for (int i = 0; i < concat->input_count; i++) {
    const trace_node *producer = concat->inputs[i]->producer;
    if (!producer || trace_outgrows_half(producer)) return true;
  }
  return false;
}

// DenseNet's growing lists become nested Concats, which grow in one buffer, and a Split whose parts
// all meet again is made in place.
void rewrite_concats(trace *t) {
  int known = t->value_count;
  const trace_node **ending_with = trace_alloc(t, (size_t)known, sizeof *ending_with);
  for (trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
    if (!op_is_concat(node->op) || node->outputs[0]->constant) continue;
    trace_value **parts = node->inputs;
    int count = 0, id = 0;
    t->node_name = node->name;
    for (int i = 0; i < node->input_count; i++) {
      parts[count++] = parts[i];
      for (int before = 0; count != before && t->status == PIPIT_OK;) {
        before = count;
        id = parts[count - 1]->id;
        count = join_last(t, parts, count, axis_of(node), id < known ? ending_with[id] : NULL);
      }
    }
    node->input_count = count;
    if (id < known && !ending_with[id] && !may_narrow(node)) ending_with[id] = node;
  }
  if (t->status == PIPIT_OK) trace_sort(t);
}

// ---- Rolls

// The tensor whose two ends a Concat swaps, or NULL.
static trace_value *rolled(const trace_node *node) {
  if (!rewrite_is(node, "Concat") || node->input_count != 2) return NULL;
  int axis = axis_of(node);
  range a = range_of(node->inputs[0], axis), b = range_of(node->inputs[1], axis);
  bool swaps = a.source == b.source && b.start == 0 && b.end == a.start &&
               a.end == a.source->tensor.shape[axis];
  return swaps ? a.source : NULL;
}

// The input of a node that moves whole rows and does nothing else, or NULL.
static trace_value *rows_moved(const trace_node *node) {
  const pipit_tensor *y = &node->outputs[0]->tensor;
  int last = y->rank - 1;
  if (last < 1) return NULL;
  if (rolled(node)) return axis_of(node) < last ? rolled(node) : NULL;
  if (rewrite_is(node, "Transpose")) {
    const movement_transpose_params *params = node->params;
    return params->order[last] == last ? node->inputs[0] : NULL;
  }
  const pipit_tensor *x = rewrite_is(node, "Reshape") ? &node->inputs[0]->tensor : NULL;
  return x && x->rank > 1 && x->shape[x->rank - 1] == y->shape[last] ? node->inputs[0] : NULL;
}

// Moves the rows' numbers as `node` moves the rows.
static trace_value *move_numbers(trace *t, const trace_node *node, trace_value *numbers) {
  const pipit_tensor *y = &node->outputs[0]->tensor;
  if (rewrite_is(node, "Reshape")) return trace_reshape(t, numbers, y->rank - 1, y->shape);
  if (rewrite_is(node, "Transpose")) {
    int64_t order[PIPIT_MAX_RANK];
    for (int axis = 0; axis < y->rank; axis++)
      order[axis] = ((const movement_transpose_params *)node->params)->order[axis];
    return trace_transpose(t, numbers, order);
  }
  int axis = axis_of(node);
  int64_t cut = node->inputs[1]->tensor.shape[axis];
  return TRACE_WITH(t, "Concat", OP_ATTRS(OP_INT("axis", axis)),
                    trace_slice(t, numbers, axis, cut, y->shape[axis]),
                    trace_slice(t, numbers, axis, 0, cut));
}

// Rolls along several axes, and the views around them, become one Gather of rows: Swin's shifted
// windows. A view that follows joins that Gather in its turn.
void rewrite_rolls(trace *t, trace_node *node) {
  const trace_node *moves[MAX_MOVES];
  trace_value *x = node->outputs[0], *from;
  int count = 0, rolls = 0;
  bool sole = true;
  for (; sole && count < MAX_MOVES && x->producer && (from = rows_moved(x->producer)); x = from) {
    const trace_node *move = moves[count++] = x->producer;
    rolls += op_is_concat(move->op);
    sole = from->readers == (op_is_concat(move->op) ? 2 : 1);
  }
  if (count == 0) return;
  int last = x->tensor.rank - 1;
  int64_t matrix[] = {op_tensor_extent(&x->tensor, 0, last), x->tensor.shape[last]};
  const trace_node *gather = sole && rewrite_is(x->producer, "pipit.Gather") ? x->producer : NULL;
  trace_value *rows, *numbers;
  if (gather && gather->inputs[1]->constant && gather->inputs[0]->tensor.rank == 2 &&
      ((const movement_indexed_params *)gather->params)->axis == 0) {
    rows = gather->inputs[0];
    numbers = gather->inputs[1];
  } else if (rolls > 1) {
    rows = trace_reshape(t, x, 2, matrix);
    numbers =
        TRACE(t, "Range", trace_scalar(t, PIPIT_INT64, 0),
              trace_scalar(t, PIPIT_INT64, (double)matrix[0]), trace_scalar(t, PIPIT_INT64, 1));
    numbers = trace_reshape(t, numbers, last, x->tensor.shape);
  } else {
    return;
  }
  while (count > 0) numbers = move_numbers(t, moves[--count], numbers);
  rewrite_replace(t, node->outputs[0], TRACE(t, "pipit.Gather", rows, numbers));
}

// ---- Rotary embeddings

// x, where `value` is Concat(-(x's second half), x's first half) along the last axis.
static trace_value *half_rotated(const trace_value *value) {
  const trace_node *concat = rewrite_sole(value, "Concat");
  int last = value->tensor.rank - 1;
  if (!concat || concat->input_count != 2 || axis_of(concat) != last) return NULL;
  const trace_node *negation = rewrite_sole(concat->inputs[0], "Neg");
  if (!negation) return NULL;
  range a = range_of(negation->inputs[0], last), b = range_of(concat->inputs[1], last);
  bool halves = a.source == b.source && b.start == 0 && b.end == a.start && a.end == 2 * a.start &&
                a.end == a.source->tensor.shape[last];
  return halves ? a.source : NULL;
}

static trace_value *in_halves(trace *t, trace_value *x) {
  pipit_tensor split = x->tensor;
  split.shape[split.rank] = split.shape[split.rank - 1] / 2;
  split.shape[split.rank - 1] = 2;
  return trace_reshape(t, x, split.rank + 1, split.shape);
}

// x * cos + rotate_half(x) * sin. With an axis for the two halves, swapping them is a view, and the
// sign goes to the sines, so that all of it is elementwise.
void rewrite_rotation(trace *t, trace_node *node) {
  if (!rewrite_is(node, "Add")) return;
  const trace_node *plain = rewrite_sole(node->inputs[0], "Mul");
  const trace_node *turned = rewrite_sole(node->inputs[1], "Mul");
  trace_value *x = plain && turned ? half_rotated(turned->inputs[0]) : NULL;
  const pipit_tensor *y = &node->outputs[0]->tensor;
  if (!x || y->rank == PIPIT_MAX_RANK) return;
  trace_value *factors[] = {plain->inputs[0], plain->inputs[1], x, turned->inputs[1]};
  for (int i = 0; i < OP_COUNT(factors); i++) {
    const pipit_tensor *factor = &factors[i]->tensor;
    if (factor->rank == 0 || factor->shape[factor->rank - 1] != y->shape[y->rank - 1]) return;
    factors[i] = in_halves(t, factors[i]);
  }
  trace_value *swapped = TRACE(t, "Slice", factors[2], trace_ints(t, 1, &(int64_t){1}),
                               trace_ints(t, 1, &(int64_t){-3}), trace_ints(t, 1, &(int64_t){-2}),
                               trace_ints(t, 1, &(int64_t){-1}));
  trace_value *signs = trace_cast(
      t, trace_constant(t, &(pipit_tensor){(float[]){-1, 1}, PIPIT_FLOAT32, .rank = 2, {2, 1}}),
      y->type);
  trace_value *sum = TRACE(t, "Add", TRACE(t, "Mul", factors[0], factors[1]),
                           TRACE(t, "Mul", swapped, TRACE(t, "Mul", factors[3], signs)));
  rewrite_replace(t, node->outputs[0], trace_reshape(t, sum, y->rank, y->shape));
}
