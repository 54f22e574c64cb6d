#include "tools/audio/source.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ops/core/tensor.h"
#include "tools/audio/signatures.h"

// Far above any scale in use, and low enough that a spectrum's power is finite.
#define LARGEST_SAMPLE 1e12f

// ---- A file's bytes, as libsndfile reads them

static sf_count_t bytes_length(void *context) {
  return (sf_count_t)((audio_source *)context)->origin.size;
}

static sf_count_t bytes_tell(void *context) {
  return (sf_count_t)((audio_source *)context)->byte_place;
}

static sf_count_t bytes_seek(sf_count_t offset, int whence, void *context) {
  sf_count_t place = whence == SEEK_SET   ? 0
                     : whence == SEEK_CUR ? bytes_tell(context)
                                          : bytes_length(context);
  if (__builtin_add_overflow(place, offset, &place) || place < 0) return -1;
  ((audio_source *)context)->byte_place = (size_t)place;
  return place;
}

static sf_count_t bytes_read(void *to, sf_count_t count, void *context) {
  audio_source *source = context;
  count = OP_MIN(count, bytes_length(source) - bytes_tell(source));
  if (count <= 0) return 0;
  memcpy(to, source->origin.bytes + source->byte_place, (size_t)count);
  source->byte_place += (size_t)count;
  return count;
}

// ---- Opening

static pipit_status inspect_path(audio_source *source) {
  const char *path = source->origin.path;
  struct stat about;
  if (!strcmp(path, "-")) return PIPIT_OK;
  if (stat(path, &about) != 0 || access(path, R_OK) != 0) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot open the file: %m");
  }
  OP_REQUIRE(!S_ISDIR(about.st_mode), "this is a folder, not a recording");
  source->repeatable = S_ISREG(about.st_mode);
  OP_REQUIRE(about.st_size || !source->repeatable, "the file is empty");
  return PIPIT_OK;
}

static pipit_status refuse(const audio_source *source, const char *reason) {
  const audio_origin *from = &source->origin;
  if (from->bytes) return audio_refuse(from->bytes, from->size, from->path, reason);
  OP_REQUIRE(source->repeatable, "cannot read a recording from this stream; send it as WAV (%s)",
             reason);
  char head[AUDIO_SIGNATURE_BYTES];
  FILE *file = fopen(from->path, "re");
  size_t size = file ? fread(head, 1, sizeof head, file) : 0;
  if (file) fclose(file);
  return audio_refuse(head, size, from->path, reason);
}

static pipit_status open_file(audio_source *source) {
  const audio_origin *from = &source->origin;
  if (!from->bytes) OP_TRY(inspect_path(source));
  OP_REQUIRE(!from->bytes || from->size, "the file is empty");
  OP_TRY(audio_load_sndfile());
  SF_INFO about = {0};
  SF_VIRTUAL_IO memory = {bytes_length, bytes_seek, bytes_read, NULL, bytes_tell};
  audio_lock();
  source->file = from->bytes ? audio_sndfile.sf_open_virtual(&memory, SFM_READ, &about, source)
                             : audio_sndfile.sf_open(from->path, SFM_READ, &about);
  pipit_status status = source->file ? PIPIT_OK : refuse(source, audio_sndfile.sf_strerror(NULL));
  audio_unlock();
  OP_TRY(status);
  bool has_length = source->repeatable && about.frames < SF_COUNT_MAX;
  source->info = (pipit_audio_facts){about.samplerate, about.channels,
                                     has_length ? (double)about.frames / about.samplerate : 0};
  return PIPIT_OK;
}

pipit_status audio_source_open(audio_source *source, audio_origin origin) {
  *source = (audio_source){origin, .repeatable = origin.bytes || origin.samples};
  if (!origin.samples) return open_file(source);
  source->info = (pipit_audio_facts){origin.sample_rate, origin.channels,
                                     (double)origin.size / origin.sample_rate};
  return PIPIT_OK;
}

void audio_source_close(audio_source *source) {
  if (source->file) audio_sndfile.sf_close(source->file);
}

// ---- Reading

static double seconds_read(const audio_source *source) {
  return (double)source->frames_read / source->info.sample_rate;
}

static pipit_status check_samples(const audio_source *source, const float *samples, size_t count) {
  int all_fit = 1;
  for (size_t i = 0; i < count; i++) all_fit &= fabsf(samples[i]) <= LARGEST_SAMPLE;
  for (size_t i = 0; !all_fit && i < count; i++) {
    double offset = (double)i / source->info.channels / source->info.sample_rate;
    OP_REQUIRE(fabsf(samples[i]) <= LARGEST_SAMPLE, "the sample at %.3f s is %g, which is no sound",
               seconds_read(source) + offset, samples[i]);
  }
  return PIPIT_OK;
}

static pipit_status end_file(audio_source *source) {
  const char *reason = audio_sndfile.sf_strerror(source->file);
  if (audio_sndfile.sf_error(source->file) == SF_ERR_NO_ERROR) return PIPIT_OK;
  if (source->frames_read == 0) return refuse(source, reason);
  snprintf(source->damage, sizeof source->damage,
           "the file is cut off or damaged after %.2f s (%s)", seconds_read(source), reason);
  source->info.damage = source->damage;
  return PIPIT_OK;
}

pipit_status audio_source_read(audio_source *source, float *samples, size_t frames, size_t *got) {
  const audio_origin *from = &source->origin;
  size_t channels = (size_t)source->info.channels;
  *got = 0;
  if (source->ended) return PIPIT_OK;
  if (from->samples) {
    *got = OP_MIN(frames, from->size - source->frames_read);
    memcpy(samples, from->samples + source->frames_read * channels,
           *got * channels * sizeof *samples);
  } else {
    sf_count_t count = audio_sndfile.sf_readf_float(source->file, samples, (sf_count_t)frames);
    *got = (size_t)OP_MAX(count, 0);
  }
  OP_TRY(check_samples(source, samples, *got * channels));
  source->frames_read += *got;
  source->ended = *got < frames;
  if (!source->ended) return PIPIT_OK;
  OP_TRY(source->file ? end_file(source) : PIPIT_OK);
  source->info.seconds = seconds_read(source);
  return PIPIT_OK;
}
