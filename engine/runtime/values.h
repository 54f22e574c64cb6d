// The values that exist between plans: the model's inputs, and what one plan leaves for another.
#ifndef ENGINE_RUNTIME_VALUES_H
#define ENGINE_RUNTIME_VALUES_H

#include "engine/runtime/queue.h"

typedef struct value_memory {
  queue_block own;        // empty if the tensor is the caller's
  queue_block host_copy;  // of a tensor on the GPU, once the host has asked for it
} value_memory;

// The arrays are indexed by a value's number in the model.
typedef struct value_table {
  queue *queue;
  int count;
  pipit_tensor *tensors;
  value_memory *memory;
  bool *lent;  // plans read it where it lies
  bool holds_memory;
} value_table;

PIPIT_MUST_USE pipit_status values_open(value_table *values, queue *q, int count);
// The stream must be idle for these two. Closing is safe after a failed open.
void values_close(value_table *values);
void values_release(value_table *values);

// Sets a value to a copy of a dense tensor. GRAPH_ABSENT is ignored.
PIPIT_MUST_USE pipit_status values_store(value_table *values, int id, const pipit_tensor *tensor);
// Sets a value to a tensor that fills the start of `block`, and takes the block over.
PIPIT_MUST_USE pipit_status values_adopt(value_table *values, int id, pipit_tensor tensor,
                                         queue_block *block);
// Readies a value to be read by many plans, which then need not copy it into the arena.
PIPIT_MUST_USE pipit_status values_lend(value_table *values, int id);
// Gives a value's data on the host. Fits plan_source.
PIPIT_MUST_USE pipit_status values_fetch(void *table, int id, const void **host_data);

#endif  // ENGINE_RUNTIME_VALUES_H
