#include "ops/core/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Indexed by ONNX's type number; size 0 marks a type that pipit only names.
static const struct {
  const char *name;
  size_t size;
} types[] = {
    {"undefined", 0},      {"float32", 4},      {"uint8", 1},          {"int8", 1},
    {"uint16", 2},         {"int16", 2},        {"int32", 4},          {"int64", 8},
    {"string", 0},         {"bool", 1},         {"float16", 2},        {"float64", 8},
    {"uint32", 4},         {"uint64", 8},       {"complex64", 0},      {"complex128", 0},
    {"bfloat16", 2},       {"float8e4m3fn", 0}, {"float8e4m3fnuz", 0}, {"float8e5m2", 0},
    {"float8e5m2fnuz", 0}, {"uint4", 0},        {"int4", 0},           {"float4e2m1", 0},
    {"float8e8m0", 0},     {"uint2", 0},        {"int2", 0},
};

static bool is_named(pipit_type type) { return (unsigned)type < (unsigned)OP_COUNT(types); }

size_t pipit_type_size(pipit_type type) { return is_named(type) ? types[type].size : 0; }

const char *pipit_type_name(pipit_type type) {
  return is_named(type) ? types[type].name : "unknown";
}

int64_t op_tensor_extent(const pipit_tensor *tensor, int first, int end) {
  int64_t extent = 1;
  for (int axis = first; axis < end; axis++) extent *= tensor->shape[axis];
  return extent;
}

int64_t pipit_tensor_count(const pipit_tensor *tensor) {
  return tensor ? op_tensor_extent(tensor, 0, OP_MIN(tensor->rank, PIPIT_MAX_RANK)) : 0;
}

pipit_tensor op_tensor(pipit_type type, int rank, const int64_t *shape) {
  pipit_tensor tensor = {.type = type, .rank = rank};
  uint64_t stride = 1;  // unsigned, as the shape may yet be refused for its size
  for (int axis = OP_MIN(rank, PIPIT_MAX_RANK) - 1; axis >= 0; axis--) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)OP_MAX(shape[axis], 1);
  }
  return tensor;
}

pipit_status op_tensor_check(const pipit_tensor *tensor) {
  OP_SUPPORT(pipit_type_size(tensor->type) > 0, "the element type %s is not supported",
             pipit_type_name(tensor->type));
  OP_SUPPORT(tensor->rank >= 0 && tensor->rank <= PIPIT_MAX_RANK,
             "a tensor has %d axes; the limit is %d", tensor->rank, PIPIT_MAX_RANK);
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    OP_REQUIRE(tensor->shape[axis] >= 0, "the shape %s has a negative size",
               op_shape_text(tensor).text);
    bool overflow = __builtin_mul_overflow(count, OP_MAX(tensor->shape[axis], 1), &count);
    OP_REQUIRE(!overflow && count <= OP_MAX_ELEMENTS,
               "the shape %s is too large: the limit is 2^40 elements", op_shape_text(tensor).text);
  }
  return PIPIT_OK;
}

size_t op_tensor_bytes(const pipit_tensor *tensor) {
  if (pipit_tensor_count(tensor) == 0) return 0;
  int64_t span = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    span += (tensor->shape[axis] - 1) * llabs(tensor->strides[axis]);
  }
  return (size_t)span * pipit_type_size(tensor->type);
}

bool op_same_shape(const pipit_tensor *a, const pipit_tensor *b) {
  bool same = a->rank == b->rank;
  for (int axis = 0; same && axis < a->rank; axis++) same = a->shape[axis] == b->shape[axis];
  return same;
}

bool op_same_strides(const pipit_tensor *a, const pipit_tensor *b) {
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
  }
  return true;
}

bool op_is_dense(const pipit_tensor *tensor) {
  pipit_tensor dense = op_tensor(tensor->type, tensor->rank, tensor->shape);
  return op_same_strides(tensor, &dense);
}

void op_layout_ordered(pipit_tensor *tensor, const int *order, int64_t row_multiple) {
  int64_t stride = 1;
  for (int place = tensor->rank - 1; place >= 0; place--) {
    tensor->strides[order[place]] = stride;
    stride = OP_ROUND_UP(stride * OP_MAX(tensor->shape[order[place]], 1), row_multiple);
  }
}

