// Attention in fp16 on mma.sync or wgmma, whose known register layout lets the scores go from the
// first product, through an online softmax, into the second without touching memory.
//
//   cp.async: K and V -> pipeline of key tiles -> S = Q K^T -> softmax -> O += P V -> epilogue
//
// A block has 16 to 128 queries of one head, and all its warps both load and multiply. Either each
// warp has its own 16 queries, or four warps split the keys and join their partial results.
#include "ops/attention/attention.h"
#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/hopper.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/mma.cuh"
#include "ops/gemm/product.h"

namespace {

constexpr int WARP_ROWS = 16, CHUNK = 8;
constexpr float LOG2_E = 1.4426950408889634f;

// Each warp has 16 queries, and `WarpKeys` keys of every stage. Many query warps read the keys from
// L2 seldom, which a large batch needs. Many key warps finish a few queries soon.
// `Wgmma` warps multiply in fours, on wgmma.
template <int Width, int QueryWarps, int KeyWarps, int WarpKeys, bool Wgmma = false>
struct tiling {
  static constexpr bool wgmma = Wgmma;
  static constexpr int width = Width, warp_keys = WarpKeys, key_warps = KeyWarps;
  static constexpr int warps = QueryWarps * KeyWarps, threads = 32 * warps;
  static constexpr int queries = WARP_ROWS * QueryWarps, stage_keys = WarpKeys * KeyWarps;

  static constexpr int stages = Width * stage_keys > 64 * 64 ? 2 : 3;

