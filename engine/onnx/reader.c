// Reads a model and its graphs into the builder.
#include "engine/onnx/reader.h"

#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_FUNCTIONS = 25 };
enum { MODEL_METADATA = 14, METADATA_KEY = 1, METADATA_VALUE = 2 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODES = 1, GRAPH_WEIGHTS = 5, GRAPH_INPUTS = 11, GRAPH_OUTPUTS = 12 };
enum { GRAPH_SPARSE_WEIGHTS = 15, SPARSE_VALUES = 1 };
enum { PORT_NAME = 1, PORT_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_SIZES = 1, SIZE_VALUE = 1, SIZE_NAME = 2 };

// TypeProto's other fields.
static const char *const other_types[] = {
    [4] = "sequence", [5] = "map", [7] = "opaque", [8] = "sparse tensor", [9] = "optional"};

pipit_status onnx_read_text(const graph_scope *scope, proto_bytes bytes, const char **text) {
  char *copy;
  GRAPH_NEW(scope, copy, bytes.size + 1);
  *text = memcpy(copy, bytes.data, bytes.size);
  return PIPIT_OK;
}

pipit_status onnx_read_opsets(const graph_scope *scope, const proto_message *message, int number,
                              onnx_opsets *opsets) {
  OP_SUPPORT(message->count[number] <= ONNX_MAX_OPSETS,
             "too many opsets are imported: the limit is %d", ONNX_MAX_OPSETS);
  GRAPH_NEW(scope, opsets->items, message->count[number]);
  opsets->count = 0;
  PROTO_EACH(field, message, number) {
    proto_message opset;
    OP_TRY(proto_open(field, &opset));
    opsets->items[opsets->count++] = (struct onnx_opset){onnx_domain(opset.last[OPSET_DOMAIN]),
                                                         proto_int(&opset, OPSET_VERSION)};
  }
  return PIPIT_OK;
}

pipit_status onnx_read_constant(const onnx_place *place, const proto_message *message,
                                const char *kind, const char *name, pipit_tensor **tensor) {
  GRAPH_NEW(place->scope, *tensor, 1);
  if (graph_refuse_type(place->scope->builder, kind, name, proto_int(message, ONNX_TENSOR_TYPE))) {
    return PIPIT_OK;
  }
  OP_TRY_IN(onnx_tensor_read(&place->reader->files, message, *tensor), "%s '%s'", kind, name);
  return PIPIT_OK;
}

enum { TYPE_UINT4 = 21, TYPE_INT4 };

// No tensor has a type of four bits. The weight's bytes stay in the file, and a node unpacks them.
static pipit_status read_four_bits(const onnx_place *place, const proto_message *message,
                                   int name) {
  const graph_scope *scope = place->scope;
  struct {
    pipit_tensor levels, bytes;
    int64_t is_signed;
    pipit_attribute attributes[2];
    int input, output;
  } * kept;
  GRAPH_NEW(scope, kept, 1);
  OP_TRY(onnx_tensor_shape(message, PIPIT_UINT8, &kept->levels));
  kept->bytes = op_tensor(PIPIT_UINT8, 1, &(int64_t){(pipit_tensor_count(&kept->levels) + 1) / 2});
  OP_TRY(onnx_tensor_data(&place->reader->files, message, &kept->bytes));
  OP_TRY(graph_name_get(scope, NULL, 0, &kept->input));
  OP_TRY(graph_name_define(scope->builder, kept->input, &kept->bytes));
  kept->is_signed = proto_int(message, ONNX_TENSOR_TYPE) == TYPE_INT4;
  kept->attributes[0] = (pipit_attribute)OP_INTS("shape", kept->levels.rank, kept->levels.shape);
  kept->attributes[1] = (pipit_attribute)OP_INTS("signed", 1, &kept->is_signed);
  kept->output = name;
  return graph_append_node(scope, (graph_node){scope->builder->names[name].text,
                                               "pipit.FourBits",
                                               {kept->attributes, 2},
                                               {&kept->input, 1},
                                               {&kept->output, 1},
                                               .added = true});
}

static pipit_status read_weight(const onnx_place *place, proto_bytes bytes, bool sparse) {
  pipit_builder *builder = place->scope->builder;
  proto_message message;
  OP_TRY(proto_open(bytes, &message));
  if (sparse) OP_TRY(proto_open(message.last[SPARSE_VALUES], &message));
  proto_bytes text = message.last[ONNX_TENSOR_NAME];
  OP_REQUIRE(text.size, "a weight has no name");
  int name;
  OP_TRY(graph_name_get(place->scope, text.data, text.size, &name));
  if (sparse) {
    graph_refuse(builder, "weight", builder->names[name].text, "the type sparse tensor");
    return PIPIT_OK;
  }
  int64_t type = proto_int(&message, ONNX_TENSOR_TYPE);
  if (type == TYPE_UINT4 || type == TYPE_INT4) {
    OP_TRY_IN(read_four_bits(place, &message, name), "weight '%s'", builder->names[name].text);
    return PIPIT_OK;
  }
  pipit_tensor *tensor;
  OP_TRY(onnx_read_constant(place, &message, "weight", builder->names[name].text, &tensor));
  return graph_name_define(builder, name, tensor);
}

