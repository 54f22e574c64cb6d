// From a chat's messages to its prompt, as transformers' apply_chat_template does it.
#ifndef TOOLS_TEXT_CHAT_H
#define TOOLS_TEXT_CHAT_H

#include <pipit_tasks.h>

#include "tools/text/jinja/jinja.h"
#include "tools/text/pretrained.h"
#include "tools/text/tokenizer/tokenizer.h"

#define CHAT_TEMPLATE_FILE "chat_template.jinja"

// Immutable, and shared between threads.
typedef struct chat_template {
  json_t *special_tokens;  // strings, under keys such as "eos_token"
  json_t *source;          // a string; NULL if the folder has no template
  models_path file;        // that holds it
} chat_template;

// `chat` starts as {0}, and is to be freed also after a failure.
PIPIT_MUST_USE pipit_status chat_load(const char *folder, chat_template *chat);
void chat_free(chat_template *chat);

// The prompt ends where the assistant's reply starts. It is to be freed also after a failure.
PIPIT_MUST_USE pipit_status chat_render(const chat_template *chat, const pipit_message *messages,
                                        size_t count, jinja_output *prompt);
// Special tokens in the messages stay text.
PIPIT_MUST_USE pipit_status chat_encode(const chat_template *chat, const tokenizer *t,
                                        const pipit_message *messages, size_t count,
                                        tokenizer_output *output);

#endif  // TOOLS_TEXT_CHAT_H
