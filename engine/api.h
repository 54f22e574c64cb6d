// What the libraries share in talking to an application: its option structs, and its log.
#ifndef ENGINE_API_H
#define ENGINE_API_H

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/pipit.h"
#include "ops/core/tensor.h"

// Reads a struct that carries its size. Fields that an older program lacks become zero. Those of a
// newer one must be zero.
static inline pipit_status api_read(const char *name, const void *given, void *known, size_t size) {
  size_t given_size = *(const size_t *)given;
  OP_REQUIRE(given_size > sizeof given_size && given_size <= 4096,
             "set the size field of %s to sizeof(%s)", name, name);
  for (size_t i = size; i < given_size; i++) {
    OP_SUPPORT(!((const char *)given)[i], "%s sets a field that pipit %s lacks; update pipit", name,
               PIPIT_VERSION);
  }
  memcpy(memset(known, 0, size), given, OP_MIN(given_size, size));
  return PIPIT_OK;
}

#define API_READ(type, given, known) api_read(#type, given, known, sizeof(type))

// Goes to the application's log, if it has one.
__attribute__((format(printf, 2, 3))) static inline void api_notice(
    const pipit_runner_options *runner, const char *format, ...) {
  if (!runner->log) return;
  char message[OP_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  runner->log(runner->log_context, message);
}

#endif  // ENGINE_API_H
