// pipit run: one run, or one for each of many files, in batches where the model allows.
#include <stdlib.h>
#include <string.h>

#include "engine/timing.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/loader.h"
#include "tools/cli/pictures.h"
#include "tools/cli/result_files.h"
#include "tools/cli/size_advice.h"
#include "tools/cli/tensors.h"

#define DEFAULT_BATCH 32
#define MOST_BATCH_BYTES ((size_t)64 << 20)

// Files that run together. A GPU has two of these, so that one is copied while the other runs.
typedef struct batch {
  pipit_runner *runner;
  pipit_tensor *tensors, stacked;
  image *pictures;  // for the tensors that have no data, since the GPU prepares them
  picture_stack on_gpu;
  size_t *indices;  // among the job's files
  size_t count;
  int64_t rows;  // of what was passed, or 0 if one file was passed as it is
  bool started;
} batch;

typedef struct session {
  job *task;
  results record;
  result *outputs, *rows;  // the model's outputs and then --tensor's; one file's part of each
  int output_count;
  double run_ms;

  // For the input that takes the job's files.
  const pipit_port *port;
  size_t batch_limit;
  batch *filling, *running;  // the same on the CPU
  size_t failures;
} session;

static pipit_status start_run(session *work, pipit_runner *runner) {
  double start = clock_ms();
  OP_TRY(pipit_runner_run(runner));
  work->run_ms += clock_ms() - start;
  return PIPIT_OK;
}

static pipit_status finish_run(session *work, pipit_runner *runner) {
  double start = clock_ms();
  for (result *output = work->outputs; output < work->outputs + work->output_count; output++) {
    OP_TRY(pipit_runner_get_output(runner, output->name, &output->tensor));
  }
  work->run_ms += clock_ms() - start;
  return PIPIT_OK;
}

// Files may share a run only if the first axis really is a batch, and not such as time: the model
// must say so by its name or by taking pictures, and give every output that same axis.
static bool has_free_batch(const job *task, const pipit_port *port) {
  const char *name = port->rank > 0 && port->shape[0] < 0 ? port->size_names[0] : NULL;
  if (!name || task->input_count > 1 || task->given->tensors.count) return false;
  image_layout layout;
  bool pictures = port->rank == 4 && image_layout_find(port->type, 4, port->shape, &layout);
  if (!pictures && !strcasestr(name, "batch") && strcmp(name, "N")) return false;
  for (int i = 0; i < pipit_model_output_count(task->model); i++) {
    const pipit_port *output = pipit_model_output(task->model, i);
    if (output->rank < 1 || !output->size_names[0] || strcmp(output->size_names[0], name)) {
      return false;
    }
  }
  return true;
}

static bool is_one_row(const pipit_tensor *tensor) { return tensor->rank && tensor->shape[0] == 1; }

static pipit_status stack_files(session *work, batch *files, size_t first, size_t count,
                                const pipit_tensor **input) {
  const pipit_tensor *parts = *input = files->tensors + first;
  tensor_free(&files->stacked);
  for (size_t i = first; i < first + count; i++) {
    if (!files->pictures[i].pixels) continue;
    *input = &files->on_gpu.tensor;
    return picture_stack_fill(&files->on_gpu, work->task, work->port, files->runner, parts,
                              files->pictures + first, (int64_t)count, OP_MAX(files->rows, 1));
  }
  if (!files->rows) return PIPIT_OK;
  *input = &files->stacked;
  return tensor_stack(parts, (int64_t)count, files->rows, &files->stacked);
}

static pipit_status start_files(session *work, batch *files, size_t first, size_t count) {
  const pipit_tensor *parts = files->tensors + first;
  int64_t fixed = work->port->rank > 0 && is_one_row(parts) ? work->port->shape[0] : 0;
  files->rows = fixed > 1 ? fixed : count > 1 ? (int64_t)count : 0;
  const pipit_tensor *input;
  OP_TRY(stack_files(work, files, first, count, &input));
  OP_TRY(pipit_runner_set_input(files->runner, work->port->name, input));
  return size_advice_add(work->task, work->port, input, start_run(work, files->runner));
}

static pipit_status await_files(session *work, batch *files, size_t count) {
  OP_TRY(finish_run(work, files->runner));
  for (int i = 0; i < work->output_count && files->rows; i++) {
    const pipit_tensor *output = &work->outputs[i].tensor;
    if (output->rank && output->shape[0] == files->rows) continue;
    OP_REQUIRE(count == 1, "output '%s' has no batch axis", work->outputs[i].name);
    files->rows = 0;
  }
  return PIPIT_OK;
}

