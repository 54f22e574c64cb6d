#include "tools/image/detect/head.h"

#include <string.h>

#include "tools/image/detect/anchors.h"
#include "tools/image/detect/metadata.h"

const char *const head_names[] = {"auto", "yolov5", "yolov8", "yolox", "detr", "boxes", NULL};

#define YOLO_RECIPE \
  .resize = {.given = true, .width = 640, .height = 640}, .multiple = 32, .filter = IMAGE_PLAIN

// The thresholds are those of each family's own program for running on a photo.
static const head_family families[] = {
    [PIPIT_HEAD_YOLOV5] = {{YOLO_RECIPE, .letterbox = {true, true, .level = IMAGE_LETTERBOX_LEVEL}},
                           .min_score = 0.25f,
                           .iou = 0.45f,
                           .max_detections = 1000,
                           .maps_back_by_ratio = true},
    [PIPIT_HEAD_YOLOV8] = {{YOLO_RECIPE, .letterbox = {true, true, .level = IMAGE_LETTERBOX_LEVEL}},
                           .min_score = 0.25f,
                           .iou = 0.7f,
                           .max_detections = 300},
    [PIPIT_HEAD_YOLOX] = {{YOLO_RECIPE,
                           .letterbox = {true, .round_down = true, .level = IMAGE_LETTERBOX_LEVEL},
                           .scale = {1, {1}}, .bgr = true},
                          .min_score = 0.3f,
                          .iou = 0.45f,
                          .suppresses_others = true,
                          .maps_back_by_ratio = true},
    [PIPIT_HEAD_DETR] = {{.resize = {.given = true, .shorter = 800, .longest = 1333},
                          .mean = {3, {0.485, 0.456, 0.406}},
                          .std = {3, {0.229, 0.224, 0.225}}},
                         .min_score = 0.5f},
    [PIPIT_HEAD_BOXES] = {{.filter = IMAGE_PLAIN}, .min_score = 0.5f, .iou = 0.45f},
};

const pipit_port *head_picture_input(const pipit_model *model, image_layout *layout) {
  for (int i = 0; i < pipit_model_input_count(model); i++) {
    const pipit_port *input = pipit_model_input(model, i);
    if (input->rank == 2 || strstr(input->name, "mask")) continue;
    if (image_layout_find(input->type, input->rank, input->shape, layout)) return input;
  }
  return NULL;
}

int64_t head_grid_cells(image_size input, int grids) {
  int64_t cells = 0;
  for (int i = 0, stride = FINEST_STRIDE; i < grids; i++, stride *= 2) {
    cells += (input.width / stride) * (input.height / stride);
  }
  return cells;
}

// Of the outputs whose names hold either word, the one with the shortest. That passes over such as
// raw_detection_boxes.
static const pipit_port *output_named(const pipit_model *model, const char *word,
                                      const char *other_word) {
  const pipit_port *found = NULL;
  for (int i = 0; i < pipit_model_output_count(model); i++) {
    const pipit_port *output = pipit_model_output(model, i);
    if (!strcasestr(output->name, word) && !strcasestr(output->name, other_word)) continue;
    if (!strncmp(output->name, "num", 3) != !strcmp(word, "num")) continue;
    if (!found || strlen(output->name) < strlen(found->name)) found = output;
  }
  return found;
}

static int64_t last_size(const pipit_port *port) {
  return port && port->rank > 0 ? port->shape[port->rank - 1] : -1;
}

// Older exports of YOLOv5 also have the three grids, as outputs of five axes.
static const pipit_port *anchors_output(const pipit_model *model) {
  for (int i = 0; i < pipit_model_output_count(model); i++) {
    if (pipit_model_output(model, i)->rank == 3) return pipit_model_output(model, i);
  }
  return pipit_model_output(model, 0);
}

