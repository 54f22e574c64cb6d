#include "engine/runtime/binding.h"

#include <stdlib.h>

#include "engine/runtime/device.h"
#include "ops/decoding/decoding.h"
#include "ops/evaluate.h"

static void *address_of(plan_place place, void *const *addresses) {
  return place.buffer == PLAN_NO_BUFFER ? NULL : (char *)addresses[place.buffer] + place.offset;
}

// The step's call, on other operands.
static op_call call_on(const plan_step *step, pipit_tensor *operands, void *workspace) {
  op_call call = step->call;
  call.inputs = operands;
  call.outputs = operands + plan_first_output(step);
  call.workspace = workspace;
  return call;
}

static int *tickets_of(const queue *q, const plan_step *step) {
  return q->tickets ? q->tickets + (ptrdiff_t)step->lane * OP_TICKETS : NULL;
}

pipit_status binding_create(queue *q, const plan_step *steps, int count, void *const *addresses,
                            binding *b) {
  *b = (binding){steps};
  b->calls = region_alloc(&b->memory, (size_t)count, sizeof *b->calls);
  if (!b->calls) return OP_NO_MEMORY();
  for (const plan_step *step = steps; step < steps + count; step++) {
    pipit_tensor *operands =
        region_copy(&b->memory, step->call.inputs, (size_t)step->operand_count * sizeof *operands);
    if (!operands) return OP_NO_MEMORY();
    for (int i = 0; i < step->operand_count; i++) {
      operands[i].data = address_of(step->places[i], addresses);
    }
    op_call *call = &b->calls[b->count++];
    *call = call_on(step, operands, address_of(step->workspace, addresses));
    if (step->kernel->bind) OP_TRY_IN(step->kernel->bind(call, &q->context), PLAN_IN_STEP(step));
    if (call->workspace_size) OP_TRY(queue_prepare_tickets(q));
  }
  return PIPIT_OK;
}

void binding_destroy(binding *b) {
  for (int i = 0; i < b->count; i++) op_unbind(b->steps[i].kernel, &b->calls[i]);
  region_free(&b->memory);
  *b = (binding){0};
}

// ---- Launching

// Outputs are fetched as well, since a step may write only a part of what it spans.
static pipit_status run_through(queue *q, const plan_step *step, const pipit_tensor *own,
                                const op_context *context, pipit_tensor *operands, char *memory) {
  for (int i = 0; i < step->operand_count; i++) {
    operands[i] = own[i];
    if (!op_present(&own[i])) continue;
    size_t lead = op_tensor_lead(&own[i]), bytes = op_tensor_bytes(&own[i]);
    OP_TRY(queue_copy(q, memory, (char *)own[i].data - lead, bytes));
    operands[i].data = memory + lead;
    memory += OP_ROUND_UP(bytes, sizeof(max_align_t));
  }
  OP_TRY(queue_drain(q));
  op_call call = call_on(step, operands, memory);
  OP_TRY(step->kernel->run(&call, context));
  for (int i = 0; i < plan_first_output(step) + call.output_count; i++) {
    if (i < plan_first_output(step) && !OP_HAS_BIT(decoding_written_inputs(&call), i)) continue;
    size_t lead = op_tensor_lead(&own[i]);
    OP_TRY(queue_copy(q, (char *)own[i].data - lead, (char *)operands[i].data - lead,
                      op_tensor_bytes(&own[i])));
  }
  return PIPIT_OK;
}

// Runs a CPU kernel on operands that lie on the GPU.
static pipit_status run_on_host(queue *q, const plan_step *step, const op_call *call,
                                const op_context *context) {
  size_t bytes = call->workspace_size + 1;
  for (int i = 0; i < step->operand_count; i++) {
    bytes += OP_ROUND_UP(op_tensor_bytes(&call->inputs[i]), sizeof(max_align_t));
  }
  pipit_tensor *operands = calloc((size_t)step->operand_count, sizeof *operands);
  char *memory = malloc(bytes);
  pipit_status status = operands && memory
                            ? run_through(q, step, call->inputs, context, operands, memory)
                            : OP_NO_MEMORY();
  free(memory);
  free(operands);
  return status;
}

