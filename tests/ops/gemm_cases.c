#include <float.h>

#include "tests/ops/kernel_check.h"

#define RELU .epilogue = {OP_ACTIVATION_CLIP, 0, INFINITY}
#define LIMITED(kind, alpha, beta) .epilogue = {OP_ACTIVATION_##kind, alpha, beta, -1.5f, 1}
#define MOMENTS(rows, runs) TYPED(PIPIT_FLOAT32, 0.5, 1.5, rows, runs, 2)
#define SMALL(...) TYPED(PIPIT_FLOAT32, -0.03, 0.03, __VA_ARGS__)
#define POSITIVE(...) TYPED(PIPIT_FLOAT32, 0.5, 3.5, __VA_ARGS__)
#define NUMBERS OP_FLOAT("epsilon", 0.125f), OP_FLOAT("gain", 0.75f)
#define MATRIX(rows, columns, ...)                                                \
  {                                                                               \
    PIPIT_FLOAT32, 2, {rows, columns}, .values = (const double[]) { __VA_ARGS__ } \
  }
#define WHOLE(type, low, high) \
  { TYPED(type, low, high, 2, 5, 7), TYPED(type, low, high, 7, 3), TYPED(type, low, high, 3) }

static const kernel_case cases[] = {
    // Edges of tiles, with and without vector stores. On the harness's small cards these take each
    // tile from the largest down, with more steps than stages.
    {"MatMul", {F32(500, 139), F32(139, 508), F32(508)}},
    {"MatMul", {F32(250, 203), F32(203, 252), F32(252), F32(250, 252)}, RELU},
    {"MatMul", {F32(243, 131), F32(131, 237), F32(237)}},
    {"MatMul", {F32(245, 331), F32(331, 60), F32(60), F32(245, 60)}},
    {"MatMul", {F32(121, 459), F32(459, 61), ABSENT, F32(121, 61)}},
    // The last strip of tiles is narrower than the others.
    {"MatMul", {F32(135, 24), F32(24, 3320)}},
    // A long depth is split over several blocks.
    {"MatMul", {F32(49, 2309), F32(2309, 68), F32(68), F32(49, 68)}, RELU},
    {"MatMul", {F32(121, 2309), F32(2309, 61)}},
    {"MatMul", {F32(1, 1031), F32(1031, 37), F32(37)}},
    {"MatMul", {F32(6, 60, 1100), F32(6, 1100, 60)}},
    {"MatMul", {F32(1, 1), F32(1, 1)}},
    {"MatMul", {F32(33, 1), F32(1, 35)}},

    // Batches, and vectors as operands.
    {"MatMul", {F32(3, 17, 24), F32(24, 20), F32(20), F32(3, 17, 20)}},
    {"MatMul", {F32(2, 3, 19, 16), F32(2, 3, 16, 12), F32(12), F32(2, 3, 19, 12)}},
    {"MatMul", {F32(2, 1, 3, 5, 9), F32(4, 1, 9, 7)}},
    {"MatMul", {F32(5, 9), F32(3, 9, 8), F32(8)}},
    {"MatMul", {F32(4, 1, 9), F32(4, 9, 1)}},
    {"MatMul", {F32(13), F32(2, 13, 5), F32(5)}},
    {"MatMul", {F32(2, 6, 13), F32(13), F32(6), F32(2, 6)}},
    {"MatMul", {F32(13), F32(13)}},
    {"MatMul", {F32(3, 0), F32(0, 4), F32(4)}},
    {"MatMul", {F32(0, 3), F32(3, 4)}},

    {"MatMul", {F32(9, 16), F32(16, 8), F32(8)}, .epilogue = {OP_ACTIVATION_GELU}},
    {"MatMul", {F32(9, 16), F32(16, 7)}, .epilogue = {OP_ACTIVATION_GELU_TANH}},
    {"MatMul", {F32(9, 16), F32(16, 8)}, .epilogue = {OP_ACTIVATION_SIGMOID}},
    {"MatMul", {F32(9, 16), F32(16, 8)}, .epilogue = {OP_ACTIVATION_TANH}},
    {"MatMul", {F32(9, 16), F32(16, 8), F32(8)}, RELU},

    // The limits come between the bias and the residual.
    {"MatMul", {F32(250, 72), F32(72, 256), F32(256), F32(250, 256)}, LIMITED(CLIP, 0, 2)},
    {"MatMul", {F32(49, 1100), F32(1100, 64), F32(64), F32(49, 64)}, LIMITED(NONE, 0, 0)},
    {"MatMul", {F32(33, 40), F32(40, 21), ABSENT, F32(33, 21)}, LIMITED(NONE, 0, 0)},
    {"MatMul", {F32(70, 40), F32(40, 96), F32(96)}, LIMITED(GELU, 0, 0)},

    // A norm after the product, and before it. The last of each splits K. A mean near 0 would be
    // all rounding errors, so the bias keeps the results positive.
    {"pipit.NormMatMul",
     {F32(2, 65, 72), SMALL(72, 384), POSITIVE(384), F32(2, 65, 384)},
     .output_count = 2},
    {"pipit.NormMatMul",
     {F32(50, 3072), SMALL(3072, 128), POSITIVE(128), F32(50, 128)},
     .output_count = 2,
     .epilogue = {OP_ACTIVATION_CLIP, 0.5f, 3.5f, 0, 3}},
    {"pipit.NormMatMul",
     {F32(197, 128), F32(128, 520), F32(520), ABSENT, MOMENTS(197, 8)},
     {NUMBERS},
     .epilogue = {OP_ACTIVATION_GELU}},
    {"pipit.NormMatMul",
     {F32(77, 320), F32(320, 1152), ABSENT, ABSENT, MOMENTS(77, 20), F32(320), F32(320)},
     {NUMBERS},
     .output_count = 2},
    {"pipit.NormMatMul",
     {F32(19, 1024), F32(1024, 64), F32(64), ABSENT, MOMENTS(19, 64), F32(1024), F32(1024)},
     {NUMBERS},
     .output_count = 2,
     LIMITED(SWISH, 0, 0)},

    // Infinities stay infinite, beside factors with and without a low part.
    {"MatMul", {MATRIX(3, 2, INFINITY, 1, 2, -INFINITY, NAN, 1), MATRIX(2, 2, 1, -0.3, 0.7, 0)}},

    // The largest floats stay finite, and a long sum of one sign does not drift.
    {"MatMul",
     {MATRIX(2, 2, FLT_MAX, 1, 2, -FLT_MAX), MATRIX(2, 2, 0.9, -0.3, 0.7, 1e-30)},
     .full_math = true},
    {"MatMul",
     {MATRIX(1, 2, 0.9, 0.1), MATRIX(2, 2, FLT_MAX, -FLT_MAX, 1, FLT_MAX)},
     .full_math = true},
    {"MatMul",
     {TYPED(PIPIT_FLOAT32, 0.5, 1, 4, 40000), TYPED(PIPIT_FLOAT32, 0.5, 1, 40000, 4)},
     .full_math = true},
    // A mask saturates in float16.
    {"MatMul",
     {TYPED(PIPIT_FLOAT32, -30, 30, 9, 16), F32(16, 8), ABSENT,
      TYPED(PIPIT_FLOAT32, -65504, -65504, 9, 8)}},

    {"MatMul", WHOLE(PIPIT_FLOAT64, -1, 1)},
    {"MatMul", WHOLE(PIPIT_INT32, -30000, 30000)},
    {"MatMul", WHOLE(PIPIT_INT64, -1e9, 1e9)},
    {"MatMul", WHOLE(PIPIT_UINT32, 0, 4e9)},
};

KERNEL_CASES(gemm, cases);
