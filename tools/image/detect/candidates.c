// The real outputs' shapes decide how they are read, whatever the model declares.
#include "tools/image/detect/candidates.h"

#include <inttypes.h>
#include <limits.h>

#include "engine/runtime/device.h"
#include "tools/image/preparer.h"

#define MOST_ROWS (1 << 24)

#define REQUIRE_FORM(condition, port, tensor, ...)                                               \
  do {                                                                                           \
    if (!(condition)) {                                                                          \
      op_message_set(__VA_ARGS__);                                                               \
      op_message_prefix("the output '%s' is %s %s, which does not suit --head %s", (port)->name, \
                        pipit_type_name((tensor)->type), op_shape_text(tensor).text,             \
                        head_names[run->head->kind]);                                            \
      return PIPIT_INVALID;                                                                      \
    }                                                                                            \
  } while (0)

// Makes room for `count` candidates, and after them for a bit each.
static pipit_status reserve(candidates *found, int64_t count, pipit_memory memory, int device) {
  OP_SUPPORT(count <= MOST_ROWS, "the model gives %" PRId64 " boxes, and pipit reads %d at most",
             count, MOST_ROWS);
  size_t bytes = count * sizeof(candidate) + (count / 32 + 1) * sizeof(uint32_t);
  OP_TRY(buffer_reserve(&found->buffer, memory, device, bytes));
  found->items = found->buffer.data;
  return PIPIT_OK;
}

// ---- Anchors

static bool fills_grids(const detector_run *run, int64_t anchors) {
  return anchors == head_grid_cells(run->input, 3) || anchors == head_grid_cells(run->input, 4);
}

static pipit_status view_anchors(const detector_run *run, const pipit_tensor *output,
                                 anchor_table *table) {
  const detector_head *head = run->head;
  REQUIRE_FORM(output->rank == 3 && OP_TYPE_IN(output->type, OP_FAST_FLOATS) &&
                   pipit_tensor_count(output) > 0 && pipit_tensor_count(output) <= INT32_MAX,
               head->boxes, output, "that needs float32 or float16, and three axes");
  bool has_objectness = head->kind != PIPIT_HEAD_YOLOV8;
  // Converters often transpose YOLOv8's output.
  bool by_rows =
      has_objectness || (fills_grids(run, output->shape[1]) && !fills_grids(run, output->shape[2]));
  int64_t count = output->shape[by_rows ? 1 : 2], features = output->shape[by_rows ? 2 : 1];
  int64_t classes = features - 4 - has_objectness - head->mask_features;
  if (head->has_keypoints && head->named_classes) classes = OP_MIN(classes, head->named_classes);
  REQUIRE_FORM(classes > 0, head->boxes, output, "it has no room for a box and a class");
  REQUIRE_FORM(!head->named_classes || classes == head->named_classes, head->boxes, output,
               "it would have %" PRId64 " classes, and the model names %d", classes,
               head->named_classes);
  REQUIRE_FORM(head->kind != PIPIT_HEAD_YOLOX || fills_grids(run, count), head->boxes, output,
               "at this size, YOLOX's grids have %" PRId64 " cells",
               head_grid_cells(run->input, 3));
  *table = (anchor_table){.data = output->data,
                          .type = output->type,
                          .count = (int)count,
                          .classes = (int)classes,
                          .anchor_stride = by_rows ? features : 1,
                          .feature_stride = by_rows ? 1 : count,
                          .has_objectness = has_objectness,
                          .on_grids = head->kind == PIPIT_HEAD_YOLOX,
                          .width = (int)run->input.width,
                          .height = (int)run->input.height,
                          .min_score = run->min_score};
  return PIPIT_OK;
}

#if !PIPIT_WITH_CUDA
pipit_status anchors_decode_on_gpu(const anchor_table *table, uint32_t *passed, candidate *found,
                                   void *stream) {
  return OP_FAIL(PIPIT_DEVICE_ERROR, "this build of pipit has no CUDA");
}
#endif

