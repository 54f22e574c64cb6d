// Attention on the CPU's product. The keys and values of every head are packed first. Then a few
// queries at a time meet a block of keys at a time, and their scores never leave the cache.
#include "ops/attention/attention.h"
#include "ops/cpu/functions.h"
#include "ops/gemm/gemm_cpu.h"

enum { QUERIES = 24, KEYS = 256 };

typedef struct work {
  attention_job job;
  float *packed;  // for each head, the keys' panels and then the values'
  int64_t key_floats, head_floats;
} work;

static work work_of(const op_call *call) {
  work w = {attention_job_make(call), call->workspace};
  int64_t keys = w.job.keys, width = w.job.width;
  w.key_floats = width * OP_ROUND_UP(keys, SIMD_LANES);
  w.head_floats = w.key_floats + keys * OP_ROUND_UP(width, SIMD_LANES);
  return w;
}

static void arrange(op_call *call, const op_target *target) {
  simd_widen_all(call);
  static const int by_rows[] = {ATTENTION_Q, ATTENTION_MASK};
  for (int i = 0; i < OP_COUNT(by_rows); i++) {
    pipit_tensor *input = &call->inputs[by_rows[i]];
    if (op_present(input) && !simd_runs_along(input, input->rank - 1)) op_layout_dense(input);
  }
  attention_arrange_result(call);
  work w = work_of(call);
  call->workspace_size = (size_t)(w.job.heads * w.head_floats) * sizeof(float);
}

static float *row_of(const attention_job *job, int operand, int64_t head, int row) {
  return (float *)job->operands[operand].data + attention_offset(job, operand, (int)head, row);
}

static void scale_row(float *row, int64_t width, float factor) {
  for (int64_t i = 0; i < width; i += SIMD_LANES) {
    simd_store_some(row + i, simd_load_some(row + i, width - i) * factor, width - i);
  }
}

// A scale below 1 goes into the packed keys, as the unscaled scores could overflow.
static bool scales_keys(const attention_job *job) { return fabsf(job->params.scale) < 1; }

static void pack_heads(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  const attention_job *job = &w->job;
  const attention_operand *k = &job->operands[ATTENTION_K], *v = &job->operands[ATTENTION_V];
  for (int64_t head = first; head < end; head++) {
    pipit_tensor keys = {.data = row_of(job, ATTENTION_K, head, 0),
                         .rank = 2,
                         .shape = {job->width, job->keys},
                         .strides = {k->column, k->row}};
    pipit_tensor values = {.data = row_of(job, ATTENTION_V, head, 0),
                           .rank = 2,
                           .shape = {job->keys, job->width},
                           .strides = {v->row, v->column}};
    float *packed = w->packed + head * w->head_floats;
    gemm_cpu_pack(NULL, &keys, packed);
    if (scales_keys(job)) scale_row(packed, w->key_floats, job->params.scale);
    gemm_cpu_pack(NULL, &values, packed + w->key_floats);
  }
}

// A query's softmax so far.
typedef struct progress {
  float highest, total;
} progress;

// Turns a block of one query's scores into weights. A causal mask hides those from `seen` on.
// Returns the factor that brings what earlier blocks gave to the same scale.
// A NaN goes into the total alone, so that the results can still be made zeros.
static float weigh(const attention_job *job, float *scores, int count, int seen, const float *mask,
                   progress *so_far) {
  float scale = scales_keys(job) ? 1 : job->params.scale;
  bool fills = job->params.mask_fills;
  floats highest = simd_all(so_far->highest), total = simd_all(0);
  for (int i = 0; i < count; i += SIMD_LANES) {
    floats x = simd_load_some(scores + i, count - i) * scale;
    if (mask || seen < count) {
      floats addend =
          mask ? simd_load_some(mask + i, count - i)
               : simd_select(simd_first(seen - i), simd_all(0), simd_all(job->params.causal_fill));
      x = fills ? simd_select(addend != 0, addend, x) : x + addend;
    }
    x = simd_select(simd_first(count - i), x, simd_all(-INFINITY));
    simd_store(scores + i, x);
    highest = simd_at_least(highest, x);
  }
  float before = so_far->highest;
  so_far->highest = simd_highest_lane(highest);
  float centre = so_far->highest == -INFINITY ? 0 : so_far->highest;
  // Weights add up to at most 1, so that a sum of large values cannot overflow.
  float share = 1 / (float)job->keys;
  for (int i = 0; i < count; i += SIMD_LANES) {
    floats weight = simd_exp(simd_load(scores + i) - centre) * share;
    simd_store(scores + i, simd_at_least(simd_all(0), weight));
    total += weight;
  }
  float factor = before == -INFINITY ? 0 : expf(before - centre);
  so_far->total = so_far->total * factor + simd_sum_lanes(total);
  return isnan(factor) ? 0 : factor;
}

