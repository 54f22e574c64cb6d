// A file's bytes, from memory or from an ordinary file, as libsndfile reads them.
#ifndef TOOLS_AUDIO_BYTES_H
#define TOOLS_AUDIO_BYTES_H

#include <sndfile.h>
#include <stdbool.h>

typedef struct audio_bytes {
  const char *memory;  // NULL for a file
  int descriptor;
  sf_count_t start, place, end;  // libsndfile sees nothing before `start`
  bool is_mp3;
  int error;  // the errno of a read that failed
} audio_bytes;

// Its context is an audio_bytes.
extern SF_VIRTUAL_IO audio_bytes_io;

// Gives how many it read, and leaves the place as it is.
sf_count_t audio_bytes_peek(audio_bytes *bytes, sf_count_t from, void *to, sf_count_t count);
// Moves the start past tags and padding, and sets `is_mp3`.
void audio_bytes_find_start(audio_bytes *bytes);

#endif  // TOOLS_AUDIO_BYTES_H
