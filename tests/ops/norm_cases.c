#include "ops/norm/norm.h"
#include "tests/ops/kernel_check.h"

#define AXIS(axis) OP_INT("axis", axis)
#define KIND(kind) OP_INT("kind", kind)
#define LOGITS(...) TYPED(PIPIT_FLOAT32, -8, 8, __VA_ARGS__)

static const kernel_case cases[] = {
    // Rows held by part of a warp, a warp and a block; then too long to hold.
    {"Softmax", {LOGITS(37, 2)}},
    {"Softmax", {LOGITS(2, 9, 40)}},
    {"Softmax", {LOGITS(5, 197)}},
    {"Softmax", {LOGITS(11, 33)}},
    {"Softmax", {LOGITS(2, 4, 127)}},
    {"Softmax", {LOGITS(5, 257)}},
    {"Softmax", {LOGITS(3, 1023)}},
    {"Softmax",
     {{PIPIT_FLOAT32,
       2,
       {3, 35},
       .values = (const double[3 * 35]){-INFINITY, [34] = 60000, [40] = NAN, [104] = INFINITY}}}},
    {"Softmax", {LOGITS(3, 1000)}},
    {"Softmax", {LOGITS(2, 4104)}},
    {"Softmax", {LOGITS(2, 2503)}},
    {"Softmax", {LOGITS(16392)}},
    {"Softmax", {LOGITS(2, 21, 5, 7)}, {AXIS(1)}},
    {"Softmax", {LOGITS(301, 11)}, {AXIS(0)}},
    {"Softmax", {LOGITS(2, 3, 5, 8)}, {AXIS(1), OP_INT("flatten", 1)}},
    {"Softmax", {LIST(PIPIT_FLOAT32, 1, -INFINITY, -60000, 2)}},
    {"Softmax", {TYPED(PIPIT_FLOAT64, -8, 8, 3, 7)}},
    {"LogSoftmax", {LOGITS(7, 24)}},
    {"LogSoftmax", {LOGITS(3, 5, 7)}, {AXIS(1)}},
    {"LogSoftmax", {LOGITS(2, 2503)}},

    // One part and several, groups within a vector and across vectors, and single channels.
    {"pipit.GroupNorm", {F32(2, 16, 5, 7), F32(16), F32(16)}, {OP_INT("groups", 16)}},
    {"pipit.GroupNorm",
     {F32(1, 136, 23, 29), F32(136), F32(136), F32(1, 136, 23, 29)},
     {OP_INT("groups", 68)},
     .epilogue = {OP_ACTIVATION_CLIP, 0, INFINITY}},
    {"pipit.GroupNorm",
     {F32(3, 120, 301), F32(120)},
     {OP_INT("groups", 12)},
     .epilogue = {OP_ACTIVATION_SWISH}},
    {"pipit.GroupNorm", {TYPED(PIPIT_FLOAT32, 99, 101, 1, 256, 3, 4, 9), F32(256), F32(256)}},
    {"pipit.GroupNorm",
     {F32(2, 45, 9, 11), F32(45), F32(45), F32(2, 45, 9, 11)},
     {OP_INT("groups", 15)}},
    {"pipit.GroupNorm", {F32(2, 8, 1), F32(8), F32(8)}, {OP_INT("groups", 2)}},

    {"pipit.RowNorm", {F32(5, 768), F32(768), F32(768)}},
    // On the small card, a thread holds three packs or four, and later rows are prefetched.
    {"pipit.RowNorm", {F32(70, 760), F32(760), F32(760)}},
    {"pipit.RowNorm", {F32(19, 2040), F32(2040), F32(2040), F32(19, 2040)}, .output_count = 2},
    {"pipit.RowNorm", {F32(3, 7, 24), F32(24), F32(24), F32(3, 7, 24)}, .output_count = 4},
    {"pipit.RowNorm", {F32(3, 5, 77), F32(77), ABSENT, F32(5, 77)}, .output_count = 2},
    {"pipit.RowNorm", {F32(3, 5, 16), ABSENT, F32(16), F32(5, 1)}},
    {"pipit.RowNorm", {F32(2, 4104), F32(4104), F32(4104), F32(4104)}, .output_count = 2},
    {"pipit.RowNorm", {F32(16392), F32(16392), F32(16392), F32(16392)}, .output_count = 2},
    {"pipit.RowNorm", {F32(2, 3, 5, 7), F32(5, 7), F32(5, 7)}, {AXIS(2)}, 4},
    {"pipit.RowNorm", {F32(1, 3, 2503)}},
    {"pipit.RowNorm", {LIST(PIPIT_FLOAT32, 300, -300)}},
    {"pipit.RowNorm", {TYPED(PIPIT_FLOAT64, -1, 1, 3, 9)}, .output_count = 4},
    {"pipit.RowNorm", {F32(7, 136), F32(136)}, {KIND(NORM_RMS)}},
    {"pipit.RowNorm", {F32(3, 9, 5)}, {KIND(NORM_L1), AXIS(1), OP_INT("axis_count", 1)}},
    {"pipit.RowNorm", {F32(3, 384)}, {KIND(NORM_L2)}},
    {"pipit.RowNorm", {LIST(PIPIT_FLOAT32, 0, 0, 0)}, {KIND(NORM_L2)}},
};

KERNEL_CASES(norm, cases);
