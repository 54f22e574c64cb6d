// pipit run on texts. A classifier's go in batches. Any other model's outputs may have a text's
// own length, so its texts run one by one.
#include <stdlib.h>

#include "engine/timing.h"
#include "models/files.h"
#include "tools/cli/commands.h"
#include "tools/cli/hub.h"
#include "tools/cli/inputs.h"
#include "tools/cli/output_folder.h"
#include "tools/cli/results.h"
#include "tools/cli/tensors.h"
#include "tools/cli/texts.h"

typedef struct text_runs {
  job *task;
  text_reader reader;
  results record;
  double run_ms;

  pipit_classifier *classifier;
  pipit_tensor logits;  // of all texts so far, for --output-dir; from malloc()

  // Without a classifier.
  pipit_tokenizer *tokenizer;
  pipit_tokenizer_options cutting;
  size_t cut;
  pipit_tensor *inputs;
  result *outputs;
  int output_count;
} text_runs;

typedef struct text_pair {
  pipit_text first, second;  // `second.data` is NULL for a text alone
} text_pair;

// With --text, a line is the second of its pair.
static text_pair pair_at(const text_reader *chunk, size_t i) {
  const text_list *texts = &chunk->given->texts, *pairs = &chunk->given->pairs;
  if (chunk->file && texts->count) {
    return (text_pair){pipit_text_of(texts->items[0]), chunk->texts[i]};
  }
  const char *second = pairs->count ? pairs->items[pairs->count > 1 ? chunk->first + i : 0] : NULL;
  return (text_pair){chunk->texts[i], pipit_text_of(second)};
}

// `folder` may be NULL.
static pipit_status report_run(text_runs *work, size_t i, const result *outputs, int count,
                               const char *folder) {
  text_pair pair = pair_at(&work->reader, i);
  json_t *run = json_pack("{sn ss%}", "file", "text", pair.first.data, pair.first.length);
  if (pair.second.data) {
    json_object_set_new(run, "text_pair", json_stringn(pair.second.data, pair.second.length));
  }
  if (folder) json_object_set_new(run, "output_dir", json_text(folder));
  if (work->record.several && !work->task->given->json) {
    char *title = text_for_terminal(work->reader.texts[i].data, work->reader.texts[i].length);
    say("%zu: %s", work->reader.first + i, title);
    free(title);
  }
  pipit_status status = results_describe(&work->record, outputs, count, run);
  if (status == PIPIT_OK && work->task->given->json) print_json_row(json_incref(run));
  json_decref(run);
  return status;
}

static pipit_status write_outputs(const job *task, const char *folder, const result *outputs,
                                  int count) {
  OP_TRY(output_folder_check(folder, count, task->sources));
  OP_TRY(folder_create(folder));
  for (int i = 0; i < count; i++) OP_TRY(output_folder_write(folder, i, &outputs[i].tensor));
  return output_folder_remove_stale(folder, count);
}

// ---- In batches

static void keep_logits(pipit_tensor *all, const pipit_tensor *rows) {
  size_t kept = all->data ? op_tensor_bytes(all) : 0, added = op_tensor_bytes(rows);
  char *data = must_have(realloc(all->data, kept + added + 1));
  if (added) memcpy(data + kept, rows->data, added);
  *all = op_tensor(rows->type, 2, (int64_t[]){all->shape[0] + rows->shape[0], rows->shape[1]});
  all->data = data;
}

static pipit_status classify_chunk(const text_reader *chunk, void *context) {
  text_runs *work = context;
  pipit_text *firsts = must_have(calloc(2 * chunk->count + 1, sizeof *firsts));
  pipit_text *seconds = firsts + chunk->count;
  for (size_t i = 0; i < chunk->count; i++) {
    text_pair pair = pair_at(chunk, i);
    firsts[i] = pair.first;
    seconds[i] = pair.second;
  }
  pipit_tensor logits;
  double start = clock_ms();
  pipit_status status = pipit_classifier_run(work->classifier, firsts,
                                             seconds->data ? seconds : NULL, chunk->count, &logits);
  work->run_ms += clock_ms() - start;
  free(firsts);
  OP_TRY(status);
  if (work->task->given->output_dir) keep_logits(&work->logits, &logits);
  for (size_t i = 0; i < chunk->count && status == PIPIT_OK; i++) {
    result row = {pipit_model_output(work->task->model, 0)->name, tensor_row(&logits, (int64_t)i)};
    status = report_run(work, i, &row, 1, NULL);
  }
  pipit_tensor_destroy(&logits);
  return status;
}

