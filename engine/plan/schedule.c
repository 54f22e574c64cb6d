// Turning a trace into steps. Every tensor is a strided view of a buffer; where a kernel wants
// another layout or type than its input has, a copy comes first.
#include <limits.h>

#include "engine/plan/emit.h"
#include "ops/decoding/decoding.h"
#include "ops/evaluate.h"
#include "ops/table.h"

static stored *densified(scheduler *s, stored *home, pipit_type type) {
  pipit_tensor dense = op_tensor(type, home->tensor.rank, home->tensor.shape);
  return plan_converted(s, home, &dense);
}

// Fills a step with a node's inputs as they lie, and with dense outputs of their stored types.
static bool describe_node(scheduler *s, const trace_node *node, plan_step *step) {
  if (!plan_new_step(s, node->op, node->input_slots, node->output_count, step)) return false;
  op_call *call = &step->call;
  call->input_count = node->input_count;
  call->params = node->params;
  call->math = plan_choose_math(node, s->options);
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i]) continue;
    const stored *home = plan_home(s, node->inputs[i]);
    if (!home) return false;
    call->inputs[i] = home->tensor;
    step->places[i] = home->place;
    bool constant = plan_buffer_of(s, home)->storage != PLAN_ARENA && !node->outputs[0]->constant;
    if (constant && i < 32) call->constant_inputs |= 1u << i;
  }
  for (int i = 0; i < node->output_count; i++) {
    const trace_value *result = node->outputs[i];
    call->outputs[i] = result->tensor;
    call->outputs[i].data = NULL;
    pipit_type leading = plan_leading_type(node, result, call->inputs);
    call->outputs[i].type = plan_choose_type(node, result, leading, s->uses, s->options);
  }
  step->tensor = node->outputs[0]->name;
  return true;
}

static void schedule_view(scheduler *s, const trace_node *node, op_call *call) {
  stored *source = s->homes[node->inputs[0]->id], **home = &s->homes[node->outputs[0]->id];
  pipit_tensor result = call->outputs[0];
  result.type = call->outputs[0].type = source->tensor.type;
  int64_t offset = 0;
  if (!node->op->view(call, &offset)) {
    // The copy may as well make the type that a product would ask for.
    if (s->uses[node->outputs[0]->id].is_factor && call->math == OP_MATH_FP16 &&
        result.type == PIPIT_FLOAT32 && node->outputs[0]->readers == 1) {
      result.type = PIPIT_FLOAT16;
    }
    *home = plan_copy_reshaped(s, node, result.type);
    if (*home) return;
    source = densified(s, source, result.type);
    if (!source) return;
    call->inputs[0] = source->tensor;
    call->outputs[0] = result;
    (void)node->op->view(call, &offset);
  }
  plan_place place = source->place;
  place.offset += (size_t)(offset * (int64_t)pipit_type_size(result.type));
  *home = plan_view(s, &call->outputs[0], place);
  if (*home) (*home)->writer = source->writer;
}

static void schedule_kernel(scheduler *s, const trace_node *node, plan_step *step) {
  op_call *call = &step->call;
  bool setup = plan_is_setup(node);
  plan_storage storage = setup ? PLAN_DERIVED : PLAN_ARENA;
  step->kernel = plan_choose_kernel(call, s->options, setup);
  unsigned misaligned = 0;
  for (int i = 0; i < OP_MIN(node->input_count, 32); i++) {
    if (step->places[i].offset % OP_ALIGNMENT) misaligned |= 1u << i;
  }
  unsigned moved = op_arrange(step->kernel, call, &s->options->target, misaligned);
  for (int i = 0; i < node->input_count; i++) {
    stored *home = node->inputs[i] ? s->homes[node->inputs[i]->id] : NULL;
    if (!home) continue;
    const pipit_tensor *wanted = &call->inputs[i];
    if (OP_HAS_BIT(moved, i) || op_needs_copy(&home->tensor, wanted))
      home = plan_converted(s, home, wanted);
    if (OP_HAS_BIT(decoding_written_inputs(call), i) && home != s->homes[node->inputs[i]->id]) {
      trace_check(s->trace, OP_FAIL(PIPIT_UNSUPPORTED, "%s cannot change state where it lies",
                                    step->kernel->name));
    }
    bool packs = home && i == 1 && step->kernel->packing;
    if (packs) home = plan_packed(s, home, step->kernel->packing(call));
    if (!home) return;
    step->places[i] = home->place;
  }
  for (int i = 0; i < node->output_count; i++) {
    stored *home = plan_part_for_kernel(s, node->outputs[i], step, i);
    if (!home) home = plan_new_buffer(s, &call->outputs[i], storage);
    if (!home) return;
    if (!setup) home->writer = s->plan->run.count;
    step->places[node->input_slots + i] = home->place;
    if (!node->outputs[i]->tensor.data) s->homes[node->outputs[i]->id] = home;
  }
  if (call->workspace_size) {
    pipit_tensor bytes = op_tensor(PIPIT_UINT8, 1, &(int64_t){(int64_t)call->workspace_size});
    const stored *workspace = plan_new_buffer(s, &bytes, storage);
    if (!workspace) return;
    step->workspace = workspace->place;
  }
  plan_append_step(s, step, setup);
}

