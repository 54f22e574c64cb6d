// Concat. Where it can, an input is made in its part of the result, and costs no copy. The result
// is laid out when its first part is made, so that the part's readers see it as it lies.
#include <string.h>

#include "engine/plan/emit.h"
#include "ops/core/walk.h"
#include "ops/evaluate.h"
#include "ops/movement/movement.h"
#include "ops/table.h"

// Of Concats and views around a part. A longer chain starts anew, at the cost of one copy.
#define MAX_NESTING 256
// Up to this many elements, a launch costs more than moving them in a poor order.
#define SMALL_PART (1 << 18)
// A convolution of fewer channels reads them as they lie.
#define MANY_CHANNELS 16

static bool is_named(const trace_node *node, const char *name) {
  return node && !strcmp(node->op->signature.name, name);
}

void plan_find_parts(scheduler *s) {
  for (const trace_node *node = s->trace->first; node; node = node->next) {
    int64_t start = 0;
    for (int i = 0; op_is_concat(node->op) && i < node->input_count; i++) {
      const trace_node *holder = node;
      for (const trace_value *value = node->inputs[i]; !s->parts[value->id].holder;) {
        s->parts[value->id] = (concat_part){holder, start};
        holder = value->producer;
        if (!is_named(holder, "Reshape") && !is_named(holder, "Transpose")) break;
        value = holder->inputs[0];
      }
      start += node->inputs[i]->tensor.shape[*(const int *)node->params];
    }
  }
}

static stored part_of(const stored *whole, int axis, int64_t start, int64_t size) {
  stored part = {whole->tensor, whole->place};
  part.tensor.shape[axis] = size;
  part.place.offset +=
      (size_t)(start * part.tensor.strides[axis]) * pipit_type_size(part.tensor.type);
  return part;
}

// Turns a Transpose's or a Reshape's result back into its input, if strides can.
static bool undo_view(const trace_node *node, pipit_tensor *tensor) {
  pipit_tensor result = *tensor;
  *tensor = node->inputs[0]->tensor;
  tensor->type = result.type;
  if (is_named(node, "Reshape")) return op_reshape_view(&result, tensor);
  const movement_transpose_params *params = node->params;
  for (int axis = 0; axis < result.rank; axis++) {
    tensor->strides[params->order[axis]] = result.strides[axis];
  }
  return true;
}

static const stored *whole_for(scheduler *s, const trace_node *concat, pipit_tensor wanted,
                               int nesting);

// Where a value belongs, in the type and the layout of `own` if it is the first to ask.
static bool find_part(scheduler *s, const trace_value *value, pipit_tensor own, int nesting,
                      stored *part) {
  const concat_part *link = &s->parts[value->id];
  const trace_node *holder = link->holder;
  if (!holder || value->constant || nesting == MAX_NESTING) return false;
  pipit_tensor outer = holder->outputs[0]->tensor;
  outer.type = own.type;
  if (holder->op->view) {
    (void)holder->op->view(&(op_call){holder->op, &own, &outer, 1, 1, holder->params},
                           &(int64_t){0});  // or else `outer` stays dense
    if (!find_part(s, holder->outputs[0], outer, nesting + 1, part)) return false;
    if (!undo_view(holder, &part->tensor)) return false;
  } else {
    op_layout_like(&outer, &own);
    outer.type = plan_choose_type(holder, holder->outputs[0], own.type, s->uses, s->options);
    const stored *whole = whole_for(s, holder, outer, nesting + 1);
    if (!whole) return false;
    int axis = *(const int *)holder->params;
    *part = part_of(whole, axis, link->start, own.shape[axis]);
  }
  bool widens = own.type == PIPIT_FLOAT16 && part->tensor.type == PIPIT_FLOAT32;
  return (part->tensor.type == own.type || (widens && value->readers == 1)) &&
         (!value->is_output || op_is_dense(&part->tensor));
}

static void lay_out_for_readers(const scheduler *s, const trace_value *value,
                                pipit_tensor *tensor) {
  int64_t row_multiple = OP_ALIGNMENT / (int64_t)pipit_type_size(tensor->type);
  if (value->is_output) {
    op_layout_dense(tensor);
  } else if (s->uses[value->id].is_image && tensor->shape[1] >= MANY_CHANNELS) {
    op_layout_channels_last(tensor, s->options->target.cuda ? row_multiple : 1);
  }
}

static stored *new_whole(scheduler *s, const trace_node *concat, const pipit_tensor *tensor) {
  bool setup = plan_is_setup(concat);
  stored *whole = plan_new_buffer(s, tensor, setup ? PLAN_DERIVED : PLAN_ARENA);
  if (whole && !setup) plan_keep(plan_buffer_of(s, whole), s->plan->run.count, s->plan->run.count);
  return whole;
}

static const stored *whole_for(scheduler *s, const trace_node *concat, pipit_tensor wanted,
                               int nesting) {
  const trace_value *result = concat->outputs[0];
  stored **whole = &s->wholes[result->id], part;
  if (*whole) return *whole;
  lay_out_for_readers(s, result, &wanted);
  return *whole = find_part(s, result, wanted, nesting, &part)
                      ? plan_view(s, &part.tensor, part.place)
                      : new_whole(s, concat, &wanted);
}

// Whether moving between the two layouts is quick without a transpose in tiles.
static bool moves_plainly(const pipit_tensor *a, const pipit_tensor *b) {
  op_walk walk = op_walk_make((const pipit_tensor[]){*a, *b}, 2, OP_ALL_AXES);
  return walk.count <= SMALL_PART || walk.strides[1][walk.rank - 1] <= 2;
}