// Exporters write -1 and 0 for sizes that they do not know.
static pipit_status read_shape(const graph_scope *scope, const proto_message *shape,
                               pipit_port *port) {
  port->rank = 0;
  PROTO_EACH(field, shape, SHAPE_SIZES) {
    proto_message size;
    OP_TRY(proto_open(field, &size));
    int64_t value = proto_int(&size, SIZE_VALUE);
    if (value <= 0 && size.last[SIZE_NAME].size) {
      OP_TRY(onnx_read_text(scope, size.last[SIZE_NAME], &port->size_names[port->rank]));
    }
    port->shape[port->rank++] = value > 0 ? value : -1;
  }
  return PIPIT_OK;
}

// A decoder's input stands for the builder's tensor of the same name, if there is one.
static pipit_status join_input(const graph_scope *scope, int name) {
  pipit_builder *builder = scope->builder;
  const char *text = builder->names[name].text;
  int given;
  OP_TRY(graph_name_get(&builder->main, text, strlen(text), &given));
  bool defined = builder->names[given].state != GRAPH_UNDEFINED;
  OP_TRY(defined ? graph_name_alias(builder, name, given) : graph_name_define(builder, name, NULL));
  if (defined && !builder->names[given].state_tensor) return PIPIT_OK;
  graph_ids *unfed = &builder->decoder->unfed;
  unfed->ids = region_grow(GRAPH_MEMORY(scope), unfed->ids, unfed->count, sizeof name);
  if (!unfed->ids) return OP_NO_MEMORY();
  unfed->ids[unfed->count++] = name;
  return PIPIT_OK;
}

static pipit_status read_port(const graph_scope *scope, proto_bytes bytes, bool input) {
  pipit_builder *builder = scope->builder;
  const char *kind = input ? "input" : "output";
  proto_message info, type, tensor, shape;
  OP_TRY(proto_open(bytes, &info));
  OP_REQUIRE(info.last[PORT_NAME].size, "an %s has no name", kind);
  int name;
  OP_TRY(graph_name_get(scope, info.last[PORT_NAME].data, info.last[PORT_NAME].size, &name));
  if (input && builder->names[name].constant) return PIPIT_OK;  // old files list weights here too
  if (builder->decoder && scope->graph == builder->main.graph)
    return input ? join_input(scope, name) : PIPIT_OK;
  const char *text = builder->names[name].text;

  OP_TRY(proto_open(info.last[PORT_TYPE], &type));
  OP_TRY(proto_open(type.last[TYPE_TENSOR], &tensor));
  OP_TRY(proto_open(tensor.last[TENSOR_TYPE_SHAPE], &shape));
  for (int i = 0; i < OP_COUNT(other_types); i++) {
    if (!other_types[i] || !type.count[i] || (i == TYPE_SEQUENCE && scope->depth > 0)) continue;
    graph_refuse(builder, kind, text, "the type %s", other_types[i]);
  }
  pipit_port port = {.type = onnx_type(&tensor, TENSOR_TYPE_ELEMENT), .rank = -1};
  graph_refuse_type(builder, kind, text, port.type);
  if (shape.count[SHAPE_SIZES] > PIPIT_MAX_RANK) {
    graph_refuse(builder, kind, text, "more than %d axes", PIPIT_MAX_RANK);
  } else if (tensor.count[TENSOR_TYPE_SHAPE]) {
    OP_TRY(read_shape(scope, &shape, &port));
  }
  return input ? graph_add_input(scope, name, port) : graph_add_output(scope, name, port);
}

pipit_status onnx_read_graph(const onnx_place *place, proto_bytes bytes) {
  proto_message message;
  OP_TRY(proto_open(bytes, &message));
  PROTO_EACH(field, &message, GRAPH_WEIGHTS) OP_TRY(read_weight(place, field, false));
  PROTO_EACH(field, &message, GRAPH_SPARSE_WEIGHTS) OP_TRY(read_weight(place, field, true));
  PROTO_EACH(field, &message, GRAPH_INPUTS) OP_TRY(read_port(place->scope, field, true));
  PROTO_EACH(field, &message, GRAPH_NODES) OP_TRY(onnx_read_node(place, field));
  PROTO_EACH(field, &message, GRAPH_OUTPUTS) OP_TRY(read_port(place->scope, field, false));
  return PIPIT_OK;
}

