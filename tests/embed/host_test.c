// What a host application brings: its own layouts, its age, its machine.
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/runtime/runner.h"
#include "ops/core/threads.h"
#include "tests/engine/runners.h"

#define DOUBLER "input x -1x-1; Add x,x y; output y"
#define NETWORK "input x -1x8x-1x-1; weight w 64x8x3x3; Tanh w t; Conv x,t c; Relu c y; output y"

static void inputs_may_have_any_strides(void **state) {
  const int64_t views[][3] = {{0, 1, 6}, {1, 20, 2}, {119, -10, -1}, {3, 0, 1}, {0, 5, 1}};
  pipit_runner *runner = runner_for(state, DOUBLER);
  pipit_tensor values = sketch_tensor("120", 1), stored;
  pipit_memory last = memory_for(state);
  for (pipit_memory memory = PIPIT_HOST; memory <= last; memory++) {
    assert_ok(pipit_tensor_create(PIPIT_FLOAT32, 1, values.shape, memory, 0, &stored));
    assert_ok(pipit_tensor_copy(&stored, &values));
    for (int v = 0; v < OP_COUNT(views); v++) {
      const int64_t *view = views[v];
      pipit_tensor x = {
          (float *)stored.data + view[0], PIPIT_FLOAT32, memory, 0, 2, {6, 5}, {view[1], view[2]}};
      const float *y = run_on(runner, &x).data, *first = (float *)values.data + view[0];
      for (int i = 0; i < 30; i++)
        assert_true(y[i] == 2 * first[i / 5 * view[1] + i % 5 * view[2]]);
    }
    pipit_tensor_destroy(&stored);
  }
  int plans = 0, captures = 0;
  inspect_runner_counts(runner, &plans, &captures);
  assert_int_equal(plans, 1);
  pipit_tensor wild = {values.data, PIPIT_FLOAT32, .rank = 2, {2, 2}, {INT64_MIN, 1}};
  assert_refused(pipit_runner_set_input(runner, "x", &wild), PIPIT_INVALID, "stride of axis 0");
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&values);
}

// Each run has a new plan, and so may move the memory that the view shows.
static void a_view_of_an_output_can_be_the_next_input(void **state) {
  pipit_runner *runner = runner_for(state, "input x -1x-1; Concat x,x y axis=0; output y");
  pipit_tensor y = {(float[]){1, 2}, PIPIT_FLOAT32, .rank = 2, {1, 2}};
  for (int run = 0; run < 6; run++) {
    pipit_tensor transposed = y;
    memcpy(transposed.shape, (int64_t[]){y.shape[1], y.shape[0]}, 2 * sizeof(int64_t));
    memcpy(transposed.strides, (int64_t[]){1, y.shape[1]}, 2 * sizeof(int64_t));
    y = run_on(runner, &transposed);
  }
  assert_int_equal(pipit_tensor_count(&y), 128);
  for (int i = 0; i < 128; i++) assert_true(((float *)y.data)[i] == 1 + i % y.shape[1] % 2);
  pipit_runner_destroy(runner);
}

