// Image files to pixels.
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/tensor.h"
#include "tools/image/gif.h"
#include "tools/image/resample/resample.h"

typedef struct reader {
  const uint8_t *at, *end;
  bool ran_out;
} reader;

static int reader_read(void *context, char *data, int size) {
  reader *file = context;
  int count = (int)OP_MIN(size, file->end - file->at);
  memcpy(data, file->at, count);
  file->at += count;
  file->ran_out |= count == 0;
  return count;
}

static void reader_skip(void *context, int size) {
  reader *file = context;
  file->at += OP_MIN(OP_MAX(size, 0), file->end - file->at);
}

static int reader_at_end(void *context) {
  const reader *file = context;
  return file->at == file->end;
}

static pipit_status decode_with_stb(const uint8_t *data, size_t size, image *picture) {
  int width, height, channels;
  if (stbi_info_from_memory(data, (int)size, &width, &height, &channels)) {
    OP_TRY(image_check_size(width, llabs(height)));  // a top-down BMP's height is negative
  }
  // Through callbacks, to learn of a cut-off BMP or GIF, which stb_image fills with zeros.
  reader file = {data, data + size, false};
  const stbi_io_callbacks callbacks = {reader_read, reader_skip, reader_at_end};
  picture->pixels = stbi_load_from_callbacks(&callbacks, &file, &picture->width, &picture->height,
                                             &picture->channels, 0);
  OP_REQUIRE(!file.ran_out, "the file is cut off; copy or download it again");
  if (picture->pixels) return image_check_size(picture->width, picture->height);
  const char *reason = stbi_failure_reason() ? stbi_failure_reason() : "";
  if (!strcmp(reason, "outofmem")) return OP_NO_MEMORY();
  return OP_FAIL(PIPIT_INVALID, "the file is damaged, cut off or of a rare kind (%s)", reason);
}

// The size is read here because stb_image gives up on the largest without saying how large.
static pipit_status decode_png(const uint8_t *data, size_t size, image *picture) {
  if (size >= 24 && !memcmp(data + 12, "IHDR", 4)) {
    OP_TRY(image_check_size(image_big_endian(data + 16, 4), image_big_endian(data + 20, 4)));
  }
  return decode_with_stb(data, size, picture);
}

static pipit_status decode_gif(const uint8_t *data, size_t size, image *picture) {
  uint8_t *opaque = malloc(size);
  if (!opaque) return OP_NO_MEMORY();
  gif_frame frame = gif_make_opaque(memcpy(opaque, data, size), size);
  pipit_status status = decode_with_stb(opaque, size, picture);
  free(opaque);
  if (status == PIPIT_OK && frame.width) gif_paint_surround(&frame, picture);
  return status;
}

// Gives 0 where there is no number, and leaves `file` on the character after it.
static int64_t netpbm_number(reader *file) {
  for (bool comment = false; file->at < file->end; file->at++) {
    comment = *file->at == '#' || (comment && *file->at != '\n' && *file->at != '\r');
    if (!comment && !isspace(*file->at)) break;
  }
  int64_t number = 0;
  while (file->at < file->end && isdigit(*file->at) && number < INT_MAX) {
    number = number * 10 + (*file->at++ - '0');
  }
  return number;
}

// stb_image swaps the bytes of 16-bit samples, ignores the white level and accepts a cut-off file.
static pipit_status decode_netpbm(const uint8_t *data, size_t size, image *picture) {
  reader file = {data + 2, data + size, false};
  int64_t width = netpbm_number(&file), height = netpbm_number(&file), white = netpbm_number(&file);
  OP_REQUIRE(white > 0 && white <= UINT16_MAX, "the header is damaged");
  OP_TRY(image_check_size(width, height));
  int channels = data[1] == '5' ? 1 : 3, sample_size = white > UINT8_MAX ? 2 : 1;
  int64_t samples = width * height * channels;
  OP_REQUIRE(file.end - file.at > samples * sample_size,
             "the file is cut off; copy or download it again");
  OP_TRY(image_create(width, height, channels, picture));
  for (int64_t i = 0; i < samples; i++) {
    int64_t sample = image_big_endian(file.at + 1 + i * sample_size, sample_size);
    picture->pixels[i] = (uint8_t)lrint((double)OP_MIN(sample, white) / white * 255);
  }
  return PIPIT_OK;
}

typedef struct format {
  const char *name;
  size_t offset;
  const char *signature;
  pipit_status (*decode)(const uint8_t *data, size_t size, image *picture);  // NULL to refuse
} format;

static const format formats[] = {
    {"PNG", 0, "\x89PNG", decode_png}, {"JPEG", 0, "\xff\xd8\xff", decode_with_stb},
    {"BMP", 0, "BM", decode_with_stb}, {"GIF", 0, "GIF8", decode_gif},
    {"PGM", 0, "P5", decode_netpbm},   {"PPM", 0, "P6", decode_netpbm},
    {"WebP", 8, "WEBP", NULL},         {"AVIF", 4, "ftypavi", NULL},
    {"HEIC", 4, "ftyphe", NULL},       {"HEIC or AVIF", 4, "ftypmif1", NULL},
    {"TIFF", 0, "II*", NULL},          {"TIFF", 0, "MM", NULL},
    {"JPEG XL", 0, "\xff\x0a", NULL},  {"JPEG XL", 4, "JXL ", NULL},
    {"JPEG 2000", 4, "jP  ", NULL},    {"PDF", 0, "%PDF", NULL},
};

static const format *find_format(const uint8_t *file, size_t size) {
  for (const format *row = formats; row < formats + OP_COUNT(formats); row++) {
    size_t length = strlen(row->signature);
    if (size >= row->offset + length && !memcmp(file + row->offset, row->signature, length)) {
      return row;
    }
  }
  return NULL;
}

// From grey or RGB, with or without alpha, to 1 or 3 channels.
static pipit_status set_channels(image *picture, int channels) {
  if (picture->channels == channels) return PIPIT_OK;
  image converted;
  OP_TRY(image_create(picture->width, picture->height, channels, &converted));
  bool colour = picture->channels >= 3;
  for (size_t i = 0; i < (size_t)picture->width * picture->height; i++) {
    const uint8_t *from = picture->pixels + i * picture->channels;
    uint8_t *to = converted.pixels + i * channels;
    if (colour && channels == 1) {
      *to = GREY_OF(from[0], from[1], from[2]);
    } else {
      for (int channel = 0; channel < channels; channel++) to[channel] = from[colour ? channel : 0];
    }
  }
  image_replace(picture, converted);
  return PIPIT_OK;
}

pipit_status image_decode(const uint8_t *file, size_t size, int channels, image *picture) {
  *picture = (image){0};
  const format *kind = find_format(file, size);
  OP_REQUIRE(kind, "this is not a PNG, JPEG, BMP, GIF, PGM or PPM image");
  OP_SUPPORT(kind->decode, "%s files are not supported; convert it to PNG or JPEG", kind->name);
  OP_SUPPORT(size <= INT_MAX, "an image file may have 2 GiB at most");
  OP_TRY_IN(kind->decode(file, size, picture), "%s", kind->name);
  OP_TRY(set_channels(picture, channels));
  return image_turn_upright(picture, file, size);
}
