#include "engine/runtime/control.h"

#include <stdlib.h>
#include <string.h>

#include "ops/core/element.h"

// One of a Loop's outputs that gains a row in each trip.
typedef struct scan {
  pipit_tensor row;
  queue_block rows;
} scan;

static const pipit_tensor *tensor_of(const executor *e, int value) {
  const pipit_tensor *weight = &e->model->values[value].constant;
  return op_present(weight) ? weight : &e->values.tensors[value];
}

static pipit_status read_number(executor *e, int value, const char *what, int64_t *number) {
  const pipit_tensor *tensor = tensor_of(e, value);
  OP_REQUIRE(pipit_tensor_count(tensor) == 1, "the %s has the shape %s; it must be one value", what,
             op_shape_text(tensor).text);
  const void *data = tensor->data;
  if (tensor->memory != PIPIT_HOST) OP_TRY(values_fetch(&e->values, value, &data));
  max_align_t aligned;
  memcpy(&aligned, data, pipit_type_size(tensor->type));
  *number = op_get_int(&(pipit_tensor){&aligned, tensor->type}, 0);
  return PIPIT_OK;
}

static pipit_status run_subgraph(executor *e, const graph *g, program **last) {
  program *first = NULL;
  OP_TRY(executor_find(e, g, 0, &first));
  return control_run_graph(e, first, last);
}

static pipit_status store_output(executor *e, const program *p, int index, int value) {
  pipit_tensor output = executor_output(e, p, index);
  return values_store(&e->values, value, &output);
}

static pipit_status run_if(executor *e, const graph_node *node) {
  int64_t condition = 0;
  OP_TRY(read_number(e, node->inputs.ids[0], "condition", &condition));
  program *last = NULL;
  OP_TRY(run_subgraph(e, node->subgraphs[!condition], &last));
  for (int i = 0; i < node->outputs.count; i++) {
    OP_TRY(store_output(e, last, i, node->outputs.ids[i]));
  }
  return PIPIT_OK;
}

static pipit_status append_row(queue *q, scan *s, int64_t trip, int64_t most_trips,
                               const pipit_tensor *row) {
  OP_REQUIRE(trip == 0 || (row->type == s->row.type && op_same_shape(row, &s->row)),
             "a scan output's shape changed from %s to %s", op_shape_text(&s->row).text,
             op_shape_text(row).text);
  s->row = *row;
  size_t bytes = op_tensor_bytes(row), used = (size_t)trip * bytes;
  if (used + bytes > s->rows.bytes) {
    queue_block larger = {s->rows.memory};
    OP_TRY_IN(queue_reserve(q, &larger, (size_t)OP_MIN(2 * trip + 1, most_trips) * bytes),
              "making room for a scan output");
    pipit_status status = queue_copy(q, larger.data, s->rows.data, used);
    if (status == PIPIT_OK) status = queue_drain(q);
    queue_release(q, &s->rows);
    s->rows = larger;
    OP_TRY(status);
  }
  return bytes ? queue_copy(q, s->rows.data + used, row->data, bytes) : PIPIT_OK;
}

static pipit_status store_rows(executor *e, int value, scan *s, int64_t trips) {
  OP_SUPPORT(s->row.rank < PIPIT_MAX_RANK, "a scan output has more than %d axes", PIPIT_MAX_RANK);
  int64_t shape[PIPIT_MAX_RANK] = {trips};
  memcpy(shape + 1, s->row.shape, (size_t)s->row.rank * sizeof *shape);
  pipit_tensor stacked = op_tensor(s->row.type, s->row.rank + 1, shape);
  OP_TRY(op_tensor_check(&stacked));
  OP_TRY(queue_reserve(&e->queue, &s->rows, 0));
  return values_adopt(&e->values, value, stacked, &s->rows);
}

// With no trips, a row's type and shape come from planning the body, where that gets to its end.
// Else they are as declared, with 0 for an unknown size.
static void guess_rows(executor *e, const graph *body, scan *scans, int count) {
  program *p = NULL;
  bool planned = executor_find(e, body, 0, &p) == PIPIT_OK && p->plan.last;
  for (int i = 0, output = body->outputs.count - count; i < count; i++, output++) {
    pipit_port port = body->output_ports[output];
    for (int axis = 0; axis < port.rank; axis++) port.shape[axis] = OP_MAX(port.shape[axis], 0);
    scans[i].row = planned ? p->plan.outputs[output].tensor
                           : op_tensor(port.type ? port.type : PIPIT_FLOAT32, OP_MAX(port.rank, 0),
                                       port.shape);
  }
}

