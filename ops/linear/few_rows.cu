// pipit.Linear for up to 8 rows, where reading the weights takes all the time.
//
// A block takes a few tiles, one after another, and its warps split K. Each warp has a pipeline of
// its own, which it fills before the kernel ahead has ended. The warps meet only for a norm's
// statistics, and at the end, to add up their sums in a fixed order.
#include <stdlib.h>

#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/overlap.cuh"
#include "ops/linear/slabs.cuh"

#ifndef RING
#define RING 4096
#endif
#define TUNE(name, value) (getenv(name) ? atoi(getenv(name)) : (value))

namespace {

constexpr int MOST_WARPS = 16;
// Two kernels then fit on a multiprocessor, and the second loads while the first multiplies.
constexpr int WARP_PIPELINE_BYTES = RING;
static_assert(LINEAR_LONGEST_NORM <= MOST_WARPS * 32 * OP_VECTOR, "a vector for each thread");

template <typename Slab>
constexpr int STAGES = OP_MAX(WARP_PIPELINE_BYTES / Slab::BYTES, 1);

struct rows_job : linear_job {
  int warp_slabs, block_tiles;
  // Bytes of shared memory. If x is given in the type that is multiplied, it lies there only once.
  int warp_bytes, x_offset, x_pitch, given_offset, given_pitch, sums_offset;
  int trigger;
};

struct block_sums {
  alignas(16) float of_warps[2][MOST_WARPS];
};

// Every thread calls this, with `turn` counting the calls.
__device__ __forceinline__ float block_sum(float value, block_sums &exchange, int &turn) {
  float(&of_warps)[MOST_WARPS] = exchange.of_warps[turn++ % 2];
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0u, value, distance);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  op_fragment<MOST_WARPS> all = reinterpret_cast<op_fragment<MOST_WARPS> &>(of_warps);
#pragma unroll
  for (int count = MOST_WARPS / 2; count > 0; count /= 2) {
    for (int i = 0; i < count; i++) all.at[i] += all.at[i + count];
  }
  return all.at[0];
}

// A warp's part of x: the elements [first, end) of each row, with zeros past K.
struct x_part {
  const rows_job &job;
  char *shared;
  int first, end, lane = threadIdx.x % 32, own = first + lane * OP_VECTOR;
  bool inside = own < min(end, job.k);
  op_fragment<OP_VECTOR> scale = {{1, 1, 1, 1, 1, 1, 1, 1}}, bias = {};

  __device__ __forceinline__ void load_norm() {
    using vector = const op_fragment<OP_VECTOR>;
    if (inside && job.norm_scale) scale = *reinterpret_cast<vector *>(job.norm_scale + own);
    if (inside && job.norm_bias) bias = *reinterpret_cast<vector *>(job.norm_bias + own);
  }

  __device__ __forceinline__ void load() const {
    int size = job.x.type == PIPIT_FLOAT16 ? 2 : 4, row_bytes = job.k * size;
    const char *from = static_cast<const char *>(job.x.data);
    uint32_t to = op_shared_address(shared + job.given_offset);
#pragma unroll 1
    for (int row = 0; row < job.rows; row++, from += job.x.row_stride * size, to += job.given_pitch) {
#pragma unroll 1
      for (int at = first * size + lane * PRODUCT_CHUNK; at < end * size; at += 32 * PRODUCT_CHUNK)
        op_copy_async(to + at, from + (at < row_bytes ? at : 0), true, at >= row_bytes);
    }
    op_copy_commit();
    op_copy_wait<0>();
    __syncwarp();
  }

  __device__ __forceinline__ op_fragment<OP_VECTOR> read(int row, int at) const {
    op_elements given = {shared + job.given_offset + row * job.given_pitch, job.x.type};
    op_any_vector<OP_VECTOR> words;
    op_fragment<OP_VECTOR> values;
    words.load(given, at);
    words.widen_to(given, values.at);
    return values;
  }

  template <typename T>
  __device__ __forceinline__ void write(int row, int at, const op_fragment<OP_VECTOR> &values) {
    char *to = shared + job.x_offset + row * job.x_pitch + at * sizeof(T);
    *reinterpret_cast<op_vector<T, OP_VECTOR> *>(to) = values.round<T>();
  }

