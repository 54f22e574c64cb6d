// A GEMM of your own, checked and timed beside pipit's and cuBLAS's:
//
//   tools/bazel run //tools/examples:my_gemm -- compare gemm --size 1024x1024x1024
//
// Each .cu file in this folder becomes such a program. This one is the textbook tiled kernel.
#include "ops/cuda/launch.cuh"
#include "ops/gemm/matmul.h"
#include "tools/compare/kernels.h"

constexpr int TILE = 16;

// Zero outside the matrix, which holds fp16 or fp32.
static __device__ float element(const op_matrix &matrix, int64_t row, int64_t rows, int64_t column,
                                int64_t columns) {
  if (matrix.type == PIPIT_NO_TYPE || row >= rows || column >= columns) return 0;
  return op_load_float(matrix.data, matrix.type,
                       row * matrix.row_stride + column * matrix.column_stride);
}

// `a` is m x k, and `b` is n x k.
static __global__ void my_gemm_kernel(const gemm_problem p) {
  __shared__ float a[TILE][TILE + 1], b[TILE][TILE + 1];
  int x = threadIdx.x, y = threadIdx.y;
  int64_t row = int64_t{blockIdx.x} * TILE + y, first_column = int64_t{blockIdx.y} * TILE;
  op_await_inputs();  // op_launch() starts a kernel before the one in front of it has ended
  float sum = 0;
  for (int64_t k = 0; k < p.k; k += TILE) {
    a[y][x] = element(p.a, row, p.m, k + x, p.k);
    b[y][x] = element(p.b, first_column + y, p.n, k + x, p.k);
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += a[y][i] * b[x][i];
    __syncthreads();
  }
  int64_t column = first_column + x;
  if (row >= p.m || column >= p.n) return;
  sum += element(p.result.bias, row, p.m, column, p.n);
  sum += element(p.result.residual, row, p.m, column, p.n);
  const op_matrix &output = p.result.output;
  op_store_float(output.data, output.type, row * output.row_stride + column * output.column_stride,
                 op_activate(&p.result.epilogue, sum));
}

static bool supports(const op_call *call, const op_target *target) {
  return product_is_fast(call) && matmul_problem(call).batch.count == 1;
}

static pipit_status run(const op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  dim3 blocks(OP_CEIL_DIV(problem.m, TILE), OP_CEIL_DIV(problem.n, TILE));
  return op_launch(context, my_gemm_kernel, {blocks, dim3(TILE, TILE)}, problem);
}

// ops/core/op.h describes the fields. This `arrange` asks for both operands with k innermost.
static const op_kernel my_gemm = {"my_gemm", OP_CUDA, supports, matmul_arrange_chunks, run};
COMPARE_KERNEL("MatMul", my_gemm)
