// Adding inputs, outputs and nodes to a graph, and refusing what pipit does not run.
#include "engine/graph/builder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/trace/custom.h"
#include "engine/trace/lower.h"

// Of pipit's own operators, those that an application may add.
#define BUILDERS_OWN                                                                             \
  "pipit.CachedAttention pipit.LastToken pipit.NextToken pipit.Positions pipit.QuantizedLinear " \
  "pipit.UnlessEmpty "

pipit_status pipit_builder_create(int opset, pipit_builder **builder) {
  OP_REQUIRE(builder, "the place for the builder is NULL");
  *builder = NULL;
  OP_REQUIRE(opset >= 0, "the opset %d is negative", opset);
  pipit_builder *made = calloc(1, sizeof *made);
  pipit_model *model = made ? graph_model_create() : NULL;
  if (!model) {
    free(made);
    return OP_NO_MEMORY();
  }
  made->model = model;
  made->main = (graph_scope){.builder = made, .graph = &model->main};
  made->opset = opset ? opset : GRAPH_NEWEST_OPSET;
  *builder = made;
  return PIPIT_OK;
}

void pipit_builder_destroy(pipit_builder *builder) {
  if (!builder) return;
  pipit_model_destroy(builder->model);
  free(builder->names);
  free(builder->buckets);
  free(builder);
}

void graph_refuse(pipit_builder *builder, const char *kind, const char *name, const char *format,
                  ...) {
  struct graph_refusal refusal = {.count = 1};
  builder->refused_places++;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(refusal.what, sizeof refusal.what, format, arguments);
  va_end(arguments);
  for (int i = 0; i < builder->refusal_count; i++) {
    if (strcmp(builder->refusals[i].what, refusal.what)) continue;
    builder->refusals[i].count++;
    return;
  }
  (void)snprintf(refusal.where, sizeof refusal.where, "%s '%.64s'", kind, name);
  if (builder->refusal_count < GRAPH_MAX_REFUSALS) {
    builder->refusals[builder->refusal_count++] = refusal;
  } else {
    builder->more_refusals = true;
  }
}

bool graph_refuse_type(pipit_builder *builder, const char *kind, const char *name, int64_t number) {
  pipit_type type = (pipit_type)OP_MIN((uint64_t)number, (uint64_t)INT32_MAX);
  if (type == PIPIT_NO_TYPE || pipit_type_size(type)) return false;
  graph_refuse(builder, kind, name, "the type %s", pipit_type_name(type));
  return true;
}

static pipit_status report_refusals(const pipit_builder *builder) {
  // Leaves room for the file's path. Places go first when the list is too long for them.
  enum { ROOM = OP_MESSAGE_SIZE * 3 / 4 };
  size_t needed = 0;
  for (int i = 0; i < builder->refusal_count; i++) {
    needed += strlen(builder->refusals[i].what) + strlen(builder->refusals[i].where) + 24;
  }
  op_message_set("the model uses what pipit does not support");
  int listed = 0;
  for (; listed < builder->refusal_count && strlen(pipit_last_error()) < ROOM; listed++) {
    const struct graph_refusal *refusal = &builder->refusals[listed];
    op_message_set("%s%s %s", pipit_last_error(), listed ? ";" : ":", refusal->what);
    if (needed > ROOM) continue;
    op_message_set("%s at %s", pipit_last_error(), refusal->where);
    if (refusal->count > 1)
      op_message_set("%s and %d more", pipit_last_error(), refusal->count - 1);
  }
  bool more = builder->more_refusals || listed < builder->refusal_count;
  return OP_FAIL(PIPIT_UNSUPPORTED, "%s%s", pipit_last_error(), more ? "; and more" : "");
}

