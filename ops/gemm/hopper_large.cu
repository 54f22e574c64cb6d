// The Hopper kernel for the highest throughput: one block a multiprocessor, which takes large tiles
// one after another while its loader runs ahead.
#include "ops/gemm/hopper_finish.cuh"
#include "ops/gemm/hopper_loop.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace {

// Each warp finishes its own rows in pieces of 16 x 64. A piece leaves by TMA from a slot in shared
// memory, where its residual has arrived by then.
template <int Bands, int Columns>
struct finisher {
  static constexpr int across = Columns / 64, pieces = Bands * across;
  static constexpr int slot_count = HOPPER_SLOTS(Bands, Columns);

  const hopper_job &job;
  uint32_t slots, arrived;
  uint32_t fetches = 0;
  bool biased;
  int3 corner;
  float2 biases[across];  // lane i has columns 2i and 2i + 1 of each piece

  __device__ finisher(const hopper_job &job, const hopper_ring &ring, int warp)
      : job(job),
        slots(ring.shared + job.tiling.epilogue_offset + warp * slot_count * HOPPER_SLOT_BYTES),
        arrived(ring.spare(warp)),
        biased(job.result.bias.type != PIPIT_NO_TYPE) {}

  __device__ int3 place(int piece) const {
    return {corner.x + piece % across * 64, corner.y + piece / across * 64, corner.z};
  }

  __device__ uint32_t slot(int piece) const {
    return slots + piece % slot_count * HOPPER_SLOT_BYTES;
  }

  // The main loop hides these loads.
  __device__ __forceinline__ void fetch(const hopper_tile &tile, int first_row) {
    corner = {tile.column, tile.row + first_row, tile.batch};
#pragma unroll
    for (int i = 0; i < across; i++) {
      int pair = tile.column / 2 + 32 * i + threadIdx.x % 32;
      bool exists = biased && 2 * pair < job.work.n;
      biases[i] = exists ? static_cast<const float2 *>(job.result.bias.data)[pair] : float2{};
    }
  }

  // Not too early, since the last tile's pieces have to leave first.
  __device__ __forceinline__ void fetch_residual(int first) const {
    if (op_elect()) {
      op_tma_store_wait();
      op_barrier_expect(arrived, slot_count * HOPPER_SLOT_BYTES);
#pragma unroll
      for (int i = 0; i < slot_count; i++) {
        op_tma_load(slot(i), job.residual, place(first + i), arrived);
      }
    }
    __syncwarp();
  }

  // Waits until the slots are free, or hold the residual, if `piece` is the first to need them.
  __device__ __forceinline__ void claim_slots(int piece) {
    if (piece % slot_count != 0) return;
    if (job.work.residual && piece > 0) fetch_residual(piece);
    if (job.work.residual) op_barrier_wait(arrived, fetches++ % 2);
    if (op_elect()) op_tma_store_wait();
    __syncwarp();
  }

  // Registers cannot be indexed, so each piece has its own copy of this part alone.
  template <int Piece = 0>
  __device__ __forceinline__ void add_bias(const float (&sums)[Bands][Columns / 2], int piece,
                                           float (&values)[32]) const {
    if (Piece == pieces - 1 || piece == Piece) {
      const float *from = sums[Piece / across] + Piece % across * 32;
      if (!biased) {
        for (int i = 0; i < 32; i++) values[i] = from[i];
        return;
      }
#pragma unroll
      for (int j = 0; j < 8; j++) {
        float2 bias = biases[Piece % across];
        int lane = 4 * j + threadIdx.x % 4;
        bias = {__shfl_sync(~0u, bias.x, lane), __shfl_sync(~0u, bias.y, lane)};
        for (int i = 4 * j; i < 4 * j + 4; i++) values[i] = from[i] + (i % 2 ? bias.y : bias.x);
      }
    } else if constexpr (Piece < pieces - 1) {
      add_bias<Piece + 1>(sums, piece, values);
    }
  }

  // This lane's address for the `i`th 16 x 16 square of a piece.
  __device__ uint32_t square(int piece, int i) const {
    int lane = threadIdx.x % 32;
    return op_swizzled(slot(piece), lane % 16, 2 * i + lane / 16);
  }

  // TMA drops what lies outside the output.
  __device__ __forceinline__ void send(int piece, const uint32_t (&pairs)[16]) const {
    for (int i = 0; i < 4; i++) op_fragments_store(square(piece, i), &pairs[4 * i]);
    op_fence_async();
    __syncwarp();
    if (op_elect()) op_tma_store(job.output, place(piece), slot(piece));
  }

  template <bool OnlyClips>
  __device__ __forceinline__ void store_piece(const float (&sums)[Bands][Columns / 2], int piece) {
    if (slot_count < pieces && piece > 0) claim_slots(piece);
    int3 at = place(piece);
    if (at.x >= job.work.n || at.y >= job.work.m) return;
    float values[32];
    uint32_t pairs[16];
    add_bias(sums, piece, values);
    if (job.work.residual) {
      for (int i = 0; i < 4; i++) op_fragments_load(&pairs[4 * i], square(piece, i));
      for (int i = 0; i < 16; i++) hopper_add_pair(&values[2 * i], pairs[i]);
    }
    const op_epilogue &epilogue = job.result.epilogue;
    if (!OnlyClips) hopper_activate(epilogue, values);
    op_round_pairs(values, pairs);
    if (OnlyClips && epilogue.activation) {
      op_pair_bounds bounds(epilogue.alpha, epilogue.beta);
      for (uint32_t &pair : pairs) bounds.clip(pair);
    }
    send(piece, pairs);
  }

