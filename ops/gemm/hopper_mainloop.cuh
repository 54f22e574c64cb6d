// The main loop of the Hopper kernels. A producer has TMA fill a pipeline of stages in shared
// memory, each with one K tile of `a` and `b`, and consumer warpgroups multiply them with wgmma.
// Every stage has a "full" barrier, at which consumers wait, and an "empty" one, at which the
// producer does.
#ifndef OPS_GEMM_HOPPER_MAINLOOP_CUH
#define OPS_GEMM_HOPPER_MAINLOOP_CUH

#include "ops/cuda/hopper.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/gemm/hopper.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct hopper_pipeline {
  uint32_t shared;  // the block's memory
  int stages, stage_bytes;
  int stage = 0;
  uint32_t phase = 0;  // flips on each pass through the stages

  __device__ hopper_pipeline(const hopper_tiling &tiling, const void *memory)
      : shared(op_uniform(op_shared_address(memory))),
        stages(tiling.stages),
        stage_bytes(tiling.stage_bytes) {}

  __device__ uint32_t data() const { return shared + HOPPER_BARRIER_BYTES + stage * stage_bytes; }
  __device__ uint32_t full() const { return shared + 8 * stage; }
  __device__ uint32_t empty() const { return full() + 8 * HOPPER_MAX_STAGES; }
  // More barriers, for a kernel to set up before create().
  __device__ uint32_t spare(int index) const {
    return shared + 8 * (2 * HOPPER_MAX_STAGES + index);
  }

  __device__ void create(int consumer_warps) const {
    for (int i = 0; i < stages; i++) {
      op_barrier_init(full() + 8 * i, 1);
      op_barrier_init(empty() + 8 * i, consumer_warps);
    }
    op_barrier_publish();
  }

  __device__ void advance(int k_tiles = 1) {
    stage += k_tiles;
    if (stage < stages) return;
    stage -= stages;
    phase ^= 1;
  }

  __device__ void skip(int k_tiles) {
    phase ^= (stage + k_tiles) / stages % 2;
    stage = (stage + k_tiles) % stages;
  }
};

struct hopper_tile {
  int row, column, batch;
  int above;  // tiles

  // `rank` is the block's place in its pair.
  __device__ hopper_tile(const hopper_job &job, int columns, uint32_t index, int rank) {
    gemm_place place = gemm_strips_place(&job.strips, index);
    above = place.row;
    row = (job.tiling.paired ? 2 * above + rank : above) * job.tiling.rows;
    column = place.column * columns;
    batch = place.batch;
  }
};

// Requests the K tiles of one tile. Each of `Warps` warps has its own stages, and one thread at
// work.
template <typename T, int Columns, int Warps, bool Pairs, bool Volumes>
struct hopper_producer {
  static constexpr int tile_k = HOPPER_ROW_BYTES / sizeof(T);
  static constexpr int prefetched_k_tiles = 32;
  const hopper_job &job;
  int warp;
  bool paired;
  int b_offset;  // in a stage
  int3 a, b;     // where K tile 0 lies; for windows, `a` is x, y and the plane

  __device__ hopper_producer(const hopper_job &job, const hopper_tile &tile, int warp, int rank)
      : job(job), warp(warp), paired(Pairs && job.tiling.paired) {
    int column = paired ? rank * Columns / 2 : 0;
    b_offset = (job.tiling.rows + column) * HOPPER_ROW_BYTES;
    a = {0, tile.row, job.batched_a ? tile.batch : 0};
    b = {0, tile.column + column, job.batched_b ? tile.batch : 0};
    if (!job.work.windows) return;
    const hopper_windows &windows = job.windows;
    uint32_t pixel = a.y;
    a.x = op_divisor_take(&windows.output[0], &pixel) * windows.stride[0] - windows.pad[0];
    a.y = op_divisor_take(&windows.output[1], &pixel) * windows.stride[1] - windows.pad[1];
    a.z = pixel;
  }

  __device__ int3 b_at(uint32_t k_tile) const {
    int first = op_divisor_take(&job.tap_k_tiles, &k_tile) * tile_k;
    return {first, b.y, b.z + static_cast<int>(k_tile)};
  }

  __device__ void load_b(const hopper_pipeline &pipeline, int k_tile) const {
    op_barrier_expect(pipeline.full(), pipeline.stage_bytes);
    op_tma_load(pipeline.data() + b_offset, job.b, b_at(k_tile), pipeline.full(), paired);
  }