// Whether a step can write its first output as `part`, and still be quick. It may always turn to
// channels last if its inputs are small, as they then stay in the cache.
static bool writes_well(const plan_step *step, const stored *part) {
  const op_call *call = &step->call;
  bool may_turn = part->tensor.strides[1] == 1;
  for (int i = 0; i < call->input_count; i++)
    may_turn &= pipit_tensor_count(&call->inputs[i]) <= SMALL_PART;
  return (may_turn || moves_plainly(&part->tensor, call->outputs)) &&
         op_can_write_part(step->kernel, call, &part->tensor, part->place.offset);
}

stored *plan_part_for_kernel(scheduler *s, const trace_value *value, plan_step *step, int output) {
  pipit_tensor *own = &step->call.outputs[output];
  stored part;
  if (!find_part(s, value, *own, 0, &part)) return NULL;
  // Any kernel can write a part that is like a buffer of its own, and has no neighbour in a gap.
  size_t gapless = (size_t)pipit_tensor_count(own) * pipit_type_size(own->type);
  if (op_needs_copy(own, &part.tensor) || op_tensor_bytes(own) != gapless ||
      part.place.offset % PLAN_ALIGNMENT) {
    if (output > 0 || !writes_well(step, &part)) return NULL;
    *own = part.tensor;
  }
  return plan_view(s, own, part.place);
}

stored *plan_copy_reshaped(scheduler *s, const trace_node *reshape, pipit_type type) {
  const trace_value *result = reshape->outputs[0];
  const stored *source = s->homes[reshape->inputs[0]->id];
  stored part = {result->tensor};
  part.tensor.type = type;
  lay_out_for_readers(s, result, &part.tensor);
  pipit_tensor wanted = part.tensor;
  bool in_concat = find_part(s, result, wanted, 0, &part);
  if (!in_concat && (op_is_dense(&wanted) || result->constant)) return NULL;
  stored destination = {in_concat ? part.tensor : wanted};
  if (!undo_view(reshape, &destination.tensor)) return NULL;
  stored *home =
      in_concat ? plan_view(s, &part.tensor, part.place) : plan_new_buffer(s, &wanted, PLAN_ARENA);
  if (!home) return NULL;
  destination.place = home->place;
  home->writer = s->plan->run.count;
  plan_append_copy(s, &destination, source, NULL);
  return home;
}

// Copies some parts in one launch.
static void copy_parts(scheduler *s, const stored *parts, const stored *const *sources, int count) {
  plan_step step;
  if (count == 1) plan_append_copy(s, parts, sources[0], NULL);
  const op_def *op = op_find("pipit.CopyParts");
  if (count < 2 || !plan_new_step(s, op, MOVEMENT_MAX_PARTS, count, &step)) return;
  step.call.input_count = count;
  for (int i = 0; i < count; i++) {
    step.call.inputs[i] = sources[i]->tensor;
    step.call.outputs[i] = parts[i].tensor;
    step.places[i] = sources[i]->place;
    step.places[MOVEMENT_MAX_PARTS + i] = parts[i].place;
  }
  step.kernel = plan_choose_kernel(&step.call, s->options, false);
  plan_append_step(s, &step, false);
}

static bool lies_at(const stored *home, const stored *part) {
  return home->place.buffer == part->place.buffer && home->place.offset == part->place.offset &&
         !op_needs_copy(&home->tensor, &part->tensor);
}

void plan_schedule_concat(scheduler *s, const trace_node *node, op_call *call) {
  const pipit_tensor *largest = &call->inputs[0];
  for (int i = 1; i < call->input_count; i++) {
    if (pipit_tensor_count(&call->inputs[i]) > pipit_tensor_count(largest)) {
      largest = &call->inputs[i];
    }
  }
  pipit_tensor *result = &call->outputs[0];
  if (!node->outputs[0]->is_output) op_layout_like(result, largest);
  const stored *whole =
      plan_is_setup(node) ? new_whole(s, node, result) : whole_for(s, node, *result, 0);
  // The part that came first may have been narrower than a later one needs.
  if (whole && pipit_type_size(whole->tensor.type) < pipit_type_size(result->type)) {
    whole = new_whole(s, node, result);
  }
  if (!whole) return;
  bool together =
      s->options->target.cuda && !plan_is_setup(node) && OP_TYPE_IN(result->type, OP_FAST_FLOATS);
  stored parts[MOVEMENT_MAX_PARTS];
  const stored *sources[MOVEMENT_MAX_PARTS];
  int axis = *(const int *)node->params, count = 0, steps = s->plan->run.count, writer = -1;
  int64_t start = 0;
  for (int i = 0; i < call->input_count; start += call->inputs[i++].shape[axis]) {
    const stored *source = sources[count] = s->homes[node->inputs[i]->id];
    const stored *part = &parts[count];
    parts[count] = part_of(whole, axis, start, source->tensor.shape[axis]);
    writer = OP_MAX(writer, source->writer);
    if (lies_at(source, part) || pipit_tensor_count(&part->tensor) == 0) continue;
    if (!together || !moves_plainly(&part->tensor, &source->tensor)) {
      plan_append_copy(s, part, source, NULL);
    } else if (++count == MOVEMENT_MAX_PARTS) {
      copy_parts(s, parts, sources, count);
      count = 0;
    }
  }
  copy_parts(s, parts, sources, count);
  stored *home = s->homes[node->outputs[0]->id] = plan_view(s, &whole->tensor, whole->place);
  if (home) home->writer = s->plan->run.count > steps ? s->plan->run.count - 1 : writer;
}
