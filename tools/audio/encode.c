#include "tools/audio/encode.h"

#include <strings.h>
#include <unistd.h>

#include "ops/core/tensor.h"
#include "tools/audio/libraries.h"

// The Vorbis encoder puts what it is given on the stack.
#define BLOCK_FRAMES 4096

pipit_status audio_format_of(const char *extension, int *format) {
  // libsndfile's header has names for MP3 only since version 1.1.
  enum { MPEG_LAYER_3 = 0x230082 };
  static const struct {
    const char *extension;
    int format;
  } formats[] = {{".wav", SF_FORMAT_WAV | SF_FORMAT_PCM_16},
                 {".flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16},
                 {".ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},
                 {".opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
                 {".mp3", MPEG_LAYER_3}};
  for (int i = 0; i < OP_COUNT(formats); i++) {
    *format = formats[i].format;
    if (!strcasecmp(extension, formats[i].extension)) return audio_load_sndfile();
  }
  return OP_FAIL(PIPIT_INVALID, "the name must end in .wav, .flac, .ogg, .opus or .mp3");
}

static pipit_status write_frames(SNDFILE *file, audio_clip clip) {
  for (size_t done = 0; done < clip.frames; done += BLOCK_FRAMES) {
    sf_count_t count = (sf_count_t)OP_MIN(clip.frames - done, BLOCK_FRAMES);
    if (audio_sndfile.sf_writef_float(file, clip.samples + done * clip.channels, count) == count) {
      continue;
    }
    return OP_FAIL(PIPIT_IO_ERROR, "%s", audio_sndfile.sf_strerror(file));
  }
  return PIPIT_OK;
}

pipit_status audio_encode(audio_clip clip, int format, int descriptor) {
  OP_TRY(audio_load_sndfile());
  SF_INFO about = {.samplerate = clip.sample_rate, .channels = clip.channels, .format = format};
  audio_lock();
  // A copy, since libsndfile closes the descriptor after a failure whatever it is told.
  SNDFILE *file = audio_sndfile.sf_open_fd(dup(descriptor), SFM_WRITE, &about, SF_TRUE);
  if (!file) op_message_set("%s", audio_sndfile.sf_strerror(NULL));
  audio_unlock();
  if (!file) return PIPIT_INVALID;
  pipit_status status = write_frames(file, clip);
  int error = audio_sndfile.sf_close(file);
  return status == PIPIT_OK && error ? OP_FAIL(PIPIT_IO_ERROR, "cannot finish the file") : status;
}
