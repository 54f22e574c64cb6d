// The part of op_launch() that does not depend on a kernel's type.
#ifndef OPS_CUDA_LAUNCH_H
#define OPS_CUDA_LAUNCH_H

#include "ops/core/op.h"
#include "ops/cuda/error.h"
#include "ops/cuda/graph.h"

OP_BEGIN_C

// Launches a kernel on the context's stream, or adds it to the context's graph.
PIPIT_MUST_USE pipit_status op_launch_kernel(const op_context *context,
                                             const struct cudaKernelNodeParamsV2 *kernel,
                                             const dim3 *cluster);
// With `overlaps`, the node may start while the kernels that it depends on are draining.
PIPIT_MUST_USE pipit_status op_graph_add(op_graph *graph, struct cudaGraphNodeParams *params,
                                         bool overlaps);

OP_END_C

#endif  // OPS_CUDA_LAUNCH_H
