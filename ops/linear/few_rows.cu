// pipit.Linear for up to 4 rows, where reading the weights takes all the time.
//
// A block takes a few tiles, one after another, and its warps split K. Each warp has a pipeline of
// its own, which it fills before the kernel ahead has ended. The warps meet only for a norm's
// statistics, and at the end, to add up their sums in a fixed order.
//
// In a small model every instruction after the wait counts, so addresses are prepared before it.
// Before sm_90 there is no wait. Then x is asked for first, as a norm makes its way the longer.
#include "ops/cuda/any_vector.cuh"
#include "ops/linear/slabs.cuh"

namespace {

constexpr int MOST_WARPS = 16, MOST_LINES = 8;  // a line is a row of a tile
// Two kernels then fit on a multiprocessor, and the second loads while the first multiplies.
constexpr int WARP_PIPELINE_BYTES = 4096;
static_assert(LINEAR_LONGEST_NORM <= MOST_WARPS * 32 * OP_VECTOR, "a vector for each thread");

template <typename Slab>
constexpr int STAGES = WARP_PIPELINE_BYTES / Slab::BYTES;

// Weights of 4 bits take longer to unpack than to load.
template <typename Slab>
constexpr bool SLOW_TO_UNPACK = Slab::BITS == 4;

// A deep pipeline of those still leaves room for the next kernel. Others gain more from having
// twice the loads in flight.
template <typename Slab>
constexpr int DEEP_STAGES = SLOW_TO_UNPACK<Slab> ? STAGES<Slab> * 4 / 3 : 2 * STAGES<Slab>;

// A term from each warp. Those of warps that the block does not have stay zero.
struct warp_terms {
  op_fragment<MOST_WARPS> terms;
  float padding[4];  // staggers the banks

  static __device__ __forceinline__ float sum(uint32_t shared) {
    auto all = op_read_shared<decltype(terms)>(shared);
#pragma unroll
    for (int count = MOST_WARPS / 2; count > 0; count /= 2) {
      for (int i = 0; i < count; i++) all.at[i] += all.at[i + count];
    }
    return all.at[0];
  }
};

// When the next kernel may start. Its loads then keep the memory busy while this one ends.
enum release_time { AT_START, AFTER_WAIT, AFTER_LOADS };

// Shared memory has the pipelines, x, and then warp_terms: those of the norm, and of each result.
struct rows_job : linear_job {
  int warp_slabs;
  int first_finisher;              // the first of the threads that finish results
  int least_tiles, larger_blocks;  // that many blocks have one tile more
  int warp_bytes, x_offset, x_pitch, statistics_offset, sums_offset, end_offset;
  bool deep;
  bool resident;  // the pipelines hold all the weights at once
  release_time release;
  float share;  // 1 / K
};

// A warp brings in the part of x that it multiplies. Shared memory has zeros past K.
template <typename T>
struct x_loader {
  const rows_job &job;
  const char *from;
  uint32_t to, statistics;
  int bytes, padded_bytes;  // from the lane's first to the end of the warp's part
  op_any_vector<OP_VECTOR> words = {};
  op_fragment<OP_VECTOR> scale = {{1, 1, 1, 1, 1, 1, 1, 1}};

  __device__ __forceinline__ x_loader(const rows_job &job, uint32_t shared, int first, int end)
      : job(job) {
    int own = first + threadIdx.x % 32 * (job.params.norm ? OP_VECTOR : PRODUCT_CHUNK / sizeof(T));
    from = static_cast<const char *>(op_matrix_from(job.x, own).data);
    to = shared + job.x_offset + own * sizeof(T);
    bytes = (min(end, job.k) - own) * static_cast<int>(sizeof(T));
    padded_bytes = (end - own) * static_cast<int>(sizeof(T));
    statistics = shared + job.statistics_offset;
    if (bytes > 0 && job.norm_scale) scale = read_vector(job.norm_scale + own);
    if (bytes > 0 && job.norm_bias) op_prefetch(job.norm_bias + own);
    op_prepare(from, to, bytes, padded_bytes, statistics);
  }

