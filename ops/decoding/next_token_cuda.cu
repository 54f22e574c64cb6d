// pipit.NextToken in two launches, with no sort.
//
// The first finds each warp's best score, which is all that a greedy choice needs. In the second,
// every block lists its tokens that top-k or top-p may keep, and the last block to finish draws
// one. The list's order varies, but only maxima and integer sums are taken of it.
#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/tickets.cuh"
#include "ops/decoding/next_token.h"

namespace {

constexpr int THREADS = 512, WARPS = THREADS / 32, THREAD_TOKENS = OP_VECTOR;

// A number and a token, which compare as the number does. Among equals the first token is highest.
using entry = unsigned long long;
// A probability relative to the best token's, in units of 2^-38.
using mass = unsigned long long;

using thread_scores = op_array<float, THREAD_TOKENS>;

struct alignas(16) candidate {
  entry noisy;
  uint32_t order;  // of its score
  float weight;    // its probability over the best token's
};

struct tallies {
  int finished_blocks, candidates;
  mass unlisted;
};

struct choice_job : next_job {
  int warps;  // of the grid
  tallies *tally;
  entry *best_of_warps;
  candidate *candidates;
  float *scores;
};

__device__ __forceinline__ uint32_t order_of(float number) {
  uint32_t bits = __float_as_uint(number + 0.0f);  // -0 equals 0
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ __forceinline__ float number_of(uint32_t order) {
  return __uint_as_float(order >> 31 ? order << 1 >> 1 : ~order);
}

__device__ __forceinline__ entry entry_of(float number, int token) {
  return isnan(number) ? 0 : entry{order_of(number)} << 32 | ~static_cast<uint32_t>(token);
}

__device__ __forceinline__ int token_of(entry best) { return ~static_cast<uint32_t>(best); }

__device__ __forceinline__ mass mass_of(float weight) { return __float2ull_rn(weight * 0x1p38f); }

__device__ __forceinline__ entry warp_highest(entry own) {
  uint32_t order = op_warp_max(static_cast<uint32_t>(own >> 32));
  return entry{order} << 32 | op_warp_max(own >> 32 == order ? uint32_t(own) : 0);
}

__device__ __forceinline__ mass warp_sum(mass own) {
  for (int distance = 16; distance > 0; distance /= 2) own += __shfl_xor_sync(~0u, own, distance);
  return own;
}

// Gives every thread the block's result. Zero must change nothing.
template <typename Reduce>
__device__ __forceinline__ entry over_block(entry own, Reduce over_warp) {
  __shared__ entry of_warps[WARPS];
  own = over_warp(own);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  return over_warp(threadIdx.x % 32 < WARPS ? of_warps[threadIdx.x % 32] : 0);
}

// A warp's tokens are spread over the vocabulary, whose likely tokens tend to be its first.
__device__ __forceinline__ int first_token(const choice_job &job) {
  return (threadIdx.x % 32 * job.warps + blockIdx.x * WARPS + threadIdx.x / 32) * THREAD_TOKENS;
}

// A bit for each of the thread's tokens that the sequence has.
__device__ __forceinline__ unsigned find_repeated(const choice_job &job) {
  __shared__ unsigned repeated[THREADS];
  repeated[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadIdx.x, place = next_token_place(&job); i < place; i += THREADS) {
    unsigned token = job.history[i], run = token / THREAD_TOKENS, warp = run % job.warps;
    if (token < job.vocabulary && warp / WARPS == blockIdx.x)
      atomicOr(&repeated[warp % WARPS * 32 + run / job.warps], 1u << token % THREAD_TOKENS);
  }
  __syncthreads();
  return repeated[threadIdx.x];
}

__global__ __launch_bounds__(THREADS) void score_kernel(const __grid_constant__ choice_job job) {
  int first = first_token(job), count = min(job.vocabulary - first, THREAD_TOKENS);
  op_prefetch(job.sampling);
  op_await_inputs();
  thread_scores scores;
  const op_elements logits = {const_cast<void *>(job.logits), job.type};
  op_any_vector<THREAD_TOKENS> vector = {};
  if (count == THREAD_TOKENS) vector.load(logits, first);
  const next_sampling sampling = *job.sampling;
  unsigned repeated = sampling.penalty > 0 ? find_repeated(job) : 0;
  vector.widen_to(logits, scores.at);
  entry best = 0;
#pragma unroll
  for (int i = 0; i < THREAD_TOKENS; i++) {
    if (i >= count) continue;
    float &score = scores.at[i];
    bool as_loaded = count == THREAD_TOKENS && !(repeated >> i & 1);
    score =
        as_loaded ? fmaxf(score, -INFINITY) : next_token_score(&job, first + i, repeated >> i & 1);
    best = max(best, entry_of(score, first + i));
  }
  if (sampling.temperature > 0) *reinterpret_cast<decltype(scores) *>(job.scores + first) = scores;
  best = warp_highest(best);
  if (threadIdx.x % 32 == 0) job.best_of_warps[blockIdx.x * WARPS + threadIdx.x / 32] = best;
  if (first == 0) *job.tally = {};
}

// The settings that leave tokens out; 0 for one that does not.
struct limits {
  int top_k;
  double top_p;

  __device__ explicit limits(const next_job &job) {
    const next_sampling &given = *job.sampling;
    top_k = given.top_k >= 1 && given.top_k < job.vocabulary ? static_cast<int>(given.top_k) : 0;
    top_p = given.top_p > 0 && given.top_p < 1 ? given.top_p : 0;
  }
};

// The order of a score that at least k tokens reach: the least among the best of k groups.
__device__ __forceinline__ uint32_t top_k_bound(const choice_job &job, int k) {
  __shared__ uint32_t best_of_groups[2 * THREADS];
  if (k > min(job.warps, OP_COUNT(best_of_groups))) return 0;
  for (int i = threadIdx.x; i < k; i += THREADS) best_of_groups[i] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < job.warps; i += THREADS)
    atomicMax(&best_of_groups[i % k], static_cast<uint32_t>(job.best_of_warps[i] >> 32));
  __syncthreads();
  uint32_t least = UINT32_MAX;
  for (int i = threadIdx.x % 32; i < k; i += 32) least = min(least, best_of_groups[i]);
  return op_warp_min(least);
}

// The first of `count` places in a list. A warp takes all its places at once.
__device__ __forceinline__ int reserve(int *length, int count) {
  int lane = threadIdx.x % 32, end = count, first = 0;
  for (int distance = 1; distance < 32; distance *= 2) {
    int before = __shfl_up_sync(~0u, end, distance);
    if (lane >= distance) end += before;
  }
  if (lane == 31 && end > 0) first = atomicAdd(length, end);
  return __shfl_sync(~0u, first, 31) + end - count;
}

// Lists the thread's tokens that may be kept. With no limits, the best draw of a warp is enough.
__device__ __forceinline__ void list_candidates(const choice_job &job, const thread_scores &scores,
                                                limits limit, float highest, uint32_t least_order) {
  int first = first_token(job), count = min(job.vocabulary - first, THREAD_TOKENS);
  int place = next_token_place(&job), lane = threadIdx.x % 32;
  uint64_t seed = *job.seed;
  // Tokens under this add up to less than top-p leaves out. Without top-p they cannot win.
  float least_tempered = limit.top_k   ? -INFINITY
                         : limit.top_p ? logf(static_cast<float>(1 - limit.top_p) / job.vocabulary)
                                       : -3 - NEXT_MOST_NOISE;
  unsigned listed = 0;
  mass unlisted = 0;
#pragma unroll
  for (int i = 0; i < THREAD_TOKENS; i++) {
    if (i >= count || order_of(scores.at[i]) < least_order) continue;
    float tempered = next_token_tempered(&job, scores.at[i], highest);
    if (!(tempered < least_tempered)) {
      listed |= 1u << i;
    } else if (limit.top_p) {
      unlisted += mass_of(expf(tempered));
    }
  }
  if (limit.top_p && !limit.top_k) {
    unlisted = over_block(unlisted, warp_sum);
    if (threadIdx.x == 0) atomicAdd(&job.tally->unlisted, unlisted);
  }
  bool lists_all = limit.top_k || limit.top_p;
  int at = lists_all ? reserve(&job.tally->candidates, __popc(listed)) : 0;
  entry best = 0;
  for (; listed; listed &= listed - 1, at++) {
    int token = first + __ffs(listed) - 1;
    float score = 0;
#pragma unroll
    for (int i = 0; i < THREAD_TOKENS; i++) score = first + i == token ? scores.at[i] : score;
    float tempered = next_token_tempered(&job, score, highest);
    entry noisy = entry_of(next_token_noisy(tempered, seed, place, token), token);
    best = max(best, noisy);
    if (lists_all) job.candidates[at] = {noisy, order_of(score), expf(tempered)};
  }
  if (lists_all) return;
  best = warp_highest(best);
  at = blockIdx.x * WARPS + threadIdx.x / 32;
  if (lane == 0) job.candidates[at] = {best};
}

// An order that exactly those candidates reach whom fewer than k others exceed.
__device__ __forceinline__ uint32_t top_k_order(const choice_job &job, int count, int k,
                                                uint32_t low, uint32_t high) {
  uint32_t own = threadIdx.x < count ? job.candidates[threadIdx.x].order : 0;
  while (low < high) {
    uint32_t middle = high - (high - low) / 2;
    int reaching = __syncthreads_count(own >= middle), more = 0;
    for (int i = THREADS + threadIdx.x; i < count; i += THREADS)
      more += job.candidates[i].order >= middle;
    if (count > THREADS) reaching += over_block(more, warp_sum);
    if (reaching == k) return middle;
    if (reaching > k) low = middle;
    if (reaching < k) high = middle - 1;
  }
  return low;
}

// The best draw is tried first. If top-p leaves it out, so it does all that are no better, and the
// best draw among the rest is next. That takes about 1 + ln(1 / p) tries.
__device__ __forceinline__ int draw(const choice_job &job, limits limit, float highest,
                                    uint32_t least_order) {
  int count = limit.top_k || limit.top_p ? job.tally->candidates : job.warps, tried = -1;
  if (limit.top_k)
    least_order = top_k_order(job, count, limit.top_k, least_order, order_of(highest));
  for (double allowed = 0;;) {
    entry best = 0;
    mass sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < count; i += THREADS) {
      const candidate own = job.candidates[i];
      best = max(best, own.order >= least_order ? own.noisy : 0);
      sum += mass_of(own.order >= least_order ? own.weight : 0);
    }
    if (limit.top_p) sum = over_block(sum, warp_sum);
    if (tried >= 0 && (sum == 0 || static_cast<double>(sum) < allowed)) return tried;
    if (tried < 0) allowed = limit.top_p * static_cast<double>(sum + job.tally->unlisted);
    tried = token_of(over_block(best, warp_highest));
    if (!limit.top_p) return tried;
    least_order = order_of(job.scores[tried]) + 1;
  }
}

