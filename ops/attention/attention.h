// "pipit.Attention": softmax(scale * q k^T + mask) v, without storing the scores.
//
// q is [..., queries, width]; k and v are [..., keys, width], with the same leading sizes. The mask
// is optional, and is [..., queries, keys]. The attributes are those of attention_params.
// A GPU rounds q, k, v and the softmax to fp16, so it gets the operator only at that precision.
#ifndef OPS_ATTENTION_ATTENTION_H
#define OPS_ATTENTION_ATTENTION_H

#include "ops/core/op.h"

OP_BEGIN_C

#define ATTENTION_MAX_WIDTH 128
#define ATTENTION_WIDTH_MULTIPLE 8
#define ATTENTION_LEADING_AXES 3

enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_MASK, ATTENTION_Y, ATTENTION_OPERANDS };

typedef struct attention_params {
  float scale;
  int causal;      // a query sees the keys up to its own place, both counted from the start; the
                   // values of later keys may be read or not, so they must be finite
  int zero_nan;    // where a row's softmax is NaN, as when all its keys are masked, it is zeros
  int mask_fills;  // where the mask is not 0, it takes the score's place, even that of a NaN
} attention_params;

typedef struct attention_operand {
  void *data;
  pipit_type type;
  int64_t leading[ATTENTION_LEADING_AXES], row, column;  // strides
} attention_operand;

typedef struct attention_job {
  attention_params params;
  int heads, leading[ATTENTION_LEADING_AXES];  // `heads` is the product of the leading sizes
  int queries, keys, width;
  attention_operand operands[ATTENTION_OPERANDS];
} attention_job;

// Whether the operator takes q and k of these shapes.
bool attention_fits(const pipit_tensor *q, const pipit_tensor *k);
// Puts the heads side by side, as the projection that follows wants them.
void attention_arrange_result(op_call *call);
attention_job attention_job_make(const op_call *call);
int64_t attention_offset(const attention_job *job, int operand, int head, int row, int column);

extern const op_kernel attention_mma;

OP_END_C

#endif  // OPS_ATTENTION_ATTENTION_H
