// The main loop of the Hopper kernels. One thread has TMA fill a ring of stages, each with a step
// of `a` and `b`, and warpgroups multiply them. Every stage has a "full" and an "empty" barrier.
#ifndef OPS_GEMM_HOPPER_LOOP_CUH
#define OPS_GEMM_HOPPER_LOOP_CUH

#include "ops/cuda/hopper.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/gemm/hopper.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct hopper_ring {
  uint32_t shared;  // the block's memory
  int stages, stage_bytes;
  int stage = 0;
  uint32_t lap = 0;  // its parity

  __device__ hopper_ring(const hopper_tiling &tiling, const void *memory)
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

  __device__ void create(int readers) const {
    for (int i = 0; i < stages; i++) {
      op_barrier_init(full() + 8 * i, 1);
      op_barrier_init(empty() + 8 * i, readers);
    }
    op_barrier_publish();
  }

  __device__ void advance(int steps = 1) {
    stage += steps;
    if (stage < stages) return;
    stage -= stages;
    lap ^= 1;
  }

  __device__ void skip(int steps) {
    lap ^= (stage + steps) / stages % 2;
    stage = (stage + steps) % stages;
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

// Requests the steps of one tile. Each of `Warps` warps has its own stages, and one thread at work.
template <typename T, int Columns, int Warps, bool Pairs>
struct hopper_loader {
  static constexpr int depth = HOPPER_ROW_BYTES / sizeof(T);
  static constexpr int warm_steps = 32;
  const hopper_job &job;
  int warp;
  bool paired;
  int b_offset;  // in a stage
  int3 a, b;     // where step 0 lies; for windows, `a` is x, y and the image

  __device__ hopper_loader(const hopper_job &job, const hopper_tile &tile, int warp, int rank)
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

  __device__ int3 b_at(uint32_t step) const {
    int first = op_divisor_take(&job.tap_steps, &step) * depth;
    return {first, b.y, b.z + static_cast<int>(step)};
  }

  __device__ void load_b(const hopper_ring &ring, int step) const {
    op_barrier_expect(ring.full(), ring.stage_bytes);
    op_tma_load(ring.data() + b_offset, job.b, b_at(step), ring.full(), paired);
  }

  __device__ void load_a(const hopper_ring &ring, uint32_t step) const {
    uint32_t to = ring.data();
    if (!job.work.windows) {
      return op_tma_load(to, job.a, {static_cast<int>(step) * depth, a.y, a.z}, ring.full());
    }
    int channel = op_divisor_take(&job.tap_steps, &step) * depth;
    int tap_x = op_divisor_take(&job.windows.kernel_width, &step) * job.windows.dilation[0];
    op_tma_load_pixels(to, job.a, {channel, a.x, a.y, a.z}, tap_x, step * job.windows.dilation[1],
                       ring.full());
  }

  // Moves to this warp's next stage, and returns the step that belongs there.
  __device__ int next(hopper_ring &ring, int step) const {
    step += Warps;
    ring.stage += Warps;
    if (ring.stage < ring.stages) return step;
    step += ring.stages - ring.stage + warp;
    ring.stage = warp;
    ring.lap ^= 1;
    return step;
  }

  // Requests the first `early_steps` of [begin, end) in a new ring, and returns the next step.
  // Constant weights arrive while the kernel before this one still runs. If they fill the ring,
  // more go to L2, a share from each of the tiles that need them.
  __device__ int start(hopper_ring &ring, const hopper_tile &tile, int begin, int end,
                       int early_steps) const {
    int last = min(end, begin + early_steps), step = begin + warp;
    int warm_end = early_steps < ring.stages ? 0 : min(end, begin + warm_steps);
    op_tma_prefetch_map(job.a);
    if (!job.constant_b) op_await_inputs();
    ring.stage = warp;
    hopper_ring early = ring;
#pragma unroll 1
    for (int i = step; i < last; i += Warps, early.stage += Warps) load_b(early, i);
#pragma unroll 1
    for (int i = last + tile.above * Warps + warp; i < warm_end; i += job.tiling.down * Warps) {
      op_tma_prefetch(job.b, b_at(i));
    }
    op_await_inputs();
#pragma unroll 1
    for (; step < last; step = next(ring, step)) load_a(ring, step);
    return step;
  }

  __device__ void load(hopper_ring &ring, int begin, int end) const {
#pragma unroll 1
    for (int step = begin; step < end; step = next(ring, step)) {
      op_barrier_wait(ring.empty(), ring.lap ^ 1);
      load_b(ring, step);
      load_a(ring, step);
    }
  }
};

// A warpgroup's part of a tile: `Bands` times 64 rows, and one in every `Stride` steps.
template <typename T, int Bands, int Columns, int Stride = 1>
struct hopper_multiplier {
  float sums[Bands][Columns / 2];

  // `to_partner` leads to the other block of a pair, or is 0. Calls `issued` with each step, once
  // the tensor cores have been given it.
  template <typename Issued>
  __device__ __forceinline__ void multiply(hopper_ring &ring, int steps, int first_row, int rows,
                                           uint32_t to_partner, Issued issued) {
    auto free_stage = [&](uint32_t empty) {
      if (!op_elect()) return;
      op_barrier_arrive(empty);
      if (to_partner) op_barrier_arrive(empty + to_partner);
    };
    uint32_t in_use = 0, first = op_wgmma_place(ring.shared + HOPPER_BARRIER_BYTES);
#pragma unroll 1
    for (int step = 0; step < steps; step += Stride) {
      uint32_t stage = first + ring.stage * (ring.stage_bytes / 16u);
      uint32_t a = stage + first_row * (HOPPER_ROW_BYTES / 16),
               b = stage + rows * (HOPPER_ROW_BYTES / 16);
      op_barrier_wait(ring.full(), ring.lap);
      op_wgmma_begin();
#pragma unroll
      for (int slice = 0; slice < HOPPER_ROW_BYTES / 16; slice += 2) {
#pragma unroll
        for (int band = 0; band < Bands; band++) {
          op_wgmma(T{}, sums[band], a + band * 64 * HOPPER_ROW_BYTES / 16 + slice, b + slice,
                   step > 0 || slice > 0);
        }
      }
      op_wgmma_commit();
      uint32_t before = in_use;
      in_use = ring.empty();
      ring.advance(Stride);
      op_wgmma_wait<1>();
      if (step > 0) free_stage(before);
      issued(step);
    }
    op_wgmma_wait<0>();
    free_stage(in_use);
#pragma unroll
    for (auto &band : sums) op_wgmma_settle(band);
  }
};

// The same for float32, at full accuracy. Each factor is a high part, which is all that TF32 sees
// of it, plus a low part, and the product of the two low parts is too small to matter.
template <int Groups, int Columns>
struct hopper_float_multiplier {
  static constexpr int threads = 128 * Groups, b_bytes = Columns * HOPPER_ROW_BYTES;
  float sums[1][Columns / 2] = {};

  // The addition rounds what TF32 would cut off.
  static __device__ uint32_t low_part(uint32_t bits) {
    return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & ~0x1fff)) + 0x1000;
  }

  __device__ __forceinline__ void multiply(hopper_ring &ring, int steps,
                                           const hopper_tiling &tiling, char *shared) {
    int lane = threadIdx.x % 32, row = min(threadIdx.x / 32 * 16 + lane % 16, tiling.rows - 1);
    int b_offset = tiling.rows * HOPPER_ROW_BYTES;
    auto lows_offset = [&](int step) { return tiling.epilogue_offset - (1 + step % 2) * b_bytes; };
    uint32_t next[16], highs[16], lows[16];
    auto prepare = [&](int step) {
      auto *from = reinterpret_cast<const uint4 *>(shared + (ring.data() - ring.shared) + b_offset);
      auto *to = reinterpret_cast<uint4 *>(shared + lows_offset(step));
      uint4 parts[b_bytes / 16 / threads];
      op_barrier_wait(ring.full(), ring.lap);
      for (int i = 0; i < OP_COUNT(parts); i++) parts[i] = from[threadIdx.x + i * threads];
      for (int i = 0; i < 4; i++)
        op_fragments_load(&next[4 * i], op_swizzled(ring.data(), row, 2 * i + lane / 16));
      for (int i = 0; i < OP_COUNT(parts); i++) {
        uint4 b = parts[i];
        to[threadIdx.x + i * threads] = {low_part(b.x), low_part(b.y), low_part(b.z),
                                         low_part(b.w)};
      }
      op_fence_async();
    };
    // Tensor cores round their sums towards zero, so the large ones leave them after every step.
    float step_sums[Columns / 2], cross_sums[Columns / 2];
    prepare(0);
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
      uint32_t b = op_wgmma_place(ring.data() + b_offset);
      uint32_t b_lows = op_wgmma_place(ring.shared + lows_offset(step));
      for (int i = 0; i < 16; i++) {
        highs[i] = next[i] & ~0x1fff;
        lows[i] = low_part(next[i]);
        asm volatile("" : "+r"(highs[i]), "+r"(lows[i]));
      }
      op_named_wait(1, threads);
      op_wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; i++) op_wgmma(step_sums, &highs[4 * i], b + 2 * i, i > 0);
      op_wgmma_commit();
#pragma unroll
      for (int i = 0; i < 4; i++) {
        op_wgmma(cross_sums, &lows[4 * i], b + 2 * i, step > 0 || i > 0);
        op_wgmma(cross_sums, &highs[4 * i], b_lows + 2 * i, true);
      }
      op_wgmma_commit();
      uint32_t in_use = ring.empty();
      ring.advance();
      if (step + 1 < steps) prepare(step + 1);
      op_wgmma_wait<1>();
      op_wgmma_settle(step_sums);
      for (int i = 0; i < Columns / 2; i++) sums[0][i] += step_sums[i];
      op_wgmma_settle(sums[0]);
      op_wgmma_wait<0>();
      if (op_elect()) op_barrier_arrive(in_use);
    }
    op_wgmma_settle(cross_sums);
    // An infinite factor makes its cross terms NaN.
    for (int i = 0; i < Columns / 2; i++) sums[0][i] += isfinite(sums[0][i]) ? cross_sums[i] : 0;
  }
};

#endif  // __CUDA_ARCH_FEAT_SM90_ALL
#endif  // OPS_GEMM_HOPPER_LOOP_CUH
