// How a warp brings a slab of weights into shared memory, and from there into registers.
//
// The weights are the tensor cores' first operand, so that the rows of x may be as few as one. Of a
// step's 16 x 16 weights, a lane gets four pairs. Pair i is in column lane / 4 + 8 * (i % 2), and
// starts at row 2 * (lane % 4) + 8 * (i / 2). A level less its zero point is exact in fp16, and
// scales are applied to the sums, in fp32.
#ifndef OPS_LINEAR_SLABS_CUH
#define OPS_LINEAR_SLABS_CUH

#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/mma.cuh"
#include "ops/linear/linear.h"

constexpr int SLAB_STEPS = LINEAR_SLAB / LINEAR_STEP;
// For op_kernel.aligned_inputs.
constexpr unsigned LINEAR_ALIGNED = PRODUCT_FACTORS | ((1u << LINEAR_INPUTS) - (1u << LINEAR_SCALES));

template <bool Halves>
using linear_element = std::conditional_t<Halves, __half, float>;

// Where a row of 64 elements keeps a chunk, so that eight rows' same chunks are in different banks.
template <typename T>
__device__ __forceinline__ int linear_swizzled(int row, int chunk) {
  return row * LINEAR_SLAB * sizeof(T) + (chunk ^ row % 8 * (sizeof(T) / 2)) * PRODUCT_CHUNK;
}

template <linear_format Format, bool Halves>
struct linear_slab {
  static constexpr bool PACKED = Format <= LINEAR_8_BITS;
  static constexpr int BITS = PACKED ? 4 << Format : Format == LINEAR_FLOAT32 ? 32 : 16;
  static constexpr int WEIGHT_BYTES = LINEAR_TILE * LINEAR_SLAB * BITS / 8;
  static constexpr int MOST_BLOCKS = !PACKED ? 0 : Halves ? 2 : 4;
  static constexpr int ZEROS_OFFSET = WEIGHT_BYTES + MOST_BLOCKS * LINEAR_TILE * sizeof(float);
  static constexpr int BYTES = ZEROS_OFFSET + MOST_BLOCKS * LINEAR_TILE;
  static constexpr int PIECES = WEIGHT_BYTES / (32 * PRODUCT_CHUNK);  // a chunk from each lane
  using stored = linear_element<BITS != 32>;

  // A lane's part in copying slabs. Columns past the last repeat it, and rows past K are zeros.
  struct loader {
    const linear_job &job;
    int lane = threadIdx.x % 32;
    // Of packed weights, the first lanes copy the scales, and those from 16 on the zero points.
    int extra_bytes = job.slab_blocks * LINEAR_TILE * (lane < 16 ? 4 : 1);
    int extra_offset = lane % 16 * PRODUCT_CHUNK;
    const char *extras = extra_offset + (lane < 16 ? reinterpret_cast<const char *>(job.scales)
                                                   : reinterpret_cast<const char *>(job.zeros));

    __device__ __forceinline__ void load(const char *shared, int tile, int slab) const {
      uint32_t to = op_shared_address(shared);
      if constexpr (PACKED) {
        uint64_t index = uint32_t(tile * job.slabs + slab);
        for (int piece = 0; piece < PIECES; piece++) {
          int offset = (piece * 32 + lane) * PRODUCT_CHUNK;
          op_copy_async(to + offset, job.weights + index * WEIGHT_BYTES + offset, true);
        }
        op_copy_async(to + (lane < 16 ? WEIGHT_BYTES : ZEROS_OFFSET) + extra_offset,
                      extras + index * extra_bytes, extra_offset < extra_bytes);
      } else {
        constexpr int CHUNKS = LINEAR_SLAB * sizeof(stored) / PRODUCT_CHUNK;
        int chunk = lane % CHUNKS, row = slab * LINEAR_SLAB + chunk * (LINEAR_SLAB / CHUNKS);
        int outputs = LINEAR_TILE >> job.params.gated;
        for (int piece = 0; piece < PIECES; piece++) {
          int own = piece * (32 / CHUNKS) + lane / CHUNKS;
          int column = min(tile * outputs + (own & (outputs - 1)), job.params.columns - 1);
          const char *matrix = piece >= PIECES / 2 && job.params.gated ? job.up : job.weights;
          op_copy_async(to + linear_swizzled<stored>(own, chunk),
                        matrix + column * job.column_bytes + (row < job.k ? row : 0) * sizeof(stored),
                        true, row >= job.k);
        }
      }
    }
  };

  const char *shared;
  int slab_blocks, lane = threadIdx.x % 32;
  uint32_t levels[PACKED ? 4 * PIECES : 1];

