// "pipit.Attention": softmax(scale * q k^T + mask) v, without storing the scores.
//
// q is [..., queries, width]; k and v are [..., keys, width], with the same leading sizes. The mask
// is optional, and is [..., queries, keys]. The attributes are those of attention_params.
//
// Most masks' rows are steps: zeros, and then one fill to the end. "pipit.MaskSteps" gives each
// row's count of zeros, or ATTENTION_NO_STEP, as [..., queries, 1]. With those as its fifth input,
// attention need not read the mask; the result is the same.
#ifndef OPS_ATTENTION_ATTENTION_H
#define OPS_ATTENTION_ATTENTION_H

#include "ops/core/divisor.h"
#include "ops/core/op.h"

OP_BEGIN_C

#define ATTENTION_MAX_WIDTH 128
#define ATTENTION_WIDTH_MULTIPLE 8
#define ATTENTION_LEADING_AXES 3
#define ATTENTION_WARP_ROWS 16
#define ATTENTION_NO_STEP (-1)
#define ATTENTION_FACTORS ((1u << ATTENTION_MASK) - 1)  // as a set of inputs

enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_MASK, ATTENTION_STEPS, ATTENTION_INPUTS };
enum { ATTENTION_Y = ATTENTION_INPUTS, ATTENTION_OPERANDS };

typedef struct attention_params {
  float scale;
  int causal;  // stands for a mask that has `causal_fill` at the keys after a query's own place
  float causal_fill;  // -infinity by default
  int zero_nan;       // where a row's softmax is NaN, as when all its keys are masked, it is zeros
  int mask_fills;     // where the mask is not 0, it takes the score's place, even that of a NaN
} attention_params;

typedef struct attention_operand {
  void *data;
  pipit_type type;
  int64_t leading[ATTENTION_LEADING_AXES], row, column;  // strides
} attention_operand;

typedef struct attention_job {
  attention_params params;
  int heads, leading[ATTENTION_LEADING_AXES];   // `heads` is the product of the leading sizes
  op_divisor divisors[ATTENTION_LEADING_AXES];  // by each of those
  int queries, keys, width;
  bool mask_has_pairs;  // each row starts on a multiple of two floats
  attention_operand operands[ATTENTION_OPERANDS];
} attention_job;

// Whether the operator takes q and k of these shapes.
bool attention_fits(const pipit_tensor *q, const pipit_tensor *k);
// Puts the heads side by side, as the projection that follows wants them.
void attention_arrange_result(op_call *call);
// The highest fill that leaves a key no weight beside any other, if all of them are finite halves.
float attention_hiding_fill(const attention_params *params);
static inline bool attention_is_plain(const attention_job *job) {
  return !job->operands[ATTENTION_MASK].type && !job->params.causal && job->params.scale > 0;
}
// The `arrange` of the kernels on tensor cores.
void attention_arrange_chunks(op_call *call, const op_target *target);
// How many tiles of `rows` queries all the heads have.
static inline int64_t attention_query_tiles(const attention_job *job, int rows) {
  return (int64_t)job->heads * OP_CEIL_DIV(job->queries, rows);
}
attention_job attention_job_make(const op_call *call);
int64_t attention_offset(const attention_job *job, int operand, int head, int row);

extern const op_kernel attention_hopper, attention_mma, mask_steps_cuda;

OP_END_C

#endif  // OPS_ATTENTION_ATTENTION_H
