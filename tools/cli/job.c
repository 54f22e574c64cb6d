#include "tools/cli/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/timing.h"
#include "models/decoder.h"
#include "models/decoding.h"
#include "models/folder.h"
#include "tools/cli/builtin.h"
#include "tools/cli/hub.h"
#include "tools/cli/hub_name.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/labels.h"
#include "tools/cli/size_advice.h"
#include "tools/cli/sources.h"
#include "tools/cli/tensors.h"

static pipit_status load_file(const char *path, pipit_model **model) {
  const char *extension = strrchr(path, '.');
  OP_REQUIRE(!extension || strcmp(extension, ".safetensors") || access(path, F_OK) != 0,
             "%s holds only weights; name the folder that has them and " MODELS_CONFIG, path);
  return pipit_model_load(path, model);
}

static pipit_status load_decoder(job *task, const char *name) {
  const options *given = task->given;
  decoder loaded;
  OP_TRY(decoder_load(name, &(decoder_options){given->context, given->weights}, &loaded));
  task->model = loaded.model;
  OP_REQUIRE(given->position < loaded.context,
             "--position is %d, and the context holds %lld tokens", given->position,
             (long long)loaded.context);
  return PIPIT_OK;
}

static pipit_status load_model(job *task, const char *name) {
  task->builtin = !strcmp(name, "builtin");
  bool as_decoder =
      task->given->context || task->given->weights || options_has(task->given, "--position");
  OP_REQUIRE(!as_decoder || !task->builtin, "the builtin model does not generate text");
  if (as_decoder) return load_decoder(task, name);
  if (task->builtin)
    return pipit_model_load_memory(builtin_model, builtin_model_size, &task->model);
  if (!is_folder(name)) return load_file(name, &task->model);

  char *onnx;
  OP_TRY(models_find_onnx(name, &onnx));
  if (onnx) notice("model: %s", onnx);
  task->from_safetensors = !onnx;
  free(onnx);
  OP_TRY(models_load_folder(name, &task->model));
  return hub_read_recipe(name, &task->recipe, &task->recipe_remarks);
}

static pipit_status load_labels(job *task, const char *model_name) {
  const char *path = task->given->labels;
  if (path) {
    bytes file;
    pipit_status status = file_read(path, &file);
    if (status == PIPIT_OK && (status = labels_parse(file, &task->labels)) != PIPIT_OK) {
      op_message_prefix("%s", path);
    }
    free(file.data);
    return status;
  }
  if (task->builtin) {
    return labels_parse((bytes){(uint8_t *)builtin_labels, builtin_labels_size}, &task->labels);
  }
  return is_folder(model_name) ? hub_read_labels(model_name, &task->labels) : PIPIT_OK;
}

// `run` checks its own files later, since their names depend on its inputs.
static pipit_status protect_sources(job *task) {
  const options *given = task->given;
  bool has_results = given->output_dir || given->output_image || given->output_audio;
  if (!has_results && !given->trace && !given->html) return PIPIT_OK;
  task->sources = sources_find(given, task->model_path);
  OP_TRY(sources_protect(task->sources, "--trace", given->trace));
  return sources_protect(task->sources, "--html", given->html);
}

json_t *job_usual_sizes(const job *task) {
  enum { USUAL_SIDE = 224 };
  if (!task->from_safetensors) return json_object();
  const image_recipe *recipe = &task->recipe;
  int side = recipe->resize.shorter ? recipe->resize.shorter : USUAL_SIDE;
  int width = recipe->crop.width ? recipe->crop.width : recipe->resize.width;
  int height = recipe->crop.height ? recipe->crop.height : recipe->resize.height;
  return json_pack("{si si}", "width", width ? width : side, "height", height ? height : side);
}

static pipit_status open_job(job *task) {
  OP_TRY(hub_resolve(task->given->operands.items[0], HUB_MODEL, &task->model_path));
  const char *name = task->model_path;
  double start = clock_ms();
  OP_TRY(load_model(task, name));
  task->load_ms = clock_ms() - start;
  OP_TRY(protect_sources(task));
  int count = pipit_model_input_count(task->model);
  task->inputs = must_have(calloc(count + 1, sizeof *task->inputs));
  task->input_count = count;
  for (int i = 0; i < count; i++) task->inputs[i].port = *pipit_model_input(task->model, i);
  return load_labels(task, name);
}

