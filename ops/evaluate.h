// Running one operator on the host, with no plan.
#ifndef OPS_EVALUATE_H
#define OPS_EVALUATE_H

#include "ops/core/op.h"

// The lengths of a call's arrays, as op_call describes them.
int op_input_slots(const op_def *op, int input_count);
int op_output_slots(const op_def *op, int output_count);

// Concat has neither kernels nor a view: its inputs are copied into parts of its output.
static inline bool op_is_concat(const op_def *op) { return !op->view && !op->kernels; }

// Lets `kernel` ask for its layouts and workspace. `misaligned` is a bit set of the inputs that do
// not start on OP_ALIGNMENT. Returns those of them that must therefore be copied.
unsigned op_arrange(const op_kernel *kernel, op_call *call, const op_target *target,
                    unsigned misaligned);
// Frees what `bind` made, also after it has failed.
void op_unbind(const op_kernel *kernel, op_call *call);
// Whether an operand that lies as `given` must be copied to be as `arrange` left it.
bool op_needs_copy(const pipit_tensor *given, const pipit_tensor *arranged);
// Whether a kernel that has arranged `call` can write output 0 as `part`, `offset` bytes into a
// buffer. The flags OP_PRODUCT and OP_STRIDED_RESULT say which can.
bool op_can_write_part(const op_kernel *kernel, const op_call *call, const pipit_tensor *part,
                       size_t offset);
// Bytes from a tensor's lowest element up to its first: zero unless a stride is negative.
size_t op_tensor_lead(const pipit_tensor *tensor);

// Runs the reference on dense host operands. The shape rule has filled the params.
PIPIT_MUST_USE pipit_status op_evaluate(const op_call *call);
// An error if a kernel reported a fault, which is then cleared.
PIPIT_MUST_USE pipit_status op_fault_take(op_fault *fault);

#endif  // OPS_EVALUATE_H
