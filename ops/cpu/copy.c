#include "ops/cpu/copy.h"

#include <stdlib.h>

enum { SHORT_ROW = 8 };
// The most of the two inner axes that one item covers.
enum { ITEM_FLOATS = 4096, TRANSPOSED_SIDE = 64 };

// Each step of `outer` is a matrix, whose rows run along the destination.
typedef struct copy_job {
  op_walk outer;
  float *to;
  const float *from;
  int64_t rows, columns, item_rows, item_columns;
  int64_t to_row, to_column, from_row, from_column;  // strides
  bool transposes;
} copy_job;

// Interleaving the two halves of a square of vectors, once for each bit of its side, transposes it.
SIMD_INLINE void transpose(float *to, int64_t to_row, const float *from, int64_t from_column,
                           int64_t rows, int64_t columns) {
  floats v[SIMD_LANES], next[SIMD_LANES];
  SIMD_UNROLL
  for (int i = 0; i < SIMD_LANES; i++) {
    v[i] = i < columns ? simd_load_some(from + i * from_column, rows) : simd_all(0);
  }
  SIMD_UNROLL
  for (int bit = 1; bit < SIMD_LANES; bit *= 2) {
    SIMD_UNROLL
    for (int i = 0; i < SIMD_LANES / 2; i++) {
      next[2 * i] = simd_zip_low(v[i], v[i + SIMD_LANES / 2]);
      next[2 * i + 1] = simd_zip_high(v[i], v[i + SIMD_LANES / 2]);
    }
    SIMD_UNROLL
    for (int i = 0; i < SIMD_LANES; i++) v[i] = next[i];
  }
  SIMD_UNROLL
  for (int i = 0; i < SIMD_LANES; i++) {
    if (i < rows) simd_store_some(to + i * to_row, v[i], columns);
  }
}

static void copy_matrix(const copy_job *job, float *to, const float *from, int64_t rows,
                        int64_t columns) {
  int64_t to_row = job->to_row, to_column = job->to_column;
  int64_t from_row = job->from_row, from_column = job->from_column;
  for (int64_t row = 0; row < rows; row += job->transposes ? SIMD_LANES : 1) {
    float *y = to + row * to_row;
    const float *x = from + row * from_row;
    int64_t i = 0;
    if (job->transposes) {
      for (; i < columns; i += SIMD_LANES) {
        transpose(y + i, to_row, x + i * from_column, from_column, rows - row, columns - i);
      }
    } else if (to_column == 1 && from_column == 1) {
      for (; i + SIMD_LANES <= columns; i += SIMD_LANES) simd_store(y + i, simd_load(x + i));
      if (i < columns) simd_store_some(y + i, simd_load_some(x + i, columns - i), columns - i);
    } else {
      _Pragma("GCC unroll 4") for (; i < columns; i++)
          memcpy(y + i * to_column, x + i * from_column, sizeof *x);
    }
  }
}

static void copy_items(const void *context, int64_t first, int64_t end) {
  const copy_job *job = context;
  int64_t across = OP_CEIL_DIV(job->columns, job->item_columns);
  int64_t down = OP_CEIL_DIV(job->rows, job->item_rows), at[OP_WALK_OPERANDS];
  for (int64_t item = first; item < end; item++) {
    int64_t column = item % across * job->item_columns, row = item / across % down * job->item_rows;
    op_walk_offsets(&job->outer, item / across / down, at);
    copy_matrix(job, job->to + at[0] + row * job->to_row + column * job->to_column,
                job->from + at[1] + row * job->from_row + column * job->from_column,
                OP_MIN(job->item_rows, job->rows - row),
                OP_MIN(job->item_columns, job->columns - column));
  }
}

static int64_t take_axis(op_walk *walk, int axis, int64_t *to_stride, int64_t *from_stride) {
  int64_t size = walk->shape[axis];
  *to_stride = walk->strides[0][axis];
  *from_stride = walk->strides[1][axis];
  walk->shape[axis] = 1;
  walk->count /= size;
  return size;
}

static void swap_axes(op_walk *walk, int a, int b) {
  int64_t *lists[] = {walk->shape, walk->strides[0], walk->strides[1]};
  for (int i = 0; i < OP_COUNT(lists); i++) {
    int64_t kept = lists[i][a];
    lists[i][a] = lists[i][b];
    lists[i][b] = kept;
  }
}

static int64_t least_stride(const op_walk *walk, int axis) {
  return OP_MIN(llabs(walk->strides[0][axis]), llabs(walk->strides[1][axis]));
}

void simd_copy_reorder(op_walk *walk, int short_row) {
  int last = walk->rank - 1;
  if (last == 0 || walk->shape[last] >= short_row || walk->shape[last - 1] < short_row) return;
  swap_axes(walk, last, last - 1);
}

void simd_copy(op_threads *threads, const op_walk *walk, float *to, const float *from) {
  if (walk->count == 0) return;
  copy_job job = {*walk, to, from};
  op_walk *outer = &job.outer;
  if (outer->strides[1][outer->rank - 1] != 1) simd_copy_reorder(outer, SHORT_ROW);
  int last = outer->rank - 1, rows = OP_MAX(last - 1, 0);
  job.columns = take_axis(outer, last, &job.to_column, &job.from_column);
  for (int axis = 0; axis < last && job.to_column == 1 && job.from_column != 1; axis++) {
    if (outer->strides[1][axis] != 1 || outer->shape[axis] < SIMD_LANES / 4) continue;
    job.transposes = true;
    rows = axis;
  }
  job.rows = take_axis(&job.outer, rows, &job.to_row, &job.from_row);
  // Matrices that share cache lines, on either side, come one after the other.
  for (int i = 0; i < last; i++) {
    for (int j = i + 1; j < last; j++) {
      if (least_stride(outer, j) > least_stride(outer, i)) swap_axes(outer, i, j);
    }
  }
  job.item_columns = OP_MIN(job.columns, job.transposes ? TRANSPOSED_SIDE : ITEM_FLOATS);
  job.item_rows = OP_MIN(
      job.rows, OP_ROUND_UP(ITEM_FLOATS / job.item_columns, job.transposes ? SIMD_LANES : 1));
  int64_t items = job.outer.count * OP_CEIL_DIV(job.rows, job.item_rows) *
                  OP_CEIL_DIV(job.columns, job.item_columns);
  op_parallel(threads, items, job.item_rows * job.item_columns / 2, copy_items, &job);
}