  __device__ void load_a(const hopper_pipeline &pipeline, uint32_t k_tile) const {
    uint32_t to = pipeline.data();
    if (!job.work.windows) {
      return op_tma_load(to, job.a, {static_cast<int>(k_tile) * tile_k, a.y, a.z}, pipeline.full());
    }
    int channel = op_divisor_take(&job.tap_k_tiles, &k_tile) * tile_k;
    int tap_x = op_divisor_take(&job.windows.kernel_width, &k_tile) * job.windows.dilation[0];
    if (!Volumes || __builtin_expect(!job.work.volume, 1)) {
      return op_tma_load_pixels(to, job.a, {channel, a.x, a.y, a.z}, tap_x,
                                k_tile * job.windows.dilation[1], pipeline.full());
    }
    const hopper_planes &planes = job.planes;
    uint32_t image = a.z;
    int tap_y = op_divisor_take(&planes.kernel_height, &k_tile) * job.windows.dilation[1];
    int z = op_divisor_take(&planes.output, &image) * planes.stride - planes.pad;
    op_tma_load_voxels(to, job.a, {channel, a.x, a.y, z}, image, tap_x, tap_y,
                       k_tile * planes.dilation, pipeline.full());
  }

  // Moves to this warp's next stage, and returns the K tile that belongs there.
  __device__ int next(hopper_pipeline &pipeline, int k_tile) const {
    k_tile += Warps;
    pipeline.stage += Warps;
    if (pipeline.stage < pipeline.stages) return k_tile;
    k_tile += pipeline.stages - pipeline.stage + warp;
    pipeline.stage = warp;
    pipeline.phase ^= 1;
    return k_tile;
  }

  // Requests the first `prologue_k_tiles` of [begin, end) in a new pipeline, and returns the next K
  // tile. Constant weights arrive while the kernel before this one still runs. If they fill the
  // pipeline, more go to L2, a share from each of the tiles that need them.
  __device__ int prologue(hopper_pipeline &pipeline, const hopper_tile &tile, int begin, int end,
                          int prologue_k_tiles) const {
    int last = min(end, begin + prologue_k_tiles), k_tile = begin + warp;
    int prefetch_end =
        prologue_k_tiles < pipeline.stages ? 0 : min(end, begin + prefetched_k_tiles);
    op_tma_prefetch_map(job.a);
    if (!job.constant_b) op_await_inputs();
    pipeline.stage = warp;
    hopper_pipeline early = pipeline;
#pragma unroll 1
    for (int i = k_tile; i < last; i += Warps, early.stage += Warps) load_b(early, i);
#pragma unroll 1
    for (int i = last + tile.above * Warps + warp; i < prefetch_end; i += job.tiling.down * Warps) {
      op_tma_prefetch(job.b, b_at(i));
    }
    op_await_inputs();
#pragma unroll 1
    for (; k_tile < last; k_tile = next(pipeline, k_tile)) load_a(pipeline, k_tile);
    return k_tile;
  }

  __device__ void load(hopper_pipeline &pipeline, int begin, int end) const {
#pragma unroll 1
    for (int k_tile = begin; k_tile < end; k_tile = next(pipeline, k_tile)) {
      op_barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
      load_b(pipeline, k_tile);
      load_a(pipeline, k_tile);
    }
  }
};

// A warpgroup's part of a tile: `MBlocks` times 64 rows, and one in every `Stride` K tiles.
template <typename T, int MBlocks, int Columns, int Stride = 1>
struct hopper_consumer {
  float accumulators[MBlocks][Columns / 2];

  // `to_partner` leads to the other block of a pair, or is 0. Calls `issued` with each K tile, once
  // the tensor cores have been given it.
  template <typename Issued>
  __device__ __forceinline__ void multiply(hopper_pipeline &pipeline, int k_tiles, int first_row,
                                           int rows, uint32_t to_partner, Issued issued) {
    auto free_stage = [&](uint32_t empty) {
      if (!op_elect()) return;
      op_barrier_arrive(empty);
      if (to_partner) op_barrier_arrive(empty + to_partner);
    };
    uint32_t in_use = 0, first = op_wgmma_place(pipeline.shared + HOPPER_BARRIER_BYTES);
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; k_tile += Stride) {
      uint32_t stage = first + pipeline.stage * (pipeline.stage_bytes / 16u);
      uint32_t a = stage + first_row * (HOPPER_ROW_BYTES / 16),
               b = stage + rows * (HOPPER_ROW_BYTES / 16);
      op_barrier_wait(pipeline.full(), pipeline.phase);
      op_wgmma_begin();
#pragma unroll
      for (int k_step = 0; k_step < HOPPER_ROW_BYTES / 16; k_step += 2) {
#pragma unroll
        for (int m_block = 0; m_block < MBlocks; m_block++) {
          op_wgmma(T{}, accumulators[m_block], a + m_block * 64 * HOPPER_ROW_BYTES / 16 + k_step,
                   b + k_step, k_tile > 0 || k_step > 0);
        }
      }
      op_wgmma_commit();
      uint32_t before = in_use;
      in_use = pipeline.empty();
      pipeline.advance(Stride);
      op_wgmma_wait<1>();
      if (k_tile > 0) free_stage(before);
      issued(k_tile);
    }
    op_wgmma_wait<0>();
    free_stage(in_use);
#pragma unroll
    for (auto &m_block : accumulators) op_wgmma_settle(m_block);
  }
};