  template <typename T>
  __device__ __forceinline__ void normalise(block_sums &exchange) {
    float share = __frcp_rn(job.k);
#pragma unroll 1
    for (int row = 0, turn = 0; row < job.rows; row++) {
      op_fragment<OP_VECTOR> values = {};
      if (inside) values = read(row, own);
      float sum = 0, squares = 0;
      if (job.params.norm == LINEAR_LAYER_NORM) {
        for (float x : values.at) sum += x;
        float mean = block_sum(sum, exchange, turn) * share;
        for (float &x : values.at) x = inside ? x - mean : 0;
      }
      for (float x : values.at) squares += x * x;
      values.scale(rsqrtf(block_sum(squares, exchange, turn) * share + job.params.epsilon));
      for (int i = 0; i < OP_VECTOR; i++)
        values.at[i] = inside ? values.at[i] * scale.at[i] + bias.at[i] : 0;
      if (own < end) write<T>(row, own, values);
    }
  }

  template <typename T>
  __device__ __forceinline__ void convert() {
#pragma unroll 1
    for (int row = 0; row < job.rows; row++) {
#pragma unroll 1
      for (int at = own; at < end; at += 32 * OP_VECTOR) write<T>(row, at, read(row, at));
    }
  }
};

// `x` points at the slab's first element in the first row.
template <typename Slab>
__device__ __forceinline__ void multiply(const rows_job &job, const Slab &slab, const __half *x,
                                         float (&sums)[4]) {
  uint32_t row = op_shared_address(x + slab.lane / 8 * 8) +
                 min(slab.lane % 8, job.rows - 1) * job.x_pitch;
#pragma unroll
  for (int step = 0; step < SLAB_STEPS; step += 2) {
    uint32_t pairs[2][4], elements[4];
    op_load_matrices(elements, row + step * LINEAR_STEP * sizeof *x);
    slab.read(step, pairs[0]);
    slab.read(step + 1, pairs[1]);
    linear_add_halves(sums, pairs, elements, slab.scales(step));
  }
}

// Full accuracy does without the tensor cores.
template <typename Slab>
__device__ __forceinline__ void multiply(const rows_job &job, const Slab &slab, const float *x,
                                         float (&sums)[4]) {
  x += slab.lane % 4 * 2;
#pragma unroll 1
  for (int row = 0; row < job.rows; row++, x += job.x_pitch / sizeof *x) {
    float totals[2] = {};
#pragma unroll
    for (int step = 0; step < SLAB_STEPS; step++) {
      float2 pairs[4], scales = slab.scales(step);
      slab.read(step, pairs);
      const float2 *elements = reinterpret_cast<const float2 *>(x + step * LINEAR_STEP);
      float2 low = elements[0], high = elements[4];
      for (int i = 0; i < 2; i++) {
        float dot = pairs[i].x * low.x + pairs[i].y * low.y + pairs[i + 2].x * high.x +
                    pairs[i + 2].y * high.y;
        totals[i] += dot * (i ? scales.y : scales.x);
      }
    }
    for (int i = 0; i < 2; i++) {
      totals[i] += __shfl_xor_sync(~0u, totals[i], 1);
      totals[i] += __shfl_xor_sync(~0u, totals[i], 2);
      if (row == slab.lane % 4 * 2) sums[2 * i] += totals[i];
      if (row == slab.lane % 4 * 2 + 1) sums[2 * i + 1] += totals[i];
    }
  }
}

// The one sum that a thread finishes. The block's are in the order row, tile, column.
struct own_result {
  const rows_job &job;
  int row, column;
  bool is_up, exists;
  op_addend<1> bias = {}, residual = {};

  __device__ __forceinline__ explicit own_result(const rows_job &job) : job(job) {
    int line = threadIdx.x / LINEAR_TILE, outputs = LINEAR_TILE >> job.params.gated;
    row = line / job.block_tiles;
    column = (blockIdx.x * job.block_tiles + line % job.block_tiles) * outputs +
             (threadIdx.x & (outputs - 1));
    is_up = int(threadIdx.x % LINEAR_TILE) >= outputs;
    exists = row < job.rows && column < job.params.columns;
    if (exists) bias.load(job.result.bias, {0, column + is_up * job.params.columns});
  }

