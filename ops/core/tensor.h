// Shapes, strides and types of tensor views. Shapes are always in ONNX's order: a layout such as
// NHWC is only a choice of strides.
#ifndef OPS_CORE_TENSOR_H
#define OPS_CORE_TENSOR_H

#include <stdbool.h>

#include "ops/core/status.h"

OP_BEGIN_C

// Sets of element types.
#define OP_TYPE_BIT(type) (1u << (type))
#define OP_FAST_FLOATS (OP_TYPE_BIT(PIPIT_FLOAT16) | OP_TYPE_BIT(PIPIT_FLOAT32))
// Of the kernels, only copies and gathers meet bfloat16: the trace widens it for the others.
#define OP_FLOATS (OP_FAST_FLOATS | OP_TYPE_BIT(PIPIT_FLOAT64) | OP_TYPE_BIT(PIPIT_BFLOAT16))
#define OP_SIGNED                                                                  \
  (OP_TYPE_BIT(PIPIT_INT8) | OP_TYPE_BIT(PIPIT_INT16) | OP_TYPE_BIT(PIPIT_INT32) | \
   OP_TYPE_BIT(PIPIT_INT64))
#define OP_UNSIGNED                                                                   \
  (OP_TYPE_BIT(PIPIT_UINT8) | OP_TYPE_BIT(PIPIT_UINT16) | OP_TYPE_BIT(PIPIT_UINT32) | \
   OP_TYPE_BIT(PIPIT_UINT64))
#define OP_INTEGERS (OP_SIGNED | OP_UNSIGNED)
#define OP_NUMBERS (OP_FLOATS | OP_INTEGERS)
#define OP_BOOLS OP_TYPE_BIT(PIPIT_BOOL)
#define OP_ALL_TYPES (OP_NUMBERS | OP_BOOLS)
#define OP_TYPE_IN(type, set) ((unsigned)(type) < 32 && (OP_TYPE_BIT(type) & (set)) != 0)

// No tensor is larger, so sizes and offsets computed from a checked shape cannot overflow.
#define OP_MAX_ELEMENTS ((int64_t)1 << 40)

#define OP_HAS_BIT(set, i) ((i) < 32 && ((set) >> (i)&1))
#define OP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define OP_CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define OP_ROUND_UP(a, b) (OP_CEIL_DIV(a, b) * (b))

// An optional operand that was left out has no type.
static inline bool op_present(const pipit_tensor *tensor) { return tensor->type != PIPIT_NO_TYPE; }

// A dense view with no data. The shape is not checked.
pipit_tensor op_tensor(pipit_type type, int rank, const int64_t *shape);
// Refuses an unknown type, a rank above PIPIT_MAX_RANK, a negative size or too many elements.
PIPIT_MUST_USE pipit_status op_tensor_check(const pipit_tensor *tensor);
// The product of the sizes of axes [first, end).
int64_t op_tensor_extent(const pipit_tensor *tensor, int first, int end);
// Bytes from the lowest element to the end of the highest.
size_t op_tensor_bytes(const pipit_tensor *tensor);
bool op_same_shape(const pipit_tensor *a, const pipit_tensor *b);
// Compares strides, ignoring axes of size 1.
bool op_same_strides(const pipit_tensor *a, const pipit_tensor *b);
bool op_is_dense(const pipit_tensor *tensor);

// These describe a fresh buffer: they set the strides. Absent tensors are left alone.
void op_layout_dense(pipit_tensor *tensor);
// `order` lists the axes from outermost to innermost. Rows, the runs along the innermost axis,
// start at multiples of `row_multiple` elements; nothing may be assumed about the padding.
void op_layout_ordered(pipit_tensor *tensor, const int *order, int64_t row_multiple);
void op_layout_channels_last(pipit_tensor *tensor, int64_t row_multiple);
// Gapless, with axes in the order that `model`, of the same rank, has them in memory.
void op_layout_like(pipit_tensor *tensor, const pipit_tensor *model);

// Strides that show `tensor`'s elements in `reshaped`'s shape; false if that takes a copy.
bool op_reshape_view(const pipit_tensor *tensor, pipit_tensor *reshaped);
// Widens `shape`'s rank and sizes so that `other` broadcasts to it, by NumPy's rule.
PIPIT_MUST_USE pipit_status op_broadcast_shape(pipit_tensor *shape, const pipit_tensor *other);
// `tensor` seen in `shape`'s shape, to which it must broadcast, with stride 0 on repeated axes.
pipit_tensor op_broadcast_view(const pipit_tensor *tensor, const pipit_tensor *shape);

// Turns an axis in [-rank, rank) into one in [0, rank).
PIPIT_MUST_USE pipit_status op_axis(int64_t axis, int rank, int *result);

// For messages: op_shape_text(tensor).text is "1x3x224x224" or "scalar".
typedef struct op_text {
  char text[PIPIT_MAX_RANK * 21];
} op_text;
op_text op_shape_text(const pipit_tensor *tensor);

OP_END_C

#endif  // OPS_CORE_TENSOR_H
