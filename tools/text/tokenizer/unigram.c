// Unigram takes the split whose tokens' scores have the highest sum, by Viterbi's algorithm.
#include <math.h>

#include "tools/text/tokenizer/subword.h"
#include "tools/text/tokenizer/unicode.h"

// SentencePiece scores an unknown character this far below the worst token.
#define UNKNOWN_PENALTY 10.0

// The best split of the word up to one byte position.
typedef struct path {
  double score;
  uint32_t last_size;  // of its last token; 0 if no split ends here
  int32_t last_id;
} path;

// The earlier offer wins a tie.
static void offer(path *from, size_t size, int32_t id, double score) {
  path offered = {from->score + score, (uint32_t)size, id};
  if (!from[size].last_size || offered.score > from[size].score) from[size] = offered;
}

static void find_paths(const subword_model *m, span word, path *paths) {
  const double *scores = SCRATCH_ITEMS(double, &m->scores);
  for (size_t at = 0, width; at < word.size; at += width) {
    width = utf8_width(word.data[at]);
    bool known = false;
    vocabulary_search search = vocabulary_search_start(&m->tokens, SPAN(""), span_from(word, at));
    while (vocabulary_search_next(&search)) {
      offer(&paths[at], search.size, search.id, scores[search.id]);
      known |= search.size == width;
    }
    if (!known) offer(&paths[at], width, m->unknown_id, m->unknown_score);
  }
}

// Unknown characters in a row make one token, or their bytes' tokens.
static pipit_status add_unknown(const subword_model *m, span text, scratch *ids) {
  if (!text.size) return PIPIT_OK;
  int32_t id = vocabulary_id(&m->tokens, text);  // the text may spell the unknown token
  if (id < 0) return subword_add_bytes(m, text, ids) ? PIPIT_OK : subword_add_unknown(m, text, ids);
  scratch_add_int(ids, id);
  return PIPIT_OK;
}

static pipit_status split(const subword_model *m, span word, subword_memory *memory, scratch *ids) {
  size_t paths_size = (word.size + 1) * sizeof(path);
  path *paths = scratch_extend(scratch_clear(&memory->work[0]), paths_size);
  if (!paths) return OP_NO_MEMORY();
  memset(paths, 0, paths_size);
  find_paths(m, word, paths);

  scratch *ends = scratch_clear(&memory->work[1]);  // of the tokens, last first
  for (size_t at = word.size; at > 0; at -= paths[at].last_size) scratch_add_int(ends, (int32_t)at);
  OP_TRY(scratch_status(ends));
  size_t done = 0;
  for (size_t i = SCRATCH_COUNT(int32_t, ends); i-- > 0;) {
    size_t end = (size_t)SCRATCH_ITEMS(int32_t, ends)[i];
    if (paths[end].last_id == m->unknown_id) continue;
    OP_TRY(add_unknown(m, span_between(word, done, end - paths[end].last_size), ids));
    scratch_add_int(ids, paths[end].last_id);
    done = end;
  }
  return add_unknown(m, span_from(word, done), ids);
}

pipit_status unigram_read(json_t *object, definition *d, subword_model *m) {
  m->split = split;
  bool byte_fallback = false;
  OP_TRY(FIELDS_READ(object, {"vocab"}, {"unk_id", FIELD_INT, &m->unknown_id},
                     {"byte_fallback", FIELD_BOOL, &byte_fallback}));
  OP_REQUIRE(m->unknown_id < m->tokens.id_count, "'unk_id' is %d, but there are only %d tokens",
             m->unknown_id, m->tokens.id_count);
  if (byte_fallback) subword_enable_byte_fallback(m);
  double worst = INFINITY;
  for (int32_t id = 0; id < m->tokens.id_count; id++) {
    worst = fmin(worst, SCRATCH_ITEMS(double, &m->scores)[id]);
  }
  m->unknown_score = worst - UNKNOWN_PENALTY;
  return vocabulary_index_prefixes(&m->tokens);
}
