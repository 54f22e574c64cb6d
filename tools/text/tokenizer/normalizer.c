#include "tools/text/tokenizer/normalizer.h"

#include "tools/text/tokenizer/unicode.h"

// BERT's list, as `tokenizers` has it.
static bool is_chinese(int32_t c) {
  return (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF) ||
         (c >= 0xF900 && c <= 0xFAFF) || (c >= 0x20000 && c <= 0x2A6DF) ||
         (c >= 0x2A700 && c <= 0x2B81F) || (c >= 0x2B920 && c <= 0x2CEAF) ||
         (c >= 0x2F800 && c <= 0x2FA1F);
}

typedef struct characters {
  int count;
  int32_t items[3];
} characters;

static characters map_character(normalizer_kind kind, int32_t c) {
  switch (kind) {
    case NORMALIZE_CLEAN:
      return (characters){!unicode_is(c, UNICODE_CONTROL),
                          {unicode_is(c, UNICODE_SPACE) ? ' ' : c}};
    case NORMALIZE_PAD_CHINESE:
      return is_chinese(c) ? (characters){3, {' ', c, ' '}} : (characters){1, {c}};
    case NORMALIZE_DROP_NONSPACING: return (characters){!unicode_is(c, UNICODE_NONSPACING), {c}};
    case NORMALIZE_DROP_MARKS: return (characters){!unicode_is(c, UNICODE_MARK), {c}};
    default:
      // Only the capital I with a dot becomes two characters.
      return (characters){c == 0x130 ? 2 : 1, {unicode_lowercase(c), 0x307}};
  }
}

static bool is_only(characters mapped, int32_t c) {
  return mapped.count == 1 && mapped.items[0] == c;
}

static void map_characters(const normalizer_step *step, piece *p, scratch *out) {
  span text = p->text;
  size_t copied = 0;
  for (size_t at = 0; at < text.size;) {
    size_t start = at;
    int32_t c = utf8_next(text, &at);
    if (c < 128 && !step->changes_ascii[c]) continue;
    characters mapped = map_character(step->kind, c);
    if (is_only(mapped, c)) continue;
    if (start == 0 && mapped.count == 0) p->first = false;
    scratch_add_text(out, span_between(text, copied, start));
    for (int i = 0; i < mapped.count; i++) utf8_add(out, mapped.items[i]);
    copied = at;
  }
  scratch_add_text(out, span_from(text, copied));
}

static void strip(const normalizer_step *step, piece *p, scratch *out) {
  span rest = span_from(p->text, step->left ? unicode_skip(p->text, 0, UNICODE_SPACE) : 0);
  p->first &= rest.size == p->text.size;
  if (step->right) rest.size = unicode_skip_back(rest, rest.size, UNICODE_SPACE);
  scratch_add_text(out, rest);
}

static pipit_status run_step(const normalizer_step *step, normalizer_memory *memory, piece *p,
                             size_t limit, scratch *out) {
  switch (step->kind) {
    case NORMALIZE_FORM:
      return unicode_normalize(p->text, step->compatible, step->composed, &memory->characters, out);
    case NORMALIZE_REPLACE:
      return pattern_replace(&step->replaced, step->content, p, &memory->search, limit, out);
    case NORMALIZE_PRECOMPILED: return charsmap_apply(&step->rules, p->text, limit, out);
    case NORMALIZE_STRIP: strip(step, p, out); break;
    case NORMALIZE_PREPEND:
      scratch_add_text(out, step->content);
      scratch_add_text(out, p->text);
      break;
    default: map_characters(step, p, out);
  }
  return PIPIT_OK;
}

pipit_status normalizer_run(const normalizer *n, normalizer_memory *memory, piece *p) {
  size_t limit = span_growth_limit(p->text.size);
  for (int i = 0; i < n->count && p->text.size; i++) {
    scratch *out = scratch_clear(&memory->texts[i % 2]);
    OP_TRY(run_step(&n->steps[i], memory, p, limit, out));
    OP_TRY(scratch_check_growth(out, limit));
    p->text = scratch_text(out);
  }
  return PIPIT_OK;
}

static pipit_status add_step(normalizer *n, normalizer_step step) {
  OP_REQUIRE(n->count < MAX_STEPS, "there are more than %d steps", MAX_STEPS);
  for (int32_t c = 0; c < 128 && step.kind <= NORMALIZE_LOWERCASE; c++) {
    step.changes_ascii[c] = !is_only(map_character(step.kind, c), c);
  }
  n->steps[n->count++] = step;
  return PIPIT_OK;
}

