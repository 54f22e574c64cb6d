// pipit.Copy and Cast on the CPU.
#include "ops/cpu/copy.h"

#include "ops/movement/copy.h"

// The conversions that models make in bulk get loops that the compiler can vectorise.
static void convert_run(const movement_transfer *t, const int64_t *at, int64_t to_stride,
                        int64_t from_stride, int64_t count) {
#define WIDEN(name, type, convert)                                                            \
  if (t->from_type == (name) && t->to_type == PIPIT_FLOAT32) {                                \
    float *to = (float *)t->to + at[0];                                                       \
    const type *from = (const type *)t->from + at[1];                                         \
    if (to_stride == 1 && from_stride == 1) {                                                 \
      for (int64_t i = 0; i < count; i++) to[i] = convert(from[i]);                           \
    } else {                                                                                  \
      for (int64_t i = 0; i < count; i++) to[i * to_stride] = convert(from[i * from_stride]); \
    }                                                                                         \
    return;                                                                                   \
  }
  WIDEN(PIPIT_BOOL, uint8_t, !!)
  WIDEN(PIPIT_UINT8, uint8_t, (float))
  WIDEN(PIPIT_INT32, int32_t, (float))
  WIDEN(PIPIT_FLOAT16, uint16_t, op_half_to_float)
  WIDEN(PIPIT_BFLOAT16, uint16_t, op_bfloat_to_float)
  movement_move_run(t, at[0], to_stride, at[1], from_stride, count);
}

static void convert(const void *context, int64_t first, int64_t end) {
  const movement_copy_job job = *(const movement_copy_job *)context;
  int last = job.walk.rank - 1;
  simd_cursor cursor;
  simd_cursor_start(&cursor, &job.walk, first);
  for (int64_t count; first < end; first += count) {
    count = OP_MIN(end - first, simd_cursor_left(&cursor, &job.walk));
    convert_run(&job.transfer, cursor.at, job.walk.strides[0][last], job.walk.strides[1][last],
                count);
    simd_cursor_advance(&cursor, &job.walk, count);
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  movement_copy_job job = movement_copy_job_make(call);
  const movement_transfer *t = &job.transfer;
  if (t->to_type == PIPIT_FLOAT32 && t->from_type == PIPIT_FLOAT32) {
    simd_copy(context->threads, &job.walk, t->to, t->from);
  } else {
    simd_copy_reorder(&job.walk);
    op_parallel(context->threads, job.walk.count, 1, convert, &job);
  }
  return PIPIT_OK;
}

SIMD_KERNEL(copy, .arrange = movement_arrange_copy, .run = run);
