// What a tokenizer's files say, before any part is built from it.
#ifndef TOOLS_TEXT_TOKENIZER_DEFINITION_H
#define TOOLS_TEXT_TOKENIZER_DEFINITION_H

#include "tools/text/tokenizer/fields.h"
#include "tools/text/tokenizer/vocabulary.h"

#define DEFINITION_MAX_FILE_SIZE ((size_t)256 << 20)

// Starts as {0}.
typedef struct definition {
  json_t *settings;   // tokenizer.json, with `true` for the model's vocab and merges
  vocabulary tokens;  // not yet indexed
  scratch scores;     // a double for each token, if the vocabulary has scores
  span_list merges;   // the left and the right token of each
} definition;

void definition_free(definition *d);

// Each adds to the definition `d`.
pipit_status definition_read_tokenizer_json(span file, void *d);
pipit_status definition_read_vocab_json(span file, void *d);
pipit_status definition_read_vocab_txt(span file, void *d);
pipit_status definition_read_merges_txt(span file, void *d);

#endif  // TOOLS_TEXT_TOKENIZER_DEFINITION_H
