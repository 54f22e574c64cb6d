// Whisper's three models on one device. On a GPU they share a stream, and only samples, tokens and
// logits pass through the host.
#ifndef TOOLS_AUDIO_NETWORKS_H
#define TOOLS_AUDIO_NETWORKS_H

#include "models/whisper.h"

typedef struct networks {
  pipit_runner *features, *encoder, *decoder;
  const pipit_model *encoder_model;
  int64_t frames;                // of a window
  pipit_tensor samples, logits;  // on the host
} networks;

// Close them also after a failure.
PIPIT_MUST_USE pipit_status networks_open(networks *n, const whisper *models,
                                          const pipit_runner_options *options);
void networks_close(networks *n);

// Computes the features of `samples`, and raises the peak in `limits` to theirs.
PIPIT_MUST_USE pipit_status networks_hear(networks *n, whisper_limits *limits);
// Encodes those features for the decoder.
PIPIT_MUST_USE pipit_status networks_encode(networks *n);
// Appends a token, or goes back to an earlier position, and fills `logits`.
PIPIT_MUST_USE pipit_status networks_step(networks *n, whisper_token token);

#endif  // TOOLS_AUDIO_NETWORKS_H
