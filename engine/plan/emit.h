// Emitting a plan's buffers and steps, for schedule.c and concat.c.
#ifndef ENGINE_PLAN_EMIT_H
#define ENGINE_PLAN_EMIT_H

#include "engine/plan/choice.h"
#include "engine/plan/stages.h"

// One way in which a value is stored.
typedef struct stored {
  pipit_tensor tensor;  // without `data`
  plan_place place;
  int writer;           // the run step that stores it, or PLAN_NO_STEP
  struct stored *next;  // copies of the same value
  // Its latest packed form, which layers with tied weights share.
  struct stored *packed;
  const pipit_tensor *packed_view;
} stored;

// How a value goes into a Concat's result: the first Concat that reads it, or a view on the way.
typedef struct concat_part {
  const trace_node *holder;
  int64_t start;  // along a Concat's axis
} concat_part;

// Failures stick in the trace. Functions that return a pointer then return NULL.
typedef struct scheduler {
  trace *trace;
  const pipit_model *model;
  const plan_options *options;
  plan *plan;
  const op_def *copy;
  // These four are indexed by a value's id.
  stored **homes;
  plan_use *uses;
  concat_part *parts;
  stored **wholes;  // a Concat's result, from when its first part is made
  const char *node_name;
} scheduler;

stored *plan_view(scheduler *s, const pipit_tensor *tensor, plan_place place);
stored *plan_new_buffer(scheduler *s, const pipit_tensor *tensor, plan_storage storage);
plan_buffer *plan_buffer_of(const scheduler *s, const stored *view);
// Widens a buffer's lifetime to cover these steps.
void plan_keep(plan_buffer *buffer, int first, int last);
// Where a value was made. Constants that are known on the host, and inputs, get a place now.
stored *plan_home(scheduler *s, const trace_value *value);

// Whether a node computes constants, once, ahead of all runs.
bool plan_is_setup(const trace_node *node);
bool plan_new_step(scheduler *s, const op_def *op, int input_slots, int output_count,
                   plan_step *step);
void plan_append_step(scheduler *s, const plan_step *step, bool setup);
void plan_append_copy(scheduler *s, const stored *destination, const stored *source,
                      const char *tensor_name);
// The value at `home` with `wanted`'s type and strides. Readers that want the same share a copy.
stored *plan_converted(scheduler *s, stored *home, const pipit_tensor *wanted);
stored *plan_packed(scheduler *s, stored *home, op_packing packing);

// ---- concat.c

void plan_find_parts(scheduler *s);
// The part of a Concat's result in which an arranged step now makes `value`, or NULL.
stored *plan_part_for_kernel(scheduler *s, const trace_value *value, plan_step *step, int output);
// For a Reshape that takes a copy: makes the result where a Concat or a convolution wants it.
// NULL if a dense copy does as well.
stored *plan_copy_reshaped(scheduler *s, const trace_node *reshape, pipit_type type);
// `call` has the node's operands.
void plan_schedule_concat(scheduler *s, const trace_node *node, op_call *call);

#endif  // ENGINE_PLAN_EMIT_H
