// Reads nodes and their attributes, and inlines the calls of a model's own functions.
#include <stdlib.h>
#include <string.h>

#include "engine/onnx/reader.h"

enum { NODE_INPUTS = 1, NODE_OUTPUTS, NODE_NAME, NODE_OP, NODE_ATTRIBUTES };
enum { NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { FUNCTION_NAME = 1, FUNCTION_INPUTS = 4, FUNCTION_OUTPUTS, FUNCTION_NODES = 7 };
enum { FUNCTION_OPSETS = 9, FUNCTION_DOMAIN, FUNCTION_DEFAULTS, FUNCTION_OVERLOAD = 13 };
// An attribute's value is in the field whose number is one more than that of its type.
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE };
enum { VALUE_NONE = 1, VALUE_FLOAT, VALUE_INT, VALUE_STRING, VALUE_TENSOR, VALUE_GRAPH };
enum { VALUE_FLOATS = 7, VALUE_INTS, VALUE_STRINGS, VALUE_SPARSE = 12 };

// Functions let a small file stand for a huge graph, so all that they have us read again counts.
static pipit_status charge(onnx_reader *reader, proto_bytes bytes) {
  OP_SUPPORT(bytes.size <= reader->expansion_left,
             "the model's functions expand too far: the limit is %d MiB more than the file",
             ONNX_MAX_EXPANSION >> 20);
  reader->expansion_left -= bytes.size;
  return PIPIT_OK;
}

static pipit_status read_names(const graph_scope *scope, const proto_message *message, int number,
                               graph_ids *names) {
  OP_SUPPORT(message->count[number] <= GRAPH_MAX_NODES,
             "a node has too many inputs or outputs: the limit is %d", GRAPH_MAX_NODES);
  GRAPH_NEW(scope, names->ids, message->count[number]);
  names->count = 0;
  PROTO_EACH(text, message, number) {
    OP_TRY(graph_name_get(scope, text.data, text.size, &names->ids[names->count++]));
  }
  return PIPIT_OK;
}

// ---- Attributes

// Appends to `list`. A reference to an attribute that the function's call lacks is left out.
static pipit_status list_attributes(const onnx_place *place, const proto_message *message,
                                    int number, onnx_attribute *list, int *count) {
  PROTO_EACH(field, message, number) {
    proto_message attribute;
    OP_TRY(proto_open(field, &attribute));
    proto_bytes name = attribute.last[ATTRIBUTE_NAME];
    proto_bytes reference = attribute.last[ATTRIBUTE_REFERENCE];
    if (!reference.size) {
      list[(*count)++] = (onnx_attribute){name, field, place};
      continue;
    }
    OP_REQUIRE(place->function, "the attribute '%.*s' is a reference, outside any function",
               PROTO_TEXT(name));
    for (int i = 0; i < place->argument_count; i++) {
      const onnx_attribute *argument = &place->arguments[i];
      if (proto_compare(argument->name, reference)) continue;
      OP_TRY(charge(place->reader, argument->definition));
      list[(*count)++] = (onnx_attribute){name, argument->definition, argument->place};
      break;
    }
  }
  return PIPIT_OK;
}

static pipit_status read_numbers(const graph_scope *scope, const proto_message *message, int field,
                                 pipit_attribute *attribute) {
  bool ints = field == VALUE_INT || field == VALUE_INTS;
  size_t width = ints ? 0 : sizeof(float), size = ints ? sizeof(int64_t) : sizeof(float), count;
  OP_TRY(proto_count_numbers(message, field, width, &count));
  OP_SUPPORT(count <= INT32_MAX, "an attribute has too many values");
  void *values = region_alloc(GRAPH_MEMORY(scope), count + 1, size);
  if (!values) return OP_NO_MEMORY();
  proto_read_numbers(message, field, width, size, values);
  attribute->kind = ints ? PIPIT_ATTRIBUTE_INTS : PIPIT_ATTRIBUTE_FLOATS;
  attribute->count = field < VALUE_FLOATS ? 1 : (int)count;  // a writer may leave out a zero
  attribute->values = values;
  return PIPIT_OK;
}

static pipit_status read_strings(const graph_scope *scope, const proto_message *message, int field,
                                 pipit_attribute *attribute) {
  OP_SUPPORT(message->count[field] <= GRAPH_MAX_NAMES, "an attribute has too many values");
  const char **texts;
  GRAPH_NEW(scope, texts, message->count[field] + 1);
  texts[0] = "";
  int count = 0;
  PROTO_EACH(text, message, field) OP_TRY(onnx_read_text(scope, text, &texts[count++]));
  attribute->kind = PIPIT_ATTRIBUTE_STRINGS;
  attribute->count = field == VALUE_STRING ? 1 : count;
  attribute->values = texts;
  return PIPIT_OK;
}

