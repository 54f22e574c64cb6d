// Usage: measure_decoder MODEL stored|int8|int4 cpu|cuda THREADS [IDS]
// For decoder_race.py. It prints the least milliseconds for a prompt of 512 tokens and for each of
// 128 tokens from the start, over a few rounds. Given a file of int32 ids, it prints their
// perplexity instead, as llama.cpp measures it: in windows of 512 tokens, of which the second half
// counts.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "models/sequence.h"

enum { WINDOW = 512, STEPS = 128, ROUNDS = 3 };

static void check(pipit_status status) {
  if (status == PIPIT_OK) return;
  fprintf(stderr, "%s\n", pipit_last_error());
  _Exit(1);
}

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static void print_times(sequence *s, int64_t vocabulary) {
  int32_t ids[WINDOW], token;
  for (int i = 0; i < WINDOW; i++) ids[i] = (int32_t)(i * INT64_C(7919) % vocabulary);
  double prompt_ms = INFINITY, token_ms = INFINITY;
  for (int round = 0; round < ROUNDS; round++) {
    sequence_clear(s);
    double start = now_ms();
    check(sequence_feed(s, ids, WINDOW));
    check(sequence_take(s, &token));
    prompt_ms = fmin(prompt_ms, now_ms() - start);
    start = now_ms();
    check(sequence_feed(s, ids, 1));
    for (int i = 1; i <= STEPS; i++) {
      if (i < STEPS) check(sequence_step(s));
      check(sequence_take(s, &token));
    }
    token_ms = fmin(token_ms, (now_ms() - start) / STEPS);
  }
  printf("{\"prompt_ms\": %.4f, \"token_ms\": %.4f}\n", prompt_ms, token_ms);
}

static double surprise(const float *logits, int64_t vocabulary, int32_t token) {
  double total = 0;
  for (int64_t i = 0; i < vocabulary; i++) total += exp((double)logits[i] - logits[token]);
  return log(total);
}

static void print_perplexity(sequence *s, int64_t vocabulary, const char *path) {
  enum { HALF = WINDOW / 2 };
  FILE *file = fopen(path, "rbe");
  float *logits = malloc((size_t)vocabulary * HALF * sizeof *logits);
  if (!file || !logits) check(pipit_fail(PIPIT_IO_ERROR, "cannot read the ids"));
  double sum = 0, count = 0;
  for (int32_t ids[WINDOW]; fread(ids, sizeof ids, 1, file) == 1; count += HALF - 1) {
    sequence_clear(s);
    check(sequence_feed(s, ids, WINDOW));
    check(sequence_logits(s, HALF, logits));
    for (int i = 0; i < HALF - 1; i++)
      sum += surprise(logits + i * vocabulary, vocabulary, ids[HALF + i + 1]);
  }
  printf("{\"perplexity\": %.4f}\n", exp(sum / count));
  fclose(file);
  free(logits);
}

int main(int argc, char **argv) {
  if (argc < 5) check(pipit_fail(PIPIT_INVALID, "too few arguments"));
  decoder_options options = {WINDOW, .all_logits = argc > 5};
  if (!strcmp(argv[2], "int8")) options.weights = DECODER_INT8;
  if (!strcmp(argv[2], "int4")) options.weights = DECODER_INT4;
  pipit_runner_options runner = {
      sizeof runner, strcmp(argv[3], "cuda") ? PIPIT_DEVICE_CPU : PIPIT_DEVICE_CUDA,
      .precision = PIPIT_PRECISION_FP16, .threads = (int)strtol(argv[4], NULL, 10)};
  decoder model;
  sequence *s;
  check(decoder_load(argv[1], &options, &model));
  check(sequence_create(&model, &runner, &s));
  if (argc > 5) print_perplexity(s, model.vocabulary, argv[5]);
  if (argc == 5) print_times(s, model.vocabulary);
  sequence_destroy(s);
  pipit_model_destroy(model.model);
  return 0;
}
