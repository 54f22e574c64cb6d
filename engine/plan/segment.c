// Tracing a graph's nodes for as long as their shapes can be known before they run.
#include <stdio.h>
#include <string.h>

#include "engine/plan/stages.h"
#include "engine/trace/many_axes.h"
#include "ops/core/element.h"

// Values are looked up in pages that are made on demand, so that a short plan in a long model is
// quick to make.
#define PAGE_VALUES 64
// A Loop is not unrolled past this many trips, or past a share of the trace's limits.
#define UNROLLED_TRIPS 4096

trace_value *plan_traced(const plan_segment *s, int id) {
  trace_value **page = s->value_pages[id / PAGE_VALUES];
  return page ? page[id % PAGE_VALUES] : NULL;
}

static trace_value *set_traced(plan_segment *s, int id, trace_value *value) {
  trace_value ***page = &s->value_pages[id / PAGE_VALUES];
  if (!*page) *page = trace_alloc(&s->trace, PAGE_VALUES, sizeof **page);
  if (*page) (*page)[id % PAGE_VALUES] = value;
  return value;
}

// Values that no traced node made are weights, state, or inputs of the plan.
static trace_value *value_of(plan_segment *s, plan *p, int id) {
  if (id == GRAPH_ABSENT) return NULL;
  if (plan_traced(s, id)) return plan_traced(s, id);
  trace *t = &s->trace;
  const pipit_tensor *weight = &s->model->values[id].constant;
  if (op_present(weight)) {
    bool small = pipit_tensor_count(weight) <= TRACE_SMALL;
    return set_traced(s, id, small ? trace_constant(t, weight) : trace_leaf(t, weight, id));
  }
  if (s->model->values[id].state) {
    trace_value *state = trace_leaf(t, s->model->values[id].state, id);
    state->is_state = true;
    return set_traced(s, id, state);
  }
  pipit_tensor input = s->source->values[id];
  input.data = NULL;
  s->inputs = region_grow(t->memory, s->inputs, p->input_count, sizeof *s->inputs);
  if (!trace_check(t, s->inputs ? PIPIT_OK : OP_NO_MEMORY())) return &t->failed;
  trace_value *value = trace_leaf(t, &input, id);
  if (t->status == PIPIT_OK) s->inputs[p->input_count++] = set_traced(s, id, value);
  return value;
}

static trace_value **values_of(plan_segment *s, plan *p, graph_ids ids) {
  trace_value **values = trace_alloc(&s->trace, (size_t)ids.count, sizeof *values);
  for (int i = 0; values && i < ids.count; i++) values[i] = value_of(s, p, ids.ids[i]);
  return values;
}

static void trace_model_node(plan_segment *s, plan *p, const graph_node *node);

static trace_value **inline_graph(plan_segment *s, plan *p, const graph *g) {
  for (int i = 0; i < g->node_count && s->trace.status == PIPIT_OK; i++) {
    trace_model_node(s, p, &g->nodes[i]);
  }
  return s->trace.status == PIPIT_OK ? values_of(s, p, g->outputs) : NULL;
}

// Gives 0, with the failure stuck, if the number is not known yet.
static double read_number(trace *t, trace_value *value, const char *what) {
  t->may_read_all = false;
  const pipit_tensor *number = trace_read(t, value);
  if (number && pipit_tensor_count(number) != 1) {
    trace_check(t, OP_FAIL(PIPIT_INVALID, "the %s has the shape %s; it must be one value", what,
                           op_shape_text(number).text));
  }
  return number && t->status == PIPIT_OK ? op_get_double(number, 0) : 0;
}

// Traces the branch that an If takes, where that is known.
static trace_value **inline_branch(plan_segment *s, plan *p, const graph_node *node) {
  double condition = read_number(&s->trace, value_of(s, p, node->inputs.ids[0]), "condition");
  return inline_graph(s, p, node->subgraphs[condition == 0]);
}

static trace_value **leave_loop_to_the_run(trace *t) {
  t->needs_data |= t->status == PIPIT_OK;
  trace_check(t, OP_FAIL(PIPIT_INVALID, "a loop's length depends on computed data"));
  return NULL;
}

// Traces each trip of a Loop, where their number is known. The ports are as in runtime/control.c.
static trace_value **unroll_loop(plan_segment *s, plan *p, const graph_node *node) {
  trace *t = &s->trace;
  const graph *body = node->subgraphs[0];
  int carried = body->inputs.count - 2, scans = node->outputs.count - carried, trips = 0;
  trace_value **inputs = values_of(s, p, node->inputs);
  trace_value **outputs = trace_alloc(t, (size_t)node->outputs.count, sizeof *outputs);
  trace_value *(*rows)[UNROLLED_TRIPS] = trace_alloc(t, (size_t)scans, sizeof *rows);
  if (t->status != PIPIT_OK) return NULL;
  double limit = inputs[0] ? read_number(t, inputs[0], "trip count") : INFINITY;
  bool counted_only = inputs[0] && !inputs[1];
  if (!inputs[1]) inputs[1] = trace_scalar(t, PIPIT_BOOL, 1);
  trace_value **state = inputs + 1;  // the condition, then the carried values
  for (; trips < limit && (counted_only || read_number(t, state[0], "condition") != 0); trips++) {
    bool is_large = t->value_count > TRACE_VALUE_LIMIT / 8 || t->work > TRACE_WORK_LIMIT / 8.0;
    if (trips == UNROLLED_TRIPS || is_large) return leave_loop_to_the_run(t);
    t->unrolled_trips++;
    t->may_read_all = false;
    set_traced(s, body->inputs.ids[0], trace_scalar(t, PIPIT_INT64, trips));
    for (int i = 0; i <= carried; i++) set_traced(s, body->inputs.ids[1 + i], state[i]);
    state = inline_graph(s, p, body);
    if (!state) return NULL;
    for (int i = 0; i < scans; i++) {
      rows[i][trips] =
          TRACE(t, "Unsqueeze", state[1 + carried + i], trace_ints(t, 1, &(int64_t){0}));
    }
  }
  if (trips == 0 && scans > 0) return leave_loop_to_the_run(t);
  for (int i = 0; i < carried; i++) outputs[i] = state[1 + i];
  for (int i = 0; i < scans; i++) {
    outputs[carried + i] =
        trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", 0)), rows[i], trips);
  }
  return outputs;
}

