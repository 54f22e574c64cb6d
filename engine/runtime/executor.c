#include "engine/runtime/executor.h"

#include <stdlib.h>
#include <string.h>

#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"

pipit_status executor_open(executor *e, const pipit_runner_options *options) {
  e->queue.context.target = e->options.target;
  e->arena.memory = queue_memory(&e->queue);
  e->staging.memory = PIPIT_PINNED;
  OP_TRY(queue_open(&e->queue, options));
  OP_TRY(values_open(&e->values, &e->queue, e->model->value_count));
  e->cache = calloc((size_t)e->model->start_count, sizeof *e->cache);
  if (!e->cache) return OP_NO_MEMORY();
  return e->queue.device < 0 ? PIPIT_OK : device_event_create(false, &e->staging_read);
}

void executor_close(executor *e) {
  executor_forget_plans(e);
  free(e->cache);
  values_close(&e->values);
  device_event_destroy(e->staging_read);
  queue_release(&e->queue, &e->staging);
  queue_release(&e->queue, &e->arena);
  queue_close(&e->queue);
}

// ---- The cache

static void evict(executor *e, program **link) {
  program *p = *link;
  *link = p->next;
  e->plan_bytes -= p->plan.memory.bytes;
  if (e->last_started == p) e->last_started = NULL;
  program_destroy(p, e->model);
}

void executor_forget_plans(executor *e) {
  queue_abandon(&e->queue);
  for (int i = 0; e->cache && i < e->model->start_count; i++) {
    while (e->cache[i]) evict(e, &e->cache[i]);
  }
}

static pipit_status fits(executor *e, const plan *p, bool *result) {
  *result = !p->single_use;
  for (const plan_port *port = p->inputs; *result && port < p->inputs + p->input_count; port++) {
    const pipit_tensor *given = &e->values.tensors[port->value];
    *result = port->tensor.type == given->type && op_same_shape(&port->tensor, given) &&
              port->lent == e->values.lent[port->value];
    if (!*result || !port->tensor.data) continue;
    const void *data = NULL;
    OP_TRY(values_fetch(&e->values, port->value, &data));
    *result = !memcmp(port->tensor.data, data, op_tensor_bytes(given));
  }
  return PIPIT_OK;
}

// Plans count against the host pool's limit. Older ones keep no more than half of what it leaves.
static void trim_list(executor *e, program **link, size_t room) {
  for (int kept = 1; *link;) {
    bool stays = kept < EXECUTOR_CACHE_SIZE && !(*link)->plan.single_use &&
                 (!room || e->plan_bytes <= room / 2);
    if (stays) {
      link = &(*link)->next;
      kept++;
    } else {
      evict(e, link);
    }
  }
}

static pipit_status make_program(executor *e, const graph *g, int start, program **list) {
  OP_TRY(queue_wait(&e->queue));
  program *made = calloc(1, sizeof *made);
  if (!made) return OP_NO_MEMORY();
  size_t room = pool_host_room();
  plan_source source = {e->values.tensors, values_fetch, &e->values, e->values.lent,
                        room ? room - OP_MIN(e->plan_bytes, room / 2) : 0};
  pipit_status status = plan_make(e->model, g, start, &source, &e->options, &made->plan);
  if (status != PIPIT_OK) {
    program_destroy(made, e->model);
    return status;
  }
  trim_list(e, list, room);
  made->next = *list;
  *list = made;
  e->plan_bytes += made->plan.memory.bytes;
  e->plans_made += !made->plan.single_use;
  return PIPIT_OK;
}

pipit_status executor_find(executor *e, const graph *g, int start, program **found) {
  program **list = &e->cache[g->first_start + start];
  for (program **link = list; *link; link = &(*link)->next) {
    bool cached = false;
    OP_TRY(fits(e, &(*link)->plan, &cached));
    if (!cached) continue;
    *found = *link;
    *link = (*found)->next;
    (*found)->next = *list;
    *list = *found;
    return PIPIT_OK;
  }
  OP_TRY(make_program(e, g, start, list));
  *found = *list;
  return PIPIT_OK;
}

