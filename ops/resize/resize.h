// Sampling a tensor between its elements.
//
// "pipit.Interpolate" is what remains of Resize once its modes have become tables. For each of its
// one or two `axes`, it takes int32 indices and their weights, both of shape [new size, taps]. The
// indices are not checked; a row that begins with -1 gives the attribute `outside`.
#ifndef OPS_RESIZE_RESIZE_H
#define OPS_RESIZE_RESIZE_H

#include "ops/core/lines.h"
#include "ops/core/op.h"
#include "ops/core/window.h"

OP_BEGIN_C

typedef enum resize_filter { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } resize_filter;

typedef struct resize_table {
  const int32_t *indices;  // NULL for a second axis that is not there
  op_elements weights;
  int64_t stride;  // of x along the axis
  int taps;
} resize_table;

// The walk's operands: y; x, but for the resized axes; and the row in each table.
enum { RESIZE_AT_Y, RESIZE_AT_X, RESIZE_AT_TABLE };

typedef struct resize_job {
  op_elements x, y;
  float outside;
  resize_table tables[2];
  op_walk walk;
} resize_job;

typedef enum grid_padding { GRID_ZEROS, GRID_BORDER, GRID_REFLECTION } grid_padding;

typedef struct grid_params {
  resize_filter filter;
  grid_padding padding;
  int align_corners;
} grid_params;

// The grid is dense, and so is y for grid_element().
typedef struct grid_job {
  grid_params params;
  int axes;
  int64_t points;  // in one image's grid
  pipit_tensor x;
  op_elements grid, y;
} grid_job;

// The taps of one point, on each axis from the last to the first.
typedef struct grid_sample {
  int64_t image;  // its offset in x
  int64_t offsets[OP_WINDOW_AXES][4];
  double weights[OP_WINDOW_AXES][4];
} grid_sample;

void resize_arrange(op_call *call, const op_target *target);
resize_job resize_job_make(const op_call *call);
void grid_arrange(op_call *call, const op_target *target);
grid_job grid_job_make(const op_call *call);

extern const op_kernel resize_cuda_vectors, resize_cuda_each, grid_cuda_each;

OP_END_C

// The weight of an element at `distance` from the sampled point; `a` shapes the cubic (Keys, 1981).
OP_INLINE double resize_weight(resize_filter filter, double a, double distance) {
  double x = fabs(distance);
  if (filter == RESIZE_NEAREST) return 1;
  if (filter == RESIZE_LINEAR) return fmax(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

OP_INLINE int64_t resize_offset(const resize_table *table, int64_t entry) {
  return table->indices ? table->indices[entry] * table->stride : 0;
}

OP_INLINE bool resize_is_outside(const resize_job *job, const int64_t *rows) {
  const int32_t *a = job->tables[0].indices, *b = job->tables[1].indices;
  return (a && a[rows[0]] < 0) || (b && b[rows[1]] < 0);
}

OP_INLINE void resize_element(const resize_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->walk, index, at);
  const resize_table *a = &job->tables[0], *b = &job->tables[1];
  const int64_t *rows = &at[RESIZE_AT_TABLE];
  if (resize_is_outside(job, rows)) {
    op_elements_set(job->y, at[RESIZE_AT_Y], job->outside);
    return;
  }
  double total = 0;
  for (int64_t i = rows[0]; i < rows[0] + a->taps; i++) {
    for (int64_t j = rows[1]; j < rows[1] + b->taps; j++) {
      int64_t from = at[RESIZE_AT_X] + resize_offset(a, i) + resize_offset(b, j);
      if (!OP_TYPE_IN(job->x.type, OP_FLOATS)) {  // one tap, copied exactly
        op_elements_copy(job->y, at[RESIZE_AT_Y], job->x, from);
        return;
      }
      double weight =
          op_elements_get(a->weights, i) * (b->indices ? op_elements_get(b->weights, j) : 1);
      if (weight != 0) total += weight * op_elements_get(job->x, from);
    }
  }
  op_elements_set(job->y, at[RESIZE_AT_Y], total);
}

// The element that stands in for `index` on an axis of `size`, or -1 for a zero.
OP_INLINE int64_t grid_pad(const grid_params *params, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (params->padding == GRID_ZEROS) return -1;
  if (params->padding == GRID_BORDER || size == 1) return index < 0 ? 0 : size - 1;
  // The mirrors stand on the end elements' centres with align_corners, else on their outer edges.
  int64_t period = 2 * (size - params->align_corners), folded = (index % period + period) % period;
  return folded < size ? folded : period - folded - !params->align_corners;
}

// `point` counts through all the images' grids. Returns the sample's number of corners.
OP_INLINE int grid_locate(const grid_job *job, int64_t point, grid_sample *sample) {
  const grid_params *params = &job->params;
  const pipit_tensor *x = &job->x;
  int taps = 1 << params->filter;
  sample->image = point / job->points * x->strides[0];
  for (int axis = 0; axis < job->axes; axis++) {
    int64_t size = x->shape[x->rank - 1 - axis];
    double place = (op_elements_get(job->grid, point * job->axes + axis) + 1) / 2;
    place = params->align_corners ? place * (double)(size - 1) : place * (double)size - 0.5;
    place = fmin(fmax(place, -0x1p50), 0x1p50);  // NaN too becomes a number
    // Ties are judged in float32, in which grids are computed.
    int64_t first = taps == 1 ? (int64_t)rintf((float)place) : (int64_t)floor(place) + 1 - taps / 2;
    for (int tap = 0; tap < taps; tap++) {
      int64_t source = grid_pad(params, first + tap, size);
      sample->offsets[axis][tap] = source * x->strides[x->rank - 1 - axis];
      sample->weights[axis][tap] =
          source < 0 ? 0 : resize_weight(params->filter, -0.75, place - (double)(first + tap));
    }
  }
  return 1 << (params->filter * job->axes);
}

// A corner's weight, and its offset in the first channel.
OP_INLINE double grid_corner(const grid_job *job, const grid_sample *sample, int corner,
                             int64_t *offset) {
  int bits = job->params.filter;
  double weight = 1;
  *offset = sample->image;
  for (int axis = 0; axis < job->axes; axis++) {
    int tap = corner >> (bits * axis) & ((1 << bits) - 1);
    *offset += sample->offsets[axis][tap];
    weight *= sample->weights[axis][tap];
  }
  return weight;
}

OP_INLINE void grid_element(const grid_job *job, int64_t index) {
  const pipit_tensor *x = &job->x;
  int64_t plane = index / job->points, from;
  grid_sample sample = {0};
  int corners = grid_locate(job, plane / x->shape[1] * job->points + index % job->points, &sample);
  double total = 0;
  for (int corner = 0; corner < corners; corner++) {
    double weight = grid_corner(job, &sample, corner, &from);
    if (weight == 0) continue;
    from += plane % x->shape[1] * x->strides[1];
    if (corners == 1 && !OP_TYPE_IN(x->type, OP_FLOATS)) {
      op_store_int(job->y.data, job->y.type, index, op_load_int(x->data, x->type, from));
      return;
    }
    total += weight * op_load_double(x->data, x->type, from);
  }
  op_elements_set(job->y, index, total);
}

#endif  // OPS_RESIZE_RESIZE_H
