#include "ops/pool/pool.h"

#if PIPIT_WITH_CUDNN
#include "ops/cuda/cudnn.h"

static bool supports(const op_call *call, const op_target *target) {
  const pool_params *params = call->params;
  const op_window *window = &params->window;
  bool supported = params->kind != POOL_LP && op_cudnn_takes(&call->inputs[0]) &&
                   op_cudnn_takes(&call->outputs[0]) &&
                   (call->output_count == 1 || !op_present(&call->outputs[1]));
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    int pad = window->pad_begin[axis], room = window->input[axis] + 2 * pad - window->kernel[axis];
    supported &= window->dilation[axis] == 1 && window->pad_end[axis] == pad &&
                 pad < window->kernel[axis] && room >= 0 &&
                 window->output[axis] == room / window->stride[axis] + 1;
  }
  return supported;
}

static bool has_channels_last(const pipit_tensor *x) {
  return x->shape[1] > 1 && x->strides[1] == 1;
}

static void lay_out(pipit_tensor *tensor, bool channels_last) {
  if (channels_last) {
    op_layout_channels_last(tensor, 1);
  } else {
    op_layout_dense(tensor);
  }
}

static void arrange(op_call *call, const op_target *target) {
  bool channels_last = has_channels_last(&call->inputs[0]);
  call->outputs[0].type = call->inputs[0].type;
  lay_out(&call->inputs[0], channels_last);
  lay_out(&call->outputs[0], channels_last);
}

static pipit_tensor as_image(pipit_tensor tensor, bool channels_last) {
  if (tensor.rank == 3) {
    tensor = op_tensor(tensor.type, 4,
                       (int64_t[]){tensor.shape[0], tensor.shape[1], 1, tensor.shape[2]});
  }
  lay_out(&tensor, channels_last);
  return tensor;
}

static pipit_status bind(op_call *call, const op_context *context) {
  const pool_params *params = call->params;
  bool channels_last = has_channels_last(&call->inputs[0]);
  pipit_tensor x = as_image(call->inputs[0], channels_last),
               y = as_image(call->outputs[0], channels_last);
  OP_TRY(op_cudnn_bind(call, context, &x, &y));
  op_cudnn_operands *state = call->state;
  cudnnPoolingMode_t mode = params->kind == POOL_MAX ? CUDNN_POOLING_MAX
                            : params->counts_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                     : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  int first = call->inputs[0].rank == 5 ? 0 : 1;
  OP_CUDNN_TRY(state->cudnn, cudnnCreatePoolingDescriptor, &state->pooling);
  OP_CUDNN_TRY(state->cudnn, cudnnSetPoolingNdDescriptor, state->pooling, mode, CUDNN_PROPAGATE_NAN,
               OP_WINDOW_AXES - first, params->window.kernel + first,
               params->window.pad_begin + first, params->window.stride + first);
  return PIPIT_OK;
}

static pipit_status run(const op_call *call, const op_context *context) {
  const op_cudnn_operands *state = call->state;
  const float one = 1, zero = 0;
  const op_cudnn *cudnn;
  OP_TRY(op_cudnn_get(context, &cudnn));
  OP_CUDNN_TRY(cudnn, cudnnPoolingForward, cudnn->handle, state->pooling, &one, state->x,
               call->inputs[0].data, &zero, state->y, call->outputs[0].data);
  return PIPIT_OK;
}

const op_kernel pool_cudnn = {"pool_cudnn", OP_VENDOR, supports, arrange,
                              run,          1,         bind,     op_cudnn_unbind};
#endif
