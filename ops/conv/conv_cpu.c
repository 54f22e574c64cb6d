// Conv and ConvTranspose on the CPU's product, channels last.
#include "ops/conv/conv.h"
#include "ops/gemm/gemm_cpu.h"

static bool supports(const op_call *call, const op_target *target) {
  return product_is_fast(call) && !op_is_limited(call->params);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_tensor *in = call->inputs;
  static const int images[] = {OP_PRODUCT_X, OP_PRODUCT_RESIDUAL};
  simd_widen_all(call);
  for (int i = 0; i < OP_COUNT(images); i++) {
    if (!simd_runs_along(&in[images[i]], 1)) op_layout_channels_last(&in[images[i]], 1);
  }
  op_layout_dense(&in[OP_PRODUCT_BIAS]);
  op_layout_channels_last(&call->outputs[0], 1);
}

static bool is_depthwise(const conv_job *conv) {
  return conv->group_inputs == 1 && conv->group_outputs == 1;
}

// The weights as [group, taps..., input, output]. Depthwise, the groups are the columns.
static op_packing packing(const op_call *call) {
  conv_job conv = conv_job_make(call);
  const int64_t *shape = conv.w.shape, *strides = conv.w.strides;
  int64_t groups = ((const conv_params *)call->params)->groups;
  pipit_tensor view = {
      .type = PIPIT_FLOAT32,
      .rank = 6,
      .shape = {groups, shape[2], shape[3], shape[4], conv.group_inputs, conv.group_outputs},
      .strides = {shape[0] / groups * strides[0], strides[2], strides[3], strides[4],
                  strides[!conv.transposed], strides[conv.transposed]}};
  if (is_depthwise(&conv)) {
    view.shape[0] = 1;
    view.shape[5] = groups;
    view.strides[5] = strides[0];
  }
  return gemm_cpu_packing(&view);
}

static pipit_status run(const op_call *call, const op_context *context) {
  conv_job conv = conv_job_make(call);
  bool depthwise = is_depthwise(&conv);
  int64_t groups = depthwise ? 1 : conv.y.shape[1] / conv.group_outputs;
  int64_t columns = conv.y.shape[1] / groups;
  int64_t group_rows = op_tensor_extent(&conv.w, 2, conv.w.rank) * conv.group_inputs;
  gemm_cpu_job job = {
      .window = conv.window,
      .transposed = conv.transposed,
      .depthwise = depthwise,
      .images = conv.y.shape[0],
      .tap_k = conv.group_inputs,
      .columns = columns,
      .x = conv.x.data,
      .panels = conv.w.data,
      .bias = conv.result.bias.data,
      .residual = conv.residual.data,
      .y = conv.y.data,
      .batch = {1,
                groups,
                {groups},
                {[GEMM_OUTPUT] = {columns},
                 [GEMM_A] = {conv.group_inputs},
                 [GEMM_B] = {group_rows},
                 [GEMM_RESIDUAL] = {columns}}},
      .bias_batch_stride = columns,
      .panel_rows = groups * group_rows,
      .epilogue = conv.result.epilogue,
  };
  for (int i = 0; i < GEMM_PIXEL_AXES; i++) {
    int axis = i ? i + 1 : 0;
    job.x_strides[i] = conv.x.strides[axis];
    job.y_strides[i] = conv.y.strides[axis];
    job.residual_strides[i] = conv.residual.strides[axis];
  }
  gemm_cpu_run(&job, context->threads);
  return PIPIT_OK;
}

SIMD_KERNEL(conv, .supports = supports, .arrange = arrange, .packing = packing, .run = run);
