// A vendor kernel on cuDNN's graph API. Include it only under PIPIT_WITH_CUDNN.
#ifndef OPS_CUDA_CUDNN_PLAN_H
#define OPS_CUDA_CUDNN_PLAN_H

#include "ops/cuda/cudnn.h"

typedef cudnnBackendDescriptor_t descriptor;

// The first failure sticks, so that a graph is written as plain expressions.
typedef struct cudnn_plan {
  const op_cudnn *cudnn;
  cudnnStatus_t status;
  descriptor *made;
  int made_count;
  descriptor chosen;
  bool fused;        // the graph has the epilogue
  bool may_compile;  // an engine, which takes seconds
} cudnn_plan;

typedef struct setting {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;  // 0 leaves it out
  const void *values;
} setting;

#define MANY(name, type, count, values) \
  { CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values }
#define ONE(name, type, value) MANY(name, type, 1, &(value))
#define PART(name, value) ONE(name, BACKEND_DESCRIPTOR, value)
#define MAKE(plan, kind, ...) \
  cudnn_plan_make(plan, CUDNN_BACKEND_##kind##_DESCRIPTOR, (const setting[]){__VA_ARGS__, {0}})

// `settings` ends with one that has no values. The plan owns the result.
descriptor cudnn_plan_make(cudnn_plan *plan, cudnnBackendDescriptorType_t kind,
                           const setting *settings);
// Takes the heuristic's best acceptable engine after `skipped` of them. Any may refuse the graph.
void cudnn_plan_choose(cudnn_plan *plan, const op_call *call, descriptor graph, op_math math,
                       cudnnBackendHeurMode_t mode, int skipped);

// For an op_kernel, whose state is the plan that `prepare` fills.
PIPIT_MUST_USE pipit_status cudnn_plan_bind(op_call *call, const op_context *context,
                                            pipit_status (*prepare)(cudnn_plan *, const op_call *));
void cudnn_plan_release(void *state);
PIPIT_MUST_USE pipit_status cudnn_plan_run(const op_call *call, const op_context *context,
                                           int64_t count, const int64_t *ids,
                                           void *const *addresses);

#endif  // OPS_CUDA_CUDNN_PLAN_H