static pipit_status read_metadata(const graph_scope *scope, const proto_message *message) {
  pipit_model *model = scope->builder->model;
  OP_SUPPORT(message->count[MODEL_METADATA] <= GRAPH_MAX_NODES,
             "the metadata has too many entries: the limit is %d", GRAPH_MAX_NODES);
  GRAPH_NEW(scope, model->metadata, message->count[MODEL_METADATA]);
  PROTO_EACH(field, message, MODEL_METADATA) {
    proto_message pair;
    OP_TRY(proto_open(field, &pair));
    pipit_metadata *entry = &model->metadata[model->metadata_count++];
    OP_TRY(onnx_read_text(scope, pair.last[METADATA_KEY], &entry->key));
    OP_TRY(onnx_read_text(scope, pair.last[METADATA_VALUE], &entry->value));
    entry->value_size = pair.last[METADATA_VALUE].size;
  }
  return PIPIT_OK;
}

static pipit_status read_model(onnx_reader *reader, const graph_scope *scope, proto_bytes bytes) {
  pipit_builder *builder = scope->builder;
  if (reader->files.path) OP_TRY(onnx_files_map(&reader->files, reader->files.path, &bytes));
  proto_message model;
  pipit_status status = proto_open(bytes, &model);
  if (status != PIPIT_OK || !model.count[MODEL_GRAPH]) {
    const char *advice = onnx_files_identify(bytes);
    OP_REQUIRE(!advice, "%s", advice);
    // Writers put the IR version first.
    OP_REQUIRE(bytes.data[0] == MODEL_IR_VERSION << 3, "this is not an ONNX model");
    OP_TRY(status);
    return OP_FAIL(PIPIT_INVALID, "the file has no graph: it is cut off, or not an ONNX model");
  }
  OP_TRY(onnx_read_opsets(&builder->main, &model, MODEL_OPSETS, &reader->opsets));
  struct onnx_opset first = {{""}, 1};
  if (!reader->opsets.count) {
    int64_t version = proto_int(&model, MODEL_IR_VERSION);
    OP_REQUIRE(version == 1 || version == 2, "the model names no opset: the file may be cut off");
    reader->opsets = (onnx_opsets){region_copy(&builder->model->memory, &first, sizeof first), 1};
    if (!reader->opsets.items) return OP_NO_MEMORY();
  }
  OP_TRY(read_metadata(&builder->main, &model));
  reader->expansion_left = bytes.size + ONNX_MAX_EXPANSION;
  onnx_place place = {.reader = reader, .scope = scope};
  OP_TRY(onnx_read_functions(&place, &model, MODEL_FUNCTIONS));
  return onnx_read_graph(&place, model.last[MODEL_GRAPH]);
}

static pipit_status read_file(const graph_scope *scope, const char *path, proto_bytes bytes) {
  onnx_reader reader = {.files = {scope->builder->model, path}};
  scope->builder->reading_file = true;
  pipit_status status = read_model(&reader, scope, bytes);
  scope->builder->reading_file = false;
  onnx_files_close(&reader.files);
  return status;
}

static pipit_status load(const char *path, proto_bytes bytes, pipit_model **model) {
  pipit_builder *builder;
  OP_TRY(pipit_builder_create(0, &builder));
  pipit_status status = read_file(&builder->main, path, bytes);
  if (status == PIPIT_OK) status = pipit_builder_finish(builder, model);
  pipit_builder_destroy(builder);
  return status;
}

pipit_status pipit_model_load(const char *path, pipit_model **model) {
  OP_REQUIRE(model, "the place for the model is NULL");
  *model = NULL;
  OP_REQUIRE(path, "the model's path is NULL");
  OP_TRY_IN(load(path, (proto_bytes){""}, model), "%s", path);
  return PIPIT_OK;
}

pipit_status pipit_model_load_memory(const void *data, size_t size, pipit_model **model) {
  OP_REQUIRE(model, "the place for the model is NULL");
  *model = NULL;
  OP_REQUIRE(data || !size, "the model's data is NULL");
  return load(NULL, (proto_bytes){size ? data : "", size}, model);
}

// The file's names have a scope of their own, as a function's do.
static pipit_status add_decoder(pipit_builder *builder, const char *path, const char *position,
                                const char *logits) {
  OP_REQUIRE(path && position && logits, "the decoder's path or a name is NULL");
  OP_REQUIRE(!builder->decoder, "the builder has a decoder already");
  graph_scope *outer = &builder->main, *scope;
  int result, own;
  GRAPH_NEW(outer, builder->decoder, 1);
  OP_TRY(graph_name_get(outer, position, strlen(position), &builder->decoder->position));
  OP_TRY(graph_name_get(outer, logits, strlen(logits), &result));
  OP_TRY(graph_scope_open(outer, "onnx", &scope));
  OP_TRY(read_file(scope, path, (proto_bytes){""}));
  OP_TRY(graph_name_get(scope, "logits", strlen("logits"), &own));
  // A node, since an alias could lead in a circle.
  return graph_add_beside(outer, &(graph_node){"logits"}, "Identity", OP_NO_ATTRS,
                          (const int[]){own, result}, 1);
}

pipit_status pipit_builder_add_decoder(pipit_builder *builder, const char *path,
                                       const char *position, const char *logits) {
  GRAPH_WHILE_OPEN(builder, add_decoder(builder, path, position, logits));
  return PIPIT_OK;
}
