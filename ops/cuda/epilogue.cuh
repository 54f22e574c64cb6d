// The one epilogue of every fast product, as ops/core/epilogue.h defines it, with the rounding to
// the stored type. It acts on a fragment, which is any N results in one thread's registers. Each
// kernel does its own loads and stores, and may add its addends early to hide their latency.
#ifndef OPS_CUDA_EPILOGUE_CUH
#define OPS_CUDA_EPILOGUE_CUH

#include "ops/core/epilogue.h"
#include "ops/cuda/vector.cuh"

// As a template's argument: the activation is known only at run time.
constexpr op_activation OP_ACTIVATION_ANY = OP_ACTIVATION_COUNT;

// A Clip's bounds, or those that clip nothing, as words of T.
template <typename T>
struct op_bounds {
  uint32_t low, high;

  op_bounds() = default;
  __host__ __device__ explicit op_bounds(const op_epilogue &epilogue)
      : low(op_traits<T>::repeat(epilogue.activation == OP_ACTIVATION_CLIP ? epilogue.alpha
                                                                           : -INFINITY)),
        high(op_traits<T>::repeat(epilogue.activation == OP_ACTIVATION_CLIP ? epilogue.beta
                                                                            : INFINITY)) {}
};

template <int N>
struct alignas(OP_MIN(4 * N, 16)) op_fragment {
  float at[N];

  __device__ __forceinline__ void scale(float factor) {
    for (float &x : at) x *= factor;
  }

  // Adds `Count` elements of T to the results from `first` on: a bias, a residual or a partial sum.
  template <typename T, int Count = N>
  __device__ __forceinline__ void add(const uint32_t *words, int first = 0) {
#pragma unroll
    for (int i = 0; i < Count; i++) at[first + i] += op_traits<T>::widen(words, i);
  }

  __device__ __forceinline__ void limit(const op_epilogue &epilogue) {
    if (!op_is_limited(&epilogue)) return;
#pragma unroll
    for (float &x : at) x = op_clip(x, epilogue.low, epilogue.high);
  }

  // Each kind is tested once for all the results, so that their work interleaves.
  template <op_activation Known = OP_ACTIVATION_ANY, int Kind = OP_ACTIVATION_CLIP>
  __device__ __forceinline__ void activate(const op_epilogue &epilogue) {
    if (Known == OP_ACTIVATION_ANY ? epilogue.activation == Kind : Known == Kind) {
      const op_epilogue constant = {static_cast<op_activation>(Kind), epilogue.alpha,
                                    epilogue.beta};
#pragma unroll
      for (float &x : at) x = op_activate(&constant, x);
    } else if constexpr (Kind + 1 < OP_ACTIVATION_COUNT) {
      if (Kind > OP_ACTIVATION_CLIP || epilogue.activation) activate<Known, Kind + 1>(epilogue);
    }
  }

  template <typename T>
  __device__ __forceinline__ op_vector<T, N> round(bool saturates = true) const {
    op_vector<T, N> rounded;
    op_traits<T>::template round<N>(at, rounded.words, saturates);
    return rounded;
  }

  // The activation and the rounding. Rounding keeps the order, so a Clip can follow it and take a
  // whole word at once. A `Known` Clip also stands for no activation.
  template <typename T, op_activation Known = OP_ACTIVATION_ANY>
  __device__ __forceinline__ op_vector<T, N> complete(const op_epilogue &epilogue,
                                                      const op_bounds<T> &bounds,
                                                      bool saturates = true) {
    if (Known != OP_ACTIVATION_CLIP) activate<Known>(epilogue);
    op_vector<T, N> rounded = round<T>(saturates);
    if (Known == OP_ACTIVATION_CLIP && epilogue.activation) {
      for (uint32_t &word : rounded.words) word = op_traits<T>::clip(word, bounds.low, bounds.high);
    }
    return rounded;
  }
};

// Any activation but a Clip, for an unrolled caller that must stay small, and has no wgmma in
// flight, which a call would stall.
template <int N>
static __device__ __noinline__ op_fragment<N> op_activated(op_activation activation, float alpha,
                                                           op_fragment<N> fragment) {
  fragment.template activate<OP_ACTIVATION_ANY, OP_ACTIVATION_CLIP + 1>({activation, alpha});
  return fragment;
}

#endif  // OPS_CUDA_EPILOGUE_CUH
