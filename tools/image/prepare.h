// Recipes: how a picture becomes a model's input.
#ifndef TOOLS_IMAGE_PREPARE_H
#define TOOLS_IMAGE_PREPARE_H

#include "tools/image/image.h"
#include "tools/image/resample/taps.h"

// How an input holds a picture. A width or height of 0 is dynamic.
typedef struct image_layout {
  pipit_type type;
  bool batch_axis, channel_axis, channels_last;
  int channels;
  int64_t width, height;
} image_layout;

typedef struct image_size {
  int64_t width, height;
} image_size;

// How a picture meets a width and a height. The last two keep its proportions.
typedef enum image_fit {
  IMAGE_FIT_EXACTLY,
  IMAGE_FIT_BY_SCALING,   // the same, through a factor for each side, which may round otherwise
  IMAGE_FIT_INSIDE,       // as large as both allow
  IMAGE_FIT_NEARER_SIDE,  // it meets the one that changes it less
} image_fit;

typedef enum image_rounding {
  IMAGE_ROUND_DOWN,
  IMAGE_ROUND_HALF_UP,
  IMAGE_ROUND_HALF_EVEN,
} image_rounding;

// Unless given, the picture takes the input's size, or keeps its own if it is to be cropped.
// Given with no sizes, it keeps its own.
typedef struct image_sizing {
  bool given;
  int shorter, longest;  // the shorter side's length, and a cap on the longer side
  int width, height;
  image_fit fit;
  int multiple;  // each side is then rounded to a multiple of this, or with 0 to whole pixels
  image_rounding rounding;
  bool yields;  // see image_recipe_yield()
} image_sizing;

// Zeros that are added after normalising, on the right and at the bottom.
typedef struct image_padding {
  int multiple;       // up to a multiple of this
  int width, height;  // or up to this size
  bool centred;       // on all four sides
  bool mirrored;      // the picture's mirror image in place of zeros, and always at least one pixel
} image_padding;

typedef struct image_cropping {
  bool given;
  int width, height;  // 0 for no crop
  bool round_down;    // an odd margin, as in transformers; torchvision rounds it to even
} image_cropping;

// Keeps the picture's proportions, and pads it to the size that it is given with a grey level.
typedef struct image_letterbox {
  bool given, centred;
  bool round_down;  // the resized sides, as YOLOX does; others round them to the nearest
  int level;
} image_letterbox;

#define IMAGE_LETTERBOX_LEVEL 114  // what YOLO detectors are trained with

// No number, one for all channels, or one for each.
typedef struct image_numbers {
  int count;
  double values[3];
} image_numbers;

// Zero is the default of every field.
typedef struct image_recipe {
  image_sizing resize;
  image_cropping crop;
  image_padding pad;
  image_letterbox letterbox;
  int multiple;  // of the sides: a letterbox is padded to it, and any other picture is resized
  bool filter_given;
  image_filter filter;
  image_numbers scale, mean, std;
  double offset;  // subtracted after scaling
  bool bgr;
} image_recipe;

extern const image_recipe image_imagenet_recipe;

// Fills what `recipe` leaves open from `defaults`.
void image_recipe_complete(image_recipe *recipe, const image_recipe *defaults);
void image_recipe_describe(const image_recipe *recipe, const image_layout *layout, char *text,
                           size_t size);
// Whether a mean lies outside the scaled pixels' range: a sign of a wrong scale.
bool image_recipe_mean_is_stray(const image_recipe *recipe, const image_layout *layout);
// What the input gets for a pixel's level, or for PADDING_LEVEL.
double image_recipe_value(const image_recipe *recipe, pipit_type type, int channel, int level);

// False if an input of this shape, with dynamic sizes negative, holds no picture.
bool image_layout_find(pipit_type type, int rank, const int64_t *shape, image_layout *layout);
// A dense tensor with no data, which holds one picture of the layout's size.
pipit_tensor image_layout_tensor(const image_layout *layout);

// ---- geometry.c

// The width and height that the recipe or the input asks for; 0 for a side that neither names.
image_size image_recipe_target(const image_recipe *recipe, const image_layout *layout);
// Where a sizing that yields would miss the input's fixed size, changes the recipe to stretch the
// picture to that size. Says whether it did.
bool image_recipe_yield(image_recipe *recipe, const image_layout *layout, image_size own);

// Where a picture lies in its tensor.
typedef struct image_placement {
  image_span across, down;
  double ratio;  // of a letterbox's sides to the picture's, before they are rounded
} image_placement;

PIPIT_MUST_USE pipit_status image_place(const image_recipe *recipe, const image_layout *layout,
                                        image_size own, image_placement *placement);

#endif  // TOOLS_IMAGE_PREPARE_H