static trace_value **apply_operator(plan_segment *s, plan *p, const graph_node *node) {
  trace *t = &s->trace;
  trace_value **inputs = values_of(s, p, node->inputs);
  trace_value **outputs = trace_alloc(t, (size_t)node->outputs.count, sizeof *outputs);
  if (t->status != PIPIT_OK) return NULL;
  t->node_name = node->name;
  trace_apply(t, node->op, node->attrs, inputs, node->inputs.count, outputs, node->outputs.count);
  return outputs;
}

static void trace_model_node(plan_segment *s, plan *p, const graph_node *node) {
  trace *t = &s->trace;
  trace_value **outputs = NULL;
  if (!strcmp(node->op, "Loop")) {
    outputs = node->uses_sequences ? unroll_loop(s, p, node) : leave_loop_to_the_run(t);
  } else {
    outputs = !strcmp(node->op, "If") ? inline_branch(s, p, node) : apply_operator(s, p, node);
  }
  if (t->status != PIPIT_OK) {
    op_message_set("node '%s' (%s): %s", node->name, node->op, t->message);
    snprintf(t->message, sizeof t->message, "%s", pipit_last_error());
    return;
  }
  for (int i = 0; outputs && i < node->outputs.count; i++) {
    if (node->outputs.ids[i] != GRAPH_ABSENT) set_traced(s, node->outputs.ids[i], outputs[i]);
  }
}

static void name_outputs(plan_segment *s, const graph_node *node) {
  for (int i = 0; i < node->outputs.count; i++) {
    int id = node->outputs.ids[i];
    trace_value *value = id == GRAPH_ABSENT ? NULL : plan_traced(s, id);
    // The values that the loader adds have no names.
    if (value && !value->name && *s->model->values[id].name)
      value->name = s->model->values[id].name;
  }
}

static pipit_status add_output(plan *p, int id) {
  p->outputs = region_grow(&p->memory, p->outputs, p->output_count, sizeof *p->outputs);
  if (!p->outputs) return OP_NO_MEMORY();
  p->outputs[p->output_count++] = (plan_port){.value = id};
  return PIPIT_OK;
}

static pipit_status choose_outputs(plan_segment *s, graph_ids kept, plan *p) {
  const graph *g = p->graph;
  if (p->last) {
    for (int i = 0; i < g->outputs.count; i++) OP_TRY(add_output(p, g->outputs.ids[i]));
    for (int i = 0; i < kept.count; i++) OP_TRY(add_output(p, kept.ids[i]));
    return PIPIT_OK;
  }
  const graph_value *values = s->model->values;
  for (int i = p->start; i < p->end; i++) {
    for (int k = 0; k < g->nodes[i].outputs.count; k++) {
      int id = g->nodes[i].outputs.ids[k];
      if (id != GRAPH_ABSENT && values[id].last_reader >= p->end) OP_TRY(add_output(p, id));
    }
  }
  for (int i = 0; i < kept.count; i++) {
    const graph_value *value = &values[kept.ids[i]];
    bool made_here = value->producer >= p->start && value->producer < p->end;
    if (made_here && value->last_reader < p->end) OP_TRY(add_output(p, kept.ids[i]));
  }
  return PIPIT_OK;
}

pipit_status plan_trace(plan_segment *s, graph_ids kept, plan *p) {
  trace *t = &s->trace;
  const graph *g = p->graph;
  s->value_pages =
      trace_alloc(t, (size_t)s->model->value_count / PAGE_VALUES + 1, sizeof *s->value_pages);
  OP_TRY(trace_status(t));
  t->share_results = true;
  for (p->end = p->start; p->end < g->node_count && !t->read_all; p->end++) {
    t->may_read_all = p->end == p->start;
    trace_model_node(s, p, &g->nodes[p->end]);
    if (t->needs_data) {
      t->status = PIPIT_OK;
      break;
    }
    OP_TRY(trace_status(t));
    if (g == &s->model->main) name_outputs(s, &g->nodes[p->end]);
  }
  t->may_read_all = t->share_results = false;
  p->single_use = t->read_all;
  p->last = p->end == g->node_count && !p->single_use;

  OP_TRY(choose_outputs(s, kept, p));
  t->outputs = trace_alloc(t, (size_t)p->output_count, sizeof *t->outputs);
  for (int i = 0; t->outputs && i < p->output_count; i++) {
    t->outputs[t->output_count++] = value_of(s, p, p->outputs[i].value);
    many_axes_refuse(t, t->outputs[i], s->model->values[p->outputs[i].value].name);
  }
  return trace_status(t);
}
