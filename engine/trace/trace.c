// Applying operators: checks, lowering and shape rules.
#include "engine/trace/trace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/trace/bfloat16.h"
#include "engine/trace/custom.h"
#include "engine/trace/lower.h"
#include "engine/trace/many_axes.h"
#include "ops/core/element.h"
#include "ops/decoding/decoding.h"
#include "ops/evaluate.h"
#include "ops/movement/movement.h"

// Folding at once reads no input larger than this.
#define FOLDED_INPUT_LIMIT 4096
// Constants are compared through this many nodes, each of at most this many inputs.
#define RECIPE_LIMIT 3

bool trace_check(trace *t, pipit_status status) {
  if (t->status == PIPIT_OK && status != PIPIT_OK) {
    t->status = status;
    t->failed = (trace_value){.tensor = {.type = PIPIT_FLOAT32}, .source = -1};
    snprintf(t->message, sizeof t->message, "%s", pipit_last_error());
  }
  return t->status == PIPIT_OK;
}

pipit_status trace_status(const trace *t) {
  return t->status == PIPIT_OK ? PIPIT_OK : OP_FAIL(t->status, "%s", t->message);
}

void *trace_alloc(trace *t, size_t count, size_t size) {
  void *memory = region_alloc(t->memory, OP_MAX(count, 1), OP_MAX(size, 1));
  if (!memory) trace_check(t, OP_NO_MEMORY());
  return memory;
}

bool trace_spend(trace *t, double elements) {
  t->work += elements;
  if (t->work <= TRACE_WORK_LIMIT) return t->status == PIPIT_OK;
  return trace_check(
      t, OP_FAIL(PIPIT_UNSUPPORTED,
                 "finding the model's shapes takes too much work: the limit is %d elements",
                 TRACE_WORK_LIMIT));
}

trace_value *trace_leaf(trace *t, const pipit_tensor *tensor, int source) {
  if (t->value_count == TRACE_VALUE_LIMIT) {
    trace_check(
        t, OP_FAIL(PIPIT_UNSUPPORTED, "the model unfolds into too many tensors: the limit is %d",
                   TRACE_VALUE_LIMIT));
  }
  if (!trace_check(t, op_tensor_check(tensor))) return &t->failed;
  trace_value *value = trace_alloc(t, 1, sizeof *value);
  if (!value) return &t->failed;
  value->tensor = op_tensor(tensor->type, tensor->rank, tensor->shape);
  // An empty tensor is known whatever made it, and any address will do for its data.
  value->tensor.data = pipit_tensor_count(tensor) == 0 ? (void *)value : tensor->data;
  value->constant = value->tensor.data != NULL;
  value->id = t->value_count++;
  value->source = source;
  return value;
}

static pipit_status check_signature(const op_signature *signature, trace_value *const *inputs,
                                    int input_count, int output_count) {
  const char *op = signature->name;
  OP_REQUIRE(input_count >= signature->min_inputs, "%s needs at least %d inputs, and has %d", op,
             signature->min_inputs, input_count);
  OP_REQUIRE(input_count <= signature->max_inputs, "%s takes at most %d inputs, and has %d", op,
             signature->max_inputs, input_count);
  OP_REQUIRE(output_count >= 1 && output_count <= signature->max_outputs,
             "%s cannot have %d outputs", op, output_count);
  int required = signature->max_inputs == OP_VARIADIC ? input_count : signature->min_inputs;
  for (int i = 0; i < required; i++) OP_REQUIRE(inputs[i], "%s needs its input %d", op, i);
  if (input_count > 0 && inputs[0]) {
    pipit_type type = inputs[0]->tensor.type;
    OP_SUPPORT(OP_TYPE_IN(type, signature->types), "%s does not take %s", op,
               pipit_type_name(type));
  }
  return PIPIT_OK;
}

