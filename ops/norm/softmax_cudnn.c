#include "ops/norm/norm.h"

#if PIPIT_WITH_CUDNN
#include "ops/cuda/cudnn.h"

static bool supports(const op_call *call, const op_target *target) {
  return call->op->variant >= NORM_SOFTMAX && op_cudnn_takes(&call->inputs[0]);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_tensor *x = &call->inputs[0];
  op_layout_dense(x);
  call->outputs[0].type = x->type;
}

static pipit_status bind(op_call *call, const op_context *context) {
  const norm_params *params = call->params;
  const pipit_tensor *x = &call->inputs[0];
  int64_t shape[] = {op_tensor_extent(x, 0, params->first_axis),
                     op_tensor_extent(x, params->first_axis, params->end_axis),
                     op_tensor_extent(x, params->end_axis, x->rank), 1};
  pipit_tensor rows = op_tensor(x->type, 4, shape);
  return op_cudnn_bind(call, context, &rows, &rows);  // each row is a pixel's channels
}

static pipit_status run(const op_call *call, const op_context *context) {
  const op_cudnn_operands *state = call->state;
  const float one = 1, zero = 0;
  const op_cudnn *cudnn;
  OP_TRY(op_cudnn_get(context, &cudnn));
  OP_CUDNN_TRY(cudnn, cudnnSoftmaxForward, cudnn->handle,
               call->op->variant == NORM_SOFTMAX ? CUDNN_SOFTMAX_ACCURATE : CUDNN_SOFTMAX_LOG,
               CUDNN_SOFTMAX_MODE_CHANNEL, &one, state->x, call->inputs[0].data, &zero, state->y,
               call->outputs[0].data);
  return PIPIT_OK;
}

const op_kernel norm_cudnn_softmax = {"softmax_cudnn", OP_VENDOR, supports, arrange, run, 1, bind,
                                      op_cudnn_unbind};
#endif
