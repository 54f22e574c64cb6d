// A plan: the kernel calls that compute a run of a graph's nodes, for one set of input shapes.
// It is plain data, and making one needs no device.
#ifndef ENGINE_PLAN_PLAN_H
#define ENGINE_PLAN_PLAN_H

#include "engine/graph/graph.h"
#include "ops/cuda/graph.h"

#define PLAN_ALIGNMENT 256
#define PLAN_NO_BUFFER (-1)
#define PLAN_NO_STEP (-1)   // a value is a constant, an input, or none of the plan's
#define PLAN_UNSTORED (-2)  // it exists only inside the step that reads it
#define PLAN_LANES OP_GRAPH_MAX_DEPENDENCIES  // the most steps that may run side by side

// Identifies a constant by how it is computed.
typedef struct plan_digest {
  uint64_t words[2];
} plan_digest;

typedef enum plan_storage {
  PLAN_ARENA,
  PLAN_GIVEN,    // a constant that is known on the host
  PLAN_DERIVED,  // a constant that setup steps compute
} plan_storage;

typedef struct plan_place {
  int buffer;
  size_t offset;  // in bytes, of the first element
} plan_place;

typedef struct plan_buffer {
  plan_storage storage;
  size_t bytes;
  int first, last;     // the steps between which it is in use
  size_t offset;       // in the arena
  const void *data;    // of a given constant
  bool in_model;       // that data lasts as long as the model
  bool aligned;        // to its elements
  plan_digest digest;  // of a constant
  bool is_weight;      // a constant that runs read, and not only setup steps
  bool is_state;       // it has no room in the arena, but lies where the runner has `value`
  int value;
} plan_buffer;

typedef struct plan_step {
  op_call call;  // its outputs follow its inputs in one array of operands
  const op_kernel *kernel;
  int operand_count;
  plan_place *places;  // of each operand
  plan_place workspace;
  const char *node, *tensor;           // the model's names; `tensor` may be NULL
  int after[PLAN_LANES], after_count;  // the steps that it waits for
  int lane;                            // whose steps follow each other
} plan_step;

typedef struct plan_steps {
  plan_step *items;
  int count;
} plan_steps;

// A dense tensor that enters or leaves the plan. An input has `data` if the plan holds for that
// data alone, and an output if it is a constant. Either may then have no place.
typedef struct plan_port {
  int value;
  pipit_tensor tensor;
  plan_place place;
  bool lent;  // an input that is read where it lies, and has no room in the arena
} plan_port;

typedef struct plan {
  const graph *graph;
  int start, end;   // it covers these nodes
  bool last;        // its outputs are the graph's, in order; else the values that later nodes read
  bool single_use;  // its node read computed data on the host, and holds only the results
  plan_port *inputs, *outputs;
  int input_count, output_count;
  plan_steps setup, run;
  int *writers;  // the run step that stores each value; only in the model's first plan
  plan_buffer *buffers;
  int buffer_count;
  size_t arena_bytes;
  size_t live_bytes;  // the most that is in use at any step: no arena could be smaller
  region memory;
} plan;

typedef struct plan_options {
  op_target target;
  op_math math;
  pipit_kernels kernels;
  bool serial;     // no step starts before the one before it has ended
  graph_ids kept;  // values of the main graph that are outputs too
} plan_options;

// The values that exist before a plan's first node.
typedef struct plan_source {
  const pipit_tensor *values;  // by their number in the model; only types and shapes are read
  pipit_status (*fetch)(void *context, int value, const void **host_data);
  void *context;
  const bool *lent;     // by value: it stays in the device's memory, aligned. May be NULL.
  size_t memory_limit;  // on the host memory that planning takes, unless it is 0
} plan_source;

// Plans from node `start` up to the first that needs computed data. That is `start` itself only
// for an If or a Loop, which the caller then runs. Destroy the plan after a failure too.
PIPIT_MUST_USE pipit_status plan_make(const pipit_model *model, const graph *g, int start,
                                      const plan_source *source, const plan_options *options,
                                      plan *p);
void plan_destroy(plan *p);

// The context for a message, as OP_TRY_IN takes it.
#define PLAN_IN_STEP(step) "node '%s' (%s)", (step)->node, (step)->call.op->signature.name

static inline int plan_first_output(const plan_step *step) {
  return (int)(step->call.outputs - step->call.inputs);
}

static inline bool plan_step_on_host(const plan_step *step) {
  return step->kernel->backend >= OP_CPU;
}

#endif  // ENGINE_PLAN_PLAN_H
