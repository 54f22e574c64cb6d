// A program: a plan, with the weights, addresses and CUDA graphs that it needs to run.
#ifndef ENGINE_RUNTIME_PROGRAM_H
#define ENGINE_RUNTIME_PROGRAM_H

#include "engine/runtime/binding.h"
#include "engine/runtime/values.h"
#include "engine/runtime/weights.h"

// The plan, bound to one set of addresses.
typedef struct program_form {
  binding binding;
  const void **inputs;  // where each is read, or NULL for one that is copied into the arena
  void *graph;
} program_form;

typedef struct program {
  plan plan;
  weight **weights;   // by buffer; NULL until they are loaded
  const char *arena;  // to which it is bound, or NULL
  int runs;           // since it was bound, counted up to the one that makes graphs
  // The resident form also reads in place the inputs that stayed in one place on the GPU for the
  // first two runs. It serves for as long as they stay there.
  program_form usual, resident;
  struct program *next;  // in the cache
} program;

// Loads the weights, binds the plan and makes its graphs, as far as each is due. Gives the form
// that suits the current values.
PIPIT_MUST_USE pipit_status program_prepare(program *p, pipit_model *model,
                                            const value_table *values, const queue_block *arena,
                                            const program_form **form);
PIPIT_MUST_USE pipit_status program_launch(queue *q, const program_form *form);
// The stream must be idle.
void program_destroy(program *p, pipit_model *model);

#endif  // ENGINE_RUNTIME_PROGRAM_H
