// The Hopper kernel for the lowest latency. A block computes one tile of up to 128 x 128.
//
//   producer warpgroup                      consumer warpgroups (one or two)
//   TMA: weights, before the wait
//   TMA: `a`  ---- pipeline of K tiles ---> wgmma into accumulators
//   loads the bias and the residual         write them as a partial result
//   epilogue  <---- shared memory ----------'
//
// K may be split, between two consumers or between the blocks of a cluster. Each share leaves a
// partial result, and the epilogue adds those in a fixed order. In a cluster each block owns some
// of the tile's rows, and sends its partial results for the other rows to their owners.
#include "ops/cuda/epilogue_io.cuh"
#include "ops/gemm/hopper_mainloop.cuh"
#include "ops/gemm/norm_matmul.cuh"

// Even tests for features that are not used cost several per cent at batch 1, so the rarer ones
// have kernels of their own.
enum hopper_variant {
  HOPPER_PLAIN,  // lacks volumes, and the epilogue's limits
  HOPPER_GENERAL,
  HOPPER_MEASURES,    // gives its result's moments, and has no activation but a Clip
  HOPPER_NORMALISES,  // takes those of x, and has no residual
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace {

enum { PARTIALS_WRITTEN, PARTIALS_ARRIVED };  // spare barriers
constexpr int ROW_FACTORS_OFFSET = HOPPER_BARRIER_BYTES - 64 * sizeof(float);

// The producer warpgroup's second job. Each thread has the same 8 columns of every `row_step`th
// row. It does all that it can while the consumers are still multiplying.
template <typename T, int Rows, int Columns, hopper_variant Variant>
struct epilogue_thread {
  static constexpr int stride = Columns + HOPPER_PARTIAL_PADDING;
  static constexpr int across = Columns / 8, row_step = 128 / across;
  static constexpr int own_rows = OP_CEIL_DIV(Rows, row_step);
  static constexpr bool measures = Variant == HOPPER_MEASURES,
                        normalises = Variant == HOPPER_NORMALISES;

  const hopper_job &job;
  op_matrix output, residual;  // from the block's first result
  const float *bias, *row_factors;
  uint32_t *moments;  // of this thread's columns, in the first row
  int runs;           // in a row
  int rows, columns;
  int own_row, own_column;
  op_vector<float, 8> own_bias = {};
  op_vector<T, 8> own_residuals[own_rows] = {};

  __device__ epilogue_thread(const hopper_job &job, const hopper_tile &tile, int first_row,
                             int row_count, const float *row_factors)
      : job(job),
        bias(static_cast<const float *>(job.result.bias.data) + tile.column),
        row_factors(row_factors),
        rows(min(row_count, job.work.m - tile.row - first_row)),
        columns(min(Columns, job.work.n - tile.column)),
        own_row(threadIdx.x % 128 / across),
        own_column(threadIdx.x % 128 % across * 8) {
    auto corner = [&](const op_matrix &matrix, int64_t batch_stride) {
      int64_t offset = op_matrix_offset<1>(matrix, tile.row + first_row, tile.column);
      return op_matrix_from(matrix, tile.batch * batch_stride + offset);
    };
    output = corner(job.result.output, job.output_batch_stride);
    residual = corner(job.result.residual, job.residual_batch_stride);
    if (measures) {
      runs = job.work.n / NORM_RUN;
      moments = static_cast<uint32_t *>(job.norm.y_moments) + (tile.row + first_row) * runs +
                (tile.column + own_column) / NORM_RUN;
    }
    if (own_column >= columns || own_row >= row_step) own_row = Rows;
  }

  __device__ T *at(const op_matrix &matrix, int row) const {
    return static_cast<T *>(matrix.data) + op_matrix_offset<8>(matrix, row, own_column);
  }

  __device__ __forceinline__ void load_addends() {
    if (!job.vectors || own_row >= rows) return;
    if (job.result.bias.type != PIPIT_NO_TYPE) op_load<8>(own_bias.words, bias + own_column);
    if (residual.type != op_traits<T>::type) return;
#pragma unroll
    for (int i = 0; i < own_rows && !normalises; i++) {
      int row = own_row + i * row_step;
      if (row < rows) op_load<8>(own_residuals[i].words, at(residual, row));
    }
  }

  // The residual is read again, from the cache, since there are no registers to keep it in.
  template <int Count>
  __device__ __forceinline__ void limit_and_add(op_fragment<8 * Count> &fragment, int left) const {
    op_vector<T, 8> residuals[Count] = {};
#pragma unroll
    for (int i = 0; i < Count; i++) {
      if (!normalises && job.work.residual && i * row_step < left)
        op_load<8>(residuals[i].words, at(residual, rows - left + i * row_step));
    }
    fragment.limit(job.result.epilogue);
#pragma unroll
    for (int i = 0; i < Count; i++) fragment.template add<T, 8>(residuals[i].words, 8 * i);
  }

  // Once `await` returns, `partials` has `Shares` partial results, or else `shares` of them. A lone
  // warp waits long for each load and branch, so it takes `Count` rows at once, with no run-time
  // tests.
  template <op_activation Known, int Count, int Shares, typename Await>
  __device__ __forceinline__ void store_vectors(const float *partials, int shares, int share_size,
                                                Await await) {
    op_epilogue epilogue = job.result.epilogue;
    op_bounds<T> bounds(epilogue);
    if (Known != OP_ACTIVATION_ANY) epilogue.activation = Known;
    T *to = at(output, own_row);
    int64_t to_step = output.row_stride * row_step;
    int from = own_row * stride + own_column, left = rows - own_row;
    bool limited = Variant != HOPPER_PLAIN && op_is_limited(&epilogue);
    op_keep(to, to_step, from, left, shares, share_size, epilogue.alpha, epilogue.beta, bounds.low,
            bounds.high);
    op_fragment<8 * Count> fragment;
    float factors[Count];
    auto start = [&] {
      for (int i = 0; i < 8 * Count; i++) fragment.at[i] = own_bias[i % 8];
#pragma unroll
      for (int i = 0; i < OP_MIN(Count, own_rows) && !limited && !normalises; i++)
        fragment.template add<T, 8>(own_residuals[i].words, 8 * i);
#pragma unroll
      for (int i = 0; i < Count; i++) {
        bool scaled = normalises && i * row_step < left;
        factors[i] = scaled ? row_factors[rows - left + i * row_step] : 1;
      }
      for (int i = Count; i < own_rows; i++) own_residuals[i - Count] = own_residuals[i];
    };
    start();
    op_wgmma_settle(fragment.at);
    await();
#pragma unroll 1
    while (left > 0) {
      constexpr int batch = Shares ? Shares : 4;
#pragma unroll 1
      for (int first = 0; first < (Shares ? Shares : shares); first += batch) {
        op_vector<float, 8> parts[batch * Count] = {};
#pragma unroll
        for (int i = 0; i < batch * Count; i++) {
          int share = first + i / Count, row = i % Count * row_step;
          const float *part =
              partials + share * share_size + from + (row < left ? row * stride : 0);
          if (Shares || share < shares) op_load<8>(parts[i].words, part);
        }
#pragma unroll
        for (int i = 0; i < 8 * batch * Count; i++)
          fragment.at[i % (8 * Count)] += parts[i / 8][i % 8] * factors[i / 8 % Count];
      }
      if (limited) limit_and_add<Count>(fragment, left);
      auto stored = fragment.template complete<T, Known>(epilogue, bounds);
#pragma unroll
      for (int i = 0; i < Count; i++) {
        if (i * row_step < left) op_store<8>(to + i * to_step, stored.words, 8 * i);
      }
      if constexpr (measures) {
        uint32_t words[Count];
#pragma unroll
        for (int i = 0; i < Count; i++) words[i] = norm_moments<8>(stored, 8 * i);
#pragma unroll
        for (int i = 0, row = rows - left; i < Count; i++, row += row_step) {
          if (threadIdx.x % 2 == 0 && row < rows) moments[row * runs] = words[i];
        }
      }
      left -= Count * row_step;
      if (own_rows <= Count || left <= 0) break;
      from += Count * row_step * stride;
      to += Count * to_step;
      start();
    }
  }

  // Any types, and `Width` columns at a time, of those from `begin` to `end`.
  template <int Width>
  __device__ __forceinline__ void store_any(const float *partials, int shares, int share_size,
                                            int begin, int end) const {
    const op_matrix any_bias = {const_cast<float *>(bias), job.result.bias.type, 0, 1};
#pragma unroll 1
    for (int index = threadIdx.x % 128 * Width; index < rows * Columns; index += 128 * Width) {
      op_rows own = {index / Columns, index % Columns};
      if (own.column < begin || own.column >= end) continue;
      op_fragment<Width> fragment[1] = {};
      op_addend<Width> addends[2] = {}, part;
      addends[0].load(any_bias, own);
      addends[1].load(residual, own);
#pragma unroll 1
      for (int share = 0; share < shares; share++) {
        op_load<Width>(part.words[0],
                       partials + share * share_size + own.row * stride + own.column);
        part.add_to(fragment, PIPIT_FLOAT32);
      }
      addends[0].add_to(fragment, any_bias.type);
      if (Variant == HOPPER_GENERAL) op_limit(job.result.epilogue, fragment);
      addends[1].add_to(fragment, residual.type);
      fragment[0].activate(job.result.epilogue);
      op_activate_and_store({}, output, own, fragment);
    }
  }

  template <int Consumers, typename Await>
  __device__ __forceinline__ void store(const float *partials, int splits, int share_size,
                                        Await await) {
    constexpr int most = OP_MIN(own_rows, Consumers == 1 ? 4 : 2);  // that there are registers for
    auto store_as = [&](auto known) {
      if (Consumers == 1 && splits > 1)
        return store_vectors<decltype(known)::value, 1, 0>(partials, splits, share_size, await);
      store_vectors<decltype(known)::value, most, Consumers>(partials, Consumers, share_size,
                                                             await);
    };
    constexpr pipit_type usual = op_traits<T>::type;
    op_activation activation = job.result.epilogue.activation;
    if (!measures && !normalises &&
        (!job.vectors || output.type != usual || (job.work.residual && residual.type != usual))) {
      await();
      int whole = job.aligned_rows ? columns / 8 * 8 : 0;
      if (whole > 0) store_any<8>(partials, Consumers * splits, share_size, 0, whole);
      if (whole < columns) store_any<1>(partials, Consumers * splits, share_size, whole, columns);
    } else if (measures || activation == OP_ACTIVATION_NONE || activation == OP_ACTIVATION_CLIP) {
      store_as(std::integral_constant<op_activation, OP_ACTIVATION_CLIP>{});
    } else if (activation == OP_ACTIVATION_GELU) {
      store_as(std::integral_constant<op_activation, OP_ACTIVATION_GELU>{});
    } else {
      store_vectors<OP_ACTIVATION_ANY, 1, 0>(partials, Consumers * splits, share_size, await);
    }
  }
};

// A block, as its producer and its consumers both see it. Unless a cluster splits K, the partial
// results take the stages' place. Else they go to the epilogue's part of shared memory, since
// another block's may arrive while the stages are still in use.
template <op_math Math, int Consumers, int Warpgroups, int Columns, hopper_variant Variant>
struct block {
  using T = std::conditional_t<Math == OP_MATH_FP16, __half, float>;
  static constexpr int consumer_threads = 128 * Consumers * Warpgroups;
  static constexpr int stride = Columns + HOPPER_PARTIAL_PADDING,
                       row_bytes = stride * sizeof(float);

  const hopper_job &job;
  const hopper_tiling &tiling;
  char *shared;
  hopper_pipeline pipeline;
  int warp, split;
  uint32_t begin, end;  // this block's K tiles

  __device__ block(const hopper_job &job, char *shared)
      : job(job),
        tiling(job.tiling),
        shared(shared),
        pipeline(tiling, shared),
        warp(op_uniform(threadIdx.x / 32)),
        split(blockIdx.y),
        begin(job.work.k_tiles * split),
        end(begin + job.work.k_tiles) {
    op_divisor_take(&job.splits, &begin);
    op_divisor_take(&job.splits, &end);
  }

  __device__ bool is_split() const { return Consumers == 1 && tiling.splits > 1; }
  __device__ int share_bytes() const { return tiling.split_rows * row_bytes; }
  __device__ int partials_offset() const {
    return is_split() ? tiling.epilogue_offset : HOPPER_BARRIER_BYTES;
  }
  __device__ int rows_of(int owner) const {
    return max(min(tiling.split_rows, tiling.rows - owner * tiling.split_rows), 0);
  }

  __device__ __forceinline__ void consume() {
    int index = warp / 4 / Warpgroups, own_warp = warp % (4 * Warpgroups), lane = threadIdx.x % 32;
    // Where this thread's two rows go. Those of another owner wait for their copy in the stages.
    int places[2];
    for (int half = 0; half < 2; half++) {
      int row = 16 * own_warp + 8 * half + lane / 4;
      bool own = static_cast<unsigned>(row - split * tiling.split_rows) < tiling.split_rows;
      places[half] = (own ? partials_offset() : HOPPER_BARRIER_BYTES) + index * share_bytes() +
                     row * row_bytes + lane % 4 * 8;
      if (row >= tiling.rows) places[half] = 0;
    }
    int k_tiles = op_uniform(end - begin - index), copied = is_split();
    op_keep(places[0], places[1], copied);
    if (copied) op_cluster_wait();
    op_await_inputs();
    std::conditional_t<Math != OP_MATH_FULL, hopper_consumer<T, 1, Columns, Consumers>,
                       hopper_fp32_consumer<Warpgroups, Columns>>
        consumer;
    pipeline.stage = index;
    if constexpr (Math != OP_MATH_FULL) {
      consumer.multiply(pipeline, k_tiles, own_warp / 4 * 64, tiling.rows, 0, [](int) {});
    } else {
      consumer.multiply(pipeline, k_tiles, tiling, shared);
    }
    op_named_wait(1, consumer_threads);  // until no warp reads the stages
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float *row = consumer.accumulators[0] + 2 * half;
#pragma unroll
      for (int j = 0; j < Columns / 8; j++) {
        if (places[half])
          reinterpret_cast<float2 *>(shared + places[half])[4 * j] = {row[4 * j], row[4 * j + 1]};
      }
    }
    if (copied) op_fence_async();
    // Each thread arrives, since racecheck does not follow one lane's arrival for its warp.
    op_barrier_arrive_here(pipeline.spare(PARTIALS_WRITTEN));
  }

  __device__ __forceinline__ void produce_and_store() {
    hopper_tile tile(job, Columns, blockIdx.x, 0);
    hopper_producer<T, Columns, 4, false, Variant == HOPPER_GENERAL> producer(job, tile, warp % 4,
                                                                              0);
    bool loads = warp % 4 < tiling.stages;
    int next = 0, first_row = split * tiling.split_rows;
    constexpr bool normalises = Variant == HOPPER_NORMALISES;
    norm_of_rows<2> norm;
    if (normalises)
      norm.prepare(job.norm, tile.row + first_row,
                   OP_MIN(rows_of(split), int(job.work.m) - tile.row - first_row),
                   tile.column / Columns);
    if (loads && op_elect())
      next = producer.prologue(pipeline, tile, begin, end, tiling.prologue_k_tiles);
    __syncwarp();
    if (is_split()) op_cluster_wait();
    op_await_inputs();
    auto *row_factors = reinterpret_cast<float *>(shared + ROW_FACTORS_OFFSET);
    if (normalises) norm.load(job.norm);
    epilogue_thread<T, 64 * Warpgroups, Columns, Variant> epilogue(job, tile, first_row,
                                                                   rows_of(split), row_factors);
    epilogue.load_addends();
    // The first K tile has not arrived yet, so there is no stage to fill again meanwhile.
    if (normalises) norm.normalise(job.norm, job.tiling.across, row_factors);
    if (loads && op_elect()) producer.load(pipeline, next, end);
    __syncwarp();
    if (normalises) op_named_wait(2, 128);  // for the factors

    // One thread sends each other block of the cluster its rows: two threads of each warp.
    int owner = threadIdx.x % 32 * 4 + warp % 4, splits = is_split() ? tiling.splits : 1;
    int bytes = owner < splits && owner != split ? rows_of(owner) * row_bytes : 0;
    uint32_t arrived = pipeline.spare(PARTIALS_ARRIVED);
    uint32_t from = pipeline.shared + HOPPER_BARRIER_BYTES + owner * share_bytes();
    uint32_t to = op_cluster_address(pipeline.shared + partials_offset() + split * share_bytes(),
                                     bytes ? owner : split);
    uint32_t theirs = op_cluster_address(arrived, bytes ? owner : split);
    op_keep(bytes, from, to, theirs, splits);
    auto *partials = reinterpret_cast<const float *>(shared + partials_offset());
    epilogue.template store<Consumers>(partials, splits, tiling.split_rows * stride, [&] {
      op_barrier_wait(pipeline.spare(PARTIALS_WRITTEN), 0);
      if (splits == 1) return;
      if (bytes) op_cluster_copy(to, from, bytes, theirs);
      op_barrier_wait(arrived, 0);
      op_cluster_arrive();
    });
    if (splits > 1) op_cluster_wait();  // until the others have this block's partial results
  }

  __device__ __forceinline__ void run() {
    if (warp == 0 && op_elect()) {
      op_barrier_init(pipeline.spare(PARTIALS_WRITTEN), consumer_threads);
      op_barrier_init(pipeline.spare(PARTIALS_ARRIVED), 1);
      pipeline.create(4 * Warpgroups);
      op_barrier_expect(pipeline.spare(PARTIALS_ARRIVED),
                        (tiling.splits - 1) * rows_of(split) * row_bytes);
    }
    __syncthreads();
    if (is_split()) op_cluster_arrive();
    if (warp < consumer_threads / 32) {
      consume();
    } else {
      produce_and_store();
    }
  }
};

}  // namespace
#endif

