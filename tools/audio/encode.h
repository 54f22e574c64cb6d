// Writing recordings.
#ifndef TOOLS_AUDIO_ENCODE_H
#define TOOLS_AUDIO_ENCODE_H

#include "ops/core/status.h"

typedef struct audio_clip {
  const float *samples;  // from -1 to 1, a frame after the other
  size_t frames;
  int sample_rate, channels;
} audio_clip;

// libsndfile's format for an extension such as ".wav". Fails too if that library is missing.
PIPIT_MUST_USE pipit_status audio_format_of(const char *extension, int *format);
// Writes to an empty file, which stays open.
PIPIT_MUST_USE pipit_status audio_encode(audio_clip clip, int format, int descriptor);

#endif  // TOOLS_AUDIO_ENCODE_H
