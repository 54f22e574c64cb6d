// Putting a trace's nodes in order, and computing values on the host when a shape depends on them.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/trace/many_axes.h"
#include "ops/evaluate.h"
#include "ops/recurrent/recurrent.h"

// An input this small, such as a sample rate, may decide a shape by way of other nodes.
#define INDIRECT_KEY_LIMIT 8

static trace_node *unvisited_producer(const trace *t, const trace_value *value) {
  bool pending = value && !value->tensor.data && value->producer;
  return pending && value->producer->mark != t->mark ? value->producer : NULL;
}

// Links the nodes that compute `roots` from what is known, producers first. It does not recurse,
// as a model may be many thousands of nodes deep.
static trace_node *order_for(trace *t, trace_value *const *roots, int count) {
  trace_node *first = NULL, **tail = &first;
  t->mark++;
  for (int i = 0; i < count; i++) {
    trace_node *node = NULL, *child = unvisited_producer(t, roots[i]);
    while (child || node) {
      if (child) {
        child->parent = node;
        child->mark = t->mark;
        child->cursor = 0;
        node = child;
        child = NULL;
      } else if (node->cursor < node->input_count) {
        child = unvisited_producer(t, node->inputs[node->cursor++]);
      } else {
        *tail = node;
        tail = &node->next;
        node = node->parent;
      }
    }
  }
  *tail = NULL;
  return first;
}

void trace_sort(trace *t) {
  for (trace_node *node = t->first; node; node = node->next) node->outputs[0]->readers = 0;
  t->first = order_for(t, t->outputs, t->output_count);
  for (int i = 0; i < t->output_count; i++) t->outputs[i]->readers = 0;
  for (trace_node *node = t->first; node; node = node->next) {
    for (int i = 0; i < node->input_count; i++) {
      if (node->inputs[i]) node->inputs[i]->readers = 0;
    }
    for (int i = 0; i < node->output_count; i++) node->outputs[i]->readers = 0;
  }
  for (trace_node *node = t->first; node; node = node->next) {
    for (int i = 0; i < node->input_count; i++) {
      if (node->inputs[i]) node->inputs[i]->readers++;
    }
  }
  for (int i = 0; i < t->output_count; i++) {
    t->outputs[i]->readers++;
    t->outputs[i]->is_output = true;
  }
}

static void copy_data(trace *t, trace_value *value, const void *data) {
  void *copy = region_copy(t->memory, data, op_tensor_bytes(&value->tensor));
  if (trace_check(t, copy ? PIPIT_OK : OP_NO_MEMORY())) value->tensor.data = copy;
}

// A weight lies wherever its file has it.
static void align(trace *t, trace_value *value) {
  const pipit_tensor *tensor = &value->tensor;
  if ((uintptr_t)tensor->data % pipit_type_size(tensor->type)) copy_data(t, value, tensor->data);
}

static double elements_of(const trace_value *value) {
  return value ? (double)pipit_tensor_count(&value->tensor) : 0;
}

// A view reads only as much as it gives, and a product's three sizes give its multiplications.
static double work_of(const trace_node *node) {
  double work = 0;
  for (int i = 0; i < node->output_count; i++) work += elements_of(node->outputs[i]);
  if (node->op->flags & OP_PRODUCT) {
    work = fmax(work, sqrt(work * elements_of(node->inputs[0]) * elements_of(node->inputs[1])));
  }
  if (recurrent_owns(node->op)) {
    work = elements_of(node->inputs[RECURRENT_X]) * (double)node->outputs[0]->tensor.shape[3];
  }
  bool selects = node->op->view || !strcmp(node->op->signature.name, "pipit.Gather");
  for (int i = 0; !selects && i < node->input_count; i++)
    work = fmax(work, elements_of(node->inputs[i]));
  return work;
}

