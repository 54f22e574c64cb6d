// From a processor's settings to the recipe that gives the same pixels.
#include <string.h>

#include "tools/image/processor.h"

// NULL where the key has no value, or where the step that it belongs to is switched off.
static const json_t *setting(const processor *from, const char *step, const char *key) {
  const json_t *value = json_object_get(from->settings, key);
  return json_is_null(value) || json_is_false(json_object_get(from->settings, step)) ? NULL : value;
}

static bool is_on(const processor *from, const char *key) {
  return json_is_true(json_object_get(from->settings, key));
}

// 0 if it is not a length in pixels.
static int length_of(const json_t *value) {
  double length = json_number_value(value);
  return length >= 1 && length <= 1e6 && length == (int)length ? (int)length : 0;
}

static int length_at(const json_t *object, const char *key) {
  return length_of(json_object_get(object, key));
}

static pipit_status read_length(const processor *from, const char *step, const char *key,
                                int *length) {
  const json_t *value = setting(from, step, key);
  *length = length_of(value);
  OP_REQUIRE(!value || *length, "%s is not a length in pixels", key);
  return PIPIT_OK;
}

// A size is one number, [height, width], or an object with those two keys.
static bool parse_size(const json_t *size, int *width, int *height) {
  bool pair = json_array_size(size) == 2, named = json_is_object(size);
  *height = named ? length_at(size, "height") : length_of(pair ? json_array_get(size, 0) : size);
  *width = named ? length_at(size, "width") : length_of(pair ? json_array_get(size, 1) : size);
  return *width && *height;
}

static pipit_status read_size(const processor *from, const char *step, const char *key, int *width,
                              int *height) {
  const json_t *size = setting(from, step, key);
  OP_REQUIRE(!size || parse_size(size, width, height), "%s is not a size in pixels", key);
  return PIPIT_OK;
}

// Older files give the size as one number, which means what the class's default does. Among classes
// that pipit does not know, those that go on to crop or cap mostly mean the shorter side.
static bool number_is_shorter_side(const processor *from) {
  const json_t *usual = json_object_get(json_object_get(from->row, "defaults"), "size");
  if (from->known) return json_object_get(usual, "shortest_edge");
  return setting(from, "do_center_crop", "crop_size") || setting(from, "do_resize", "crop_pct") ||
         setting(from, "do_resize", "max_size");
}

static pipit_status read_sizing(const processor *from, image_sizing *resize) {
  const json_t *size = setting(from, "do_resize", "size");
  resize->given = size || from->known || !is_on(from, "do_resize");
  if (!size) return PIPIT_OK;
  bool bare_shorter = json_is_number(size) && number_is_shorter_side(from);
  resize->shorter = bare_shorter ? length_of(size) : length_at(size, "shortest_edge");
  int longest = length_at(size, "longest_edge");
  if (resize->shorter) {
    OP_TRY(read_length(from, "do_resize", "max_size", &resize->longest));
    if (longest && json_object_get(from->settings, "max_size")) resize->longest = longest;
    return PIPIT_OK;
  }
  if (parse_size(size, &resize->width, &resize->height)) return PIPIT_OK;
  resize->fit = IMAGE_FIT_INSIDE;
  resize->rounding = longest ? IMAGE_ROUND_HALF_UP : IMAGE_ROUND_DOWN;
  resize->width = longest ? longest : length_at(size, "max_width");
  resize->height = longest ? longest : length_at(size, "max_height");
  OP_REQUIRE(resize->width && resize->height,
             "size has neither a height and a width, nor a shortest_edge or a longest_edge; name "
             "the .onnx file, and give the preparation as options");
  return PIPIT_OK;
}

// ---- What some classes do in their own way

static pipit_status read_kept_share(const processor *from, double *share) {
  const json_t *value = setting(from, "do_resize", "crop_pct");
  *share = json_number_value(value);
  OP_REQUIRE(!value || (*share >= 0.01 && *share <= 1), "crop_pct is not between 0.01 and 1");
  return PIPIT_OK;
}