static pipit_status collect_on_gpu(pipit_runner *runner, const anchor_table *table,
                                   candidates *found) {
  int device = pipit_runner_device_index(runner), capture_mode;
  void *stream = pipit_runner_stream(runner);
  OP_TRY(reserve(found, table->count, PIPIT_PINNED, device));
  uint32_t *passed = (uint32_t *)(found->items + table->count);
  OP_TRY(device_enter(device, &capture_mode));
  pipit_status status = anchors_decode_on_gpu(table, passed, found->items, stream);
  if (status == PIPIT_OK) status = device_stream_wait(stream);
  device_leave(capture_mode);
  OP_TRY(status);
  OP_TRY(pipit_runner_wait(runner));  // for any fault that the model met
  for (int first = 0; first < table->count; first += 32) {
    for (uint32_t bits = passed[first / 32]; bits; bits &= bits - 1) {
      found->items[found->count++] = found->items[first + __builtin_ctz(bits)];
    }
  }
  return PIPIT_OK;
}

static pipit_status collect_anchors(const detector_run *run, candidates *found) {
  pipit_tensor output;
  anchor_table table;
  OP_TRY(pipit_runner_peek_output(run->runner, run->head->boxes->name, &output));
  OP_TRY(view_anchors(run, &output, &table));
  found->classes = table.classes;
  if (pipit_runner_device_index(run->runner) >= 0)
    return collect_on_gpu(run->runner, &table, found);
  OP_TRY(reserve(found, table.count, PIPIT_HOST, 0));
  for (int i = 0; i < table.count; i++) {
    found->count += anchor_decode(&table, i, &found->items[found->count]);
  }
  return PIPIT_OK;
}

// ---- Tables on the host

// The first picture's part of an output.
typedef struct table {
  pipit_tensor output;
  int64_t rows, columns;
  bool transposed;
} table;

static float cell(const table *t, int64_t row, int64_t column) {
  return (float)op_load_double(t->output.data, t->output.type,
                               t->transposed ? column * t->rows + row : row * t->columns + column);
}

static pipit_status read_boxes(const detector_run *run, int most_columns, table *boxes) {
  const pipit_port *port = run->head->boxes;
  const pipit_tensor *output = &boxes->output;
  OP_TRY(pipit_runner_get_output(run->runner, port->name, &boxes->output));
  boxes->columns = output->rank >= 2 ? output->shape[output->rank - 1] : 0;
  REQUIRE_FORM(boxes->columns >= 4 && boxes->columns <= most_columns, port, output,
               most_columns == 4 ? "a box has 4 numbers"
                                 : "a row has 4 corners, and then perhaps a score and a class");
  REQUIRE_FORM(run->batch == 1 || output->shape[0] == run->batch, port, output,
               "it has no batch axis");
  boxes->rows = pipit_tensor_count(output) / boxes->columns / run->batch;
  return PIPIT_OK;
}

// An output that has one number for each box, or one for each box and class.
static pipit_status read_beside(const detector_run *run, const pipit_port *port, int64_t rows,
                                table *beside) {
  const pipit_tensor *output = &beside->output;
  OP_TRY(pipit_runner_get_output(run->runner, port->name, &beside->output));
  int64_t count = pipit_tensor_count(output) / run->batch;
  REQUIRE_FORM(!rows || (count && count % rows == 0 && count / rows <= MOST_ROWS), port, output,
               "there are %" PRId64 " boxes", rows);
  beside->rows = rows;
  beside->columns = rows ? count / rows : 1;
  beside->transposed = beside->columns > 1 && output->shape[output->rank - 1] != beside->columns;
  return PIPIT_OK;
}

static int best_column(const table *scores, int64_t row, int first, int64_t end) {
  int best = first;
  for (int i = first + 1; i < end; i++) {
    if (cell(scores, row, i) > cell(scores, row, best) || isnan(cell(scores, row, best))) best = i;
  }
  return best;
}

static void add(const detector_run *run, candidate box, float score, int index, int row,
                candidates *found) {
  if (!(score > run->min_score)) return;
  found->items[found->count++] =
      (candidate){box.left, box.top, box.right, box.bottom, score, index, row};
}

static void scale_shares(const detector_run *run, candidates *found) {
  for (candidate *box = found->items; box < found->items + found->count; box++) {
    box->left *= (float)run->input.width;
    box->right *= (float)run->input.width;
    box->top *= (float)run->input.height;
    box->bottom *= (float)run->input.height;
  }
}

// ---- Queries

