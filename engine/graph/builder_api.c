// The public builder's additions: they check and copy what the caller gives.
#include <string.h>

#include "engine/graph/builder.h"

static pipit_status get_name(const graph_scope *scope, const char *text, int *name) {
  OP_REQUIRE(text, "a name is NULL");
  return graph_name_get(scope, text, strlen(text), name);
}

static pipit_status get_names(const graph_scope *scope, const char *const *texts, int count,
                              graph_ids *names) {
  OP_REQUIRE(count == 0 || (count > 0 && texts), "a list of %d names is missing", count);
  GRAPH_NEW(scope, names->ids, count);
  names->count = count;
  for (int i = 0; i < count; i++) OP_TRY(get_name(scope, texts[i], &names->ids[i]));
  return PIPIT_OK;
}

static pipit_status copy_text(const graph_scope *scope, const char *text, const char **copy) {
  OP_REQUIRE(text, "a string is NULL");
  *copy = region_copy(GRAPH_MEMORY(scope), text, strlen(text) + 1);
  return *copy ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status copy_tensor(const graph_scope *scope, const pipit_tensor *given, bool with_data,
                                pipit_tensor **copy) {
  OP_REQUIRE(given, "the tensor is NULL");
  OP_TRY(op_tensor_check(given));
  bool strided = false;
  for (int axis = 0; axis < given->rank; axis++) strided |= given->strides[axis] != 0;
  pipit_tensor dense = op_tensor(given->type, given->rank, given->shape);
  size_t bytes = op_tensor_bytes(&dense);
  OP_REQUIRE(!bytes || (given->data && given->memory != PIPIT_DEVICE &&
                        (!strided || op_same_strides(given, &dense))),
             "the tensor must have dense data in host memory");
  dense.data =
      with_data || !bytes ? region_copy(GRAPH_MEMORY(scope), given->data, bytes) : given->data;
  *copy = region_copy(GRAPH_MEMORY(scope), &dense, sizeof dense);
  return dense.data && *copy ? PIPIT_OK : OP_NO_MEMORY();
}

// Points an attribute at copies of what it points at.
static pipit_status copy_values(const graph_scope *scope, pipit_attribute *attribute) {
  int count = attribute->count;
  OP_REQUIRE(count == 0 || (count > 0 && attribute->values), "its %d values are missing", count);
  if (attribute->kind == PIPIT_ATTRIBUTE_TENSOR) {
    OP_REQUIRE(count == 1, "it must hold one tensor");
    pipit_tensor *tensor;
    OP_TRY(copy_tensor(scope, attribute->values, true, &tensor));
    attribute->values = tensor;
  } else if (attribute->kind == PIPIT_ATTRIBUTE_STRINGS) {
    const char *const *given = attribute->values;
    const char **texts;
    GRAPH_NEW(scope, texts, count);
    for (int i = 0; i < count; i++) OP_TRY(copy_text(scope, given[i], &texts[i]));
    attribute->values = texts;
  } else {
    bool ints = attribute->kind == PIPIT_ATTRIBUTE_INTS;
    OP_REQUIRE(ints || attribute->kind == PIPIT_ATTRIBUTE_FLOATS, "its kind is unknown");
    size_t bytes = (size_t)count * (ints ? sizeof(int64_t) : sizeof(float));
    attribute->values = region_copy(GRAPH_MEMORY(scope), attribute->values, bytes);
    if (!attribute->values) return OP_NO_MEMORY();
  }
  return PIPIT_OK;
}

static pipit_status make_port(const char *kind, const char *text, pipit_type type, int rank,
                              const int64_t *shape, pipit_port *port) {
  OP_SUPPORT(type == PIPIT_NO_TYPE || pipit_type_size(type),
             "%s '%s': the element type %s is not supported", kind, text, pipit_type_name(type));
  OP_SUPPORT(rank <= PIPIT_MAX_RANK, "%s '%s' has %d axes; the limit is %d", kind, text, rank,
             PIPIT_MAX_RANK);
  OP_REQUIRE(rank >= -1 && (rank <= 0 || shape), "%s '%s' has no shape of rank %d", kind, text,
             rank);
  *port = (pipit_port){port->name, type, rank};
  for (int axis = 0; axis < rank; axis++) port->shape[axis] = OP_MAX(shape[axis], -1);
  return PIPIT_OK;
}

static pipit_status add_input(const graph_scope *scope, const char *text, pipit_type type, int rank,
                              const int64_t *shape) {
  int name;
  pipit_port port = {0};
  OP_TRY(get_name(scope, text, &name));
  OP_TRY(make_port("input", text, type, rank, shape, &port));
  return graph_add_input(scope, name, port);
}

static pipit_status add_state(const graph_scope *scope, const char *text, pipit_type type, int rank,
                              const int64_t *shape) {
  int name;
  pipit_port port = {0};
  pipit_tensor *state;
  OP_TRY(get_name(scope, text, &name));
  OP_TRY(make_port("state", text, type, rank, shape, &port));
  GRAPH_NEW(scope, state, 1);
  *state = op_tensor(type, rank, port.shape);
  OP_TRY_IN(op_tensor_check(state), "state '%s'", text);
  OP_REQUIRE(pipit_tensor_count(state) > 0, "state '%s' has no elements", text);
  OP_TRY(graph_name_define(scope->builder, name, NULL));
  scope->builder->names[name].state_tensor = state;
  return PIPIT_OK;
}

static pipit_status declare(const graph_scope *scope, const char *text, pipit_type type, int rank,
                            const int64_t *shape, const char *const *size_names) {
  OP_REQUIRE(text, "a name is NULL");
  const pipit_model *model = scope->builder->model;
  int inputs = model->main.inputs.count, found = 0;
  for (int i = 0; i < inputs + model->main.outputs.count; i++) {
    pipit_port *port = i < inputs ? &model->input_ports[i] : &model->main.output_ports[i - inputs];
    if (strcmp(port->name, text) != 0) continue;
    found++;
    OP_TRY(make_port(i < inputs ? "input" : "output", text, type, rank, shape, port));
    for (int axis = 0; size_names && axis < rank; axis++) {
      if (size_names[axis]) OP_TRY(copy_text(scope, size_names[axis], &port->size_names[axis]));
    }
  }
  OP_REQUIRE(found, "'%s' is neither an input nor an output", text);
  return PIPIT_OK;
}

typedef enum constant_data { COPIED, BORROWED, BORROWED_FROM_FILE } constant_data;

static pipit_status add_constant(const graph_scope *scope, const char *text,
                                 const pipit_tensor *value, constant_data data) {
  int name;
  pipit_tensor *copy;
  OP_TRY(get_name(scope, text, &name));
  OP_TRY_IN(copy_tensor(scope, value, data == COPIED, &copy), "constant '%s'", text);
  if (data == BORROWED_FROM_FILE) {
    graph_mapping *part, **list = &scope->builder->model->mappings;
    GRAPH_NEW(scope, part, 1);
    *part = (graph_mapping){*list, copy->data, op_tensor_bytes(copy), .borrowed = true};
    *list = part;
  }
  return graph_name_define(scope->builder, name, copy);
}

static pipit_status add_release(pipit_builder *builder, graph_release given) {
  OP_REQUIRE(builder, "the builder is NULL");
  OP_REQUIRE(!builder->closed, "the builder has already failed or finished");
  given.next = builder->model->releases;
  graph_release *kept = region_copy(&builder->model->memory, &given, sizeof given);
  if (!kept) return OP_NO_MEMORY();
  builder->model->releases = kept;
  return PIPIT_OK;
}

static pipit_status add_node(const graph_scope *scope, const char *op, const char *const *inputs,
                             int input_count, const char *const *outputs, int output_count,
                             const pipit_attribute *attributes, int count) {
  OP_REQUIRE(op, "the operator is NULL");
  OP_REQUIRE(count == 0 || (count > 0 && attributes), "%s's %d attributes are missing", op, count);
  OP_SUPPORT(count <= GRAPH_MAX_ATTRIBUTES, "%s has too many attributes: the limit is %d", op,
             GRAPH_MAX_ATTRIBUTES);
  pipit_attribute *copies;
  GRAPH_NEW(scope, copies, count);
  for (int i = 0; i < count; i++) {
    copies[i] = attributes[i];
    OP_TRY(copy_text(scope, attributes[i].name, &copies[i].name));
    OP_TRY_IN(copy_values(scope, &copies[i]), "%s's attribute '%s'", op, copies[i].name);
  }
  graph_node node = {.attrs = {copies, count}};
  OP_TRY(get_names(scope, inputs, input_count, &node.inputs));
  OP_TRY(get_names(scope, outputs, output_count, &node.outputs));
  char *full = region_copy(GRAPH_MEMORY(scope), op, strlen(op) + 1);
  if (!full) return OP_NO_MEMORY();
  char *dot = strrchr(full, '.');
  if (dot) *dot = '\0';
  node.op = dot ? dot + 1 : full;
  node.name = graph_default_name(scope->builder, &node);
  bool own = !dot || !*full || !strcmp(full, "ai.onnx");
  return graph_add_node(scope, node, own ? "" : full, own ? scope->builder->opset : 1);
}

static pipit_status add_output(const graph_scope *scope, const char *text) {
  int name;
  OP_TRY(get_name(scope, text, &name));
  return graph_add_output(scope, name, (pipit_port){.rank = -1});
}

pipit_status pipit_builder_add_input(pipit_builder *builder, const char *name, pipit_type type,
                                     int rank, const int64_t *shape) {
  GRAPH_WHILE_OPEN(builder, add_input(&builder->main, name, type, rank, shape));
  return PIPIT_OK;
}

pipit_status pipit_builder_add_state(pipit_builder *builder, const char *name, pipit_type type,
                                     int rank, const int64_t *shape) {
  GRAPH_WHILE_OPEN(builder, add_state(&builder->main, name, type, rank, shape));
  return PIPIT_OK;
}

pipit_status pipit_builder_add_constant(pipit_builder *builder, const char *name,
                                        const pipit_tensor *value) {
  GRAPH_WHILE_OPEN(builder, add_constant(&builder->main, name, value, COPIED));
  return PIPIT_OK;
}

pipit_status pipit_builder_borrow_constant(pipit_builder *builder, const char *name,
                                           const pipit_tensor *value, int in_mapped_file) {
  constant_data data = in_mapped_file ? BORROWED_FROM_FILE : BORROWED;
  GRAPH_WHILE_OPEN(builder, add_constant(&builder->main, name, value, data));
  return PIPIT_OK;
}

pipit_status pipit_builder_add_release(pipit_builder *builder, void (*release)(void *context),
                                       void *context) {
  graph_release given = {NULL, release, context};
  pipit_status status =
      release ? add_release(builder, given) : OP_FAIL(PIPIT_INVALID, "the function is NULL");
  if (status != PIPIT_OK && builder) builder->closed = true;
  if (status != PIPIT_OK && release) release(context);
  return status;
}

pipit_status pipit_builder_add_node(pipit_builder *builder, const char *op,
                                    const char *const *inputs, int input_count,
                                    const char *const *outputs, int output_count,
                                    const pipit_attribute *attributes, int attribute_count) {
  GRAPH_WHILE_OPEN(builder, add_node(&builder->main, op, inputs, input_count, outputs, output_count,
                                     attributes, attribute_count));
  return PIPIT_OK;
}

pipit_status pipit_builder_add_output(pipit_builder *builder, const char *name) {
  GRAPH_WHILE_OPEN(builder, add_output(&builder->main, name));
  return PIPIT_OK;
}

pipit_status pipit_builder_declare(pipit_builder *builder, const char *name, pipit_type type,
                                   int rank, const int64_t *shape, const char *const *size_names) {
  GRAPH_WHILE_OPEN(builder, declare(&builder->main, name, type, rank, shape, size_names));
  return PIPIT_OK;
}
