#include <string.h>

#include "engine/graph/graph.h"
#include "tests/support/support.h"

#define NAMES(...) \
  (const char *const[]){__VA_ARGS__}, OP_COUNT(((const char *const[]){__VA_ARGS__}))

static pipit_builder *with_input(int opset) {
  pipit_builder *builder;
  assert_ok(pipit_builder_create(opset, &builder));
  assert_ok(pipit_builder_add_input(builder, "x", PIPIT_FLOAT32, 2, (int64_t[]){-1, 3}));
  return builder;
}

static pipit_model *finish(pipit_builder *builder) {
  pipit_model *model;
  assert_ok(pipit_builder_add_output(builder, "y"));
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  return model;
}

static void describes_its_ports(void **state) {
  pipit_builder *builder = with_input(0);
  assert_ok(pipit_builder_add_node(builder, "com.microsoft.Gelu", NAMES("x"), NAMES("y"), NULL, 0));
  pipit_model *model = finish(builder);
  assert_int_equal(pipit_model_input_count(model), 1);
  assert_int_equal(pipit_model_output_count(model), 1);
  const pipit_port *input = pipit_model_input(model, 0), *output = pipit_model_output(model, 0);
  assert_string_equal(input->name, "x");
  assert_true(input->type == PIPIT_FLOAT32 && input->rank == 2);
  assert_true(input->shape[0] == -1 && input->shape[1] == 3);
  assert_string_equal(output->name, "y");
  assert_true(output->type == PIPIT_NO_TYPE && output->rank == -1);
  assert_null(pipit_model_input(model, 1));
  assert_null(pipit_model_output(model, -1));
  assert_string_equal(model->main.nodes[0].op, "com.microsoft.Gelu");

  pipit_model *retained = graph_model_retain(model);
  pipit_model_destroy(model);
  assert_string_equal(pipit_model_input(retained, 0)->name, "x");
  pipit_model_destroy(retained);
}

static void declares_types_and_names_of_sizes(void **state) {
  pipit_builder *builder = with_input(0);
  pipit_model *model;
  char batch[] = "batch";
  assert_ok(pipit_builder_add_node(builder, "Relu", NAMES("x"), NAMES("y"), NULL, 0));
  assert_ok(pipit_builder_add_output(builder, "y"));
  for (int i = 0; i < 2; i++) {
    assert_ok(pipit_builder_declare(builder, i ? "y" : "x", PIPIT_FLOAT32, 2, (int64_t[]){-1, 3},
                                    (const char *[]){batch, NULL}));
  }
  batch[0] = 'c';
  assert_ok(pipit_builder_finish(builder, &model));
  pipit_builder_destroy(builder);
  const pipit_port *output = pipit_model_output(model, 0);
  assert_string_equal(pipit_model_input(model, 0)->size_names[0], "batch");
  assert_string_equal(output->name, "y");
  assert_string_equal(output->size_names[0], "batch");
  assert_true(output->type == PIPIT_FLOAT32 && output->shape[1] == 3 && !output->size_names[1]);
  pipit_model_destroy(model);
}

static void keeps_no_pointer_that_it_is_given(void **state) {
  struct {
    char op[4], name[2], attribute[5], text[5];
    const char *texts[1];
    float data[2];
    int64_t pads[4];
  } given = {"Pad", "w", "mode", "edge", {given.text}, {1, 2}, {0, 1, 0, 2}};
  pipit_tensor weights = {given.data, PIPIT_FLOAT32, .rank = 1, .shape = {2}};
  pipit_attribute attributes[] = {{given.attribute, PIPIT_ATTRIBUTE_STRINGS, 1, given.texts},
                                  OP_INTS("pads", 4, given.pads)};
  pipit_builder *builder = with_input(10);
  assert_ok(
      pipit_builder_add_node(builder, given.op, NAMES(given.name), NAMES("y"), attributes, 2));
  assert_ok(pipit_builder_add_constant(builder, given.name, &weights));
  memset(&given, 0, sizeof given);
  pipit_model *model = finish(builder);

  const graph_node *node = model->main.nodes;
  const graph_value *data = &model->values[node->inputs.ids[0]];
  assert_string_equal(node->op, "Pad");
  assert_string_equal(op_attr_string(node->attrs, "mode", ""), "edge");
  assert_string_equal(data->name, "w");
  assert_int_equal(data->constant.strides[0], 1);
  assert_memory_equal(data->constant.data, ((float[]){1, 2}), 8);
  assert_memory_equal(model->values[node->inputs.ids[1]].constant.data, ((int64_t[]){0, 1, 0, 2}),
                      32);
  pipit_model_destroy(model);
}

static void metadata_is_found_by_place_and_by_key(void **state) {
  // Opset 13, a graph whose input x is its output, and two entries with the key k.
  static const char file[] =
      "\x42\x02\x10\x0d\x3a\x0a\x5a\x03\x0a\x01x\x62\x03\x0a\x01x"
      "\x72\x06\x0a\x01k\x12\x01u\x72\x07\x0a\x01k\x12\x02vw";
  pipit_model *model;
  assert_ok(pipit_model_load_memory(file, sizeof file - 1, &model));
  assert_string_equal(pipit_model_metadata(model, 0)->value, "u");
  assert_string_equal(pipit_model_find_metadata(model, "k")->value, "vw");
  assert_true(!pipit_model_metadata(model, 2) && !pipit_model_find_metadata(model, "u"));
  pipit_model_destroy(model);
}

