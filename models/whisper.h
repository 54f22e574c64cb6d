// Whisper as three models, which a transcriber runs in turn on each window of a recording.
#ifndef MODELS_WHISPER_H
#define MODELS_WHISPER_H

#include "models/log_mel.h"

// The encoder halves the frames, and a timestamp counts what is left.
enum { WHISPER_FRAMES_A_POSITION = 2 };
// The most tokens of a window, unless max_target_positions says otherwise.
enum { WHISPER_USUAL_CONTEXT = 448 };

typedef struct whisper {
  // From `samples`, which hold every frame whole, to `input_features`. It is a model of its own
  // because its range of 80 dB needs fp32. The input `limits` is a whisper_limits, and the output
  // `peak` is the higher of its peak and the window's.
  pipit_model *features;
  // From those to the keys and values that the decoder attends to. Each output has the name of the
  // decoder's state that takes it.
  pipit_model *encoder;
  // From `token`, a whisper_token, to the `logits` of the next.
  pipit_model *decoder;
} whisper;

typedef struct whisper_limits {
  float frames;  // that the recording has in this window; the features of the rest are 0
  float peak;    // the highest level of the recording; features are kept within 80 dB of it
} whisper_limits;

typedef struct whisper_token {
  int32_t id, position;
} whisper_token;

// Destroy the models also after a failure.
PIPIT_MUST_USE pipit_status whisper_load(const char *folder, const json_t *config,
                                         decoder_weights kind, whisper *models);
void whisper_destroy(whisper *models);

#endif  // MODELS_WHISPER_H
