#include <math.h>

#include "tests/ops/kernel_check.h"

#define U8(...) TYPED(PIPIT_UINT8, 0, 255, __VA_ARGS__)
#define S8(...) TYPED(PIPIT_INT8, -128, 127, __VA_ARGS__)
#define U4(...) TYPED(PIPIT_UINT8, 0, 15, __VA_ARGS__)
#define S4(...) TYPED(PIPIT_INT8, -8, 7, __VA_ARGS__)
#define ALL(type, value, ...) TYPED(type, value, value, __VA_ARGS__)
#define OFFSETS(...) TYPED(PIPIT_INT32, -9999, 9999, __VA_ARGS__)
#define SCALES(...) TYPED(PIPIT_FLOAT32, 1e-4, 2e-3, __VA_ARGS__)
#define U8_ZERO SCALAR(PIPIT_UINT8, 117)
#define S8_ZERO SCALAR(PIPIT_INT8, -5)
#define NO_ADDENDS ABSENT, ABSENT
#define TO(type, zero) OP_INT("y_type", type), OP_INT("y_zero", zero), OP_FLOAT("y_factor", 0.5f)
#define STRIDES(...) ATTR_INTS("strides", __VA_ARGS__)
#define PADS(...) ATTR_INTS("pads", __VA_ARGS__)
#define DILATIONS(...) ATTR_INTS("dilations", __VA_ARGS__)
#define GROUPS(count) OP_INT("group", count)
#define BLOCKS(bits, size) OP_INT("bits", bits), OP_INT("block_size", size)
// Few bits, so that a fused multiply-add rounds as two operations do.
#define NUMBERS(...)                                                      \
  {                                                                       \
    "numbers", PIPIT_ATTRIBUTE_FLOATS, 4, (const float[]) { __VA_ARGS__ } \
  }

