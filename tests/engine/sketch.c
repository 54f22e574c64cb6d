#include "tests/engine/sketch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ITEMS 8

static int split(char *text, const char *separators, const char *items[MAX_ITEMS]) {
  int count = 0;
  char *rest = NULL;
  for (char *item = strtok_r(text, separators, &rest); item;
       item = strtok_r(NULL, separators, &rest)) {
    assert_in_range(count, 0, MAX_ITEMS - 1);
    items[count++] = item;
  }
  return count;
}

static int read_ints(const char *text, int64_t values[MAX_ITEMS]) {
  int count = 0;
  for (char *end = NULL; *text; text = *end ? end + 1 : end)
    values[count++] = strtoll(text, &end, 10);
  return count;
}

static pipit_tensor seeded(int rank, const int64_t *shape, unsigned seed) {
  pipit_tensor tensor;
  assert_ok(pipit_tensor_create(PIPIT_FLOAT32, rank, shape, PIPIT_HOST, 0, &tensor));
  for (int64_t i = 0; i < pipit_tensor_count(&tensor); i++) {
    ((float *)tensor.data)[i] = (float)(2.0 * rand_r(&seed) / RAND_MAX - 1);
  }
  return tensor;
}

pipit_tensor sketch_tensor(const char *shape, unsigned seed) {
  int64_t sizes[MAX_ITEMS];
  return seeded(read_ints(shape, sizes), sizes, seed);
}

static void add_node(pipit_builder *builder, const char **words, int count) {
  const char *inputs[MAX_ITEMS], *outputs[MAX_ITEMS];
  pipit_attribute attributes[MAX_ITEMS];
  int64_t ints[MAX_ITEMS][MAX_ITEMS];
  float floats[MAX_ITEMS];
  for (int i = 0; i < count - 3; i++) {
    const char *pair[MAX_ITEMS] = {"", ""};
    split((char *)words[3 + i], "=", pair);
    floats[i] = strtof(pair[1], NULL);
    attributes[i] = strchr(pair[1], '.')
                        ? (pipit_attribute){pair[0], PIPIT_ATTRIBUTE_FLOATS, 1, &floats[i]}
                        : (pipit_attribute){pair[0], PIPIT_ATTRIBUTE_INTS,
                                            read_ints(pair[1], ints[i]), ints[i]};
  }
  int input_count = split((char *)words[1], ",", inputs);
  int output_count = split((char *)words[2], ",", outputs);
  assert_ok(pipit_builder_add_node(builder, words[0], inputs, input_count, outputs, output_count,
                                   attributes, count - 3));
}

static void add_line(pipit_builder *builder, char *line, unsigned seed) {
  const char *words[MAX_ITEMS] = {"", "", ""};
  int count = split(line, " ", words);
  const char *kind = words[0], *name = words[1];
  int64_t ints[MAX_ITEMS];
  if (!strcmp(kind, "input") || !strcmp(kind, "indices")) {
    pipit_type type = !strcmp(kind, "input") ? PIPIT_FLOAT32 : PIPIT_INT64;
    assert_ok(pipit_builder_add_input(builder, name, type, read_ints(words[2], ints), ints));
  } else if (!strcmp(kind, "weight") || !strcmp(kind, "positive")) {
    pipit_tensor weight = sketch_tensor(words[2], seed);
    for (int64_t i = 0; !strcmp(kind, "positive") && i < pipit_tensor_count(&weight); i++) {
      ((float *)weight.data)[i] = ((float *)weight.data)[i] / 2 + 1;
    }
    assert_ok(pipit_builder_add_constant(builder, name, &weight));
    pipit_tensor_destroy(&weight);
  } else if (!strcmp(kind, "number")) {
    pipit_tensor number = {&(float){strtof(words[2], NULL)}, PIPIT_FLOAT32};
    assert_ok(pipit_builder_add_constant(builder, name, &number));
  } else if (!strcmp(kind, "ints")) {
    pipit_tensor list = {ints, PIPIT_INT64, .rank = 1, {read_ints(words[2], ints)}};
    assert_ok(pipit_builder_add_constant(builder, name, &list));
  } else if (!strcmp(kind, "output")) {
    assert_ok(pipit_builder_add_output(builder, name));
  } else if (count > 0) {
    add_node(builder, words, count);
  }
}

