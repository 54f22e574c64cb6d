#include "models/status.h"

#include <stdarg.h>
#include <stdio.h>

void models_message_set(const char *format, ...) {
  char message[MODELS_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  (void)!pipit_fail(PIPIT_INVALID, message);
}