static void lists_all_unknown_operators_when_it_finishes(void **state) {
  pipit_builder *builder = with_input(0);
  pipit_model *model;
  assert_ok(pipit_builder_add_node(builder, "Rellu", NAMES("x"), NAMES("a"), NULL, 0));
  assert_ok(pipit_builder_add_node(builder, "pipit.Copy", NAMES("a"), NAMES("y"), NULL, 0));
  assert_refused(pipit_builder_finish(builder, &model), PIPIT_UNSUPPORTED,
                 "Rellu (ai.onnx, opset 29) at node 'a'; Copy (pipit, opset 1) at node 'y'");
  assert_null(model);
  pipit_builder_destroy(builder);
}

// After a failure, a builder makes no model.
#define assert_closes(call, status, words)                                      \
  do {                                                                          \
    pipit_builder *b = with_input(0);                                           \
    pipit_model *model;                                                         \
    assert_refused(call, status, words);                                        \
    assert_refused(pipit_builder_add_output(b, "x"), PIPIT_INVALID, "already"); \
    assert_refused(pipit_builder_finish(b, &model), PIPIT_INVALID, "already");  \
    pipit_builder_destroy(b);                                                   \
  } while (0)

static void refuses_wrong_arguments(void **state) {
  float data[4] = {0};
  pipit_tensor strided = {data, PIPIT_FLOAT32, .rank = 1, .shape = {2}, .strides = {2}};
  pipit_tensor on_device = {data, PIPIT_FLOAT32, PIPIT_DEVICE}, no_data = {.type = PIPIT_INT8};
  pipit_attribute no_values = OP_INTS("axis", 1, NULL), no_kind = {"axis", 7, 1, data};
  int64_t nine[9] = {0};
  assert_closes(pipit_builder_finish(b, &model), PIPIT_INVALID, "no outputs");
  assert_closes(pipit_builder_add_input(b, "x", PIPIT_BOOL, 0, NULL), PIPIT_INVALID, "twice");
  assert_closes(pipit_builder_add_input(b, "", PIPIT_BOOL, 0, NULL), PIPIT_INVALID, "no name");
  assert_closes(pipit_builder_add_input(b, "z", PIPIT_BOOL, 1, NULL), PIPIT_INVALID, "no shape");
  assert_closes(pipit_builder_add_input(b, "z", PIPIT_BOOL, 9, nine), PIPIT_UNSUPPORTED, "9 axes");
  assert_closes(pipit_builder_add_input(b, "z", 14, 0, NULL), PIPIT_UNSUPPORTED, "complex64");
  assert_closes(pipit_builder_declare(b, "z", PIPIT_FLOAT32, -1, NULL, NULL), PIPIT_INVALID,
                "neither");
  assert_closes(pipit_builder_add_output(b, NULL), PIPIT_INVALID, "NULL");
  assert_closes(pipit_builder_add_constant(b, "w", NULL), PIPIT_INVALID, "NULL");
  assert_closes(pipit_builder_add_constant(b, "w", &strided), PIPIT_INVALID, "dense");
  assert_closes(pipit_builder_add_constant(b, "w", &on_device), PIPIT_INVALID, "host memory");
  assert_closes(pipit_builder_add_constant(b, "w", &no_data), PIPIT_INVALID, "data");
  assert_closes(pipit_builder_add_node(b, "Neg", NULL, 1, NAMES("y"), NULL, 0), PIPIT_INVALID,
                "missing");
  assert_closes(pipit_builder_add_node(b, "Softmax", NAMES("x"), NAMES("y"), &no_values, 1),
                PIPIT_INVALID, "'axis'");
  assert_closes(pipit_builder_add_node(b, "Softmax", NAMES("x"), NAMES("y"), &no_kind, 1),
                PIPIT_INVALID, "kind");
  assert_closes(pipit_builder_add_node(b, "If", NAMES("x"), NAMES("y"), NULL, 0), PIPIT_INVALID,
                "then_branch");

  pipit_builder *builder;
  pipit_model *model;
  assert_refused(pipit_builder_create(-1, &builder), PIPIT_INVALID, "negative");
  assert_refused(pipit_builder_add_output(NULL, "y"), PIPIT_INVALID, "NULL");
  assert_refused(pipit_model_load(NULL, &model), PIPIT_INVALID, "NULL");
  assert_refused(pipit_model_load_memory(NULL, 0, &model), PIPIT_INVALID, "empty");
  pipit_builder_destroy(NULL);
  pipit_model_destroy(NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(describes_its_ports),
      cmocka_unit_test(declares_types_and_names_of_sizes),
      cmocka_unit_test(keeps_no_pointer_that_it_is_given),
      cmocka_unit_test(metadata_is_found_by_place_and_by_key),
      cmocka_unit_test(lists_all_unknown_operators_when_it_finishes),
      cmocka_unit_test(refuses_wrong_arguments),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
