// Dividing numbers below 2^31 by a multiplication.
#ifndef OPS_CORE_DIVISOR_H
#define OPS_CORE_DIVISOR_H

#include "ops/core/element.h"

typedef struct op_divisor {
  uint32_t value, factor, shift;
} op_divisor;

static inline op_divisor op_divisor_make(int64_t value) {
  op_divisor divisor = {(uint32_t)value, 0, 0};
  while ((int64_t)1 << divisor.shift < value) divisor.shift++;
  divisor.factor = (uint32_t)(((((int64_t)1 << divisor.shift) - value) << 32) / value + 1);
  return divisor;
}

OP_INLINE uint32_t op_divisor_quotient(const op_divisor *divisor, uint32_t number) {
#ifdef __CUDA_ARCH__
  return (__umulhi(number, divisor->factor) + number) >> divisor->shift;
#else
  return ((uint32_t)((uint64_t)number * divisor->factor >> 32) + number) >> divisor->shift;
#endif
}

// Returns the remainder, and leaves the quotient in `number`.
OP_INLINE int op_divisor_take(const op_divisor *divisor, uint32_t *number) {
  uint32_t whole = *number;
  *number = op_divisor_quotient(divisor, whole);
  return (int)(whole - *number * divisor->value);
}

#endif  // OPS_CORE_DIVISOR_H