static const kernel_case cases[] = {
    {"pipit.Quantize", {F32(2, 3, 37), SCALAR(PIPIT_FLOAT32, 0.005), U8_ZERO}},
    {"pipit.Quantize", {F32(2, 19, 5), TYPED(PIPIT_FLOAT32, 0.004, 0.02, 19, 1), S8(19, 1)}},
    {"pipit.Quantize",
     {LIST(PIPIT_FLOAT32, 0.5, 1.5, 2.5, -0.5, NAN, INFINITY, -INFINITY, 6e4, -6e4),
      SCALAR(PIPIT_FLOAT32, 1), S8_ZERO}},
    {"pipit.Dequantize", {U8(2, 3, 37), SCALAR(PIPIT_FLOAT32, 0.02), U8_ZERO}},
    {"pipit.Dequantize", {S8(3, 4, 21), F32(3, 1, 21), F32(3, 1, 21)}},
    {"pipit.AddLevels", {U8(2, 19, 3, 5), U8(2, 19, 3, 5)}, {NUMBERS(0.75f, 0.625f, -40.5f, 0)}},
    {"pipit.AddLevels", {S8(7, 1), S8(2, 7, 35)}, {NUMBERS(1.25f, 0.5f, 3, 0)}},
    {"pipit.MulLevels", {U8(2, 19, 3, 5), U8(2, 19, 1, 1)}, {NUMBERS(100, 3, 0.007f, 120)}},
    {"pipit.LookUp", {U8(2, 5, 71), S8(256)}},
    {"pipit.LookUp", {S8(3, 40, 2, 3), U8(256)}},
    {"pipit.Unpack", {U8(3, 7)}, {OP_INT("signed", 1)}},

    // The largest sums, which would saturate in 16 bits.
    {"pipit.IntegerMatMul", {ALL(PIPIT_UINT8, 255, 2, 33025), ALL(PIPIT_INT8, -128, 33025, 1)}},
    {"pipit.IntegerMatMul", {U8(37), U8(37, 5), NO_ADDENDS, U8(5), ABSENT, U8_ZERO}},
    {"pipit.IntegerMatMul",
     {S8(2, 5, 33), S8(33, 70), NO_ADDENDS, S8(70), ABSENT, S8_ZERO, OFFSETS(70)}},
    {"pipit.IntegerMatMul",
     {U8(103, 16), S8(16, 45), NO_ADDENDS, ABSENT, SCALES(45), U8_ZERO, OFFSETS(45)},
     {TO(PIPIT_UINT8, 99)},
     .epilogue = {OP_ACTIVATION_CLIP, -20, 30}},
    {"pipit.IntegerMatMul",
     {U8(7, 24), U8(24, 19), F32(19), F32(7, 19), U8(19), SCALES(19), U8_ZERO},
     .epilogue = {OP_ACTIVATION_GELU}},
    {"pipit.IntegerConv",
     {U8(2, 3, 11, 14), S8(20, 3, 3, 5), NO_ADDENDS, ABSENT, SCALES(20), U8_ZERO, OFFSETS(20)},
     {STRIDES(2, 1), PADS(1, 2, 0, 1), TO(PIPIT_UINT8, 3)}},
    {"pipit.IntegerConv",
     {S8(1, 70, 5, 6), U8(6, 35, 2, 2), NO_ADDENDS, U8(6), SCALES(6), S8_ZERO},
     {GROUPS(2), DILATIONS(2, 3), PADS(1, 0, 1, 4), TO(PIPIT_INT8, -7)},
     .epilogue = {OP_ACTIVATION_LEAKY, 0.25f}},
    {"pipit.IntegerConv",
     {U8(2, 16, 7, 5), U8(6, 8, 1, 1), NO_ADDENDS, U8(6), ABSENT, U8_ZERO},
     {GROUPS(2), STRIDES(2, 2)}},
    {"pipit.IntegerConv",
     {U8(1, 4, 3, 4, 5), S8(3, 4, 2, 3, 2), F32(3), F32(1, 3, 3, 2, 4), ABSENT, SCALES(3), U8_ZERO},
     {PADS(1, 0, 0, 0, 0, 0)}},
    {"pipit.IntegerConv",
     {U8(1, 2, 300), S8(3, 2, 130), NO_ADDENDS, ABSENT, ABSENT, U8_ZERO},
     {DILATIONS(2)}},
    {"pipit.IntegerConv",
     {U8(1, 80, 6, 7), S8(80, 1, 3, 3), NO_ADDENDS, ABSENT, SCALES(80), U8_ZERO, OFFSETS(80)},
     {GROUPS(80), PADS(1, 1, 1, 1), TO(PIPIT_UINT8, 128)}},
    {"pipit.IntegerConv",
     {S8(2, 19, 11, 13), U8(19, 1, 5, 2), NO_ADDENDS, U8(19), ABSENT, S8_ZERO},
     {GROUPS(19), STRIDES(1, 2), DILATIONS(1, 3), PADS(2, 0, 1, 2)}},

    {"pipit.BlockMatMul",
     {F32(1, 72), U4(72, 70), F32(70), ABSENT, U4(3, 70), F32(3, 70)},
     {BLOCKS(4, 32)}},
    {"pipit.BlockMatMul",
     {F32(3, 35), S8(35, 64), ABSENT, F32(3, 64), S8(1, 64), SCALES(1, 64)},
     {BLOCKS(8, 35)}},
    {"pipit.BlockMatMul",
     {F32(2, 24), U8(24, 64), NO_ADDENDS, F32(3, 64), SCALES(3, 64)},
     {BLOCKS(8, 8)}},
    {"pipit.BlockMatMul",
     {F32(2, 4, 150), S4(150, 67), NO_ADDENDS, S4(4, 67), F32(4, 67)},
     {BLOCKS(4, 48)},
     .epilogue = {OP_ACTIVATION_SWISH}},
    {"pipit.BlockMatMul",
     {F32(6, 77), U4(77, 83), F32(83), ABSENT, U4(3, 83), F32(3, 83)},
     {BLOCKS(4, 32), OP_INT("rounds_x", 1)}},
    {"pipit.BlockMatMul",
     {F32(5, 35), S8(35, 70), NO_ADDENDS, S8(3, 70), SCALES(3, 70)},
     {BLOCKS(8, 16), OP_INT("rounds_x", 1)}},
    {"pipit.BlockMatMul",
     {F32(200, 16), U4(16, 3), NO_ADDENDS, U4(1, 3), F32(1, 3)},
     {BLOCKS(4, 16)}},

    {"pipit.ChooseLevels", {F32(9, 70)}, {OP_INT("bits", 8)}, 3},
    {"pipit.ChooseLevels", {TYPED(PIPIT_BFLOAT16, -1, 3, 300, 64)}, {OP_INT("bits", 4)}, 3},
    {"pipit.ChooseLevels",
     {{PIPIT_FLOAT32,
       2,
       {7, 2},
       .values = (const double[]){0, 0, 1, 2, -3, -3, NAN, 1, 1, INFINITY, 3e38, -3e38, 1e-44, 0}}},
     {OP_INT("bits", 4)},
     3},
};

KERNEL_CASES(quantized, cases);
