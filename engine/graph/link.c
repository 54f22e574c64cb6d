// The builder's last step: names become values, subgraphs learn what they capture, and every
// graph is put in an order in which it can run.
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "engine/graph/builder.h"
#include "engine/trace/lower.h"

typedef struct value_link {
  const graph *owner;
  const graph_node *captor;  // the last node to have captured it
  int producer;              // among the owner's nodes as they were added, or -1
  bool four_bits;
} value_link;

typedef struct linker {
  pipit_builder *builder;
  value_link *values;
  region scratch;
} linker;

static pipit_status make_values(linker *l) {
  const pipit_builder *builder = l->builder;
  pipit_model *model = builder->model;
  GRAPH_NEW(&builder->main, model->values, model->value_count);
  l->values = region_alloc(&l->scratch, model->value_count, sizeof *l->values);
  if (!l->values) return OP_NO_MEMORY();
  for (int i = 0; i < builder->name_count; i++) {
    const graph_name *name = &builder->names[i];
    if (name->state != GRAPH_DEFINED) continue;
    l->values[name->target] = (value_link){.owner = name->scope->graph, .producer = -1};
    graph_value *value = &model->values[name->target];
    if (name->constant) value->constant = *name->constant;
    value->state = name->state_tensor;
    value->name = name->text;
    value->producer = value->last_reader = -1;
    if (name->scope->prefix && *name->text) {
      char text[256];
      int length = snprintf(text, sizeof text, "%.100s/%.100s", name->scope->prefix, name->text);
      value->name = region_copy(&model->memory, text, (size_t)length + 1);
      if (!value->name) return OP_NO_MEMORY();
    }
  }
  return PIPIT_OK;
}

// Those from `optional` on must be present.
static pipit_status resolve(const linker *l, graph_ids list, int optional) {
  for (int i = 0; i < list.count; i++) {
    OP_TRY(graph_name_resolve(l->builder, &list.ids[i]));
    OP_REQUIRE(i < optional || list.ids[i] != GRAPH_ABSENT, "a required tensor is left out");
  }
  return PIPIT_OK;
}

static void drop_trailing_absent(graph_ids *list) {
  while (list->count > 0 && list->ids[list->count - 1] == GRAPH_ABSENT) list->count--;
}

static pipit_status capture(linker *l, graph_node *node, const graph *subgraph, graph_ids used) {
  pipit_model *model = l->builder->model;
  graph_ids *captures = &node->captures;
  for (int i = 0; i < used.count; i++) {
    int id = used.ids[i];
    if (id == GRAPH_ABSENT || op_present(&model->values[id].constant)) continue;
    if (l->values[id].owner == subgraph || l->values[id].captor == node) continue;
    l->values[id].captor = node;
    captures->ids = region_grow(&model->memory, captures->ids, captures->count, sizeof id);
    if (!captures->ids) return OP_NO_MEMORY();
    captures->ids[captures->count++] = id;
  }
  return PIPIT_OK;
}

// Depth first, with a stack of its own. Nodes that are already in order stay as they are.
static pipit_status sort_nodes(linker *l, graph *g) {
  struct visit {
    enum { UNSEEN, OPEN, PLACED } state;
    int reader;  // the node to go back to
    int next;    // the input, then the capture, to look at
  } *visits = region_alloc(&l->scratch, g->node_count, sizeof *visits);
  const graph_node *nodes = region_copy(&l->scratch, g->nodes, g->node_count * sizeof *nodes);
  if (!visits || !nodes) return OP_NO_MEMORY();
  for (int root = 0, placed = 0; root < g->node_count; root++) {
    if (visits[root].state != UNSEEN) continue;
    visits[root] = (struct visit){OPEN, -1, 0};
    for (int at = root; at >= 0;) {
      const graph_node *node = &nodes[at];
      int i = visits[at].next++, inputs = node->inputs.count;
      if (i == inputs + node->captures.count) {
        g->nodes[placed++] = *node;
        visits[at].state = PLACED;
        at = visits[at].reader;
        continue;
      }
      int id = i < inputs ? node->inputs.ids[i] : node->captures.ids[i - inputs];
      int producer = id != GRAPH_ABSENT && l->values[id].owner == g ? l->values[id].producer : -1;
      if (producer < 0 || visits[producer].state == PLACED) continue;
      OP_REQUIRE(visits[producer].state == UNSEEN, "the graph has a cycle: '%s' depends on itself",
                 l->builder->model->values[id].name);
      visits[producer] = (struct visit){OPEN, at, 0};
      at = producer;
    }
  }
  return PIPIT_OK;
}