__global__ __launch_bounds__(THREADS,
                             1) void choose_kernel(const __grid_constant__ choice_job given) {
  // All but score_kernel has ended by now, and that changes none of these.
  next_sampling sampling = *given.sampling;
  next_cursor cursor = *given.cursor;
  uint64_t seed = *given.seed;
  choice_job job = given;
  job.sampling = &sampling, job.cursor = &cursor, job.seed = &seed;
  bool greedy = !(sampling.temperature > 0);
  limits limit(job);
  op_await_inputs();
  if (greedy && blockIdx.x > 0) return;
  thread_scores scores = {};
  if (!greedy) scores = *reinterpret_cast<const thread_scores *>(job.scores + first_token(job));
  entry best = 0;
#pragma unroll 2
  for (int i = threadIdx.x; i < job.warps; i += THREADS) best = max(best, job.best_of_warps[i]);
  best = over_block(best, warp_highest);
  int token = token_of(best);
  if (!greedy) {
    float highest = number_of(best >> 32);
    uint32_t least_order = limit.top_k ? top_k_bound(job, limit.top_k) : 0;
    list_candidates(job, scores, limit, highest, least_order);
    if (!op_is_last_block(&job.tally->finished_blocks, gridDim.x)) return;
    token = draw(job, limit, highest, least_order);
  }
  if (threadIdx.x > 0) return;
  next_token_finish(&job, token);
  *given.cursor = cursor;
}

