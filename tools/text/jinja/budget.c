#include "tools/text/jinja/budget.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DEPTH 200
#define STEPS_PER_INPUT_BYTE 2048
#define BYTES_PER_INPUT_BYTE 512

typedef struct jinja_block {
  struct jinja_block *earlier;
  max_align_t data[];
} jinja_block;

void jinja_stop(jinja *j, pipit_status status, const char *format, ...) {
  char cause[OP_MESSAGE_SIZE / 4];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  j->status = OP_FAIL(status, "%s", cause);
  if (j->line) op_message_prefix("line %d", j->line);
  longjmp(j->on_failure, 1);
}

void jinja_allow_for(jinja *j, size_t input_bytes) {
  j->steps_left += STEPS_PER_INPUT_BYTE * input_bytes;
  j->bytes_left += BYTES_PER_INPUT_BYTE * input_bytes;
}

void jinja_spend(jinja *j, size_t steps) {
  if (steps > j->steps_left) jinja_stop(j, PIPIT_UNSUPPORTED, "the template takes too many steps");
  j->steps_left -= steps;
}

void jinja_enter(jinja *j) {
  jinja_spend(j, 1);
  if (++j->depth > MOST_DEPTH) JINJA_REFUSE(j, "nesting of more than %d levels", MOST_DEPTH);
}

void *jinja_allocate(jinja *j, size_t count, size_t size) {
  if (count > j->bytes_left / size || sizeof(jinja_block) > j->bytes_left - count * size) {
    jinja_stop(j, PIPIT_UNSUPPORTED, "the template takes too much memory");
  }
  size_t bytes = sizeof(jinja_block) + count * size;
  jinja_block *block = calloc(1, bytes);
  if (!block) jinja_stop(j, PIPIT_OUT_OF_MEMORY, "out of host memory");
  j->bytes_left -= bytes;
  block->earlier = j->blocks;
  j->blocks = block;
  return block->data;
}

void *jinja_grow(jinja *j, void *items, size_t size, size_t count, size_t more, size_t *room) {
  if (items && more <= *room - count) return items;
  *room = 2 * count + more;
  void *larger = jinja_allocate(j, *room, size);
  return items ? memcpy(larger, items, count * size) : larger;
}

void jinja_free(jinja *j) {
  while (j->blocks) {
    jinja_block *last = j->blocks;
    j->blocks = last->earlier;
    free(last);
  }
}