// blockIdx.x counts tiles, and blockIdx.y the blocks of a cluster.
template <op_math Math, int Consumers, int Warpgroups, int Columns, hopper_variant Variant,
          int Resident = HOPPER_TWO_FIT(Math, Warpgroups, Columns) ? 2 : 1>
__global__ __launch_bounds__(128 * (Consumers * Warpgroups + 1), Resident) void hopper_small_kernel(
    const __grid_constant__ hopper_job job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  block<Math, Consumers, Warpgroups, Columns, Variant>(job, shared).run();
#endif
}

static hopper_variant variant_for(const hopper_job &job) {
  if (job.norm.x_moments) return HOPPER_NORMALISES;
  if (job.norm.y_moments) return HOPPER_MEASURES;
  bool plain =
      job.work.math == OP_MATH_FP16 && !job.work.volume && !op_is_limited(&job.result.epilogue);
  return plain ? HOPPER_PLAIN : HOPPER_GENERAL;
}

template <hopper_variant Variant>
static auto half_kernel(int shape) {
#define KERNEL(math, consumers, warpgroups, m_blocks, columns) \
  hopper_small_kernel<OP_MATH_##math, consumers, warpgroups, columns, Variant>,
  static void (*const kernels[])(hopper_job) = {HOPPER_SMALL_HALF_SHAPES(KERNEL)};
  return kernels[shape];
}

static auto kernel_for(hopper_variant variant, int shape) {
  if (variant == HOPPER_PLAIN) return half_kernel<HOPPER_PLAIN>(shape);
  if (variant == HOPPER_MEASURES) return half_kernel<HOPPER_MEASURES>(shape);
  if (variant == HOPPER_NORMALISES) return half_kernel<HOPPER_NORMALISES>(shape);
  constexpr hopper_variant Variant = HOPPER_GENERAL;
  static void (*const kernels[])(hopper_job) = {HOPPER_SMALL_HALF_SHAPES(KERNEL)
                                                    HOPPER_SMALL_FLOAT_SHAPES(KERNEL)};
  return kernels[shape];
}

pipit_status hopper_launch_small(const hopper_job *job, const op_context *context) {
  const hopper_tiling &tiling = job->tiling;
  const hopper_shape &shape = hopper_shapes[tiling.shape];
  op_grid grid = {dim3(tiling.blocks / tiling.splits, tiling.splits),
                  128u * (shape.consumers * shape.warpgroups + 1),
                  static_cast<size_t>(tiling.shared_bytes), dim3(1, tiling.splits)};
  return op_launch(context, kernel_for(variant_for(*job), tiling.shape), grid, *job);
}