// With several files, the failure of one is reported, and the others go on.
static pipit_status note_failure(session *work, size_t file, pipit_status status) {
  if (!work->record.several || status == PIPIT_DEVICE_ERROR) return status;
  results_add_failure(&work->record, file);
  work->failures++;
  return result_files_withdraw(&work->record, file);
}

static pipit_status record_files(session *work, const batch *files, size_t first, size_t count) {
  for (size_t file = 0; file < count; file++) {
    for (int i = 0; i < work->output_count; i++) {
      work->rows[i] = work->outputs[i];
      if (files->rows) work->rows[i].tensor = tensor_row(&work->outputs[i].tensor, (int64_t)file);
    }
    finished_run run = {files->indices[first + file], &files->tensors[first + file], work->rows,
                        work->output_count};
    OP_TRY(results_add(&work->record, &run));
  }
  return PIPIT_OK;
}

static pipit_status run_one_by_one(session *work, batch *files) {
  for (size_t i = 0; i < files->count; i++) {
    pipit_status status = start_files(work, files, i, 1);
    if (status == PIPIT_OK) status = await_files(work, files, 1);
    if (status != PIPIT_OK) op_message_prefix("%s", work->task->files.items[files->indices[i]]);
    OP_TRY(status == PIPIT_OK ? record_files(work, files, i, 1)
                              : note_failure(work, files->indices[i], status));
  }
  return PIPIT_OK;
}

static void empty_batch(batch *files) {
  while (files->count) {
    tensor_free(&files->tensors[--files->count]);
    free(files->pictures[files->count].pixels);
  }
  files->started = false;
}

// Runs the files if they have not been started, and records their results.
static pipit_status finish_batch(session *work, batch *files) {
  if (files->count == 0) return PIPIT_OK;
  pipit_status status = files->started ? PIPIT_OK : start_files(work, files, 0, files->count);
  if (status == PIPIT_OK) status = await_files(work, files, files->count);
  if (status == PIPIT_OK) {
    status = record_files(work, files, 0, files->count);
  } else if (files->count == 1) {
    op_message_prefix("%s", work->task->files.items[files->indices[0]]);
    status = note_failure(work, files->indices[0], status);
  } else {
    // The batch was too large for the card, or the model's declaration was wrong.
    notice("running the files one by one, since a batch failed: %s", pipit_last_error());
    work->batch_limit = 1;
    status = run_one_by_one(work, files);
  }
  empty_batch(files);
  return status;
}

// Starts the batch that has been filled, and meanwhile finishes the one before it.
static pipit_status next_batch(session *work) {
  batch *filled = work->filling, *older = work->running;
  if (filled->count == 0) return PIPIT_OK;
  if (filled != older) filled->started = start_files(work, filled, 0, filled->count) == PIPIT_OK;
  work->filling = older;
  work->running = filled;
  return finish_batch(work, older);
}

static bool joins_batch(const session *work, const pipit_tensor *tensor) {
  const batch *files = work->filling;
  return files->count < work->batch_limit && is_one_row(tensor) &&
         tensor->type == files->tensors[0].type && op_same_shape(tensor, &files->tensors[0]) &&
         (files->count + 1) * op_tensor_bytes(tensor) <= MOST_BATCH_BYTES;
}

static pipit_status run_all_files(session *work, loader *files) {
  const text_list *paths = &work->task->files;
  for (size_t i = 0; i < paths->count; i++) {
    pipit_tensor tensor;
    image picture;
    pipit_status status = loader_next(files, &tensor, &picture);
    if (status != PIPIT_OK) {
      OP_TRY(note_failure(work, i, status));
      continue;
    }
    if (!joins_batch(work, &tensor)) status = next_batch(work);
    work->filling->tensors[work->filling->count] = tensor;
    work->filling->pictures[work->filling->count] = picture;
    work->filling->indices[work->filling->count++] = i;
    OP_TRY(status);
    if (work->record.several) print_progress(i, paths->count);
  }
  OP_TRY(next_batch(work));
  return finish_batch(work, work->running);
}

// Binds all but the input that takes the files.
static pipit_status prepare_runner(const job *task, pipit_runner *runner) {
  OP_TRY(job_bind(task, runner));
  for (size_t i = 0; i < task->given->tensors.count; i++) {
    OP_TRY(inspect_runner_keep(runner, task->given->tensors.items[i]));
  }
  return PIPIT_OK;
}

