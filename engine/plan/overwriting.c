// A large product writes its result over its residual, where nothing else needs that any more. The
// residual's lines are in L2 already, so fewer others are pushed out. Every hand-written product
// reads an element of the residual before it stores that element's result.
#include <stdlib.h>

#include "engine/plan/stages.h"
#include "ops/core/epilogue.h"

static bool can_overwrite(const plan *p, int index) {
  const plan_step *step = &p->run.items[index];
  const op_call *call = &step->call;
  if (step->kernel->backend != OP_CUDA || !(call->op->flags & OP_PRODUCT)) return false;
  const pipit_tensor *residual = &call->inputs[OP_PRODUCT_RESIDUAL], *result = call->outputs;
  if (!plan_step_runs_alone(step) || residual->type != result->type ||
      !op_same_shape(residual, result) || !op_same_strides(residual, result)) {
    return false;
  }
  plan_place from = step->places[OP_PRODUCT_RESIDUAL], to = step->places[plan_first_output(step)];
  for (int i = 0; i < OP_PRODUCT_RESIDUAL; i++) {
    if (step->places[i].buffer == from.buffer) return false;
  }
  const plan_buffer *old = &p->buffers[from.buffer], *fresh = &p->buffers[to.buffer];
  return old->storage == PLAN_ARENA && old->first >= 0 && old->last == index &&
         fresh->first == index && old->bytes == fresh->bytes && from.offset == to.offset;
}

pipit_status plan_overwrite_residuals(plan *p) {
  int *moved_to = malloc(((size_t)p->buffer_count + 1) * sizeof *moved_to);
  if (!moved_to) return OP_NO_MEMORY();
  for (int i = 0; i < p->buffer_count; i++) moved_to[i] = i;
  for (int index = 0; index < p->run.count; index++) {
    plan_step *step = &p->run.items[index];
    for (plan_place *place = step->places; place < step->places + step->operand_count; place++) {
      if (place->buffer != PLAN_NO_BUFFER) place->buffer = moved_to[place->buffer];
    }
    if (!can_overwrite(p, index)) continue;
    int old = step->places[OP_PRODUCT_RESIDUAL].buffer;
    int *fresh = &step->places[plan_first_output(step)].buffer;
    p->buffers[old].last = p->buffers[*fresh].last;
    p->buffers[*fresh].bytes = 0;
    *fresh = moved_to[*fresh] = old;
  }
  for (plan_port *port = p->outputs; port < p->outputs + p->output_count; port++) {
    if (port->place.buffer != PLAN_NO_BUFFER) port->place.buffer = moved_to[port->place.buffer];
  }
  free(moved_to);
  return PIPIT_OK;
}
