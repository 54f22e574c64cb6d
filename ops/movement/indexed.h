// Gathers and scatters. All five are one mapping: each moved element (a gather's result, or a
// scatter's update) has a place in the data, some of whose coordinates come from the indices.
#ifndef OPS_MOVEMENT_INDEXED_H
#define OPS_MOVEMENT_INDEXED_H

#include "ops/core/each.h"
#include "ops/movement/copy.h"

OP_BEGIN_C

// Variants: an index picks a slice along an axis, or an element along it; or a tuple picks a slice.
enum { MOVEMENT_BY_SLICE, MOVEMENT_BY_ELEMENT, MOVEMENT_BY_TUPLE };
enum { MOVEMENT_MOVED, MOVEMENT_DATA, MOVEMENT_INDICES, MOVEMENT_INDEXED_OPERANDS };

typedef enum movement_reduction {
  MOVEMENT_REPLACE,
  MOVEMENT_ADD,
  MOVEMENT_MUL,
  MOVEMENT_MAX,
  MOVEMENT_MIN,
} movement_reduction;

typedef struct movement_indexed_params {
  int axis, depth;  // the indices give the data's coordinates on `depth` axes from `axis` on
  movement_reduction reduction;
} movement_indexed_params;

typedef struct movement_lookup {
  const void *indices;
  pipit_type type;
  int depth;
  int64_t tuple_stride;
  int64_t sizes[PIPIT_MAX_RANK], strides[PIPIT_MAX_RANK];  // of the data's indexed axes
  op_fault *fault;
  const void *step;
} movement_lookup;

typedef struct movement_indexed_job {
  movement_transfer transfer;
  movement_lookup lookup;
  movement_reduction reduction;
  op_walk walk;  // over every moved element
  // For a scatter, the same in two parts: updates in different lanes never meet.
  op_walk lanes, turns;
} movement_indexed_job;

pipit_status movement_infer_gather(op_attrs attrs, op_call *call);
pipit_status movement_infer_scatter(op_attrs attrs, op_call *call);
void movement_arrange_gather(op_call *call, const op_target *target);
void movement_arrange_scatter(op_call *call, const op_target *target);

movement_indexed_job movement_indexed_job_make(const op_call *call, const op_context *context);
pipit_status movement_gather_on_host(const op_call *call, const op_context *context);
pipit_status movement_gather_on_cuda(const op_call *call, const op_context *context);
pipit_status movement_scatter_on_host(const op_call *call, const op_context *context);
pipit_status movement_scatter_on_cuda(const op_call *call, const op_context *context);

OP_END_C

// Adds to `place` what the indices at `at` say. Reports one that is out of range, and gives false.
OP_INLINE bool movement_locate(const movement_lookup *lookup, int64_t at, int64_t *place) {
  for (int i = 0; i < lookup->depth; i++, at += lookup->tuple_stride) {
    int64_t size = lookup->sizes[i];
    int64_t index = lookup->type == PIPIT_INT32 ? ((const int32_t *)lookup->indices)[at]
                                                : ((const int64_t *)lookup->indices)[at];
    if (index < -size || index >= size) {
      op_fault_report(lookup->fault, lookup->step, index, size);
      return false;
    }
    *place += (index < 0 ? index + size : index) * lookup->strides[i];
  }
  return true;
}

OP_INLINE void movement_reduce(const movement_indexed_job *job, int64_t to, int64_t from) {
  const movement_transfer *t = &job->transfer;
  movement_reduction how = job->reduction;
  if (how == MOVEMENT_REPLACE) {
    movement_move(t, to, from);
  } else if (OP_TYPE_IN(t->to_type, OP_FLOATS)) {
    double a = op_load_double(t->to, t->to_type, to),
           b = op_load_double(t->from, t->from_type, from);
    bool wins = isnan(b) || (how == MOVEMENT_MAX ? b > a : b < a);
    op_store_double(t->to, t->to_type, to,
                    how == MOVEMENT_ADD   ? a + b
                    : how == MOVEMENT_MUL ? a * b
                    : wins                ? b
                                          : a);
  } else {
    uint64_t a = (uint64_t)op_load_int(t->to, t->to_type, to);
    uint64_t b = (uint64_t)op_load_int(t->from, t->from_type, from);
    bool greater = t->to_type == PIPIT_UINT64 ? b > a : (int64_t)b > (int64_t)a;
    bool wins = greater == (how == MOVEMENT_MAX);
    op_store_int(t->to, t->to_type, to,
                 (int64_t)(how == MOVEMENT_ADD   ? a + b
                           : how == MOVEMENT_MUL ? a * b
                           : wins                ? b
                                                 : a));
  }
}

// Applies one lane's updates in order, so that the result depends on no timing.
OP_INLINE void movement_scatter_lane(const movement_indexed_job *job, int64_t lane) {
  int64_t base[OP_WALK_OPERANDS], at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->lanes, lane, base);
  for (int64_t turn = 0; turn < job->turns.count; turn++) {
    op_walk_offsets(&job->turns, turn, at);
    int64_t place = base[MOVEMENT_DATA];
    if (movement_locate(&job->lookup, base[MOVEMENT_INDICES] + at[MOVEMENT_INDICES], &place)) {
      movement_reduce(job, place, base[MOVEMENT_MOVED] + at[MOVEMENT_MOVED]);
    }
  }
}

#endif  // OPS_MOVEMENT_INDEXED_H
