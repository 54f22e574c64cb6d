#include "tools/text/tokenizer/vocabulary.h"

#include <stdlib.h>

#include "tools/text/tokenizer/unicode.h"

typedef struct entry {
  uint32_t start, size;
  int32_t id;
} entry;

typedef struct vocabulary_slot {
  uint32_t tag;    // some bits of the hash
  uint32_t entry;  // its index plus one; 0 in an empty slot
} slot;

// An address, which varies from run to run, so that a file cannot hold tokens chosen to collide.
#define SEED ((uint64_t)(uintptr_t)unicode_ascii_classes)

static uint64_t hash_byte(uint64_t hash, char byte) {
  return ((hash << 27 | hash >> 37) ^ (uint8_t)byte) * 0x9E3779B97F4A7C15;
}

static uint64_t hash_more(uint64_t hash, span text) {
  for (size_t i = 0; i < text.size; i++) hash = hash_byte(hash, text.data[i]);
  return hash;
}

uint64_t vocabulary_hash(span text) { return hash_more(SEED, text); }

static const entry *entries(const vocabulary *v) { return SCRATCH_ITEMS(entry, &v->entries); }

static span text_of(const vocabulary *v, const entry *e) {
  return (span){v->text.data + e->start, e->size};
}

int32_t vocabulary_count(const vocabulary *v) { return (int32_t)SCRATCH_COUNT(entry, &v->entries); }

pipit_status vocabulary_add(vocabulary *v, span token, int32_t id) {
  OP_REQUIRE(id < VOCABULARY_MAX_IDS && vocabulary_count(v) < VOCABULARY_MAX_IDS,
             "there are more than 2^24 tokens or ids");
  OP_REQUIRE(token.size <= VOCABULARY_MAX_TOKEN_SIZE, "token %d is longer than %d bytes", id,
             VOCABULARY_MAX_TOKEN_SIZE);
  OP_REQUIRE(v->text.size < INT32_MAX, "the tokens take more than 2 GiB");
  entry added = {(uint32_t)v->text.size, (uint32_t)token.size, id};
  scratch_add_text(&v->text, token);
  scratch_add(&v->text, "", 1);
  OP_TRY(scratch_status(&v->text));
  scratch_add(&v->entries, &added, sizeof added);
  if (id >= v->id_count) v->id_count = id + 1;
  return scratch_status(&v->entries);
}

// The slot that holds the token, or else the empty one where it belongs.
static slot *find_slot(const vocabulary *v, uint64_t hash, span prefix, span text) {
  size_t mask = ((size_t)1 << v->slot_bits) - 1;
  for (size_t i = hash >> (64 - v->slot_bits);; i = (i + 1) & mask) {
    slot *s = &v->slots[i];
    if (!s->entry) return s;
    if (s->tag != (uint32_t)hash) continue;
    span token = text_of(v, &entries(v)[s->entry - 1]);
    if (token.size == prefix.size + text.size && span_starts_with(token, prefix) &&
        span_starts_with(span_from(token, prefix.size), text)) {
      return s;
    }
  }
}

static int32_t find_id(const vocabulary *v, uint64_t hash, span prefix, span text) {
  const slot *s = find_slot(v, hash, prefix, text);
  return s->entry ? entries(v)[s->entry - 1].id : -1;
}

static int bits_for(size_t count) {
  int bits = 6;
  while ((size_t)1 << bits < count) bits++;
  return bits;
}

pipit_status vocabulary_index(vocabulary *v) {
  uint32_t count = (uint32_t)vocabulary_count(v);
  v->slot_bits = bits_for(2 * (size_t)count);
  v->slots = calloc((size_t)1 << v->slot_bits, sizeof *v->slots);
  v->by_id = calloc((size_t)v->id_count + 1, sizeof *v->by_id);
  if (!v->slots || !v->by_id) return OP_NO_MEMORY();
  for (uint32_t i = 0; i < count; i++) {
    span token = text_of(v, &entries(v)[i]);
    uint64_t hash = vocabulary_hash(token);
    *find_slot(v, hash, SPAN(""), token) = (slot){(uint32_t)hash, i + 1};
    v->by_id[entries(v)[i].id] = i + 1;
  }
  return PIPIT_OK;
}

static bool ends_character(span text, size_t size) {
  return size == text.size || !utf8_is_continuation(text.data[size]);
}

pipit_status vocabulary_index_prefixes(vocabulary *v) {
  v->prefix_bits = bits_for(2 * v->text.size + 4096);
  v->prefixes = calloc((size_t)1 << (v->prefix_bits - 6), sizeof *v->prefixes);
  if (!v->prefixes) return OP_NO_MEMORY();
  for (int32_t i = 0; i < vocabulary_count(v); i++) {
    span token = text_of(v, &entries(v)[i]);
    uint64_t hash = SEED;
    for (size_t size = 1; size <= token.size; size++) {
      hash = hash_byte(hash, token.data[size - 1]);
      uint64_t bit = hash >> (64 - v->prefix_bits);
      v->prefixes[bit / 64] |= (uint64_t)ends_character(token, size) << bit % 64;
    }
  }
  return PIPIT_OK;
}

void vocabulary_free(vocabulary *v) {
  scratch_free(&v->text);
  scratch_free(&v->entries);
  free(v->by_id);
  free(v->slots);
  free(v->prefixes);
}

int32_t vocabulary_joined_id(const vocabulary *v, span prefix, span text) {
  return find_id(v, hash_more(vocabulary_hash(prefix), text), prefix, text);
}

int32_t vocabulary_id(const vocabulary *v, span token) {
  return vocabulary_joined_id(v, SPAN(""), token);
}

span vocabulary_token(const vocabulary *v, int32_t id) {
  if (id < 0 || id >= v->id_count || !v->by_id[id]) return (span){0};
  return text_of(v, &entries(v)[v->by_id[id] - 1]);
}

vocabulary_search vocabulary_search_start(const vocabulary *v, span prefix, span text) {
  return (vocabulary_search){v, prefix, text, vocabulary_hash(prefix), 0, -1};
}

bool vocabulary_search_next(vocabulary_search *search) {
  const vocabulary *v = search->in;
  uint64_t hash = search->hash;
  for (size_t size = search->size; size < search->text.size;) {
    hash = hash_byte(hash, search->text.data[size++]);
    if (!ends_character(search->text, size)) continue;
    uint64_t bit = hash >> (64 - v->prefix_bits);
    if (!(v->prefixes[bit / 64] >> bit % 64 & 1)) break;
    int32_t id = find_id(v, hash, search->prefix, span_between(search->text, 0, size));
    if (id < 0) continue;
    search->hash = hash;
    search->size = size;
    search->id = id;
    return true;
  }
  return false;
}

vocabulary_search vocabulary_longest(const vocabulary *v, span prefix, span text) {
  vocabulary_search search = vocabulary_search_start(v, prefix, text);
  while (vocabulary_search_next(&search)) continue;
  return search;
}
