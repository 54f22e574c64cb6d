// A problem's data and right answers. An input is a function of its offsets, so the GPU fills it
// and the host works out any one result, in float64, without a transfer.
#ifndef TOOLS_COMPARE_ANSWERS_H
#define TOOLS_COMPARE_ANSWERS_H

#include "tools/compare/problems.h"

OP_BEGIN_C

#define ANSWER_COUNT 384

typedef struct answers {
  int64_t places[ANSWER_COUNT][PIPIT_MAX_RANK];  // in the output
  double values[ANSWER_COUNT];
} answers;

// The places are the output's corners, both ends of each axis, both sides of the seams that tiles
// would have, and then seeded ones.
void answers_make(const problem *p, answers *made);
// The norm of the difference over that of the answers; NaN if a result is.
double answers_error(const answers *right, const float *results);
double answers_tolerance(const problem *p);

OP_END_C

OP_INLINE uint32_t answer_hash(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;  // SplitMix64's last steps
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (uint32_t)(bits >> 32);
}

// Uniform within plus or minus `range`, and exact in `type`. Integers are from 0 to `range`.
OP_INLINE float answer_input(int input, int64_t offset, float range, pipit_type type) {
  int32_t level = (int32_t)(answer_hash((uint64_t)(input + 1) << 48 | (uint64_t)offset) >> 8);
  if (OP_TYPE_IN(type, OP_INTEGERS)) return (float)(level % ((int32_t)range + 1));
  float value = (float)(level - (1 << 23)) * 0x1p-23f * range;
  return type == PIPIT_FLOAT16 ? op_half_to_float(op_float_to_half(value)) : value;
}

OP_INLINE int64_t answer_offset(const pipit_tensor *tensor, const int64_t *place) {
  int64_t offset = 0;
  for (int axis = 0; axis < tensor->rank; axis++) offset += place[axis] * tensor->strides[axis];
  return offset;
}

#endif  // TOOLS_COMPARE_ANSWERS_H
