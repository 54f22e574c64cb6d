// The stages of plan_make(), in their order.
#ifndef ENGINE_PLAN_STAGES_H
#define ENGINE_PLAN_STAGES_H

#include "engine/plan/plan.h"
#include "engine/trace/trace.h"

typedef struct plan_segment {
  trace trace;
  const pipit_model *model;
  const plan_source *source;
  trace_value ***value_pages;  // see plan_traced()
  trace_value **inputs;        // one for each of the plan's
} plan_segment;

// What one of the model's values is in the trace, or NULL.
trace_value *plan_traced(const plan_segment *segment, int id);
// Traces the plan's nodes, and sets its extent and which values its ports are.
PIPIT_MUST_USE pipit_status plan_trace(plan_segment *segment, graph_ids kept, plan *p);
// Chooses kernels, types and layouts for a sorted trace, and makes the steps and buffers.
PIPIT_MUST_USE pipit_status plan_schedule(plan_segment *segment, const plan_options *options,
                                          plan *p);
PIPIT_MUST_USE pipit_status plan_count_live(plan *p);
// Lets small steps that need nothing of each other run side by side, and keeps their buffers apart.
PIPIT_MUST_USE pipit_status plan_find_branches(plan *p);
// Whether a step is so large that it waits for all those before it.
bool plan_step_runs_alone(const plan_step *step);
void plan_alternate_directions(plan *p);
PIPIT_MUST_USE pipit_status plan_overwrite_residuals(plan *p);
// Gives each buffer of the arena an offset, so that those in use together do not overlap.
PIPIT_MUST_USE pipit_status plan_place_buffers(plan *p);
// Moves all that the plan points at, but for the model, to new memory, and frees the rest.
PIPIT_MUST_USE pipit_status plan_compact(const pipit_model *model, plan *p);

void plan_digest_add(plan_digest *digest, const void *data, size_t bytes);
// Adds all that decides a setup step's results to the digests of their buffers.
void plan_digest_step(plan *p, const plan_step *step);

#endif  // ENGINE_PLAN_STAGES_H
