// Tokens by text and by id, and the search for those that a text starts with.
#ifndef TOOLS_TEXT_TOKENIZER_VOCABULARY_H
#define TOOLS_TEXT_TOKENIZER_VOCABULARY_H

#include "tools/text/tokenizer/span.h"

#define VOCABULARY_MAX_IDS (1 << 24)
#define VOCABULARY_MAX_TOKEN_SIZE 4096

// Starts as {0}. Add the tokens, and then index them.
typedef struct vocabulary {
  scratch text, entries;
  int32_t id_count;  // one more than the highest id
  uint32_t *by_id;   // an entry's index plus one, or 0
  struct vocabulary_slot *slots;
  int slot_bits;
  // A Bloom filter of the tokens' prefixes. It ends a search as a trie would, and is far quicker to
  // build.
  uint64_t *prefixes;
  int prefix_bits;
} vocabulary;

// Of two tokens with the same text or id, look-ups give the later.
pipit_status vocabulary_add(vocabulary *v, span token, int32_t id);
pipit_status vocabulary_index(vocabulary *v);
// Prepares for vocabulary_search.
pipit_status vocabulary_index_prefixes(vocabulary *v);
void vocabulary_free(vocabulary *v);

int32_t vocabulary_count(const vocabulary *v);
// The id of `prefix` followed by `text`, or -1.
int32_t vocabulary_joined_id(const vocabulary *v, span prefix, span text);
int32_t vocabulary_id(const vocabulary *v, span token);
// `data` is NULL if no token has the id.
span vocabulary_token(const vocabulary *v, int32_t id);

// The top bits are the best mixed.
uint64_t vocabulary_hash(span text);

// Goes through the tokens that are `prefix` followed by a start of `text`, shortest first.
typedef struct vocabulary_search {
  const vocabulary *in;
  span prefix, text;
  uint64_t hash;
  size_t size;  // the match's bytes of `text`
  int32_t id;
} vocabulary_search;

vocabulary_search vocabulary_search_start(const vocabulary *v, span prefix, span text);
// If there is no further match, `size` and `id` stay those of the last one, or 0 and -1.
bool vocabulary_search_next(vocabulary_search *search);
vocabulary_search vocabulary_longest(const vocabulary *v, span prefix, span text);

#endif  // TOOLS_TEXT_TOKENIZER_VOCABULARY_H
