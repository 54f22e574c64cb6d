#include <math.h>

#include "ops/attention/attention.h"
#include "tests/ops/kernel_check.h"

#define QKV(queries, keys, width, ...) \
  F32(__VA_ARGS__, queries, width), F32(__VA_ARGS__, keys, width), F32(__VA_ARGS__, keys, width)
#define HIDDEN (-INFINITY)
// A plain row, one that is all hidden, one that is all -3e38, and one with a single key left.
#define HARD_MASK                                                                       \
  {                                                                                     \
    PIPIT_FLOAT32, 3, {1, 4, 3}, .values = (const double[]) {                           \
      0, -1, HIDDEN, HIDDEN, HIDDEN, HIDDEN, -3e38, -3e38, -3e38, HIDDEN, -3e38, HIDDEN \
    }                                                                                   \
  }

#define TWO_ROWS(first)                                                           \
  {                                                                               \
    PIPIT_FLOAT32, 2, {2, 8}, .values = (const double[16]) { first, 1, [8] = -3 } \
  }

#define VALUES(rows, columns, ...)                                                       \
  {                                                                                      \
    PIPIT_FLOAT32, 3, {1, rows, columns}, .values = (const double[(rows) * (columns)]) { \
      __VA_ARGS__                                                                        \
    }                                                                                    \
  }
// Keys 1 and 2 give scores that are NaN and infinite; `width` is 8 or more.
#define BAD_KEYS(keys, width) \
  VALUES(keys, width, 1, -1, [width] = NAN, [2 * (width)] = INFINITY, [3 * (width)] = 0.5)
// Queries 0 to 2 hide both bad keys, each with another fill, and query 3 hides only the NaN.
#define FILLS(queries, keys)                                                                     \
  VALUES(queries, keys, [1] = HIDDEN, HIDDEN, [(keys) + 1] = -3e38, -1e4, [2 * (keys) + 1] = -1, \
         2, [3 * (keys) + 1] = HIDDEN)
#define POSITIVE(...) TYPED(PIPIT_FLOAT32, 0.25, 1, __VA_ARGS__)
#define BEHIND_FILLS(queries, keys, width, values) \
  { POSITIVE(1, queries, width), BAD_KEYS(keys, width), values, FILLS(queries, keys) }
#define FILLING OP_INT("mask_fills", 1)
#define GUARDED OP_INT("zero_nan", 1)

#define CAUSAL OP_INT("causal", 1)
#define SCALED OP_FLOAT("scale", 0.2f)
// Zeros, but for one element of the last row.
#define LAST_IS(value, rows, columns) VALUES(rows, columns, [(rows) * (columns)-1] = (value))

// Two heads have one mask. Its rows are steps that grow, but for a clear row, one that is all fill,
// and one with a gap.
enum { QUERIES = 200, KEYS = 1030, CLEAR_ROW = 135, FILLED_ROW = 150, GAPPED_ROW = 197 };
static double stepped[2][QUERIES][KEYS], steps[2][QUERIES];
#define STEPPED_MASK \
  { PIPIT_FLOAT32, 3, {2, QUERIES, KEYS}, .values = stepped[0][0] }
#define STEPS \
  { PIPIT_INT32, 3, {2, QUERIES, 1}, .values = steps[0] }

__attribute__((constructor)) static void make_steps(void) {
  for (int i = 0; i < 2 * QUERIES; i++) {
    int head = i / QUERIES, row = i % QUERIES;
    int step = row == CLEAR_ROW ? KEYS : row == FILLED_ROW ? 0 : 2 * row + 1;
    double fill = row == FILLED_ROW ? -2 : row % 2 ? HIDDEN : -3e38;
    for (int key = step; key < KEYS; key++) stepped[head][row][key] = fill;
    if (row == GAPPED_ROW) stepped[head][row][KEYS - 9] = 0;
    steps[head][row] = row == GAPPED_ROW ? ATTENTION_NO_STEP : step;
  }
}

