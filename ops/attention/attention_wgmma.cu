// Attention in fp16 on wgmma, fed by TMA.
//
// A warpgroup has 64 queries, and takes 64 keys at a time. Stage t holds V(t - 1) and K(t), so that
// it issues both products at once, and its softmax runs under the other warpgroups' products:
//
//   tensor cores:  O += P(t - 1) V(t - 1), S(t) = Q K(t)^T | other warpgroups
//   warps:         free stage t - 1                        | P(t) = softmax of S(t)
//
// A block's query groups share a pipeline. Its key groups have one each, take the tiles in turn,
// and join their results. A producer warp would cost the registers of a whole warpgroup, so the
// last warp to free a stage has it refilled.
#include "ops/attention/attention_hopper.h"
#include "ops/attention/softmax.cuh"
#include "ops/cuda/hopper.cuh"
#include "ops/cuda/launch.cuh"

namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int TILE = ATTENTION_TILE_ROWS, STAGES = ATTENTION_STAGES;
constexpr int BOX_ROW_BYTES = ATTENTION_BOX_COLUMNS * sizeof(__half),
              BOX_BYTES = TILE * BOX_ROW_BYTES;

struct block_header {
  uint64_t queries_full, full[2 * STAGES];
  unsigned freed[2 * STAGES];  // by how many warps
  int seen_keys;               // the block's queries see none beyond
};

// A key group's stages, which follow the header. Its tile t is the head's t * key_groups + group.
template <int Width>
struct key_pipeline {
  static constexpr int boxes = Width / ATTENTION_BOX_COLUMNS, tile_bytes = boxes * BOX_BYTES;
  const attention_hopper_job &own;
  block_header &header;
  int group, heads[3];  // where the maps of Q, K and V have the head
  int tiles;

  __device__ void end_at(int keys) {
    tiles = (OP_CEIL_DIV(keys, TILE) + own.key_groups - 1 - group) >> (own.key_groups - 1);
  }

  __device__ int first_key(int tile) const { return (tile * own.key_groups + group) * TILE; }
  __device__ int stage(unsigned tile) const { return group * STAGES + tile % STAGES; }
  __device__ uint32_t full(int tile) const { return op_shared_address(&header.full[stage(tile)]); }
  __device__ uint32_t keys(int tile) const { return earlier_values(tile) + tile_bytes; }
  __device__ uint32_t earlier_values(int tile) const {
    return op_shared_address(&header) + ATTENTION_HEADER_BYTES + stage(tile) * 2 * tile_bytes;
  }

  __device__ void load_rows(uint32_t to, int operand, int row, uint32_t barrier) const {
    for (int box = 0; box < boxes; box++) {
      op_tma_load(to + box * BOX_BYTES, own.maps[operand],
                  {box * ATTENTION_BOX_COLUMNS, row, heads[operand]}, barrier);
    }
  }

  __device__ void load(int tile) const {
    op_barrier_expect(full(tile), ((tile < tiles) + (tile > 0)) * tile_bytes);
    if (tile < tiles) load_rows(keys(tile), ATTENTION_K, first_key(tile), full(tile));
    if (tile > 0) load_rows(earlier_values(tile), ATTENTION_V, first_key(tile - 1), full(tile));
  }

  __device__ void wait(unsigned tile) const { op_barrier_wait(full(tile), tile / STAGES % 2); }

  __device__ void free(int tile, unsigned warps) const {
    if (tile + STAGES > tiles || !op_elect()) return;
    if (atomicInc(&header.freed[stage(tile)], warps - 1) == warps - 1) load(tile + STAGES);
  }
};

