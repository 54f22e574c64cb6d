#include "tools/compare/rig.h"

#include <cuda.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"
#include "engine/timing.h"
#include "ops/cuda/error.h"

#define COPY_BYTES ((size_t)256 << 20)
#define COPY_ROUNDS 25
#define MOST_NODES 16
// Without a rest after each timing, the card reaches its power limit, and a kernel's clock then
// depends on what ran before it.
#define REST_FACTOR 2
#define LONGEST_HEAT_US 20000

static size_t ballast_bytes(const rig *r) { return 3 * r->card.cache_bytes; }

pipit_status rig_alloc(rig *r, size_t bytes, void **data) {
  OP_SUPPORT(r->block_count < RIG_MOST_BLOCKS, "the problem needs too many buffers");
  OP_TRY(pool_alloc(PIPIT_DEVICE, r->index, bytes, data));
  r->blocks[r->block_count++] = *data;
  return PIPIT_OK;
}

void rig_release(rig *r) {
  (void)cudaStreamSynchronize(r->context.stream);
  while (r->block_count) pool_free(PIPIT_DEVICE, r->index, r->blocks[--r->block_count]);
}

pipit_status rig_time(rig *r, rig_work *queue, void *context, bool cold, double *us) {
  void *stream = r->context.stream;
  if (cold) OP_TRY(rig_read(r, r->ballast, ballast_bytes(r), 1));
  OP_TRY(rig_pause(r));
  OP_TRY(device_event_record(r->events[0], stream));
  OP_TRY(queue(context));
  OP_TRY(device_event_record(r->events[1], stream));
  OP_TRY(device_event_wait(r->events[1]));
  OP_TRY(device_event_elapsed(r->events[0], r->events[1], us));
  *us *= 1e3;
  usleep((useconds_t)(REST_FACTOR * fmin(*us, LONGEST_HEAT_US)));
  return PIPIT_OK;
}

static pipit_status launch_graph(void *context) {
  void **graph_and_stream = context;
  return device_graph_launch(graph_and_stream[0], graph_and_stream[1]);
}

pipit_status rig_time_graph(rig *r, void *graph, bool cold, double *us) {
  return rig_time(r, launch_graph, (void *[]){graph, r->context.stream}, cold, us);
}

void rig_summarise(double *us, int count, trial_row *row) {
  qsort(us, (size_t)count, sizeof *us, times_ascending);
  // Steadier than the median, while the card's clock is falling.
  int middle = count - count / 4 * 2;
  row->us = 0;
  for (int i = 0; i < middle; i++) row->us += us[count / 4 + i] / middle;
  row->spread = (us[count - 1 - count / 4] - us[count / 4]) / row->us;
}

static void *driver_function(const char *name) {
  void *function = NULL;
  cudaError_t error = cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, 0, NULL);
  return op_cuda_status(error, "looking up a function") == PIPIT_OK ? function : NULL;
}

#define DRIVER(function) ((__typeof__(function) *)driver_function(#function))

// Through the driver, since the runtime knows nothing of a vendor library's kernels.
static void describe_node(const rig *r, cudaGraphNode_t node, trial_row *row) {
  __auto_type get_launch = DRIVER(cuGraphKernelNodeGetParams);
  __auto_type get_attribute = DRIVER(cuFuncGetAttribute);
  __auto_type get_blocks = DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  CUDA_KERNEL_NODE_PARAMS launch;
  int registers = 0, blocks = 0, room = 0;
  if (!get_launch || !get_attribute || !get_blocks || get_launch(node, &launch)) return;
  int threads = (int)(launch.blockDimX * launch.blockDimY * launch.blockDimZ);
  if (get_attribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, launch.func) ||
      get_blocks(&blocks, launch.func, threads, launch.sharedMemBytes) ||
      cudaDeviceGetAttribute(&room, cudaDevAttrMaxThreadsPerMultiProcessor, r->index) ||
      registers <= row->registers) {
    return;
  }
  row->registers = registers;
  row->occupancy = (double)blocks * threads / room;
}

