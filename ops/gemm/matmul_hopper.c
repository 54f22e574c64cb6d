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
  return hopper_supports(call, target) && norm_matmul_supports(call, target);
}

static pipit_status bind_norm(op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  gemm_norm norm = norm_matmul_parts(call);
  return hopper_bind(call, context, &problem, NULL, &norm);
}

const op_kernel norm_matmul_hopper = {
    "norm_matmul_hopper",           OP_CUDA,  supports_norm, norm_matmul_arrange, hopper_run,
    (1u << NORM_MATMUL_INPUTS) - 1, bind_norm};