  __device__ __forceinline__ void load_residual() {
    if (exists) residual.load(job.result.residual, {row, column});
  }

  __device__ __forceinline__ void finish(const float *partial_sums, int count) {
    op_fragment<1> sum[1] = {};
    int warps = exists ? blockDim.x / 32 : 0;
#pragma unroll
    for (int warp = 0; warp < MOST_WARPS; warp++) {
      if (warp < warps) sum->at[0] += partial_sums[warp * count + threadIdx.x];
    }
    bias.add_to(sum, job.result.bias.type);
    if (!is_up) sum->limit(job.result.epilogue);
    residual.add_to(sum, job.result.residual.type);
    float up = job.params.gated ? __shfl_xor_sync(~0u, sum->at[0], LINEAR_TILE / 2) : 1;
    if (!exists || is_up) return;
    sum->activate(job.result.epilogue);
    const op_matrix &y = job.result.output;
    op_store_float(y.data, y.type, op_matrix_offset<1>(y, row, column), sum->at[0] * up);
  }
};

template <linear_format Format, bool Halves>
__global__ __launch_bounds__(MOST_WARPS * 32, 2) void few_rows_kernel(
    const __grid_constant__ rows_job job) {
  using Slab = linear_slab<Format, Halves>;
  using T = linear_element<Halves>;
  extern __shared__ __align__(128) char shared[];
  block_sums &exchange = *reinterpret_cast<block_sums *>(shared);
  if (!job.constant) op_await_previous();
  if (job.trigger == 0) op_release_next();

  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int first_slab = min(warp * job.warp_slabs, job.slabs);
  int end_slab = min(first_slab + job.warp_slabs, job.slabs);
  int first_tile = blockIdx.x * job.block_tiles;
  int tiles = min(job.block_tiles, job.tiles - first_tile);
  char *stages = shared + sizeof exchange + warp * job.warp_bytes;
  const typename Slab::loader loader = {job};
  int next_tile = first_tile, next_slab = first_slab, left = tiles * (end_slab - first_slab);
  auto load_next = [&](int stage) {
    if (left > 0) loader.load(stages + stage * Slab::BYTES, next_tile, next_slab);
    op_copy_commit();
    if (++next_slab == end_slab) next_slab = first_slab, next_tile++;
    if (--left == 0 && job.trigger == 2) op_release_next();
  };
  if (left == 0 && job.trigger == 2) op_release_next();
#pragma unroll 1
  for (int stage = 0; stage < STAGES<Slab> && left > 0; stage++) load_next(stage);
  x_part x = {job, shared, first_slab * LINEAR_SLAB, end_slab * LINEAR_SLAB};
  x.load_norm();
  own_result result(job);
  if (warp == 0 && lane % MOST_WARPS >= blockDim.x / 32)
    exchange.of_warps[lane / MOST_WARPS][lane % MOST_WARPS] = 0;

  op_await_previous();
  if (job.trigger == 1) op_release_next();
  result.load_residual();
  x.load();
  if (job.params.norm) {
    x.normalise<T>(exchange);
  } else if (job.given_offset != job.x_offset) {
    x.convert<T>();
  }

  int sum_count = job.rows * job.block_tiles * LINEAR_TILE;
  float *partial_sums = reinterpret_cast<float *>(shared + job.sums_offset);
#pragma unroll 1
  for (int tile = 0, stage = 0; tile < tiles; tile++) {
    float sums[4] = {};
#pragma unroll 1
    for (int slab = first_slab; slab < end_slab; slab++) {
      op_copy_wait<STAGES<Slab> - 1>();
      __syncwarp();
      multiply(job, Slab(job, stages + stage * Slab::BYTES),
               reinterpret_cast<const T *>(shared + job.x_offset) + slab * LINEAR_SLAB, sums);
      __syncwarp();
      load_next(stage);
      stage = stage + 1 == STAGES<Slab> ? 0 : stage + 1;
    }
    for (int i = 0; i < 4; i++) {
      int row = lane % 4 * 2 + i % 2, column = lane / 4 + i / 2 * 8;
      int at = warp * sum_count + (row * job.block_tiles + tile) * LINEAR_TILE + column;
      if (row < job.rows) partial_sums[at] = sums[i];
    }
  }
  __syncthreads();
  result.finish(partial_sums, sum_count);
}