static pipit_status apply_lowered(trace *t, const lower_def *def, op_attrs attrs,
                                  trace_value *const *inputs, int input_count,
                                  trace_value **outputs, int output_count) {
  const op_signature *signature = &def->signature;
  OP_TRY(check_signature(signature, inputs, input_count, output_count));
  int input_slots = signature->max_inputs == OP_VARIADIC ? input_count : signature->max_inputs;
  int output_slots = signature->max_outputs == OP_VARIADIC ? output_count : signature->max_outputs;
  trace_value **slots = trace_alloc(t, (size_t)input_slots + output_slots, sizeof *slots);
  if (!slots) return t->status;
  for (int i = 0; i < input_count; i++) slots[i] = inputs[i];
  lower_call call = {attrs, def->variant, slots, slots + input_slots, input_count, output_count};
  OP_TRY(def->lower(t, &call));
  for (int i = 0; i < output_count; i++) {
    OP_SUPPORT(call.outputs[i], "output %d of %s is not supported", i, signature->name);
    outputs[i] = call.outputs[i];
  }
  return PIPIT_OK;
}

// Runs the shape rule, and makes the node's outputs. `operands` is zeroed scratch.
static pipit_status infer(trace *t, trace_node *node, op_attrs attrs, pipit_tensor *operands) {
  const op_def *op = node->op;
  op_call call = {
      op,          operands, operands + node->input_slots, node->input_count, node->output_count,
      node->params};
  for (int i = 0; i < node->input_count; i++) {
    trace_value *input = node->inputs[i];
    if (!input) continue;
    bool read = OP_HAS_BIT(op->reads, i);
    if (read && !trace_read(t, input)) return t->status;
    call.inputs[i] = input->tensor;
    if (!read) call.inputs[i].data = NULL;
    if (read) node->inputs[i] = NULL;
  }
  OP_TRY(op->infer(attrs, &call));
  unsigned written = decoding_written_inputs(&call);
  for (int i = 0; written && i < node->input_count; i++) {
    OP_REQUIRE(!OP_HAS_BIT(written, i) || node->inputs[i]->is_state,
               "%s changes its input %d, which must therefore be state", op->signature.name, i);
  }
  for (int i = 0; i < node->output_count; i++) {
    call.outputs[i].data = NULL;
    node->outputs[i] = trace_leaf(t, &call.outputs[i], -1);
    node->outputs[i]->producer = node;
  }
  return t->status;
}

// Marks the outputs of a node of constants as constant, and computes them if that is cheap.
static void propagate_constants(trace *t, trace_node *node) {
  if (node->op->flags & OP_DRAWS) return;
  bool known = true, small = true;
  for (int i = 0; i < node->input_count; i++) {
    const trace_value *input = node->inputs[i];
    if (!input) continue;
    if (!input->constant) return;
    known &= input->tensor.data != NULL;
    small &= pipit_tensor_count(&input->tensor) <= FOLDED_INPUT_LIMIT;
  }
  for (int i = 0; i < node->output_count; i++) {
    node->outputs[i]->constant = true;
    small &= pipit_tensor_count(&node->outputs[i]->tensor) <= TRACE_SMALL;
    // Folding would store it as float16, where the planner stores it wide.
    small &= !(node->op->flags & OP_WIDE_RESULT) || node->outputs[i]->tensor.type != PIPIT_FLOAT16;
  }
  if (known && small) trace_fold(t, node);
}

// A cast to the same type, a Pad by nothing, or a Reshape, Expand or Concat that keeps the shape.
static bool changes_nothing(const trace_node *node) {
  const char *op = node->op->signature.name;
  if (!strcmp(op, "Pad")) {
    const movement_pad_params *params = node->params;
    if (memcmp(params->before, (int64_t[PIPIT_MAX_RANK]){0}, sizeof params->before)) return false;
  } else if (strcmp(op, "Cast") && strcmp(op, "Reshape") && strcmp(op, "Expand") &&
             strcmp(op, "Concat")) {
    return false;
  }
  const pipit_tensor *input = &node->inputs[0]->tensor, *output = &node->outputs[0]->tensor;
  return input->type == output->type && op_same_shape(input, output);
}

static bool same_call(const trace_node *a, const trace_node *b, int depth);

// Constants are the same if their data is, or the few nodes that will make them.
static bool same_value(const trace_value *a, const trace_value *b, int depth) {
  if (a == b || !a || !b) return a == b;
  const pipit_tensor *x = &a->tensor, *y = &b->tensor;
  if (!a->constant || !b->constant || x->type != y->type || !op_same_shape(x, y)) return false;
  if (x->data && y->data) {
    bool is_weight = a->source >= 0 && pipit_tensor_count(x) > TRACE_SMALL;
    return !is_weight && !memcmp(x->data, y->data, op_tensor_bytes(x));
  }
  const trace_node *maker = a->producer;
  return depth < RECIPE_LIMIT && maker && b->producer && maker->output_count == 1 &&
         maker->input_count <= RECIPE_LIMIT && same_call(maker, b->producer, depth + 1);
}

