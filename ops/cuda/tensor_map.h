// Tensor maps, which describe a tensor to Hopper's copy engine (TMA).
#ifndef OPS_CUDA_TENSOR_MAP_H
#define OPS_CUDA_TENSOR_MAP_H

#include <cuda.h>

#include "ops/core/window.h"

OP_BEGIN_C

// A tensor for TMA, innermost axis first, and the rows of 128 bytes that one copy takes.
typedef struct op_map_request {
  void *data;
  pipit_type type;
  int64_t shape[5], strides[5];
  int rows;
  bool rounds;              // floats to TF32
  const op_window *window;  // with one there are four axes, and else three
  bool volume;              // or five, with the window's depth
} op_map_request;

// Where the last window starts along `axis`, counted from the input's last element.
static inline int op_last_corner(const op_window *window, int axis) {
  return (window->output[axis] - 1) * window->stride[axis] - window->pad_begin[axis] -
         (window->input[axis] - 1);
}

PIPIT_MUST_USE pipit_status op_tensor_map_encode(CUtensorMap *map, const op_map_request *request);

OP_END_C

#endif  // OPS_CUDA_TENSOR_MAP_H
