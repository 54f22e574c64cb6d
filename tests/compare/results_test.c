// The reports of pipit compare, from fixed measurements.
#include "tools/cli/compare_results.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/support.h"

static trial_result results[] = {
    {"faster <script>&\"\xff",
     "gemm",
     "batch1",
     OP_MATH_FP16,
     {4e9, 1e6},
     .row_count = 4,
     .rows = {{"picked", TRIAL_CUSTOM, true, .us = 8},
              {"quicker", TRIAL_CUSTOM, .us = 5},
              {"vendor", TRIAL_VENDOR, .us = 32},
              {"<slow>", TRIAL_CUSTOM, false, TRIAL_NOT_RUN, "too <slow>"}}},
    {"slower",
     "gemm",
     "batch1",
     OP_MATH_FP16,
     {1e6, 4e6},
     .row_count = 3,
     .rows = {{"picked", TRIAL_CUSTOM, true, .us = 4},
              {"vendor", TRIAL_VENDOR, .us = 1},
              {"copy", TRIAL_BASELINE, .us = 0.5}}},
    {"wrong",
     "gemm",
     "batch1",
     OP_MATH_FP16,
     {1e6, 1e6},
     .row_count = 2,
     .rows = {{"picked", TRIAL_CUSTOM, true, TRIAL_WRONG, "the error is 1", .error = 1},
              {"vendor", TRIAL_VENDOR, .us = 1}}},
    {"no vendor",
     "norm",
     "batch1",
     OP_MATH_FP16,
     {0, 1e9},
     .row_count = 2,
     .rows = {{"picked", TRIAL_CUSTOM, true, .us = 1000}, {"copy", TRIAL_BASELINE, .us = 900}}},
};

static const compare_results all = {
    {"card <1>", .bytes_per_second = 2e12, .half_flops = 1e15}, 1.5e12, "fp16", results, 4};

static double number(const json_t *list, int index, const char *key) {
  const json_t *value = json_object_get(json_array_get(list, index), key);
  assert_non_null(value);
  return json_is_null(value) ? -1 : json_number_value(value);
}

static void speedups_are_of_the_planners_choice(void **state) {
  json_t *report = json_object();
  compare_results_report(&all, report);
  const json_t *problems = json_object_get(report, "problems");
  static const double speedups[] = {4, 0.25, -1, 0.9};
  for (int i = 0; i < 4; i++) assert_float_equal(number(problems, i, "speedup"), speedups[i], 1e-6);

  const json_t *first = json_array_get(problems, 0), *kernels = json_object_get(first, "kernels");
  assert_int_equal(json_array_size(kernels), 3);
  assert_int_equal(json_array_size(json_object_get(first, "not_run")), 1);
  assert_float_equal(number(kernels, 0, "tflops"), 500, 1e-6);
  assert_float_equal(number(kernels, 0, "share_of_limit"), 0.5, 1e-6);
  assert_true(number(json_object_get(json_array_get(problems, 2), "kernels"), 0, "us") == -1);

  const json_t *groups = json_object_get(report, "groups");
  assert_int_equal(json_array_size(groups), 2);
  assert_float_equal(number(groups, 0, "geometric_mean"), 1, 1e-6);
  assert_float_equal(number(groups, 0, "least"), 0.25, 1e-6);
  assert_true(number(groups, 0, "problems") == 2 && number(groups, 0, "losses") == 1);
  json_decref(report);
}

static void the_rate_is_of_what_bounds_the_problem(void **state) {
  assert_string_equal(compare_rate(&all, &results[0], results[0].rows).text, "500.0 TFLOP/s");
  assert_string_equal(compare_rate(&all, &results[1], results[1].rows).text, "1000 GB/s");
}

static int count_of(const char *page, const char *text) {
  int count = 0;
  for (const char *at = page; (at = strstr(at, text)); at++) count++;
  return count;
}

static void the_page_stands_alone_and_names_stay_text(void **state) {
  char *page = compare_page(&all);
  static const char *const absent[] = {"<script", "<slow>", "<1>", "\xff",
                                       "http",    "src=",   "nan", "inf"};
  for (int i = 0; i < OP_COUNT(absent); i++) assert_int_equal(count_of(page, absent[i]), 0);
  assert_non_null(strstr(page, "faster &#60;script&#62;&#38;&#34;\\xff"));
  assert_non_null(strstr(page, "<td class=loss>0.25&times;"));
  assert_non_null(strstr(page, "Wrong: the error is 1"));
  assert_int_equal(count_of(page, "class=bar"), 9);
  assert_int_equal(count_of(page, "<circle"), 5);
  free(page);

  compare_results no_products = all;
  no_products.results += 3;
  no_products.count = 1;
  page = compare_page(&no_products);
  assert_int_equal(count_of(page, "<svg"), 0);
  free(page);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(speedups_are_of_the_planners_choice),
      cmocka_unit_test(the_rate_is_of_what_bounds_the_problem),
      cmocka_unit_test(the_page_stands_alone_and_names_stay_text),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
