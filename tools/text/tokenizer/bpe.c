// BPE starts from a word's characters, and keeps merging the neighbours whose merge has the lowest
// rank, leftmost first. A heap of the candidates makes that O(n log n).
#include <stdlib.h>

#include "tools/text/tokenizer/subword.h"
#include "tools/text/tokenizer/unicode.h"

// The heap is shallow, since each level of a huge word's heap misses the cache.
#define ARITY 8

typedef struct merge {
  int32_t left, right, merged;
  uint32_t rank;  // from 1; 0 in an empty slot
} merge;

// A node of the word's linked list. Its position stays that of its first character.
typedef struct symbol {
  int32_t id, previous, next;  // positions; -1 and the word's length at the ends
  int32_t merged;              // with the next symbol, if `rank` is not 0
  uint32_t rank;
} symbol;

// Each candidate is a rank in the high half and a position in the low half, so they sort as
// numbers.
typedef struct heap {
  uint64_t *candidates;
  size_t count;
} heap;

// The slot that holds the pair, or else the empty one where it belongs.
static merge *find_merge(const subword_model *m, int32_t left, int32_t right) {
  uint64_t hash = ((uint64_t)left << 32 | (uint32_t)right) * 0x9E3779B97F4A7C15;
  // The table's address varies from run to run, so a file cannot hold pairs chosen to collide.
  hash = (hash ^ hash >> 32 ^ (uintptr_t)m->merges) * 0x9E3779B97F4A7C15;
  size_t mask = ((size_t)1 << m->merge_bits) - 1;
  for (size_t i = hash >> (64 - m->merge_bits);; i = (i + 1) & mask) {
    merge *slot = &m->merges[i];
    if (!slot->rank || (slot->left == left && slot->right == right)) return slot;
  }
}

static void heap_push(heap *h, uint64_t candidate) {
  size_t at = h->count++;
  for (; at > 0 && h->candidates[(at - 1) / ARITY] > candidate; at = (at - 1) / ARITY) {
    h->candidates[at] = h->candidates[(at - 1) / ARITY];
  }
  h->candidates[at] = candidate;
}

static uint64_t heap_pop(heap *h) {
  uint64_t *items = h->candidates, top = items[0], moved = items[--h->count];
  for (size_t at = 0, child = 0;; at = child) {
    uint64_t least = moved;
    size_t first = ARITY * at + 1, end = first + ARITY < h->count ? first + ARITY : h->count;
    for (size_t i = first; i < end; i++) {
      child = items[i] < least ? i : child;
      least = items[i] < least ? items[i] : least;
    }
    items[at] = least;
    if (child == at) return top;
  }
}

static void offer_pair(const subword_model *m, symbol *symbols, int32_t count, int32_t at,
                       heap *h) {
  symbol *s = &symbols[at];
  merge found = s->next < count ? *find_merge(m, s->id, symbols[s->next].id) : (merge){0};
  s->rank = found.rank;
  s->merged = found.merged;
  if (found.rank) heap_push(h, (uint64_t)found.rank << 32 | (uint32_t)at);
}

// Merges in place, and updates the count.
static pipit_status merge_all(const subword_model *m, int32_t *ids, int32_t *id_count,
                              subword_memory *memory) {
  int32_t count = *id_count;
  symbol *symbols = scratch_extend(scratch_clear(&memory->work[0]), count * sizeof(symbol));
  // A merge takes one candidate, and offers at most two.
  heap h = {scratch_extend(scratch_clear(&memory->work[1]), count * 2 * sizeof(uint64_t))};
  if (!symbols || !h.candidates) return OP_NO_MEMORY();
  for (int32_t i = 0; i < count; i++) symbols[i] = (symbol){ids[i], i - 1, i + 1};
  for (int32_t i = 0; i < count; i++) offer_pair(m, symbols, count, i, &h);
  while (h.count) {
    uint64_t candidate = heap_pop(&h);
    int32_t at = (int32_t)(uint32_t)candidate;
    symbol *s = &symbols[at];
    if (s->rank != candidate >> 32) continue;  // it or its neighbour has merged since
    symbols[s->next].rank = 0;
    s->id = s->merged;
    s->next = symbols[s->next].next;
    if (s->next < count) symbols[s->next].previous = at;
    if (s->previous >= 0) offer_pair(m, symbols, count, s->previous, &h);
    offer_pair(m, symbols, count, at, &h);
  }
  *id_count = 0;
  for (int32_t at = 0; at < count; at = symbols[at].next) ids[(*id_count)++] = symbols[at].id;
  return PIPIT_OK;
}

