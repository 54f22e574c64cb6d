// Usage: driver MODEL WORD...
// Drives a sequence of models/sequence.h, and prints a line of JSON for each word that has a
// result. The settings come first: cuda, fp16, reference, int8, int4, all, context=N and threads=N.
// Then:
//   feed=ID,...   step   take   steps=N (steps and takes in turn)   logits=ROWS   clear
//   sample=TEMPERATURE,TOP_K,TOP_P,PENALTY,SEED   memory (the pools' bytes in use)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models/sequence.h"

#define MOST_NUMBERS 8192

static void check(pipit_status status) {
  if (status == PIPIT_OK) return;
  fprintf(stderr, "%s\n", pipit_last_error());
  _Exit(1);
}

static double numbers[MOST_NUMBERS];
static int number_count;

// Also reads the word's numbers.
static bool is(const char *word, const char *name) {
  size_t length = strcspn(word, "=");
  if (length != strlen(name) || strncmp(word, name, length)) return false;
  number_count = 0;
  for (char *at = (char *)word + length; at[0] && at[1] && number_count < MOST_NUMBERS;) {
    numbers[number_count++] = strtod(at + 1, &at);
  }
  return true;
}

static bool read_setting(const char *word, decoder_options *model, pipit_runner_options *runner) {
  if (is(word, "cuda")) {
    runner->device = PIPIT_DEVICE_CUDA;
  } else if (is(word, "fp16")) {
    runner->precision = PIPIT_PRECISION_FP16;
  } else if (is(word, "reference")) {
    runner->kernels = PIPIT_KERNELS_REFERENCE;
  } else if (is(word, "threads")) {
    runner->threads = (int)numbers[0];
  } else if (is(word, "int8") || is(word, "int4")) {
    model->weights = is(word, "int8") ? DECODER_INT8 : DECODER_INT4;
  } else if (is(word, "context")) {
    model->context = (int64_t)numbers[0];
  } else if (is(word, "all")) {
    model->all_logits = true;
  } else {
    return false;
  }
  return true;
}

static void print_steps(sequence *s, int count) {
  for (int i = 0; i <= count; i++) {
    int32_t token = 0;
    bool more = i < count && sequence_can_step(s);
    if (more) check(sequence_step(s));
    check(sequence_take(s, &token));
    printf("%s%d", i ? "," : "[", token);
    if (!more) break;
  }
  puts("]");
}

static void print_logits(sequence *s, int64_t rows, int64_t vocabulary) {
  float *logits = calloc((size_t)(rows * vocabulary), sizeof *logits);
  check(sequence_logits(s, rows, logits));
  for (int64_t i = 0; i < rows * vocabulary; i++) printf("%s%.9g", i ? "," : "[", logits[i]);
  puts("]");
  free(logits);
}

static void print_memory(const sequence *s) {
  int device = pipit_runner_device_index(sequence_runner(s));
  pipit_pool_stats stats = {sizeof stats};
  check(pipit_pool_get_stats(device < 0 ? PIPIT_HOST : PIPIT_DEVICE, device < 0 ? 0 : device,
                             &stats));
  printf("%zu\n", stats.used_bytes);
}

static void obey(sequence *s, const decoder *model, const char *word) {
  if (is(word, "feed")) {
    int32_t ids[MOST_NUMBERS];
    for (int i = 0; i < number_count; i++) ids[i] = (int32_t)numbers[i];
    check(sequence_feed(s, ids, number_count));
  } else if (is(word, "sample")) {
    check(sequence_set_sampling(s, &(sequence_sampling){numbers[0], numbers[1], numbers[2],
                                                        numbers[3], (uint64_t)numbers[4]}));
  } else if (is(word, "step")) {
    check(sequence_step(s));
  } else if (is(word, "take") || is(word, "steps")) {
    print_steps(s, number_count ? (int)numbers[0] : 0);
  } else if (is(word, "logits")) {
    print_logits(s, (int64_t)numbers[0], model->vocabulary);
  } else if (is(word, "clear")) {
    sequence_clear(s);
  } else if (is(word, "memory")) {
    print_memory(s);
  } else {
    check(pipit_fail(PIPIT_INVALID, "unknown word"));
  }
}

int main(int argc, char **argv) {
  decoder_options options = {0};
  pipit_runner_options runner = {sizeof runner, PIPIT_DEVICE_CPU};
  int next = 2;
  while (next < argc && read_setting(argv[next], &options, &runner)) next++;
  decoder model;
  sequence *s;
  check(decoder_load(argv[1], &options, &model));
  check(sequence_create(&model, &runner, &s));
  pipit_model_destroy(model.model);
  for (; next < argc; next++) obey(s, &model, argv[next]);
  sequence_destroy(s);
  return 0;
}