pipit_status rig_describe(rig *r, rig_work *queue, void *context, trial_row *row) {
  OP_TRY(op_cuda_status(cudaStreamBeginCapture(r->context.stream, cudaStreamCaptureModeThreadLocal),
                        "starting to capture a graph"));
  pipit_status status = queue(context);
  cudaGraph_t graph = NULL;
  cudaGraphNode_t nodes[MOST_NODES] = {0};
  size_t count = MOST_NODES;
  cudaError_t error = cudaStreamEndCapture(r->context.stream, &graph);
  if (error == cudaSuccess) error = cudaGraphGetNodes(graph, nodes, &count);
  if (error == cudaSuccess) row->launches = (int)count;
  for (int i = 0; i < OP_MIN(row->launches, MOST_NODES); i++) describe_node(r, nodes[i], row);
  if (graph) (void)cudaGraphDestroy(graph);
  return status == PIPIT_OK ? op_cuda_status(error, "capturing a graph") : status;
}

static pipit_status copy_large(void *context) {
  const rig *r = context;
  return device_copy(r->blocks[1], r->blocks[0], COPY_BYTES, r->context.stream);
}

// It also raises the card's clocks before the first problem.
static pipit_status measure_copy(rig *r) {
  pipit_tensor source = op_tensor(PIPIT_FLOAT32, 1, &(int64_t){COPY_BYTES / sizeof(float)});
  void *destination = NULL;
  OP_TRY(rig_alloc(r, COPY_BYTES, &source.data));
  OP_TRY(rig_alloc(r, COPY_BYTES, &destination));
  OP_TRY(rig_fill(r, &source, 0, 1));
  double us[COPY_ROUNDS];
  for (int i = 0; i < COPY_ROUNDS; i++) OP_TRY(rig_time(r, copy_large, r, false, &us[i]));
  trial_row row;
  rig_summarise(us, COPY_ROUNDS, &row);
  r->copy_bandwidth = 2e6 * COPY_BYTES / row.us;
  rig_release(r);
  return PIPIT_OK;
}

pipit_status rig_open(int index, bool serial, rig **opened) {
  op_target target;
  char name[DEVICE_NAME_SIZE];
  int capture_mode = 0;
  *opened = NULL;
  OP_TRY(device_describe(index, &target, name));
  OP_TRY(device_enter(index, &capture_mode));
  rig *r = *opened = calloc(1, sizeof *r);
  if (!r) return OP_NO_MEMORY();
  *r = (rig){index, capture_mode,
             .context = {target, .vendor = &r->vendor, .step = r, .serial = serial}};
  OP_TRY(inspect_card_at(index, &r->card));
  OP_TRY(device_stream_create(&r->context.stream));
  for (int i = 0; i < OP_COUNT(r->events); i++) OP_TRY(device_event_create(true, &r->events[i]));
  void *mailbox = NULL;
  OP_TRY(pool_alloc(PIPIT_PINNED, index, sizeof *r->mailbox, &mailbox));
  r->mailbox = memset(mailbox, 0, sizeof *r->mailbox);
  r->context.fault = &r->mailbox->fault;
  OP_TRY(pool_alloc(PIPIT_DEVICE, index, ballast_bytes(r), &r->ballast));
  OP_TRY(op_cuda_status(cudaMemsetAsync(r->ballast, 0, ballast_bytes(r), r->context.stream),
                        "clearing memory"));
  void *tickets = NULL;
  OP_TRY(pool_alloc(PIPIT_DEVICE, index, OP_TICKETS * sizeof(int), &tickets));
  r->context.tickets = tickets;
  OP_TRY(device_zero(tickets, OP_TICKETS * sizeof(int), r->context.stream));
  return measure_copy(r);
}

void rig_close(rig *r) {
  if (!r) return;
  rig_release(r);
  op_cublas_close(r->vendor.cublas);
  op_cudnn_close(r->vendor.cudnn);
  pool_free(PIPIT_DEVICE, r->index, r->ballast);
  pool_free(PIPIT_DEVICE, r->index, r->context.tickets);
  pool_free(PIPIT_PINNED, r->index, r->mailbox);
  for (int i = 0; i < OP_COUNT(r->events); i++) device_event_destroy(r->events[i]);
  device_stream_destroy(r->context.stream);
  device_leave(r->capture_mode);
  free(r);
}

double rig_copy_bandwidth(const rig *r) { return r->copy_bandwidth; }