// DETR's last class means no object, and its scores are a softmax. Its successors name all their
// classes, and score each one alone.
static pipit_status collect_queries(const detector_run *run, candidates *found) {
  table boxes = {0}, logits = {0};
  OP_TRY(read_boxes(run, 4, &boxes));
  OP_TRY(read_beside(run, run->head->scores, boxes.rows, &logits));
  int classes = found->classes = (int)logits.columns;
  bool softmax = found->has_background = classes > 1 && classes != run->head->named_classes;
  OP_TRY(reserve(found, boxes.rows * (softmax ? 1 : classes), PIPIT_HOST, 0));
  for (int row = 0; row < boxes.rows; row++) {
    candidate box = candidate_around(cell(&boxes, row, 0), cell(&boxes, row, 1),
                                     cell(&boxes, row, 2), cell(&boxes, row, 3));
    int best = best_column(&logits, row, 0, classes - softmax);
    float top = cell(&logits, row, best), sum = 0;
    for (int i = 0; i < classes; i++) {
      float logit = cell(&logits, row, i);
      if (softmax) sum += expf(logit - top);
      if (!softmax) add(run, box, 1 / (1 + expf(-logit)), i, row, found);
    }
    if (softmax) add(run, box, 1 / sum, best, row, found);
  }
  scale_shares(run, found);
  found->are_final = true;
  return PIPIT_OK;
}

// ---- Corners

// As in SSD, a softmax over the classes means that the first is the background.
static bool rows_add_up_to_one(const table *scores) {
  for (int64_t row = 0; row < scores->rows; row++) {
    float sum = 0;
    for (int64_t i = 0; i < scores->columns; i++) sum += cell(scores, row, i);
    if (fabsf(sum - 1) > 0.01f) return false;
  }
  return scores->columns > 1;
}

// Boxes that all end within two pixels of the corner can only be shares of the input's size.
static bool are_shares(const candidates *found) {
  for (const candidate *box = found->items; box < found->items + found->count; box++) {
    if (box->right > 2 || box->bottom > 2) return false;
  }
  return true;
}

static pipit_status count_valid_rows(const detector_run *run, int64_t *rows) {
  if (!run->head->count) return PIPIT_OK;
  pipit_tensor count;
  OP_TRY(pipit_runner_get_output(run->runner, run->head->count->name, &count));
  if (pipit_tensor_count(&count)) *rows = OP_MIN(*rows, op_get_int(&count, 0));
  return PIPIT_OK;
}

static int class_number(float value) { return value >= 0 && value <= MOST_ROWS ? (int)value : -1; }

static pipit_status collect_corners(const detector_run *run, candidates *found) {
  const detector_head *head = run->head;
  table boxes = {0}, scores = {0}, classes = {0};
  OP_TRY(read_boxes(run, head->kind == PIPIT_HEAD_BOXES ? 6 : INT_MAX, &boxes));
  REQUIRE_FORM(head->scores || boxes.columns > 4, head->boxes, &boxes.output,
               "no output has the boxes' scores");
  if (head->scores) OP_TRY(read_beside(run, head->scores, boxes.rows, &scores));
  if (head->classes) OP_TRY(read_beside(run, head->classes, boxes.rows, &classes));
  found->are_final = head->classes || boxes.columns > 4;
  found->has_background = rows_add_up_to_one(&scores);
  found->classes = scores.columns > 1 ? (int)scores.columns : 0;
  int64_t rows = boxes.rows;
  OP_TRY(reserve(found, rows, PIPIT_HOST, 0));
  OP_TRY(count_valid_rows(run, &rows));
  // TensorFlow's detectors put y first.
  int x = !strncmp(head->boxes->name, "detection_boxes", strlen("detection_boxes")), y = !x;
  for (int row = 0; row < rows; row++) {
    int index = head->scores ? best_column(&scores, row, found->has_background, scores.columns) : 0;
    float score = head->scores ? cell(&scores, row, index) : cell(&boxes, row, 4);
    if (boxes.columns > 5) index = class_number(cell(&boxes, row, 5));
    if (head->classes) index = class_number(cell(&classes, row, 0));
    candidate box = {cell(&boxes, row, x), cell(&boxes, row, y), cell(&boxes, row, 2 + x),
                     cell(&boxes, row, 2 + y)};
    if (index >= 0) add(run, box, score, index, row, found);  // some models pad with -1
  }
  if (head->kind == PIPIT_HEAD_BOXES && are_shares(found)) scale_shares(run, found);
  return PIPIT_OK;
}

pipit_status candidates_collect(const detector_run *run, candidates *found) {
  *found = (candidates){found->buffer};
  if (run->head->form == FORM_ANCHORS) return collect_anchors(run, found);
  return run->head->form == FORM_QUERIES ? collect_queries(run, found)
                                         : collect_corners(run, found);
}
