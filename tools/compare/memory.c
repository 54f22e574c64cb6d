// The memory family: what pipit's pool, pinned transfers and coalesced reads each gain.
#include <stdio.h>
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"
#include "engine/timing.h"
#include "ops/cuda/error.h"
#include "tools/compare/rig.h"

#define ROUNDS 9
#define ALLOCATIONS 8
#define MIB ((size_t)1 << 20)

typedef struct setup {
  rig *rig;
  size_t bytes;
  int variant;  // the row
  bool upload;
  void *device, *host[2];  // pinned, then pageable
} setup;

static pipit_status allocate_and_free(setup *s) {
  void *data = NULL, *stream = s->rig->context.stream;
  if (s->variant == 0) {
    OP_TRY(pool_alloc(PIPIT_DEVICE, s->rig->index, s->bytes, &data));
    pool_free(PIPIT_DEVICE, s->rig->index, data);
    return PIPIT_OK;
  }
  cudaError_t error =
      s->variant == 1 ? cudaMalloc(&data, s->bytes) : cudaMallocAsync(&data, s->bytes, stream);
  if (error == cudaSuccess) error = s->variant == 1 ? cudaFree(data) : cudaFreeAsync(data, stream);
  return op_cuda_status(error, "allocating memory");
}

static double now_us(void) { return 1e3 * clock_ms(); }

// The first one is not timed, so that both pools hold a block.
static pipit_status time_allocation(setup *s, double *us) {
  OP_TRY(allocate_and_free(s));
  double start = now_us();
  for (int i = 0; i < ALLOCATIONS; i++) OP_TRY(allocate_and_free(s));
  *us = (now_us() - start) / ALLOCATIONS;
  return PIPIT_OK;
}

static pipit_status time_transfer(setup *s, double *us) {
  void *host = s->host[s->variant], *stream = s->rig->context.stream;
  double start = now_us();
  OP_TRY(device_copy(s->upload ? s->device : host, s->upload ? host : s->device, s->bytes, stream));
  OP_TRY(device_stream_wait(stream));
  *us = now_us() - start;
  return PIPIT_OK;
}

static pipit_status queue_read(void *context) {
  static const unsigned strides[] = {1, 2, 8};
  setup *s = context;
  return rig_read(s->rig, s->device, s->bytes, strides[s->variant]);
}

static pipit_status time_read(setup *s, double *us) {
  return rig_time(s->rig, queue_read, s, false, us);
}

typedef struct benchmark {
  const char *name, *group;
  size_t bytes;
  pipit_status (*time)(setup *s, double *us);
  const char *rows[3];  // pipit's way first
  bool upload;
} benchmark;

#define ALLOCATORS \
  { "pool", "cudaMalloc", "cudaMallocAsync" }

static const benchmark benchmarks[TRIAL_MEMORY_COUNT] = {
    {"allocate and free 4 KiB", "allocation", 4096, time_allocation, ALLOCATORS},
    {"allocate and free 64 MiB", "allocation", 64 * MIB, time_allocation, ALLOCATORS},
    {"upload 1 MiB", "transfer", MIB, time_transfer, {"pinned", "pageable"}, true},
    {"upload 64 MiB", "transfer", 64 * MIB, time_transfer, {"pinned", "pageable"}, true},
    {"download 64 MiB", "transfer", 64 * MIB, time_transfer, {"pinned", "pageable"}},
    {"read 256 MiB",
     "reads",
     256 * MIB,
     time_read,
     {"coalesced", "32 bytes apart", "128 bytes apart"}},
};

static pipit_status run_benchmark(const benchmark *b, setup *s, trial_result *result) {
  if (b->time != time_allocation) {
    pipit_tensor data =
        op_tensor(PIPIT_FLOAT32, 1, &(int64_t){(int64_t)(b->bytes / sizeof(float))});
    OP_TRY(rig_alloc(s->rig, b->bytes, &data.data));
    OP_TRY(rig_fill(s->rig, &data, 0, 1));
    s->device = data.data;
  }
  for (int i = 0; b->time == time_transfer && i < OP_COUNT(s->host); i++) {
    OP_TRY(pool_alloc(i ? PIPIT_HOST : PIPIT_PINNED, s->rig->index, b->bytes, &s->host[i]));
    OP_TRY(device_copy(s->host[i], s->device, b->bytes, s->rig->context.stream));
  }
  OP_TRY(device_stream_wait(s->rig->context.stream));
  double us[OP_COUNT(b->rows)][ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    for (s->variant = 0; s->variant < result->row_count; s->variant++) {
      OP_TRY(b->time(s, &us[s->variant][round]));
    }
  }
  for (int i = 0; i < result->row_count; i++) rig_summarise(us[i], ROUNDS, &result->rows[i]);
  return PIPIT_OK;
}

pipit_status trial_memory(rig *r, int index, trial_result *result) {
  const benchmark *b = &benchmarks[index];
  *result = (trial_result){.family = "memory", .group = b->group, .off_card = b->time != time_read};
  snprintf(result->name, sizeof result->name, "%s", b->name);
  if (b->time != time_allocation) result->amount.bytes = (double)b->bytes;
  for (int i = 0; i < OP_COUNT(b->rows) && b->rows[i]; i++) {
    result->rows[result->row_count++] =
        (trial_row){b->rows[i], i ? TRIAL_BASELINE : TRIAL_CUSTOM, !i};
  }
  if (!r) return PIPIT_OK;
  setup s = {r, b->bytes, .upload = b->upload};
  pipit_status status = run_benchmark(b, &s, result);
  rig_release(r);
  pool_free(PIPIT_PINNED, r->index, s.host[0]);
  pool_free(PIPIT_HOST, r->index, s.host[1]);
  return status;
}
