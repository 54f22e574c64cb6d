#include "tools/audio/window.h"

#include <math.h>

#include "models/log_mel.h"
#include "ops/core/tensor.h"

#define LEAD (MEL_FRAME_LENGTH / 2)
// Four steps of 16-bit sound, which dither stays within.
#define SILENT_SWING (4.5f / 32768)
// Speech rises and falls by far more than this between tenths of a second.
#define SYLLABLE_FRAMES 10
#define STEADY_POWER_RATIO 2

// The recording's sample at the window's first place.
static int64_t first_sample(const audio_window *w) { return w->start * MEL_HOP - LEAD; }

static int64_t padded_length(const audio_window *w) { return OP_MAX(w->read, w->frames * MEL_HOP); }

static void mirror(audio_window *w, int64_t middle, int direction) {
  for (int64_t i = 1; i <= LEAD; i++) {
    int64_t to = middle + direction * i, from = middle - direction * i;
    if (OP_MIN(to, from) >= 0 && OP_MAX(to, from) < w->size) w->samples[to] = w->samples[from];
  }
}

static pipit_status fill(audio_window *w) {
  int64_t first = first_sample(w), filled = OP_MAX(w->read - first, 0);
  size_t got = 0;
  if (!w->ended) {
    OP_TRY(pipit_audio_read(w->audio, w->samples + filled, (size_t)(w->size - filled), &got));
  }
  w->read += (int64_t)got;
  filled += (int64_t)got;
  w->ended = filled < w->size;
  memset(w->samples + filled, 0, (size_t)(w->size - filled) * sizeof *w->samples);
  if (first < 0) mirror(w, -first, -1);
  if (w->ended) mirror(w, padded_length(w) - 1 - first, 1);
  return PIPIT_OK;
}

pipit_status audio_window_start(audio_window *w, pipit_audio *audio) {
  *w = (audio_window){audio, w->samples, w->size, w->frames};
  return fill(w);
}

pipit_status audio_window_advance(audio_window *w, int64_t frames) {
  int64_t dropped = frames * MEL_HOP;
  memmove(w->samples, w->samples + dropped, (size_t)(w->size - dropped) * sizeof *w->samples);
  w->start += frames;
  return audio_window_recorded(w) ? fill(w) : PIPIT_OK;
}

static int64_t frames_before(const audio_window *w, int64_t length) {
  return w->ended ? OP_MIN(OP_MAX(length / MEL_HOP - w->start, 0), w->frames) : w->frames;
}

int64_t audio_window_recorded(const audio_window *w) { return frames_before(w, w->read); }

int64_t audio_window_padded(const audio_window *w) { return frames_before(w, padded_length(w)); }

int64_t audio_window_find_sound(const audio_window *w, int64_t first, int64_t end) {
  const float *from = w->samples + LEAD + first * MEL_HOP;
  for (int64_t i = 0; i < (end - first) * MEL_HOP; i++) {
    if (fabsf(from[i] - from[0]) > SILENT_SWING) return first + i / MEL_HOP;
  }
  return end;
}

// Of the samples' differences, which leave out an offset and most of any rumble.
static double power_of(const float *samples, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) {
    double step = samples[i] - samples[i - 1];
    sum += step * step;
  }
  return sum;
}

bool audio_window_is_steady(const audio_window *w) {
  int64_t end = audio_window_recorded(w);
  double lowest = INFINITY, highest = 0;
  for (int64_t frame = 0; frame + SYLLABLE_FRAMES <= end; frame += SYLLABLE_FRAMES) {
    double power = power_of(w->samples + LEAD + frame * MEL_HOP, SYLLABLE_FRAMES * MEL_HOP);
    lowest = fmin(lowest, power);
    highest = fmax(highest, power);
    if (highest > lowest * STEADY_POWER_RATIO) return false;
  }
  return true;
}
