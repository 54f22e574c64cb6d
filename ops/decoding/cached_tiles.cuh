// What the two tuned kernels of pipit.CachedAttention share. Both have all operands in the cache's
// type, and take the query heads of one key head together, so they read the cache once.
#ifndef OPS_DECODING_CACHED_TILES_CUH
#define OPS_DECODING_CACHED_TILES_CUH

#include "ops/attention/warp_tiles.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/overlap.cuh"
#include "ops/decoding/cached_attention.h"
#include "ops/gemm/product.h"

constexpr unsigned CACHED_ALIGNED = 1u << CACHED_KEYS | 1u << CACHED_VALUES | 1u << CACHED_V;

struct cached_tiled_job : cached_job {
  attention_job softmax;  // only its scale and its number of keys
  int group;              // query heads for each key head

  explicit cached_tiled_job(const op_call *call)
      : cached_job(cached_job_make(call)), softmax{{params.scale}}, group(heads / key_heads) {
    softmax.keys = capacity;
  }

  // As cached_visible(), for a position that has been read.
  __device__ __forceinline__ cached_span visible(int at, int token) const {
    if (!position) return {0, capacity};
    int64_t place = int64_t{at} + token;
    if (place < 0 || place >= capacity) return {0, 0};
    int end = static_cast<int>(place) + 1;
    return {params.window ? max(end - params.window, 0) : 0, end};
  }
};

template <typename T>
__device__ __forceinline__ T *cached_at(const cached_operand &x, int batch, int head, int token) {
  return static_cast<T *>(x.data) + cached_row(&x, batch, head, token);
}

// One head of one token, spread over a warp. Each lane has pairs of features that rotate together.
// Features past the head's size are zeros.
template <typename T, int Width>
struct cached_head {
  static constexpr int PAIRS = Width / 64;
  const cached_job &job;
  const float *norm;
  int features[PAIRS][2];
  float weights[PAIRS][2] = {}, cosines[PAIRS] = {}, sines[PAIRS] = {};
  uint32_t words[PAIRS][2] = {};

  static __device__ __forceinline__ int pair(int i) { return 32 * i + threadIdx.x % 32; }

  __device__ __forceinline__ cached_head(const cached_job &job, const float *norm)
      : job(job), norm(norm) {
    for (int i = 0; i < PAIRS; i++) {
      bool apart = pair(i) < job.pairs && !job.params.interleaved;
      features[i][0] = apart ? pair(i) : 2 * pair(i);
      features[i][1] = features[i][0] + (apart ? job.pairs : 1);
    }
  }

  // Calls use(i, second) for each of the lane's features that the head has.
  template <typename Use>
  __device__ __forceinline__ void each(Use use) const {
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; i++) {
      if (2 * pair(i / 2) < job.head_size) use(i / 2, i % 2);
    }
  }

  __device__ __forceinline__ void load_tables(int place) {
    each([&](int i, int second) {
      if (norm) weights[i][second] = norm[features[i][second]];
      if (second || pair(i) >= job.pairs) return;
      cosines[i] = job.cosines[int64_t{place} * job.pairs + pair(i)];
      sines[i] = job.sines[int64_t{place} * job.pairs + pair(i)];
    });
  }

  // Nothing waits for these loads until rotated().
  __device__ __forceinline__ void load(const T *row) {
    each([&](int i, int second) { op_load<1>(&words[i][second], row + features[i][second]); });
  }

  // The lane's features, normalised and rotated, in the order of each().
  __device__ __forceinline__ op_vector<T, 2 * PAIRS> rotated() const {
    op_fragment<2 * PAIRS> x;
    for (int i = 0; i < 2 * PAIRS; i++) x.at[i] = op_traits<T>::widen(&words[i / 2][i % 2], 0);
    if (norm) {
      float squares = 0;
      for (float value : x.at) squares += value * value;
      for (int distance = 16; distance > 0; distance /= 2)
        squares += __shfl_xor_sync(~0u, squares, distance);
      float factor = rsqrtf(__fdividef(squares, job.head_size) + job.params.epsilon);
      each([&](int i, int second) { x.at[2 * i + second] *= factor * weights[i][second]; });
    }
    for (int i = 0; i < PAIRS; i++) {
      if (pair(i) >= job.pairs) continue;
      float first = x.at[2 * i], second = x.at[2 * i + 1];
      x.at[2 * i] = first * cosines[i] - second * sines[i];
      x.at[2 * i + 1] = second * cosines[i] + first * sines[i];
    }
    return x.template round<T>();
  }
};

// The mask of warp_tiles.cuh: each of a lane's two queries sees one span of keys.
struct cached_mask {
  cached_span spans[2];

  template <int Count>
  __device__ __forceinline__ float apply(float (&scores)[Count], const attention_job &,
                                         int first_key, float scale) const {
    bool clear = scale > 0 && first_key >= max(spans[0].first, spans[1].first) &&
                 first_key + 2 * Count <= min(spans[0].end, spans[1].end);
    if (__all_sync(~0u, clear)) return scale;
#pragma unroll
    for (int i = 0; i < Count; i++) {
      int key = first_key + threadIdx.x % 4 * 2 + column_of(i);
      const cached_span &span = spans[row_of(i)];
      scores[i] = key >= span.first && key < span.end ? scores[i] * scale : -INFINITY;
    }
    return 1;
  }
};

template <int Keys, typename T, int Width>
__device__ __forceinline__ void cached_attend_tile(online_softmax<T, Width> &state,
                                                   const T (*q)[Width], const T (*k)[Width],
                                                   const T (*v)[Width], const cached_tiled_job &job,
                                                   const cached_mask &mask, int first_key) {
  if constexpr (sizeof(T) == 2) {
    uint32_t queries[Width / 16][4];
#pragma unroll
    for (int k_step = 0; k_step < Width / 16; k_step++) load_queries(queries[k_step], q, k_step);
    attend_halves<Keys>(state, queries, k, v, job.softmax, mask, first_key);
  } else {
    attend_floats<OP_MATH_FULL, Keys>(state, q, k, v, job.softmax, mask, first_key);
  }
}

inline bool cached_tiles_support(const op_call *call) {
  int64_t head_size = call->inputs[CACHED_Q].shape[3];
  return call->inputs[CACHED_KEYS].type == call->inputs[CACHED_VALUES].type && head_size > 0 &&
         head_size % ATTENTION_WIDTH_MULTIPLE == 0 && head_size <= ATTENTION_MAX_WIDTH;
}

inline void cached_tiles_arrange(op_call *call, const op_target *target) {
  cached_attention_arrange(call, target);
  pipit_type type = call->outputs[0].type = call->inputs[CACHED_KEYS].type;
  for (int i = CACHED_Q; i <= CACHED_V; i++) {
    if (op_present(&call->inputs[i])) product_arrange_chunks(&call->inputs[i], type, 3);
  }
}

// Calls use(T{}, std::integral_constant<int, Width>{}) for the job's cache.
template <typename Use>
auto cached_with_tiles(const cached_job &job, Use use) {
  auto with_width = [&](auto element) {
    return job.head_size <= 64 ? use(element, std::integral_constant<int, 64>{})
                               : use(element, std::integral_constant<int, 128>{});
  };
  return job.keys.type == PIPIT_FLOAT16 ? with_width(__half{}) : with_width(float{});
}

#endif  // OPS_DECODING_CACHED_TILES_CUH
