// Holds every kernel to its reference, on the cases of tests/ops/*_cases.c.
//
//   KERNEL_ONLY=REGEX    the cases whose "FAMILY OPERATOR cpu|gpu INDEX" matches, as "pool.*gpu"
//   KERNEL_BRIEF=1       fewer variants and no vendor kernels, for compute-sanitizer
//   KERNEL_IN_PROCESS=1  no worker processes, for a debugger
//   TEST_SHARD_INDEX, TEST_TOTAL_SHARDS  one part of the cases, as the GPU bundle runs them
//
// A worker process runs a family's cases. After a crash or a sticky CUDA error another takes over
// at the next case, so that one run reports every failure.
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/runtime/device.h"
#include "ops/core/machine.h"
#include "ops/core/threads.h"
#include "ops/table.h"
#include "tests/ops/kernel_harness.h"
#include "tests/support/support.h"

#define MAX_FAMILIES 32
#define CASES_PER_SHARD 24  // of one family: enough to repay a worker's CUDA context

// In memory that is shared with the workers.
typedef struct family_run {
  char name[64];
  const kernel_cases *table;
  bool gpu, no_gpu;
  int next_case, first_shard;
  kernel_progress progress;
} family_run;

static kernel_cases *tables;
static regex_t filter;
static int shard, shard_count;

void kernel_cases_add(kernel_cases *table) {
  table->next = tables;
  tables = table;
}

static int number_in(const char *variable) {
  return getenv(variable) ? (int)strtol(getenv(variable), NULL, 10) : 0;
}

static int shards_of(const kernel_cases *table) {
  return OP_CEIL_DIV(table->count, CASES_PER_SHARD);
}

static bool is_chosen(const family_run *run, int index) {
  if ((run->first_shard + index % shards_of(run->table)) % shard_count != shard) return false;
  char name[256];
  snprintf(name, sizeof name, "%s %s %s %d", run->table->family, run->table->cases[index].op,
           run->gpu ? "gpu" : "cpu", index);
  return regexec(&filter, name, 0, NULL, 0) == 0;
}

static void run_cases(family_run *run) {
  op_vendor vendor = {0};
  op_context context = {.target.isa = op_best_isa(), .vendor = &vendor};
  if (!run->gpu && op_threads_create(3, &context.threads) != PIPIT_OK) abort();
  char card[DEVICE_NAME_SIZE];
  if (run->gpu && (device_describe(0, &context.target, card) != PIPIT_OK ||
                   device_stream_create(&context.stream) != PIPIT_OK)) {
    run->no_gpu = true;
    snprintf(run->progress.report, sizeof run->progress.report, "%s", pipit_last_error());
    return;
  }
  while (run->next_case < run->table->count && !run->progress.device_lost) {
    const kernel_case *test = &run->table->cases[run->next_case];
    if (!is_chosen(run, run->next_case++)) continue;
    kernel_sweep(test, op_find(test->op), &context, getenv("KERNEL_BRIEF") != NULL, &run->progress);
  }
  op_threads_destroy(context.threads);
  op_cublas_close(vendor.cublas);
  op_cudnn_close(vendor.cudnn);
  device_stream_destroy(context.stream);
}

