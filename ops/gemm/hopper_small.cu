// The Hopper kernel for the lowest latency: one small tile a block. The blocks of a cluster share
// a tile's depth, and each adds up some of its rows, in a fixed order.
#include <type_traits>

#include "ops/gemm/hopper_finish.cuh"
#include "ops/gemm/hopper_loop.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace {

enum { SUMS_WRITTEN, SUMS_ARRIVED };  // spare barriers

// The loading warpgroup also finishes the block's rows, each thread the same 8 columns of every
// `row_step`th row. It does all that it can while the sums are still being made.
template <typename T, int Rows, int Columns>
struct finisher {
  static constexpr int stride = Columns + HOPPER_SUM_PADDING;
  static constexpr int across = Columns / 8, row_step = 128 / across;
  static constexpr int turns = OP_CEIL_DIV(Rows, row_step);
  static constexpr pipit_type usual = sizeof(T) == 2 ? PIPIT_FLOAT16 : PIPIT_FLOAT32;
  using floats = op_lanes<float, 8>;
  template <typename Element>
  using packet = op_lanes<uint32_t, 2 * sizeof(Element)>;

  const hopper_job &job;
  op_matrix output, residual;  // from the block's first result
  const float *bias;
  int rows, columns;
  int own_row, own_column;
  floats own_bias = {};
  packet<T> own_residuals[turns] = {};

