// pipit check: runs cases in ONNX's test-data layout. A case is a folder that holds model.onnx
// and test_data_set_N/, with input_K.pb and output_K.pb in graph order.
#include <stdlib.h>
#include <string.h>

#include "tools/cli/builtin.h"
#include "tools/cli/commands.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/job.h"
#include "tools/cli/tensors.h"

typedef struct test_case {
  const options *given;
  pipit_model *model;
  pipit_runner *runner;
  text_list subfolders;
  pipit_tensor *inputs, expected;
  int input_count;
  int cpu_nodes;
  double error;  // the largest, under --tolerance
} test_case;

typedef struct tally {
  int passed, refused, failed, used_cpu;
} tally;

static pipit_status read_tensor(const char *set, const char *kind, int index,
                                pipit_tensor *tensor) {
  tensor_free(tensor);
  char *path = format_text("%s/%s_%d.pb", set, kind, index);
  pipit_tensor read;
  pipit_status status = onnx_tensor_file_read(path, &read);
  if (status == PIPIT_OK) *tensor = read;
  free(path);
  return status;
}

static pipit_status compare_outputs(test_case *test, const char *set) {
  int count = pipit_model_output_count(test->model);
  for (int i = 0; i < count; i++) {
    const char *name = pipit_model_output(test->model, i)->name;
    pipit_tensor got;
    OP_TRY(pipit_runner_get_output(test->runner, name, &got));
    OP_TRY(read_tensor(set, "output", i, &test->expected));
    double tolerance = test->given->tolerance, error = 0;
    pipit_status status = tolerance < 0
                              ? tensor_compare_each(&got, &test->expected)
                              : tensor_compare_norm(&got, &test->expected, tolerance, &error);
    test->error = OP_MAX(test->error, error);
    OP_TRY_IN(status, "%s, output '%s'", path_name(set), name);
  }
  char *surplus = format_text("output_%d.pb", count);
  bool too_many = is_file_in(set, surplus);
  free(surplus);
  OP_REQUIRE(!too_many, "%s has more outputs than the model's %d", path_name(set), count);
  return PIPIT_OK;
}

static pipit_status run_set(test_case *test, const char *set) {
  for (int i = 0; i < test->input_count; i++) {
    OP_TRY(read_tensor(set, "input", i, &test->inputs[i]));
    const char *name = pipit_model_input(test->model, i)->name;
    OP_TRY(pipit_runner_set_input(test->runner, name, &test->inputs[i]));
  }
  OP_TRY(pipit_runner_run(test->runner));
  OP_TRY(compare_outputs(test, set));
  if (pipit_runner_device_index(test->runner) < 0) return PIPIT_OK;

  // A GPU replays later runs from a captured graph, so one of those is checked too.
  inspect_plan plan;
  OP_TRY(inspect_runner_plan(test->runner, &plan));
  test->cpu_nodes = OP_MAX(test->cpu_nodes, plan.cpu_nodes);
  inspect_plan_free(&plan);
  OP_TRY(pipit_runner_run(test->runner));
  OP_TRY_IN(compare_outputs(test, set), "on a later run");
  return PIPIT_OK;
}

static pipit_status run_case(test_case *test, const char *folder) {
  char *path = path_join(folder, "model.onnx");
  pipit_status status = pipit_model_load(path, &test->model);
  free(path);
  OP_TRY(status);
  test->input_count = pipit_model_input_count(test->model);
  test->inputs = must_have(calloc(test->input_count + 1, sizeof *test->inputs));
  OP_TRY(runner_open(test->model, &test->given->runner, test->given->memory_limit, &test->runner));
  OP_TRY(folder_list(folder, true, &test->subfolders));
  int sets = 0;
  for (size_t i = 0; i < test->subfolders.count; i++) {
    const char *set = test->subfolders.items[i];
    if (strncmp(path_name(set), "test_data_set", strlen("test_data_set"))) continue;
    OP_TRY(run_set(test, set));
    sets++;
  }
  OP_REQUIRE(sets, "there is no test_data_set_0 beside model.onnx");
  return PIPIT_OK;
}

