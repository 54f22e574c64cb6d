// pipit.CachedAttention on the CPU's product. Each lane holds a query, and the queries that share a
// key head go together. So the cache is read where it lies, and softmax never sums across lanes.
#include "ops/cpu/functions.h"
#include "ops/decoding/cached_attention.h"
#include "ops/gemm/gemm_cpu.h"

enum { VECTORS = 2, QUERIES = VECTORS * SIMD_LANES, KEYS = 64 };

static float *row_of(const cached_operand *x, int64_t batch, int64_t head, int64_t token) {
  return (float *)x->data + cached_row(x, batch, head, token);
}

static const float *normalised(const cached_job *job, const float *x, const float *weights,
                               float *y) {
  int size = job->head_size;
  floats squares = simd_all(0);
  for (int i = 0; i < size; i += SIMD_LANES) {
    squares += simd_load_some(x + i, size - i) * simd_load_some(x + i, size - i);
  }
  float factor = 1 / sqrtf(simd_sum_lanes(squares) / (float)size + job->params.epsilon);
  for (int i = 0; i < size; i += SIMD_LANES) {
    simd_store(y + i,
               simd_load_some(x + i, size - i) * factor * simd_load_some(weights + i, size - i));
  }
  return y;
}

static void rotate(const cached_job *job, const float *x, const float *norm, int64_t place,
                   float *y) {
  float scratch[CACHED_MAX_HEAD_SIZE];
  if (norm) x = normalised(job, x, norm, scratch);
  int pairs = job->pairs;
  memcpy(y + 2 * pairs, x + 2 * pairs, (size_t)(job->head_size - 2 * pairs) * sizeof *y);
  if (pairs == 0) return;
  const float *cosines = job->cosines + place * pairs, *sines = job->sines + place * pairs;
  for (int i = 0; job->params.interleaved && i < pairs; i++) {
    y[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sines[i];
    y[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sines[i];
  }
  for (int i = 0, left = pairs; !job->params.interleaved && left > 0; left = pairs - i) {
    floats cosine = simd_load_some(cosines + i, left), sine = simd_load_some(sines + i, left);
    floats first = simd_load_some(x + i, left), second = simd_load_some(x + pairs + i, left);
    simd_store_some(y + i, first * cosine - second * sine, left);
    simd_store_some(y + pairs + i, second * cosine + first * sine, left);
    i += SIMD_LANES;
  }
}

static void append(const void *context, int64_t first, int64_t end) {
  const cached_job *job = context;
  for (int64_t row = first; row < end; row++) {
    int64_t token = row % job->tokens, head = row / job->tokens % job->key_heads;
    int64_t batch = row / job->tokens / job->key_heads;
    int place = cached_visible(job, (int)token).end - 1;
    if (place < 0) continue;
    rotate(job, row_of(&job->k, batch, head, token), job->k.norm, place,
           row_of(&job->keys, batch, head, place));
    memcpy(row_of(&job->values, batch, head, place), row_of(&job->v, batch, head, token),
           (size_t)job->head_size * sizeof(float));
  }
}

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

// Query `first + i` of a key head is that head's query `(first + i) % group` of a token.
static void attend(const cached_job *job, int64_t batch, int64_t key_head, int first, int count) {
  int group = job->heads / job->key_heads;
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
    int token = (first + i) / group;
    cached_span span = cached_visible(job, token);
    if (!span.end) continue;
    tile.seen = (cached_span){OP_MIN(tile.seen.first, span.first), span.end};
    tile.first[i / SIMD_LANES][i % SIMD_LANES] = span.first;
    tile.end[i / SIMD_LANES][i % SIMD_LANES] = span.end;
    float query[CACHED_MAX_HEAD_SIZE];
    rotate(job, row_of(&job->q, batch, key_head * group + (first + i) % group, token), job->q.norm,
           span.end - 1, query);
    for (int k = 0; k < job->head_size; k++) tile.queries[k * tile.width + i] = query[k];
  }
  meet_keys(job, &tile, batch, key_head);
  for (int i = 0; i < count; i++) {
    float *y = row_of(&job->y, batch, key_head * group + (first + i) % group, (first + i) / group);
    float share = 1 / tile.total[i / SIMD_LANES][i % SIMD_LANES];
    bool inside = tile.end[i / SIMD_LANES][i % SIMD_LANES] > 0;
    for (int k = 0; k < job->head_size; k++)
      y[k] = inside ? tile.sums[k * tile.width + i] * share : 0;
  }
}

static int queries_of_key_head(const cached_job *job) {
  return job->tokens * (job->heads / job->key_heads);
}

static void attend_tiles(const void *context, int64_t first, int64_t end) {
  const cached_job *job = context;
  int queries = queries_of_key_head(job), tiles = OP_CEIL_DIV(queries, QUERIES);
  for (int64_t item = first; item < end; item++) {
    int query = (int)(item % tiles) * QUERIES;
    attend(job, item / tiles / job->key_heads, item / tiles % job->key_heads, query,
           OP_MIN(queries - query, QUERIES));
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  cached_job job = cached_job_make(call);
  int64_t heads = (int64_t)job.batch * job.key_heads, keys = job.capacity;
  if (job.position) {
    op_parallel(context->threads, heads * job.tokens, job.head_size, append, &job);
    keys = OP_MIN(OP_MAX((int64_t)*job.position + job.tokens, 0), keys);
  }
  op_parallel(context->threads, heads * OP_CEIL_DIV(queries_of_key_head(&job), QUERIES),
              2 * keys * job.head_size, attend_tiles, &job);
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
