#include "ops/gemm/wmma_tiling.h"

static int64_t tile_count(const wmma_tiling *tiling, const gemm_problem *problem) {
  return OP_CEIL_DIV(problem->m, tiling->rows) * OP_CEIL_DIV(problem->n, tiling->columns) *
         problem->batch.count;
}

int wmma_most_splits(const wmma_tiling *tiling, const gemm_problem *problem,
                     const op_target *target) {
  if (tiling->shared_bytes > target->shared_memory) return 0;
  if (!tiling->can_split) return 1;
  int64_t idle = OP_MAX(2 * target->multiprocessors / tile_count(tiling, problem), 1);
  return (int)OP_MIN(OP_MIN(target->largest_cluster, tiling->k_tiles), idle);
}

// The busiest multiprocessor sets the time, and one block's worth of it overlaps with nothing.
double wmma_tiling_cycles(const wmma_tiling *tiling, const gemm_problem *problem, op_math math,
                          const op_target *target, const gemm_costs *c) {
  double results = tiling->rows * tiling->columns;
  double factor = math == OP_MATH_FULL   ? c->wmma_fp32_factor
                  : math == OP_MATH_TF32 ? c->wmma_tf32_factor
                                         : 1;
  double k_tile =
      (tiling->rows + tiling->columns) * tiling->k_bytes / c->wmma_load_bytes_per_cycle +
      results * tiling->k_bytes / c->wmma_mma_bytes_per_cycle * factor;
  int k_tiles = OP_CEIL_DIV(tiling->k_tiles, tiling->splits);
  double block = c->wmma_block_cycles + k_tiles * k_tile +
                 results / 1000 * c->wmma_store_cycles_per_kresult +
                 (tiling->splits > 1 ? c->wmma_split_cycles : 0);
  int usable = gemm_usable_multiprocessors(target->multiprocessors, tiling->splits);
  int64_t waves = OP_CEIL_DIV(tile_count(tiling, problem) * tiling->splits, usable);
  return (double)(waves + 1) * block;
}

int wmma_tiling_choose(wmma_tiling *tilings, int count, const gemm_problem *problem, op_math math,
                       const op_target *target) {
  int best = 0;
  double least = INFINITY;
  for (int i = 0; i < count; i++) {
    wmma_tiling t = tilings[i];
    for (t.splits = 1; t.splits <= wmma_most_splits(&t, problem, target); t.splits++) {
      double cycles = wmma_tiling_cycles(&t, problem, math, target, &gemm_fitted_costs);
      if (cycles >= least) continue;
      least = cycles;
      tilings[best = i] = t;
    }
  }
  return best;
}
