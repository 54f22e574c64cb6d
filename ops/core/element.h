// Reading and writing one element of any type, on the host and in CUDA kernels. The switch on the
// type is uniform across a launch, so one compiled kernel serves every type.
#ifndef OPS_CORE_ELEMENT_H
#define OPS_CORE_ELEMENT_H

#include <math.h>
#include <string.h>

#include "ops/core/tensor.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define OP_INLINE static inline __host__ __device__
#else
#define OP_INLINE static inline
#endif

#define OP_HALF_MAX 65504.0f

OP_INLINE float op_half_to_float(uint16_t half) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(half));
#else
  uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
  if (bits >= 0x0f800000) bits |= 0x7f800000;  // infinity or NaN
  bits |= (uint32_t)(half & 0x8000) << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;  // moves the exponent's bias, and normalises subnormals
#endif
}

// Rounds to nearest even; what is too large becomes infinite.
OP_INLINE uint16_t op_float_to_half(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint32_t sign = (bits >> 16) & 0x8000, size = bits & 0x7fffffff;
  if (size > 0x7f800000) return (uint16_t)(sign | 0x7e00);
  if (size >= 0x477ff000) return (uint16_t)(sign | 0x7c00);
  if (size < 0x38800000) return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 0x1p24f));
  return (uint16_t)(sign | (size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13);
#endif
}

OP_INLINE float op_bfloat_to_float(uint16_t bfloat) {
  uint32_t bits = (uint32_t)bfloat << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Rounds to nearest even.
OP_INLINE uint16_t op_float_to_bfloat(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bool is_nan = (bits & 0x7fffffff) > 0x7f800000;  // which rounding could make infinite
  return (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Keeps a finite value finite in fp16. Every fp16 store but an explicit Cast's goes through this.
OP_INLINE float op_saturate_half(float value) {
  return fabsf(value) > OP_HALF_MAX && fabsf(value) < INFINITY ? copysignf(OP_HALF_MAX, value)
                                                               : value;
}

// For float16 and float32 alone. `offset` counts elements.
OP_INLINE float op_load_float(const void *data, pipit_type type, int64_t offset) {
  return type == PIPIT_FLOAT16 ? op_half_to_float(((const uint16_t *)data)[offset])
                               : ((const float *)data)[offset];
}

OP_INLINE void op_store_float(void *data, pipit_type type, int64_t offset, float value) {
  if (type == PIPIT_FLOAT16) {
    ((uint16_t *)data)[offset] = op_float_to_half(op_saturate_half(value));
  } else {
    ((float *)data)[offset] = value;
  }
}

// For integers and bool alone; a uint64 keeps its bits.
OP_INLINE int64_t op_load_int(const void *data, pipit_type type, int64_t offset) {
  switch (type) {
    case PIPIT_BOOL: return ((const uint8_t *)data)[offset] != 0;
    case PIPIT_UINT8: return ((const uint8_t *)data)[offset];
    case PIPIT_INT8: return ((const int8_t *)data)[offset];
    case PIPIT_UINT16: return ((const uint16_t *)data)[offset];
    case PIPIT_INT16: return ((const int16_t *)data)[offset];
    case PIPIT_UINT32: return ((const uint32_t *)data)[offset];
    case PIPIT_INT32: return ((const int32_t *)data)[offset];
    default: return ((const int64_t *)data)[offset];
  }
}

// Wraps around to the type's width.
OP_INLINE void op_store_int(void *data, pipit_type type, int64_t offset, int64_t value) {
  switch (type) {
    case PIPIT_BOOL: ((uint8_t *)data)[offset] = value != 0; break;
    case PIPIT_UINT8:
    case PIPIT_INT8: ((uint8_t *)data)[offset] = (uint8_t)value; break;
    case PIPIT_UINT16:
    case PIPIT_INT16: ((uint16_t *)data)[offset] = (uint16_t)value; break;
    case PIPIT_UINT32:
    case PIPIT_INT32: ((uint32_t *)data)[offset] = (uint32_t)value; break;
    default: ((int64_t *)data)[offset] = value;
  }
}

// Truncates as C does, and is defined for every value: NaN gives 0, and the ends of int64 and
// uint64 saturate.
OP_INLINE int64_t op_truncate(double value, pipit_type type) {
  if (type == PIPIT_BOOL) return value != 0;
  if (type == PIPIT_UINT64 && value >= 0x1p63) {
    return value >= 0x1p64 ? -1 : (int64_t)(uint64_t)value;
  }
  if (value >= 0x1p63) return INT64_MAX;
  return value >= -0x1p63 ? (int64_t)value : value < 0 ? INT64_MIN : 0;
}

// For every type.
OP_INLINE double op_load_double(const void *data, pipit_type type, int64_t offset) {
  if (type == PIPIT_FLOAT64) return ((const double *)data)[offset];
  if (OP_TYPE_IN(type, OP_FAST_FLOATS)) return op_load_float(data, type, offset);
  if (type == PIPIT_BFLOAT16) return op_bfloat_to_float(((const uint16_t *)data)[offset]);
  int64_t value = op_load_int(data, type, offset);
  return type == PIPIT_UINT64 ? (double)(uint64_t)value : (double)value;
}

OP_INLINE void op_store_double(void *data, pipit_type type, int64_t offset, double value) {
  if (type == PIPIT_FLOAT64) {
    ((double *)data)[offset] = value;
  } else if (OP_TYPE_IN(type, OP_FAST_FLOATS)) {
    op_store_float(data, type, offset, (float)value);
  } else if (type == PIPIT_BFLOAT16) {
    ((uint16_t *)data)[offset] = op_float_to_bfloat((float)value);
  } else {
    op_store_int(data, type, offset, op_truncate(value, type));
  }
}

// The offset of the element that is `index`th in row-major order.
OP_INLINE int64_t op_offset(const pipit_tensor *tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis > 0; axis--) {
    offset += index % tensor->shape[axis] * tensor->strides[axis];
    index /= tensor->shape[axis];
  }
  return tensor->rank ? offset + index * tensor->strides[0] : 0;
}

// The `index`th element in row-major order, of any type and layout: plain, not fast.
OP_INLINE double op_get_double(const pipit_tensor *tensor, int64_t index) {
  return op_load_double(tensor->data, tensor->type, op_offset(tensor, index));
}

OP_INLINE int64_t op_get_int(const pipit_tensor *tensor, int64_t index) {
  if (OP_TYPE_IN(tensor->type, OP_FLOATS)) {
    return op_truncate(op_get_double(tensor, index), PIPIT_INT64);
  }
  return op_load_int(tensor->data, tensor->type, op_offset(tensor, index));
}

#endif  // OPS_CORE_ELEMENT_H
