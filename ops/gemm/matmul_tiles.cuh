// The portable GEMM's kernels for plain matrices, which any operator may come down to.
#ifndef OPS_GEMM_MATMUL_TILES_CUH
#define OPS_GEMM_MATMUL_TILES_CUH

#include "ops/gemm/portable.cuh"

gemm_chooser<gemm_rows> matmul_choose_halves, matmul_choose_floats, matmul_choose_wmma;

template <bool Wmma>
gemm_choice<gemm_rows> matmul_choose(const gemm_problem &problem, op_math math,
                                     const op_target &target) {
  auto chooser = Wmma                   ? matmul_choose_wmma
                 : math == OP_MATH_FP16 ? matmul_choose_halves
                                        : matmul_choose_floats;
  return chooser(problem, math, target);
}

#endif  // OPS_GEMM_MATMUL_TILES_CUH