static pipit_status run_batches(session *work, batch batches[2]) {
  job *task = work->task;
  work->filling = work->running = &batches[0];
  batches[0].runner = task->runner;
  // A second runner needs a second arena, which a limit on memory may not leave room for.
  if (pipit_runner_device_index(task->runner) >= 0 && task->files.count > work->batch_limit &&
      !task->given->memory_limit && !task->given->serial) {
    OP_TRY(pipit_runner_create(task->model, &task->given->runner, &batches[1].runner));
    OP_TRY(prepare_runner(task, batches[1].runner));
    work->running = &batches[1];
  }
  loader *files;
  bool prepares_on_gpu = pipit_runner_device_index(task->runner) >= 0 && task->files.count > 1 &&
                         !task->given->memory_limit;
  OP_TRY(loader_start(task, work->port, work->batch_limit, prepares_on_gpu, &files));
  pipit_status status = run_all_files(work, files);
  print_progress(0, 0);
  loader_stop(files);
  return status;
}

static pipit_status run_repeatedly(session *work, job_input *repeated) {
  const job *task = work->task;
  const pipit_port *port = work->port = &repeated->port;
  size_t limit = task->given->batch ? task->given->batch : DEFAULT_BATCH;
  if (port->rank > 0 && port->shape[0] > 1 && task->input_count == 1) {
    limit = task->given->batch ? OP_MIN(limit, (size_t)port->shape[0]) : (size_t)port->shape[0];
  } else if (!has_free_batch(task, port)) {
    limit = 1;
  }
  if (task->given->batch > 1 && limit == 1) {
    notice("--batch has no effect, since this model takes one file in a run");
  }
  work->batch_limit = limit = OP_MIN(limit, task->files.count);
  batch batches[2] = {0};
  for (batch *files = batches; files < batches + 2; files++) {
    files->tensors = must_have(calloc(limit, sizeof *files->tensors));
    files->pictures = must_have(calloc(limit, sizeof *files->pictures));
    files->indices = must_have(calloc(limit, sizeof *files->indices));
  }
  pipit_status status = run_batches(work, batches);
  pipit_runner_destroy(batches[1].runner);
  for (batch *files = batches; files < batches + 2; files++) {
    empty_batch(files);
    tensor_free(&files->stacked);
    free(files->tensors);
    picture_stack_free(&files->on_gpu);
    free(files->pictures);
    free(files->indices);
  }
  work->filling = work->running = NULL;
  return status;
}

static pipit_status load_inputs(job *task, const job_input *repeated) {
  for (job_input *input = task->inputs; input < task->inputs + task->input_count; input++) {
    if (input->source || input == repeated) continue;
    OP_REQUIRE(task->builtin, "input '%s' has no value; give a file, or --input '%s=FILE'",
               input->port.name, input->port.name);
    notice("no file given: using the embedded sample, an ankle boot");
    OP_TRY(input_read(task, &input->port, NULL, &input->tensor, NULL));
  }
  return inputs_load(task, false);
}

static pipit_status run_session(session *work, json_t *report) {
  job *task = work->task;
  const options *given = task->given;
  job_input *repeated;
  OP_TRY(inputs_assign(task, &repeated));
  size_t files = task->files.count;
  // A folder that happens to hold one file is laid out like any other.
  const text_list *operands = &given->operands;
  work->record.several = repeated && (files > 1 || operands->count != 2 ||
                                      strcmp(operands->items[1], task->files.items[0]));
  OP_TRY(result_files_plan(&work->record, work->output_count));
  OP_TRY(load_inputs(task, repeated));
  OP_TRY(job_start(task, PIPIT_HOST, report));
  OP_TRY(prepare_runner(task, task->runner));
  if (given->output_dir) OP_TRY(folder_create(given->output_dir));

  json_object_set(report, "runs", work->record.runs);
  if (repeated) {
    OP_TRY(run_repeatedly(work, repeated));
  } else {
    if (given->batch) notice("--batch has no effect, since there is only one run");
    OP_TRY(start_run(work, task->runner));
    OP_TRY(finish_run(work, task->runner));
    OP_TRY(results_add(&work->record, &(finished_run){0, NULL, work->outputs, work->output_count}));
  }
  results_report_time(task, work->run_ms, report);
  OP_REQUIRE(!work->failures, "%zu of %zu files failed", work->failures, files);
  return PIPIT_OK;
}

static pipit_status run_job(job *task, json_t *report) {
  session work = {.task = task, .record = {.task = task, .runs = json_array()}};
  work.outputs = results_wanted(task, &work.output_count);
  work.rows = must_have(calloc(work.output_count + 1, sizeof(result)));
  pipit_status status = run_session(&work, report);
  free(work.outputs);
  free(work.rows);
  json_decref(work.record.runs);
  text_list_free(&work.record.names);
  return status;
}

pipit_status command_run(const options *given, json_t *report) {
  if (given->lines || given->texts.count) return command_run_texts(given, report);
  return job_do(given, report, run_job);
}
