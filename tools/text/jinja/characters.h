// Strings as Python has them: one item for each character.
#ifndef TOOLS_TEXT_JINJA_CHARACTERS_H
#define TOOLS_TEXT_JINJA_CHARACTERS_H

#include "tools/text/jinja/budget.h"

// A character of a quoted string carries this bit wherever it is copied. Comparisons ignore it.
#define STRING_QUOTED 0x80000000u

typedef struct string {
  const uint32_t *codes;
  size_t size;
} string;

// 0 past the end.
static inline uint32_t string_at(string s, size_t at) {
  return at < s.size ? s.codes[at] & ~STRING_QUOTED : 0;
}

static inline string string_between(string s, size_t start, size_t end) {
  return start < end ? (string){s.codes + start, end - start} : (string){0};
}

// `mark` is STRING_QUOTED or 0.
string string_from_utf8(jinja *j, const char *bytes, size_t size, uint32_t mark);
string string_of(jinja *j, const char *utf8);
// A NUL follows the result. `size` may be NULL.
char *string_to_utf8(jinja *j, string s, size_t *size);
// For a message's "%.200s".
#define SHOWN(j, s) string_to_utf8(j, s, NULL)

bool string_has_ascii_at(string s, size_t at, const char *ascii);
bool string_is(string s, const char *ascii);
// Whether `s` is one of the words, each of which a space follows.
bool string_is_among(string s, const char *words);
int string_compare(jinja *j, string a, string b);
// Where `part` first occurs from `start` on; SIZE_MAX if it does not.
size_t string_find(jinja *j, string s, size_t start, string part);

// As Python's str.isspace().
bool is_space(uint32_t code);
size_t string_skip_spaces(string s, size_t at);

// Starts as {0}.
typedef struct string_builder {
  uint32_t *codes;
  size_t size, room;
} string_builder;

void builder_add(jinja *j, string_builder *b, string s);
static inline void builder_add_code(jinja *j, string_builder *b, uint32_t code) {
  builder_add(j, b, (string){&code, 1});
}
static inline string builder_string(const string_builder *b) { return (string){b->codes, b->size}; }

#endif  // TOOLS_TEXT_JINJA_CHARACTERS_H
