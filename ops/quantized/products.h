// Products whose weights are levels.
//
// pipit.IntegerMatMul and pipit.IntegerConv add up (x - x_zero) * (w - w_zero) exactly, in int32,
// starting from `offset`. Without a scale that is the result. With one, the sum times the scale
// goes through the epilogue of ops/core/epilogue.h, and may then be quantised again.
//
// pipit.BlockMatMul multiplies floats by (w - w_zero) * scale. Those two have a row for each
// `block_size` rows of the weights, whose levels have `bits` bits. With `rounds_x`, each block of
// a row of x is first rounded to int8 levels, of quantized_block_scale().
#ifndef OPS_QUANTIZED_PRODUCTS_H
#define OPS_QUANTIZED_PRODUCTS_H

#include "ops/conv/conv.h"

typedef enum quantized_product {
  QUANTIZED_MATMUL,
  QUANTIZED_CONV,
  QUANTIZED_BLOCKS
} quantized_product;

// The inputs after those of every product. Each has a value for every column, but x_zero has one.
enum { QUANTIZED_W_ZERO = OP_PRODUCT_INPUTS, QUANTIZED_SCALE, QUANTIZED_X_ZERO, QUANTIZED_OFFSET };
#define QUANTIZED_INPUTS (QUANTIZED_OFFSET + 1)

// No sum of this many terms overflows int32.
#define QUANTIZED_MAX_K (INT32_MAX / (255 * 255))

// But for `conv`, each is the attribute of its name.
typedef struct quantized_params {
  conv_params conv;  // a MatMul has only the epilogue
  int bits, block_size, rounds_x;
  // With the attribute `y_type`, the result is round(result * y_factor) + y_zero, saturated.
  float y_factor;
  int y_zero;
} quantized_params;

// A call with x and the result as NCDHW, and the weights as OIDHW. A MatMul's rows are the pixels
// of a window with one tap.
typedef struct quantized_job {
  quantized_params params;
  conv_job conv;
  const pipit_tensor *inputs;
  int64_t pixels, taps, k;
  int x_zero;
} quantized_job;

pipit_status quantized_infer(op_attrs attrs, op_call *call);
// Asks for float32, for channels that are neighbours, and for a row of evenly spaced pixels.
void quantized_arrange(op_call *call, const op_target *target);
quantized_job quantized_job_make(const op_call *call);
// Whether the factors are not empty, and no sum can overflow.
bool integer_supports(const op_call *call, const op_target *target);

extern const op_kernel *const integer_kernels[], *const block_kernels[];

static inline bool quantized_is_product(const op_def *op) { return op->infer == quantized_infer; }

// The scale that makes a block's largest size 127. It is not finite if one of the values is not.
static inline float quantized_block_scale(const float *x, int64_t count) {
  int32_t largest = 0, bits;
  for (int64_t i = 0; i < count; i++) {
    memcpy(&bits, &x[i], sizeof bits);
    largest = OP_MAX(largest, bits & INT32_MAX);
  }
  float size;
  memcpy(&size, &largest, sizeof size);
  return OP_MAX(0x1p-120f, size) / 127;
}

#endif  // OPS_QUANTIZED_PRODUCTS_H
