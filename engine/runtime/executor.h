// Running a model's programs on one device: their cache, and the arena that they share.
#ifndef ENGINE_RUNTIME_EXECUTOR_H
#define ENGINE_RUNTIME_EXECUTOR_H

#include "engine/runtime/program.h"

// For each node at which a plan starts, so branches and loops do not crowd each other out.
#define EXECUTOR_CACHE_SIZE 32

typedef struct executor {
  pipit_model *model;
  plan_options options;
  queue queue;
  value_table values;
  bool has_state;
  queue_block arena;
  queue_block staging;  // pinned memory through which host inputs reach the GPU
  void *staging_read;   // an event

  program **cache;    // a list for each of the model's starts, most recently used first
  size_t plan_bytes;  // of host memory, that those plans hold
  const program *last_started;

  int plans_made, graphs_made;
  // Called with each program as it starts, and told whether it is new.
  pipit_status (*observe)(void *context, const plan *started, bool is_new);
  void *observe_context;
} executor;

// The caller sets the model, the plan's options and the queue's device first.
PIPIT_MUST_USE pipit_status executor_open(executor *e, const pipit_runner_options *options);
void executor_close(executor *e);  // safe after a failed open
void executor_forget_plans(executor *e);

// Finds or makes the program that starts at a node, for the current values.
PIPIT_MUST_USE pipit_status executor_find(executor *e, const graph *g, int start, program **found);
PIPIT_MUST_USE pipit_status executor_start(executor *e, program *p);
// Where an output of a started program lies, until the next one starts.
pipit_tensor executor_output(const executor *e, const program *p, int index);

#endif  // ENGINE_RUNTIME_EXECUTOR_H
