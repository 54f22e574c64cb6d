// What the attention kernels share: the mask, the online softmax, and the way out to memory.
//
// A warp has 16 queries. Its scores and accumulators lie as tensor cores leave them: element i of
// lane l is in row l / 4 + 8 * (i / 2 % 2), and column 8 * (i / 4) + 2 * (l % 4) + i % 2.
#ifndef OPS_ATTENTION_SOFTMAX_CUH
#define OPS_ATTENTION_SOFTMAX_CUH

#include "ops/attention/attention.h"
#include "ops/cuda/epilogue.cuh"

constexpr int WARP_ROWS = ATTENTION_WARP_ROWS;
constexpr float LOG2_E = 1.4426950408889634f;

__device__ constexpr int row_of(int element) { return element / 2 % 2; }
__device__ constexpr int column_of(int element) { return element / 4 * 8 + element % 2; }

struct attention_head {
  int place[ATTENTION_LEADING_AXES];

  __device__ attention_head(const attention_job &job, uint32_t head) {
    place[2] = op_divisor_take(&job.divisors[2], &head);
    place[1] = op_divisor_take(&job.divisors[1], &head);
    place[0] = head;
  }

  __device__ int64_t offset(const attention_job &job, int operand) const {
    const int64_t *strides = job.operands[operand].leading;
    return place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2];
  }

  template <typename T>
  __device__ T *matrix(const attention_job &job, int operand) const {
    return static_cast<T *>(job.operands[operand].data) + offset(job, operand);
  }
};

// A warp's rows of the mask, `Keys` keys at a time. Where all of them are steps, it never reads the
// mask again. Without `Masked`, the job is attention_is_plain(), and all this comes to nothing.
template <bool Masked, int Keys>
struct warp_mask {
  const float *rows[2];
  int steps[2];
  float fills[2], addends[Keys / 2];
  int clear_end;    // no key below it is masked; ATTENTION_NO_STEP if the mask must be read
  int filled_from;  // every key from here on has its row's fill

  __device__ __forceinline__ warp_mask(const attention_job &job, const attention_head &head,
                                       int first_query) {
    if (!Masked) return;
    const attention_operand &mask = job.operands[ATTENTION_MASK],
                            &known = job.operands[ATTENTION_STEPS];
#pragma unroll
    for (int row = 0; row < 2; row++) {
      int query =
          min(first_query + static_cast<int>(threadIdx.x % 32 / 4) + 8 * row, job.queries - 1);
      rows[row] = head.matrix<float>(job, ATTENTION_MASK) + query * mask.row;
      steps[row] = mask.data ? ATTENTION_NO_STEP : job.params.causal ? query + 1 : job.keys;
      fills[row] = job.params.causal_fill;
      if (!known.data) continue;
      steps[row] = head.matrix<int>(job, ATTENTION_STEPS)[query * known.row];
      fills[row] = rows[row][job.keys - 1];
    }
    clear_end = op_warp_min(min(steps[0], steps[1]));
    filled_from = clear_end < 0 ? INT_MAX : op_warp_max(max(steps[0], steps[1]));
    // Only a positive scale keeps the scores' order, and so can be left for later.
    if (!(job.params.scale > 0)) clear_end = min(clear_end, 0);
  }

  // Comes well before apply(), to hide the latency of the loads.
  __device__ __forceinline__ void fetch(const attention_job &job, int first_key) {
    if (!Masked || first_key + Keys <= clear_end) return;
    int key = first_key + threadIdx.x % 4 * 2;
    auto each = [&](auto addend_of) {
#pragma unroll
      for (int i = 0; i < Keys / 2; i++) addends[i] = addend_of(row_of(i), column_of(i));
    };
    if (first_key >= filled_from) {
      each([&](int row, int) { return fills[row]; });
    } else if (clear_end >= 0) {
      each([&](int row, int column) { return column < steps[row] - key ? 0 : fills[row]; });
    } else if (job.mask_has_pairs && first_key + Keys <= job.keys) {
      each([&](int row, int column) {
        float2 pair = reinterpret_cast<const float2 *>(rows[row] + key)[column / 2];
        return column % 2 ? pair.y : pair.x;
      });
    } else {
      each([&](int row, int column) {
        return column < job.keys - key ? rows[row][key + column] : 0;
      });
    }
  }

  // Scales the scores and applies the mask, or leaves them be. Returns the scale still due.
  template <int Count>
  __device__ __forceinline__ float apply(float (&scores)[Count], const attention_job &job,
                                         int first_key, float scale) const {
    if (Masked && first_key + Keys > clear_end) {
      if (job.params.mask_fills) {
#pragma unroll
        for (int i = 0; i < Count; i++) scores[i] = addends[i] != 0 ? 0 : scores[i];
      }
#pragma unroll
      for (int i = 0; i < Count; i++) scores[i] = scores[i] * scale + addends[i];
      scale = 1;
    }
    if (first_key + 2 * Count > job.keys) {
      int left = job.keys - first_key - threadIdx.x % 4 * 2;
#pragma unroll
      for (int i = 0; i < Count; i++) scores[i] = column_of(i) < left ? scores[i] : -INFINITY;
    }
    return scale;
  }
};

