// What a library needs in order to be packed apart from libpipit.
#include <stdarg.h>
#include <stdio.h>

#include "engine/pipit.h"
#include "ops/core/status.h"

// Debian's libjansson.a refers to stdin in a way that no shared library may. It only does so to
// name a stream in a message, in a function that pipit does not call.
FILE *__wrap_stdin;

// These two replace ops/core/status.c. Failures thus go to libpipit's pipit_last_error(), and not
// to a copy that no application can read.
void op_message_set(const char *format, ...) {
  char text[OP_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  (void)!pipit_fail(PIPIT_INVALID, text);
}

void op_message_prefix(const char *format, ...) {
  char context[OP_MESSAGE_SIZE / 4];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);
  op_message_set("%s: %s", context, pipit_last_error());
}
