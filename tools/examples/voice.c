// Streams recurrent state: prints Silero VAD's probability of speech for each 32 ms of a recording.
//   voice silero_vad.onnx talk.mp3
#include <pipit_tasks.h>

#include "check.h"

enum { RATE = 16000, CHUNK = 512, CONTEXT = 64 };

int main(int argc, char **argv) {
  require(argc == 3, "usage: voice MODEL RECORDING");
  pipit_model *model;
  pipit_runner *runner;
  pipit_audio *audio;
  check(pipit_model_load(argv[1], &model));
  check(pipit_runner_create(model, NULL, &runner));
  check(pipit_audio_open(argv[2], &audio));
  check(pipit_audio_convert(audio, RATE, 1));

  // Inputs stay bound, and each run reads them anew.
  float window[CONTEXT + CHUNK] = {0}, silence[2][128] = {{0}};
  int64_t rate = RATE;
  pipit_tensor sound = {window, PIPIT_FLOAT32, .rank = 2, .shape = {1, CONTEXT + CHUNK}};
  pipit_tensor state = {silence, PIPIT_FLOAT32, .rank = 3, .shape = {2, 1, 128}}, speech;
  check(pipit_runner_set_input(runner, "input", &sound));
  check(pipit_runner_set_input(runner, "sr", &(pipit_tensor){&rate, PIPIT_INT64, .rank = 0}));

  for (size_t got;;) {
    check(pipit_audio_read(audio, window + CONTEXT, CHUNK, &got));
    if (got == 0) break;
    memset(window + CONTEXT + got, 0, (CHUNK - got) * sizeof(float));
    check(pipit_runner_set_input(runner, "state", &state));
    check(pipit_runner_run(runner));
    check(pipit_runner_get_output(runner, "output", &speech));
    check(pipit_runner_get_output(runner, "stateN", &state));  // the next run's input, uncopied
    printf("%.4f\n", *(const float *)speech.data);
    memcpy(window, window + CHUNK, CONTEXT * sizeof(float));
  }

  pipit_audio_close(audio);
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
  return 0;
}
