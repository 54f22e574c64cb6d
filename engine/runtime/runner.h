// A runner: an executor, with the caller's inputs and outputs.
#ifndef ENGINE_RUNTIME_RUNNER_H
#define ENGINE_RUNTIME_RUNNER_H

#include "engine/runtime/device.h"
#include "engine/runtime/executor.h"

typedef struct runner_input {
  pipit_tensor tensor;   // not op_present() until it is set
  queue_block detached;  // holds the tensor, if that is a copy of an earlier output
  queue_block gathered;  // where a strided tensor is made dense for each run
} runner_input;

typedef struct runner_output {
  const char *name;
  pipit_tensor result;
  pipit_tensor destination;  // the caller's, if op_present()
} runner_output;

struct pipit_runner {
  executor executor;
  pipit_runner_options options;
  char device_name[DEVICE_NAME_SIZE + 32];
  runner_input *inputs;
  runner_output *outputs;  // the model's, then those kept for inspection
  int output_count;
  queue_block pinned;           // where a GPU's results are brought
  int next_input, next_output;  // where a search by name starts, as names tend to come in order
  bool outputs_moved;           // the next run gives them other places in `pinned`
  bool has_results;
  bool told_of_host_node;
  void *timers[2];  // events
  void *ends[2];    // events after the last run and the one before, if a GPU holds state
  // Also called with each program as it starts, if set.
  pipit_status (*watch)(void *context, const plan *started);
  void *watch_context;
};

// Checks options, which may be NULL or from an older header, and fills in those that are missing.
PIPIT_MUST_USE pipit_status runner_read_options(const pipit_runner_options *given,
                                                pipit_runner_options *options);
// Decides on the device; `*index` is -1 for the CPU. Leaves out options->kept.
PIPIT_MUST_USE pipit_status runner_choose_device(const pipit_runner_options *given, int *index,
                                                 char name[DEVICE_NAME_SIZE],
                                                 plan_options *options);
// Holds a tensor to what the model declares.
PIPIT_MUST_USE pipit_status runner_check_input(const pipit_port *port, const pipit_tensor *tensor);
// Calls `work` with the runner's GPU current. All that touches the queue goes through here.
PIPIT_MUST_USE pipit_status runner_on_device(pipit_runner *runner,
                                             pipit_status (*work)(pipit_runner *, void *context),
                                             void *context);

#endif  // ENGINE_RUNTIME_RUNNER_H
