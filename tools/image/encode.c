// Pixels to image files.
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/tensor.h"
#include "tools/image/image.h"

// Above 90, stb_image_write keeps the colours at full resolution.
#define JPEG_QUALITY 95

pipit_status image_format_of(const char *extension, image_format *format) {
  static const struct {
    const char *extension;
    image_format format;
  } known[] = {{"", IMAGE_PNG},       {".png", IMAGE_PNG}, {".jpg", IMAGE_JPEG},
               {".jpeg", IMAGE_JPEG}, {".bmp", IMAGE_BMP}, {".tga", IMAGE_TGA}};
  for (int i = 0; i < OP_COUNT(known); i++) {
    if (strcasecmp(extension, known[i].extension)) continue;
    *format = known[i].format;
    return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_UNSUPPORTED,
                 "pipit cannot write %s files; end the name with .png, .jpg, .bmp or .tga",
                 extension);
}

typedef struct encoded {
  uint8_t *data;
  size_t size, room;
  bool out_of_memory;
} encoded;

static void append(void *context, void *data, int size) {
  encoded *file = context;
  if (file->size + size > file->room && !file->out_of_memory) {
    file->room = OP_MAX(2 * file->room, file->size + size);
    uint8_t *grown = realloc(file->data, file->room);
    file->out_of_memory = !grown;
    if (grown) file->data = grown;
  }
  if (file->out_of_memory || !size) return;
  memcpy(file->data + file->size, data, size);
  file->size += size;
}

static bool write_with_stb(const image *picture, image_format format, encoded *file) {
  int width = picture->width, height = picture->height, channels = picture->channels;
  switch (format) {
    case IMAGE_JPEG:
      return stbi_write_jpg_to_func(append, file, width, height, channels, picture->pixels,
                                    JPEG_QUALITY);
    case IMAGE_BMP:
      return stbi_write_bmp_to_func(append, file, width, height, channels, picture->pixels);
    case IMAGE_TGA:
      return stbi_write_tga_to_func(append, file, width, height, channels, picture->pixels);
    default:
      return stbi_write_png_to_func(append, file, width, height, channels, picture->pixels, 0);
  }
}

pipit_status image_encode(const image *picture, image_format format, uint8_t **file, size_t *size) {
  bool short_sides = format == IMAGE_JPEG || format == IMAGE_TGA;
  OP_SUPPORT(!short_sides || OP_MAX(picture->width, picture->height) <= UINT16_MAX,
             "a JPEG or TGA file has at most %d pixels a side, and the picture is %dx%d; write PNG",
             UINT16_MAX, picture->width, picture->height);
  encoded result = {0};
  bool written = write_with_stb(picture, format, &result) && !result.out_of_memory;
  *file = result.data;
  *size = result.size;
  return written ? PIPIT_OK : OP_NO_MEMORY();
}
