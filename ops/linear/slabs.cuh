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
#include "ops/cuda/overlap.cuh"
#include "ops/linear/linear.h"

constexpr int SLAB_STEPS = LINEAR_SLAB / LINEAR_STEP;
// For op_kernel.aligned_inputs.
constexpr unsigned LINEAR_ALIGNED =
    PRODUCT_FACTORS | ((1u << LINEAR_INPUTS) - (1u << LINEAR_SCALES));

template <bool Halves>
using linear_element = std::conditional_t<Halves, __half, float>;

// Where a row of 64 elements keeps a chunk, so that eight rows' same chunks are in different banks.
// For the chunks i and j with no common bit, the place of i + j is that of i, xor 16 j.
template <typename T>
__device__ __forceinline__ uint32_t linear_swizzled(uint32_t row, uint32_t chunk) {
  constexpr uint32_t SIZE = sizeof(T);
  return row * LINEAR_SLAB * SIZE + (chunk ^ row % 8 * (SIZE / 2)) * PRODUCT_CHUNK;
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

  // A lane's part in copying slabs of packed weights. The first lanes also copy the scales, and
  // those from 16 on the zero points.
  struct packed_loader {
    const linear_job &job;
    const char *levels, *extras;
    uint32_t levels_offset, extras_offset, extras_bytes;

    __device__ __forceinline__ packed_loader(const linear_job &job, uint32_t lane) : job(job) {
      uint32_t own = lane % 16 * PRODUCT_CHUNK;
      levels_offset = lane * PRODUCT_CHUNK;
      levels = job.weights + levels_offset;
      extras = static_cast<const char *>(lane < 16 ? job.scales : (const void *)job.zeros) + own;
      extras_offset = (lane < 16 ? WEIGHT_BYTES : ZEROS_OFFSET) + own;
      extras_bytes = job.slab_blocks * LINEAR_TILE * (lane < 16 ? sizeof(float) : 1);
      if (own >= extras_bytes) extras_bytes = 0;
      op_prepare(levels, extras, levels_offset, extras_offset, extras_bytes);
    }

    __device__ __forceinline__ void load(uint32_t to, uint32_t tile, uint32_t slab) const {
      uint64_t index = tile * job.slabs + slab;
      for (int piece = 0; piece < WEIGHT_BYTES; piece += 32 * PRODUCT_CHUNK)
        op_copy_async(to + levels_offset + piece, levels + index * WEIGHT_BYTES + piece, true);
      op_copy_async(to + extras_offset, extras + index * extras_bytes, extras_bytes > 0);
    }
  };

  // Likewise of floats. Rows past K are zeros. Columns past N are left as they are, and reach only
  // results that are not stored.
  struct float_loader {
    static constexpr uint32_t CHUNKS = LINEAR_SLAB * sizeof(stored) / PRODUCT_CHUNK;
    static constexpr uint32_t PIECE_COLUMNS = 32 / CHUNKS;
    const linear_job &job;
    const char *first;
    uint32_t offset;
    int columns_left, rows_left;

    __device__ __forceinline__ float_loader(const linear_job &job, uint32_t lane) : job(job) {
      first = job.weights + lane / CHUNKS * job.column_bytes + lane % CHUNKS * PRODUCT_CHUNK;
      offset = linear_swizzled<stored>(lane / CHUNKS, lane % CHUNKS);
      columns_left = job.params.columns - lane / CHUNKS;
      rows_left = job.k - lane % CHUNKS * (LINEAR_SLAB / CHUNKS);
      op_prepare(first, offset, columns_left, rows_left);
    }

    __device__ __forceinline__ void load(uint32_t to, uint32_t tile, uint32_t slab) const {
      uint32_t column = tile * (LINEAR_TILE >> job.params.gated), row = slab * LINEAR_SLAB;
      const char *from = first + column * job.column_bytes + row * sizeof(stored);
#pragma unroll
      for (uint32_t own = 0; own < LINEAR_TILE; own += PIECE_COLUMNS) {
        int next = column + own % 8 + (own < 8 || job.params.gated ? 0 : 8);
        op_copy_async(to + (offset ^ linear_swizzled<stored>(own, 0)),
                      from + (own % 8 * job.column_bytes + own / 8 * job.half_tile_bytes),
                      next < columns_left, static_cast<int>(row) >= rows_left);
      }
    }
  };
  using loader = std::conditional_t<PACKED, packed_loader, float_loader>;

  // Where in any slab a lane reads first.
  struct reader {
    uint32_t weights, scales;  // the latter counts scales
    uint32_t block_shift;      // from a step to its block

    __device__ __forceinline__ reader(const linear_job &job, uint32_t lane) {
      weights = PACKED       ? lane * PRODUCT_CHUNK
                : BITS == 16 ? linear_swizzled<stored>(lane % 16, lane / 16)
                             : linear_swizzled<stored>(lane / 4, lane % 4 / 2) + lane % 2 * 8;
      scales = lane / 4 * 2;
      block_shift = 2 - job.slab_blocks / 2;
      op_prepare(weights);
      if (PACKED) op_prepare(scales, block_shift);
    }
  };

  uint32_t shared;
  const reader &own;
  uint32_t levels[PACKED ? 4 * PIECES : 1];
  uint16_t zeros[OP_MAX(MOST_BLOCKS, 1)];

  __device__ __forceinline__ linear_slab(uint32_t shared, const reader &own)
      : shared(shared), own(own) {
    for (int piece = 0; PACKED && piece < PIECES; piece++) {
      auto four = op_read_shared<uint4>(shared + own.weights + piece * 32 * PRODUCT_CHUNK);
      memcpy(levels + 4 * piece, &four, sizeof four);
    }
    for (int i = 0; i < MOST_BLOCKS; i++)
      zeros[i] = op_read_shared<uint16_t>(shared + ZEROS_OFFSET + scales_place(Halves ? 2 * i : i));
  }

  // Of the lane's two columns, in a step's block.
  __device__ __forceinline__ uint32_t scales_place(uint32_t step) const {
    return ((Halves ? step & ~1 : step) >> own.block_shift) * LINEAR_TILE + own.scales;
  }

  __device__ __forceinline__ float2 scales(int step) const {
    if (!PACKED) return {1, 1};
    return op_read_shared<float2>(shared + WEIGHT_BYTES + 4 * scales_place(step));
  }

  // A level in the last bits of 1024 makes the half 1024 + level, so no conversion is needed.
  __device__ __forceinline__ void unpack(int step, uint32_t zeros, uint32_t (&pairs)[4]) const {
    constexpr uint32_t BASE = 0x64006400, BASE_BYTE = 0x64;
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
      unpack(step, zeros[Halves ? step / 2 : step], pairs);
    } else {
      op_load_matrices(pairs, shared + (own.weights ^ 2 * step * PRODUCT_CHUNK));
    }
  }

  __device__ __forceinline__ void read(int step, float2 (&pairs)[4]) const {
    if constexpr (Format == LINEAR_FLOAT32) {
      for (int i = 0; i < 4; i++) {
        uint32_t place = linear_swizzled<float>(i % 2 * 8, 4 * step + i / 2 * 2);
        pairs[i] = op_read_shared<float2>(shared + (own.weights ^ place));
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
