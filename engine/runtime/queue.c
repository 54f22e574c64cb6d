#include "engine/runtime/queue.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"
#include "ops/core/threads.h"
#include "ops/evaluate.h"

// Kernels write faults straight into host memory, so that finding none costs no transfer.
static pipit_memory fault_memory(const queue *q) {
  return q->device < 0 ? PIPIT_HOST : PIPIT_PINNED;
}

pipit_status queue_open(queue *q, const pipit_runner_options *options) {
  q->context.vendor = &q->vendor;
  q->captures_custom = !options->never_capture;
  q->captures_vendor = q->captures_custom && options->kernels == PIPIT_KERNELS_VENDOR;
  q->first_random.seed = options->seed;
  q->random_memory = options->kernels == PIPIT_KERNELS_REFERENCE ? PIPIT_HOST : queue_memory(q);
  q->owns_stream = q->device >= 0 && !options->stream;
  if (q->device >= 0) q->context.stream = options->stream;
  if (q->owns_stream) OP_TRY(device_stream_create(&q->context.stream));
  if (q->device < 0) OP_TRY(op_threads_create(options->threads, &q->context.threads));
  void *fault = NULL;
  OP_TRY(pool_alloc(fault_memory(q), q->device, sizeof(op_fault), &fault));
  q->context.fault = memset(fault, 0, sizeof(op_fault));
  return PIPIT_OK;
}

void queue_close(queue *q) {
  op_cublas_close(q->vendor.cublas);
  op_cudnn_close(q->vendor.cudnn);
  pool_free(fault_memory(q), q->device, q->context.fault);
  pool_free(q->random_memory, q->device, q->context.random);
  pool_free(PIPIT_DEVICE, q->device, q->tickets);
  op_threads_destroy(q->context.threads);
  if (q->owns_stream) device_stream_destroy(q->context.stream);
}

pipit_status queue_prepare_random(queue *q) {
  op_random *first = &q->first_random;
  if (q->context.random) return PIPIT_OK;
  if (!first->seed && getentropy(&first->seed, sizeof first->seed)) {
    return OP_FAIL(PIPIT_IO_ERROR, "the system gives no random seed (%s); set one in the options",
                   strerror(errno));
  }
  void *state = NULL;
  OP_TRY(pool_alloc(q->random_memory, q->device, sizeof *first, &state));
  q->context.random = state;
  if (q->random_memory == PIPIT_DEVICE) return queue_copy(q, state, first, sizeof *first);
  *q->context.random = *first;
  return PIPIT_OK;
}

pipit_status queue_prepare_tickets(queue *q) {
  if (q->tickets || q->device < 0) return PIPIT_OK;
  size_t bytes = sizeof *q->tickets * PLAN_LANES * OP_TICKETS;
  void *tickets = NULL;
  OP_TRY(pool_alloc(PIPIT_DEVICE, q->device, bytes, &tickets));
  q->busy = true;
  pipit_status status = device_zero(tickets, bytes, q->context.stream);
  if (status == PIPIT_OK) q->tickets = tickets;
  if (status != PIPIT_OK) pool_free(PIPIT_DEVICE, q->device, tickets);
  return status;
}

pipit_status queue_drain(queue *q) {
  if (q->busy && q->device >= 0) OP_TRY(device_stream_wait(q->context.stream));
  q->busy = false;
  return PIPIT_OK;
}

pipit_status queue_wait(queue *q) {
  OP_TRY(queue_drain(q));
  const plan_step *step = q->context.fault->step;
  if (step) OP_TRY_IN(op_fault_take(q->context.fault), PLAN_IN_STEP(step));
  return PIPIT_OK;
}

void queue_abandon(queue *q) {
  if (queue_drain(q) != PIPIT_OK) q->busy = false;
  if (q->context.fault) q->context.fault->step = NULL;
}

pipit_status queue_may_continue(const queue *q) {
  return q->cancelled ? OP_FAIL(PIPIT_CANCELLED, "the run was cancelled") : PIPIT_OK;
}

pipit_status queue_copy(queue *q, void *destination, const void *source, size_t bytes) {
  if (bytes == 0) return PIPIT_OK;
  if (q->device < 0) {
    memmove(destination, source, bytes);
    return PIPIT_OK;
  }
  q->busy = true;
  return device_copy(destination, source, bytes, q->context.stream);
}

pipit_status queue_reserve(queue *q, queue_block *block, size_t bytes) {
  if (block->data && bytes <= block->bytes) return PIPIT_OK;
  if (block->data) OP_TRY(queue_drain(q));
  queue_release(q, block);
  void *larger = NULL;
  OP_TRY(pool_alloc(block->memory, q->device, bytes, &larger));
  *block = (queue_block){block->memory, larger, bytes};
  return PIPIT_OK;
}

void queue_release(const queue *q, queue_block *block) {
  pool_free(block->memory, q->device, block->data);
  *block = (queue_block){block->memory};
}
