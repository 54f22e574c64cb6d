// What every build knows of its devices, and device.h for a build without CUDA.
#include "engine/runtime/device.h"

#include <stdlib.h>
#include <string.h>

#include "ops/cuda/vendor.h"

bool inspect_built_with_cuda(void) { return PIPIT_WITH_CUDA; }

pipit_status inspect_vendor_library(const char *name, int *version) {
  if (!strcmp(name, "cuBLAS")) return op_cublas_version(version);
  OP_REQUIRE(!strcmp(name, "cuDNN"), "the vendor libraries are cuBLAS and cuDNN, not '%s'", name);
  return op_cudnn_version(version);
}

static bool is_on(const char *variable) {
  const char *value = getenv(variable);
  return value && !strcmp(value, "1");
}

// Machine code runs on its own card and, unless it ends in "a", on the later ones of that major
// version. PTX runs on every later card.
static const char *newest_code(const char *const *codes, const char *kind, int sm) {
  const char *newest = NULL;
  for (; *codes; codes++) {
    if (strncmp(*codes, kind, strlen(kind)) != 0) continue;
    char *suffix;
    long number = strtol(*codes + strlen(kind), &suffix, 10);
    bool reaches = !strcmp(kind, "compute_") || (*suffix ? number == sm : number / 10 == sm / 10);
    if (number <= sm && reaches) newest = *codes;
  }
  return newest;
}

pipit_status device_choose_code(const char *const *codes, inspect_card *card) {
  int sm = 10 * card->major + card->minor;
  const char *machine = newest_code(codes, "sm_", sm), *ptx = newest_code(codes, "compute_", sm);
  card->code = is_on("CUDA_DISABLE_PTX_JIT") ? NULL : ptx;
  if (machine && !is_on("CUDA_FORCE_PTX_JIT")) card->code = machine;
  card->usable = card->code != NULL;
  card->needs_compiling = card->usable && card->code == ptx;
  if (card->usable) return PIPIT_OK;
  if (sm < 75) return OP_FAIL(PIPIT_DEVICE_ERROR, "pipit needs sm_75 or newer");
  return OP_FAIL(PIPIT_DEVICE_ERROR, "this build has no code that it may run; %s",
                 machine ? "unset CUDA_FORCE_PTX_JIT"
                 : ptx   ? "unset CUDA_DISABLE_PTX_JIT"
                         : "build pipit with --config=all_cards");
}

pipit_status device_impose_limits(op_target *target) {
  static const struct {
    const char *name;
    int multiprocessors, shared_kib, largest_cluster, half_flops_per_cycle;
  } cards[] = {{"t4", 40, 64, 1, 1024},   {"a100", 108, 163, 1, 2048}, {"l4", 58, 99, 1, 1024},
               {"mig", 16, 227, 2, 4096}, {"b200", 148, 227, 8, 8192}, {"rtx5060", 30, 99, 8, 512}};
  const char *name = getenv("PIPIT_CUDA_LIMITS");
  if (!name || !*name) return PIPIT_OK;
  for (int i = 0; i < OP_COUNT(cards); i++) {
    if (strcmp(name, cards[i].name) != 0) continue;
    target->multiprocessors = OP_MIN(target->multiprocessors, cards[i].multiprocessors);
    target->shared_memory = OP_MIN(target->shared_memory, (size_t)cards[i].shared_kib << 10);
    target->largest_cluster = OP_MIN(target->largest_cluster, cards[i].largest_cluster);
    target->half_flops_per_cycle = cards[i].half_flops_per_cycle;
    target->sm90a &= !strcmp(name, "mig");
    return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_INVALID, "PIPIT_CUDA_LIMITS is '%s': use t4, a100, l4, mig, b200 or rtx5060",
                 name);
}

#if !PIPIT_WITH_CUDA
const char *const inspect_compiled_for[] = {NULL};

static pipit_status no_cuda(void) {
  return OP_FAIL(PIPIT_DEVICE_ERROR,
                 "no GPU: pipit was built for the CPU only; build it with the CUDA Toolkit");
}

pipit_status inspect_driver(int *version, int *card_count) {
  *version = *card_count = 0;
  return no_cuda();
}

#define FAILS(name, ...) \
  pipit_status name(__VA_ARGS__) { return no_cuda(); }
FAILS(inspect_card_at, int index, inspect_card *card)
FAILS(device_describe, int index, op_target *target, char name[DEVICE_NAME_SIZE])
FAILS(device_enter, int index, int *capture_mode)
FAILS(device_stream_create, void **stream)
FAILS(device_stream_wait, void *stream)
FAILS(device_memory_create, pipit_memory memory, size_t bytes, void **data)
FAILS(device_copy, void *destination, const void *source, size_t bytes, void *stream)
FAILS(device_zero, void *data, size_t bytes, void *stream)
FAILS(device_event_create, bool timed, void **event)
FAILS(device_event_record, void *event, void *stream)
FAILS(device_event_wait, void *event)
FAILS(device_event_elapsed, void *start, void *end, double *milliseconds)
FAILS(device_graph_build, op_graph *draft, device_work *work, void *context, void **graph)
FAILS(device_graph_add_capture, op_graph *draft, void *stream, device_work *work, void *context)
FAILS(device_graph_capture, void *stream, device_work *work, void *context, void **graph)
FAILS(device_graph_launch, void *graph, void *stream)
bool device_needs_compiling(int index) { return false; }
int device_in_use(int preferred) { return 0; }
void device_leave(int capture_mode) {}
void device_stream_destroy(void *stream) {}
void device_memory_destroy(pipit_memory memory, void *data) {}
void device_event_destroy(void *event) {}
void device_graph_destroy(void *graph) {}
#endif
