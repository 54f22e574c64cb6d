// What a file's first bytes say about the sound in it.
#ifndef TOOLS_AUDIO_SIGNATURES_H
#define TOOLS_AUDIO_SIGNATURES_H

#include <stdbool.h>

#include "ops/core/status.h"

#define AUDIO_SIGNATURE_BYTES 64

// Whether the file is a recording or a video, even one that pipit does not read.
bool audio_has_signature(const void *head, size_t size);
// The failure for a file that libsndfile refused for `reason`. It names the file's format, and the
// command that converts it. `path` may be NULL.
PIPIT_MUST_USE pipit_status audio_refuse(const void *head, size_t size, const char *path,
                                         const char *reason);

#endif  // TOOLS_AUDIO_SIGNATURES_H
