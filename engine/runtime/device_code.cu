#include <cuda_runtime.h>

#include "engine/runtime/device.h"
#include "ops/cuda/error.h"

enum { CODE_SM80, CODE_SM90, CODE_SM90A };

// Neither the card's number nor a function's attributes tell sm_90a code from compiled PTX.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
__device__ int device_loaded_code = CODE_SM90A;
#elif __CUDA_ARCH__ >= 900
__device__ int device_loaded_code = CODE_SM90;
#else
__device__ int device_loaded_code = CODE_SM80;
#endif

// The default stream would wait for the application's work. The copy has ended on return, since
// its destination is pageable.
pipit_status device_code_describe(void *stream, op_target *target) {
  int code = CODE_SM80;
  OP_TRY(op_cuda_status(
      cudaMemcpyFromSymbolAsync(&code, device_loaded_code, sizeof code, 0, cudaMemcpyDeviceToHost,
                                static_cast<cudaStream_t>(stream)),
      "loading pipit's kernels"));
  target->sm90 = code >= CODE_SM90;
  target->sm90a = code == CODE_SM90A;
  return PIPIT_OK;
}
