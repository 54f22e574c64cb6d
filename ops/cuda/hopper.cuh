// Hopper's asynchronous machinery: barriers in shared memory, the tensor copy engine (TMA) and
// warpgroup products (wgmma). Shared memory is named by 32-bit addresses.
#ifndef OPS_CUDA_HOPPER_CUH
#define OPS_CUDA_HOPPER_CUH

#include <cuda.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "ops/cuda/mma.cuh"

// Has the values worked out here and kept in registers, by a whole warp. Left alone, the compiler
// puts that off until their first use, which may be just when every cycle counts.
template <typename... Values>
__device__ __forceinline__ void op_keep(Values &...values) {
  auto keep = [](auto &value) {
    std::conditional_t<sizeof value == 8, uint64_t, uint32_t> bits;
    memcpy(&bits, &value, sizeof bits);
    bits = __shfl_xor_sync(~0u, bits, 0);
    memcpy(static_cast<void *>(&value), &bits, sizeof bits);
  };
  (keep(values), ...);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// True in one lane of a whole warp, always the same one.
__device__ __forceinline__ bool op_elect() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Tells the compiler that all lanes agree, and makes it keep the value rather than work it out
// anew.
__device__ __forceinline__ uint32_t op_uniform(uint32_t value) {
  return __shfl_sync(~0u, value, 0);
}

// The same place in the cluster's block `rank`.
__device__ __forceinline__ uint32_t op_cluster_address(uint32_t own, int rank) {
  uint32_t theirs;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(own), "r"(rank));
  return theirs;
}

