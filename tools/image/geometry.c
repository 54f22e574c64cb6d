// The sizes that a recipe gives a picture. The arithmetic is in the order of transformers' own, so
// that it rounds alike.
#include <math.h>

#include "ops/core/tensor.h"
#include "tools/image/prepare.h"

image_size image_recipe_target(const image_recipe *recipe, const image_layout *layout) {
  if (!recipe->resize.given && !recipe->crop.width)
    return (image_size){layout->width, layout->height};
  return (image_size){recipe->resize.width, recipe->resize.height};
}

static image_size by_shorter_side(const image_sizing *resize, image_size own) {
  bool portrait = own.width < own.height;
  double from_shorter = (double)OP_MIN(own.width, own.height);
  double from_longer = (double)OP_MAX(own.width, own.height), exact = resize->shorter;
  if (resize->longest && from_longer / from_shorter * exact > resize->longest) {
    exact = resize->longest * from_shorter / from_longer;
  }
  int64_t shorter = lrint(exact), longer = (int64_t)(exact * from_longer / from_shorter);
  // A picture that has its shorter side already is left alone, though not a portrait by YOLOS.
  if (shorter == (int64_t)from_shorter && !(portrait && resize->multiple)) return own;
  return portrait ? (image_size){shorter, longer} : (image_size){longer, shorter};
}

static int64_t rounded(double length, const image_sizing *resize) {
  int multiple = OP_MAX(resize->multiple, 1);
  double count = length / multiple;
  count = resize->rounding == IMAGE_ROUND_DOWN      ? floor(count)
          : resize->rounding == IMAGE_ROUND_HALF_UP ? floor(count + 0.5)
                                                    : rint(count);
  return OP_MAX((int64_t)count, 1) * multiple;
}

image_size image_resized_size(const image_recipe *recipe, const image_layout *layout,
                              image_size own) {
  const image_sizing *resize = &recipe->resize;
  image_size target =
      resize->shorter ? by_shorter_side(resize, own) : image_recipe_target(recipe, layout);
  bool keeps_own = !resize->shorter;
  double width = (double)(!target.width && keeps_own ? own.width : target.width);
  double height = (double)(!target.height && keeps_own ? own.height : target.height);
  if (resize->fit != IMAGE_FIT_EXACTLY) {
    double across = width / (double)own.width, down = height / (double)own.height;
    if (resize->fit == IMAGE_FIT_INSIDE) across = down = fmin(across, down);
    if (resize->fit == IMAGE_FIT_NEARER_SIDE) {
      across = down = fabs(1 - across) < fabs(1 - down) ? across : down;
    }
    width = across * (double)own.width;
    height = down * (double)own.height;
  }
  return (image_size){rounded(width, resize), rounded(height, resize)};
}

static int64_t padded_length(const image_padding *pad, int64_t length, int least) {
  if (!pad->multiple) return OP_MAX(length, least);
  return OP_CEIL_DIV(length + pad->mirrored, pad->multiple) * pad->multiple;
}

static bool fills_input(const image_layout *layout, image_size size) {
  return size.width == layout->width && size.height == layout->height;
}

image_size image_padded_size(const image_recipe *recipe, const image_layout *layout,
                             image_size size) {
  if (fills_input(layout, size)) return size;
  return (image_size){padded_length(&recipe->pad, size.width, recipe->pad.width),
                      padded_length(&recipe->pad, size.height, recipe->pad.height)};
}

bool image_recipe_yield(image_recipe *recipe, const image_layout *layout, image_size own) {
  if (!recipe->resize.yields || recipe->crop.width || !layout->width || !layout->height)
    return false;
  image_size resized = image_resized_size(recipe, layout, own);
  if (fills_input(layout, image_padded_size(recipe, layout, resized))) return false;
  recipe->resize = (image_sizing){0};
  recipe->pad = (image_padding){0};
  return true;
}
