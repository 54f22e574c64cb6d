#include "tools/image/prepare.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tools/image/resample/resample.h"

const image_recipe image_imagenet_recipe = {
    .resize = {.given = true, .shorter = 256},
    .crop = {.given = true, .width = 224, .height = 224},
    .mean = {3, {0.485, 0.456, 0.406}},
    .std = {3, {0.229, 0.224, 0.225}},
};

void image_recipe_complete(image_recipe *recipe, const image_recipe *defaults) {
  if (!recipe->resize.given) recipe->resize = defaults->resize;
  if (!recipe->crop.given) recipe->crop = defaults->crop;
  if (!recipe->filter_given) recipe->filter = defaults->filter;
  if (!recipe->scale.count) recipe->scale = defaults->scale, recipe->offset = defaults->offset;
  if (!recipe->mean.count) recipe->mean = defaults->mean;
  if (!recipe->std.count) recipe->std = defaults->std;
  if (!recipe->letterbox.given) recipe->letterbox = defaults->letterbox;
  if (!recipe->multiple) recipe->multiple = defaults->multiple;
  recipe->pad = defaults->pad;
  recipe->filter_given |= defaults->filter_given;
  recipe->bgr |= defaults->bgr;
}

static double number_for(const image_numbers *numbers, int channel, double otherwise) {
  return numbers->count ? numbers->values[numbers->count > 1 ? channel : 0] : otherwise;
}

static double scale_of(const image_recipe *recipe) {
  return number_for(&recipe->scale, 0, 1.0 / 255);
}

double image_recipe_value(const image_recipe *recipe, pipit_type type, int channel, int level) {
  if (level == PADDING_LEVEL && !recipe->letterbox.given) return 0;
  if (level == PADDING_LEVEL) level = recipe->letterbox.level;
  if (!OP_TYPE_IN(type, OP_FLOATS)) return type == PIPIT_INT8 ? level - 128 : level;
  return (level * scale_of(recipe) - recipe->offset - number_for(&recipe->mean, channel, 0)) /
         number_for(&recipe->std, channel, 1);
}

bool image_recipe_mean_is_stray(const image_recipe *recipe, const image_layout *layout) {
  for (int i = 0; i < recipe->mean.count && OP_TYPE_IN(layout->type, OP_FLOATS); i++) {
    if (recipe->mean.values[i] < 0 || recipe->mean.values[i] > 255 * scale_of(recipe)) return true;
  }
  return false;
}

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + strlen(text), size - strlen(text), format, arguments);
  va_end(arguments);
}

static void append_numbers(char *text, size_t size, const char *name, const image_numbers *numbers,
                           double otherwise) {
  append(text, size, ", %s %g", name, number_for(numbers, 0, otherwise));
  for (int i = 1; i < numbers->count; i++) append(text, size, ",%g", numbers->values[i]);
}

static void append_sizing(char *text, size_t size, const image_recipe *recipe,
                          const image_layout *layout) {
  const image_sizing *resize = &recipe->resize;
  image_size target = image_recipe_target(recipe, layout);
  bool letterbox = recipe->letterbox.given;
  int multiple = recipe->multiple && !letterbox ? recipe->multiple : resize->multiple;
  if (resize->shorter) {
    append(text, size, "shorter side %d", resize->shorter);
    if (resize->longest) append(text, size, ", longer at most %d", resize->longest);
  } else if (target.width && target.height) {
    const char *how = resize->fit == IMAGE_FIT_INSIDE || letterbox ? "in proportion to fit in"
                      : resize->fit == IMAGE_FIT_NEARER_SIDE ? "in proportion to the nearer side of"
                                                             : "to";
    append(text, size, "resized %s %" PRId64 "x%" PRId64, how, target.width, target.height);
  } else if (target.width || target.height) {
    append(text, size, "resized to %s %" PRId64, target.width ? "width" : "height",
           target.width + target.height);
  } else if (multiple > 1) {
    append(text, size, "resized");
  } else {
    append(text, size, "not resized");
    return;
  }
  if (multiple > 1) append(text, size, ", in multiples of %d", multiple);
  append(text, size, " (%s)", image_filter_names[recipe->filter]);
}

