// pipit.Unpack spreads each byte over 8 / `bits` elements of the last axis, low bits first. The
// attribute `signed` makes them int8.
#ifndef OPS_QUANTIZED_UNPACK_H
#define OPS_QUANTIZED_UNPACK_H

#include "ops/core/each.h"

OP_BEGIN_C

typedef struct unpack_job {
  const uint8_t *packed;
  uint8_t *levels;
  int bits, sign_bit;
} unpack_job;

pipit_status unpack_infer(op_attrs attrs, op_call *call);
unpack_job unpack_job_make(const op_call *call);

extern const op_kernel unpack_cuda, *const unpack_kernels[];

OP_END_C

OP_INLINE void unpack_byte(const unpack_job *job, int64_t index) {
  uint8_t *to = job->levels + index * (8 / job->bits);
  int byte = job->packed[index], mask = (1 << job->bits) - 1;
  for (int shift = 0; shift < 8; shift += job->bits) {
    *to++ = (uint8_t)(((byte >> shift & mask) ^ job->sign_bit) - job->sign_bit);
  }
}

#endif  // OPS_QUANTIZED_UNPACK_H