static void close_case(test_case *test) {
  pipit_runner_destroy(test->runner);
  pipit_model_destroy(test->model);
  for (int i = 0; i < test->input_count; i++) tensor_free(&test->inputs[i]);
  free(test->inputs);
  tensor_free(&test->expected);
  text_list_free(&test->subfolders);
}

static json_t *judge_case(const options *given, const char *folder, tally *counts) {
  test_case test = {.given = given};
  pipit_status status = run_case(&test, folder);
  bool passed = status == PIPIT_OK, refused = status == PIPIT_UNSUPPORTED;
  const char *name = path_name(folder), *verdict = passed    ? "passed"
                                                   : refused ? "refused"
                                                             : "failed";
  ++*(passed ? &counts->passed : refused ? &counts->refused : &counts->failed);
  counts->used_cpu += test.cpu_nodes > 0;
  if (!passed) {
    say("%-8s %s: %s", refused ? "refused" : "FAILED", name, pipit_last_error());
  } else if (given->tolerance >= 0) {
    say("passed   %s: the relative error is %.3g", name, test.error);
  } else if (given->verbose) {
    say("passed   %s", name);
  }
  if (test.cpu_nodes) say("cpu node %s: %d ran on the CPU", name, test.cpu_nodes);
  json_t *entry = json_pack(
      "{so so ss so si}", "name", json_text(name), "folder", json_text(folder), "status", verdict,
      "message", json_text(passed ? NULL : pipit_last_error()), "cpu_nodes", test.cpu_nodes);
  if (given->tolerance >= 0) json_object_set_new(entry, "relative_error", json_double(test.error));
  close_case(&test);
  return entry;
}

// A subfolder that lacks its model is kept, so that it fails in sight.
static pipit_status find_cases(const char *folder, text_list *cases) {
  if (is_file_in(folder, "model.onnx")) {
    int length = (int)strlen(folder);
    while (length > 1 && folder[length - 1] == '/') length--;
    text_list_take(cases, format_text("%.*s", length, folder));
    return PIPIT_OK;
  }
  size_t first = cases->count;
  OP_TRY(folder_list(folder, true, cases));
  for (size_t i = first; i < cases->count; i++) {
    if (is_file_in(cases->items[i], "model.onnx")) return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_INVALID, "there is no model.onnx in %s, or in a folder directly in it",
                 folder);
}

// A missing device is one error, and not one for each case.
static pipit_status report_device(const options *given, json_t *report) {
  pipit_model *model = NULL;
  pipit_runner *runner = NULL;
  OP_TRY(pipit_model_load_memory(builtin_model, builtin_model_size, &model));
  pipit_status status = pipit_runner_create(model, &given->runner, &runner);
  if (status == PIPIT_OK) {
    json_object_set_new(report, "device", json_text(pipit_runner_device_name(runner)));
    if (pipit_runner_device_index(runner) < 0) idle_on_the_cpu(given);
  }
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
  return status;
}

static pipit_status run_cases(const options *given, text_list *cases, json_t *report) {
  for (size_t i = 0; i < given->operands.count; i++) {
    OP_TRY(find_cases(given->operands.items[i], cases));
  }
  OP_TRY(report_device(given, report));
  tally counts = {0};
  json_t *entries = json_array();
  for (size_t i = 0; i < cases->count; i++) {
    json_array_append_new(entries, judge_case(given, cases->items[i], &counts));
    print_progress(i + 1, cases->count);
  }
  say("%d passed, %d refused, %d failed, on %s; %d used a CPU node", counts.passed, counts.refused,
      counts.failed, json_string_value(json_object_get(report, "device")), counts.used_cpu);
  json_object_update_new(
      report, json_pack("{si si si si so}", "passed", counts.passed, "refused", counts.refused,
                        "failed", counts.failed, "used_cpu", counts.used_cpu, "cases", entries));
  return (size_t)counts.passed == cases->count ? PIPIT_OK : COMMAND_FAILED_AS_PRINTED();
}

pipit_status command_check(const options *given, json_t *report) {
  text_list cases = {0};
  pipit_status status = run_cases(given, &cases, report);
  text_list_free(&cases);
  return status;
}
