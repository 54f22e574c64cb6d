// Products on Hopper's tensor cores, fed by TMA: what MatMul and Conv hand to the kernels.
#ifndef OPS_GEMM_HOPPER_H
#define OPS_GEMM_HOPPER_H

#include <cuda.h>

#include "ops/core/divisor.h"
#include "ops/core/window.h"
#include "ops/gemm/hopper_tiling.h"
#include "ops/gemm/norm_matmul.h"
#include "ops/gemm/strips.h"

OP_BEGIN_C

// Index 0 is the width and 1 the height, as TMA has them.
typedef struct hopper_windows {
  op_divisor output[2], kernel_width;
  int stride[2], dilation[2], pad[2];
} hopper_windows;

// The same along a volume's depth.
typedef struct hopper_planes {
  op_divisor output, kernel_height;
  int stride, dilation, pad;
} hopper_planes;

// The kernels' one argument.
typedef struct hopper_job {
  hopper_work work;
  hopper_tiling tiling;
  op_result result;  // its bias is float32 and gapless
  int64_t output_batch_stride, residual_batch_stride;
  bool constant_b, batched_a, batched_b;
  bool backwards;  // a large tiling starts from its last tile
  bool vectors;    // the epilogue can take 8 columns at a time
  gemm_strips strips;
  op_divisor splits, split_rows;
  op_divisor tap_k_tiles;  // a K tile takes some channels of one tap
  hopper_windows windows;
  CUtensorMap a, b, output, residual;
  // These are rarely read, so they come last.
  hopper_planes planes;
  bool aligned_rows;  // as `vectors`, but for the end of each row
  gemm_norm norm;
} hopper_job;

// A convolution's input as NCDHW, and its window, for a problem whose `a` is not a plain matrix.
typedef struct hopper_image {
  const pipit_tensor *x;
  const op_window *window;
  int64_t tap_stride;  // in `b`
} hopper_image;

// What every Hopper product needs, and how it wants the bias.
bool hopper_supports(const op_call *call, const op_target *target);
void hopper_arrange_bias(op_call *call);
// Whether TMA can walk a window, or the problem's `a` and `b` as matrices.
bool hopper_can_slide(const op_window *window);
bool hopper_can_map(const gemm_problem *problem);

// For an op_kernel. `image` and `norm` may be NULL.
PIPIT_MUST_USE pipit_status hopper_bind(op_call *call, const op_context *context,
                                        const gemm_problem *problem, const hopper_image *image,
                                        const gemm_norm *norm);
PIPIT_MUST_USE pipit_status hopper_run(const op_call *call, const op_context *context);

PIPIT_MUST_USE pipit_status hopper_launch_small(const hopper_job *job, const op_context *context);
PIPIT_MUST_USE pipit_status hopper_launch_large(const hopper_job *job, const op_context *context);

OP_END_C

#endif  // OPS_GEMM_HOPPER_H