void op_layout_dense(pipit_tensor *tensor) {
  op_layout_ordered(tensor, (const int[PIPIT_MAX_RANK]){0, 1, 2, 3, 4, 5, 6, 7}, 1);
}

void op_layout_channels_last(pipit_tensor *tensor, int64_t row_multiple) {
  int order[PIPIT_MAX_RANK] = {0};
  for (int place = 1; place < tensor->rank; place++) {
    order[place] = place + 1 < tensor->rank ? place + 1 : 1;
  }
  op_layout_ordered(tensor, order, row_multiple);
}

void op_layout_like(pipit_tensor *tensor, const pipit_tensor *model) {
  int order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  // Axes that the model does not step along tell nothing, and keep their places.
  for (int i = 0; i < model->rank; i++) {
    for (int j = i + 1; j < model->rank; j++) {
      int a = order[i], b = order[j];
      bool steps = model->shape[a] > 1 && model->strides[a] != 0 && model->shape[b] > 1;
      if (steps && llabs(model->strides[b]) > llabs(model->strides[a])) {
        order[i] = b;
        order[j] = a;
      }
    }
  }
  op_layout_ordered(tensor, order, 1);
}

bool op_reshape_view(const pipit_tensor *tensor, pipit_tensor *reshaped) {
  pipit_tensor view = op_tensor(tensor->type, reshaped->rank, reshaped->shape);
  // From the inside out, each new axis takes its size out of a run of evenly strided old axes.
  int old = tensor->rank - 1;
  int64_t left = 1, stride = 1;
  for (int axis = view.rank - 1; axis >= 0 && pipit_tensor_count(tensor) > 0; axis--) {
    for (; left % view.shape[axis] != 0; old--) {
      if (tensor->shape[old] == 1) continue;
      if (left == 1) stride = tensor->strides[old];
      if (tensor->strides[old] != stride * left) return false;
      left *= tensor->shape[old];
    }
    view.strides[axis] = stride;
    stride *= view.shape[axis];
    left /= view.shape[axis];
  }
  view.data = tensor->data;
  *reshaped = view;
  return true;
}

pipit_status op_broadcast_shape(pipit_tensor *shape, const pipit_tensor *other) {
  int rank = OP_MAX(shape->rank, other->rank);
  int64_t sizes[PIPIT_MAX_RANK] = {0};
  for (int back = 1; back <= rank; back++) {
    int64_t a = back <= shape->rank ? shape->shape[shape->rank - back] : 1;
    int64_t b = back <= other->rank ? other->shape[other->rank - back] : 1;
    OP_REQUIRE(a == b || a == 1 || b == 1, "the shapes %s and %s do not broadcast",
               op_shape_text(shape).text, op_shape_text(other).text);
    sizes[rank - back] = a == 1 ? b : a;
  }
  *shape = op_tensor(shape->type, rank, sizes);
  return PIPIT_OK;
}

pipit_tensor op_broadcast_view(const pipit_tensor *tensor, const pipit_tensor *shape) {
  pipit_tensor view = *tensor;
  view.rank = shape->rank;
  for (int axis = 0; axis < shape->rank; axis++) {
    int own = axis - (shape->rank - tensor->rank);
    view.shape[axis] = shape->shape[axis];
    view.strides[axis] = own >= 0 && tensor->shape[own] != 1 ? tensor->strides[own] : 0;
  }
  return view;
}

pipit_status op_axis(int64_t axis, int rank, int *result) {
  OP_REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for %d axes", axis,
             rank);
  *result = (int)(axis < 0 ? axis + rank : axis);
  return PIPIT_OK;
}

op_text op_shape_text(const pipit_tensor *tensor) {
  op_text result = {"scalar"};
  size_t used = 0;
  for (int axis = 0; axis < OP_MIN(tensor->rank, PIPIT_MAX_RANK); axis++) {
    used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                             axis ? "x" : "", tensor->shape[axis]);
  }
  return result;
}
