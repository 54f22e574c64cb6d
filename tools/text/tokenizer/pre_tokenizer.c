#include "tools/text/tokenizer/pre_tokenizer.h"

// GPT-2's words, which ByteLevel has built in.
#define BYTE_LEVEL_WORDS \
  "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef struct run {
  const pre_tokenizer *steps;
  pre_tokenizer_memory *memory;
  word_taker *take;
  void *context;
} run;

static pipit_status run_from(const run *r, int index, piece p);

// Takes a piece as delimiters and the stretches between them, and passes on the parts.
typedef struct splitter {
  const run *r;
  int index;
  piece whole;
  size_t start, end;  // of the part so far
  bool ends_in_delimiter;
} splitter;

static bool joins(split_behavior behavior, bool after_delimiter, bool is_delimiter) {
  switch (behavior) {
    case SPLIT_MERGED_WITH_PREVIOUS: return is_delimiter && !after_delimiter;
    case SPLIT_MERGED_WITH_NEXT: return after_delimiter && !is_delimiter;
    case SPLIT_CONTIGUOUS: return is_delimiter == after_delimiter;
    default: return false;
  }
}

static pipit_status pass_part(splitter *s) {
  if (s->start == s->end) return PIPIT_OK;
  piece part = {span_between(s->whole.text, s->start, s->end), s->whole.first && s->start == 0};
  s->start = s->end;
  return run_from(s->r, s->index + 1, part);
}

static pipit_status add_stretch(splitter *s, size_t end, bool matches) {
  const pre_tokenizer_step *step = &s->r->steps->steps[s->index];
  bool is_delimiter = matches != step->invert;
  if (!joins(step->behavior, s->ends_in_delimiter, is_delimiter)) OP_TRY(pass_part(s));
  if (is_delimiter && step->behavior == SPLIT_REMOVED) s->start = end;
  s->end = end;
  s->ends_in_delimiter = is_delimiter;
  return PIPIT_OK;
}

static pipit_status add_match(splitter *s, size_t start, size_t end) {
  if (start > s->end) OP_TRY(add_stretch(s, start, false));
  return add_stretch(s, end, true);
}

static pipit_status finish(splitter *s) {
  if (s->end < s->whole.text.size) OP_TRY(add_stretch(s, s->whole.text.size, false));
  return pass_part(s);
}

static pipit_status split_at_class(splitter s, unicode_class delimiter) {
  span text = s.whole.text;
  for (size_t at = 0; at < text.size;) {
    size_t start = at;
    if (unicode_is(utf8_next(text, &at), delimiter)) OP_TRY(add_match(&s, start, at));
  }
  return finish(&s);
}

static pipit_status split_at_pattern(splitter s, const pattern *delimiter) {
  pattern_search search;
  OP_TRY(pattern_find_first(delimiter, s.whole.text, &s.r->memory->searches[s.index], &search));
  while (search.found) {
    OP_TRY(add_match(&s, search.start, search.end));
    OP_TRY(pattern_find_next(&search));
  }
  return finish(&s);
}

static void spell_bytes(span text, scratch *out) {
  char *room = scratch_extend(out, 2 * text.size);
  if (!room) return;
  for (size_t i = 0; i < text.size; i++) {
    int32_t c = byte_level_character((uint8_t)text.data[i]);
    if (c >= 0x80) *room++ = (char)(0xC0 | c >> 6);
    *room++ = (char)(c < 0x80 ? c : 0x80 | (c & 0x3F));
  }
  out->size = (size_t)(room - out->data);
}

static void spell_spaces(const metaspace *settings, piece p, scratch *out) {
  bool wanted =
      settings->prepend == PREPEND_ALWAYS || (settings->prepend == PREPEND_FIRST && p.first);
  if (wanted && p.text.data[0] != ' ' && !span_starts_with(p.text, settings->replacement)) {
    scratch_add_text(out, settings->replacement);
  }
  for (size_t start = 0, end; start < p.text.size; start = end + 1) {
    end = span_find(p.text, start, SPAN(" "));
    scratch_add_text(out, span_between(p.text, start, end));
    if (end < p.text.size) scratch_add_text(out, settings->replacement);
  }
}

static pipit_status run_from(const run *r, int index, piece p) {
  if (index == r->steps->count) return r->take(r->context, p.text);
  const pre_tokenizer_step *step = &r->steps->steps[index];
  scratch *out = scratch_clear(&r->memory->texts[index]);
  switch (step->kind) {
    case PRE_SPLIT_AT_CLASS: return split_at_class((splitter){r, index, p}, step->delimiter_class);
    case PRE_SPLIT_AT_PATTERN: return split_at_pattern((splitter){r, index, p}, &step->delimiter);
    case PRE_SPELL_BYTES: spell_bytes(p.text, out); break;
    case PRE_SPELL_SPACES: spell_spaces(&step->spaces, p, out); break;
    case PRE_PREFIX_SPACE:
      if (p.text.data[0] != ' ') scratch_add_text(out, SPAN(" "));
      scratch_add_text(out, p.text);
  }
  OP_TRY(scratch_status(out));
  return run_from(r, index + 1, (piece){scratch_text(out), p.first});
}

pipit_status pre_tokenizer_run(const pre_tokenizer *p, pre_tokenizer_memory *memory, piece text,
                               word_taker *take, void *context) {
  return text.text.size ? run_from(&(run){p, memory, take, context}, 0, text) : PIPIT_OK;
}

