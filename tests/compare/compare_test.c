// The problems of pipit compare, their answers, and on a GPU the checking of kernels.
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "ops/evaluate.h"
#include "ops/norm/norm.h"
#include "tests/support/support.h"
#include "tools/compare/answers.h"
#include "tools/compare/trial.h"

#define TENSOR(...) \
  problem_tensor(&list, OP_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

// One for each formula, with sizes that fill no tile.
static problem_list small_problems(op_math math) {
  problem_list list = {math, "small", true};
  problems_add_gemm(&list, 37, 72, 136, (problem_tail){true, true, {OP_ACTIVATION_GELU}});
  problems_add_gemm(&list, 1, 10, 27, (problem_tail){0});
  problems_add_conv(&list, TENSOR(2, 16, 9, 11), TENSOR(32, 8, 3, 2),
                    OP_ATTRS(OP_INT("group", 2), OP_INTS("strides", 2, ((int64_t[]){2, 1})),
                             OP_INTS("dilations", 2, ((int64_t[]){1, 2})),
                             OP_INTS("pads", 4, ((int64_t[]){1, 2, 1, 2}))),
                    (problem_tail){true, true, {OP_ACTIVATION_CLIP, 0, INFINITY}});
  problems_add_conv(&list, TENSOR(1, 3, 50), TENSOR(8, 3, 5), OP_NO_ATTRS, (problem_tail){true});
  pipit_tensor x = TENSOR(19, 40), row = TENSOR(40), q = TENSOR(2, 3, 21, 32), turned = x;
  pipit_tensor keys = TENSOR(2, 1, 1, 21), scores = TENSOR(2, 3, 21, 21);
  for (int causal = 0; causal < 2; causal++) {
    problems_add(&list, causal ? "causal" : "masked", "pipit.Attention",
                 OP_ATTRS(OP_FLOAT("scale", 0.5f), OP_INT("causal", causal)),
                 (pipit_tensor[]){q, q, q, op_broadcast_view(&keys, &scores)}, 4 - causal);
  }
  problems_add(&list, "layer", "pipit.RowNorm", OP_NO_ATTRS, (pipit_tensor[]){x, row, row, x}, 4);
  problems_add(&list, "rms", "pipit.RowNorm", OP_ATTRS(OP_INT("kind", NORM_RMS)), &x, 1);
  problems_add(&list, "softmax", "Softmax", OP_NO_ATTRS, &x, 1);
  for (int64_t axis = 0; axis < 2; axis++) {
    const char *op = axis ? "ReduceSum" : "ReduceMax";
    pipit_tensor axes = {&axis, PIPIT_INT64, .rank = 1, {1}, {1}};
    problems_add(&list, op, op, OP_NO_ATTRS, (pipit_tensor[]){x, axes}, 2);
  }
  static const problem_tail swish = {.epilogue = {OP_ACTIVATION_SWISH}};
  problems_add_linear(&list, (problem_linear){2, 21, 72, 0, true, true}, swish);
  problems_add_linear(&list, (problem_linear){1, 21, 72, 4, true, true, true, true}, swish);
  problems_add_linear(&list, (problem_linear){3, 45, 72, 4}, (problem_tail){0});
  problems_add_linear(&list, (problem_linear){19, 40, 136, 8}, (problem_tail){true, true});
  static const double position = 9, sampling[] = {100, 20, 0.9, 1.1};
  problems_add_cached(&list, TENSOR(1, 3, 4, 16), 2, 20, &position);
  problems_add_choice(&list, "choice", 700, sampling);
  problems_add_transposed(&list, TENSOR(2, 24, 5, 7), 12, 4, 2, (problem_tail){true});
  problems_add(&list, "add", "Add", OP_NO_ATTRS, (pipit_tensor[]){x, row}, 2);
  problems_add(&list, "gelu", "pipit.Gelu", OP_NO_ATTRS, &x, 1);
  op_layout_ordered(&turned, (int[]){1, 0}, 1);
  problems_add(&list, "transpose", "pipit.Copy", OP_NO_ATTRS, &turned, 1);
  problems_add(&list, "relu", "Relu", OP_NO_ATTRS, &x, 1);
  assert_ok(list.status);
  return list;
}

static double reference_error(problem *p) {
  answers right;
  answers_make(p, &right);
  for (int i = 0; i < p->input_count; i++) {
    pipit_tensor *input = &p->inputs[i], given = *input;
    if (!op_present(input)) continue;
    op_layout_dense(input);
    input->data = malloc(op_tensor_bytes(input));
    for (int64_t k = 0; k < pipit_tensor_count(input); k++) {
      float value = answer_input(i, op_offset(&given, k), p->ranges[i], input->type);
      op_store_double(input->data, input->type, k, p->values[i] ? p->values[i][k] : value);
    }
  }
  pipit_tensor *output = p->outputs;
  op_layout_dense(output);
  output->data = malloc(op_tensor_bytes(output));
  op_call call = problem_call(p);
  assert_ok(op_evaluate(&call));
  float results[ANSWER_COUNT];
  for (int i = 0; i < ANSWER_COUNT; i++) {
    results[i] =
        (float)op_load_double(output->data, output->type, answer_offset(output, right.places[i]));
  }
  for (int i = 0; i < p->input_count; i++) free(p->inputs[i].data);
  free(output->data);
  return answers_error(&right, results);
}

static void answers_agree_with_the_reference(void **state) {
  for (int half = 0; half < 2; half++) {
    problem_list list = small_problems(half ? OP_MATH_FP16 : OP_MATH_FULL);
    assert_int_equal(list.count, 22);
    for (problem *p = list.items; p < list.items + list.count; p++) {
      double error = reference_error(p);
      if (!(error <= (half ? 4e-4 : 2e-7))) fail_msg("%s: the error is %g", p->name, error);
    }
    free(list.items);
  }
}

static void weights_of_8_bits_have_an_integer_twin(void **state) {
  problem_list list = {OP_MATH_FP16, "one"}, twins = list;
  problems_add_linear(&list, (problem_linear){3, 12, 48, 8, false, true}, (problem_tail){0});
  problems_add_twins(&twins, list.items);
  assert_int_equal(twins.count, 2);
  const pipit_tensor *sums = twins.items[1].outputs;
  assert_true(sums->type == PIPIT_INT32 && sums->shape[0] == 3 && sums->shape[1] == 24);
  assert_true(reference_error(&twins.items[1]) == 0);
  free(twins.items);
  free(list.items);
}

static bool is_sampled(const answers *right, int64_t row, int64_t column) {
  for (int i = 0; i < ANSWER_COUNT; i++) {
    const int64_t *place = right->places[i];
    if ((row < 0 || place[0] == row) && (column < 0 || place[1] == column)) return true;
  }
  return false;
}

static void samples_reach_every_edge(void **state) {
  problem_list list = {OP_MATH_FP16, "one"};
  problems_add_gemm(&list, 6304, 50257, 8, (problem_tail){0});
  answers right;
  answers_make(list.items, &right);
  for (int i = 0; i < 4; i++) assert_true(is_sampled(&right, i & 1 ? 6303 : 0, i & 2 ? 50256 : 0));
  static const int rows[] = {1, 63, 64, 127, 128, 6143, 6144, 6271, 6272, 6302};
  for (int i = 0; i < OP_COUNT(rows); i++) assert_true(is_sampled(&right, rows[i], -1));
  assert_true(is_sampled(&right, -1, 50255) && is_sampled(&right, -1, 50176));

  float results[ANSWER_COUNT];
  for (int i = 0; i < ANSWER_COUNT; i++) results[i] = (float)right.values[i];
  assert_true(answers_error(&right, results) < 1e-7);
  results[3] += 1;
  assert_true(answers_error(&right, results) > answers_tolerance(list.items));
  free(list.items);
}

static void work_counts_each_operand_once(void **state) {
  problem_list list = small_problems(OP_MATH_FP16);
  op_call gemm = problem_call(&list.items[0]), conv = problem_call(&list.items[2]);
  op_call masked = problem_call(&list.items[4]);
  assert_int_equal(work_of(&gemm).flops, 2 * 37 * 72 * 136);
  assert_int_equal(work_of(&gemm).bytes, 2 * (37 * 136 + 136 * 72 + 72 + 2 * 37 * 72));
  assert_int_equal(work_of(&conv).flops, 2 * (2 * 32 * 5 * 13) * (8 * 3 * 2));
  assert_int_equal(work_of(&masked).bytes, 2 * (4 * 2 * 3 * 21 * 32 + 2 * 21));
  free(list.items);
}

#if PIPIT_WITH_CUDA
static pipit_status run_nothing(const op_call *call, const op_context *context) { return PIPIT_OK; }

static pipit_status run_copy(const op_call *call, const op_context *context) {
  return device_copy(call->outputs[0].data, call->inputs[0].data, op_tensor_bytes(call->inputs),
                     context->stream);
}

static const op_kernel idle = {"idle", OP_CUDA, .run = run_nothing};
static const op_kernel unrectified = {"unrectified", OP_CUDA, .run = run_copy};
COMPARE_KERNEL("Relu", idle)
COMPARE_KERNEL("Relu", unrectified)

static void check_rows(const trial_result *result, bool with_extras) {
  int wrong = 0, chosen = 0;
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    if (row->name == idle.name || row->name == unrectified.name) {
      wrong += row->state == TRIAL_WRONG && row->us == 0;
    } else if (row->state != TRIAL_TIMED) {
      // The shapes that cuDNN fuses depend on its version and on the card.
      if (row->state == TRIAL_NOT_RUN && strstr(row->reason, "no kernel for this attention"))
        continue;
      fail_msg("%s, %s: %s", result->name, row->name, row->reason);
    }
    chosen += row->chosen && row->registers > 0 && row->occupancy > 0 && row->occupancy <= 1;
  }
  assert_int_equal(chosen, 1);
  assert_int_equal(wrong, with_extras ? 2 : 0);
}
#endif

static void only_right_kernels_get_a_time(void **state) {
  require_gpu();
#if PIPIT_WITH_CUDA
  rig *r = NULL;
  assert_ok(rig_open(0, false, &r));
  trial_result result = {0};
  for (op_math math = OP_MATH_FULL; math <= OP_MATH_FP16; math++) {
    problem_list list = small_problems(math);
    for (int i = 0; i < list.count; i++) {
      assert_ok(trial_run(r, &list.items[i], true, &result));
      check_rows(&result, i == list.count - 1);
    }
    free(list.items);
  }
  rig_close(r);
#endif
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(answers_agree_with_the_reference),
      cmocka_unit_test(weights_of_8_bits_have_an_integer_twin),
      cmocka_unit_test(samples_reach_every_edge),
      cmocka_unit_test(work_counts_each_operand_once),
      cmocka_unit_test(only_right_kernels_get_a_time),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
