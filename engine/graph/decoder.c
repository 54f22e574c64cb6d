// Putting an ONNX decoder on a runner's caches. Its GroupQueryAttention nodes then take the
// position from the device, so the nodes that work it out from the attention mask are dropped.
#include <string.h>

#include "engine/graph/builder.h"

enum { PAST_KEY = 3, PAST_VALUE, LAST_KEYS, TOTAL, SCORE_BIAS = 10 };

// A value that no run can have.
typedef struct lost_value {
  const char *origin;  // the name of the input or the cache that it needs, or NULL
  bool uniform;        // it is the same for every key, as a mask that hides nothing is
} lost_value;

static bool is_state(const pipit_model *model, const graph_node *node, int input) {
  int id = input < node->inputs.count ? node->inputs.ids[input] : GRAPH_ABSENT;
  return id != GRAPH_ABSENT && model->values[id].state;
}

static lost_value loss_of(const lost_value *lost, int id) {
  return id == GRAPH_ABSENT ? (lost_value){0} : lost[id];
}

// What the values from `first` to before `end` of a list add to `loss`.
static lost_value add_losses(lost_value loss, const lost_value *lost, graph_ids ids, int first,
                             int end) {
  for (int i = first; i < OP_MIN(end, ids.count); i++) {
    lost_value own = loss_of(lost, ids.ids[i]);
    if (own.origin && (!loss.origin || !own.uniform)) loss = own;
  }
  return loss;
}

static lost_value loss_of_node(const lost_value *lost, const graph_node *node) {
  lost_value loss = add_losses((lost_value){0}, lost, node->inputs, 0, OP_VARIADIC);
  loss = add_losses(loss, lost, node->captures, 0, OP_VARIADIC);
  if (!loss.origin) return loss;
  bool selects = graph_is_listed("Gather Slice ", node->op) && node->inputs.count > 0 &&
                 loss_of(lost, node->inputs.ids[0]).origin;
  loss.uniform &= selects || graph_is_listed(
                                 "Add Cast Concat ConstantOfShape Equal Expand Identity Mul "
                                 "Reshape Shape Squeeze Sub Unsqueeze Where ",
                                 node->op);
  return loss;
}

static lost_value use_caches(const graph_decoder *decoder, const lost_value *lost,
                             graph_node *node) {
  int *in = node->inputs.ids;
  node->op = "pipit.CachedGroupQueryAttention";
  in[LAST_KEYS] = decoder->position;
  in[TOTAL] = GRAPH_ABSENT;
  if (node->inputs.count > SCORE_BIAS && loss_of(lost, in[SCORE_BIAS]).uniform) {
    in[SCORE_BIAS] = GRAPH_ABSENT;
  }
  lost_value loss = add_losses((lost_value){0}, lost, node->inputs, 0, PAST_KEY);
  return (lost_value){add_losses(loss, lost, node->inputs, LAST_KEYS, OP_VARIADIC).origin};
}

static void lose(lost_value *lost, graph_ids ids, int first, lost_value loss) {
  for (int i = first; i < ids.count; i++) {
    if (ids.ids[i] != GRAPH_ABSENT) lost[ids.ids[i]] = loss;
  }
}

pipit_status graph_link_decoder(pipit_builder *builder, region *scratch) {
  pipit_model *model = builder->model;
  graph_decoder *decoder = builder->decoder;
  graph *g = &model->main;
  lost_value *lost = region_alloc(scratch, model->value_count, sizeof *lost);
  if (!lost) return OP_NO_MEMORY();
  OP_TRY(graph_name_resolve(builder, &decoder->position));
  for (int i = 0; i < decoder->unfed.count; i++) {
    int id = decoder->unfed.ids[i];
    OP_TRY(graph_name_resolve(builder, &id));
    lost[id] = (lost_value){model->values[id].name, !model->values[id].state};
  }
  int kept = 0;
  for (int i = 0; i < g->node_count; i++) {
    graph_node node = g->nodes[i];
    bool caches = !strcmp(node.op, "com.microsoft.GroupQueryAttention") &&
                  is_state(model, &node, PAST_KEY) && is_state(model, &node, PAST_VALUE) &&
                  node.inputs.count > TOTAL;
    lost_value loss = caches ? use_caches(decoder, lost, &node) : loss_of_node(lost, &node);
    if (caches) {
      lose(lost, node.outputs, 1, lost[node.inputs.ids[PAST_KEY]]);
      node.outputs.count = 1;
    }
    lose(lost, node.outputs, 0, loss);
    if (!loss.origin) g->nodes[kept++] = node;
  }
  g->node_count = kept;
  const char *origin = add_losses((lost_value){0}, lost, g->outputs, 0, OP_VARIADIC).origin;
  OP_SUPPORT(!origin,
             "the decoder needs '%s' for more than GroupQueryAttention, so pipit cannot give it a "
             "cache. Use the model's safetensors, or an export by onnxruntime-genai",
             origin);
  return PIPIT_OK;
}
