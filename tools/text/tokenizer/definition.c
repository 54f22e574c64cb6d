// Jansson reads all of tokenizer.json but the vocabulary and the merges, which are scanned here.
// They are nearly all of the file, and building a tree of them would take most of a short run.
// Also, a token may hold NUL, which Jansson refuses in a key, and scores need their own rounding.
#include "tools/text/tokenizer/definition.h"

#include <math.h>
#include <stdlib.h>

#include "tools/text/tokenizer/unicode.h"

typedef struct scanner {
  span file;
  size_t at;
  scratch unescaped;  // behind the last string, if it had escapes
  definition *result;
} scanner;

// Reads one member of an object. `key` is valid until the next string is read.
typedef pipit_status member_reader(scanner *s, span key, json_t *object);

void definition_free(definition *d) {
  json_decref(d->settings);
  vocabulary_free(&d->tokens);
  scratch_free(&d->scores);
  span_list_free(&d->merges);
}

static int next_byte(const scanner *s) {
  return s->at < s->file.size ? (uint8_t)s->file.data[s->at] : EOF;
}

static bool take_byte(scanner *s, int byte) {
  bool found = next_byte(s) == byte;
  s->at += found;
  return found;
}

// The next byte that is not white space.
static int peek(scanner *s) {
  int byte;
  while ((byte = next_byte(s)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t') s->at++;
  return byte;
}

static bool take(scanner *s, char byte) { return peek(s) == byte && take_byte(s, byte); }

static pipit_status expected(const scanner *s, const char *what) {
  return OP_FAIL(PIPIT_INVALID, "expected %s at byte %zu%s", what, s->at,
                 s->at < s->file.size ? "" : ", where the file ends");
}

static pipit_status expect(scanner *s, char byte) {
  return take(s, byte) ? PIPIT_OK : expected(s, (char[]){'\'', byte, '\'', 0});
}

static pipit_status read_value(scanner *s, json_t **value) {
  json_error_t error;
  *value = json_loadb(
      s->file.data + s->at, s->file.size - s->at,
      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
  s->at += (size_t)error.position;
  OP_REQUIRE(*value, "%s at byte %zu", error.text, s->at);
  return PIPIT_OK;
}

static pipit_status read_string(scanner *s, span *text) {
  if (peek(s) != '"') return expected(s, "a string");
  size_t start = s->at++;
  for (int byte; (byte = next_byte(s)) >= ' ' && byte != '"' && byte != '\\';) s->at++;
  if (take_byte(s, '"')) {
    *text = span_between(s->file, start + 1, s->at - 1);
    return PIPIT_OK;
  }
  json_t *value;
  s->at = start;
  OP_TRY(read_value(s, &value));
  scratch_add(scratch_clear(&s->unescaped), json_string_value(value), json_string_length(value));
  json_decref(value);
  *text = scratch_text(&s->unescaped);
  return scratch_status(&s->unescaped);
}

// Appends digits to *number while they fit in it. Returns how many did, and counts the others.
static int read_digits(scanner *s, uint64_t *number, int *dropped) {
  int kept = 0;
  *dropped = 0;
  for (int byte; (byte = next_byte(s)) >= '0' && byte <= '9'; s->at++) {
    uint64_t longer;
    if (*dropped || __builtin_mul_overflow(*number, 10, &longer) ||
        __builtin_add_overflow(longer, byte - '0', &longer)) {
      ++*dropped;
    } else {
      *number = longer;
      kept++;
    }
  }
  return kept;
}

static pipit_status read_id(scanner *s, int32_t *id) {
  uint64_t number = 0;
  int dropped;
  peek(s);
  if (!read_digits(s, &number, &dropped)) return expected(s, "a token's id");
  *id = number < INT32_MAX ? (int32_t)number : INT32_MAX;
  return PIPIT_OK;
}

// `tokenizers` rounds the digits to a double, and then scales that. The result can be a bit off the
// nearest double, and that bit decides between splits such as "00 0" and "0 00".
static pipit_status read_score(scanner *s, double *score) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  uint64_t digits = 0, written_exponent = 0;
  int exponent, dropped;
  bool negative = take(s, '-');
  if (!read_digits(s, &digits, &exponent)) return expected(s, "a token's score");
  if (take_byte(s, '.')) exponent -= read_digits(s, &digits, &dropped);
  if (take_byte(s, 'e') || take_byte(s, 'E')) {
    int sign = !take_byte(s, '+') && take_byte(s, '-') ? -1 : 1;
    if (!read_digits(s, &written_exponent, &dropped)) return expected(s, "an exponent");
    exponent += sign * (int)(written_exponent < 9999 ? written_exponent : 9999);
  }
  double scale = abs(exponent) < OP_COUNT(powers) ? powers[abs(exponent)] : pow(10, abs(exponent));
  *score = exponent < 0 ? (double)digits / scale : (double)digits * scale;
  if (negative) *score = -*score;
  return isfinite(*score) ? PIPIT_OK : expected(s, "a finite score");
}

static pipit_status read_object(scanner *s, member_reader *read_member, json_t *object) {
  OP_TRY(expect(s, '{'));
  if (take(s, '}')) return PIPIT_OK;
  do {
    span key;
    OP_TRY(read_string(s, &key));
    OP_TRY(expect(s, ':'));
    OP_TRY(read_member(s, key, object));
  } while (take(s, ','));
  return expect(s, '}');
}

static pipit_status read_list(scanner *s, pipit_status (*read_item)(scanner *)) {
  OP_TRY(expect(s, '['));
  if (take(s, ']')) return PIPIT_OK;
  do {
    OP_TRY(read_item(s));
  } while (take(s, ','));
  return expect(s, ']');
}

static pipit_status read_token(scanner *s, span token, json_t *unused) {
  int32_t id;
  OP_TRY(read_id(s, &id));
  return vocabulary_add(&s->result->tokens, token, id);
}

static pipit_status read_scored_token(scanner *s) {
  definition *d = s->result;
  span token;
  double score;
  OP_TRY(expect(s, '['));
  OP_TRY(read_string(s, &token));
  OP_TRY(expect(s, ','));
  OP_TRY(read_score(s, &score));
  OP_TRY(expect(s, ']'));
  scratch_add(&d->scores, &score, sizeof score);
  OP_TRY(scratch_status(&d->scores));
  return vocabulary_add(&d->tokens, token, vocabulary_count(&d->tokens));
}

static pipit_status add_merge_half(definition *d, span token) {
  scratch_add_text(&d->merges.text, token);
  span_list_end_item(&d->merges);
  return span_list_status(&d->merges);
}

static pipit_status add_merge_line(definition *d, span line) {
  if (span_starts_with(line, SPAN("#version"))) return PIPIT_OK;
  size_t space = span_find(line, 0, SPAN(" "));
  OP_REQUIRE(space < line.size && span_find(line, space + 1, SPAN(" ")) == line.size,
             "the merge '%.*s' is not two tokens with a space between them", SPAN_SHOWN(line));
  OP_TRY(add_merge_half(d, span_between(line, 0, space)));
  return add_merge_half(d, span_from(line, space + 1));
}

// Either "left right" or ["left", "right"].
static pipit_status read_merge(scanner *s) {
  span text;
  bool is_pair = take(s, '[');
  OP_TRY(read_string(s, &text));
  if (!is_pair) return add_merge_line(s->result, text);
  OP_TRY(add_merge_half(s->result, text));
  OP_TRY(expect(s, ','));
  OP_TRY(read_string(s, &text));
  OP_TRY(add_merge_half(s->result, text));
  return expect(s, ']');
}

// Takes over `value`.
static pipit_status set_member(json_t *object, span key, json_t *value) {
  if (json_object_getn(object, key.data, key.size)) {
    json_decref(value);
    return OP_FAIL(PIPIT_INVALID, "the key '%.*s' is there twice", SPAN_SHOWN(key));
  }
  return json_object_setn_new(object, key.data, key.size, value) == 0 ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status read_setting(scanner *s, span key, json_t *object) {
  json_t *value;
  OP_TRY(read_value(s, &value));
  return set_member(object, key, value);
}

static pipit_status read_model_member(scanner *s, span key, json_t *model) {
  if (span_is(key, "vocab")) {
    OP_TRY(set_member(model, key, json_true()));
    return peek(s) == '[' ? read_list(s, read_scored_token) : read_object(s, read_token, NULL);
  }
  if (!span_is(key, "merges")) return read_setting(s, key, model);
  OP_TRY(set_member(model, key, json_true()));
  return read_list(s, read_merge);
}

static pipit_status read_top_member(scanner *s, span key, json_t *top) {
  if (!span_is(key, "model")) return read_setting(s, key, top);
  json_t *model = json_object();
  OP_TRY(set_member(top, key, model));
  OP_TRY_IN(read_object(s, read_model_member, model), "model");
  return PIPIT_OK;
}

static pipit_status read_json(span file, member_reader *read_member, definition *d) {
  OP_TRY(utf8_check(file));
  scanner s = {file, .result = d};
  pipit_status status = read_object(&s, read_member, d->settings);
  if (status == PIPIT_OK && peek(&s) != EOF) status = expected(&s, "nothing more");
  scratch_free(&s.unescaped);
  return status;
}

pipit_status definition_read_tokenizer_json(span file, void *d) {
  json_t *settings = ((definition *)d)->settings = json_object();
  return settings ? read_json(file, read_top_member, d) : OP_NO_MEMORY();
}

pipit_status definition_read_vocab_json(span file, void *d) {
  return read_json(file, read_token, d);
}

static pipit_status read_lines(span file, pipit_status (*add)(definition *, span), definition *d) {
  OP_TRY(utf8_check(file));
  for (size_t start = 0, number = 1; start < file.size; number++) {
    size_t end = span_find(file, start, SPAN("\n"));
    bool crlf = end > start && file.data[end - 1] == '\r';
    OP_TRY_IN(add(d, span_between(file, start, end - crlf)), "line %zu", number);
    start = end + 1;
  }
  return PIPIT_OK;
}

static pipit_status add_token_line(definition *d, span line) {
  while (line.size && line.data[line.size - 1] == ' ') line.size--;
  return vocabulary_add(&d->tokens, line, vocabulary_count(&d->tokens));
}

static pipit_status add_merge_line_unless_empty(definition *d, span line) {
  return line.size ? add_merge_line(d, line) : PIPIT_OK;
}

pipit_status definition_read_vocab_txt(span file, void *d) {
  return read_lines(file, add_token_line, d);
}

pipit_status definition_read_merges_txt(span file, void *d) {
  return read_lines(file, add_merge_line_unless_empty, d);
}