static void run_worker(family_run *run) {
  kernel_progress *progress = &run->progress;
  int first_case = run->next_case, status;
  fflush(NULL);
  pid_t worker = fork();
  assert_true(worker >= 0);
  if (worker == 0) {
    const int caught_by_cmocka[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};
    for (int i = 0; i < OP_COUNT(caught_by_cmocka); i++) signal(caught_by_cmocka[i], SIG_DFL);
    run_cases(run);
    exit(0);
  }
  assert_int_equal(waitpid(worker, &status, 0), worker);
  if (status != 0) {
    progress->failures++;
    print_error(
        "FAIL %s: %s\n", progress->trial,
        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the worker failed in or after it");
    assert_true(run->next_case > first_case);
  }
  if ((status != 0 || progress->device_lost) &&
      progress->crash_count < OP_COUNT(progress->crashes)) {
    progress->crashes[progress->crash_count++] = progress->running;
  }
  progress->device_lost = false;
}

static void test_family(void **state) {
  family_run *run = *state;
  if (getenv("KERNEL_IN_PROCESS")) {
    run_cases(run);
  } else {
    while (run->next_case < run->table->count && !run->no_gpu) run_worker(run);
  }
  if (run->no_gpu) skip_for_no_gpu(run->progress.report);
  print_message("%d trials, %d failures\n", run->progress.trials, run->progress.failures);
  assert_int_equal(run->progress.failures, 0);
  if (run->progress.trials == 0) skip();
}

// With `op`, among its cases alone; with NULL, among those of any operator that lists the kernel.
static bool has_case(const op_def *op, const op_kernel *kernel) {
  const op_target cpu = {.isa = op_best_isa()},
                  hopper = {true, true, true, 132, 227 << 10, 8, 4096};
  const op_target *target =
      kernel->backend == OP_CUDA || kernel->backend == OP_VENDOR ? &hopper : &cpu;
  for (const kernel_cases *table = tables; table; table = table->next) {
    for (const kernel_case *test = table->cases; test < table->cases + table->count; test++) {
      if (op && strcmp(test->op, op->signature.name) != 0) continue;
      const op_def *tested = op_find(test->op);
      for (int k = 0; tested && tested->kernels && tested->kernels[k]; k++) {
        if (tested->kernels[k] == kernel && kernel_reached(test, tested, kernel, target))
          return true;
      }
    }
  }
  return false;
}

static void every_operator_and_kernel_has_a_case(void **state) {
  int missing = 0;
  for (const op_family *const *family = op_families; *family; family++) {
    for (const op_def *op = (*family)->ops; op < (*family)->ops + (*family)->count; op++) {
      for (int k = 0; op->kernels && op->kernels[k]; k++) {
        const op_kernel *kernel = op->kernels[k];
        if (kernel->isa > op_best_isa()) continue;
        if (has_case(kernel->backend == OP_REFERENCE ? op : NULL, kernel)) continue;
        print_error("FAIL no case runs %s on %s\n", op->signature.name, kernel->name);
        missing++;
      }
    }
  }
  assert_int_equal(missing, 0);
}

int main(void) {
  const char *only = getenv("KERNEL_ONLY");
  family_run *runs = mmap(NULL, sizeof *runs * 2 * MAX_FAMILIES, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (runs == MAP_FAILED || regcomp(&filter, only ? only : ".", REG_EXTENDED | REG_NOSUB) != 0) {
    fprintf(stderr, "out of memory, or KERNEL_ONLY is not a regular expression\n");
    return 1;
  }
  struct CMUnitTest tests[2 * MAX_FAMILIES + 1];
  size_t count = 0;
  int next_shard = 0;
  shard = number_in("TEST_SHARD_INDEX");
  shard_count = OP_MAX(number_in("TEST_TOTAL_SHARDS"), 1);
  for (const kernel_cases *table = tables; table; table = table->next) {
    for (int gpu = 0; gpu < 2; gpu++) {
      if (count == 2 * MAX_FAMILIES) abort();
      family_run *run = &runs[count];
      *run = (family_run){.table = table, .gpu = gpu, .first_shard = next_shard};
      next_shard += shards_of(table);
      snprintf(run->name, sizeof run->name, "%s_on_%s", table->family, gpu ? "gpu" : "cpu");
      bool chosen = false;
      for (int i = 0; i < table->count; i++) chosen |= is_chosen(run, i);
      if (chosen)
        tests[count++] = (struct CMUnitTest){run->name, test_family, .initial_state = run};
    }
  }
  if (!only && shard == 0)
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(every_operator_and_kernel_has_a_case);
  if (count == 0) return shard_count == 1;
  return _cmocka_run_group_tests("kernels", tests, count, NULL, NULL) != 0;
}
