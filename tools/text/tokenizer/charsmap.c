#include "tools/text/tokenizer/charsmap.h"

#include <utf8proc.h>

#include "tools/text/tokenizer/unicode.h"

static pipit_status decode_base64(span text, scratch *out) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  int8_t values[256];
  memset(values, -1, sizeof values);
  for (int i = 0; i < 64; i++) values[(uint8_t)digits[i]] = (int8_t)i;
  while (text.size && text.data[text.size - 1] == '=') text.size--;
  uint32_t bits = 0;
  for (size_t i = 0; i < text.size; i++) {
    int value = values[(uint8_t)text.data[i]];
    OP_REQUIRE(value >= 0, "it is not base64");
    bits = bits << 6 | (uint32_t)value;
    if (i % 4) scratch_add(out, &(uint8_t){(uint8_t)(bits >> (6 - i % 4 * 2))}, 1);
  }
  return scratch_status(out);
}

pipit_status charsmap_read(span base64, charsmap *map) {
  OP_TRY(decode_base64(base64, &map->bytes));
  const uint32_t *words = SCRATCH_ITEMS(uint32_t, &map->bytes);
  // The first word is the trie's size in bytes.
  OP_REQUIRE(map->bytes.size >= 8 && words[0] >= 4 && words[0] <= map->bytes.size - 4,
             "it is cut off");
  map->units = words + 1;
  map->unit_count = words[0] / 4;
  map->replacements = span_from(scratch_text(&map->bytes), 4 + map->unit_count * 4);
  return utf8_check(map->replacements);
}

void charsmap_free(charsmap *map) { scratch_free(&map->bytes); }

// The fields of a unit, as the darts-clone library packs them.
static uint32_t unit_label(uint32_t unit) { return unit & 0x800000FF; }
static bool unit_has_leaf(uint32_t unit) { return unit & 0x100; }
static uint32_t unit_offset(uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); }
static uint32_t unit_value(uint32_t unit) { return unit & 0x7FFFFFFF; }

// Finds the shortest rule that `text` starts with. One that points to no character is no rule.
static bool find_rule(const charsmap *map, span text, span *replacement) {
  size_t node = unit_offset(map->units[0]);
  for (size_t i = 0; i < text.size && text.data[i]; i++) {
    node ^= (uint8_t)text.data[i];
    if (node >= map->unit_count || unit_label(map->units[node]) != (uint8_t)text.data[i]) break;
    uint32_t unit = map->units[node];
    node ^= unit_offset(unit);
    if (!unit_has_leaf(unit)) continue;
    span all = map->replacements;
    size_t start = node < map->unit_count ? unit_value(map->units[node]) : all.size;
    if (start >= all.size || utf8_is_continuation(all.data[start])) break;
    *replacement = (span){all.data + start, strnlen(all.data + start, all.size - start)};
    return true;
  }
  return false;
}

static size_t grapheme_end(span text, size_t start) {
  size_t end = start;
  int32_t last = utf8_next(text, &end), state = 0;
  if (last < 128 && last != '\r' && (end == text.size || (uint8_t)text.data[end] < 128)) return end;
  last = unicode_stand_in(last);
  for (size_t next = end; end < text.size; end = next) {
    int32_t c = unicode_stand_in(utf8_next(text, &next));
    if (utf8proc_grapheme_break_stateful(last, c, &state)) break;
    last = c;
  }
  return end;
}

// This follows `tokenizers`, not SentencePiece: a rule that matches the start of a grapheme of
// under six bytes replaces all of it, and any other grapheme is looked up a character at a time.
pipit_status charsmap_apply(const charsmap *map, span text, size_t limit, scratch *out) {
  size_t copied = 0;
  for (size_t at = 0; at < text.size;) {
    size_t end = grapheme_end(text, at);
    bool whole = end - at < 6;
    while (at < end) {
      size_t character_end = at + utf8_width(text.data[at]), key_end = whole ? end : character_end;
      span replacement;
      whole = false;
      if (!find_rule(map, span_between(text, at, key_end), &replacement)) {
        at = character_end;
        continue;
      }
      scratch_add_text(out, span_between(text, copied, at));
      scratch_add_text(out, replacement);
      OP_TRY(scratch_check_growth(out, limit));
      copied = at = key_end;
    }
  }
  scratch_add_text(out, span_from(text, copied));
  return PIPIT_OK;
}
