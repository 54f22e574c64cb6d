#include "tools/text/tokenizer/span.h"

#include <stdlib.h>

#include "tools/text/tokenizer/unicode.h"

int span_shown_size(span text) {
  return (int)utf8_valid_size((span){text.data, text.size < 200 ? text.size : 200});
}

size_t span_find(span text, size_t start, span part) {
  for (; text.size - start >= part.size; start++) {
    const char *found = memchr(text.data + start, part.data[0], text.size - start);
    if (!found) break;
    start = (size_t)(found - text.data);
    if (span_starts_with(span_from(text, start), part)) return start;
  }
  return text.size;
}

bool scratch_grow(scratch *buffer, size_t more) {
  size_t capacity = buffer->capacity * 2 + more + 64;
  char *data = buffer->failed ? NULL : realloc(buffer->data, capacity);
  if (!data) {
    buffer->failed = true;
    return false;
  }
  buffer->data = data;
  buffer->capacity = capacity;
  return true;
}

void scratch_free(scratch *buffer) {
  free(buffer->data);
  *buffer = (scratch){0};
}

pipit_status scratch_check_growth(const scratch *buffer, size_t limit) {
  OP_REQUIRE(buffer->size <= limit, "the tokenizer makes the text more than 64 times as long");
  return scratch_status(buffer);
}

span_list *span_list_clear(span_list *list) {
  scratch_clear(&list->text);
  scratch_clear(&list->ends);
  return list;
}

pipit_status span_list_status(const span_list *list) {
  OP_TRY(scratch_status(&list->text));
  return scratch_status(&list->ends);
}

void span_list_free(span_list *list) {
  scratch_free(&list->text);
  scratch_free(&list->ends);
}
