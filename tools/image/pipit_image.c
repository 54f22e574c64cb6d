// libpipit_image's functions for files and for options.
#include <math.h>
#include <pipit_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine/api.h"
#include "tools/image/preparer.h"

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

pipit_status pipit_image_load_memory(const void *data, size_t size, pipit_tensor *pixels) {
  image picture;
  pipit_status status = image_decode(data, data ? size : 0, 3, &picture);
  return hand_over(status, pixels_of_image(&picture), pixels);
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
  return hand_over(status, pixels_of_image(&picture), pixels);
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
  pipit_status status = image_of_pixels(pixels, &picture);
  if (status == PIPIT_OK) status = image_encode(&picture, IMAGE_PNG, &png, &size);
  if (status == PIPIT_OK) status = write_file(path, png, size);
  free(png);
  return status;
}

static image_numbers numbers_of(const double values[3], double for_zero) {
  image_numbers numbers = {values[0] == values[1] && values[0] == values[2] ? 1 : 3};
  for (int i = 0; i < 3; i++) numbers.values[i] = values[i] != 0 ? values[i] : for_zero;
  return numbers;
}

pipit_status image_recipe_of_options(const pipit_image_options *options, image_recipe *recipe) {
  pipit_image_options o = {0};
  if (options) OP_TRY(API_READ(pipit_image_options, options, &o));
  OP_REQUIRE((o.shorter_side | o.width | o.height | o.crop_width | o.crop_height) >= 0,
             "the options' sizes cannot be negative");
  OP_REQUIRE(!o.width == !o.height && !o.crop_width == !o.crop_height,
             "the options need a height with each width");
  OP_REQUIRE(!o.shorter_side || !o.width, "the options give both a shorter side and a size");
  OP_REQUIRE((unsigned)o.filter <= PIPIT_IMAGE_PLAIN, "the options' filter is not valid");
  OP_REQUIRE((unsigned)o.letterbox <= PIPIT_LETTERBOX_TOP_LEFT,
             "the options' letterbox is not valid");
  OP_REQUIRE(o.letterbox_level >= 0 && o.letterbox_level <= 255,
             "the options' letterbox_level is not from 0 to 255");
  OP_REQUIRE(o.letterbox || !o.letterbox_level,
             "the options give a letterbox_level but no letterbox");
  OP_REQUIRE(o.multiple >= 0 && o.multiple <= IMAGE_MAX_PIXELS,
             "the options' multiple is negative or too large");
  for (int i = 0; i < 3; i++) {
    OP_REQUIRE(isfinite(o.mean[i] + o.std[i] + o.scale) && o.std[i] >= 0 && o.scale >= 0,
               "the options' mean must be finite, and their std and scale positive");
  }
  *recipe = (image_recipe){
      .resize = {o.shorter_side || o.width, o.shorter_side, 0, o.width, o.height},
      .crop = {true, o.crop_width, o.crop_height},
      .letterbox = {o.letterbox, o.letterbox == PIPIT_LETTERBOX_CENTRE, .level = o.letterbox_level},
      .multiple = (int)o.multiple,
      .filter = (image_filter)o.filter,
      .scale = {o.scale != 0, {o.scale}},
      .mean = numbers_of(o.mean, 0),
      .std = numbers_of(o.std, 1),
      .bgr = o.bgr,
  };
  return PIPIT_OK;
}

pipit_status image_layout_of_input(const pipit_port *input, image_layout *layout) {
  OP_REQUIRE(input, "the input is NULL");
  OP_REQUIRE(image_layout_find(input->type, input->rank, input->shape, layout),
             "the input '%s' takes no picture of 1 or 3 channels", input->name ? input->name : "");
  return PIPIT_OK;
}

pipit_status pipit_preparer_create(const pipit_runner *runner, const pipit_port *input,
                                   const pipit_image_options *options, pipit_preparer **preparer) {
  OP_REQUIRE(preparer, "pipit_preparer_create needs a place for the preparer");
  *preparer = NULL;
  image_recipe recipe;
  image_layout layout;
  OP_TRY(image_recipe_of_options(options, &recipe));
  OP_TRY(image_layout_of_input(input, &layout));
  return preparer_create(runner, &layout, &recipe, preparer);
}

// No frame has grey with alpha, so such a picture is first copied to `grey`.
static pipit_status frame_of_pixels(const pipit_tensor *pixels, image *grey, pipit_frame *frame) {
  image picture;
  OP_TRY(image_of_pixels(pixels, &picture));
  if (picture.channels == 2) {
    OP_TRY(image_create(picture.width, picture.height, 1, grey));
    for (size_t i = 0; i < (size_t)grey->width * grey->height; i++) {
      grey->pixels[i] = picture.pixels[2 * i];
    }
    picture = *grey;
  }
  *frame = frame_of_image(&picture);
  return PIPIT_OK;
}

pipit_status pipit_image_prepare(const pipit_tensor *pixels, const pipit_port *input,
                                 const pipit_image_options *options, pipit_tensor *tensor) {
  image grey = {0};
  pipit_frame frame;
  pipit_preparer *preparer = NULL;
  if (tensor) *tensor = (pipit_tensor){0};
  pipit_status status = frame_of_pixels(pixels, &grey, &frame);
  if (status == PIPIT_OK) status = pipit_preparer_create(NULL, input, options, &preparer);
  if (status == PIPIT_OK) status = pipit_preparer_make_tensor(preparer, &frame, 1, tensor);
  if (status == PIPIT_OK) status = pipit_preparer_run(preparer, &frame, tensor, 0, NULL);
  if (status != PIPIT_OK) pipit_tensor_destroy(tensor);
  pipit_preparer_destroy(preparer);
  free(grey.pixels);
  return status;
}
