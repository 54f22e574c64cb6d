// Operators that move elements without computing on them.
#ifndef OPS_MOVEMENT_MOVEMENT_H
#define OPS_MOVEMENT_MOVEMENT_H

#include "ops/core/op.h"

OP_BEGIN_C

// Transpose: output axis i is input axis order[i].
typedef struct movement_transpose_params {
  int order[PIPIT_MAX_RANK];
} movement_transpose_params;

// Slice, for every axis: the first element, and the distance to the next.
typedef struct movement_slice_params {
  int64_t starts[PIPIT_MAX_RANK], steps[PIPIT_MAX_RANK];
} movement_slice_params;

typedef enum movement_pad_mode {
  MOVEMENT_PAD_CONSTANT,
  MOVEMENT_PAD_REFLECT,
  MOVEMENT_PAD_EDGE,
  MOVEMENT_PAD_WRAP,
} movement_pad_mode;

// Pad, for every axis; a negative amount crops. The constant is input 2, or else zero.
typedef struct movement_pad_params {
  int64_t before[PIPIT_MAX_RANK], after[PIPIT_MAX_RANK];
  movement_pad_mode mode;
} movement_pad_params;

// pipit.CopyParts copies each input to the output of the same number, in one launch.
#define MOVEMENT_MAX_PARTS 6

OP_END_C

#endif  // OPS_MOVEMENT_MOVEMENT_H
