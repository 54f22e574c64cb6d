// Interpolating floats, or picking bytes, on the CPU. Where the innermost axis keeps its size, as
// the channels of NHWC do, a whole row shares its taps.
#include "ops/cpu/simd.h"
#include "ops/resize/resize.h"

static bool supports(const op_call *call, const op_target *target) {
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS | OP_BYTES);
}

static void arrange(op_call *call, const op_target *target) {
  simd_widen_all(call);
  resize_arrange(call, target);
}

// Up to a vector of neighbouring results.
SIMD_INLINE floats blend(const resize_job *job, const int64_t *rows, const float *x,
                         int64_t count) {
  const resize_table *a = &job->tables[0], *b = &job->tables[1];
  const float *a_weights = a->weights.data, *b_weights = b->weights.data;
  if (resize_is_outside(job, rows)) return simd_all(job->outside);
  floats total = simd_all(0);
  for (int64_t i = rows[0]; i < rows[0] + a->taps; i++) {
    for (int64_t j = rows[1]; j < rows[1] + b->taps; j++) {
      float weight = a_weights[i] * (b->indices ? b_weights[j] : 1);
      const float *tap = x + resize_offset(a, i) + resize_offset(b, j);
      if (weight != 0) total += weight * (count == 1 ? simd_all(*tap) : simd_load_some(tap, count));
    }
  }
  return total;
}

static void do_rows(const void *context, int64_t first, int64_t end) {
  const resize_job job = *(const resize_job *)context;
  int last = job.walk.rank - 1;
  int64_t width = job.walk.shape[last], x_step = job.walk.strides[RESIZE_AT_X][last];
  simd_cursor row;
  simd_cursor_start(&row, &job.walk, first * width);
  for (; first < end; first++, simd_cursor_advance(&row, &job.walk, width)) {
    const float *x = (const float *)job.x.data + row.at[RESIZE_AT_X];
    float *y = (float *)job.y.data + row.at[RESIZE_AT_Y];
    int64_t rows[] = {row.at[RESIZE_AT_TABLE], row.at[RESIZE_AT_TABLE + 1]};
    for (int64_t i = 0; i < width && x_step == 1; i += SIMD_LANES) {
      simd_store_some(y + i, blend(&job, rows, x + i, width - i), width - i);
    }
    for (int64_t i = 0; i < width && x_step != 1; i++) {
      y[i] = blend(&job, rows, x + i * x_step, 1)[0];
      for (int k = 0; k < 2; k++) rows[k] += job.walk.strides[RESIZE_AT_TABLE + k][last];
    }
  }
}

// Integers have one tap.
static void pick_rows(const void *context, int64_t first, int64_t end) {
  const resize_job *job = context;
  int last = job->walk.rank - 1;
  int64_t width = job->walk.shape[last],
          run = job->walk.strides[RESIZE_AT_X][last] == 1 ? width : 1;
  simd_cursor cursor;
  simd_cursor_start(&cursor, &job->walk, first * width);
  for (int64_t i = first * width; i < end * width;
       i += run, simd_cursor_advance(&cursor, &job->walk, run)) {
    const int64_t *at = cursor.at, *rows = &at[RESIZE_AT_TABLE];
    if (resize_is_outside(job, rows)) {
      for (int64_t k = 0; k < run; k++) op_elements_set(job->y, at[RESIZE_AT_Y] + k, job->outside);
      continue;
    }
    int64_t from = at[RESIZE_AT_X] + resize_offset(job->tables, rows[0]) +
                   resize_offset(job->tables + 1, rows[1]);
    memcpy((char *)job->y.data + at[RESIZE_AT_Y], (const char *)job->x.data + from, (size_t)run);
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  resize_job job = resize_job_make(call);
  int64_t width = job.walk.shape[job.walk.rank - 1];
  op_parallel(context->threads, job.walk.count / width, width + 20,
              job.x.type == PIPIT_FLOAT32 ? do_rows : pick_rows, &job);
  return PIPIT_OK;
}

SIMD_KERNEL(interpolate, .supports = supports, .arrange = arrange, .run = run);
