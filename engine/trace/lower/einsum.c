// Einsum as a chain of MatMuls, from left to right.
#include <string.h>

#include "engine/trace/lower.h"

// The ellipsis's axes come first, aligned to the right, then the letters in ASCII order: the order
// of an implicit output.
enum { FIRST_LETTER = PIPIT_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };

typedef uint64_t label_set;
#define LABEL_BIT(label) ((label_set)1 << (label))

typedef struct term {
  trace_value *value;
  int rank;
  int labels[PIPIT_MAX_RANK];
} term;

static label_set labels_of(const term *x) {
  label_set set = 0;
  for (int axis = 0; axis < x->rank; axis++) set |= LABEL_BIT(x->labels[axis]);
  return set;
}

static pipit_status append(term *x, int label) {
  OP_SUPPORT(x->rank < PIPIT_MAX_RANK, "the equation needs more than %d axes", PIPIT_MAX_RANK);
  x->labels[x->rank++] = label;
  return PIPIT_OK;
}

// Reads one term, up to a comma or an arrow. The ellipsis stands for `hidden` axes or, in an
// operand, for all that the letters leave.
static pipit_status parse_term(const char **text, int hidden, term *x) {
  const char *end = *text + strcspn(*text, ",-");
  if (x->value) {
    hidden = x->value->tensor.rank;
    for (const char *c = *text; c < end && hidden > 0; c++) hidden -= *c != '.' && *c != ' ';
  }
  bool had_ellipsis = false;
  for (const char *c = *text; c < end; c++) {
    if (*c >= 'A' && *c <= 'Z') {
      OP_TRY(append(x, FIRST_LETTER + *c - 'A'));
    } else if (*c >= 'a' && *c <= 'z') {
      OP_TRY(append(x, FIRST_LETTER + 26 + *c - 'a'));
    } else if (!had_ellipsis && !strncmp(c, "...", 3)) {
      for (int back = hidden; back > 0; back--) OP_TRY(append(x, FIRST_LETTER - back));
      had_ellipsis = true;
      c += 2;
    } else {
      OP_REQUIRE(*c == ' ', "the equation has a stray character at '%s'", c);
    }
  }
  *text = end;
  return PIPIT_OK;
}

// Fills the operands' and the result's labels, and the size of each label.
static pipit_status parse(const char *text, term *operands, int count, term *result,
                          int64_t *sizes) {
  int uses[LABEL_COUNT] = {0};
  for (int i = 0; i < count; i++) {
    const pipit_tensor *tensor = &operands[i].value->tensor;
    OP_REQUIRE(i == 0 || *text++ == ',', "the equation has fewer than %d operands", count);
    OP_TRY(parse_term(&text, 0, &operands[i]));
    OP_REQUIRE(operands[i].rank == tensor->rank,
               "the equation does not fit operand %d, of shape %s", i, op_shape_text(tensor).text);
    for (int axis = 0; axis < tensor->rank; axis++) {
      int label = operands[i].labels[axis];
      if (uses[label]++ == 0 || sizes[label] == 1) sizes[label] = tensor->shape[axis];
      OP_REQUIRE(tensor->shape[axis] == sizes[label] || tensor->shape[axis] == 1,
                 "axis %d of operand %d, of shape %s, differs from others with its label", axis, i,
                 op_shape_text(tensor).text);
    }
  }
  int hidden = 0;
  for (int label = 0; label < FIRST_LETTER; label++) hidden += uses[label] > 0;
  if (!strncmp(text, "->", 2)) {
    text += 2;
    OP_TRY(parse_term(&text, hidden, result));
  } else {
    for (int label = FIRST_LETTER - hidden; label < LABEL_COUNT; label++) {
      if (label < FIRST_LETTER || uses[label] == 1) OP_TRY(append(result, label));
    }
  }
  OP_REQUIRE(!*text, "the equation has '%s' left over after %d operands", text, count);
  for (int axis = 0; axis < result->rank; axis++) {
    OP_REQUIRE(uses[result->labels[axis]] > 0, "output label %d is repeated or in no operand",
               axis);
    uses[result->labels[axis]] = 0;
  }
  return PIPIT_OK;
}

// Shows x's elements with one axis for each label.
static void reshape_to_labels(trace *t, term *x, const int64_t *sizes) {
  int64_t shape[PIPIT_MAX_RANK] = {0};
  for (int axis = 0; axis < x->rank; axis++) shape[axis] = sizes[x->labels[axis]];
  x->value = trace_reshape(t, x->value, x->rank, shape);
}

// Orders the axes by the first of `groups` that holds their label, then by label.
static void sort_axes(trace *t, term *x, const label_set *groups, int group_count) {
  term sorted = {0};
  int64_t order[PIPIT_MAX_RANK] = {0};
  for (int group = 0; group < group_count; group++) {
    for (int label = 0; label < LABEL_COUNT; label++) {
      for (int axis = 0; axis < x->rank && (groups[group] & LABEL_BIT(label)); axis++) {
        if (x->labels[axis] != label) continue;
        order[sorted.rank] = axis;
        sorted.labels[sorted.rank++] = label;
      }
    }
  }
  sorted.value = trace_transpose(t, x->value, order);
  *x = sorted;
}