pipit_status pipit_builder_finish(pipit_builder *builder, pipit_model **model) {
  OP_REQUIRE(builder && model, "the builder or the place for the model is NULL");
  *model = NULL;
  OP_REQUIRE(!builder->closed, "the builder has already failed or finished");
  builder->closed = true;
  if (builder->refusal_count) return report_refusals(builder);
  OP_REQUIRE(builder->model->main.outputs.count, "the model has no outputs");
  OP_TRY(graph_link(builder));
  if (builder->has_sequences) OP_TRY(graph_pair_sequences(builder));
  if (builder->refusal_count) return report_refusals(builder);
  *model = builder->model;
  builder->model = NULL;
  return PIPIT_OK;
}

static pipit_status add_port(const graph_scope *scope, graph_ids *list, pipit_port **ports,
                             int name, pipit_port port) {
  OP_SUPPORT(list->count < GRAPH_MAX_NODES,
             "a graph has too many inputs or outputs: the limit is %d", GRAPH_MAX_NODES);
  if (ports) {
    *ports = region_grow(GRAPH_MEMORY(scope), *ports, list->count, sizeof port);
    if (!*ports) return OP_NO_MEMORY();
    port.name = scope->builder->names[name].text;
    (*ports)[list->count] = port;
  }
  list->ids = region_grow(GRAPH_MEMORY(scope), list->ids, list->count, sizeof name);
  if (!list->ids) return OP_NO_MEMORY();
  list->ids[list->count++] = name;
  return PIPIT_OK;
}

pipit_status graph_add_input(const graph_scope *scope, int name, pipit_port port) {
  OP_TRY(graph_name_define(scope->builder, name, NULL));
  pipit_port **ports = scope->depth == 0 ? &scope->builder->model->input_ports : NULL;
  return add_port(scope, &scope->graph->inputs, ports, name, port);
}

pipit_status graph_add_output(const graph_scope *scope, int name, pipit_port port) {
  OP_REQUIRE(name != GRAPH_ABSENT, "an output has no name");
  return add_port(scope, &scope->graph->outputs, &scope->graph->output_ports, name, port);
}

pipit_status graph_append_node(const graph_scope *scope, graph_node node) {
  for (int i = 0; i < node.outputs.count; i++) {
    int name = node.outputs.ids[i];
    if (name != GRAPH_ABSENT) OP_TRY(graph_name_define(scope->builder, name, NULL));
  }
  graph *to = scope->graph;
  to->nodes = region_grow(GRAPH_MEMORY(scope), to->nodes, to->node_count, sizeof node);
  if (!to->nodes) return OP_NO_MEMORY();
  to->nodes[to->node_count++] = node;
  return PIPIT_OK;
}

static pipit_status add_constant_node(const graph_scope *scope, const graph_node *node) {
  OP_REQUIRE(node->attrs.count == 1 && node->outputs.count == 1 && node->inputs.count == 0,
             "it needs one attribute, one output and no input");
  const pipit_attribute *value = node->attrs.items;
  if (value->kind == PIPIT_ATTRIBUTE_TENSOR) {
    return graph_name_define(scope->builder, node->outputs.ids[0], value->values);
  }
  if (value->kind == PIPIT_ATTRIBUTE_STRINGS) {
    graph_refuse(scope->builder, "node", node->name, "the type string");
    return PIPIT_OK;
  }
  bool ints = value->kind == PIPIT_ATTRIBUTE_INTS;
  bool list = !strcmp(value->name, ints ? "value_ints" : "value_floats");
  OP_REQUIRE(
      list || (!strcmp(value->name, ints ? "value_int" : "value_float") && value->count == 1),
      "its attribute '%s' does not hold a value of the kind that it names", value->name);
  pipit_tensor *tensor;
  GRAPH_NEW(scope, tensor, 1);
  *tensor = op_tensor(ints ? PIPIT_INT64 : PIPIT_FLOAT32, list, (const int64_t[]){value->count});
  tensor->data = (void *)value->values;
  return graph_name_define(scope->builder, node->outputs.ids[0], tensor);
}

static pipit_status check_if(const graph_node *node) {
  OP_REQUIRE(node->inputs.count == 1, "it needs one input, the condition");
  for (int i = 0; i < 2; i++) {
    const graph *branch = node->subgraphs[i];
    OP_REQUIRE(branch, "it needs a then_branch and an else_branch");
    OP_REQUIRE(branch->inputs.count == 0 && branch->outputs.count == node->outputs.count,
               "each branch needs no inputs and %d outputs", node->outputs.count);
  }
  return PIPIT_OK;
}