  __device__ __forceinline__ linear_slab(const linear_job &job, const char *shared)
      : shared(shared), slab_blocks(job.slab_blocks) {
    for (int piece = 0; PACKED && piece < PIECES; piece++)
      op_load<16>(levels + 4 * piece, shared + (piece * 32 + lane) * PRODUCT_CHUNK);
  }

  // Of the lane's two columns, in a step's block.
  __device__ __forceinline__ int scales_place(int step) const {
    if (Halves) step &= ~1;
    return unsigned(step * slab_blocks) / SLAB_STEPS * LINEAR_TILE + lane / 4 * 2;
  }

  __device__ __forceinline__ float2 scales(int step) const {
    if (!PACKED) return {1, 1};
    return *reinterpret_cast<const float2 *>(shared + WEIGHT_BYTES + 4 * scales_place(step));
  }

  // A level in the last bits of 1024 makes the half 1024 + level, so no conversion is needed.
  __device__ __forceinline__ void unpack(int step, uint32_t (&pairs)[4]) const {
    constexpr uint32_t BASE = 0x64006400, BASE_BYTE = 0x64;
    uint32_t zeros = *reinterpret_cast<const uint16_t *>(shared + ZEROS_OFFSET + scales_place(step));
    for (int i = 0; i < 4; i++) {
      __half2 zero = op_traits<__half>::pair(__byte_perm(zeros, BASE_BYTE, 0x4040 + i % 2 * 0x101));
      uint32_t based;
      if constexpr (BITS == 8) {
        based = __byte_perm(levels[2 * step + i % 2], BASE_BYTE, 0x4240 + i / 2 * 0x101);
      } else {
        asm("lop3.b32 %0, %1, %2, %3, 0xea;"  // a & b | c
            : "=r"(based)
            : "r"(levels[step] >> i / 2 * 8), "r"(0x000f000f << i % 2 * 4), "r"(BASE));
      }
      __half2 pair = op_traits<__half>::pair(based);
      if (BITS == 4 && i % 2) {  // a high nibble has made 1024 + 16 * level
        pair = __hfma2(pair, __float2half2_rn(1.0f / 16), __float2half2_rn(1024 - 64) - zero);
      } else {
        pair -= zero;
      }
      memcpy(&pairs[i], &pair, sizeof pair);
    }
  }

  // A step's pairs, in 16 bits.
  __device__ __forceinline__ void read(int step, uint32_t (&pairs)[4]) const {
    if constexpr (PACKED) {
      unpack(step, pairs);
    } else {
      op_load_matrices(pairs, op_shared_address(shared) +
                                  linear_swizzled<stored>(lane % 16, 2 * step + lane / 16));
    }
  }

  __device__ __forceinline__ void read(int step, float2 (&pairs)[4]) const {
    if constexpr (Format == LINEAR_FLOAT32) {
      for (int i = 0; i < 4; i++) {
        int chunk = 4 * step + i / 2 * 2 + lane % 4 / 2;
        pairs[i] = *reinterpret_cast<const float2 *>(
            shared + linear_swizzled<float>(lane / 4 + i % 2 * 8, chunk) + lane % 2 * 8);
      }
    } else {
      uint32_t words[4];
      read(step, words);
      for (int i = 0; i < 4; i++) {
        pairs[i] = Format == LINEAR_BFLOAT16 ? float2{__uint_as_float(words[i] << 16),
                                                      __uint_as_float(words[i] & 0xffff0000)}
                                             : __half22float2(op_traits<__half>::pair(words[i]));
      }
    }
  }
};

// Of a product's accumulators, number i is in column lane / 4 + 8 * (i / 2), for the row of x
// 2 * (lane % 4) + i % 2.
__device__ __forceinline__ void linear_add_scaled(float (&sums)[4], const float (&block)[4],
                                                  float2 scales) {
  for (int i = 0; i < 4; i++) sums[i] += block[i] * (i < 2 ? scales.x : scales.y);
}

// Adds two steps' products in fp16. `x` has the 32 elements of 8 rows, from op_load_matrices().
__device__ __forceinline__ void linear_add_halves(float (&sums)[4], const uint32_t (&pairs)[2][4],
                                                  const uint32_t *x, float2 scales) {
  float block[4] = {};
  op_mma(block, pairs[0], x[0], x[1]);
  op_mma(block, pairs[1], x[2], x[3]);
  linear_add_scaled(sums, block, scales);
}

#endif  // OPS_LINEAR_SLABS_CUH
