#include "tools/text/tokenizer/decoder.h"

#include <ctype.h>
#include <stdlib.h>

#include "tools/text/tokenizer/spelling.h"
#include "tools/text/tokenizer/unicode.h"

static size_t token_count(const decoder_memory *m) { return span_list_count(&m->tokens); }

static void add_token(decoder_memory *m, span token) {
  scratch_add_text(&m->rewritten.text, token);
  span_list_end_item(&m->rewritten);
}

static pipit_status add_replaced(decoder_memory *m, size_t index, const pattern *p, span content) {
  piece token = {span_list_item(&m->tokens, index)};
  OP_TRY(pattern_replace(p, content, &token, &m->search, m->limit, &m->rewritten.text));
  span_list_end_item(&m->rewritten);
  return PIPIT_OK;
}

static pipit_status run_replace(const decoder_step *step, decoder_memory *m) {
  for (size_t i = 0; i < token_count(m); i++) {
    OP_TRY(add_replaced(m, i, &step->replaced, step->content));
  }
  return PIPIT_OK;
}

static pipit_status run_metaspace(const decoder_step *step, decoder_memory *m) {
  for (size_t i = 0; i < token_count(m); i++) {
    OP_TRY(
        add_replaced(m, i, &step->replaced, i == 0 && step->strips_first ? SPAN("") : SPAN(" ")));
  }
  return PIPIT_OK;
}

static pipit_status run_suffix(const decoder_step *step, decoder_memory *m) {
  for (size_t i = 0; i < token_count(m); i++) {
    OP_TRY(add_replaced(m, i, &step->replaced, i + 1 == token_count(m) ? SPAN("") : SPAN(" ")));
  }
  return PIPIT_OK;
}

static pipit_status run_fuse(const decoder_step *step, decoder_memory *m) {
  add_token(m, scratch_text(&m->tokens.text));
  return PIPIT_OK;
}

static pipit_status run_spaces(const decoder_step *step, decoder_memory *m) {
  for (size_t i = 0; i < token_count(m); i++) {
    if (i > 0) scratch_add_text(&m->rewritten.text, SPAN(" "));
    add_token(m, span_list_item(&m->tokens, i));
  }
  return PIPIT_OK;
}

static pipit_status run_strip(const decoder_step *step, decoder_memory *m) {
  span stripped = step->content;
  for (size_t i = 0; i < token_count(m); i++) {
    span token = span_list_item(&m->tokens, i);
    for (int32_t n = 0; n < step->from_start && span_starts_with(token, stripped); n++) {
      token = span_from(token, stripped.size);
    }
    for (int32_t n = 0; n < step->from_end && token.size >= stripped.size; n++) {
      if (!span_starts_with(span_from(token, token.size - stripped.size), stripped)) break;
      token.size -= stripped.size;
    }
    add_token(m, token);
  }
  return PIPIT_OK;
}

// Takes the spaces out of English punctuation and contractions, in m->work[0].
static pipit_status clean_up(decoder_memory *m) {
  static const char *const rules[][2] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
  };
  for (int i = 0; i < OP_COUNT(rules); i++) {
    pattern wrong = {{rules[i][0], strlen(rules[i][0])}};
    piece token = {scratch_text(&m->work[0])};
    if (span_find(token.text, 0, wrong.literal) == token.text.size) continue;
    OP_TRY(pattern_replace(&wrong, (span){rules[i][1], strlen(rules[i][1])}, &token, &m->search,
                           m->limit, scratch_clear(&m->work[1])));
    scratch_add_text(scratch_clear(&m->work[0]), scratch_text(&m->work[1]));
  }
  return PIPIT_OK;
}

static pipit_status run_wordpiece(const decoder_step *step, decoder_memory *m) {
  for (size_t i = 0; i < token_count(m); i++) {
    span token = span_list_item(&m->tokens, i);
    scratch *spaced = scratch_clear(&m->work[0]);
    bool continues = i > 0 && span_starts_with(token, step->content);
    if (i > 0 && !continues) scratch_add_text(spaced, SPAN(" "));
    scratch_add_text(spaced, span_from(token, continues ? step->content.size : 0));
    OP_TRY(scratch_status(spaced));
    if (step->clean_up) OP_TRY(clean_up(m));
    add_token(m, scratch_text(spaced));
  }
  return PIPIT_OK;
}

// A token with a character that stands for no byte is taken as plain text.
static void add_bytes_of(span token, scratch *bytes) {
  size_t size_before = bytes->size;
  for (size_t at = 0; at < token.size;) {
    int byte = byte_level_byte(utf8_next(token, &at));
    if (byte < 0) {
      bytes->size = size_before;
      scratch_add_text(bytes, token);
      return;
    }
    scratch_add(bytes, &(uint8_t){(uint8_t)byte}, 1);
  }
}

static pipit_status run_byte_level(const decoder_step *step, decoder_memory *m) {
  scratch *bytes = scratch_clear(&m->work[0]);
  for (size_t i = 0; i < token_count(m); i++) add_bytes_of(span_list_item(&m->tokens, i), bytes);
  utf8_add_repaired(&m->rewritten.text, scratch_text(bytes));
  span_list_end_item(&m->rewritten);
  return scratch_status(bytes);
}

// The byte of a token such as <0x0A>, or -1.
static int fallback_byte(span token) {
  if (token.size != 6 || !span_starts_with(token, SPAN("<0x")) || token.data[5] != '>') return -1;
  if (!isxdigit((uint8_t)token.data[3]) || !isxdigit((uint8_t)token.data[4])) return -1;
  return (int)strtol((char[]){token.data[3], token.data[4], 0}, NULL, 16);
}

