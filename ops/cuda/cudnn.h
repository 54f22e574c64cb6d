// The part of cuDNN that pipit calls. Include it only under PIPIT_WITH_CUDNN.
#ifndef OPS_CUDA_CUDNN_H
#define OPS_CUDA_CUDNN_H

#include <cudnn.h>

#include "ops/cuda/vendor.h"

#define OP_CUDNN_FUNCTIONS(X)      \
  X(cudnnGetVersion)               \
  X(cudnnGetErrorString)           \
  X(cudnnCreate)                   \
  X(cudnnDestroy)                  \
  X(cudnnSetStream)                \
  X(cudnnCreateTensorDescriptor)   \
  X(cudnnSetTensorNdDescriptor)    \
  X(cudnnDestroyTensorDescriptor)  \
  X(cudnnBackendCreateDescriptor)  \
  X(cudnnBackendSetAttribute)      \
  X(cudnnBackendFinalize)          \
  X(cudnnBackendGetAttribute)      \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendExecute)           \
  X(cudnnCreatePoolingDescriptor)  \
  X(cudnnSetPoolingNdDescriptor)   \
  X(cudnnDestroyPoolingDescriptor) \
  X(cudnnPoolingForward)           \
  X(cudnnSoftmaxForward)

typedef struct op_cudnn {
  OP_CUDNN_FUNCTIONS(OP_VENDOR_POINTER)
  cudnnHandle_t handle;  // on the context's stream
} op_cudnn;

// Call it first from `bind`: opening the library is not allowed while a graph is captured. The
// result outlives every binding, so a kernel's state may keep it for `unbind`.
PIPIT_MUST_USE pipit_status op_cudnn_get(const op_context *context, const op_cudnn **cudnn);
PIPIT_MUST_USE pipit_status op_cudnn_status(const op_cudnn *cudnn, cudnnStatus_t status,
                                            const char *function);
// The state of a kernel that uses cuDNN's older API.
typedef struct op_cudnn_operands {
  const op_cudnn *cudnn;
  cudnnTensorDescriptor_t x, y;
  cudnnPoolingDescriptor_t pooling;
} op_cudnn_operands;

// For `bind` and `unbind`. The tensors are float16 or float32, with 4 or 5 axes.
PIPIT_MUST_USE pipit_status op_cudnn_bind(op_call *call, const op_context *context,
                                          const pipit_tensor *x, const pipit_tensor *y);
void op_cudnn_unbind(void *state);

static inline bool op_cudnn_takes(const pipit_tensor *tensor) {
  int64_t count = pipit_tensor_count(tensor);
  return OP_TYPE_IN(tensor->type, OP_FAST_FLOATS) && count > 0 && count <= INT32_MAX;
}

static inline cudnnDataType_t op_cudnn_type(pipit_type type) {
  return type == PIPIT_FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

#define OP_CUDNN_TRY(cudnn, function, ...) \
  OP_TRY(op_cudnn_status(cudnn, (cudnn)->function(__VA_ARGS__), #function))

#endif  // OPS_CUDA_CUDNN_H
