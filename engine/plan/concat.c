// Concat. Where it can, an input is made in its part of the result, and costs no copy.
#include "engine/plan/emit.h"

// Has the product that makes `value` leave room between its rows, as `part` does.
static bool spread_rows(scheduler *s, const trace_value *value, const stored *part) {
  const stored *home = s->homes[value->id];
  if (value->readers > 1 || !(value->producer->op->flags & OP_PRODUCT)) return false;
  plan_step *step = &s->plan->run.items[plan_buffer_of(s, home)->first];
  pipit_tensor *result = &step->call.outputs[0], gapless = *result;
  op_layout_like(&gapless, &part->tensor);
  bool takes_any_rows = step->kernel->backend == OP_CUDA || step->kernel->backend == OP_CPU;
  if (!takes_any_rows || !op_same_strides(&gapless, result)) return false;
  // The rows must be evenly spaced, which they are if the parts differ in the innermost axis.
  int64_t length = 0, pitch = INT64_MAX;
  for (int axis = 0; axis < result->rank; axis++) {
    if (result->shape[axis] == 1) continue;
    if (result->strides[axis] == 1) length = result->shape[axis];
    if (result->strides[axis] > 1) pitch = OP_MIN(pitch, part->tensor.strides[axis]);
  }
  int64_t size = (int64_t)pipit_type_size(result->type);
  if (pitch == INT64_MAX || length == 0 || pitch == length) return false;
  if (pitch * size % OP_ALIGNMENT || part->place.offset % OP_ALIGNMENT) return false;
  if (op_tensor_bytes(&part->tensor) > INT32_MAX) return false;
  *result = part->tensor;
  return true;
}

static bool move_into(scheduler *s, const trace_value *value, const stored *part) {
  const stored *home = s->homes[value->id];
  plan_buffer *buffer = plan_buffer_of(s, home);
  size_t bytes = (size_t)pipit_tensor_count(&home->tensor) * pipit_type_size(part->tensor.type);
  bool movable = buffer->storage == PLAN_ARENA && buffer->first >= 0 && buffer->bytes == bytes &&
                 buffer->inside.buffer == PLAN_NO_BUFFER &&
                 home->tensor.type == part->tensor.type && home->place.offset == 0 &&
                 op_tensor_bytes(&home->tensor) == bytes;
  if (!movable) return false;
  bool fits =
      op_same_strides(&home->tensor, &part->tensor) && part->place.offset % PLAN_ALIGNMENT == 0;
  if (!fits && !spread_rows(s, value, part)) return false;
  buffer->inside = part->place;
  return true;
}

void plan_schedule_concat(scheduler *s, const trace_node *node, op_call *call) {
  const pipit_tensor *largest = &call->inputs[0];
  for (int i = 1; i < call->input_count; i++) {
    if (pipit_tensor_count(&call->inputs[i]) > pipit_tensor_count(largest)) {
      largest = &call->inputs[i];
    }
  }
  if (!node->outputs[0]->is_output) op_layout_like(&call->outputs[0], largest);
  stored *whole =
      plan_new_buffer(s, &call->outputs[0], plan_is_setup(node) ? PLAN_DERIVED : PLAN_ARENA);
  if (!whole) return;
  if (!plan_is_setup(node))
    plan_keep(plan_buffer_of(s, whole), s->plan->run.count, s->plan->run.count);
  int axis = *(const int *)node->params;
  stored part = *whole;
  for (int i = 0; i < call->input_count; i++) {
    part.tensor.shape[axis] = call->inputs[i].shape[axis];
    const trace_value *input = node->inputs[i];
    if (!move_into(s, input, &part)) plan_append_copy(s, &part, s->homes[input->id], NULL);
    part.place.offset += (size_t)(part.tensor.shape[axis] * part.tensor.strides[axis]) *
                         pipit_type_size(part.tensor.type);
  }
  s->homes[node->outputs[0]->id] = whole;
}

static void resolve(const plan *p, plan_place *place) {
  if (place->buffer == PLAN_NO_BUFFER) return;
  plan_place inside = p->buffers[place->buffer].inside;
  if (inside.buffer != PLAN_NO_BUFFER)
    *place = (plan_place){inside.buffer, inside.offset + place->offset};
}

void plan_merge_buffers(plan *p) {
  // A buffer is older than the one that holds it, which is therefore resolved first.
  for (plan_buffer *buffer = p->buffers + p->buffer_count; buffer > p->buffers;) {
    if ((--buffer)->inside.buffer == PLAN_NO_BUFFER) continue;
    resolve(p, &buffer->inside);
    plan_keep(&p->buffers[buffer->inside.buffer], buffer->first, buffer->last);
    buffer->bytes = 0;
  }
  for (plan_step *step = p->run.items; step < p->run.items + p->run.count; step++) {
    for (int i = 0; i < step->operand_count; i++) resolve(p, &step->places[i]);
  }
  for (int i = 0; i < p->output_count; i++) resolve(p, &p->outputs[i].place);
}
