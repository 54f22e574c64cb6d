// All that generators share: the weights, the tokenizer, the chat template and the defaults.
#ifndef TOOLS_TEXT_LANGUAGE_MODEL_H
#define TOOLS_TEXT_LANGUAGE_MODEL_H

#include <stdatomic.h>

#include "models/decoder.h"
#include "tools/text/chat.h"
#include "tools/text/generation_config.h"

// A failure to load a part, which counts only for a prompt that needs the part.
typedef struct kept_failure {
  pipit_status status;
  char message[OP_MESSAGE_SIZE];
} kept_failure;

// Immutable, and shared between threads.
typedef struct language_model {
  atomic_int users;
  pipit_runner_options runner_options;
  decoder decoder;
  generation_config defaults;
  tokenizer *tokenizer;  // may be NULL
  chat_template chat;
  kept_failure no_tokenizer, no_chat;
} language_model;

// `options` may be NULL. `*loaded` is to be released also after a failure.
PIPIT_MUST_USE pipit_status language_model_load(const char *name,
                                                const pipit_generator_options *options,
                                                language_model **loaded);
language_model *language_model_share(language_model *model);
void language_model_release(language_model *model);  // NULL is ignored

// Gives the ids of the request's prompt in `output`: at least one, and no more than the context.
PIPIT_MUST_USE pipit_status language_model_prompt(const language_model *model,
                                                  const pipit_request *request,
                                                  tokenizer_output *output);
// The id of the tokenizer's eos_token, or -1.
int32_t language_model_eos_id(const language_model *model);

#endif  // TOOLS_TEXT_LANGUAGE_MODEL_H
