// tokenizer.json's pre-tokenizer, as a list of steps that split or respell a piece of text.
#ifndef TOOLS_TEXT_TOKENIZER_PRE_TOKENIZER_H
#define TOOLS_TEXT_TOKENIZER_PRE_TOKENIZER_H

#include "tools/text/tokenizer/pattern.h"
#include "tools/text/tokenizer/spelling.h"
#include "tools/text/tokenizer/unicode.h"

typedef enum pre_tokenizer_kind {
  PRE_SPLIT_AT_CLASS,
  PRE_SPLIT_AT_PATTERN,
  PRE_PREFIX_SPACE,
  PRE_SPELL_BYTES,
  PRE_SPELL_SPACES,
} pre_tokenizer_kind;

// What becomes of the delimiters.
typedef enum split_behavior {
  SPLIT_ISOLATED,
  SPLIT_REMOVED,
  SPLIT_MERGED_WITH_PREVIOUS,
  SPLIT_MERGED_WITH_NEXT,
  SPLIT_CONTIGUOUS,
} split_behavior;

typedef struct pre_tokenizer_step {
  pre_tokenizer_kind kind;
  split_behavior behavior;
  unicode_class delimiter_class;
  pattern delimiter;
  bool invert;  // what the pattern does not match is the delimiter
  metaspace spaces;
} pre_tokenizer_step;

// Starts as {0}, which takes any text as one word.
typedef struct pre_tokenizer {
  pre_tokenizer_step steps[MAX_STEPS];
  int count;
} pre_tokenizer;

// Each word passes through all the steps before the next is found, so each step has its own.
typedef struct pre_tokenizer_memory {
  scratch texts[MAX_STEPS];
  pattern_memory searches[MAX_STEPS];
} pre_tokenizer_memory;

// Any status but PIPIT_OK ends the run, and is its result.
typedef pipit_status word_taker(void *context, span word);

pipit_status pre_tokenizer_read(json_t *object, pre_tokenizer *p);
void pre_tokenizer_free(pre_tokenizer *p);
void pre_tokenizer_memory_free(pre_tokenizer_memory *memory);
// Hands over the words in order. None is empty.
pipit_status pre_tokenizer_run(const pre_tokenizer *p, pre_tokenizer_memory *memory, piece text,
                               word_taker *take, void *context);

#endif  // TOOLS_TEXT_TOKENIZER_PRE_TOKENIZER_H
