// The operators that generate tokens. They alone write to their inputs.
#ifndef OPS_DECODING_DECODING_H
#define OPS_DECODING_DECODING_H

#include "ops/core/op.h"

// The length of an operator's tickets: int32 state in which a GPU kernel may count its finished
// blocks. They are zeros before and after each call, so calls that follow each other share them.
#define DECODING_TICKETS 1024

OP_BEGIN_C

// Checks tickets, which may be absent.
PIPIT_MUST_USE pipit_status decoding_check_tickets(const pipit_tensor *tickets);
// A bit set of the inputs that a call changes in place. In a model, they must be a runner's state.
unsigned decoding_written_inputs(const op_call *call);

OP_END_C

#endif  // OPS_DECODING_DECODING_H
