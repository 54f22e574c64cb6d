#include "engine/runtime/weights.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "engine/runtime/binding.h"
#include "engine/runtime/pool.h"

// Freeing scratch means waiting for the GPU, so it is left to add up to this.
#define SCRATCH_BYTES ((size_t)32 << 20)

typedef struct loader {
  queue *queue;
  pipit_model *model;
  const plan *plan;
  weight **weights;  // by buffer
  void **addresses;
  bool *pooled;  // the address is the loader's to free
  bool *needed;  // and is not in the store
  int *spent;    // scratch buffers that no later step reads
  int spent_count;
  size_t spent_bytes;
} loader;

static int compare_weights(const void *a, const void *b) {
  const weight *x = a, *y = b;
  return x->device != y->device ? x->device - y->device
                                : memcmp(&x->digest, &y->digest, sizeof x->digest);
}

static weight *find(const loader *l, const plan_buffer *buffer) {
  weight **found =
      tfind(&(weight){buffer->digest, l->queue->device}, &l->model->weights, compare_weights);
  return found ? *found : NULL;
}

static void require(loader *l, int index) {
  if (index == PLAN_NO_BUFFER || l->addresses[index]) return;
  const weight *stored = find(l, &l->plan->buffers[index]);
  l->addresses[index] = stored ? stored->data : NULL;
  l->needed[index] = !stored;
}

static bool step_is_needed(const loader *l, const plan_step *step) {
  const plan_place *outputs = step->places + plan_first_output(step);
  bool needed = false;
  for (int i = 0; i < step->call.output_count; i++) needed |= l->needed[outputs[i].buffer];
  return needed;
}

// Gives a buffer an address, and its data if that is given.
static pipit_status provide(loader *l, int index) {
  if (index == PLAN_NO_BUFFER || l->addresses[index]) return PIPIT_OK;
  const plan_buffer *buffer = &l->plan->buffers[index];
  if (buffer->in_model && buffer->aligned && l->queue->device < 0) {
    l->addresses[index] = (void *)buffer->data;
    return PIPIT_OK;
  }
  OP_TRY_IN(
      pool_alloc(queue_memory(l->queue), l->queue->device, buffer->bytes, &l->addresses[index]),
      "loading the weights");
  l->pooled[index] = true;
  if (buffer->storage != PLAN_GIVEN) return PIPIT_OK;
  return queue_copy(l->queue, l->addresses[index], buffer->data, buffer->bytes);
}

static void free_buffer(loader *l, int index) {
  if (!l->pooled[index]) return;
  pool_free(queue_memory(l->queue), l->queue->device, l->addresses[index]);
  l->pooled[index] = false;
}

static pipit_status settle(loader *l) {
  OP_TRY(queue_wait(l->queue));
  while (l->spent_count > 0) {
    int index = l->spent[--l->spent_count];
    free_buffer(l, index);
    const plan_buffer *buffer = &l->plan->buffers[index];
    if (l->queue->device < 0) graph_model_drop_pages(l->model, buffer->data, buffer->bytes);
  }
  l->spent_bytes = 0;
  return PIPIT_OK;
}

static plan_place place_at(const plan_step *step, int i) {
  return i < step->operand_count ? step->places[i] : step->workspace;
}

static pipit_status run_setup_step(loader *l, int index) {
  const plan *p = l->plan;
  const plan_step *step = &p->setup.items[index];
  for (int i = 0; i <= step->operand_count; i++) OP_TRY(provide(l, place_at(step, i).buffer));
  binding bound;
  pipit_status status = binding_create(l->queue, step, 1, l->addresses, &bound);
  if (status == PIPIT_OK) status = binding_launch(l->queue, &bound, 0, 1);
  for (int i = 0; i <= step->operand_count; i++) {
    int used = place_at(step, i).buffer;
    if (used == PLAN_NO_BUFFER || !l->needed[used]) continue;
    const plan_buffer *buffer = &p->buffers[used];
    if (buffer->last != index) continue;
    if (buffer->is_weight) {
      // A tied table has just been packed, and runs read only a few rows of the file's copy.
      if (l->queue->device < 0) graph_model_drop_pages(l->model, buffer->data, buffer->bytes);
      continue;
    }
    l->needed[used] = false;
    l->spent[l->spent_count++] = used;
    l->spent_bytes += buffer->bytes;
  }
  bool must_settle = step->kernel->bind || l->queue->device < 0 || l->spent_bytes > SCRATCH_BYTES;
  if (status == PIPIT_OK && must_settle) status = settle(l);
  binding_destroy(&bound);
  return status;
}

