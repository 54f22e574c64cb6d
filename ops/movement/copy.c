#include "ops/movement/copy.h"

#include <inttypes.h>

pipit_status movement_infer_copy(op_attrs attrs, op_call *call) {
  const pipit_tensor *x = &call->inputs[0];
  OP_REQUIRE(call->op->variant != MOVEMENT_CAST || op_attr_find(attrs, "to", PIPIT_ATTRIBUTE_INTS),
             "the attribute to is missing");
  int64_t to = op_attr_int(attrs, "to", x->type);
  OP_REQUIRE(to > 0 && to <= UINT8_MAX, "%" PRId64 " is not the number of a type", to);
  OP_SUPPORT(pipit_type_size((pipit_type)to) > 0, "a cast to %s is not supported",
             pipit_type_name((pipit_type)to));
  call->outputs[0] = op_tensor((pipit_type)to, x->rank, x->shape);
  return PIPIT_OK;
}

void movement_arrange_like_input(op_call *call, const op_target *target) {
  op_layout_like(&call->outputs[0], &call->inputs[0]);
}

// The planner has chosen both sides of a pipit.Copy.
void movement_arrange_copy(op_call *call, const op_target *target) {
  if (call->op->variant == MOVEMENT_CAST) movement_arrange_like_input(call, target);
}

movement_transfer movement_transfer_make(const op_call *call) {
  const pipit_tensor *to = &call->outputs[0], *from = &call->inputs[0];
  return (movement_transfer){to->data, from->data, to->type, from->type,
                             (call->op->flags & OP_EXACT_TYPE) != 0};
}

movement_copy_job movement_copy_job_make(const op_call *call) {
  const pipit_tensor operands[] = {call->outputs[0], call->inputs[0]};
  return (movement_copy_job){movement_transfer_make(call), op_walk_make(operands, 2, OP_ALL_AXES)};
}

void movement_move_run(const movement_transfer *transfer, int64_t to, int64_t to_stride,
                       int64_t from, int64_t from_stride, int64_t count) {
  const movement_transfer t = *transfer;
  if (t.to_type == t.from_type && to_stride == 1 && from_stride == 1) {
    int64_t size = (int64_t)pipit_type_size(t.to_type);
    memcpy((char *)t.to + to * size, (const char *)t.from + from * size, (size_t)(count * size));
  } else if (t.to_type == PIPIT_FLOAT32 && t.from_type == PIPIT_FLOAT32) {
    for (int64_t i = 0; i < count; i++) {
      ((float *)t.to)[to + i * to_stride] = ((const float *)t.from)[from + i * from_stride];
    }
  } else if (t.to_type == t.from_type && OP_TYPE_IN(t.to_type, OP_BYTES)) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {
      ((uint8_t *)t.to)[to + i * to_stride] = ((const uint8_t *)t.from)[from + i * from_stride];
    }
  } else {
    for (int64_t i = 0; i < count; i++)
      movement_move(&t, to + i * to_stride, from + i * from_stride);
  }
}

pipit_status movement_copy_on_host(const op_call *call, const op_context *context) {
  movement_copy_job job = movement_copy_job_make(call);
  int last = job.walk.rank - 1;
  int64_t width = job.walk.shape[last], at[OP_WALK_OPERANDS];
  int64_t to_stride = job.walk.strides[0][last], from_stride = job.walk.strides[1][last];
  // A transpose goes in strips, so that the source's cache lines last from one row to the next.
  int64_t strip = from_stride >= 16 ? 128 : width;
  for (int64_t column = 0; column < width; column += strip) {
    for (int64_t row = 0; row < job.walk.count; row += width) {
      op_walk_offsets(&job.walk, row + column, at);
      movement_move_run(&job.transfer, at[0], to_stride, at[1], from_stride,
                        OP_MIN(strip, width - column));
    }
  }
  return PIPIT_OK;
}

pipit_status movement_infer_copy_parts(op_attrs attrs, op_call *call) {
  for (int i = 0; i < call->output_count; i++) call->outputs[i] = call->inputs[i];
  return PIPIT_OK;
}

op_call movement_part_call(const op_call *call, int part) {
  return (op_call){call->op, call->inputs + part, call->outputs + part, 1, 1};
}

pipit_status movement_copy_parts_on_host(const op_call *call, const op_context *context) {
  for (int i = 0; i < call->output_count; i++) {
    op_call part = movement_part_call(call, i);
    OP_TRY(movement_copy_on_host(&part, context));
  }
  return PIPIT_OK;
}

pipit_status movement_infer_bit_cast(op_attrs attrs, op_call *call) {
  pipit_type from = *(pipit_type *)call->params = call->inputs[0].type;
  OP_TRY(movement_infer_copy(attrs, call));
  OP_REQUIRE(pipit_type_size(from) == pipit_type_size(call->outputs[0].type),
             "%s and %s differ in size", pipit_type_name(from),
             pipit_type_name(call->outputs[0].type));
  return PIPIT_OK;
}

// The planner may have stored the input as another float.
void movement_arrange_bit_cast(op_call *call, const op_target *target) {
  call->inputs[0].type = *(const pipit_type *)call->params;
  op_layout_dense(&call->inputs[0]);
}

static pipit_status copy_bytes(const op_call *call, const op_context *context,
                               pipit_status (*copy)(const op_call *, const op_context *)) {
  pipit_tensor from = op_tensor(PIPIT_UINT8, 1, &(int64_t){(int64_t)op_tensor_bytes(call->inputs)});
  pipit_tensor to = from;
  from.data = call->inputs[0].data;
  to.data = call->outputs[0].data;
  return copy(&(op_call){call->op, &from, &to, 1, 1}, context);
}

pipit_status movement_bit_cast_on_host(const op_call *call, const op_context *context) {
  return copy_bytes(call, context, movement_copy_on_host);
}

#if PIPIT_WITH_CUDA
pipit_status movement_bit_cast_on_cuda(const op_call *call, const op_context *context) {
  return copy_bytes(call, context, movement_copy_on_cuda);
}
#endif