pipit_status binding_launch(queue *q, const binding *b, int first, int end) {
  op_context context = q->context;
  for (int i = first; i < end; i++) {
    const plan_step *step = context.step = &b->steps[i];
    OP_TRY(queue_may_continue(q));
    q->busy = true;
    // As with graphs, runs do not overlap. So a kernel may read early what an earlier run wrote.
    context.serial = q->context.serial || i == first;
    context.tickets = tickets_of(q, step);
    OP_TRY_IN(q->device >= 0 && plan_step_on_host(step)
                  ? run_on_host(q, step, &b->calls[i], &context)
                  : step->kernel->run(&b->calls[i], &context),
              PLAN_IN_STEP(step));
  }
  return PIPIT_OK;
}

// ---- Graphs

typedef struct graph_maker {
  const queue *queue;
  const binding *binding;
  int first, end, repeats;
  op_context context;
  op_graph draft;
  op_graph_node *nodes;  // each step's last, from `first` on
  int step;              // that is being added
  bool capture_failed;
} graph_maker;

static pipit_status run_step(void *context) {
  graph_maker *m = context;
  const plan_step *step = m->context.step = &m->binding->steps[m->step];
  m->context.tickets = tickets_of(m->queue, step);
  OP_TRY_IN(step->kernel->run(&m->binding->calls[m->step], &m->context), PLAN_IN_STEP(step));
  return PIPIT_OK;
}

// The runner's stream may be the application's: other threads may be queueing work on it, or it
// may be the default stream, which cannot be captured. So captures have a stream of their own.
static pipit_status add_step(graph_maker *m) {
  const op_kernel *kernel = m->binding->steps[m->step].kernel;
  bool captured = kernel->backend == OP_VENDOR || kernel->needs_capture;
  m->context.graph = captured ? NULL : &m->draft;
  if (!captured) return run_step(m);
  if (!m->context.stream) OP_TRY(device_stream_create(&m->context.stream));
  pipit_status status = device_graph_add_capture(&m->draft, m->context.stream, run_step, m);
  m->capture_failed = status != PIPIT_OK;
  return status;
}

static pipit_status add_steps(void *context) {
  graph_maker *m = context;
  int count = m->end - m->first;
  for (int i = 0; i < count * m->repeats; i++) {
    m->step = m->first + i % count;
    const plan_step *step = &m->binding->steps[m->step];
    if (m->repeats == 1) m->draft.dependency_count = 0;
    for (int k = 0; m->repeats == 1 && k < step->after_count; k++) {
      if (step->after[k] < m->first) continue;
      m->draft.dependencies[m->draft.dependency_count++] = m->nodes[step->after[k] - m->first];
    }
    OP_TRY(add_step(m));
    if (m->draft.dependency_count != 1) return OP_FAIL(PIPIT_DEVICE_ERROR, "a step has no kernel");
    m->nodes[m->step - m->first] = m->draft.dependencies[0];
  }
  return PIPIT_OK;
}

bool binding_fits_graph(const queue *q, const binding *b) {
  bool fits = b->count > 0;
  for (const plan_step *step = b->steps; fits && step < b->steps + b->count; step++) {
    fits = !plan_step_on_host(step) && (q->captures_custom || !step->kernel->needs_capture) &&
           (q->captures_vendor || step->kernel->backend != OP_VENDOR);
  }
  return fits;
}

pipit_status binding_make_graph(queue *q, const binding *b, int first, int end, int repeats,
                                void **graph) {
  graph_maker m = {q, b, first, end, repeats, q->context};
  m.context.stream = NULL;
  m.nodes = calloc((size_t)(end - first) + 1, sizeof *m.nodes);
  pipit_status status =
      m.nodes ? device_graph_build(&m.draft, add_steps, &m, graph) : OP_NO_MEMORY();
  device_stream_destroy(m.context.stream);
  free(m.nodes);
  return m.capture_failed ? PIPIT_OK : status;
}
