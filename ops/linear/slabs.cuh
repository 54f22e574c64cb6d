// How a warp brings a slab of weights into shared memory, and from there into registers.
//
// The weights are the tensor cores' first operand, so that the rows of x may be as few as one. Of a
// step's 16 x 16 weights, a lane gets four pairs. Pair i is in column lane / 4 + 8 * (i % 2), and
// starts at row 2 * (lane % 4) + 8 * (i / 2). A level less a whole zero point is exact in fp16, and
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

// A scale's or a zero point's size is that in the job, unless the kernel knows it.
constexpr int ANY_SIZE = -1;

// In shared memory a packed slab always has all its BLOCKS, so that reading it takes no decisions.
// It has their zero points too, unless the kernel knows that there are none.
template <linear_format Format, bool Halves, int ScaleSize = ANY_SIZE, int ZeroSize = ANY_SIZE>
struct linear_slab {
  static constexpr bool PACKED = Format <= LINEAR_8_BITS;
  static constexpr int BITS = PACKED ? 4 << Format : Format == LINEAR_FLOAT32 ? 32 : 16;
  static constexpr int WEIGHT_BYTES = LINEAR_TILE * LINEAR_SLAB * BITS / 8;
  static constexpr int BLOCKS = !PACKED ? 0 : Halves ? 2 : 4;
  static constexpr int ZEROS_OFFSET =
      WEIGHT_BYTES + BLOCKS * LINEAR_TILE * (ScaleSize == 2 ? 2 : 4);
  static constexpr int BYTES = ZEROS_OFFSET + BLOCKS * LINEAR_TILE *
                                                  (ZeroSize == 0 ? 0
                                                   : Halves      ? 1
                                                                 : 4);
  static constexpr int PIECES = WEIGHT_BYTES / (32 * PRODUCT_CHUNK);  // a chunk from each lane
  static constexpr uint32_t MIDDLE_LEVELS = BITS == 4 ? 0x08080808 : 0x80808080;
  using stored = linear_element<BITS != 32>;

  // A lane's part in copying slabs of packed weights. The first lanes also copy the scales, and
  // those from 16 on the zero points.
  struct packed_loader {
    const linear_job &job;
    const char *levels, *extras;
    uint32_t levels_offset, extras_offset, extras_bytes;

    __device__ __forceinline__ packed_loader(const linear_job &job, uint32_t lane) : job(job) {
      // A block's 16 values are as many chunks as each has bytes.
      uint32_t size = lane < 16 ? job.scale_size : job.zero_size, chunk = lane % 16;
      uint32_t block = chunk >> size / 2, given = block * job.slab_blocks / BLOCKS;
      levels_offset = lane * PRODUCT_CHUNK;
      levels = job.weights + levels_offset;
      extras =
          (lane < 16 ? job.scales : job.zeros) + (chunk - (block - given) * size) * PRODUCT_CHUNK;
      extras_offset = (lane < 16 ? WEIGHT_BYTES : ZEROS_OFFSET) + chunk * PRODUCT_CHUNK;
      extras_bytes = block < BLOCKS ? job.slab_blocks * LINEAR_TILE * size : 0;
      op_keep(levels, extras, levels_offset, extras_offset, extras_bytes);
    }

    __device__ __forceinline__ void load(uint32_t to, uint32_t tile, uint32_t slab) const {
      uint64_t index = tile * job.slabs + slab;
      for (int piece = 0; piece < WEIGHT_BYTES; piece += 32 * PRODUCT_CHUNK)
        op_copy_async(to + levels_offset + piece, levels + index * WEIGHT_BYTES + piece, true);
      op_copy_async(to + extras_offset, extras + index * extras_bytes, extras_bytes > 0);
      if (ZeroSize == ANY_SIZE && !job.zero_size) {
        uint32_t word = levels_offset / 4 % (BLOCKS * LINEAR_TILE);
        op_store_shared(to + ZEROS_OFFSET + word, MIDDLE_LEVELS);
      }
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
      op_keep(first, offset, columns_left, rows_left);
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
    uint32_t scale_size, weights, scales, zeros;
    bool float_zeros;

    __device__ __forceinline__ reader(const linear_job &job, uint32_t lane) {
      scale_size = ScaleSize == ANY_SIZE ? job.scale_size : ScaleSize;
      float_zeros = PACKED && !Halves && job.zero_size > 1;
      weights = PACKED       ? lane * PRODUCT_CHUNK
                : BITS == 16 ? linear_swizzled<stored>(lane % 16, lane / 16)
                             : linear_swizzled<stored>(lane / 4, lane % 4 / 2) + lane % 2 * 8;
      scales = lane / 4 * 2 * scale_size;
      zeros = lane / 4 * 2;
      op_prepare(weights);
      if (PACKED) op_prepare(scales);
      if (PACKED && ZeroSize != 0) op_prepare(zeros);
    }
  };

  uint32_t shared;
  const reader &own;
  uint32_t levels[PACKED ? 4 * PIECES : 1];
  uint16_t zeros[OP_MAX(BLOCKS, 1)] = {};  // unless they are floats

  __device__ __forceinline__ linear_slab(uint32_t shared, const reader &own)
      : shared(shared), own(own) {
    for (int piece = 0; PACKED && piece < PIECES; piece++) {
      auto four = op_read_shared<uint4>(shared + own.weights + piece * 32 * PRODUCT_CHUNK);
      memcpy(levels + 4 * piece, &four, sizeof four);
    }
    for (int i = 0; i < BLOCKS && !own.float_zeros; i++)
      zeros[i] =
          ZeroSize == 0
              ? uint16_t(MIDDLE_LEVELS)
              : op_read_shared<uint16_t>(shared + own.zeros + ZEROS_OFFSET + i * LINEAR_TILE);
  }

  // The scales of the lane's two columns in a step's block, or their zero points of that type.
  __device__ __forceinline__ float2 read_floats(uint32_t offset, int step) const {
    uint32_t at = shared + own.scales + offset + (step >> Halves) * LINEAR_TILE * own.scale_size;
    if (own.scale_size == sizeof(float)) return op_read_shared<float2>(at);
    return __half22float2(*static_cast<const __half2 *>(__cvta_shared_to_generic(at)));
  }

  __device__ __forceinline__ float2 scales(int step) const {
    return PACKED ? read_floats(WEIGHT_BYTES, step) : float2{1, 1};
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
      if (!own.float_zeros) return;
      float2 both = read_floats(ZEROS_OFFSET, step);
      for (int i = 0; i < 4; i++) {
        float zero = i % 2 ? both.y : both.x;
        pairs[i] = {pairs[i].x - zero, pairs[i].y - zero};
      }
    }
  }
};

#endif  // OPS_LINEAR_SLABS_CUH
