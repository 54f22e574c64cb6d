// pipit_audio: a source's frames, mixed and resampled a block at a time.
#include "tools/audio/audio.h"

#include <stdlib.h>

#include "ops/core/tensor.h"

#define BLOCK_SAMPLES 4096
#define MOST_CHANNELS 1024
// A header that asks for more is damaged, and a few bytes would become hours of sound.
#define MOST_RATE_RATIO 256

struct pipit_audio {
  audio_source source;
  char *path;
  int channels;  // as they are read
  bool started;
  soxr_t resampler;
  pipit_status status;  // of the resampler's last request for frames
  float stored[BLOCK_SAMPLES], mixed[BLOCK_SAMPLES];
};

const char *audio_name(const pipit_audio *audio) {
  return audio->path ? audio->path : "the recording";
}

static pipit_status name_file(const pipit_audio *audio, pipit_status status) {
  if (status != PIPIT_OK && audio->path && !audio->source.origin.bytes)
    op_message_prefix("%s", audio->path);
  return status;
}

static pipit_status open_source(pipit_audio *audio, audio_origin origin) {
  audio->source.bytes.descriptor = -1;
  if (origin.path && !(audio->path = strdup(origin.path))) return OP_NO_MEMORY();
  origin.path = audio->path;
  OP_TRY(audio_source_open(&audio->source, origin));
  audio->channels = audio->source.info.channels;
  return PIPIT_OK;
}

pipit_status audio_open(audio_origin origin, pipit_audio **audio) {
  OP_REQUIRE(audio, "opening a recording needs a place for it");
  *audio = NULL;
  OP_REQUIRE(origin.path || origin.bytes || origin.samples, "the recording's path or data is NULL");
  pipit_audio *opened = calloc(1, sizeof *opened);
  if (!opened) return OP_NO_MEMORY();
  pipit_status status = name_file(opened, open_source(opened, origin));
  if (status == PIPIT_OK) {
    *audio = opened;
  } else {
    pipit_audio_close(opened);
  }
  return status;
}

pipit_status audio_open_again(const pipit_audio *audio, pipit_audio **again) {
  *again = NULL;
  return audio->source.repeatable ? audio_open(audio->source.origin, again) : PIPIT_OK;
}

pipit_status pipit_audio_open(const char *path, pipit_audio **audio) {
  return audio_open((audio_origin){.path = path}, audio);
}

pipit_status pipit_audio_open_memory(const void *data, size_t size, pipit_audio **audio) {
  return audio_open((audio_origin){.bytes = size ? data : "", .size = size}, audio);
}

static pipit_status check_form(int sample_rate, int channels) {
  OP_REQUIRE(sample_rate > 0, "the sample rate cannot be %d", sample_rate);
  OP_REQUIRE(channels > 0 && channels <= MOST_CHANNELS, "a recording has 1 to %d channels, not %d",
             MOST_CHANNELS, channels);
  return PIPIT_OK;
}

pipit_status pipit_audio_open_samples(const float *samples, size_t frames, int sample_rate,
                                      int channels, pipit_audio **audio) {
  static const float none;
  if (audio) *audio = NULL;
  OP_TRY(check_form(sample_rate, channels));
  return audio_open(
      (audio_origin){NULL, NULL, frames ? samples : &none, frames, sample_rate, channels}, audio);
}

static void drop_resampler(pipit_audio *audio) {
  if (!audio->resampler) return;
  audio_lock();
  audio_soxr.soxr_delete(audio->resampler);
  audio_unlock();
  audio->resampler = NULL;
}

void pipit_audio_close(pipit_audio *audio) {
  if (!audio) return;
  drop_resampler(audio);
  audio_source_close(&audio->source);
  free(audio->path);
  free(audio);
}

const pipit_audio_facts *pipit_audio_info(const pipit_audio *audio) {
  return audio ? &audio->source.info : NULL;
}

