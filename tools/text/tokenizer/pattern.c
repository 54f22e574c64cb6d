#include "tools/text/tokenizer/pattern.h"

#include <utf8proc.h>

#include "tools/text/tokenizer/unicode.h"

static pipit_status pcre2_failure(pipit_status status, int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return OP_FAIL(error == PCRE2_ERROR_NOMEMORY ? PIPIT_OUT_OF_MEMORY : status, "%s",
                 (const char *)message);
}

static pipit_status compile(span expression, scratch *translated, pattern *p) {
  OP_REQUIRE(expression.size <= 65536, "it is longer than 64 KiB");
  OP_TRY(pattern_translate(expression, translated));
  int error;
  size_t offset;
  // PCRE2 10.42 wrongly makes the repeat in \D+\P{Lu} possessive.
  uint32_t options =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_POSSESS | PCRE2_NEVER_BACKSLASH_C;
  p->regex = pcre2_compile((PCRE2_SPTR)scratch_text(translated).data, translated->size, options,
                           &error, &offset, NULL);
  if (!p->regex) return pcre2_failure(PIPIT_UNSUPPORTED, error);
  // If this fails, PCRE2 interprets the pattern.
  pcre2_jit_compile(p->regex, PCRE2_JIT_COMPLETE);
  return PIPIT_OK;
}

pipit_status pattern_compile(span expression, pattern *p) {
  scratch translated = {0};
  pipit_status status = compile(expression, &translated, p);
  scratch_free(&translated);
  OP_TRY_IN(status, "the pattern '%.*s'", SPAN_SHOWN(expression));
  return PIPIT_OK;
}

pipit_status pattern_read(json_t *object, pattern *p) {
  span expression = {0};
  OP_TRY(
      FIELDS_READ(object, {"String", FIELD_TEXT, &p->literal}, {"Regex", FIELD_TEXT, &expression}));
  OP_REQUIRE(!p->literal.data != !expression.data, "a pattern needs either 'String' or 'Regex'");
  if (p->literal.size) return PIPIT_OK;
  return pattern_compile(expression.data ? expression : p->literal, p);
}

void pattern_free(pattern *p) { pcre2_code_free(p->regex); }

void pattern_memory_free(pattern_memory *memory) {
  pcre2_match_data_free(memory->match);
  pcre2_match_context_free(memory->context);
  scratch_free(&memory->subject);
}

// Where the text has characters that PCRE2 mistakes, it searches a copy with their stand-ins.
static pipit_status put_stand_ins(span *text, scratch *copy) {
  scratch_clear(copy);
  for (size_t at = 0; at < text->size;) {
    size_t start = at;
    int32_t c = utf8_next(*text, &at), stand_in = c < 128 ? c : unicode_stand_in(c);
    if (stand_in == c) continue;
    if (!copy->size) scratch_add_text(copy, *text);
    OP_TRY(scratch_status(copy));
    utf8proc_encode_char(stand_in, (uint8_t *)copy->data + start);
  }
  if (copy->size) *text = scratch_text(copy);
  return PIPIT_OK;
}

static pipit_status find_from(pattern_search *s, size_t from) {
  const pattern *p = s->wanted;
  if (!p->regex) {
    s->start = span_find(s->subject, from, p->literal);
    s->end = s->start + p->literal.size;
    s->found = s->start < s->subject.size;
    return PIPIT_OK;
  }
  pcre2_match_data *match = s->memory->match;
  PCRE2_SPTR subject = (PCRE2_SPTR)s->subject.data;
  int result = pcre2_match(p->regex, subject, s->subject.size, from, PCRE2_NO_UTF_CHECK, match,
                           s->memory->context);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
    // The interpreter backtracks on the heap.
    result = pcre2_match(p->regex, subject, s->subject.size, from,
                         PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, match, s->memory->context);
  }
  s->found = result >= 0;
  if (result == PCRE2_ERROR_NOMATCH) return PIPIT_OK;
  if (!s->found) OP_TRY_IN(pcre2_failure(PIPIT_INVALID, result), "the tokenizer's pattern gave up");
  s->start = pcre2_get_ovector_pointer(match)[0];
  s->end = pcre2_get_ovector_pointer(match)[1];
  return PIPIT_OK;
}

pipit_status pattern_find_first(const pattern *p, span text, pattern_memory *memory,
                                pattern_search *search) {
  *search = (pattern_search){p, memory, text};
  if (!text.size) return PIPIT_OK;
  if (p->regex) {
    if (!memory->match) memory->match = pcre2_match_data_create(1, NULL);
    if (!memory->context) memory->context = pcre2_match_context_create(NULL);
    if (!memory->match || !memory->context) return OP_NO_MEMORY();
    // Usual patterns go back over a run of spaces a few times, however long it is.
    size_t steps = 1000000 + 64 * text.size;
    pcre2_set_match_limit(memory->context, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    pcre2_set_heap_limit(memory->context, 256 << 10);  // in KiB
    OP_TRY(put_stand_ins(&search->subject, &memory->subject));
  }
  return find_from(search, 0);
}

pipit_status pattern_find_next(pattern_search *s) {
  size_t last_end = s->end;
  s->found = false;
  if (last_end == s->subject.size) return PIPIT_OK;
  OP_TRY(find_from(s, last_end));
  // An empty match does not count where another one ends.
  if (!s->found || s->end != last_end) return PIPIT_OK;
  return find_from(s, last_end + utf8_width(s->subject.data[last_end]));
}

pipit_status pattern_replace(const pattern *p, span replacement, piece *in, pattern_memory *memory,
                             size_t limit, scratch *out) {
  pattern_search search;
  OP_TRY(pattern_find_first(p, in->text, memory, &search));
  // A replacement stands for the last character of its match.
  if (search.found && search.start == 0 && search.end > 0) {
    in->first &= replacement.size && search.end == utf8_width(in->text.data[0]);
  }
  size_t copied = 0;
  while (search.found) {
    scratch_add_text(out, span_between(in->text, copied, search.start));
    scratch_add_text(out, replacement);
    copied = search.end;
    OP_TRY(scratch_check_growth(out, limit));
    OP_TRY(pattern_find_next(&search));
  }
  scratch_add_text(out, span_from(in->text, copied));
  return scratch_status(out);
}