// The same for float32, at full accuracy. Each factor is a high part, which is all that TF32 sees
// of it, plus a low part, and the product of the two low parts is too small to matter.
template <int Warpgroups, int Columns>
struct hopper_fp32_consumer {
  static constexpr int threads = 128 * Warpgroups, b_bytes = Columns * HOPPER_ROW_BYTES;
  float accumulators[1][Columns / 2] = {};

  // The addition rounds what TF32 would cut off.
  static __device__ uint32_t low_part(uint32_t bits) {
    return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & ~0x1fff)) + 0x1000;
  }

  __device__ __forceinline__ void multiply(hopper_pipeline &pipeline, int k_tiles,
                                           const hopper_tiling &tiling, char *shared) {
    int lane = threadIdx.x % 32, row = min(threadIdx.x / 32 * 16 + lane % 16, tiling.rows - 1);
    int b_offset = tiling.rows * HOPPER_ROW_BYTES;
    auto lows_offset = [&](int k_tile) {
      return tiling.epilogue_offset - (1 + k_tile % 2) * b_bytes;
    };
    uint32_t next[16], highs[16], lows[16];
    auto prepare = [&](int k_tile) {
      auto *from =
          reinterpret_cast<const uint4 *>(shared + (pipeline.data() - pipeline.shared) + b_offset);
      auto *to = reinterpret_cast<uint4 *>(shared + lows_offset(k_tile));
      uint4 parts[b_bytes / 16 / threads];
      op_barrier_wait(pipeline.full(), pipeline.phase);
      for (int i = 0; i < OP_COUNT(parts); i++) parts[i] = from[threadIdx.x + i * threads];
      for (int i = 0; i < 4; i++)
        op_load_matrices(&next[4 * i], op_swizzled(pipeline.data(), row, 2 * i + lane / 16));
      for (int i = 0; i < OP_COUNT(parts); i++) {
        uint4 b = parts[i];
        to[threadIdx.x + i * threads] = {low_part(b.x), low_part(b.y), low_part(b.z),
                                         low_part(b.w)};
      }
      op_fence_async();
    };
    // Tensor cores round towards zero, so the large terms are added up outside them.
    float high_terms[Columns / 2], cross_terms[Columns / 2];
    prepare(0);
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; k_tile++) {
      uint32_t b = op_wgmma_place(pipeline.data() + b_offset);
      uint32_t b_lows = op_wgmma_place(pipeline.shared + lows_offset(k_tile));
      for (int i = 0; i < 16; i++) {
        highs[i] = next[i] & ~0x1fff;
        lows[i] = low_part(next[i]);
        asm volatile("" : "+r"(highs[i]), "+r"(lows[i]));
      }
      op_named_wait(1, threads);
      op_wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; i++) op_wgmma(high_terms, &highs[4 * i], b + 2 * i, i > 0);
      op_wgmma_commit();
#pragma unroll
      for (int i = 0; i < 4; i++) {
        op_wgmma(cross_terms, &lows[4 * i], b + 2 * i, k_tile > 0 || i > 0);
        op_wgmma(cross_terms, &highs[4 * i], b_lows + 2 * i, true);
      }
      op_wgmma_commit();
      uint32_t in_use = pipeline.empty();
      pipeline.advance();
      if (k_tile + 1 < k_tiles) prepare(k_tile + 1);
      op_wgmma_wait<1>();
      op_wgmma_settle(high_terms);
      for (int i = 0; i < Columns / 2; i++) accumulators[0][i] += high_terms[i];
      op_wgmma_settle(accumulators[0]);
      op_wgmma_wait<0>();
      if (op_elect()) op_barrier_arrive(in_use);
    }
    op_wgmma_settle(cross_terms);
    // An infinite factor makes its cross terms NaN.
    for (int i = 0; i < Columns / 2; i++)
      accumulators[0][i] += isfinite(accumulators[0][i]) ? cross_terms[i] : 0;
  }
};

#endif  // __CUDA_ARCH_FEAT_SM90_ALL
#endif  // OPS_GEMM_HOPPER_MAINLOOP_CUH
