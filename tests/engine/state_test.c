// State that a runner owns: who sees it, how it is set, and what may change it.
#include "tests/engine/runners.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define ADD_NODE(builder, op, output, ...)                                                        \
  assert_ok(pipit_builder_add_node(builder, op, NAMES(__VA_ARGS__), OP_COUNT(NAMES(__VA_ARGS__)), \
                                   NAMES(output), 1, NULL, 0))

static pipit_builder *builder_with_input(void) {
  pipit_builder *builder;
  assert_ok(pipit_builder_create(0, &builder));
  assert_ok(pipit_builder_add_input(builder, "x", PIPIT_FLOAT32, -1, NULL));
  assert_ok(pipit_builder_add_output(builder, "y"));
  return builder;
}

static pipit_runner *runner_of(pipit_builder *builder, const pipit_runner_options *options,
                               pipit_runner **second) {
  pipit_model *model;
  pipit_runner *runner;
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  assert_ok(pipit_runner_create(model, options, &runner));
  if (second) assert_ok(pipit_runner_create(model, options, second));
  pipit_model_destroy(model);
  return runner;
}

static void state_starts_as_zeros_and_is_each_runners_own(void **state) {
  enum { LENGTH = 5000 };
  static float ones[LENGTH], wide[2 * LENGTH];
  for (int i = 0; i < LENGTH; i++) ones[i] = 1, wide[2 * i] = 2;
  pipit_tensor x = {ones, PIPIT_FLOAT32, .rank = 1, .shape = {LENGTH}}, twos = x, y;
  twos.data = wide;
  twos.strides[0] = 2;
  pipit_runner_options options = options_for(state);
  // The second round takes memory that the first has used.
  for (int round = 0; round < 2; round++, options.precision = PIPIT_PRECISION_FP16) {
    pipit_builder *builder = builder_with_input();
    assert_ok(pipit_builder_add_state(builder, "kept", PIPIT_FLOAT32, 1, LIST(LENGTH)));
    ADD_NODE(builder, "Add", "y", "x", "kept");
    pipit_runner *other, *runner = runner_of(builder, &options, &other);
    for (int run = 0; run < 3; run++) y = run_on(runner, &x), assert_multiple(&y, &x, 1);
    assert_ok(pipit_runner_set_state(runner, "kept", &twos));
    y = run_on(runner, &x), assert_multiple(&y, &x, 3);
    y = run_on(other, &x), assert_multiple(&y, &x, 1);
    assert_ok(pipit_runner_set_state(other, "kept", &x));
    y = run_on(other, &x), assert_multiple(&y, &x, 2);

    assert_refused(pipit_runner_set_state(runner, "x", &x), PIPIT_INVALID, "no state named");
    twos.shape[0]--;
    assert_refused(pipit_runner_set_state(runner, "kept", &twos), PIPIT_INVALID, "is float32 5000");
    twos.shape[0]++;
    pipit_runner_destroy(other);
    pipit_runner_destroy(runner);
  }
}

// With keys that are all alike, each run gives the mean of the values so far.
static void one_plan_serves_every_position(void **state) {
  pipit_runner_options options = options_for(state);
  pipit_builder *builder = builder_with_input();
  assert_ok(pipit_builder_add_state(builder, "keys", PIPIT_FLOAT32, 4, LIST(1, 1, 9, 1)));
  assert_ok(pipit_builder_add_state(builder, "values", PIPIT_FLOAT32, 4, LIST(1, 1, 9, 1)));
  assert_ok(pipit_builder_add_state(builder, "at", PIPIT_INT32, 0, NULL));
  ADD_NODE(builder, "Sub", "zero", "x", "x");
  ADD_NODE(builder, "pipit.CachedAttention", "y", "zero", "keys", "values", "zero", "x", "at");
  pipit_runner *runner = runner_of(builder, &options, NULL);
  for (int32_t at = 0; at < 9; at++) {
    assert_ok(pipit_runner_set_state(runner, "at", &(pipit_tensor){&at, PIPIT_INT32}));
    float value = 2 * (float)at;
    pipit_tensor y =
        run_on(runner, &(pipit_tensor){&value, PIPIT_FLOAT32, .rank = 4, .shape = {1, 1, 1, 1}});
    assert_float_equal(*(float *)y.data, at, 1e-5);
    assert_ok(pipit_runner_wait_previous(runner));
  }
  int plans, graphs;
  inspect_runner_counts(runner, &plans, &graphs);
  assert_int_equal(plans, 1);
  assert_int_equal(graphs, options.device == PIPIT_DEVICE_CUDA);
  pipit_runner_destroy(runner);
}

static void assert_run_fails(pipit_builder *builder, pipit_status status, const char *cause) {
  pipit_runner *runner = runner_of(
      builder, &(pipit_runner_options){sizeof(pipit_runner_options), PIPIT_DEVICE_CPU}, NULL);
  pipit_tensor x = {&(float){1}, PIPIT_FLOAT32, .rank = 4, .shape = {1, 1, 1, 1}};
  assert_ok(pipit_runner_set_input(runner, "x", &x));
  assert_refused(pipit_runner_run(runner), status, cause);
  pipit_runner_destroy(runner);
}

static void wrong_uses_are_refused(void **state) {
  pipit_builder *builder = builder_with_input();
  assert_ok(pipit_builder_add_state(builder, "at", PIPIT_INT32, 0, NULL));
  ADD_NODE(builder, "pipit.CachedAttention", "y", "x", "x", "x", "x", "x", "at");
  assert_run_fails(builder, PIPIT_INVALID, "must therefore be state");

  builder = builder_with_input();
  assert_ok(pipit_builder_add_state(builder, "shape", PIPIT_INT64, 1, LIST(1)));
  ADD_NODE(builder, "Reshape", "y", "x", "shape");
  assert_run_fails(builder, PIPIT_UNSUPPORTED, "cannot depend on state");

  for (int64_t size = -1; size <= 0; size++) {
    builder = builder_with_input();
    assert_refused(pipit_builder_add_state(builder, "s", PIPIT_INT32, 1, &size), PIPIT_INVALID,
                   "state 's'");
    pipit_builder_destroy(builder);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH(state_starts_as_zeros_and_is_each_runners_own),
      ON_BOTH(one_plan_serves_every_position),
      cmocka_unit_test(wrong_uses_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
