#include "tests/ops/kernel_check.h"

#define DROP_AXES OP_INT("keepdims", 0)
#define AXIS(axis) OP_INT("axis", axis)
#define NEAR_ONE(...) TYPED(PIPIT_FLOAT32, 0.9, 1.1, __VA_ARGS__)
#define EXTREMES LIST(PIPIT_FLOAT32, 1, -INFINITY, 0, -0.0, NAN, INFINITY, 1, -2)

static const kernel_case cases[] = {
    // Along rows and across them, in packs and singly, by parts of a warp up to whole blocks.
    {"ReduceMean", {F32(3, 72, 7, 7), INTS(2, 3)}},
    {"ReduceMean", {F32(2, 13, 5, 3), INTS(2, 3)}},
    {"ReduceMean", {F32(37, 392), INTS(-1)}, {DROP_AXES}},
    {"ReduceMean", {F32(3, 8, 5, 16), INTS(0, 2, 3)}},
    {"ReduceSum", {F32(131, 3), INTS(1)}},
    {"ReduceSum", {F32(3, 264), INTS(0)}, {DROP_AXES}},
    {"ReduceSum", {F32(5, 1501), INTS(1)}},
    {"ReduceSum", {F32(3, 5)}, {OP_INT("noop_with_empty_axes", 1)}},
    {"ReduceSum", {SCALAR(PIPIT_FLOAT32, 3)}},
    {"ReduceMax", {F32(3, 24, 5, 3), INTS(2, 3)}},
    {"ReduceMin", {F32(7, 5, 40), INTS(0, 2)}, {DROP_AXES}},
    {"ReduceL1", {F32(7, 33, 8), INTS(1)}},
    {"ReduceL2", {F32(7, 48), INTS(1)}},
    {"ReduceSumSquare", {F32(9, 11, 3), INTS(0, 1)}},
    {"ReduceLogSum", {NEAR_ONE(9, 16), INTS(0)}},
    {"ReduceLogSumExp", {TYPED(PIPIT_FLOAT32, 90, 120, 5, 301), INTS(1)}},
    {"ReduceProd", {NEAR_ONE(19, 8), INTS(0)}},
    // Lines that several blocks share.
    {"ReduceMean", {F32(1, 16, 33, 35), INTS(2, 3)}},
    {"ReduceL2", {F32(50008)}},
    {"ReduceMin", {F32(2, 7001), INTS(1)}},
    {"ReduceLogSumExp", {F32(701, 5), INTS(0)}},
    // Empty sets, special values and the other types.
    {"ReduceSum", {F32(0, 4), INTS(0)}},
    {"ReduceMax", {TYPED(PIPIT_INT32, 0, 0, 3, 0), INTS(1)}},
    {"ReduceMax", {EXTREMES}},
    {"ReduceLogSumExp", {LIST(PIPIT_FLOAT32, -INFINITY, -INFINITY)}},
    {"ReduceSum", {TYPED(PIPIT_INT64, -1e17, 1e17, 5, 9), INTS(1)}},
    {"ReduceMin", {TYPED(PIPIT_BOOL, 0, 1, 9, 2), INTS(1)}},
    {"ReduceMean", {TYPED(PIPIT_FLOAT64, -1, 1, 5, 9), INTS(0)}},

    {"ArgMax", {F32(3, 5003)}, {AXIS(1)}},
    {"ArgMax", {F32(2, 21, 5, 9)}, {AXIS(1), DROP_AXES}},
    {"ArgMin", {F32(37, 7)}, {AXIS(-1), OP_INT("select_last_index", 1)}},
    {"ArgMax", {EXTREMES}},
    {"ArgMin", {TYPED(PIPIT_INT8, -3, 3, 17, 5)}, {OP_INT("select_last_index", 1)}},

    {"TopK", {F32(3, 1001), INTS(5)}, .output_count = 2},
    {"TopK", {F32(9, 7, 3), INTS(7)}, {AXIS(1), OP_INT("largest", 0)}, 2},
    {"TopK", {F32(2, 1), INTS(1)}, .output_count = 2},
    {"TopK", {F32(5, 33), INTS(4)}},
    {"TopK", {F32(9001), INTS(1203)}, .output_count = 2},
    {"TopK", {F32(8301), INTS(6601)}},
    {"TopK", {TYPED(PIPIT_FLOAT32, 2, 2, 2, 700), INTS(3)}, .output_count = 2},
    {"TopK", {EXTREMES, INTS(6)}, .output_count = 2},
    {"TopK", {TYPED(PIPIT_INT64, -4, 4, 3, 29), INTS(11)}, .output_count = 2},
    // Buffers that fill several times, with ties; more lines than buffers; several merged lines.
    {"TopK", {TYPED(PIPIT_INT32, -40, 40, 2, 5003), INTS(33)}, {OP_INT("largest", 0)}, 2},
    {"TopK", {TYPED(PIPIT_INT64, -9e18, 9e18, 3001), INTS(300)}, .output_count = 2},
    {"TopK", {TYPED(PIPIT_UINT8, 0, 255, 1500, 2), INTS(40)}, {AXIS(0)}, 2},
    {"TopK", {TYPED(PIPIT_FLOAT64, -1, 1, 2, 2003), INTS(50)}, {OP_INT("largest", 0)}, 2},
    {"TopK", {F32(131, 45), INTS(32)}, .output_count = 2},
    {"TopK", {F32(20011, 2), INTS(7001)}, {AXIS(0), OP_INT("largest", 0)}, 2},
    {"TopK", {EXTREMES, INTS(3)}, {OP_INT("largest", 0)}, 2},

    {"CumSum", {F32(5, 7, 3), INTS(1)}},
    {"CumSum", {NEAR_ONE(3, 101), INTS(-1)}, {OP_INT("exclusive", 1), OP_INT("reverse", 1)}},
    {"CumSum", {TYPED(PIPIT_INT64, -1e16, 1e16, 67, 3), INTS(0)}, {OP_INT("exclusive", 1)}},
    {"CumProd", {NEAR_ONE(3, 41), INTS(-1)}, {OP_INT("exclusive", 1), OP_INT("reverse", 1)}},
    {"CumProd", {TYPED(PIPIT_INT64, -9, 9, 30, 3), INTS(0)}},
    {"LogCumSumExp", {F32(5, 37)}, {AXIS(1)}},
    {"LogCumSumExp", {EXTREMES}},
};

KERNEL_CASES(reduce, cases);
