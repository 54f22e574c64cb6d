// Text to token ids and back, as Hugging Face's `tokenizers` does it. See docs/tokenizers.md.
//
// A call that can fail returns a status, and pipit_last_error() says why. Nothing here prints.
#ifndef TOOLS_TEXT_TOKENIZER_TOKENIZER_H
#define TOOLS_TEXT_TOKENIZER_TOKENIZER_H

#include <stdbool.h>

#include "ops/core/pipit_types.h"

// Immutable, and shared between threads.
typedef struct tokenizer tokenizer;

// UTF-8, in which NUL is a character like any other.
typedef struct tokenizer_text {
  const char *data;
  size_t size;
} tokenizer_text;

// Reads the folder's tokenizer.json, or else its vocab.txt, or vocab.json with merges.txt.
// PIPIT_IO_ERROR means that it has none of them, or that one cannot be read.
PIPIT_MUST_USE pipit_status tokenizer_load(const char *folder, tokenizer **result);
// Reads the contents of a tokenizer.json.
PIPIT_MUST_USE pipit_status tokenizer_load_memory(tokenizer_text json, tokenizer **result);
// NULL is ignored.
void tokenizer_destroy(tokenizer *t);

// One more than the highest id, added tokens included.
int32_t tokenizer_id_count(const tokenizer *t);
// A token as the vocabulary spells it, such as "##ing". It is valid as long as the tokenizer, and
// a NUL follows it. `data` is NULL if no token has the id.
tokenizer_text tokenizer_token(const tokenizer *t, int32_t id);
// -1 if there is no such token.
int32_t tokenizer_id(const tokenizer *t, tokenizer_text token);
bool tokenizer_is_special(const tokenizer *t, int32_t id);
// -1 if the folder names no padding token.
int32_t tokenizer_pad_id(const tokenizer *t);
// tokenizer_config.json's model_max_length; 0 if the folder sets no limit.
size_t tokenizer_max_length(const tokenizer *t);

// Results, and the working memory behind them. It starts as {0}, and serves one thread at a time
// with any tokenizer. Reuse it: calls then stop allocating, and BPE remembers frequent words.
// A result is valid until the next call that is given the same output.
typedef struct tokenizer_output {
  // From tokenizer_encode. A type id tells the texts of a pair apart.
  const int32_t *ids, *type_ids;
  size_t count;
  bool truncated;  // max_length cut something off
  // From tokenizer_decode. A NUL follows it.
  tokenizer_text text;

  struct tokenizer_workspace *workspace;
} tokenizer_output;

void tokenizer_output_free(tokenizer_output *output);

// Stretches of a text, in order. `bounds` has the start and the end of each, in bytes.
typedef struct tokenizer_stretches {
  const size_t *bounds;
  size_t count;
} tokenizer_stretches;

// Zero is the default of every field.
typedef struct tokenizer_options {
  bool omit_special_tokens;     // adds no [CLS], [SEP] and the like
  bool special_tokens_as_text;  // a "[SEP]" in the text is five ordinary characters
  // If not 0, the most ids to give. The special tokens stay, and the longer text of a pair is cut
  // first. It is an error if the special tokens alone are more.
  size_t max_length;
  tokenizer_stretches quoted;  // where special tokens are text, in a text that has no pair
} tokenizer_options;

// Never pads. `pair` and `options` may be NULL. Invalid UTF-8 is PIPIT_INVALID, with the message
// "invalid UTF-8 at byte N", counted from 0.
PIPIT_MUST_USE pipit_status tokenizer_encode(const tokenizer *t, tokenizer_text text,
                                             const tokenizer_text *pair,
                                             const tokenizer_options *options,
                                             tokenizer_output *output);

// Bytes that form no character become U+FFFD, and an id that no token has is left out. `ids` may
// be the output's own.
PIPIT_MUST_USE pipit_status tokenizer_decode(const tokenizer *t, const int32_t *ids, size_t count,
                                             bool skip_special_tokens, tokenizer_output *output);

#endif  // TOOLS_TEXT_TOKENIZER_TOKENIZER_H
