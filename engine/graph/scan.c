// A Scan becomes a Loop whose body gathers one row of each scanned input.
#include <string.h>

#include "engine/graph/builder.h"

// The axis and the direction of scanned input or output `index`, of `count`.
static pipit_status turn_attributes(const graph_scope *scope, const graph_node *node, bool input,
                                    int index, int count, op_attrs *attrs) {
  static const char *const lists[2][2] = {{"scan_output_axes", "scan_output_directions"},
                                          {"scan_input_axes", "scan_input_directions"}};
  pipit_attribute *items;
  GRAPH_NEW(scope, items, 2);
  *attrs = (op_attrs){items};
  for (int i = 0; i < 2; i++) {
    const int64_t *values;
    int given = op_attr_ints(node->attrs, lists[input][i], &values);
    OP_REQUIRE(!given || given == count, "its attribute '%s' needs %d values, and has %d",
               lists[input][i], count, given);
    if (given)
      items[attrs->count++] = (pipit_attribute)OP_INTS(i ? "reverse" : "axis", 1, values + index);
  }
  return PIPIT_OK;
}

// Puts `extra` new names, which are defined in `scope`, before the first `kept` of a list.
static pipit_status prepend(const graph_scope *scope, graph_ids *list, int extra, int kept) {
  int *ids;
  GRAPH_NEW(scope, ids, extra + kept + 1);
  for (int i = 0; i < extra; i++) OP_TRY(graph_name_get(scope, NULL, 0, &ids[i]));
  for (int i = 0; i < kept; i++) ids[extra + i] = list->ids[i];
  *list = (graph_ids){ids, extra + kept};
  return PIPIT_OK;
}

// `turned` are the scanned inputs, each with its scanned axis first.
static pipit_status make_loop_body(pipit_builder *builder, graph *body, graph_ids turned) {
  enum { TRIP, GOING, STATES };
  const graph_scope *inner = builder->names[body->inputs.ids[0]].scope;
  int states = body->inputs.count - turned.count;
  const int *rows = body->inputs.ids + states;
  OP_TRY(prepend(inner, &body->inputs, STATES, states));
  const int *parameters = body->inputs.ids;
  for (int i = TRIP; i < STATES; i++) OP_TRY(graph_name_define(builder, parameters[i], NULL));
  for (int i = 0; i < turned.count; i++) {
    graph_node named = {builder->names[rows[i]].text};
    OP_TRY(graph_add_beside(inner, &named, "Gather", OP_NO_ATTRS,
                            (int[]){turned.ids[i], parameters[TRIP], GRAPH_ABSENT}, 2));
    body->nodes[body->node_count - 1].outputs.ids[0] = rows[i];  // which is defined already
  }
  graph scanning = *body;
  body->outputs = (graph_ids){0};
  OP_TRY(graph_add_output(inner, parameters[GOING], (pipit_port){.rank = -1}));
  for (int i = 0; i < scanning.outputs.count; i++) {
    OP_TRY(graph_add_output(inner, scanning.outputs.ids[i], scanning.output_ports[i]));
  }
  return PIPIT_OK;
}

static pipit_status add_scan(const graph_scope *scope, graph_node scan, int64_t scanned) {
  graph *body = scan.subgraphs[0];
  int64_t states = scan.inputs.count - OP_MAX(scanned, 0);
  OP_REQUIRE(scanned > 0 && states >= 0 && scan.outputs.count >= states,
             "num_scan_inputs must count its last inputs, and each other input needs an output");
  OP_REQUIRE(body->inputs.count == scan.inputs.count && body->outputs.count == scan.outputs.count,
             "its body needs %d inputs and %d outputs", scan.inputs.count, scan.outputs.count);
  graph_node loop = {scan.name, "Loop", .inputs = scan.inputs, .outputs = scan.outputs, {body}};
  OP_TRY(prepend(scope, &loop.inputs, 2, (int)states));
  loop.inputs.ids[1] = GRAPH_ABSENT;
  graph_ids turned = {0};
  OP_TRY(prepend(scope, &turned, (int)scanned, 0));
  op_attrs attrs;
  for (int i = 0; i < scanned; i++) {
    OP_TRY(turn_attributes(scope, &scan, true, i, (int)scanned, &attrs));
    OP_TRY(graph_add_beside(scope, &scan, "pipit.ScanInput", attrs,
                            (int[]){scan.inputs.ids[states + i], turned.ids[i]}, 1));
  }
  turned.ids[scanned] = loop.inputs.ids[0];
  OP_TRY(graph_add_beside(scope, &scan, "pipit.ScanLength", OP_NO_ATTRS, turned.ids, (int)scanned));
  for (int i = 0, count = scan.outputs.count - (int)states; i < count; i++) {
    int *stacked = &loop.outputs.ids[states + i], result = *stacked;
    if (result == GRAPH_ABSENT) continue;
    OP_TRY(graph_name_get(scope, NULL, 0, stacked));
    OP_TRY(turn_attributes(scope, &scan, false, i, count, &attrs));
    OP_TRY(graph_add_beside(scope, &scan, "pipit.ScanOutput", attrs, (int[]){*stacked, result}, 1));
  }
  OP_TRY(make_loop_body(scope->builder, body, turned));
  return graph_append_node(scope, loop);
}

// In opset 8 all operands have a batch axis. That is a scan over the batch, around a newer Scan.
static pipit_status add_batched_scan(const graph_scope *scope, graph_node scan, int64_t scanned) {
  if (scan.inputs.count && scan.inputs.ids[0] != GRAPH_ABSENT) {
    graph_refuse(scope->builder, "node", scan.name, "Scan (ai.onnx, opset 8) with sequence_lens");
    return PIPIT_OK;
  }
  OP_REQUIRE(scan.inputs.count > 1, "it has nothing to scan");
  graph_scope *inner;
  OP_TRY(graph_scope_open(scope, NULL, &inner));
  const int64_t *directions = NULL;
  int given = op_attr_ints(scan.attrs, "directions", &directions);
  graph_node one = {scan.name,
                    .attrs = OP_ATTRS(OP_INTS("scan_input_directions", given, directions)),
                    .subgraphs = {scan.subgraphs[0]}};
  scan.inputs = (graph_ids){scan.inputs.ids + 1, scan.inputs.count - 1};
  OP_TRY(prepend(inner, &one.inputs, scan.inputs.count, 0));
  OP_TRY(prepend(inner, &one.outputs, scan.outputs.count, 0));
  pipit_port port = {.rank = -1};
  for (int i = 0; i < one.inputs.count; i++)
    OP_TRY(graph_add_input(inner, one.inputs.ids[i], port));
  for (int i = 0; i < one.outputs.count; i++) {
    OP_TRY(graph_add_output(inner, one.outputs.ids[i], port));
  }
  OP_TRY(add_scan(inner, one, scanned));
  scan.subgraphs[0] = inner->graph;
  return add_scan(scope, scan, scan.inputs.count);
}

pipit_status graph_add_scan(const graph_scope *scope, graph_node scan, int64_t opset) {
  OP_REQUIRE(scan.subgraphs[0] && !scan.subgraphs[1], "it needs a body");
  for (int i = 0; i < scan.attrs.count; i++) {
    const char *name = scan.attrs.items[i].name;
    OP_REQUIRE(opset < 9 ? strncmp(name, "scan_", 5) : strcmp(name, "directions"),
               "its attribute '%s' belongs to another opset", name);
  }
  int64_t scanned = op_attr_int(scan.attrs, "num_scan_inputs", 0);
  return (opset < 9 ? add_batched_scan : add_scan)(scope, scan, scanned);
}
