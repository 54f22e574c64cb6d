#include "tools/cli/print.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// As ASCII, because a terminal obeys some characters that JSON lets through.
#define JSON_FORM (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool results_as_json, bar_drawn, has_rows;
static size_t rows_printed;
static json_t *notices_given;

void *must_have(void *memory) {
  if (memory) return memory;
  fputs("pipit: error: out of host memory\n", stderr);
  _exit(1);
}

static void *allocate_json(size_t size) { return must_have(malloc(size)); }

void print_start(bool json) {
  results_as_json = json;
  json_set_alloc_funcs(allocate_json, free);
  setvbuf(stdout, NULL, _IOLBF, 0);  // keeps results and notices in order in a log
}

static char *format_list(const char *format, va_list arguments) {
  char *text;
  return must_have(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

#define FORMAT_ARGUMENTS(text, format)     \
  va_list arguments;                       \
  va_start(arguments, format);             \
  (text) = format_list(format, arguments); \
  va_end(arguments)

char *format_text(const char *format, ...) {
  char *text;
  FORMAT_ARGUMENTS(text, format);
  return text;
}

// The bytes in the UTF-8 character that starts at `text`, or 0 if it is broken.
static int read_character(const unsigned char *text, uint32_t *code) {
  static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
  int length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
  *code = length == 1 ? *text : *text & (0xff >> length);
  for (int i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    *code = *code << 6 | (text[i] & 0x3f);
  }
  bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
  return *code < lowest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

// Control characters, and those that break a line or reverse the text after them.
static bool steers_terminal(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

static char *escape(const char *text, size_t size, bool for_terminal) {
  char *escaped = must_have(malloc(4 * size + 1)), *to = escaped;
  for (const unsigned char *at = (const unsigned char *)text, *end = at + size; at < end;) {
    uint32_t code;
    int length = read_character(at, &code);
    if (length && !(for_terminal && steers_terminal(code))) {
      to = mempcpy(to, at, length);
      at += length;
    } else {
      to += sprintf(to, "\\x%02x", *at++);
    }
  }
  *to = '\0';
  return escaped;
}

char *text_for_terminal(const char *text, size_t length) { return escape(text, length, true); }

static void erase_bar(void) {
  if (bar_drawn) fputs("\r\033[K", stderr);
  bar_drawn = false;
}

// Frees `text`.
static void print_line(FILE *stream, const char *prefix, char *text, bool once) {
  char *escaped = escape(text, strlen(text), true);
  pthread_mutex_lock(&lock);
  if (!once || !json_object_get(notices_given, escaped)) {
    erase_bar();
    fprintf(stream, "%s%s\n", prefix, escaped);
  }
  if (once && !notices_given) notices_given = json_object();
  if (once) json_object_set_new(notices_given, escaped, json_true());
  pthread_mutex_unlock(&lock);
  free(escaped);
  free(text);
}

void say(const char *format, ...) {
  if (results_as_json) return;
  char *text;
  FORMAT_ARGUMENTS(text, format);
  print_line(stdout, "", text, false);
}

void notice(const char *format, ...) {
  char *text;
  FORMAT_ARGUMENTS(text, format);
  print_line(stderr, "pipit: ", text, true);
}

void complain(const char *format, ...) {
  char *text;
  FORMAT_ARGUMENTS(text, format);
  print_line(stderr, "pipit: error: ", text, false);
}

void print_progress(size_t done, size_t total) {
  static const char full[] = "##############################";
  if (!isatty(STDERR_FILENO)) return;
  pthread_mutex_lock(&lock);
  if (done < total) {
    int width = (int)strlen(full);
    fprintf(stderr, "\r[%-*.*s] %zu/%zu", width, (int)(done * width / total), full, done, total);
    bar_drawn = true;
  } else {
    erase_bar();
  }
  pthread_mutex_unlock(&lock);
}

void print_rows_start(const char *key) {
  static char buffer[1 << 16];
  if (!isatty(STDOUT_FILENO)) setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  has_rows = true;
  if (results_as_json) printf("{\n  \"%s\": [", key);
}

void print_row_start(void) {
  if (bar_drawn && isatty(STDOUT_FILENO)) print_progress(0, 0);
  if (results_as_json) fputs(rows_printed++ ? ",\n    " : "\n    ", stdout);
}

void print_json_row(json_t *item) {
  print_row_start();
  json_dumpf(item, stdout, JSON_FORM);
  json_decref(item);
}

pipit_status print_flush(void) {
  if (fflush(stdout) == 0 && !ferror(stdout)) return PIPIT_OK;
  return OP_FAIL(PIPIT_IO_ERROR, "cannot write the results to standard output");
}

void print_report(const json_t *report) {
  if (has_rows) fputs(json_object_size(report) ? "\n  ]," : "\n  ]\n", stdout);
  json_dumpf(report, stdout, JSON_INDENT(2) | JSON_FORM | (has_rows ? JSON_EMBED : 0));
  puts(has_rows ? "}" : "");
}

json_t *json_text(const char *text) {
  if (!text) return json_null();
  char *escaped = escape(text, strlen(text), false);
  json_t *string = json_string(escaped);
  free(escaped);
  return string;
}

json_t *json_double(double value) {
  if (isfinite(value)) return json_real(value);
  return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

json_t *json_shape(const pipit_tensor *tensor) {
  json_t *shape = json_array();
  for (int axis = 0; axis < tensor->rank; axis++) {
    json_array_append_new(shape, json_integer(tensor->shape[axis]));
  }
  return shape;
}

op_text bytes_text(size_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024 && unit + 1 < OP_COUNT(units); unit++) amount /= 1024;
  op_text result;
  snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, amount, units[unit]);
  return result;
}

// Levenshtein's distance between the words' first 64 letters, whatever their case.
static size_t edit_distance(const char *a, const char *b) {
  enum { LETTERS = 64 };
  size_t row[LETTERS + 1], length = strnlen(b, LETTERS);
  for (size_t j = 0; j <= length; j++) row[j] = j;
  for (size_t i = 0; i < LETTERS && a[i]; i++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      size_t replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j - 1]));
      diagonal = row[j];
      row[j] = OP_MIN(replaced, OP_MIN(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

void nearest_offer(nearest *best, const char *word) {
  bool shortened = strlen(best->typed) > 2 && !strncasecmp(word, best->typed, strlen(best->typed));
  size_t distance = shortened ? 1 : edit_distance(best->typed, word);
  if (!best->word || distance < best->distance) *best = (nearest){best->typed, word, distance};
}
