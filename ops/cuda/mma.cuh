// The warp-wide products of small matrices, whose operands lie in known registers.
#ifndef OPS_CUDA_MMA_CUH
#define OPS_CUDA_MMA_CUH

#include <cuda_fp16.h>

#include "ops/cuda/ptx.cuh"

// Loads four 8x8 matrices from shared memory. Lane i gives the address of row i % 8 of matrix i /
// 8, and gets two neighbouring elements of row i / 4 of each.
__device__ __forceinline__ void op_load_matrices(uint32_t *parts, uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(row)
               : "memory");
}

__device__ __forceinline__ void op_load_matrices(uint32_t *parts, const __half *row) {
  op_load_matrices(parts, op_shared_address(row));
}

__device__ __forceinline__ void op_store_shared(uint32_t address, uint32_t word) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

__device__ __forceinline__ void op_load_matrices_transposed(uint32_t (&parts)[4],
                                                            const __half *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(op_shared_address(row))
               : "memory");
}

// d += a b, for 16x8x8.
__device__ __forceinline__ void op_mma_k8(float (&d)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6},"
      " {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// Likewise 16x8x16. `a` is four 8x8 parts, down and then across; `b` is two, each of its transpose.
__device__ __forceinline__ void op_mma(float (&d)[4], const uint32_t (&a)[4], uint32_t b0,
                                       uint32_t b1) {
#if __CUDA_ARCH__ == 750
  op_mma_k8(d, a[0], a[1], b0);
  op_mma_k8(d, a[2], a[3], b1);
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
      " {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

// Whether op_mma_tf32() sees all of a float's bits, so that one product has full accuracy.
constexpr bool OP_MMA_SEES_FLOATS = OP_SM75;

// Likewise 16x8x8 of floats. sm_75 has no such instruction, so each lane fetches its two rows and
// two columns from the lanes that hold them, and uses plain multiply-adds.
__device__ __forceinline__ void op_mma_tf32(float (&d)[4], uint4 a, uint2 b) {
#if __CUDA_ARCH__ == 750
  auto from = [](uint32_t word, int lane) { return __uint_as_float(__shfl_sync(~0u, word, lane)); };
  int row_lane = threadIdx.x % 32 / 4 * 4, column_lane = threadIdx.x % 4 * 8;
#pragma unroll
  for (int k = 0; k < 8; k++) {
    float rows[] = {from(k < 4 ? a.x : a.z, row_lane + k % 4),
                    from(k < 4 ? a.y : a.w, row_lane + k % 4)};
    float columns[] = {from(k < 4 ? b.x : b.y, column_lane + k % 4),
                       from(k < 4 ? b.x : b.y, column_lane + 4 + k % 4)};
    for (int i = 0; i < 4; i++) d[i] += rows[i / 2] * columns[i % 2];
  }
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
      " {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

#endif  // OPS_CUDA_MMA_CUH