static void schedule_output(scheduler *s, const trace_value *value, plan_port *port) {
  port->tensor = value->tensor;
  port->place.buffer = PLAN_NO_BUFFER;
  if (value->tensor.data && !s->plan->last) return;
  port->tensor.data = NULL;
  s->node_name = value->producer ? value->producer->name : s->model->values[port->value].name;
  stored *home = plan_home(s, value);
  if (!home) return;
  const plan_buffer *buffer = plan_buffer_of(s, home);
  bool computed = buffer->storage == PLAN_ARENA && buffer->first >= 0;
  if (!computed || home->tensor.type != port->tensor.type || !op_is_dense(&home->tensor)) {
    stored *dense = plan_new_buffer(s, &port->tensor, PLAN_ARENA);
    if (!dense) return;
    plan_append_copy(s, dense, home, value->name);
    home = dense;
  }
  plan_keep(plan_buffer_of(s, home), s->plan->run.count, INT_MAX);
  port->place = home->place;
}

static void note_writers(scheduler *s, const plan_segment *segment) {
  int *writers = trace_alloc(s->trace, (size_t)s->model->value_count, sizeof *writers);
  for (int id = 0; s->trace->status == PIPIT_OK && id < s->model->value_count; id++) {
    const trace_value *value = plan_traced(segment, id);
    bool computed = value && !value->constant;
    const stored *home = computed ? s->homes[value->id] : NULL;
    writers[id] = home ? home->writer : computed ? PLAN_UNSTORED : PLAN_NO_STEP;
  }
  s->plan->writers = writers;
}

pipit_status plan_schedule(plan_segment *segment, const plan_options *options, plan *p) {
  trace *t = &segment->trace;
  scheduler s = {t, segment->model, options, p, op_find("pipit.Copy")};
  s.homes = trace_alloc(t, (size_t)t->value_count, sizeof *s.homes);
  s.uses = trace_alloc(t, (size_t)t->value_count, sizeof *s.uses);
  s.parts = trace_alloc(t, (size_t)t->value_count, sizeof *s.parts);
  s.wholes = trace_alloc(t, (size_t)t->value_count, sizeof *s.wholes);
  p->inputs = trace_alloc(t, (size_t)p->input_count, sizeof *p->inputs);
  OP_TRY(trace_status(t));
  plan_find_uses(t, s.uses);
  plan_find_parts(&s);

  for (const trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
    plan_step step;
    s.node_name = node->name;
    if (!describe_node(&s, node, &step)) break;
    if (node->op->view) {
      schedule_view(&s, node, &step.call);
    } else if (op_is_concat(node->op)) {
      plan_schedule_concat(&s, node, &step.call);
    } else {
      schedule_kernel(&s, node, &step);
    }
  }
  for (int i = 0; i < p->output_count && t->status == PIPIT_OK; i++) {
    schedule_output(&s, t->outputs[i], &p->outputs[i]);
  }
  for (int i = 0; i < p->input_count; i++) {
    const trace_value *input = segment->inputs[i];
    const stored *home = input->constant ? NULL : s.homes[input->id];
    p->inputs[i] = (plan_port){input->source, input->tensor, {PLAN_NO_BUFFER}};
    p->inputs[i].lent = segment->source->lent && segment->source->lent[input->source];
    if (home) p->inputs[i].place = home->place;
    if (home && p->inputs[i].lent) plan_buffer_of(&s, home)->bytes = 0;
    if (!input->is_key) p->inputs[i].tensor.data = NULL;
  }
  if (p->graph == &s.model->main && p->start == 0) note_writers(&s, segment);
  return trace_status(t);
}
