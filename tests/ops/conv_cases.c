#include "tests/ops/kernel_check.h"

#define RELU .epilogue = {OP_ACTIVATION_CLIP, 0, INFINITY}
#define LIMITED .epilogue = {OP_ACTIVATION_SWISH, 0, 0, -1.5f, 1}
#define PADS(...) ATTR_INTS("pads", __VA_ARGS__)
#define STRIDES(...) ATTR_INTS("strides", __VA_ARGS__)
#define DILATIONS(...) ATTR_INTS("dilations", __VA_ARGS__)
#define GROUPS(count) OP_INT("group", count)
// The activations of an expansion and of its depthwise convolution, then alpha and beta of each,
// and then the limits of each.
#define STAGES(first, second, ...)                                              \
  ATTR_INTS("activations", OP_ACTIVATION_##first, OP_ACTIVATION_##second), {    \
    "coefficients", PIPIT_ATTRIBUTE_FLOATS, 8, (const float[8]) { __VA_ARGS__ } \
  }

static const kernel_case cases[] = {
    // Whole chunks of channels. On the harness's small card the first three take the large tiles;
    // on a whole one, the long depths are split across a cluster.
    {"Conv",
     {F32(2, 24, 11, 11), F32(252, 24, 3, 3), F32(252), F32(2, 252, 11, 11)},
     {PADS(1, 1, 1, 1)},
     RELU},
    {"Conv", {F32(1, 40, 15, 17), F32(60, 40, 3, 3), F32(60)}, {PADS(1, 1, 1, 1)}},
    {"Conv", {F32(1, 56, 9, 13), F32(61, 56, 3, 3), ABSENT, F32(1, 61, 9, 13)}, {PADS(1, 1, 1, 1)}},
    {"Conv",
     {F32(1, 264, 7, 7), F32(68, 264, 3, 3), F32(68), F32(1, 68, 7, 7)},
     {PADS(1, 1, 1, 1)},
     RELU},
    {"Conv", {F32(3, 16, 9, 7), F32(20, 16, 1, 1)}, {STRIDES(2, 2)}},
    {"Conv", {F32(2, 32, 1, 1), F32(8, 32, 1, 1), F32(8)}, .epilogue = {OP_ACTIVATION_SWISH}},
    {"Conv",
     {F32(2, 24, 10, 13), F32(15, 8, 2, 3), F32(15), F32(2, 15, 5, 4)},
     {GROUPS(3), PADS(0, 2, 1, 0), STRIDES(2, 3), DILATIONS(1, 2)}},
    {"Conv", {F32(1, 32, 6, 5), F32(24, 16, 3, 3), F32(24)}, {GROUPS(2), PADS(1, 1, 1, 1)}},
    {"Conv", {F32(2, 8, 37), F32(12, 8, 5), F32(12)}, {PADS(4, 0), DILATIONS(2)}},
    {"Conv", {F32(1, 8, 5, 6, 7), F32(4, 8, 3, 2, 3)}, {PADS(1, 0, 2, 1, 1, 0), STRIDES(2, 1, 1)}},

    // Volumes.
    {"Conv",
     {F32(2, 24, 5, 6, 7), F32(72, 24, 3, 3, 3), F32(72), F32(2, 72, 5, 6, 7)},
     {PADS(1, 1, 1, 1, 1, 1)},
     RELU},
    {"Conv",
     {F32(3, 72, 7, 9, 8), F32(20, 72, 3, 1, 2), F32(20)},
     {PADS(2, 0, 1, 1, 0, 0), STRIDES(2, 3, 1), DILATIONS(2, 1, 3)}},
    {"Conv", {F32(2, 17, 4, 5, 6), F32(16, 17, 1, 1, 1)}, {STRIDES(2, 2, 2)}},
    {"Conv", {F32(2, 16, 1, 5, 6), F32(8, 16, 1, 3, 3)}, {STRIDES(2, 1, 1)}},

    // The limits, in each kernel that has its own epilogue.
    {"Conv", {F32(1, 3, 19, 21), F32(16, 3, 3, 3), F32(16)}, LIMITED},
    {"Conv", {F32(1, 12, 9, 20), F32(12, 12, 3, 3), F32(12), F32(1, 12, 7, 18)}, LIMITED},
    {"Conv",
     {F32(1, 16, 7, 7), F32(16, 1, 3, 3), F32(16), F32(1, 16, 5, 5)},
     {GROUPS(16)},
     LIMITED},
    {"Conv", {F32(2, 32, 30, 30), F32(32, 1, 3, 3), F32(32)}, {GROUPS(32)}, LIMITED},
    {"pipit.ExpandingConv",
     {F32(1, 16, 9, 9), F32(48, 16, 1, 1), F32(48), F32(48, 1, 3, 3), F32(48)},
     {STAGES(SWISH, HARD_SWISH, 0, 0, 0, 0, -1, 1.5f, -0.5f, 1)}},

    // Few filters of 1x1. The first has enough pixels for a whole card.
    {"Conv", {F32(3, 40, 131, 131), F32(24, 40, 1, 1), F32(24), F32(3, 24, 131, 131)}},
    {"Conv", {F32(2, 136, 1501), F32(16, 136, 1)}, LIMITED},
    {"Conv", {F32(1, 140, 9, 15), F32(44, 140, 1, 1), F32(44), F32(1, 44, 9, 15)}, RELU},
    {"Conv", {F32(2, 12, 1, 1), F32(20, 12, 1, 1), F32(20), F32(2, 20, 1, 1)}},
    {"Conv", {F32(1, 8, 55, 57), F32(8, 8, 1, 1), F32(8)}, RELU},

    // Groups of a few channels. The first has enough strips for a whole card.
    {"Conv",
     {F32(4, 128, 35, 36), F32(128, 4, 3, 3), F32(128)},
     {GROUPS(32), PADS(1, 1, 1, 1)},
     RELU},
    {"Conv", {F32(2, 24, 41, 37), F32(24, 4, 3, 3)}, {GROUPS(6), STRIDES(2, 2), PADS(0, 1, 1, 0)}},
    {"Conv", {F32(2, 12, 45, 47), F32(12, 12, 3, 3), F32(12), F32(2, 12, 43, 45)}, LIMITED},
    {"Conv", {F32(1, 24, 33, 35), F32(60, 8, 3, 3)}, {GROUPS(3), PADS(1, 1, 1, 1)}},

    // Rows that end within a chunk.
    {"Conv", {F32(2, 16, 15, 17), F32(75, 16, 1, 1), F32(75)}},

    // Few channels or few filters in a group. The first two are for the small card.
    {"Conv",
     {F32(1, 32, 30, 33), F32(32, 32, 3, 3), F32(32), F32(1, 32, 30, 33)},
     {PADS(1, 1, 1, 1)},
     RELU},
    {"Conv", {F32(2, 16, 14, 15), F32(3, 16, 1, 1), F32(3)}, .epilogue = {OP_ACTIVATION_TANH}},
    {"Conv", {F32(2, 12, 19, 37), F32(44, 12, 3, 3), F32(44)}, {PADS(1, 0, 2, 1), STRIDES(2, 2)}},
    {"Conv",
     {F32(2, 20, 9, 21), F32(20, 4, 3, 3), F32(20), F32(2, 20, 9, 21)},
     {GROUPS(5), PADS(1, 1, 1, 1)}},
    {"Conv", {F32(1, 9, 700), F32(37, 9, 7), F32(37)}, {PADS(9, 9), DILATIONS(3)}},
    {"Conv", {F32(1, 48, 11, 12), F32(80, 24, 3, 1), F32(80)}, {GROUPS(2), DILATIONS(2, 1)}},
    {"Conv",
     {F32(2, 12, 5, 7, 19), F32(10, 12, 3, 2, 3), F32(10)},
     {PADS(2, 0, 1, 1, 1, 1), STRIDES(2, 1, 1), DILATIONS(2, 1, 1)}},
    // An infinity in the second group must not reach the first.
    {"Conv",
     {{PIPIT_FLOAT32, 4, {1, 8, 1, 1}, .values = (const double[]){1, 2, 3, 4, INFINITY, 6, 7, 8}},
      TYPED(PIPIT_FLOAT32, 0.1, 1, 8, 4, 1, 1)},
     {GROUPS(2)}},

    // A picture's channels, with even and odd strides.
    {"Conv",
     {F32(2, 3, 23, 37), F32(72, 3, 7, 7), F32(72)},
     {PADS(3, 3, 3, 3), STRIDES(2, 2)},
     RELU},
    {"Conv", {F32(3, 1, 11, 19), F32(8, 1, 3, 5)}, {PADS(1, 0, 2, 3)}},
    {"Conv",
     {F32(1, 4, 37, 70), F32(16, 4, 4, 4), F32(16)},
     {STRIDES(4, 4)},
     .epilogue = {OP_ACTIVATION_SWISH}},
    {"Conv", {F32(1, 2, 9, 52), F32(8, 2, 2, 1)}, {STRIDES(2, 3)}},
    {"Conv",
     {{PIPIT_FLOAT32, 4, {1, 1, 1, 5}, .values = (const double[]){1, 2, 3, INFINITY, 5}},
      TYPED(PIPIT_FLOAT32, 0.1, 1, 8, 1, 1, 3)},
     {STRIDES(1, 2)}},

    // Other channels are gathered.
    {"Conv",
     {F32(2, 3, 23, 29), F32(68, 3, 7, 7), F32(68)},
     {PADS(3, 3, 3, 3), STRIDES(2, 2)},
     RELU},
    {"Conv", {F32(1, 3, 32, 48), F32(10, 3, 16, 16), F32(10)}, {STRIDES(16, 16)}},
    {"Conv", {F32(1, 1, 9, 9), F32(5, 1, 4, 4)}, {OP_STRING("auto_pad", "SAME_LOWER")}},
    {"Conv",
     {F32(2, 15, 7, 6), F32(12, 5, 3, 3), F32(12), F32(2, 12, 7, 6)},
     {GROUPS(3), PADS(2, 2, 2, 2), DILATIONS(2, 2)}},
    {"Conv", {F32(1, 1, 300), F32(6, 1, 41)}, {STRIDES(7)}},
    {"Conv", {F32(2, 3, 4, 5, 6), F32(7, 3, 2, 3, 3)}, {PADS(1, 1, 1, 0, 1, 1)}},

    // Rows longer than one of the CPU's boxes, and pixels that see only padding.
    {"Conv", {F32(1, 4, 3, 300), F32(17, 4, 3, 3), F32(17)}, {PADS(1, 1, 1, 1)}},
    {"Conv",
     {F32(2, 5, 3, 4), F32(33, 5, 2, 2), F32(33)},
     {PADS(4, 5, 3, 6), DILATIONS(1, 5)},
     RELU},

    // Depthwise.
    {"Conv", {F32(1, 83, 6, 13), F32(83, 1, 3, 3), F32(83)}, {GROUPS(83), PADS(1, 1, 1, 1)}},
    {"Conv", {F32(1, 3, 540), F32(3, 1, 530)}, {GROUPS(3), PADS(2, 2)}},
    {"Conv",
     {F32(2, 24, 9, 11), F32(24, 1, 3, 3), F32(24), F32(2, 24, 9, 11)},
     {GROUPS(24), PADS(1, 1, 1, 1)},
     .epilogue = {OP_ACTIVATION_CLIP, 0, 1}},
    {"Conv",
     {F32(1, 16, 13, 12), F32(16, 1, 5, 5), F32(16)},
     {GROUPS(16), PADS(1, 2, 2, 1), STRIDES(2, 2)},
     .epilogue = {OP_ACTIVATION_HARD_SWISH}},
    {"Conv",
     {F32(2, 7, 8, 9), F32(7, 1, 3, 2), F32(7)},
     {GROUPS(7), DILATIONS(2, 3)},
     .epilogue = {OP_ACTIVATION_LEAKY, 0.1f}},
    {"Conv", {F32(2, 8, 21), F32(8, 1, 4)}, {GROUPS(8), PADS(3, 0)}},
    {"Conv", {F32(1, 1, 5, 5), F32(1, 1, 3, 3)}},
    {"Conv", {F32(1, 8, 50), F32(8, 1, 83), F32(8), F32(1, 8, 50)}, {GROUPS(8), PADS(41, 41)}},
    // On the harness's small card, these are large enough for strips.
    {"Conv", {F32(2, 40, 11, 13), F32(40, 1, 7, 7), F32(40)}, {GROUPS(40), PADS(3, 3, 3, 3)}},
    {"Conv", {F32(2, 40, 13, 15), F32(40, 1, 3, 3), F32(40)}, {GROUPS(40), PADS(1, 1, 1, 1)}, RELU},
    {"Conv", {F32(3, 40, 15, 19), F32(40, 1, 3, 3)}, {GROUPS(40), PADS(0, 0, 1, 1), STRIDES(2, 2)}},
    {"Conv",
     {F32(3, 48, 9, 10), F32(48, 1, 5, 5), F32(48)},
     {GROUPS(48), PADS(2, 1, 2, 2)},
     .epilogue = {OP_ACTIVATION_SWISH}},
    {"Conv",
     {F32(2, 56, 17, 13), F32(56, 1, 5, 5), F32(56)},
     {GROUPS(56), PADS(1, 2, 2, 2), STRIDES(2, 2)}},

    // An expansion and a depthwise convolution. The last has tiles that lie wholly in the padding.
    {"pipit.ExpandingConv",
     {F32(2, 24, 19, 35), F32(72, 24, 1, 1), F32(72), F32(72, 1, 3, 3), F32(72)},
     {PADS(1, 1, 1, 1), STAGES(CLIP, CLIP, 0, 2, -1, 3)}},
    {"pipit.ExpandingConv",
     {F32(1, 16, 22, 37), F32(48, 16, 1, 1), F32(48), F32(48, 1, 3, 3)},
     {PADS(0, 1, 1, 1), STRIDES(2, 2), STAGES(SWISH, NONE, 0)}},
    {"pipit.ExpandingConv",
     {F32(3, 88, 7, 7), F32(104, 88, 1, 1), ABSENT, F32(104, 1, 5, 5), F32(104)},
     {PADS(2, 2, 2, 2), STAGES(HARD_SWISH, SWISH, 0)}},
    {"pipit.ExpandingConv",
     {F32(2, 40, 21, 18), F32(24, 40, 1, 1), F32(24), F32(24, 1, 5, 5), F32(24)},
     {PADS(1, 2, 2, 1), STRIDES(2, 2), STAGES(NONE, LEAKY, 0, 0, 0.1f)}},
    {"pipit.ExpandingConv",
     {F32(1, 256, 3, 3), F32(8, 256, 1, 1), F32(8), F32(8, 1, 3, 3)},
     {STAGES(CLIP, NONE, 0, INFINITY)}},
    {"pipit.ExpandingConv",
     {F32(1, 8, 2, 1), F32(8, 8, 1, 1), F32(8), F32(8, 1, 3, 3), F32(8)},
     {PADS(36, 1, 0, 36), STAGES(SIGMOID, NONE, 0)}},

    // What only the direct kernel takes.
    {"Conv", {F32(1, 3, 6, 5), F32(6, 1, 3, 3), F32(6), F32(1, 6, 4, 3)}, {GROUPS(3)}, RELU},
    {"Conv", {F32(1, 0, 4, 4), F32(2, 0, 3, 3), F32(2)}},
    {"Conv", {TYPED(PIPIT_FLOAT64, -1, 1, 1, 3, 5, 4), TYPED(PIPIT_FLOAT64, -1, 1, 2, 3, 2, 2)}},
    {"Conv",
     {TYPED(PIPIT_INT32, -255, 255, 1, 9, 5, 4), TYPED(PIPIT_INT32, -255, 255, 2, 9, 3, 3),
      TYPED(PIPIT_INT32, -1e9, 1e9, 2)},
     {PADS(1, 1, 1, 1)}},

    {"ConvTranspose",
     {F32(2, 16, 5, 7), F32(16, 12, 4, 4), F32(12), F32(2, 12, 10, 14)},
     {STRIDES(2, 2), PADS(1, 1, 1, 1)},
     RELU},
    {"ConvTranspose",
     {F32(1, 6, 4, 3), F32(6, 2, 3, 2), F32(4)},
     {GROUPS(2), STRIDES(3, 2), DILATIONS(2, 1), ATTR_INTS("output_padding", 2, 1)}},
    {"ConvTranspose", {F32(1, 6, 70), F32(6, 1, 5)}, {GROUPS(6), STRIDES(4), DILATIONS(6)}},
    {"ConvTranspose", {F32(1, 3, 9), F32(3, 5, 3)}, {STRIDES(2), ATTR_INTS("output_shape", 20)}},
    {"ConvTranspose",
     {F32(1, 8, 3, 4, 2), F32(8, 3, 2, 3, 2)},
     {STRIDES(2, 1, 2), OP_STRING("auto_pad", "SAME_UPPER")}},
};

KERNEL_CASES(conv, cases);
