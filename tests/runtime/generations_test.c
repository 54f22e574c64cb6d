// Which code a card runs, and the limits of other cards. No GPU is needed.
#include <stdlib.h>
#include <string.h>

#include "engine/runtime/device.h"
#include "tests/support/support.h"

#define CODES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ALL CODES("sm_75", "sm_80", "sm_90a", "sm_100", "sm_120", "compute_90")
#define EVERYDAY CODES("sm_90a", "compute_80")

static int clear_variables(void **state) {
  return unsetenv("CUDA_FORCE_PTX_JIT") || unsetenv("CUDA_DISABLE_PTX_JIT") ||
         unsetenv("PIPIT_CUDA_LIMITS");
}

static void assert_runs(const char *const *codes, int sm, const char *code) {
  inspect_card card = {.major = sm / 10, .minor = sm % 10};
  assert_ok(device_choose_code(codes, &card));
  assert_true(card.usable);
  assert_string_equal(card.code, code);
  assert_int_equal(card.needs_compiling, strstr(code, "compute") != NULL);
}

static void assert_runs_nothing(const char *const *codes, int sm, const char *cure) {
  inspect_card card = {.major = sm / 10, .minor = sm % 10};
  assert_refused(device_choose_code(codes, &card), PIPIT_DEVICE_ERROR, cure);
  assert_false(card.usable || card.needs_compiling || card.code);
}

static void machine_code_serves_its_major_version(void **state) {
  assert_runs(ALL, 75, "sm_75");
  assert_runs(ALL, 80, "sm_80");
  assert_runs(ALL, 89, "sm_80");
  assert_runs(ALL, 90, "sm_90a");
  assert_runs(ALL, 103, "sm_100");
  assert_runs(ALL, 121, "sm_120");
  assert_runs(CODES("sm_80", "sm_86", "compute_89"), 89, "sm_86");
}

static void other_cards_take_the_newest_ptx_that_they_can(void **state) {
  assert_runs(ALL, 91, "compute_90");
  assert_runs(ALL, 110, "compute_90");
  assert_runs(ALL, 130, "compute_90");
  assert_runs(CODES("compute_75", "compute_80"), 75, "compute_75");
  assert_runs(EVERYDAY, 120, "compute_80");
}

static void a_card_without_code_is_told_the_cure(void **state) {
  assert_runs_nothing(ALL, 70, "needs sm_75");
  assert_runs_nothing(EVERYDAY, 75, "--config=all_cards");
  assert_runs_nothing(CODES("sm_90a"), 120, "--config=all_cards");
  assert_runs_nothing(CODES("sm_86", "compute_90"), 80, "--config=all_cards");
}

static void the_drivers_variables_count(void **state) {
  setenv("CUDA_FORCE_PTX_JIT", "0", 1);
  assert_runs(ALL, 90, "sm_90a");
  setenv("CUDA_FORCE_PTX_JIT", "1", 1);
  assert_runs(ALL, 90, "compute_90");
  assert_runs_nothing(ALL, 80, "unset CUDA_FORCE_PTX_JIT");
  unsetenv("CUDA_FORCE_PTX_JIT");
  setenv("CUDA_DISABLE_PTX_JIT", "1", 1);
  assert_runs(ALL, 86, "sm_80");
  assert_runs_nothing(EVERYDAY, 120, "unset CUDA_DISABLE_PTX_JIT");
}

static const op_target h100 = {true, true, true, 132, 227 << 10, 8, 4096};

static op_target limited(op_target target, const char *name) {
  setenv("PIPIT_CUDA_LIMITS", name, 1);
  assert_ok(device_impose_limits(&target));
  return target;
}

static void limits_cut_a_card_down(void **state) {
  op_target t4 = limited(h100, "t4"), slice = limited(h100, "mig"), whole = limited(h100, "");
  assert_true(t4.multiprocessors == 40 && t4.shared_memory == 64 << 10 && t4.largest_cluster == 1);
  assert_true(t4.half_flops_per_cycle == 1024 && !t4.sm90a);
  assert_true(slice.multiprocessors == 16 && slice.largest_cluster == 2 && slice.sm90a);
  assert_true(whole.multiprocessors == 132 && whole.largest_cluster == 8 && whole.sm90a);
}

static void limits_give_a_card_nothing_that_it_lacks(void **state) {
  const char *names[] = {"t4", "a100", "l4", "mig", "b200", "rtx5060"};
  for (int i = 0; i < OP_COUNT(names); i++) {
    op_target small = limited((op_target){true, false, false, 14, 48 << 10, 1}, names[i]);
    assert_true(small.multiprocessors == 14 && small.shared_memory == 48 << 10);
    assert_true(small.largest_cluster == 1 && !small.sm90 && !small.sm90a);
  }
}

static void unknown_limits_are_refused(void **state) {
  op_target target = h100;
  setenv("PIPIT_CUDA_LIMITS", "v100", 1);
  assert_refused(device_impose_limits(&target), PIPIT_INVALID, "'v100': use t4");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(machine_code_serves_its_major_version, clear_variables),
      cmocka_unit_test_setup(other_cards_take_the_newest_ptx_that_they_can, clear_variables),
      cmocka_unit_test_setup(a_card_without_code_is_told_the_cure, clear_variables),
      cmocka_unit_test_setup(the_drivers_variables_count, clear_variables),
      cmocka_unit_test(limits_cut_a_card_down),
      cmocka_unit_test(limits_give_a_card_nothing_that_it_lacks),
      cmocka_unit_test(unknown_limits_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
