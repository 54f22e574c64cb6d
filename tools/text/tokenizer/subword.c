#include "tools/text/tokenizer/subword.h"

#include <stdatomic.h>
#include <stdlib.h>

#define CACHE_BITS 15

// One cache line. A word takes the place of any other that has its hash.
typedef struct cached_word {
  uint32_t serial;
  uint8_t size, count;
  char text[26];
  int32_t ids[8];
} cached_word;

pipit_status subword_split(const subword_model *m, span word, subword_memory *memory,
                           scratch *ids) {
  // Positions in a word are 32 bits wide.
  OP_REQUIRE(word.size < INT32_MAX, "a word is longer than 2 GiB");
  if (word.size > sizeof memory->cache->text) return m->split(m, word, memory, ids);
  if (!memory->cache) memory->cache = calloc(1 << CACHE_BITS, sizeof(cached_word));
  if (!memory->cache) return OP_NO_MEMORY();
  cached_word *cached = &memory->cache[vocabulary_hash(word) >> (64 - CACHE_BITS)];
  if (cached->serial == m->serial && cached->size == word.size &&
      memcmp(cached->text, word.data, word.size) == 0) {
    for (int i = 0; i < cached->count; i++) scratch_add_int(ids, cached->ids[i]);
    return PIPIT_OK;
  }
  size_t start = ids->size;
  OP_TRY(m->split(m, word, memory, ids));
  OP_TRY(scratch_status(ids));
  span added = span_from(scratch_text(ids), start);
  if (added.size > sizeof cached->ids) return PIPIT_OK;
  *cached = (cached_word){m->serial, (uint8_t)word.size, (uint8_t)(added.size / sizeof(int32_t))};
  memcpy(cached->text, word.data, word.size);
  memcpy(cached->ids, added.data, added.size);
  return PIPIT_OK;
}

void subword_enable_byte_fallback(subword_model *m) {
  for (int byte = 0; byte < 256; byte++) {
    char token[8];
    snprintf(token, sizeof token, "<0x%02X>", byte);
    m->byte_ids[byte] = vocabulary_id(&m->tokens, (span){token, 6});
  }
}

bool subword_add_bytes(const subword_model *m, span text, scratch *ids) {
  for (size_t i = 0; i < text.size; i++) {
    if (m->byte_ids[(uint8_t)text.data[i]] < 0) return false;
  }
  for (size_t i = 0; i < text.size; i++) scratch_add_int(ids, m->byte_ids[(uint8_t)text.data[i]]);
  return true;
}

pipit_status subword_add_unknown(const subword_model *m, span text, scratch *ids) {
  OP_REQUIRE(m->unknown_id >= 0, "the vocabulary has no token for '%.*s', and no unknown token",
             SPAN_SHOWN(text));
  scratch_add_int(ids, m->unknown_id);
  return PIPIT_OK;
}

pipit_status subword_read(json_t *object, definition *d, subword_model *m) {
  enum { WORDPIECE, BPE, UNIGRAM };
  static const char *const types[] = {"WordPiece", "BPE", "Unigram", NULL};
  static pipit_status (*const readers[])(json_t *, definition *, subword_model *) = {
      wordpiece_read, bpe_read, unigram_read};
  static atomic_uint last_serial;

  // Older files do not name the type.
  int type = json_object_get(object, "merges") ? BPE : d->scores.size ? UNIGRAM : WORDPIECE;
  OP_TRY(field_choose(object, "type", types, &type));
  OP_REQUIRE(vocabulary_count(&d->tokens), "'vocab' is missing or empty");
  OP_REQUIRE((type == UNIGRAM) == (d->scores.size > 0), "the 'vocab' of %s must be %s", types[type],
             type == UNIGRAM ? "a list of tokens and scores" : "an object of tokens and ids");
  *m = (subword_model){.serial = atomic_fetch_add(&last_serial, 1) + 1,
                       .tokens = d->tokens,
                       .unknown_id = -1,
                       .prefix = SPAN(""),
                       .suffix = SPAN(""),
                       .scores = d->scores};
  d->tokens = (vocabulary){0};
  d->scores = (scratch){0};
  memset(m->byte_ids, -1, sizeof m->byte_ids);
  OP_TRY(vocabulary_index(&m->tokens));
  OP_TRY_IN(readers[type](object, d, m), "%s", types[type]);
  OP_REQUIRE(m->prefix.size <= 64 && m->suffix.size <= 64,
             "a word's prefix or suffix is longer than 64 bytes");
  if (m->unknown_token.data) m->unknown_id = vocabulary_id(&m->tokens, m->unknown_token);
  return PIPIT_OK;
}

void subword_free(subword_model *m) {
  vocabulary_free(&m->tokens);
  free(m->merges);
  scratch_free(&m->scores);
}

void subword_memory_free(subword_memory *memory) {
  scratch_free(&memory->work[0]);
  scratch_free(&memory->work[1]);
  free(memory->cache);
}