static void note_reader(linker *l, const graph *g, graph_ids read, int reader) {
  for (int i = 0; i < read.count; i++) {
    int id = read.ids[i];
    if (id != GRAPH_ABSENT && l->values[id].owner == g)
      l->builder->model->values[id].last_reader = reader;
  }
}

static void note_lifetimes(linker *l, const graph *g) {
  for (int i = 0; i < g->node_count; i++) {
    const graph_node *node = &g->nodes[i];
    note_reader(l, g, node->inputs, i);
    note_reader(l, g, node->captures, i);
    for (int k = 0; k < node->outputs.count; k++) {
      if (node->outputs.ids[k] != GRAPH_ABSENT)
        l->builder->model->values[node->outputs.ids[k]].producer = i;
    }
  }
  note_reader(l, g, g->outputs, INT_MAX);
}

// Four-bit weights are unpacked into bytes, which most operators would take at face value.
static pipit_status link_four_bits(const linker *l, graph_node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    const value_link *input =
        node->inputs.ids[i] == GRAPH_ABSENT ? NULL : &l->values[node->inputs.ids[i]];
    if (!input || !input->four_bits) continue;
    if (!strcmp(node->op, "com.microsoft.GatherBlockQuantized")) node->op = "pipit.GatherFourBits";
    OP_SUPPORT(
        graph_is_listed(
            "Cast DequantizeLinear com.microsoft.DequantizeLinear pipit.GatherFourBits ", node->op),
        "weight '%s' is int4 or uint4, which only Cast, DequantizeLinear and GatherBlockQuantized "
        "take",
        l->builder->model->values[node->inputs.ids[i]].name);
  }
  if (!strcmp(node->op, "pipit.FourBits")) l->values[node->outputs.ids[0]].four_bits = true;
  return PIPIT_OK;
}

static pipit_status link_graph(linker *l, graph *g);

static pipit_status link_node(linker *l, graph_node *node) {
  OP_TRY(resolve(l, node->outputs, OP_VARIADIC));
  if (!node->subgraphs[0]) {
    OP_TRY(resolve(l, node->inputs, OP_VARIADIC));
    drop_trailing_absent(&node->inputs);
    // Split's meaning depends on how many outputs it has, read or not.
    if (lower_signature(node->op)->max_outputs != OP_VARIADIC) drop_trailing_absent(&node->outputs);
    OP_REQUIRE(node->outputs.count, "it has no outputs");
    return link_four_bits(l, node);
  }
  int subgraphs = node->subgraphs[1] ? 2 : 1;
  OP_TRY(resolve(l, node->inputs, subgraphs == 1 ? 2 : 0));  // Loop's first two are optional
  for (int k = 0; k < subgraphs; k++) OP_TRY(link_graph(l, node->subgraphs[k]));
  for (int k = 0; k < subgraphs; k++) {
    const graph *subgraph = node->subgraphs[k];
    for (int i = 0; i < subgraph->node_count; i++) {
      OP_TRY(capture(l, node, subgraph, subgraph->nodes[i].inputs));
      OP_TRY(capture(l, node, subgraph, subgraph->nodes[i].captures));
    }
    OP_TRY(capture(l, node, subgraph, subgraph->outputs));
  }
  return PIPIT_OK;
}

static pipit_status link_graph(linker *l, graph *g) {
  OP_TRY(resolve(l, g->inputs, 0));
  for (int i = 0; i < g->node_count; i++) {
    graph_node *node = &g->nodes[i];
    OP_TRY_IN(link_node(l, node), "node '%s' (%s)", node->name, node->op);
    for (int k = 0; k < node->outputs.count; k++) {
      if (node->outputs.ids[k] != GRAPH_ABSENT) l->values[node->outputs.ids[k]].producer = i;
    }
  }
  OP_TRY_IN(resolve(l, g->outputs, 0), "the graph's outputs");
  OP_TRY(sort_nodes(l, g));
  if (l->builder->decoder && g == l->builder->main.graph)
    OP_TRY(graph_link_decoder(l->builder, &l->scratch));
  note_lifetimes(l, g);
  g->first_start = l->builder->model->start_count;
  l->builder->model->start_count += g->node_count + 1;
  return PIPIT_OK;
}

pipit_status graph_link(pipit_builder *builder) {
  linker l = {.builder = builder};
  pipit_status status = make_values(&l);
  if (status == PIPIT_OK) status = link_graph(&l, &builder->model->main);
  region_free(&l.scratch);
  return status;
}
