#include "models/net.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "models/folder.h"

static void release_checkpoint(void *weights) { checkpoint_close(weights); }

pipit_status net_complete(net *n, void (*architecture)(net *), const char *base,
                          pipit_model **model) {
  checkpoint *weights = (checkpoint *)n->weights;
  n->module = "";
  n->texts = json_array();
  n->scope = n->base = weights && checkpoint_has_prefix(weights, base) ? base : "";
  n->status = pipit_builder_create(0, &n->builder);
  if (net_ok(n)) {
    n->status = pipit_builder_add_release(n->builder, release_checkpoint, weights);
  } else {
    checkpoint_close(weights);
  }
  if (net_ok(n)) architecture(n);
  if (net_ok(n)) n->status = pipit_builder_finish(n->builder, model);
  pipit_builder_destroy(n->builder);
  json_decref(n->texts);
  return n->status;
}

const char *net_text(net *n, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  json_t *text = json_vsprintf(format, arguments);
  va_end(arguments);
  if (json_array_append_new(n->texts, text) == 0) return json_string_value(text);
  NET_FAIL(n, PIPIT_OUT_OF_MEMORY, "out of host memory");
  return "";
}

static net_value new_value(net *n, const char *kind) {
  return net_text(n, "%s/%s_%d", n->module, kind, n->value_count++);
}

static void add_node(net *n, const char *op, const pipit_attribute *attributes,
                     const net_value *inputs, net_value output) {
  int input_count = 0, attribute_count = 0;
  while (inputs[input_count]) input_count++;
  while (attributes && attributes[attribute_count].name) attribute_count++;
  if (!net_ok(n)) return;
  n->status = pipit_builder_add_node(n->builder, op, inputs, input_count, &output, 1, attributes,
                                     attribute_count);
}

net_value net_node(net *n, const char *op, const pipit_attribute *attributes,
                   const net_value *inputs) {
  net_value output = new_value(n, op);
  add_node(n, op, attributes, inputs, output);
  return output;
}

void net_name(net *n, const char *name, net_value value) {
  add_node(n, "Identity", NULL, (const net_value[]){value, NULL}, name);
}

static void declare(net *n, const char *name, pipit_type type, int rank, const int64_t *shape) {
  static const char *const names[] = {[-NET_BATCH] = "batch_size",
                                      [-NET_LENGTH] = "sequence_length",
                                      [-NET_HEIGHT] = "height",
                                      [-NET_WIDTH] = "width"};
  const char *size_names[PIPIT_MAX_RANK] = {NULL};
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0) size_names[axis] = names[-shape[axis]];
  }
  if (net_ok(n)) n->status = pipit_builder_declare(n->builder, name, type, rank, shape, size_names);
}

net_value net_input(net *n, const char *name, pipit_type type, int rank, const int64_t *shape) {
  if (net_ok(n)) n->status = pipit_builder_add_input(n->builder, name, type, rank, shape);
  if (net_ok(n)) declare(n, name, type, rank, shape);
  return name;
}

net_value net_state(net *n, const char *name, pipit_type type, int rank, const int64_t *shape) {
  if (net_ok(n)) n->status = pipit_builder_add_state(n->builder, name, type, rank, shape);
  return name;
}

void net_typed_output(net *n, const char *name, net_value value, pipit_type type, int rank,
                      const int64_t *shape) {
  net_name(n, name, value);
  if (net_ok(n)) n->status = pipit_builder_add_output(n->builder, name);
  if (net_ok(n)) declare(n, name, type, rank, shape);
}

void net_output(net *n, const char *name, net_value value, int rank, const int64_t *shape) {
  net_typed_output(n, name, value, PIPIT_FLOAT32, rank, shape);
}

net_value net_constant(net *n, pipit_tensor value) {
  net_value name = new_value(n, "Constant");
  if (net_ok(n)) n->status = pipit_builder_add_constant(n->builder, name, &value);
  return name;
}

net_value net_float(net *n, float value) {
  return net_constant(n, (pipit_tensor){&value, PIPIT_FLOAT32});
}

net_value net_int(net *n, int64_t value) {
  return net_constant(n, (pipit_tensor){&value, PIPIT_INT64});
}

net_value net_ints(net *n, int count, const int64_t *values) {
  return net_constant(n, (pipit_tensor){(void *)values, PIPIT_INT64, .rank = 1, .shape = {count}});
}

void net_enter(net *n, const char *module) { n->scope = net_text(n, "%s%s", n->base, module); }

void net_enter_head(net *n) { n->scope = ""; }

bool net_has_weight(net *n, const char *name) {
  return checkpoint_has(n->weights, net_text(n, "%s%s", n->scope, name));
}

static const char *shape_text(net *n, int rank, const int64_t *shape) {
  const char *text = "";
  for (int axis = 0; axis < rank; axis++) {
    text = net_text(n, "%s%s%" PRId64, text, axis ? "x" : "", shape[axis]);
  }
  return rank ? text : "a scalar";
}

static net_value add_weight(net *n, const char *name, int rank, const int64_t *shape,
                            pipit_tensor *weight) {
  name = net_text(n, "%s%s", n->scope, name);
  const char *dot = strrchr(name, '.');
  n->module = net_text(n, "%.*s", dot ? (int)(dot - name) : 0, name);
  *weight = (pipit_tensor){0};
  if (net_ok(n)) n->status = checkpoint_get(n->weights, name, weight);
  if (weight->rank != rank || memcmp(weight->shape, shape, rank * sizeof *shape)) {
    NET_FAIL(n, PIPIT_INVALID, "the tensor '%s' is %s, but " MODELS_CONFIG " makes it %s", name,
             shape_text(n, weight->rank, weight->shape), shape_text(n, rank, shape));
  }
  if (net_ok(n)) n->status = pipit_builder_borrow_constant(n->builder, name, weight, true);
  return name;
}

net_value net_stored_weight(net *n, const char *name, int rank, const int64_t *shape) {
  pipit_tensor weight;
  return add_weight(n, name, rank, shape, &weight);
}

net_value net_weight(net *n, const char *name, int rank, const int64_t *shape) {
  pipit_tensor weight;
  net_value stored = add_weight(n, name, rank, shape, &weight);
  return weight.type == PIPIT_FLOAT32 ? stored : net_to_float(n, stored);
}

net_value net_to_float(net *n, net_value x) {
  return NET_WITH(n, "Cast", ATTRIBUTES(INTS("to", PIPIT_FLOAT32)), x);
}

net_value net_slice(net *n, net_value x, int axis, int64_t start, int64_t end) {
  return NET(n, "Slice", x, NET_INTS(n, start), NET_INTS(n, end), NET_INTS(n, axis));
}

// A Slice is a view, where a Gather would be a copy.
net_value net_select(net *n, net_value x, int axis, int64_t index) {
  return NET(n, "Squeeze", net_slice(n, x, axis, index, index + 1), NET_INTS(n, axis));
}

net_value net_sizes(net *n, net_value x, int start, int end) {
  return NET_WITH(n, "Shape", ATTRIBUTES(INTS("start", start), INTS("end", end)), x);
}
