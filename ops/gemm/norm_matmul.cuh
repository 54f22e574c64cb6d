// The two halves of a LayerNorm that lies between products: see norm_matmul.h.
#ifndef OPS_GEMM_NORM_MATMUL_CUH
#define OPS_GEMM_NORM_MATMUL_CUH

#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/gemm/norm_matmul.h"

// A run's mean and deviation, as two halves. Neighbouring lanes have N of its results each, from
// `first` on.
template <int N, typename Vector>
__device__ __forceinline__ uint32_t norm_moments(const Vector &results, int first) {
  constexpr int lanes = NORM_RUN / N;
  unsigned team = ((1u << lanes) - 1) << (threadIdx.x & (32 - lanes));
  float sums[N], squares[2] = {};
  for (int i = 0; i < N; i++) sums[i] = results[first + i];
#pragma unroll
  for (int apart = 1; apart < N; apart *= 2) {
    for (int i = 0; i < N; i += 2 * apart) sums[i] += sums[i + apart];
  }
  float mean = sums[0] / N;
  for (int i = 0; i < N; i++)
    squares[i % 2] += (results[first + i] - mean) * (results[first + i] - mean);
  float variance = (squares[0] + squares[1]) / N;
#pragma unroll
  for (int apart = 1; apart < lanes; apart *= 2) {
    float half_gap = (__shfl_xor_sync(team, mean, apart) - mean) / 2;
    variance = (variance + __shfl_xor_sync(team, variance, apart)) / 2 + half_gap * half_gap;
    mean += half_gap;
  }
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(variance));
  return op_round_pair(mean, variance);
}

// `Lanes` of a warpgroup's threads take each of a block's rows of x. The blocks that share a row
// take its vectors of the normalised x in turn.
template <int Lanes>
struct norm_of_rows {
  static constexpr int runs_at_once = 4;
  int row, runs, column;  // `column` is the row's width if this thread has none to store
  op_vector<__half, 2 * runs_at_once> moments[NORM_MAX_WIDTH / NORM_RUN / runs_at_once / Lanes];
  op_vector<__half, 8> x;
  op_vector<float, 8> scale, bias;

  static __device__ int own_row() { return threadIdx.x % 128 / Lanes; }
  static __device__ int run_of(int i) { return (Lanes * i + threadIdx.x % Lanes) * runs_at_once; }

  __device__ __forceinline__ void load_affine(const gemm_norm &norm) {
    op_load<8>(scale.words, norm.scale + column);
    op_load<8>(bias.words, norm.bias + column);
  }

  __device__ __forceinline__ void load_x(const gemm_norm &norm) {
    op_load<8>(x.words, static_cast<const __half *>(norm.x) + row * norm.width + column);
  }

  __device__ __forceinline__ void prepare(const gemm_norm &norm, int first_row, int rows,
                                          int blocks_before) {
    row = first_row + own_row();
    bool exists = own_row() < rows;
    runs = exists ? norm.width / NORM_RUN : 0;
    column =
        exists && norm.normalised ? 8 * (Lanes * blocks_before + threadIdx.x % Lanes) : norm.width;
    if (!norm.constant) op_await_inputs();
    if (column < norm.width) load_affine(norm);
  }

  __device__ __forceinline__ void load(const gemm_norm &norm) {
    const __half *from = static_cast<const __half *>(norm.x_moments) + 2 * runs * row;
#pragma unroll
    for (int i = 0; i < OP_COUNT(moments); i++) {
      moments[i] = {};
      if (run_of(i) < runs) op_load<2 * runs_at_once>(moments[i].words, from + 2 * run_of(i));
    }
    if (column < norm.width) load_x(norm);
  }

  __device__ __forceinline__ void normalise(const gemm_norm &norm, int blocks, float *row_factors) {
    // Offsets from one run's mean keep the variance from being lost beside a large mean.
    float pivot = __shfl_sync(~0u, moments[0][0], threadIdx.x & (32 - Lanes));
    float sum = 0, squares[2] = {};
#pragma unroll
    for (int i = 0; i < OP_COUNT(moments) && run_of(i) < runs; i++) {
      for (int k = 0; k < runs_at_once; k++) {
        float offset = moments[i][2 * k] - pivot, deviation = moments[i][2 * k + 1];
        sum += offset;
        squares[0] += offset * offset;
        squares[1] += deviation * deviation;
      }
    }
    float total = squares[0] + squares[1];
#pragma unroll
    for (int apart = 1; apart < Lanes; apart *= 2) {
      sum += __shfl_xor_sync(~0u, sum, apart);
      total += __shfl_xor_sync(~0u, total, apart);
    }
    sum *= norm.inverse_runs, total *= norm.inverse_runs;
    float mean = pivot + sum, factor = norm_matmul_factor(total - sum * sum, norm.epsilon);
    row_factors[own_row()] = factor * norm.gain;
#pragma unroll 1
    while (column < norm.width) {
      op_fragment<8> y;
      for (int i = 0; i < 8; i++) y.at[i] = (x[i] - mean) * factor * scale[i] + bias[i];
      op_store<8>(static_cast<__half *>(norm.normalised) + row * norm.width + column,
                  y.round<__half>().words);
      column += 8 * Lanes * blocks;
      if (column >= norm.width) break;
      load_affine(norm);
      load_x(norm);
    }
  }
};

#endif  // OPS_GEMM_NORM_MATMUL_CUH
