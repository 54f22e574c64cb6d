// pipit info: what a model holds, and with --plan, how it would run.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"

// In JSON a dynamic size is its name, or null.
static json_t *describe_port(const char *kind, const pipit_port *port) {
  char *declared = port_text(port);
  say("%-11s %s: %s", kind, port->name, declared);
  free(declared);
  json_t *shape = port->rank < 0 ? json_null() : json_array();
  for (int axis = 0; axis < port->rank; axis++) {
    int64_t size = port->shape[axis];
    json_array_append_new(shape, size < 0 ? json_text(port->size_names[axis]) : json_integer(size));
  }
  return json_pack("{so ss? so}", "name", json_text(port->name), "type",
                   port->type ? pipit_type_name(port->type) : NULL, "shape", shape);
}

static void count_node(void *counts, const char *op) {
  json_t *name = json_text(op);
  const char *key = json_string_value(name);
  json_int_t count = json_integer_value(json_object_get(counts, key));
  json_object_set_new(counts, key, json_integer(count + 1));
  json_decref(name);
}

// Zero bytes are spelled as say() and json_text() spell the other bytes that they cannot show.
static char *spell_value(const pipit_metadata *entry) {
  char *text = must_have(malloc(4 * entry->value_size + 1)), *end = text;
  for (const char *piece = entry->value;; end = stpcpy(end, "\\x00")) {
    end = stpcpy(end, piece);
    piece += strlen(piece) + 1;
    if (piece > entry->value + entry->value_size) return text;
  }
}

static json_t *describe_metadata(const pipit_model *model) {
  json_t *all = json_object();
  const pipit_metadata *entry;
  for (int i = 0; (entry = pipit_model_metadata(model, i)); i++) {
    char *value = spell_value(entry);
    say("%-11s %s: %s", i ? "" : "metadata", entry->key, value);
    json_t *key = json_text(entry->key);
    json_object_set_new(all, json_string_value(key), json_text(value));
    json_decref(key);
    free(value);
  }
  return all;
}

static void describe_model(const pipit_model *model, json_t *report) {
  json_t *inputs = json_array(), *outputs = json_array(), *operators = json_object(), *count;
  for (int i = 0; i < pipit_model_input_count(model); i++) {
    json_array_append_new(inputs, describe_port("input", pipit_model_input(model, i)));
  }
  for (int i = 0; i < pipit_model_output_count(model); i++) {
    json_array_append_new(outputs, describe_port("output", pipit_model_output(model, i)));
  }
  int64_t elements;
  size_t size;
  inspect_model_weights(model, &elements, &size);
  say("weights     %" PRId64 " values, %s", elements, bytes_text(size).text);
  inspect_model_nodes(model, count_node, operators);
  const char *op, *heading = "operators";
  json_object_foreach(operators, op, count) {
    say("%-11s %lld %s", heading, json_integer_value(count), op);
    heading = "";
  }
  json_object_update_new(report, json_pack("{so so so sI sI}", "inputs", inputs, "outputs", outputs,
                                           "operators", operators, "weights", (json_int_t)elements,
                                           "weight_bytes", (json_int_t)size));
  json_object_set_new(report, "metadata", describe_metadata(model));
}

static void describe_plan(const inspect_plan *plan, json_t *report) {
  json_t *steps = json_array();
  say("%s", "");
  say("%5s  %-28s %-18s %-26s %s", "step", "kernel", "operator", "result", "node");
  for (int i = 0; i < plan->kernels; i++) {
    const inspect_step *step = &plan->steps[i];
    const char *type = pipit_type_name(step->result.type);
    say("%5d  %-28s %-18s %-7s %-18s %s", i, step->kernel, step->op, type,
        op_shape_text(&step->result).text, step->node ? step->node : "");
    json_array_append_new(steps, json_pack("{so so so so ss so}", "kernel", json_text(step->kernel),
                                           "op", json_text(step->op), "node", json_text(step->node),
                                           "tensor", json_text(step->tensor), "type", type, "shape",
                                           json_shape(&step->result)));
  }
  if (plan->partial) say("       what follows depends on computed data, and is planned in a run");
  say("%s", "");
  report_plan_counts(plan, report);
  json_object_update_new(report, json_pack("{sb so}", "partial", plan->partial, "steps", steps));
}

static pipit_status describe_job(job *task, json_t *report) {
  describe_model(task->model, report);
  OP_TRY(inputs_assign(task, NULL));
  if (!task->given->plan) return PIPIT_OK;
  if (task->given->runner.device == PIPIT_DEVICE_CUDA && !inspect_built_with_cuda()) {
    notice("warning: pipit was built for the CPU only, so this plan has none of a GPU's kernels");
  }
  OP_TRY(inputs_load(task, true));
  OP_TRY(pipit_pool_set_limit(PIPIT_HOST, 0, task->given->memory_limit));
  pipit_tensor *inputs = must_have(calloc(task->input_count + 1, sizeof *inputs));
  for (int i = 0; i < task->input_count; i++) inputs[i] = task->inputs[i].tensor;
  inspect_plan plan;
  pipit_status status = inspect_model_plan(task->model, &task->given->runner, inputs, &plan);
  free(inputs);
  OP_TRY(status);
  describe_plan(&plan, report);
  inspect_plan_free(&plan);
  return PIPIT_OK;
}

pipit_status command_info(const options *given, json_t *report) {
  return job_do(given, report, describe_job);
}
