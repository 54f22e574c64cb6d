// Walking strided tensors in vectors: runs of 8, 4 or 1 neighbours that one instruction loads.
#ifndef OPS_CUDA_VECTOR_WALK_CUH
#define OPS_CUDA_VECTOR_WALK_CUH

#include "ops/core/divisor.h"
#include "ops/core/walk.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/vector.cuh"

// Each thread moves this many elements, in vectors that lie a block apart.
constexpr int OP_THREAD_ELEMENTS = 8;

// An op_walk in 32 bits, innermost axis first, that divides by multiplying.
template <int operands>
struct op_short_walk {
  int rank;
  unsigned count;
  struct {
    op_divisor size;
    int strides[operands];
  } axes[PIPIT_MAX_RANK];

  op_short_walk() = default;
  // `walk` must pass op_walk_is_short(). One step covers `width` elements of its innermost axis.
  op_short_walk(const op_walk &walk, int width)
      : rank(walk.rank), count(static_cast<unsigned>(walk.count / width)), axes{} {
    for (int i = 0; i < rank; i++) {
      int axis = rank - 1 - i, step = i == 0 ? width : 1;
      axes[i].size = op_divisor_make(walk.shape[axis] / step);
      for (int k = 0; k < operands; k++)
        axes[i].strides[k] = static_cast<int>(walk.strides[k][axis] * step);
    }
  }

  // The offsets at `steps` steps, `spacing` apart. Steps past the end repeat the last one.
  template <int steps>
  __device__ __forceinline__ void offsets(unsigned first, unsigned spacing,
                                          int (&at)[operands][steps]) const {
    unsigned index[steps];
#pragma unroll
    for (int s = 0; s < steps; s++) {
      index[s] = min(first + s * spacing, count - 1);
      for (int k = 0; k < operands; k++) at[k][s] = 0;
    }
#pragma unroll 1
    for (int i = 0; i < rank - 1; i++) {
#pragma unroll
      for (int s = 0; s < steps; s++) {
        int position = op_divisor_take(&axes[i].size, &index[s]);
        for (int k = 0; k < operands; k++) at[k][s] += position * axes[i].strides[k];
      }
    }
    // The outermost axis needs no division.
#pragma unroll
    for (int s = 0; s < steps; s++) {
      for (int k = 0; k < operands; k++) at[k][s] += index[s] * axes[rank - 1].strides[k];
    }
  }
};

inline bool op_walk_is_short(const op_walk &walk) {
  bool fits = walk.count <= INT32_MAX;
  for (const auto &strides : walk.strides) {
    int64_t span = 0;
    for (int axis = 0; axis < walk.rank; axis++)
      span += (walk.shape[axis] - 1) * llabs(strides[axis]);
    fits = fits && span <= INT32_MAX;
  }
  return fits;
}

// An operand of a walk: stored floats, or bools.
struct op_walked {
  void *data;
  pipit_type type;
  bool saturates = true;  // finite float16 results stay finite
  bool repeats;           // the innermost stride is 0, so a vector is one element many times

  op_walked() = default;
  op_walked(const void *start, pipit_type type, const op_walk &walk, int operand)
      : data(const_cast<void *>(start)),
        type(type),
        repeats(walk.strides[operand][walk.rank - 1] == 0) {}
};

// The widest vectors that lie whole and aligned in every operand. Operand 0 is the output, of
// which a thread writes at most 16 bytes at once, so that a warp's stores leave no gaps.
inline int op_vector_width(const op_walk &walk, const op_walked *operands, int count) {
  int last = walk.rank - 1;
  uint64_t multiples = walk.shape[last] | (pipit_type_size(operands[0].type) == 4 ? 4 : 8);
  for (int k = 0; k < count; k++) {
    if (operands[k].repeats) continue;
    if (walk.strides[k][last] != 1) return 1;
    multiples |= reinterpret_cast<uintptr_t>(operands[k].data) / pipit_type_size(operands[k].type);
    for (int axis = 0; axis < last; axis++) multiples |= walk.strides[k][axis];
  }
  return multiples % 8 == 0 ? 8 : multiples % 4 == 0 ? 4 : 1;
}

// Small blocks spread a small tensor over the card; large ones keep up with its memory.
inline op_grid op_vector_grid(int64_t elements) {
  int threads = elements < (1 << 20) ? 128 : 256;
  return {static_cast<unsigned>(OP_CEIL_DIV(elements, threads * OP_THREAD_ELEMENTS)),
          static_cast<unsigned>(threads)};
}

template <>
struct op_traits<uint8_t> {
  static __device__ float widen(const uint32_t *words, int i) {
    return words[i / 4] >> i % 4 * 8 & 0xff ? 1.0f : 0.0f;
  }
  template <int N>
  static __device__ void round(const float *values, uint32_t *words, bool saturates) {
    for (int i = 0; i < N; i++)
      words[i / 4] = (i % 4 ? words[i / 4] : 0) | (values[i] != 0) << i % 4 * 8;
  }
};

// One thread's vectors of one operand, as they lie in memory. Loading and widening are apart, so
// that all of a thread's loads are in flight before it waits for the first. For the same reason
// the choice of type is one chain of branches around all the vectors: ptxas makes a load wait for
// an earlier one into the same register, unless it can see that only one of them runs.
template <int width>
struct op_thread_vectors {
  static constexpr int count = OP_THREAD_ELEMENTS / width;
  uint32_t words[count][width];

  // Calls use(T{}) for a stored float type, or use(uint8_t{}) for bools.
  template <typename Use>
  static __device__ __forceinline__ void with_type(pipit_type type, Use use) {
    if (type == PIPIT_BOOL) return use(uint8_t{});
    op_with_type<true>(type, use);
  }

  // The first `length` elements of each vector.
  template <int length>
  __device__ __forceinline__ void read(const op_walked &from, const int (&at)[count]) {
    with_type(from.type, [&](auto element) {
#pragma unroll
      for (int p = 0; p < count; p++)
        op_load<length>(words[p], static_cast<const decltype(element) *>(from.data) + at[p]);
    });
  }

  __device__ __forceinline__ void load(const op_walked &from, const int (&at)[count]) {
    if (width > 1 && from.repeats) return read<1>(from, at);
    read<width>(from, at);
  }

  template <int length>
  __device__ __forceinline__ void widen(pipit_type type, float *values) const {
    with_type(type, [&](auto element) {
#pragma unroll
      for (int i = 0; i < OP_THREAD_ELEMENTS; i++)
        values[i] = op_traits<decltype(element)>::widen(words[i / width], i % length);
    });
  }

  __device__ __forceinline__ void widen_to(const op_walked &from, float *values) const {
    if (width > 1 && from.repeats) return widen<1>(from.type, values);
    widen<width>(from.type, values);
  }

  // Stores the vectors that lie, `spacing` apart, within the `wanted` steps that are left.
  static __device__ __forceinline__ void store(const op_walked &to, const int (&at)[count],
                                               int wanted, int spacing, const float *values) {
    with_type(to.type, [&](auto element) {
      using T = decltype(element);
      op_vector<T, OP_THREAD_ELEMENTS> rounded;
      op_traits<T>::template round<OP_THREAD_ELEMENTS>(values, rounded.words, to.saturates);
#pragma unroll
      for (int p = 0; p < count; p++) {
        if (p * spacing < wanted)
          op_store<width>(static_cast<T *>(to.data) + at[p], rounded.words, p * width);
      }
    });
  }
};

#endif  // OPS_CUDA_VECTOR_WALK_CUH
