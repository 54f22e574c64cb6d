// The image processors of the transformers library, as preprocessor_config.json describes them.
//
// processors.json has a row for each class that pipit knows, and the row "" for any other:
//   defaults     every key that the class reads, with its default; null leaves pipit's own
//   like         a row that gives this one whatever defaults and older keys it lacks
//   older_keys   names that earlier versions wrote, each with today's
//   rule         the function in processor_recipe.c for what the class does in its own way
//   model_types  those in config.json that mean this class, where the file names none
#ifndef TOOLS_IMAGE_PROCESSOR_H
#define TOOLS_IMAGE_PROCESSOR_H

#include <jansson.h>

#include "tools/image/prepare.h"

typedef struct processor {
  json_t *name;  // of the class, or NULL if nothing names one
  bool known;
  json_t *row;       // with what it takes from the rows that it is like
  json_t *settings;  // the row's defaults, and the file's values in their place
  const json_t *file;
} processor;

// `model_type` may be NULL. The list `remarks` gets a line for a class or a key that is not
// followed. Free `chosen` also after a failure.
PIPIT_MUST_USE pipit_status processor_find(const json_t *file, const char *model_type,
                                           json_t *remarks, processor *chosen);
void processor_free(processor *chosen);

// Fills what `recipe` leaves open.
PIPIT_MUST_USE pipit_status processor_complete_recipe(const processor *chosen,
                                                      image_recipe *recipe);

#endif  // TOOLS_IMAGE_PROCESSOR_H
