// The mma.sync kernels of 1-D and 2-D convolutions in fp16.
#include "ops/conv/windows.cuh"

gemm_choice<conv_chunks<2>> conv_choose_halves(const gemm_problem &problem, op_math,
                                               const op_target &target) {
  using tiles =
      gemm_tiles<gemm_128x128<false>, gemm_96x128<false>, gemm_192x64<false>, gemm_128x64<false>,
                 gemm_64x64<false>, gemm_32x32<false>, gemm_16x32<false>>;
  return tiles::choose<OP_MATH_FP16, conv_chunks<2>>(problem, target);
}
