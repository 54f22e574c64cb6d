#include "tools/text/tokenizer/added_tokens.h"

#include <stdlib.h>

#include "tools/text/tokenizer/unicode.h"

typedef struct added_flags {
  bool single_word;     // only where no word character touches it
  bool lstrip, rstrip;  // it swallows the white space on that side
  bool normalized, special;
} added_flags;

static pipit_status read_token(json_t *object, span *content, added_flags *flags) {
  *flags = (added_flags){0};
  OP_TRY(field_read(object, (field){"special", FIELD_BOOL, &flags->special}));
  flags->normalized = !flags->special;
  return FIELDS_READ(object, {"content", FIELD_TEXT, content, REQUIRED}, {"id", FIELD_INT},
                     {"single_word", FIELD_BOOL, &flags->single_word},
                     {"lstrip", FIELD_BOOL, &flags->lstrip}, {"rstrip", FIELD_BOOL, &flags->rstrip},
                     {"normalized", FIELD_BOOL, &flags->normalized}, {"special"}, {"__type"});
}

// As in `tokenizers`, the ids that the file states do not count. A token keeps its id in the model,
// or else gets the next one after it.
static pipit_status number_tokens(json_t *list, const vocabulary *model, json_t *new_ids,
                                  vocabulary *contents) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    span content = {0};
    OP_TRY_IN(read_token(json_array_get(list, i), &content, &(added_flags){0}), "item %zu", i);
    if (!content.size) continue;
    int32_t id = vocabulary_id(model, content);
    if (id < 0) {
      json_t *earlier = json_object_getn(new_ids, content.data, content.size);
      id = earlier ? (int32_t)json_integer_value(earlier)
                   : vocabulary_count(model) + (int32_t)json_object_size(new_ids);
      if (json_object_setn_new(new_ids, content.data, content.size, json_integer(id)) != 0) {
        return OP_NO_MEMORY();
      }
    }
    OP_TRY(vocabulary_add(contents, content, id));
  }
  return vocabulary_index(contents);
}

// A token that is listed twice has its later flags.
static pipit_status read_flags(json_t *list, added_tokens *added) {
  added->flags = calloc((size_t)added->contents.id_count + 1, sizeof *added->flags);
  if (!added->flags) return OP_NO_MEMORY();
  for (size_t i = 0; i < json_array_size(list); i++) {
    span content = {0};
    added_flags flags;
    OP_TRY(read_token(json_array_get(list, i), &content, &flags));
    if (!content.size) continue;
    added_flags *kept = &added->flags[vocabulary_id(&added->contents, content)];
    flags.special |= kept->special;
    *kept = flags;
  }
  return PIPIT_OK;
}

static pipit_status index_set(added_set *set) {
  OP_TRY(vocabulary_index(&set->tokens));
  return vocabulary_index_prefixes(&set->tokens);
}

static pipit_status fill_sets(added_tokens *added, const normalizer *n, normalizer_memory *memory) {
  for (int32_t id = 0; id < added->contents.id_count; id++) {
    piece token = {vocabulary_token(&added->contents, id)};
    if (!token.text.data) continue;
    added_set *set = added->flags[id].normalized ? &added->normalized : &added->raw;
    if (added->flags[id].normalized) OP_TRY(normalizer_run(n, memory, &token));
    if (!token.text.size) continue;
    OP_TRY(vocabulary_add(&set->tokens, token.text, id));
    set->first_bytes[(uint8_t)token.text.data[0]] = true;
  }
  OP_TRY(index_set(&added->raw));
  return index_set(&added->normalized);
}

pipit_status added_tokens_read(json_t *list, const vocabulary *model, const normalizer *n,
                               added_tokens *added) {
  json_t *new_ids = json_object();
  normalizer_memory memory = {0};
  pipit_status status = number_tokens(list, model, new_ids, &added->contents);
  if (status == PIPIT_OK) status = read_flags(list, added);
  if (status == PIPIT_OK) status = fill_sets(added, n, &memory);
  json_decref(new_ids);
  normalizer_memory_free(&memory);
  return status;
}

void added_tokens_free(added_tokens *added) {
  vocabulary_free(&added->contents);
  vocabulary_free(&added->raw.tokens);
  vocabulary_free(&added->normalized.tokens);
  free(added->flags);
}

bool added_tokens_is_special(const added_tokens *added, int32_t id) {
  return id >= 0 && id < added->contents.id_count && added->flags[id].special;
}

// Finds the leftmost token, and of those the longest. It ends at `searched`.
static bool find_token(added_search *s, size_t *start) {
  span text = s->whole.text;
  if (!s->set->tokens.id_count) return false;
  for (size_t at = s->searched; at < text.size; at++) {
    if (!s->set->first_bytes[(uint8_t)text.data[at]]) continue;
    vocabulary_search match = vocabulary_longest(&s->set->tokens, SPAN(""), span_from(text, at));
    if (match.id < 0) continue;
    *start = at;
    s->searched = at + match.size;
    s->id = match.id;
    return true;
  }
  return false;
}

static bool touches_word(span text, size_t start, size_t end) {
  if (end < text.size && unicode_is(utf8_next(text, &end), UNICODE_WORD)) return true;
  if (start == 0) return false;
  while (utf8_is_continuation(text.data[--start])) continue;
  return unicode_is(utf8_next(text, &start), UNICODE_WORD);
}

static bool touches_quoted(added_search *s, size_t start, size_t end) {
  for (; s->quoted_passed < s->quoted.count; s->quoted_passed++) {
    const size_t *bounds = s->quoted.bounds + 2 * s->quoted_passed;
    if (bounds[1] > start) return bounds[0] < end;
  }
  return false;
}

static bool give(added_search *s, size_t start, size_t end) {
  s->before = (piece){span_between(s->whole.text, s->taken, start > s->taken ? start : s->taken),
                      s->whole.first && s->taken == 0};
  s->taken = end;
  return true;
}

bool added_search_next(added_search *s) {
  span text = s->whole.text;
  if (s->finished) return false;
  for (size_t start; find_token(s, &start);) {
    size_t end = s->searched;
    added_flags flags = s->added->flags[s->id];
    if (flags.special && (s->special_as_text || touches_quoted(s, start, end))) continue;
    if (flags.single_word && touches_word(text, start, end)) continue;
    if (flags.lstrip) {
      span gap = span_between(text, s->taken, start > s->taken ? start : s->taken);
      start = s->taken + unicode_skip_back(gap, gap.size, UNICODE_SPACE);
    }
    if (flags.rstrip) {
      // A token of spaces can match all along a run of them, which is then walked only once.
      if (end > s->spaces_end) s->spaces_end = unicode_skip(text, end, UNICODE_SPACE);
      end = s->spaces_end;
    }
    if (start < end) return give(s, start, end);
  }
  s->id = -1;
  s->finished = true;
  return give(s, text.size, text.size);
}
