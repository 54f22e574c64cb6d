// A finished model: its lifetime, and what can be asked of it.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/graph/builder.h"
#include "engine/graph/summary.h"

static LIST_HEAD(, pipit_model) models;
static pthread_mutex_t models_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_all(void) {
  pthread_mutex_lock(&models_lock);
  for (pipit_model *model = LIST_FIRST(&models); model; model = LIST_NEXT(model, all)) {
    pthread_mutex_lock(&model->weights_lock);
  }
}

static void unlock_all(void) {
  for (pipit_model *model = LIST_FIRST(&models); model; model = LIST_NEXT(model, all)) {
    pthread_mutex_unlock(&model->weights_lock);
  }
  pthread_mutex_unlock(&models_lock);
}

// A fork waits for threads that are loading weights, so that the child finds whole stores.
__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(lock_all, unlock_all, unlock_all);
}

pipit_model *graph_model_create(void) {
  pipit_model *model = malloc(sizeof *model);
  if (!model) return NULL;
  *model = (pipit_model){.references = 1, .weights_lock = PTHREAD_MUTEX_INITIALIZER};
  pthread_mutex_lock(&models_lock);
  LIST_INSERT_HEAD(&models, model, all);
  pthread_mutex_unlock(&models_lock);
  return model;
}

pipit_model *graph_model_retain(const pipit_model *model) {
  pipit_model *shared = (pipit_model *)model;
  atomic_fetch_add(&shared->references, 1);
  return shared;
}

void graph_model_drop_pages(const pipit_model *model, const void *data, size_t bytes) {
  for (const graph_mapping *file = model->mappings; file; file = file->next) {
    size_t offset = (uintptr_t)data - (uintptr_t)file->data;
    if (offset >= file->size) continue;
    size_t lead = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data - lead, lead + OP_MIN(bytes, file->size - offset), MADV_DONTNEED);
  }
}

void pipit_model_destroy(pipit_model *model) {
  if (!model || atomic_fetch_sub(&model->references, 1) > 1) return;
  for (graph_mapping *file = model->mappings; file; file = file->next) {
    if (file->size && !file->borrowed) munmap(file->data, file->size);
  }
  for (graph_release *call = model->releases; call; call = call->next) call->release(call->context);
  pthread_mutex_lock(&models_lock);
  LIST_REMOVE(model, all);
  pthread_mutex_unlock(&models_lock);
  pthread_mutex_destroy(&model->weights_lock);
  region_free(&model->memory);
  free(model);
}

int pipit_model_input_count(const pipit_model *model) {
  return model ? model->main.inputs.count : 0;
}

int pipit_model_output_count(const pipit_model *model) {
  return model ? model->main.outputs.count : 0;
}

const pipit_port *pipit_model_input(const pipit_model *model, int index) {
  return index >= 0 && index < pipit_model_input_count(model) ? &model->input_ports[index] : NULL;
}

const pipit_port *pipit_model_output(const pipit_model *model, int index) {
  return index >= 0 && index < pipit_model_output_count(model) ? &model->main.output_ports[index]
                                                               : NULL;
}

static void visit_nodes(const graph *g, void (*visit)(void *, const char *), void *context) {
  for (int i = 0; g && i < g->node_count; i++) {
    if (!g->nodes[i].added) visit(context, g->nodes[i].op);
    for (int k = 0; k < 2; k++) visit_nodes(g->nodes[i].subgraphs[k], visit, context);
  }
}

void inspect_model_nodes(const pipit_model *model, void (*visit)(void *context, const char *op),
                         void *context) {
  visit_nodes(&model->main, visit, context);
}

void inspect_model_weights(const pipit_model *model, int64_t *elements, size_t *bytes) {
  *elements = 0;
  *bytes = 0;
  for (int i = 0; i < model->value_count; i++) {
    const graph_value *value = &model->values[i];
    // A constant with no name was an attribute in the file.
    if (!op_present(&value->constant) || !*value->name) continue;
    *elements += pipit_tensor_count(&value->constant);
    *bytes += op_tensor_bytes(&value->constant);
  }
}
