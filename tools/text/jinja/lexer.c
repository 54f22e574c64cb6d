// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks on.
#include <ctype.h>
#include <string.h>

#include "tools/text/jinja/syntax.h"

typedef struct lexer {
  jinja *j;
  string source;
  size_t at, counted;  // the lines are counted up to `counted`
  token *tokens;
  size_t count, room;
} lexer;

static uint32_t peek(const lexer *l, size_t ahead) { return string_at(l->source, l->at + ahead); }
static bool sees(const lexer *l, const char *ascii) {
  return string_has_ascii_at(l->source, l->at, ascii);
}
static bool is_one_of(uint32_t code, const char *ascii) {
  return code && code < 128 && strchr(ascii, (int)code);
}
static bool is_digit(uint32_t code) { return code >= '0' && code <= '9'; }
static bool is_in_name(uint32_t code) {
  return code == '_' || is_digit(code) || ((code | 32) >= 'a' && (code | 32) <= 'z');
}

static void count_lines(lexer *l) {
  for (; l->counted < l->at; l->counted++) l->j->line += string_at(l->source, l->counted) == '\n';
}

static void add(lexer *l, token_kind kind, string text) {
  l->tokens = jinja_grow(l->j, l->tokens, sizeof *l->tokens, l->count, 1, &l->room);
  l->tokens[l->count++] = (token){kind, l->j->line, text};
}

static void take(lexer *l, token_kind kind, size_t size) {
  add(l, kind, string_between(l->source, l->at, l->at + size));
  l->at += size;
}

// Each kind of line end becomes LF, and the last one goes.
static string unify_line_ends(jinja *j, string source) {
  string_builder unified = {0};
  for (size_t at = 0; at < source.size; at++) {
    uint32_t code = string_at(source, at);
    if (code == '\r' && string_at(source, at + 1) == '\n') continue;
    if (code == '\r') code = '\n';
    if (code != '\n' || at + 1 < source.size) builder_add_code(j, &unified, code);
  }
  return builder_string(&unified);
}

static uint32_t read_hexadecimal(lexer *l, int digits) {
  uint32_t code = 0;
  for (; digits > 0; digits--, l->at++) {
    uint32_t digit = peek(l, 0);
    if (digit > 127 || !isxdigit((int)digit)) JINJA_FAIL(l->j, "an escape has too few digits");
    code = 16 * code + (is_digit(digit) ? digit - '0' : (digit | 32) - 'a' + 10);
  }
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    JINJA_REFUSE(l->j, "the escape of U+%X, which is no character", code);
  }
  return code;
}

// Reads what follows a backslash.
static void read_escape(lexer *l, string_builder *text) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  uint32_t code = peek(l, 0);
  if (code > 127 || is_one_of(code, "N01234567")) {
    JINJA_REFUSE(l->j, "the escape \\%s", SHOWN(l->j, ((string){&code, 1})));
  }
  if (is_one_of(code, letters)) {
    builder_add_code(l->j, text, (uint8_t)meanings[strchr(letters, (int)code) - letters]);
    l->at++;
  } else if (is_one_of(code, "xuU")) {
    l->at++;
    builder_add_code(l->j, text, read_hexadecimal(l, code == 'x' ? 2 : code == 'u' ? 4 : 8));
  } else if (code == '\n') {
    l->at++;
  } else {
    builder_add_code(l->j, text, '\\');
  }
}

static void read_string(lexer *l) {
  string_builder text = {0};
  for (uint32_t quote = string_at(l->source, l->at++);;) {
    if (l->at >= l->source.size) JINJA_FAIL(l->j, "a string has no closing quote");
    uint32_t code = string_at(l->source, l->at++);
    if (code == quote) break;
    if (code == '\\') {
      read_escape(l, &text);
    } else {
      builder_add_code(l->j, &text, code);
    }
  }
  add(l, TOKEN_STRING, builder_string(&text));
}

static void read_word(lexer *l) {
  bool is_number = is_digit(peek(l, 0));
  bool may_have_point = is_number && string_at(l->source, l->at - 1) != '.';  // as in a.0.1
  size_t size = 0;
  while (is_in_name(peek(l, size)) ||
         (may_have_point && peek(l, size) == '.' && is_digit(peek(l, size + 1)))) {
    size++;
  }
  take(l, is_number ? TOKEN_NUMBER : TOKEN_NAME, size);
}

// Steps over a tag's end, and over the white space that it strips.
static bool skip_tag_end(lexer *l, const char *end) {
  bool is_block = *end != '}';
  uint32_t modifier = is_one_of(peek(l, 0), is_block ? "-+" : "-") ? peek(l, 0) : 0;
  if (!string_has_ascii_at(l->source, l->at + !!modifier, end)) return false;
  l->at += 2 + !!modifier;
  if (modifier == '-') l->at = string_skip_spaces(l->source, l->at);
  if (!modifier && is_block && peek(l, 0) == '\n') l->at++;
  return true;
}

static void read_tag(lexer *l, const char *end) {
  for (int open_brackets = 0;;) {
    l->at = string_skip_spaces(l->source, l->at);
    count_lines(l);
    if (open_brackets <= 0 && skip_tag_end(l, end)) break;
    if (l->at >= l->source.size) JINJA_FAIL(l->j, "a tag has no %s", end);
    uint32_t code = peek(l, 0);
    if (is_one_of(code, "'\"")) {
      read_string(l);
    } else if (is_in_name(code)) {
      read_word(l);
    } else {
      open_brackets += is_one_of(code, "([{") - is_one_of(code, ")]}");
      bool is_pair =
          sees(l, "//") || sees(l, "**") || (is_one_of(code, "=!<>") && peek(l, 1) == '=');
      take(l, TOKEN_SIGN, 1 + is_pair);
    }
  }
  add(l, TOKEN_SIGN, string_of(l->j, end));
}

// Reads up to the next tag, or to the end.
static void read_data(lexer *l) {
  size_t start = l->at;
  while (l->at < l->source.size && !(peek(l, 0) == '{' && is_one_of(peek(l, 1), "{%#"))) l->at++;
  size_t end = l->at;
  if (peek(l, 2) == '-') {
    while (end > start && is_space(string_at(l->source, end - 1))) end--;
  } else if (is_one_of(peek(l, 1), "%#") && peek(l, 2) != '+') {
    size_t indent = end;
    for (; indent > start && string_at(l->source, indent - 1) != '\n'; indent--) {
      if (!is_space(string_at(l->source, indent - 1))) break;
    }
    if (indent == 0 || string_at(l->source, indent - 1) == '\n') end = indent;
  }
  if (end > start) add(l, TOKEN_DATA, string_between(l->source, start, end));
  count_lines(l);
}

const token *jinja_lex(jinja *j, string source) {
  lexer l = {j, unify_line_ends(j, source)};
  j->line = 1;
  for (read_data(&l); l.at < l.source.size; read_data(&l)) {
    uint32_t opener = peek(&l, 1);
    if (opener != '#') add(&l, TOKEN_SIGN, string_between(l.source, l.at, l.at + 2));
    l.at += 2 + is_one_of(peek(&l, 2), "-+");
    if (opener != '#') read_tag(&l, opener == '{' ? "}}" : "%}");
    while (opener == '#' && !skip_tag_end(&l, "#}")) {
      if (++l.at >= l.source.size) JINJA_FAIL(j, "a comment has no #}");
    }
  }
  add(&l, TOKEN_END, (string){0});
  return l.tokens;
}
