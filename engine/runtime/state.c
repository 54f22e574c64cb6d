#include "engine/runtime/state.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/plan/choice.h"
#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"

// Whole pages are given back to the system, so that a cache takes memory only as it fills.
static void zero_lazily(char *data, size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = OP_MIN(-(uintptr_t)data % page, bytes);
  size_t pages = (bytes - lead) / page * page;
  madvise(data + lead, pages, MADV_NOHUGEPAGE);
  if (madvise(data + lead, pages, MADV_DONTNEED) != 0) pages = 0;
  memset(data, 0, lead);
  memset(data + lead + pages, 0, bytes - lead - pages);
}

pipit_status state_open(executor *e) {
  queue *q = &e->queue;
  for (int id = 0; id < e->model->value_count; id++) {
    const graph_value *value = &e->model->values[id];
    if (!value->state) continue;
    pipit_tensor *tensor = &e->values.tensors[id];
    *tensor = *value->state;
    tensor->type = plan_state_type(tensor->type, &e->options);
    tensor->memory = queue_memory(q);
    tensor->device = OP_MAX(q->device, 0);
    size_t bytes = op_tensor_bytes(tensor);
    OP_TRY_IN(pool_alloc(tensor->memory, q->device, bytes, &tensor->data),
              "making room for the state '%s'", value->name);
    e->has_state = q->busy = true;
    if (q->device < 0) zero_lazily(tensor->data, bytes);
    if (q->device >= 0) OP_TRY(device_zero(tensor->data, bytes, q->context.stream));
  }
  return PIPIT_OK;
}

void state_close(executor *e) {
  for (int id = 0; e->has_state && id < e->model->value_count; id++) {
    if (!e->model->values[id].state) continue;
    pool_free(queue_memory(&e->queue), e->queue.device, e->values.tensors[id].data);
  }
}
