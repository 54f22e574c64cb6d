// The portable tensor-core GEMM. MatMul and Conv share it, and differ in the Source from which a
// tile of `a` is loaded. A Source::loader<Tile, T> is made for the tile that starts at one row of
// one matrix of the batch, and has:
//   locate<Ragged>(k)                   the arithmetic for the step that starts at depth `k`;
//   load<Ragged>(stage, where, enabled) which brings that step in.
// Only a Ragged step may reach past the end of the depth, which reads as zeros.
#ifndef OPS_GEMM_WMMA_CUH
#define OPS_GEMM_WMMA_CUH

#include <mma.h>

#include "ops/cuda/launch.cuh"
#include "ops/gemm/strips.h"
#include "ops/gemm/tile_sums.cuh"

namespace wmma = nvcuda::wmma;

template <op_math Math>
using gemm_element = std::conditional_t<Math == OP_MATH_FP16, __half, float>;

// The depth at which this thread's chunk starts, within a step.
template <typename Tile, typename T>
__device__ __forceinline__ int gemm_own_depth() {
  return Tile::own_chunk() * (PRODUCT_CHUNK / sizeof(T));
}

// Copies `Rows` rows of a matrix into a stage. Rows past the end are left as they were: they reach
// only results that are never stored.
template <typename Tile, typename T, int Rows>
struct gemm_row_loader {
  const T *own;
  int64_t stride;
  int rows_left, depth_left;

  __device__ gemm_row_loader(const op_matrix &matrix, int64_t offset, int first_row, int end_row,
                             int depth)
      : own(static_cast<const T *>(matrix.data) + offset + gemm_own_depth<Tile, T>() +
            (first_row + Tile::own_row()) * matrix.row_stride),
        stride(matrix.row_stride),
        rows_left(end_row - first_row - static_cast<int>(Tile::own_row())),
        depth_left(depth - gemm_own_depth<Tile, T>()) {}

  template <bool Ragged>
  __device__ int locate(int k) const {
    return k;
  }

  template <bool Ragged>
  __device__ void load(char *stage, int k, bool enabled) const {
    int bytes = min(max(depth_left - k, 0), PRODUCT_CHUNK / int{sizeof(T)}) * sizeof(T);
#pragma unroll
    for (int i = 0; i < Rows / Tile::row_step; i++) {
      const T *source = own + k + Tile::row_of(i) * stride;
      bool wanted = Tile::row_of(i) < (enabled ? rows_left : 0);
      if (!Ragged) Tile::copy(stage, i, source, wanted);
      if (Ragged && wanted) op_copy_async_part(Tile::own_place(stage, i), source, bytes);
    }
  }
};

// The Source of a plain matrix.
struct gemm_rows {
  template <typename Tile, typename T>
  struct loader : gemm_row_loader<Tile, T, Tile::rows> {
    __device__ loader(const gemm_rows &, const gemm_problem &problem, int64_t offset, int row)
        : gemm_row_loader<Tile, T, Tile::rows>(problem.a, offset, row, problem.m, problem.k) {}
  };
};

// One warp's share of a tile.
template <typename Tile, op_math Math>
struct gemm_warp {
  using T = gemm_element<Math>;
  using operand = std::conditional_t<Math == OP_MATH_FP16, __half, wmma::precision::tf32>;
  static constexpr int fragment_bytes = 32, fragment_depth = fragment_bytes / sizeof(T);
  static constexpr int down = Tile::rows / Tile::warp_rows / 16;
  static constexpr int across = Tile::columns / Tile::warp_columns / 16;
  static constexpr int slices = Tile::depth / Tile::warp_depths / fragment_bytes;
  using a_fragment =
      wmma::fragment<wmma::matrix_a, 16, 16, fragment_depth, operand, wmma::row_major>;
  using b_fragment =
      wmma::fragment<wmma::matrix_b, 16, 16, fragment_depth, operand, wmma::col_major>;
  using sum_fragment = wmma::fragment<wmma::accumulator, 16, 16, fragment_depth, float>;

  struct slice {
    a_fragment a[down];
    b_fragment b[across];
  };

