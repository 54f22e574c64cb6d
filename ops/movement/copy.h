// The strided copy with conversion: the kernel of pipit.Copy and of Cast.
#ifndef OPS_MOVEMENT_COPY_H
#define OPS_MOVEMENT_COPY_H

#include "ops/core/walk.h"
#include "ops/movement/movement.h"

OP_BEGIN_C

typedef struct movement_transfer {
  void *to;
  const void *from;
  pipit_type to_type, from_type;
  bool overflows;  // what is too large for float16 becomes infinite, as Cast wants
} movement_transfer;

// Operand 0 of the walk is the destination, and 1 the source.
typedef struct movement_copy_job {
  movement_transfer transfer;
  op_walk walk;
} movement_copy_job;

enum { MOVEMENT_COPY, MOVEMENT_CAST };  // variants

pipit_status movement_infer_copy(op_attrs attrs, op_call *call);
pipit_status movement_infer_copy_parts(op_attrs attrs, op_call *call);
void movement_arrange_copy(op_call *call, const op_target *target);
// Gives output 0 the layout of input 0.
void movement_arrange_like_input(op_call *call, const op_target *target);

// From input 0 to output 0.
movement_transfer movement_transfer_make(const op_call *call);
movement_copy_job movement_copy_job_make(const op_call *call);
// Moves `count` evenly spaced elements on the host.
void movement_move_run(const movement_transfer *transfer, int64_t to, int64_t to_stride,
                       int64_t from, int64_t from_stride, int64_t count);
// These copy input 0 to output 0.
pipit_status movement_copy_on_host(const op_call *call, const op_context *context);
pipit_status movement_copy_on_cuda(const op_call *call, const op_context *context);

// BitCast is a copy that takes both sides for bytes.
pipit_status movement_infer_bit_cast(op_attrs attrs, op_call *call);
void movement_arrange_bit_cast(op_call *call, const op_target *target);
pipit_status movement_bit_cast_on_host(const op_call *call, const op_context *context);
pipit_status movement_bit_cast_on_cuda(const op_call *call, const op_context *context);

// The copy of one input of a pipit.CopyParts.
op_call movement_part_call(const op_call *call, int part);
pipit_status movement_copy_parts_on_host(const op_call *call, const op_context *context);
pipit_status movement_copy_parts_on_cuda(const op_call *call, const op_context *context);

OP_END_C

// Moves one element, between any two types.
OP_INLINE void movement_move(const movement_transfer *t, int64_t to, int64_t from) {
  if (t->to_type == PIPIT_FLOAT16 && t->overflows) {
    ((uint16_t *)t->to)[to] = op_float_to_half((float)op_load_double(t->from, t->from_type, from));
  } else if (OP_TYPE_IN(t->to_type, OP_FAST_FLOATS) && OP_TYPE_IN(t->from_type, OP_FAST_FLOATS)) {
    op_store_float(t->to, t->to_type, to, op_load_float(t->from, t->from_type, from));
  } else if (OP_TYPE_IN(t->to_type, OP_FLOATS) || OP_TYPE_IN(t->from_type, OP_FLOATS)) {
    op_store_double(t->to, t->to_type, to, op_load_double(t->from, t->from_type, from));
  } else {
    op_store_int(t->to, t->to_type, to, op_load_int(t->from, t->from_type, from));
  }
}

#endif  // OPS_MOVEMENT_COPY_H
