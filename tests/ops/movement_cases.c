#include <math.h>

#include "tests/ops/kernel_check.h"

#define INDICES(size, ...) TYPED(PIPIT_INT64, -(size), (size)-1, __VA_ARGS__)
#define I16(...) TYPED(PIPIT_INT16, -999, 999, __VA_ARGS__)
#define SPECIAL LIST(PIPIT_FLOAT32, NAN, INFINITY, -INFINITY, 0, -0.5, 2.5, 1e9, -3.4e38)
#define TO(type) \
  { OP_INT("to", type) }
#define AXIS(axis) OP_INT("axis", axis)

static const kernel_case cases[] = {
    // The layouts that a case is tried in make these packs, tiles of both sizes, or neither.
    {"pipit.Copy", {F32(2, 3, 5, 7)}},
    {"pipit.Copy", {F32(2, 24, 5, 12)}},
    {"pipit.Copy", {F32(3, 37, 40)}},
    {"pipit.Copy", {F32(2, 33, 17, 19)}},
    {"pipit.Copy", {F32(2, 72, 13, 8)}},
    {"pipit.Copy", {F32(1, 1031, 1021)}},
    {"pipit.Copy", {F32(2, 3, 2, 2, 3, 2, 2, 3)}},
    {"pipit.Copy", {SCALAR(PIPIT_FLOAT32, 3)}},
    {"pipit.Copy", {SPECIAL}, TO(PIPIT_FLOAT16)},
    {"pipit.Copy", {TYPED(PIPIT_INT64, -0x1p62, 0x1p62, 3, 5, 7)}},
    {"pipit.Copy", {TYPED(PIPIT_BOOL, 0, 1, 3, 17, 24)}},
    {"pipit.Copy", {TYPED(PIPIT_FLOAT64, 0, 0, 3, 5, 7)}},
    {"pipit.CopyParts", {F32(2, 16, 9, 40), F32(2, 8, 9, 40)}, .output_count = 2},
    {"pipit.CopyParts", {F32(3, 4, 12), F32(3, 700, 12), F32(3, 4, 12)}, .output_count = 3},
    {"pipit.CopyParts",
     {F32(5, 1), F32(5, 7), F32(5, 999), F32(5, 2), F32(5, 8), F32(5, 3)},
     .output_count = 6},

    {"Cast", {F32(2, 3, 5, 8)}, TO(PIPIT_FLOAT16)},
    {"Cast", {SPECIAL}, TO(PIPIT_FLOAT16)},
    {"Cast", {TYPED(PIPIT_BFLOAT16, -99, 99, 5, 12)}, TO(PIPIT_FLOAT32)},
    {"Cast", {SPECIAL}, TO(PIPIT_BOOL)},
    {"Cast", {SPECIAL}, TO(PIPIT_INT64)},
    {"Cast", {TYPED(PIPIT_BOOL, 0, 1, 5, 12)}, TO(PIPIT_FLOAT32)},
    {"Cast", {TYPED(PIPIT_UINT8, 0, 255, 2, 3, 5, 7)}, TO(PIPIT_FLOAT32)},
    {"Cast", {TYPED(PIPIT_INT32, -99999, 99999, 5, 7)}, TO(PIPIT_FLOAT16)},
    {"Cast", {I16(5, 7)}, TO(PIPIT_UINT8)},

    {"pipit.Gather", {F32(29, 72), INDICES(29, 3, 11)}},
    {"pipit.Gather", {F32(29, 12), TYPED(PIPIT_INT32, -29, 28, 7)}},
    {"pipit.Gather", {F32(3, 5, 7, 2), INDICES(5, 2, 3)}, {AXIS(1)}},
    {"pipit.Gather", {F32(5, 9), INDICES(9, 16)}, {AXIS(-1)}},
    {"pipit.Gather", {F32(3, 5, 8), SCALAR(PIPIT_INT64, -1)}, {AXIS(1)}},
    {"pipit.Gather", {I16(5, 7), INDICES(5, 9)}},
    {"pipit.Gather", {F32(5, 8), INTS(0, 5, -0x1p63)}},
    {"pipit.Gather", {I16(0, 3), INTS(0)}},
    {"GatherElements", {F32(3, 5, 7), INDICES(5, 2, 9, 7)}, {AXIS(1)}},
    {"GatherElements", {I16(3, 5), INDICES(9, 3, 8)}, {AXIS(1)}},
    {"GatherND", {F32(5, 5, 8), INDICES(5, 3, 7, 2)}},
    {"GatherND", {F32(3, 5, 5), INDICES(5, 3, 7, 2)}, {OP_INT("batch_dims", 1)}},
    {"GatherND", {I16(3, 5, 7), INDICES(3, 4, 1)}},

    // Many of these updates name the same place.
    {"pipit.ScatterElements", {F32(3, 5, 7), INDICES(5, 2, 99, 7), F32(2, 99, 7)}, {AXIS(1)}},
    {"pipit.ScatterElements",
     {F32(5, 7), INDICES(5, 19, 7), F32(19, 7)},
     {OP_STRING("reduction", "add")}},
    {"pipit.ScatterElements",
     {I16(5, 7), INDICES(7, 5, 9), I16(5, 9)},
     {AXIS(1), OP_STRING("reduction", "max")}},
    {"pipit.ScatterElements", {F32(3), INTS(1, 3), F32(2)}},
    {"pipit.ScatterND", {F32(5, 5, 3), INDICES(5, 7, 13, 2), F32(7, 13, 3)}},
    {"pipit.ScatterND", {F32(5, 7), INDICES(5, 1, 1), F32(1, 7)}},
    {"pipit.ScatterND", {F32(5, 7), INDICES(5, 0, 1), F32(0, 7)}},
    {"pipit.ScatterND", {F32(5, 7), INDICES(5, 9, 1), F32(9, 7)}, {OP_STRING("reduction", "min")}},
    {"pipit.ScatterND", {I16(5, 5), INDICES(5, 29, 2), I16(29)}, {OP_STRING("reduction", "mul")}},

    {"Pad", {F32(2, 3, 5, 7), INTS(0, 0, 1, 2, 0, 1, 3, 0)}},
    {"Pad", {F32(2, 16, 5, 8), INTS(0, 0, 1, 2, 0, 0, 3, 1), SCALAR(PIPIT_FLOAT32, 1.5)}},
    {"Pad", {F32(3, 5, 7), INTS(-2, 3, 1, -1), SCALAR(PIPIT_FLOAT32, 1.5), INTS(-1, 1)}},
    {"Pad", {F32(2, 8, 5, 4), INTS(0, 0, 2, 9, 0, 0, 1, 3)}, {OP_STRING("mode", "reflect")}},
    {"Pad", {F32(1, 5, 7), INTS(2, -1, 3, 1, 2, 0)}, {OP_STRING("mode", "edge")}},
    {"Pad", {I16(3, 5), INTS(7, 1, 2, 11)}, {OP_STRING("mode", "wrap")}},
    {"Pad", {I16(0, 3), INTS(1, 0, 1, 1), SCALAR(PIPIT_INT16, -7)}},
};

KERNEL_CASES(movement, cases);
