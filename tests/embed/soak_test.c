// Usage: soak_test [RUNS]
// Eight threads share one model over 200 shapes, more than a runner keeps plans for.
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/runtime/runner.h"
#include "tests/engine/runners.h"

enum { THREADS = 8, SHAPES = 200, RESULT = 2 * 256, WEIGHT_BYTES = 256 * 256 * 4 };
enum { RUNS_IN_A_LAP = THREADS * SHAPES * 5 / 2 };

#define MODEL                                                                   \
  "input x -1x2x-1x-1; weight k 4x2x3x3; Conv x,k c pads=1,1,1,1; Relu c r;"    \
  "GlobalAveragePool r p; Flatten p f; weight u 4x256; MatMul f,u h; Tanh h t;" \
  "weight w 256x256; Tanh w v; MatMul t,v y; output y"

static int laps = 2;
static pipit_tensor pixels;
static float expected[SHAPES][2][RESULT];

typedef struct worker {
  pipit_runner *runner;
  int index, runs, wrong;
} worker;

// Two sets of values for each shape, so that a stale result shows.
static pipit_tensor input_for(int shape, int run) {
  return (pipit_tensor){(float *)pixels.data + run % 2, PIPIT_FLOAT32, .rank = 4,
                        .shape = {1 + shape % 2, 2, 1 + shape / 2 % 10, 1 + shape / 20}};
}

static bool run_is_right(pipit_runner *runner, int shape, int run) {
  pipit_tensor x = input_for(shape, run), y;
  if (pipit_runner_set_input(runner, "x", &x) || pipit_runner_run(runner) ||
      pipit_runner_get_output(runner, "y", &y)) {
    fprintf(stderr, "%s\n", pipit_last_error());
    return false;
  }
  bool right = pipit_tensor_count(&y) == x.shape[0] * RESULT / 2;
  for (int i = 0; right && i < pipit_tensor_count(&y); i++) {
    right = fabsf(((float *)y.data)[i] - expected[shape][run % 2][i]) < 1e-3f;
  }
  return right;
}

static void *run_lap(void *argument) {
  worker *w = argument;
  for (int i = 0; i < SHAPES; i++) {
    int shape = (i * 7 + w->index * 25) % SHAPES;
    for (int run = 0; run <= i % 4; run++, w->runs++) {
      w->wrong += !run_is_right(w->runner, shape, run);
    }
  }
  return NULL;
}

// Each lap has new threads, so a runner also moves from thread to thread.
static void run_laps(worker *workers, int count) {
  for (int lap = 0; lap < count; lap++) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
      assert_int_equal(pthread_create(&threads[i], NULL, run_lap, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  }
}

static void compute_expected(const pipit_model *model) {
  pipit_runner_options plain = {sizeof plain, PIPIT_DEVICE_CPU, .kernels = PIPIT_KERNELS_REFERENCE};
  pipit_runner *runner = NULL;
  assert_ok(pipit_runner_create(model, &plain, &runner));
  for (int i = 0; i < 2 * SHAPES; i++) {
    pipit_tensor x = input_for(i / 2, i), y = run_on(runner, &x);
    memcpy(expected[i / 2][i % 2], y.data, op_tensor_bytes(&y));
  }
  pipit_runner_destroy(runner);
}

typedef struct footprint {
  size_t used, reserved, heap, resident;
} footprint;

static footprint measure(const char *when) {
  footprint f = {.heap = mallinfo2().uordblks + mallinfo2().hblkhd};
  for (pipit_memory memory = PIPIT_HOST; memory <= PIPIT_DEVICE; memory++) {
    f.used += stats_of(memory).used_bytes;
    f.reserved += stats_of(memory).reserved_bytes;
  }
  FILE *file = fopen("/proc/self/statm", "r");
  assert_int_equal(fscanf(file, "%*u %zu", &f.resident), 1);  // NOLINT(cert-err34-c)
  fclose(file);
  print_message("%s: pools use %zu and reserve %zu, heap %zu, resident %zu bytes\n", when, f.used,
                f.reserved, f.heap, f.resident * (size_t)getpagesize());
  return f;
}

static void threads_share_one_model_in_flat_memory(void **state) {
  pipit_runner_options options = options_for(state);
  options.threads = 1;
  pixels = sketch_tensor("401", 1);
  pipit_model *model = sketch_model(MODEL);
  compute_expected(model);
  size_t before = stats_of(memory_for(state)).used_bytes;
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.index = i};
    assert_ok(pipit_runner_create(model, &options, &workers[i].runner));
  }
  run_laps(workers, 1);
  footprint first = measure("after one lap");
  run_laps(workers, laps - 1);
  footprint last = measure("at the end");
  assert_int_equal(last.used, first.used);
  assert_int_equal(last.reserved, first.reserved);
  assert_true(last.heap < first.heap + (1 << 20));

  size_t weights = stats_of(memory_for(state)).used_bytes - before;
  for (int i = 0; i < THREADS; i++) {
    assert_int_equal(workers[i].wrong, 0);
    assert_int_equal(workers[i].runs * THREADS, laps * RUNS_IN_A_LAP);
    weights -= workers[i].runner->executor.arena.bytes;
    pipit_runner_destroy(workers[i].runner);
  }
  print_message("%d runs, with %zu bytes of weights\n", laps * RUNS_IN_A_LAP, weights);
  assert_in_range(weights, WEIGHT_BYTES, 2 * WEIGHT_BYTES - 1);
  pipit_model_destroy(model);
  pipit_tensor_destroy(&pixels);
  for (pipit_memory memory = PIPIT_HOST; memory <= PIPIT_DEVICE; memory++) {
    assert_ok(pipit_pool_trim(memory, 0));
    assert_int_equal(stats_of(memory).reserved_bytes, 0);
  }
}

int main(int argc, char **argv) {
  if (argc > 1) laps = OP_MAX(2, OP_CEIL_DIV((int)strtol(argv[1], NULL, 10), RUNS_IN_A_LAP));
  const struct CMUnitTest tests[] = {ON_BOTH(threads_share_one_model_in_flat_memory)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
