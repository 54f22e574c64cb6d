#include "engine/runtime/program.h"

#include <stdlib.h>

#include "engine/runtime/device.h"

static void unbind(program_form *form) {
  device_graph_destroy(form->graph);
  form->graph = NULL;
  binding_destroy(&form->binding);
}

static pipit_status bind(const value_table *values, const program *p, char *arena,
                         program_form *form) {
  const plan *plan = &p->plan;
  void **addresses = calloc((size_t)plan->buffer_count + 1, sizeof *addresses);
  if (!addresses) return OP_NO_MEMORY();
  for (int i = 0; i < plan->buffer_count; i++) {
    addresses[i] = p->weights[i] ? p->weights[i]->data : arena + plan->buffers[i].offset;
    if (plan->buffers[i].is_state) addresses[i] = values->tensors[plan->buffers[i].value].data;
  }
  for (int i = 0; i < plan->input_count; i++) {
    if (form->inputs[i]) addresses[plan->inputs[i].place.buffer] = (void *)form->inputs[i];
  }
  unbind(form);
  pipit_status status =
      binding_create(values->queue, plan->run.items, plan->run.count, addresses, &form->binding);
  free(addresses);
  return status;
}

static bool inputs_have_stayed(const program *p, const program_form *form,
                               const value_table *values) {
  for (int i = 0; i < p->plan.input_count; i++) {
    const void *now = values->tensors[p->plan.inputs[i].value].data;
    if (form->inputs[i] && form->inputs[i] != now) return false;
  }
  return true;
}

// Where the caller has an input, if kernels could read it there.
static const void *resident_address(const value_table *values, const queue_block *arena,
                                    const plan_port *port) {
  const pipit_tensor *given = &values->tensors[port->value];
  bool readable = given->memory == PIPIT_DEVICE && given->device == values->queue->device &&
                  (uintptr_t)given->data % PLAN_ALIGNMENT == 0 &&
                  !values->memory[port->value].own.data && !queue_block_holds(arena, given->data);
  return readable && port->place.buffer != PLAN_NO_BUFFER ? given->data : NULL;
}

static pipit_status bind_anew(program *p, const value_table *values, const queue_block *arena) {
  OP_TRY(queue_drain(values->queue));
  unbind(&p->resident);
  p->arena = NULL;
  p->runs = 0;
  for (int i = 0; i < p->plan.input_count; i++) {
    const plan_port *port = &p->plan.inputs[i];
    bool in_place = port->lent && port->place.buffer != PLAN_NO_BUFFER;
    p->usual.inputs[i] = in_place ? values->tensors[port->value].data : NULL;
    p->resident.inputs[i] = resident_address(values, arena, port);
  }
  OP_TRY(bind(values, p, arena->data, &p->usual));
  p->arena = arena->data;
  return PIPIT_OK;
}

static pipit_status make_graphs(program *p, const value_table *values, const queue_block *arena) {
  queue *q = values->queue;
  int count = p->plan.run.count;
  if (!p->usual.graph)
    OP_TRY(binding_make_graph(q, &p->usual.binding, 0, count, 1, &p->usual.graph));
  bool any_resident = false;
  for (int i = 0; i < p->plan.input_count; i++) {
    const void **address = &p->resident.inputs[i];
    bool stayed = *address && *address == resident_address(values, arena, &p->plan.inputs[i]);
    if (!stayed) *address = p->usual.inputs[i];
    any_resident |= stayed;
  }
  // Binding a vendor's kernel again would repeat its search for an algorithm.
  for (int i = 0; i < count; i++) any_resident &= p->plan.run.items[i].kernel->backend != OP_VENDOR;
  if (!any_resident || !p->usual.graph) return PIPIT_OK;
  OP_TRY(bind(values, p, arena->data, &p->resident));
  return binding_make_graph(q, &p->resident.binding, 0, count, 1, &p->resident.graph);
}

pipit_status program_prepare(program *p, pipit_model *model, const value_table *values,
                             const queue_block *arena, const program_form **form) {
  if (!p->usual.inputs) {
    p->usual.inputs = calloc(2 * (size_t)p->plan.input_count + 1, sizeof *p->usual.inputs);
    if (!p->usual.inputs) return OP_NO_MEMORY();
    p->resident.inputs = p->usual.inputs + p->plan.input_count;
  }
  if (!p->weights) OP_TRY(weights_load(values->queue, model, &p->plan, &p->weights));
  if (p->arena != arena->data || !inputs_have_stayed(p, &p->usual, values)) {
    OP_TRY(bind_anew(p, values, arena));
  }
  // The first run launches kernel by kernel: vendor libraries need that before a capture, and a
  // shape that never comes again is not worth a graph.
  if (p->runs == 1 && binding_fits_graph(values->queue, &p->usual.binding))
    OP_TRY(make_graphs(p, values, arena));
  p->runs = OP_MIN(p->runs + 1, 2);
  *form =
      p->resident.graph && inputs_have_stayed(p, &p->resident, values) ? &p->resident : &p->usual;
  return PIPIT_OK;
}

pipit_status program_launch(queue *q, const program_form *form) {
  if (!form->graph) return binding_launch(q, &form->binding, 0, form->binding.count);
  q->busy = true;
  return device_graph_launch(form->graph, q->context.stream);
}

void program_destroy(program *p, pipit_model *model) {
  unbind(&p->resident);
  unbind(&p->usual);
  weights_release(model, &p->plan, p->weights);
  plan_destroy(&p->plan);
  free(p->usual.inputs);
  free(p);
}
