// A runner keeps many plans, and most of what planning allocates is the trace, which no run needs.
#include "engine/plan/stages.h"

typedef struct mover {
  region memory;
  bool failed;
} mover;

static void *move(mover *m, const void *items, size_t count, size_t size) {
  void *copy = items && !m->failed ? region_copy(&m->memory, items, count * size) : NULL;
  m->failed |= items && !copy;
  return copy;
}

static void move_steps(mover *m, plan_steps *steps) {
  steps->items = move(m, steps->items, (size_t)steps->count, sizeof *steps->items);
  for (int i = 0; !m->failed && i < steps->count; i++) {
    plan_step *step = &steps->items[i];
    op_call *call = &step->call;
    int first_output = plan_first_output(step);
    call->params = move(m, call->params, 1, call->op->params_size);
    step->places = move(m, step->places, (size_t)step->operand_count, sizeof *step->places);
    call->inputs = move(m, call->inputs, (size_t)step->operand_count, sizeof *call->inputs);
    if (call->inputs) call->outputs = call->inputs + first_output;
  }
}

static plan_port *move_ports(mover *m, const plan_port *given, int count) {
  plan_port *ports = move(m, given, (size_t)count, sizeof *ports);
  for (int i = 0; ports && i < count; i++) {
    pipit_tensor *tensor = &ports[i].tensor;
    tensor->data = move(m, tensor->data, 1, op_tensor_bytes(tensor));
  }
  return ports;
}

pipit_status plan_compact(const pipit_model *model, plan *p) {
  mover m = {0};
  move_steps(&m, &p->setup);
  move_steps(&m, &p->run);
  p->inputs = move_ports(&m, p->inputs, p->input_count);
  p->outputs = move_ports(&m, p->outputs, p->output_count);
  p->writers = move(&m, p->writers, (size_t)model->value_count, sizeof *p->writers);
  p->buffers = move(&m, p->buffers, (size_t)p->buffer_count, sizeof *p->buffers);
  for (int i = 0; p->buffers && i < p->buffer_count; i++) {
    plan_buffer *buffer = &p->buffers[i];
    if (!buffer->in_model) buffer->data = move(&m, buffer->data, 1, buffer->bytes);
  }
  region_free(&p->memory);
  p->memory = m.memory;
  return m.failed ? OP_NO_MEMORY() : PIPIT_OK;
}
