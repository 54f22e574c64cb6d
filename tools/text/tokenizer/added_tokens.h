// Added tokens, such as [SEP]: they are found in the text before the model sees the rest.
#ifndef TOOLS_TEXT_TOKENIZER_ADDED_TOKENS_H
#define TOOLS_TEXT_TOKENIZER_ADDED_TOKENS_H

#include "tools/text/tokenizer/normalizer.h"
#include "tools/text/tokenizer/vocabulary.h"

// Those that are looked for at one stage.
typedef struct added_set {
  vocabulary tokens;
  bool first_bytes[256];
} added_set;

// Starts as {0}.
typedef struct added_tokens {
  vocabulary contents;        // all of them, as the file spells them
  added_set raw, normalized;  // those found before the normalizer, and those found after it
  struct added_flags *flags;  // by id, up to contents.id_count
} added_tokens;

// `list` may be NULL.
pipit_status added_tokens_read(json_t *list, const vocabulary *model, const normalizer *n,
                               added_tokens *added);
void added_tokens_free(added_tokens *added);
bool added_tokens_is_special(const added_tokens *added, int32_t id);

// Cuts a text into added tokens and the stretches before them. Set the first five fields.
typedef struct added_search {
  const added_tokens *added;
  const added_set *set;
  piece whole;
  bool special_as_text;
  tokenizer_stretches quoted;  // there too, special tokens are text

  piece before;  // may be empty
  int32_t id;    // the token after it, or -1

  size_t searched, taken, spaces_end, quoted_passed;
  bool finished;
} added_search;

bool added_search_next(added_search *search);

#endif  // TOOLS_TEXT_TOKENIZER_ADDED_TOKENS_H