  sum_fragment sums[down][across], corrections[down][across];  // the latter for OP_MATH_FULL
  unsigned row, column, share;

  __device__ gemm_warp() {
    unsigned warp = threadIdx.x / 32;
    column = warp % Tile::warp_columns * across * 16;
    row = warp / Tile::warp_columns % Tile::warp_rows * down * 16;
    share = warp / (Tile::warp_columns * Tile::warp_rows);
#pragma unroll
    for (int i = 0; i < down * across; i++) {
      wmma::fill_fragment(sums[i / across][i % across], 0.0f);
      wmma::fill_fragment(corrections[i / across][i % across], 0.0f);
    }
  }

  template <typename Fragment, int Count>
  static __device__ void read(Fragment (&fragments)[Count], const char *first) {
    constexpr int stride = Tile::line_bytes / sizeof(T);
#pragma unroll
    for (int i = 0; i < Count; i++) {
      const T *corner = reinterpret_cast<const T *>(first + i * Tile::depth);
      if constexpr (Math == OP_MATH_FP16) {
        wmma::load_matrix_sync(fragments[i], corner, stride);
      } else {
        op_wmma_load_tf32<std::is_same_v<Fragment, a_fragment>>(fragments[i].x, corner, stride);
      }
    }
  }

  __device__ void read(slice &next, const char *stage, int index) const {
    stage += (share * slices + index) * fragment_bytes;
    read(next.a, stage + Tile::place(row, 0));
    read(next.b, stage + Tile::place(Tile::rows + column, 0));
  }

  // Leaves TF32 values in `high`, and what they lack in `low`. Under OP_MATH_FULL they are cut and
  // not rounded, which would make the largest floats infinite.
  template <typename Fragment, int Count>
  static __device__ void split(Fragment (&high)[Count], Fragment (&low)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i++) {
#pragma unroll
      for (int e = 0; e < Fragment::num_elements; e++) {
        float value = high[i].x[e];
        high[i].x[e] = Math == OP_MATH_FULL ? __uint_as_float(__float_as_uint(value) & 0xffffe000)
                                            : wmma::__float_to_tf32(value);
        low[i].x[e] = __uint_as_float(__float_as_uint(value - high[i].x[e]) + 0x1000);
      }
    }
  }

  __device__ void multiply(slice &high) {
    [[maybe_unused]] slice low;
    if constexpr (Math != OP_MATH_FP16) {
      split(high.a, low.a);
      split(high.b, low.b);
    }
#pragma unroll
    for (int i = 0; i < down; i++) {
#pragma unroll
      for (int j = 0; j < across; j++) {
        if constexpr (Math == OP_MATH_FULL) {
          // Tensor cores cut their sums short, so the large terms are added up outside them.
          sum_fragment step;
          wmma::fill_fragment(step, 0.0f);
          wmma::mma_sync(step, high.a[i], high.b[j], step);
          wmma::mma_sync(corrections[i][j], low.a[i], high.b[j], corrections[i][j]);
          wmma::mma_sync(corrections[i][j], high.a[i], low.b[j], corrections[i][j]);
#pragma unroll
          for (int e = 0; e < sum_fragment::num_elements; e++) sums[i][j].x[e] += step.x[e];
        } else {
          wmma::mma_sync(sums[i][j], high.a[i], high.b[j], sums[i][j]);
        }
      }
    }
  }

  // Writes the sums to their plane, if they belong to the pass that starts at `first_row`.
  __device__ void write(float *planes, unsigned first_row) const {
    if (row - first_row >= Tile::rows / Tile::passes) return;
    float *corner = planes + share * Tile::plane + (row - first_row) * Tile::sum_stride + column;
#pragma unroll
    for (int f = 0; f < down * across; f++) {
      int i = f / across, j = f % across;
      sum_fragment total = sums[i][j];
#pragma unroll
      for (int e = 0; Math == OP_MATH_FULL && e < sum_fragment::num_elements; e++) {
        // An infinite operand makes the corrections NaN, and the sum is right without them.
        if (isfinite(total.x[e])) total.x[e] += corrections[i][j].x[e];
      }
      wmma::store_matrix_sync(corner + 16 * (i * Tile::sum_stride + j), total, Tile::sum_stride,
                              wmma::mem_row_major);
    }
  }
};

