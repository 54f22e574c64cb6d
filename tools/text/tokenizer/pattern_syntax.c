// `tokenizers` matches with Oniguruma, in Ruby's syntax. What means something else to PCRE2 is
// rewritten here, or refused.
#include "tools/text/tokenizer/pattern.h"

// The members of Oniguruma's \w. Outside of brackets it also takes Latin-1's fractions and powers.
#define WORD_MEMBERS                                                   \
  "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}" \
  "\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}\\p{Pc}"
#define LATIN_MEMBERS "\\xB2\\xB3\\xB9\\xBC-\\xBE"
#define WORD "[" WORD_MEMBERS LATIN_MEMBERS "]"

typedef struct translation {
  span rest;
  int brackets;  // how many are open
  scratch *out;
} translation;

static bool has_at(const translation *t, size_t at, const char *any_of) {
  return at < t->rest.size && t->rest.data[at] && strchr(any_of, t->rest.data[at]);
}

static size_t skip_any(const translation *t, size_t at, const char *any_of) {
  while (has_at(t, at, any_of)) at++;
  return at;
}

static span first_bytes(const translation *t, size_t size) {
  return span_between(t->rest, 0, size < t->rest.size ? size : t->rest.size);
}

static pipit_status replace(translation *t, size_t size, const char *replacement) {
  scratch_add(t->out, replacement, strlen(replacement));
  t->rest = span_from(t->rest, first_bytes(t, size).size);
  return PIPIT_OK;
}

static pipit_status copy(translation *t, size_t size) {
  scratch_add_text(t->out, first_bytes(t, size));
  return replace(t, size, "");
}

static pipit_status refuse(const translation *t, size_t size) {
  return OP_FAIL(PIPIT_UNSUPPORTED, "'%.*s' is not supported there",
                 SPAN_SHOWN(first_bytes(t, size)));
}

// \p{Lu} is the same in both. PCRE2's \p{Han} also takes what Han shares with other scripts.
static pipit_status translate_property(translation *t) {
  if (!has_at(t, 2, "{")) return refuse(t, 3);
  OP_TRY(copy(t, has_at(t, 3, "^") ? 4 : 3));
  size_t name_size = span_find(t->rest, 0, SPAN("}"));
  if (name_size > 2) OP_TRY(replace(t, 0, "sc:"));
  return copy(t, name_size + 1);
}

static pipit_status translate_escape(translation *t) {
  static const struct {
    const char *letter, *outside, *in_brackets;
  } escapes[] = {
      {"w", WORD, WORD_MEMBERS},
      {"W", "[^" WORD_MEMBERS LATIN_MEMBERS "]"},
      {"b", "(?(?<=" WORD ")(?!" WORD ")|(?=" WORD "))", "\\x08"},
      {"B", "(?(?<=" WORD ")(?=" WORD ")|(?!" WORD "))"},
      {"h", "[0-9A-Fa-f]", "0-9A-Fa-f"},
      {"v", "\\x0B", "\\x0B"},
  };
  for (int i = 0; i < OP_COUNT(escapes); i++) {
    const char *replacement = t->brackets ? escapes[i].in_brackets : escapes[i].outside;
    if (has_at(t, 1, escapes[i].letter) && replacement) return replace(t, 2, replacement);
  }
  if (has_at(t, 1, "pP")) return translate_property(t);
  if (has_at(t, 1, "u")) {
    OP_TRY(replace(t, 2, "\\x{"));
    OP_TRY(copy(t, 4));
    return replace(t, 0, "}");
  }
  if (has_at(t, 1, "x")) {
    // From \x80 on, Oniguruma means a byte and PCRE2 a character.
    if (has_at(t, 2, "{")) return copy(t, span_find(t->rest, 0, SPAN("}")) + 1);
    return has_at(t, 2, "01234567") ? copy(t, 2) : refuse(t, 4);
  }
  return has_at(t, 1, "BCEFGHIJKLMNOQRTUVWXYcghijklmoqy") ? refuse(t, 2) : copy(t, 2);
}

// Brackets inside brackets only add members, so they are left out.
static pipit_status translate_in_brackets(translation *t) {
  if (has_at(t, 0, "&") && has_at(t, 1, "&")) return refuse(t, 2);
  if (has_at(t, 0, "[")) {
    if (has_at(t, 1, "^:]-")) return refuse(t, 2);
    t->brackets++;
    return replace(t, 1, "");
  }
  if (has_at(t, 0, "]") && --t->brackets) {
    return has_at(t, 1, "-") ? refuse(t, 2) : replace(t, 1, "");
  }
  if (has_at(t, 0, "^")) return replace(t, 1, "\\^");
  if (has_at(t, 0, "-") && has_at(t, 1, "]")) return replace(t, 1, "\\-");
  return copy(t, 1);
}

static pipit_status translate_interval(translation *t) {
  size_t comma = skip_any(t, 1, "0123456789");
  size_t end = has_at(t, comma, ",") ? skip_any(t, comma + 1, "0123456789") : comma;
  if (!has_at(t, end, "}") || end - (end > comma) == 1) return replace(t, 1, "\\{");
  // Oniguruma repeats {n,m}+ and {n}? as a whole.
  if (has_at(t, end + 1, end == comma ? "+?" : "+")) return refuse(t, end + 2);
  return replace(t, 1, comma == 1 ? "{0" : "{");
}

static pipit_status translate_group(translation *t) {
  if (has_at(t, 1, "*")) return refuse(t, 2);
  if (!has_at(t, 1, "?") || has_at(t, 2, ":=!<>")) return copy(t, 1);
  // Of the options, only i means the same. Without a colon, its reach differs unless it comes
  // first.
  size_t end = skip_any(t, 2, "-i");
  bool same = has_at(t, end, t->out->size ? ":" : ":)");
  return same ? copy(t, end) : refuse(t, end + 1);
}

static pipit_status translate_next(translation *t) {
  if (has_at(t, 0, "\\")) return translate_escape(t);
  if (t->brackets) return translate_in_brackets(t);
  if (has_at(t, 0, "{")) return translate_interval(t);
  if (has_at(t, 0, "(")) return translate_group(t);
  if (!has_at(t, 0, "[")) return copy(t, 1);
  t->brackets = 1;
  size_t size = has_at(t, 1, "^") ? 2 : 1;
  return copy(t, size + has_at(t, size, "]"));
}

pipit_status pattern_translate(span expression, scratch *out) {
  translation t = {expression, 0, out};
  while (t.rest.size) OP_TRY(translate_next(&t));
  return scratch_status(out);
}
