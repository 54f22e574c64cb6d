// Operators whose output's size depends on the data. They are computed on the host, between two
// plans, and their result is a constant of the trace.
#include <inttypes.h>
#include <stdlib.h>

#include "engine/trace/lower.h"
#include "ops/core/lines.h"

static pipit_status read_inputs(trace *t, const lower_call *call, pipit_tensor *inputs) {
  for (int i = 0; i < call->input_count; i++) {
    const pipit_tensor *known = call->inputs[i] ? trace_read_data(t, call->inputs[i]) : NULL;
    if (known) inputs[i] = *known;
    // The caller's own data is not the model's doing.
    if (known && !t->read_all) trace_spend(t, (double)pipit_tensor_count(known));
  }
  return trace_status(t);
}

// Makes the call's output, and gives it memory to be filled.
static pipit_status make_result(trace *t, lower_call *call, pipit_tensor *y) {
  OP_TRY(op_tensor_check(y));
  y->data = trace_alloc(t, 1, op_tensor_bytes(y));
  call->outputs[0] = trace_leaf(t, y, -1);
  return trace_status(t);
}

static int64_t count_nonzero(const pipit_tensor *x) {
  int64_t found = 0;
  for (int64_t i = 0, count = pipit_tensor_count(x); i < count; i++)
    found += op_load_double(x->data, x->type, i) != 0;
  return found;
}

static pipit_status lower_nonzero(trace *t, lower_call *call) {
  pipit_tensor x = {0};
  OP_TRY(read_inputs(t, call, &x));
  pipit_tensor y = op_tensor(PIPIT_INT64, 2, (int64_t[]){x.rank, count_nonzero(&x)});
  OP_TRY(make_result(t, call, &y));
  for (int64_t i = 0, found = 0; found < y.shape[1]; i++) {
    if (op_load_double(x.data, x.type, i) == 0) continue;
    for (int64_t axis = x.rank - 1, rest = i; axis >= 0; rest /= x.shape[axis--]) {
      ((int64_t *)y.data)[axis * y.shape[1] + found] = rest % x.shape[axis];
    }
    found++;
  }
  return PIPIT_OK;
}

static pipit_status lower_compress(trace *t, lower_call *call) {
  pipit_tensor inputs[2] = {0}, *x = &inputs[0], *condition = &inputs[1];
  OP_TRY(read_inputs(t, call, inputs));
  OP_REQUIRE(condition->rank == 1, "the condition has shape %s, but must have one axis",
             op_shape_text(condition).text);
  pipit_tensor y = op_attr_find(call->attrs, "axis", PIPIT_ATTRIBUTE_INTS)
                       ? *x
                       : op_tensor(x->type, 1, (int64_t[]){pipit_tensor_count(x)});
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", 0), y.rank, &axis));
  int64_t length = y.shape[axis], inner = op_tensor_extent(&y, axis + 1, y.rank);
  for (int64_t i = length; i < condition->shape[0]; i++) {
    OP_REQUIRE(op_get_double(condition, i) == 0,
               "the condition selects element %" PRId64 " of only %" PRId64, i, length);
  }
  y.shape[axis] = count_nonzero(condition);
  y = op_tensor(y.type, y.rank, y.shape);
  OP_TRY(make_result(t, call, &y));
  for (int64_t outer = 0, written = 0; written < pipit_tensor_count(&y); outer++) {
    for (int64_t i = 0; i < condition->shape[0]; i++) {
      if (op_get_double(condition, i) == 0) continue;
      for (int64_t j = 0; j < inner; j++)
        op_elements_copy(op_elements_of(&y), written++, op_elements_of(x),
                         (outer * length + i) * inner + j);
    }
  }
  return PIPIT_OK;
}

enum { BOXES, SCORES, LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD, SUPPRESS_INPUTS };

typedef struct suppression {
  pipit_tensor inputs[SUPPRESS_INPUTS];
  int64_t limit;
  float iou_threshold, score_threshold;
  bool has_score_threshold, centre_boxes;
} suppression;

typedef struct box {
  float score, low[2], high[2];
  int64_t index;
} box;

static float float_at(const pipit_tensor *dense, int64_t offset) {
  return op_load_float(dense->data, dense->type, offset);
}

static void read_corners(const suppression *s, int64_t offset, box *into) {
  for (int axis = 0; axis < 2; axis++) {
    float a = float_at(&s->inputs[BOXES], offset + axis);
    float b = float_at(&s->inputs[BOXES], offset + axis + 2);
    into->low[axis] = s->centre_boxes ? a - b / 2 : OP_MIN(a, b);
    into->high[axis] = s->centre_boxes ? a + b / 2 : OP_MAX(a, b);
  }
}

