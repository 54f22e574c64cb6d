#include "tools/text/tokenizer/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

size_t utf8_valid_size(span text) {
  const uint8_t *bytes = (const uint8_t *)text.data;
  for (size_t at = 0; at < text.size;) {
    int32_t c;
    ptrdiff_t width = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, text.size - at, &c);
    if (width < 0) return at;
    at += (size_t)width;
  }
  return text.size;
}

pipit_status utf8_check(span text) {
  size_t valid = utf8_valid_size(text);
  OP_REQUIRE(valid == text.size, "invalid UTF-8 at byte %zu", valid);
  return PIPIT_OK;
}

void utf8_add(scratch *out, int32_t c) {
  uint8_t *room = scratch_extend(out, 4);
  if (room) out->size -= 4 - (size_t)utf8proc_encode_char(c, room);
}

// A broken sequence is as many bytes as could start a character, and at least one.
static size_t broken_size(span bytes) {
  size_t size = 1, width = utf8_width(bytes.data[0]);
  char completed[4] = {bytes.data[0], '\x80', '\x80', '\x80'};
  for (; size < width && size < bytes.size; size++) {
    completed[size] = bytes.data[size];
    if (utf8_valid_size((span){completed, width}) != width) break;
  }
  return size;
}

void utf8_add_repaired(scratch *out, span bytes) {
  for (;;) {
    size_t valid = utf8_valid_size(bytes);
    scratch_add(out, bytes.data, valid);
    if (valid == bytes.size) return;
    utf8_add(out, 0xFFFD);
    bytes = span_from(bytes, valid + broken_size(span_from(bytes, valid)));
  }
}

static int32_t look_up(const unicode_table *table, int32_t c, int32_t otherwise) {
  const struct unicode_range *range = table->ranges;
  if (c < range->first) return otherwise;
  for (int count = table->count; count > 1; count -= count / 2) {
    range += range[count / 2].first <= c ? count / 2 : 0;
  }
  return c <= range->last ? range->value : otherwise;
}

const uint8_t unicode_ascii_classes[128] = {
    [0 ... 8] = UNICODE_CONTROL,
    ['\t' ... '\n'] = UNICODE_SPACE,
    ['\v' ... '\f'] = UNICODE_SPACE | UNICODE_CONTROL,
    ['\r'] = UNICODE_SPACE,
    [14 ... 31] = UNICODE_CONTROL,
    [' '] = UNICODE_SPACE,
    ['!' ... '/'] = UNICODE_PUNCTUATION,
    ['0' ... '9'] = UNICODE_NUMBER | UNICODE_WORD,
    [':' ... '@'] = UNICODE_PUNCTUATION,
    ['A' ... 'Z'] = UNICODE_WORD,
    ['[' ... '^'] = UNICODE_PUNCTUATION,
    ['_'] = UNICODE_PUNCTUATION | UNICODE_WORD,
    ['`'] = UNICODE_PUNCTUATION,
    ['a' ... 'z'] = UNICODE_WORD,
    ['{' ... '~'] = UNICODE_PUNCTUATION,
    [127] = UNICODE_CONTROL,
};

unsigned unicode_wide_classes(int32_t c) {
  static const uint8_t by_category[UTF8PROC_CATEGORY_CO + 1] = {
      [UTF8PROC_CATEGORY_LU... UTF8PROC_CATEGORY_LO] = UNICODE_WORD,
      [UTF8PROC_CATEGORY_MN] = UNICODE_WORD | UNICODE_MARK | UNICODE_NONSPACING,
      [UTF8PROC_CATEGORY_MC... UTF8PROC_CATEGORY_ME] = UNICODE_WORD | UNICODE_MARK,
      [UTF8PROC_CATEGORY_ND... UTF8PROC_CATEGORY_NL] = UNICODE_WORD | UNICODE_NUMBER,
      [UTF8PROC_CATEGORY_NO] = UNICODE_NUMBER,
      [UTF8PROC_CATEGORY_PC] = UNICODE_PUNCTUATION | UNICODE_WORD,
      [UTF8PROC_CATEGORY_PD... UTF8PROC_CATEGORY_PO] = UNICODE_PUNCTUATION,
      [UTF8PROC_CATEGORY_ZS... UTF8PROC_CATEGORY_ZP] = UNICODE_SPACE,
      [UTF8PROC_CATEGORY_CC... UTF8PROC_CATEGORY_CO] = UNICODE_CONTROL,
  };
  return (unsigned)look_up(&unicode_corrected_classes, c, by_category[utf8proc_category(c)]);
}

