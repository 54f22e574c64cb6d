// libpipit_image's functions, over image.h and prepare.h.
#include <math.h>
#include <pipit_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine/api.h"
#include "tools/image/prepare.h"

#define FAIL_WITH_ERRNO(verb, path) OP_FAIL(PIPIT_IO_ERROR, "cannot " verb " %s: %m", path)

// Copies a result into the pool, and frees it.
static pipit_status hand_over(pipit_status status, pipit_tensor result, pipit_tensor *tensor) {
  if (tensor) *tensor = (pipit_tensor){0};
  if (status == PIPIT_OK) {
    status = pipit_tensor_create(result.type, result.rank, result.shape, PIPIT_HOST, 0, tensor);
  }
  if (status == PIPIT_OK) status = pipit_tensor_copy(tensor, &result);
  free(result.data);
  return status;
}

static pipit_tensor tensor_of(image picture) {
  return (pipit_tensor){picture.pixels, PIPIT_UINT8, .rank = 3,
                        .shape = {picture.height, picture.width, picture.channels}};
}

static pipit_status copy_pixels(const pipit_tensor *pixels, image *picture) {
  static const int64_t no_strides[3];
  OP_REQUIRE(pixels && pixels->data && pixels->memory != PIPIT_DEVICE &&
                 pixels->type == PIPIT_UINT8 && pixels->rank == 3 && pixels->shape[2] >= 1 &&
                 pixels->shape[2] <= 4,
             "pixels must be uint8 in host memory, of height x width x 1 to 4 channels");
  OP_TRY(image_create(pixels->shape[1], pixels->shape[0], (int)pixels->shape[2], picture));
  OP_REQUIRE(!memcmp(pixels->strides, no_strides, sizeof no_strides) || op_is_dense(pixels),
             "pixels must be dense");
  memcpy(picture->pixels, pixels->data, (size_t)pipit_tensor_count(pixels));
  return PIPIT_OK;
}

pipit_status pipit_image_load_memory(const void *data, size_t size, pipit_tensor *pixels) {
  image picture;
  pipit_status status = image_decode(data, data ? size : 0, 3, &picture);
  return hand_over(status, tensor_of(picture), pixels);
}

static pipit_status decode_file(FILE *file, const char *path, uint8_t **data, image *picture) {
  struct stat about;
  if (!file || fstat(fileno(file), &about) != 0) return FAIL_WITH_ERRNO("open", path);
  OP_REQUIRE(S_ISREG(about.st_mode), "%s is not a regular file", path);
  *data = malloc((size_t)about.st_size + 1);
  if (!*data) return OP_NO_MEMORY();
  size_t size = fread(*data, 1, (size_t)about.st_size, file);
  if (ferror(file)) return FAIL_WITH_ERRNO("read", path);
  OP_TRY_IN(image_decode(*data, size, 3, picture), "%s", path);
  return PIPIT_OK;
}

pipit_status pipit_image_load(const char *path, pipit_tensor *pixels) {
  if (!path) return pipit_fail(PIPIT_INVALID, "the path is NULL");
  image picture = {0};
  uint8_t *data = NULL;
  FILE *file = fopen(path, "rbe");
  pipit_status status = decode_file(file, path, &data, &picture);
  if (file) (void)fclose(file);
  free(data);
  return hand_over(status, tensor_of(picture), pixels);
}

static pipit_status write_file(const char *path, const uint8_t *data, size_t size) {
  OP_REQUIRE(path, "the path is NULL");
  FILE *file = fopen(path, "wbe");
  if (!file) return FAIL_WITH_ERRNO("create", path);
  bool written = fwrite(data, 1, size, file) == size;
  return fclose(file) == 0 && written ? PIPIT_OK : FAIL_WITH_ERRNO("write", path);
}

pipit_status pipit_image_save_png(const char *path, const pipit_tensor *pixels) {
  image picture = {0};
  uint8_t *png = NULL;
  size_t size = 0;
  pipit_status status = copy_pixels(pixels, &picture);
  if (status == PIPIT_OK) status = image_encode(&picture, IMAGE_PNG, &png, &size);
  if (status == PIPIT_OK) status = write_file(path, png, size);
  free(png);
  free(picture.pixels);
  return status;
}

static image_numbers numbers_of(const double values[3], double for_zero) {
  image_numbers numbers = {values[0] == values[1] && values[0] == values[2] ? 1 : 3};
  for (int i = 0; i < 3; i++) numbers.values[i] = values[i] != 0 ? values[i] : for_zero;
  return numbers;
}

static pipit_status read_recipe(const pipit_image_options *given, image_recipe *recipe) {
  pipit_image_options o = {0};
  if (given) OP_TRY(API_READ(pipit_image_options, given, &o));
  OP_REQUIRE((o.shorter_side | o.width | o.height | o.crop_width | o.crop_height) >= 0,
             "the options' sizes cannot be negative");
  OP_REQUIRE(!o.width == !o.height && !o.crop_width == !o.crop_height,
             "the options need a height with each width");
  OP_REQUIRE(!o.shorter_side || !o.width, "the options give both a shorter side and a size");
  OP_REQUIRE((unsigned)o.filter <= PIPIT_IMAGE_NEAREST, "the options' filter is not valid");
  for (int i = 0; i < 3; i++) {
    OP_REQUIRE(isfinite(o.mean[i] + o.std[i] + o.scale) && o.std[i] >= 0 && o.scale >= 0,
               "the options' mean must be finite, and their std and scale positive");
  }
  *recipe = (image_recipe){
      .resize = {o.shorter_side || o.width, o.shorter_side, 0, o.width, o.height},
      .crop = {true, o.crop_width, o.crop_height},
      .filter = (image_filter)o.filter,
      .scale = {o.scale != 0, {o.scale}},
      .mean = numbers_of(o.mean, 0),
      .std = numbers_of(o.std, 1),
      .bgr = o.bgr,
  };
  return PIPIT_OK;
}

static pipit_status prepare(image *picture, const pipit_port *input,
                            const pipit_image_options *options, pipit_tensor *tensor) {
  image_recipe recipe;
  image_layout layout;
  OP_TRY(read_recipe(options, &recipe));
  OP_REQUIRE(input, "the input is NULL");
  OP_REQUIRE(image_layout_find(input->type, input->rank, input->shape, &layout),
             "the input '%s' takes no picture of 1 or 3 channels", input->name ? input->name : "");
  OP_TRY(image_set_channels(picture, layout.channels));
  return image_prepare(picture, &recipe, &layout, tensor);
}

pipit_status pipit_image_prepare(const pipit_tensor *pixels, const pipit_port *input,
                                 const pipit_image_options *options, pipit_tensor *tensor) {
  image picture = {0};
  pipit_tensor result = {0};
  pipit_status status = copy_pixels(pixels, &picture);
  if (status == PIPIT_OK) status = prepare(&picture, input, options, &result);
  free(picture.pixels);
  return hand_over(status, result, tensor);
}
