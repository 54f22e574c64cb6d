// Looking inside the engine, for pipit's own tools and tests. Not installed; promises nothing.
#ifndef ENGINE_INSPECT_H
#define ENGINE_INSPECT_H

#include <stdbool.h>

#include "engine/graph/summary.h"
#include "engine/onnx/tensor_file.h"
#include "engine/pipit.h"
#include "engine/runtime/device.h"
#include "ops/core/op.h"

// ---- Plans

extern const op_target inspect_h100;

typedef struct inspect_step {
  const char *kernel, *op;
  const char *node;     // the model's node that it came from
  const char *tensor;   // the main graph's name for its result, or NULL if it has none
  pipit_tensor result;  // type, shape and strides as stored; no data
} inspect_step;

typedef struct inspect_plan {
  int kernels;         // steps, of every kind
  int vendor_kernels;  // those that call cuBLAS or cuDNN
  int cpu_nodes;       // nodes that a GPU runner leaves to the CPU, after a partial plan too
  size_t arena_bytes, weight_bytes;
  size_t live_bytes;    // the largest sum of tensors in use at once, inputs included
  bool partial;         // what follows depends on computed data, and is planned during a run
  inspect_step *steps;  // `kernels` of them; their strings are valid as long as the model
} inspect_plan;

// Plans without running, on any machine: with PIPIT_DEVICE_CUDA and no GPU, for an H100. `inputs`
// are dense host tensors in graph order; they need data only where a shape depends on it.
PIPIT_MUST_USE pipit_status inspect_model_plan(const pipit_model *model,
                                               const pipit_runner_options *options,
                                               const pipit_tensor *inputs, inspect_plan *plan);
// Likewise, and shows `visit` each step's call, which has no addresses.
PIPIT_MUST_USE pipit_status inspect_model_calls(const pipit_model *model,
                                                const pipit_runner_options *options,
                                                const pipit_tensor *inputs,
                                                void (*visit)(void *context, const op_call *call),
                                                void *context);
// Runs once, waits, and describes all that ran.
PIPIT_MUST_USE pipit_status inspect_runner_plan(pipit_runner *runner, inspect_plan *plan);
void inspect_plan_free(inspect_plan *result);

// ---- Runners

// Makes a tensor of the main graph available to pipit_runner_get_output, from the next run on.
PIPIT_MUST_USE pipit_status inspect_runner_keep(pipit_runner *runner, const char *tensor);
// From the next run on, no kernel overlaps another: no dependent launch, and no parallel branches.
PIPIT_MUST_USE pipit_status inspect_runner_serialise(pipit_runner *runner);
// Runs once and waits. The time is between CUDA events on a GPU, and wall clock on the CPU.
PIPIT_MUST_USE pipit_status inspect_runner_time(pipit_runner *runner, double *milliseconds);
// How many plans the runner has made, and how many CUDA graphs.
void inspect_runner_counts(const pipit_runner *runner, int *plans, int *graphs);

// ---- Profiles

typedef struct inspect_timing {
  const op_call *call;  // valid until the runner's next run
  const char *kernel;
  const char **nodes;  // the model's nodes that it computes, or whose results are views of its own
  int node_count;
  double us;        // what it adds to a run of the steps before it
  double alone_us;  // repeated by itself, with warm caches
} inspect_timing;

typedef struct inspect_profile {
  inspect_timing *steps;
  int count;
  bool partial;  // later steps depend on computed data, and are left out
  const char **names;
} inspect_profile;

// Runs the model, and then times its first plan's steps for about `budget_ms`.
// Free the profile also after a failure.
PIPIT_MUST_USE pipit_status inspect_runner_profile(pipit_runner *runner, double budget_ms,
                                                   inspect_profile *profile);
void inspect_profile_free(inspect_profile *profile);

#endif  // ENGINE_INSPECT_H
