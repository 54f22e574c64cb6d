// tokenizer.json's normalizer, as a list of simple passes over the text.
#ifndef TOOLS_TEXT_TOKENIZER_NORMALIZER_H
#define TOOLS_TEXT_TOKENIZER_NORMALIZER_H

#include "tools/text/tokenizer/charsmap.h"
#include "tools/text/tokenizer/pattern.h"

typedef enum normalizer_kind {
  // These look at one character at a time.
  NORMALIZE_CLEAN,
  NORMALIZE_PAD_CHINESE,
  NORMALIZE_DROP_NONSPACING,
  NORMALIZE_DROP_MARKS,
  NORMALIZE_LOWERCASE,

  NORMALIZE_FORM,
  NORMALIZE_STRIP,
  NORMALIZE_PREPEND,
  NORMALIZE_REPLACE,
  NORMALIZE_PRECOMPILED,
} normalizer_kind;

typedef struct normalizer_step {
  normalizer_kind kind;
  bool changes_ascii[128];
  bool compatible, composed;  // the normal form
  bool left, right;           // the ends to strip
  span content;               // to prepend, or to put in place of the pattern
  pattern replaced;
  charsmap rules;
} normalizer_step;

// Starts as {0}, which changes no text.
typedef struct normalizer {
  normalizer_step steps[MAX_STEPS];
  int count;
} normalizer;

typedef struct normalizer_memory {
  scratch texts[2], characters;
  pattern_memory search;
} normalizer_memory;

pipit_status normalizer_read(json_t *object, normalizer *n);
void normalizer_free(normalizer *n);
void normalizer_memory_free(normalizer_memory *memory);
// The result is valid until `memory` is used again.
pipit_status normalizer_run(const normalizer *n, normalizer_memory *memory, piece *p);

#endif  // TOOLS_TEXT_TOKENIZER_NORMALIZER_H