pipit_status job_do(const options *given, json_t *report, pipit_status (*work)(job *, json_t *)) {
  job task = {.given = given, .recipe = given->recipe};
  pipit_status status = open_job(&task);
  if (status == PIPIT_OK) status = size_advice_add_for_inputs(&task, work(&task, report));
  if (status == PIPIT_OK && !task.prepared_image) idle_without_images(given);
  if (status == PIPIT_OK && !task.recording_rate) idle_without_recordings(given);
  pipit_runner_destroy(task.runner);
  pipit_model_destroy(task.model);
  for (int i = 0; i < task.input_count; i++) tensor_free(&task.inputs[i].tensor);
  free(task.inputs);
  free(task.model_path);
  json_decref(task.sources);
  text_list_free(&task.recipe_remarks);
  text_list_free(&task.labels);
  text_list_free(&task.files);
  return status;
}

pipit_status runner_open(const pipit_model *model, const pipit_runner_options *settings,
                         size_t memory_limit, pipit_runner **runner) {
  *runner = NULL;
  OP_TRY(pipit_runner_create(model, settings, runner));
  if (!memory_limit) return PIPIT_OK;
  int card = pipit_runner_device_index(*runner);
  pipit_memory pool = card < 0 ? PIPIT_HOST : PIPIT_DEVICE;
  // That runner showed which pool is meant. The reserve that it took must not escape the limit.
  pipit_runner_destroy(*runner);
  *runner = NULL;
  OP_TRY(pipit_pool_trim(pool, OP_MAX(card, 0)));
  OP_TRY(pipit_pool_set_limit(pool, OP_MAX(card, 0), memory_limit));
  OP_TRY(pipit_pool_set_limit(PIPIT_HOST, 0, memory_limit));  // planning counts against this one
  return pipit_runner_create(model, settings, runner);
}

static void print_notice(void *context, const char *message) {
  (void)context;
  notice("%s", message);
}

pipit_status job_start(job *task, pipit_memory output_memory, json_t *report) {
  pipit_runner_options settings = task->given->runner;
  settings.output_memory = output_memory;
  settings.log = print_notice;
  OP_TRY(runner_open(task->model, &settings, task->given->memory_limit, &task->runner));
  if (pipit_runner_device_index(task->runner) < 0) idle_on_the_cpu(task->given);
  if (task->given->serial) OP_TRY(inspect_runner_serialise(task->runner));
  // With a count of 0, a decoder's cursor stays where it is from run to run.
  int32_t cursor[] = {task->given->position, 0, 0};
  pipit_tensor place = {cursor, PIPIT_INT32, .rank = 1, .shape = {OP_COUNT(cursor)}};
  if (*cursor) OP_TRY(pipit_runner_set_state(task->runner, DECODING_CURSOR, &place));
  json_object_set_new(report, "device", json_text(pipit_runner_device_name(task->runner)));
  json_object_set_new(report, "precision", json_string(precision_names[settings.precision]));
  return PIPIT_OK;
}

pipit_status job_bind(const job *task, pipit_runner *runner) {
  for (const job_input *input = task->inputs; input < task->inputs + task->input_count; input++) {
    if (input->tensor.data)
      OP_TRY(pipit_runner_set_input(runner, input->port.name, &input->tensor));
  }
  return PIPIT_OK;
}

void report_plan_counts(const inspect_plan *plan, json_t *report) {
  say("kernels     %d (%d from a vendor library, %d left to the CPU)", plan->kernels,
      plan->vendor_kernels, plan->cpu_nodes);
  say("memory      %s arena, %s weights", bytes_text(plan->arena_bytes).text,
      bytes_text(plan->weight_bytes).text);
  json_object_update_new(
      report, json_pack("{si si si sI sI sI}", "kernels", plan->kernels, "vendor_kernels",
                        plan->vendor_kernels, "cpu_nodes", plan->cpu_nodes, "arena_bytes",
                        (json_int_t)plan->arena_bytes, "live_bytes", (json_int_t)plan->live_bytes,
                        "planned_weight_bytes", (json_int_t)plan->weight_bytes));
}
