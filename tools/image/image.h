// Pictures with 8 bits a channel. Decoding and grey follow Pillow.
#ifndef TOOLS_IMAGE_IMAGE_H
#define TOOLS_IMAGE_IMAGE_H

#include <stdbool.h>

#include "ops/core/status.h"

// Above the 200 megapixels of the largest phone cameras.
#define IMAGE_MAX_PIXELS ((int64_t)1 << 28)

// Rows from the top, with channels interleaved. The owner frees `pixels` with free(), also after
// a call that changes an image has failed.
typedef struct image {
  int width, height;
  int channels;  // 1 for grey, 3 for RGB
  uint8_t *pixels;
} image;

PIPIT_MUST_USE pipit_status image_check_size(int64_t width, int64_t height);
// A black image.
PIPIT_MUST_USE pipit_status image_create(int64_t width, int64_t height, int channels, image *made);
// Frees `picture`'s pixels, and gives it `replacement`'s.
void image_replace(image *picture, image replacement);

static inline uint8_t *image_pixel(const image *picture, int x, int y) {
  return picture->pixels + ((size_t)y * picture->width + x) * picture->channels;
}

static inline int64_t image_big_endian(const uint8_t *data, int count) {
  int64_t value = 0;
  for (int i = 0; i < count; i++) value = value << 8 | data[i];
  return value;
}

// Decodes PNG, JPEG, BMP, GIF, PGM or PPM to an upright image of 1 or 3 channels.
PIPIT_MUST_USE pipit_status image_decode(const uint8_t *file, size_t size, int channels,
                                         image *picture);

typedef enum image_format { IMAGE_PNG, IMAGE_JPEG, IMAGE_BMP, IMAGE_TGA } image_format;
// The format that an extension such as ".jpg" names, in either case. No extension means PNG.
PIPIT_MUST_USE pipit_status image_format_of(const char *extension, image_format *format);
// The caller frees `*file` with free(), also after a failure.
PIPIT_MUST_USE pipit_status image_encode(const image *picture, image_format format, uint8_t **file,
                                         size_t *size);

// Turns `picture` as the metadata of its JPEG or PNG file asks.
PIPIT_MUST_USE pipit_status image_turn_upright(image *picture, const uint8_t *file, size_t size);

#endif  // TOOLS_IMAGE_IMAGE_H
