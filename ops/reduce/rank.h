// The best elements of each line: ArgMax, ArgMin and TopK. NaN counts as the largest value.
#ifndef OPS_REDUCE_RANK_H
#define OPS_REDUCE_RANK_H

#include "ops/core/lines.h"
#include "ops/core/op.h"

OP_BEGIN_C

typedef struct rank_params {
  int64_t count;  // TopK's k; 0 for ArgMax and ArgMin
  int axis, keep_axis;
  int smallest, prefer_last;
} rank_params;

enum { RANK_X, RANK_INDICES, RANK_VALUES };

typedef struct rank_job {
  rank_params params;
  op_elements x, values;
  int64_t *indices;
  op_lines lines;
} rank_job;

pipit_status rank_arg_infer(op_attrs attrs, op_call *call);
pipit_status rank_top_infer(op_attrs attrs, op_call *call);
rank_job rank_job_make(const op_call *call);
// Reserves room for the indices where the model does not ask for them.
void rank_top_arrange(op_call *call, const op_target *target);

extern const op_kernel *const rank_arg_kernels[], *const rank_top_kernels[];
extern const op_kernel rank_cuda_arg_teams, rank_cuda_arg_each, rank_cuda_top_radix,
    rank_cuda_top_each, rank_cpu_top;

OP_END_C

// An unsigned number that is greater for a better element, in the line that begins at `start`.
OP_INLINE uint64_t rank_key(const rank_job *job, int64_t start, int64_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  int64_t offset = start + index * job->lines.steps[RANK_X];
  uint64_t key;
  if (OP_TYPE_IN(job->x.type, OP_FLOATS)) {
    double value = op_elements_get(job->x, offset) + 0.0;  // turns -0 into 0
    memcpy(&key, &value, sizeof key);
    key = isnan(value) ? UINT64_MAX : key & sign ? ~key : key | sign;
  } else {
    key = (uint64_t)op_load_int(job->x.data, job->x.type, offset);
    if (job->x.type != PIPIT_UINT64) key ^= sign;
  }
  return job->params.smallest ? ~key : key;
}

OP_INLINE void rank_arg_line(const rank_job *job, int64_t line) {
  int64_t start[OP_WALK_OPERANDS], best = 0;
  op_walk_offsets(&job->lines.starts, line, start);
  uint64_t best_key = 0;
  for (int64_t i = 0; i < job->lines.length; i++) {
    uint64_t key = rank_key(job, start[RANK_X], i);
    if (key < best_key || (key == best_key && !job->params.prefer_last)) continue;
    best = i;
    best_key = key;
  }
  job->indices[start[RANK_INDICES]] = best;
}

OP_INLINE bool rank_beats(const rank_job *job, int64_t start, int64_t a, int64_t b) {
  uint64_t key_a = rank_key(job, start, a), key_b = rank_key(job, start, b);
  return key_a > key_b || (key_a == key_b && a < b);
}

// Puts `index` at `place` or below it, in a heap of indices that has the worst on top.
OP_INLINE void rank_sink(const rank_job *job, int64_t start, int64_t *heap, int64_t size,
                         int64_t place, int64_t index) {
  int64_t step = job->lines.steps[RANK_INDICES];
  for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
    child +=
        child + 1 < size && rank_beats(job, start, heap[child * step], heap[(child + 1) * step]);
    if (rank_beats(job, start, heap[child * step], index)) break;
    heap[place * step] = heap[child * step];
    place = child;
  }
  heap[place * step] = index;
}

// Selects and sorts through a heap that lives in the output, so it needs no other memory.
OP_INLINE void rank_top_line(const rank_job *job, int64_t line) {
  int64_t start[OP_WALK_OPERANDS], count = job->params.count;
  op_walk_offsets(&job->lines.starts, line, start);
  const int64_t *steps = job->lines.steps;
  int64_t x = start[RANK_X], *heap = job->indices + start[RANK_INDICES];
  for (int64_t i = count - 1; i >= 0; i--) rank_sink(job, x, heap, count, i, i);
  for (int64_t i = count; i < job->lines.length; i++) {
    if (rank_beats(job, x, i, heap[0])) rank_sink(job, x, heap, count, 0, i);
  }
  for (int64_t i = count - 1; i >= 0; i--) {
    int64_t worst = heap[0];
    rank_sink(job, x, heap, i, 0, heap[i * steps[RANK_INDICES]]);
    heap[i * steps[RANK_INDICES]] = worst;
    if (!job->values.data) continue;
    op_elements_copy(job->values, start[RANK_VALUES] + i * steps[RANK_VALUES], job->x,
                     x + worst * steps[RANK_X]);
  }
}

#endif  // OPS_REDUCE_RANK_H