// Takes a warpgroup through all the pipeline's tiles, which `warps` share.
template <int Width, typename Mask>
__device__ __forceinline__ void attend(online_softmax<__half, Width> &state,
                                       const key_pipeline<Width> &pipeline, Mask &mask,
                                       uint32_t q_tile, bool has_queries, int warps) {
  const attention_job &job = pipeline.own.job;
  uint32_t weights[TILE / 4];
  auto begin = [&](int tile, auto earlier_keys) {
    pipeline.wait(tile);
    state.settle();
    op_wgmma_begin();
    uint32_t values = op_wgmma_place(pipeline.earlier_values(tile));
#pragma unroll
    for (int key = 0; key < earlier_keys.value; key += 16) {
#pragma unroll
      for (int box = 0; box < pipeline.boxes; box++) {
        op_wgmma_halves<true>(reinterpret_cast<float(&)[32]>(state.accumulators[32 * box]),
                              &weights[key / 4],
                              values + (box * BOX_BYTES + key * BOX_ROW_BYTES) / 16, true);
      }
    }
  };
  auto take = [&](int tile, auto earlier_keys, auto keys) {
    constexpr bool is_first = earlier_keys.value == 0;
    float scores[keys.value / 2];
    begin(tile, earlier_keys);
#pragma unroll
    for (int k_step = 0; k_step < Width / 16; k_step++) {
      int step = k_step / 4 * BOX_BYTES / 16 + k_step % 4 * 2;
      op_wgmma(__half{}, scores, op_wgmma_place(q_tile) + step,
               op_wgmma_place(pipeline.keys(tile)) + step, k_step > 0);
    }
    op_wgmma_commit();
    if (!is_first) pipeline.free(tile - 1, warps);
    op_wgmma_wait<0>();
    op_wgmma_settle(scores);
    state.settle();
    if (has_queries) {
      float scale = mask.apply(scores, job, pipeline.first_key(tile), job.params.scale);
      if (tile + 1 < pipeline.tiles) mask.fetch(job, pipeline.first_key(tile + 1));
      if (is_first || !state.try_weighing(scores, scale, weights)) {
        state.weigh(scores, scale, job.params.zero_nan);
        op_traits<__half>::round<keys.value / 2>(scores, weights, false);
      }
    }
#pragma unroll
    for (int i = 0; i < keys.value / 4; i++) asm volatile("" : "+r"(weights[i]));
  };
  auto finish = [&](auto earlier_keys) {
    begin(pipeline.tiles, earlier_keys);
    op_wgmma_commit();
    op_wgmma_wait<0>();
    state.settle();
  };
  std::integral_constant<int, TILE> whole;
  std::integral_constant<int, 16> few;
  // A class token often makes one key more than the tiles hold.
  int last = pipeline.tiles - 1;
  bool ends_short = last > 0 && job.keys - pipeline.first_key(last) <= few.value;
  take(0, std::integral_constant<int, 0>{}, whole);
#pragma unroll 1
  for (int tile = 1; tile <= last - ends_short; tile++) take(tile, whole, whole);
  if (!ends_short) return finish(whole);
  take(last, whole, few);
  finish(few);
}

#endif  // __CUDA_ARCH_FEAT_SM90_ALL

