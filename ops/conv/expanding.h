// "pipit.ExpandingConv": a 1x1 convolution and the 2-D depthwise one that reads its result, which
// is usually the largest tensor of a mobile network, and here never reaches memory.
// Attributes: the depthwise convolution's strides and pads, and for the two stages in order,
// `activations` (each an op_activation) and `coefficients` (alpha and beta of each, and then the
// limits of each).
#ifndef OPS_CONV_EXPANDING_H
#define OPS_CONV_EXPANDING_H

#include "ops/conv/conv.h"

OP_BEGIN_C

// Either bias may be absent.
enum {
  EXPANDING_X,
  EXPANDING_WEIGHTS,
  EXPANDING_BIAS,
  EXPANDING_FILTERS,
  EXPANDING_FILTER_BIAS,
  EXPANDING_INPUTS
};

typedef struct expanding_params {
  conv_params depthwise;
  op_epilogue expansion;
} expanding_params;

pipit_status expanding_infer(op_attrs attrs, op_call *call);
// Whether the GPU's kernel takes these sizes. `channels` is the number after the expansion.
bool expanding_is_fast(const pipit_tensor *x, int64_t channels, const op_window *window);

extern const op_kernel expanding_mma;
extern const op_kernel *const expanding_kernels[];

OP_END_C

#endif  // OPS_CONV_EXPANDING_H