// Combines each row's elements, in two chains a row to hide the latency.
template <int Count, typename Combine>
__device__ __forceinline__ void reduce_rows(const float (&scores)[Count], float (&rows)[2],
                                            Combine combine) {
  float chains[] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
  for (int i = 4; i < Count; i++) chains[i % 4] = combine(chains[i % 4], scores[i]);
  for (int row = 0; row < 2; row++) rows[row] = combine(chains[2 * row], chains[2 * row + 1]);
}

// The factor that brings sums from one centre to a higher one. It is 0, not NaN, where both are
// the same infinity: the total is 0 or NaN by then.
__device__ __forceinline__ float rescale_of(float before, float centre) {
  return fmaxf(op_fast_exp2((before - centre) * LOG2_E), 0);
}

// A thread's share of the sums of weights and of weighted values, for factors of type T.
// A weight is exp(score - centre), and a row's centre is the highest score that weigh() has seen.
template <typename T, int Width>
struct online_softmax {
  // From here on, a centre is rounded by too much to be scaled before it is subtracted.
  static constexpr float far_shift = 1024;
  float centres[2] = {-INFINITY, -INFINITY}, totals[2] = {};
  float accumulators[Width / 2] = {};

  // Turns a tile's scores, which `scale` has yet to multiply, into weights. With zero_nan, a NaN
  // goes into the total alone, so that the results can still be made zeros.
  template <int Count>
  __device__ __forceinline__ void weigh(float (&scores)[Count], float scale, bool zero_nan) {
    float highest[2], sums[2];
    reduce_rows(scores, highest, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float centre = fmaxf(centres[row], __fmul_rn(highest[row], scale));
      centre = fmaxf(centre, __shfl_xor_sync(~0u, centre, 1));
      centre = fmaxf(centre, __shfl_xor_sync(~0u, centre, 2));
      float rescale = rescale_of(centres[row], centre);
      centres[row] = centre;
      totals[row] *= rescale;
#pragma unroll
      for (int i = 0; i < Width / 4; i++) accumulators[i / 2 * 4 + 2 * row + i % 2] *= rescale;
    }
    float factor = scale * LOG2_E, shifts[] = {centres[0] * LOG2_E, centres[1] * LOG2_E};
    if (sizeof(T) > 2 || fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) >= far_shift) {
#pragma unroll
      for (int i = 0; i < Count; i++) {
        float centre = centres[row_of(i)];
        scores[i] = __fmul_rn(scores[i], scale) - (centre == -INFINITY ? 0 : centre);
      }
      factor = LOG2_E;
      shifts[0] = shifts[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < Count; i++)
      scores[i] = op_fast_exp2(scores[i] * factor - shifts[row_of(i)]);
    reduce_rows(scores, sums, [](float a, float b) { return a + b; });
    for (int row = 0; row < 2; row++) totals[row] += sums[row];
    if (zero_nan && __any_sync(~0u, isnan(sums[0] + sums[1]))) {
#pragma unroll
      for (int i = 0; i < Count; i++) asm volatile("max.f32 %0, %0, 0.0;" : "+f"(scores[i]));
    }
  }

  // Halves have room for weights far above 1, so a later tile can mostly keep the centres, and need
  // not look for its highest scores. Returns false where the tile needs weigh() after all.
  template <int Count>
  __device__ __forceinline__ bool try_weighing(const float (&scores)[Count], float scale,
                                               uint32_t *pairs) {
    float factor = scale * LOG2_E, shifts[] = {centres[0] * LOG2_E, centres[1] * LOG2_E};
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      float low = op_fast_exp2(scores[i] * factor - shifts[row_of(i)]);
      float high = op_fast_exp2(scores[i + 1] * factor - shifts[row_of(i)]);
      pairs[i / 2] = op_round_pair(low, high);
      sums[row_of(i)] += low + high;
    }
    bool fits =
        sums[0] + sums[1] <= OP_HALF_MAX && fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) < far_shift;
    if (!__all_sync(~0u, fits)) return false;
    for (int row = 0; row < 2; row++) totals[row] += sums[row];
    return true;
  }

  // Keeps the compiler from moving the accumulators' uses across a wgmma.
  __device__ __forceinline__ void settle() {
#pragma unroll
    for (int i = 0; i < Width / 2; i++) asm volatile("" : "+f"(accumulators[i])::"memory");
  }

  __device__ float row_total(int row) const {
    float total = totals[row] + __shfl_xor_sync(~0u, totals[row], 1);
    return total + __shfl_xor_sync(~0u, total, 2);
  }
};

// A power of two for every weight, so that no sum of large values overflows. Halves cannot.
template <typename T>
__device__ __forceinline__ float weight_share(const attention_job &job) {
  return sizeof(T) == 2 ? 1 : __int_as_float((127 - 32 + __clz(job.keys)) << 23);
}

