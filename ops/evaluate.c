#include "ops/evaluate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/walk.h"
#include "ops/table.h"

int op_input_slots(const op_def *op, int input_count) {
  int most = op->signature.max_inputs;
  return most == OP_VARIADIC ? input_count : OP_MAX(most, input_count);
}

int op_output_slots(const op_def *op, int output_count) {
  return op->signature.max_outputs == OP_VARIADIC ? output_count : op->signature.max_outputs;
}

unsigned op_arrange(const op_kernel *kernel, op_call *call, const op_target *target,
                    unsigned misaligned) {
  unsigned moved = misaligned & kernel->aligned_inputs;
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor given = call->inputs[i];
    if (!op_present(&given)) continue;
    if (OP_HAS_BIT(moved, i)) op_layout_like(&call->inputs[i], &given);
    if (!kernel->arrange) op_layout_dense(&call->inputs[i]);
  }
  if (kernel->arrange) kernel->arrange(call, target);
  return moved;
}

void op_unbind(const op_kernel *kernel, op_call *call) {
  if (call->state && kernel->unbind) kernel->unbind(call->state);
  free(call->state);
  call->state = NULL;
}

bool op_needs_copy(const pipit_tensor *given, const pipit_tensor *arranged) {
  return op_present(given) && (arranged->type != given->type || !op_same_strides(given, arranged));
}

// A product's rows run along axis 1 or along the last. Strides tell which only if both have a size.
static bool has_even_rows(const pipit_tensor *part, size_t offset) {
  int last = part->rank - 1, row_axis = part->strides[1] == 1 ? 1 : last;
  if (last < 1 || part->shape[1] == 1 || part->shape[last] == 1) return false;
  op_walk rows = op_walk_make(part, 1, OP_ALL_AXES & ~(1u << row_axis));
  size_t pitch = (size_t)rows.strides[0][0] * pipit_type_size(part->type);
  return part->strides[row_axis] == 1 && rows.rank == 1 && (offset | pitch) % OP_ALIGNMENT == 0;
}

bool op_can_write_part(const op_kernel *kernel, const op_call *call, const pipit_tensor *part,
                       size_t offset) {
  const pipit_tensor *own = &call->outputs[0];
  unsigned flags = call->op->flags;
  if (kernel->backend != OP_CUDA && kernel->backend != OP_CPU) return false;
  if (op_tensor_bytes(part) > INT32_MAX) return false;
  if (kernel->backend == OP_CUDA && (flags & OP_STRIDED_RESULT)) return true;
  pipit_tensor gapless = *part;
  op_layout_like(&gapless, part);
  if (op_needs_copy(own, &gapless)) return false;
  if (flags & OP_PRODUCT) return has_even_rows(part, offset);
  op_walk walk = op_walk_make(part, 1, OP_ALL_AXES);
  return (flags & OP_STRIDED_RESULT) && walk.strides[0][walk.rank - 1] == 1;
}

size_t op_tensor_lead(const pipit_tensor *tensor) {
  int64_t lead = 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->shape[axis] == 0) return 0;
    lead -= (tensor->shape[axis] - 1) * OP_MIN(tensor->strides[axis], 0);
  }
  return (size_t)lead * pipit_type_size(tensor->type);
}

pipit_status op_fault_take(op_fault *fault) {
  if (!fault->step) return PIPIT_OK;
  fault->step = NULL;
  return OP_FAIL(PIPIT_INVALID,
                 "the index %" PRId64 " is out of range for an axis of size %" PRId64, fault->index,
                 fault->size);
}

static const op_kernel *reference_of(const op_def *op) {
  const op_kernel *const *kernel = op->kernels;
  while (kernel[1]) kernel++;
  return *kernel;
}

static pipit_status run_reference(const op_call *call) {
  op_fault fault = {0};
  OP_TRY(reference_of(call->op)->run(call, &(op_context){.fault = &fault, .step = call}));
  return op_fault_take(&fault);
}

static pipit_status copy(pipit_tensor destination, pipit_tensor source) {
  if (pipit_tensor_count(&source) == 0) return PIPIT_OK;
  max_align_t params[4] = {0};
  return run_reference(&(op_call){op_find("pipit.Copy"), &source, &destination, 1, 1, params});
}

static pipit_status evaluate_view(const op_call *call) {
  pipit_tensor view = call->outputs[0];
  op_call viewing = *call;
  viewing.outputs = &view;
  int64_t offset = 0;
  (void)call->op->view(&viewing, &offset);  // true, as the input is dense
  view.data = (char *)call->inputs[0].data + offset * (int64_t)pipit_type_size(view.type);
  return copy(call->outputs[0], view);
}

static pipit_status evaluate_concat(const op_call *call) {
  int axis = *(const int *)call->params;
  pipit_tensor part = call->outputs[0];
  for (int i = 0; i < call->input_count; i++) {
    part.shape[axis] = call->inputs[i].shape[axis];
    OP_TRY(copy(part, call->inputs[i]));
    part.data = (char *)part.data +
                (size_t)(part.shape[axis] * part.strides[axis]) * pipit_type_size(part.type);
  }
  return PIPIT_OK;
}

// `operands` holds the inputs, then the outputs. `blocks` gets what is allocated for each, and
// then the workspace.
static pipit_status evaluate_arranged(const op_call *given, pipit_tensor *operands, int input_slots,
                                      int count, void **blocks) {
  op_call call = *given;
  call.inputs = operands;
  call.outputs = operands + input_slots;
  op_arrange(reference_of(call.op), &call, &(op_target){0}, 0);
  for (int i = 0; i < count; i++) {
    const pipit_tensor *own =
        i < input_slots ? &given->inputs[i] : &given->outputs[i - input_slots];
    if (!op_needs_copy(own, &operands[i])) continue;
    operands[i].data = blocks[i] = malloc(op_tensor_bytes(&operands[i]) + 1);
    if (!blocks[i]) return OP_NO_MEMORY();
    if (i < input_slots) OP_TRY(copy(operands[i], *own));
  }
  call.workspace = blocks[count] = malloc(call.workspace_size + 1);
  if (!call.workspace) return OP_NO_MEMORY();
  OP_TRY(run_reference(&call));
  for (int i = input_slots; i < count; i++) {
    if (blocks[i]) OP_TRY(copy(given->outputs[i - input_slots], operands[i]));
  }
  return PIPIT_OK;
}

pipit_status op_evaluate(const op_call *call) {
  if (call->op->view) return evaluate_view(call);
  if (op_is_concat(call->op)) return evaluate_concat(call);
  int input_slots = op_input_slots(call->op, call->input_count);
  int count = input_slots + op_output_slots(call->op, call->output_count);
  pipit_tensor *operands = calloc((size_t)count, sizeof *operands);
  void **blocks = calloc((size_t)count + 1, sizeof *blocks);
  pipit_status status = operands && blocks ? PIPIT_OK : OP_NO_MEMORY();
  if (status == PIPIT_OK) {
    memcpy(operands, call->inputs, (size_t)input_slots * sizeof *operands);
    memcpy(operands + input_slots, call->outputs, (size_t)(count - input_slots) * sizeof *operands);
    status = evaluate_arranged(call, operands, input_slots, count, blocks);
  }
  for (int i = 0; blocks && i <= count; i++) free(blocks[i]);
  free(blocks);
  free(operands);
  return status;
}
