// pipit.Linear for many rows, on tensor cores. The weights are unpacked in registers.
//
// A warp has two tiles of columns, for all the block's rows. The block's eight warps form groups,
// which split K. The warps of a group stand side by side and share their loads of x. The groups'
// sums meet in shared memory, where they are added in a fixed order.
#include "ops/linear/slabs.cuh"

namespace {

constexpr int WARPS = 8, THREADS = WARPS * 32, WARP_TILES = 2;
constexpr int WARP_COLUMNS = WARP_TILES * LINEAR_TILE;
constexpr int SUMS_PITCH = WARP_COLUMNS + 4;  // staggers the rows' banks
constexpr int FEWEST_ROWS = 16;

struct tiles_job : linear_job {
  int groups, group_warps;
  int row_blocks;
  int ahead;  // stages that load while one is multiplied: all the others, or none
};

template <linear_format Format, bool Halves, int Rows>
struct block_shape {
  using Slab = linear_slab<Format, Halves>;
  using T = linear_element<Halves>;
  static constexpr int STAGES = Slab::PACKED ? 3 : 2;
  static constexpr int X_BYTES = Rows * LINEAR_SLAB * sizeof(T);
  static constexpr int WEIGHT_BYTES = OP_ROUND_UP(WARPS * WARP_TILES * Slab::BYTES, 256);

