// The CPU's one matrix product. Its rows are the pixels of a sliding window, read where they lie:
// a MatMul is a window of one tap. Its weights are packed in panels of GEMM_PANEL columns.
#ifndef OPS_GEMM_GEMM_CPU_H
#define OPS_GEMM_GEMM_CPU_H

#include "ops/core/window.h"
#include "ops/cpu/simd.h"
#include "ops/gemm/product.h"

// A tile's accumulators fill the registers, but for one row of the weights.
#if defined(SIMD_AVX512) || defined(__aarch64__)
#define GEMM_VECTORS 4
#else
#define GEMM_VECTORS 2
#endif
#define GEMM_PANEL (GEMM_VECTORS * SIMD_LANES)
#define GEMM_MOST_ROWS 8
#define GEMM_TILE_ROWS(vectors) ((vectors) == GEMM_VECTORS ? 6 : GEMM_MOST_ROWS)

#define GEMM_PIXEL_AXES (1 + OP_WINDOW_AXES)  // the image, then the window's

// Channels are neighbours in every operand. A panel has `tap_k` rows for each tap of each batch.
typedef struct gemm_cpu_job {
  op_window window;
  bool transposed;
  bool depthwise;  // each column reads its own channel, and `tap_k` is 1
  int64_t images, tap_k, columns;
  const float *x, *panels, *bias, *residual;
  float *y;
  int64_t x_strides[GEMM_PIXEL_AXES], y_strides[GEMM_PIXEL_AXES], residual_strides[GEMM_PIXEL_AXES];
  op_walk batch;  // as gemm_problem's, but GEMM_B counts a panel's rows
  int64_t bias_batch_stride, panel_rows;
  op_epilogue epilogue;
} gemm_cpu_job;

#define gemm_cpu_run SIMD_NAME(gemm_cpu_run)
void gemm_cpu_run(const gemm_cpu_job *job, op_threads *threads);

// Cuts the last axis of `source` into panels, each dense, and pads the last to whole vectors.
#define gemm_cpu_pack SIMD_NAME(gemm_cpu_pack)
void gemm_cpu_pack(op_threads *threads, const pipit_tensor *source, float *panels);
// The same as what an op_kernel's `packing` returns, for this view of input 1.
#define gemm_cpu_packing SIMD_NAME(gemm_cpu_packing)
op_packing gemm_cpu_packing(const pipit_tensor *source);

// Asks for float32, and for rows whose elements are neighbours in all but the weights.
#define gemm_cpu_arrange_matmul SIMD_NAME(gemm_cpu_arrange_matmul)
void gemm_cpu_arrange_matmul(op_call *call, const op_target *target);

// ---- Tiles

enum { GEMM_TO_Y, GEMM_TO_RESIDUAL };

// A pixel's offsets. That in x is of its first tap that is not padding.
typedef struct gemm_row {
  int64_t x, to[2];
} gemm_row;

// Neighbouring floats of x, from a row's first tap, and the rows of the panel that they meet.
typedef struct gemm_run {
  int64_t x;
  int first, length;
} gemm_run;

// y = clip(bias + the products of the runs + addend), for at most a panel's columns.
typedef struct gemm_tile {
  const float *x, *panel, *bias, *addend;
  float *y;
  int addend_lies;  // GEMM_TO_Y or GEMM_TO_RESIDUAL
  int columns, run_count;
  const gemm_run *runs;
  op_epilogue epilogue;
  uintptr_t ahead, ahead_step;  // weights to prefetch, a step for each product
} gemm_tile;

// Computes `count` rows, a tile at a time.
#define gemm_cpu_tiles SIMD_NAME(gemm_cpu_tiles)
void gemm_cpu_tiles(gemm_tile *tile, const gemm_row *rows, int count, bool depthwise);

#endif  // OPS_GEMM_GEMM_CPU_H
