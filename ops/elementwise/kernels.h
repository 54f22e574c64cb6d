// What the elementwise kernels share.
#ifndef OPS_ELEMENTWISE_KERNELS_H
#define OPS_ELEMENTWISE_KERNELS_H

#include "ops/core/walk.h"
#include "ops/elementwise/functions.h"

OP_BEGIN_C

// Operand 0 is the output. An unused input repeats the first element of x.
typedef struct elementwise_job {
  elementwise_function function;
  elementwise_params params;
  bool exact;  // computed in integers
  int input_count;
  op_walk walk;
  void *data[OP_WALK_OPERANDS];
  pipit_type types[OP_WALK_OPERANDS];
} elementwise_job;

elementwise_job elementwise_job_make(const op_call *call);
// Whether the call is computed in float: it has float16 or float32 operands, and otherwise bools.
bool elementwise_is_float(const op_call *call, const op_target *target);
// Gives the output the layout of the largest input.
void elementwise_arrange(op_call *call, const op_target *target);

// The output of a pipit.Chain and one input. Every such walk takes the output in the same order.
op_walk chain_walk(const op_call *call, int input);

extern const op_kernel elementwise_vectors_kernel, elementwise_general_kernel,
    elementwise_reference_kernel;

OP_END_C

// One result, for any types.
OP_INLINE void elementwise_element(const elementwise_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->walk, index, at);
  if (job->exact) {
    int64_t v[OP_WALK_OPERANDS];
    for (int k = 1; k < OP_WALK_OPERANDS; k++)
      v[k] = op_load_int(job->data[k], job->types[k], at[k]);
    op_store_int(
        job->data[0], job->types[0], at[0],
        elementwise_integer(job->function, job->types[1] == PIPIT_UINT64, v[1], v[2], v[3]));
  } else {
    double v[OP_WALK_OPERANDS];
    for (int k = 1; k < OP_WALK_OPERANDS; k++)
      v[k] = op_load_double(job->data[k], job->types[k], at[k]);
    op_store_double(job->data[0], job->types[0], at[0],
                    elementwise_double(job->function, job->params, v[1], v[2], v[3]));
  }
}

#endif  // OPS_ELEMENTWISE_KERNELS_H
