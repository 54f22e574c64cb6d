// A window: as many texts as are tokenized together, on several threads, and sorted by length.
#ifndef TOOLS_TEXT_WINDOW_H
#define TOOLS_TEXT_WINDOW_H

#include "ops/core/threads.h"
#include "tools/text/tokens.h"

#define WINDOW_TEXTS 16384
#define WINDOW_PARTS 64

// A call's texts, and how they become tokens.
typedef struct text_source {
  const pipit_text *texts;
  const pipit_text *pairs;  // may be NULL
  size_t count;
  const char *prompt;  // goes before each text; may be NULL
  bool lower_case;
} text_source;

// Starts as {0}, and keeps its memory from one filling to the next.
typedef struct window {
  size_t count;
  pipit_tokens *texts;  // the longest first
  size_t *indices;      // each one's place in the source

  // What one thread at a time tokenizes.
  struct window_part {
    tokenizer_output output;
    char *text;
    int32_t *ids;
    size_t text_room, id_room;
    pipit_status status;
    char *error;
  } parts[WINDOW_PARTS];
} window;

// Takes the source's texts from `first` on, up to WINDOW_TEXTS of them, and at least one.
PIPIT_MUST_USE pipit_status window_fill(window *w, const pipit_tokenizer *t, size_t max_length,
                                        const text_source *source, size_t first,
                                        op_threads *threads);
void window_free(window *w);

#endif  // TOOLS_TEXT_WINDOW_H
