// Usage: tokenize_lines FOLDER LINES
// pipit's side of tokenizer_race.py. Loads a tokenizer, encodes each line of a file once, and
// prints the CPU seconds of both, the number of ids and their sum.
#include <stdio.h>
#include <stdlib.h>

#include "engine/timing.h"
#include "ops/core/status.h"
#include "tools/text/tokenizer/tokenizer.h"

static double cpu_seconds(void) { return clock_ms_on(CLOCK_PROCESS_CPUTIME_ID) / 1e3; }

static pipit_status encode_lines(const tokenizer *t, FILE *lines, size_t *count, size_t *sum) {
  pipit_status status = PIPIT_OK;
  tokenizer_output output = {0};
  char *line = NULL;
  size_t capacity = 0;
  for (ssize_t size; status == PIPIT_OK && (size = getline(&line, &capacity, lines)) > 0;) {
    tokenizer_text text = {line, (size_t)size - (line[size - 1] == '\n')};
    status = tokenizer_encode(t, text, NULL, NULL, &output);
    *count += output.count;
    for (size_t i = 0; i < output.count; i++) *sum += (size_t)output.ids[i];
  }
  free(line);
  tokenizer_output_free(&output);
  return status;
}

static pipit_status measure(const char *folder, FILE *lines) {
  tokenizer *t = NULL;
  size_t count = 0, sum = 0;
  double start = cpu_seconds();
  OP_TRY(tokenizer_load(folder, &t));
  double loaded = cpu_seconds();
  pipit_status status = encode_lines(t, lines, &count, &sum);
  printf("%.6f %.6f %zu %zu\n", loaded - start, cpu_seconds() - loaded, count, sum);
  tokenizer_destroy(t);
  return status;
}

int main(int argc, char **argv) {
  FILE *lines = argc == 3 ? fopen(argv[2], "r") : NULL;
  if (!lines) {
    fputs("usage: tokenize_lines FOLDER LINES\n", stderr);
    return 2;
  }
  pipit_status status = measure(argv[1], lines);
  fclose(lines);
  if (status != PIPIT_OK) fprintf(stderr, "%s\n", pipit_last_error());
  return status != PIPIT_OK;
}
