#include "engine/runtime/values.h"

#include <stdlib.h>
#include <string.h>

#include "engine/trace/trace.h"

pipit_status values_open(value_table *values, queue *q, int count) {
  *values = (value_table){q, count, calloc((size_t)count + 1, sizeof *values->tensors),
                          calloc((size_t)count + 1, sizeof *values->memory),
                          calloc((size_t)count + 1, sizeof *values->lent)};
  return values->tensors && values->memory && values->lent ? PIPIT_OK : OP_NO_MEMORY();
}

void values_close(value_table *values) {
  values_release(values);
  free(values->lent);
  free(values->memory);
  free(values->tensors);
}

void values_release(value_table *values) {
  for (int id = 0; values->holds_memory && id < values->count; id++) {
    queue_release(values->queue, &values->memory[id].own);
    queue_release(values->queue, &values->memory[id].host_copy);
    values->lent[id] = false;
  }
  values->holds_memory = false;
}

// Points a value at its own block, which holds `tensor`.
static void set_to_own(value_table *values, int id, pipit_tensor tensor) {
  value_memory *memory = &values->memory[id];
  tensor.data = memory->own.data;
  tensor.memory = memory->own.memory;
  tensor.device = OP_MAX(values->queue->device, 0);
  values->tensors[id] = tensor;
  values->lent[id] = false;
  queue_release(values->queue, &memory->host_copy);
}

pipit_status values_adopt(value_table *values, int id, pipit_tensor tensor, queue_block *block) {
  if (id == GRAPH_ABSENT) return PIPIT_OK;
  queue_block *own = &values->memory[id].own;
  if (own->data) OP_TRY(queue_drain(values->queue));
  queue_release(values->queue, own);
  *own = *block;
  *block = (queue_block){block->memory};
  values->holds_memory = true;
  set_to_own(values, id, tensor);
  return PIPIT_OK;
}

// A Loop stores the same values on each trip, so a block that fits is used again.
static pipit_status store_in(value_table *values, int id, pipit_tensor tensor,
                             pipit_memory memory) {
  queue *q = values->queue;
  queue_block *own = &values->memory[id].own;
  size_t bytes = op_tensor_bytes(&tensor);
  values->holds_memory = true;
  if (own->memory != memory) OP_TRY(values_adopt(values, id, tensor, &(queue_block){memory}));
  OP_TRY(queue_reserve(q, own, bytes));
  set_to_own(values, id, tensor);
  if (memory == PIPIT_HOST && tensor.memory == PIPIT_HOST) {
    if (bytes) memcpy(own->data, tensor.data, bytes);
  } else {
    OP_TRY(queue_copy(q, own->data, tensor.data, bytes));
  }
  // The host must not act on the results of a kernel that met a fault.
  return memory == PIPIT_HOST ? queue_wait(q) : PIPIT_OK;
}

// Small values tend to be conditions and sizes, which the host reads.
static bool is_small(const pipit_tensor *tensor) {
  return pipit_tensor_count(tensor) <= TRACE_SMALL;
}

pipit_status values_store(value_table *values, int id, const pipit_tensor *tensor) {
  if (id == GRAPH_ABSENT) return PIPIT_OK;
  bool stays = tensor->memory == PIPIT_DEVICE && !is_small(tensor);
  return store_in(values, id, *tensor, stays ? PIPIT_DEVICE : PIPIT_HOST);
}

// The caller's own memory may be misaligned, and may be somewhere else in the next run.
pipit_status values_lend(value_table *values, int id) {
  const pipit_tensor *tensor = &values->tensors[id];
  if (is_small(tensor)) return PIPIT_OK;
  queue *q = values->queue;
  queue_block copy = {queue_memory(q)};
  pipit_status status = PIPIT_OK;
  if (!values->memory[id].own.data || tensor->memory != copy.memory) {
    status = queue_reserve(q, &copy, op_tensor_bytes(tensor));
    if (status == PIPIT_OK) status = queue_copy(q, copy.data, tensor->data, copy.bytes);
    if (status == PIPIT_OK) status = values_adopt(values, id, *tensor, &copy);
    queue_release(q, &copy);
  }
  values->lent[id] = status == PIPIT_OK;
  return status;
}

pipit_status values_fetch(void *table, int id, const void **host_data) {
  value_table *values = table;
  const pipit_tensor *tensor = &values->tensors[id];
  queue_block *copy = &values->memory[id].host_copy;
  if (tensor->memory == PIPIT_DEVICE && !copy->data) {
    values->holds_memory = true;
    OP_TRY(queue_reserve(values->queue, copy, op_tensor_bytes(tensor)));
    OP_TRY(queue_copy(values->queue, copy->data, tensor->data, copy->bytes));
    OP_TRY(queue_wait(values->queue));
  } else if (tensor->memory == PIPIT_PINNED) {
    values->queue->busy = true;  // the application's work on the stream may still be writing it
    OP_TRY(queue_wait(values->queue));
  }
  *host_data = copy->data ? copy->data : tensor->data;
  return PIPIT_OK;
}
