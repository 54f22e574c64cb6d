// pipit.ChooseLevels: quantises a matrix to 4 or 8 `bits`, in blocks along its rows. It gives uint8
// levels, and a scale and a zero point for each block, so that the levels span the block's range.
//
// Several steps between levels are tried, and the scale is fitted to each by least squares. That is
// done in integers, so every device chooses the same. A block that is not finite gets a scale of
// NaN.
#ifndef OPS_QUANTIZED_CHOOSING_H
#define OPS_QUANTIZED_CHOOSING_H

#include "ops/core/each.h"

OP_BEGIN_C

#define CHOOSING_BLOCK 32

enum { CHOSEN_LEVELS, CHOSEN_SCALES, CHOSEN_ZEROS, CHOSEN_OUTPUTS };

typedef struct choosing_job {
  const void *weights;
  pipit_type type;
  int bits;
  int64_t columns, row_blocks, blocks;
  uint8_t *levels, *zeros;
  float *scales;
} choosing_job;

pipit_status choosing_infer(op_attrs attrs, op_call *call);
choosing_job choosing_job_make(const op_call *call);
extern const op_kernel *const choosing_kernels[], choosing_cuda_kernel;

OP_END_C

// A block's largest size becomes the unit, and a gain has this many bits after its point.
enum { CHOOSING_UNIT = 1 << 14, CHOOSING_POINT = 20 };

// Levels are counted from the zero point.
typedef struct choosing_grid {
  int32_t gain, lowest, highest;
} choosing_grid;

OP_INLINE int32_t choosing_level(choosing_grid grid, int32_t value) {
  int32_t level = (value * grid.gain + (1 << (CHOOSING_POINT - 1))) >> CHOOSING_POINT;
  return OP_MIN(OP_MAX(level, grid.lowest), grid.highest);
}

// The values lie from `low` to `high`, and so does 0.
OP_INLINE choosing_grid choosing_trial(int bits, int trial, int32_t low, int32_t high) {
  // The range would just fit in `steps`. Few levels gain more from clipping its ends a little.
  int32_t steps = (1 << bits) - 1, quarters = 4 * steps + (bits == 4 ? trial - 3 : -4 * trial);
  choosing_grid grid = {(quarters << (CHOOSING_POINT - 2)) / OP_MAX(high - low, CHOOSING_UNIT), 0,
                        0};
  int32_t twice_middle = (low + high) * grid.gain;
  grid.lowest = (twice_middle - ((steps - 1) << CHOOSING_POINT)) >> (CHOOSING_POINT + 1);
  grid.lowest = OP_MIN(OP_MAX(grid.lowest, -steps), 0);
  grid.highest = grid.lowest + steps;
  return grid;
}

// Gives the block's largest size, which is NaN unless all are finite.
OP_INLINE float choosing_load(const choosing_job *job, int64_t first, int count, int32_t *values) {
  float x[CHOOSING_BLOCK] = {0};
  const uint16_t *narrow = (const uint16_t *)job->weights;
  if (job->type == PIPIT_BFLOAT16) {
    for (int i = 0; i < count; i++) x[i] = op_bfloat_to_float(narrow[first + i]);
  } else if (job->type == PIPIT_FLOAT16) {
    for (int i = 0; i < count; i++) x[i] = op_half_to_float(narrow[first + i]);
  } else {
    for (int i = 0; i < count; i++) x[i] = ((const float *)job->weights)[first + i];
  }
  int32_t bits[CHOOSING_BLOCK], top = 1;
  memcpy(bits, x, sizeof bits);
  for (int i = 0; i < CHOOSING_BLOCK; i++) top = OP_MAX(top, bits[i] & INT32_MAX);
  float largest;
  memcpy(&largest, &top, sizeof largest);
  if (!(largest < INFINITY)) return NAN;
  for (int i = 0; i < CHOOSING_BLOCK; i++)
    values[i] = (int32_t)(x[i] / largest * (float)CHOOSING_UNIT);
  return largest;
}

OP_INLINE void choosing_block(const choosing_job *job, int64_t block) {
  int64_t column = block % job->row_blocks * CHOOSING_BLOCK;
  int64_t first = block / job->row_blocks * job->columns + column;
  int count = (int)OP_MIN(job->columns - column, CHOOSING_BLOCK);
  int32_t values[CHOOSING_BLOCK] = {0}, low = 0, high = 0;
  float largest = choosing_load(job, first, count, values), step = 0;
  double explained = -1;  // of the sum of the values' squares
  for (int i = 0; i < CHOOSING_BLOCK; i++) {
    low = OP_MIN(low, values[i]);
    high = OP_MAX(high, values[i]);
  }
  choosing_grid best = {0, 0, 0};
  for (int trial = 0; trial < (job->bits == 8 ? 4 : 8); trial++) {
    choosing_grid grid = choosing_trial(job->bits, trial, low, high);
    int32_t products = 0, squares = 0;
    for (int i = 0; i < CHOOSING_BLOCK; i++) {
      int32_t level = choosing_level(grid, values[i]);
      products += level * values[i];
      squares += level * level;
    }
    double fitted = (double)products / OP_MAX(squares, 1);
    if (fitted * products <= explained) continue;
    explained = fitted * products;
    step = (float)fitted;
    best = grid;
  }
  int zero = -best.lowest;
  uint8_t *levels = job->levels + first;
  for (int i = 0; i < count; i++) levels[i] = (uint8_t)(choosing_level(best, values[i]) + zero);
  job->scales[block] = step / (float)CHOOSING_UNIT * largest;
  job->zeros[block] = (uint8_t)zero;
}

#endif  // OPS_QUANTIZED_CHOOSING_H