static normalizer_step *last_step(normalizer *n) { return &n->steps[n->count - 1]; }

static pipit_status read_bert(json_t *object, void *n) {
  bool clean = true, pad_chinese = true, lowercase = true;
  OP_TRY(field_read(object, (field){"lowercase", FIELD_BOOL, &lowercase}));
  bool strip_accents = lowercase;
  OP_TRY(FIELDS_READ(object, {"clean_text", FIELD_BOOL, &clean},
                     {"handle_chinese_chars", FIELD_BOOL, &pad_chinese},
                     {"strip_accents", FIELD_BOOL, &strip_accents}, {"lowercase"}));
  if (clean) OP_TRY(add_step(n, (normalizer_step){NORMALIZE_CLEAN}));
  if (pad_chinese) OP_TRY(add_step(n, (normalizer_step){NORMALIZE_PAD_CHINESE}));
  if (strip_accents) {
    OP_TRY(add_step(n, (normalizer_step){NORMALIZE_FORM}));
    OP_TRY(add_step(n, (normalizer_step){NORMALIZE_DROP_NONSPACING}));
  }
  return lowercase ? add_step(n, (normalizer_step){NORMALIZE_LOWERCASE}) : PIPIT_OK;
}

static pipit_status read_form(json_t *object, void *n) {
  OP_TRY(fields_read(object, NULL, 0));
  const char *name = json_string_value(json_object_get(object, "type"));
  return add_step(n, (normalizer_step){NORMALIZE_FORM, .compatible = strchr(name, 'K') != NULL,
                                       .composed = strchr(name, 'C') != NULL});
}

static pipit_status read_lowercase(json_t *object, void *n) {
  OP_TRY(fields_read(object, NULL, 0));
  return add_step(n, (normalizer_step){NORMALIZE_LOWERCASE});
}

static pipit_status read_strip_accents(json_t *object, void *n) {
  OP_TRY(fields_read(object, NULL, 0));
  return add_step(n, (normalizer_step){NORMALIZE_DROP_MARKS});
}

static pipit_status read_strip(json_t *object, void *n) {
  normalizer_step step = {NORMALIZE_STRIP};
  OP_TRY(FIELDS_READ(object, {"strip_left", FIELD_BOOL, &step.left, REQUIRED},
                     {"strip_right", FIELD_BOOL, &step.right, REQUIRED}));
  return add_step(n, step);
}

static pipit_status read_prepend(json_t *object, void *n) {
  normalizer_step step = {NORMALIZE_PREPEND};
  OP_TRY(FIELDS_READ(object, {"prepend", FIELD_TEXT, &step.content, REQUIRED}));
  return add_step(n, step);
}

static pipit_status read_replace(json_t *object, void *n) {
  normalizer_step step = {NORMALIZE_REPLACE};
  json_t *replaced = NULL;
  OP_TRY(FIELDS_READ(object, {"pattern", FIELD_OBJECT, &replaced, REQUIRED},
                     {"content", FIELD_TEXT, &step.content, REQUIRED}));
  OP_TRY(add_step(n, step));
  return pattern_read(replaced, &last_step(n)->replaced);
}

static pipit_status read_precompiled(json_t *object, void *n) {
  span base64 = {0};
  OP_TRY(FIELDS_READ(object, {"precompiled_charsmap", FIELD_TEXT, &base64, REQUIRED}));
  OP_TRY(add_step(n, (normalizer_step){NORMALIZE_PRECOMPILED}));
  OP_TRY_IN(charsmap_read(base64, &last_step(n)->rules), "precompiled_charsmap");
  return PIPIT_OK;
}

pipit_status normalizer_read(json_t *object, normalizer *n) {
  static const part_reader readers[] = {
      {"BertNormalizer", read_bert},
      {"Lowercase", read_lowercase},
      {"NFC", read_form},
      {"NFD", read_form},
      {"NFKC", read_form},
      {"NFKD", read_form},
      {"Precompiled", read_precompiled},
      {"Prepend", read_prepend},
      {"Replace", read_replace},
      {"Strip", read_strip},
      {"StripAccents", read_strip_accents},
  };
  return part_read(object, "normalizers", readers, OP_COUNT(readers), n);
}

void normalizer_free(normalizer *n) {
  for (int i = 0; i < n->count; i++) {
    pattern_free(&n->steps[i].replaced);
    charsmap_free(&n->steps[i].rules);
  }
}

void normalizer_memory_free(normalizer_memory *memory) {
  scratch_free(&memory->texts[0]);
  scratch_free(&memory->texts[1]);
  scratch_free(&memory->characters);
  pattern_memory_free(&memory->search);
}