static pipit_status classify_all(text_runs *work, json_t *report) {
  const job *task = work->task;
  const char *folder = task->given->output_dir;
  if (folder) OP_TRY(output_folder_check(folder, 1, task->sources));
  pipit_runner_options runner;
  pipit_task_options settings = texts_task_options(task, &work->reader, &runner);
  OP_TRY(pipit_classifier_create(task->model_path, &settings, &work->classifier));
  print_rows_start("runs");
  OP_TRY(texts_read(&work->reader, task->given, classify_chunk, work));
  if (work->reader.first == 0) OP_TRY(classify_chunk(&work->reader, work));  // for an empty array
  const pipit_task_info *info = pipit_classifier_info(work->classifier);
  texts_report_cuts(info->truncated, work->reader.first, info->max_length, report);
  if (!folder) return PIPIT_OK;
  json_object_set_new(report, "output_dir", json_text(folder));
  return write_outputs(task, folder, &(result){.tensor = work->logits}, 1);
}

// ---- One by one

static pipit_status bind_text(text_runs *work, text_pair pair) {
  const job *task = work->task;
  const pipit_tokens *tokens;
  OP_TRY(pipit_tokenizer_encode(work->tokenizer, pair.first, pair.second.data ? &pair.second : NULL,
                                &work->cutting, &tokens));
  work->cut += tokens->truncated != 0;
  text_list_free(&work->record.row_names);
  for (size_t i = 0; i < tokens->count; i++) {
    pipit_text token = pipit_tokenizer_token(work->tokenizer, tokens->ids[i]);
    text_list_take(&work->record.row_names, format_text("%s", token.data ? token.data : ""));
  }
  for (int i = 0; i < task->input_count; i++) {
    const pipit_port *port = &task->inputs[i].port;
    if (task->inputs[i].source) continue;
    pipit_tensor_destroy(&work->inputs[i]);
    pipit_status status = pipit_tokenizer_prepare(work->tokenizer, tokens, port, &work->inputs[i]);
    OP_SUPPORT(status != PIPIT_UNSUPPORTED, "%s; give it as --input '%s=FILE'", pipit_last_error(),
               port->name);
    OP_TRY(status);
    OP_TRY(pipit_runner_set_input(task->runner, port->name, &work->inputs[i]));
  }
  return PIPIT_OK;
}

static pipit_status run_text(text_runs *work, size_t i) {
  const job *task = work->task;
  double start = clock_ms();
  OP_TRY(bind_text(work, pair_at(&work->reader, i)));
  OP_TRY(pipit_runner_run(task->runner));
  for (result *output = work->outputs; output < work->outputs + work->output_count; output++) {
    OP_TRY(pipit_runner_get_output(task->runner, output->name, &output->tensor));
  }
  work->run_ms += clock_ms() - start;
  const char *top = task->given->output_dir;
  if (!top) return report_run(work, i, work->outputs, work->output_count, NULL);
  char *folder = work->record.several ? format_text("%s/%zu", top, work->reader.first + i)
                                      : format_text("%s", top);
  pipit_status status = write_outputs(task, folder, work->outputs, work->output_count);
  if (status == PIPIT_OK) status = report_run(work, i, work->outputs, work->output_count, folder);
  free(folder);
  return status;
}

static pipit_status run_chunk(const text_reader *chunk, void *context) {
  text_runs *work = context;
  for (size_t i = 0; i < chunk->count; i++) {
    OP_TRY(run_text(work, i));
    OP_TRY(texts_show_progress(&work->reader, i + 1));
  }
  return PIPIT_OK;
}