// Multiplies by the rows [first, first + k_count) of panels that have `panel_rows` each.
static void multiply(gemm_tile tile, const gemm_row *rows, int count, int columns, int panel_rows,
                     int first, int k_count) {
  tile.runs = &(gemm_run){0, first, k_count};
  tile.run_count = 1;
  for (int column = 0; column < columns; column += GEMM_PANEL) {
    gemm_tile part = tile;
    part.panel += (int64_t)column * panel_rows;
    part.y += column;
    part.addend = tile.addend ? part.y : NULL;
    part.columns = OP_MIN(columns - column, GEMM_PANEL);
    part.ahead = (uintptr_t)part.panel;
    gemm_cpu_tiles(&part, rows, count, false);
  }
}

static void attend(const work *w, int64_t head, int first, int count) {
  const attention_job *job = &w->job;
  const attention_operand *operands = job->operands;
  const float *keys = w->packed + head * w->head_floats, *values = keys + w->key_floats;
  const float *mask =
      operands[ATTENTION_MASK].type ? row_of(job, ATTENTION_MASK, head, first) : NULL;
  float *y = row_of(job, ATTENTION_Y, head, first);
  _Alignas(floats) float scores[QUERIES * KEYS];
  gemm_row to_scores[QUERIES], to_results[QUERIES];
  progress so_far[QUERIES];
  for (int i = 0; i < count; i++) {
    to_scores[i] = (gemm_row){i * operands[ATTENTION_Q].row, {i * KEYS}};
    to_results[i] = (gemm_row){i * KEYS, {i * operands[ATTENTION_Y].row}};
    so_far[i] = (progress){-INFINITY};
  }
  for (int key = 0; key < job->keys; key += KEYS) {
    int used = OP_MIN(job->keys - key, KEYS);
    multiply((gemm_tile){row_of(job, ATTENTION_Q, head, first), keys + (int64_t)key * job->width,
                         .y = scores},
             to_scores, count, used, job->width, 0, job->width);
    for (int i = 0; i < count; i++) {
      int seen = job->params.causal ? first + i + 1 - key : used;
      float factor = weigh(job, scores + i * KEYS, used, seen,
                           mask ? mask + i * operands[ATTENTION_MASK].row + key : NULL, &so_far[i]);
      if (key > 0) scale_row(y + to_results[i].to[GEMM_TO_Y], job->width, factor);
    }
    multiply((gemm_tile){scores, values, .addend = key > 0 ? y : NULL, .y = y}, to_results, count,
             job->width, job->keys, key, used);
  }
  for (int i = 0; i < count; i++) {
    bool zeroed = job->params.zero_nan && !(so_far[i].total > 0);
    scale_row(y + to_results[i].to[GEMM_TO_Y], job->width, zeroed ? 0 : 1 / so_far[i].total);
  }
}

static void do_items(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  int blocks = OP_CEIL_DIV(w->job.queries, QUERIES);
  for (int64_t item = first; item < end; item++) {
    int query = (int)(item % blocks) * QUERIES;
    attend(w, item / blocks, query, OP_MIN(w->job.queries - query, QUERIES));
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  work w = work_of(call);
  op_parallel(context->threads, w.job.heads, w.head_floats / 2, pack_heads, &w);
  op_parallel(context->threads, (int64_t)w.job.heads * OP_CEIL_DIV(w.job.queries, QUERIES),
              w.head_floats * OP_MIN(w.job.queries, QUERIES) / SIMD_LANES, do_items, &w);
  return PIPIT_OK;
}

SIMD_KERNEL(attention, .arrange = arrange, .run = run);
