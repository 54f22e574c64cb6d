// Models with many branches and long loops: what they cost, and how to stop them.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/runtime/runner.h"
#include "tests/engine/runners.h"

static pipit_runner *runner_of(void **state, const char *name, int64_t *trips) {
  pipit_runner_options options = options_for(state);
  char path[64];
  snprintf(path, sizeof path, "tests/embed/%s.onnx", name);
  pipit_model *model = NULL;
  pipit_runner *runner = NULL;
  assert_ok(pipit_model_load(path, &model));
  assert_ok(pipit_runner_create(model, &options, &runner));
  pipit_model_destroy(model);
  if (trips)
    assert_ok(pipit_runner_set_input(runner, "trips", &(pipit_tensor){trips, PIPIT_INT64}));
  return runner;
}

static void many_branches_keep_their_plans(void **state) {
  pipit_runner *runner = runner_of(state, "branches", NULL);
  int plans[2] = {0}, graphs = 0;
  for (int run = 0; run < 6; run++) {
    float sign = run % 2 ? -1 : 1, x[] = {sign, 2 * sign};
    const float *y = run_on(runner, &(pipit_tensor){x, PIPIT_FLOAT32, .rank = 2, {1, 2}}).data;
    assert_true(y[0] == 41 * sign && y[1] == 42 * sign);
    inspect_runner_counts(runner, &plans[run > 1], &graphs);
  }
  assert_int_equal(plans[1], plans[0]);
  pipit_runner_destroy(runner);
}

static pipit_status note_body(void *context, const plan *started) {
  size_t *most = context;
  if (started->output_count == 2) *most = OP_MAX(*most, started->arena_bytes);
  return PIPIT_OK;
}

// An arena that has no room for the outer tensor cannot be getting a copy on each trip.
static void a_loop_reads_an_outer_tensor_where_it_lies(void **state) {
  const char *models[] = {"gathered_rows", "sliced_rows"};
  for (int i = 0; i < OP_COUNT(models); i++) {
    int64_t trips = 50;
    pipit_runner *runner = runner_of(state, models[i], &trips);
    for (unsigned run = 0; run < 3; run++) {
      pipit_tensor x = sketch_tensor("50x100", run), y = run_on(runner, &x);
      assert_multiple(&y, &x, 1);
      pipit_tensor_destroy(&x);
    }
    size_t body_bytes = 0;
    runner->watch = note_body;
    runner->watch_context = &body_bytes;
    pipit_tensor x = sketch_tensor("50x100", 1);
    run_on(runner, &x);
    assert_in_range(body_bytes, 100 * sizeof(float), 10 * 100 * sizeof(float));
    pipit_tensor_destroy(&x);
    pipit_runner_destroy(runner);
  }
}

