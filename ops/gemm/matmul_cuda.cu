// MatMul on tensor cores, and a direct kernel for the other types.
#include "ops/gemm/matmul.h"
#include "ops/gemm/wmma.cuh"

static bool supports_wmma(const op_call *call, const op_target *target) {
  return product_is_fast(call);
}

// Consumer cards have no room for a third stage.
static pipit_status run_wmma(const op_call *call, const op_context *context) {
  return gemm_launch<gemm_huge_tile<3>, gemm_huge_tile<2>>(context, matmul_problem(call),
                                                           gemm_rows{}, product_math(call));
}

const op_kernel matmul_wmma = {"matmul_wmma",         OP_CUDA,  supports_wmma,
                               matmul_arrange_chunks, run_wmma, PRODUCT_FACTORS};

static pipit_status run_direct(const op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  return OP_CUDA_EACH(context, matmul_element, problem, pipit_tensor_count(&call->outputs[0]));
}

static double direct_us(const op_call *call) {
  const pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  return double(pipit_tensor_count(call->outputs)) * x->shape[x->rank - 1] / PRODUCT_DIRECT_RATE;
}

const op_kernel matmul_direct = {
    .name = "matmul_direct", .backend = OP_CUDA, .run = run_direct, .plain_us = direct_us};
