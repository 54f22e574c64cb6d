// For kernels that do all they can before the one ahead has ended. The first two functions are the
// halves of op_await_inputs().
#ifndef OPS_CUDA_OVERLAP_CUH
#define OPS_CUDA_OVERLAP_CUH

#include "ops/core/tensor.h"
#include "ops/cuda/hopper.cuh"

// Whether a kernel may start before the one ahead has ended. If not, all its work adds latency.
#if __CUDA_ARCH__ >= 900
constexpr bool OP_STARTS_EARLY = true;
#else
constexpr bool OP_STARTS_EARLY = false;
#endif

// Once every thread has called this or ended, the next kernel may start. It may come before the
// wait, since the next kernel's own wait is for the end of this one.
__device__ __forceinline__ void op_release_next() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ __forceinline__ void op_await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// As op_keep(), for values that are needed after the wait, where each instruction adds its latency.
template <typename... Values>
__device__ __forceinline__ void op_prepare(Values &...values) {
  if (OP_STARTS_EARLY) op_keep(values...);
}

// Shared memory, by an address that has been prepared.
template <typename T>
__device__ __forceinline__ T op_read_shared(uint32_t address) {
  uint32_t words[OP_CEIL_DIV(sizeof(T), 4)];
  if constexpr (sizeof(T) == 2) {
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(address) : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address)
                 : "memory");
  } else {
    static_assert(sizeof(T) % 16 == 0);
#pragma unroll
    for (unsigned i = 0; i < sizeof(T) / 4; i += 4, address += 16) {
      uint32_t *four = words + i;
      asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])
                   : "r"(address)
                   : "memory");
    }
  }
  T value;
  memcpy(&value, words, sizeof value);
  return value;
}

template <typename T>
__device__ __forceinline__ void op_write_shared(uint32_t address, const T &value) {
  uint32_t words[OP_CEIL_DIV(sizeof(T), 4)] = {};
  memcpy(words, &value, sizeof value);
  if constexpr (sizeof(T) == 2) {
    asm volatile("st.shared.u16 [%0], %1;" ::"r"(address), "r"(words[0]) : "memory");
  } else if constexpr (sizeof(T) == 4) {
    op_store_shared(address, words[0]);
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(words[0]), "r"(words[1])
                 : "memory");
  } else {
    static_assert(sizeof(T) % 16 == 0);
#pragma unroll
    for (unsigned i = 0; i < sizeof(T) / 4; i += 4, address += 16) {
      uint32_t *four = words + i;
      asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(four[0]),
                   "r"(four[1]), "r"(four[2]), "r"(four[3])
                   : "memory");
    }
  }
}

#endif  // OPS_CUDA_OVERLAP_CUH
