// Usage: measure_decoder MODEL stored|int8|int4 cpu|cuda THREADS [IDS]
// For decoder_race.py. It prints the least milliseconds, over a few rounds, for a prompt of 512
// tokens and for each of 128 tokens from the start. Given a file of int32 ids, it prints their
// perplexity instead, and the mean divergence from what the stored weights predict. As in
// llama.cpp, the ids are read in windows of 512, of which the second half counts.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/timing.h"
#include "models/sequence.h"

enum { WINDOW = 512, HALF = WINDOW / 2, STEPS = 128, ROUNDS = 3 };

static _Noreturn void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  _Exit(1);
}

static void check(pipit_status status) {
  if (status != PIPIT_OK) fail(pipit_last_error());
}

static void print_times(sequence *s, int64_t vocabulary) {
  int32_t ids[WINDOW], token;
  for (int i = 0; i < WINDOW; i++) ids[i] = (int32_t)(i * INT64_C(7919) % vocabulary);
  double prompt_ms = INFINITY, token_ms = INFINITY;
  for (int round = 0; round < ROUNDS; round++) {
    sequence_clear(s);
    double start = clock_ms();
    check(sequence_feed(s, ids, WINDOW));
    check(sequence_take(s, &token));
    prompt_ms = fmin(prompt_ms, clock_ms() - start);
    start = clock_ms();
    check(sequence_feed(s, ids, 1));
    for (int i = 1; i <= STEPS; i++) {
      if (i < STEPS) check(sequence_step(s));
      check(sequence_take(s, &token));
    }
    token_ms = fmin(token_ms, (clock_ms() - start) / STEPS);
  }
  printf("{\"prompt_ms\": %.4f, \"token_ms\": %.4f}\n", prompt_ms, token_ms);
}

// Gives the logarithms of the probabilities after each token of the window's second half.
static void predict(sequence *s, const int32_t *ids, int64_t vocabulary, float *rows) {
  sequence_clear(s);
  check(sequence_feed(s, ids, WINDOW));
  check(sequence_logits(s, HALF, rows));
  for (float *row = rows; row < rows + HALF * vocabulary; row += vocabulary) {
    double total = 0, first = row[0];
    for (int64_t i = 0; i < vocabulary; i++) total += exp(row[i] - first);
    float offset = (float)(first + log(total));
    for (int64_t i = 0; i < vocabulary; i++) row[i] -= offset;
  }
}

static void print_quality(sequence *s, sequence *stored, int64_t vocabulary, const char *path) {
  FILE *file = fopen(path, "rbe");
  float *got = malloc((size_t)vocabulary * 2 * HALF * sizeof *got);
  if (!file || !got) fail("cannot read the ids");
  float *exact = got + HALF * vocabulary;
  double surprise = 0, divergence = 0;
  int count = 0;
  for (int32_t ids[WINDOW]; fread(ids, sizeof ids, 1, file) == 1; count += HALF - 1) {
    predict(s, ids, vocabulary, got);
    predict(stored, ids, vocabulary, exact);
    for (int i = 0; i < HALF - 1; i++) surprise -= got[i * vocabulary + ids[HALF + i + 1]];
    for (int64_t i = 0; i < (HALF - 1) * vocabulary; i++)
      divergence += expf(exact[i]) * (exact[i] - got[i]);
  }
  printf("{\"perplexity\": %.4f, \"divergence\": %.6f}\n", exp(surprise / count),
         divergence / count);
  fclose(file);
  free(got);
}

static sequence *open_sequence(char **argv, const decoder_options *options, int64_t *vocabulary) {
  pipit_runner_options runner = {
      sizeof runner, strcmp(argv[3], "cuda") ? PIPIT_DEVICE_CPU : PIPIT_DEVICE_CUDA,
      .precision = PIPIT_PRECISION_FP16, .threads = (int)strtol(argv[4], NULL, 10)};
  decoder model;
  sequence *s;
  check(decoder_load(argv[1], options, &model));
  check(sequence_create(&model, &runner, &s));
  pipit_model_destroy(model.model);
  *vocabulary = model.vocabulary;
  return s;
}

int main(int argc, char **argv) {
  if (argc < 5) fail("too few arguments");
  decoder_options options = {WINDOW, .all_logits = argc > 5};
  int64_t vocabulary;
  sequence *stored = argc > 5 ? open_sequence(argv, &options, &vocabulary) : NULL;
  if (!strcmp(argv[2], "int8")) options.weights = DECODER_INT8;
  if (!strcmp(argv[2], "int4")) options.weights = DECODER_INT4;
  sequence *s = open_sequence(argv, &options, &vocabulary);
  if (stored) print_quality(s, stored, vocabulary, argv[5]);
  if (!stored) print_times(s, vocabulary);
  sequence_destroy(s);
  sequence_destroy(stored);
  return 0;
}