void trace_fold(trace *t, trace_node *node) {
  // The caller's own data is not the model's doing.
  if (!t->read_all && !trace_spend(t, work_of(node))) return;
  int slots = node->input_slots + op_output_slots(node->op, node->output_count);
  pipit_tensor *operands = calloc((size_t)slots, sizeof *operands);
  if (!operands) {
    trace_check(t, OP_NO_MEMORY());
    return;
  }
  op_call call = {node->op,          operands,           operands + node->input_slots,
                  node->input_count, node->output_count, node->params};
  for (int i = 0; i < node->input_count; i++) {
    if (!node->inputs[i]) continue;
    align(t, node->inputs[i]);
    call.inputs[i] = node->inputs[i]->tensor;
  }
  bool empty = true;
  for (int i = 0; i < node->output_count; i++) {
    call.outputs[i] = node->outputs[i]->tensor;
    call.outputs[i].data = trace_alloc(t, 1, op_tensor_bytes(&call.outputs[i]));
    empty &= pipit_tensor_count(&call.outputs[i]) == 0;
  }
  if (t->status == PIPIT_OK && !empty && trace_check(t, op_evaluate(&call))) {
    for (int i = 0; i < node->output_count; i++) {
      node->outputs[i]->tensor.data = call.outputs[i].data;
      node->outputs[i]->constant = true;
    }
  }
  free(operands);
}

static bool is_unread_input(const trace_value *value) {
  return value && !value->producer && !value->tensor.data;
}

static void make_key(trace *t, trace_value *input) {
  const void *data = NULL;
  if (input->is_state) {
    trace_check(t, OP_FAIL(PIPIT_UNSUPPORTED, "a shape or a path cannot depend on state"));
  }
  if (t->status != PIPIT_OK || !trace_check(t, t->fetch(t->fetch_context, input->source, &data)))
    return;
  copy_data(t, input, data);
  input->constant = input->is_key = true;
}

// Whether the inputs behind `value` seldom change, so that a plan for their data is worth keeping.
static bool makes_good_keys(const trace_value *value, const trace_node *order) {
  if (is_unread_input(value)) return pipit_tensor_count(&value->tensor) <= TRACE_SMALL;
  for (const trace_node *node = order; node; node = node->next) {
    if (node->op->flags & OP_DRAWS) return false;
    for (int i = 0; i < node->input_count; i++) {
      const trace_value *input = node->inputs[i];
      if (!is_unread_input(input)) continue;
      if (OP_TYPE_IN(input->tensor.type, OP_FLOATS)) return false;
      if (pipit_tensor_count(&input->tensor) > INDIRECT_KEY_LIMIT) return false;
    }
    if (pipit_tensor_count(&node->outputs[0]->tensor) > TRACE_SMALL &&
        !node->outputs[0]->constant) {
      return false;
    }
  }
  return true;
}

const pipit_tensor *trace_read(trace *t, trace_value *value) {
  many_axes_refuse(t, value, "planning");
  if (t->status != PIPIT_OK) return NULL;
  trace_node *order = order_for(t, &value, 1);
  if (!value->constant && !makes_good_keys(value, order)) {
    if (!t->may_read_all) {
      trace_check(t, OP_FAIL(PIPIT_INVALID, "a shape depends on computed data"));
      t->needs_data = true;
      return NULL;
    }
    t->read_all = true;
  }
  if (is_unread_input(value)) make_key(t, value);
  for (trace_node *node = order; node && t->status == PIPIT_OK; node = node->next) {
    for (int i = 0; i < node->input_count; i++) {
      if (is_unread_input(node->inputs[i])) make_key(t, node->inputs[i]);
    }
    if (t->status == PIPIT_OK) trace_fold(t, node);
  }
  if (t->status == PIPIT_OK) align(t, value);
  return t->status == PIPIT_OK ? &value->tensor : NULL;
}

const pipit_tensor *trace_read_key(trace *t, trace_value *value) {
  if (t->status == PIPIT_OK && is_unread_input(value)) make_key(t, value);
  return trace_read(t, value);
}

const pipit_tensor *trace_peek_within(trace *t, trace_value *value, double budget) {
  if (!value->constant) return NULL;
  double work = 0;
  for (const trace_node *node = order_for(t, &value, 1); node; node = node->next) {
    work += work_of(node);
  }
  bool cheap = work <= budget && t->work + work <= TRACE_WORK_LIMIT / 4.0;
  return value->tensor.data || cheap ? trace_read(t, value) : NULL;
}

const pipit_tensor *trace_peek(trace *t, trace_value *value) {
  return trace_peek_within(t, value, TRACE_WORK_LIMIT);
}
