// Gives each sequence a second value, so that plans, Ifs and Loops pass only tensors around. The
// first holds the elements, and the second their layout: see engine/trace/lower/sequence.c.
#include <string.h>

#include "engine/graph/builder.h"

#define TAKERS "ConcatFromSequence SequenceAt SequenceErase SequenceInsert SequenceLength "
#define GIVERS "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SplitToSequence "

typedef struct pairing {
  pipit_builder *builder;
  int to_layout;  // added to a sequence's number
  bool *is_sequence;
  int uses;  // so far
} pairing;

static bool holds_sequence(const pairing *p, graph_ids list, int index) {
  return index < list.count && list.ids[index] != GRAPH_ABSENT && p->is_sequence[list.ids[index]];
}

// Where `like` has a sequence, `shift` places further on, `list` has one too and gains its layout.
static pipit_status add_layouts(pairing *p, graph_ids *list, graph_ids like, int shift) {
  graph_ids paired = {0};
  GRAPH_NEW(&p->builder->main, paired.ids, 2 * (size_t)list->count);
  for (int i = 0; i < list->count; i++) {
    int id = paired.ids[paired.count++] = list->ids[i];
    if (!holds_sequence(p, like, i + shift)) continue;
    paired.ids[paired.count++] = id == GRAPH_ABSENT ? id : id + p->to_layout;
    if (id != GRAPH_ABSENT) p->is_sequence[id] = true;
    p->uses++;
  }
  *list = paired;
  return PIPIT_OK;
}

static pipit_status pair_outputs(pairing *p, graph *g) {
  pipit_port *ports;
  GRAPH_NEW(&p->builder->main, ports, 2 * (size_t)g->outputs.count);
  for (int i = 0, at = 0; i < g->outputs.count; at += 1 + holds_sequence(p, g->outputs, i++)) {
    ports[at] = g->output_ports[i];
  }
  g->output_ports = ports;
  return add_layouts(p, &g->outputs, g->outputs, 0);
}

static pipit_status pair_nodes(pairing *p, graph *g);

static pipit_status pair_if(pairing *p, graph_node *node) {
  graph *then = node->subgraphs[0], *otherwise = node->subgraphs[1];
  OP_REQUIRE(!holds_sequence(p, node->inputs, 0), "its condition is a sequence");
  OP_TRY(pair_nodes(p, then));
  OP_TRY(pair_nodes(p, otherwise));
  for (int i = 0; i < node->outputs.count; i++) {
    OP_REQUIRE(holds_sequence(p, then->outputs, i) == holds_sequence(p, otherwise->outputs, i),
               "output %d is a sequence in only one branch", i);
  }
  OP_TRY(add_layouts(p, &node->outputs, then->outputs, 0));
  OP_TRY(pair_outputs(p, then));
  return pair_outputs(p, otherwise);
}

static pipit_status pair_loop(pairing *p, graph_node *node) {
  graph *body = node->subgraphs[0];
  int uses = p->uses;
  OP_REQUIRE(!holds_sequence(p, node->inputs, 0) && !holds_sequence(p, node->inputs, 1),
             "its trip count or its condition is a sequence");
  OP_TRY(add_layouts(p, &body->inputs, node->inputs, 0));
  OP_TRY(pair_nodes(p, body));
  for (int i = 0; i < body->outputs.count; i++) {
    OP_REQUIRE(holds_sequence(p, body->outputs, i) == holds_sequence(p, node->inputs, i + 1),
               "the body's output %d must be a sequence if, and only if, it starts as one", i);
  }
  node->uses_sequences = p->uses > uses;
  OP_TRY(add_layouts(p, &node->outputs, body->outputs, 1));
  return pair_outputs(p, body);
}

static pipit_status pair_operator(pairing *p, graph_node *node) {
  bool passes = !strcmp(node->op, "Identity") && holds_sequence(p, node->inputs, 0);
  bool takes = passes || graph_is_listed(TAKERS, node->op);
  OP_REQUIRE(!takes || holds_sequence(p, node->inputs, 0), "its input 0 must be a sequence");
  for (int i = takes; i < node->inputs.count; i++) {
    OP_REQUIRE(!holds_sequence(p, node->inputs, i), "its input %d must not be a sequence", i);
  }
  if (passes) node->op = "pipit.SequenceIdentity";
  if (!passes && !graph_is_listed(GIVERS, node->op)) return PIPIT_OK;
  OP_REQUIRE(node->outputs.count == 1, "it must have one output");
  p->is_sequence[node->outputs.ids[0]] = true;
  return add_layouts(p, &node->outputs, node->outputs, 0);
}

static pipit_status pair_nodes(pairing *p, graph *g) {
  for (graph_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
    OP_TRY_IN((node->subgraphs[1]   ? pair_if
               : node->subgraphs[0] ? pair_loop
                                    : pair_operator)(p, node),
              "node '%s' (%s)", node->name, node->op);
    OP_TRY(add_layouts(p, &node->inputs, node->inputs, 0));
    OP_TRY(add_layouts(p, &node->captures, node->captures, 0));
  }
  return PIPIT_OK;
}

bool graph_is_sequence_operator(const char *op) { return graph_is_listed(TAKERS GIVERS, op); }

pipit_status graph_pair_sequences(pipit_builder *builder) {
  pipit_model *model = builder->model;
  pairing p = {builder, model->value_count};
  graph_value *values;
  GRAPH_NEW(&builder->main, values, 2 * (size_t)p.to_layout);
  GRAPH_NEW(&builder->main, p.is_sequence, 2 * (size_t)p.to_layout);
  for (int id = 0; id < p.to_layout; id++) {
    const graph_value *old = &model->values[id];
    values[id] = *old;
    values[id + p.to_layout] =
        (graph_value){"", .producer = old->producer, .last_reader = old->last_reader};
  }
  model->values = values;
  model->value_count *= 2;
  OP_TRY(pair_nodes(&p, &model->main));
  for (int i = 0; i < model->main.outputs.count; i++) {
    if (!holds_sequence(&p, model->main.outputs, i)) continue;
    graph_refuse(builder, "output", model->main.output_ports[i].name, "the type sequence");
  }
  return PIPIT_OK;
}
