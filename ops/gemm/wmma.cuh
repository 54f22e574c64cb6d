// The portable tensor-core GEMM. A block computes one tile, from 32 x 32 to 128 x 256. Its warps
// all do the same work, each on its own part of the tile's rows, columns and K:
//
//   cp.async -> pipeline of K tiles -> fragments, a K step ahead -> WMMA -> shared memory ->
//   epilogue
//
// MatMul and Conv differ in the Source from which `a` is loaded. A Source::loader<Tile, T> is made
// for the tile that starts at one row of one matrix of the batch, and has:
//   locate<Ragged>(k)                   the arithmetic for the K tile that starts at `k`;
//   load<Ragged>(stage, where, enabled) which brings that K tile in.
// Only a Ragged K tile may reach past the end of K, which reads as zeros.
#ifndef OPS_GEMM_WMMA_CUH
#define OPS_GEMM_WMMA_CUH

#include <mma.h>

#include "ops/cuda/launch.cuh"
#include "ops/gemm/strips.h"
#include "ops/gemm/wmma_epilogue.cuh"

namespace wmma = nvcuda::wmma;

template <op_math Math>
using gemm_element = std::conditional_t<Math == OP_MATH_FP16, __half, float>;

// Where in K this thread's chunk starts, within a K tile.
template <typename Tile, typename T>
__device__ __forceinline__ int gemm_own_k() {
  return Tile::own_chunk() * (PRODUCT_CHUNK / sizeof(T));
}

// Copies `Rows` rows of a matrix into a stage. Rows past the end are left as they were: they reach
// only results that are never stored.
template <typename Tile, typename T, int Rows>
struct gemm_row_loader {
  const T *own;
  int64_t stride;
  int rows_left, k_left;

  __device__ gemm_row_loader(const op_matrix &matrix, int64_t offset, int first_row, int end_row,
                             int k_end)
      : own(static_cast<const T *>(matrix.data) + offset + gemm_own_k<Tile, T>() +
            (first_row + Tile::own_row()) * matrix.row_stride),
        stride(matrix.row_stride),
        rows_left(end_row - first_row - static_cast<int>(Tile::own_row())),
        k_left(k_end - gemm_own_k<Tile, T>()) {}

  template <bool Ragged>
  __device__ int locate(int k) const {
    return k;
  }

