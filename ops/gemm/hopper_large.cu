// The Hopper kernel for the highest throughput. It is persistent: each multiprocessor has one
// block, which takes tiles of up to 192 x 192 or 128 x 256 one after another.
//
//   producer warp                        consumer warpgroups (two or three)
//   TMA: `a` and `b` -- pipeline ------> wgmma into accumulators
//   runs ahead into the next tile        epilogue in registers -> store stages -> TMA
//
// The consumers either share a tile's rows (cooperative), or take whole tiles in turn, so that one
// multiplies while the other stores (ping-pong). Two blocks may pair up to multicast `b`.
#include "ops/cuda/epilogue.cuh"
#include "ops/gemm/hopper_mainloop.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace {

// Each warp stores its own rows, in subtiles of 16 x 64. A subtile leaves by TMA from a store stage
// in shared memory, where its residual has arrived by then.
template <int MBlocks, int Columns>
struct epilogue_warp {
  static constexpr int across = Columns / 64, subtiles = MBlocks * across;
  static constexpr int stage_count = HOPPER_STORE_STAGES(MBlocks, Columns);

  const hopper_job &job;
  uint32_t stages, arrived;
  uint32_t residual_loads = 0;
  bool biased;
  int3 corner;
  float2 biases[across];  // lane i has columns 2i and 2i + 1 of each subtile

  __device__ epilogue_warp(const hopper_job &job, const hopper_pipeline &pipeline, int warp)
      : job(job),
        stages(pipeline.shared + job.tiling.epilogue_offset +
               warp * stage_count * HOPPER_STORE_STAGE_BYTES),
        arrived(pipeline.spare(warp)),
        biased(job.result.bias.type != PIPIT_NO_TYPE) {}

  __device__ int3 place(int subtile) const {
    return {corner.x + subtile % across * 64, corner.y + subtile / across * 64, corner.z};
  }

  __device__ uint32_t stage(int subtile) const {
    return stages + subtile % stage_count * HOPPER_STORE_STAGE_BYTES;
  }

  // The main loop hides these loads.
  __device__ __forceinline__ void load_bias(const hopper_tile &tile, int first_row) {
    corner = {tile.column, tile.row + first_row, tile.batch};
#pragma unroll
    for (int i = 0; i < across; i++) {
      int pair = tile.column / 2 + 32 * i + threadIdx.x % 32;
      bool exists = biased && 2 * pair < job.work.n;
      biases[i] = exists ? static_cast<const float2 *>(job.result.bias.data)[pair] : float2{};
    }
  }

  // Not too early, since the last tile's subtiles have to leave first.
  __device__ __forceinline__ void load_residual(int first) const {
    if (op_elect()) {
      op_tma_store_wait();
      op_barrier_expect(arrived, stage_count * HOPPER_STORE_STAGE_BYTES);
#pragma unroll
      for (int i = 0; i < stage_count; i++) {
        op_tma_load(stage(i), job.residual, place(first + i), arrived);
      }
    }
    __syncwarp();
  }

  // Waits until the stages are free, or hold the residual, if `subtile` is the first to need them.
  __device__ __forceinline__ void acquire_stages(int subtile) {
    if (subtile % stage_count != 0) return;
    if (job.work.residual && subtile > 0) load_residual(subtile);
    if (job.work.residual) op_barrier_wait(arrived, residual_loads++ % 2);
    if (op_elect()) op_tma_store_wait();
    __syncwarp();
  }

  // Registers cannot be indexed, so each subtile has its own copy of this part alone.
  template <int Subtile = 0>
  __device__ __forceinline__ void add_bias(const float (&accumulators)[MBlocks][Columns / 2],
                                           int subtile, op_fragment<32> &fragment) const {
    if (Subtile == subtiles - 1 || subtile == Subtile) {
      const float *from = accumulators[Subtile / across] + Subtile % across * 32;
      if (!biased) {
        for (int i = 0; i < 32; i++) fragment.at[i] = from[i];
        return;
      }
#pragma unroll
      for (int j = 0; j < 8; j++) {
        float2 bias = biases[Subtile % across];
        int lane = 4 * j + threadIdx.x % 4;
        bias = {__shfl_sync(~0u, bias.x, lane), __shfl_sync(~0u, bias.y, lane)};
        for (int i = 4 * j; i < 4 * j + 4; i++)
          fragment.at[i] = from[i] + (i % 2 ? bias.y : bias.x);
      }
    } else if constexpr (Subtile < subtiles - 1) {
      add_bias<Subtile + 1>(accumulators, subtile, fragment);
    }
  }

