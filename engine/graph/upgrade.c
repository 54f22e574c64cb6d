// Brings nodes of older opsets to the newest form, so that each operator is written once.
#include <string.h>

#include "engine/graph/builder.h"

typedef struct change change;

// One difference between an operator's old form and its newest.
struct change {
  const char *ops;  // names, each followed by a space
  int before;       // the first opset that no longer needs it
  pipit_status (*apply)(const graph_scope *scope, graph_node *node, const change *row);
  pipit_attribute attribute;  // the one concerned; with values where the change sets it
  int input;
  const char *text;
};

static const pipit_attribute *find(const graph_node *node, const change *row) {
  return op_attr_find(node->attrs, row->attribute.name, row->attribute.kind);
}

// Replaces the attribute of that name, or with no values removes it.
static pipit_status put(const graph_scope *scope, graph_node *node, pipit_attribute attribute) {
  pipit_attribute *items;
  GRAPH_NEW(scope, items, node->attrs.count + 1);
  int count = 0;
  for (int i = 0; i < node->attrs.count; i++) {
    if (strcmp(node->attrs.items[i].name, attribute.name)) items[count++] = node->attrs.items[i];
  }
  if (attribute.values) items[count++] = attribute;
  node->attrs = (op_attrs){items, count};
  return PIPIT_OK;
}

static pipit_status set_input(const graph_scope *scope, graph_node *node, int index, int name) {
  graph_ids inputs = {.count = OP_MAX(node->inputs.count, index + 1)};
  GRAPH_NEW(scope, inputs.ids, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    inputs.ids[i] = i == index ? name : i < node->inputs.count ? node->inputs.ids[i] : GRAPH_ABSENT;
  }
  node->inputs = inputs;
  return PIPIT_OK;
}

pipit_status graph_add_beside(const graph_scope *scope, const graph_node *node, const char *op,
                              op_attrs attrs, const int *ids, int input_count) {
  int *own = region_copy(GRAPH_MEMORY(scope), ids, (input_count + 1u) * sizeof *ids);
  if (!own) return OP_NO_MEMORY();
  graph_node added = {
      node->name,     op,           .inputs = {own, input_count}, .outputs = {own + input_count, 1},
      .attrs = attrs, .added = true};
  OP_TRY(graph_count_node(scope->builder));
  OP_TRY(graph_upgrade(scope, &added, GRAPH_NEWEST_OPSET));
  return graph_append_node(scope, added);
}

// Adds a node that gives `to` the value of `from`, in the type of the node's first input.
static pipit_status cast_like_input(const graph_scope *scope, const graph_node *node, int from,
                                    int to) {
  OP_REQUIRE(node->inputs.count > 0, "it has no input");
  return graph_add_beside(scope, node, "CastLike", OP_NO_ATTRS,
                          (int[]){from, node->inputs.ids[0], to}, 2);
}

// ---- The kinds of change

static pipit_status set(const graph_scope *scope, graph_node *node, const change *row) {
  return put(scope, node, row->attribute);
}

static pipit_status old_default(const graph_scope *scope, graph_node *node, const change *row) {
  return find(node, row) ? PIPIT_OK : set(scope, node, row);
}

static pipit_status respell(const graph_scope *scope, graph_node *node, const change *row) {
  bool old = !strcmp(op_attr_string(node->attrs, row->attribute.name, ""), row->text);
  return old ? set(scope, node, row) : PIPIT_OK;
}

static pipit_status renamed(const graph_scope *scope, graph_node *node, const change *row) {
  node->op = row->text;
  return PIPIT_OK;
}

static pipit_status move_attribute(const graph_scope *scope, graph_node *node, const change *row,
                                   bool scalar) {
  const pipit_attribute *old = find(node, row);
  if (!old) return PIPIT_OK;
  OP_REQUIRE(!scalar || old->count == 1, "its attribute '%s' must be one number", old->name);
  pipit_tensor *constant;
  GRAPH_NEW(scope, constant, 1);
  *constant = op_tensor(old->kind == PIPIT_ATTRIBUTE_INTS ? PIPIT_INT64 : PIPIT_FLOAT32, !scalar,
                        (const int64_t[]){old->count});
  constant->data = (void *)old->values;
  int name;
  OP_TRY(graph_name_get(scope, NULL, 0, &name));
  OP_TRY(graph_name_define(scope->builder, name, constant));
  if (scalar) {
    int uncast = name;
    OP_TRY(graph_name_get(scope, NULL, 0, &name));
    OP_TRY(cast_like_input(scope, node, uncast, name));
  }
  OP_TRY(set_input(scope, node, row->input, name));
  return set(scope, node, row);
}

static pipit_status to_list(const graph_scope *scope, graph_node *node, const change *row) {
  return move_attribute(scope, node, row, false);
}

// For the attributes whose empty list means the same as none.
static pipit_status to_optional(const graph_scope *scope, graph_node *node, const change *row) {
  const pipit_attribute *old = find(node, row);
  return old && old->count == 0 ? set(scope, node, row) : to_list(scope, node, row);
}

static pipit_status to_scalar(const graph_scope *scope, graph_node *node, const change *row) {
  return move_attribute(scope, node, row, true);
}

