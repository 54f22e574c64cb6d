#include "tools/cli/results.h"

#include <stdlib.h>
#include <string.h>

#include "ops/core/element.h"
#include "tools/cli/result_files.h"
#include "tools/cli/tensors.h"

#define FIRST_VALUES 8

result *results_wanted(const job *task, int *count) {
  int declared = pipit_model_output_count(task->model);
  *count = declared + (int)task->given->tensors.count;
  result *outputs = must_have(calloc(*count + 1, sizeof *outputs));
  for (int i = 0; i < *count; i++) {
    outputs[i].name = i < declared ? pipit_model_output(task->model, i)->name
                                   : task->given->tensors.items[i - declared];
  }
  return outputs;
}

void results_report_time(const job *task, double run_ms, json_t *report) {
  json_object_set_new(report, "run_ms", json_real(run_ms));
  notice("ran on %s in %.2f ms, planning included", pipit_runner_device_name(task->runner), run_ms);
}

static json_t *json_element(const pipit_tensor *tensor, int64_t index) {
  double value = op_load_double(tensor->data, tensor->type, index);
  if (OP_TYPE_IN(tensor->type, OP_FLOATS)) return json_double(value);
  int64_t whole = op_load_int(tensor->data, tensor->type, index);
  // Jansson's integers are signed.
  return value > 0 && whole < 0 ? json_string(tensor_value_text(tensor, index).text)
                                : json_integer(whole);
}

// Gives an output's JSON, and prints it unless `indent` is NULL.
static json_t *summarise(const result *output, const char *indent) {
  const pipit_tensor *tensor = &output->tensor;
  int64_t count = pipit_tensor_count(tensor), lowest = 0, highest = 0, nans = 0;
  double low = NAN, high = NAN;
  for (int64_t i = 0; i < count; i++) {
    double value = op_load_double(tensor->data, tensor->type, i);
    nans += isnan(value) != 0;
    if (value < low || isnan(low)) low = value, lowest = i;
    if (value > high || isnan(high)) high = value, highest = i;
  }
  json_t *values = json_array();
  char first[FIRST_VALUES * 24] = "", *end = first;
  for (int64_t i = 0; i < OP_MIN(count, FIRST_VALUES); i++) {
    json_array_append_new(values, json_element(tensor, i));
    end = stpcpy(stpcpy(end, " "), tensor_value_text(tensor, i).text);
  }
  const char *type = pipit_type_name(tensor->type);
  if (indent && count) {
    say("%s%s: %s %s, from %s to %s%s", indent, output->name, type, op_shape_text(tensor).text,
        tensor_value_text(tensor, lowest).text, tensor_value_text(tensor, highest).text,
        nans ? ", with NaN" : "");
    say("%s %s%s", indent, first, count > FIRST_VALUES ? " ..." : "");
  } else if (indent) {
    say("%s%s: %s %s, empty", indent, output->name, type, op_shape_text(tensor).text);
  }
  return json_pack("{so ss so so so sI so}", "name", json_text(output->name), "type", type, "shape",
                   json_shape(tensor), "min", count ? json_element(tensor, lowest) : json_null(),
                   "max", count ? json_element(tensor, highest) : json_null(), "nans",
                   (json_int_t)nans, "first_values", values);
}

pipit_status results_describe(const results *record, const result *outputs, int count,
                              json_t *run) {
  const char *indent = record->several ? "  " : "";
  const result *scores = NULL;
  json_t *summaries = json_array();
  json_object_set_new(run, "outputs", summaries);
  OP_TRY(classes_report(record, outputs, count, indent, run, &scores));
  for (int i = 0; i < count; i++) {
    json_array_append_new(summaries, summarise(&outputs[i], &outputs[i] == scores ? NULL : indent));
  }
  return PIPIT_OK;
}

pipit_status results_add(results *record, const finished_run *finished) {
  const text_list *files = &record->task->files;
  const char *file = files->count ? files->items[finished->file] : NULL;
  const char *name = record->names.count ? record->names.items[finished->file] : NULL;
  json_t *run = json_pack("{so}", "file", json_text(file));
  pipit_status status = result_files_write(record, finished, run);
  if (status == PIPIT_OK && record->several)
    say("%s%s%s", file, name ? " -> " : "", name ? name : "");
  if (status == PIPIT_OK)
    status = results_describe(record, finished->outputs, finished->output_count, run);
  if (record->task->given->json && status == PIPIT_OK) json_array_append(record->runs, run);
  json_decref(run);
  return status;
}

void results_add_failure(results *record, size_t file) {
  complain("%s", pipit_last_error());
  if (!record->task->given->json) return;
  json_array_append_new(record->runs,
                        json_pack("{so so}", "file", json_text(record->task->files.items[file]),
                                  "error", json_text(pipit_last_error())));
}