  // This lane's address for the `i`th 16 x 16 square of a subtile.
  __device__ uint32_t square(int subtile, int i) const {
    int lane = threadIdx.x % 32;
    return op_swizzled(stage(subtile), lane % 16, 2 * i + lane / 16);
  }

  // TMA drops what lies outside the output.
  __device__ __forceinline__ void send(int subtile, const op_vector<__half, 32> &results) const {
    for (int i = 0; i < 4; i++) op_store_matrices(square(subtile, i), &results.words[4 * i]);
    op_fence_async();
    __syncwarp();
    if (op_elect()) op_tma_store(job.output, place(subtile), stage(subtile));
  }

  template <op_activation Known>
  __device__ __forceinline__ void store_subtile(const float (&accumulators)[MBlocks][Columns / 2],
                                                int subtile) {
    if (stage_count < subtiles && subtile > 0) acquire_stages(subtile);
    int3 at = place(subtile);
    if (at.x >= job.work.n || at.y >= job.work.m) return;
    op_fragment<32> fragment;
    add_bias(accumulators, subtile, fragment);
    if (Known == OP_ACTIVATION_ANY) fragment.limit(job.result.epilogue);
    if (job.work.residual) {
      op_vector<__half, 32> residual;
      for (int i = 0; i < 4; i++) op_load_matrices(&residual.words[4 * i], square(subtile, i));
      fragment.add<__half>(residual.words);
    }
    const op_epilogue &epilogue = job.result.epilogue;
    send(subtile, fragment.complete<__half, Known>(epilogue, op_bounds<__half>(epilogue)));
  }

  __device__ __forceinline__ void store(const float (&accumulators)[MBlocks][Columns / 2]) {
    acquire_stages(0);
    if (!biased && !job.work.residual && !job.result.epilogue.activation) {
      // With no branches between them, the subtiles overlap.
#pragma unroll
      for (int subtile = 0; subtile < subtiles; subtile++) {
        op_fragment<32> fragment;
        memcpy(fragment.at, accumulators[subtile / across] + subtile % across * 32,
               sizeof fragment);
        op_vector<__half, 32> results = fragment.round<__half>();
        if (subtile > 0) acquire_stages(subtile);
        send(subtile, results);
      }
    } else if (HOPPER_CROWDED(MBlocks, Columns) || !job.work.activates) {
#pragma unroll
      for (int subtile = 0; subtile < subtiles; subtile++)
        store_subtile<OP_ACTIVATION_CLIP>(accumulators, subtile);
    } else {
      // The other activations are too long to have a copy for each subtile.
#pragma unroll 1
      for (int subtile = 0; subtile < subtiles; subtile++)
        store_subtile<OP_ACTIVATION_ANY>(accumulators, subtile);
    }
  }
};

}  // namespace
#endif

