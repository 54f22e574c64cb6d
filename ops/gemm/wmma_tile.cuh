// The portable GEMM's tiles: their shapes, and how they lie in shared memory.
#ifndef OPS_GEMM_WMMA_TILE_CUH
#define OPS_GEMM_WMMA_TILE_CUH

#include <type_traits>

#include "ops/cuda/ptx.cuh"
#include "ops/gemm/wmma_tiling.h"

// A block computes Rows x Columns results. A K tile takes KBytes of every row of `a` and `b`,
// and Stages K tiles are in flight. The warps divide the rows, the columns and each K tile's K.
template <int Rows, int Columns, int KBytes, int Stages, int WarpsM, int WarpsN, int WarpsK>
struct gemm_tile {
  static constexpr int rows = Rows, columns = Columns, k_bytes = KBytes, stages = Stages;
  static constexpr int warps_m = WarpsM, warps_n = WarpsN, warps_k = WarpsK;
  static constexpr int threads = 32 * WarpsM * WarpsN * WarpsK;

  // A stage holds the rows of `a`, then those of `b`, dealt out over 16 lines. A fragment takes one
  // row from each line, so padding the lines is enough to spare it bank conflicts.
  static constexpr int line_bytes = (Rows + Columns) / 16 * KBytes + PRODUCT_CHUNK;
  static constexpr int stage_bytes = 16 * line_bytes;
  static constexpr __host__ __device__ unsigned place(unsigned row, unsigned chunk) {
    return row % 16 * line_bytes + row / 16 * KBytes + chunk * PRODUCT_CHUNK;
  }

  // A thread copies the same chunk of the rows own_row() + row_of(0), row_of(1) and so on. Odd
  // lines start in the middle of a sector, so they have instructions of their own.
  static constexpr int chunks = KBytes / PRODUCT_CHUNK, row_step = threads / chunks;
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

  // Afterwards the same memory holds the partial results, one for each warp along K, and for a
  // large tile only some of the rows at a time.
  static constexpr int passes = Rows * Columns > 128 * 128 ? 2 : 1;
  static constexpr int partial_stride = Columns + 8, partial_size = Rows / passes * partial_stride;
  static constexpr bool can_split = Rows * Columns <= 128 * 64;

  // Two blocks on a multiprocessor let a kernel start beside the one before it, if registers allow.
  // Full accuracy keeps two sets of accumulators.
  static constexpr int resident(op_math math) {
    return threads <= 128 || Rows * Columns * (math == OP_MATH_FULL ? 2 : 1) <= 128 * 64 ? 2 : 1;
  }

  static int k_tiles(int64_t k, op_math math) {
    return OP_CEIL_DIV(k * (math == OP_MATH_FP16 ? 2 : 4), KBytes);
  }

  static constexpr size_t shared_bytes(int k_tiles) {
    return OP_MAX(OP_MIN(k_tiles + 1, Stages) * stage_bytes,
                  WarpsK * partial_size * static_cast<int>(sizeof(float)));
  }

  static wmma_tiling tiling(int64_t k, op_math math) {
    return {Rows, Columns, KBytes, k_tiles(k, math), shared_bytes(k_tiles(k, math)), can_split, 1};
  }

  static_assert(row_step % 8 == 0 && Rows % (2 * row_step) == 0 && Columns % (2 * row_step) == 0);
  static_assert(KBytes / WarpsK % 64 == 0, "each warp takes fragments in pairs");
};

template <int Stages>
using gemm_huge_tile = gemm_tile<128, 256, 128, Stages, 2, 4, 1>;
using gemm_large_tile = gemm_tile<128, 128, 128, 3, 2, 2, 1>;
using gemm_medium_tile = gemm_tile<128, 64, 128, 4, 4, 2, 1>;
using gemm_small_tile = gemm_tile<64, 32, 128, 8, 2, 1, 2>;
using gemm_tiny_tile = gemm_tile<32, 32, 256, 6, 1, 1, 4>;

#endif  // OPS_GEMM_WMMA_TILE_CUH
