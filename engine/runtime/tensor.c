// The public tensor functions.
#include "engine/runtime/tensor.h"

#include <string.h>

#include "engine/pipit.h"
#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"

pipit_status tensor_accept_strided(const pipit_tensor *given, pipit_tensor *tensor) {
  OP_REQUIRE(given, "the tensor is NULL");
  OP_TRY(op_tensor_check(given));
  OP_REQUIRE((unsigned)given->memory <= PIPIT_DEVICE, "%d is not a kind of memory",
             (int)given->memory);
  bool empty = pipit_tensor_count(given) == 0, strided = false;
  OP_REQUIRE(given->data || empty, "the tensor has no data");
  OP_REQUIRE((uintptr_t)given->data % pipit_type_size(given->type) == 0,
             "the tensor's data is not aligned for %s", pipit_type_name(given->type));
  for (int axis = 0; axis < given->rank; axis++) strided |= given->strides[axis] != 0;
  pipit_tensor view = op_tensor(given->type, given->rank, given->shape);
  for (int axis = 0; strided && !empty && axis < given->rank; axis++) {
    if (given->shape[axis] == 1) continue;
    int64_t most = OP_MAX_ELEMENTS / (given->shape[axis] - 1), stride = given->strides[axis];
    OP_REQUIRE(stride >= -most && stride <= most, "the stride of axis %d is too large", axis);
    view.strides[axis] = stride;
  }
  view.data = given->data;
  view.memory = given->memory;
  view.device = given->memory == PIPIT_DEVICE ? given->device : 0;
  *tensor = view;
  return PIPIT_OK;
}

pipit_status tensor_accept(const pipit_tensor *given, pipit_tensor *tensor) {
  OP_TRY(tensor_accept_strided(given, tensor));
  OP_REQUIRE(op_is_dense(tensor), "the tensor is not dense: copy it to row-major order first");
  return PIPIT_OK;
}

pipit_status pipit_tensor_create(pipit_type type, int rank, const int64_t *shape,
                                 pipit_memory memory, int device, pipit_tensor *tensor) {
  OP_REQUIRE(tensor && (shape || rank <= 0), "pipit_tensor_create was given NULL");
  pipit_tensor created = op_tensor(type, rank, shape);
  *tensor = (pipit_tensor){0};
  OP_TRY(op_tensor_check(&created));
  created.memory = memory;
  created.device = memory == PIPIT_DEVICE ? device : 0;
  OP_TRY(pool_alloc(memory, device, op_tensor_bytes(&created), &created.data));
  *tensor = created;
  return PIPIT_OK;
}

pipit_status pipit_tensor_copy(const pipit_tensor *destination, const pipit_tensor *source) {
  pipit_tensor to, from;
  OP_TRY_IN(tensor_accept(destination, &to), "the copy's destination");
  OP_TRY_IN(tensor_accept(source, &from), "the copy's source");
  OP_REQUIRE(to.type == from.type && op_same_shape(&to, &from), "cannot copy %s %s to %s %s",
             pipit_type_name(from.type), op_shape_text(&from).text, pipit_type_name(to.type),
             op_shape_text(&to).text);
  size_t bytes = op_tensor_bytes(&from);
  if (to.memory != PIPIT_DEVICE && from.memory != PIPIT_DEVICE) {
    if (to.data && from.data) memmove(to.data, from.data, bytes);
    return PIPIT_OK;
  }
  int capture_mode;
  OP_TRY(device_enter(from.memory == PIPIT_DEVICE ? from.device : to.device, &capture_mode));
  pipit_status status = device_copy(to.data, from.data, bytes, NULL);
  if (status == PIPIT_OK) status = device_stream_wait(NULL);
  device_leave(capture_mode);
  return status;
}

void pipit_tensor_destroy(pipit_tensor *tensor) {
  if (!tensor) return;
  pool_free(tensor->memory, tensor->device, tensor->data);
  *tensor = (pipit_tensor){0};
}
