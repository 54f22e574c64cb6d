// Reductions over a set of axes, and cumulative ones along one axis.
#ifndef OPS_REDUCE_REDUCE_H
#define OPS_REDUCE_REDUCE_H

#include "ops/core/lines.h"
#include "ops/core/op.h"

OP_BEGIN_C

// op_def.variant of the Reduce operators, and of the cumulative ones.
typedef enum reduce_kind {
  REDUCE_SUM,
  REDUCE_MEAN,
  REDUCE_L1,
  REDUCE_SUM_SQUARE,
  REDUCE_PRODUCT,
  REDUCE_MAX,
  REDUCE_MIN,
  // Those from here on compute in floating point, whatever the type.
  REDUCE_L2,
  REDUCE_LOG_SUM,
  REDUCE_LOG_SUM_EXP,
} reduce_kind;

typedef struct reduce_params {
  unsigned axes;  // a bit set
  int keep_axes;
} reduce_params;

typedef struct reduce_job {
  reduce_kind kind;
  int bits;  // of an element
  op_elements x, y;
  op_walk kept, reduced;  // operands: x, y
} reduce_job;

typedef struct cumulative_params {
  int axis, exclusive, reverse;
} cumulative_params;

typedef struct cumulative_job {
  reduce_kind kind;
  cumulative_params params;
  op_elements x, y;
  op_lines lines;
} cumulative_job;

reduce_job reduce_job_make(const op_call *call);
cumulative_job cumulative_job_make(const op_call *call);
// An `arrange` for kernels that take any strides.
void reduce_as_it_lies(op_call *call, const op_target *target);
// `y` with the reduced axes put back, at size 1.
pipit_tensor reduce_kept_view(const pipit_tensor *y, int rank, const reduce_params *params);
// The result of reducing `x`.
pipit_tensor reduce_result(const pipit_tensor *x, pipit_type type, const reduce_params *params);

extern const op_kernel reduce_cuda_teams, reduce_cuda_each, cumulative_cuda;

OP_END_C

OP_INLINE double reduce_identity(reduce_kind kind) {
  if (kind == REDUCE_MAX || kind == REDUCE_LOG_SUM_EXP) return -INFINITY;
  return kind == REDUCE_MIN ? INFINITY : kind == REDUCE_PRODUCT;
}

OP_INLINE double reduce_step(reduce_kind kind, double total, double x) {
  switch (kind) {
    case REDUCE_L1: return total + fabs(x);
    case REDUCE_SUM_SQUARE:
    case REDUCE_L2: return total + x * x;
    case REDUCE_PRODUCT: return total * x;
    case REDUCE_MAX: return x > total || isnan(x) ? x : total;
    case REDUCE_MIN: return x < total || isnan(x) ? x : total;
    // Equal infinities have no difference.
    case REDUCE_LOG_SUM_EXP: return fmax(total, x) + log1p(x == total ? 1 : exp(-fabs(x - total)));
    default: return total + x;
  }
}

// In unsigned arithmetic, which wraps. Flipping `sign` turns signed order into unsigned order.
OP_INLINE uint64_t reduce_step_integer(reduce_kind kind, uint64_t sign, uint64_t total,
                                       uint64_t x) {
  switch (kind) {
    case REDUCE_L1: return x & sign ? total - x : total + x;
    case REDUCE_SUM_SQUARE: return total + x * x;
    case REDUCE_PRODUCT: return total * x;
    case REDUCE_MAX: return (x ^ sign) > (total ^ sign) ? x : total;
    case REDUCE_MIN: return (x ^ sign) < (total ^ sign) ? x : total;
    default: return total + x;
  }
}

OP_INLINE int64_t reduce_integers(const reduce_job *job, int64_t start) {
  uint64_t sign = OP_TYPE_IN(job->x.type, OP_SIGNED) ? (uint64_t)1 << 63 : 0;
  uint64_t lowest = sign ? UINT64_MAX << (job->bits - 1) : 0;
  uint64_t total = job->kind == REDUCE_MAX   ? lowest
                   : job->kind == REDUCE_MIN ? ~lowest
                                             : job->kind == REDUCE_PRODUCT;
  int64_t count = job->reduced.count, at[OP_WALK_OPERANDS];
  for (int64_t i = 0; i < count; i++) {
    op_walk_offsets(&job->reduced, i, at);
    int64_t x = op_load_int(job->x.data, job->x.type, start + at[0]);
    total = reduce_step_integer(job->kind, sign, total, (uint64_t)x);
  }
  if (job->kind != REDUCE_MEAN || count == 0) return (int64_t)total;
  return sign ? (int64_t)total / count : (int64_t)(total / (uint64_t)count);
}

OP_INLINE void reduce_element(const reduce_job *job, int64_t index) {
  int64_t start[OP_WALK_OPERANDS], at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->kept, index, start);
  if (!OP_TYPE_IN(job->x.type, OP_FLOATS) && job->kind < REDUCE_L2) {
    op_store_int(job->y.data, job->y.type, start[1], reduce_integers(job, start[0]));
    return;
  }
  double total = reduce_identity(job->kind);
  for (int64_t i = 0; i < job->reduced.count; i++) {
    op_walk_offsets(&job->reduced, i, at);
    total = reduce_step(job->kind, total, op_elements_get(job->x, start[0] + at[0]));
  }
  if (job->kind == REDUCE_MEAN) total /= (double)job->reduced.count;
  if (job->kind == REDUCE_L2) total = sqrt(total);
  if (job->kind == REDUCE_LOG_SUM) total = log(total);
  op_elements_set(job->y, start[1], total);
}

OP_INLINE void cumulative_line(const cumulative_job *job, int64_t line) {
  int64_t start[OP_WALK_OPERANDS], length = job->lines.length;
  op_walk_offsets(&job->lines.starts, line, start);
  double total = reduce_identity(job->kind);
  uint64_t exact = job->kind == REDUCE_PRODUCT;
  for (int64_t i = 0; i < length; i++) {
    int64_t place = job->params.reverse ? length - 1 - i : i;
    int64_t from = start[0] + place * job->lines.steps[0];
    int64_t to = start[1] + place * job->lines.steps[1];
    if (OP_TYPE_IN(job->x.type, OP_FLOATS)) {
      double next = reduce_step(job->kind, total, op_elements_get(job->x, from));
      op_elements_set(job->y, to, job->params.exclusive ? total : next);
      total = next;
    } else {
      uint64_t next = reduce_step_integer(job->kind, 0, exact,
                                          (uint64_t)op_load_int(job->x.data, job->x.type, from));
      op_store_int(job->y.data, job->y.type, to, (int64_t)(job->params.exclusive ? exact : next));
      exact = next;
    }
  }
}

#endif  // OPS_REDUCE_REDUCE_H