static int mask_features(const pipit_model *model) {
  const pipit_port *prototypes = pipit_model_output(model, 1);
  bool segments = pipit_model_output_count(model) == 2 && prototypes->rank == 4;
  return segments ? (int)OP_MIN(OP_MAX(prototypes->shape[1], 0), INT16_MAX) : 0;
}

static bool is_ultralytics(const pipit_model *model) {
  return *metadata_text(model, "task") && *metadata_text(model, "names");
}

static bool has_task(const pipit_model *model, const char *task) {
  return !strcmp(metadata_text(model, "task"), task);
}

static bool gives_upright_boxes(const pipit_model *model) {
  return has_task(model, "detect") || has_task(model, "segment") || has_task(model, "pose");
}

static bool is_on_grids(const image_layout *input, int64_t anchors, int anchors_a_cell) {
  image_size size = {input->width, input->height};
  if (size.width > IMAGE_MAX_PIXELS || size.height > IMAGE_MAX_PIXELS) return false;
  return anchors > 0 && (anchors == anchors_a_cell * head_grid_cells(size, 3) ||
                         anchors == anchors_a_cell * head_grid_cells(size, 4));
}

pipit_head head_guess(const pipit_model *model, int named_classes) {
  image_layout input;
  const pipit_port *table = anchors_output(model), *boxes = output_named(model, "box", "dets");
  if (!table || !head_picture_input(model, &input)) return PIPIT_HEAD_AUTO;
  if (is_ultralytics(model)) return PIPIT_HEAD_YOLOV8;
  if (boxes && !strcmp(boxes->name, "pred_boxes") && output_named(model, "logits", "logits")) {
    return PIPIT_HEAD_DETR;
  }
  if (boxes && (output_named(model, "score", "conf") || output_named(model, "label", "class"))) {
    return PIPIT_HEAD_BOXES;
  }
  if (table->rank != 3) return PIPIT_HEAD_AUTO;
  int64_t rows = table->shape[1], columns = table->shape[2], masks = mask_features(model);
  if (is_on_grids(&input, columns, 1) && rows > 4) return PIPIT_HEAD_YOLOV8;
  if (is_on_grids(&input, rows, 3) && columns > 5) return PIPIT_HEAD_YOLOV5;
  // YOLOv6 has the same shape, but another name.
  if (is_on_grids(&input, rows, 1) && columns > 5) {
    return strcmp(table->name, "output") ? PIPIT_HEAD_AUTO : PIPIT_HEAD_YOLOX;
  }
  if (!named_classes) return PIPIT_HEAD_AUTO;
  if (rows == 4 + named_classes + masks) return PIPIT_HEAD_YOLOV8;
  bool has_stride = *metadata_text(model, "stride");
  return columns == 5 + named_classes + masks && has_stride ? PIPIT_HEAD_YOLOV5 : PIPIT_HEAD_AUTO;
}

bool head_is_plausible(const pipit_model *model) {
  image_layout input;
  const pipit_port *table = anchors_output(model);
  if (!table || !head_picture_input(model, &input)) return false;
  if (is_ultralytics(model)) return gives_upright_boxes(model);
  return head_guess(model, 0) != PIPIT_HEAD_AUTO ||
         (table->rank == 3 &&
          (is_on_grids(&input, table->shape[1], 1) || *metadata_text(model, "stride")));
}

// YOLOv10, YOLO26 and exports with nms=True give their final boxes, as rows of six and the extras.
static bool is_end_to_end(const pipit_model *model, const detector_head *head) {
  if (!strcmp(metadata_text(model, "end2end"), "True")) return true;
  if (strstr(metadata_text(model, "args"), "'nms': True")) return true;
  enum { USUAL_ROWS = 300 };
  const pipit_port *table = head->boxes;
  return table->rank == 3 && table->shape[1] == USUAL_ROWS && table->shape[2] == 6;
}

