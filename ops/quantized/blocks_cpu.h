// What the CPU's two kernels for pipit.BlockMatMul share.
#ifndef OPS_QUANTIZED_BLOCKS_CPU_H
#define OPS_QUANTIZED_BLOCKS_CPU_H

#include "ops/quantized/tiles_cpu.h"

enum { BOX_ROWS = 192, PREFETCHED_BLOCKS = 8, PREFETCHED_BYTES = 2048 };

SIMD_INLINE floats load_of_block(const pipit_tensor *values, int64_t block, int64_t column,
                                 int64_t left) {
  int64_t stride = values->strides[1], at = block * values->strides[0] + column * stride;
  if (values->type != PIPIT_FLOAT16)
    return simd_load_spaced(values->data, values->type, at, stride, left);
  const uint16_t *from = (const uint16_t *)values->data + at;
  if (stride == 1 && left >= SIMD_LANES) return simd_load_halves(from);
  uint16_t halves[SIMD_LANES] = {0};
  for (int i = 0; i < OP_MIN(left, SIMD_LANES); i++) halves[i] = from[i * stride];
  return simd_load_halves(halves);
}

// A block's scales, and the zero points of its levels once those are unsigned.
SIMD_INLINE void load_block(const quantized_job *job, int64_t block, int64_t column, int bits,
                            floats *scale, floats *zero) {
  const pipit_tensor *scales = &job->inputs[QUANTIZED_SCALE];
  int64_t left = job->conv.group_outputs - column;
  int64_t ahead = (block + PREFETCHED_BLOCKS) * scales->strides[0] + column * scales->strides[1];
  // Rows of scales are too far apart for the processor to foresee.
  __builtin_prefetch((void *)((uintptr_t)scales->data +
                              (uintptr_t)ahead * (scales->type == PIPIT_FLOAT16 ? 2 : 4)));
  *scale = load_of_block(scales, block, column, left);
  *zero = load_of_block(&job->inputs[QUANTIZED_W_ZERO], block, column, left) +
          (float)(simd_sign_bit(job->conv.w.type) >> (8 - bits));
}

SIMD_INLINE words load_unsigned(const uint32_t *from, int bits) {
  __builtin_prefetch((void *)((uintptr_t)from + PREFETCHED_BYTES));
  return load_words(from) ^ (bits == 8 ? 0x80808080 : 0);
}

// Sets the sums of `count` rows, which are at most BOX_ROWS.
typedef void blocks_multiply(const quantized_job *job, const void *context,
                             const tile_columns *columns, int64_t row, int count, tile_row *sums);
// Shares out the boxes and panels, and applies the epilogue.
#define blocks_run SIMD_NAME(blocks_run)
void blocks_run(const quantized_job *job, op_threads *threads, blocks_multiply *multiply,
                const void *context);

// A block must end with a word.
static inline bool blocks_fit(const quantized_job *job) {
  return job->k > 0 && (job->params.block_size % 8 == 0 || job->params.block_size >= job->k);
}

#endif  // OPS_QUANTIZED_BLOCKS_CPU_H
