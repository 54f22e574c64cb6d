// SentencePiece's precompiled normalization rules: a double-array trie, and the replacements that
// its leaves point to.
#ifndef TOOLS_TEXT_TOKENIZER_CHARSMAP_H
#define TOOLS_TEXT_TOKENIZER_CHARSMAP_H

#include "tools/text/tokenizer/span.h"

typedef struct charsmap {
  scratch bytes;
  const uint32_t *units;
  size_t unit_count;
  span replacements;  // a NUL ends each
} charsmap;

pipit_status charsmap_read(span base64, charsmap *map);
void charsmap_free(charsmap *map);
// Adds the normalized text, and fails once `out` is longer than `limit`.
pipit_status charsmap_apply(const charsmap *map, span text, size_t limit, scratch *out);

#endif  // TOOLS_TEXT_TOKENIZER_CHARSMAP_H