static pipit_status describe_yolo(const pipit_model *model, detector_head *head) {
  OP_SUPPORT(!is_ultralytics(model) || gives_upright_boxes(model),
             "the model's task is '%.40s', which gives no upright boxes; use pipit run",
             metadata_text(model, "task"));
  OP_SUPPORT(!strstr(metadata_text(model, "head"), "RTDETR") &&
                 !strcasestr(metadata_text(model, "description"), "rtdetr"),
             "pipit does not decode Ultralytics' RT-DETR; use transformers' export of it");
  head->form = FORM_ANCHORS;
  head->boxes = anchors_output(model);
  head->has_keypoints = has_task(model, "pose");
  head->mask_features = mask_features(model);
  if (head->kind == PIPIT_HEAD_YOLOV8 && is_end_to_end(model, head)) head->form = FORM_CORNERS;
  image_recipe *recipe = &head->family.recipe;
  int sizes[2];
  if (metadata_sizes(model, "stride", sizes)) recipe->multiple = sizes[0];
  if (metadata_sizes(model, "imgsz", sizes)) {
    recipe->resize.height = sizes[0];
    recipe->resize.width = sizes[1];
  }
  return PIPIT_OK;
}

static const pipit_port *output_of_boxes(const pipit_model *model) {
  const pipit_port *named = output_named(model, "box", "dets");
  for (int i = 0; !named && i < pipit_model_output_count(model); i++) {
    if (last_size(pipit_model_output(model, i)) == 4) return pipit_model_output(model, i);
  }
  return named ? named : pipit_model_output(model, 0);
}

// The first output of these types that has no part yet.
static const pipit_port *spare_output(const pipit_model *model, const detector_head *head,
                                      unsigned types) {
  for (int i = 0; i < pipit_model_output_count(model); i++) {
    const pipit_port *output = pipit_model_output(model, i);
    bool taken = output == head->boxes || output == head->scores || output == head->classes ||
                 output == head->count;
    if (!taken && output->rank < 4 && OP_TYPE_IN(output->type, types)) return output;
  }
  return NULL;
}

static pipit_status describe_queries(const pipit_model *model, detector_head *head) {
  head->form = FORM_QUERIES;
  head->boxes = output_of_boxes(model);
  head->scores = output_named(model, "logits", "logits");
  if (!head->scores) head->scores = spare_output(model, head, OP_FLOATS);
  OP_REQUIRE(head->scores,
             "a detr head has an output of logits and one of boxes; try another --head");
  return PIPIT_OK;
}

static void describe_corners(const pipit_model *model, detector_head *head) {
  head->form = FORM_CORNERS;
  head->boxes = output_of_boxes(model);
  head->count = output_named(model, "num", "num");
  head->scores = output_named(model, "score", "conf");
  if (head->scores == head->boxes) head->scores = NULL;
  head->classes = output_named(model, "label", "class");
  if (head->classes == head->scores || head->classes == head->boxes) head->classes = NULL;
  if (!head->scores && last_size(head->boxes) <= 4) {
    head->scores = spare_output(model, head, OP_FLOATS);
  }
  if (!head->classes && last_size(head->boxes) <= 5) {
    head->classes = spare_output(model, head, OP_INTEGERS);
  }
}

pipit_status head_describe(const pipit_model *model, pipit_head kind, int named_classes,
                           detector_head *head) {
  OP_REQUIRE(kind != PIPIT_HEAD_AUTO,
             "the model's metadata and shapes do not say what kind of detector it is, if any; name "
             "the form of its output with --head yolov5, yolov8, yolox, detr or boxes");
  OP_REQUIRE(pipit_model_output_count(model), "the model has no outputs");
  *head = (detector_head){kind, families[kind], .named_classes = named_classes};
  if (kind == PIPIT_HEAD_DETR) return describe_queries(model, head);
  if (kind != PIPIT_HEAD_BOXES) return describe_yolo(model, head);
  describe_corners(model, head);
  return PIPIT_OK;
}
