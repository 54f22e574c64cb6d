// The table of movement operators.
#include "ops/movement/movement.h"

#include "ops/movement/indexed.h"
#include "ops/movement/pad.h"
#include "ops/movement/views.h"

// Defines the list `name`_kernels, of movement_`name`_on_cuda() and movement_`name`_on_host(),
// with any more kernels between them.
// clang-format off
#define KERNELS(name, arranger, ...)                                                 \
  static const op_kernel *const name##_kernels[] = {                                 \
      OP_IF_CUDA(KERNEL(#name, OP_CUDA, arranger, movement_##name##_on_cuda))        \
      __VA_ARGS__                                                                    \
      KERNEL(#name "_reference", OP_REFERENCE, arranger, movement_##name##_on_host), \
      NULL}
// clang-format on
#define KERNEL(name, backend, arranger, runner) \
  (&(const op_kernel){name, backend, .arrange = (arranger), .run = (runner)})

OP_DECLARE_CPU_KERNELS(copy);
KERNELS(bit_cast, movement_arrange_bit_cast);
KERNELS(copy, movement_arrange_copy, OP_CPU_KERNELS(copy));
KERNELS(copy_parts, movement_arrange_copy);
KERNELS(gather, movement_arrange_gather);
KERNELS(pad, movement_arrange_like_input, &movement_pad_rows, );
KERNELS(scatter, movement_arrange_scatter);

#define INDEXED(name, inputs, by, kind)                                                          \
  {                                                                                              \
    {name, inputs, inputs, 1, OP_ALL_TYPES}, by, .params_size = sizeof(movement_indexed_params), \
                                                 .infer = movement_infer_##kind,                 \
                                                 .kernels = kind##_kernels                       \
  }

static const op_def ops[] = {
    {{"BitCast", 1, 1, 1, OP_ALL_TYPES},
     MOVEMENT_CAST,
     OP_EXACT_TYPE | OP_EXACT_INPUTS,
     .params_size = sizeof(pipit_type),
     .infer = movement_infer_bit_cast,
     .kernels = bit_cast_kernels},
    {{"Cast", 1, 1, 1, OP_ALL_TYPES, NULL},
     MOVEMENT_CAST,
     OP_EXACT_TYPE,
     .infer = movement_infer_copy,
     .kernels = copy_kernels},
    {{"Concat", 1, OP_VARIADIC, 1, OP_ALL_TYPES},
     .params_size = sizeof(int),
     .infer = movement_infer_concat},
    {{"Expand", 2, 2, 1, OP_ALL_TYPES},
     .reads = 1 << 1,
     .infer = movement_infer_expand,
     .view = movement_view_expand},
    INDEXED("GatherElements", 2, MOVEMENT_BY_ELEMENT, gather),
    INDEXED("GatherND", 2, MOVEMENT_BY_TUPLE, gather),
    {{"Pad", 2, 4, 1, OP_ALL_TYPES},
     .reads = 1 << 1 | 1 << 3,
     .params_size = sizeof(movement_pad_params),
     .infer = movement_infer_pad,
     .kernels = pad_kernels},
    {{"Reshape", 2, 2, 1, OP_ALL_TYPES},
     .reads = 1 << 1,
     .infer = movement_infer_reshape,
     .view = movement_view_reshape},
    {{"Slice", 3, 5, 1, OP_ALL_TYPES},
     .reads = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
     .params_size = sizeof(movement_slice_params),
     .infer = movement_infer_slice,
     .view = movement_view_slice},
    {{"Transpose", 1, 1, 1, OP_ALL_TYPES},
     .params_size = sizeof(movement_transpose_params),
     .infer = movement_infer_transpose,
     .view = movement_view_transpose},
    {{"pipit.Copy", 1, 1, 1, OP_ALL_TYPES},
     MOVEMENT_COPY,
     .infer = movement_infer_copy,
     .kernels = copy_kernels},
    {{"pipit.CopyParts", 1, MOVEMENT_MAX_PARTS, MOVEMENT_MAX_PARTS, OP_FAST_FLOATS},
     MOVEMENT_COPY,
     .infer = movement_infer_copy_parts,
     .kernels = copy_parts_kernels},
    INDEXED("pipit.Gather", 2, MOVEMENT_BY_SLICE, gather),
    INDEXED("pipit.ScatterElements", 3, MOVEMENT_BY_ELEMENT, scatter),
    INDEXED("pipit.ScatterND", 3, MOVEMENT_BY_TUPLE, scatter),
};

const op_family op_movement_family = {"movement", ops, OP_COUNT(ops)};
