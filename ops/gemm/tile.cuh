// The portable GEMM's tiles: their shapes, how they lie in shared memory, and which one to take.
#ifndef OPS_GEMM_TILE_CUH
#define OPS_GEMM_TILE_CUH

#include <type_traits>

#include "ops/cuda/ptx.cuh"
#include "ops/gemm/product.h"

// A block computes Rows x Columns results. Each step takes Depth bytes of every row of `a` and `b`,
// and Stages steps are in flight. The warps divide the rows, the columns and each step's depth.
template <int Rows, int Columns, int Depth, int Stages, int WarpRows, int WarpColumns,
          int WarpDepths>
struct gemm_tile {
  static constexpr int rows = Rows, columns = Columns, depth = Depth, stages = Stages;
  static constexpr int warp_rows = WarpRows, warp_columns = WarpColumns, warp_depths = WarpDepths;
  static constexpr int threads = 32 * WarpRows * WarpColumns * WarpDepths;

  // A stage holds the rows of `a`, then those of `b`, dealt out over 16 lines. A fragment takes one
  // row from each line, so padding the lines is enough to spare it bank conflicts.
  static constexpr int line_bytes = (Rows + Columns) / 16 * Depth + PRODUCT_CHUNK;
  static constexpr int stage_bytes = 16 * line_bytes;
  static constexpr __host__ __device__ unsigned place(unsigned row, unsigned chunk) {
    return row % 16 * line_bytes + row / 16 * Depth + chunk * PRODUCT_CHUNK;
  }

  // A thread copies the same chunk of the rows own_row() + row_of(0), row_of(1) and so on. Odd
  // lines start in the middle of a sector, so they have instructions of their own.
  static constexpr int chunks = Depth / PRODUCT_CHUNK, row_step = threads / chunks;
  static __device__ unsigned own_chunk() { return threadIdx.x % chunks; }
  static __device__ unsigned own_row() { return threadIdx.x / chunks * 2; }
  static constexpr __device__ int row_of(int i) { return i / 2 * 2 * row_step + i % 2; }
  static __device__ uint32_t own_place(const char *stage, int i) {
    return op_shared_address(stage) + place(own_row(), own_chunk()) + place(row_of(i), 0);
  }
  static __device__ void copy(const char *stage, int i, const void *source, bool enabled,
                              bool zeros = false) {
    if (i % 2) {
      op_copy_async<true>(own_place(stage, i), source, enabled, zeros);
    } else {
      op_copy_async<false>(own_place(stage, i), source, enabled, zeros);
    }
  }

  // Afterwards the same memory holds the sums: one plane for each share of the depth, and for a
  // large tile only some of the rows at a time.
  static constexpr int passes = Rows * Columns > 128 * 128 ? 2 : 1;
  static constexpr int sum_stride = Columns + 8, plane = Rows / passes * sum_stride;
  static constexpr bool can_split = Rows * Columns <= 128 * 64;

  // Two blocks on a multiprocessor let a kernel start beside the one before it, if registers allow.
  // Full accuracy keeps two sets of sums.
  static constexpr int resident(op_math math) {
    return threads <= 128 || Rows * Columns * (math == OP_MATH_FULL ? 2 : 1) <= 128 * 64 ? 2 : 1;
  }

  static int steps(int64_t k, op_math math) {
    return OP_CEIL_DIV(k * (math == OP_MATH_FP16 ? 2 : 4), Depth);
  }

  static constexpr size_t shared_bytes(int steps) {
    return OP_MAX(OP_MIN(steps + 1, Stages) * stage_bytes,
                  WarpDepths * plane * static_cast<int>(sizeof(float)));
  }

  static_assert(row_step % 8 == 0 && Rows % (2 * row_step) == 0 && Columns % (2 * row_step) == 0);
  static_assert(Depth / WarpDepths % 64 == 0, "each warp takes fragments in pairs");
};

// Blocks in a portable cluster.
constexpr int GEMM_MAX_SPLITS = 8;

template <int Stages>
using gemm_huge_tile = gemm_tile<128, 256, 128, Stages, 2, 4, 1>;
using gemm_large_tile = gemm_tile<128, 128, 128, 3, 2, 2, 1>;
using gemm_medium_tile = gemm_tile<128, 64, 128, 4, 4, 2, 1>;
using gemm_small_tile = gemm_tile<64, 32, 128, 8, 2, 1, 2>;
using gemm_tiny_tile = gemm_tile<32, 32, 256, 6, 1, 1, 4>;

// How many blocks share each tile's depth, and the time that this is expected to take.
struct gemm_estimate {
  int splits;
  int64_t cycles;
};

// The busiest multiprocessor sets the time, and one block's worth of it overlaps with nothing. The
// constants are fitted to ResNet's and BERT's products on Hopper.
template <typename Tile, op_math Math>
gemm_estimate gemm_estimate_for(const gemm_problem &problem, const op_target &target) {
  constexpr int area = Tile::rows * Tile::columns;
  constexpr int product_cost = Math == OP_MATH_FULL ? 12 : Math == OP_MATH_TF32 ? 4 : 1;
  constexpr int step_cycles =
      (Tile::rows + Tile::columns) * Tile::depth / 48 + area * Tile::depth / 8000 * product_cost;
  constexpr int block_cycles = 2000 + area / 4, cluster_cycles = 1200;
  int64_t tiles = OP_CEIL_DIV(problem.m, Tile::rows) * OP_CEIL_DIV(problem.n, Tile::columns) *
                  problem.batch.count;
  int steps = Tile::steps(problem.k, Math), most = 1;
  if (Tile::can_split && target.sm90) {
    most = OP_MIN(OP_MIN(GEMM_MAX_SPLITS, steps), OP_MAX(2 * target.multiprocessors / tiles, 1));
  }
  gemm_estimate best = {1, INT64_MAX};
  if (Tile::shared_bytes(steps) > target.shared_memory) return best;
  for (int splits = 1; splits <= most; splits++) {
    int64_t block = int64_t{OP_CEIL_DIV(steps, splits)} * step_cycles + block_cycles +
                    (splits > 1 ? cluster_cycles : 0);
    // Larger clusters cannot be placed on every multiprocessor.
    int usable = target.multiprocessors - (splits > 2 ? target.multiprocessors / 11 : 0);
    int64_t cycles = (OP_CEIL_DIV(tiles * splits, usable) + 1) * block;
    if (cycles < best.cycles) best = {splits, cycles};
  }
  return best;
}

#endif  // OPS_GEMM_TILE_CUH
