#include "tests/ops/kernel_check.h"

// The indices and weights that make `size` elements out of those from `low` to `high`.
#define TABLE(low, high, size, taps) \
  TYPED(PIPIT_INT32, low, high, size, taps), TYPED(PIPIT_FLOAT32, 0.1, 0.5, size, taps)
#define GRID(...) TYPED(PIPIT_FLOAT32, -1.7, 1.7, __VA_ARGS__)
#define MODES(filter, padding) OP_STRING("mode", filter), OP_STRING("padding_mode", padding)
#define BOXES(low, high, count) \
  TYPED(PIPIT_FLOAT32, low, high, count, 4), TYPED(PIPIT_INT64, 0, 1, count)
#define BINS(height, width) OP_INT("output_height", height), OP_INT("output_width", width)

static const kernel_case cases[] = {
    {"pipit.Interpolate",
     {F32(2, 16, 5, 7), TABLE(0, 4, 9, 2), TABLE(0, 6, 11, 2)},
     {ATTR_INTS("axes", 2, 3)}},
    {"pipit.Interpolate",
     {F32(1, 3, 9, 7), TABLE(0, 6, 5, 5), TABLE(0, 8, 4, 3)},
     {ATTR_INTS("axes", 3, 2)}},
    {"pipit.Interpolate", {F32(5, 24), TABLE(0, 4, 13, 4)}, {ATTR_INTS("axes", 0)}},
    {"pipit.Interpolate",
     {F32(8, 3, 2), TABLE(-1, 2, 9, 1), TABLE(-1, 1, 7, 1)},
     {ATTR_INTS("axes", 1, 2), OP_FLOAT("outside", 7)}},
    {"pipit.Interpolate",
     {TYPED(PIPIT_INT64, -1e17, 1e17, 3, 5), TABLE(0, 4, 11, 1)},
     {ATTR_INTS("axes", 1)}},

    {"GridSample", {F32(2, 3, 5, 7), GRID(2, 4, 9, 2)}},
    {"GridSample",
     {F32(1, 2, 5, 7), GRID(1, 3, 5, 2)},
     {MODES("cubic", "reflection"), OP_INT("align_corners", 1)}},
    {"GridSample", {F32(2, 2, 3, 4, 5), GRID(2, 3, 2, 5, 3)}, {MODES("linear", "border")}},
    {"GridSample",
     {TYPED(PIPIT_INT32, -99, 99, 1, 2, 5, 7), GRID(1, 3, 5, 2)},
     {MODES("nearest", "zeros")}},
    {"GridSample", {F32(2, 19, 6), TYPED(PIPIT_FLOAT64, -1.2, 1.2, 2, 9, 1)}},

    {"RoiAlign", {F32(2, 19, 6, 9), BOXES(-3, 12, 5)}, {BINS(2, 3)}},
    {"RoiAlign",
     {F32(2, 32, 7, 5), BOXES(-4, 20, 7)},
     {BINS(3, 2), OP_INT("sampling_ratio", 2), OP_FLOAT("spatial_scale", 0.5f)}},
    {"RoiAlign",
     {F32(2, 3, 7, 5), BOXES(0, 7, 4)},
     {OP_STRING("mode", "max"), OP_STRING("coordinate_transformation_mode", "output_half_pixel")}},
    // Boxes far larger than the image, and a batch that lacks the second image.
    {"RoiAlign", {F32(2, 1, 4, 4), BOXES(-1e30, 1e30, 9)}},
    {"RoiAlign", {F32(1, 3, 4, 4), BOXES(0, 4, 30)}},
};

KERNEL_CASES(resize, cases);