size_t unicode_skip(span text, size_t at, unicode_class skipped) {
  for (size_t next = at; at < text.size && unicode_is(utf8_next(text, &next), skipped);) at = next;
  return at;
}

size_t unicode_skip_back(span text, size_t at, unicode_class skipped) {
  while (at > 0) {
    size_t start = at - 1;
    while (utf8_is_continuation(text.data[start])) start--;
    if (!unicode_is(utf8_next(text, &(size_t){start}), skipped)) break;
    at = start;
  }
  return at;
}

int32_t unicode_lowercase(int32_t c) {
  int32_t offset = look_up(&unicode_lowercase_offsets, c, 0);
  return offset ? c + offset : utf8proc_tolower(c);
}

int32_t unicode_stand_in(int32_t c) { return look_up(&unicode_stand_ins, c, c); }

static int combining_class(int32_t c) { return utf8proc_get_property(c)->combining_class; }

// A stable counting sort. utf8proc's own ordering takes quadratic time on a long run of marks.
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
  size_t starts[257] = {0};
  for (size_t i = 0; i < count; i++) starts[combining_class(marks[i]) + 1]++;
  for (int i = 0; i < 256; i++) starts[i + 1] += starts[i];
  for (size_t i = 0; i < count; i++) spare[starts[combining_class(marks[i])]++] = marks[i];
  memcpy(marks, spare, count * sizeof *marks);
}

static void order_marks(int32_t *characters, size_t count, int32_t *spare) {
  for (size_t start = 0, end = 0; start < count; start = ++end) {
    bool sorted = true;
    for (int last = 0, next; end < count && (next = combining_class(characters[end])); end++) {
      sorted &= last <= next;
      last = next;
    }
    if (!sorted) sort_marks(characters + start, end - start, spare);
  }
}

// Orders, composes and writes the decomposed characters in `work`.
static pipit_status finish_run(scratch *work, bool composed, scratch *out) {
  size_t count = SCRATCH_COUNT(int32_t, work);
  int32_t *spare = scratch_extend(work, work->size);
  OP_TRY(scratch_status(work));
  int32_t *characters = SCRATCH_ITEMS(int32_t, work);
  order_marks(characters, count, spare);
  if (composed) {
    count = (size_t)utf8proc_normalize_utf32(characters, (ptrdiff_t)count,
                                             UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  }
  for (size_t i = 0; i < count; i++) utf8_add(out, characters[i]);
  scratch_clear(work);
  return PIPIT_OK;
}

pipit_status unicode_normalize(span text, bool compatible, bool composed, scratch *work,
                               scratch *out) {
  utf8proc_option_t options = UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0);
  scratch_clear(work);
  for (size_t at = 0; at < text.size;) {
    // ASCII stays as it is, but the last character of a run may take a mark.
    size_t start = at;
    while (at < text.size && (uint8_t)text.data[at] < 0x80) at++;
    if (at > start && at < text.size) at--;
    if (at == start) {
      int32_t c = utf8_next(text, &at), parts[32];
      if (!unicode_is(c, UNICODE_INERT)) {
        ptrdiff_t count = utf8proc_decompose_char(c, parts, OP_COUNT(parts), options, NULL);
        scratch_add(work, parts, (size_t)count * sizeof *parts);
        continue;
      }
    }
    OP_TRY(finish_run(work, composed, out));
    scratch_add_text(out, span_between(text, start, at));
  }
  return finish_run(work, composed, out);
}