static size_t block_frames(const pipit_audio *audio) {
  return BLOCK_SAMPLES / (size_t)OP_MAX(audio->channels, audio->source.info.channels);
}

// Reads at most a block, at the stored rate.
static pipit_status read_mixed(pipit_audio *audio, float *samples, size_t frames, size_t *got) {
  int stored_channels = audio->source.info.channels;
  bool mixes = stored_channels != audio->channels;
  OP_TRY(audio_source_read(&audio->source, mixes ? audio->stored : samples,
                           OP_MIN(frames, block_frames(audio)), got));
  for (size_t frame = 0; mixes && frame < *got; frame++) {
    float sum = 0;
    for (int i = 0; i < stored_channels; i++) sum += audio->stored[frame * stored_channels + i];
    for (int i = 0; i < audio->channels; i++) *samples++ = sum / (float)stored_channels;
  }
  return PIPIT_OK;
}

static size_t feed_resampler(void *context, soxr_in_t *samples, size_t frames) {
  pipit_audio *audio = context;
  size_t got = 0;
  // The resampler may ask again after a failure.
  if (audio->status == PIPIT_OK) audio->status = read_mixed(audio, audio->mixed, frames, &got);
  *samples = audio->status == PIPIT_OK ? audio->mixed : NULL;
  return *samples ? got : 0;
}

static pipit_status start_resampler(pipit_audio *audio, int sample_rate) {
  int stored_rate = audio->source.info.sample_rate;
  OP_REQUIRE(OP_MAX(stored_rate, sample_rate) / OP_MIN(stored_rate, sample_rate) < MOST_RATE_RATIO,
             "the sample rate is %d Hz, which is too far from %d Hz", stored_rate, sample_rate);
  OP_TRY(audio_load_soxr());
  soxr_error_t error = NULL;
  audio_lock();
  audio->resampler = audio_soxr.soxr_create(stored_rate, sample_rate, (unsigned)audio->channels,
                                            &error, NULL, NULL, NULL);
  audio_unlock();
  if (!error) {
    error =
        audio_soxr.soxr_set_input_fn(audio->resampler, feed_resampler, audio, block_frames(audio));
  }
  return error ? OP_FAIL(PIPIT_OUT_OF_MEMORY, "cannot resample: %s", error) : PIPIT_OK;
}

pipit_status pipit_audio_convert(pipit_audio *audio, int sample_rate, int channels) {
  OP_REQUIRE(audio, "the recording is NULL");
  OP_REQUIRE(!audio->started, "%s has been read already; open it again", audio_name(audio));
  OP_TRY(check_form(sample_rate, channels));
  drop_resampler(audio);
  audio->channels = channels;
  if (sample_rate == audio->source.info.sample_rate) return PIPIT_OK;
  return name_file(audio, start_resampler(audio, sample_rate));
}

static pipit_status read_frames(pipit_audio *audio, float *samples, size_t frames, size_t *got) {
  if (audio->resampler) {
    *got = audio_soxr.soxr_output(audio->resampler, samples, frames);
    OP_TRY(audio->status);
    soxr_error_t error = audio_soxr.soxr_error(audio->resampler);
    return error ? OP_FAIL(PIPIT_OUT_OF_MEMORY, "cannot resample: %s", error) : PIPIT_OK;
  }
  for (size_t count = 1; count && *got < frames; *got += count) {
    OP_TRY(read_mixed(audio, samples + *got * audio->channels, frames - *got, &count));
  }
  return PIPIT_OK;
}

pipit_status pipit_audio_read(pipit_audio *audio, float *samples, size_t frames, size_t *got) {
  OP_REQUIRE(audio && got && (samples || !frames),
             "reading needs a recording, and places for the samples and their number");
  *got = 0;
  OP_REQUIRE(audio->status == PIPIT_OK, "%s has failed already", audio_name(audio));
  if (frames == 0) return PIPIT_OK;
  audio->started = true;
  audio->status = name_file(audio, read_frames(audio, samples, frames, got));
  return audio->status;
}
