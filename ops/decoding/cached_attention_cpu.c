// pipit.CachedAttention on the CPU. The queries that share a key head go together, and read the
// cache where it lies, a block of keys at a time.
#include "ops/cpu/functions.h"
#include "ops/decoding/cached_attention.h"
#include "ops/gemm/gemm_cpu.h"

enum { VECTORS = 2, QUERIES = VECTORS * SIMD_LANES, FEW_QUERIES = 8, KEYS = 64 };

static float *row_of(const cached_operand *x, int64_t batch, int64_t head, int64_t token) {
  return (float *)x->data + cached_row(x, batch, head, token);
}

static void normalise(const cached_job *job, const float *weights, float *x) {
  int size = job->head_size;
  floats squares = simd_all(0);
  for (int i = 0; i < size; i += SIMD_LANES) {
    squares += simd_load_some(x + i, size - i) * simd_load_some(x + i, size - i);
  }
  float factor = 1 / sqrtf(simd_sum_lanes(squares) / (float)size + job->params.epsilon);
  for (int i = 0; i < size; i++) x[i] = x[i] * factor * weights[i];
}

static void rotate(const cached_job *job, int64_t place, float *x) {
  int pairs = job->pairs;
  const float *cosines = job->cosines + place * pairs, *sines = job->sines + place * pairs;
  for (int i = 0; job->params.interleaved && i < pairs; i++) {
    float first = x[2 * i], second = x[2 * i + 1];
    x[2 * i] = first * cosines[i] - second * sines[i];
    x[2 * i + 1] = second * cosines[i] + first * sines[i];
  }
  for (int i = 0, left = pairs; !job->params.interleaved && left > 0;
       i += SIMD_LANES, left -= SIMD_LANES) {
    floats cosine = simd_load_some(cosines + i, left), sine = simd_load_some(sines + i, left);
    floats first = simd_load_some(x + i, left), second = simd_load_some(x + pairs + i, left);
    simd_store_some(x + i, first * cosine - second * sine, left);
    simd_store_some(x + pairs + i, second * cosine + first * sine, left);
  }
}

// Copies a new query or key, and makes it what it is at `place`.
static void copy_for_place(const cached_job *job, const float *x, const float *norm, int64_t place,
                           float *y) {
  memcpy(y, x, (size_t)job->head_size * sizeof *y);
  if (norm) normalise(job, norm, y);
  if (job->pairs) rotate(job, place, y);
}

static void append(const void *context, int64_t first, int64_t end) {
  const cached_job *job = context;
  for (int64_t row = first; row < end; row++) {
    int64_t token = row % job->tokens, head = row / job->tokens % job->key_heads;
    int64_t batch = row / job->tokens / job->key_heads;
    int place = cached_visible(job, (int)token).end - 1;
    if (place < 0) continue;
    copy_for_place(job, row_of(&job->k, batch, head, token), job->k.norm, place,
                   row_of(&job->keys, batch, head, place));
    memcpy(row_of(&job->values, batch, head, place), row_of(&job->v, batch, head, token),
           (size_t)job->head_size * sizeof(float));
  }
}

// A key head's queries are numbered by token, and then by head.
// Sets a query as it meets the keys, if its token is within the cache.
static cached_span load_query(const cached_job *job, int64_t batch, int64_t key_head, int query,
                              float *features) {
  int group = job->heads / job->key_heads;
  cached_span span = cached_visible(job, query / group);
  const float *given = row_of(&job->q, batch, key_head * group + query % group, query / group);
  if (span.end) copy_for_place(job, given, job->q.norm, span.end - 1, features);
  return span;
}

// Stores a query's sums, which are `stride` apart, over their total weight.
static void store_result(const cached_job *job, int64_t batch, int64_t key_head, int query,
                         const float *sums, int stride, float total) {
  int group = job->heads / job->key_heads;
  float *y = row_of(&job->y, batch, key_head * group + query % group, query / group),
        share = 1 / total;
  bool inside = cached_visible(job, query / group).end > 0;
  for (int i = 0; i < job->head_size; i++) y[i] = inside ? sums[i * stride] * share : 0;
}

// ---- Few queries: each lane holds a feature.

typedef struct lone_query {
  cached_span span;
  float highest, total;
  _Alignas(floats) float features[CACHED_MAX_HEAD_SIZE];
  _Alignas(floats) float sums[CACHED_MAX_HEAD_SIZE];
} lone_query;

// The scores of a vector of keys. The lanes from `count` on repeat the last.
static floats score_keys(const cached_job *job, const float *query, const float *keys, int count) {
  floats dots[SIMD_LANES] = {{0}};
  for (int i = 0; i < job->head_size; i += SIMD_LANES) {
    floats own = simd_load_some(query + i, job->head_size - i);
    SIMD_UNROLL
    for (int key = 0; key < SIMD_LANES; key++) {
      dots[key] += own * simd_load_some(keys + OP_MIN(key, count - 1) * job->keys.token_stride + i,
                                        job->head_size - i);
    }
  }
  SIMD_UNROLL
  for (int half = SIMD_LANES / 2; half > 0; half /= 2) {
    SIMD_UNROLL
    for (int i = 0; i < half; i++) {
      dots[i] = simd_zip_low(dots[i], dots[i + half]) + simd_zip_high(dots[i], dots[i + half]);
    }
  }
  return dots[0] * job->params.scale;
}

