// Vectors whose stored type is left to run time, for kernels that place each one themselves.
#ifndef OPS_CUDA_ANY_VECTOR_CUH
#define OPS_CUDA_ANY_VECTOR_CUH

#include "ops/core/lines.h"
#include "ops/cuda/vector_walk.cuh"

constexpr int OP_VECTOR = 8;  // WIDTH is this or 1

// Lets the compiler drop the code for the other type, unless TYPE is PIPIT_NO_TYPE.
template <pipit_type TYPE>
__device__ __forceinline__ op_elements op_known_as(op_elements elements) {
  return {elements.data, TYPE == PIPIT_NO_TYPE ? elements.type : TYPE};
}

// Loading is apart from widening, which waits for the memory, so that a thread can have several
// loads under way. A lone half and a lone float have a word each, so that no two loads write one.
template <int WIDTH>
struct op_any_vector {
  alignas(16) uint32_t words[OP_MAX(WIDTH, 2)];

  __device__ __forceinline__ void load(op_elements from, int64_t offset) {
    op_with_type<true>(from.type, [&](auto element) {
      op_load<WIDTH>(words + (WIDTH == 1) * sizeof element / 4,
                     static_cast<const decltype(element) *>(from.data) + offset);
    });
  }

  __device__ __forceinline__ void widen_to(op_elements from, float *values) const {
    op_with_type<true>(from.type, [&](auto element) {
      const uint32_t *first = words + (WIDTH == 1) * sizeof element / 4;
      for (int i = 0; i < WIDTH; i++) values[i] = op_traits<decltype(element)>::widen(first, i);
    });
  }
};

template <int WIDTH>
__device__ __forceinline__ void op_any_store(op_elements to, int64_t offset, const float *values) {
  op_with_type<true>(to.type, [&](auto element) {
    op_vector<decltype(element), WIDTH> rounded;
    op_traits<decltype(element)>::template round<WIDTH>(values, rounded.words, true);
    op_store<WIDTH>(static_cast<decltype(element) *>(to.data) + offset, rounded.words);
  });
}

// Whether the memory, and each of these strides through it, is a whole number of vectors.
inline bool op_vectors_align(op_elements elements, const int64_t *strides, int count) {
  bool aligned = !elements.data || reinterpret_cast<uintptr_t>(elements.data) %
                                           (OP_VECTOR * pipit_type_size(elements.type)) ==
                                       0;
  for (int i = 0; i < count; i++) aligned &= strides[i] % OP_VECTOR == 0;
  return aligned;
}

// Whether an operand of `walk` is made of whole vectors along the last axis.
inline bool op_vectors_fit(op_elements elements, const op_walk &walk, int operand) {
  int last = walk.rank - 1;
  return walk.shape[last] % OP_VECTOR == 0 && walk.strides[operand][last] == 1 &&
         op_vectors_align(elements, walk.strides[operand], last);
}

inline bool op_tensor_is_short(const pipit_tensor *tensor) {
  return op_tensor_bytes(tensor) / pipit_type_size(tensor->type) <= INT32_MAX;
}

// A `supports` for kernels that compute in float32, and count elements in an int.
inline bool op_vectors_support(const op_call *call, const op_target *target) {
  int64_t count = pipit_tensor_count(&call->inputs[0]);
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS) && count > 0 &&
         OP_MAX(count, pipit_tensor_count(&call->outputs[0])) < 2000000000;
}

#endif  // OPS_CUDA_ANY_VECTOR_CUH
