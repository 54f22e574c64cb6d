// libsndfile and libsoxr, which are opened when they are first needed. Thread-safe.
#ifndef TOOLS_AUDIO_LIBRARIES_H
#define TOOLS_AUDIO_LIBRARIES_H

#include <sndfile.h>
#include <soxr.h>

#include "ops/core/status.h"

// clang-format off
#define AUDIO_SNDFILE_FUNCTIONS(X) \
  X(sf_close) X(sf_error) X(sf_open_fd) X(sf_open_virtual) X(sf_readf_float) X(sf_strerror) \
  X(sf_writef_float)
#define AUDIO_SOXR_FUNCTIONS(X) \
  X(soxr_create) X(soxr_delete) X(soxr_error) X(soxr_output) X(soxr_set_input_fn)
#define AUDIO_POINTER(name) __typeof__(name) *name;  // NOLINT(bugprone-macro-parentheses)

extern struct audio_sndfile { AUDIO_SNDFILE_FUNCTIONS(AUDIO_POINTER) } audio_sndfile;
extern struct audio_soxr { AUDIO_SOXR_FUNCTIONS(AUDIO_POINTER) } audio_soxr;
// clang-format on

// Each fills its struct, or names the package to install.
PIPIT_MUST_USE pipit_status audio_load_sndfile(void);
PIPIT_MUST_USE pipit_status audio_load_soxr(void);

// Neither library may open two things at once: libsndfile keeps one error for all, and libsoxr sets
// global variables.
void audio_lock(void);
void audio_unlock(void);

#endif  // TOOLS_AUDIO_LIBRARIES_H
