// TopK on the CPU, in time linear in the line's length for any k. One pass keeps the elements that
// beat the k-th best so far, in a buffer that is sorted and cut back to k whenever it fills.
#include "ops/core/threads.h"
#include "ops/reduce/rank.h"

enum {
  INSERTION_LIMIT = 32,  // up to this k, the buffer is always sorted
  LEAST_CAPACITY = 512,
  DIGIT_BITS = 8,
  SKIP_BLOCK = 16,
  MOST_BUFFERS = 64,
  BUFFERS_BYTES = 128 << 20,  // more than one buffer is reserved only within this
  ELEMENT_CYCLES = 2,
};

typedef struct entry {
  uint64_t key;
  int64_t index;
} entry;

// Threads take whole buffers, and each buffer serves its own run of lines.
typedef struct top_job {
  rank_job rank;
  entry *buffers;  // each has `capacity` entries, and as many again for the sort
  int64_t capacity, buffer_count;
} top_job;

// As rank_key(), but a float32's key has only 32 bits, which halves the passes of the sort.
static uint64_t key_at(const rank_job *job, int64_t start, int64_t i) {
  if (job->x.type != PIPIT_FLOAT32) return rank_key(job, start, i);
  float value = ((const float *)job->x.data)[start + i * job->lines.steps[RANK_X]] + 0.0f;
  uint32_t bits, sign = 1u << 31;
  memcpy(&bits, &value, sizeof bits);
  bits = isnan(value) ? UINT32_MAX : bits ^ (-(bits >> 31) | sign);
  return job->params.smallest ? ~bits : bits;
}