  union shared {
    struct {
      __half q[queries][Width], k[stages][stage_keys][Width], v[stages][stage_keys][Width];
    } in;
    struct {                                               // for joining the key warps' results
      float accumulators[KeyWarps][WARP_ROWS][Width + 8];  // padded, to spread rows over the banks
      float2 scales[KeyWarps][WARP_ROWS];  // the highest score, and the weights' total
    } out;
  };
  static_assert(QueryWarps == 1 || KeyWarps == 1);
  static_assert(sizeof(shared) <= 99 * 1024, "consumer cards have no more");
};

// A thread's share of its warp's rows: rows lane / 4 and 8 more, and two columns in each 8.
template <int Width>
struct running {
  float accumulators[Width / 8][4] = {};
  float highest[2] = {-INFINITY, -INFINITY}, total[2] = {};
};

template <typename T>
__device__ T *head_of(const attention_job &job, int operand, const int (&place)[3]) {
  const attention_operand &own = job.operands[operand];
  return static_cast<T *>(own.data) + place[0] * own.leading[0] + place[1] * own.leading[1] +
         place[2] * own.leading[2];
}

// Each row has its chunks in another order, so that a chunk of eight rows covers all the banks.
template <typename Half, int Width>
__device__ Half *chunk_at(Half (*tile)[Width], int row, int chunk) {
  return &tile[row][(chunk ^ (Width == 32 ? row >> 1 & 3 : row & 7)) * CHUNK];
}

// Rows past `end` and columns past `width` are filled with zeros.
template <int Threads, int Rows, int Width>
__device__ void load_rows(__half (&tile)[Rows][Width], const __half *matrix, int64_t stride,
                          int first, int end, int width) {
  constexpr int ROW_CHUNKS = Width / CHUNK, PASS_ROWS = Threads / ROW_CHUNKS;
  int row = threadIdx.x / ROW_CHUNKS, column = threadIdx.x % ROW_CHUNKS * CHUNK;
  const __half *source = matrix + (first + row) * stride + column;
#pragma unroll
  for (int pass = 0; pass < Rows; pass += PASS_ROWS, source += PASS_ROWS * stride) {
    bool outside = first + row + pass >= end || column >= width;
    op_copy_async(op_shared_address(chunk_at(tile, row + pass, column / CHUNK)),
                  outside ? matrix : source, Rows >= PASS_ROWS || row < Rows, outside);
  }
}

// With no mask, scores stay unscaled until they are exponentiated, which saves two steps each.
__device__ bool is_plain(const attention_job &job) {
  return !job.operands[ATTENTION_MASK].data && job.params.scale > 0;
}

// Scales the scores, adds the mask, and rules out the keys that a query does not see.
template <int Blocks>
__device__ void mask_scores(float (&scores)[Blocks][4], const attention_job &job, const float *mask,
                            int first_query, int first_key) {
  int end = first_key + 8 * Blocks;
  if (is_plain(job) && end <= job.keys && (!job.params.causal || end <= first_query)) return;
  const attention_operand &layout = job.operands[ATTENTION_MASK];
  int query = first_query + threadIdx.x % 32 / 4, key = first_key + threadIdx.x % 4 * 2;
  float scale = is_plain(job) ? 1 : job.params.scale;
#pragma unroll
  for (int half = 0; half < 2; half++, query += 8) {
    int seen = (job.params.causal ? min(job.keys, query + 1) : job.keys) - key;
    float addends[2 * Blocks] = {};
    if (layout.data) {
      const float *row = mask + min(query, job.queries - 1) * layout.row + key;
#pragma unroll
      for (int i = 0; i < 2 * Blocks; i++) {
        if (i / 2 * 8 + i % 2 < seen) addends[i] = row[i / 2 * 8 + i % 2];
      }
      if (job.params.mask_fills) {
#pragma unroll
        for (int i = 0; i < 2 * Blocks; i++) {
          if (addends[i] != 0) scores[i / 2][2 * half + i % 2] = 0;
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * Blocks; i++) {
      float &score = scores[i / 2][2 * half + i % 2];
      score = i / 2 * 8 + i % 2 < seen ? score * scale + addends[i] : -INFINITY;
    }
  }
}

// exp(score - highest), and 0 where both are -infinity. The difference comes first, as a mask of
// -3.4e38 would overflow if it were scaled.
__device__ float weight_of(const attention_job &job, float score, float highest) {
  float factor = is_plain(job) ? job.params.scale * LOG2_E : LOG2_E;
  return op_fast_exp2((score - (highest == -INFINITY ? 0 : highest)) * factor);
}

// The factor that brings accumulators from one highest score to another. It is 0, not NaN, where
// both are +infinity: the total is NaN by then.
__device__ float rescale_of(const attention_job &job, float before, float highest) {
  return fmaxf(weight_of(job, before, highest), 0);
}

// Turns scores into weights, and rescales what has been summed to the new highest score. A NaN goes
// into the total alone, so that the results can still be made zeros.
template <int Blocks, int Width>
__device__ void update_softmax(float (&scores)[Blocks][4], running<Width> &state,
                               const attention_job &job) {
  float factor = job.params.scale * LOG2_E, shifts[2];
#pragma unroll
  for (int half = 0; half < 2; half++) {
    float highest = state.highest[half];
#pragma unroll
    for (int i = 0; i < 2 * Blocks; i++) highest = fmaxf(highest, scores[i / 2][2 * half + i % 2]);
    highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 1));
    highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 2));
    float rescale = rescale_of(job, state.highest[half], highest);
    state.highest[half] = highest;
    shifts[half] = highest == -INFINITY ? 0 : highest * factor;
    state.total[half] *= rescale;
#pragma unroll
    for (int i = 0; i < Width / 4; i++) state.accumulators[i / 2][2 * half + i % 2] *= rescale;
  }
  // A large shift is rounded by too much to be subtracted after the scaling.
  bool fused = is_plain(job) && fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) < 1024;
  if (fused) {
#pragma unroll
    for (int i = 0; i < 4 * Blocks; i++) {
      scores[i / 4][i % 4] = op_fast_exp2(scores[i / 4][i % 4] * factor - shifts[i % 4 / 2]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4 * Blocks; i++) {
      scores[i / 4][i % 4] = weight_of(job, scores[i / 4][i % 4], state.highest[i % 4 / 2]);
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * Blocks; i++) state.total[i % 4 / 2] += scores[i / 4][i % 4];
  if (__builtin_expect(__any_sync(~0u, isnan(state.total[0] + state.total[1])), 0)) {
#pragma unroll
    for (int i = 0; i < 4 * Blocks; i++) scores[i / 4][i % 4] = fmaxf(scores[i / 4][i % 4], 0);
  }
}

// A warp's work on `Keys` keys, from row 0 of `k` and `v`.
template <int Keys, int Width>
__device__ void attend(running<Width> &state, const uint32_t (&q)[Width / 16][4],
                       const __half (*k)[Width], const __half (*v)[Width], const attention_job &job,
                       const float *mask, int first_query, int first_key) {
  int lane = threadIdx.x % 32;
  float scores[Keys / 8][4] = {};
  uint32_t b[4];
#pragma unroll
  for (int k_step = 0; k_step < Width / 16; k_step++) {
#pragma unroll
    for (int pair = 0; pair < Keys / 16; pair++) {
      op_load_matrices(
          b, chunk_at(k + 16 * pair, lane / 16 * 8 + lane % 8, 2 * k_step + lane / 8 % 2));
      op_mma(scores[2 * pair], q[k_step], b[0], b[1]);
      op_mma(scores[2 * pair + 1], q[k_step], b[2], b[3]);
    }
  }
  mask_scores(scores, job, mask, first_query, first_key);
  update_softmax(scores, state, job);
#pragma unroll
  for (int pair = 0; pair < Keys / 16; pair++) {
    const float *low = scores[2 * pair], *high = scores[2 * pair + 1];
    uint32_t weights[4] = {op_round_pair(low[0], low[1]), op_round_pair(low[2], low[3]),
                           op_round_pair(high[0], high[1]), op_round_pair(high[2], high[3])};
#pragma unroll
    for (int column = 0; column < Width / 16; column++) {
      op_load_matrices_transposed(b, chunk_at(v + 16 * pair, lane % 16, 2 * column + lane / 16));
      op_mma(state.accumulators[2 * column], weights, b[0], b[1]);
      op_mma(state.accumulators[2 * column + 1], weights, b[2], b[3]);
    }
  }
}

// The same for a warpgroup. At this width, chunk_at() gives the layout that wgmma reads.
template <int Keys>
__device__ __forceinline__ void attend_wgmma(running<64> &state, const uint32_t (&q)[4][4],
                                             const void *k, const void *v, const attention_job &job,
                                             const float *mask, int first_query, int first_key) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  uint32_t k_place = op_wgmma_place(op_shared_address(k));
  uint32_t v_place = op_wgmma_place(op_shared_address(v));
  float scores[Keys / 8][4];
  auto &flat_scores = reinterpret_cast<float(&)[Keys / 2]>(scores);
  auto &flat_accumulators = reinterpret_cast<float(&)[32]>(state.accumulators);
  op_wgmma_begin();
#pragma unroll
  for (int k_step = 0; k_step < 4; k_step++) {
    op_wgmma_halves<false>(flat_scores, q[k_step], k_place + 2 * k_step, k_step > 0);
  }
  op_wgmma_commit();
  op_wgmma_wait<0>();
  op_wgmma_settle(flat_scores);
  if (first_query < job.queries) {
    mask_scores(scores, job, mask, first_query, first_key);
    update_softmax(scores, state, job);
  }
  uint32_t weights[Keys / 4];
#pragma unroll
  for (int i = 0; i < Keys / 4; i++) {
    weights[i] = op_round_pair(flat_scores[2 * i], flat_scores[2 * i + 1]);
    asm volatile("" : "+r"(weights[i]));
  }
  op_wgmma_settle(flat_accumulators);
  op_wgmma_begin();
#pragma unroll
  for (int pair = 0; pair < Keys / 16; pair++) {
    op_wgmma_halves<true>(flat_accumulators, &weights[4 * pair], v_place + 128 * pair, true);
  }
  op_wgmma_commit();
  op_wgmma_wait<0>();
  op_wgmma_settle(flat_accumulators);
#endif
}

