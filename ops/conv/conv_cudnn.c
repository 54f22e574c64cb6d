// Conv and ConvTranspose through cuDNN's graph API, channels-last. The epilogue is a part of the
// graph where cuDNN has a ready kernel for that, and else a second kernel.
#include "ops/conv/conv.h"

#if PIPIT_WITH_CUDNN
#include "ops/cuda/cudnn_plan.h"

// Tensors are numbered as the call's inputs, then these. The virtual ones follow.
enum { OUTPUT = OP_PRODUCT_INPUTS, FIRST_VIRTUAL };

static const cudnnDataType_t accumulator_type = CUDNN_DATA_FLOAT;

// cuDNN pads both ends alike, so that must give the same size. It knows ConvTranspose as the
// gradient of a Conv that goes the other way.
static bool supports(const op_call *call, const op_target *target) {
  const op_window *window = &((const conv_params *)call->params)->window;
  bool transposed = call->op->variant == CONV_TRANSPOSED;
  const int *from = transposed ? window->output : window->input,
            *to = transposed ? window->input : window->output;
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    int span = (window->kernel[axis] - 1) * window->dilation[axis] + 1;
    int room = from[axis] + 2 * window->pad_begin[axis] - span;
    if (room < 0 || room / window->stride[axis] + 1 != to[axis]) return false;
  }
  return product_is_fast(call);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  for (int i = 0; i < 2; i++) product_repack(&call->inputs[i], type, 1, 1);
  op_layout_channels_last(&call->inputs[OP_PRODUCT_RESIDUAL], 1);
  op_layout_channels_last(&call->outputs[0], 1);
  pipit_tensor *bias = &call->inputs[OP_PRODUCT_BIAS];
  if (op_present(bias)) product_arrange_chunks(bias, type, 0);
  call->outputs[0].type = type;
  call->workspace_size = OP_VENDOR_WORKSPACE;
}

// cuDNN has no convolution along a single axis.
static int64_t count_axes(const conv_job *job) {
  return job->x.shape[2] > 1 || job->w.shape[2] > 1 || job->y.shape[2] > 1 ||
                 job->window.pad_begin[0] > 0
             ? 3
             : 2;
}

// An NCDHW tensor, with the strides that cuDNN knows as channels last on axes of size 1 too.
static descriptor describe(cudnn_plan *plan, const conv_job *job, const pipit_tensor *tensor,
                           int64_t id) {
  int64_t rank = 2 + count_axes(job), shape[5] = {tensor->shape[0], tensor->shape[1]},
          strides[5] = {shape[1], 1};
  for (int64_t axis = rank - 1; axis >= 2; axis--) {
    shape[axis] = tensor->shape[axis + 5 - rank];
    strides[axis] = strides[0];
    strides[0] *= shape[axis];
  }
  bool is_virtual = id >= FIRST_VIRTUAL;
  cudnnDataType_t type = is_virtual ? accumulator_type : op_cudnn_type(tensor->type);
  uintptr_t bits = (uintptr_t)tensor->data | PRODUCT_CHUNK;
  int64_t alignment = (int64_t)(bits & -bits);
  return MAKE(plan, TENSOR, ONE(TENSOR_DATA_TYPE, DATA_TYPE, type),
              MANY(TENSOR_DIMENSIONS, INT64, rank, shape),
              MANY(TENSOR_STRIDES, INT64, rank, strides), ONE(TENSOR_UNIQUE_ID, INT64, id),
              ONE(TENSOR_BYTE_ALIGNMENT, INT64, alignment),
              ONE(TENSOR_IS_VIRTUAL, BOOLEAN, is_virtual));
}

static descriptor convolve(cudnn_plan *plan, const conv_job *job, descriptor y) {
  const op_window *own = &job->window;
  int64_t axes = count_axes(job), pads[OP_WINDOW_AXES], strides[OP_WINDOW_AXES],
          dilations[OP_WINDOW_AXES];
  for (int64_t i = 0, axis = OP_WINDOW_AXES - axes; i < axes; i++, axis++) {
    pads[i] = own->pad_begin[axis];
    strides[i] = own->stride[axis];
    dilations[i] = own->dilation[axis];
  }
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  descriptor window = MAKE(
      plan, CONVOLUTION, ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, accumulator_type),
      ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, mode),
      ONE(CONVOLUTION_SPATIAL_DIMS, INT64, axes), MANY(CONVOLUTION_PRE_PADDINGS, INT64, axes, pads),
      MANY(CONVOLUTION_POST_PADDINGS, INT64, axes, pads),
      MANY(CONVOLUTION_DILATIONS, INT64, axes, dilations),
      MANY(CONVOLUTION_FILTER_STRIDES, INT64, axes, strides));
  descriptor x = describe(plan, job, &job->x, OP_PRODUCT_X);
  descriptor w = describe(plan, job, &job->w, OP_PRODUCT_WEIGHTS);
  const float one = 1, zero = 0;
  if (job->transposed) {
    return MAKE(
        plan, OPERATION_CONVOLUTION_BACKWARD_DATA, PART(OPERATION_CONVOLUTION_BWD_DATA_DY, x),
        PART(OPERATION_CONVOLUTION_BWD_DATA_W, w), PART(OPERATION_CONVOLUTION_BWD_DATA_DX, y),
        PART(OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window),
        ONE(OPERATION_CONVOLUTION_BWD_DATA_ALPHA, FLOAT, one),
        ONE(OPERATION_CONVOLUTION_BWD_DATA_BETA, FLOAT, zero));
  }
  return MAKE(plan, OPERATION_CONVOLUTION_FORWARD, PART(OPERATION_CONVOLUTION_FORWARD_X, x),
              PART(OPERATION_CONVOLUTION_FORWARD_W, w), PART(OPERATION_CONVOLUTION_FORWARD_Y, y),
              PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
              ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, one),
              ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, zero));
}