static pipit_status check_loop(const graph_node *node) {
  const graph *body = node->subgraphs[0];
  OP_REQUIRE(body && !node->subgraphs[1], "it needs a body");
  OP_REQUIRE(node->inputs.count >= 2 && node->outputs.count >= node->inputs.count - 2,
             "it needs a trip count and a condition, and an output for each further input");
  OP_REQUIRE(
      body->inputs.count == node->inputs.count && body->outputs.count == node->outputs.count + 1,
      "its body needs %d inputs and %d outputs", node->inputs.count, node->outputs.count + 1);
  return PIPIT_OK;
}

static pipit_status add_operator(const graph_scope *scope, graph_node node, const char *domain,
                                 int64_t opset) {
  pipit_builder *builder = scope->builder;
  graph_node given = node;
  int refused_before = builder->refused_places;
  const char *op = node.op;
  if (*domain) {
    char *full;
    size_t size = strlen(domain) + strlen(op) + 2;
    GRAPH_NEW(scope, full, size);
    (void)snprintf(full, size, "%s.%s", domain, op);
    given.op = node.op = full;
  } else if (!strcmp(op, "Constant")) {
    return add_constant_node(scope, &node);
  } else if (!strcmp(op, "If") || !strcmp(op, "Loop")) {
    OP_TRY(!strcmp(op, "If") ? check_if(&node) : check_loop(&node));
    OP_TRY(graph_check_attributes(builder, &node, domain, opset));
    return graph_append_node(scope, node);
  } else if (!strcmp(op, "Scan")) {
    OP_TRY(graph_check_attributes(builder, &node, domain, opset));
    return graph_add_scan(scope, node, opset);
  } else {
    builder->has_sequences |= graph_is_sequence_operator(op);
    OP_TRY(graph_upgrade(scope, &node, opset));
  }
  bool internal = !strncmp(node.op, "pipit.", 6) &&
                  (builder->reading_file || !graph_is_listed(BUILDERS_OWN, node.op));
  if (strchr(op, '.') || internal || !lower_signature(node.op)) {
    graph_refuse(builder, "node", node.name, "%.64s (%.48s, opset %" PRId64 ")", op,
                 *domain ? domain : "ai.onnx", opset);
    return PIPIT_OK;
  }
  OP_REQUIRE(!node.subgraphs[0] && !node.subgraphs[1], "it cannot have a subgraph");
  // An application checks its own operators' attributes, and a refused old form is listed once.
  if (!custom_find(node.op) && builder->refused_places == refused_before) {
    OP_TRY(graph_check_attributes(builder, &given, domain, opset));
  }
  if (graph_is_listed("BitCast Cast ", node.op)) {
    graph_refuse_type(builder, "node", node.name, op_attr_int(node.attrs, "to", PIPIT_NO_TYPE));
  }
  return graph_append_node(scope, node);
}

pipit_status graph_count_node(pipit_builder *builder) {
  OP_SUPPORT(++builder->node_count <= GRAPH_MAX_NODES,
             "the model has too many nodes: the limit is %d", GRAPH_MAX_NODES);
  return PIPIT_OK;
}

const char *graph_default_name(const pipit_builder *builder, const graph_node *node) {
  for (int i = 0; i < node->outputs.count; i++) {
    if (node->outputs.ids[i] != GRAPH_ABSENT) return builder->names[node->outputs.ids[i]].text;
  }
  return node->op;
}

pipit_status graph_add_node(const graph_scope *scope, graph_node node, const char *domain,
                            int64_t opset) {
  OP_TRY(graph_count_node(scope->builder));
  OP_REQUIRE(*node.op, "a node names no operator");
  OP_TRY_IN(add_operator(scope, node, domain, opset), "node '%s' (%s)", node.name, node.op);
  return PIPIT_OK;
}