__device__ float sum_over_row(float share) {
  share += __shfl_xor_sync(~0u, share, 1);
  return share + __shfl_xor_sync(~0u, share, 2);
}

// What normalises a row's accumulators. Zeros times a value that is not finite are still NaN.
__device__ float inverse_of(const attention_job &job, float total) {
  return total > 0 || !job.params.zero_nan ? __fdividef(1, total) : 0;
}

// Normalises a warp's own rows, and stores them 16 bytes at a time by way of its rows of `tile`.
template <int Width>
__device__ void store_rows(__half (*tile)[Width], const running<Width> &state,
                           const attention_job &job, __half *y, int first_query) {
  int lane = threadIdx.x % 32;
  __syncwarp();
#pragma unroll
  for (int half = 0; half < 2; half++) {
    op_fragment<Width / 4> results;
#pragma unroll
    for (int i = 0; i < Width / 4; i++) results.at[i] = state.accumulators[i / 2][2 * half + i % 2];
    results.scale(inverse_of(job, sum_over_row(state.total[half])));
    auto rounded = results.template round<__half>();
#pragma unroll
    for (int chunk = 0; chunk < Width / CHUNK; chunk++) {
      reinterpret_cast<uint32_t *>(chunk_at(tile, lane / 4 + 8 * half, chunk))[lane % 4] =
          rounded.words[chunk];
    }
  }
  __syncwarp();
  constexpr int ROW_CHUNKS = Width / CHUNK;
#pragma unroll
  for (int pass = 0; pass < WARP_ROWS; pass += 32 / ROW_CHUNKS) {
    int row = pass + lane / ROW_CHUNKS, chunk = lane % ROW_CHUNKS;
    if (first_query + row >= job.queries || chunk * CHUNK >= job.width) continue;
    reinterpret_cast<uint4 *>(y + (first_query + row) * job.operands[ATTENTION_Y].row)[chunk] =
        *reinterpret_cast<const uint4 *>(chunk_at(tile, row, chunk));
  }
}