// y = x + addend, or with no addend, Relu(x).
static descriptor pointwise(cudnn_plan *plan, descriptor x, descriptor addend, descriptor y) {
  cudnnPointwiseMode_t mode = addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD;
  descriptor function = MAKE(plan, POINTWISE, ONE(POINTWISE_MODE, POINTWISE_MODE, mode),
                             ONE(POINTWISE_MATH_PREC, DATA_TYPE, accumulator_type));
  return MAKE(plan, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
              PART(OPERATION_POINTWISE_XDESC, x), PART(OPERATION_POINTWISE_YDESC, y),
              MANY(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, addend != NULL, &addend));
}

static descriptor make_graph(cudnn_plan *plan, const conv_job *job, bool fused) {
  const op_result *result = &job->result;
  descriptor y = describe(plan, job, &job->y, OUTPUT), addends[3] = {0}, operations[4];
  int count = 0;
  if (fused && op_present(&job->residual)) {
    addends[count++] = describe(plan, job, &job->residual, OP_PRODUCT_RESIDUAL);
  }
  if (fused) {
    pipit_tensor bias = {result->bias.data, result->bias.type,
                         .shape = {1, job->y.shape[1], 1, 1, 1}};
    addends[count++] = describe(plan, job, &bias, OP_PRODUCT_BIAS);
  }
  count += fused && result->epilogue.activation;
  descriptor previous = NULL;
  for (int i = 0; i <= count; i++) {
    descriptor next = i == count ? y : describe(plan, job, &job->y, FIRST_VIRTUAL + i);
    operations[i] = i ? pointwise(plan, previous, addends[i - 1], next) : convolve(plan, job, next);
    previous = next;
  }
  return MAKE(plan, OPERATIONGRAPH, ONE(OPERATIONGRAPH_HANDLE, HANDLE, plan->cudnn->handle),
              MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count + 1, operations));
}

static void choose(cudnn_plan *plan, const op_call *call, bool fused, cudnnBackendHeurMode_t mode,
                   int skipped) {
  conv_job job = conv_job_make(call);
  plan->status = CUDNN_STATUS_SUCCESS;
  plan->fused = fused;
  cudnn_plan_choose(plan, call, make_graph(plan, &job, fused), product_math(call), mode, skipped);
}

static bool may_fuse(const op_call *call) {
  const op_epilogue *epilogue = call->params;
  const pipit_tensor *residual = &call->inputs[OP_PRODUCT_RESIDUAL];
  return call->op->variant == CONV_FORWARD && (op_is_relu(epilogue) || !epilogue->activation) &&
         !op_is_limited(epilogue) && op_present(&call->inputs[OP_PRODUCT_BIAS]) &&
         (!op_present(residual) || residual->type == call->outputs[0].type);
}

// Odd suggestions have the epilogue fused, and even ones do not.
static pipit_status prepare(cudnn_plan *plan, const op_call *call) {
  int skipped = OP_MAX(call->suggestion - 1, 0) / 2;
  bool fused = call->suggestion % 2, any = call->suggestion == 0;
  if ((any || fused) && may_fuse(call)) choose(plan, call, true, CUDNN_HEUR_MODE_A, skipped);
  if (!plan->chosen && !fused) choose(plan, call, false, CUDNN_HEUR_MODE_A, skipped);
  // The fallback engines are a last resort, and too slow to search among.
  if (!plan->chosen && !fused && !skipped) choose(plan, call, false, CUDNN_HEUR_MODE_FALLBACK, 0);
  OP_SUPPORT(plan->chosen, "cuDNN has no kernel for this Conv (%s); use the custom kernels",
             plan->cudnn->cudnnGetErrorString(plan->status));
  return PIPIT_OK;
}

static pipit_status bind(op_call *call, const op_context *context) {
  return cudnn_plan_bind(call, context, prepare);
}

static pipit_status run(const op_call *call, const op_context *context) {
  const cudnn_plan *plan = call->state;
  int64_t ids[FIRST_VIRTUAL] = {OUTPUT}, count = 1;
  void *addresses[FIRST_VIRTUAL] = {call->outputs[0].data};
  for (int i = 0; i < (plan->fused ? OUTPUT : OP_PRODUCT_BIAS); i++) {
    if (!op_present(&call->inputs[i])) continue;
    ids[count] = i;
    addresses[count++] = call->inputs[i].data;
  }
  OP_TRY(cudnn_plan_run(call, context, count, ids, addresses));
  if (plan->fused) return PIPIT_OK;
  conv_job job = conv_job_make(call);
  int64_t channels = job.y.shape[1];
  return product_epilogue_in_place(context, &job.result, pipit_tensor_count(&job.y) / channels,
                                   channels);
}

const op_kernel conv_cudnn = {"conv_cudnn",
                              OP_VENDOR,
                              supports,
                              arrange,
                              run,
                              PRODUCT_FACTORS_AND_BIAS,
                              bind,
                              cudnn_plan_release,
                              .open_library = op_cudnn_version};
#endif
