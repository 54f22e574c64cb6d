// From a MODEL argument to a local path, by way of the Hugging Face cache and the hf program.
#ifndef TOOLS_CLI_HUB_NAME_H
#define TOOLS_CLI_HUB_NAME_H

#include "ops/core/status.h"

// The files that a command reads.
typedef enum hub_need {
  HUB_TOKENIZER = 1,    // the tokenizer's files and config.json
  HUB_MODEL = 2,        // the weights, config.json and preprocessor_config.json
  HUB_POOLING = 4,      // the files of sentence-transformers
  HUB_GENERATION = 32,  // the chat template and generation_config.json
  HUB_TEXT_MODEL = HUB_TOKENIZER | HUB_MODEL,
  HUB_EMBEDDER = HUB_TEXT_MODEL | HUB_POOLING,
  HUB_GENERATOR = HUB_TEXT_MODEL | HUB_GENERATION,
} hub_need;

// For a hub name, gives its folder in the cache, after downloading what is missing of `need`.
// Anything else comes back as it is, so that a mistyped path fails where it is opened. The caller
// frees `*path`, which is NULL after a failure.
PIPIT_MUST_USE pipit_status hub_resolve(const char *argument, hub_need need, char **path);

#endif  // TOOLS_CLI_HUB_NAME_H
