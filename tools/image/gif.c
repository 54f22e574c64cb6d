#include <string.h>

#include "tools/image/gif.h"

enum { SCREEN_FLAGS = 10, HEADER_SIZE = 13, DESCRIPTOR_SIZE = 10, HAS_PALETTE = 0x80 };
enum { EXTENSION = 0x21, GRAPHIC_CONTROL = 0xf9, IMAGE_DESCRIPTOR = 0x2c, HAS_TRANSPARENCY = 1 };

static size_t palette_bytes(uint8_t flags) {
  return flags & HAS_PALETTE ? (size_t)3 * (2 << (flags & 7)) : 0;
}

static int little_endian(const uint8_t *data) { return data[0] | data[1] << 8; }

gif_frame gif_make_opaque(uint8_t *file, size_t size) {
  if (size < HEADER_SIZE) return (gif_frame){0};
  size_t palette = HEADER_SIZE, palette_size = palette_bytes(file[SCREEN_FLAGS]);
  size_t at = palette + palette_size, surround = 0;
  while (at + 6 < size && file[at] == EXTENSION) {
    if (file[at + 1] == GRAPHIC_CONTROL && file[at + 2] == 4 && file[at + 3] & HAS_TRANSPARENCY) {
      file[at + 3] &= ~HAS_TRANSPARENCY;
      surround = file[at + 6];
    }
    for (at += 2; at < size && file[at];) at += file[at] + 1;
    at++;
  }
  if (at + DESCRIPTOR_SIZE > size || file[at] != IMAGE_DESCRIPTOR) return (gif_frame){0};
  const uint8_t *descriptor = file + at;
  gif_frame frame = {little_endian(descriptor + 1), little_endian(descriptor + 3),
                     little_endian(descriptor + 5), little_endian(descriptor + 7)};
  if (descriptor[9] & HAS_PALETTE) {
    palette = at + DESCRIPTOR_SIZE;
    palette_size = palette_bytes(descriptor[9]);
  }
  if (3 * surround < palette_size && palette + palette_size <= size) {
    memcpy(frame.surround, file + palette + 3 * surround, sizeof frame.surround);
  }
  return frame;
}

void gif_paint_surround(const gif_frame *frame, image *picture) {
  for (int y = 0; y < picture->height; y++) {
    bool in_rows = y >= frame->top && y < frame->top + frame->height;
    for (int x = 0; x < picture->width; x++) {
      if (in_rows && x >= frame->left && x < frame->left + frame->width) continue;
      memcpy(image_pixel(picture, x, y), frame->surround, sizeof frame->surround);
    }
  }
}
