#include "engine/plan/emit.h"

#include <limits.h>

#include "ops/evaluate.h"

static void *grow(scheduler *s, void *items, int count, size_t size) {
  items = region_grow(&s->plan->memory, items, count, size);
  return trace_check(s->trace, items ? PIPIT_OK : OP_NO_MEMORY()) ? items : NULL;
}

stored *plan_view(scheduler *s, const pipit_tensor *tensor, plan_place place) {
  stored *view = trace_alloc(s->trace, 1, sizeof *view);
  if (!view) return NULL;
  *view = (stored){*tensor, place, PLAN_NO_STEP};
  view->tensor.data = NULL;
  return view;
}

stored *plan_new_buffer(scheduler *s, const pipit_tensor *tensor, plan_storage storage) {
  plan *p = s->plan;
  plan_buffer *buffers = grow(s, p->buffers, p->buffer_count, sizeof *buffers);
  if (!buffers) return NULL;
  p->buffers = buffers;
  buffers[p->buffer_count] = (plan_buffer){storage, op_tensor_bytes(tensor), INT_MAX, -1};
  return plan_view(s, tensor, (plan_place){p->buffer_count++, op_tensor_lead(tensor)});
}

plan_buffer *plan_buffer_of(const scheduler *s, const stored *view) {
  return &s->plan->buffers[view->place.buffer];
}

void plan_keep(plan_buffer *buffer, int first, int last) {
  buffer->first = OP_MIN(buffer->first, first);
  buffer->last = OP_MAX(buffer->last, last);
}

stored *plan_home(scheduler *s, const trace_value *value) {
  stored **home = &s->homes[value->id];
  if (*home) return *home;
  pipit_tensor tensor = value->tensor;
  if (value->is_state) tensor.type = plan_state_type(tensor.type, s->options);
  *home = plan_new_buffer(s, &tensor, value->constant ? PLAN_GIVEN : PLAN_ARENA);
  if (!*home) return NULL;
  plan_buffer *buffer = plan_buffer_of(s, *home);
  buffer->data = value->tensor.data;
  if (value->is_state)
    *buffer = (plan_buffer){PLAN_ARENA, .is_state = true, .value = value->source};
  if (!value->constant) {
    // An input never shares memory with an output, which may be the next run's input.
    plan_keep(buffer, -1, INT_MAX);
  } else if (value->source >= 0 && op_present(&s->model->values[value->source].constant)) {
    buffer->digest.words[0] = (uint64_t)value->source + 1;
    buffer->in_model = buffer->data == s->model->values[value->source].constant.data;
    buffer->aligned = (uintptr_t)buffer->data % pipit_type_size(value->tensor.type) == 0;
  } else {
    plan_digest_add(&buffer->digest, buffer->data, buffer->bytes);
  }
  return *home;
}

bool plan_new_step(scheduler *s, const op_def *op, int input_slots, int output_count,
                   plan_step *step) {
  int count = input_slots + op_output_slots(op, output_count);
  pipit_tensor *operands = trace_alloc(s->trace, (size_t)count, sizeof *operands);
  plan_place *places = trace_alloc(s->trace, (size_t)count, sizeof *places);
  if (!operands || !places) return false;
  for (int i = 0; i < count; i++) places[i].buffer = PLAN_NO_BUFFER;
  *step = (plan_step){.call = {op, operands, operands + input_slots, input_slots, output_count},
                      .operand_count = count,
                      .places = places,
                      .workspace = {PLAN_NO_BUFFER},
                      .node = s->node_name};
  return true;
}

void plan_append_step(scheduler *s, const plan_step *step, bool setup) {
  plan *p = s->plan;
  plan_steps *steps = setup ? &p->setup : &p->run;
  plan_step *items = grow(s, steps->items, steps->count, sizeof *items);
  if (!items) return;
  for (int i = 0; i <= step->operand_count; i++) {
    int index = (i < step->operand_count ? step->places[i] : step->workspace).buffer;
    if (index == PLAN_NO_BUFFER) continue;
    plan_buffer *buffer = &p->buffers[index];
    if (!setup && buffer->storage != PLAN_ARENA) {
      buffer->is_weight = true;
    } else {
      plan_keep(buffer, steps->count, steps->count);
    }
  }
  if (setup) plan_digest_step(p, step);
  steps->items = items;
  items[steps->count] = *step;
  items[steps->count].after[0] = steps->count - 1;
  items[steps->count].after_count = steps->count > 0;
  steps->count++;
}

void plan_append_copy(scheduler *s, const stored *destination, const stored *source,
                      const char *tensor_name) {
  plan_step step;
  if (pipit_tensor_count(&source->tensor) == 0 || !plan_new_step(s, s->copy, 1, 1, &step)) return;
  op_call *call = &step.call;
  call->params = trace_alloc(s->trace, 1, s->copy->params_size);
  if (!call->params) return;
  call->inputs[0] = source->tensor;
  call->outputs[0] = destination->tensor;
  for (int axis = 0; axis < source->tensor.rank; axis++) {
    // A broadcast that stays one is copied once.
    if (call->outputs[0].strides[axis] != 0) continue;
    call->inputs[0].shape[axis] = call->outputs[0].shape[axis] = 1;
  }
  step.places[0] = source->place;
  step.places[1] = destination->place;
  step.tensor = tensor_name;
  bool setup = plan_buffer_of(s, destination)->storage == PLAN_DERIVED;
  step.kernel = plan_choose_kernel(call, s->options, setup);
  plan_append_step(s, &step, setup);
}

stored *plan_converted(scheduler *s, stored *home, const pipit_tensor *wanted) {
  for (stored *copy = home->next; copy; copy = copy->next) {
    if (copy->tensor.type == wanted->type && op_same_strides(&copy->tensor, wanted)) return copy;
  }
  bool constant = plan_buffer_of(s, home)->storage != PLAN_ARENA;
  stored *copy = plan_new_buffer(s, wanted, constant ? PLAN_DERIVED : PLAN_ARENA);
  if (!copy) return NULL;
  if (!constant) copy->writer = s->plan->run.count;
  plan_append_copy(s, copy, home, NULL);
  copy->next = home->next;
  return home->next = copy;
}

stored *plan_packed(scheduler *s, stored *home, op_packing packing) {
  const pipit_tensor *view = &packing.source;
  if (home->packed && op_same_shape(home->packed_view, view) &&
      op_same_strides(home->packed_view, view)) {
    return home->packed;
  }
  bool constant = plan_buffer_of(s, home)->storage != PLAN_ARENA;
  stored *result = plan_new_buffer(s, &packing.packed, constant ? PLAN_DERIVED : PLAN_ARENA);
  plan_step step;
  if (!result || !plan_new_step(s, s->copy, 1, 1, &step)) return NULL;
  step.kernel = packing.packer;
  step.call.inputs[0] = *view;
  step.call.outputs[0] = result->tensor;
  step.places[0] = home->place;
  step.places[1] = result->place;
  plan_append_step(s, &step, constant);
  home->packed_view = step.call.inputs;
  return home->packed = result;
}

bool plan_is_setup(const trace_node *node) {
  bool constant = true;
  for (int i = 0; i < node->output_count; i++) constant &= node->outputs[i]->constant;
  return constant;
}