  // A stage has each warp's weights, and then each group's x.
  static __host__ __device__ int stage_bytes(int groups) { return WEIGHT_BYTES + groups * X_BYTES; }
  static size_t shared_bytes(int groups, size_t stages) {
    return OP_MAX(stages * stage_bytes(groups), WARPS * Rows * SUMS_PITCH * sizeof(float));
  }
};

// Of a product's accumulators, number i is in column lane / 4 + 8 * (i / 2), for the row of x
// 2 * (lane % 4) + i % 2.
__device__ __forceinline__ void add_scaled(float (&sums)[4], const float (&block)[4],
                                           float2 scales) {
  for (int i = 0; i < 4; i++) sums[i] += block[i] * (i < 2 ? scales.x : scales.y);
}

// Adds two steps' products in fp16. `x` has the 32 elements of 8 rows, from op_load_matrices().
__device__ __forceinline__ void add_halves(float (&sums)[4], const uint32_t (&pairs)[2][4],
                                           const uint32_t *x, float2 scales) {
  float block[4] = {};
  op_mma(block, pairs[0], x[0], x[1]);
  op_mma(block, pairs[1], x[2], x[3]);
  add_scaled(sums, block, scales);
}

// `x` is where the lane reads first in the rows' stage.
template <typename Slab, int RowTiles>
__device__ __forceinline__ void multiply(const Slab (&slabs)[WARP_TILES], __half, uint32_t x,
                                         float (&sums)[RowTiles][WARP_TILES][4]) {
#pragma unroll
  for (int step = 0; step < SLAB_STEPS; step += 2) {
    uint32_t pairs[WARP_TILES][2][4];
    float2 scales[WARP_TILES];
    for (int tile = 0; tile < WARP_TILES; tile++) {
      slabs[tile].read(step, pairs[tile][0]);
      slabs[tile].read(step + 1, pairs[tile][1]);
      scales[tile] = slabs[tile].scales(step);
    }
#pragma unroll
    for (int i = 0; i < RowTiles; i++) {
      uint32_t elements[4];
      op_load_matrices(elements,
                       (x ^ 2 * step * PRODUCT_CHUNK) + linear_swizzled<__half>(8 * i, 0));
      for (int tile = 0; tile < WARP_TILES; tile++)
        add_halves(sums[i][tile], pairs[tile], elements, scales[tile]);
    }
  }
}

// TF32 ignores a float's last 13 bits.
__device__ __forceinline__ void mma_tf32(float (&d)[4], const float2 *a, float2 b) {
  auto bits = [](float value) { return __float_as_uint(value); };
  op_mma_tf32(d, {bits(a[0].x), bits(a[1].x), bits(a[0].y), bits(a[1].y)}, {bits(b.x), bits(b.y)});
}

__device__ __forceinline__ float2 tf32_remainders(float2 pair) {
  auto of = [](float x) { return x - __uint_as_float(__float_as_uint(x) & ~0x1fff); };
  return {of(pair.x), of(pair.y)};
}

// The weights are exact in TF32, so full accuracy takes two products: with x, and with the
// remainder that TF32 leaves of it. Float zero points leave a remainder of the weights too.
template <typename Slab, int RowTiles>
__device__ __forceinline__ void multiply(const Slab (&slabs)[WARP_TILES], float, uint32_t x,
                                         float (&sums)[RowTiles][WARP_TILES][4]) {
#pragma unroll
  for (int step = 0; step < SLAB_STEPS; step++) {
    float2 pairs[WARP_TILES][4];
    for (int tile = 0; tile < WARP_TILES; tile++) slabs[tile].read(step, pairs[tile]);
#pragma unroll
    for (int i = 0; i < RowTiles; i++) {
      float highs[WARP_TILES][4] = {}, lows[WARP_TILES][4] = {};
      for (int half = 0; half < 2; half++) {
        float2 high = op_read_shared<float2>((x ^ (4 * step + 2 * half) * PRODUCT_CHUNK) +
                                             linear_swizzled<float>(8 * i, 0));
        float2 low = tf32_remainders(high);
        for (int tile = 0; tile < WARP_TILES; tile++) {
          const float2 *weights = pairs[tile] + 2 * half;
          mma_tf32(highs[tile], weights, high);
          if (OP_MMA_SEES_FLOATS) continue;
          mma_tf32(lows[tile], weights, low);
          if (!slabs[tile].own.float_zeros) continue;
          const float2 remainders[] = {tf32_remainders(weights[0]), tf32_remainders(weights[1])};
          mma_tf32(lows[tile], remainders, high);
        }
      }
      for (int tile = 0; tile < WARP_TILES; tile++) {
        for (int k = 0; k < 4; k++) {
          if (isfinite(highs[tile][k])) highs[tile][k] += lows[tile][k];  // else that may be NaN
        }
        add_scaled(sums[i][tile], highs[tile], slabs[tile].scales(step));
      }
    }
  }
}

// `sums` is [warp][row][SUMS_PITCH]. A thread finishes one column of several rows.
template <int Rows>
__device__ __forceinline__ void finish(const tiles_job &job, const float *sums, int first_row,
                                       int first_tile) {
  constexpr int AT_ONCE = Rows / 8;
  const op_result &result = job.result;
  int gated = job.params.gated, outputs = job.group_warps * WARP_COLUMNS >> gated;
  int own = threadIdx.x & (outputs - 1), row_step = THREADS / outputs;
  int column = first_tile * (LINEAR_TILE >> gated) + own;
  if (column >= job.params.columns) return;
  if (gated) own += own / 8 * 8;
  sums += own / WARP_COLUMNS * Rows * SUMS_PITCH + own % WARP_COLUMNS;
  int end_row = min(job.rows, first_row + Rows);
#pragma unroll 1
  for (int row = first_row + threadIdx.x / outputs; row < end_row; row += AT_ONCE * row_step) {
    const op_rows rows = {row, column, row_step, end_row};
    auto add_up = [&](op_fragment<1>(&totals)[AT_ONCE], int up) {
      op_addend<1> bias = {};
      bias.load(result.bias, {0, column + up * job.params.columns});
      const float *first = sums + (row - first_row) * SUMS_PITCH + up * 8;
#pragma unroll 1
      for (int group = 0; group < job.groups; group++) {
        for (int i = 0; i < AT_ONCE; i++) {
          if (rows.has(i)) totals[i].at[0] += first[i * row_step * SUMS_PITCH];
        }
        first += job.group_warps * Rows * SUMS_PITCH;
      }
      bias.add_to(totals, result.bias.type);
    };
    op_addend<1, AT_ONCE> residual = {};
    residual.load(result.residual, rows);
    op_fragment<1> totals[AT_ONCE] = {}, ups[AT_ONCE] = {};
    add_up(totals, 0);
    op_limit(result.epilogue, totals);
    residual.add_to(totals, result.residual.type);
    auto &all = reinterpret_cast<op_fragment<AT_ONCE> &>(totals);
    all.activate(result.epilogue);
    if (gated) add_up(ups, 1);
    for (int i = 0; gated && i < AT_ONCE; i++) totals[i].scale(ups[i].at[0]);
    op_activate_and_store({}, result.output, rows, totals);
  }
}

template <linear_format Format, bool Halves, int Rows>
__global__ __launch_bounds__(THREADS,
                             2) void many_rows_kernel(const __grid_constant__ tiles_job job) {
  using Shape = block_shape<Format, Halves, Rows>;
  using Slab = typename Shape::Slab;
  using T = typename Shape::T;
  constexpr int STAGES = Shape::STAGES;
  extern __shared__ __align__(256) char shared[];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, group = warp / job.group_warps;
  // Blocks that read the same weights run at the same time.
  int first_row = blockIdx.x % job.row_blocks * Rows;
  int first_tile = blockIdx.x / job.row_blocks * job.group_warps * WARP_TILES;
  int own_tile = first_tile + warp % job.group_warps * WARP_TILES;
  uint32_t stage_bytes = Shape::stage_bytes(job.groups);
  uint32_t weights = op_shared_address(shared) + warp * WARP_TILES * Slab::BYTES;
  uint32_t x = op_shared_address(shared) + Shape::WEIGHT_BYTES + group * Shape::X_BYTES;

  const typename Slab::loader loader(job, lane);
  const typename Slab::reader reader(job, lane);
  auto load_weights = [&](int slab, uint32_t stage) {
    if (slab >= job.slabs) return;
#pragma unroll
    for (int i = 0; i < WARP_TILES; i++)
      loader.load(weights + stage + i * Slab::BYTES, min(own_tile + i, job.tiles - 1), slab);
  };
  // A thread copies one chunk of evenly spaced rows. Rows past the last are left as they are: they
  // reach only results that are not stored.
  constexpr uint32_t CHUNKS = LINEAR_SLAB * sizeof(T) / PRODUCT_CHUNK;
  uint32_t own_row = threadIdx.x % (job.group_warps * 32) / CHUNKS, chunk = lane % CHUNKS;
  uint32_t row_step = job.group_warps * 32 / CHUNKS, rows = min(Rows, job.rows - first_row);
  const T *own_x = static_cast<const T *>(job.x.data) + (first_row + own_row) * job.x.row_stride +
                   chunk * (LINEAR_SLAB / CHUNKS);
  auto load_x = [&](int slab, uint32_t stage) {
    const T *from = own_x + slab * LINEAR_SLAB;
    bool zeros = slab * LINEAR_SLAB + chunk * (LINEAR_SLAB / CHUNKS) >= job.k;
#pragma unroll 1
    for (uint32_t row = own_row; row < rows && slab < job.slabs; row += row_step) {
      op_copy_async(x + stage + linear_swizzled<T>(row, chunk), from, true, zeros);
      from += row_step * job.x.row_stride;
    }
    op_copy_commit();
  };
  uint32_t x_read = x + (Halves ? linear_swizzled<T>(lane % 8, lane / 8)
                                : linear_swizzled<T>(lane / 4, lane % 4 / 2) + lane % 2 * 8);
  op_prepare(weights, own_x, x_read);

  if (!job.constant) op_await_inputs();
  for (int i = 0; i < STAGES - 1 && job.ahead; i++)
    load_weights(group + i * job.groups, i * stage_bytes);
  op_await_inputs();
  for (int i = 0; i < STAGES - 1 && job.ahead; i++) load_x(group + i * job.groups, i * stage_bytes);
  float sums[Rows / 8][WARP_TILES][4] = {};
  uint32_t stage = 0, last_stage = job.ahead * stage_bytes, spare = last_stage;  // in bytes
#pragma unroll 1
  for (int slab = group; slab < job.slabs + group; slab += job.groups) {
    op_copy_wait<STAGES - 2>();
    __syncthreads();
    load_weights(slab + job.ahead * job.groups, spare);
    load_x(slab + job.ahead * job.groups, spare);
    if (!job.ahead) {
      op_copy_wait<0>();
      __syncthreads();
    }
    if (slab < job.slabs) {
      const Slab slabs[] = {{weights + stage, reader}, {weights + stage + Slab::BYTES, reader}};
      multiply(slabs, T{}, x_read + stage, sums);
    }
    spare = stage;
    stage = stage == last_stage ? 0 : stage + stage_bytes;
  }

  __syncthreads();
  float *all_sums = reinterpret_cast<float *>(shared);
  float *own_sums = all_sums + (warp * Rows + lane % 4 * 2) * SUMS_PITCH + lane / 4;
#pragma unroll
  for (int i = 0; i < Rows / 8; i++) {
    for (int tile = 0; tile < WARP_TILES; tile++) {
      for (int k = 0; k < 4; k++)
        own_sums[(i * 8 + k % 2) * SUMS_PITCH + tile * LINEAR_TILE + k / 2 * 8] = sums[i][tile][k];
    }
  }
  __syncthreads();
  finish<Rows>(job, all_sums, first_row, first_tile);
}

int64_t block_count(const linear_job &job, int rows, int groups) {
  return int64_t{OP_CEIL_DIV(job.rows, rows)} * OP_CEIL_DIV(job.tiles, WARPS / groups * WARP_TILES);
}

// K is split until the blocks fill the card.
template <linear_format Format, bool Halves, int Rows>
pipit_status launch(const op_context *context, tiles_job job) {
  using Shape = block_shape<Format, Halves, Rows>;
  const op_target &target = context->target;
  // Where copies are not asynchronous, more blocks help and more stages do not.
  bool pipelined = !target.sm75 && Shape::shared_bytes(1, Shape::STAGES) <= target.shared_memory;
  int stages = pipelined ? Shape::STAGES : 1;
  job.ahead = stages - 1;
  job.groups = 1;
  while (job.groups < OP_MIN(WARPS, job.slabs) &&
         block_count(job, Rows, 2 * job.groups) <= 2 * target.multiprocessors &&
         Shape::shared_bytes(2 * job.groups, stages) <= target.shared_memory) {
    job.groups *= 2;
  }
  job.group_warps = WARPS / job.groups;
  job.row_blocks = OP_CEIL_DIV(job.rows, Rows);
  return op_launch(
      context, many_rows_kernel<Format, Halves, Rows>,
      {dim3(block_count(job, Rows, job.groups)), THREADS, Shape::shared_bytes(job.groups, stages)},
      job);
}

template <linear_format Format>
pipit_status launch_packed(const op_context *context, const tiles_job &job) {
  if (!job.halves) return launch<Format, false, 32>(context, job);
  // Tall tiles unpack each weight less often, but must still come near to filling the card.
  bool tall = job.rows > 2 * FEWEST_ROWS &&
              block_count(job, 64, 4) >= 0.7 * context->target.multiprocessors &&
              block_shape<Format, true, 64>::shared_bytes(1, 1) <= context->target.shared_memory;
  return tall ? launch<Format, true, 64>(context, job)
              : launch<Format, true, FEWEST_ROWS>(context, job);
}

pipit_status run(const op_call *call, const op_context *context) {
  tiles_job job = {linear_job_make(call)};
  switch (job.format) {
    case LINEAR_4_BITS: return launch_packed<LINEAR_4_BITS>(context, job);
    case LINEAR_8_BITS: return launch_packed<LINEAR_8_BITS>(context, job);
    case LINEAR_FLOAT16: return launch<LINEAR_FLOAT16, false, 32>(context, job);
    default: return launch<LINEAR_BFLOAT16, false, 32>(context, job);
  }
}

// Float weights in fp16 arithmetic are matmul_hopper's, and so are those of float32.
bool supports(const op_call *call, const op_target *target) {
  linear_job job = linear_job_make(call);
  bool packed = job.format <= LINEAR_8_BITS;
  bool narrow = job.format != LINEAR_FLOAT32 &&
                (!job.params.gated || call->inputs[LINEAR_UP].type == call->inputs[1].type);
  return !job.params.norm && (packed || (narrow && call->math != OP_MATH_FP16));
}

}  // namespace

const op_kernel linear_many_rows = {"linear_many_rows", OP_CUDA, supports,
                                    linear_arrange,     run,     LINEAR_ALIGNED};
