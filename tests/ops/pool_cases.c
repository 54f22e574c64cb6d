#include "tests/ops/kernel_check.h"

#define KERNEL(...) ATTR_INTS("kernel_shape", __VA_ARGS__)
#define STRIDES(...) ATTR_INTS("strides", __VA_ARGS__)
#define PADS(...) ATTR_INTS("pads", __VA_ARGS__)
#define DILATIONS(...) ATTR_INTS("dilations", __VA_ARGS__)
#define CEIL_MODE OP_INT("ceil_mode", 1)
#define WITH_PADDING OP_INT("count_include_pad", 1)

static const kernel_case cases[] = {
    {"MaxPool", {F32(2, 24, 11, 9)}, {KERNEL(3, 3), STRIDES(2, 2), PADS(1, 1, 1, 1)}},
    {"MaxPool", {F32(2, 5, 7, 9)}, {KERNEL(2, 2), STRIDES(2, 2), CEIL_MODE}},
    {"MaxPool", {F32(1, 8, 9, 11)}, {KERNEL(5, 4), DILATIONS(2, 1), PADS(3, 0, 1, 2)}},
    {"MaxPool", {F32(1, 8, 9, 11)}, {KERNEL(5, 4), PADS(3, 0, 1, 2)}},
    {"MaxPool", {F32(2, 3, 19)}, {KERNEL(4), STRIDES(3)}},
    {"MaxPool", {F32(1, 83, 5, 4)}, {KERNEL(3, 2), PADS(1, 1, 1, 0)}},
    {"MaxPool", {F32(1, 8, 5, 4, 7)}, {KERNEL(2, 3, 2), STRIDES(2, 1, 2)}},
    {"MaxPool", {F32(2, 3, 5, 7)}, {KERNEL(2, 3), PADS(1, 1, 0, 1)}, 2},
    {"MaxPool",
     {TYPED(PIPIT_INT8, -128, -90, 1, 3, 5, 7)},
     {KERNEL(3, 3), OP_INT("storage_order", 1)},
     2},
    {"MaxPool", {TYPED(PIPIT_UINT8, 0, 255, 1, 83, 5, 4)}, {KERNEL(3, 2), PADS(1, 1, 1, 0)}},
    {"MaxPool", {TYPED(PIPIT_INT8, -128, 127, 2, 19, 5, 4)}, {KERNEL(2, 2), STRIDES(2, 1)}},
    {"AveragePool", {F32(2, 16, 7, 9)}, {KERNEL(3, 3), PADS(1, 1, 1, 1)}},
    {"AveragePool", {F32(2, 11, 7, 9)}, {KERNEL(3, 3), PADS(1, 1, 1, 1), WITH_PADDING}},
    {"AveragePool",
     {F32(1, 8, 8, 9)},
     {KERNEL(3, 2), STRIDES(2, 3), PADS(1, 0, 1, 0), CEIL_MODE, WITH_PADDING}},
    {"AveragePool", {F32(3, 8, 7, 7)}, {KERNEL(7, 7)}},
    {"AveragePool", {F32(1, 70, 4, 5)}, {KERNEL(2, 3)}},
    {"AveragePool", {F32(2, 1, 9, 5)}, {KERNEL(4, 1), OP_STRING("auto_pad", "SAME_LOWER")}},
    {"AveragePool", {F32(1, 3, 5, 6, 7)}, {KERNEL(2, 2, 3), DILATIONS(2, 1, 2)}},
    {"AveragePool", {TYPED(PIPIT_FLOAT64, -1, 1, 1, 3, 9)}, {KERNEL(3)}},
    {"LpPool", {F32(2, 3, 7, 5)}, {KERNEL(3, 2), PADS(1, 0, 0, 1), OP_INT("p", 3)}},
};

KERNEL_CASES(pool, cases);