// Drops axes of size 1, which settles broadcasting, and takes the diagonal of repeated labels.
static void simplify(trace *t, term *x, const int64_t *sizes) {
  term kept = {.value = x->value};
  for (int axis = 0; axis < x->rank; axis++) {
    if (x->value->tensor.shape[axis] != 1) kept.labels[kept.rank++] = x->labels[axis];
  }
  *x = kept;
  reshape_to_labels(t, x, sizes);
  while (__builtin_popcountll(labels_of(x)) < x->rank) {
    sort_axes(t, x, (const label_set[]){~(label_set)0}, 1);
    int axis = 0;
    while (x->labels[axis] != x->labels[axis + 1]) axis++;
    x->rank--;
    memmove(&x->labels[axis], &x->labels[axis + 1], (size_t)(x->rank - axis) * sizeof(int));
    int64_t shape[PIPIT_MAX_RANK] = {0}, side = sizes[x->labels[axis]];
    for (int i = 0; i < x->rank; i++) shape[i] = sizes[x->labels[i]];
    shape[axis] *= side;
    x->value = TRACE(t, "Slice", trace_reshape(t, x->value, x->rank, shape),
                     trace_ints(t, 1, LIST(0)), trace_ints(t, 1, &shape[axis]),
                     trace_ints(t, 1, LIST(axis)), trace_ints(t, 1, LIST(side + 1)));
  }
}

static void sum_unless_in(trace *t, term *x, label_set wanted) {
  int64_t axes[PIPIT_MAX_RANK] = {0};
  int count = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    if (wanted & LABEL_BIT(x->labels[axis])) {
      x->labels[axis - count] = x->labels[axis];
    } else {
      axes[count++] = axis;
    }
  }
  if (count == 0) return;
  x->rank -= count;
  x->value = TRACE_WITH(t, "ReduceSum", OP_ATTRS(OP_INT("keepdims", 0)), x->value,
                        trace_ints(t, count, axes));
}

// A stack of matrices. Batch axes stay apart where they fit, as merging them may take a copy.
static trace_value *as_matrices(trace *t, term *x, label_set batch, label_set rows,
                                label_set columns, const int64_t *sizes) {
  sort_axes(t, x, (const label_set[]){batch, rows, columns}, 3);
  int batch_rank = OP_MIN(__builtin_popcountll(batch), PIPIT_MAX_RANK - 2);
  int64_t shape[PIPIT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  for (int axis = 0; axis < x->rank; axis++) {
    label_set label = LABEL_BIT(x->labels[axis]);
    int place = label & batch ? OP_MIN(axis, batch_rank - 1) : batch_rank + !(label & rows);
    shape[place] *= sizes[x->labels[axis]];
  }
  return trace_reshape(t, x->value, batch_rank + 2, shape);
}

// a becomes the product of a and b, summed over the labels that are not `wanted`.
static pipit_status contract(trace *t, term *a, term *b, label_set wanted, const int64_t *sizes) {
  sum_unless_in(t, a, wanted | labels_of(b));
  sum_unless_in(t, b, wanted | labels_of(a));
  label_set shared = labels_of(a) & labels_of(b), batch = shared & wanted, inner = shared & ~wanted;
  const label_set groups[] = {batch, labels_of(a) & ~shared, labels_of(b) & ~shared};
  term product = {0};
  for (int group = 0; group < OP_COUNT(groups); group++) {
    for (int label = 0; label < LABEL_COUNT; label++) {
      if (groups[group] & LABEL_BIT(label)) OP_TRY(append(&product, label));
    }
  }
  trace_value *left = as_matrices(t, a, batch, groups[1], inner, sizes);
  trace_value *right = as_matrices(t, b, batch, inner, groups[2], sizes);
  product.value = TRACE(t, inner ? "MatMul" : "Mul", left, right);
  reshape_to_labels(t, &product, sizes);
  *a = product;
  return PIPIT_OK;
}

static pipit_status lower_einsum(trace *t, lower_call *call) {
  const char *equation = op_attr_string(call->attrs, "equation", NULL);
  OP_REQUIRE(equation, "the attribute 'equation' is missing");
  int count = call->input_count;
  term *operands = trace_alloc(t, (size_t)count, sizeof *operands), result = {0};
  label_set *wanted_after = trace_alloc(t, (size_t)count, sizeof *wanted_after);
  if (!operands || !wanted_after) return t->status;
  pipit_type type = call->inputs[0]->tensor.type;
  for (int i = 0; i < count; i++) {
    operands[i].value = call->inputs[i];
    OP_REQUIRE(call->inputs[i] && call->inputs[i]->tensor.type == type, "operand %d is not %s", i,
               pipit_type_name(type));
  }
  int64_t sizes[LABEL_COUNT] = {0};
  OP_TRY_IN(parse(equation, operands, count, &result, sizes), "'%s'", equation);

  // MatMul has no narrow integers; they wrap around all the same when cast back.
  bool narrow = OP_TYPE_IN(type, OP_INTEGERS) && pipit_type_size(type) < 4;
  label_set wanted = labels_of(&result);
  for (int i = count - 1; i >= 0; i--) {
    simplify(t, &operands[i], sizes);
    if (narrow) operands[i].value = trace_cast(t, operands[i].value, PIPIT_INT32);
    wanted_after[i] = wanted;
    wanted |= labels_of(&operands[i]);
  }
  term *x = &operands[0];
  for (int i = 1; i < count; i++) OP_TRY(contract(t, x, &operands[i], wanted_after[i], sizes));
  sum_unless_in(t, x, labels_of(&result));

  label_set order[PIPIT_MAX_RANK] = {0};
  for (int axis = 0; axis < result.rank; axis++) order[axis] = LABEL_BIT(result.labels[axis]);
  sort_axes(t, x, order, result.rank);
  result.value = trace_cast(t, x->value, type);
  reshape_to_labels(t, &result, sizes);
  call->outputs[0] = result.value;
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"Einsum", 1, OP_VARIADIC, 1, OP_NUMBERS, "at most 8 axes in each partial product"},
     lower_einsum,
     0},
};

const lower_family lower_einsum_family = {defs, OP_COUNT(defs)};