static const kernel_case cases[] = {
    // Few heads, so that warps share out the keys.
    {"pipit.Attention", {F32(1, 8), F32(1, 8), F32(1, 8)}},
    {"pipit.Attention", {QKV(19, 261, 32, 2)}, {OP_FLOAT("scale", 0.3f)}},
    {"pipit.Attention", {QKV(17, 37, 40, 2, 1, 2), F32(2, 1, 2, 17, 37)}},
    {"pipit.Attention", {QKV(70, 70, 64, 1, 1)}, {CAUSAL}},
    {"pipit.Attention", {QKV(9, 150, 128, 1), F32(1, 9, 150)}, {OP_FLOAT("scale", 0.1f)}},
    {"pipit.Attention", {QKV(4, 3, 16, 1), HARD_MASK}},
    {"pipit.Attention", {QKV(4, 3, 16, 1), HARD_MASK}, {OP_INT("zero_nan", 1)}},
    // The CPU takes the keys in blocks.
    {"pipit.Attention", {QKV(270, 530, 8, 1)}, {CAUSAL}},
    {"pipit.Attention", {QKV(3, 515, 72, 1), F32(1, 3, 515)}, {OP_FLOAT("scale", 0.2f)}},
    // Huge scores, and a scale that turns their order round.
    {"pipit.Attention", {TWO_ROWS(60000), TWO_ROWS(50000), F32(2, 8)}},
    {"pipit.Attention", {QKV(5, 9, 8, 1)}, {OP_FLOAT("scale", -0.5f)}},
    // Many, so that they share out the queries.
    // On the harness's small cards, these take the tiles of many queries.
    {"pipit.Attention", {QKV(131, 197, 8, 1)}, {CAUSAL}},
    {"pipit.Attention", {QKV(200, 197, 40, 1)}, {CAUSAL}},
    {"pipit.Attention", {QKV(69, 261, 64, 1)}, {OP_FLOAT("scale", 0.2f)}},
    {"pipit.Attention", {QKV(17, 83, 48, 3), F32(3, 17, 83)}},
    {"pipit.Attention", {QKV(1, 261, 24, 5), F32(5, 1, 261)}},
    {"pipit.Attention", {QKV(2, 5, 104, 5, 2)}, {OP_FLOAT("scale", 0.2f)}},
    {"pipit.Attention", {QKV(260, 330, 64, 1), F32(1, 260, 330)}, {OP_FLOAT("scale", 0.2f)}},
    {"pipit.Attention", {QKV(260, 520, 72, 1)}, {CAUSAL, SCALED}},
    {"pipit.Attention", {QKV(200, 1030, 40, 1)}, {CAUSAL, SCALED}},
    // On Hopper: two key groups, two query groups, both, and queries in the last stage's room.
    {"pipit.Attention", {QKV(69, 400, 128, 1)}, {SCALED}},
    {"pipit.Attention", {QKV(70, 330, 40, 4)}, {SCALED}},
    {"pipit.Attention", {QKV(200, 1030, 40, 1)}, {SCALED}},
    {"pipit.Attention", {QKV(70, 128, 64, 1)}, {SCALED}},
    // A late key whose weight would overflow, unless the centres move.
    {"pipit.Attention", {POSITIVE(1, 70, 40), LAST_IS(40, 200, 40), F32(1, 200, 40)}},
    // Steps stand for the mask. A hidden key or value that is not finite still reaches every query.
    {"pipit.Attention", {QKV(QUERIES, KEYS, 40, 2), STEPPED_MASK, STEPS}, {SCALED}},
    {"pipit.Attention", {QKV(QUERIES, KEYS, 8, 2), STEPPED_MASK, STEPS}, {FILLING}},
    {"pipit.Attention",
     {F32(1, 260, 40), F32(1, 520, 40), LAST_IS(INFINITY, 520, 40)},
     {CAUSAL, FILLING}},
    {"pipit.Attention",
     {F32(1, 260, 40), LAST_IS(INFINITY, 520, 40), F32(1, 520, 40)},
     {CAUSAL, OP_FLOAT("causal_fill", -3e38f)}},
    {"pipit.MaskSteps", {STEPPED_MASK}},
    {"pipit.MaskSteps",
     {VALUES(6, 3, 0, 0, 0, 0, -1, -1, 0, -1, 0, 2, 2, 2, 0, NAN, NAN, 0, 1, 2)}},
    // Floats at full accuracy: an infinite value, the largest values, and scores that only their
    // scale keeps in range.
    {"pipit.Attention", {F32(1, 70, 8), F32(1, 40, 8), LAST_IS(INFINITY, 40, 8)}},
    {"pipit.Attention",
     {F32(1, 70, 8), F32(1, 40, 8), TYPED(PIPIT_FLOAT32, 3.4e38, 3.4e38, 1, 40, 8)},
     .full_math = true},
    {"pipit.Attention", {TWO_ROWS(3.4e38), TWO_ROWS(3), F32(2, 8)}, {SCALED}, .full_math = true},
    // A mask that fills hides any score, and one that is added does not. Few queries, then many.
    {"pipit.Attention", BEHIND_FILLS(4, 5, 8, F32(1, 5, 8)), {FILLING}},
    {"pipit.Attention", BEHIND_FILLS(4, 5, 8, F32(1, 5, 8))},
    {"pipit.Attention",
     BEHIND_FILLS(70, 270, 64, F32(1, 270, 64)),
     {FILLING, OP_FLOAT("scale", -2)}},
    {"pipit.Attention", BEHIND_FILLS(70, 37, 24, F32(1, 37, 24)), {FILLING}},
    // A row of NaN weights becomes zeros, but for the columns whose values are not all finite.
    {"pipit.Attention",
     BEHIND_FILLS(5, 270, 8, VALUES(270, 8, 1, NAN, 2, [2100] = NAN)),
     {FILLING, GUARDED}},
    {"pipit.Attention",
     BEHIND_FILLS(70, 140, 64, VALUES(140, 64, 1, NAN, 2, [8900] = NAN)),
     {FILLING, GUARDED}},
    {"pipit.Attention",
     {F32(1, 4, 8), F32(1, 3, 8), VALUES(3, 8, 1, NAN, 2), HARD_MASK},
     {GUARDED}},
    // A mean of the largest values is no larger, however its weights are rounded.
    {"pipit.Attention", {F32(1, 9, 8), F32(1, 3, 8), TYPED(PIPIT_FLOAT32, 65504, 65504, 1, 3, 8)}},
    {"pipit.Attention", {F32(1, 70, 8), F32(1, 3, 8), TYPED(PIPIT_FLOAT32, 65504, 65504, 1, 3, 8)}},
};

KERNEL_CASES(attention, cases);
