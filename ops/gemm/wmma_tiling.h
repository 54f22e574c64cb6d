// Which tile the portable GEMM takes, and how it splits K. Nothing here needs a GPU.
#ifndef OPS_GEMM_WMMA_TILING_H
#define OPS_GEMM_WMMA_TILING_H

#include "ops/gemm/costs.h"
#include "ops/gemm/product.h"

OP_BEGIN_C

#define WMMA_MAX_SPLITS 8  // the blocks of a portable cluster

// One of the tiles that a caller has compiled, as it would serve a product.
typedef struct wmma_tiling {
  int rows, columns, k_bytes;
  int k_tiles;
  size_t shared_bytes;
  bool can_split;
  int splits;  // of K, over the blocks of a cluster
} wmma_tiling;

// The most splits that are worth considering: 0 if the card cannot hold the tile.
int wmma_most_splits(const wmma_tiling *tiling, const gemm_problem *problem,
                     const op_target *target);
double wmma_tiling_cycles(const wmma_tiling *tiling, const gemm_problem *problem, op_math math,
                          const op_target *target, const gemm_costs *costs);
// Gives the index of the tiling that should be quickest, the first among equals, and sets its
// splits.
int wmma_tiling_choose(wmma_tiling *tilings, int count, const gemm_problem *problem, op_math math,
                       const op_target *target);

OP_END_C

#endif  // OPS_GEMM_WMMA_TILING_H