  static __device__ __forceinline__ op_fragment<OP_VECTOR> read_vector(const float *from) {
    return *reinterpret_cast<const op_fragment<OP_VECTOR> *>(from);
  }

  __device__ __forceinline__ op_elements given() const {
    return {const_cast<char *>(from), job.x.type};
  }

  __device__ __forceinline__ void load_row() {
    words = {};
    if (bytes > 0) words.load(given(), 0);
  }

  // Starts to copy x, or to load a norm's first row.
  __device__ __forceinline__ void fetch() {
    if (job.params.norm) return load_row();
    int row = 0;
#pragma unroll 1
    do {
      int at = 0;
#pragma unroll 1
      do {
        op_copy_async(to + at, from + at, at < padded_bytes, at >= bytes);
      } while ((at += 32 * PRODUCT_CHUNK) < padded_bytes);
      from += job.x.row_stride * sizeof(T);
      to += job.x_pitch;
    } while (++row < job.rows);
  }

  __device__ __forceinline__ float block_mean(float own) {
    for (int distance = 16; distance > 0; distance /= 2) own += __shfl_xor_sync(~0u, own, distance);
    if (threadIdx.x % 32 == 0) op_write_shared(statistics + threadIdx.x / 32 * 4, own);
    __syncthreads();
    float mean = warp_terms::sum(statistics) * job.share;
    statistics += sizeof(warp_terms);
    return mean;
  }

  __device__ __forceinline__ void normalise() {
#pragma unroll 1
    for (int row = 1;; row++) {
      op_fragment<OP_VECTOR> values;
      words.widen_to(given(), values.at);
      if (job.params.norm == LINEAR_LAYER_NORM) {
        float sum = 0;
        for (float x : values.at) sum += x;
        float mean = block_mean(sum);
        for (float &x : values.at) x -= bytes > 0 ? mean : 0;
      }
      float squares[2] = {};
      for (int i = 0; i < OP_VECTOR; i++) {
        squares[i % 2] += values.at[i] * values.at[i];
        values.at[i] *= scale.at[i];
      }
      float factor = rsqrtf(block_mean(squares[0] + squares[1]) + job.params.epsilon);
      values.scale(factor);
      if (job.norm_bias && bytes > 0) {
        int own = (threadIdx.x / 32 * job.warp_slabs * LINEAR_SLAB) + threadIdx.x % 32 * OP_VECTOR;
        op_fragment<OP_VECTOR> bias = read_vector(job.norm_bias + own);
        for (int i = 0; i < OP_VECTOR; i++) values.at[i] += bias.at[i];
      }
      if (padded_bytes > 0) op_write_shared(to, values.round<T>());
      if (row == job.rows) return;
      from += job.x.row_stride * (job.x.type == PIPIT_FLOAT16 ? 2 : 4);
      to += job.x_pitch;
      load_row();
    }
  }
};

// `x` is where the lane reads first among the slab's elements of x. A lane's sums are those of its
// two columns, for row lane % 4. The tensor cores have room for eight rows, so each row of x stands
// there as two: its first 32 elements, and its last. One load then serves the whole slab.
template <typename Slab>
__device__ __forceinline__ void multiply(const rows_job &, const Slab &slab, __half, uint32_t x,
                                         float (&sums)[2]) {
  uint32_t elements[4];
  op_load_matrices(elements, x);
#pragma unroll
  for (int half = 0; half < 2; half++) {
    float block[4] = {};
    for (int i = 0; i < 2; i++) {
      uint32_t pairs[4];
      slab.read(2 * half + i, pairs);
      op_mma(block, pairs, elements[2 * i], elements[2 * i + 1]);
    }
    float2 scales = slab.scales(2 * half);
    sums[0] += block[half] * scales.x;
    sums[1] += block[2 + half] * scales.y;
  }
}

// Full accuracy does without the tensor cores.
template <typename Slab>
__device__ __forceinline__ void multiply(const rows_job &job, const Slab &slab, float, uint32_t x,
                                         float (&sums)[2]) {
  int row = 0, own_row = threadIdx.x % 4;
#pragma unroll 1
  do {
    float totals[2] = {};
#pragma unroll
    for (int step = 0; step < SLAB_STEPS; step++) {
      float2 pairs[4], scales = slab.scales(step);
      slab.read(step, pairs);
      auto low = op_read_shared<float2>(x + step * LINEAR_STEP * sizeof(float));
      auto high = op_read_shared<float2>(x + (step * LINEAR_STEP + 8) * sizeof(float));
      for (int i = 0; i < 2; i++) {
        float dot = pairs[i].x * low.x + pairs[i].y * low.y + pairs[i + 2].x * high.x +
                    pairs[i + 2].y * high.y;
        totals[i] += dot * (i ? scales.y : scales.x);
      }
    }
    for (int i = 0; i < 2; i++) {
      totals[i] += __shfl_xor_sync(~0u, totals[i], 1);
      totals[i] += __shfl_xor_sync(~0u, totals[i], 2);
      if (row == own_row) sums[i] += totals[i];
    }
    x += job.x_pitch;
  } while (++row < job.rows);
}

// The one sum that a thread finishes. The block's are in the order tile, row, column.
struct own_result {
  const rows_job &job;
  void *output = nullptr;  // NULL for none, and for the second factor of a gate
  const void *residual = nullptr;
  uint32_t residual_word = 0;
  float bias = 0;
  const uint32_t index = threadIdx.x - (OP_STARTS_EARLY ? 0 : job.first_finisher);