static void no_trips_give_the_declared_type_and_rank(void **state) {
  int64_t trips = 0;
  pipit_runner *runner = runner_of(state, "sized_by_data", &trips);
  pipit_tensor x = sketch_tensor("2x3", 1), y = run_on(runner, &x);
  assert_int_equal(y.type, PIPIT_INT64);
  assert_string_equal(op_shape_text(&y).text, "0x2x0");
  trips = 3;
  y = run_on(runner, &x);
  assert_string_equal(op_shape_text(&y).text, "3x2x6");
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

static pipit_status run_within(pipit_runner *runner, pipit_memory memory, size_t more) {
  assert_ok(pipit_pool_trim(memory, 0));
  assert_ok(pipit_pool_set_limit(memory, 0, stats_of(memory).reserved_bytes + more));
  pipit_status status = pipit_runner_run(runner);
  assert_ok(pipit_pool_set_limit(memory, 0, 0));
  return status;
}

static void a_scan_output_stays_under_the_limit(void **state) {
  int64_t trips = 2000;
  pipit_runner *runner = runner_of(state, "stacking", &trips);
  pipit_tensor x = sketch_tensor("256x1024", 1);
  assert_ok(pipit_runner_set_input(runner, "x", &x));
  assert_refused(run_within(runner, memory_for(state), 32 << 20), PIPIT_OUT_OF_MEMORY,
                 "scan output");
  trips = 1;
  pipit_tensor y = run_on(runner, &x);
  assert_multiple(&y, &x, -1);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

// The shape comes from the largest of four million ones, which planning computes on the host.
static void planning_stays_under_the_limit(void **state) {
  pipit_runner *runner = runner_for(
      state,
      "input x 1; ints one 1; ints many 4000000; Expand one,many ones; ReduceMax ones size;"
      "Reshape x,size y; output y");
  pipit_tensor x = sketch_tensor("1", 1);
  assert_ok(pipit_runner_set_input(runner, "x", &x));
  assert_refused(run_within(runner, PIPIT_HOST, 8 << 20), PIPIT_OUT_OF_MEMORY, "planning");
  pipit_tensor y = run_on(runner, &x);
  assert_multiple(&y, &x, 1);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

typedef struct canceller {
  pipit_runner *runner;
  _Atomic bool stopped;
} canceller;

// A cancel before the run has begun does nothing, so it is repeated.
static void *keep_cancelling(void *context) {
  for (canceller *c = context; !c->stopped; usleep(2000)) pipit_runner_cancel(c->runner);
  return NULL;
}

static void an_endless_loop_can_be_cancelled(void **state) {
  int64_t trips = INT64_MAX;
  canceller c = {runner_of(state, "counting", &trips)};
  pipit_tensor x = sketch_tensor("10x20", 1), y;
  assert_ok(pipit_runner_set_input(c.runner, "x", &x));
  for (int round = 0; round < 3; round++) {
    pthread_t thread;
    trips = INT64_MAX;
    c.stopped = false;
    assert_int_equal(pthread_create(&thread, NULL, keep_cancelling, &c), 0);
    pipit_status status = pipit_runner_run(c.runner);
    c.stopped = true;
    pthread_join(thread, NULL);
    assert_refused(status, PIPIT_CANCELLED, "cancelled");
    assert_refused(pipit_runner_get_output(c.runner, "y", &y), PIPIT_INVALID, "no output");
    pipit_runner_cancel(c.runner);
    trips = 3;
    y = run_on(c.runner, &x);
    assert_multiple(&y, &x, -1);
  }
  pipit_runner_destroy(c.runner);
  pipit_tensor_destroy(&x);
}

static pipit_status same_shape(pipit_call *call) {
  call->outputs[0] = call->inputs[0];
  return PIPIT_OK;
}

static pipit_status cancel_own_run(const pipit_call *call) {
  pipit_runner_cancel(*(pipit_runner **)call->context);
  return PIPIT_OK;
}

static void a_run_stops_before_its_next_cpu_kernel(void **state) {
  static pipit_runner *runner;
  pipit_operator op = {sizeof op, "test.Cancel", &runner, same_shape, cancel_own_run};
  assert_ok(pipit_register_operator(&op));
  runner = runner_with(&(pipit_runner_options){sizeof(pipit_runner_options), PIPIT_DEVICE_CPU},
                       "input x 1; test.Cancel x a; Neg a y; output y");
  float x = 1;
  assert_ok(
      pipit_runner_set_input(runner, "x", &(pipit_tensor){&x, PIPIT_FLOAT32, .rank = 1, {1}}));
  assert_refused(pipit_runner_run(runner), PIPIT_CANCELLED, "cancelled");
  pipit_runner_destroy(runner);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH(many_branches_keep_their_plans),
      ON_BOTH(a_loop_reads_an_outer_tensor_where_it_lies),
      ON_BOTH(no_trips_give_the_declared_type_and_rank),
      ON_BOTH(a_scan_output_stays_under_the_limit),
      ON_BOTH(planning_stays_under_the_limit),
      ON_BOTH(an_endless_loop_can_be_cancelled),
      cmocka_unit_test(a_run_stops_before_its_next_cpu_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
