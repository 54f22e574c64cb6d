// What a Hugging Face folder says of pictures and classes. Its JSON files are optional.
#ifndef TOOLS_IMAGE_FOLDER_H
#define TOOLS_IMAGE_FOLDER_H

#include <jansson.h>

#include "tools/image/prepare.h"

#define IMAGE_PROCESSOR_CONFIG "preprocessor_config.json"
#define IMAGE_MOST_CLASSES 1000000

// Fills what `recipe` leaves open from preprocessor_config.json. The list `remarks` gets what the
// user should be told if a picture is prepared that way.
PIPIT_MUST_USE pipit_status image_folder_recipe(const char *folder, image_recipe *recipe,
                                                json_t *remarks);
// Fills an empty list from id2label in config.json.
PIPIT_MUST_USE pipit_status image_folder_labels(const char *folder, json_t *labels);
// Takes `name`. Ids need not come in order, and those that are left out get "".
PIPIT_MUST_USE pipit_status image_labels_set(json_t *labels, size_t id, json_t *name);

#endif  // TOOLS_IMAGE_FOLDER_H
