// The mma.sync kernels of 1-D and 2-D convolutions in float32.
#include "ops/conv/windows.cuh"

gemm_choice<conv_chunks<2>> conv_choose_floats(const gemm_problem &problem, op_math math,
                                               const op_target &target) {
  return gemm_float_tiles::choose_floats<conv_chunks<2>>(problem, math, target);
}
