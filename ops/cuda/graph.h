// A CUDA graph under construction. While a context has one, op_launch() adds each kernel to it as
// a node. Stream capture would do the same, but any device-wide wait in the process breaks that.
#ifndef OPS_CUDA_GRAPH_H
#define OPS_CUDA_GRAPH_H

#include <stdbool.h>

#define OP_GRAPH_MAX_DEPENDENCIES 4

typedef struct op_graph_node {
  void *handle;    // a cudaGraphNode_t
  bool is_kernel;  // only a kernel can have a dependent launch after it
} op_graph_node;

typedef struct op_graph {
  void *handle;  // a cudaGraph_t
  // What the next node waits for. Each new node replaces these.
  op_graph_node dependencies[OP_GRAPH_MAX_DEPENDENCIES];
  int dependency_count;
} op_graph;

#endif  // OPS_CUDA_GRAPH_H
