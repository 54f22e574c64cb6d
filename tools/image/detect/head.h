// The families of detectors: how to tell them apart, and what each one's own code does.
#ifndef TOOLS_IMAGE_DETECT_HEAD_H
#define TOOLS_IMAGE_DETECT_HEAD_H

#include <pipit_image.h>

#include "tools/image/prepare.h"

extern const char *const head_names[];  // by pipit_head; ends with NULL

typedef struct head_family {
  image_recipe recipe;  // its sizes are for an input that has none
  float min_score, iou;
  int max_detections;       // 0 for no limit
  bool suppresses_others;   // a box suppresses those of other classes too
  bool maps_back_by_ratio;  // as if the letterbox's sides had not been rounded
} head_family;

typedef enum head_form {
  FORM_ANCHORS,  // see anchors.h
  FORM_QUERIES,  // logits, and centres and sizes as shares of the input
  FORM_CORNERS,  // corners, with scores and classes in more columns or in other outputs
} head_form;

typedef struct detector_head {
  pipit_head kind;
  head_family family;
  head_form form;
  const pipit_port *boxes, *scores, *classes, *count;  // outputs; all but the first may be NULL
  int named_classes;                                   // how many the model's own files name, or 0
  bool has_keypoints;
  int mask_features;  // those that follow an anchor's scores, in a model that also segments
} detector_head;

// The first input that is shaped like a picture and is no mask; NULL if there is none.
const pipit_port *head_picture_input(const pipit_model *model, image_layout *layout);
// How many cells the first grids of a YOLO detector have.
int64_t head_grid_cells(image_size input, int grids);
// Whether the model looks like a detector of any kind.
bool head_is_plausible(const pipit_model *model);
// PIPIT_HEAD_AUTO where the metadata and the shapes leave a doubt.
pipit_head head_guess(const pipit_model *model, int named_classes);

PIPIT_MUST_USE pipit_status head_describe(const pipit_model *model, pipit_head kind,
                                          int named_classes, detector_head *head);

#endif  // TOOLS_IMAGE_DETECT_HEAD_H