static pipit_status spell_character(const subword_model *m, span word, size_t start, size_t end,
                                    scratch *spelled, span *token) {
  *token = span_between(word, start, end);
  if (!m->prefix.size && !m->suffix.size) return PIPIT_OK;
  scratch_clear(spelled);
  if (start > 0) scratch_add_text(spelled, m->prefix);
  scratch_add_text(spelled, *token);
  if (end == word.size) scratch_add_text(spelled, m->suffix);
  *token = scratch_text(spelled);
  return scratch_status(spelled);
}

// As in `tokenizers`, an unknown token waits for the next known character, and without an unknown
// token such a character is dropped.
static pipit_status add_characters(const subword_model *m, span word, scratch *spelled,
                                   scratch *ids) {
  span waiting = {0};
  for (size_t start = 0, end; start < word.size; start = end) {
    end = start + utf8_width(word.data[start]);
    span token;
    OP_TRY(spell_character(m, word, start, end, spelled, &token));
    int32_t id = vocabulary_id(&m->tokens, token);
    if (id < 0 && (subword_add_bytes(m, token, ids) || !m->unknown_token.data)) continue;
    if (waiting.data && (id >= 0 || !m->fuse_unknown)) OP_TRY(subword_add_unknown(m, waiting, ids));
    waiting = id < 0 ? span_between(word, start, end) : (span){0};
    if (id >= 0) scratch_add_int(ids, id);
  }
  if (waiting.data) OP_TRY(subword_add_unknown(m, waiting, ids));
  return scratch_status(ids);
}

static pipit_status split(const subword_model *m, span word, subword_memory *memory, scratch *ids) {
  int32_t whole = m->ignore_merges ? vocabulary_id(&m->tokens, word) : -1;
  if (whole >= 0) {
    scratch_add_int(ids, whole);
    return PIPIT_OK;
  }
  size_t first = SCRATCH_COUNT(int32_t, ids);
  OP_TRY(add_characters(m, word, &memory->work[0], ids));
  size_t added = SCRATCH_COUNT(int32_t, ids) - first;
  if (added < 2) return PIPIT_OK;
  OP_REQUIRE(added < 1 << 30, "a word has more than 2^30 tokens");
  int32_t count = (int32_t)added;
  OP_TRY(merge_all(m, SCRATCH_ITEMS(int32_t, ids) + first, &count, memory));
  ids->size = (first + (size_t)count) * sizeof(int32_t);
  return PIPIT_OK;
}

static pipit_status add_merge(subword_model *m, span left, span right, uint32_t rank) {
  merge added = {vocabulary_id(&m->tokens, left), vocabulary_id(&m->tokens, right), -1, rank};
  if (right.size >= m->prefix.size) {
    added.merged = vocabulary_joined_id(&m->tokens, left, span_from(right, m->prefix.size));
  }
  OP_REQUIRE(added.left >= 0 && added.right >= 0 && added.merged >= 0,
             "the merge of '%.*s' and '%.*s' needs a token that is not in the vocabulary",
             SPAN_SHOWN(left), SPAN_SHOWN(right));
  *find_merge(m, added.left, added.right) = added;
  return PIPIT_OK;
}

pipit_status bpe_read(json_t *object, definition *d, subword_model *m) {
  m->split = split;
  json_t *dropout = NULL;
  bool byte_fallback = false;
  OP_TRY(FIELDS_READ(
      object, {"vocab"}, {"merges", .required = true}, {"dropout", FIELD_ANY, &dropout},
      {"unk_token", FIELD_TEXT, &m->unknown_token}, {"fuse_unk", FIELD_BOOL, &m->fuse_unknown},
      {"continuing_subword_prefix", FIELD_TEXT, &m->prefix},
      {"end_of_word_suffix", FIELD_TEXT, &m->suffix}, {"byte_fallback", FIELD_BOOL, &byte_fallback},
      {"ignore_merges", FIELD_BOOL, &m->ignore_merges}));
  OP_SUPPORT(!dropout || (json_is_number(dropout) && json_number_value(dropout) == 0),
             "'dropout' is not supported: it makes the ids random, for training");
  if (byte_fallback) subword_enable_byte_fallback(m);

  size_t count = span_list_count(&d->merges) / 2;
  for (m->merge_bits = 1; (size_t)1 << m->merge_bits <= count * 3 / 2;) m->merge_bits++;
  m->merges = calloc((size_t)1 << m->merge_bits, sizeof(merge));
  if (!m->merges) return OP_NO_MEMORY();
  for (size_t i = 0; i < count; i++) {
    OP_TRY(add_merge(m, span_list_item(&d->merges, 2 * i), span_list_item(&d->merges, 2 * i + 1),
                     (uint32_t)i + 1));
  }
  return PIPIT_OK;
}
