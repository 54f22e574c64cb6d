// pipit.Linear for so many rows that unpacking each weight once for every block would cost more
// than a trip through L2. One launch expands the weights into the workspace, and MatMul's kernel
// takes them from there. A gate is a third launch.
#include <stdlib.h>

#include <initializer_list>

#include "ops/gemm/matmul.h"
#include "ops/linear/slabs.cuh"

extern "C" const op_family op_gemm_family;

namespace {

constexpr int WARPS = 4, GATE_ROWS = 4, GATE_THREADS = 256;
constexpr int LEAST_HALF_ROWS = 129, LEAST_FULL_ROWS = 33;
constexpr int64_t MOST_WEIGHTS = 1 << 26;  // bounds the workspace

// A warp takes one slab. `expanded` has a row for each column of each tile, of whole slabs.
template <linear_format Format>
__global__ __launch_bounds__(WARPS * 32) void expand_kernel(const __grid_constant__ linear_job job,
                                                            op_matrix expanded) {
  using Slab = linear_slab<Format, false>;
  __shared__ __align__(256) char slabs[WARPS][Slab::BYTES];
  __shared__ __align__(256) float floats[WARPS][LINEAR_TILE * LINEAR_SLAB];
  uint32_t warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  uint32_t own = blockIdx.x * WARPS + warp;
  if (own >= job.tiles * job.slabs) return op_await_inputs();
  uint32_t tile = own / job.slabs, slab = own % job.slabs;
  uint32_t stored = op_shared_address(slabs[warp]), widened = op_shared_address(floats[warp]);
  if (!job.constant) op_await_inputs();
  typename Slab::loader(job, lane).load(stored, tile, slab);
  const typename Slab::reader reader(job, lane);
  op_copy_commit();
  op_copy_wait<0>();
  __syncwarp();
  const Slab weights(stored, reader);
#pragma unroll
  for (int step = 0; step < SLAB_STEPS; step++) {
    float2 pairs[4], scales = weights.scales(step);
    weights.read(step, pairs);
    for (int i = 0; i < 4; i++) {
      float scale = i % 2 ? scales.y : scales.x;
      uint32_t chunk = 4 * step + i / 2 * 2 + lane % 4 / 2;
      op_write_shared(widened + linear_swizzled<float>(lane / 4 + i % 2 * 8, chunk) + lane % 2 * 8,
                      float2{pairs[i].x * scale, pairs[i].y * scale});
    }
  }
  __syncwarp();
  op_await_inputs();
  op_with_type<true>(expanded.type, [&](auto element) {
    using T = decltype(element);
    T *to = static_cast<T *>(expanded.data) + slab * LINEAR_SLAB + lane % 16 * 4;
#pragma unroll
    for (uint32_t column = lane / 16; column < LINEAR_TILE; column += 2) {
      auto four =
          op_read_shared<op_fragment<4>>(widened + linear_swizzled<float>(column, lane % 16));
      op_store<4>(to + (tile * LINEAR_TILE + column) * expanded.row_stride, four.round<T>().words);
    }
  });
}

// `sums` has the columns in the tiles' order.
__global__ __launch_bounds__(GATE_THREADS) void gate_kernel(const __grid_constant__ linear_job job,
                                                            op_matrix sums) {
  const op_result &result = job.result;
  int column = blockIdx.y * GATE_THREADS + threadIdx.x, first_row = blockIdx.x * GATE_ROWS;
  op_await_inputs();
  if (column >= job.params.columns) return;
  op_fragment<1> factors[2][GATE_ROWS] = {};
  op_addend<1, GATE_ROWS> products[2] = {};
  op_addend<1> biases[2] = {};
  for (int up = 0; up < 2; up++) {
    products[up].load(sums, {first_row, column + (column / 8 + up) * 8, 1, job.rows});
    biases[up].load(result.bias, {0, column + up * job.params.columns});
  }
  for (int up = 0; up < 2; up++) {
    products[up].add_to(factors[up], sums.type);
    biases[up].add_to(factors[up], result.bias.type);
  }
  op_limit(result.epilogue, factors[0]);
  reinterpret_cast<op_fragment<GATE_ROWS> &>(factors[0]).activate(result.epilogue);
  for (int i = 0; i < GATE_ROWS; i++) factors[0][i].scale(factors[1][i].at[0]);
  op_activate_and_store({}, result.output, {first_row, column, 1, job.rows}, factors[0]);
}

pipit_type factor_type(const op_call *call) {
  return call->math == OP_MATH_FP16 ? PIPIT_FLOAT16 : PIPIT_FLOAT32;
}

// The MatMul. The workspace has its weights, then a gate's sums, and then its own workspace.
struct inner_product {
  const op_kernel *kernel;
  op_call call;
  pipit_tensor inputs[OP_PRODUCT_INPUTS], output;
  matmul_params params;
  size_t workspace_size;