static pipit_status read_tensor(const onnx_place *place, proto_bytes bytes, const graph_node *node,
                                pipit_attribute *attribute) {
  proto_message message;
  pipit_tensor *tensor;
  OP_TRY(proto_open(bytes, &message));
  OP_TRY(onnx_read_constant(place, &message, "node", node->name, &tensor));
  // Operators read their attributes in place, so those must be aligned. A weight need not be.
  if (op_present(tensor) && (uintptr_t)tensor->data % pipit_type_size(tensor->type) &&
      strcmp(node->op, "Constant")) {
    OP_TRY(charge(place->reader, (proto_bytes){.size = op_tensor_bytes(tensor)}));
    tensor->data = region_copy(GRAPH_MEMORY(place->scope), tensor->data, op_tensor_bytes(tensor));
    if (!tensor->data) return OP_NO_MEMORY();
  }
  *attribute = (pipit_attribute){attribute->name, PIPIT_ATTRIBUTE_TENSOR, 1, tensor};
  return PIPIT_OK;
}

static pipit_status read_subgraph(const onnx_place *place, const onnx_attribute *source,
                                  proto_bytes bytes, graph_node *node) {
  graph_scope *scope;
  OP_TRY(graph_scope_open(place->scope, NULL, &scope));
  scope->outer = source->place->scope;
  onnx_place inner = *source->place;
  inner.scope = scope;
  bool second = proto_is(source->name, "else_branch");
  node->subgraphs[second] = scope->graph;
  return onnx_read_graph(&inner, bytes);
}

// Leaves `attribute` without values for a subgraph, and for a kind that it refuses.
static pipit_status read_attribute(const onnx_place *place, const onnx_attribute *source,
                                   graph_node *node, pipit_attribute *attribute) {
  proto_message message;
  OP_TRY(proto_open(source->definition, &message));
  OP_TRY(onnx_read_text(place->scope, source->name, &attribute->name));
  uint64_t field = (uint64_t)proto_int(&message, ATTRIBUTE_TYPE) + 1;
  for (int i = VALUE_FLOAT; field == VALUE_NONE && i <= VALUE_STRINGS; i++) {
    if (message.count[i]) field = i;  // the oldest files give no type
  }
  switch (field) {
    case VALUE_FLOAT:
    case VALUE_FLOATS:
    case VALUE_INT:
    case VALUE_INTS: return read_numbers(place->scope, &message, (int)field, attribute);
    case VALUE_STRING:
    case VALUE_STRINGS: return read_strings(place->scope, &message, (int)field, attribute);
    case VALUE_TENSOR: return read_tensor(place, message.last[field], node, attribute);
    case VALUE_GRAPH: return read_subgraph(place, source, message.last[field], node);
    case VALUE_SPARSE: {
      static const pipit_tensor refused;
      graph_refuse(place->scope->builder, "node", node->name, "the type sparse tensor");
      *attribute = (pipit_attribute){attribute->name, PIPIT_ATTRIBUTE_TENSOR, 1, &refused};
      return PIPIT_OK;
    }
    default:
      if (field == VALUE_NONE || graph_attribute_is_note(attribute->name)) return PIPIT_OK;
      graph_refuse(place->scope->builder, "node", node->name,
                   "%.64s with '%.48s', an attribute of an unsupported kind", node->op,
                   attribute->name);
      return PIPIT_OK;
  }
}

// ---- Functions

static int compare_functions(const void *left, const void *right) {
  const onnx_function *a = left, *b = right;
  int order = proto_compare(a->name, b->name);
  if (!order) order = proto_compare(a->domain, b->domain);
  return order ? order : proto_compare(a->overload, b->overload);
}

pipit_status onnx_read_functions(const onnx_place *place, const proto_message *model, int number) {
  onnx_reader *reader = place->reader;
  OP_SUPPORT(model->count[number] <= GRAPH_MAX_NODES,
             "the model has too many functions: the limit is %d", GRAPH_MAX_NODES);
  GRAPH_NEW(place->scope, reader->functions, model->count[number]);
  PROTO_EACH(field, model, number) {
    proto_message message;
    OP_TRY(proto_open(field, &message));
    reader->functions[reader->function_count++] =
        (onnx_function){onnx_domain(message.last[FUNCTION_DOMAIN]), message.last[FUNCTION_NAME],
                        message.last[FUNCTION_OVERLOAD], field};
  }
  qsort(reader->functions, reader->function_count, sizeof(onnx_function), compare_functions);
  for (size_t i = 1; i < reader->function_count; i++) {
    const onnx_function *function = &reader->functions[i];
    OP_REQUIRE(compare_functions(function - 1, function) ||
                   !proto_compare(function[-1].definition, function->definition),
               "the function '%.*s' has two definitions", PROTO_TEXT(function->name));
  }
  return PIPIT_OK;
}