// Joins the key warps' accumulators, normalises them, and stores them 16 bytes at a time.
template <typename Tiling>
__device__ void join_rows(typename Tiling::shared &shared, running<Tiling::width> &state,
                          const attention_job &job, __half *y, int first_query) {
  auto &out = shared.out;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  __syncthreads();
#pragma unroll
  for (int half = 0; half < 2; half++) {
    int row = lane / 4 + 8 * half;
    float total = sum_over_row(state.total[half]);
    if (lane % 4 == 0) out.scales[warp][row] = {state.highest[half], total};
#pragma unroll
    for (int block = 0; block < Tiling::width / 8; block++) {
      *reinterpret_cast<float2 *>(&out.accumulators[warp][row][8 * block + lane % 4 * 2]) = {
          state.accumulators[block][2 * half], state.accumulators[block][2 * half + 1]};
    }
  }
  __syncthreads();
  constexpr int ROW_CHUNKS = Tiling::width / CHUNK;
  for (int i = threadIdx.x; i < Tiling::queries * ROW_CHUNKS; i += Tiling::threads) {
    int query = i / ROW_CHUNKS, column = i % ROW_CHUNKS * CHUNK;
    if (first_query + query >= job.queries || column >= job.width) continue;
    float highest = -INFINITY, total = 0;
    op_fragment<CHUNK> results = {};
    for (int w = 0; w < Tiling::key_warps; w++) {
      highest = fmaxf(highest, out.scales[w][query].x);
    }
    for (int w = 0; w < Tiling::key_warps; w++) {
      float2 scale = out.scales[w][query];
      float weight = rescale_of(job, scale.x, highest);
      total += weight * scale.y;
      const float *part = static_cast<const float *>(
          __builtin_assume_aligned(&out.accumulators[w][query][column], 16));
      for (int c = 0; c < CHUNK; c++) results.at[c] += weight * part[c];
    }
    results.scale(inverse_of(job, total));
    op_store<CHUNK>(y + (first_query + query) * job.operands[ATTENTION_Y].row + column,
                    results.round<__half>().words);
  }
}

