// The order of a product's tiles: across a strip of columns, down it, strip after strip, and batch
// after batch. So those in progress together need few rows of `a` and `b`.
#ifndef OPS_GEMM_STRIPS_H
#define OPS_GEMM_STRIPS_H

#include "ops/core/divisor.h"

typedef struct gemm_strips {
  op_divisor in_batch, in_strip;  // tiles
  op_divisor width, last_width;
  uint32_t last;
} gemm_strips;

// Counts tiles.
typedef struct gemm_place {
  int row, column, batch;
} gemm_place;

// Strips are as wide as each other, unless that would leave them under half of `most`.
static inline gemm_strips gemm_strips_make(int64_t down, int64_t across, int most) {
  int64_t width = most;
  while (across % width != 0) width--;
  if (2 * width < most) width = OP_CEIL_DIV(across, OP_CEIL_DIV(across, most));
  int64_t last = (across - 1) / width;
  gemm_strips strips = {op_divisor_make(down * across), op_divisor_make(down * width),
                        op_divisor_make(width), op_divisor_make(across - last * width),
                        (uint32_t)last};
  return strips;
}

OP_INLINE gemm_place gemm_strips_place(const gemm_strips *strips, uint32_t index) {
  uint32_t strip = op_divisor_take(&strips->in_batch, &index);
  uint32_t row = op_divisor_take(&strips->in_strip, &strip);
  op_divisor width = strip == strips->last ? strips->last_width : strips->width;
  int column = op_divisor_take(&width, &row);
  gemm_place place = {(int)row, (int)(strip * strips->width.value) + column, (int)index};
  return place;
}

#endif  // OPS_GEMM_STRIPS_H
