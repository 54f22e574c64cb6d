// Custom operators. test.Scale has a CUDA launcher, and test.HostScale has none.
#include <string.h>

#include "tests/engine/runners.h"

static struct calls { int cpu, cuda; } calls;

static float factor_of(const pipit_call *call) { return *(const float *)call->attributes->values; }

static pipit_status shape(pipit_call *call) {
  if (call->attribute_count != 1) return pipit_fail(PIPIT_INVALID, "it needs a factor");
  if (factor_of(call) != 0) call->outputs[0] = call->inputs[0];
  call->workspace_size = (size_t)pipit_tensor_count(call->inputs) * sizeof(float);
  return PIPIT_OK;
}

static pipit_status cpu(const pipit_call *call) {
  ((struct calls *)call->context)->cpu++;
  assert_true(call->inputs[0].type == PIPIT_FLOAT32 && call->outputs[0].type == PIPIT_FLOAT32);
  if (factor_of(call) < 0) return PIPIT_UNSUPPORTED;
  for (int64_t i = 0; i < pipit_tensor_count(call->inputs); i++) {
    ((float *)call->workspace)[i] = factor_of(call) * ((float *)call->inputs[0].data)[i];
  }
  memcpy(call->outputs[0].data, call->workspace, call->workspace_size);
  return PIPIT_OK;
}

#if PIPIT_WITH_CUDA
pipit_status launch_scale(const pipit_call *call, float factor);

static pipit_status launch(const pipit_call *call) {
  calls.cuda++;
  return launch_scale(call, factor_of(call));
}
#else
#define launch NULL
#endif

static int register_both(void **state) {
  pipit_operator both = {sizeof both, "test.Scale", &calls, shape, cpu, launch};
  pipit_operator host = {sizeof host, "test.HostScale", &calls, shape, cpu};
  return pipit_register_operator(&both) || pipit_register_operator(&host);
}

static void count_notices(void *count, const char *message) {
  *(int *)count += !strcmp(message, "node 'b' (test.HostScale) runs on the CPU");
}

static void it_is_planned_once_and_captured(void **state) {
  pipit_runner *runner = runner_for(
      state,
      "input x -1x3; Transpose x t; test.Scale t a factor=2.0; test.Scale t b factor=4.0;"
      "Add a,b s; Transpose s y; output y");
  calls = (struct calls){0};
  for (unsigned run = 0; run < 5; run++) {
    pipit_tensor x = sketch_tensor("50x3", run), y = run_on(runner, &x);
    assert_multiple(&y, &x, 6);
    pipit_tensor_destroy(&x);
  }
  bool gpu = memory_for(state) == PIPIT_DEVICE;
  assert_int_equal(calls.cpu, gpu ? 0 : 10);
  assert_int_equal(calls.cuda, gpu ? 4 : 0);
  pipit_tensor empty = {NULL, PIPIT_FLOAT32, .rank = 2, {0, 3}};
  assert_int_equal(run_on(runner, &empty).shape[0], 0);
  assert_int_equal(calls.cpu + calls.cuda, gpu ? 4 : 10);
  pipit_runner_destroy(runner);
}

// Its neighbours store fp16 and channels last. It gets neither.
static void it_sees_dense_tensors_of_the_models_types(void **state) {
  pipit_device device = options_for(state).device;
  pipit_model *model = sketch_model(
      "input x 1x8x6x6; weight w 8x8x3x3; test.Scale w v factor=0.5; Conv x,v a;"
      "test.Scale a b factor=3.0; Conv b,w c; test.HostScale c d factor=2.0; Relu d y; output y");
  sketch_assert_right(model, device, PIPIT_PRECISION_FP16);
  pipit_model_destroy(model);
}

static void constants_go_through_it_once_and_the_cpu_is_reported(void **state) {
  int notices = 0;
  pipit_runner_options options = options_for(state);
  options.log = count_notices;
  options.log_context = &notices;
  pipit_runner *runner =
      runner_with(&options,
                  "input x 100; number one 1; test.HostScale one two factor=2.0;"
                  "Mul x,two a; test.HostScale a b factor=4.0; Neg b y; output y");
  pipit_tensor x = sketch_tensor("100", 1);
  calls = (struct calls){0};
  for (int run = 0; run < 3; run++) {
    pipit_tensor y = run_on(runner, &x);
    assert_multiple(&y, &x, -8);
  }
  assert_int_equal(calls.cpu, 1 + 3);
  assert_int_equal(notices, options.device == PIPIT_DEVICE_CUDA);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

static void its_failures_name_the_node(void **state) {
  const struct {
    const char *model, *words;
    pipit_status status;
  } cases[] = {
      {"input x 1; test.HostScale x y; output y", "'y' (test.HostScale): it needs a factor",
       PIPIT_INVALID},
      {"input x 1; test.HostScale x y factor=0.0; output y", "the shape rule's output 0",
       PIPIT_UNSUPPORTED},
      {"input x 1; test.HostScale x y factor=-1.0; output y", "): the custom operator failed",
       PIPIT_UNSUPPORTED},
  };
  pipit_tensor x = {&(float){1}, PIPIT_FLOAT32, .rank = 1, {1}};
  for (int i = 0; i < OP_COUNT(cases); i++) {
    pipit_runner *runner = runner_for(state, cases[i].model);
    assert_ok(pipit_runner_set_input(runner, "x", &x));
    assert_refused(pipit_runner_run(runner), cases[i].status, cases[i].words);
    pipit_runner_destroy(runner);
  }
}

static void it_may_stand_for_a_standard_operator_that_pipit_lacks(void **state) {
  pipit_operator op = {sizeof op, "Det", &calls, shape, cpu};
  assert_ok(pipit_register_operator(&op));
  op.name = "ai.onnx.Det";
  assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "already registered");
  pipit_runner *runner =
      runner_with(&(pipit_runner_options){sizeof(pipit_runner_options), PIPIT_DEVICE_CPU},
                  "input x 5; Det x y factor=3.0; output y");
  pipit_tensor x = sketch_tensor("5", 1), y = run_on(runner, &x);
  assert_multiple(&y, &x, 3);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

static void wrong_definitions_are_refused(void **state) {
  pipit_operator op = {sizeof op, "test.Scale", NULL, shape, cpu};
  assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "already registered");
  const char *own[] = {"Relu", "Gemm", "Loop", "Upsample", "ai.onnx.Swish"};
  for (int i = 0; i < OP_COUNT(own); i++) {
    op.name = own[i];
    assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "needs a domain");
  }
  const char *malformed[] = {"", ".Swish", "test.", "pipit.Swish"};
  for (int i = 0; i < OP_COUNT(malformed); i++) {
    op.name = malformed[i];
    assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "not an operator's name");
  }
  op.cpu = NULL;
  assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "a CPU function");
  op.size = 0;
  assert_refused(pipit_register_operator(&op), PIPIT_INVALID, "sizeof(pipit_operator)");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH(it_is_planned_once_and_captured),
      ON_BOTH(it_sees_dense_tensors_of_the_models_types),
      ON_BOTH(constants_go_through_it_once_and_the_cpu_is_reported),
      ON_BOTH(its_failures_name_the_node),
      cmocka_unit_test(it_may_stand_for_a_standard_operator_that_pipit_lacks),
      cmocka_unit_test(wrong_definitions_are_refused),
  };
  return cmocka_run_group_tests(tests, register_both, NULL);
}
