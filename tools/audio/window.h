// The stretch of a recording that Whisper hears at once, as it moves through the recording.
//
// It is padded as transformers pads the whole: a recording that is shorter than a window gets
// zeros, and then both ends are mirrored, so that the first and last frames are whole.
#ifndef TOOLS_AUDIO_WINDOW_H
#define TOOLS_AUDIO_WINDOW_H

#include <pipit_tasks.h>
#include <stdbool.h>

typedef struct audio_window {
  pipit_audio *audio;
  float *samples;  // starts half a frame before the middle of the first frame
  int64_t size;    // of `samples`
  int64_t frames;  // that a full window has
  int64_t start;   // the first frame's number in the recording
  int64_t read;    // how many of the recording's samples have been read
  bool ended;
} audio_window;

// Puts a window that has its samples, size and frames at the start of a recording that has not been
// read. The recording must have Whisper's form.
PIPIT_MUST_USE pipit_status audio_window_start(audio_window *window, pipit_audio *audio);
// Moves on by at most a full window.
PIPIT_MUST_USE pipit_status audio_window_advance(audio_window *window, int64_t frames);

// How many of its frames the recording has.
int64_t audio_window_recorded(const audio_window *window);
// How many have features: those, and the zeros after a short recording.
int64_t audio_window_padded(const audio_window *window);

// The first frame from `first` on in which anything can be heard, or else `end`.
int64_t audio_window_find_sound(const audio_window *window, int64_t first, int64_t end);
// Whether it is evenly loud, as hiss and hum are, and speech is not.
bool audio_window_is_steady(const audio_window *window);

#endif  // TOOLS_AUDIO_WINDOW_H
