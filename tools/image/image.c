#include "tools/image/image.h"

#include <inttypes.h>
#include <stdlib.h>

pipit_status image_check_size(int64_t width, int64_t height) {
  OP_REQUIRE(width > 0 && height > 0, "an image of %" PRId64 "x%" PRId64 " pixels is empty", width,
             height);
  OP_REQUIRE(width <= IMAGE_MAX_PIXELS / height,
             "an image of %" PRId64 "x%" PRId64 " pixels is too large: the limit is %" PRId64
             " pixels",
             width, height, IMAGE_MAX_PIXELS);
  return PIPIT_OK;
}

pipit_status image_create(int64_t width, int64_t height, int channels, image *made) {
  *made = (image){0};
  OP_TRY(image_check_size(width, height));
  *made = (image){(int)width, (int)height, channels, calloc(width * height, channels)};
  return made->pixels ? PIPIT_OK : OP_NO_MEMORY();
}

void image_replace(image *picture, image replacement) {
  free(picture->pixels);
  *picture = replacement;
}
