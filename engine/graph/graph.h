// A loaded model: operators in their newest form, with no shapes yet.
#ifndef ENGINE_GRAPH_GRAPH_H
#define ENGINE_GRAPH_GRAPH_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "engine/graph/region.h"
#include "engine/pipit.h"
#include "ops/core/op.h"

// Values are numbered across the whole model, so a subgraph names an outer value as its own.
#define GRAPH_ABSENT (-1)

// The sizes of a constant's elements. `smallest` leaves out zeros, and a NaN counts as infinite.
typedef struct graph_magnitudes {
  float smallest, largest;
} graph_magnitudes;

typedef struct graph_value {
  const char *name;
  // op_present() for a weight or a Constant node's result. Dense; its data may be misaligned, as
  // it stays where the file has it.
  pipit_tensor constant;
  const pipit_tensor *state;  // its type and shape, if each runner owns one
  // Among the nodes of its own graph. INT_MAX is the last reader of that graph's outputs.
  int producer, last_reader;
  _Atomic graph_magnitudes magnitudes;  // zeros until a rewrite has needed them
} graph_value;

typedef struct graph_ids {
  int *ids;
  int count;
} graph_ids;

typedef struct graph_node {
  const char *name;  // for messages: the model's own, or else the first output's
  const char *op;    // "If", "Loop", or a name that lower_signature() knows
  op_attrs attrs;
  graph_ids inputs, outputs;   // either may hold GRAPH_ABSENT
  struct graph *subgraphs[2];  // If: then, else. Loop: body.
  graph_ids captures;          // outer values that the subgraphs use, at any depth; no constants
  bool uses_sequences;         // a Loop that is unrolled where it can be, so that they cost nothing
  bool added;                  // by loading: the file has no such node
} graph_node;

typedef struct graph {
  graph_node *nodes;  // producers come before their readers; no Constant nodes
  int node_count;
  graph_ids inputs, outputs;  // an output may be an input, a constant or an outer value
  pipit_port *output_ports;   // as declared
  // A plan may start at each node, and after the last. These places are numbered across the model.
  int first_start;
} graph;

struct pipit_model {
  graph main;
  graph_value *values;
  int value_count, start_count;
  pipit_port *input_ports;  // one for each of main's inputs
  pipit_metadata *metadata;
  int metadata_count;

  struct graph_mapping *mappings;
  struct graph_release *releases;
  region memory;  // holds everything above

  atomic_int references;
  // The weight store: see engine/runtime/weights.h. It is empty once the last runner is gone.
  pthread_mutex_t weights_lock;
  void *weights;
  LIST_ENTRY(pipit_model) all;
};

// An empty model, or NULL if there is no memory.
pipit_model *graph_model_create(void);
// Adds a reference, which pipit_model_destroy() drops.
pipit_model *graph_model_retain(const pipit_model *model);
// Lets the system take back the memory under data that lies in one of the model's files. It is read
// from the file again if it is needed.
void graph_model_drop_pages(const pipit_model *model, const void *data, size_t bytes);

#endif  // ENGINE_GRAPH_GRAPH_H
