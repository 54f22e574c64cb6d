// The sizes that a recipe gives a picture. The arithmetic is in the order of transformers' own, so
// that it rounds alike.
#include <inttypes.h>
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

static image_size resized_size(const image_recipe *recipe, const image_layout *layout,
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

// A picture that has the input's fixed size is not padded.
static image_size padded_size(const image_recipe *recipe, const image_layout *layout,
                              image_size size) {
  if (fills_input(layout, size)) return size;
  return (image_size){padded_length(&recipe->pad, size.width, recipe->pad.width),
                      padded_length(&recipe->pad, size.height, recipe->pad.height)};
}

bool image_recipe_yield(image_recipe *recipe, const image_layout *layout, image_size own) {
  if (!recipe->resize.yields || recipe->crop.width || !layout->width || !layout->height)
    return false;
  image_size resized = resized_size(recipe, layout, own);
  if (fills_input(layout, padded_size(recipe, layout, resized))) return false;
  recipe->resize = (image_sizing){0};
  recipe->pad = (image_padding){0};
  return true;
}

static int64_t nearest_multiple(int64_t length, int64_t fixed, int multiple) {
  if (!multiple || length == fixed) return length;
  return rounded((double)length,
                 &(image_sizing){.multiple = multiple, .rounding = IMAGE_ROUND_HALF_UP});
}

// The largest ratio at which the picture fits `frame`. A side of 0 sets no limit.
static double ratio_to_fit(image_size own, image_size frame) {
  double across = frame.width ? (double)frame.width / (double)own.width : INFINITY;
  double down = frame.height ? (double)frame.height / (double)own.height : INFINITY;
  return frame.width || frame.height ? fmin(across, down) : 1;
}

static image_size letterboxed_size(const image_recipe *recipe, const image_layout *layout,
                                   image_size own, double *ratio) {
  *ratio = ratio_to_fit(own, recipe->resize.shorter ? by_shorter_side(&recipe->resize, own)
                                                    : image_recipe_target(recipe, layout));
  image_sizing how = {.rounding =
                          recipe->letterbox.round_down ? IMAGE_ROUND_DOWN : IMAGE_ROUND_HALF_EVEN};
  return (image_size){rounded((double)own.width * *ratio, &how),
                      rounded((double)own.height * *ratio, &how)};
}

static int64_t letterbox_side(const image_recipe *recipe, int64_t length, int64_t fixed,
                              int asked) {
  if (!fixed && recipe->multiple) return OP_ROUND_UP(length, recipe->multiple);
  return OP_MAX(length, fixed ? fixed : recipe->crop.width ? 0 : asked);
}

// A negative margin pads. There the two libraries put the odd pixel on opposite sides.
static int crop_start(int margin, bool round_down) {
  if (round_down) return (int)floor(margin / 2.0);
  return margin < 0 ? margin / 2 : (int)lrint(margin / 2.0);
}

static image_span span_of(const image_recipe *recipe, int64_t own, int64_t resized, int64_t kept,
                          int64_t length) {
  bool letterbox = recipe->letterbox.given;
  bool centred = letterbox ? recipe->letterbox.centred : recipe->pad.centred;
  return (image_span){.own = (int)own,
                      .resized = (int)resized,
                      .crop_start = crop_start((int)(resized - kept), recipe->crop.round_down),
                      .kept = (int)kept,
                      .before = centred ? (int)(length - kept) / 2 : 0,
                      .length = (int)length,
                      .mirrored = !letterbox && recipe->pad.mirrored};
}

pipit_status image_place(const image_recipe *recipe, const image_layout *layout, image_size own,
                         image_placement *placement) {
  double ratio = 0;
  image_size resized;
  if (recipe->letterbox.given) {
    resized = letterboxed_size(recipe, layout, own, &ratio);
  } else {
    resized = resized_size(recipe, layout, own);
    resized.width = nearest_multiple(resized.width, layout->width, recipe->multiple);
    resized.height = nearest_multiple(resized.height, layout->height, recipe->multiple);
  }
  OP_TRY_IN(image_check_size(resized.width, resized.height), "resizing");
  const image_cropping *crop = &recipe->crop;
  image_size kept = crop->width ? (image_size){crop->width, crop->height} : resized;
  OP_TRY(image_check_size(kept.width, kept.height));
  image_size size = padded_size(recipe, layout, kept);
  if (recipe->letterbox.given) {
    size.width = letterbox_side(recipe, kept.width, layout->width, recipe->resize.width);
    size.height = letterbox_side(recipe, kept.height, layout->height, recipe->resize.height);
  }
  OP_TRY_IN(image_check_size(size.width, size.height), "padding");
  int64_t width = layout->width ? layout->width : size.width;
  int64_t height = layout->height ? layout->height : size.height;
  OP_REQUIRE(width == size.width && height == size.height,
             "the prepared image is %" PRId64 "x%" PRId64 ", and the input takes %" PRId64
             "x%" PRId64 "; change --resize%s or --crop",
             size.width, size.height, width, height, recipe->multiple ? ", --multiple" : "");
  *placement =
      (image_placement){span_of(recipe, own.width, resized.width, kept.width, width),
                        span_of(recipe, own.height, resized.height, kept.height, height), ratio};
  return PIPIT_OK;
}
