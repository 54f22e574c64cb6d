// What trials need of a GPU: scratch memory, data, and timed graphs.
#ifndef TOOLS_COMPARE_RIG_H
#define TOOLS_COMPARE_RIG_H

#include "ops/cuda/vendor.h"
#include "tools/compare/answers.h"

OP_BEGIN_C

#include "tools/compare/trial.h"

#define RIG_MOST_BLOCKS 256

// Pinned, so that kernels reach it.
typedef struct rig_mailbox {
  op_fault fault;
  int64_t offsets[ANSWER_COUNT];
  float results[ANSWER_COUNT];
  int has_nan;
} rig_mailbox;

struct rig {
  int index, capture_mode;
  inspect_card card;
  op_context context;
  op_vendor vendor;
  double copy_bandwidth;
  void *events[2];
  rig_mailbox *mailbox;
  void *ballast;  // reading it empties the cache
  void *blocks[RIG_MOST_BLOCKS];
  int block_count;
  // How many times the least possible time a kernel took when it was last found slow.
  struct {
    const op_kernel *kernel;
    double slowdown;
  } slow_kernels[4 * COMPARE_MOST_KERNELS];
};

typedef pipit_status rig_work(void *context);

// Device memory that lasts until rig_release().
PIPIT_MUST_USE pipit_status rig_alloc(rig *r, size_t bytes, void **data);
void rig_release(rig *r);

// Times what `queue` puts on the stream, and waits. With `cold`, the cache is emptied first.
PIPIT_MUST_USE pipit_status rig_time(rig *r, rig_work *queue, void *context, bool cold, double *us);
PIPIT_MUST_USE pipit_status rig_time_graph(rig *r, void *graph, bool cold, double *us);
// Sets the row's time and spread. Sorts `us`.
void rig_summarise(double *us, int count, trial_row *row);
// Sets the row's launches, registers and occupancy from a capture of `queue`.
PIPIT_MUST_USE pipit_status rig_describe(rig *r, rig_work *queue, void *context, trial_row *row);

// ---- rig_kernels.cu; each only queues its work.

// Writes answer_input() at every offset that the tensor spans.
PIPIT_MUST_USE pipit_status rig_fill(rig *r, const pipit_tensor *tensor, int input, float range);
// Reads the mailbox's offsets into its results, and sets has_nan if any element is NaN.
PIPIT_MUST_USE pipit_status rig_sample(rig *r, const pipit_tensor *tensor);
// Reads each 16 bytes of `data` once, neighbouring threads `stride` such pieces apart. The pieces
// are a multiple of `stride`.
PIPIT_MUST_USE pipit_status rig_read(rig *r, const void *data, size_t bytes, unsigned stride);
// Keeps the GPU busy while the host queues what follows.
PIPIT_MUST_USE pipit_status rig_pause(rig *r);

OP_END_C

#endif  // TOOLS_COMPARE_RIG_H
