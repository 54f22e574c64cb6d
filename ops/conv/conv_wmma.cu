// Conv as an implicit GEMM, and the plain kernel for what the others leave.
#include "ops/conv/windows.cuh"

// Below this, a group leaves nearly all of a tile empty.
constexpr int MIN_GROUP_OUTPUTS = 4;

// The rarer kinds have a single tile, which keeps the build short.
template <typename Tile, typename Source>
static pipit_status launch_one_tile(const op_call *call, const op_context *context, Source source) {
  gemm_problem problem = conv_problem(call);
  switch (product_math(call)) {
    case OP_MATH_FP16: return gemm_launch_best<OP_MATH_FP16, Tile>(context, problem, source);
    case OP_MATH_TF32: return gemm_launch_best<OP_MATH_TF32, Tile>(context, problem, source);
    default: return gemm_launch_best<OP_MATH_FULL, Tile>(context, problem, source);
  }
}

static bool has_chunks(const op_call *call) { return conv_job_make(call).group_inputs % 8 == 0; }

static bool supports_wmma(const op_call *call, const op_target *target) {
  return product_is_fast(call) && has_chunks(call);
}

static void arrange_wmma(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  product_arrange_chunks(x, type, 1);
  if (!conv_within_reach(x)) product_repack(x, type, 1, 8);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], type, 1, 8);
  conv_arrange_result(call);
}

static pipit_status run_wmma(const op_call *call, const op_context *context) {
  conv_job job = conv_job_make(call);
  op_divisor channels = op_divisor_make(job.group_inputs);
  if (call->inputs[OP_PRODUCT_X].rank > 4)
    return launch_one_tile<gemm_medium_tile>(call, context,
                                             conv_chunks<3>{conv_geometry<3>(job), channels});
  return gemm_launch(context, conv_problem(call), conv_chunks<2>{conv_geometry<2>(job), channels},
                     product_math(call));
}

const op_kernel conv_wmma = {"conv_wmma",  OP_CUDA,  supports_wmma,
                             arrange_wmma, run_wmma, PRODUCT_FACTORS};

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

static pipit_status run_gather(const op_call *call, const op_context *context) {
  conv_job job = conv_job_make(call);
  using tile = gemm_tile<128, 64, 128, 2, 4, 2, 1>;
  return call->inputs[OP_PRODUCT_X].rank <= 4
             ? launch_one_tile<tile>(call, context, conv_elements<2>{conv_geometry<2>(job)})
             : launch_one_tile<tile>(call, context, conv_elements<3>{conv_geometry<3>(job)});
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
