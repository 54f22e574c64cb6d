// Walking strided tensors in packs: runs of 8, 4 or 1 neighbours that one instruction loads.
#ifndef OPS_CUDA_PACKS_CUH
#define OPS_CUDA_PACKS_CUH

#include "ops/core/divisor.h"
#include "ops/core/walk.h"
#include "ops/cuda/halves.cuh"
#include "ops/cuda/launch.cuh"

// Each thread moves this many elements, in packs that lie a block apart.
constexpr int OP_PACK_THREAD_ELEMENTS = 8;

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

  // Returns the position along axes[i], and leaves in `index` the number among the outer axes.
  __device__ __forceinline__ int take(int i, unsigned &index) const {
    return op_divisor_take(&axes[i].size, &index);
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
        int position = take(i, index[s]);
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

// A float32, float16 or bool operand of a walk.
struct op_packed {
  void *data;
  int size;               // of an element, which tells the three types apart
  bool saturates = true;  // finite float16 results stay finite
  bool repeats;           // the innermost stride is 0, so a pack is one element many times

  op_packed() = default;
  op_packed(const void *start, pipit_type type, const op_walk &walk, int operand)
      : data(const_cast<void *>(start)),
        size(static_cast<int>(pipit_type_size(type))),
        repeats(walk.strides[operand][walk.rank - 1] == 0) {}
};

// The widest packs that lie whole and aligned in every operand. Operand 0 is the output, of
// which a thread writes at most 16 bytes at once, so that a warp's stores leave no gaps.
inline int op_pack_width(const op_walk &walk, const op_packed *operands, int count) {
  int last = walk.rank - 1;
  uint64_t multiples = walk.shape[last] | (operands[0].size == 4 ? 4 : 8);
  for (int k = 0; k < count; k++) {
    if (operands[k].repeats) continue;
    if (walk.strides[k][last] != 1) return 1;
    multiples |= reinterpret_cast<uintptr_t>(operands[k].data) / operands[k].size;
    for (int axis = 0; axis < last; axis++) multiples |= walk.strides[k][axis];
  }
  return multiples % 8 == 0 ? 8 : multiples % 4 == 0 ? 4 : 1;
}

// Small blocks spread a small tensor over the card; large ones keep up with its memory.
inline op_grid op_pack_grid(int64_t elements) {
  int threads = elements < (1 << 20) ? 128 : 256;
  return {static_cast<unsigned>(OP_CEIL_DIV(elements, threads * OP_PACK_THREAD_ELEMENTS)),
          static_cast<unsigned>(threads)};
}

// One thread's packs of one operand, as they lie in memory. Loading and unpacking are apart, so
// that all of a thread's loads are in flight before it waits for the first. For the same reason
// the choice of type is one chain of branches around all the packs: ptxas makes a load wait for
// an earlier one into the same register, unless it can see that only one of them runs.
template <int width>
struct op_packs {
  static constexpr int count = OP_PACK_THREAD_ELEMENTS / width;
  uint32_t words[count][width];

  template <typename T, int length>
  struct alignas(OP_MIN(length * sizeof(T), 16)) run {
    T items[length];
  };

  // The first `length` elements of each pack, which have the size of T.
  template <typename T, int length>
  __device__ __forceinline__ void read(const void *data, const int (&at)[count]) {
    constexpr int whole_words = length * sizeof(T) / 4;
#pragma unroll
    for (int p = 0; p < count; p++) {
      const T *address = static_cast<const T *>(data) + at[p];
      if constexpr (length == 1) {
        words[p][0] = *address;
      } else {
        auto loaded = *reinterpret_cast<const run<uint32_t, whole_words> *>(address);
        for (int i = 0; i < whole_words; i++) words[p][i] = loaded.items[i];
      }
    }
  }

  template <int length>
  __device__ __forceinline__ void read_any(const op_packed &from, const int (&at)[count]) {
    if (from.size == 2) {
      read<uint16_t, length>(from.data, at);
    } else if (from.size == 4) {
      read<uint32_t, length>(from.data, at);
    } else {
      read<uint8_t, length>(from.data, at);
    }
  }

  __device__ __forceinline__ void load(const op_packed &from, const int (&at)[count]) {
    if (width > 1 && from.repeats) return read_any<1>(from, at);
    read_any<width>(from, at);
  }

  template <int length>
  __device__ __forceinline__ void widen(int size, float *values) const {
    auto each = [&](auto convert) {
#pragma unroll
      for (int i = 0; i < OP_PACK_THREAD_ELEMENTS; i++)
        values[i] = convert(words[i / width], i % length);
    };
    if (size == 2) {
      each([](const uint32_t *pack, int i) { return op_half_to_float(pack[i / 2] >> i % 2 * 16); });
    } else if (size == 4) {
      each([](const uint32_t *pack, int i) { return __uint_as_float(pack[i]); });
    } else {
      each([](const uint32_t *pack, int i) {
        return pack[i / 4] >> i % 4 * 8 & 0xff ? 1.0f : 0.0f;
      });
    }
  }

  __device__ __forceinline__ void unpack(const op_packed &from, float *values) const {
    if (width > 1 && from.repeats) return widen<1>(from.size, values);
    widen<width>(from.size, values);
  }

  // item(i) is the thread's `i`th Item, which may hold several elements.
  template <typename T, typename Item = T, typename Items>
  static __device__ __forceinline__ void write(void *data, const int (&at)[count], int wanted,
                                               int spacing, Items item) {
    constexpr int length = width * sizeof(T) / sizeof(Item);
#pragma unroll
    for (int p = 0; p < count; p++) {
      run<Item, length> pack;
      for (int i = 0; i < length; i++) pack.items[i] = item(p * length + i);
      if (p * spacing < wanted)
        *reinterpret_cast<run<Item, length> *>(static_cast<T *>(data) + at[p]) = pack;
    }
  }

  // Stores the packs that lie, `spacing` apart, within the `wanted` steps that are left.
  static __device__ __forceinline__ void store(const op_packed &to, const int (&at)[count],
                                               int wanted, int spacing, const float *values) {
    if (to.size == 2) {
      uint32_t pairs[OP_PACK_THREAD_ELEMENTS / 2];
      op_round_pairs(values, pairs, to.saturates);
      if constexpr (width == 1) {
        write<uint16_t>(to.data, at, wanted, spacing,
                        [&](int i) { return pairs[i / 2] >> i % 2 * 16; });
      } else {
        write<uint16_t, uint32_t>(to.data, at, wanted, spacing, [&](int i) { return pairs[i]; });
      }
    } else if (to.size == 4) {
      write<float>(to.data, at, wanted, spacing, [&](int i) { return values[i]; });
    } else {
      write<uint8_t>(to.data, at, wanted, spacing, [&](int i) { return values[i] != 0; });
    }
  }
};

#endif  // OPS_CUDA_PACKS_CUH