static pipit_status inline_body(const onnx_place *body, const proto_message *function,
                                const graph_node *call) {
  graph_ids inputs, outputs;
  OP_TRY(read_names(body->scope, function, FUNCTION_INPUTS, &inputs));
  OP_TRY(read_names(body->scope, function, FUNCTION_OUTPUTS, &outputs));
  OP_REQUIRE(call->inputs.count <= inputs.count && call->outputs.count <= outputs.count,
             "it has only %d inputs and %d outputs", inputs.count, outputs.count);
  for (int i = 0; i < inputs.count; i++) {
    int given = i < call->inputs.count ? call->inputs.ids[i] : GRAPH_ABSENT;
    OP_TRY(graph_name_alias(body->scope->builder, inputs.ids[i], given));
  }
  PROTO_EACH(field, function, FUNCTION_NODES) OP_TRY(onnx_read_node(body, field));
  for (int i = 0; i < call->outputs.count; i++) {
    if (call->outputs.ids[i] == GRAPH_ABSENT) continue;
    graph_node result = {call->name, "Identity", .inputs = {&outputs.ids[i], 1},
                         .outputs = {&call->outputs.ids[i], 1}, .added = true};
    OP_TRY(graph_add_node(body->scope, result, "", GRAPH_NEWEST_OPSET));
  }
  return PIPIT_OK;
}

// `arguments` holds the call's attributes, and has room for the function's defaults.
static pipit_status inline_call(const onnx_place *place, const onnx_function *function,
                                const graph_node *call, onnx_attribute *arguments, int count) {
  for (const onnx_place *outer = place; outer; outer = outer->caller) {
    OP_REQUIRE(outer->function != function, "it calls itself");
  }
  OP_TRY(graph_count_node(place->scope->builder));
  OP_TRY(charge(place->reader, function->definition));
  proto_message message;
  OP_TRY(proto_open(function->definition, &message));
  OP_SUPPORT(message.count[FUNCTION_DEFAULTS] <= GRAPH_MAX_ATTRIBUTES,
             "it has too many attributes: the limit is %d", GRAPH_MAX_ATTRIBUTES);
  graph_scope *scope;
  OP_TRY(graph_scope_open(place->scope, call->name, &scope));
  onnx_place body = {place->reader, scope, .function = function, .caller = place};
  OP_TRY(onnx_read_opsets(scope, &message, FUNCTION_OPSETS, &body.opsets));
  OP_TRY(list_attributes(&body, &message, FUNCTION_DEFAULTS, arguments, &count));
  body.arguments = arguments;
  body.argument_count = count;
  return inline_body(&body, &message, call);
}

// ---- Nodes

static int64_t find_opset(onnx_opsets opsets, proto_bytes domain, int64_t fallback) {
  for (int i = opsets.count - 1; i >= 0; i--) {
    if (!proto_compare(opsets.items[i].domain, domain)) return opsets.items[i].version;
  }
  return fallback;
}

static pipit_status read_node(const onnx_place *place, const proto_message *message,
                              onnx_attribute *sources) {
  const graph_scope *scope = place->scope;
  const onnx_reader *reader = place->reader;
  graph_node node = {0};
  OP_TRY(read_names(scope, message, NODE_INPUTS, &node.inputs));
  OP_TRY(read_names(scope, message, NODE_OUTPUTS, &node.outputs));
  OP_TRY(onnx_read_text(scope, message->last[NODE_OP], &node.op));
  if (message->last[NODE_NAME].size) {
    OP_TRY(onnx_read_text(scope, message->last[NODE_NAME], &node.name));
  } else {
    node.name = graph_default_name(scope->builder, &node);
  }
  int count = 0;
  OP_TRY(list_attributes(place, message, NODE_ATTRIBUTES, sources, &count));

  onnx_function key = {onnx_domain(message->last[NODE_DOMAIN]), message->last[NODE_OP],
                       message->last[NODE_OVERLOAD]};
  const onnx_function *function =
      bsearch(&key, reader->functions, reader->function_count, sizeof key, compare_functions);
  if (function) {
    OP_TRY_IN(inline_call(place, function, &node, sources, count), "function '%.64s'", node.op);
    return PIPIT_OK;
  }

  pipit_attribute *attributes;
  GRAPH_NEW(scope, attributes, count);
  node.attrs.items = attributes;
  for (int i = 0; i < count; i++) {
    OP_TRY(read_attribute(place, &sources[i], &node, &attributes[node.attrs.count]));
    if (attributes[node.attrs.count].values) node.attrs.count++;
  }
  int64_t opset = find_opset(place->opsets, key.domain, find_opset(reader->opsets, key.domain, 0));
  OP_REQUIRE(opset > 0 || key.domain.size,
             "the model names no opset for %s and ONNX's other operators", node.op);
  const char *domain = "";
  if (key.domain.size) OP_TRY(onnx_read_text(scope, key.domain, &domain));
  return graph_add_node(scope, node, domain, opset);
}

pipit_status onnx_read_node(const onnx_place *place, proto_bytes bytes) {
  proto_message message;
  OP_TRY(proto_open(bytes, &message));
  OP_SUPPORT(message.count[NODE_ATTRIBUTES] <= GRAPH_MAX_ATTRIBUTES,
             "a node has too many attributes: the limit is %d", GRAPH_MAX_ATTRIBUTES);
  // Not on the stack, which nested graphs would multiply.
  onnx_attribute *sources = malloc(sizeof *sources * 2 * GRAPH_MAX_ATTRIBUTES);
  pipit_status status = sources ? read_node(place, &message, sources) : OP_NO_MEMORY();
  free(sources);
  return status;
}