// Shares out the work among that many warps at most, and gives the bytes of shared memory.
template <typename Slab>
size_t lay_out(rows_job &job, int most_warps, const op_target &target, op_grid &grid) {
  job.warp_slabs = OP_CEIL_DIV(job.slabs, most_warps);
  if (job.params.norm) job.warp_slabs = OP_MIN(job.warp_slabs, 32 * OP_VECTOR / LINEAR_SLAB);
  int warps = OP_MAX(OP_CEIL_DIV(job.slabs, job.warp_slabs), OP_CEIL_DIV(job.rows * LINEAR_TILE, 32));
  int most_tiles = OP_MIN(warps * 32 / (job.rows * LINEAR_TILE), OP_MAX(TUNE("T_TILES", 8) / job.rows, 1));
  int slots = target.multiprocessors * TUNE("T_SLOTS", 2) / 2;
  job.block_tiles = OP_MIN(OP_CEIL_DIV(job.tiles, slots), most_tiles);
  grid = {dim3(OP_CEIL_DIV(job.tiles, job.block_tiles)), dim3(warps * 32)};

  int size = job.halves ? 2 : 4, given_size = static_cast<int>(pipit_type_size(job.x.type));
  job.warp_bytes = OP_MIN(job.block_tiles * job.warp_slabs, STAGES<Slab>) * Slab::BYTES;
  job.x_offset = sizeof(block_sums) + warps * job.warp_bytes;
  job.x_pitch = job.slabs * LINEAR_SLAB * size + PRODUCT_CHUNK;  // staggers the rows' banks
  job.given_offset = job.x_offset + (given_size == size ? 0 : job.rows * job.x_pitch);
  job.given_pitch = job.slabs * LINEAR_SLAB * given_size + PRODUCT_CHUNK;
  job.sums_offset = job.given_offset + job.rows * job.given_pitch;
  return job.sums_offset + warps * job.rows * job.block_tiles * LINEAR_TILE * sizeof(float);
}

template <linear_format Format, bool Halves>
pipit_status launch(const op_context *context, rows_job job) {
  op_grid grid;
  int warps = TUNE("T_WARPS", MOST_WARPS);
  job.trigger = TUNE("T_TRIGGER", 2);
  using Slab = linear_slab<Format, Halves>;
  while (warps > 1 && lay_out<Slab>(job, warps, context->target, grid) > context->target.shared_memory) warps /= 2;
  grid.shared_bytes = lay_out<Slab>(job, warps, context->target, grid);
  return op_launch(context, few_rows_kernel<Format, Halves>, grid, job);
}

template <linear_format Format>
pipit_status launch(const op_context *context, const rows_job &job) {
  return job.halves ? launch<Format, true>(context, job) : launch<Format, false>(context, job);
}

pipit_status run(const op_call *call, const op_context *context) {
  rows_job job = {linear_job_make(call)};
  switch (job.format) {
    case LINEAR_4_BITS: return launch<LINEAR_4_BITS>(context, job);
    case LINEAR_8_BITS: return launch<LINEAR_8_BITS>(context, job);
    case LINEAR_FLOAT16: return launch<LINEAR_FLOAT16>(context, job);
    case LINEAR_BFLOAT16: return launch<LINEAR_BFLOAT16, false>(context, job);
    default: return launch<LINEAR_FLOAT32, false>(context, job);
  }
}

bool supports(const op_call *call, const op_target *target) {
  linear_job job = linear_job_make(call);
  return linear_rows_are_few(job.rows, job.k, job.params.norm, target);
}

}  // namespace

const op_kernel linear_few_rows = {"linear_few_rows", OP_CUDA, supports,
                                   linear_arrange,    run,     LINEAR_ALIGNED};
