// Single packs of float16 or float32 elements, for kernels that choose each one's place themselves.
#ifndef OPS_CUDA_FLOAT_PACK_CUH
#define OPS_CUDA_FLOAT_PACK_CUH

#include "ops/core/lines.h"
#include "ops/cuda/packs.cuh"

constexpr int OP_PACK = 8;  // WIDTH is this or 1

// Lets the compiler drop the code for the other type, unless TYPE is PIPIT_NO_TYPE.
template <pipit_type TYPE>
__device__ __forceinline__ op_elements op_known_as(op_elements elements) {
  return {elements.data, TYPE == PIPIT_NO_TYPE ? elements.type : TYPE};
}

// Elements as they were stored. Loading is apart from unpacking, which waits for the memory, so
// that a thread can have several loads under way. No two loads write the same word.
template <int WIDTH>
struct op_pack {
  alignas(16) uint32_t words[OP_MAX(WIDTH, 2)];

  __device__ __forceinline__ void load(op_elements from, int64_t offset) {
    bool half = from.type == PIPIT_FLOAT16;
    const char *address = static_cast<const char *>(from.data) + offset * (half ? 2 : 4);
    if constexpr (WIDTH == 1) {
      if (half) words[0] = *reinterpret_cast<const uint16_t *>(address);
      if (!half) words[1] = *reinterpret_cast<const uint32_t *>(address);
    } else {
      reinterpret_cast<uint4 *>(words)[0] = reinterpret_cast<const uint4 *>(address)[0];
      if (!half) reinterpret_cast<uint4 *>(words)[1] = reinterpret_cast<const uint4 *>(address)[1];
    }
  }

  __device__ __forceinline__ void unpack(op_elements from, float *values) const {
    if (from.type == PIPIT_FLOAT16) {
      for (int i = 0; i < WIDTH; i++) values[i] = op_half_to_float(words[i / 2] >> (i % 2 * 16));
    } else {
      for (int i = 0; i < WIDTH; i++) values[i] = __uint_as_float(words[i + (WIDTH == 1)]);
    }
  }
};

template <int WIDTH>
__device__ __forceinline__ void op_pack_store(op_elements to, int64_t offset, const float *values) {
  if constexpr (WIDTH == 1) {
    op_store_float(to.data, to.type, offset, values[0]);
  } else if (to.type == PIPIT_FLOAT16) {
    alignas(16) uint32_t pairs[WIDTH / 2];
    op_round_pairs(values, pairs);
    // As an assignment, the compiler would split it in four.
    __stwb(reinterpret_cast<uint4 *>(static_cast<__half *>(to.data) + offset),
           *reinterpret_cast<uint4 *>(pairs));
  } else {
    float4 *address = reinterpret_cast<float4 *>(static_cast<float *>(to.data) + offset);
    address[0] = {values[0], values[1], values[2], values[3]};
    address[1] = {values[4], values[5], values[6], values[7]};
  }
}

// Whether the memory, and each of these strides through it, is a whole number of packs.
inline bool op_packs_align(op_elements elements, const int64_t *strides, int count) {
  bool aligned =
      !elements.data ||
      reinterpret_cast<uintptr_t>(elements.data) % (OP_PACK * pipit_type_size(elements.type)) == 0;
  for (int i = 0; i < count; i++) aligned &= strides[i] % OP_PACK == 0;
  return aligned;
}

// Whether an operand of `walk` is made of whole packs along the last axis.
inline bool op_packs_fit(op_elements elements, const op_walk &walk, int operand) {
  int last = walk.rank - 1;
  return walk.shape[last] % OP_PACK == 0 && walk.strides[operand][last] == 1 &&
         op_packs_align(elements, walk.strides[operand], last);
}

inline bool op_tensor_is_short(const pipit_tensor *tensor) {
  return op_tensor_bytes(tensor) / pipit_type_size(tensor->type) <= INT32_MAX;
}

// A `supports` for kernels that compute in float32, and count elements in an int.
inline bool op_packs_support(const op_call *call, const op_target *target) {
  int64_t count = pipit_tensor_count(&call->inputs[0]);
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS) && count > 0 &&
         OP_MAX(count, pipit_tensor_count(&call->outputs[0])) < 2000000000;
}

#endif  // OPS_CUDA_FLOAT_PACK_CUH