// Crops below 384 pixels, and stretches from there on.
static pipit_status follow_convnext(const processor *from, image_recipe *recipe) {
  double share;
  OP_TRY(read_kept_share(from, &share));
  int side = recipe->resize.shorter;
  if (!side || share == 0) return PIPIT_OK;
  if (side < 384) {
    recipe->resize.shorter = (int)(side / share);
    recipe->crop = (image_cropping){true, side, side, true};
  } else {
    recipe->resize = (image_sizing){.given = true, .width = side, .height = side};
  }
  return PIPIT_OK;
}

// Enlarges the size by the share that the crop keeps. A square then stands for the shorter side.
static pipit_status follow_poolformer(const processor *from, image_recipe *recipe) {
  double share;
  OP_TRY(read_kept_share(from, &share));
  if (share == 0 || json_is_null(json_object_get(from->file, "crop_pct"))) return PIPIT_OK;
  image_sizing *resize = &recipe->resize;
  if (resize->width && resize->width == resize->height) {
    *resize = (image_sizing){.given = true, .shorter = resize->width};
  }
  resize->shorter = (int)(resize->shorter / share);
  resize->width = (int)(resize->width / share);
  resize->height = (int)(resize->height / share);
  return PIPIT_OK;
}

static pipit_status follow_levit(const processor *from, image_recipe *recipe) {
  recipe->resize.shorter = (int)(256.0 / 224 * recipe->resize.shorter);
  return PIPIT_OK;
}

static pipit_status follow_dpt(const processor *from, image_recipe *recipe) {
  recipe->pad.centred = true;
  OP_TRY(read_length(from, "do_pad", "size_divisor", &recipe->pad.multiple));
  image_sizing *resize = &recipe->resize;
  if (!resize->width || resize->fit == IMAGE_FIT_INSIDE) return PIPIT_OK;
  resize->fit = is_on(from, "keep_aspect_ratio") ? IMAGE_FIT_NEARER_SIDE : IMAGE_FIT_BY_SCALING;
  resize->rounding = IMAGE_ROUND_HALF_EVEN;
  return read_length(from, "do_resize", "ensure_multiple_of", &resize->multiple);
}

static pipit_status follow_glpn(const processor *from, image_recipe *recipe) {
  return read_length(from, "do_resize", "size_divisor", &recipe->resize.multiple);
}

static pipit_status follow_swin2sr(const processor *from, image_recipe *recipe) {
  recipe->pad.mirrored = true;
  return read_length(from, "do_pad", "size_divisor", &recipe->pad.multiple);
}

static pipit_status follow_yolos(const processor *from, image_recipe *recipe) {
  enum { PATCH_SIDE = 16 };
  if (recipe->resize.shorter) recipe->resize.multiple = PATCH_SIDE;
  return PIPIT_OK;
}

// A key means what it does in the class that brought it in.
static pipit_status follow_keys(const processor *from, image_recipe *recipe) {
  OP_TRY(recipe->crop.width ? follow_poolformer(from, recipe) : follow_convnext(from, recipe));
  return follow_dpt(from, recipe);
}

static const struct {
  const char *name;
  pipit_status (*follow)(const processor *from, image_recipe *recipe);
} rules[] = {
    {"convnext", follow_convnext}, {"poolformer", follow_poolformer},
    {"levit", follow_levit},       {"dpt", follow_dpt},
    {"glpn", follow_glpn},         {"swin2sr", follow_swin2sr},
    {"yolos", follow_yolos},       {"guess", follow_keys},
};

// ---- The whole recipe

