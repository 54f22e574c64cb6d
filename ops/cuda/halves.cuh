// Results on their way to float16, two to a word.
#ifndef OPS_CUDA_HALVES_CUH
#define OPS_CUDA_HALVES_CUH

#include "ops/core/element.h"

// op_saturate_half() is needed only if a value has come out infinite.
template <int N>
__device__ __forceinline__ void op_round_pairs(const float *values, uint32_t (&pairs)[N],
                                               bool saturates = true) {
  __half2 halves[N], largest = {};
#pragma unroll
  for (int i = 0; i < N; i++) {
    halves[i] = __floats2half2_rn(values[2 * i], values[2 * i + 1]);
    largest = __hmax2(largest, __habs2(halves[i]));
  }
  if (__builtin_expect(saturates && !__hblt2(largest, __float2half2_rn(INFINITY)), 0)) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      halves[i] =
          __floats2half2_rn(op_saturate_half(values[2 * i]), op_saturate_half(values[2 * i + 1]));
    }
  }
  memcpy(pairs, halves, sizeof halves);
}

// Rounding keeps the order, so halves can be clipped after it, two at once.
struct op_pair_bounds {
  __half2 low, high;

  __host__ __device__ op_pair_bounds(float least, float most)
      : low(__float2half2_rn(op_saturate_half(least))),
        high(__float2half2_rn(op_saturate_half(most))) {}

  __device__ __forceinline__ void clip(uint32_t &pair) const {
    __half2 halves = __hmin2_nan(__hmax2_nan(reinterpret_cast<__half2 &>(pair), low), high);
    pair = reinterpret_cast<uint32_t &>(halves);
  }
};

#endif  // OPS_CUDA_HALVES_CUH