  __device__ __forceinline__ explicit own_result(const rows_job &job) : job(job) {}

  __device__ __forceinline__ void find(int first_tile, int tiles) {
    const op_result &result = job.result;
    int line = index / LINEAR_TILE, outputs = LINEAR_TILE >> job.params.gated;
    int tile = job.rows == 3 ? index / (3 * LINEAR_TILE) : line >> job.rows / 2,
        row = line - tile * job.rows;
    int column = (first_tile + tile) * outputs + (threadIdx.x & (outputs - 1));
    bool is_up = static_cast<int>(threadIdx.x % LINEAR_TILE) >= outputs;
    bool exists = tile < tiles && column < job.params.columns;
    if (exists && result.bias.type) {
      bias =
          op_load_float(result.bias.data, result.bias.type,
                        op_matrix_offset<1>(result.bias, 0, column + is_up * job.params.columns));
    }
    auto element_of = [&](const op_matrix &matrix) {
      return op_matrix_from(matrix, op_matrix_offset<1>(matrix, row, column)).data;
    };
    if (exists && !is_up) output = element_of(result.output);
    if (exists && result.residual.type) residual = element_of(result.residual);
    op_prepare(output, residual);
  }

  __device__ __forceinline__ void load_residual() {
    bool half = job.result.residual.type == PIPIT_FLOAT16;
    if (residual && half) residual_word = *static_cast<const uint16_t *>(residual);
    if (residual && !half) residual_word = *static_cast<const uint32_t *>(residual);
  }

  __device__ __forceinline__ void finish(uint32_t shared) const {
    uint32_t terms = shared + job.sums_offset + index * sizeof(warp_terms);
    const op_result &result = job.result;
    op_fragment<1> sum = {warp_terms::sum(terms) + bias};
    float up = job.params.gated ? __shfl_xor_sync(~0u, sum.at[0], LINEAR_TILE / 2) : 1;
    sum.limit(result.epilogue);
    op_with_type<true>(result.residual.type,
                       [&](auto element) { sum.add<decltype(element)>(&residual_word); });
    sum.activate(result.epilogue);
    if (output) op_store_float(output, result.output.type, 0, sum.at[0] * up);
  }
};

// A warp's slabs, tile after tile.
template <typename Slab>
struct slab_pipeline {
  const typename Slab::loader loader;
  int tile, slab, first_slab, end_slab, left;