  __device__ finisher(const hopper_job &job, const hopper_tile &tile, int first_row, int row_count)
      : job(job),
        bias(static_cast<const float *>(job.result.bias.data) + tile.column),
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
    if (own_column >= columns || own_row >= row_step) own_row = Rows;
  }

  template <typename Element>
  __device__ packet<Element> *at(const op_matrix &matrix, int row) const {
    Element *first = static_cast<Element *>(matrix.data);
    return reinterpret_cast<packet<Element> *>(first +
                                               op_matrix_offset<8>(matrix, row, own_column));
  }

  __device__ __forceinline__ void fetch() {
    if (!job.vectors || own_row >= rows) return;
    if (job.result.bias.type != PIPIT_NO_TYPE) {
      own_bias = *reinterpret_cast<const floats *>(bias + own_column);
    }
    if (residual.type != usual) return;
#pragma unroll
    for (int turn = 0; turn < turns; turn++) {
      int row = own_row + turn * row_step;
      if (row < rows) own_residuals[turn] = *at<T>(residual, row);
    }
  }

  template <int Words>
  static __device__ void add(float *values, op_lanes<uint32_t, Words> more) {
    for (int i = 0; i < Words; i++) {
      if constexpr (Words == 4) hopper_add_pair(&values[2 * i], more.at[i]);
      if constexpr (Words == 8) values[i] += __uint_as_float(more.at[i]);
    }
  }

  // `Known` is the activation, or OP_ACTIVATION_COUNT if that is left to run time.
  template <op_activation Known, int Count>
  __device__ __forceinline__ void put(float (&values)[8 * Count], const op_epilogue &epilogue,
                                      op_pair_bounds bounds, packet<T> *to, int64_t to_step,
                                      int left) const {
    constexpr int chunks = sizeof(packet<T>) / sizeof(uint4);
    uint4 packets[Count][chunks];
    if (Known != OP_ACTIVATION_CLIP || sizeof(T) == 4) hopper_activate(epilogue, values);
    if constexpr (sizeof(T) == 2) {
      uint32_t pairs[4 * Count];
      op_round_pairs(values, pairs);
      for (int i = 0; Known == OP_ACTIVATION_CLIP && i < 4 * Count; i++) bounds.clip(pairs[i]);
      memcpy(packets, pairs, sizeof packets);
    } else {
      memcpy(packets, values, sizeof packets);
    }
#pragma unroll
    for (int i = 0; i < Count; i++) {
      auto *row = reinterpret_cast<uint4 *>(to + i * to_step);
      for (int j = 0; j < chunks && i * row_step < left; j++) __stwb(row + j, packets[i][j]);
    }
  }

  // `sums` has planes to add up, once `await` returns: `Planes`, or else `planes`. A lone warp
  // waits long for each load and branch, so it takes `Count` rows at once, with no run-time tests.
  template <op_activation Known, int Count, int Planes, typename Await>
  __device__ __forceinline__ void store_vectors(const float *sums, int planes, int plane_size,
                                                Await await) {
    op_epilogue epilogue = job.result.epilogue;
    if (epilogue.activation == OP_ACTIVATION_NONE)
      epilogue = {OP_ACTIVATION_CLIP, -INFINITY, INFINITY};
    if (Known != OP_ACTIVATION_COUNT) epilogue.activation = Known;
    op_pair_bounds bounds(epilogue.alpha, epilogue.beta);
    packet<T> *to = at<T>(output, own_row);
    int64_t to_step = output.row_stride / 8 * row_step;
    int from = own_row * stride + own_column, left = rows - own_row;
    op_keep(to, to_step, from, left, planes, plane_size, epilogue.alpha, epilogue.beta, bounds.low,
            bounds.high);
    float values[8 * Count];
    auto start = [&] {
      for (int i = 0; i < 8 * Count; i++) values[i] = own_bias.at[i % 8];
#pragma unroll
      for (int i = 0; i < OP_MIN(Count, turns); i++) add(&values[8 * i], own_residuals[i]);
      for (int i = Count; i < turns; i++) own_residuals[i - Count] = own_residuals[i];
    };
    start();
    op_wgmma_settle(values);
    await();
#pragma unroll 1
    while (left > 0) {
      constexpr int batch = Planes ? Planes : 4;
#pragma unroll 1
      for (int first = 0; first < (Planes ? Planes : planes); first += batch) {
        packet<float> parts[batch * Count] = {};
#pragma unroll
        for (int i = 0; i < batch * Count; i++) {
          int plane = first + i / Count, row = i % Count * row_step;
          const float *part = sums + plane * plane_size + from + (row < left ? row * stride : 0);
          if (Planes || plane < planes) parts[i] = *reinterpret_cast<const packet<float> *>(part);
        }
#pragma unroll
        for (int i = 0; i < batch * Count; i++) add(&values[i % Count * 8], parts[i]);
      }
      put<Known, Count>(values, epilogue, bounds, to, to_step, left);
      left -= Count * row_step;
      if (turns <= Count || left <= 0) break;
      from += Count * row_step * stride;
      to += Count * to_step;
      start();
    }
  }

  // Any types, and `Width` columns at a time.
  template <int Width>
  __device__ __forceinline__ void store_any(const float *sums, int planes, int plane_size) const {
    const op_matrix any_bias = {const_cast<float *>(bias), job.result.bias.type, 0, 1};
#pragma unroll 1
    for (int index = threadIdx.x % 128 * Width; index < rows * Columns; index += 128 * Width) {
      op_spot spot = {index / Columns, index % Columns};
      if (spot.column >= columns) continue;
      op_lanes<float, Width> values[1] = {};
      op_addend<Width> addends[2] = {};
      addends[0].load(any_bias, spot);
      addends[1].load(residual, spot);
#pragma unroll 1
      for (int plane = 0; plane < planes; plane++) {
        const float *part = sums + plane * plane_size + spot.row * stride + spot.column;
        auto lanes = *reinterpret_cast<const op_lanes<float, Width> *>(part);
        for (int i = 0; i < Width; i++) values[0].at[i] += lanes.at[i];
      }
      addends[0].add_to(values, any_bias.type);
      addends[1].add_to(values, residual.type);
      hopper_activate(job.result.epilogue, values[0].at);
      op_activate_and_store({}, output, spot, values);
    }
  }

  template <int Teams, typename Await>
  __device__ __forceinline__ void store(const float *sums, int splits, int plane_size,
                                        Await await) {
    // The rows that there are registers for.
    constexpr int most = OP_MIN(turns, Teams == 1 ? 4 : 2);
    auto store_as = [&](auto known) {
      if (Teams == 1 && splits > 1)
        return store_vectors<decltype(known)::value, 1, 0>(sums, splits, plane_size, await);
      store_vectors<decltype(known)::value, most, Teams>(sums, Teams, plane_size, await);
    };
    op_activation activation = job.result.epilogue.activation;
    if (!job.vectors || output.type != usual || (job.work.residual && residual.type != usual)) {
      await();
      if (job.vectors) return store_any<8>(sums, Teams * splits, plane_size);
      store_any<1>(sums, Teams * splits, plane_size);
    } else if (activation == OP_ACTIVATION_NONE || activation == OP_ACTIVATION_CLIP) {
      store_as(std::integral_constant<op_activation, OP_ACTIVATION_CLIP>{});
    } else if (activation == OP_ACTIVATION_GELU) {
      store_as(std::integral_constant<op_activation, OP_ACTIVATION_GELU>{});
    } else {
      store_vectors<OP_ACTIVATION_COUNT, 1, 0>(sums, Teams * splits, plane_size, await);
    }
  }
};