static bool same_call(const trace_node *a, const trace_node *b, int depth) {
  bool same = a->op == b->op && a->input_count == b->input_count &&
              a->output_count == b->output_count &&
              !memcmp(a->params, b->params, a->op->params_size);
  for (int i = 0; same && i < a->input_count; i++) {
    same = same_value(a->inputs[i], b->inputs[i], depth);
  }
  for (int i = 0; same && i < a->output_count; i++) {
    const pipit_tensor *x = &a->outputs[i]->tensor, *y = &b->outputs[i]->tensor;
    same = x->type == y->type && op_same_shape(x, y);
  }
  return same;
}

// An earlier node that does the same, or else `node`. Exporters repeat a mask in every layer.
static trace_node *shared(const trace *t, trace_node *node) {
  trace_value *anchor = NULL;
  for (int i = node->input_count - 1; i >= 0; i--) {
    if (node->inputs[i] && !node->inputs[i]->constant) anchor = node->inputs[i];
  }
  if (!anchor) return node;
  trace_node *earlier = t->share_results ? anchor->users : NULL;
  for (int i = 0; earlier && i < TRACE_USER_LIMIT; i++, earlier = earlier->next_user) {
    if (same_call(earlier, node, 0)) return earlier;
  }
  node->next_user = anchor->users;
  return anchor->users = node;
}

static pipit_status apply_primitive(trace *t, const op_def *op, op_attrs attrs,
                                    trace_value *const *inputs, int input_count,
                                    trace_value **outputs, int output_count) {
  OP_TRY(check_signature(&op->signature, inputs, input_count, output_count));

  int input_slots = op_input_slots(op, input_count);
  trace_node *node = trace_alloc(t, 1, sizeof *node);
  trace_value **slots = trace_alloc(t, (size_t)input_slots + output_count, sizeof *slots);
  void *params = trace_alloc(t, 1, op->params_size);
  if (!node || !slots || !params) return t->status;
  for (int i = 0; i < input_count; i++) slots[i] = inputs[i];
  *node = (trace_node){op,          params,       slots,       slots + input_slots,
                       input_count, output_count, input_slots, t->node_name};

  pipit_tensor *operands =
      calloc((size_t)input_slots + op_output_slots(op, output_count), sizeof *operands);
  pipit_status status = operands ? infer(t, node, attrs, operands) : OP_NO_MEMORY();
  free(operands);
  OP_TRY(status);
  if (changes_nothing(node)) {
    outputs[0] = inputs[0];
    return PIPIT_OK;
  }
  propagate_constants(t, node);
  node = shared(t, node);
  for (int i = 0; i < output_count; i++) outputs[i] = node->outputs[i];
  return PIPIT_OK;
}

static trace_operator find_operator(trace *t, const char *name) {
  unsigned hash = 0;
  for (const char *at = name; *at; at++) hash = hash * 31 + (unsigned char)*at;
  trace_operator *slot = &t->recent[hash % OP_COUNT(t->recent)];
  if (slot->primitive && !strcmp(slot->primitive->signature.name, name)) return *slot;
  if (slot->lowered && !strcmp(slot->lowered->signature.name, name)) return *slot;
  slot->primitive = custom_or_own(name);
  slot->lowered = slot->primitive ? NULL : lower_find(name);
  return *slot;
}

void trace_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                 int input_count, trace_value **outputs, int output_count) {
  while (input_count > 0 && !inputs[input_count - 1]) input_count--;
  if (t->status == PIPIT_OK &&
      !many_axes_apply(t, op, attrs, inputs, input_count, outputs, output_count) &&
      !bfloat16_apply(t, op, attrs, inputs, input_count, outputs, output_count)) {
    trace_operator found = find_operator(t, op);
    if (found.primitive) {
      trace_check(t, apply_primitive(t, found.primitive, attrs, inputs, input_count, outputs,
                                     output_count));
    } else if (found.lowered) {
      trace_check(
          t, apply_lowered(t, found.lowered, attrs, inputs, input_count, outputs, output_count));
    } else {
      trace_check(t, OP_FAIL(PIPIT_UNSUPPORTED, "the operator %s is not supported", op));
    }
  }
  for (int i = 0; t->status != PIPIT_OK && i < output_count; i++) outputs[i] = &t->failed;
}

