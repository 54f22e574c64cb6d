// WordPiece takes the longest token that fits, again and again. If none does, the whole word is
// unknown.
#include "tools/text/tokenizer/subword.h"
#include "tools/text/tokenizer/unicode.h"

static bool is_too_long(const subword_model *m, span word) {
  if (word.size <= (size_t)m->max_word_characters) return false;
  int32_t characters = 0;
  for (size_t i = 0; i < word.size; i++) characters += !utf8_is_continuation(word.data[i]);
  return characters > m->max_word_characters;
}

static pipit_status split(const subword_model *m, span word, subword_memory *memory, scratch *ids) {
  if (is_too_long(m, word)) return subword_add_unknown(m, word, ids);
  size_t size_before = ids->size;
  for (size_t at = 0; at < word.size;) {
    vocabulary_search match =
        vocabulary_longest(&m->tokens, at ? m->prefix : SPAN(""), span_from(word, at));
    if (match.id < 0) {
      ids->size = size_before;
      return subword_add_unknown(m, word, ids);
    }
    scratch_add_int(ids, match.id);
    at += match.size;
  }
  return PIPIT_OK;
}

pipit_status wordpiece_read(json_t *object, definition *d, subword_model *m) {
  m->split = split;
  OP_TRY(FIELDS_READ(object, {"vocab"}, {"unk_token", FIELD_TEXT, &m->unknown_token, REQUIRED},
                     {"continuing_subword_prefix", FIELD_TEXT, &m->prefix, REQUIRED},
                     {"max_input_chars_per_word", FIELD_INT, &m->max_word_characters, REQUIRED}));
  return vocabulary_index_prefixes(&m->tokens);
}