// A block, as its multiplying and its loading warps both see it. Sums lie in planes: one for each
// team, in the stages' place, or else one for each block of the cluster, in the epilogue's part.
template <op_math Math, int Teams, int Groups, int Columns>
struct block {
  using T = std::conditional_t<Math == OP_MATH_FP16, __half, float>;
  static constexpr int multipliers = 128 * Teams * Groups;
  static constexpr int stride = Columns + HOPPER_SUM_PADDING, row_bytes = stride * sizeof(float);

  const hopper_job &job;
  const hopper_tiling &tiling;
  char *shared;
  hopper_ring ring;
  int warp, split;
  uint32_t begin, end;  // steps

  __device__ block(const hopper_job &job, char *shared)
      : job(job),
        tiling(job.tiling),
        shared(shared),
        ring(tiling, shared),
        warp(op_uniform(threadIdx.x / 32)),
        split(blockIdx.y),
        begin(job.work.steps * split),
        end(begin + job.work.steps) {
    op_divisor_take(&job.splits, &begin);
    op_divisor_take(&job.splits, &end);
  }

  __device__ bool is_split() const { return Teams == 1 && tiling.splits > 1; }
  __device__ int plane_bytes() const { return tiling.split_rows * row_bytes; }
  __device__ int planes_offset() const {
    return is_split() ? tiling.epilogue_offset : HOPPER_BARRIER_BYTES;
  }
  __device__ int rows_of(int owner) const {
    return max(min(tiling.split_rows, tiling.rows - owner * tiling.split_rows), 0);
  }