  void describe(const op_call *outer, const op_target &target) {
    linear_job job = linear_job_make(outer);
    bool gated = job.params.gated;
    int64_t all_columns = int64_t{job.tiles} * LINEAR_TILE, row_length = job.slabs * LINEAR_SLAB;
    int64_t n = gated ? all_columns : job.params.columns;
    auto matrix = [](op_matrix at, int64_t rows, int64_t columns) {
      return pipit_tensor{at.data,
                          at.type,
                          PIPIT_DEVICE,
                          0,
                          2,
                          {rows, columns},
                          {rows > 1 ? at.row_stride : columns, at.column_stride}};
    };
    *this = {};
    pipit_type type = factor_type(outer);
    inputs[OP_PRODUCT_X] = matrix(job.x, job.rows, job.k);
    inputs[OP_PRODUCT_WEIGHTS] = matrix({outer->workspace, type, 1, row_length}, job.k, n);
    workspace_size = all_columns * row_length * pipit_type_size(type);
    if (gated) {
      void *sums = reinterpret_cast<void *>(uintptr_t(outer->workspace) + workspace_size);
      output = matrix({sums, type, n, 1}, job.rows, n);
      workspace_size += op_tensor_bytes(&output);
    } else {
      inputs[OP_PRODUCT_BIAS] = outer->inputs[OP_PRODUCT_BIAS];
      if (job.result.residual.type)
        inputs[OP_PRODUCT_RESIDUAL] = matrix(job.result.residual, job.rows, n);
      output = matrix(job.result.output, job.rows, n);
      params.epilogue = job.params.epilogue;
    }
    call = {op_gemm_family.ops, inputs, &output, OP_PRODUCT_INPUTS, 1, &params, outer->math};
    kernel = matmul_gpu_kernel(&call, &target);
    kernel->arrange(&call, &target);
    workspace_size = OP_ROUND_UP(workspace_size, 256);
    call.workspace = reinterpret_cast<void *>(uintptr_t(outer->workspace) + workspace_size);
    workspace_size += call.workspace_size;
  }
};

bool supports(const op_call *call, const op_target *target) {
  linear_job job = linear_job_make(call);
  int64_t columns = int64_t{job.tiles} * LINEAR_TILE;
  // Without TF32, linear_many_rows spends its time on passing floats between lanes.
  int least_rows = job.halves ? LEAST_HALF_ROWS : target->sm75 ? 1 : LEAST_FULL_ROWS;
  return linear_many_rows.supports(call, target) &&
         columns * job.slabs * LINEAR_SLAB <= MOST_WEIGHTS && job.rows >= least_rows &&
         job.rows * columns <= PRODUCT_MAX_ELEMENTS;
}

void arrange(op_call *call, const op_target *target) {
  pipit_tensor *in = call->inputs;
  linear_arrange(call, target);
  in[OP_PRODUCT_X].type = factor_type(call);
  if (op_present(&in[OP_PRODUCT_BIAS])) in[OP_PRODUCT_BIAS].type = PIPIT_FLOAT32;
  for (int i : {OP_PRODUCT_X, OP_PRODUCT_BIAS, OP_PRODUCT_RESIDUAL}) op_layout_dense(&in[i]);
  inner_product product;
  product.describe(call, *target);
  call->workspace_size = product.workspace_size;
}

pipit_status bind(op_call *call, const op_context *context) {
  auto *product = static_cast<inner_product *>(call->state = malloc(sizeof(inner_product)));
  if (!product) return OP_NO_MEMORY();
  product->describe(call, context->target);
  return product->kernel->bind ? product->kernel->bind(&product->call, context) : PIPIT_OK;
}

void unbind(void *state) { free(static_cast<inner_product *>(state)->call.state); }

pipit_status run(const op_call *call, const op_context *context) {
  const auto &product = *static_cast<const inner_product *>(call->state);
  linear_job job = linear_job_make(call);
  const pipit_tensor *weights = &product.inputs[OP_PRODUCT_WEIGHTS];
  void (*const by_format[])(linear_job, op_matrix) = {
      expand_kernel<LINEAR_4_BITS>, expand_kernel<LINEAR_8_BITS>, expand_kernel<LINEAR_FLOAT16>,
      expand_kernel<LINEAR_BFLOAT16>};
  OP_TRY(op_launch(context, by_format[job.format],
                   {dim3(OP_CEIL_DIV(job.tiles * job.slabs, WARPS)), WARPS * 32}, job,
                   product_matrix(weights, weights->strides[1], 1)));
  OP_TRY(product.kernel->run(&product.call, context));
  if (!job.params.gated) return PIPIT_OK;
  dim3 blocks(OP_CEIL_DIV(job.rows, GATE_ROWS), OP_CEIL_DIV(job.params.columns, GATE_THREADS));
  return op_launch(context, gate_kernel, {blocks, GATE_THREADS}, job,
                   product_matrix(&product.output, product.output.strides[0], 1));
}

}  // namespace

const op_kernel linear_expanded = {"linear_expanded",
                                   OP_CUDA,
                                   supports,
                                   arrange,
                                   run,
                                   LINEAR_ALIGNED | PRODUCT_FACTORS_AND_BIAS,
                                   bind,
                                   unbind};