pipit_model *sketch_model(const char *text) {
  pipit_builder *builder = NULL;
  assert_ok(pipit_builder_create(0, &builder));
  char *copy = strdup(text), *rest = NULL;
  unsigned seed = 0;
  for (char *line = strtok_r(copy, ";", &rest); line; line = strtok_r(NULL, ";", &rest)) {
    add_line(builder, line, ++seed);
  }
  free(copy);
  pipit_model *model = NULL;
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  return model;
}

int sketch_inputs(const pipit_model *model, pipit_tensor inputs[SKETCH_MAX_PORTS]) {
  int count = pipit_model_input_count(model);
  assert_in_range(count, 0, SKETCH_MAX_PORTS);
  for (int i = 0; i < count; i++) {
    const pipit_port *port = pipit_model_input(model, i);
    inputs[i] = seeded(port->rank, port->shape, 100 + (unsigned)i);
  }
  return count;
}

inspect_plan sketch_plan(const pipit_model *model, pipit_precision precision) {
  pipit_tensor inputs[SKETCH_MAX_PORTS];
  int count = sketch_inputs(model, inputs);
  pipit_runner_options options = {sizeof options, PIPIT_DEVICE_CUDA, .precision = precision};
  inspect_plan plan;
  assert_ok(inspect_model_plan(model, &options, inputs, &plan));
  for (int i = 0; i < count; i++) pipit_tensor_destroy(&inputs[i]);
  return plan;
}

void sketch_assert_steps(const pipit_model *model, const char *expected) {
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP16);
  char ops[1024] = "";
  for (int i = 0; i < plan.kernels; i++) {
    if (strstr(plan.steps[i].op, "pipit.Copy")) continue;
    size_t used = strlen(ops);
    snprintf(ops + used, sizeof ops - used, "%s%s", used ? " " : "", plan.steps[i].op);
  }
  inspect_plan_free(&plan);
  assert_string_equal(ops, expected);
}

static void assert_close(const pipit_tensor *got, const pipit_tensor *expected, double tolerance) {
  assert_int_equal(got->type, PIPIT_FLOAT32);
  assert_int_equal(got->rank, expected->rank);
  assert_memory_equal(got->shape, expected->shape, (size_t)got->rank * sizeof(int64_t));
  double error = 0, size = 0;
  for (int64_t i = 0; i < pipit_tensor_count(got); i++) {
    double right = ((const float *)expected->data)[i];
    error += pow(((const float *)got->data)[i] - right, 2);
    size += right * right;
  }
  if (!(sqrt(error) <= tolerance * sqrt(size))) fail_msg("off by %g", sqrt(error / size));
}

void sketch_assert_right(const pipit_model *model, pipit_device device, pipit_precision precision) {
  pipit_tensor inputs[SKETCH_MAX_PORTS];
  int count = sketch_inputs(model, inputs);
  pipit_runner_options options[] = {{sizeof *options, device, .precision = precision},
                                    {sizeof *options, .kernels = PIPIT_KERNELS_REFERENCE}};
  pipit_runner *runners[2];
  for (int r = 0; r < 2; r++) {
    assert_ok(pipit_runner_create(model, &options[r], &runners[r]));
    for (int i = 0; i < count; i++) {
      assert_ok(pipit_runner_set_input(runners[r], pipit_model_input(model, i)->name, &inputs[i]));
    }
  }
  assert_ok(pipit_runner_run(runners[1]));
  // On a GPU the first run is launched kernel by kernel, and the second is a CUDA graph.
  for (int run = 0; run < 2; run++) {
    assert_ok(pipit_runner_run(runners[0]));
    for (int i = 0; i < pipit_model_output_count(model); i++) {
      pipit_tensor results[2];
      for (int r = 0; r < 2; r++) {
        assert_ok(
            pipit_runner_get_output(runners[r], pipit_model_output(model, i)->name, &results[r]));
      }
      assert_close(&results[0], &results[1], precision == PIPIT_PRECISION_FP32 ? 1e-5 : 4e-3);
    }
  }
  for (int r = 0; r < 2; r++) pipit_runner_destroy(runners[r]);
  for (int i = 0; i < count; i++) pipit_tensor_destroy(&inputs[i]);
}