  __device__ __forceinline__ void multiply() {
    int team = warp / 4 / Groups, own_warp = warp % (4 * Groups), lane = threadIdx.x % 32;
    // Rows that another block adds up wait for their copy where the stages were.
    int places[2];
    for (int half = 0; half < 2; half++) {
      int row = 16 * own_warp + 8 * half + lane / 4;
      bool own = static_cast<unsigned>(row - split * tiling.split_rows) < tiling.split_rows;
      places[half] = (own ? planes_offset() : HOPPER_BARRIER_BYTES) + team * plane_bytes() +
                     row * row_bytes + lane % 4 * 8;
      if (row >= tiling.rows) places[half] = 0;
    }
    int steps = op_uniform(end - begin - team), copied = is_split();
    op_keep(places[0], places[1], copied);
    if (copied) op_cluster_wait();
    op_await_inputs();
    std::conditional_t<Math != OP_MATH_FULL, hopper_multiplier<T, 1, Columns, Teams>,
                       hopper_float_multiplier<Groups, Columns>>
        product;
    ring.stage = team;
    if constexpr (Math != OP_MATH_FULL) {
      product.multiply(ring, steps, own_warp / 4 * 64, tiling.rows, 0, [](int) {});
    } else {
      product.multiply(ring, steps, tiling, shared);
    }
    op_named_wait(1, multipliers);  // until no warp reads the stages
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float *sums = product.sums[0] + 2 * half;
#pragma unroll
      for (int j = 0; j < Columns / 8; j++) {
        if (places[half])
          reinterpret_cast<float2 *>(shared + places[half])[4 * j] = {sums[4 * j], sums[4 * j + 1]};
      }
    }
    if (copied) op_fence_async();
    // Each thread arrives, since racecheck does not follow one lane's arrival for its warp.
    op_barrier_arrive_here(ring.spare(SUMS_WRITTEN));
  }

  __device__ __forceinline__ void load_and_finish() {
    hopper_tile tile(job, Columns, blockIdx.x, 0);
    hopper_loader<T, Columns, 4, false> loader(job, tile, warp % 4, 0);
    bool loads = warp % 4 < tiling.stages;
    int next = 0;
    if (loads && op_elect()) next = loader.start(ring, tile, begin, end, tiling.early_steps);
    __syncwarp();
    if (is_split()) op_cluster_wait();
    op_await_inputs();
    finisher<T, 64 * Groups, Columns> finish(job, tile, split * tiling.split_rows, rows_of(split));
    finish.fetch();
    if (loads && op_elect()) loader.load(ring, next, end);
    __syncwarp();

    // Each warp has a thread for two of the cluster's blocks.
    int owner = threadIdx.x % 32 * 4 + warp % 4, splits = is_split() ? tiling.splits : 1;
    int bytes = owner < splits && owner != split ? rows_of(owner) * row_bytes : 0;
    uint32_t arrived = ring.spare(SUMS_ARRIVED),
             from = ring.shared + HOPPER_BARRIER_BYTES + owner * plane_bytes();
    uint32_t to = op_cluster_address(ring.shared + planes_offset() + split * plane_bytes(),
                                     bytes ? owner : split);
    uint32_t theirs = op_cluster_address(arrived, bytes ? owner : split);
    op_keep(bytes, from, to, theirs, splits);
    auto *sums = reinterpret_cast<const float *>(shared + planes_offset());
    finish.template store<Teams>(sums, splits, tiling.split_rows * stride, [&] {
      op_barrier_wait(ring.spare(SUMS_WRITTEN), 0);
      if (splits == 1) return;
      if (bytes) op_cluster_copy(to, from, bytes, theirs);
      op_barrier_wait(arrived, 0);
      op_cluster_arrive();
    });
    if (splits > 1) op_cluster_wait();  // until the others have taken this block's sums
  }

  __device__ __forceinline__ void run() {
    if (warp == 0 && op_elect()) {
      op_barrier_init(ring.spare(SUMS_WRITTEN), multipliers);
      op_barrier_init(ring.spare(SUMS_ARRIVED), 1);
      ring.create(4 * Groups);
      op_barrier_expect(ring.spare(SUMS_ARRIVED), (tiling.splits - 1) * rows_of(split) * row_bytes);
    }
    __syncthreads();
    if (is_split()) op_cluster_arrive();
    if (warp < multipliers / 32) {
      multiply();
    } else {
      load_and_finish();
    }
  }
};

}  // namespace
#endif

// blockIdx.x counts tiles, and blockIdx.y the blocks of a cluster.
template <op_math Math, int Teams, int Groups, int Columns>
__global__ __launch_bounds__(
    128 * (Teams * Groups + 1),
    HOPPER_TWO_FIT(Math, Groups, Columns)
        ? 2
        : 1) void hopper_small_kernel(const __grid_constant__ hopper_job job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  block<Math, Teams, Groups, Columns>(job, shared).run();
#endif
}

pipit_status hopper_launch_small(const hopper_job *job, const op_context *context) {
#define KERNEL(math, teams, groups, bands, columns) \
  hopper_small_kernel<OP_MATH_##math, teams, groups, columns>,
  static void (*const kernels[])(hopper_job) = {HOPPER_SMALL_SHAPES(KERNEL)};
  const hopper_tiling &tiling = job->tiling;
  const hopper_shape &shape = hopper_shapes[tiling.shape];
  op_grid grid = {dim3(tiling.blocks / tiling.splits, tiling.splits),
                  128u * (shape.teams * shape.groups + 1), static_cast<size_t>(tiling.shared_bytes),
                  dim3(1, tiling.splits)};
  return op_launch(context, kernels[tiling.shape], grid, *job);
}
