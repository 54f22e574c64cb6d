// A plan's steps with addresses: ready to launch one by one, or to join in a CUDA graph.
#ifndef ENGINE_RUNTIME_BINDING_H
#define ENGINE_RUNTIME_BINDING_H

#include "engine/runtime/queue.h"

// Zero is an empty binding.
typedef struct binding {
  const plan_step *steps;
  op_call *calls;  // the steps' own, with addresses
  int count;
  region memory;
} binding;

// `addresses` has one for each of the plan's buffers. Destroy the binding after a failure too.
PIPIT_MUST_USE pipit_status binding_create(queue *q, const plan_step *steps, int count,
                                           void *const *addresses, binding *b);
// If a kernel has a `state`, the stream must be idle.
void binding_destroy(binding *b);

// Launches the steps [first, end).
PIPIT_MUST_USE pipit_status binding_launch(queue *q, const binding *b, int first, int end);
// Whether all the steps run on a GPU, and need no capture that the queue forbids.
bool binding_fits_graph(const queue *q, const binding *b);
// Makes a graph of the steps [first, end), `repeats` times over. Branches run side by side. The
// graph is NULL if a vendor's or an application's kernel could not be captured.
PIPIT_MUST_USE pipit_status binding_make_graph(queue *q, const binding *b, int first, int end,
                                               int repeats, void **graph);

#endif  // ENGINE_RUNTIME_BINDING_H
