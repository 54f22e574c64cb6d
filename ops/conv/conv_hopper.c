// Conv on Hopper's tensor cores. TMA gathers the windows, and pads them with zeros.
#include "ops/conv/conv.h"
#include "ops/gemm/hopper.h"

// Each tap takes at least one step of the main loop, which few channels leave nearly empty.
#define MIN_TAP_BYTES 32

static bool supports(const op_call *call, const op_target *target) {
  const conv_params *params = call->params;
  const pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  int64_t tap_bytes = x->shape[1] * (int64_t)pipit_type_size(product_type(call));
  return hopper_supports(call, target) && params->groups == 1 && tap_bytes >= MIN_TAP_BYTES &&
         hopper_can_slide(&params->window);
}

static void arrange(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X], *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  product_arrange_chunks(x, type, 1);
  for (int axis = 0; axis < x->rank; axis++) {
    if (x->shape[axis] > 1 && x->strides[axis] <= 0) product_repack(x, type, 1, 8);
  }
  product_repack(w, type, 1, 8);
  hopper_arrange_bias(call);
  conv_arrange_result(call);
}

static pipit_status bind(op_call *call, const op_context *context) {
  conv_job job = conv_job_make(call);
  gemm_problem problem = conv_problem(call);
  if (conv_as_matrices(call, &problem)) return hopper_bind(call, context, &problem, NULL, NULL);
  hopper_image image = {&job.x, &job.window, OP_ROUND_UP(job.group_inputs, 8)};
  return hopper_bind(call, context, &problem, &image, NULL);
}

const op_kernel conv_hopper = {"conv_hopper", OP_CUDA,           supports,
                               arrange,       hopper_run,        PRODUCT_FACTORS_AND_BIAS,
                               bind,          .reversible = true};