static pipit_status add_step(pre_tokenizer *p, pre_tokenizer_step step) {
  OP_REQUIRE(p->count < MAX_STEPS, "there are more than %d steps", MAX_STEPS);
  // Each of the other kinds could double the text.
  for (int i = 0; i < p->count && step.kind > PRE_SPLIT_AT_PATTERN; i++) {
    OP_SUPPORT(p->steps[i].kind != step.kind, "a second one is not supported");
  }
  p->steps[p->count++] = step;
  return PIPIT_OK;
}

static pattern *last_pattern(pre_tokenizer *p) { return &p->steps[p->count - 1].delimiter; }

static pipit_status add_split(pre_tokenizer *p, unicode_class delimiter, split_behavior behavior) {
  return add_step(p, (pre_tokenizer_step){PRE_SPLIT_AT_CLASS, behavior, delimiter});
}

static pipit_status read_behavior(json_t *object, split_behavior *behavior) {
  static const char *const names[] = {"Isolated",       "Removed",    "MergedWithPrevious",
                                      "MergedWithNext", "Contiguous", NULL};
  int index = SPLIT_ISOLATED;
  OP_TRY(field_choose(object, "behavior", names, &index));
  *behavior = (split_behavior)index;
  return PIPIT_OK;
}

static pipit_status read_whitespace_split(json_t *object, void *p) {
  OP_TRY(fields_read(object, NULL, 0));
  return add_split(p, UNICODE_SPACE, SPLIT_REMOVED);
}

static pipit_status read_whitespace(json_t *object, void *p) {
  OP_TRY(read_whitespace_split(object, p));
  return add_split(p, UNICODE_WORD, SPLIT_CONTIGUOUS);
}

static pipit_status read_bert(json_t *object, void *p) {
  OP_TRY(read_whitespace_split(object, p));
  return add_split(p, UNICODE_PUNCTUATION, SPLIT_ISOLATED);
}

static pipit_status read_punctuation(json_t *object, void *p) {
  split_behavior behavior;
  OP_TRY(FIELDS_READ(object, {"behavior"}));
  OP_TRY(read_behavior(object, &behavior));
  return add_split(p, UNICODE_PUNCTUATION, behavior);
}

static pipit_status read_digits(json_t *object, void *p) {
  bool individual = false;
  OP_TRY(FIELDS_READ(object, {"individual_digits", FIELD_BOOL, &individual, REQUIRED}));
  return add_split(p, UNICODE_NUMBER, individual ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS);
}

static pipit_status read_split(json_t *object, void *p) {
  pre_tokenizer_step step = {PRE_SPLIT_AT_PATTERN};
  json_t *delimiter = NULL;
  OP_TRY(FIELDS_READ(object, {"pattern", FIELD_OBJECT, &delimiter, REQUIRED},
                     {"behavior", .required = true}, {"invert", FIELD_BOOL, &step.invert}));
  OP_TRY(read_behavior(object, &step.behavior));
  OP_TRY(add_step(p, step));
  return pattern_read(delimiter, last_pattern(p));
}

static pipit_status read_byte_level(json_t *object, void *p) {
  byte_level settings;
  OP_TRY(byte_level_read(object, &settings));
  if (settings.add_prefix_space) OP_TRY(add_step(p, (pre_tokenizer_step){PRE_PREFIX_SPACE}));
  if (settings.use_regex) {
    OP_TRY(add_step(p, (pre_tokenizer_step){PRE_SPLIT_AT_PATTERN, SPLIT_ISOLATED}));
    OP_TRY(pattern_compile(SPAN(BYTE_LEVEL_WORDS), last_pattern(p)));
  }
  return add_step(p, (pre_tokenizer_step){PRE_SPELL_BYTES});
}

static pipit_status read_metaspace(json_t *object, void *p) {
  metaspace settings;
  OP_TRY(metaspace_read(object, &settings));
  OP_TRY(add_step(p, (pre_tokenizer_step){PRE_SPELL_SPACES, .spaces = settings}));
  if (!settings.split) return PIPIT_OK;
  return add_step(p, (pre_tokenizer_step){PRE_SPLIT_AT_PATTERN, SPLIT_MERGED_WITH_NEXT,
                                          .delimiter = {settings.replacement}});
}

pipit_status pre_tokenizer_read(json_t *object, pre_tokenizer *p) {
  static const part_reader readers[] = {
      {"BertPreTokenizer", read_bert},   {"ByteLevel", read_byte_level},
      {"Digits", read_digits},           {"Metaspace", read_metaspace},
      {"Punctuation", read_punctuation}, {"Split", read_split},
      {"Whitespace", read_whitespace},   {"WhitespaceSplit", read_whitespace_split},
  };
  return part_read(object, "pretokenizers", readers, OP_COUNT(readers), p);
}

void pre_tokenizer_free(pre_tokenizer *p) {
  for (int i = 0; i < p->count; i++) pattern_free(&p->steps[i].delimiter);
}

void pre_tokenizer_memory_free(pre_tokenizer_memory *memory) {
  for (int i = 0; i < MAX_STEPS; i++) {
    scratch_free(&memory->texts[i]);
    pattern_memory_free(&memory->searches[i]);
  }
}
