// The epilogue as a kernel of its own, for what a vendor library cannot fuse.
#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/gemm/product.h"

template <int N>
static __global__ void epilogue_kernel(const __grid_constant__ op_result result, unsigned columns,
                                       unsigned count) {
  unsigned index = (blockIdx.x * blockDim.x + threadIdx.x) * N;
  op_await_inputs();
  if (index >= count) return;
  op_rows own = {static_cast<int>(index / columns), static_cast<int>(index % columns)};
  op_addend<N> stored = {};
  op_fragment<N> fragment[1] = {};
  stored.load(result.output, own);
  stored.add_to(fragment, result.output.type);
  op_apply_epilogue(result, own, fragment);
}

pipit_status product_epilogue_in_place(const op_context *context, const op_result *result,
                                       int64_t rows, int64_t columns) {
  if (result->epilogue.activation == OP_ACTIVATION_NONE && result->bias.type == PIPIT_NO_TYPE &&
      result->residual.type == PIPIT_NO_TYPE) {
    return PIPIT_OK;
  }
  gemm_problem problem = {rows, columns};
  problem.result = *result;
  problem.result.output.row_stride = problem.result.residual.row_stride = columns;
  problem.result.output.column_stride = problem.result.residual.column_stride = 1;
  int width = gemm_has_vectors(&problem, 8) ? 8 : 1;
  unsigned count = rows * columns, blocks = OP_CEIL_DIV(count / width, 128);
  return op_launch(context, width > 1 ? epilogue_kernel<8> : epilogue_kernel<1>, {blocks, 128},
                   problem.result, static_cast<unsigned>(columns), count);
}