static void meet_block(const cached_job *job, lone_query *q, const float *keys, const float *values,
                       int count) {
  enum { CHAINS = 4 };
  _Alignas(floats) float weights[KEYS];
  floats highest = simd_all(q->highest), total = simd_all(0);
  for (int i = 0; i < count; i += SIMD_LANES) {
    floats scores = score_keys(job, q->features, keys + i * job->keys.token_stride, count - i);
    simd_store(weights + i, simd_select(simd_first(count - i), scores, simd_all(-INFINITY)));
    highest = simd_at_least(highest, scores);
  }
  float top = simd_highest_lane(highest), centre = top == -INFINITY ? 0 : top;
  for (int i = 0; i < count; i += SIMD_LANES) {
    simd_store(weights + i, simd_exp(simd_load(weights + i) - centre));
    total += simd_load(weights + i);
  }
  float kept = expf(q->highest - centre);
  q->total = q->total * kept + simd_sum_lanes(total);
  q->highest = top;
  for (int i = 0, size = job->head_size; i < size; i += CHAINS * SIMD_LANES) {
    floats sums[CHAINS] = {{0}};
    for (int key = 0; key < count; key++) {
      SIMD_UNROLL
      for (int v = 0; v < CHAINS; v++) {
        int at = i + v * SIMD_LANES;
        if (at < size)
          sums[v] += weights[key] *
                     simd_load_some(values + key * job->values.token_stride + at, size - at);
      }
    }
    SIMD_UNROLL
    for (int v = 0; v < CHAINS; v++) {
      float *to = q->sums + i + v * SIMD_LANES;
      simd_store(to, simd_load(to) * kept + sums[v]);
    }
  }
}

static void attend_few(const cached_job *job, int64_t batch, int64_t key_head, int first,
                       int count) {
  lone_query queries[FEW_QUERIES];
  cached_span seen = {job->capacity, 0};
  for (int i = 0; i < count; i++) {
    queries[i] = (lone_query){.highest = -INFINITY};
    queries[i].span = load_query(job, batch, key_head, first + i, queries[i].features);
    seen = (cached_span){OP_MIN(seen.first, queries[i].span.first),
                         OP_MAX(seen.end, queries[i].span.end)};
  }
  for (int block = seen.first / KEYS * KEYS; block < seen.end; block += KEYS) {
    for (lone_query *q = queries; q < queries + count; q++) {
      int place = OP_MAX(block, q->span.first), end = OP_MIN(block + KEYS, q->span.end);
      if (place >= end) continue;
      meet_block(job, q, row_of(&job->keys, batch, key_head, place),
                 row_of(&job->values, batch, key_head, place), end - place);
    }
  }
  for (int i = 0; i < count; i++)
    store_result(job, batch, key_head, first + i, queries[i].sums, 1, queries[i].total);
}

// ---- Many queries, on the CPU's product: each lane holds a query.

// Queries of one key head. The matrices have a column for each, and rows of `width` floats.
typedef struct query_tile {
  int width;
  cached_span seen;  // by any of them
  ints first[VECTORS], end[VECTORS];
  floats highest[VECTORS], total[VECTORS];
  _Alignas(floats) float queries[CACHED_MAX_HEAD_SIZE * QUERIES];
  _Alignas(floats) float sums[CACHED_MAX_HEAD_SIZE * QUERIES];
  _Alignas(floats) float scores[KEYS * QUERIES];
} query_tile;

// Turns the scores of `count` keys into weights, and brings the sums so far to the same scale.
static void weigh(const cached_job *job, query_tile *tile, int place, int count) {
  for (int v = 0; v < tile->width / SIMD_LANES; v++) {
    float *scores = tile->scores + v * SIMD_LANES, *sums = tile->sums + v * SIMD_LANES;
    floats highest = tile->highest[v], total = simd_all(0);
    for (int i = 0; i < count; i++) {
      floats score =
          simd_select((place + i >= tile->first[v]) & (place + i < tile->end[v]),
                      simd_load(scores + i * tile->width) * job->params.scale, simd_all(-INFINITY));
      simd_store(scores + i * tile->width, score);
      highest = simd_at_least(highest, score);
    }
    floats centre = simd_select(highest == -INFINITY, simd_all(0), highest);
    for (int i = 0; i < count; i++) {
      floats weight = simd_exp(simd_load(scores + i * tile->width) - centre);
      simd_store(scores + i * tile->width, weight);
      total += weight;
    }
    floats kept = simd_exp(tile->highest[v] - centre);
    for (int i = 0; i < job->head_size; i++) {
      simd_store(sums + i * tile->width, simd_load(sums + i * tile->width) * kept);
    }
    tile->total[v] = tile->total[v] * kept + total;
    tile->highest[v] = highest;
  }
}

