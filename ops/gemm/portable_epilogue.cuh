// The end of the portable GEMM. Results pass through shared memory, as one partial result for each
// share of K, unless a warp has whole sums in registers whose layout it knows.
#ifndef OPS_GEMM_PORTABLE_EPILOGUE_CUH
#define OPS_GEMM_PORTABLE_EPILOGUE_CUH

#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/tickets.cuh"
#include "ops/gemm/portable_job.cuh"

// An operator's own steps in the epilogue: none, but for pipit.NormMatMul.
struct gemm_no_extras {
  static constexpr bool scales = false;
  __device__ void load() {}     // once the kernel's inputs are ready
  __device__ void prepare() {}  // before the main loop
  __device__ float factor(int row) const { return 1; }
  template <int N, typename Vector>
  __device__ void stored(const Vector &results, int first, int row, int column, bool exists) const {
  }
};

template <typename T>
__device__ __forceinline__ T *gemm_in_global(T *pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// A thread's N neighbouring results in every `RowStep`th row of a plain job, `Rows` at a time.
template <typename T, int N, int Rows, int RowStep>
struct gemm_vectors {
  int row, column, rows_left;  // the last is 0 past the last column
  uint32_t bias_words[N];
  op_vector<T, N> residuals[Rows];

  // Takes a place in the block's tile, and how many rows the tile has from there on.
  __device__ void place(const gemm_job<T> &job, const gemm_block<T> &block, int own_row,
                        int own_column, int tile_rows_left = INT32_MAX) {
    row = block.row + own_row, column = block.column + own_column;
    rows_left = column < job.n ? min(job.m - row, tile_rows_left) : 0;
  }

  __device__ bool has(int i) const { return i * RowStep < rows_left; }

  // Nothing waits for these two loads until their words are used.
  __device__ void load_bias(const gemm_job<T> &job, const gemm_block<T> &block) {
    for (uint32_t &word : bias_words) word = 0;
    if (!block.bias || !has(0)) return;
    const char *bias = gemm_in_global(block.bias);
    if (job.half_bias) op_load<N>(bias_words, reinterpret_cast<const __half *>(bias) + column);
    if (!job.half_bias) op_load<N>(bias_words, reinterpret_cast<const float *>(bias) + column);
  }

  __device__ void load_residuals(const gemm_job<T> &job, const gemm_block<T> &block, int first) {
    if (!block.residual) return;
    const T *from =
        gemm_in_global(block.residual) + (row + first * RowStep) * job.residual_stride + column;
#pragma unroll
    for (int i = 0; i < Rows; i++, from += RowStep * job.residual_stride) {
      if (has(first + i)) op_load<N>(residuals[i].words, from);
    }
  }

  __device__ float bias(const gemm_job<T> &job, int i) const {
    return job.half_bias ? op_traits<__half>::widen(bias_words, i) : __uint_as_float(bias_words[i]);
  }

  template <typename Extras>
  __device__ void add_bias(const gemm_job<T> &job, const Extras &extras,
                           op_fragment<N * Rows> &sums, int first) const {
#pragma unroll
    for (int i = 0; i < Rows; i++) {
      float factor = extras.factor(row + (first + i) * RowStep);
      for (int e = 0; e < N; e++) sums.at[i * N + e] = sums.at[i * N + e] * factor + bias(job, e);
    }
  }

  __device__ void add_residuals(const gemm_job<T> &job, const gemm_block<T> &block,
                                op_fragment<N * Rows> &sums) const {
    sums.limit(job.epilogue);
    if (!block.residual) return;
#pragma unroll
    for (int i = 0; i < Rows; i++) sums.template add<T, N>(residuals[i].words, i * N);
  }

  template <typename Extras>
  __device__ void store(const gemm_job<T> &job, const gemm_block<T> &block, const Extras &extras,
                        op_fragment<N * Rows> &sums, int first) const {
    constexpr int together = OP_MIN(N * Rows, 16);
    if (N == 4 && Rows == 8 && job.epilogue.activation == OP_ACTIVATION_GELU) {
      // A loop over batches has room for the commonest one, which spares it the calls.
      sums.template activate<OP_ACTIVATION_GELU>(job.epilogue);
    } else if (job.epilogue.activation > OP_ACTIVATION_CLIP) {
#pragma unroll
      for (int i = 0; i < N * Rows; i += together) {
        auto &some = reinterpret_cast<op_fragment<together> &>(sums.at[i]);
        some = op_activated(job.epilogue.activation, job.epilogue.alpha, some);
      }
    }
    auto rounded = sums.template round<T>();
    if (job.epilogue.activation == OP_ACTIVATION_CLIP) {
#pragma unroll
      for (uint32_t &word : rounded.words)
        word = op_traits<T>::clip(word, job.bounds.low, job.bounds.high);
    }
    T *to = gemm_in_global(block.output) + (row + first * RowStep) * job.output_stride + column;
#pragma unroll
    for (int i = 0; i < Rows; i++, to += RowStep * job.output_stride) {
      if (has(first + i)) op_store<N>(to, rounded.words, i * N);
    }
#pragma unroll
    for (int i = 0; i < Rows; i++)
      extras.template stored<N>(rounded, i * N, row + (first + i) * RowStep, column,
                                has(first + i));
  }
};

// For a warp that stores_itself. A small tile has the registers to load its addends early. A large
// one starts its accumulators from the bias.
template <typename Tile, typename Warp, typename T, typename Extras>
struct gemm_register_epilogue {
  static constexpr bool starts_from_bias = !Tile::is_small && !Extras::scales;
  gemm_vectors<T, 8, Warp::rows, 8> runs[Warp::runs];

  __device__ void begin(const gemm_job<T> &job, const gemm_block<T> &block, Warp &warp) {
#pragma unroll
    for (int run = 0; run < Warp::runs; run++) {
      runs[run].place(job, block, warp.own_row(), warp.own_column() + 32 * run);
      runs[run].load_bias(job, block);
      if (Tile::is_small) runs[run].load_residuals(job, block, 0);
    }
#pragma unroll
    for (int f = 0; starts_from_bias && f < Warp::runs * Warp::rows * 8; f++)
      warp.result(f / 8 % Warp::rows, f / 8 / Warp::rows, f % 8) =
          runs[f / 8 / Warp::rows].bias(job, f % 8);
  }

  __device__ void end(const gemm_job<T> &job, const gemm_block<T> &block, const Extras &extras,
                      Warp &warp) {
#pragma unroll
    for (int run = 0; !Tile::is_small && run < Warp::runs; run++) {
      runs[run].place(job, block, warp.own_row(), warp.own_column() + 32 * run);
      runs[run].load_residuals(job, block, 0);
    }
#pragma unroll
    for (int run = 0; run < Warp::runs; run++) {
      op_fragment<8 * Warp::rows> sums;
#pragma unroll
      for (int f = 0; f < 8 * Warp::rows; f++) sums.at[f] = warp.result(f / 8, run, f % 8);
      if (!starts_from_bias) runs[run].add_bias(job, extras, sums, 0);
      runs[run].add_residuals(job, block, sums);
      runs[run].store(job, block, extras, sums, 0);
    }
  }
};

// A tile of a job that is not plain, from shared memory.
template <int Width>
static __device__ __noinline__ void gemm_store_any(const gemm_problem &problem, unsigned batch,
                                                   int2 corner, int2 size, const float *partials,
                                                   int stride) {
  constexpr int at_once = 4;
  int64_t offsets[OP_WALK_OPERANDS] = {};
  if (batch > 0) op_walk_offsets(&problem.batch, batch, offsets);
  const op_result &first = problem.result;
  const op_result result = {first.epilogue, op_matrix_from(first.output, offsets[GEMM_OUTPUT]),
                            op_matrix_from(first.bias, batch * problem.bias_batch_stride),
                            op_matrix_from(first.residual, offsets[GEMM_RESIDUAL])};
  int lanes = size.x / Width, row_step = blockDim.x / lanes, column = threadIdx.x % lanes * Width;
  int rows = min(static_cast<int>(problem.m) - corner.y, size.y);
  if (corner.x + column >= problem.n || threadIdx.x >= lanes * row_step) return;
#pragma unroll 1
  for (int row = threadIdx.x / lanes; row < rows; row += at_once * row_step) {
    op_rows own = {corner.y + row, corner.x + column, row_step, corner.y + rows};
    op_fragment<Width> values[at_once] = {};
    for (int i = 0; i < at_once; i++) {
      const float *sums = partials + (row + i * row_step) * stride + column;
      if (own.has(i)) values[i] = *reinterpret_cast<const op_fragment<Width> *>(sums);
    }
    op_apply_epilogue(result, own, values);
  }
}

__device__ __forceinline__ float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// A thread keeps to four columns of every `row_step`th row, and takes a batch of those at a time.
// Unless they share the tile evenly, the last threads have no results.
template <typename Tile, typename T>
struct gemm_shared_epilogue {
  static constexpr int width = 4, lanes = Tile::columns / width, row_step = Tile::threads / lanes;
  static constexpr int count = OP_CEIL_DIV(Tile::rows, row_step), batch = OP_MIN(count, 8);
  static constexpr bool even = Tile::threads % lanes == 0 && row_step <= Tile::rows;
  static_assert(!even || count % batch == 0);

  float4 *own;
  gemm_vectors<T, width, batch, row_step> vectors;

  __device__ void begin(const gemm_job<T> &job, const gemm_block<T> &block, float *partials) {
    int row = threadIdx.x / lanes, column = threadIdx.x % lanes * width;
    own = reinterpret_cast<float4 *>(partials + row * Tile::partial_stride + column);
    vectors.place(job, block, row, column,
                  even             ? INT32_MAX
                  : row < row_step ? Tile::rows - row
                                   : 0);
    if (!job.plain) return;
    vectors.load_bias(job, block);
    vectors.load_residuals(job, block, 0);
  }

  __device__ float4 &partial(int i) const { return own[i * row_step * Tile::partial_stride / 4]; }

  // Sums over K are added in a fixed order: first those of this block's warps.
  __device__ float4 total(int i) const {
    float4 sum = partial(i);
#pragma unroll
    for (int k = 1; k < Tile::warps_k; k++) sum = sum + (&partial(i))[k * Tile::partial_size / 4];
    return sum;
  }

  // Then those of the blocks that share the tile, which meet in global memory. The last block to
  // arrive leaves the totals as its first partial result, and is true.
  __device__ bool add_blocks(const gemm_job<T> &job) const {
    constexpr int rows_at_once = OP_MIN(count, 4), blocks_at_once = 16 / rows_at_once;
    constexpr int block_size = Tile::rows * lanes, row_size = row_step * lanes;
    float4 *sums = job.sums + blockIdx.x * gridDim.y * block_size + threadIdx.x;
#pragma unroll rows_at_once
    for (int i = 0; i < count; i++) {
      if (vectors.has(i)) __stcg(&sums[blockIdx.y * block_size + i * row_size], total(i));
    }
    if (!op_is_last_block(job.tickets + blockIdx.x, gridDim.y)) return false;
#pragma unroll 1
    for (int first = 0; first < count && vectors.has(first); first += rows_at_once) {
      float4 totals[rows_at_once] = {};
#pragma unroll 1
      for (unsigned block = 0; block < gridDim.y; block += blocks_at_once) {
        const float4 *from = sums + block * block_size + first * row_size;
        float4 parts[blocks_at_once * rows_at_once] = {};
#pragma unroll
        for (int p = 0; p < blocks_at_once * rows_at_once; p++) {
          int i = p % rows_at_once, later = p / rows_at_once;
          if (block + later < gridDim.y && vectors.has(first + i))
            parts[p] = __ldcg(from + later * block_size + i * row_size);
        }
#pragma unroll
        for (int p = 0; p < blocks_at_once * rows_at_once; p++)
          totals[p % rows_at_once] = totals[p % rows_at_once] + parts[p];
      }
#pragma unroll
      for (int i = 0; i < rows_at_once; i++) {
        if (even || vectors.has(first + i)) partial(first + i) = totals[i];
      }
    }
    return true;
  }

  template <typename Extras>
  __device__ void end(const gemm_job<T> &job, const gemm_problem &problem,
                      const gemm_block<T> &block, const Extras &extras, const float *partials) {
    bool split = gridDim.y > 1;
    if (split && !add_blocks(job)) return;
    if (!Extras::scales && !job.plain) {
      for (int i = 0; Tile::warps_k > 1 && !split && i < count && vectors.has(i); i++)
        partial(i) = total(i);
      __syncthreads();
      int2 corner = {block.column, block.row}, size = {Tile::columns, Tile::rows};
      if (job.vectors)
        return gemm_store_any<4>(problem, block.batch, corner, size, partials,
                                 Tile::partial_stride);
      return gemm_store_any<1>(problem, block.batch, corner, size, partials, Tile::partial_stride);
    }
#pragma unroll 1
    for (int first = 0; first < count && vectors.has(first); first += batch) {
      op_fragment<width *batch> sums = {};
#pragma unroll
      for (int i = 0; i < batch; i++) {
        if (!even && !vectors.has(first + i)) continue;
        float4 sum = split ? partial(first + i) : total(first + i);
        memcpy(&sums.at[width * i], &sum, sizeof sum);
      }
      vectors.add_bias(job, extras, sums, first);
      vectors.add_residuals(job, block, sums);
      if (first + batch < count) vectors.load_residuals(job, block, first + batch);
      vectors.store(job, block, extras, sums, first);
    }
  }
};

#endif  // OPS_GEMM_PORTABLE_EPILOGUE_CUH
