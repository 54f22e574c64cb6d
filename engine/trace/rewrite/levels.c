// Keeping quantised tensors as levels, where the model goes through floats and back.
#include "ops/quantized/levels.h"

#include "engine/trace/rewrite/passes.h"
#include "ops/elementwise/elementwise.h"
#include "ops/pool/pool.h"

bool rewrite_has_levels(const trace *t) {
  for (const trace_node *node = t->first; node; node = node->next) {
    if (node->op->infer == levels_infer || strstr(node->op->signature.name, "pipit.Integer"))
      return true;
  }
  return false;
}

bool rewrite_is_plain(const trace_node *node, const char *op) {
  double scale = 0, zero = 0;
  if (!rewrite_is(node, op) || !rewrite_number(node->inputs[LEVELS_SCALE], &scale) ||
      !rewrite_number(node->inputs[LEVELS_ZERO], &zero)) {
    return false;
  }
  return scale >= 0x1p-40 && scale <= 0x1p40 &&
         node->inputs[LEVELS_ZERO]->tensor.type != PIPIT_FLOAT32 &&
         node->inputs[LEVELS_SCALE]->tensor.rank + node->inputs[LEVELS_ZERO]->tensor.rank == 0;
}

bool rewrite_only_picks(const trace_node *node) {
  if (rewrite_is(node, "pipit.Interpolate")) {
    bool nearest = true;
    for (int i = 1; i < node->input_count; i += 2) {
      const pipit_tensor *indices = &node->inputs[i]->tensor;
      nearest &= indices->shape[1] == 1;
      for (int64_t k = 0; nearest && k < indices->shape[0]; k++)
        nearest = ((const int32_t *)indices->data)[k] >= 0;
    }
    return nearest;
  }
  if (rewrite_is(node, "Pad")) return !node->inputs[2] || rewrite_equals(node->inputs[2], 0);
  if (rewrite_is(node, "MaxPool")) {
    // A window of padding alone gives an infinity.
    const op_window *window = &((const pool_params *)node->params)->window;
    for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
      int pad = OP_MAX(window->pad_begin[axis], window->pad_end[axis]);
      if (pad >= (window->dilation[axis] == 1 ? window->kernel[axis] : 1)) return false;
    }
    return node->output_count == 1;
  }
  return (node->op->view && !rewrite_is(node, "Expand")) || rewrite_is(node, "pipit.Gather");
}

// What only picks elements may as well pick levels, which are a quarter of the size.
void rewrite_dequantize_later(trace *t, trace_node *node) {
  const trace_node *before = node->input_count ? node->inputs[0]->producer : NULL;
  if (!rewrite_is_plain(before, "pipit.Dequantize") || !rewrite_only_picks(node)) return;
  trace_value *inputs[5] = {before->inputs[LEVELS_X]};
  for (int i = 1; i < node->input_count; i++) inputs[i] = node->inputs[i];
  trace_node moved = *node;
  if (rewrite_is(node, "Pad")) {
    inputs[2] = before->inputs[LEVELS_ZERO];
    moved.input_count = OP_MAX(moved.input_count, 3);
  }
  pipit_tensor result = node->outputs[0]->tensor;
  result.type = inputs[0]->tensor.type;
  inputs[0] = rewrite_repeat(t, &moved, inputs, result);
  inputs[1] = before->inputs[LEVELS_SCALE];
  inputs[2] = before->inputs[LEVELS_ZERO];
  rewrite_replace(t, node->outputs[0], rewrite_repeat(t, before, inputs, node->outputs[0]->tensor));
}

static void quantize_parts(trace *t, trace_node *node) {
  const trace_node *concat =
      rewrite_is_plain(node, "pipit.Quantize") ? rewrite_sole(node->inputs[0], "Concat") : NULL;
  trace_value **parts = concat ? trace_alloc(t, (size_t)concat->input_count, sizeof *parts) : NULL;
  if (!parts) return;
  for (int i = 0; i < concat->input_count; i++) {
    parts[i] = TRACE(t, "pipit.Quantize", concat->inputs[i], node->inputs[1], node->inputs[2]);
  }
  rewrite_replace(t, node->outputs[0], rewrite_repeat(t, concat, parts, node->outputs[0]->tensor));
}

// The levels that `value` only repeats, by way of floats; or else `value`.
static trace_value *before_round_trip(trace_value *value) {
  const trace_node *after = value->producer;
  if (!rewrite_is_plain(after, "pipit.Quantize")) return value;
  const trace_node *before = after->inputs[0]->producer;
  if (!rewrite_is_plain(before, "pipit.Dequantize") ||
      before->inputs[0]->tensor.type != value->tensor.type)
    return value;
  for (int i = LEVELS_SCALE; i <= LEVELS_ZERO; i++) {
    if (!rewrite_equals(before->inputs[i], op_get_double(&after->inputs[i]->tensor, 0)))
      return value;
  }
  return before->inputs[0];
}

