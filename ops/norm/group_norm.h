// "pipit.GroupNorm" normalises each group of channels over all its pixels, where they lie: RowNorm
// would need a convolution's result transposed and back. Its attributes are `groups` and `epsilon`.
//
// Its operands are a product's, and it ends in a product's epilogue. The weights are a scale, with
// one element for each channel.
#ifndef OPS_NORM_GROUP_NORM_H
#define OPS_NORM_GROUP_NORM_H

#include "ops/core/epilogue.h"
#include "ops/core/op.h"

OP_BEGIN_C

typedef struct group_norm_params {
  op_epilogue epilogue;
  int group_size;  // in channels
  float epsilon;
} group_norm_params;

// How many channels a GPU's thread takes at once.
static inline int group_norm_width(int64_t channels) { return channels % 8 == 0 ? 8 : 1; }
// How many a block takes: whole groups, and at most 32 threads' worth. 0 if there is no such
// number.
int group_norm_slab(const pipit_tensor *x, int64_t group_size);

PIPIT_MUST_USE pipit_status group_norm_infer(op_attrs attrs, op_call *call);
extern const op_kernel *const group_norm_kernels[];
extern const op_kernel group_norm_cuda;

OP_END_C

#endif  // OPS_NORM_GROUP_NORM_H
