// MatMul on the portable GEMM, and a direct kernel for the other types.
#include "ops/gemm/matmul.h"
#include "ops/gemm/portable.cuh"

template <bool Wmma>
static gemm_choice<gemm_rows> choose(const op_call *call, const op_target &target,
                                     const gemm_problem &problem) {
  using mma_halves =
      gemm_tiles<gemm_192x192<false>, gemm_128x256<false>, gemm_128x128<false>, gemm_96x128<false>,
                 gemm_192x64<false>, gemm_128x64<false>, gemm_64x64<false>, gemm_32x32<false>,
                 gemm_16x32<false>, gemm_16x16<false>>;
  using wmma_halves =
      gemm_tiles<gemm_192x192<true>, gemm_128x256<true>, gemm_128x128<true>, gemm_96x128<true>,
                 gemm_64x64<true>, gemm_32x32<true>, gemm_16x16<true>>;
  using floats = std::conditional_t<Wmma, gemm_tiles<gemm_float_tile<true>>,
                                    gemm_tiles<gemm_float_tile<false>, gemm_32x32<false>>>;
  return gemm_choose<gemm_rows, std::conditional_t<Wmma, wmma_halves, mma_halves>, floats>(
      problem, product_math(call), target);
}

size_t matmul_portable_workspace(bool wmma, const op_call *call, const op_target *target,
                                 const gemm_problem *problem) {
  auto choice = (wmma ? choose<true> : choose<false>)(call, *target, *problem);
  return portable_workspace_size(&choice.tiling, problem);
}

pipit_status matmul_portable_launch(bool wmma, const op_call *call, const op_context *context,
                                    const gemm_problem *problem) {
  auto choice = (wmma ? choose<true> : choose<false>)(call, context->target, *problem);
  return choice.launch(call, context, *problem, {});
}

template <bool Wmma>
static void arrange(op_call *call, const op_target *target) {
  matmul_arrange_chunks(call, target);
  gemm_problem problem = matmul_problem(call);
  call->workspace_size = matmul_portable_workspace(Wmma, call, target, &problem);
}

template <bool Wmma>
static pipit_status run(const op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  return matmul_portable_launch(Wmma, call, context, &problem);
}

template <bool Wmma>
static constexpr op_kernel portable_kernel(const char *name) {
  op_kernel kernel = {name,          OP_CUDA,   gemm_supports<Wmma>,
                      arrange<Wmma>, run<Wmma>, PRODUCT_FACTORS};
  kernel.reversible = true;
  return kernel;
}

const op_kernel matmul_mma = portable_kernel<false>("matmul_mma");
const op_kernel matmul_wmma = portable_kernel<true>("matmul_wmma");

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
