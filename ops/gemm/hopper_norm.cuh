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

  __device__ __forceinline__ void store(int row, const uint32_t *halves) const {
    float x[8], squares = 0;
    for (int i = 0; i < 8; i++) x[i] = op_traits<__half>::widen(halves, i);
    float mean = (((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]))) / 8;
    unsigned pair = 3u << (threadIdx.x & 30);
    mean = (mean + __shfl_xor_sync(pair, mean, 1)) / 2;
    for (float value : x) squares += (value - mean) * (value - mean);
    squares += __shfl_xor_sync(pair, squares, 1);
    float deviation = squares / NORM_RUN;
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(deviation));
    if (threadIdx.x % 2 == 0) first[row * row_stride] = op_round_pair(mean, deviation);
  }
};

// Two threads take each of a block's rows of x.
struct hopper_row_norm {
  static constexpr int runs_at_once = 4;
  int row;           // or -1
  int first_column;  // of `normalised`. The tiles that share a row take its vectors in turn.
  float mean, factor;

  __device__ __forceinline__ void prefetch(const hopper_job &job, int tiles_before) {
    first_column = 8 * (2 * tiles_before + threadIdx.x % 2);
    if (!job.norm.normalised || first_column >= job.norm.width) return;
    op_prefetch(job.norm.scale + first_column);
    op_prefetch(job.norm.bias + first_column);
  }

  __device__ __forceinline__ void measure(const hopper_job &job, int first_row, int rows,
                                          float *row_factors) {
    int own = threadIdx.x % 128 / 2, runs = job.norm.width / NORM_RUN;
    row = own < rows ? first_row + own : -1;
    const __half *from = static_cast<const __half *>(job.norm.x_moments) + 2 * runs * max(row, 0);
    op_vector<__half, 2 * runs_at_once> moments[NORM_MAX_WIDTH / NORM_RUN / runs_at_once / 2] = {};
    auto run_of = [](int i) { return (2 * i + threadIdx.x % 2) * runs_at_once; };
#pragma unroll
    for (int i = 0; i < OP_COUNT(moments); i++) {
      if (run_of(i) < runs) op_load<2 * runs_at_once>(moments[i].words, from + 2 * run_of(i));
    }
    float pivot = __shfl_sync(~0u, moments[0][0], threadIdx.x & 30), sum = 0, squares = 0;
#pragma unroll
    for (int i = 0; i < OP_COUNT(moments); i++) {
      for (int k = 0; k < runs_at_once && run_of(i) < runs; k++) {
        float offset = moments[i][2 * k] - pivot, deviation = moments[i][2 * k + 1];
        sum += offset;
        squares += offset * offset + deviation * deviation;
      }
    }
    sum = __fdividef(sum + __shfl_xor_sync(~0u, sum, 1), runs);
    squares = __fdividef(squares + __shfl_xor_sync(~0u, squares, 1), runs);
    mean = pivot + sum;
    factor = norm_matmul_factor(squares - sum * sum, job.norm.epsilon);
    row_factors[own] = factor;
  }

  __device__ __forceinline__ void store_normalised(const hopper_job &job) const {
    const hopper_norm &norm = job.norm;
    if (!norm.normalised || row < 0) return;
#pragma unroll 1
    for (int column = first_column; column < norm.width; column += 16 * job.tiling.across) {
      op_vector<__half, 8> x;
      op_vector<float, 8> scale, bias;
      op_load<8>(x.words, static_cast<const __half *>(norm.x) + row * norm.width + column);
      op_load<8>(scale.words, norm.scale + column);
      op_load<8>(bias.words, norm.bias + column);
      op_fragment<8> y;
      for (int i = 0; i < 8; i++) y.at[i] = (x[i] - mean) * factor * scale[i] + bias[i];
      op_store<8>(static_cast<__half *>(norm.normalised) + row * norm.width + column,
                  y.round<__half>().words);
    }
  }
};

#endif  // OPS_GEMM_HOPPER_NORM_CUH