static bool overlaps(const box *a, const box *b, float threshold) {
  float shared = 1, area_a = 1, area_b = 1;
  for (int axis = 0; axis < 2; axis++) {
    float width = OP_MIN(a->high[axis], b->high[axis]) - OP_MAX(a->low[axis], b->low[axis]);
    if (width <= 0) return false;
    shared *= width;
    area_a *= a->high[axis] - a->low[axis];
    area_b *= b->high[axis] - b->low[axis];
  }
  return shared / (area_a + area_b - shared) > threshold;
}

static int best_first(const void *left, const void *right) {
  const box *a = left, *b = right;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

// Leaves the chosen boxes of one image and class at the front of `boxes`, and returns their count.
static int64_t suppress_class(const suppression *s, int64_t image, int64_t label, box *boxes) {
  const pipit_tensor *scores = &s->inputs[SCORES];
  int64_t total = scores->shape[2], candidates = 0, kept = 0;
  for (int64_t i = 0; i < total; i++) {
    float score = float_at(scores, (image * scores->shape[1] + label) * total + i);
    if (isnan(score) || (s->has_score_threshold && score <= s->score_threshold)) continue;
    boxes[candidates] = (box){score, .index = i};
    read_corners(s, (image * total + i) * 4, &boxes[candidates++]);
  }
  qsort(boxes, (size_t)candidates, sizeof *boxes, best_first);
  for (int64_t i = 0; i < candidates && kept < s->limit; i++) {
    int64_t rival = 0;
    while (rival < kept && !overlaps(&boxes[rival], &boxes[i], s->iou_threshold)) rival++;
    if (rival == kept) boxes[kept++] = boxes[i];
  }
  return kept;
}

static pipit_status suppress(trace *t, lower_call *call, const suppression *s) {
  const int64_t *shape = s->inputs[SCORES].shape;
  box *boxes = trace_alloc(t, (size_t)shape[2], sizeof *boxes);
  int64_t(*rows)[3] = NULL;
  int count = 0;
  for (int64_t i = 0; boxes && shape[2] > 0 && i < shape[0] * shape[1]; i++) {
    int64_t image = i / shape[1], label = i % shape[1],
            kept = suppress_class(s, image, label, boxes);
    for (int64_t k = 0; k < kept; k++) {
      rows = region_grow(t->memory, rows, count, sizeof *rows);
      if (!rows) return OP_NO_MEMORY();
      memcpy(rows[count++], (int64_t[]){image, label, boxes[k].index}, sizeof *rows);
    }
  }
  call->outputs[0] = trace_leaf(t, &(pipit_tensor){rows, PIPIT_INT64, .rank = 2, {count, 3}}, -1);
  return PIPIT_OK;
}

static bool has_value(const pipit_tensor *tensor) {
  return op_present(tensor) && pipit_tensor_count(tensor) > 0;
}

static pipit_status lower_suppression(trace *t, lower_call *call) {
  suppression s = {.centre_boxes = op_attr_int(call->attrs, "center_point_box", 0) != 0};
  OP_TRY(read_inputs(t, call, s.inputs));
  const pipit_tensor *in = s.inputs, *boxes = &in[BOXES], *scores = &in[SCORES];
  OP_REQUIRE(boxes->rank == 3 && scores->rank == 3 && boxes->shape[2] == 4 &&
                 boxes->shape[0] == scores->shape[0] && boxes->shape[1] == scores->shape[2],
             "boxes %s and scores %s are not batch x boxes x 4 and batch x classes x boxes",
             op_shape_text(boxes).text, op_shape_text(scores).text);
  OP_REQUIRE(OP_TYPE_IN(scores->type, OP_FAST_FLOATS), "the scores are %s, not float32",
             pipit_type_name(scores->type));
  s.has_score_threshold = has_value(&in[SCORE_THRESHOLD]);
  if (s.has_score_threshold) s.score_threshold = (float)op_get_double(&in[SCORE_THRESHOLD], 0);
  if (has_value(&in[LIMIT])) s.limit = op_get_int(&in[LIMIT], 0);
  if (has_value(&in[IOU_THRESHOLD])) s.iou_threshold = (float)op_get_double(&in[IOU_THRESHOLD], 0);
  OP_REQUIRE(s.iou_threshold >= 0 && s.iou_threshold <= 1, "iou_threshold is %g, outside 0 to 1",
             s.iou_threshold);
  return suppress(t, call, &s);
}

static const lower_def defs[] = {
    {{"Compress", 2, 2, 1, OP_ALL_TYPES}, lower_compress, .on_host = true},
    {{"NonMaxSuppression", 2, SUPPRESS_INPUTS, 1, OP_FAST_FLOATS},
     lower_suppression,
     .on_host = true},
    {{"NonZero", 1, 1, 1, OP_ALL_TYPES}, lower_nonzero, .on_host = true},
};

const lower_family lower_select_family = {defs, OP_COUNT(defs)};
