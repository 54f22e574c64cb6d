// A recording's frames as they are stored: in a file, in a file's bytes, or as samples.
#ifndef TOOLS_AUDIO_SOURCE_H
#define TOOLS_AUDIO_SOURCE_H

#include <pipit_tasks.h>
#include <stdbool.h>

#include "tools/audio/bytes.h"
#include "tools/audio/libraries.h"

// One of `path`, `bytes` and `samples` is set. `size` counts bytes, or frames of samples.
typedef struct audio_origin {
  const char *path;  // with `bytes`, only for messages
  const char *bytes;
  const float *samples;
  size_t size;
  int sample_rate, channels;  // of the samples
} audio_origin;

// It must not move while it is open.
typedef struct audio_source {
  audio_origin origin;
  pipit_audio_facts info;
  bool repeatable, ended;  // a pipe cannot be opened again
  SNDFILE *file;
  SF_INFO stated;  // its frames are 0 if the file does not say
  audio_bytes bytes;
  size_t frames_read;
  char damage[256];
} audio_source;

// Close it also after a failure.
PIPIT_MUST_USE pipit_status audio_source_open(audio_source *source, audio_origin origin);
void audio_source_close(audio_source *source);
// Gives no frames only at the end. Damage after the first frame is an end, which `info` explains.
PIPIT_MUST_USE pipit_status audio_source_read(audio_source *source, float *samples, size_t frames,
                                              size_t *got);

#endif  // TOOLS_AUDIO_SOURCE_H
