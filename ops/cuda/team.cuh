// Teams of threads that each reduce one line of a tensor, always in the same order.
//
// A block is (across, members, depth). threadIdx.y numbers a team's members; x and z choose the
// line. Where neighbouring lines are neighbours in memory, `across` keeps a warp's loads together.
#ifndef OPS_CUDA_TEAM_CUH
#define OPS_CUDA_TEAM_CUH

#include "ops/core/epilogue.h"
#include "ops/cuda/launch.cuh"

constexpr int OP_TEAM_THREADS = 512;  // the most in a block

inline int64_t op_power_of_two_from(int64_t count) {
  int64_t power = 1;
  while (power < count) power *= 2;
  return power;
}

// Gives each line at least `members` threads, if a block has them. `across` divides 32.
inline op_grid op_team_grid(int64_t lines, int64_t members, int across) {
  across = static_cast<int>(OP_MIN(op_power_of_two_from(lines), across));
  int64_t span = across * OP_MAX(members, 1);
  span = span <= 32 ? op_power_of_two_from(span) : OP_MIN(OP_ROUND_UP(span, 32), OP_TEAM_THREADS);
  int64_t depth = OP_MIN(OP_MAX(128 / span, 1), 64);  // CUDA's limit on z
  return {dim3(OP_CEIL_DIV(lines, across * depth)), dim3(across, span / across, depth)};
}

__device__ __forceinline__ unsigned op_team_line() {
  return (blockIdx.x * blockDim.z + threadIdx.z) * blockDim.x + threadIdx.x;
}

// Leaves each member with its team's totals. The whole block calls it, with shared memory of
// COUNT * OP_TEAM_THREADS values that no other call uses.
template <typename T, int COUNT, typename Combine>
__device__ __forceinline__ void op_team_reduce(T (&values)[COUNT], T *exchange, Combine combine) {
  unsigned span = blockDim.x * blockDim.y;
#pragma unroll
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    if (distance < blockDim.x || distance >= span) continue;
    for (T &value : values) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  if (span <= 32) return;
  unsigned place = threadIdx.y * blockDim.x + threadIdx.x;
  exchange += threadIdx.z * span;
  for (int i = 0; i < COUNT; i++) exchange[i * OP_TEAM_THREADS + place] = values[i];
  __syncthreads();
  for (int i = 0; i < COUNT; i++) values[i] = exchange[i * OP_TEAM_THREADS + threadIdx.x];
#pragma unroll 2
  for (unsigned other = 32 + threadIdx.x; other < span; other += 32) {
    for (int i = 0; i < COUNT; i++)
      values[i] = combine(values[i], exchange[i * OP_TEAM_THREADS + other]);
  }
}

struct op_sum {
  static constexpr float identity = 0;
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct op_maximum {
  static constexpr float identity = -INFINITY;
  __device__ float operator()(float a, float b) const { return op_max_keeping_nan(a, b); }
};

#endif  // OPS_CUDA_TEAM_CUH
