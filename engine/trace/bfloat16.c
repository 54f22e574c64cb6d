// A result is narrowed by a pipit.Copy, which the next operator looks through. So a run of
// operators stays in float32 and fuses as usual, and only a Cast or an output rounds.
#include "engine/trace/bfloat16.h"

#include <string.h>

#include "engine/trace/custom.h"
#include "ops/table.h"

static bool is_bfloat16(const trace_value *value) {
  return value && value->tensor.type == PIPIT_BFLOAT16;
}

static trace_value *unrounded(const trace_value *value) {
  bool narrowed = value->producer && !strcmp(value->producer->op->signature.name, "pipit.Copy");
  return narrowed ? value->producer->inputs[0] : NULL;
}

// Views and gathers take a stored tensor as it is, so a table of embeddings is never widened whole.
static bool takes_bfloat16(const char *op, const trace_value *input) {
  const op_def *own = op_find(op);
  bool selects = (own && own->view) || !strcmp(op, "Gather") || !strcmp(op, "pipit.Gather");
  if (selects) return !unrounded(input);
  return !strcmp(op, "Cast") || !strcmp(op, "CastLike") || !strcmp(op, "BitCast") ||
         !strcmp(op, "pipit.ChooseLevels") || !strcmp(op, "pipit.QuantizedLinear") ||
         !strcmp(op, "Range") || custom_find(op);
}

bool bfloat16_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                    int input_count, trace_value **outputs, int output_count) {
  bool widens = false;
  const trace_value *first_float = NULL;
  for (int i = input_count - 1; i >= 0; i--) {
    widens |= is_bfloat16(inputs[i]) && !takes_bfloat16(op, inputs[i]);
    if (inputs[i] && OP_TYPE_IN(inputs[i]->tensor.type, OP_FLOATS)) first_float = inputs[i];
  }
  trace_value **wide = widens ? trace_alloc(t, (size_t)input_count, sizeof *wide) : NULL;
  if (!wide) return widens;
  for (int i = 0; i < input_count; i++) {
    wide[i] = is_bfloat16(inputs[i]) ? unrounded(inputs[i]) : inputs[i];
    if (!wide[i] && inputs[i]) wide[i] = trace_cast(t, inputs[i], PIPIT_FLOAT32);
  }
  trace_apply(t, op, attrs, wide, input_count, outputs, output_count);
  // Results have the first float input's type, unless an attribute gives theirs.
  bool typed_by_last = !strcmp(op, "OneHot");
  if (!is_bfloat16(typed_by_last ? inputs[input_count - 1] : first_float) ||
      op_attr_int(attrs, "dtype", 0) || op_attr_int(attrs, "output_dtype", 0)) {
    return true;
  }
  int typed_like_input = strcmp(op, "LayerNormalization") ? output_count : 1;
  for (int i = 0; i < typed_like_input; i++) {
    if (outputs[i]->tensor.type != PIPIT_FLOAT32) continue;
    outputs[i] = TRACE_WITH(t, "pipit.Copy", OP_ATTRS(OP_INT("to", PIPIT_BFLOAT16)), outputs[i]);
  }
  return true;
}
