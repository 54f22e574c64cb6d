#include "tools/text/jinja/characters.h"

#include <string.h>
#include <utf8proc.h>

string string_from_utf8(jinja *j, const char *bytes, size_t size, uint32_t mark) {
  uint32_t *codes = jinja_allocate(j, size, sizeof *codes);
  size_t count = 0;
  for (size_t at = 0; at < size;) {
    int32_t code;
    ptrdiff_t width = utf8proc_iterate((const uint8_t *)bytes + at, (ptrdiff_t)(size - at), &code);
    if (width < 0) JINJA_FAIL(j, "invalid UTF-8 at byte %zu", at);
    codes[count++] = (uint32_t)code | mark;
    at += (size_t)width;
  }
  return (string){codes, count};
}

string string_of(jinja *j, const char *utf8) { return string_from_utf8(j, utf8, strlen(utf8), 0); }

char *string_to_utf8(jinja *j, string s, size_t *size) {
  uint8_t *bytes = jinja_allocate(j, s.size + 1, 4), *end = bytes;
  for (size_t i = 0; i < s.size; i++) end += utf8proc_encode_char((int32_t)string_at(s, i), end);
  if (size) *size = (size_t)(end - bytes);
  return (char *)bytes;
}

bool string_has_ascii_at(string s, size_t at, const char *ascii) {
  while (*ascii && string_at(s, at++) == (uint8_t)*ascii) ascii++;
  return !*ascii;
}

bool string_is(string s, const char *ascii) {
  return s.size == strlen(ascii) && string_has_ascii_at(s, 0, ascii);
}

bool string_is_among(string s, const char *words) {
  for (const char *end; (end = strchr(words, ' ')); words = end + 1) {
    size_t same = 0;
    while (words + same < end && string_at(s, same) == (uint8_t)words[same]) same++;
    if (words + same == end && same == s.size) return true;
  }
  return false;
}

int string_compare(jinja *j, string a, string b) {
  size_t at = 0;
  while (at < a.size && at < b.size && string_at(a, at) == string_at(b, at)) at++;
  jinja_spend(j, at + 1);
  if (at == a.size || at == b.size) return (a.size > b.size) - (a.size < b.size);
  return string_at(a, at) > string_at(b, at) ? 1 : -1;
}

size_t string_find(jinja *j, string s, size_t start, string part) {
  for (size_t at = start; at + part.size <= s.size; at++) {
    if (string_compare(j, string_between(s, at, at + part.size), part) == 0) return at;
  }
  return SIZE_MAX;
}

bool is_space(uint32_t code) {
  const utf8proc_property_t *about = utf8proc_get_property((int32_t)code);
  return about->category == UTF8PROC_CATEGORY_ZS || about->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         about->bidi_class == UTF8PROC_BIDI_CLASS_B || about->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

size_t string_skip_spaces(string s, size_t at) {
  while (is_space(string_at(s, at))) at++;
  return at;
}

void builder_add(jinja *j, string_builder *b, string s) {
  if (!s.size) return;
  b->codes = jinja_grow(j, b->codes, sizeof *b->codes, b->size, s.size, &b->room);
  memcpy(b->codes + b->size, s.codes, s.size * sizeof *s.codes);
  b->size += s.size;
}
