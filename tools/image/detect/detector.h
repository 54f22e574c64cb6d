// Detectors, for pipit's own program, which has a recipe where applications have options.
#ifndef TOOLS_IMAGE_DETECT_DETECTOR_H
#define TOOLS_IMAGE_DETECT_DETECTOR_H

#include <jansson.h>

#include "tools/image/detect/candidates.h"

enum { MOST_SIDE_INPUTS = 2 };

struct pipit_detector {
  pipit_detector_options options;  // with the family's thresholds, but for `iou`
  pipit_runner *runner;
  const pipit_model *model;  // which the runner keeps alive
  detector_head head;
  json_t *labels;

  const pipit_port *picture;
  image_layout layout;
  image_recipe recipe;
  pipit_preparer *preparer;
  pipit_tensor input, input_buffer;  // the first has the last frame's shape
  // The model's other inputs, which only depend on the picture's size.
  const pipit_port *side_ports[MOST_SIDE_INPUTS];
  pipit_tensor side_inputs[MOST_SIDE_INPUTS];

  candidates found;
  pipit_tensor detections;  // a buffer
};

// As pipit_detector_create(). The folder or the family fills only what `recipe` leaves open.
PIPIT_MUST_USE pipit_status detector_create(const char *name, const pipit_detector_options *options,
                                            const image_recipe *recipe, pipit_detector **detector);

#endif  // TOOLS_IMAGE_DETECT_DETECTOR_H
