// What a folder's generation_config.json says of its replies.
#ifndef TOOLS_TEXT_GENERATION_CONFIG_H
#define TOOLS_TEXT_GENERATION_CONFIG_H

#include <pipit_tasks.h>

#include "tools/text/pretrained.h"

typedef struct generation_config {
  pipit_sampling sampling;
  size_t max_new_tokens, max_length;  // 0 for no limit; a length includes the prompt
  int32_t start_id;                   // -1 if there is none
  json_t *stop_ids, *stop_strings;    // lists, or NULL
} generation_config;

// Keys that are not honoured are named in a notice. `config` starts as {0}, and is to be freed also
// after a failure.
PIPIT_MUST_USE pipit_status generation_config_read(const char *folder,
                                                   const pipit_runner_options *runner,
                                                   generation_config *config);
void generation_config_free(generation_config *config);

PIPIT_MUST_USE pipit_status sampling_check(const pipit_sampling *sampling);

#endif  // TOOLS_TEXT_GENERATION_CONFIG_H