static pipit_status read_geometry(const processor *from, image_recipe *recipe) {
  recipe->crop = (image_cropping){.given = true, .round_down = true};
  OP_TRY(read_size(from, "do_center_crop", "crop_size", &recipe->crop.width, &recipe->crop.height));
  OP_TRY(read_size(from, "do_pad", "pad_size", &recipe->pad.width, &recipe->pad.height));
  OP_TRY(read_sizing(from, &recipe->resize));
  const char *rule = json_string_value(json_object_get(from->row, "rule"));
  for (int i = 0; rule && i < OP_COUNT(rules); i++) {
    if (!strcmp(rule, rules[i].name)) OP_TRY(rules[i].follow(from, recipe));
  }
  // A model that was exported at one size still runs, unless the file itself asks for another.
  recipe->resize.yields = from->known && !json_object_get(from->file, "size");
  recipe->resize.yields |=
      recipe->resize.fit == IMAGE_FIT_NEARER_SIDE || recipe->resize.multiple > 1;
  return PIPIT_OK;
}

static pipit_status read_numbers(const processor *from, const char *step, const char *key,
                                 bool positive, image_numbers *numbers) {
  const json_t *value = setting(from, step, key);
  if (!value) return PIPIT_OK;
  size_t count = json_is_array(value) ? json_array_size(value) : 1;
  OP_REQUIRE(count == 1 || count == 3, "%s has %zu numbers, not one or three", key, count);
  numbers->count = (int)count;
  for (size_t i = 0; i < count; i++) {
    const json_t *number = json_is_array(value) ? json_array_get(value, i) : value;
    OP_REQUIRE(json_is_number(number) && (!positive || json_number_value(number) > 0),
               "%s is not made of numbers%s", key, positive ? " above 0" : "");
    numbers->values[i] = json_number_value(number);
  }
  return PIPIT_OK;
}

static pipit_status read_levels(const processor *from, image_recipe *recipe) {
  OP_TRY(read_numbers(from, "do_rescale", "rescale_factor", true, &recipe->scale));
  OP_REQUIRE(recipe->scale.count <= 1, "rescale_factor is not one number");
  if (!is_on(from, "do_rescale")) recipe->scale = (image_numbers){1, {1}};
  recipe->offset = is_on(from, "do_rescale") && is_on(from, "rescale_offset");
  OP_TRY(read_numbers(from, "do_normalize", "image_mean", false, &recipe->mean));
  // EfficientNet's include_top divides by the std once more, whether or not it normalises.
  bool again = is_on(from, "include_top");
  OP_TRY(
      read_numbers(from, again ? "include_top" : "do_normalize", "image_std", true, &recipe->std));
  for (int i = 0; again && is_on(from, "do_normalize") && i < recipe->std.count; i++) {
    recipe->std.values[i] *= recipe->std.values[i];
  }
  recipe->bgr = is_on(from, "do_flip_channel_order");
  return PIPIT_OK;
}

static pipit_status read_filter(const processor *from, image_filter *filter) {
  const json_t *resample = setting(from, "do_resize", "resample");
  if (!resample) return PIPIT_OK;
  double number = json_is_number(resample) ? json_number_value(resample) : -1;  // Pillow's
  OP_SUPPORT(number == 0 || number == 2 || number == 3,
             "resample is not 0 (nearest), 2 (bilinear) or 3 (bicubic); choose with --filter");
  *filter = number == 0 ? IMAGE_NEAREST : number == 2 ? IMAGE_BILINEAR : IMAGE_BICUBIC;
  return PIPIT_OK;
}

static pipit_status check_switches(const processor *from) {
  const char *key;
  const json_t *usual;
  json_object_foreach(json_object_get(from->row, "defaults"), key, usual) {
    OP_REQUIRE(!json_is_boolean(usual) || json_is_boolean(json_object_get(from->settings, key)),
               "%s is not true or false", key);
  }
  return PIPIT_OK;
}

pipit_status processor_complete_recipe(const processor *chosen, image_recipe *recipe) {
  image_recipe read = {0};
  OP_TRY(check_switches(chosen));
  OP_TRY(read_geometry(chosen, &read));
  OP_TRY(read_levels(chosen, &read));
  if (!recipe->filter_given) OP_TRY(read_filter(chosen, &read.filter));
  image_recipe_complete(recipe, &read);
  return PIPIT_OK;
}