static void meet_keys(const cached_job *job, query_tile *tile, int64_t batch, int64_t head) {
  gemm_row keys[KEYS], features[CACHED_MAX_HEAD_SIZE];
  gemm_run values[KEYS];
  for (int i = 0; i < KEYS; i++) {
    keys[i] = (gemm_row){i * job->keys.token_stride, {i * tile->width}};
    values[i] = (gemm_run){i * job->values.token_stride, i, 1};
  }
  for (int i = 0; i < job->head_size; i++) features[i] = (gemm_row){i, {i * tile->width}};
  for (int place = tile->seen.first; place < tile->seen.end; place += KEYS) {
    int count = OP_MIN(tile->seen.end - place, KEYS);
    const float *first_value = row_of(&job->values, batch, head, place);
    gemm_cpu_tiles(
        &(gemm_tile){row_of(&job->keys, batch, head, place), tile->queries, .y = tile->scores,
                     .columns = tile->width, .run_count = 1,
                     .runs = &(gemm_run){0, 0, job->head_size}, .ahead = (uintptr_t)first_value,
                     .ahead_step = GEMM_MOST_ROWS * sizeof(float)},
        keys, count, false);
    weigh(job, tile, place, count);
    gemm_cpu_tiles(&(gemm_tile){first_value, tile->scores, .addend = tile->sums, .y = tile->sums,
                                .columns = tile->width, .run_count = count, .runs = values,
                                .ahead = (uintptr_t)first_value},
                   features, job->head_size, false);
  }
}

static void attend_many(const cached_job *job, int64_t batch, int64_t key_head, int first,
                        int count) {
  query_tile tile;
  tile.width = OP_ROUND_UP(count, SIMD_LANES);
  tile.seen = (cached_span){job->capacity, 0};
  memset(tile.queries, 0, (size_t)job->head_size * tile.width * sizeof(float));
  memset(tile.sums, 0, (size_t)job->head_size * tile.width * sizeof(float));
  for (int v = 0; v < VECTORS; v++) {
    tile.first[v] = tile.end[v] = (ints){0};
    tile.highest[v] = simd_all(-INFINITY);
    tile.total[v] = simd_all(0);
  }
  for (int i = 0; i < count; i++) {
    float query[CACHED_MAX_HEAD_SIZE];
    cached_span span = load_query(job, batch, key_head, first + i, query);
    if (!span.end) continue;
    tile.seen = (cached_span){OP_MIN(tile.seen.first, span.first), span.end};
    tile.first[i / SIMD_LANES][i % SIMD_LANES] = span.first;
    tile.end[i / SIMD_LANES][i % SIMD_LANES] = span.end;
    for (int k = 0; k < job->head_size; k++) tile.queries[k * tile.width + i] = query[k];
  }
  meet_keys(job, &tile, batch, key_head);
  for (int i = 0; i < count; i++) {
    store_result(job, batch, key_head, first + i, tile.sums + i, tile.width,
                 tile.total[i / SIMD_LANES][i % SIMD_LANES]);
  }
}

// ---- Sharing out

typedef struct work {
  const cached_job *job;
  int queries, each;  // of a key head, and in an item
} work;

static void do_items(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  int items = OP_CEIL_DIV(w->queries, w->each), key_heads = w->job->key_heads;
  for (int64_t item = first; item < end; item++) {
    int query = (int)(item % items) * w->each;
    (w->queries <= FEW_QUERIES ? attend_few : attend_many)(w->job, item / items / key_heads,
                                                           item / items % key_heads, query,
                                                           OP_MIN(w->queries - query, w->each));
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  cached_job job = cached_job_make(call);
  int64_t heads = (int64_t)job.batch * job.key_heads, keys = job.capacity;
  if (job.position) {
    op_parallel(context->threads, heads * job.tokens, job.head_size, append, &job);
    keys = OP_MIN(OP_MAX((int64_t)*job.position + job.tokens, 0), keys);
  }
  work w = {&job, job.tokens * (job.heads / job.key_heads), QUERIES};
  // Few queries part, and read their keys again, only where threads would be left idle.
  if (w.queries <= FEW_QUERIES) {
    w.each = (int)OP_CEIL_DIV(w.queries, OP_MAX(op_threads_count(context->threads) / heads, 1));
  }
  op_parallel(context->threads, heads * OP_CEIL_DIV(w.queries, w.each), 2 * keys * job.head_size,
              do_items, &w);
  return PIPIT_OK;
}

static bool supports(const op_call *call, const op_target *target) {
  return call->inputs[CACHED_KEYS].type == PIPIT_FLOAT32 &&
         call->inputs[CACHED_VALUES].type == PIPIT_FLOAT32;
}

static void arrange(op_call *call, const op_target *target) {
  simd_widen_all(call);
  cached_attention_arrange(call, target);
}

SIMD_KERNEL(cached_attention, .supports = supports, .arrange = arrange, .run = run);
