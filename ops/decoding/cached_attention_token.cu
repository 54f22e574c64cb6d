// pipit.CachedAttention for one token, in one launch.
//
// Keys are counted by their age, so that the token's own is the first, and a window only shortens
// the list. Each key head has several blocks, which take turns at runs of keys, and a block's warps
// split each run. Where more than one block has keys, the last to finish joins all their sums, in
// the order of the blocks.
#include <stdlib.h>

#include "ops/cuda/overlap.cuh"
#include "ops/cuda/tickets.cuh"
#include "ops/decoding/cached_tiles.cuh"
#define TUNE(name, value) (getenv(name) ? atoi(getenv(name)) : (value))

namespace {

constexpr int MOST_SPLITS = 16;

struct token_job : cached_tiled_job {
  using cached_tiled_job::cached_tiled_job;
  void *partials = nullptr;  // [key head][split][query head]
  int early = 0;
};

template <typename T, int Width>
struct token_shape {
  static constexpr int ROW_BYTES = Width * sizeof(T), CHUNKS = ROW_BYTES / PRODUCT_CHUNK;
  static constexpr int WARP_KEYS = ROW_BYTES > 128 ? 16 : 32, WARPS = ROW_BYTES > 256 ? 4 : 8;
  static constexpr int BLOCK_KEYS = WARPS * WARP_KEYS;

  // A warp's sums take the place of its keys and values.
  union alignas(128) warp_memory {
    struct {
      T k[WARP_KEYS][Width], v[WARP_KEYS][Width];
    };
    partial_row<Width> partials[WARP_ROWS];
  };
  struct shared {
    T q[WARP_ROWS][Width];
    warp_memory of_warps[WARPS];
  };
};

// Two neighbouring columns of a query's sums, over several parts of the keys.
struct joined_pair {
  float centre = -INFINITY, total = 0;
  float2 sums = {};

  template <int Most, typename Part>
  __device__ __forceinline__ joined_pair(std::integral_constant<int, Most>, int count, int column,
                                         Part part_at) {
    float2 statistics[Most], parts[Most];
#pragma unroll
    for (int i = 0; i < Most; i++) {
      statistics[i] = {-INFINITY, 0}, parts[i] = {};
      if (i >= count) continue;
      statistics[i] = *reinterpret_cast<const float2 *>(&part_at(i).centre);
      parts[i] = *reinterpret_cast<const float2 *>(&part_at(i).accumulators[column]);
    }
    for (float2 part : statistics) centre = fmaxf(centre, part.x);
#pragma unroll
    for (int i = 0; i < Most; i++) {
      float weight = rescale_of(statistics[i].x, centre);
      total += weight * statistics[i].y;
      sums = {sums.x + weight * parts[i].x, sums.y + weight * parts[i].y};
    }
  }
};

template <typename T, int Width>
struct token_block {
  using Shape = token_shape<T, Width>;
  const token_job &job;
  typename Shape::shared &shared;
  int split = blockIdx.x, key_head = blockIdx.y, batch = blockIdx.z;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  typename Shape::warp_memory &own = shared.of_warps[warp];
  int first_age = split * Shape::BLOCK_KEYS + warp * Shape::WARP_KEYS;
  T *keys = static_cast<T *>(job.keys.data) + cached_row(&job.keys, batch, key_head, 0);
  T *values = static_cast<T *>(job.values.data) + cached_row(&job.values, batch, key_head, 0);

  // Brings into L2 what the warp is likely to read first.
  __device__ __forceinline__ void prefetch(cached_span span) const {
    int place = span.end - 1 - first_age - lane % Shape::WARP_KEYS;
    for (int column = 0; place >= span.first && column < job.head_size; column += 64 / sizeof(T)) {
      op_prefetch(keys + place * job.keys.token_stride + column);
      op_prefetch(values + place * job.values.token_stride + column);
    }
    if (warp > 0 || span.end == 0) return;
    for (int i = lane; i < job.head_size; i += 32) {
      if (i < job.pairs) op_prefetch(job.cosines + int64_t{span.end - 1} * job.pairs + i);
      if (i < job.pairs) op_prefetch(job.sines + int64_t{span.end - 1} * job.pairs + i);
      if (job.q.norm) op_prefetch(job.q.norm + i);
      if (job.k.norm) op_prefetch(job.k.norm + i);
    }
  }

