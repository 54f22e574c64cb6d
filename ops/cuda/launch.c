#include "ops/cuda/launch.h"

// Static shared memory counts against this too, so a kernel with much of one kind has only that.
#define DEFAULT_SHARED_BYTES (48 * 1024)

// A kernel's limit belongs to the whole process, and other threads launch it with other sizes.
// So the limit only ever takes one value: all that the card has.
static pipit_status allow_shared_memory(const struct cudaKernelNodeParamsV2 *kernel,
                                        const op_target *target) {
  if (kernel->sharedMemBytes <= DEFAULT_SHARED_BYTES) return PIPIT_OK;
  struct cudaFuncAttributes known = {0};
  int device = 0, most = 0;
  cudaError_t error = cudaFuncGetAttributes(&known, kernel->func);
  size_t bytes = kernel->sharedMemBytes + known.sharedSizeBytes;
  if (bytes > target->shared_memory) {
    return OP_FAIL(PIPIT_DEVICE_ERROR, "a kernel needs %zu bytes of shared memory, and has %zu",
                   bytes, target->shared_memory);
  }
  if (!error && kernel->sharedMemBytes > (unsigned)known.maxDynamicSharedSizeBytes) {
    error = cudaGetDevice(&device);
    if (!error)
      error = cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (!error) {
      error = cudaFuncSetAttribute(kernel->func, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   most - (int)known.sharedSizeBytes);
    }
  }
  return op_cuda_status(error, "reserving shared memory");
}

pipit_status op_graph_add(op_graph *graph, struct cudaGraphNodeParams *params, bool overlaps) {
  cudaGraphNode_t node = NULL, dependencies[OP_GRAPH_MAX_DEPENDENCIES];
  cudaGraphEdgeData edges[OP_GRAPH_MAX_DEPENDENCIES] = {0};
  for (int i = 0; i < graph->dependency_count; i++) {
    dependencies[i] = graph->dependencies[i].handle;
    if (!overlaps || !graph->dependencies[i].is_kernel) continue;
    edges[i].type = cudaGraphDependencyTypeProgrammatic;
    edges[i].from_port = cudaGraphKernelNodePortProgrammatic;
  }
  OP_TRY(op_cuda_status(cudaGraphAddNode(&node, graph->handle, dependencies, edges,
                                         (size_t)graph->dependency_count, params),
                        "building a graph"));
  *graph = (op_graph){graph->handle, {{node, params->type == cudaGraphNodeTypeKernel}}, 1};
  return PIPIT_OK;
}

pipit_status op_launch_kernel(const op_context *context,
                              const struct cudaKernelNodeParamsV2 *kernel, const dim3 *cluster) {
  // The target may have less than the card: see device_impose_limits().
  OP_TRY(allow_shared_memory(kernel, &context->target));
  int cluster_size = (int)(cluster->x * cluster->y * cluster->z);
  bool clustered = cluster_size > 1;
  if (clustered && cluster_size > context->target.largest_cluster) {
    return OP_FAIL(PIPIT_DEVICE_ERROR, "a kernel needs clusters of %d blocks, and has %d",
                   cluster_size, context->target.largest_cluster);
  }
  bool overlaps = context->target.sm90 && !context->serial;
  cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization,
                                       .val.programmaticStreamSerializationAllowed = 1},
                                      {cudaLaunchAttributeClusterDimension,
                                       .val.clusterDim = {cluster->x, cluster->y, cluster->z}}};
  if (!context->graph) {
    cudaLaunchConfig_t config = {kernel->gridDim, kernel->blockDim,       kernel->sharedMemBytes,
                                 context->stream, attributes + !overlaps, overlaps + clustered};
    return op_cuda_status(cudaLaunchKernelExC(&config, kernel->func, kernel->kernelParams),
                          "launching a kernel");
  }
  struct cudaGraphNodeParams params = {cudaGraphNodeTypeKernel};
  params.kernel = *kernel;
  OP_TRY(op_graph_add(context->graph, &params, overlaps));
  if (!clustered) return PIPIT_OK;
  return op_cuda_status(cudaGraphKernelNodeSetAttribute(context->graph->dependencies[0].handle,
                                                        attributes[1].id, &attributes[1].val),
                        "building a graph");
}
