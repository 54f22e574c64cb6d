// The types in which GPU kernels store floats, and vectors of them. Kernels compute in fp32.
// A new stored type needs its op_traits, and a branch in op_with_type().
#ifndef OPS_CUDA_VECTOR_CUH
#define OPS_CUDA_VECTOR_CUH

#include <type_traits>

#include "ops/core/epilogue.h"
#include "ops/cuda/ptx.cuh"

// Elements travel in 32-bit words. If halves had registers of their own, the compiler would split
// each load at once, and so wait for it before it started the next.
//   widen(words, i)            gives element i as a float;
//   round<N>(values, words)    rounds N floats, and keeps finite ones finite if it `saturates`;
//   repeat(value), clip(...)   make a word of one value, and clip a word's elements between two.
template <typename T>
struct op_traits;

template <>
struct op_traits<float> {
  static constexpr pipit_type type = PIPIT_FLOAT32;
  static __device__ float widen(const uint32_t *words, int i) { return __uint_as_float(words[i]); }
  template <int N>
  static __device__ void round(const float *values, uint32_t *words, bool saturates) {
    memcpy(words, values, N * sizeof *words);
  }
  static __host__ __device__ uint32_t repeat(float value) {
    return __builtin_bit_cast(uint32_t, value);
  }
  static __device__ uint32_t clip(uint32_t word, uint32_t low, uint32_t high) {
    return repeat(op_clip(widen(&word, 0), widen(&low, 0), widen(&high, 0)));
  }
};

template <>
struct op_traits<__half> {
  static constexpr pipit_type type = PIPIT_FLOAT16;
  static __device__ __half2 pair(uint32_t word) { return reinterpret_cast<__half2 &>(word); }
  static __device__ float widen(const uint32_t *words, int i) {
    return i % 2 ? __high2float(pair(words[i / 2])) : __low2float(pair(words[i / 2]));
  }
  // sm_75 has no instruction for the larger of two halves.
  template <int Count>
  static __device__ __forceinline__ bool has_infinity(const uint32_t *words) {
#if __CUDA_ARCH__ == 750
    uint32_t found = 0;
    for (int i = 0; i < Count; i++)
      found |= __heq2_mask(__habs2(pair(words[i])), __float2half2_rn(INFINITY));
    return found;
#else
    __half2 largest = {};
#pragma unroll
    for (int i = 0; i < Count; i++) largest = __hmax2(largest, __habs2(pair(words[i])));
    return !__hblt2(largest, __float2half2_rn(INFINITY));
#endif
  }
  // Saturating is needed only if a value has come out infinite.
  template <int N>
  static __device__ __forceinline__ void round(const float *values, uint32_t *words,
                                               bool saturates) {
#pragma unroll
    for (int i = 0; i < N; i += 2) words[i / 2] = op_round_pair(values[i], values[i + (N > 1)]);
    if (__builtin_expect(!saturates || !has_infinity<OP_CEIL_DIV(N, 2)>(words), 1)) return;
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      words[i / 2] =
          op_round_pair(op_saturate_half(values[i]), op_saturate_half(values[i + (N > 1)]));
    }
  }
  static __host__ __device__ uint32_t repeat(float value) {
    return op_float_to_half(op_saturate_half(value)) * 0x10001u;
  }
  static __device__ uint32_t clip(uint32_t word, uint32_t low, uint32_t high) {
#if __CUDA_ARCH__ == 750
    word ^= (word ^ low) & __hlt2_mask(pair(word), pair(low));
    return word ^ ((word ^ high) & __hgt2_mask(pair(word), pair(high)));
#else
    __half2 clipped = __hmin2_nan(__hmax2_nan(pair(word), pair(low)), pair(high));
    return reinterpret_cast<uint32_t &>(clipped);
#endif
  }
};

// Calls use(T{}) for the stored type T that `type` names, or does nothing for an absent operand.
template <bool Present = false, typename Use>
__device__ __forceinline__ void op_with_type(pipit_type type, Use use) {
  if (type == PIPIT_FLOAT16) {
    use(__half{});
  } else if (Present || type == PIPIT_FLOAT32) {
    use(float{});
  }
}

// One memory access, or several of 16 bytes.
template <typename T, int N>
struct alignas(OP_MIN(sizeof(T) * N, 16)) op_array {
  T at[N];
};

// N neighbouring elements, as they are stored.
template <typename T, int N>
struct alignas(OP_MIN(OP_MAX(sizeof(T) * N, 4), 16)) op_vector {
  uint32_t words[OP_CEIL_DIV(sizeof(T) * N, 4)];

  __device__ float operator[](int i) const { return op_traits<T>::widen(words, i); }
};

template <typename T>
using op_part_of_word = std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>;

// Nothing waits for a load until its words are used. The address is a multiple of the bytes that
// are moved, or of 16.
template <int N, typename T>
__device__ __forceinline__ void op_load(uint32_t *words, const T *from) {
  if constexpr (sizeof(T) * N < 4) {
    words[0] = *reinterpret_cast<const op_part_of_word<T> *>(from);
  } else {
    auto loaded = *reinterpret_cast<const op_array<uint32_t, sizeof(T) * N / 4> *>(from);
    memcpy(words, &loaded, sizeof loaded);
  }
}

// Stores the N elements from `first` on.
template <int N, typename T>
__device__ __forceinline__ void op_store(T *to, const uint32_t *words, int first = 0) {
  constexpr int bytes = sizeof(T) * N;
  words += first * sizeof(T) / 4;
  if constexpr (bytes < 4) {
    *reinterpret_cast<op_part_of_word<T> *>(to) = words[0] >> first * sizeof(T) % 4 * 8;
  } else if constexpr (bytes < 16) {
    op_array<uint32_t, bytes / 4> stored;
    memcpy(&stored, words, bytes);
    *reinterpret_cast<decltype(stored) *>(to) = stored;
  } else {
    // As an assignment, the compiler may split it in four.
    for (int i = 0; i < bytes / 4; i += 4) {
      __stwb(reinterpret_cast<uint4 *>(to) + i / 4,
             {words[i], words[i + 1], words[i + 2], words[i + 3]});
    }
  }
}

#endif  // OPS_CUDA_VECTOR_CUH
