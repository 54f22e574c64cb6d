// How tokens spell bytes and spaces. Encoding and decoding both need it.
#ifndef TOOLS_TEXT_TOKENIZER_SPELLING_H
#define TOOLS_TEXT_TOKENIZER_SPELLING_H

#include "tools/text/tokenizer/fields.h"

// ByteLevel gives each byte a printable character: its own in Latin-1, or one from U+0100 on.
static inline int32_t byte_level_character(uint8_t byte) {
  if (byte <= ' ') return 0x100 + byte;
  if (byte >= 0x7F && byte <= 0xA0) return 0x121 + byte - 0x7F;
  return byte == 0xAD ? 0x143 : byte;
}

// -1 for a character that stands for no byte.
static inline int byte_level_byte(int32_t c) {
  int byte = c < 0x100 ? c : c < 0x121 ? c - 0x100 : c < 0x143 ? c - 0x121 + 0x7F : 0xAD;
  return byte_level_character((uint8_t)byte) == c ? byte : -1;
}

typedef struct byte_level {
  bool add_prefix_space, use_regex;
} byte_level;

pipit_status byte_level_read(json_t *object, byte_level *settings);

typedef enum prepend_scheme { PREPEND_ALWAYS, PREPEND_FIRST, PREPEND_NEVER } prepend_scheme;

// Metaspace writes a space as another character, and may put one before the text.
typedef struct metaspace {
  span replacement;
  prepend_scheme prepend;
  bool split;
} metaspace;

pipit_status metaspace_read(json_t *object, metaspace *settings);

#endif  // TOOLS_TEXT_TOKENIZER_SPELLING_H
