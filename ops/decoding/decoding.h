// The operators that generate tokens. They alone write to their inputs.
#ifndef OPS_DECODING_DECODING_H
#define OPS_DECODING_DECODING_H

#include "ops/core/op.h"

OP_BEGIN_C

// A bit set of the inputs that a call changes in place. In a model, they must be a runner's state.
unsigned decoding_written_inputs(const op_call *call);

OP_END_C

#endif  // OPS_DECODING_DECODING_H
