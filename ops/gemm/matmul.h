// MatMul, with NumPy's batching and 1-D operands, and the epilogue of ops/core/epilogue.h.
#ifndef OPS_GEMM_MATMUL_H
#define OPS_GEMM_MATMUL_H

#include "ops/gemm/product.h"

OP_BEGIN_C

typedef struct matmul_params {
  op_epilogue epilogue;
} matmul_params;

extern const op_kernel matmul_hopper, matmul_mma, matmul_wmma, matmul_cublas, matmul_direct;

pipit_status matmul_infer(op_attrs attrs, op_call *call);
// The K axis, of input 0 or 1.
int matmul_k_axis(const op_call *call, int input);
// Batch axes that share one `b` become more rows wherever the strides allow it.
gemm_problem matmul_problem(const op_call *call);
// Asks for both operands in product_type(), with whole chunks along K.
void matmul_arrange_chunks(op_call *call, const op_target *target);

// The first of our own GPU kernels that takes a MatMul, for an operator that has one inside.
const op_kernel *matmul_gpu_kernel(const op_call *call, const op_target *target);

OP_END_C

OP_INLINE void matmul_element(const gemm_problem *problem, int64_t index) {
  int64_t column = index % problem->n, row = index / problem->n % problem->m;
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&problem->batch, index / problem->n / problem->m, at);
  const op_result *result = &problem->result;
  const op_matrix *output = &result->output, *residual = &result->residual;
  product_sum sum = {0, 0};
  product_add_dot(&sum, &problem->a, at[GEMM_A] + row * problem->a.row_stride, &problem->b,
                  at[GEMM_B] + column * problem->b.row_stride, problem->k);
  product_epilogue(
      sum, result, at[GEMM_OUTPUT] + row * output->row_stride + column * output->column_stride,
      column * result->bias.column_stride,
      at[GEMM_RESIDUAL] + row * residual->row_stride + column * residual->column_stride);
}

#endif  // OPS_GEMM_MATMUL_H