static void skip_round_trips(trace *t, trace_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i]) node->inputs[i] = before_round_trip(node->inputs[i]);
  }
}

static void join_binary(trace *t, trace_node *node) {
  const trace_node *binary =
      rewrite_is_plain(node, "pipit.Quantize") ? rewrite_sole(node->inputs[0], NULL) : NULL;
  if (!rewrite_is(binary, "Add") && !rewrite_is(binary, "Mul")) return;
  trace_value *inputs[8] = {[6] = node->inputs[LEVELS_SCALE], node->inputs[LEVELS_ZERO]};
  for (int side = 0; side < 2; side++) {
    const trace_node *operand = binary->inputs[side]->producer;
    if (!rewrite_is_plain(operand, "pipit.Dequantize")) return;
    if (operand->inputs[0]->tensor.type != node->outputs[0]->tensor.type) return;
    // Far finer steps would be lost beside the zero points.
    if (op_get_double(&operand->inputs[LEVELS_SCALE]->tensor, 0) >
            0x1p8 * op_get_double(&inputs[6]->tensor, 0) &&
        rewrite_is(binary, "Add"))
      return;
    memcpy(inputs + 3 * side, operand->inputs, 3 * sizeof *inputs);
  }
  const char *op =
      rewrite_is(binary, "Add") ? "com.microsoft.QLinearAdd" : "com.microsoft.QLinearMul";
  rewrite_replace(t, node->outputs[0], trace_apply_one(t, op, OP_NO_ATTRS, inputs, 8));
}

// A value that is a function of each level of `source`, and that function's value for every level.
typedef struct tabled {
  trace_value *source, *table;
} tabled;

static trace_value *all_levels(trace *t, pipit_type type) {
  uint8_t bytes[LEVELS_TABLE_SIZE];
  for (int i = 0; i < LEVELS_TABLE_SIZE; i++) bytes[i] = (uint8_t)i;
  return trace_constant(t, &(pipit_tensor){bytes, type, .rank = 1, {LEVELS_TABLE_SIZE}});
}

static tabled tabulate(trace *t, const trace_node *node, const tabled *known) {
  const pipit_tensor *result = &node->outputs[0]->tensor;
  bool elementwise =
      elementwise_owns(node->op) || node->op->infer == levels_infer || rewrite_is(node, "Cast");
  if (!elementwise || node->outputs[0]->constant) return (tabled){0};
  trace_value *source = NULL, *inputs[3] = {NULL};
  for (int i = 0; i < node->input_count; i++) {
    trace_value *input = node->inputs[i];
    if (!input || (input->constant && pipit_tensor_count(&input->tensor) == 1)) continue;
    trace_value *own = known[input->id].source ? known[input->id].source : input;
    if (!OP_TYPE_IN(own->tensor.type, OP_BYTES) || !op_same_shape(&own->tensor, result))
      return (tabled){0};
    if (source && source != own) return (tabled){0};
    source = own;
  }
  for (int i = 0; source && i < node->input_count; i++) {
    trace_value *input = node->inputs[i];
    if (!input) continue;
    inputs[i] = input == source           ? all_levels(t, source->tensor.type)
                : known[input->id].source ? known[input->id].table
                                          : trace_reshape(t, input, 0, NULL);
  }
  pipit_tensor table = op_tensor(result->type, 1, &(int64_t){LEVELS_TABLE_SIZE});
  return (tabled){source, source ? rewrite_repeat(t, node, inputs, table) : NULL};
}

// Levels that elementwise operators make from other levels alone are looked up in a table, which
// the same operators compute once.
static void look_up_functions(trace *t) {
  tabled *known = trace_alloc(t, (size_t)t->value_count, sizeof *known);
  for (trace_node *node = t->first; node && t->status == PIPIT_OK; node = node->next) {
    trace_value *result = node->outputs[0];
    t->node_name = node->name;
    tabled own = known[result->id] = tabulate(t, node, known);
    if (own.source && OP_TYPE_IN(result->tensor.type, OP_BYTES)) {
      rewrite_replace(t, result, TRACE(t, "pipit.LookUp", own.source, own.table));
    }
  }
}

void rewrite_levels(trace *t) {
  rewrite_each(t, rewrite_dequantize_later);
  rewrite_each(t, quantize_parts);
  rewrite_each(t, skip_round_trips);
  look_up_functions(t);
  if (t->status == PIPIT_OK) trace_sort(t);
  rewrite_each(t, join_binary);  // last, since a table also rounds ties as the model does
}