static pipit_status scales_after_roi(const graph_scope *scope, graph_node *node,
                                     const change *row) {
  OP_REQUIRE(node->inputs.count <= 2, "it takes only an input and scales");
  if (node->inputs.count < 2) return PIPIT_OK;
  OP_TRY(set_input(scope, node, 2, node->inputs.ids[1]));
  node->inputs.ids[1] = GRAPH_ABSENT;
  return PIPIT_OK;
}

// pipit's own products take further inputs, for its rewrites to use.
static pipit_status inputs_end(const graph_scope *scope, graph_node *node, const change *row) {
  for (int i = row->input; i < node->inputs.count; i++) {
    OP_REQUIRE(node->inputs.ids[i] == GRAPH_ABSENT, "it takes at most %d inputs", row->input);
  }
  return PIPIT_OK;
}

static pipit_status mask_like_data(const graph_scope *scope, graph_node *node, const change *row) {
  if (node->outputs.count < 2 || node->outputs.ids[1] == GRAPH_ABSENT) return PIPIT_OK;
  int mask = node->outputs.ids[1];
  OP_TRY(graph_name_get(scope, NULL, 0, &node->outputs.ids[1]));
  return cast_like_input(scope, node, node->outputs.ids[1], mask);
}

// A plan can end only between nodes. So the search of input `row->input` stays in this node, and
// another one gives the result its size: see ops/select/select.h.
static pipit_status unravel_after(const graph_scope *scope, graph_node *node, const change *row) {
  OP_REQUIRE(node->inputs.count > row->input && node->outputs.count == 1,
             "it needs its input %d, and one output", row->input);
  enum { INDICES, COUNT, SHAPE, RESULT };
  int *ids;
  GRAPH_NEW(scope, ids, RESULT + 1);
  for (int i = INDICES; i <= SHAPE; i++) OP_TRY(graph_name_get(scope, NULL, 0, &ids[i]));
  ids[RESULT] = node->outputs.ids[0];
  node->outputs = (graph_ids){ids, 2};
  int searched = node->inputs.ids[row->input];
  OP_TRY(graph_add_beside(scope, node, "Shape", OP_NO_ATTRS, (int[]){searched, ids[SHAPE]}, 1));
  return graph_add_beside(scope, node, "pipit.Unravel", (op_attrs){&row->attribute, 1}, ids,
                          RESULT);
}

static pipit_status condition_to_places(const graph_scope *scope, graph_node *node,
                                        const change *row) {
  OP_REQUIRE(node->inputs.count == 2, "it needs two inputs");
  int places;
  OP_TRY(graph_name_get(scope, NULL, 0, &places));
  OP_TRY(graph_add_beside(scope, node, "NonZero", OP_NO_ATTRS, (int[]){node->inputs.ids[1], places},
                          1));
  return set_input(scope, node, 1, places);
}

// See engine/trace/lower/unique.c.
static pipit_status sort_before(const graph_scope *scope, graph_node *node, const change *row) {
  OP_REQUIRE(node->inputs.count == 1, "it needs one input");
  enum { X, ORDER, STARTS, PLACES };
  int *ids;
  GRAPH_NEW(scope, ids, PLACES + 1);
  ids[X] = node->inputs.ids[0];
  for (int i = ORDER; i <= PLACES; i++) OP_TRY(graph_name_get(scope, NULL, 0, &ids[i]));
  node->inputs = (graph_ids){ids, PLACES + 1};
  OP_TRY(graph_add_beside(scope, node, "pipit.SortedOrder", node->attrs, ids, 1));
  OP_TRY(graph_add_beside(scope, node, "pipit.RunStarts", node->attrs, ids, 2));
  return graph_add_beside(scope, node, "NonZero", OP_NO_ATTRS, ids + STARTS, 1);
}

static pipit_status refuse(const graph_scope *scope, graph_node *node, const change *row) {
  graph_refuse(scope->builder, "node", node->name, "%s (ai.onnx, before opset %d) %s", node->op,
               row->before, row->text);
  return PIPIT_OK;
}

static pipit_status refuse_with(const graph_scope *scope, graph_node *node, const change *row) {
  return find(node, row) ? refuse(scope, node, row) : PIPIT_OK;
}

static pipit_status refuse_unless(const graph_scope *scope, graph_node *node, const change *row) {
  return op_attr_int(node->attrs, row->attribute.name, 0) ? PIPIT_OK : refuse(scope, node, row);
}

static pipit_status refuse_outputs(const graph_scope *scope, graph_node *node, const change *row) {
  for (int i = 1; i < node->outputs.count; i++) {
    if (node->outputs.ids[i] != GRAPH_ABSENT) return refuse(scope, node, row);
  }
  return PIPIT_OK;
}

// ---- The table. Rows apply in order, so Upsample becomes Resize only after its own.

#define INTS(name) \
  { name, PIPIT_ATTRIBUTE_INTS }
#define FLOATS(name) \
  { name, PIPIT_ATTRIBUTE_FLOATS }
#define EVER INT32_MAX
#define SOFTMAXES "Softmax LogSoftmax Hardmax "

