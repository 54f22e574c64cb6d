// pipit.Linear: a GPU's product of rows and one matrix, whose weights are read as they are stored.
//
//   h = normalised(x) * norm_scale + norm_bias, or x without the attribute `norm`
//   y = activation(limit(h w + bias) + residual)
//   y = activation(limit(h w + bias[:N])) * (h up + bias[N:]), with the attribute `gated`
//
// Float weights are [K, N], of any float type but float64. Packed weights are uint8, stand for
// (level - zero) * scale, and come in slabs of 16 columns by 64 rows. A tile is the slabs of the
// same 16 columns. In a gated product those are 8 columns of w and the same 8 of `up`.
#ifndef OPS_LINEAR_LINEAR_H
#define OPS_LINEAR_LINEAR_H

#include "ops/gemm/product.h"

OP_BEGIN_C

// The inputs after those of every product. Packed weights are [tiles, slabs, 128 * bits].
enum {
  LINEAR_SCALES = OP_PRODUCT_INPUTS,  // [tiles, slabs, 1 or 2 or 4 blocks, 16], float16 or float32
  LINEAR_UP = LINEAR_SCALES,          // for float weights
  LINEAR_ZEROS,                       // as the scales, or uint8; or absent for the middle level
  LINEAR_NORM_SCALE,
  LINEAR_NORM_BIAS,
  LINEAR_INPUTS
};

enum {
  LINEAR_TILE = 16,       // columns
  LINEAR_SLAB = 64,       // rows of the weights
  LINEAR_STEP = 16,       // those of one product on the tensor cores
  LINEAR_K_MULTIPLE = 8,  // so that a row of any type is whole chunks
  LINEAR_FEW_ROWS = 4,
  LINEAR_NORM_ROWS = 2,
  LINEAR_LONGEST_NORM = 4096,
};

typedef enum linear_norm { LINEAR_NO_NORM, LINEAR_RMS_NORM, LINEAR_LAYER_NORM } linear_norm;

// But for the epilogue, each is the attribute of its name.
typedef struct linear_params {
  op_epilogue epilogue;
  linear_norm norm;
  float epsilon;
  int gated;
  int columns;  // N; only packed weights need to be told
} linear_params;

typedef enum linear_format {
  LINEAR_4_BITS,
  LINEAR_8_BITS,
  LINEAR_FLOAT16,
  LINEAR_BFLOAT16,
  LINEAR_FLOAT32,
} linear_format;

typedef struct linear_job {
  linear_params params;
  linear_format format;
  int rows, k, tiles, slabs, slab_blocks;
  bool halves;    // it multiplies in fp16, and not at full accuracy
  bool constant;  // all is, but for x and the residual
  op_matrix x;
  const char *weights;
  // Of float weights: the distance between columns, and from a tile's first 8 to its other 8.
  int64_t column_bytes, half_tile_bytes;
  const char *scales, *zeros;
  int scale_size, zero_size;  // in bytes; 0 if absent
  const float *norm_scale, *norm_bias;
  op_result result;
} linear_job;

// Asks for a layout that linear_job_make() can describe.
void linear_arrange(op_call *call, const op_target *target);
linear_job linear_job_make(const op_call *call);
// Whether linear_few_rows takes that many rows of that length.
bool linear_rows_are_few(int64_t rows, int64_t k, bool normalises, const op_target *target);

// Where a packed weight is: its level is `weights[byte] >> shift & mask`.
typedef struct linear_place {
  int64_t byte, scale;  // the latter is its zero point's too
  int shift, mask, middle;
} linear_place;
linear_place linear_packed_place(const linear_job *job, int row, int column, bool up);

extern const op_kernel linear_few_rows, linear_expanded, linear_many_rows;

OP_END_C

#endif  // OPS_LINEAR_LINEAR_H