  __device__ __forceinline__ void load_next(uint32_t stage) {
    loader.load(stage, tile, slab);
    if (++slab == end_slab) slab = first_slab, tile++;
    left--;
  }
};

template <typename Slab, bool Halves>
__global__ __launch_bounds__(MOST_WARPS * 32,
                             2) void few_rows_kernel(const __grid_constant__ rows_job job) {
  using T = linear_element<Halves>;
  extern __shared__ __align__(256) char memory[];
  if (!job.constant) op_await_previous();
  if (job.release == AT_START) op_release_next();

  uint32_t shared = op_shared_address(memory), warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int first_slab = min(warp * job.warp_slabs, job.slabs);
  int slabs = min(job.warp_slabs, job.slabs - first_slab);
  int first_tile = blockIdx.x * job.least_tiles + min(blockIdx.x, job.larger_blocks);
  int tiles = job.least_tiles + (blockIdx.x < job.larger_blocks);
  uint32_t stage = shared + warp * job.warp_bytes, first_stage = stage;
  uint32_t end_stage = stage + job.warp_bytes;
  slab_pipeline<Slab> pipeline = {{job, lane}, first_tile,         first_slab,
                                  first_slab,  first_slab + slabs, tiles * slabs};
  op_keep(pipeline.first_slab, pipeline.end_slab);
  auto fill_pipeline = [&] {
    uint32_t to = stage;
#pragma unroll 1
    for (; to < end_stage && pipeline.left > 0; to += Slab::BYTES) {
      pipeline.load_next(to);
      if (!OP_STARTS_EARLY) op_copy_commit();
    }
#pragma unroll 1
    for (; to < end_stage && !OP_STARTS_EARLY; to += Slab::BYTES) op_copy_commit();
  };
  if (OP_STARTS_EARLY) fill_pipeline();
  x_loader<T> x(job, shared, first_slab * LINEAR_SLAB, (first_slab + slabs) * LINEAR_SLAB);
  if (!OP_STARTS_EARLY) x.fetch(), fill_pipeline();
  own_result result(job);
  bool finishes = result.index / 32 * 32 < tiles * job.rows * LINEAR_TILE;
  if (finishes) result.find(first_tile, tiles);
  if (slabs == 0) tiles = 0;
  const typename Slab::reader reader(job, lane);
  uint32_t x_read =
      shared + job.x_offset + first_slab * LINEAR_SLAB * sizeof(T) +
      (Halves ? min(lane % 8 / 2, job.rows - 1) * job.x_pitch + lane % 2 * 64 + lane / 8 * 16
              : lane % 4 * 8);
  uint32_t x_end = x_read + slabs * LINEAR_SLAB * sizeof(T);
  uint32_t terms = shared + job.sums_offset + warp * sizeof(float) +
                   (lane % 4 * LINEAR_TILE + lane / 4) * sizeof(warp_terms);
  bool has_row = lane % 4 < job.rows;
#pragma unroll 1
  for (int at = job.statistics_offset + threadIdx.x * 16; at < job.end_offset;
       at += blockDim.x * 16)
    op_write_shared(shared + at, uint4{});
  op_prepare(stage, first_stage, end_stage, x_read, x_end, terms, tiles);
  __syncthreads();

  op_await_previous();
  if (job.release == AFTER_WAIT || pipeline.left == 0) op_release_next();
  if (OP_STARTS_EARLY) x.fetch();
  if (job.params.norm) x.normalise();
  result.load_residual();
  if (OP_STARTS_EARLY) op_copy_commit();
  if (OP_STARTS_EARLY || job.resident) op_copy_wait<0>();
  // multiply_next() takes one or more slabs, and moves on in x.
  auto each_tile = [&](auto multiply_next) {
#pragma unroll 1
    for (; tiles > 0; tiles--, terms += job.rows * LINEAR_TILE * sizeof(warp_terms)) {
      float sums[2] = {};
      uint32_t at = x_read;
#pragma unroll 1
      do multiply_next(at, sums);
      while (at < x_end);
      for (int i = 0; i < 2 && has_row; i++)
        op_write_shared(terms + i * 8 * sizeof(warp_terms), sums[i]);
    }
  };
  constexpr uint32_t X_BYTES = LINEAR_SLAB * sizeof(T);
  if (Halves && job.resident) {
    __syncwarp();
    each_tile([&](uint32_t &at, float(&sums)[2]) {
      int count = at + X_BYTES < x_end ? 2 : 1;
      if (count == 2) {
        const Slab first(stage, reader), second(stage + Slab::BYTES, reader);
        multiply(job, first, T{}, at, sums);
        multiply(job, second, T{}, at + X_BYTES, sums);
      } else {
        multiply(job, Slab(stage, reader), T{}, at, sums);
      }
      at += count * X_BYTES, stage += count * Slab::BYTES;
    });
  } else {
    each_tile([&](uint32_t &at, float(&sums)[2]) {
      if (!SLOW_TO_UNPACK<Slab> && job.deep) {
        op_copy_wait<DEEP_STAGES<Slab> - 1>();
      } else {
        op_copy_wait<STAGES<Slab> - 1>();
      }
      __syncwarp();
      multiply(job, Slab(stage, reader), T{}, at, sums);
      __syncwarp();
      if (pipeline.left > 0) {
        pipeline.load_next(stage);
        if (!SLOW_TO_UNPACK<Slab> && pipeline.left == 0) op_release_next();
      }
      op_copy_commit();
      at += X_BYTES, stage = stage + Slab::BYTES == end_stage ? first_stage : stage + Slab::BYTES;
    });
  }
  __syncthreads();
  if (finishes) result.finish(shared);
}

// Shares out the work among about that many warps in each block.
template <typename Slab>
op_grid lay_out(rows_job &job, int most_warps, bool may_be_deep, const op_target &target) {
  int places = target.multiprocessors, tiles_each = OP_CEIL_DIV(job.tiles, places);
  auto slabs_of = [&](int warps) {
    int slabs = OP_CEIL_DIV(job.slabs, OP_MIN(warps, most_warps));
    return job.params.norm ? OP_MIN(slabs, 32 * OP_VECTOR / LINEAR_SLAB) : slabs;
  };
  job.warp_slabs = slabs_of(MOST_WARPS);
  // Blocks are not placed evenly. Where unpacking takes the time, a multiprocessor that had two
  // large blocks would hold up the rest, so every one gets two small ones. Without overlap, there
  // is no next kernel to leave room for.
  bool unpacks = SLOW_TO_UNPACK<Slab>;
  bool paired =
      !target.sm90 || (unpacks && job.warp_slabs > 1 &&
                       (tiles_each <= 2 || tiles_each * job.warp_slabs > DEEP_STAGES<Slab>));
  if (paired) places *= 2;
  // Fewer warps have less to prepare. With overlap, twice the blocks must then fill the card.
  if (paired && !target.sm75 && tiles_each > (target.sm90 ? 4 : 1)) {
    job.warp_slabs = slabs_of(MOST_WARPS / 2);
    if (target.sm90 && job.warp_slabs * (MOST_WARPS / 2) >= job.slabs) places *= 2;
  }
  int block_tiles = OP_MIN(OP_CEIL_DIV(job.tiles, places), MOST_LINES / job.rows);
  int blocks = OP_CEIL_DIV(job.tiles, block_tiles);
  // The next launch would double up on a multiprocessor that was left out.
  if (!paired && job.warp_slabs > 1) blocks = OP_MAX(blocks, OP_MIN(places, job.tiles));
  job.least_tiles = job.tiles / blocks;
  job.larger_blocks = job.tiles % blocks;
  int results = block_tiles * job.rows * LINEAR_TILE, warp_loads = block_tiles * job.warp_slabs;
  int multipliers = OP_CEIL_DIV(job.slabs, job.warp_slabs), finishers = OP_CEIL_DIV(results, 32);
  // Without overlap, warps of their own find the results' places while the others start to load.
  bool apart = !target.sm90 && multipliers + finishers <= MOST_WARPS;
  job.first_finisher = apart ? 32 * multipliers : 0;
  int warps = apart ? multipliers + finishers : OP_MAX(multipliers, finishers);

  job.deep = may_be_deep && !paired;
  // A copy that is not asynchronous has no use for a second stage.
  int stages = target.sm75 ? 1 : OP_MIN(warp_loads, job.deep ? DEEP_STAGES<Slab> : STAGES<Slab>);
  // Without overlap, it is better to multiply the first slabs while the last are on their way.
  job.resident = stages == warp_loads && (target.sm90 || stages < STAGES<Slab>);
  // Starting at once lets several small kernels load ahead, but too many of them crowd the one that
  // is running. So once in a layer, at its activation, the launches wait.
  bool activates = job.params.gated || job.params.epilogue.activation;
  job.release =
      job.resident ? (activates ? AFTER_WAIT : AT_START) : (unpacks ? AFTER_WAIT : AFTER_LOADS);

  job.warp_bytes = stages * Slab::BYTES;
  job.x_offset = multipliers * job.warp_bytes;
  job.x_pitch = job.slabs * LINEAR_SLAB * (job.halves ? 2 : 4) + 16;  // staggers the rows' banks
  job.statistics_offset = job.x_offset + job.rows * job.x_pitch;
  job.sums_offset = job.statistics_offset + 2 * LINEAR_NORM_ROWS * sizeof(warp_terms);
  job.end_offset = job.sums_offset + OP_ROUND_UP(results, 32) * sizeof(warp_terms);
  // One long tile cannot be halved, so its block takes too much memory for a second beside it. That
  // would also keep out a next kernel of the same kind, but none follows a residual.
  bool alone =
      target.sm90 && unpacks && tiles_each == 1 && warp_loads > 4 && job.result.residual.type;
  size_t least_bytes = alone ? target.shared_memory / 2 + 1024 : 0;
  return {dim3(blocks), dim3(warps * 32), OP_MAX(size_t(job.end_offset), least_bytes)};
}

// A card with little shared memory does without deep pipelines, and then with fewer warps.
template <linear_format Format, bool Halves, int... Sizes>
pipit_status launch(const op_context *context, rows_job job) {
  using Slab = linear_slab<Format, Halves, Sizes...>;
  const op_target &target = context->target;
  job.share = 1.0f / job.k;
  op_grid grid = lay_out<Slab>(job, MOST_WARPS, true, target);
  for (int warps = MOST_WARPS; warps > 0 && grid.shared_bytes > target.shared_memory; warps /= 2)
    grid = lay_out<Slab>(job, warps, false, target);
  return op_launch(context, few_rows_kernel<Slab, Halves>, grid, job);
}

template <linear_format Format>
pipit_status launch(const op_context *context, const rows_job &job) {
  return job.halves ? launch<Format, true, 4>(context, job) : launch<Format, false>(context, job);
}

pipit_status run(const op_call *call, const op_context *context) {
  rows_job job = {linear_job_make(call)};
  // Only weights of 4 bits have float16 scales. Each instruction that those can do without counts.
  if (job.halves && job.format == LINEAR_4_BITS && job.scale_size == 2) {
    return job.zero_size ? launch<LINEAR_4_BITS, true, 2, 1>(context, job)
                         : launch<LINEAR_4_BITS, true, 2, 0>(context, job);
  }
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
