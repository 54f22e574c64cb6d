// Conv as an implicit GEMM, and the plain kernel for what the others leave.
#include "ops/conv/windows.cuh"
#include "ops/gemm/matmul.h"

// Below this, a group leaves nearly all of a tile empty.
constexpr int MIN_GROUP_OUTPUTS = 4;

// Calls use(choice, problem, source). The rarer kinds have few tiles, which keeps the build short.
template <bool Wmma, typename Use>
static auto with_chunks(const op_call *call, const op_target &target, Use use) {
  conv_job job = conv_job_make(call);
  gemm_problem problem = conv_problem(call);
  op_divisor channels = op_divisor_make(job.group_inputs);
  op_math math = product_math(call);
  using one_float_tile = gemm_tiles<gemm_float_tile<Wmma>>;
  if (call->inputs[OP_PRODUCT_X].rank > 4) {
    using halves = gemm_tiles<gemm_128x64<Wmma>>;
    conv_chunks<3> source = {{}, conv_geometry<3>(job), channels};
    if constexpr (Wmma)
      return use(halves::template choose<OP_MATH_FP16, conv_chunks<3>>(problem, target), problem,
                 source);
    else
      return use(gemm_choose<conv_chunks<3>, halves, one_float_tile>(problem, math, target),
                 problem, source);
  }
  using mma_halves =
      gemm_tiles<gemm_128x128<false>, gemm_96x128<false>, gemm_192x64<false>, gemm_128x64<false>,
                 gemm_64x64<false>, gemm_32x32<false>, gemm_16x32<false>>;
  using wmma_halves = gemm_tiles<gemm_96x128<true>, gemm_128x64<true>, gemm_32x32<true>>;
  using floats = std::conditional_t<Wmma, one_float_tile,
                                    gemm_tiles<gemm_float_tile<false>, gemm_32x32<false>>>;
  return use(gemm_choose<conv_chunks<2>, std::conditional_t<Wmma, wmma_halves, mma_halves>, floats>(
                 problem, math, target),
             problem, conv_chunks<2>{{}, conv_geometry<2>(job), channels});
}

static bool has_chunks(const op_call *call) { return conv_job_make(call).group_inputs % 8 == 0; }

template <bool Wmma>
static bool supports_chunks(const op_call *call, const op_target *target) {
  bool float_volume = call->inputs[OP_PRODUCT_X].rank > 4 && product_math(call) != OP_MATH_FP16;
  return gemm_supports<Wmma>(call, target) && has_chunks(call) && !(Wmma && float_volume);
}

template <bool Wmma>
static void arrange_chunks(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  product_arrange_chunks(x, type, 1);
  if (!conv_within_reach(x)) product_repack(x, type, 1, 8);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], type, 1, 8);
  conv_arrange_result(call);
  gemm_problem matrices = conv_problem(call);
  auto workspace_of = [](auto choice, auto &problem, auto) {
    return portable_workspace_size(&choice.tiling, &problem);
  };
  call->workspace_size = conv_as_matrices(call, &matrices)
                             ? matmul_portable_workspace(Wmma, call, target, &matrices)
                             : with_chunks<Wmma>(call, *target, workspace_of);
}

template <bool Wmma>
static pipit_status run_chunks(const op_call *call, const op_context *context) {
  gemm_problem matrices = conv_problem(call);
  if (conv_as_matrices(call, &matrices))
    return matmul_portable_launch(Wmma, call, context, &matrices);
  return with_chunks<Wmma>(call, context->target, [&](auto choice, auto &problem, auto source) {
    return choice.launch(call, context, problem, source);
  });
}

template <bool Wmma>
static constexpr op_kernel chunks_kernel(const char *name) {
  op_kernel kernel = {
      name,           OP_CUDA, supports_chunks<Wmma>, arrange_chunks<Wmma>, run_chunks<Wmma>,
      PRODUCT_FACTORS};
  kernel.reversible = true;
  return kernel;
}

const op_kernel conv_mma = chunks_kernel<false>("conv_mma");
const op_kernel conv_wmma = chunks_kernel<true>("conv_wmma");

static bool supports_gather(const op_call *call, const op_target *target) {
  conv_job job = conv_job_make(call);
  bool grouped = job.group_inputs != job.x.shape[1];
  return product_is_fast(call) && !has_chunks(call) &&
         (!grouped || job.group_outputs >= MIN_GROUP_OUTPUTS);
}

static void arrange_gather(op_call *call, const op_target *target) {
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X], *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  if (!conv_within_reach(x)) op_layout_dense(x);
  // Dense filters, each starting on a chunk.
  w->type = product_type(call);
  op_layout_dense(w);
  w->strides[0] = OP_ROUND_UP(w->strides[0], PRODUCT_CHUNK / pipit_type_size(w->type));
  conv_arrange_result(call);
}

template <int Axes>
static pipit_status launch_gather(const op_call *call, const op_context *context) {
  using tiles = gemm_tiles<gemm_float_tile<false, 2>>;
  gemm_problem problem = conv_problem(call);
  return gemm_choose<conv_elements<Axes>, tiles>(problem, product_math(call), context->target)
      .launch(call, context, problem, {{}, conv_geometry<Axes>(conv_job_make(call)), problem.a});
}

static pipit_status run_gather(const op_call *call, const op_context *context) {
  return call->inputs[OP_PRODUCT_X].rank <= 4 ? launch_gather<2>(call, context)
                                              : launch_gather<3>(call, context);
}

const op_kernel conv_gather = {"conv_gather",  OP_CUDA,    supports_gather,
                               arrange_gather, run_gather, 1u << OP_PRODUCT_WEIGHTS};

static pipit_status run_direct(const op_call *call, const op_context *context) {
  conv_job job = conv_job_make(call);
  return OP_CUDA_EACH(context, conv_element, job, pipit_tensor_count(&job.y));
}

static double direct_us(const op_call *call) {
  const pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  bool transposed = call->op->variant == CONV_TRANSPOSED;
  return double(pipit_tensor_count(transposed ? call->inputs : call->outputs)) *
         op_tensor_extent(w, 1, w->rank) / PRODUCT_DIRECT_RATE;
}

const op_kernel conv_direct = {
    .name = "conv_direct", .backend = OP_CUDA, .run = run_direct, .plain_us = direct_us};
