// MatMul and pipit.NormMatMul on Hopper's tensor cores.
#include "ops/gemm/hopper.h"
#include "ops/gemm/norm_matmul.h"

// Tensor maps have one batch axis. Behind a shared matrix, all batch axes become rows.
static bool supports(const op_call *call, const op_target *target) {
  int rank = call->inputs[OP_PRODUCT_WEIGHTS].rank;
  return hopper_supports(call, target) && (rank == 2 || (rank == 3 && call->outputs[0].rank <= 3));
}

static bool can_map(const op_call *call) {
  gemm_problem problem = matmul_problem(call);
  return hopper_can_map(&problem);
}

static void arrange(op_call *call, const op_target *target) {
  matmul_arrange_chunks(call, target);
  hopper_arrange_bias(call);
  for (int i = 0; i < 2 && !can_map(call); i++) {
    product_repack(&call->inputs[i], call->inputs[i].type, matmul_k_axis(call, i), 8);
  }
  if (!can_map(call)) op_layout_dense(&call->inputs[OP_PRODUCT_RESIDUAL]);
}

static pipit_status bind(op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  return hopper_bind(call, context, &problem, NULL, NULL);
}

const op_kernel matmul_hopper = {
    "matmul_hopper",          OP_CUDA, supports,          arrange, hopper_run,
    PRODUCT_FACTORS_AND_BIAS, bind,    .reversible = true};

static bool supports_norm(const op_call *call, const op_target *target) {
  const pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  const op_epilogue *epilogue = call->params;
  return hopper_supports(call, target) && product_math(call) == OP_MATH_FP16 &&
         (epilogue->activation <= OP_ACTIVATION_CLIP || !norm_matmul_measures(call)) &&
         w->shape[0] % 8 == 0 && w->shape[1] % 8 == 0;
}

// Only the epilogue's vector path knows of norms.
static void arrange_norm(op_call *call, const op_target *target) {
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    if (!op_present(input)) continue;
    bool wide = i == OP_PRODUCT_BIAS || i >= NORM_MATMUL_SCALE;
    int axis = i == OP_PRODUCT_WEIGHTS ? 0 : input->rank - 1;
    product_repack(input, wide ? PIPIT_FLOAT32 : PIPIT_FLOAT16, axis, 1);
  }
  for (int i = 0; i < call->output_count; i++) call->outputs[i].type = PIPIT_FLOAT16;
}

static pipit_status bind_norm(op_call *call, const op_context *context) {
  const pipit_tensor *in = call->inputs, *second = &call->outputs[1];
  bool measures = norm_matmul_measures(call), normalised = !measures && call->output_count > 1;
  gemm_problem problem = matmul_problem(call);
  unsigned affine = normalised ? 1u << NORM_MATMUL_SCALE | 1u << NORM_MATMUL_SHIFT : 0;
  const norm_matmul_params *params = call->params;
  hopper_norm norm = {in[OP_PRODUCT_X].data,
                      in[NORM_MATMUL_MOMENTS].data,
                      in[NORM_MATMUL_SCALE].data,
                      in[NORM_MATMUL_SHIFT].data,
                      normalised ? second->data : NULL,
                      measures ? second->data : NULL,
                      (int)problem.k,
                      params->epsilon,
                      params->gain,
                      (float)NORM_RUN / (float)problem.k,
                      (call->constant_inputs & affine) == affine};
  return hopper_bind(call, context, &problem, NULL, &norm);
}

const op_kernel norm_matmul_hopper = {
    "norm_matmul_hopper",           OP_CUDA,  supports_norm, arrange_norm, hopper_run,
    (1u << NORM_MATMUL_INPUTS) - 1, bind_norm};
