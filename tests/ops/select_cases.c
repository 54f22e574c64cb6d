#include <math.h>

#include "tests/ops/kernel_check.h"

#define NUMBER(value) SCALAR(PIPIT_FLOAT32, value)
#define VALUES(list, ...) \
  { PIPIT_FLOAT32, KERNEL_RANK(__VA_ARGS__), {__VA_ARGS__}, .values = (list) }
#define NMS(images, classes, boxes, limit, iou, ...)                                               \
  "NonMaxSuppression",                                                                             \
      {F32(images, boxes, 4), F32(images, classes, boxes), INTS(limit), NUMBER(iou), __VA_ARGS__}, \
      .output_count = 2

// Twins, and boxes that are empty, flipped, endless or NaN.
static const double odd_boxes[][4] = {
    {0, 0, 1, 1},   {0, 0, 1, 1},   {1, 1, 0, 0.1}, {2, 2, 2, 2},        {NAN, 0, 1, 1},
    {0, 0, NAN, 1}, {0, 0, 1, 0.5}, {5, 5, 6, 6},   {0, 0, INFINITY, 1}, {5, 5, 6, 6.5}};
static const double odd_scores[][10] = {{0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5},
                                        {NAN, -0.0, 0, -INFINITY, INFINITY, 3, -1, -0.0, 2, 0}};
#define ODD VALUES(odd_boxes[0], 1, 10, 4), VALUES(odd_scores[0], 1, 2, 10), INTS(99), NUMBER(0.5)

static const kernel_case cases[] = {
    {"NonZero", {LIST(PIPIT_FLOAT32, 0, NAN, -0.0, 1e-40, -INFINITY, 0, 2)}, .output_count = 2},
    {"NonZero", {NUMBER(3)}, .output_count = 2},
    {"NonZero", {F32(0, 3)}, .output_count = 2},
    {"NonZero", {F32(2, 3, 5, 7)}, .output_count = 2},
    {"NonZero", {TYPED(PIPIT_INT64, -1, 1, 8192)}, .output_count = 2},
    {"NonZero", {TYPED(PIPIT_BOOL, 0, 1, 3, 17, 1001)}, .output_count = 2},
    // Each block takes several tiles.
    {"NonZero", {TYPED(PIPIT_BOOL, 0, 1, 8400001)}, .output_count = 2},

    {"NonMaxSuppression", {ODD}, .output_count = 2},
    {"NonMaxSuppression", {ODD, NUMBER(0)}, .output_count = 2},
    {"NonMaxSuppression", {ODD, NUMBER(NAN)}, {OP_INT("center_point_box", 1)}, .output_count = 2},
    {"NonMaxSuppression", {F32(1, 5, 4), F32(1, 2, 5)}, .output_count = 2},
    {NMS(1, 2, 0, 5, 0.5, ABSENT)},
    {NMS(2, 3, 70, 7, 0.3, NUMBER(-0.5))},
    {NMS(3, 101, 33, 33, 0, ABSENT)},
    // Just over the default shared memory. It comes before any case that raises the limit.
    {NMS(1, 2, 2500, 1100, 0.8, ABSENT)},
    {NMS(1, 20, 8400, 100, 0.45, NUMBER(0.99))},
    // More candidates than shared memory holds.
    {NMS(1, 1, 17000, 1e9, 0.2, ABSENT)},

    {"pipit.Unravel", {TYPED(PIPIT_INT32, 0, 104, 300), INTS(200), INTS(3, 5, 7)}},
    {"pipit.Unravel",
     {TYPED(PIPIT_INT32, 0, 104, 9), INTS(9), INTS(3, 5, 7)},
     {OP_INT("as_rows", 1)}},
};

KERNEL_CASES(select, cases);