// blockIdx.x counts tiles, and blockIdx.y the blocks of a cluster that share one tile's depth.
struct gemm_grid {
  gemm_strips strips;
  op_divisor splits;
  int steps;
  bool vectors;
};

template <typename Tile, op_math Math, typename Source>
__global__ __launch_bounds__(Tile::threads, Tile::resident(Math)) void gemm_kernel(
    const gemm_grid grid, const __grid_constant__ Source source,
    const __grid_constant__ gemm_problem problem) {
  using T = gemm_element<Math>;
  using warp_type = gemm_warp<Tile, Math>;
  constexpr int step_depth = Tile::depth / sizeof(T);
  extern __shared__ __align__(128) char shared[];

  int m = problem.m, n = problem.n;
  gemm_place place = gemm_strips_place(&grid.strips, blockIdx.x);
  int first_row = place.row * Tile::rows, first_column = place.column * Tile::columns;
  unsigned batch = place.batch;
  int64_t offsets[OP_WALK_OPERANDS] = {};
  if (batch > 0) op_walk_offsets(&problem.batch, batch, offsets);

  // Where this block's share of `count` things begins, or with `next` the following block's.
  auto share = [&](int count, int next) -> int {
    return Tile::can_split ? op_divisor_quotient(&grid.splits, count * (blockIdx.y + next))
                           : count * next;
  };
  int end_step = share(grid.steps, 1), steps = end_step - share(grid.steps, 0);
  // Steps go backwards, so that the ragged one is loaded before the main loop.
  auto depth_of = [&](int step) { return (end_step - 1 - step) * step_depth; };
  int rows = min(m - first_row, Tile::rows), begin = share(rows, 0), end = share(rows, 1);

  typename Source::template loader<Tile, T> a(source, problem, offsets[GEMM_A], first_row);
  gemm_row_loader<Tile, T, Tile::columns> b(problem.b, offsets[GEMM_B], first_column, n, problem.k);
  constexpr int b_place = Tile::place(Tile::rows, 0);
  const op_result &result = problem.result;
  gemm_finisher<Tile> finisher = {
      {result.epilogue, op_matrix_from(result.output, offsets[GEMM_OUTPUT]),
       op_matrix_from(result.bias, batch * problem.bias_batch_stride),
       op_matrix_from(result.residual, offsets[GEMM_RESIDUAL])},
      first_row,
      first_column,
      n - first_column};

  // Addresses are found, and constant weights arrive, while the previous kernel is still running.
  if (!problem.constant_b) op_await_inputs();
  b.template load<true>(shared + b_place, depth_of(0), true);
#pragma unroll 1
  for (int step = 1; step < min(steps, Tile::stages); step++) {
    b.template load<false>(shared + step * Tile::stage_bytes + b_place, depth_of(step), true);
  }
  decltype(a.template locate<true>(0)) first_steps[Tile::stages];
#pragma unroll
  for (int step = 0; step < Tile::stages; step++) {
    first_steps[step] = a.template locate<true>(depth_of(step));
  }
  if (problem.constant_b) op_await_inputs();
  a.template load<true>(shared, first_steps[0], true);
  op_copy_commit();
#pragma unroll
  for (int step = 1; step < Tile::stages; step++) {
    a.template load<false>(shared + step * Tile::stage_bytes, first_steps[step], step < steps);
    op_copy_commit();
  }
  if (finisher.fetches_once && grid.vectors) finisher.fetch(begin, end);

  // Fragments are read one slice ahead, so a stage is free again before its last product.
  warp_type warp;
  typename warp_type::slice slices[2];
  op_copy_wait<Tile::stages - 1>();
  __syncthreads();
  warp.read(slices[0], shared, 0);
  int stage = 0;
#pragma unroll 1
  for (int ahead = Tile::stages; ahead < steps + Tile::stages; ahead++) {
    char *current = shared + stage * Tile::stage_bytes;
#pragma unroll
    for (int i = 1; i < warp.slices; i++) {
      warp.read(slices[i % 2], current, i);
      warp.multiply(slices[1 - i % 2]);
    }
    op_copy_wait<Tile::stages - 2>();
    __syncthreads();
    stage = stage + 1 < Tile::stages ? stage + 1 : 0;
    warp.read(slices[0], shared + stage * Tile::stage_bytes, 0);
    // Without a branch, a large tile's copies mingle with its products.
    if (!Tile::can_split || ahead < steps) {
      a.template load<false>(current, a.template locate<false>(depth_of(ahead)), ahead < steps);
      b.template load<false>(current + b_place, depth_of(ahead), ahead < steps);
    }
    op_copy_commit();
    warp.multiply(slices[1]);
  }

  auto *sums = reinterpret_cast<float *>(shared);
#pragma unroll 1
  for (int top = 0; top < Tile::rows; top += Tile::rows / Tile::passes) {
    __syncthreads();
    warp.write(sums, top);
    __syncthreads();
    gemm_add_shares<Tile>(sums, rows, begin, end);
    int from = max(begin, top), to = min(end, top + Tile::rows / Tile::passes);
    if (grid.vectors) {
      finisher.store_vectors(sums - top * Tile::sum_stride, from, to);
    } else {
      finisher.store_elements(sums - top * Tile::sum_stride, from, to);
    }
  }
#if __CUDA_ARCH__ >= 900
  if (Tile::can_split && gridDim.y > 1)
    op_cluster_wait();  // the others may still be reading this block's sums
#endif
}

