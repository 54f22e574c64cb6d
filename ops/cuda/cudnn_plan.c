#include "ops/cuda/vendor.h"

#if PIPIT_WITH_CUDNN
#include <stdlib.h>

#include "ops/cuda/cudnn_plan.h"

// How many of the heuristic's engines are looked at.
#define MOST_ENGINES 32

// The plan owns the result.
static descriptor create(cudnn_plan *plan, cudnnBackendDescriptorType_t kind) {
  if (plan->status) return NULL;
  descriptor *made = realloc(plan->made, ((size_t)plan->made_count + 1) * sizeof *made);
  if (made) plan->made = made;
  plan->status = made ? plan->cudnn->cudnnBackendCreateDescriptor(kind, &made[plan->made_count])
                      : CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  return made && !plan->status ? made[plan->made_count++] : NULL;
}

descriptor cudnn_plan_make(cudnn_plan *plan, cudnnBackendDescriptorType_t kind,
                           const setting *settings) {
  descriptor made = create(plan, kind);
  for (const setting *s = settings; s->values && !plan->status; s++) {
    if (!s->count) continue;
    plan->status =
        plan->cudnn->cudnnBackendSetAttribute(made, s->name, s->type, s->count, s->values);
  }
  if (!plan->status) plan->status = plan->cudnn->cudnnBackendFinalize(made);
  return made;
}

// Gives the number of values read.
static int64_t get(cudnn_plan *plan, descriptor from, setting wanted) {
  int64_t count = 0;
  if (plan->status) return 0;
  plan->status = plan->cudnn->cudnnBackendGetAttribute(from, wanted.name, wanted.type, wanted.count,
                                                       &count, (void *)wanted.values);
  return plan->status ? 0 : OP_MIN(count, wanted.count);
}

void cudnn_plan_release(void *state) {
  cudnn_plan *plan = state;
  while (plan->made_count)
    plan->cudnn->cudnnBackendDestroyDescriptor(plan->made[--plan->made_count]);
  free(plan->made);
}

// Only a `strict` choice refuses what is unrepeatable or loses a few digits.
static bool is_acceptable(cudnn_plan *plan, descriptor config, op_math math, bool strict) {
  unsigned refused = 1u << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                     1u << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  if (math == OP_MATH_FULL) refused |= 1u << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  if (strict) {
    refused |= 1u << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC | 1u << CUDNN_NUMERICAL_NOTE_FFT |
               1u << CUDNN_NUMERICAL_NOTE_WINOGRAD;
  }
  descriptor engine = create(plan, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  get(plan, config, (setting)PART(ENGINECFG_ENGINE, engine));
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = get(plan, engine,
                      (setting)MANY(ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, OP_COUNT(notes), notes));
  for (int i = 0; i < count; i++) {
    if (refused >> notes[i] & 1) return false;
  }
  cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
  count = get(plan, engine,
              (setting)MANY(ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, OP_COUNT(habits), habits));
  for (int i = 0; i < count; i++) {
    if (habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) return plan->may_compile;
  }
  return true;
}

void cudnn_plan_choose(cudnn_plan *plan, const op_call *call, descriptor graph, op_math math,
                       cudnnBackendHeurMode_t mode, int skipped) {
  descriptor configs[MOST_ENGINES];
  descriptor heuristic = MAKE(plan, ENGINEHEUR, PART(ENGINEHEUR_OPERATION_GRAPH, graph),
                              ONE(ENGINEHEUR_MODE, HEUR_MODE, mode));
  for (int i = 0; i < MOST_ENGINES; i++)
    configs[i] = create(plan, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  int64_t found = get(plan, heuristic,
                      (setting)MANY(ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, MOST_ENGINES, configs));
  for (int i = 0; i < found && !plan->chosen; i++) {
    plan->status = CUDNN_STATUS_SUCCESS;
    if (!is_acceptable(plan, configs[i], math, !call->suggestion) || skipped-- > 0) continue;
    descriptor choice =
        MAKE(plan, EXECUTION_PLAN, ONE(EXECUTION_PLAN_HANDLE, HANDLE, plan->cudnn->handle),
             PART(EXECUTION_PLAN_ENGINE_CONFIG, configs[i]));
    int64_t workspace = 0;
    get(plan, choice, (setting)ONE(EXECUTION_PLAN_WORKSPACE_SIZE, INT64, workspace));
    if (!plan->status && (size_t)workspace <= call->workspace_size) plan->chosen = choice;
  }
}

pipit_status cudnn_plan_bind(op_call *call, const op_context *context,
                             pipit_status (*prepare)(cudnn_plan *, const op_call *)) {
  const op_cudnn *cudnn;
  OP_TRY(op_cudnn_get(context, &cudnn));
  cudnn_plan *plan = call->state = calloc(1, sizeof *plan);
  if (!plan) return OP_NO_MEMORY();
  plan->cudnn = cudnn;
  return prepare(plan, call);
}

pipit_status cudnn_plan_run(const op_call *call, const op_context *context, int64_t count,
                            const int64_t *ids, void *const *addresses) {
  const cudnn_plan *plan = call->state;
  cudnn_plan scratch = {0};
  OP_TRY(op_cudnn_get(context, &scratch.cudnn));
  descriptor operands =
      MAKE(&scratch, VARIANT_PACK, MANY(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
           MANY(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses),
           ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, call->workspace));
  if (!scratch.status) {
    scratch.status = plan->cudnn->cudnnBackendExecute(plan->cudnn->handle, plan->chosen, operands);
  }
  cudnn_plan_release(&scratch);
  return op_cudnn_status(plan->cudnn, scratch.status, "cudnnBackendExecute");
}
#endif