// A block is (128, query groups, key groups).
template <int Width, bool Masked>
__global__ void __launch_bounds__(128 * ATTENTION_RESIDENT_GROUPS(Width, Masked), 1)
    attention_kernel(const __grid_constant__ attention_hopper_job own) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  const attention_job &job = own.job;
  auto &header = *reinterpret_cast<block_header *>(memory);
  int warp = op_uniform(threadIdx.x / 32), query_group = op_uniform(threadIdx.y),
      key_group = op_uniform(threadIdx.z);
  bool skips = Masked && own.finite;
  uint32_t head_index = blockIdx.x, query_tile = blockIdx.x;
  if (skips) {  // the last queries tend to see the most keys, so they start first
    head_index = op_divisor_take(&own.heads, &query_tile);
    query_tile = own.query_tiles.value - 1 - query_tile;
  } else {
    query_tile = op_divisor_take(&own.query_tiles, &head_index);
  }
  int queries = own.query_groups * TILE, first_query = query_tile * queries;
  int busy_groups = first_query + TILE < job.queries ? own.query_groups : 1;
  int own_row = query_group * TILE + warp * WARP_ROWS;
  attention_head head(job, head_index);
  key_pipeline<Width> pipeline = {own, header, key_group};
  for (int i = 0; i < OP_COUNT(own.maps); i++)
    pipeline.heads[i] = static_cast<uint64_t>(head.offset(job, i)) / ATTENTION_HEAD_UNIT;
  pipeline.end_at(job.keys);
  uint32_t q_tile =
      op_shared_address(memory) + own.queries_offset + query_group * pipeline.tile_bytes;
  uint32_t queries_full = op_shared_address(&header.queries_full);
  // The first warps of a key group start a stage each, and the last of a query group its queries.
  bool starts_stage = query_group == 0 && warp < STAGES;
  if (starts_stage && op_elect()) {
    op_tma_prefetch_map(own.maps[warp]);
    op_barrier_init(pipeline.full(warp), 1);
    header.freed[pipeline.stage(warp)] = 0;
    if (warp + key_group == 0) op_barrier_init(queries_full, busy_groups), header.seen_keys = 0;
    op_barrier_publish();
  }
  auto start_stage = [&] {
    if (starts_stage && pipeline.tiles >= max(warp, 1) && op_elect()) pipeline.load(warp);
  };
  __syncthreads();

  op_await_inputs();
  if (warp == STAGES && key_group == 0 && query_group < busy_groups && op_elect()) {
    op_barrier_expect(queries_full, pipeline.tile_bytes);
    pipeline.load_rows(q_tile, ATTENTION_Q, first_query + query_group * TILE, queries_full);
  }
  if (!skips) start_stage();
  static_assert(STAGES == 3 && ATTENTION_SCAN_PARTS == 32);
  bool finite = skips && own.finite[head_index * ATTENTION_SCAN_PARTS + threadIdx.x % 32];
  warp_mask<Masked, TILE> mask(job, head, first_query + own_row);
  if (skips) {
    bool hides = finite && mask.clear_end > 0 && mask.fills[0] <= own.hiding_fill &&
                 mask.fills[1] <= own.hiding_fill;
    int seen = __all_sync(~0u, hides) ? min(mask.filled_from, job.keys) : job.keys;
    if (op_elect()) atomicMax(&header.seen_keys, seen);
    __syncthreads();
    pipeline.end_at(op_uniform(header.seen_keys));
    start_stage();
  }
  mask.fetch(job, pipeline.first_key(0));
  online_softmax<__half, Width> state;
  if (query_group < busy_groups && pipeline.tiles > 0) {
    op_barrier_wait(queries_full, 0);
    attend(state, pipeline, mask, q_tile, first_query + own_row < job.queries, 4 * busy_groups);
  }
  __half *y = head.matrix<__half>(job, ATTENTION_Y);
  if (own.key_groups > 1) {
    static_assert(2 * TILE * sizeof(partial_row<Width>) <= 2 * STAGES * pipeline.tile_bytes);
    join_rows(reinterpret_cast<partial_row<Width> *>(memory + ATTENTION_HEADER_BYTES), state, job,
              y, first_query, queries, 2, key_group * queries + own_row);
  } else {
    // The results leave by way of the queries' tile, once the whole warpgroup has read that.
    query_group ? op_named_wait(2, 128) : op_named_wait(1, 128);
    store_rows(reinterpret_cast<__half(*)[Width]>(memory + own.queries_offset) + own_row, state,
               job, y, first_query + own_row);
  }
#endif
}

// A key or a value that is not finite reaches even the queries that it is hidden from, so a head's
// tiles can be skipped only if it has none.
__global__ void scan_kernel(const __grid_constant__ attention_job job, int *finite) {
  attention_head head(job, blockIdx.x / ATTENTION_SCAN_PARTS);
  int rows = blockDim.y * ATTENTION_SCAN_PARTS, column = threadIdx.x * 8;
  const __half *k = head.matrix<__half>(job, ATTENTION_K) + column;
  const __half *v = head.matrix<__half>(job, ATTENTION_V) + column;
  __half2 zeros = {};
  op_await_inputs();
#pragma unroll 4
  for (int key = blockIdx.x % ATTENTION_SCAN_PARTS * blockDim.y + threadIdx.y; key < job.keys;
       key += rows) {
    uint32_t words[8];
    op_load<8>(words, k + key * job.operands[ATTENTION_K].row);
    op_load<8>(words + 4, v + key * job.operands[ATTENTION_V].row);
    for (uint32_t word : words) zeros = __hfma2(op_traits<__half>::pair(word), {}, zeros);
  }
  int all_finite = __syncthreads_and(__hbeq2(zeros, {}));
  if (threadIdx.x == 0 && threadIdx.y == 0) finite[blockIdx.x] = all_finite;
}

}  // namespace

pipit_status attention_hopper_run(const op_call *call, const op_context *context) {
  const auto &own = *static_cast<const attention_hopper_job *>(call->state);
  unsigned heads = own.job.heads;
  if (own.finite) {
    OP_TRY(op_launch(context, scan_kernel,
                     {heads * ATTENTION_SCAN_PARTS, dim3(own.job.width / 8, 8)}, own.job,
                     own.finite));
  }
  op_grid grid = {heads * own.query_tiles.value, dim3(128, own.query_groups, own.key_groups),
                  static_cast<size_t>(own.shared_bytes)};
  bool plain = attention_is_plain(&own.job);
  auto narrow = plain ? attention_kernel<64, false> : attention_kernel<64, true>;
  auto wide = plain ? attention_kernel<128, false> : attention_kernel<128, true>;
  return op_launch(context, own.job.width <= 64 ? narrow : wide, grid, own);
}