template <typename Tiling>
__global__ void __launch_bounds__(Tiling::threads,
                                  (Tiling::width > 64 ? 256 : 512) / Tiling::threads)
    attention_kernel(const __grid_constant__ attention_job job, int query_tiles) {
  extern __shared__ __align__(1024) uint4 memory[];
  auto &shared = *reinterpret_cast<typename Tiling::shared *>(memory);
  auto &in = shared.in;
  int head = blockIdx.x / query_tiles, tile = blockIdx.x % query_tiles;
  // Under a causal mask the last queries have the most work, so they start first.
  int first_query = (job.params.causal ? query_tiles - 1 - tile : tile) * Tiling::queries;
  int place[] = {head / job.leading[2] / job.leading[1], head / job.leading[2] % job.leading[1],
                 head % job.leading[2]};
  const __half *k = head_of<__half>(job, ATTENTION_K, place);
  const __half *v = head_of<__half>(job, ATTENTION_V, place);
  const float *mask = head_of<float>(job, ATTENTION_MASK, place);
  int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  int own_row = warp / Tiling::key_warps * WARP_ROWS;
  int own_key = warp % Tiling::key_warps * Tiling::warp_keys;
  int keys = job.params.causal ? min(job.keys, first_query + Tiling::queries) : job.keys;
  auto load_stage = [&](int stage) {
    int first = stage * Tiling::stage_keys;
    if (first < keys) {
      load_rows<Tiling::threads>(in.k[stage % Tiling::stages], k, job.operands[ATTENTION_K].row,
                                 first, keys, job.width);
      load_rows<Tiling::threads>(in.v[stage % Tiling::stages], v, job.operands[ATTENTION_V].row,
                                 first, keys, job.width);
    }
    op_copy_commit();
  };

  op_await_inputs();
  load_rows<Tiling::threads>(in.q, head_of<__half>(job, ATTENTION_Q, place),
                             job.operands[ATTENTION_Q].row, first_query, job.queries, job.width);
  load_stage(0);
  load_stage(1);
  running<Tiling::width> state;
  uint32_t q[Tiling::width / 16][4];
  for (int stage = 0; stage * Tiling::stage_keys < keys; stage++) {
    op_copy_wait<1>();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (Tiling::wgmma) op_fence_async();
#endif
    __syncthreads();
    if (Tiling::stages > 2) load_stage(stage + 2);
#pragma unroll
    for (int k_step = 0; stage == 0 && k_step < Tiling::width / 16; k_step++) {
      op_load_matrices(q[k_step], chunk_at(in.q + own_row, lane % 16, 2 * k_step + lane / 16));
    }
    int query = first_query + own_row, key = stage * Tiling::stage_keys + own_key;
    constexpr int unit_rows = Tiling::wgmma ? 4 * WARP_ROWS : WARP_ROWS;
    int top = query / unit_rows * unit_rows;
    int left =
        top >= job.queries ? 0 : (job.params.causal ? min(keys, top + unit_rows) : keys) - key;
    const auto *own_k = &in.k[stage % Tiling::stages][own_key],
               *own_v = &in.v[stage % Tiling::stages][own_key];
    auto take = [&](auto count) {
      if constexpr (Tiling::wgmma) {
        attend_wgmma<decltype(count)::value>(state, q, own_k, own_v, job, mask, query, key);
      } else {
        attend<decltype(count)::value>(state, q, own_k, own_v, job, mask, query, key);
      }
    };
    if (left > 16) {
      take(std::integral_constant<int, Tiling::warp_keys>{});
    } else if (left > 0) {  // a class token often makes one key more than the tiles hold
      take(std::integral_constant<int, 16>{});
    }
    if (Tiling::stages == 2) {
      __syncthreads();
      load_stage(stage + 2);
    }
  }
  __half *y = head_of<__half>(job, ATTENTION_Y, place);
  if constexpr (Tiling::key_warps == 1) {
    store_rows(in.q + own_row, state, job, y, first_query + own_row);
  } else {
    join_rows<Tiling>(shared, state, job, y, first_query);
  }
}

template <typename Tiling>
pipit_status launch(const attention_job &job, const op_context *context) {
  int query_tiles = OP_CEIL_DIV(job.queries, Tiling::queries);
  op_grid grid = {unsigned(job.heads) * query_tiles, Tiling::threads,
                  sizeof(typename Tiling::shared)};
  return op_launch(context, attention_kernel<Tiling>, grid, job, query_tiles);
}

template <int Width>
pipit_status launch_width(const attention_job &job, const op_context *context) {
  int64_t narrow_blocks = int64_t{job.heads} * OP_CEIL_DIV(job.queries, WARP_ROWS);
  if (narrow_blocks <= 2 * context->target.multiprocessors) {
    return launch<tiling<Width, 1, 4, (Width > 64 ? 16 : 32)>>(job, context);
  }
  if (Width == 64 && context->target.sm90a) return launch<tiling<64, 4, 1, 64, true>>(job, context);
  return launch<tiling<Width, (Width > 64 ? 4 : 8), 1, 64>>(job, context);
}

pipit_status run(const op_call *call, const op_context *context) {
  attention_job job = attention_job_make(call);
  if (job.width <= 32) return launch_width<32>(job, context);
  return job.width <= 64 ? launch_width<64>(job, context) : launch_width<128>(job, context);
}

void arrange(op_call *call, const op_target *) {
  pipit_tensor *y = &call->outputs[0], *mask = &call->inputs[ATTENTION_MASK];
  int last = y->rank - 1;
  for (int i = 0; i < ATTENTION_MASK; i++) {
    product_arrange_chunks(&call->inputs[i], PIPIT_FLOAT16, last);
  }
  if (op_present(mask)) mask->type = PIPIT_FLOAT32;
  if (mask->shape[last] > 1 && mask->strides[last] != 1) op_layout_dense(mask);
  y->type = PIPIT_FLOAT16;
  attention_arrange_result(call);
}

}  // namespace

const op_kernel attention_mma = {"attention_mma", OP_CUDA, nullptr,
                                 arrange,         run,     (1u << ATTENTION_MASK) - 1};
