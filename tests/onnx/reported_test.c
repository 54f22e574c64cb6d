// The small models in tests/onnx/reported, each reduced from a reported fault. It is written
// in C so that the GPU bundle can run it.
#include <stdlib.h>

#include "engine/pipit.h"
#include "tests/support/support.h"
#include "tools/cli/npy.h"
#include "tools/cli/print.h"
#include "tools/cli/tensors.h"

typedef struct reported_case {
  const char *name;
  pipit_device device;
  pipit_precision precision;
} reported_case;

static pipit_tensor read_array(const reported_case *test, const char *kind, int index) {
  char *path = format_text("tests/onnx/reported/%s/%s_%d.npy", test->name, kind, index);
  bytes content = {0};
  pipit_tensor tensor;
  assert_ok(file_read(path, &content));
  assert_ok(npy_parse(content, &tensor));
  free(content.data);
  free(path);
  return tensor;
}

static void check_outputs(const reported_case *test, const pipit_model *model,
                          pipit_runner *runner) {
  for (int i = 0; i < pipit_model_output_count(model); i++) {
    pipit_tensor got, expected = read_array(test, "expected", i);
    assert_ok(pipit_runner_get_output(runner, pipit_model_output(model, i)->name, &got));
    assert_ok(tensor_compare_each(&got, &expected));
    tensor_free(&expected);
  }
}

static void gives_the_expected_outputs(void **state) {
  const reported_case *test = *state;
  if (test->device == PIPIT_DEVICE_CUDA) require_gpu();
  char *path = format_text("tests/onnx/reported/%s/model.onnx", test->name);
  pipit_runner_options options = {sizeof options, test->device, .precision = test->precision};
  pipit_model *model;
  pipit_runner *runner;
  assert_ok(pipit_model_load(path, &model));
  assert_ok(pipit_runner_create(model, &options, &runner));
  int input_count = pipit_model_input_count(model);
  pipit_tensor *inputs = test_calloc(input_count, sizeof *inputs);
  for (int i = 0; i < input_count; i++) {
    inputs[i] = read_array(test, "input", i);
    assert_ok(pipit_runner_set_input(runner, pipit_model_input(model, i)->name, &inputs[i]));
  }
  // A GPU replays its later runs from a graph.
  for (int run = 0; run < 3; run++) {
    assert_ok(pipit_runner_run(runner));
    check_outputs(test, model, runner);
  }
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
  for (int i = 0; i < input_count; i++) tensor_free(&inputs[i]);
  test_free(inputs);
  free(path);
}

#define ON_DEVICE(name, device, precision)                                          \
  {                                                                                 \
    name " on " #device, gives_the_expected_outputs, NULL, NULL, &(reported_case) { \
      name, PIPIT_DEVICE_##device, precision                                        \
    }                                                                               \
  }
#define ON_BOTH(name, precision) ON_DEVICE(name, CPU, precision), ON_DEVICE(name, CUDA, precision)

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH("chunk_as_sequence", PIPIT_PRECISION_FP32),
      ON_BOTH("fold_as_col2im", PIPIT_PRECISION_FP32),
      ON_BOTH("four_bit_weights", PIPIT_PRECISION_FP32),
      ON_BOTH("fp16_scale_fold", PIPIT_PRECISION_FP32),
      ON_BOTH("fp16_scale_fold_on_gpu", PIPIT_PRECISION_FP16),
      ON_BOTH("keras_backward_lstm_reverse_sequence", PIPIT_PRECISION_FP32),
      ON_BOTH("loop_zero_trips", PIPIT_PRECISION_FP32),
      ON_BOTH("nine_axes_between_reshapes", PIPIT_PRECISION_FP32),
      ON_BOTH("optimizer_fused_attention", PIPIT_PRECISION_FP32),
      ON_BOTH("quantize_static_qoperator", PIPIT_PRECISION_FP32),
      ON_BOTH("random_noise_scaled_to_zero", PIPIT_PRECISION_FP32),
      ON_BOTH("resize_align_corners_shrink_by_scale", PIPIT_PRECISION_FP32),
      ON_BOTH("roi_align", PIPIT_PRECISION_FP32),
      ON_BOTH("scale_fold_zero", PIPIT_PRECISION_FP32),
      ON_BOTH("simplified_layer_norm", PIPIT_PRECISION_FP32),
      ON_BOTH("where_mask_nan", PIPIT_PRECISION_FP32),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
