// That measuring really forces each tiling, and writes a file that the fit can read.
#include "tools/tune/measure.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/support.h"
#include "tools/tune/timings_file.h"

static timings measure_one_gemm(int best) {
  problem_list list = {OP_MATH_FP16, "test"};
  problems_add_gemm(&list, 1024, 1024, 2048, (problem_tail){.bias = true});
  const char *folder = getenv("TEST_TMPDIR");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/timings_%d.txt", folder ? folder : ".", getpid());
  assert_ok(measure_problems(0, list.items, list.count, best, path));
  free(list.items);
  FILE *file = fopen(path, "r");
  assert_non_null(file);
  timings all;
  assert_ok(timings_read(file, &all));
  fclose(file);
  assert_int_equal(unlink(path), 0);
  assert_int_equal(all.count, all.card.target.sm75 ? 1 : 2 + all.card.target.sm90a);
  return all;
}

// The smallest tiles load several times as much as the largest.
static void each_tiling_gets_its_own_time(void **state) {
  require_gpu();
  timings all = measure_one_gemm(INT_MAX);
  for (const timed_product *p = all.products; p < all.products + all.count; p++) {
    assert_int_equal(p->work.m, 1024);
    assert_true(p->count >= 4);
    assert_true(p->tilings[p->count - 1].ns > 1.2 * p->tilings[0].ns);
  }
  timings_free(&all);
}

static void best_limits_the_tilings(void **state) {
  require_gpu();
  timings all = measure_one_gemm(2);
  for (int i = 0; i < all.count; i++) assert_int_equal(all.products[i].count, 2);
  timings_free(&all);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_tiling_gets_its_own_time),
      cmocka_unit_test(best_limits_the_tilings),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
