// The two halves of a LayerNorm that lies between products: see norm_matmul.h. Both are done by the
// producer warpgroup of hopper_small.cu.
#ifndef OPS_GEMM_HOPPER_NORM_CUH
#define OPS_GEMM_HOPPER_NORM_CUH

#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/ptx.cuh"
#include "ops/gemm/hopper.h"
#include "ops/gemm/norm_matmul.h"

// A thread's place in the moments of the result. It has 8 columns, and shares a run with the lane
// beside it.
struct hopper_moments {
  uint32_t *first;
  int row_stride;

  hopper_moments() = default;
  __device__ hopper_moments(const hopper_job &job, int row, int column)
      : row_stride(job.work.n / NORM_RUN) {
    first = static_cast<uint32_t *>(job.norm.y_moments) + row * row_stride + column / NORM_RUN;
  }

  // Of every `step`th row from `row` on, that is below `end`.
  template <int Count>
  __device__ __forceinline__ void store(const op_vector<__half, 8 * Count> &results, int row,
                                        int step, int end) const {
    uint32_t words[Count];
    unsigned pair = 3u << (threadIdx.x & 30);
#pragma unroll
    for (int k = 0; k < Count; k++) {
      float x[8], squares[2] = {};
      for (int i = 0; i < 8; i++) x[i] = results[8 * k + i];
      float mean = (((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]))) / 8;
      for (int i = 0; i < 8; i++) squares[i % 2] += (x[i] - mean) * (x[i] - mean);
      float own = squares[0] + squares[1], half_gap = (__shfl_xor_sync(pair, mean, 1) - mean) / 2;
      float deviation = (own + __shfl_xor_sync(pair, own, 1)) / NORM_RUN + half_gap * half_gap;
      asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(deviation));
      words[k] = op_round_pair(mean + half_gap, deviation);
    }
#pragma unroll
    for (int k = 0; k < Count; k++, row += step) {
      if (threadIdx.x % 2 == 0 && row < end) first[row * row_stride] = words[k];
    }
  }
};

// Two threads take each of a block's rows of x. The tiles that share a row take its vectors of the
// normalised x in turn.
struct hopper_row_norm {
  static constexpr int runs_at_once = 4;
  int row, runs, column;  // `column` is the row's width if this thread has none to store
  op_vector<__half, 2 * runs_at_once> moments[NORM_MAX_WIDTH / NORM_RUN / runs_at_once / 2];
  op_vector<__half, 8> x;
  op_vector<float, 8> scale, bias;

  static __device__ int run_of(int i) { return (2 * i + threadIdx.x % 2) * runs_at_once; }

  __device__ __forceinline__ void load_affine(const hopper_norm &norm) {
    op_load<8>(scale.words, norm.scale + column);
    op_load<8>(bias.words, norm.bias + column);
  }

  __device__ __forceinline__ void load_x(const hopper_norm &norm) {
    op_load<8>(x.words, static_cast<const __half *>(norm.x) + row * norm.width + column);
  }

  __device__ __forceinline__ void prepare(const hopper_job &job, int first_row, int rows,
                                          int tiles_before) {
    int own = threadIdx.x % 128 / 2;
    row = first_row + own;
    bool exists = own < rows && row < job.work.m;
    runs = exists ? job.norm.width / NORM_RUN : 0;
    column =
        exists && job.norm.normalised ? 8 * (2 * tiles_before + threadIdx.x % 2) : job.norm.width;
    if (!job.norm.constant) op_await_inputs();
    if (column < job.norm.width) load_affine(job.norm);
  }

  __device__ __forceinline__ void load(const hopper_job &job) {
    const __half *from = static_cast<const __half *>(job.norm.x_moments) + 2 * runs * row;
#pragma unroll
    for (int i = 0; i < OP_COUNT(moments); i++) {
      moments[i] = {};
      if (run_of(i) < runs) op_load<2 * runs_at_once>(moments[i].words, from + 2 * run_of(i));
    }
    if (column < job.norm.width) load_x(job.norm);
  }

  __device__ __forceinline__ void normalise(const hopper_job &job, float *row_factors) {
    const hopper_norm &norm = job.norm;
    // Offsets from one run's mean keep the variance from being lost beside a large mean.
    float pivot = __shfl_sync(~0u, moments[0][0], threadIdx.x & 30), sum = 0, squares[2] = {};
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
    sum = (sum + __shfl_xor_sync(~0u, sum, 1)) * norm.inverse_runs;
    total = (total + __shfl_xor_sync(~0u, total, 1)) * norm.inverse_runs;
    float mean = pivot + sum, factor = norm_matmul_factor(total - sum * sum, norm.epsilon);
    row_factors[threadIdx.x % 128 / 2] = factor * norm.gain;
#pragma unroll 1
    while (column < norm.width) {
      op_fragment<8> y;
      for (int i = 0; i < 8; i++) y.at[i] = (x[i] - mean) * factor * scale[i] + bias[i];
      op_store<8>(static_cast<__half *>(norm.normalised) + row * norm.width + column,
                  y.round<__half>().words);
      column += 16 * job.tiling.across;
      if (column >= norm.width) break;
      load_affine(norm);
      load_x(norm);
    }
  }
};

#endif  // OPS_GEMM_HOPPER_NORM_CUH