static pipit_status adopt(loader *l, int index) {
  const plan_buffer *buffer = &l->plan->buffers[index];
  weight *stored = find(l, buffer);
  if (!stored) {
    stored = malloc(sizeof *stored);
    if (!stored) return OP_NO_MEMORY();
    *stored = (weight){buffer->digest, l->queue->device, 0, l->addresses[index], l->pooled[index]};
    if (!tsearch(stored, &l->model->weights, compare_weights)) {
      free(stored);
      return OP_NO_MEMORY();
    }
    l->pooled[index] = false;
  }
  stored->references++;
  l->weights[index] = stored;
  return PIPIT_OK;
}

static pipit_status load(loader *l) {
  const plan *p = l->plan;
  for (int i = 0; i < p->buffer_count; i++) {
    if (p->buffers[i].is_weight) require(l, i);
  }
  for (int i = p->setup.count - 1; i >= 0; i--) {
    const plan_step *step = &p->setup.items[i];
    if (!step_is_needed(l, step)) continue;
    for (int k = 0; k < step->call.input_count; k++) require(l, step->places[k].buffer);
  }
  for (int i = 0; i < p->setup.count; i++) {
    if (step_is_needed(l, &p->setup.items[i])) OP_TRY(run_setup_step(l, i));
  }
  for (int i = 0; i < p->buffer_count; i++) {
    if (p->buffers[i].is_weight) OP_TRY(provide(l, i));
  }
  OP_TRY(settle(l));
  for (int i = 0; i < p->buffer_count; i++) {
    if (p->buffers[i].is_weight) OP_TRY(adopt(l, i));
  }
  return PIPIT_OK;
}

pipit_status weights_load(queue *q, pipit_model *model, const plan *p, weight ***weights) {
  size_t count = (size_t)p->buffer_count + 1;
  region scratch = {0};
  loader l = {q,
              model,
              p,
              calloc(count, sizeof(weight *)),
              region_alloc(&scratch, count, sizeof(void *)),
              region_alloc(&scratch, count, sizeof(bool)),
              region_alloc(&scratch, count, sizeof(bool)),
              region_alloc(&scratch, count, sizeof(int))};
  pipit_status status = PIPIT_OK;
  if (l.weights && l.addresses && l.pooled && l.needed && l.spent) {
    pthread_mutex_lock(&model->weights_lock);
    status = load(&l);
    pthread_mutex_unlock(&model->weights_lock);
    queue_abandon(q);
    for (int i = 0; i < p->buffer_count; i++) free_buffer(&l, i);
  } else {
    status = OP_NO_MEMORY();
  }
  region_free(&scratch);
  if (status != PIPIT_OK) weights_release(model, p, l.weights);
  *weights = status == PIPIT_OK ? l.weights : NULL;
  return status;
}

void weights_release(pipit_model *model, const plan *p, weight **weights) {
  pthread_mutex_lock(&model->weights_lock);
  for (int i = 0; weights && i < p->buffer_count; i++) {
    weight *stored = weights[i];
    if (!stored || --stored->references > 0) continue;
    tdelete(stored, &model->weights, compare_weights);
    if (stored->pooled)
      pool_free(stored->device < 0 ? PIPIT_HOST : PIPIT_DEVICE, stored->device, stored->data);
    free(stored);
  }
  pthread_mutex_unlock(&model->weights_lock);
  free(weights);
}