// What normalises a row's accumulators. Zeros times a value that is not finite are still NaN.
template <typename T>
__device__ __forceinline__ float inverse_of(const attention_job &job, float total) {
  return total > 0 || !job.params.zero_nan ? __fdividef(1, total * weight_share<T>(job)) : 0;
}

// A chunk is 16 bytes. Each row has them in another order, so that a chunk of eight rows covers all
// the banks.
template <typename T, int Width>
__device__ __forceinline__ T *chunk_at(T (*tile)[Width], int row, int chunk) {
  return &tile[row][(chunk ^ (sizeof *tile == 64 ? row >> 1 & 3 : row & 7)) * (16 / sizeof(T))];
}

// Normalises a warp's own rows, and stores them 16 bytes at a time by way of `tile`.
template <typename T, int Width>
__device__ __forceinline__ void store_rows(T (*tile)[Width], const online_softmax<T, Width> &state,
                                           const attention_job &job, T *y, int first_query) {
  constexpr int CHUNK = 16 / sizeof(T), ROW_CHUNKS = Width / CHUNK;
  int lane = threadIdx.x % 32;
  __syncwarp();
#pragma unroll
  for (int row = 0; row < 2; row++) {
    op_fragment<Width / 4> results;
#pragma unroll
    for (int i = 0; i < Width / 4; i++) {
      results.at[i] = state.accumulators[i / 2 * 4 + 2 * row + i % 2];
    }
    results.scale(inverse_of<T>(job, state.row_total(row)));
    auto rounded = results.template round<T>();
#pragma unroll
    for (int i = 0; i < Width / 4; i += 2) {
      unsigned column = 4 * i + lane % 4 * 2;
      op_store<2>(chunk_at(tile, lane / 4 + 8 * row, column / CHUNK) + column % CHUNK,
                  rounded.words, i);
    }
  }
  __syncwarp();
#pragma unroll
  for (int pass = 0; pass < WARP_ROWS; pass += 32 / ROW_CHUNKS) {
    int row = pass + lane / ROW_CHUNKS, chunk = lane % ROW_CHUNKS;
    if (first_query + row >= job.queries || chunk * CHUNK >= job.width) continue;
    reinterpret_cast<uint4 *>(y + (first_query + row) * job.operands[ATTENTION_Y].row)[chunk] =
        *reinterpret_cast<const uint4 *>(chunk_at(tile, row, chunk));
  }
}

// A query's sums over a part of the keys.
template <int Width>
struct alignas(16) partial_row {
  float accumulators[Width], centre, total;
  float padding[6];  // spreads the rows over the banks
};

// The whole block joins the `parts` of each of its `queries`, normalises them, and stores them.
// `partials` has a row for each query of each part, and this warp's start at `own_row`.
template <typename T, int Width>
__device__ __forceinline__ void join_rows(partial_row<Width> *partials,
                                          const online_softmax<T, Width> &state,
                                          const attention_job &job, T *y, int first_query,
                                          int queries, int parts, int own_row) {
  int lane = threadIdx.x % 32, thread = 2 * own_row + lane;
  __syncthreads();
#pragma unroll
  for (int row = 0; row < 2; row++) {
    partial_row<Width> &own = partials[own_row + lane / 4 + 8 * row];
    float total = state.row_total(row);
    if (lane % 4 == 0) own.centre = state.centres[row], own.total = total;
#pragma unroll
    for (int i = 2 * row; i < Width / 2; i += 4) {
      *reinterpret_cast<float2 *>(&own.accumulators[column_of(i) + lane % 4 * 2]) = {
          state.accumulators[i], state.accumulators[i + 1]};
    }
  }
  __syncthreads();
  constexpr int COLUMNS = 8, ROW_THREADS = Width / COLUMNS;
  for (int i = thread; i < queries * ROW_THREADS; i += 2 * queries * parts) {
    int query = i / ROW_THREADS, column = i % ROW_THREADS * COLUMNS;
    if (first_query + query >= job.queries || column >= job.width) continue;
    float centre = -INFINITY, total = 0;
    op_fragment<COLUMNS> results = {};
    for (int p = 0; p < parts; p++) centre = fmaxf(centre, partials[p * queries + query].centre);
    for (int p = 0; p < parts; p++) {
      const partial_row<Width> &part = partials[p * queries + query];
      float weight = rescale_of(part.centre, centre);
      auto sums = *reinterpret_cast<const op_array<float, COLUMNS> *>(&part.accumulators[column]);
      total += weight * part.total;
      for (int c = 0; c < COLUMNS; c++) results.at[c] += weight * sums.at[c];
    }
    results.scale(inverse_of<T>(job, total));
    op_store<COLUMNS>(y + (first_query + query) * job.operands[ATTENTION_Y].row + column,
                      results.template round<T>().words);
  }
}

#endif  // OPS_ATTENTION_SOFTMAX_CUH
