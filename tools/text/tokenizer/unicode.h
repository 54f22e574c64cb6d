// UTF-8, and what `tokenizers` knows of each character.
//
// Its parts come with tables from Unicode 8 to 17, and models were trained on what those tables
// say. So answers come from utf8proc, unless unicode_corrections.c has another.
#ifndef TOOLS_TEXT_TOKENIZER_UNICODE_H
#define TOOLS_TEXT_TOKENIZER_UNICODE_H

#include "tools/text/tokenizer/span.h"

static inline bool utf8_is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// The bytes of the character that starts with `lead`.
static inline size_t utf8_width(char lead) {
  uint8_t byte = (uint8_t)lead;
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

// Reads the character at *at of valid text, and steps over it.
static inline int32_t utf8_next(span text, size_t *at) {
  const uint8_t *bytes = (const uint8_t *)text.data + *at;
  size_t width = utf8_width(text.data[*at]);
  *at += width;
  if (width == 1) return bytes[0];
  int32_t c = bytes[0] & 0x7F >> width;
  for (size_t i = 1; i < width; i++) c = c << 6 | (bytes[i] & 0x3F);
  return c;
}

// The offset of the first byte that is not part of a character; text.size if there is none.
size_t utf8_valid_size(span text);
pipit_status utf8_check(span text);
void utf8_add(scratch *out, int32_t c);
// Copies bytes, with U+FFFD for each broken sequence.
void utf8_add_repaired(scratch *out, span bytes);

typedef enum unicode_class {
  UNICODE_SPACE = 1,
  UNICODE_CONTROL = 2,      // what BERT removes: control, format and private characters
  UNICODE_PUNCTUATION = 4,  // with ASCII's symbols
  UNICODE_NONSPACING = 8,   // the accents that BERT strips
  UNICODE_MARK = 16,
  UNICODE_NUMBER = 32,
  UNICODE_WORD = 64,
  UNICODE_INERT = 128,  // the normal forms leave it alone, where utf8proc would not
} unicode_class;

extern const uint8_t unicode_ascii_classes[128];
unsigned unicode_wide_classes(int32_t c);

static inline bool unicode_is(int32_t c, unicode_class wanted) {
  return (c < 128 ? unicode_ascii_classes[c] : unicode_wide_classes(c)) & wanted;
}

// Where the run of a class's characters ends that starts at `at`, or starts that ends there.
size_t unicode_skip(span text, size_t at, unicode_class skipped);
size_t unicode_skip_back(span text, size_t at, unicode_class skipped);

int32_t unicode_lowercase(int32_t c);
// For a character that PCRE2 takes for something else, mostly since it is new: a well-known one of
// the same category and width. For any other, itself.
int32_t unicode_stand_in(int32_t c);

// Adds the text's NFD, or with `compatible` its NFKD, or with `composed` its NFC or NFKC.
pipit_status unicode_normalize(span text, bool compatible, bool composed, scratch *work,
                               scratch *out);

// The tables of unicode_corrections.c, in ascending order.
typedef struct unicode_table {
  const struct unicode_range { int32_t first, last, value; } * ranges;
  int count;
} unicode_table;

extern const unicode_table unicode_corrected_classes, unicode_lowercase_offsets, unicode_stand_ins;

#endif  // TOOLS_TEXT_TOKENIZER_UNICODE_H
