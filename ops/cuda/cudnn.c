#include "ops/cuda/vendor.h"

#if PIPIT_WITH_CUDNN
#include <stdlib.h>

#include "ops/cuda/cudnn.h"

#define TEXT(number) #number
#define FILE_NAME(part, major) "libcudnn" part ".so." TEXT(major)
#define PART(part, major) FILE_NAME(part, major)

static pipit_status load(op_cudnn *cudnn) {
  static const char *const names[] = {OP_CUDNN_FUNCTIONS(OP_VENDOR_NAME)};
  // libcudnn is a shim that aborts when a part is missing, so the parts are opened first.
  static const char *const parts[] = {PART("_graph", CUDNN_MAJOR), PART("_ops", CUDNN_MAJOR),
                                      PART("_cnn", CUDNN_MAJOR)};
  for (int i = 0; i < OP_COUNT(parts); i++) {
    OP_TRY_IN(op_vendor_load(parts[i], NULL, 0, NULL), "cannot open cuDNN");
  }
  OP_TRY_IN(op_vendor_load(PART("", CUDNN_MAJOR), names, OP_COUNT(names), cudnn),
            "cannot open cuDNN");
  return PIPIT_OK;
}

pipit_status op_cudnn_version(int *version) {
  op_cudnn cudnn;
  OP_TRY(load(&cudnn));
  *version = (int)cudnn.cudnnGetVersion();
  return PIPIT_OK;
}

pipit_status op_cudnn_status(const op_cudnn *cudnn, cudnnStatus_t status, const char *function) {
  if (status == CUDNN_STATUS_SUCCESS) return PIPIT_OK;
  return OP_FAIL(PIPIT_DEVICE_ERROR, "%s failed: %s", function, cudnn->cudnnGetErrorString(status));
}

pipit_status op_cudnn_get(const op_context *context, const op_cudnn **cudnn) {
  op_vendor *vendor = context->vendor;
  if (!vendor->cudnn) vendor->cudnn = calloc(1, sizeof *vendor->cudnn);
  if (!vendor->cudnn) return OP_NO_MEMORY();
  if (!vendor->cudnn->handle) {
    OP_TRY(load(vendor->cudnn));
    OP_CUDNN_TRY(vendor->cudnn, cudnnCreate, &vendor->cudnn->handle);
  }
  OP_CUDNN_TRY(vendor->cudnn, cudnnSetStream, vendor->cudnn->handle, context->stream);
  *cudnn = vendor->cudnn;
  return PIPIT_OK;
}

static pipit_status describe(const op_cudnn *cudnn, const pipit_tensor *tensor,
                             cudnnTensorDescriptor_t *descriptor) {
  int shape[PIPIT_MAX_RANK], strides[PIPIT_MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) {
    shape[axis] = (int)tensor->shape[axis];
    strides[axis] = (int)OP_MAX(tensor->strides[axis], 1);
  }
  OP_CUDNN_TRY(cudnn, cudnnCreateTensorDescriptor, descriptor);
  OP_CUDNN_TRY(cudnn, cudnnSetTensorNdDescriptor, *descriptor, op_cudnn_type(tensor->type),
               tensor->rank, shape, strides);
  return PIPIT_OK;
}

pipit_status op_cudnn_bind(op_call *call, const op_context *context, const pipit_tensor *x,
                           const pipit_tensor *y) {
  op_cudnn_operands *operands = call->state = calloc(1, sizeof *operands);
  if (!operands) return OP_NO_MEMORY();
  OP_TRY(op_cudnn_get(context, &operands->cudnn));
  OP_TRY(describe(operands->cudnn, x, &operands->x));
  return describe(operands->cudnn, y, &operands->y);
}

void op_cudnn_unbind(void *state) {
  const op_cudnn_operands *made = state;
  if (made->pooling) made->cudnn->cudnnDestroyPoolingDescriptor(made->pooling);
  if (made->x) made->cudnn->cudnnDestroyTensorDescriptor(made->x);
  if (made->y) made->cudnn->cudnnDestroyTensorDescriptor(made->y);
}

void op_cudnn_close(op_cudnn *cudnn) {
  if (cudnn && cudnn->handle) cudnn->cudnnDestroy(cudnn->handle);
  free(cudnn);
}
#endif
