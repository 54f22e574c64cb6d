// The metadata of Ultralytics' exports, whose values are Python's own spelling of lists and dicts.
#ifndef TOOLS_IMAGE_DETECT_METADATA_H
#define TOOLS_IMAGE_DETECT_METADATA_H

#include <jansson.h>
#include <stdbool.h>

#include "engine/pipit.h"

// "" if there is no such entry.
const char *metadata_text(const pipit_model *model, const char *key);
// Reads "32" or "[480, 640]". Where there is one number, both are that. Gives false for any other.
bool metadata_sizes(const pipit_model *model, const char *key, int sizes[2]);
// Fills an empty list from `names`, as in "{0: 'person', 1: 'bicycle'}", if the model has that.
PIPIT_MUST_USE pipit_status metadata_names(const pipit_model *model, json_t *labels);

#endif  // TOOLS_IMAGE_DETECT_METADATA_H
