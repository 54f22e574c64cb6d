// What one rendering may use, and how it fails.
//
// All its memory is freed at its end, so a failure jumps straight there and no caller checks.
#ifndef TOOLS_TEXT_JINJA_BUDGET_H
#define TOOLS_TEXT_JINJA_BUDGET_H

#include <setjmp.h>
#include <stdbool.h>

#include "ops/core/status.h"

typedef struct jinja {
  jmp_buf on_failure;
  pipit_status status;
  int line;  // of the template, for messages; 0 outside it
  int depth;
  size_t steps_left, bytes_left;
  struct jinja_block *blocks;
} jinja;

_Noreturn void jinja_stop(jinja *j, pipit_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// For what is an error in Jinja too.
#define JINJA_FAIL(j, ...) jinja_stop(j, PIPIT_INVALID, __VA_ARGS__)
// For what pipit leaves out. The arguments name it.
#define JINJA_REFUSE(j, ...) \
  jinja_stop(j, PIPIT_UNSUPPORTED, "pipit does not implement " __VA_ARGS__)

// Raises the limits, so that no conversation is too long for a template that is not at fault.
void jinja_allow_for(jinja *j, size_t input_bytes);
void jinja_spend(jinja *j, size_t steps);
// These two go around each recursion.
void jinja_enter(jinja *j);
static inline void jinja_leave(jinja *j) { j->depth--; }

// Zeroed.
__attribute__((returns_nonnull)) void *jinja_allocate(jinja *j, size_t count, size_t size);
// Gives an array that holds the `count` items, and has room for `more`.
__attribute__((returns_nonnull)) void *jinja_grow(jinja *j, void *items, size_t size, size_t count,
                                                  size_t more, size_t *room);
void jinja_free(jinja *j);

#endif  // TOOLS_TEXT_JINJA_BUDGET_H