static int optional_input(const graph_node *node, int index) {
  return index < node->inputs.count ? node->inputs.ids[index] : GRAPH_ABSENT;
}

// The body takes the trip, the condition and the carried values. It gives the condition, the
// carried values and a row of each scan.
static pipit_status run_trips(executor *e, const graph_node *node, scan *scans, int scan_count) {
  const graph *body = node->subgraphs[0];
  const int *parameters = body->inputs.ids;
  int carried = body->inputs.count - 2, most = optional_input(node, 0);
  int64_t limit = INT64_MAX, going = 1, trip = 0;
  if (most != GRAPH_ABSENT) OP_TRY(read_number(e, most, "trip count", &limit));
  bool counted_only = most != GRAPH_ABSENT && optional_input(node, 1) == GRAPH_ABSENT;
  if (optional_input(node, 1) != GRAPH_ABSENT) {
    OP_TRY(read_number(e, node->inputs.ids[1], "condition", &going));
  }
  OP_TRY(values_store(&e->values, parameters[1], &(pipit_tensor){&(bool){going != 0}, PIPIT_BOOL}));
  for (int i = 2; i < body->inputs.count; i++) {
    OP_REQUIRE(optional_input(node, i) != GRAPH_ABSENT, "input %d is missing", i);
    OP_TRY(values_store(&e->values, parameters[i], tensor_of(e, node->inputs.ids[i])));
  }
  for (int i = 0; limit > 1 && going && i < node->captures.count; i++) {
    int id = node->captures.ids[i];
    if (!e->model->values[id].state) OP_TRY(values_lend(&e->values, id));
  }
  for (;; trip++) {
    OP_TRY(values_store(&e->values, parameters[0], &(pipit_tensor){&trip, PIPIT_INT64}));
    if (trip >= limit || !going) break;
    program *last = NULL;
    OP_TRY(run_subgraph(e, body, &last));
    for (int i = 0; i < scan_count; i++) {
      pipit_tensor row = executor_output(e, last, 1 + carried + i);
      OP_TRY(append_row(&e->queue, &scans[i], trip, limit, &row));
    }
    for (int i = 0; i <= carried; i++) OP_TRY(store_output(e, last, i, parameters[1 + i]));
    if (!counted_only) OP_TRY(read_number(e, parameters[1], "condition", &going));
  }
  if (trip == 0) guess_rows(e, body, scans, scan_count);
  for (int i = 0; i < node->outputs.count; i++) {
    int value = node->outputs.ids[i];
    OP_TRY(i < carried ? values_store(&e->values, value, &e->values.tensors[parameters[2 + i]])
                       : store_rows(e, value, &scans[i - carried], trip));
  }
  return PIPIT_OK;
}

static pipit_status run_loop(executor *e, const graph_node *node) {
  const graph *body = node->subgraphs[0];
  int scan_count = body->outputs.count - (body->inputs.count - 1);
  scan *scans = calloc((size_t)scan_count + 1, sizeof *scans);
  if (!scans) return OP_NO_MEMORY();
  for (int i = 0; i < scan_count; i++) scans[i].rows.memory = queue_memory(&e->queue);
  pipit_status status = run_trips(e, node, scans, scan_count);
  if (status == PIPIT_OK) status = queue_wait(&e->queue);
  queue_abandon(&e->queue);
  for (int i = 0; i < scan_count; i++) queue_release(&e->queue, &scans[i].rows);
  free(scans);
  return status;
}

pipit_status control_run_graph(executor *e, program *first, program **last) {
  const graph *g = first->plan.graph;
  for (program *p = first;;) {
    OP_TRY(executor_start(e, p));
    *last = p;
    if (p->plan.last) return PIPIT_OK;
    for (int i = 0; i < p->plan.output_count; i++) {
      OP_TRY(store_output(e, p, i, p->plan.outputs[i].value));
    }
    int next = p->plan.end;
    if (next == p->plan.start) {
      const graph_node *node = &g->nodes[next++];
      OP_TRY_IN(!strcmp(node->op, "If") ? run_if(e, node) : run_loop(e, node), "node '%s' (%s)",
                node->name, node->op);
    }
    OP_TRY(executor_find(e, g, next, &p));
  }
}
