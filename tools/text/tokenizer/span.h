// Borrowed text, and the growing buffers that it is written to.
#ifndef TOOLS_TEXT_TOKENIZER_SPAN_H
#define TOOLS_TEXT_TOKENIZER_SPAN_H

#include <string.h>

#include "ops/core/status.h"
#include "tools/text/tokenizer/tokenizer.h"

typedef tokenizer_text span;

#define SPAN(literal) ((span){literal, sizeof(literal) - 1})
// The arguments for a message's "%.*s": up to 200 bytes, of whole characters.
#define SPAN_SHOWN(text) span_shown_size(text), (text).data
int span_shown_size(span text);

static inline span span_between(span text, size_t start, size_t end) {
  return (span){text.data + start, end - start};
}

static inline span span_from(span text, size_t start) {
  return span_between(text, start, text.size);
}

static inline bool span_starts_with(span text, span prefix) {
  return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool span_is(span text, const char *string) {
  return text.size == strlen(string) && memcmp(text.data, string, text.size) == 0;
}

// Where `part`, which is not empty, first occurs from `start` on; text.size if it does not.
size_t span_find(span text, size_t start, span part);

// Starts as {0}. A write for which there is no memory is dropped, and scratch_status() reports it,
// so a loop of writes needs only one check.
typedef struct scratch {
  char *data;
  size_t size, capacity;
  bool failed;
} scratch;

// The buffer as an array.
#define SCRATCH_ITEMS(type, buffer) ((type *)(void *)(buffer)->data)
#define SCRATCH_COUNT(type, buffer) ((buffer)->size / sizeof(type))

bool scratch_grow(scratch *buffer, size_t more);
void scratch_free(scratch *buffer);

// Adds `size` uninitialised bytes. NULL if there is no memory.
static inline void *scratch_extend(scratch *buffer, size_t size) {
  if (buffer->capacity - buffer->size <= size && !scratch_grow(buffer, size)) return NULL;
  buffer->size += size;
  return buffer->data + buffer->size - size;
}

static inline void scratch_add(scratch *buffer, const void *data, size_t size) {
  void *room = scratch_extend(buffer, size);
  if (room && size) memcpy(room, data, size);
}

static inline void scratch_add_text(scratch *buffer, span text) {
  scratch_add(buffer, text.data, text.size);
}

static inline void scratch_add_int(scratch *buffer, int32_t value) {
  scratch_add(buffer, &value, sizeof value);
}

static inline scratch *scratch_clear(scratch *buffer) {
  buffer->size = 0;
  buffer->failed = false;
  return buffer;
}

static inline span scratch_text(const scratch *buffer) {
  return (span){buffer->data ? buffer->data : "", buffer->size};
}

static inline pipit_status scratch_status(const scratch *buffer) {
  return buffer->failed ? OP_NO_MEMORY() : PIPIT_OK;
}

// A list of texts, stored end to end.
typedef struct span_list {
  scratch text, ends;
} span_list;

static inline size_t span_list_count(const span_list *list) {
  return SCRATCH_COUNT(size_t, &list->ends);
}

// Makes an item of what was added to list->text since the last one.
static inline void span_list_end_item(span_list *list) {
  scratch_add(&list->ends, &list->text.size, sizeof(size_t));
}

static inline span span_list_item(const span_list *list, size_t index) {
  const size_t *ends = SCRATCH_ITEMS(size_t, &list->ends);
  return span_between(scratch_text(&list->text), index ? ends[index - 1] : 0, ends[index]);
}

span_list *span_list_clear(span_list *list);
pipit_status span_list_status(const span_list *list);
void span_list_free(span_list *list);

// A stretch of a text on its way to the model.
typedef struct piece {
  span text;
  bool first;  // it begins with the text's first character, which Metaspace may ask
} piece;

// The most that normalizing or decoding may make of `size` bytes. A few replacements in a row
// could otherwise fill any memory.
static inline size_t span_growth_limit(size_t size) { return 64 * size + 65536; }
pipit_status scratch_check_growth(const scratch *buffer, size_t limit);

#endif  // TOOLS_TEXT_TOKENIZER_SPAN_H
