// Recordings and transcribers, on the files that whispers.py writes. It needs neither audio
// library.
#include <math.h>
#include <pipit_tasks.h>
#include <stdio.h>
#include <stdlib.h>

#include "models/files.h"
#include "tests/support/support.h"
#include "tools/audio/networks.h"

#define MODEL "tests/audio/seeded"
#define RATE 16000

static models_bytes recording, expected;

static size_t recorded_frames(void) { return recording.size / sizeof(float); }

static pipit_audio *open_recording(void) {
  pipit_audio *audio;
  assert_ok(
      pipit_audio_open_samples((const float *)recording.data, recorded_frames(), RATE, 1, &audio));
  return audio;
}

static pipit_transcriber *open_transcriber(pipit_runner_options runner) {
  runner.size = sizeof runner;
  pipit_transcriber *made;
  assert_ok(pipit_transcriber_create(
      MODEL, &(pipit_transcriber_options){sizeof(pipit_transcriber_options), &runner}, &made));
  return made;
}

// Closes the recording.
static void assert_transcribes(pipit_transcriber *transcriber, pipit_audio *audio) {
  char got[4096] = "", wanted[sizeof got];
  snprintf(wanted, sizeof wanted, "%.*s", (int)expected.size, expected.data);
  assert_ok(pipit_transcriber_start(transcriber, audio, NULL));
  for (const pipit_segment *segment;;) {
    assert_ok(pipit_transcriber_next(transcriber, &segment));
    if (!segment) break;
    size_t used = strlen(got);
    snprintf(got + used, sizeof got - used, "%.2f %.2f%s\n", segment->start, segment->end,
             segment->text.data);
  }
  assert_string_equal(got, wanted);
  const pipit_transcriber_facts *facts = pipit_transcriber_info(transcriber);
  assert_string_equal(facts->language, "de");
  assert_true(facts->seconds == (double)recorded_frames() / RATE);
  pipit_audio_close(audio);
}

static void assert_equals_transformers(pipit_runner_options runner) {
  pipit_transcriber *transcriber = open_transcriber(runner);
  for (int i = 0; i < 2; i++) assert_transcribes(transcriber, open_recording());
  pipit_transcriber_destroy(transcriber);
}

static void the_cpu_equals_transformers(void **state) {
  assert_equals_transformers((pipit_runner_options){.device = PIPIT_DEVICE_CPU, .threads = 2});
}

static void a_gpu_equals_transformers(void **state) {
  require_gpu();
  assert_equals_transformers((pipit_runner_options){.device = PIPIT_DEVICE_CUDA});
}

static void open_networks(networks *n, pipit_device device, pipit_precision precision) {
  json_t *config;
  whisper models;
  assert_ok(models_json_read(MODEL, "config.json", &config));
  assert_ok(whisper_load(MODEL, config, DECODER_AS_STORED, &models));
  pipit_runner_options runner = {sizeof runner, device, .precision = precision};
  assert_ok(networks_open(n, &models, &runner));
  whisper_destroy(&models);
  json_decref(config);
}

// Rounding may change a choice, and then all that follows. So both are given the same tokens.
static void logits_at_fp16_are_near_the_cpus(void **state) {
  require_gpu();
  networks both[2] = {0};
  open_networks(&both[0], PIPIT_DEVICE_CPU, PIPIT_PRECISION_FP32);
  open_networks(&both[1], PIPIT_DEVICE_CUDA, PIPIT_PRECISION_FP16);
  for (int window = 0; window < 3; window++) {
    whisper_limits limits[2];
    for (int i = 0; i < 2; i++) {
      memcpy(both[i].samples.data, recording.data + sizeof(float) * RATE * window,
             pipit_tensor_count(&both[i].samples) * sizeof(float));
      limits[i] = (whisper_limits){(float)(200 - 70 * window), MEL_LEAST_LEVEL};
      assert_ok(networks_hear(&both[i], &limits[i]));
      assert_ok(networks_encode(&both[i]));
    }
    assert_float_equal(limits[0].peak, limits[1].peak, 1e-5);
    for (int32_t place = 0; place < 24; place++) {
      for (int i = 0; i < 2; i++)
        assert_ok(networks_step(&both[i], (whisper_token){7 * place, place}));
      const float *exact = both[0].logits.data, *rounded = both[1].logits.data;
      double error = 0, size = 0;
      for (int64_t i = 0; i < pipit_tensor_count(&both[0].logits); i++) {
        error = hypot(error, rounded[i] - exact[i]);
        size = hypot(size, exact[i]);
      }
      if (!(error < 1e-2 * size)) fail_msg("token %d is off by %g", place, error / size);
    }
  }
  for (int i = 0; i < 2; i++) networks_close(&both[i]);
}