template <typename Tile, op_math Math, typename Source>
pipit_status gemm_launch_tile(const op_context *context, const gemm_problem &problem,
                              const Source &source, int splits) {
  int down = OP_CEIL_DIV(problem.m, Tile::rows), across = OP_CEIL_DIV(problem.n, Tile::columns);
  gemm_grid grid = {gemm_strips_make(down, across, 8), op_divisor_make(splits),
                    Tile::steps(problem.k, Math),
                    gemm_has_vectors(&problem, gemm_finisher<Tile>::width)};
  dim3 blocks(across * down * problem.batch.count, splits);
  size_t shared_bytes = Tile::shared_bytes(OP_CEIL_DIV(grid.steps, splits));
  return op_launch(context, gemm_kernel<Tile, Math, Source>,
                   {blocks, Tile::threads, shared_bytes, dim3(1, splits)}, grid, source, problem);
}

// Launches the tile that should be quickest, the first among equals.
template <op_math Math, typename... Tiles, typename Source>
pipit_status gemm_launch_best(const op_context *context, const gemm_problem &problem,
                              const Source &source) {
  const gemm_estimate estimates[] = {gemm_estimate_for<Tiles, Math>(problem, context->target)...};
  constexpr decltype(&gemm_launch_tile<gemm_small_tile, Math, Source>) launchers[] = {
      gemm_launch_tile<Tiles, Math, Source>...};
  static_assert(((Tiles::shared_bytes(Tiles::stages) <= 99 * 1024) || ...),
                "consumer cards' limit");
  int best = 0;
  for (int i = 1; i < OP_COUNT(estimates); i++) {
    if (estimates[i].cycles < estimates[best].cycles) best = i;
  }
  return launchers[best](context, problem, source, estimates[best].splits);
}

// float32 makes do with fewer tiles, and only some callers add more for float16, to keep the build
// short.
template <typename... MoreTiles, typename Source>
pipit_status gemm_launch(const op_context *context, const gemm_problem &problem,
                         const Source &source, op_math math) {
  if (math == OP_MATH_FP16) {
    return gemm_launch_best<OP_MATH_FP16, MoreTiles..., gemm_large_tile, gemm_medium_tile,
                            gemm_small_tile, gemm_tiny_tile>(context, problem, source);
  }
  if (math == OP_MATH_TF32) {
    return gemm_launch_best<OP_MATH_TF32, gemm_medium_tile, gemm_tiny_tile>(context, problem,
                                                                            source);
  }
  return gemm_launch_best<OP_MATH_FULL, gemm_medium_tile, gemm_tiny_tile>(context, problem, source);
}

#endif  // OPS_GEMM_WMMA_CUH
