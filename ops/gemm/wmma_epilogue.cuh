// The end of the portable GEMM. WMMA's layout of registers is unspecified, so the accumulators
// reach the epilogue through shared memory, as one partial result for each share of K.
#ifndef OPS_GEMM_WMMA_EPILOGUE_CUH
#define OPS_GEMM_WMMA_EPILOGUE_CUH

#include "ops/cuda/epilogue_io.cuh"
#include "ops/gemm/wmma_tile.cuh"

// A thread keeps to four columns, and
// loads the residuals of several rows before it needs any.
template <typename Tile>
struct gemm_epilogue {
  static constexpr int width = 4, lanes = Tile::columns / width, row_step = Tile::threads / lanes;
  static constexpr int batch =
      OP_MIN(Tile::rows / row_step, Tile::threads > 128 && Tile::can_split ? 4 : 8);
  // Then those loads can come before the main loop.
  static constexpr bool loads_once = batch * row_step == Tile::rows;

  op_result result;
  int first_row, first_column, columns;
  op_addend<width> bias;
  op_addend<width, batch> residual;

  static __device__ int own_row() { return threadIdx.x / lanes; }
  static __device__ int own_column() { return threadIdx.x % lanes * width; }

  // `begin` and `end` count rows from the tile's first, and lie within the matrix.
  __device__ op_rows own_rows(int begin, int end) const {
    return {first_row + begin + own_row(), first_column + own_column(), row_step, first_row + end};
  }

  __device__ void load_addends(int begin, int end) {
    if (own_column() >= columns) return;
    bias.load(result.bias, {0, first_column + own_column()});
    residual.load(result.residual, own_rows(begin, end));
  }

  __device__ void store_vectors(const float *partials, int begin, int end) {
#pragma unroll 1
    for (; begin + own_row() < end && own_column() < columns; begin += batch * row_step) {
      if (!loads_once) load_addends(begin, end);
      op_rows own = own_rows(begin, end);
      op_fragment<width> values[batch] = {};
#pragma unroll
      for (int i = 0; i < batch; i++) {
        const float *row = partials + (begin + own_row() + i * row_step) * Tile::partial_stride;
        if (own.has(i))
          values[i] = *reinterpret_cast<const op_fragment<width> *>(row + own_column());
      }
      bias.add_to(values, result.bias.type);
      op_limit(result.epilogue, values);
      residual.add_to(values, result.residual.type);
      op_activate_and_store(result.epilogue, result.output, own, values);
    }
  }

  __device__ void store_elements(const float *partials, int begin, int end) const {
    constexpr int rows_apart = Tile::threads / Tile::columns, count = 4;
    int column = threadIdx.x % Tile::columns;
#pragma unroll 1
    for (int row = begin + threadIdx.x / Tile::columns; row < end && column < columns;
         row += count * rows_apart) {
      op_rows own = {first_row + row, first_column + column, rows_apart, first_row + end};
      op_fragment<1> values[count] = {};
      for (int i = 0; i < count; i++) {
        if (own.has(i))
          values[i].at[0] = partials[(row + i * rows_apart) * Tile::partial_stride + column];
      }
      op_apply_epilogue(result, own, values);
    }
  }
};

__device__ __forceinline__ float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// Replaces the first partial result's rows [begin, end) by total(place), four columns at a time.
template <typename Tile, typename Total>
__device__ __forceinline__ void gemm_update_rows(float *partials, int begin, int end, Total total) {
  using epilogue = gemm_epilogue<Tile>;
#pragma unroll 2
  for (int row = begin + epilogue::own_row(); row < end; row += epilogue::row_step) {
    auto *place =
        reinterpret_cast<float4 *>(partials + row * Tile::partial_stride + epilogue::own_column());
    *place = total(place);
  }
}

// Adds up the shares of K, in a fixed order: first this block's warps for all `rows`, then
// the cluster's blocks for this block's own rows [begin, end).
template <typename Tile>
__device__ __forceinline__ void gemm_add_partials(float *partials, int rows, int begin, int end) {
  if constexpr (Tile::warps_k > 1) {
    gemm_update_rows<Tile>(partials, 0, rows, [](const float4 *place) {
      float4 total = *place;
      for (int i = 1; i < Tile::warps_k; i++) total = total + place[i * Tile::partial_size / 4];
      return total;
    });
    __syncthreads();
  }
#if __CUDA_ARCH__ >= 900
  if (Tile::can_split && gridDim.y > 1) {
    op_cluster_share();
    gemm_update_rows<Tile>(partials, begin, end, [](const float4 *place) {
      float4 parts[WMMA_MAX_SPLITS] = {};
#pragma unroll
      for (unsigned i = 0; i < WMMA_MAX_SPLITS; i++) {
        if (i < gridDim.y) parts[i] = op_cluster_load(place, i);
      }
      for (int i = 1; i < WMMA_MAX_SPLITS; i++) parts[0] = parts[0] + parts[i];
      return parts[0];
    });
    __syncthreads();
    op_cluster_arrive();
  }
#endif
}

#endif  // OPS_GEMM_WMMA_EPILOGUE_CUH
