// All that the program prints. Names from models and files pass through here, and stay text.
#ifndef TOOLS_CLI_PRINT_H
#define TOOLS_CLI_PRINT_H

#include <jansson.h>
#include <stdbool.h>

#include "ops/core/tensor.h"

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

// With `json`, say() prints nothing.
void print_start(bool json);
// Each prints one line, with control characters and broken UTF-8 escaped. Thread-safe.
PRINTF_LIKE void say(const char *format, ...);       // a result, on standard output
PRINTF_LIKE void notice(const char *format, ...);    // on standard error, and never twice
PRINTF_LIKE void complain(const char *format, ...);  // an error, on standard error
// Draws a bar on standard error if that is a terminal, and removes it when all is done.
void print_progress(size_t done, size_t total);

// For results that may be too many to hold: they are printed as they come, in large writes. With
// --json they are the items of the report's list `key`.
void print_rows_start(const char *key);
// Call it before writing each item, or each line, straight to standard output.
void print_row_start(void);
void print_json_row(json_t *item);  // releases it
PIPIT_MUST_USE pipit_status print_flush(void);
// Prints the JSON document, or its rest if it began with rows.
void print_report(const json_t *report);

// The bytes, NUL included, as say() would print them. A NUL follows them. The caller frees the
// result.
char *text_for_terminal(const char *text, size_t length);

// A JSON string of any bytes; null for NULL.
json_t *json_text(const char *text);
// JSON has no NaN or infinity: they become the strings "NaN", "Infinity" and "-Infinity".
json_t *json_double(double value);
json_t *json_shape(const pipit_tensor *tensor);

// For small allocations, without which the program cannot go on: ends it if `memory` is NULL.
__attribute__((returns_nonnull)) void *must_have(void *memory);
// The caller frees the result.
PRINTF_LIKE char *format_text(const char *format, ...);

// Such as "1.5 MiB".
op_text bytes_text(size_t bytes);
static inline const char *plural(size_t count) { return count == 1 ? "" : "s"; }

// The likeliest meaning of a mistyped word. Start from {typed}, and offer each valid word.
typedef struct nearest {
  const char *typed, *word;
  size_t distance;
} nearest;
void nearest_offer(nearest *best, const char *word);

#endif  // TOOLS_CLI_PRINT_H