  // The token's own key and value are not in the cache yet.
  __device__ __forceinline__ void load_tiles(cached_span span, int age) const {
    constexpr int PASS_ROWS = 32 / Shape::CHUNKS;
    int chunk = lane % Shape::CHUNKS, column = chunk * (Width / Shape::CHUNKS);
    int row = lane / Shape::CHUNKS, newest = span.end - 1 - age;
    if (newest < span.first) return;
    const T *key = keys + (newest - row) * job.keys.token_stride + column;
    const T *value = values + (newest - row) * job.values.token_stride + column;
#pragma unroll
    for (int pass = 0; pass < Shape::WARP_KEYS / PASS_ROWS; pass++, row += PASS_ROWS) {
      bool outside = newest - row < span.first || column >= job.head_size;
      bool cached = pass > 0 || age + row > 0 || !job.position;
      op_copy_async(op_shared_address(chunk_at(own.k, row, chunk)), outside ? keys : key, cached,
                    outside);
      op_copy_async(op_shared_address(chunk_at(own.v, row, chunk)), outside ? values : value,
                    cached, outside);
      key -= PASS_ROWS * job.keys.token_stride;
      value -= PASS_ROWS * job.values.token_stride;
    }
    op_copy_commit();
  }

  // The first warp takes the new key and value, and the others take the queries.
  __device__ __forceinline__ void load_token(int place, bool appends) const {
    if (warp == 0 && split == 0 && job.position) {
      cached_head<Width> k = {job}, v = {job};
      k.load(job.k, cached_row(&job.k, batch, key_head, 0));
      v.load(job.v, cached_row(&job.v, batch, key_head, 0));
      k.load_tables(job.k, place);
      k.widen(job.k);
      v.widen(job.v);
      k.normalise_and_rotate(job.k);
      k.store(own.k, 0);
      v.store(own.v, 0);
      if (appends) k.store(keys + place * job.keys.token_stride);
      if (appends) v.store(values + place * job.values.token_stride);
    }
#pragma unroll 1
    for (int row = warp - 1; warp > 0 && row < job.group; row += Shape::WARPS - 1) {
      cached_head<Width> q = {job};
      q.load(job.q, cached_row(&job.q, batch, key_head * job.group + row, 0));
      q.load_tables(job.q, place);
      q.widen(job.q);
      q.normalise_and_rotate(job.q);
      q.store(shared.q, row);
    }
  }

  __device__ __forceinline__ void attend(cached_span span) const {
    int count = span.end - span.first;
    if (first_age >= count) return;
    online_softmax<T, Width> state;
    const cached_mask mask = {{{0, count}, {0, count}}};
#pragma unroll 1
    for (int age = first_age; age < count;) {
      op_copy_wait<0>();
      __syncwarp();
      cached_attend_tile<Shape::WARP_KEYS>(state, shared.q, own.k, own.v, job, mask, age);
      __syncwarp();
      age += gridDim.x * Shape::BLOCK_KEYS;
      load_tiles(span, age);
    }
#pragma unroll
    for (int row = 0; row < 2; row++) {
      partial_row<Width> &partial = own.partials[lane / 4 + 8 * row];
      float total = state.row_total(row);
      if (lane / 4 + 8 * row >= job.group) continue;
      if (lane % 4 == 0) partial.centre = state.centres[row], partial.total = total;
#pragma unroll
      for (int i = 2 * row; i < Width / 2; i += 4) {
        *reinterpret_cast<float2 *>(&partial.accumulators[column_of(i) + lane % 4 * 2]) = {
            state.accumulators[i], state.accumulators[i + 1]};
      }
    }
  }

  // Calls use(row, column) for this thread's pairs of results.
  template <typename Use>
  __device__ __forceinline__ void each_pair(Use use) const {
#pragma unroll 1
    for (unsigned at = 2 * threadIdx.x; at < job.group * Width; at += 2 * 32 * Shape::WARPS) {
      if (at % Width < job.head_size) use(at / Width, at % Width);
    }
  }

  __device__ __forceinline__ void store(int row, int column, const joined_pair &pair,
                                        bool has_keys) const {
    float inverse = has_keys ? inverse_of<T>(job.softmax, pair.total) : 0;
    const float results[] = {pair.sums.x * inverse, pair.sums.y * inverse};
    op_any_store<2>({job.y.data, job.y.type},
                    cached_row(&job.y, batch, key_head * job.group + row, 0) + column, results);
  }

