// tokenizer.json's decoder, as a list of steps that each rewrite a list of tokens.
#ifndef TOOLS_TEXT_TOKENIZER_DECODER_H
#define TOOLS_TEXT_TOKENIZER_DECODER_H

#include "tools/text/tokenizer/pattern.h"

typedef struct decoder_memory {
  span_list tokens, rewritten;
  scratch work[2];
  pattern_memory search;
  size_t limit;  // of the text's growth
} decoder_memory;

typedef struct decoder_step decoder_step;
struct decoder_step {
  // Reads memory->tokens, and fills memory->rewritten.
  pipit_status (*run)(const decoder_step *step, decoder_memory *memory);
  pattern replaced;
  span content;                  // a replacement, a prefix, or the character to strip
  bool clean_up;                 // WordPiece
  bool strips_first;             // Metaspace
  int32_t from_start, from_end;  // the most characters to strip
};

// Starts as {0}.
typedef struct decoder {
  decoder_step steps[MAX_STEPS];
  int count;
} decoder;

// Without an `object`, decoding puts spaces between the tokens.
pipit_status decoder_read(json_t *object, decoder *d);
void decoder_free(decoder *d);
void decoder_memory_free(decoder_memory *memory);
// Turns memory->tokens into a text, which a NUL follows.
pipit_status decoder_run(const decoder *d, decoder_memory *memory, span *text);

#endif  // TOOLS_TEXT_TOKENIZER_DECODER_H
