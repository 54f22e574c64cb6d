// Emitting a plan's buffers and steps, for schedule.c and concat.c.
#ifndef ENGINE_PLAN_EMIT_H
#define ENGINE_PLAN_EMIT_H

#include "engine/plan/stages.h"

// One way in which a value is stored.
typedef struct stored {
  pipit_tensor tensor;  // without `data`
  plan_place place;
  struct stored *next;  // copies of the same value
  // Its latest packed form, which layers with tied weights share.
  struct stored *packed;
  const pipit_tensor *packed_view;
} stored;

// Failures stick in the trace. Functions that return a pointer then return NULL.
typedef struct scheduler {
  trace *trace;
  const pipit_model *model;
  const plan_options *options;
  plan *plan;
  const op_def *copy;
  stored **homes;  // by a value's id
  bool *feeds_product;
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

// `call` has the node's operands.
void plan_schedule_concat(scheduler *s, const trace_node *node, op_call *call);
// Once all is scheduled, replaces each buffer that lies inside another by that one.
void plan_merge_buffers(plan *p);

#endif  // ENGINE_PLAN_EMIT_H
