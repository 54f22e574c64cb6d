// How the Hopper kernels divide a product among blocks. Nothing here needs a GPU.
#ifndef OPS_GEMM_HOPPER_TILING_H
#define OPS_GEMM_HOPPER_TILING_H

#include "ops/gemm/costs.h"
#include "ops/gemm/product.h"

OP_BEGIN_C

// X(math, consumers, warpgroups, m_blocks, columns). A consumer is `warpgroups` warpgroups that
// multiply a tile together, each of them `m_blocks` blocks of 64 rows. The two consumers of a small
// tile take its K tiles in turn, and those of a large one take whole tiles in turn (ping-pong).
// clang-format off
#define HOPPER_SMALL_HALF_SHAPES(X)                                   \
  X(FP16, 1, 1, 1, 16) X(FP16, 1, 1, 1, 32) X(FP16, 1, 1, 1, 48)      \
  X(FP16, 1, 1, 1, 64) X(FP16, 1, 1, 1, 96) X(FP16, 1, 1, 1, 128)     \
  X(FP16, 2, 1, 1, 16) X(FP16, 2, 1, 1, 32) X(FP16, 2, 1, 1, 48)
#define HOPPER_SMALL_FLOAT_SHAPES(X)                                  \
  X(TF32, 1, 1, 1, 32) X(TF32, 1, 1, 1, 64) X(TF32, 1, 2, 1, 64)      \
  X(FULL, 1, 1, 1, 16) X(FULL, 1, 1, 1, 32) X(FULL, 1, 1, 1, 64) X(FULL, 1, 2, 1, 64)
#define HOPPER_LARGE_SHAPES(X)                                        \
  X(FP16, 1, 2, 1, 64) X(FP16, 1, 2, 1, 128) X(FP16, 1, 2, 1, 192)    \
  X(FP16, 1, 2, 1, 256) X(FP16, 1, 3, 1, 128) X(FP16, 1, 3, 1, 192)   \
  X(FP16, 2, 1, 1, 128) X(FP16, 2, 1, 2, 128) X(FP16, 2, 1, 3, 64)    \
  X(FP16, 2, 1, 2, 192)
// clang-format on

// Whether a multiprocessor has the registers for two blocks with a small tile.
#define HOPPER_TWO_FIT(math, warpgroups, columns) \
  ((warpgroups) == 1 && ((math) != OP_MATH_FULL || (columns) <= 32))

// Whether a warp's accumulators crowd out the rest. Its blocks of rows then take turns with its
// store stages, and it has no registers for an activation other than Clip.
#define HOPPER_CROWDED(m_blocks, columns) ((m_blocks) * (columns) > 256)
#define HOPPER_STORE_STAGES(m_blocks, columns) \
  ((columns) / 64 * (HOPPER_CROWDED(m_blocks, columns) ? 1 : (m_blocks)))

typedef struct hopper_shape {
  bool large;
  op_math math;
  int consumers, warpgroups, m_blocks, columns;
} hopper_shape;

extern const hopper_shape hopper_shapes[];  // the small ones first
extern const int hopper_shape_count;

enum {
  HOPPER_ROW_BYTES = 128,  // of each row of `a` and `b`, in one K tile
  HOPPER_MAX_STAGES = 32,
  HOPPER_MAX_SPLITS = 8,
  HOPPER_STAGGER_K_TILES = 2,
  HOPPER_BARRIER_BYTES = 1024,
  HOPPER_STORE_STAGE_BYTES = 16 * HOPPER_ROW_BYTES,  // 16 x 64 results on a warp's way to TMA
  HOPPER_PARTIAL_PADDING = 8,  // floats after each row of a small tile's partial results
};

typedef struct hopper_work {
  int m, n, k_tiles, batches;
  op_math math;
  bool windows, volume;  // `a` is a convolution's input, and has a depth
  bool storable;         // TMA can move the output and the residual, as large tiles need
  bool residual;
  bool activates;  // by more than a Clip, or has limits
} hopper_work;

typedef struct hopper_tiling {
  int shape;    // in hopper_shapes
  int rows;     // a multiple of 8. A small tile may leave some of its shape's rows unused.
  int splits;   // of K, over the blocks of a cluster
  bool paired;  // two blocks, one above the other, each multicast half of `b` to both
  // The rest follows from those.
  int down, across;  // tiles, or pairs of them
  int blocks;
  // Shared memory holds the barriers, the stages, and then the epilogue's part.
  int stages, stage_bytes, epilogue_offset, shared_bytes;
  int prologue_k_tiles;  // whose weights are requested before any of `a`
  int split_rows;        // that each block of a cluster adds up and stores
  // A large tile's warpgroups take their last K tiles one after another, so that one stores while
  // the next multiplies.
  bool staggered;
} hopper_tiling;

// Fills in what follows from the choices. False if they do not suit the work or `shared_limit`.
bool hopper_tiling_complete(hopper_tiling *tiling, const hopper_work *work, const op_target *target,
                            int shared_limit);
// Shows `visit` each complete tiling that is worth considering.
void hopper_tilings_visit(const hopper_work *work, const op_target *target,
                          void (*visit)(void *context, const hopper_tiling *tiling), void *context);
double hopper_tiling_ns(const hopper_tiling *tiling, const hopper_work *work,
                        const op_target *target, const gemm_costs *costs);
// The tiling that is expected to be quickest.
hopper_tiling hopper_tiling_choose(const hopper_work *work, const op_target *target);

OP_END_C

#endif  // OPS_GEMM_HOPPER_TILING_H