static const change changes[] = {
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor ", 7, refuse_with, INTS("axis"),
     .text = "broadcasting along an axis"},
    {"BatchNormalization Dropout ", 7, refuse_unless, INTS("is_test"), .text = "in training mode"},
    {"BatchNormalization ", 14, refuse_outputs, .text = "in training mode"},
    {"Cast ", 6, refuse, .text = "with a type's name"},
    {"Clip ", 11, to_scalar, FLOATS("min"), 1},
    {"Clip ", 11, to_scalar, FLOATS("max"), 2},
    {"Compress ", EVER, condition_to_places},
    {"Concat ", 4, old_default, OP_INT("axis", 1)},
    {"Conv ConvTranspose ", EVER, inputs_end, .input = 3},
    {"DFT ", 20, old_default, OP_INT("axis", 1)},
    {"DFT ", 20, to_list, INTS("axis"), 2},
    {"Dropout ", 10, mask_like_data},
    {"Dropout ", 12, set, FLOATS("ratio")},
    {"GlobalLpPool ", 2, refuse_with, FLOATS("p"), .text = "with a fractional p"},
    {"GridSample ", 20, respell, OP_STRING("mode", "linear"), .text = "bilinear"},
    {"GridSample ", 20, respell, OP_STRING("mode", "cubic"), .text = "bicubic"},
    {"HammingWindow ", 29, old_default, OP_FLOAT("alpha", 25 / 46.0f)},
    {"HammingWindow ", 29, old_default, OP_FLOAT("beta", 21 / 46.0f)},
    {"LpPool ", 2, refuse_with, FLOATS("p"), .text = "with a fractional p"},
    {"MatMul ", EVER, inputs_end, .input = 2},
    {"NonMaxSuppression ", EVER, unravel_after, OP_INT("as_rows", 1), 1},
    {"NonZero ", EVER, unravel_after, OP_INT("as_rows", 0), 0},
    {"Pad ", 2, refuse, .text = "with paddings"},
    {"Pad ", 11, to_list, INTS("pads"), 1},
    {"Pad ", 11, to_scalar, FLOATS("value"), 2},
    {"PRelu ", 7, refuse, .text = "with a slope for each channel"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare ",
     18, to_optional, INTS("axes"), 1},
    {"ReduceSum Squeeze ", 13, to_optional, INTS("axes"), 1},
    {"Reshape ", 5, to_list, INTS("shape"), 1},
    {"Resize ", 11, scales_after_roi},
    {"Resize ", 11, old_default, OP_STRING("coordinate_transformation_mode", "asymmetric")},
    {"Resize ", 11, old_default, OP_STRING("nearest_mode", "legacy")},
    {"RoiAlign ", 16, old_default,
     OP_STRING("coordinate_transformation_mode", "output_half_pixel")},
    {"Scatter ", EVER, renamed, .text = "ScatterElements"},
    {"Selu ", 6, old_default, OP_FLOAT("alpha", 1.6732f)},
    {"Selu ", 6, old_default, OP_FLOAT("gamma", 1.0507f)},
    {"Slice ", 10, to_list, INTS("starts"), 1},
    {"Slice ", 10, to_list, INTS("ends"), 2},
    {"Slice ", 10, to_optional, INTS("axes"), 3},
    {SOFTMAXES, 13, old_default, OP_INT("axis", 1)},
    {SOFTMAXES, 13, set, OP_INT("flatten", 1)},
    {"Split ", 13, to_optional, INTS("split"), 1},
    {"Tile ", 6, refuse, .text = "along one axis"},
    {"TopK ", 10, to_list, INTS("k"), 1},
    {"Unique ", EVER, sort_before},
    {"Unsqueeze ", 13, to_list, INTS("axes"), 1},
    {"Upsample ", 7, refuse_with, FLOATS("width_scale"), .text = "with width_scale"},
    {"Upsample ", 9, to_list, FLOATS("scales"), 1},
    {"Upsample ", EVER, respell, OP_STRING("mode", "linear"), .text = "bilinear"},
    {"Upsample ", EVER, set, OP_STRING("coordinate_transformation_mode", "asymmetric")},
    {"Upsample ", EVER, set, OP_STRING("nearest_mode", "floor")},
    {"Upsample ", EVER, scales_after_roi},
    {"Upsample ", EVER, renamed, .text = "Resize"},
};

pipit_status graph_upgrade(const graph_scope *scope, graph_node *node, int64_t opset) {
  for (const change *row = changes; row < changes + OP_COUNT(changes); row++) {
    if (!graph_is_listed(row->ops, node->op)) continue;
    if (opset < row->before || row->before == EVER) {
      OP_TRY(row->apply(scope, node, row));
    } else if (row->input) {
      OP_REQUIRE(!find(node, row), "since opset %d, '%s' is input %d and not an attribute",
                 row->before, row->attribute.name, row->input);
    } else if (row->apply == refuse_with) {
      OP_REQUIRE(!find(node, row), "since opset %d, it has no attribute '%s' of this kind",
                 row->before, row->attribute.name);
    }
  }
  return PIPIT_OK;
}
