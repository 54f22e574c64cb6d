// Usage: transcribe_samples MODEL SAMPLES cpu|cuda fp32|fp16|int8 THREADS
// pipit's side of speech_race.py. SAMPLES holds float32 at 16 kHz. For each line of standard input
// it transcribes them as English, and prints the wall clock's seconds, the CPU's, the number of
// tokens and the text.
#include <pipit_tasks.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/timing.h"
#include "models/files.h"
#include "ops/core/status.h"

static double seconds_on(clockid_t clock) { return clock_ms_on(clock) / 1e3; }

static pipit_status transcribe(pipit_transcriber *transcriber, pipit_audio *audio, FILE *text) {
  pipit_transcribe_options options = {sizeof options, "en"};
  OP_TRY(pipit_transcriber_start(transcriber, audio, &options));
  for (const pipit_segment *segment;;) {
    OP_TRY(pipit_transcriber_next(transcriber, &segment));
    if (!segment) return PIPIT_OK;
    for (const char *at = segment->text.data; *at; at++) fputc(*at == '\n' ? ' ' : *at, text);
  }
}

static pipit_status measure(pipit_transcriber *transcriber, models_bytes samples) {
  char *text = NULL;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  if (!stream) return OP_NO_MEMORY();
  double start = seconds_on(CLOCK_MONOTONIC), cpu_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  pipit_audio *audio;
  pipit_status status = pipit_audio_open_samples((const float *)samples.data,
                                                 samples.size / sizeof(float), 16000, 1, &audio);
  if (status == PIPIT_OK) status = transcribe(transcriber, audio, stream);
  pipit_audio_close(audio);
  fclose(stream);
  if (status == PIPIT_OK) {
    printf("%.6f %.6f %zu %s\n", seconds_on(CLOCK_MONOTONIC) - start,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_start,
           pipit_transcriber_info(transcriber)->tokens, text);
    fflush(stdout);
  }
  free(text);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 6) {
    fputs("usage: transcribe_samples MODEL SAMPLES cpu|cuda fp32|fp16|int8 THREADS\n", stderr);
    return 2;
  }
  pipit_runner_options runner = {sizeof runner, .threads = (int)strtol(argv[5], NULL, 10)};
  runner.device = strcmp(argv[3], "cpu") ? PIPIT_DEVICE_CUDA : PIPIT_DEVICE_CPU;
  runner.precision = strcmp(argv[4], "fp16") ? PIPIT_PRECISION_FP32 : PIPIT_PRECISION_FP16;
  pipit_transcriber_options options = {sizeof options, &runner};
  if (!strcmp(argv[4], "int8")) options.weights = PIPIT_WEIGHTS_INT8;
  pipit_transcriber *transcriber = NULL;
  models_bytes samples;
  pipit_status status = models_file_map(argv[2], &samples);
  if (status == PIPIT_OK) status = pipit_transcriber_create(argv[1], &options, &transcriber);
  for (int next; status == PIPIT_OK && (next = getchar()) != EOF;) {
    if (next == '\n') status = measure(transcriber, samples);
  }
  if (status != PIPIT_OK) fprintf(stderr, "%s\n", pipit_last_error());
  pipit_transcriber_destroy(transcriber);
  return status != PIPIT_OK;
}