  __device__ __forceinline__ void store(const float (&sums)[Bands][Columns / 2]) {
    claim_slots(0);
    if (!biased && !job.work.residual && !job.result.epilogue.activation) {
      // With no branches between them, the pieces overlap.
#pragma unroll
      for (int piece = 0; piece < pieces; piece++) {
        uint32_t pairs[16];
        op_round_pairs(sums[piece / across] + piece % across * 32, pairs);
        if (piece > 0) claim_slots(piece);
        send(piece, pairs);
      }
    } else if (HOPPER_CROWDED(Bands, Columns) || !job.work.activates) {
#pragma unroll
      for (int piece = 0; piece < pieces; piece++) store_piece<true>(sums, piece);
    } else {
      // The other activations are too long to have a copy for each piece.
#pragma unroll 1
      for (int piece = 0; piece < pieces; piece++) store_piece<false>(sums, piece);
    }
  }
};

}  // namespace
#endif

// blockIdx.y is the block's place in its pair. The last warpgroup loads.
template <int Teams, int Groups, int Bands, int Columns>
__global__ __launch_bounds__(128 * (Teams * Groups + 1),
                             1) void hopper_large_kernel(const __grid_constant__ hopper_job job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  constexpr int loading_warp = 4 * Teams * Groups;
  int warp = op_uniform(threadIdx.x / 32), rank = blockIdx.y, pair_size = gridDim.y,
      steps = job.work.steps;
  uint32_t tiles = job.tiling.down * job.tiling.across * job.work.batches;
  hopper_ring ring(job.tiling, shared);
  if (warp == loading_warp && op_elect()) {
    op_tma_prefetch_map(job.b);
    op_tma_prefetch_map(job.a);
  }
  if (warp == 0 && op_elect()) {
    for (int i = 0; i < loading_warp; i++) op_barrier_init(ring.spare(i), 1);
    ring.create(4 * Groups * pair_size);
  }
  __syncthreads();
  if (pair_size > 1) {
    op_cluster_arrive();
    op_cluster_wait();
  }

  if (warp >= loading_warp) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Teams * Groups == 2 ? 40 : 32));
    if (warp == loading_warp && op_elect()) {
      for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        hopper_tile tile(job, Columns, index, rank);
        hopper_loader<__half, Columns, 1, true> loader(job, tile, 0, rank);
        loader.load(
            ring,
            index == blockIdx.x ? loader.start(ring, tile, 0, steps, job.tiling.early_steps) : 0,
            steps);
      }
      // The other block's warps must not find this block gone when they free its stages.
      for (int i = 0; pair_size > 1 && i < ring.stages; i++, ring.advance()) {
        op_barrier_wait(ring.empty(), ring.lap ^ 1);
      }
    } else if (warp == loading_warp + 1 && op_elect()) {
      op_tma_prefetch_map(job.output);
      if (job.work.residual) op_tma_prefetch_map(job.residual);
    }
    __syncwarp();
    op_await_inputs();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Teams * Groups == 2 ? 232 : 160));
    int team = warp / 4 / Groups, group = warp / 4 % Groups, first_row = group * Bands * 64;
    hopper_multiplier<__half, Bands, Columns> product;
    uint32_t to_partner =
        op_uniform(pair_size > 1 ? op_cluster_address(ring.shared, rank ^ 1) - ring.shared : 0);
    int residual_step = job.work.residual ? steps / 3 : -1;
    int yield_step = job.tiling.staggered && group > 0 ? steps - 1 - HOPPER_STAGGER_STEPS : -1;
    int hand_over_step = job.tiling.staggered && group < Groups - 1 ? steps - 1 : -1;
    finisher<Bands, Columns> finish(job, ring, warp);
    op_await_inputs();
    for (uint32_t index = blockIdx.x + team * gridDim.x; index < tiles;
         index += Teams * gridDim.x) {
      finish.fetch({job, Columns, index, rank}, first_row + warp % 4 * 16);
      // Or the last tile's sums would keep their registers all the while that they are stored.
      if (HOPPER_CROWDED(Bands, Columns)) product = {};
      if (Teams > 1 && index != blockIdx.x) {
        ring.skip(steps);
        op_named_wait(1 + team, 256 * Groups);
      }
      product.multiply(ring, steps, first_row, Groups * Bands * 64, to_partner, [&](int step) {
        if (step == residual_step) finish.fetch_residual(0);
        if (Groups > 1 && step == yield_step) op_named_wait(group, 256);
        if (Groups > 1 && step == hand_over_step) op_named_arrive(group + 1, 256);
        if (Teams > 1 && step == steps - 1 && index + gridDim.x < tiles)
          op_named_arrive(2 - team, 256 * Groups);
      });
      finish.store(product.sums);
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
                  128u * (shape.teams * shape.groups + 1), static_cast<size_t>(tiling.shared_bytes),
                  dim3(1, pair_size)};
  return op_launch(context, kernels[tiling.shape - (hopper_shape_count - OP_COUNT(kernels))], grid,
                   *job);
}