// A stable radix sort, greatest key first. Returns whichever of the two arrays holds the result.
static entry *sort_entries(entry *from, entry *to, int64_t count) {
  uint64_t least = UINT64_MAX, most = 0, last_digit = (1 << DIGIT_BITS) - 1;
  for (int64_t i = 0; i < count; i++) {
    least = OP_MIN(least, from[i].key);
    most = OP_MAX(most, from[i].key);
  }
  for (int shift = 0; shift < 64 && (most - least) >> shift; shift += DIGIT_BITS) {
    int64_t places[(1 << DIGIT_BITS) + 1] = {0};
    for (int64_t i = 0; i < count; i++) places[((most - from[i].key) >> shift & last_digit) + 1]++;
    for (uint64_t digit = 0; digit < last_digit; digit++) places[digit + 1] += places[digit];
    for (int64_t i = 0; i < count; i++) {
      to[places[(most - from[i].key) >> shift & last_digit]++] = from[i];
    }
    entry *sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

// A block's comparisons become vector instructions. A NaN fails them all, so it is never skipped.
// With a small k, all but the last k of a run of ever better elements are skipped too.
#define SKIP(type, no_better, better)                                                        \
  do {                                                                                       \
    const type *x = (const type *)job->x.data + start;                                       \
    const type bar = x[worst * step];                                                        \
    for (; step == 1 && i + SKIP_BLOCK <= length; i += SKIP_BLOCK) {                         \
      int all = -1;                                                                          \
      for (int j = 0; j < SKIP_BLOCK; j++) all &= -(x[i + j] no_better bar);                 \
      if (!all) break;                                                                       \
    }                                                                                        \
    while (i < length && x[i * step] no_better bar) i++;                                     \
    int64_t end = i + 1;                                                                     \
    while (k <= INSERTION_LIMIT && end < length && x[end * step] better x[(end - 1) * step]) \
      end++;                                                                                 \
    return OP_MAX(i, end - k);                                                               \
  } while (0)
#define SKIP_AS(type)                          \
  if (job->params.smallest) SKIP(type, >=, <); \
  SKIP(type, <=, >)

// From `i` on, the first element that might beat the one at `worst`; or the line's length.
static int64_t next_candidate(const rank_job *job, int64_t start, int64_t i, int64_t worst) {
  int64_t step = job->lines.steps[RANK_X], length = job->lines.length, k = job->params.count;
  switch (job->x.type) {
    case PIPIT_FLOAT32: SKIP_AS(float);
    case PIPIT_FLOAT64: SKIP_AS(double);
    case PIPIT_INT32: SKIP_AS(int32_t);
    case PIPIT_INT64: SKIP_AS(int64_t);
    default: return i;
  }
}

// Returns the line's best entries, in order. Equal keys stay in the order of their indices.
static const entry *select_best(const rank_job *job, int64_t start, entry *kept, int64_t capacity) {
  int64_t k = job->params.count, length = job->lines.length, count = 0;
  entry *spare = kept + capacity;
  bool has_bar = false;  // whether kept[k - 1] is the worst of k sorted entries
  for (int64_t i = 0; i < length; i++) {
    if (has_bar && length > SKIP_BLOCK) i = next_candidate(job, start, i, kept[k - 1].index);
    if (i == length) break;
    entry next = {key_at(job, start, i), i};
    if (has_bar && next.key <= kept[k - 1].key) continue;
    if (k <= INSERTION_LIMIT) {
      int64_t place = has_bar ? k - 1 : count++;
      for (; place > 0 && kept[place - 1].key < next.key; place--) kept[place] = kept[place - 1];
      kept[place] = next;
      has_bar = count == k;
      continue;
    }
    if (count == capacity) {
      const entry *sorted = sort_entries(kept, spare, count);
      memmove(kept, sorted, (size_t)k * sizeof *kept);
      count = k;
      has_bar = true;
    }
    kept[count++] = next;
  }
  return k <= INSERTION_LIMIT ? kept : sort_entries(kept, spare, count);
}

static void top_task(const void *opaque, int64_t first, int64_t end) {
  const top_job *top = opaque;
  const rank_job *job = &top->rank;
  const int64_t *steps = job->lines.steps;
  int64_t lines = job->lines.starts.count, start[OP_WALK_OPERANDS];
  entry *buffer = top->buffers + first * 2 * top->capacity;
  for (int64_t line = first * lines / top->buffer_count; line < end * lines / top->buffer_count;
       line++) {
    op_walk_offsets(&job->lines.starts, line, start);
    const entry *best = select_best(job, start[RANK_X], buffer, top->capacity);
    for (int64_t i = 0; i < job->params.count; i++) {
      job->indices[start[RANK_INDICES] + i * steps[RANK_INDICES]] = best[i].index;
      if (!job->values.data) continue;
      op_elements_copy(job->values, start[RANK_VALUES] + i * steps[RANK_VALUES], job->x,
                       start[RANK_X] + best[i].index * steps[RANK_X]);
    }
  }
}

// Sets the job's sizes, and returns the bytes that its buffers need.
static size_t size_buffers(const op_call *call, top_job *job) {
  const rank_params *params = call->params;
  int64_t k = params->count, length = call->inputs[0].shape[params->axis];
  if (k == 0) return 0;
  job->capacity = k <= INSERTION_LIMIT ? k : OP_MIN(length, OP_MAX(2 * k, LEAST_CAPACITY));
  int64_t bytes = 2 * job->capacity * (int64_t)sizeof(entry);
  int64_t lines = pipit_tensor_count(&call->inputs[0]) / length;
  job->buffer_count = OP_MIN(OP_MIN(lines, MOST_BUFFERS), OP_MAX(BUFFERS_BYTES / bytes, 1));
  return (size_t)(job->buffer_count * bytes);
}

static void top_arrange(op_call *call, const op_target *target) {
  rank_top_arrange(call, target);
  call->workspace_size += size_buffers(call, &(top_job){0});
}

static pipit_status top_run(const op_call *call, const op_context *context) {
  top_job job = {rank_job_make(call)};
  size_t bytes = size_buffers(call, &job);
  if (bytes == 0) return PIPIT_OK;
  job.buffers = (entry *)((char *)call->workspace + call->workspace_size - bytes);
  int64_t elements = pipit_tensor_count(&call->inputs[0]) / job.buffer_count;
  op_parallel(context->threads, job.buffer_count, elements * ELEMENT_CYCLES, top_task, &job);
  return PIPIT_OK;
}

const op_kernel rank_cpu_top = {"top_select", OP_CPU, NULL, top_arrange, top_run};