  template <bool Ragged>
  __device__ void load(char *stage, int k, bool enabled) const {
    int bytes = min(max(k_left - k, 0), PRODUCT_CHUNK / int{sizeof(T)}) * sizeof(T);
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
  static constexpr int fragment_bytes = 32, fragment_k = fragment_bytes / sizeof(T);
  static constexpr int down = Tile::rows / Tile::warps_m / 16;
  static constexpr int across = Tile::columns / Tile::warps_n / 16;
  static constexpr int k_steps = Tile::k_bytes / Tile::warps_k / fragment_bytes;
  using a_fragment = wmma::fragment<wmma::matrix_a, 16, 16, fragment_k, operand, wmma::row_major>;
  using b_fragment = wmma::fragment<wmma::matrix_b, 16, 16, fragment_k, operand, wmma::col_major>;
  using accumulator_fragment = wmma::fragment<wmma::accumulator, 16, 16, fragment_k, float>;

  struct operands {
    a_fragment a[down];
    b_fragment b[across];
  };

  accumulator_fragment accumulators[down][across],
      cross_terms[down][across];  // the latter for OP_MATH_FULL
  unsigned row, column, share;

  __device__ gemm_warp() {
    unsigned warp = threadIdx.x / 32;
    column = warp % Tile::warps_n * across * 16;
    row = warp / Tile::warps_n % Tile::warps_m * down * 16;
    share = warp / (Tile::warps_n * Tile::warps_m);
#pragma unroll
    for (int i = 0; i < down * across; i++) {
      wmma::fill_fragment(accumulators[i / across][i % across], 0.0f);
      wmma::fill_fragment(cross_terms[i / across][i % across], 0.0f);
    }
  }

  template <typename Fragment, int Count>
  static __device__ void read(Fragment (&fragments)[Count], const char *first) {
    constexpr int stride = Tile::line_bytes / sizeof(T);
#pragma unroll
    for (int i = 0; i < Count; i++) {
      const T *corner = reinterpret_cast<const T *>(first + i * Tile::k_bytes);
      if constexpr (Math == OP_MATH_FP16) {
        wmma::load_matrix_sync(fragments[i], corner, stride);
      } else {
        op_wmma_load_tf32<std::is_same_v<Fragment, a_fragment>>(fragments[i].x, corner, stride);
      }
    }
  }

  __device__ void read(operands &next, const char *stage, int index) const {
    stage += (share * k_steps + index) * fragment_bytes;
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

  __device__ void multiply(operands &high) {
    [[maybe_unused]] operands low;
    if constexpr (Math != OP_MATH_FP16) {
      split(high.a, low.a);
      split(high.b, low.b);
    }
#pragma unroll
    for (int i = 0; i < down; i++) {
#pragma unroll
      for (int j = 0; j < across; j++) {
        if constexpr (Math == OP_MATH_FULL) {
          // Tensor cores round towards zero, so the large terms are added up outside them.
          accumulator_fragment high_terms;
          wmma::fill_fragment(high_terms, 0.0f);
          wmma::mma_sync(high_terms, high.a[i], high.b[j], high_terms);
          wmma::mma_sync(cross_terms[i][j], low.a[i], high.b[j], cross_terms[i][j]);
          wmma::mma_sync(cross_terms[i][j], high.a[i], low.b[j], cross_terms[i][j]);
#pragma unroll
          for (int e = 0; e < accumulator_fragment::num_elements; e++)
            accumulators[i][j].x[e] += high_terms.x[e];
        } else {
          wmma::mma_sync(accumulators[i][j], high.a[i], high.b[j], accumulators[i][j]);
        }
      }
    }
  }

  // Writes the accumulators as a partial result, if they belong to the pass that starts at
  // `first_row`.
  __device__ void write(float *partials, unsigned first_row) const {
    if (row - first_row >= Tile::rows / Tile::passes) return;
    float *corner =
        partials + share * Tile::partial_size + (row - first_row) * Tile::partial_stride + column;
#pragma unroll
    for (int f = 0; f < down * across; f++) {
      int i = f / across, j = f % across;
      accumulator_fragment total = accumulators[i][j];
#pragma unroll
      for (int e = 0; Math == OP_MATH_FULL && e < accumulator_fragment::num_elements; e++) {
        // An infinite operand makes the cross terms NaN, and the result is right without them.
        if (isfinite(total.x[e])) total.x[e] += cross_terms[i][j].x[e];
      }
      wmma::store_matrix_sync(corner + 16 * (i * Tile::partial_stride + j), total,
                              Tile::partial_stride, wmma::mem_row_major);
    }
  }
};

// blockIdx.x counts tiles, and blockIdx.y the blocks of a cluster that share one tile's K.
struct gemm_grid {
  gemm_strips strips;
  op_divisor splits;
  int k_tiles;
  bool vectors;
};

template <typename Tile, op_math Math, typename Source>
__global__ __launch_bounds__(Tile::threads, Tile::resident(Math)) void gemm_kernel(
    const gemm_grid grid, const __grid_constant__ Source source,
    const __grid_constant__ gemm_problem problem) {
  using T = gemm_element<Math>;
  using warp_type = gemm_warp<Tile, Math>;
  constexpr int tile_k = Tile::k_bytes / sizeof(T);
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
  int end_k_tile = share(grid.k_tiles, 1), k_tiles = end_k_tile - share(grid.k_tiles, 0);
  // K tiles go backwards, so that the ragged one is loaded before the main loop.
  auto k_of = [&](int k_tile) { return (end_k_tile - 1 - k_tile) * tile_k; };
  int rows = min(m - first_row, Tile::rows), begin = share(rows, 0), end = share(rows, 1);

  typename Source::template loader<Tile, T> a(source, problem, offsets[GEMM_A], first_row);
  gemm_row_loader<Tile, T, Tile::columns> b(problem.b, offsets[GEMM_B], first_column, n, problem.k);
  constexpr int b_place = Tile::place(Tile::rows, 0);
  const op_result &result = problem.result;
  gemm_epilogue<Tile> epilogue = {
      {result.epilogue, op_matrix_from(result.output, offsets[GEMM_OUTPUT]),
       op_matrix_from(result.bias, batch * problem.bias_batch_stride),
       op_matrix_from(result.residual, offsets[GEMM_RESIDUAL])},
      first_row,
      first_column,
      n - first_column};

  // Addresses are found, and constant weights arrive, while the previous kernel is still running.
  if (!problem.constant_b) op_await_inputs();
  b.template load<true>(shared + b_place, k_of(0), true);
#pragma unroll 1
  for (int k_tile = 1; k_tile < min(k_tiles, Tile::stages); k_tile++) {
    b.template load<false>(shared + k_tile * Tile::stage_bytes + b_place, k_of(k_tile), true);
  }
  decltype(a.template locate<true>(0)) prologue[Tile::stages];
#pragma unroll
  for (int k_tile = 0; k_tile < Tile::stages; k_tile++) {
    prologue[k_tile] = a.template locate<true>(k_of(k_tile));
  }
  if (problem.constant_b) op_await_inputs();
  a.template load<true>(shared, prologue[0], true);
  op_copy_commit();
#pragma unroll
  for (int k_tile = 1; k_tile < Tile::stages; k_tile++) {
    a.template load<false>(shared + k_tile * Tile::stage_bytes, prologue[k_tile], k_tile < k_tiles);
    op_copy_commit();
  }
  if (epilogue.loads_once && grid.vectors) epilogue.load_addends(begin, end);

  // Fragments are read one K step ahead, so a stage is free again before its last product.
  warp_type warp;
  typename warp_type::operands held[2];
  op_copy_wait<Tile::stages - 1>();
  __syncthreads();
  warp.read(held[0], shared, 0);
  int stage = 0;
#pragma unroll 1
  for (int ahead = Tile::stages; ahead < k_tiles + Tile::stages; ahead++) {
    char *current = shared + stage * Tile::stage_bytes;
#pragma unroll
    for (int i = 1; i < warp.k_steps; i++) {
      warp.read(held[i % 2], current, i);
      warp.multiply(held[1 - i % 2]);
    }
    op_copy_wait<Tile::stages - 2>();
    __syncthreads();
    stage = stage + 1 < Tile::stages ? stage + 1 : 0;
    warp.read(held[0], shared + stage * Tile::stage_bytes, 0);
    // Without a branch, a large tile's copies mingle with its products.
    if (!Tile::can_split || ahead < k_tiles) {
      a.template load<false>(current, a.template locate<false>(k_of(ahead)), ahead < k_tiles);
      b.template load<false>(current + b_place, k_of(ahead), ahead < k_tiles);
    }
    op_copy_commit();
    warp.multiply(held[1]);
  }

  auto *partials = reinterpret_cast<float *>(shared);
#pragma unroll 1
  for (int top = 0; top < Tile::rows; top += Tile::rows / Tile::passes) {
    __syncthreads();
    warp.write(partials, top);
    __syncthreads();
    gemm_add_partials<Tile>(partials, rows, begin, end);
    int from = max(begin, top), to = min(end, top + Tile::rows / Tile::passes);
    if (grid.vectors) {
      epilogue.store_vectors(partials - top * Tile::partial_stride, from, to);
    } else {
      epilogue.store_elements(partials - top * Tile::partial_stride, from, to);
    }
  }
#if __CUDA_ARCH__ >= 900
  if (Tile::can_split && gridDim.y > 1)
    op_cluster_wait();  // the others may still be reading this block's partial results
#endif
}

template <typename Tile, op_math Math, typename Source>
pipit_status gemm_launch_tile(const op_context *context, const gemm_problem &problem,
                              const Source &source, int splits) {
  int down = OP_CEIL_DIV(problem.m, Tile::rows), across = OP_CEIL_DIV(problem.n, Tile::columns);
  gemm_grid grid = {gemm_strips_make(down, across, 8), op_divisor_make(splits),
                    Tile::k_tiles(problem.k, Math),
                    gemm_has_vectors(&problem, gemm_epilogue<Tile>::width)};
  dim3 blocks(across * down * problem.batch.count, splits);
  size_t shared_bytes = Tile::shared_bytes(OP_CEIL_DIV(grid.k_tiles, splits));
  return op_launch(context, gemm_kernel<Tile, Math, Source>,
                   {blocks, Tile::threads, shared_bytes, dim3(1, splits)}, grid, source, problem);
}

template <op_math Math, typename... Tiles, typename Source>
pipit_status gemm_launch_best(const op_context *context, const gemm_problem &problem,
                              const Source &source) {
  wmma_tiling tilings[] = {Tiles::tiling(problem.k, Math)...};
  constexpr decltype(&gemm_launch_tile<gemm_small_tile, Math, Source>) launchers[] = {
      gemm_launch_tile<Tiles, Math, Source>...};
  static_assert(((Tiles::shared_bytes(Tiles::stages) <= 99 * 1024) || ...),
                "consumer cards' limit");
  int best = wmma_tiling_choose(tilings, OP_COUNT(tilings), &problem, Math, &context->target);
  return launchers[best](context, problem, source, tilings[best].splits);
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