static void channels_are_mixed(void **state) {
  size_t frames = recorded_frames();
  const float *mono = (const float *)recording.data;
  float *stereo = calloc(frames, 2 * sizeof *stereo);
  for (size_t i = 0; i < frames; i++) stereo[2 * i + i % 2] = 2 * mono[i];
  pipit_audio *audio;
  assert_ok(pipit_audio_open_samples(stereo, frames, RATE, 2, &audio));
  pipit_transcriber *transcriber = open_transcriber((pipit_runner_options){0});
  assert_transcribes(transcriber, audio);
  pipit_transcriber_destroy(transcriber);
  free(stereo);
}

static void a_recording_is_read_in_pieces(void **state) {
  float stored[] = {1, 2, 3}, read[6];
  size_t got;
  pipit_audio *audio;
  assert_ok(pipit_audio_open_samples(stored, 3, 8000, 1, &audio));
  assert_ok(pipit_audio_convert(audio, 8000, 2));
  assert_ok(pipit_audio_read(audio, read, 2, &got));
  assert_int_equal(got, 2);
  assert_ok(pipit_audio_read(audio, read + 4, 1, &got));
  assert_memory_equal(read, ((float[]){1, 1, 2, 2, 3, 3}), sizeof read);
  assert_ok(pipit_audio_read(audio, read, 2, &got));
  assert_int_equal(got, 0);
  assert_refused(pipit_audio_convert(audio, 8000, 1), PIPIT_INVALID, "read already");
  pipit_audio_close(audio);
}

static pipit_status stop_once(void *context, double seconds) {
  bool *stopped = context;
  if (*stopped || seconds < 3) return PIPIT_OK;
  *stopped = true;
  return pipit_fail(PIPIT_CANCELLED, "that is enough");
}

static void a_transcriber_works_after_it_was_stopped(void **state) {
  bool stopped = false;
  pipit_transcriber_options options = {sizeof options, .progress = stop_once, &stopped};
  pipit_transcriber *transcriber;
  assert_ok(pipit_transcriber_create(MODEL, &options, &transcriber));
  pipit_audio *audio = open_recording();
  assert_ok(pipit_transcriber_start(transcriber, audio, NULL));
  const pipit_segment *segment;
  pipit_status status;
  int count = 0;
  while ((status = pipit_transcriber_next(transcriber, &segment)) == PIPIT_OK && segment) count++;
  assert_refused(status, PIPIT_CANCELLED, "that is enough");
  assert_in_range(count, 1, 6);
  assert_refused(pipit_transcriber_start(transcriber, audio, NULL), PIPIT_INVALID, "read already");
  pipit_audio_close(audio);
  assert_ok(pipit_transcriber_next(transcriber, &segment));
  assert_null(segment);
  assert_transcribes(transcriber, open_recording());
  pipit_transcriber_destroy(transcriber);
}

static void wrong_use_is_refused(void **state) {
  pipit_audio *audio;
  pipit_transcriber *transcriber;
  const pipit_segment *segment;
  float samples[] = {0, NAN};
  assert_refused(pipit_audio_open(NULL, &audio), PIPIT_INVALID, "NULL");
  assert_refused(pipit_audio_open("no.wav", &audio), PIPIT_IO_ERROR, "no.wav: cannot open");
  assert_refused(pipit_audio_open_memory(NULL, 0, &audio), PIPIT_INVALID, "empty");
  assert_refused(pipit_audio_open_samples(NULL, 1, RATE, 1, &audio), PIPIT_INVALID, "NULL");
  assert_refused(pipit_audio_open_samples(samples, 1, 0, 1, &audio), PIPIT_INVALID, "rate");
  assert_refused(pipit_audio_open_samples(samples, 1, RATE, 0, &audio), PIPIT_INVALID, "channels");
  assert_null(audio);
  assert_refused(pipit_transcriber_create(NULL, NULL, &transcriber), PIPIT_INVALID, "NULL");
  pipit_transcriber_options options = {sizeof options, .weights = 3};
  assert_refused(pipit_transcriber_create(MODEL, &options, &transcriber), PIPIT_INVALID, "weights");
  assert_refused(pipit_transcriber_next(NULL, &segment), PIPIT_INVALID, "a transcriber");

  transcriber = open_transcriber((pipit_runner_options){0});
  assert_ok(pipit_audio_open_samples(samples, 2, RATE, 1, &audio));
  assert_refused(pipit_transcriber_start(transcriber, audio, NULL), PIPIT_INVALID, "is nan");
  pipit_audio_close(audio);
  pipit_transcriber_destroy(transcriber);
}

static int map_files(void **state) {
  return models_file_map("tests/audio/long.f32", &recording) != PIPIT_OK ||
         models_file_map("tests/audio/long.txt", &expected) != PIPIT_OK;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_cpu_equals_transformers),
      cmocka_unit_test(a_gpu_equals_transformers),
      cmocka_unit_test(logits_at_fp16_are_near_the_cpus),
      cmocka_unit_test(channels_are_mixed),
      cmocka_unit_test(a_recording_is_read_in_pieces),
      cmocka_unit_test(a_transcriber_works_after_it_was_stopped),
      cmocka_unit_test(wrong_use_is_refused),
  };
  return cmocka_run_group_tests(tests, map_files, NULL);
}
