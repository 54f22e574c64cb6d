// The epilogue's arithmetic in few instructions, since Hopper multiplies a tile about as fast as it
// can finish one.
#ifndef OPS_GEMM_HOPPER_FINISH_CUH
#define OPS_GEMM_HOPPER_FINISH_CUH

#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/halves.cuh"
#include "ops/cuda/ptx.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// The polynomial is a minimax fit to log2 of the normal distribution's tail. It adds at most 1e-7
// to the result's error.
__device__ __forceinline__ float hopper_gelu(float x) {
  float t = fminf(fabsf(x), 6), tail = 2.90488312e-5f;
  for (float term : {-7.32365967e-4f, 7.95388807e-3f, -5.3205214e-2f, -0.458934784f, -1.15114495f,
                     -0.999999097f}) {
    tail = tail * t + term;
  }
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));  // fmaxf would drop a NaN
  return x - t * op_fast_exp2(tail);
}

// op_activate() with one test for all values, and no call, which would stall wgmma.
template <int N>
__device__ __forceinline__ void hopper_activate(const op_epilogue &epilogue, float (&values)[N]) {
  auto apply = [&](auto function) {
#pragma unroll
    for (float &x : values) x = function(x);
  };
  op_activation activation = epilogue.activation;
  if (activation == OP_ACTIVATION_NONE) return;
  if (activation == OP_ACTIVATION_CLIP) {
    apply([&](float x) { return op_clip(x, epilogue.alpha, epilogue.beta); });
  } else if (activation == OP_ACTIVATION_GELU) {
    apply([](float x) { return hopper_gelu(x); });
  } else if (activation == OP_ACTIVATION_LEAKY) {
    apply([&](float x) { return x < 0 ? epilogue.alpha * x : x; });
  } else if (activation == OP_ACTIVATION_HARD_SWISH) {
    apply([](float x) { return x * __saturatef(x * (1.0f / 6) + 0.5f); });
  } else if (activation == OP_ACTIVATION_TANH) {
    apply([](float x) { return tanhf(x); });
  } else {
    // The rest are a sigmoid, or x times one: (1 + tanh(u)) / 2 is the sigmoid of 2u.
    bool gelu = activation == OP_ACTIVATION_GELU_TANH, bare = activation == OP_ACTIVATION_SIGMOID;
    float linear = -1.44269504f * (gelu ? 2 * 0.79788456f : 1),
          cubic = gelu ? linear * 0.044715f : 0;
    apply([=](float x) {
      float size = fminf(x * x, 1e30f);
      return __fdividef(bare ? 1 : x, 1 + op_fast_exp2(x * (linear + cubic * size)));
    });
  }
}

__device__ __forceinline__ void hopper_add_pair(float *values, uint32_t pair) {
  values[0] += op_half_to_float(pair);
  values[1] += op_half_to_float(pair >> 16);
}

#endif  // __CUDA_ARCH_FEAT_SM90_ALL
#endif  // OPS_GEMM_HOPPER_FINISH_CUH