// What makes it slow elsewhere: preparing the weights again, or capturing and tuning.
static void a_new_shape_costs_only_a_plan(void **state) {
  pipit_runner *runner = runner_for(state, NETWORK);
  pipit_tensor x = sketch_tensor("2x8x20x20", 1);
  run_on(runner, &x);
  uint64_t before = stats_of(memory_for(state)).allocations;
  for (x.shape[0] = 1; x.shape[2] > 10; x.shape[2]--) {
    run_on(runner, &(pipit_tensor){x.data, x.type, .rank = 4, {1, 8, x.shape[2], 20}});
  }
  assert_int_equal(stats_of(memory_for(state)).allocations, before);
  int plans = 0, captures = 0;
  inspect_runner_counts(runner, &plans, &captures);
  assert_int_equal(plans, 11);
  assert_int_equal(captures, 0);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

static void keep_notice(void *text, const char *message) { snprintf(text, 256, "%s", message); }

static void taking_the_cpu_is_never_silent(void **state) {
  char notice[256] = "";
  pipit_runner_options options = {sizeof options, .device_index = 63, .log = keep_notice,
                                  .log_context = notice};
  pipit_runner *runner = runner_with(&options, DOUBLER), *none = runner;
  assert_string_equal(pipit_runner_device_name(runner), "cpu");
  assert_non_null(strstr(notice, "taking the CPU: "));
  assert_non_null(strstr(notice, "GPU"));
  options.device = PIPIT_DEVICE_CUDA;
  assert_refused(pipit_runner_create(runner->executor.model, &options, &none), PIPIT_DEVICE_ERROR,
                 "GPU");
  assert_null(none);
  pipit_runner_destroy(runner);
}

static void options_may_come_from_an_older_or_a_newer_header(void **state) {
  struct {
    pipit_runner_options known;
    void *added;
  } newer = {{sizeof newer, PIPIT_DEVICE_CPU}};
  pipit_runner *runner = runner_with(&newer.known, DOUBLER), *other = NULL;
  newer.added = &newer;
  assert_refused(pipit_runner_create(runner->executor.model, &newer.known, &other),
                 PIPIT_UNSUPPORTED, "update pipit");
  newer.known.size = offsetof(pipit_runner_options, threads);
  newer.known.threads = -1;
  pipit_runner_destroy(runner_with(&newer.known, DOUBLER));
  pipit_runner_destroy(runner);
  assert_string_equal(pipit_version(), PIPIT_VERSION);
}

static int threads_given(int asked) {
  pipit_runner_options options = {sizeof options, PIPIT_DEVICE_CPU, .threads = asked};
  pipit_runner *runner = runner_with(&options, DOUBLER);
  int count = op_threads_count(runner->executor.queue.context.threads);
  pipit_runner_destroy(runner);
  return count;
}

static void a_process_that_is_held_to_one_cpu_takes_one_thread(void **state) {
  cpu_set_t all, one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  int by_default = threads_given(0), when_asked = threads_given(3);
  assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
  assert_int_equal(by_default, 1);
  assert_int_equal(when_asked, 3);
}

// The driver then ignores all machine code, as it must on a card that the build does not know.
static void a_newer_card_runs_the_ptx(void **state) {
  require_gpu();
  inspect_card card;
  assert_ok(inspect_card_at(0, &card));
  if (card.needs_compiling) {
    pipit_model *model = sketch_model("input x 1x8x9x9; weight w 16x8x3x3; Conv x,w y; output y");
    sketch_assert_right(model, PIPIT_DEVICE_CUDA, PIPIT_PRECISION_FP16);
    pipit_model_destroy(model);
    return;
  }
  setenv("CUDA_FORCE_PTX_JIT", "1", 1);
  bool has_ptx = device_needs_compiling(0);
  int status = -1;
  pid_t child = has_ptx ? fork() : -1;
  if (child == 0) {
    close(STDOUT_FILENO);  // or the case would count twice
    open("/dev/null", O_WRONLY);
    _exit(execl("/proc/self/exe", "host_test", "*ptx", (char *)NULL));
  }
  unsetenv("CUDA_FORCE_PTX_JIT");
  if (!has_ptx) skip();
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}

int main(int argc, char **argv) {
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  const struct CMUnitTest tests[] = {
      ON_BOTH(inputs_may_have_any_strides),
      ON_BOTH(a_view_of_an_output_can_be_the_next_input),
      ON_BOTH(a_new_shape_costs_only_a_plan),
      cmocka_unit_test(taking_the_cpu_is_never_silent),
      cmocka_unit_test(options_may_come_from_an_older_or_a_newer_header),
      cmocka_unit_test(a_process_that_is_held_to_one_cpu_takes_one_thread),
      cmocka_unit_test(a_newer_card_runs_the_ptx),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