// A run of bytes that is not all valid gives a U+FFFD for each byte.
static pipit_status add_byte_run(decoder_memory *m, scratch *run) {
  OP_TRY(scratch_status(run));
  span bytes = scratch_text(run);
  if (utf8_valid_size(bytes) < bytes.size) {
    for (size_t i = 0; i < bytes.size; i++) add_token(m, SPAN("\uFFFD"));
  } else if (bytes.size) {
    add_token(m, bytes);
  }
  scratch_clear(run);
  return PIPIT_OK;
}

static pipit_status run_byte_fallback(const decoder_step *step, decoder_memory *m) {
  scratch *run = scratch_clear(&m->work[0]);
  for (size_t i = 0; i < token_count(m); i++) {
    span token = span_list_item(&m->tokens, i);
    int byte = fallback_byte(token);
    if (byte >= 0) {
      scratch_add(run, &(uint8_t){(uint8_t)byte}, 1);
    } else {
      OP_TRY(add_byte_run(m, run));
      add_token(m, token);
    }
  }
  return add_byte_run(m, run);
}

pipit_status decoder_run(const decoder *d, decoder_memory *m, span *text) {
  OP_TRY(span_list_status(&m->tokens));
  m->limit = span_growth_limit(m->tokens.text.size + token_count(m));
  for (int i = 0; i < d->count; i++) {
    span_list_clear(&m->rewritten);
    OP_TRY(d->steps[i].run(&d->steps[i], m));
    OP_TRY(span_list_status(&m->rewritten));
    span_list spent = m->tokens;
    m->tokens = m->rewritten;
    m->rewritten = spent;
  }
  scratch_add(&m->tokens.text, "", 1);
  OP_TRY(scratch_status(&m->tokens.text));
  *text = (span){m->tokens.text.data, m->tokens.text.size - 1};
  return PIPIT_OK;
}

static pipit_status add_step(decoder *d, decoder_step step) {
  OP_REQUIRE(d->count < MAX_STEPS, "there are more than %d steps", MAX_STEPS);
  d->steps[d->count++] = step;
  return PIPIT_OK;
}

static pipit_status read_replace(json_t *object, void *part) {
  decoder *d = part;
  decoder_step step = {run_replace};
  json_t *replaced = NULL;
  OP_TRY(FIELDS_READ(object, {"pattern", FIELD_OBJECT, &replaced, REQUIRED},
                     {"content", FIELD_TEXT, &step.content, REQUIRED}));
  OP_TRY(add_step(d, step));
  return pattern_read(replaced, &d->steps[d->count - 1].replaced);
}

static pipit_status read_metaspace(json_t *object, void *d) {
  metaspace settings;
  OP_TRY(metaspace_read(object, &settings));
  return add_step(d, (decoder_step){run_metaspace,
                                    {settings.replacement},
                                    .strips_first = settings.prepend != PREPEND_NEVER});
}

static pipit_status read_suffix(json_t *object, void *d) {
  decoder_step step = {run_suffix};
  OP_TRY(FIELDS_READ(object, {"suffix", FIELD_TEXT, &step.replaced.literal, REQUIRED}));
  OP_REQUIRE(step.replaced.literal.size, "'suffix' is empty");
  return add_step(d, step);
}

static pipit_status read_fuse(json_t *object, void *d) {
  OP_TRY(fields_read(object, NULL, 0));
  return add_step(d, (decoder_step){run_fuse});
}

static pipit_status read_strip(json_t *object, void *d) {
  decoder_step step = {run_strip};
  OP_TRY(FIELDS_READ(object, {"content", FIELD_CHARACTER, &step.content, REQUIRED},
                     {"start", FIELD_INT, &step.from_start, REQUIRED},
                     {"stop", FIELD_INT, &step.from_end, REQUIRED}));
  return add_step(d, step);
}

static pipit_status read_wordpiece(json_t *object, void *d) {
  decoder_step step = {run_wordpiece};
  OP_TRY(FIELDS_READ(object, {"prefix", FIELD_TEXT, &step.content, REQUIRED},
                     {"cleanup", FIELD_BOOL, &step.clean_up, REQUIRED}));
  return add_step(d, step);
}

static pipit_status read_byte_level(json_t *object, void *d) {
  OP_TRY(byte_level_read(object, &(byte_level){0}));
  return add_step(d, (decoder_step){run_byte_level});
}

static pipit_status read_byte_fallback(json_t *object, void *d) {
  OP_TRY(fields_read(object, NULL, 0));
  return add_step(d, (decoder_step){run_byte_fallback});
}

pipit_status decoder_read(json_t *object, decoder *d) {
  static const part_reader readers[] = {
      {"BPEDecoder", read_suffix},    {"ByteFallback", read_byte_fallback},
      {"ByteLevel", read_byte_level}, {"Fuse", read_fuse},
      {"Metaspace", read_metaspace},  {"Replace", read_replace},
      {"Strip", read_strip},          {"WordPiece", read_wordpiece},
  };
  if (!object) return add_step(d, (decoder_step){run_spaces});
  return part_read(object, "decoders", readers, OP_COUNT(readers), d);
}

void decoder_free(decoder *d) {
  for (int i = 0; i < d->count; i++) pattern_free(&d->steps[i].replaced);
}

void decoder_memory_free(decoder_memory *memory) {
  span_list_free(&memory->tokens);
  span_list_free(&memory->rewritten);
  scratch_free(&memory->work[0]);
  scratch_free(&memory->work[1]);
  pattern_memory_free(&memory->search);
}