trace_value *trace_apply_one(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                             int input_count) {
  trace_value *output = &t->failed;
  trace_apply(t, op, attrs, inputs, input_count, &output, 1);
  return output;
}

bool trace_outgrows_half(const trace_node *node) {
  bool square = !strcmp(node->op->signature.name, "Mul") && node->inputs[0] == node->inputs[1];
  return square || (node->op->flags & OP_WIDE_RESULT);
}

trace_value *trace_constant(trace *t, const pipit_tensor *tensor) {
  pipit_tensor copy = op_tensor(tensor->type, tensor->rank, tensor->shape);
  if (!trace_check(t, op_tensor_check(&copy))) return &t->failed;
  size_t bytes = op_tensor_bytes(&copy);
  copy.data = trace_alloc(t, 1, bytes);
  if (copy.data && bytes) memcpy(copy.data, tensor->data, bytes);
  return trace_leaf(t, &copy, -1);
}

trace_value *trace_scalar(trace *t, pipit_type type, double value) {
  max_align_t element;
  op_store_double(&element, type, 0, value);
  return trace_constant(t, &(pipit_tensor){&element, type});
}

trace_value *trace_ints(trace *t, int count, const int64_t *values) {
  return trace_constant(t, &(pipit_tensor){(void *)values, PIPIT_INT64, .rank = 1, {count}});
}

trace_value *trace_int(trace *t, int64_t value) {
  return trace_constant(t, &(pipit_tensor){&value, PIPIT_INT64});
}

trace_value *trace_range(trace *t, int64_t first, int64_t count, int trailing) {
  trace_value *end = trace_int(t, (int64_t)((uint64_t)first + (uint64_t)count));
  pipit_tensor range = TRACE(t, "Range", trace_int(t, first), end, trace_int(t, 1))->tensor;
  while (trailing-- > 0) range.shape[range.rank++] = 1;
  return trace_leaf(t, &range, -1);
}

pipit_status trace_read_ints(trace *t, trace_value *value, const char *name, int count,
                             int64_t *values) {
  OP_TRY(trace_status(t));
  OP_REQUIRE(value && pipit_tensor_count(&value->tensor) == count, "%s must have %d value%s", name,
             count, count == 1 ? "" : "s");
  const pipit_tensor *list = trace_read(t, value);
  for (int i = 0; i < count; i++) values[i] = list ? op_get_int(list, i) : 0;
  return trace_status(t);
}

trace_value *trace_reshape(trace *t, trace_value *x, int rank, const int64_t *shape) {
  return TRACE_WITH(t, "Reshape", OP_ATTRS(OP_INT("allowzero", 1)), x, trace_ints(t, rank, shape));
}

trace_value *trace_expand(trace *t, trace_value *x, int rank, const int64_t *shape) {
  return TRACE(t, "Expand", x, trace_ints(t, rank, shape));
}

trace_value *trace_transpose(trace *t, trace_value *x, const int64_t *order) {
  return TRACE_WITH(t, "Transpose", OP_ATTRS(OP_INTS("perm", x->tensor.rank, order)), x);
}

trace_value *trace_swap_last_axes(trace *t, trace_value *x) {
  int64_t order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  int rank = x->tensor.rank;
  if (rank < 2) return x;
  order[rank - 2] = rank - 1;
  order[rank - 1] = rank - 2;
  return trace_transpose(t, x, order);
}

trace_value *trace_slice(trace *t, trace_value *x, int axis, int64_t start, int64_t end) {
  return TRACE(t, "Slice", x, trace_ints(t, 1, &start), trace_ints(t, 1, &end),
               trace_ints(t, 1, &(int64_t){axis}));
}

trace_value *trace_concat(trace *t, int axis, trace_value *a, trace_value *b) {
  return TRACE_WITH(t, "Concat", OP_ATTRS(OP_INT("axis", axis)), a, b);
}

trace_value *trace_cast(trace *t, trace_value *x, pipit_type type) {
  return x->tensor.type == type ? x : TRACE_WITH(t, "Cast", OP_ATTRS(OP_INT("to", type)), x);
}