  __device__ __forceinline__ void join(int count) const {
    int warps = OP_CEIL_DIV(count - split * Shape::BLOCK_KEYS, Shape::WARP_KEYS);
    int splits = min(OP_CEIL_DIV(count, Shape::BLOCK_KEYS), gridDim.x);
    int ticket = batch * job.key_heads + key_head;
    auto *partials = static_cast<partial_row<Width> *>(job.partials) + ticket * gridDim.x * job.group;
    each_pair([&](int row, int column) {
      joined_pair pair(std::integral_constant<int, Shape::WARPS>{}, warps, column,
                       [&](int i) -> auto & { return shared.of_warps[i].partials[row]; });
      if (splits <= 1) return store(row, column, pair, count > 0);
      partial_row<Width> &partial = partials[split * job.group + row];
      *reinterpret_cast<float2 *>(&partial.accumulators[column]) = pair.sums;
      if (column == 0) partial.centre = pair.centre, partial.total = pair.total;
    });
    if (splits <= 1 || !op_is_last_block(job.tickets + ticket, splits)) return;
    each_pair([&](int row, int column) {
      joined_pair pair(std::integral_constant<int, MOST_SPLITS>{}, splits, column,
                       [&](int i) -> auto & { return partials[i * job.group + row]; });
      store(row, column, pair, true);
    });
  }
};

__device__ __forceinline__ int read_position(const cached_job &job) {
  int position = 0;
  if (job.position)
    asm volatile("ld.relaxed.gpu.s32 %0, [%1];" : "=r"(position) : "l"(job.position) : "memory");
  return position;
}

template <typename T, int Width>
__global__ __launch_bounds__(32 * token_shape<T, Width>::WARPS, 2) void token_kernel(
    const __grid_constant__ token_job job) {
  using Shape = token_shape<T, Width>;
  extern __shared__ __align__(128) char memory[];
  if (job.early) op_release_next();
  const token_block<T, Width> block = {job, *reinterpret_cast<typename Shape::shared *>(memory)};
  for (int i = job.group * Width + threadIdx.x; i < WARP_ROWS * Width; i += blockDim.x)
    (&block.shared.q[0][0])[i] = T{};

  // The position changes only between runs, so this guess is nearly always right. With it, the
  // loads need not wait for the position itself.
  int guess = read_position(job);
  cached_span span = job.visible(guess, 0);
  block.prefetch(span);
  op_await_inputs();
  int position = read_position(job);
#pragma unroll 1
  for (;;) {
    if (block.split * Shape::BLOCK_KEYS < span.end - span.first) {
      block.load_tiles(span, block.first_age);
      block.load_token(span.end - 1, guess == position);
    }
    if (guess == position) break;
    op_copy_wait<0>();
    span = job.visible(guess = position, 0);
  }
  int count = span.end - span.first;
  if (block.split > 0 && block.split * Shape::BLOCK_KEYS >= count) return;
  __syncthreads();
  block.attend(span);
  __syncthreads();
  block.join(count);
}

// It depends on the capacity and not on the position, which only the device knows.
int split_count(const cached_job &job, bool has_tickets, const op_target &target) {
  int64_t key_heads = int64_t{job.batch} * job.key_heads;
  if (!has_tickets || key_heads > DECODING_TICKETS) return 1;
  int runs = cached_with_tiles(job, [&](auto element, auto width) {
    int keys = job.params.window ? job.params.window : job.capacity;
    return OP_CEIL_DIV(keys, (token_shape<decltype(element), width>::BLOCK_KEYS));
  });
  return OP_MIN(OP_MIN(runs, TUNE("T_SPLITS", MOST_SPLITS)), OP_CEIL_DIV(target.multiprocessors, key_heads));
}

bool supports(const op_call *call, const op_target *target) {
  cached_tiled_job job(call);
  return cached_tiles_support(call) && job.tokens == 1 && job.group <= WARP_ROWS &&
         OP_MAX(job.batch, job.key_heads) <= UINT16_MAX;
}

void arrange(op_call *call, const op_target *target) {
  cached_tiles_arrange(call, target);
  cached_job job = cached_job_make(call);
  int splits = split_count(job, op_present(&call->inputs[CACHED_TICKETS]), *target);
  if (splits == 1) return;
  call->workspace_size = sizeof(partial_row<ATTENTION_MAX_WIDTH>) * splits * job.batch * job.heads;
}

pipit_status run(const op_call *call, const op_context *context) {
  token_job job(call);
  job.partials = call->workspace;
  job.early = TUNE("T_EARLY", 1);
  dim3 blocks(split_count(job, job.tickets, context->target), job.key_heads, job.batch);
  return cached_with_tiles(job, [&](auto element, auto width) {
    using Shape = token_shape<decltype(element), width>;
    return op_launch(context, token_kernel<decltype(element), width>,
                     {blocks, 32 * Shape::WARPS, sizeof(typename Shape::shared)}, job);
  });
}

}  // namespace

const op_kernel cached_attention_token = {
    "cached_attention_token", OP_CUDA, supports, arrange, run, CACHED_CACHES};
