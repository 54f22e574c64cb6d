// tokenizer.json's model, which splits a word into tokens: WordPiece, BPE or Unigram.
#ifndef TOOLS_TEXT_TOKENIZER_SUBWORD_H
#define TOOLS_TEXT_TOKENIZER_SUBWORD_H

#include "tools/text/tokenizer/definition.h"

// Starts as {0}.
typedef struct subword_memory {
  scratch work[2];
  struct cached_word *cache;
} subword_memory;

// Starts as {0}.
typedef struct subword_model subword_model;
struct subword_model {
  // Adds the word's ids, as int32_t.
  pipit_status (*split)(const subword_model *m, span word, subword_memory *memory, scratch *ids);
  uint32_t serial;  // tells its words in a cache from those of other models
  vocabulary tokens;
  span unknown_token;     // `data` is NULL if the file names none
  int32_t unknown_id;     // -1 if there is none
  int32_t byte_ids[256];  // the tokens such as <0x0A>; -1 where there is no byte fallback
  span prefix, suffix;    // of a token that continues a word, and of one that ends it

  int32_t max_word_characters;  // WordPiece

  struct merge *merges;  // BPE: a hash table by the pair's ids
  int merge_bits;
  bool fuse_unknown, ignore_merges;

  scratch scores;  // Unigram: a double for each id
  double unknown_score;
};

// Takes over the definition's tokens and scores.
pipit_status subword_read(json_t *object, definition *d, subword_model *m);
void subword_free(subword_model *m);
void subword_memory_free(subword_memory *memory);
pipit_status subword_split(const subword_model *m, span word, subword_memory *memory, scratch *ids);

// For the three models.
pipit_status wordpiece_read(json_t *object, definition *d, subword_model *m);
pipit_status bpe_read(json_t *object, definition *d, subword_model *m);
pipit_status unigram_read(json_t *object, definition *d, subword_model *m);
void subword_enable_byte_fallback(subword_model *m);
// Adds a token for each byte, if all of them have one.
bool subword_add_bytes(const subword_model *m, span text, scratch *ids);
// Adds the unknown token in place of `text`, or fails if there is none.
pipit_status subword_add_unknown(const subword_model *m, span text, scratch *ids);

#endif  // TOOLS_TEXT_TOKENIZER_SUBWORD_H
