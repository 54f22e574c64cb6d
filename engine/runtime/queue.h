// Where a runner's work goes: a GPU's stream, or the CPU's threads. On a GPU, the caller has
// entered the device.
#ifndef ENGINE_RUNTIME_QUEUE_H
#define ENGINE_RUNTIME_QUEUE_H

#include "engine/plan/plan.h"
#include "ops/cuda/vendor.h"

typedef struct queue {
  int device;  // the GPU's index, or -1
  op_context context;
  op_vendor vendor;
  bool owns_stream, captures_custom, captures_vendor;
  bool busy;  // the stream may still be working
  atomic_bool cancelled;
  op_random first_random;      // what context.random starts from
  pipit_memory random_memory;  // where it lies
  int *tickets;                // OP_TICKETS for each lane
} queue;

// Memory from a pool. Zero, apart from `memory`, is an empty block.
typedef struct queue_block {
  pipit_memory memory;
  char *data;
  size_t bytes;
} queue_block;

static inline pipit_memory queue_memory(const queue *q) {
  return q->device < 0 ? PIPIT_HOST : PIPIT_DEVICE;
}

static inline bool queue_block_holds(const queue_block *block, const void *data) {
  return (uintptr_t)data - (uintptr_t)block->data < block->bytes;
}

// The caller sets the device and the context's target first.
PIPIT_MUST_USE pipit_status queue_open(queue *q, const pipit_runner_options *options);
void queue_close(queue *q);  // safe after a failed open
// Makes context.random, unless it exists. Models that draw nothing never pay for it.
PIPIT_MUST_USE pipit_status queue_prepare_random(queue *q);
// Likewise the tickets, on a GPU.
PIPIT_MUST_USE pipit_status queue_prepare_tickets(queue *q);

// Waits for the stream, and leaves any fault for queue_wait().
PIPIT_MUST_USE pipit_status queue_drain(queue *q);
// Waits, and returns any fault that a kernel reported. That kernel's plan must still exist.
PIPIT_MUST_USE pipit_status queue_wait(queue *q);
// Waits, and forgets any fault. For cleaning up.
void queue_abandon(queue *q);
// Fails once the run has been cancelled.
PIPIT_MUST_USE pipit_status queue_may_continue(const queue *q);

// Queues a copy between any kinds of memory.
PIPIT_MUST_USE pipit_status queue_copy(queue *q, void *destination, const void *source,
                                       size_t bytes);
// Makes a block at least this large, without keeping its contents.
PIPIT_MUST_USE pipit_status queue_reserve(queue *q, queue_block *block, size_t bytes);
// The stream must not be using the block.
void queue_release(const queue *q, queue_block *block);

#endif  // ENGINE_RUNTIME_QUEUE_H