// blockIdx.y is the block's place in its pair. The last warpgroup is the producer.
template <int Consumers, int Warpgroups, int MBlocks, int Columns>
__global__ __launch_bounds__(128 * (Consumers * Warpgroups + 1),
                             1) void hopper_large_kernel(const __grid_constant__ hopper_job job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  constexpr int producer_warp = 4 * Consumers * Warpgroups;
  int warp = op_uniform(threadIdx.x / 32), rank = blockIdx.y, pair_size = gridDim.y,
      k_tiles = job.work.k_tiles;
  uint32_t tiles = job.tiling.down * job.tiling.across * job.work.batches;
  auto tile_at = [&](uint32_t index) {
    return hopper_tile(job, Columns, job.backwards ? tiles - 1 - index : index, rank);
  };
  hopper_pipeline pipeline(job.tiling, shared);
  if (warp == producer_warp && op_elect()) {
    op_tma_prefetch_map(job.b);
    op_tma_prefetch_map(job.a);
  }
  if (warp == 0 && op_elect()) {
    for (int i = 0; i < producer_warp; i++) op_barrier_init(pipeline.spare(i), 1);
    pipeline.create(4 * Warpgroups * pair_size);
  }
  __syncthreads();
  if (pair_size > 1) {
    op_cluster_arrive();
    op_cluster_wait();
  }

  if (warp >= producer_warp) {
    asm volatile(
        "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Consumers * Warpgroups == 2 ? 40 : 32));
    if (warp == producer_warp && op_elect()) {
      for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        hopper_tile tile = tile_at(index);
        hopper_producer<__half, Columns, 1, true, true> producer(job, tile, 0, rank);
        producer.load(pipeline,
                      index == blockIdx.x ? producer.prologue(pipeline, tile, 0, k_tiles,
                                                              job.tiling.prologue_k_tiles)
                                          : 0,
                      k_tiles);
      }
      // The other block's warps must not find this block gone when they free its stages.
      for (int i = 0; pair_size > 1 && i < pipeline.stages; i++, pipeline.advance()) {
        op_barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
      }
    } else if (warp == producer_warp + 1 && op_elect()) {
      op_tma_prefetch_map(job.output);
      if (job.work.residual) op_tma_prefetch_map(job.residual);
    }
    __syncwarp();
    op_await_inputs();
  } else {
    asm volatile(
        "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Consumers * Warpgroups == 2 ? 232 : 160));
    int turn = warp / 4 / Warpgroups, warpgroup = warp / 4 % Warpgroups,
        first_row = warpgroup * MBlocks * 64;
    hopper_consumer<__half, MBlocks, Columns> consumer;
    uint32_t to_partner = op_uniform(
        pair_size > 1 ? op_cluster_address(pipeline.shared, rank ^ 1) - pipeline.shared : 0);
    int residual_k_tile = job.work.residual ? k_tiles / 3 : -1;
    int yield_k_tile =
        job.tiling.staggered && warpgroup > 0 ? k_tiles - 1 - HOPPER_STAGGER_K_TILES : -1;
    int hand_over_k_tile = job.tiling.staggered && warpgroup < Warpgroups - 1 ? k_tiles - 1 : -1;
    epilogue_warp<MBlocks, Columns> epilogue(job, pipeline, warp);
    op_await_inputs();
    for (uint32_t index = blockIdx.x + turn * gridDim.x; index < tiles;
         index += Consumers * gridDim.x) {
      epilogue.load_bias(tile_at(index), first_row + warp % 4 * 16);
      // Or the last tile's accumulators would keep their registers all the while that they are
      // stored.
      if (HOPPER_CROWDED(MBlocks, Columns)) consumer = {};
      if (Consumers > 1 && index != blockIdx.x) {
        pipeline.skip(k_tiles);
        op_named_wait(1 + turn, 256 * Warpgroups);
      }
      consumer.multiply(pipeline, k_tiles, first_row, Warpgroups * MBlocks * 64, to_partner,
                        [&](int k_tile) {
                          if (k_tile == residual_k_tile) epilogue.load_residual(0);
                          if (Warpgroups > 1 && k_tile == yield_k_tile)
                            op_named_wait(warpgroup, 256);
                          if (Warpgroups > 1 && k_tile == hand_over_k_tile)
                            op_named_arrive(warpgroup + 1, 256);
                          if (Consumers > 1 && k_tile == k_tiles - 1 && index + gridDim.x < tiles)
                            op_named_arrive(2 - turn, 256 * Warpgroups);
                        });
      epilogue.store(consumer.accumulators);
    }
    if (op_elect()) op_tma_store_wait();
  }
#endif
}

pipit_status hopper_launch_large(const hopper_job *job, const op_context *context) {
#define KERNEL(math, ...) hopper_large_kernel<__VA_ARGS__>,
  static void (*const kernels[])(hopper_job) = {HOPPER_LARGE_SHAPES(KERNEL)};
  const hopper_tiling &tiling = job->tiling;
  const hopper_shape &shape = hopper_shapes[tiling.shape];
  int pair_size = tiling.paired ? 2 : 1;
  op_grid grid = {dim3(tiling.blocks / pair_size, pair_size),
                  128u * (shape.consumers * shape.warpgroups + 1),
                  static_cast<size_t>(tiling.shared_bytes), dim3(1, pair_size)};
  return op_launch(context, kernels[tiling.shape - (hopper_shape_count - OP_COUNT(kernels))], grid,
                   *job);
}
