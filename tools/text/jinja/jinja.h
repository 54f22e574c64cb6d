// Renders the part of Jinja that chat templates use, with the settings that transformers gives it.
// Anything else is refused by name. Time, memory and depth are bounded. See docs/generate.md.
#ifndef TOOLS_TEXT_JINJA_JINJA_H
#define TOOLS_TEXT_JINJA_JINJA_H

#include <jansson.h>

#include "ops/core/status.h"

typedef struct jinja_output {
  char *text;  // UTF-8; a NUL follows it
  size_t size;
  // The stretches of `text` that came from quoted strings, as pairs of a start and an end.
  size_t *quoted;
  size_t quoted_count;  // of pairs
} jinja_output;

// `variables` is an object without reals. Each string in it whose key is `quoted_key` is quoted,
// which means that its characters are followed to the output. PIPIT_UNSUPPORTED means that Jinja
// itself may render the template. `output` is to be freed also after a failure.
PIPIT_MUST_USE pipit_status jinja_render(const char *source, size_t size, const json_t *variables,
                                         const char *quoted_key, jinja_output *output);
void jinja_output_free(jinja_output *output);

#endif  // TOOLS_TEXT_JINJA_JINJA_H
