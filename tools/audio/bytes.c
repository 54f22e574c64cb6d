#include "tools/audio/bytes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "ops/core/tensor.h"

#define ID3_HEADER_BYTES 10
#define MOST_PADDING_BYTES 65536

sf_count_t audio_bytes_peek(audio_bytes *bytes, sf_count_t from, void *to, sf_count_t count) {
  count = OP_MIN(count, bytes->end - from);
  if (count <= 0) return 0;
  if (bytes->memory) {
    memcpy(to, bytes->memory + from, (size_t)count);
    return count;
  }
  ssize_t got = TEMP_FAILURE_RETRY(pread(bytes->descriptor, to, (size_t)count, from));
  if (got < 0) bytes->error = errno;
  return OP_MAX(got, 0);
}

// libsndfile wants an MP3's first frame right after one tag, and taggers leave more there.
void audio_bytes_find_start(audio_bytes *bytes) {
  uint8_t head[ID3_HEADER_BYTES];
  sf_count_t at = 0;
  for (int zeros = 0; zeros < MOST_PADDING_BYTES;) {
    if (audio_bytes_peek(bytes, at, head, sizeof head) < ID3_HEADER_BYTES) return;
    if (!memcmp(head, "ID3", 3)) {
      at += ID3_HEADER_BYTES + (head[6] << 21) + (head[7] << 14) + (head[8] << 7) + head[9];
    } else if (head[0] == 0) {
      at++, zeros++;
    } else {
      break;
    }
  }
  bytes->is_mp3 = head[0] == 0xff && head[1] >= 0xe0;
  if (bytes->is_mp3) bytes->place = bytes->start = at;
}

static sf_count_t length_of(void *context) {
  const audio_bytes *bytes = context;
  return bytes->end - bytes->start;
}

static sf_count_t tell(void *context) {
  const audio_bytes *bytes = context;
  return bytes->place - bytes->start;
}

static sf_count_t seek(sf_count_t offset, int whence, void *context) {
  audio_bytes *bytes = context;
  // Given the size of an MP3 that does not state its length, libsndfile guesses one from the first
  // frame's bit rate, and stops reading there.
  if (whence == SEEK_END && bytes->is_mp3) return -1;
  sf_count_t place = whence == SEEK_SET   ? bytes->start
                     : whence == SEEK_CUR ? bytes->place
                                          : bytes->end;
  if (__builtin_add_overflow(place, offset, &place) || place < bytes->start) return -1;
  bytes->place = place;
  return tell(bytes);
}

static sf_count_t read_next(void *to, sf_count_t count, void *context) {
  audio_bytes *bytes = context;
  count = audio_bytes_peek(bytes, bytes->place, to, count);
  bytes->place += count;
  return count;
}

SF_VIRTUAL_IO audio_bytes_io = {length_of, seek, read_next, NULL, tell};
