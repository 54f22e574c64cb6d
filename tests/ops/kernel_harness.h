// The machinery behind kernel_check.h. A case is tried in several variants on each kernel.
#ifndef TESTS_OPS_KERNEL_HARNESS_H
#define TESTS_OPS_KERNEL_HARNESS_H

#include "ops/cuda/vendor.h"
#include "tests/ops/kernel_check.h"

#define MAX_INPUTS 16
#define MAX_OUTPUTS 8
#define MAX_PARAMS 4096
#define REPORT_SIZE 2048

// Which float32 operands are stored as float16.
typedef enum kernel_storage {
  STORE_DECLARED,
  STORE_HALF,
  STORE_EVEN_HALF,  // inputs 0, 2, ...
  STORE_ODD_HALF,   // inputs 1, 3, ... and the outputs
} kernel_storage;

// How the inputs lie when they are offered to `arrange`.
typedef enum kernel_layout {
  LAY_DENSE,
  LAY_CHANNELS_LAST,
  LAY_TRANSPOSED,   // the last two axes
  LAY_ASSORTED,     // each input in another way
  LAY_MISALIGNED,   // dense, one element past an aligned address
  LAY_SLICED,       // with gaps between rows
  LAY_BACKWARDS,    // negative strides, with gaps between elements
  LAY_REPEATED,     // a zero stride; this alone changes the values
  LAY_IN_CONCAT,    // channels last or dense, and output 0 is a part of a wider tensor
  LAY_INTERLEAVED,  // dense, and output 0 is every third element of another
  LAY_PADDED,       // channels last, in rows padded to 8; the first input of LAY_ASSORTED
} kernel_layout;

typedef struct kernel_variant {
  kernel_storage storage;
  kernel_layout layout;
  bool constants;   // every input but the first
  int code_limit;   // 0 for the card's own code; 80 or 90 to do as an older card would
  bool small_card;  // the card's own code on two multiprocessors, so that tiles are large
  bool graph;       // captured, and replayed twice
} kernel_variant;

// A call with its own operands and params. Do not copy it by assignment.
typedef struct kernel_call {
  op_call call;
  pipit_tensor inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
  _Alignas(16) char params[MAX_PARAMS];
} kernel_call;

// Dense host tensors, owned. The inputs that a call changes follow its outputs, as it left them.
typedef struct kernel_values {
  pipit_tensor inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
  bool faulted;
} kernel_values;

// ---- kernel_trial.c

// Seeds the inputs and runs the shape rule. `call` gets dense operands in the variant's storage.
PIPIT_MUST_USE pipit_status kernel_prepare(const kernel_case *test, const op_def *op,
                                           const kernel_variant *variant, kernel_call *call,
                                           kernel_values *values);
// Does the planner's part: offers the layout to `arrange`. Each `data` becomes a byte offset.
PIPIT_MUST_USE pipit_status kernel_arrange(const op_kernel *kernel, kernel_layout layout,
                                           const op_target *target, kernel_call *call);
// Runs an arranged call on values->inputs among guard bytes, and fills result->outputs.
PIPIT_MUST_USE pipit_status kernel_run(const op_kernel *kernel, const kernel_call *call,
                                       const kernel_values *values, const op_context *context,
                                       bool graph, kernel_values *result);
void kernel_call_copy(kernel_call *to, const kernel_call *from);
void kernel_values_free(kernel_values *values);

// ---- kernel_compare.c

// Fails, naming the first element that is further off than rounding explains.
PIPIT_MUST_USE pipit_status kernel_compare(const op_kernel *kernel, const op_call *call,
                                           const kernel_values *expected, const kernel_values *got);

// ---- kernel_sweep.c

// What outlives a crash of the process that runs the kernels.
typedef struct kernel_progress {
  int trials, failures;
  bool device_lost;
  const op_kernel *running;
  char trial[REPORT_SIZE];       // describes what is running, or ran last
  char report[2 * REPORT_SIZE];  // the last failure
  const op_kernel *crashes[64];  // a kernel that is listed twice is not run again
  int crash_count;
} kernel_progress;

// Tries a case on each kernel for context->target's device, printing each kernel's first failure.
// `brief` keeps to the variants that matter most.
void kernel_sweep(const kernel_case *test, const op_def *op, const op_context *context, bool brief,
                  kernel_progress *progress);
// Whether a sweep on such a device would run the kernel. Needs no device.
bool kernel_reached(const kernel_case *test, const op_def *op, const op_kernel *kernel,
                    const op_target *target);

#endif  // TESTS_OPS_KERNEL_HARNESS_H
