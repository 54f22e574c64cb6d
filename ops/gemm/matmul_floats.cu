// MatMul's mma.sync kernels for float32.
#include "ops/gemm/matmul_tiles.cuh"

gemm_choice<gemm_rows> matmul_choose_floats(const gemm_problem &problem, op_math math,
                                            const op_target &target) {
  return gemm_float_tiles::choose_floats<gemm_rows>(problem, math, target);
}