static void append_padding(char *text, size_t size, const image_recipe *recipe,
                           const image_layout *layout) {
  const image_padding *pad = &recipe->pad;
  if (recipe->letterbox.given) {
    append(text, size, ", padded with level %d %s", recipe->letterbox.level,
           recipe->letterbox.centred ? "on both sides" : "at the right or the bottom");
    if (recipe->multiple > 1 && !(layout->width && layout->height)) {
      append(text, size, " to multiples of %d", recipe->multiple);
    }
    return;
  }
  if (pad->multiple) append(text, size, ", padded to multiples of %d", pad->multiple);
  if (pad->width) append(text, size, ", padded to %dx%d", pad->width, pad->height);
}

void image_recipe_describe(const image_recipe *recipe, const image_layout *layout, char *text,
                           size_t size) {
  snprintf(text, size, "%s, ", layout->channels == 1 ? "grey" : recipe->bgr ? "BGR" : "RGB");
  append_sizing(text, size, recipe, layout);
  if (recipe->crop.width) {
    append(text, size, ", centre crop %dx%d", recipe->crop.width, recipe->crop.height);
  }
  append_padding(text, size, recipe, layout);
  if (!OP_TYPE_IN(layout->type, OP_FLOATS)) {
    append(text, size, ", levels %s with no scale, mean or std",
           layout->type == PIPIT_INT8 ? "-128..127" : "0..255");
    return;
  }
  if (fabs(scale_of(recipe) * 255 - 1) < 1e-12) {
    append(text, size, ", scale 1/255");
  } else {
    append(text, size, ", scale %g", scale_of(recipe));
  }
  if (recipe->offset != 0) append(text, size, " less %g", recipe->offset);
  append_numbers(text, size, "mean", &recipe->mean, 0);
  append_numbers(text, size, "std", &recipe->std, 1);
}

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

bool image_layout_find(pipit_type type, int rank, const int64_t *shape, image_layout *layout) {
  static const int64_t any[] = {-1, -1, -1, -1};
  if (rank < 0) rank = 4, shape = any;
  if (rank < 2 || rank > 4 || type == PIPIT_BOOL) return false;
  *layout = (image_layout){.type = type ? type : PIPIT_FLOAT32, .channels = 1};
  if (rank == 2) {
    // A row of features, or a batch of them, is no picture.
    if (shape[0] == 1 || shape[1] == 1 || (shape[0] < 0 && shape[1] > 0)) return false;
  } else {
    int64_t first = shape[rank - 3], last = shape[rank - 1];
    layout->channels_last = !is_channel_count(first) && is_channel_count(last);
    layout->channel_axis = rank == 4 || first == 3 || layout->channels_last;
    layout->batch_axis = rank == 4 || !layout->channel_axis;
    int64_t channels = !layout->channel_axis ? 1 : layout->channels_last ? last : first;
    if (channels > 0 && !is_channel_count(channels)) return false;
    layout->channels = channels == 1 ? 1 : 3;
  }
  layout->height = OP_MAX(shape[rank - 2 - layout->channels_last], 0);
  layout->width = OP_MAX(shape[rank - 1 - layout->channels_last], 0);
  return true;
}

pipit_tensor image_layout_tensor(const image_layout *layout) {
  int rank = 0;
  int64_t shape[4];
  if (layout->batch_axis) shape[rank++] = 1;
  if (layout->channel_axis && !layout->channels_last) shape[rank++] = layout->channels;
  shape[rank++] = layout->height;
  shape[rank++] = layout->width;
  if (layout->channels_last) shape[rank++] = layout->channels;
  return op_tensor(layout->type, rank, shape);
}
