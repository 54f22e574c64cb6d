#include "tools/audio/source.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ops/core/tensor.h"
#include "tools/audio/signatures.h"

// Far above any scale in use, and low enough that a spectrum's power is finite.
#define LARGEST_SAMPLE 1e12f
// Tags at a file's end take less than this, unless they hold a picture.
#define MOST_TRAILING_BYTES 8192

// ---- Opening

static pipit_status open_path(audio_source *source) {
  const char *path = source->origin.path;
  int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC)
                                     : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  source->bytes.descriptor = descriptor;
  struct stat about;
  if (descriptor < 0 || fstat(descriptor, &about) != 0) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot open the file: %m");
  }
  OP_REQUIRE(!S_ISDIR(about.st_mode), "this is a folder, not a recording");
  OP_REQUIRE(!S_ISCHR(about.st_mode) && !S_ISBLK(about.st_mode), "this is a device, not a file");
  source->repeatable = S_ISREG(about.st_mode);
  source->bytes.end = about.st_size;
  return PIPIT_OK;
}

static pipit_status refuse(audio_source *source, const char *reason) {
  OP_REQUIRE(source->repeatable, "cannot read a recording from this stream; send it as WAV (%s)",
             reason);
  char head[AUDIO_SIGNATURE_BYTES];
  sf_count_t size = audio_bytes_peek(&source->bytes, source->bytes.start, head, sizeof head);
  // libsndfile blames the path for whatever is wrong with an MP3.
  return audio_refuse(head, (size_t)size, source->origin.path,
                      source->bytes.is_mp3 ? "no frame can be decoded" : reason);
}

static pipit_status open_file(audio_source *source) {
  audio_bytes *bytes = &source->bytes;
  if (!bytes->memory) OP_TRY(open_path(source));
  OP_REQUIRE(bytes->end || !source->repeatable, "the file is empty");
  OP_TRY(audio_load_sndfile());
  audio_bytes_find_start(bytes);
  SF_INFO *stated = &source->stated;
  audio_lock();
  source->file = source->repeatable
                     ? audio_sndfile.sf_open_virtual(&audio_bytes_io, SFM_READ, stated, bytes)
                     : audio_sndfile.sf_open_fd(dup(bytes->descriptor), SFM_READ, stated, SF_TRUE);
  pipit_status status = source->file ? PIPIT_OK : refuse(source, audio_sndfile.sf_strerror(NULL));
  audio_unlock();
  OP_TRY(status);
  if (!source->repeatable || stated->frames == SF_COUNT_MAX) stated->frames = 0;
  source->info = (pipit_audio_facts){stated->samplerate, stated->channels,
                                     (double)stated->frames / stated->samplerate};
  return PIPIT_OK;
}

pipit_status audio_source_open(audio_source *source, audio_origin origin) {
  *source = (audio_source){origin, .repeatable = origin.bytes || origin.samples,
                           .bytes = {origin.bytes, -1, .end = (sf_count_t)origin.size}};
  if (!origin.samples) return open_file(source);
  source->info = (pipit_audio_facts){origin.sample_rate, origin.channels,
                                     (double)origin.size / origin.sample_rate};
  return PIPIT_OK;
}

void audio_source_close(audio_source *source) {
  if (source->file) audio_sndfile.sf_close(source->file);
  if (source->bytes.descriptor >= 0) close(source->bytes.descriptor);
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

// libsndfile reads only the first of the streams that an Ogg file or an MP3 was joined from.
static const char *find_damage(const audio_source *source) {
  bool is_short = (sf_count_t)source->frames_read < source->stated.frames;
  if (is_short || audio_sndfile.sf_error(source->file)) return "is cut off or damaged there";
  bool is_stream =
      source->bytes.is_mp3 || (source->stated.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_OGG;
  if (!is_stream || source->bytes.end - source->bytes.place <= MOST_TRAILING_BYTES) return NULL;
  return "holds more, which may be another recording; ffmpeg can convert it all to FLAC";
}

static pipit_status end_file(audio_source *source) {
  if (source->bytes.error) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot read the file: %s", strerror(source->bytes.error));
  }
  const char *damage = find_damage(source);
  if (!damage) return PIPIT_OK;
  if (source->frames_read == 0) return refuse(source, "it gives no samples");
  snprintf(source->damage, sizeof source->damage, "the sound ends after %.2f s, and the file %s",
           seconds_read(source), damage);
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
