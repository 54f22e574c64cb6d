#include <cuda_runtime.h>

#include "engine/runtime/device.h"
#include "ops/cuda/error.h"

enum { CODE_SM75, CODE_SM80, CODE_SM90, CODE_SM90A };

// Neither the card's number nor a function's attributes tell sm_90a code from compiled PTX.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
__device__ int device_loaded_code = CODE_SM90A;
#elif __CUDA_ARCH__ >= 900
__device__ int device_loaded_code = CODE_SM90;
#elif __CUDA_ARCH__ >= 800
__device__ int device_loaded_code = CODE_SM80;
#else
__device__ int device_loaded_code = CODE_SM75;
#endif

// It is never launched, and stands for a block that takes all of a multiprocessor's shared memory.
static __global__ void filling_kernel() {}

// A slice of a card may have only a few multiprocessors that can form a cluster.
static cudaError_t ask_largest_cluster(op_target *target) {
  cudaLaunchConfig_t config = {{8}, {256}, target->shared_memory};
  cudaError_t error = cudaFuncSetAttribute(
      filling_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, config.dynamicSmemBytes);
  int blocks = 1;
  if (!error) error = cudaOccupancyMaxPotentialClusterSize(&blocks, filling_kernel, &config);
  target->largest_cluster = OP_MAX(blocks, 1);
  return error;
}

// The default stream would wait for the application's work. The copy has ended on return, since
// its destination is pageable.
pipit_status device_code_describe(void *stream, op_target *target) {
  int code = CODE_SM75;
  cudaError_t error =
      cudaMemcpyFromSymbolAsync(&code, device_loaded_code, sizeof code, 0, cudaMemcpyDeviceToHost,
                                static_cast<cudaStream_t>(stream));
  if (error == cudaErrorUnsupportedPtxVersion) {
    return op_cuda_status(error,
                          "loading PTX (update the driver, or build with --config=all_cards)");
  }
  OP_TRY(op_cuda_status(error, "loading pipit's kernels"));
  target->sm75 = code == CODE_SM75;
  target->sm90 = code >= CODE_SM90;
  target->sm90a = code == CODE_SM90A;
  target->largest_cluster = 1;
  if (!target->sm90) return PIPIT_OK;
  return op_cuda_status(ask_largest_cluster(target), "asking for the largest cluster");
}
