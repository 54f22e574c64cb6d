// From a detector's outputs to the boxes that score enough, and from those to the ones to keep.
#ifndef TOOLS_IMAGE_DETECT_CANDIDATES_H
#define TOOLS_IMAGE_DETECT_CANDIDATES_H

#include "tools/image/detect/anchors.h"
#include "tools/image/detect/head.h"

typedef struct candidates {
  pipit_tensor buffer;  // of `items`; the owner destroys it
  candidate *items;
  size_t count;
  int classes;          // how many the output has scores for, or 0 if it only gives their numbers
  bool has_background;  // one of them means that there is no object
  bool are_final;       // the model has dealt with overlaps itself
} candidates;

// A run that has been started.
typedef struct detector_run {
  pipit_runner *runner;
  const detector_head *head;
  image_size input;
  int64_t batch;  // only its first picture counts
  float min_score;
} detector_run;

// Waits for the run. A GPU must leave anchors in its own memory, and other forms on the host.
PIPIT_MUST_USE pipit_status candidates_collect(const detector_run *run, candidates *found);

// Sorts the candidates, best first, and keeps at most `most`. It drops each that overlaps a kept
// one of its class, or with `across_classes` of any, by more than `iou`.
void candidates_suppress(candidates *found, float iou, bool across_classes, size_t most);

#endif  // TOOLS_IMAGE_DETECT_CANDIDATES_H