// Places the job's arrays from `workspace` on, and gives their bytes.
size_t lay_out(choice_job &job, uintptr_t workspace) {
  job.warps = OP_CEIL_DIV(job.vocabulary, THREADS * THREAD_TOKENS) * WARPS;
  size_t used = 0, tokens = size_t{32} * THREAD_TOKENS * job.warps;
  auto place = [&](auto *&array, size_t count) {
    array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(workspace + used);
    used += count * sizeof *array;
  };
  place(job.scores, tokens);
  place(job.candidates, tokens);
  place(job.best_of_warps, job.warps);
  place(job.tally, 1);
  return used;
}

void arrange(op_call *call, const op_target *target) {
  for (int i = 0; i < call->input_count; i++) op_layout_dense(&call->inputs[i]);
  choice_job job = {next_job_make(call)};
  call->workspace_size = lay_out(job, 0);
}

pipit_status run(const op_call *call, const op_context *context) {
  choice_job job = {next_job_make(call)};
  lay_out(job, reinterpret_cast<uintptr_t>(call->workspace));
  const op_grid grid = {dim3(job.warps / WARPS), THREADS};
  OP_TRY(op_launch(context, score_kernel, grid, job));
  return op_launch(context, choose_kernel, grid, job);
}

}  // namespace

const op_kernel next_token_cuda = {"next_token_cuda", OP_CUDA, nullptr,
                                   arrange,           run,     1u << NEXT_LOGITS};
