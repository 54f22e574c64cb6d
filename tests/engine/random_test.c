// Random operators: their distributions, and when their numbers repeat.
#include "ops/random/random.h"

#include <stdio.h>

#include "tests/engine/runners.h"

enum { COUNT = 40000, RUNS = 4 };

static void philox_gives_its_published_values(void **state) {
  uint32_t zeros[4] = {0}, pi[] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  random_philox(zeros, 0);
  random_philox(pi, 0x299f31d0a4093822);
  assert_memory_equal(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 16);
  assert_memory_equal(pi, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 16);
}

static pipit_runner *seeded_runner(void **state, uint64_t seed, const char *text) {
  pipit_runner_options options = options_for(state);
  options.seed = seed;
  return runner_with(&options, text);
}

static pipit_tensor next_output(pipit_runner *runner) {
  pipit_tensor y;
  assert_ok(pipit_runner_run(runner));
  assert_ok(pipit_runner_get_output(runner, "y", &y));
  return y;
}

// The share of results below each bound is within 4 standard errors, which is 0.01 at most.
static void distributions_are_right(void **state) {
  const struct {
    const char *model;
    double bounds[3], shares[3];
  } cases[] = {
      {"RandomUniform , y shape=40000 low=-1.0 high=3.0", {-1, 0, 3}, {0, 0.25, 1}},
      {"RandomUniform , y shape=40000 dtype=10", {0, 0.5, 1}, {0, 0.5, 1}},
      {"RandomNormal , y shape=40000 mean=5.0 scale=2.0", {1, 5, 7}, {0.02275, 0.5, 0.84134}},
      // The sum of two nodes that are alike has variance 2, and not 4.
      {"RandomNormal , a shape=40000; RandomNormal , b shape=40000; Add a,b y",
       {-2, 0, 1},
       {0.07865, 0.5, 0.76025}},
      {"number p 0.2; ints n 40000; Expand p,n x; Bernoulli x y", {0, 1, 2}, {0, 0.8, 1}},
      {"ints odds 1,0,3,6; Cast odds a to=1; Log a b; ints row 1,4; Reshape b,row x;"
       "Multinomial x y sample_size=40000",
       {1, 2, 3},
       {0.1, 0.1, 0.4}},
  };
  for (int i = 0; i < OP_COUNT(cases); i++) {
    char text[256];
    snprintf(text, sizeof text, "%s; output y", cases[i].model);
    pipit_runner *runner = seeded_runner(state, 7, text);
    pipit_tensor y = next_output(runner);
    assert_int_equal(pipit_tensor_count(&y), COUNT);
    for (int k = 0; k < 3; k++) {
      double below = 0, share = cases[i].shares[k];
      for (int at = 0; at < COUNT; at++) below += op_get_double(&y, at) < cases[i].bounds[k];
      if (fabs(below / COUNT - share) > 4 * sqrt(share * (1 - share) / COUNT)) {
        fail_msg("%s: %g are below %g", text, below / COUNT, cases[i].bounds[k]);
      }
    }
    pipit_runner_destroy(runner);
  }
}

// The last number of each of a few runs, which must all differ. Later runs replay a CUDA graph.
static void draw(pipit_runner *runner, double numbers[RUNS]) {
  for (int run = 0; run < RUNS; run++) {
    pipit_tensor y = next_output(runner);
    numbers[run] = op_get_double(&y, pipit_tensor_count(&y) - 1);
    for (int earlier = 0; earlier < run; earlier++) assert_true(numbers[earlier] != numbers[run]);
  }
  pipit_runner_destroy(runner);
}

static bool draw_alike(pipit_runner *a, pipit_runner *b) {
  double first[RUNS], second[RUNS];
  draw(a, first);
  draw(b, second);
  bool alike = true;
  for (int run = 0; run < RUNS; run++) alike &= fabs(first[run] - second[run]) < 1e-6;
  return alike;
}

static void seeds_decide_the_numbers(void **state) {
  // Its input is a constant, and it is small enough to fold.
  const char *plain = "weight w 3; RandomNormalLike w y; output y";
  const char *own = "RandomUniform , y shape=3 seed=0.0; output y";
  const char *later = "RandomNormal , a shape=1; RandomUniform , y shape=3 seed=0.0; output y";
  const char *other = "RandomUniform , y shape=3 seed=1.0; output y";
  assert_true(draw_alike(seeded_runner(state, 1, plain), seeded_runner(state, 1, plain)));
  assert_false(draw_alike(seeded_runner(state, 1, plain), seeded_runner(state, 2, plain)));
  assert_false(draw_alike(seeded_runner(state, 0, plain), seeded_runner(state, 0, plain)));
  assert_true(draw_alike(seeded_runner(state, 0, own), seeded_runner(state, 2, later)));
  assert_false(draw_alike(seeded_runner(state, 1, own), seeded_runner(state, 1, other)));
}

static void devices_kernels_and_threads_draw_alike(void **state) {
  const char *text = "RandomNormal , y shape=30001; output y";
  pipit_runner_options cpu = {sizeof cpu, PIPIT_DEVICE_CPU, .threads = 1, .seed = 9};
  pipit_runner_options options = options_for(state);
  options.seed = cpu.seed;
  options.threads = 3;
  for (int reference = 0; reference < 2; reference++) {
    options.kernels = reference ? PIPIT_KERNELS_REFERENCE : PIPIT_KERNELS_AUTO;
    assert_true(draw_alike(runner_with(&options, text), runner_with(&cpu, text)));
  }
}

static void a_random_size_changes_with_each_run(void **state) {
  pipit_runner *runner = seeded_runner(state, 3,
                                       "RandomUniform , u shape=1 high=100000.0; Cast u n to=7;"
                                       "ConstantOfShape n zeros; Size zeros y; output y");
  draw(runner, (double[RUNS]){0});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(philox_gives_its_published_values),
      ON_BOTH(distributions_are_right),
      ON_BOTH(seeds_decide_the_numbers),
      ON_BOTH(devices_kernels_and_threads_draw_alike),
      ON_BOTH(a_random_size_changes_with_each_run),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