// An input of a fixed length may take fewer tokens than the folder says.
static size_t longest_text(const job *task, const pipit_tokenizer *tokenizer) {
  size_t length = pipit_tokenizer_max_length(tokenizer);
  for (const job_input *input = task->inputs; input < task->inputs + task->input_count; input++) {
    int64_t fixed = !input->source && input->port.rank == 2 ? input->port.shape[1] : 0;
    if (fixed > 0 && (!length || (size_t)fixed < length)) length = (size_t)fixed;
  }
  return length;
}

static pipit_status run_each(text_runs *work, json_t *report) {
  job *task = work->task;
  const options *given = task->given;
  if (given->batch) notice("--batch has no effect, since these texts run one by one");
  OP_TRY(inputs_assign(task, NULL));
  OP_REQUIRE(given->inputs.count < (size_t)task->input_count, "no input is left for the text");
  OP_TRY(pipit_tokenizer_load(task->model_path, &work->tokenizer));
  OP_TRY(inputs_load(task, false));
  OP_TRY(job_bind(task, task->runner));
  for (size_t i = 0; i < given->tensors.count; i++) {
    OP_TRY(inspect_runner_keep(task->runner, given->tensors.items[i]));
  }
  work->cutting =
      (pipit_tokenizer_options){sizeof work->cutting, longest_text(task, work->tokenizer)};
  print_rows_start("runs");
  OP_TRY(texts_read(&work->reader, given, run_chunk, work));
  texts_report_cuts(work->cut, work->reader.first, work->cutting.max_length, report);
  return PIPIT_OK;
}

// ---- The command

// Whether a classifier can do all that the command line asks for. A model that is built from
// safetensors declares no shapes, so there the config's class decides.
static bool suits_a_classifier(const job *task, const json_t *config) {
  const options *given = task->given;
  if (given->inputs.count || given->shapes.count || given->tensors.count || given->serial ||
      pipit_model_output_count(task->model) != 1) {
    return false;
  }
  const pipit_port *output = pipit_model_output(task->model, 0);
  const char *class =
      json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
  if (output->rank < 0) return class && strstr(class, "ForSequenceClassification");
  return output->rank == 2 && (output->shape[1] > 0 || !strcmp(output->name, "logits"));
}

static scoring scoring_of(const json_t *config) {
  const char *problem = json_string_value(json_object_get(config, "problem_type"));
  if (problem && !strcmp(problem, "multi_label_classification")) return SCORING_SIGMOID;
  return problem && !strcmp(problem, "regression") ? SCORING_RAW : SCORING_SOFTMAX;
}

static pipit_status run_all(text_runs *work, json_t *report) {
  job *task = work->task;
  const options *given = task->given;
  for (size_t i = 0; i < given->pairs.count; i++) {
    OP_TRY(text_check(pipit_text_of(given->pairs.items[i]), "--text-pair"));
  }
  if (given->texts.count) OP_TRY(text_check(pipit_text_of(given->texts.items[0]), "--text"));
  json_t *config = NULL;
  if (is_folder(task->model_path)) OP_TRY(models_json_read(task->model_path, HUB_CONFIG, &config));
  work->record.logits = scoring_of(config);
  bool batched = work->record.several && suits_a_classifier(task, config);
  json_decref(config);
  OP_TRY(job_start(task, PIPIT_HOST, report));
  OP_TRY(batched ? classify_all(work, report) : run_each(work, report));
  results_report_time(task, work->run_ms, report);
  return PIPIT_OK;
}

static pipit_status run_job(job *task, json_t *report) {
  const options *given = task->given;
  text_runs work = {.task = task,
                    .record = {.task = task, .several = given->lines || given->texts.count > 1},
                    .inputs = must_have(calloc(task->input_count + 1, sizeof(pipit_tensor)))};
  work.outputs = results_wanted(task, &work.output_count);
  pipit_status status = run_all(&work, report);
  for (int i = 0; i < task->input_count; i++) pipit_tensor_destroy(&work.inputs[i]);
  free(work.inputs);
  free(work.outputs);
  free(work.logits.data);
  text_list_free(&work.record.row_names);
  pipit_tokenizer_destroy(work.tokenizer);
  pipit_classifier_destroy(work.classifier);
  return status;
}

pipit_status command_run_texts(const options *given, json_t *report) {
  return texts_job_do(given, HUB_TEXT_MODEL, report, run_job);
}