// ---- Starting a program

static char *address_of(const executor *e, const plan *p, plan_place place) {
  return e->arena.data + p->buffers[place.buffer].offset + place.offset;
}

// The bytes of an input that must pass through pinned memory.
static size_t staged_bytes(const executor *e, const plan_port *port) {
  bool staged = e->queue.device >= 0 && port->place.buffer != PLAN_NO_BUFFER &&
                e->values.tensors[port->value].memory == PIPIT_HOST;
  return staged ? op_tensor_bytes(&port->tensor) : 0;
}

static pipit_status copy_inputs(executor *e, const plan *p, const program_form *form) {
  size_t total = 0;
  for (int i = 0; i < p->input_count; i++) total += staged_bytes(e, &p->inputs[i]);
  if (total > 0) {
    OP_TRY(queue_reserve(&e->queue, &e->staging, total));
    OP_TRY(device_event_wait(e->staging_read));
  }
  char *staging = e->staging.data;
  for (const plan_port *port = p->inputs; port < p->inputs + p->input_count; port++) {
    if (port->place.buffer == PLAN_NO_BUFFER || form->inputs[port - p->inputs]) continue;
    const void *source = e->values.tensors[port->value].data;
    size_t bytes = op_tensor_bytes(&port->tensor);
    if (staged_bytes(e, port) > 0) {
      source = memcpy(staging, source, bytes);
      staging += bytes;
    }
    OP_TRY(queue_copy(&e->queue, address_of(e, p, port->place), source, bytes));
  }
  return total > 0 ? device_event_record(e->staging_read, e->queue.context.stream) : PIPIT_OK;
}

// Each new arena faults its pages in anew, and pages that are never touched cost nothing. So on the
// CPU, where no limit is set, an arena at least doubles when it must grow.
static pipit_status reserve_arena(executor *e, size_t bytes) {
  bool doubles = e->queue.device < 0 && bytes > e->arena.bytes && !pool_host_room();
  size_t roomy = doubles ? OP_MAX(bytes, 2 * e->arena.bytes) : bytes;
  if (roomy > bytes && queue_reserve(&e->queue, &e->arena, roomy) == PIPIT_OK) return PIPIT_OK;
  return queue_reserve(&e->queue, &e->arena, bytes);
}

pipit_status executor_start(executor *e, program *p) {
  OP_TRY(queue_may_continue(&e->queue));
  bool is_new = !p->weights;
  if (is_new) OP_TRY(queue_wait(&e->queue));
  for (int i = 0; is_new && i < p->plan.run.count; i++) {
    if (p->plan.run.items[i].call.op->flags & OP_DRAWS) OP_TRY(queue_prepare_random(&e->queue));
  }
  OP_TRY_IN(reserve_arena(e, p->plan.arena_bytes), "making room for the model's tensors");
  const void *graphs[] = {p->usual.graph, p->resident.graph};
  const program_form *form = NULL;
  OP_TRY(program_prepare(p, e->model, &e->values, &e->arena, &form));
  e->graphs_made += (p->usual.graph && !graphs[0]) + (p->resident.graph && !graphs[1]);
  e->last_started = p;
  OP_TRY(e->observe(e->observe_context, &p->plan, is_new));
  OP_TRY(copy_inputs(e, &p->plan, form));
  return program_launch(&e->queue, form);
}

pipit_tensor executor_output(const executor *e, const program *p, int index) {
  const plan_port *port = &p->plan.outputs[index];
  pipit_tensor tensor = port->tensor;
  if (port->place.buffer == PLAN_NO_BUFFER) return tensor;
  tensor.data = address_of(e, &p->plan, port->place);
  tensor.memory = e->arena.memory;
  tensor.device = OP_MAX(e->queue.device, 0);
  return tensor;
}
