// pipit.CachedAttention: attention over a cache of keys and values, to which it appends.
//
// Token t of the call stands at `position + t`. Its query and key are normalised and rotated, its
// key and value are stored at that place, and it attends to the places up to its own, as they are
// stored. What the cache holds after the call's last token, even a NaN, has no effect. So a prompt
// may be padded: the padding is stored too, and later tokens write over it. A token whose place is
// outside the cache is not stored, and gives zeros.
//
// The places before `position` must have been written by earlier runs, since a GPU reads them
// early.
//
// Without K, V and POSITION nothing is stored, and each query attends to the whole cache.
#ifndef OPS_DECODING_CACHED_ATTENTION_H
#define OPS_DECODING_CACHED_ATTENTION_H

#include "ops/core/each.h"
#include "ops/decoding/decoding.h"

OP_BEGIN_C

// The result has Q's shape. Head h reads the key head h / (heads / key_heads).
enum {
  CACHED_Q,         // [batch, tokens, heads, head_size]
  CACHED_KEYS,      // [batch, key_heads, capacity, head_size]
  CACHED_VALUES,    // likewise
  CACHED_K,         // [batch, tokens, key_heads, head_size]
  CACHED_V,         // likewise
  CACHED_POSITION,  // one int32
  CACHED_COSINES,   // [at least the capacity, rotated / 2], or absent
  CACHED_SINES,     // likewise
  CACHED_Q_NORM,    // [head_size]: the weights of an RMSNorm over each head, or absent
  CACHED_K_NORM,    // likewise
  CACHED_INPUTS
};

#define CACHED_MAX_HEAD_SIZE 256

// Each is the attribute of its name.
typedef struct cached_params {
  float scale;      // of the scores; the default is 1 / sqrt(head_size)
  int interleaved;  // pair i is the features 2i and 2i + 1, and not i and i + rotated / 2
  int window;       // a token attends to at most this many places, its own included; 0 is all
  float epsilon;    // of the norms
} cached_params;

// Features are neighbours. Strides count elements.
typedef struct cached_operand {
  void *data;
  pipit_type type;
  int64_t batch_stride, head_stride, token_stride;
  const float *norm;  // NULL if it has none
} cached_operand;

typedef struct cached_job {
  cached_params params;
  cached_operand q, keys, values, k, v, y;
  const int32_t *position;  // NULL if nothing is appended
  const float *cosines, *sines;
  int batch, tokens, heads, key_heads, head_size, capacity;
  int pairs;  // of features that are rotated; also the length of a row of the tables
} cached_job;

pipit_status cached_attention_infer(op_attrs attrs, op_call *call);
// Asks for features that are neighbours, and for dense float32 tables and norms. An `arrange` must
// leave the caches as they are if it appends: they are dense and aligned, and both of one type.
void cached_attention_arrange(op_call *call, const op_target *target);
cached_job cached_job_make(const op_call *call);

extern const op_kernel cached_attention_token, cached_attention_prompt, cached_attention_plain,
    cached_attention_reference;

OP_END_C

OP_INLINE int64_t cached_row(const cached_operand *x, int64_t batch, int64_t head, int64_t token) {
  return batch * x->batch_stride + head * x->head_stride + token * x->token_stride;
}

// The places that a token attends to. There are none if its own is outside the cache.
typedef struct cached_span {
  int first, end;
} cached_span;

OP_INLINE cached_span cached_visible(const cached_job *job, int token) {
  cached_span span = {0, job->position ? 0 : job->capacity};
  int64_t place = job->position ? (int64_t)*job->position + token : -1;
  if (place < 0 || place >= job->capacity) return span;
  span.end = (int)place + 1;
  if (job->params.window) span.first = OP_MAX(span.end - job->params.window, 0);
  return span;
}

// A feature of the row of `x` that starts at `row`, after its norm.
OP_INLINE float cached_normalised(const cached_job *job, const cached_operand *x, int64_t row,
                                  int feature) {
  float value = op_load_float(x->data, x->type, row + feature), squares = 0;
  if (!x->norm) return value;
  for (int i = 0; i < job->head_size; i++) {
    squares += op_load_float(x->data, x->type, row + i) * op_load_float(x->data, x->type, row + i);
  }
  return value / sqrtf(squares / (float)job->head_size + job->params.epsilon) * x->norm[feature];
}

// The same, rotated for `place`.
OP_INLINE float cached_rotated(const cached_job *job, const cached_operand *x, int64_t row,
                               int64_t place, int feature) {
  float own = cached_normalised(job, x, row, feature);
  if (feature >= 2 * job->pairs) return own;
  bool interleaved = job->params.interleaved;
  bool second = interleaved ? feature & 1 : feature >= job->pairs;
  int apart = interleaved ? 1 : job->pairs;
  float other = cached_normalised(job, x, row, feature + (second ? -apart : apart));
  int64_t at = place * job->pairs + (interleaved ? feature / 2 : feature - second * apart);
  return own * job->cosines[at] + (second ? other : -other) * job->sines[at];
}

// Stores an element of K and of V, by its index in them.
OP_INLINE void cached_append(const cached_job *job, int64_t index) {
  int feature = (int)(index % job->head_size);
  int64_t row = index / job->head_size, head = row % job->key_heads;
  int64_t token = row / job->key_heads % job->tokens, batch = row / job->key_heads / job->tokens;
  int place = cached_visible(job, (int)token).end - 1;
  if (place < 0) return;
  op_store_float(
      job->keys.data, job->keys.type, cached_row(&job->keys, batch, head, place) + feature,
      cached_rotated(job, &job->k, cached_row(&job->k, batch, head, token), place, feature));
  op_store_float(
      job->values.data, job->values.type, cached_row(&job->values, batch, head, place) + feature,
      op_load_float(job->v.data, job->v.type, cached_row(&job->v, batch, head, token) + feature));
}

// Computes one head of one token, by its index in the result, once all is appended.
OP_INLINE void cached_attend(const cached_job *job, int64_t index) {
  int64_t head = index % job->heads, key_head = head / (job->heads / job->key_heads);
  int64_t token = index / job->heads % job->tokens, batch = index / job->heads / job->tokens;
  cached_span span = cached_visible(job, (int)token);
  float query[CACHED_MAX_HEAD_SIZE], highest = -INFINITY;
  double sums[CACHED_MAX_HEAD_SIZE], total = 0;
  for (int i = 0; i < job->head_size && span.end; i++) {
    query[i] =
        cached_rotated(job, &job->q, cached_row(&job->q, batch, head, token), span.end - 1, i);
    sums[i] = 0;
  }
  for (int place = span.first; place < span.end; place++) {
    int64_t key = cached_row(&job->keys, batch, key_head, place);
    int64_t value = cached_row(&job->values, batch, key_head, place);
    float score = 0;
    for (int i = 0; i < job->head_size; i++) {
      score += query[i] * op_load_float(job->keys.data, job->keys.type, key + i);
    }
    score *= job->params.scale;
    float kept = score > highest ? expf(highest - score) : 1;
    highest = score > highest ? score : highest;
    float weight = score == -INFINITY ? 0 : expf(score - highest);
    total = total * kept + weight;
    for (int i = 0; i < job->head_size; i++) {
      sums[i] =
          sums[i] * kept + weight * op_load_float(job->values.data, job->values.type, value + i);
    }
  }
  for (int i = 0; i < job->head_size; i++) {
    op_store_float(job->y.data, job->y.type, cached_row(&job->y, batch, head, token) + i,
                   span.end ? (float)(sums[i] / total) : 0);
  }
}

#endif  // OPS_DECODING_CACHED_ATTENTION_H
