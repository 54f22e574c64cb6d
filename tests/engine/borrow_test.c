// Constants that stay in the application's memory.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ops/core/element.h"
#include "tests/engine/runners.h"

enum { SIDE = 128, BYTES = SIDE * SIDE * 2 };

static void count_release(void *count) { ++*(int *)count; }

// Twice the identity, in bfloat16.
static void fill_weights(char *data) {
  memset(data, 0, BYTES);
  uint16_t two = op_float_to_bfloat(2);
  for (size_t i = 0; i < SIDE; i++) memcpy(data + i * (SIDE + 1) * sizeof two, &two, sizeof two);
}

static pipit_model *product_with(void *data, int in_mapped_file, int *releases) {
  pipit_builder *b;
  pipit_model *model;
  pipit_tensor weights = {data, PIPIT_BFLOAT16, .rank = 2, .shape = {SIDE, SIDE}};
  pipit_attribute to = OP_INT("to", PIPIT_FLOAT32);
  assert_ok(pipit_builder_create(0, &b));
  assert_ok(pipit_builder_add_release(b, count_release, releases));
  assert_ok(pipit_builder_borrow_constant(b, "stored", &weights, in_mapped_file));
  assert_ok(pipit_builder_add_input(b, "x", PIPIT_FLOAT32, -1, NULL));
  assert_ok(pipit_builder_add_node(b, "Cast", (const char *[]){"stored"}, 1, (const char *[]){"w"},
                                   1, &to, 1));
  assert_ok(pipit_builder_add_node(b, "MatMul", (const char *[]){"x", "w"}, 2,
                                   (const char *[]){"y"}, 1, NULL, 0));
  assert_ok(pipit_builder_add_output(b, "y"));
  assert_ok(pipit_builder_finish(b, &model));
  pipit_builder_destroy(b);
  return model;
}

static void assert_doubles(pipit_runner *runner) {
  pipit_tensor x = sketch_tensor("3x128", 1);
  for (int i = 0; i < 3 * SIDE; i++) ((float *)x.data)[i] = (float)i;
  pipit_tensor y = run_on(runner, &x);
  assert_multiple(&y, &x, 2);
  pipit_tensor_destroy(&x);
}

// The second runner packs the weights anew, so it sees what the first has left of them.
static void run_twice(void **state, pipit_model *model, const int *releases) {
  pipit_runner_options options = options_for(state);
  pipit_runner *runner;
  assert_ok(pipit_runner_create(model, &options, &runner));
  assert_doubles(runner);
  pipit_runner_destroy(runner);
  assert_ok(pipit_runner_create(model, &options, &runner));
  pipit_model_destroy(model);
  assert_doubles(runner);
  assert_int_equal(*releases, 0);
  pipit_runner_destroy(runner);
  assert_int_equal(*releases, 1);
}

static void misaligned_heap_memory_is_not_copied_or_lost(void **state) {
  options_for(state);
  int releases = 0;
  char *memory = calloc(BYTES + 1, 1);
  pipit_model *model = product_with(memory + 1, 0, &releases);
  fill_weights(memory + 1);
  run_twice(state, model, &releases);
  free(memory);
}

static void a_mapped_file_stays_mapped(void **state) {
  options_for(state);
  enum { HEADER = 24 };
  static char contents[HEADER + BYTES];
  fill_weights(contents + HEADER);
  FILE *file = tmpfile();
  assert_true(file && fwrite(contents, sizeof contents, 1, file) == 1 && fflush(file) == 0);
  char *mapped = mmap(NULL, sizeof contents, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  int releases = 0;
  run_twice(state, product_with(mapped + HEADER, 1, &releases), &releases);
  assert_memory_equal(mapped, contents, sizeof contents);
  munmap(mapped, sizeof contents);
  fclose(file);
}

static void failures_release_too(void **state) {
  int releases = 0;
  pipit_builder *builder;
  pipit_model *model;
  assert_ok(pipit_builder_create(0, &builder));
  assert_ok(pipit_builder_add_release(builder, count_release, &releases));
  assert_refused(pipit_builder_finish(builder, &model), PIPIT_INVALID, "no outputs");
  assert_refused(pipit_builder_add_release(builder, count_release, &releases), PIPIT_INVALID,
                 "already");
  assert_int_equal(releases, 1);
  pipit_builder_destroy(builder);
  assert_int_equal(releases, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH(misaligned_heap_memory_is_not_copied_or_lost),
      ON_BOTH(a_mapped_file_stays_mapped),
      cmocka_unit_test(failures_release_too),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
