// Failing with a message, through pipit's public API.
#ifndef MODELS_STATUS_H
#define MODELS_STATUS_H

#include "engine/pipit.h"

#define MODELS_MESSAGE_SIZE 4096
#define MODELS_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Sets pipit_last_error(), which may be one of the arguments.
void models_message_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A macro, so that analysers see the value.
#define MODELS_FAIL(status, ...) (models_message_set(__VA_ARGS__), (status))
#define MODELS_NO_MEMORY() MODELS_FAIL(PIPIT_OUT_OF_MEMORY, "out of host memory")

#define MODELS_TRY(call)                   \
  do {                                     \
    pipit_status tried_ = (call);          \
    if (tried_ != PIPIT_OK) return tried_; \
  } while (0)

#define MODELS_REQUIRE(condition, ...)                                \
  do {                                                                \
    if (!(condition)) return MODELS_FAIL(PIPIT_INVALID, __VA_ARGS__); \
  } while (0)

// Yields `status`. The message of a failure becomes "place: cause".
static inline pipit_status models_status_in(const char *place, pipit_status status) {
  return status == PIPIT_OK ? status : MODELS_FAIL(status, "%s: %s", place, pipit_last_error());
}

#endif  // MODELS_STATUS_H
