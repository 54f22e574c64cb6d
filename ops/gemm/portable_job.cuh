// What a block of the portable GEMM is told. In a small product every instruction shows in the
// time, so the host works out all that it can.
#ifndef OPS_GEMM_PORTABLE_JOB_CUH
#define OPS_GEMM_PORTABLE_JOB_CUH

#include "ops/cuda/epilogue.cuh"
#include "ops/gemm/norm_matmul.h"
#include "ops/gemm/strips.h"

template <op_math Math>
using gemm_element = std::conditional_t<Math == OP_MATH_FP16, __half, float>;

// Where one matrix of the batch starts.
template <typename T>
struct gemm_origins {
  const T *a, *b;
  T *output;
  const T *residual;
  const char *bias;
};

// blockIdx.x counts tiles, and blockIdx.y the blocks that share one tile's K.
template <typename T>
struct gemm_job {
  gemm_origins<T> origins;
  int64_t a_stride, b_stride, output_stride, residual_stride;
  int m, n, k;
  int k_tiles, block_k_tiles;
  bool batched, constant_b, backwards, half_bias;
  bool plain;    // the output and any residual are whole vectors of T
  bool vectors;  // or at least of some type
  op_bounds<T> bounds;
  op_epilogue epilogue;
  gemm_strips strips;
  float4 *sums;  // of the blocks that split K
  int *tickets;
};

// `width` results are stored at a time.
template <typename T>
gemm_job<T> gemm_job_make(const op_call *call, const op_context *context,
                          const gemm_problem &problem, int width) {
  const op_result &result = problem.result;
  gemm_job<T> job = {
      {static_cast<const T *>(problem.a.data), static_cast<const T *>(problem.b.data),
       static_cast<T *>(result.output.data), static_cast<const T *>(result.residual.data),
       static_cast<const char *>(result.bias.data)},
      problem.a.row_stride,
      problem.b.row_stride,
      result.output.row_stride,
      result.residual.row_stride};
  job.m = problem.m, job.n = problem.n, job.k = problem.k;
  job.batched = problem.batch.count > 1;
  job.constant_b = problem.constant_b;
  job.backwards = call->backwards;
  job.half_bias = result.bias.type == PIPIT_FLOAT16;
  job.plain = result.output.type == op_traits<T>::type &&
              (!result.residual.type || result.residual.type == op_traits<T>::type) &&
              gemm_has_vectors(&problem, width);
  job.vectors = gemm_has_vectors(&problem, 4);
  job.bounds = op_bounds<T>(result.epilogue);
  job.epilogue = result.epilogue;
  job.sums = static_cast<float4 *>(call->workspace);
  job.tickets = context->tickets;
  return job;
}

// A block's tile.
template <typename T>
struct gemm_block : gemm_origins<T> {
  int row, column;
  unsigned batch;
  int k_tiles, last_k;  // its share of K, and where the last tile of that starts
};

template <typename T>
__device__ __noinline__ gemm_origins<T> gemm_find_matrix(const gemm_job<T> &job,
                                                         const gemm_problem &problem,
                                                         unsigned batch) {
  int64_t offsets[OP_WALK_OPERANDS];
  op_walk_offsets(&problem.batch, batch, offsets);
  const gemm_origins<T> &first = job.origins;
  int64_t bias_offset = batch * problem.bias_batch_stride * (job.half_bias ? 2 : 4);
  return {first.a + offsets[GEMM_A], first.b + offsets[GEMM_B], first.output + offsets[GEMM_OUTPUT],
          first.residual ? first.residual + offsets[GEMM_RESIDUAL] : nullptr,
          first.bias ? first.bias + bias_offset : nullptr};
}

// Small tiles make one strip.
template <typename Tile, typename T>
__device__ __forceinline__ gemm_block<T> gemm_find_block(const gemm_job<T> &job,
                                                         const gemm_problem &problem) {
  gemm_block<T> block = {job.origins};
  gemm_place place = {};
  if (Tile::is_small && __builtin_expect(!job.batched, 1)) {
    unsigned row = blockIdx.x;
    place.column = op_divisor_take(&job.strips.width, &row);
    place.row = row;
  } else {
    place = gemm_strips_place(&job.strips, job.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (__builtin_expect(job.batched, 0)) block = {gemm_find_matrix(job, problem, place.batch)};
  }
  block.row = place.row * Tile::rows, block.column = place.column * Tile::columns;
  block.batch = place.batch;
  int end = job.k_tiles - blockIdx.y * job.block_k_tiles;
  block.k_tiles = min(end, job.block_k_tiles);
  block.last_k = (end - 1) * (Tile::k_bytes / sizeof(T));
  return block;
}

#endif  // OPS_GEMM_PORTABLE_JOB_CUH