// One of the block's 16 barriers, for `threads` that either wait or only arrive.
__device__ __forceinline__ void op_named_wait(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

__device__ __forceinline__ void op_named_arrive(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// A barrier's phase ends once it has had its arrivals, and all the bytes that it was told to
// expect.
__device__ __forceinline__ void op_barrier_init(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void op_barrier_publish() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Counts as an arrival.
__device__ __forceinline__ void op_barrier_expect(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void op_barrier_arrive_here(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// `barrier` may be in another block.
__device__ __forceinline__ void op_barrier_arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Waits for the end of the phase with this parity. A new barrier is in phase 0, just after phase 1.
__device__ __forceinline__ void op_barrier_wait(uint32_t barrier, uint32_t parity) {
  int ended;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
        "  selp.b32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (!ended);
}

// Copies to another block's shared memory, and counts the bytes at its `barrier`.
__device__ __forceinline__ void op_cluster_copy(uint32_t to, uint32_t from, int bytes,
                                                uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, "
      "[%3];" ::"r"(to),
      "r"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

// Lets TMA and wgmma see what this thread has written to shared memory.
__device__ __forceinline__ void op_fence_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void op_tma_prefetch_map(const CUtensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void op_tma_prefetch(const CUtensorMap &map, int3 at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.z)
               : "memory");
}

#define OP_TMA_TILE "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"

// Loads the box at `at`, with zeros outside the tensor. With `to_pair`, both blocks of the cluster
// get it, and count it at their own barriers.
__device__ __forceinline__ void op_tma_load(uint32_t to, const CUtensorMap &map, int3 at,
                                            uint32_t barrier, bool to_pair = false) {
  asm volatile(
      "{ .reg .pred p; .reg .b16 both; setp.ne.b32 p, %6, 0; mov.b16 both, 3;\n"
      "  @p " OP_TMA_TILE
      ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], both;\n"
      "  @!p " OP_TMA_TILE " [%0], [%1, {%3, %4, %5}], [%2]; }" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(at.x), "r"(at.y), "r"(at.z), "r"(static_cast<int>(to_pair))
      : "memory");
}

// Likewise for one tap of consecutive windows, from the one at (channel, x, y, image).
__device__ __forceinline__ void op_tma_load_pixels(uint32_t to, const CUtensorMap &map, int4 at,
                                                   uint16_t tap_x, uint16_t tap_y,
                                                   uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes\n"
      "  [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// The same in a volume, from (channel, x, y, z) of `image`.
__device__ __forceinline__ void op_tma_load_voxels(uint32_t to, const CUtensorMap &map, int4 at,
                                                   int image, uint16_t tap_x, uint16_t tap_y,
                                                   uint16_t tap_z, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes\n"
      "  [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(image), "h"(tap_x),
      "h"(tap_y), "h"(tap_z)
      : "memory");
}

// Stores the part of the box that is inside the tensor.
__device__ __forceinline__ void op_tma_store(const CUtensorMap &map, int3 at, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(from)
      : "memory");
}

// Waits until this thread's stores have read their boxes.
__device__ __forceinline__ void op_tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Where TMA's 128-byte swizzle puts a chunk of 16 bytes, in a box that starts on a multiple of
// 1024.
__device__ __forceinline__ uint32_t op_swizzled(uint32_t box, unsigned row, unsigned chunk) {
  return box + row * 128 + (chunk ^ row % 8) * 16;
}

// The inverse of op_load_matrices(), whose layout is also that of wgmma's accumulators.
__device__ __forceinline__ void op_store_matrices(uint32_t row, const uint32_t *pairs) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

// An operand in shared memory is named by its address over 16, which must be below 2^14.
__device__ __forceinline__ uint32_t op_wgmma_place(uint32_t address) {
  return (address & 0x3ffff) / 16;
}

// Its rows have 128 bytes, in TMA's swizzle: groups of eight, 1024 bytes apart.
__device__ __forceinline__ uint64_t op_wgmma_operand(uint32_t place) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | place;
}

__device__ __forceinline__ void op_wgmma_begin() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void op_wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
__device__ __forceinline__ void op_wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// After the wait: keeps the compiler from reading the accumulators before it.
template <int Count>
__device__ __forceinline__ void op_wgmma_settle(float (&d)[Count]) {
#pragma unroll
  for (float &value : d) asm volatile("" : "+f"(value)::"memory");
}

// The operand lists for N columns.
#define OP_EIGHT(i)                                                                           \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
      "+f"(d[i + 6]), "+f"(d[i + 7])
#define OP_OPERANDS_16 OP_EIGHT(0)
#define OP_OPERANDS_32 OP_OPERANDS_16, OP_EIGHT(8)
#define OP_OPERANDS_48 OP_OPERANDS_32, OP_EIGHT(16)
#define OP_OPERANDS_64 OP_OPERANDS_48, OP_EIGHT(24)
#define OP_OPERANDS_96 OP_OPERANDS_64, OP_EIGHT(32), OP_EIGHT(40)
#define OP_OPERANDS_128 OP_OPERANDS_96, OP_EIGHT(48), OP_EIGHT(56)
#define OP_OPERANDS_192 OP_OPERANDS_128, OP_EIGHT(64), OP_EIGHT(72), OP_EIGHT(80), OP_EIGHT(88)
#define OP_OPERANDS_256 OP_OPERANDS_192, OP_EIGHT(96), OP_EIGHT(104), OP_EIGHT(112), OP_EIGHT(120)
#define OP_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define OP_NAMES_32 OP_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define OP_NAMES_48 OP_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define OP_NAMES_64 OP_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define OP_NAMES_96 \
  OP_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define OP_NAMES_128 \
  OP_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OP_NAMES_192                                                                        \
  OP_NAMES_128                                                                              \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, " \
  "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define OP_NAMES_256                                                                           \
  OP_NAMES_192                                                                                 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "   \
  "%111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, " \
  "%126, %127"

#define OP_WGMMA(N, kind, operands, flag, options, ...)                           \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " flag                             \
               ", 0; wgmma.mma_async.sync.aligned.m64n" #N kind " {" OP_NAMES_##N \
               "}, " operands ", p, " options "; }"                               \
               : OP_OPERANDS_##N                                                  \
               : __VA_ARGS__)
#define OP_WGMMA_FROM_REGISTERS \
  "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(op_wgmma_operand(b)), "r"(int{add})

// The accumulators d = a (64 x 16) times the transpose of b (N x 16), plus d if `add`. Lane l of
// warp w holds in d[4j + 2h + i] the row 16w + 8h + l / 4 and the column 8j + 2(l % 4) + i.
#define OP_WGMMA_SHARED(N, Element, kind, operands, flag, options)                                 \
  __device__ __forceinline__ void op_wgmma(Element, float(&d)[N / 2], uint32_t a, uint32_t b,      \
                                           bool add) {                                             \
    OP_WGMMA(N, kind, operands, flag, options, "l"(op_wgmma_operand(a)), "l"(op_wgmma_operand(b)), \
             "r"(int{add}));                                                                       \
  }
#define OP_WGMMA_HALVES(N, operands, flag) \
  OP_WGMMA_SHARED(N, __half, "k16.f32.f16.f16", operands, flag, "1, 1, 0, 0")
OP_WGMMA_HALVES(16, "%8, %9", "%10")
OP_WGMMA_HALVES(32, "%16, %17", "%18")
OP_WGMMA_HALVES(48, "%24, %25", "%26")
OP_WGMMA_HALVES(64, "%32, %33", "%34")
OP_WGMMA_HALVES(96, "%48, %49", "%50")
OP_WGMMA_HALVES(128, "%64, %65", "%66")
OP_WGMMA_HALVES(192, "%96, %97", "%98")
OP_WGMMA_HALVES(256, "%128, %129", "%130")

// For floats K is 8, in TF32, which ignores their last 13 bits.
OP_WGMMA_SHARED(32, float, "k8.f32.tf32.tf32", "%16, %17", "%18", "1, 1")
OP_WGMMA_SHARED(64, float, "k8.f32.tf32.tf32", "%32, %33", "%34", "1, 1")

// Likewise with `a` in registers, as op_load_matrices() leaves them.
#define OP_WGMMA_TF32(N, operands, flag)                                                    \
  __device__ __forceinline__ void op_wgmma(float(&d)[N / 2], const uint32_t *a, uint32_t b, \
                                           bool add) {                                      \
    OP_WGMMA(N, "k8.f32.tf32.tf32", operands, flag, "1, 1", OP_WGMMA_FROM_REGISTERS);       \
  }
OP_WGMMA_TF32(16, "{%8, %9, %10, %11}, %12", "%13")
OP_WGMMA_TF32(32, "{%16, %17, %18, %19}, %20", "%21")
OP_WGMMA_TF32(64, "{%32, %33, %34, %35}, %36", "%37")

// Likewise for halves. With `Transposed`, `b` is 16 rows of N.
#define OP_WGMMA_FRAGMENTS(N, operands, flag, transposed)                                          \
  template <bool Transposed>                                                                       \
  __device__ __forceinline__ void op_wgmma_halves(float(&d)[N / 2], const uint32_t *a, uint32_t b, \
                                                  bool add) {                                      \
    OP_WGMMA(N, "k16.f32.f16.f16", operands, flag, "1, 1, " transposed, OP_WGMMA_FROM_REGISTERS,   \
             "n"(int{Transposed}));                                                                \
  }
OP_WGMMA_FRAGMENTS(64, "{%32, %33, %34, %35}, %36", "%37", "%38")

#endif  // __CUDA_ARCH_FEAT_SM90_ALL
#endif  // OPS_CUDA_HOPPER_CUH
