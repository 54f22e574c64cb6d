// pipit detect: the objects in photos, with their boxes.
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/commands.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/inputs.h"
#include "tools/cli/loader.h"
#include "tools/cli/pictures.h"
#include "tools/cli/result_files.h"
#include "tools/cli/size_advice.h"
#include "tools/image/detect/detector.h"

typedef struct search {
  job *task;
  pipit_detector *detector;
  results record;
  size_t failures;
} search;

static void print_notice(void *context, const char *message) { notice("%s", message); }

static pipit_status open_detector(search *s, json_t *report) {
  const job *task = s->task;
  const options *given = task->given;
  pipit_runner_options runner = given->runner;
  if (given->memory_limit) {
    pipit_runner *only_to_set_the_limit;
    pipit_status status =
        runner_open(task->model, &runner, given->memory_limit, &only_to_set_the_limit);
    pipit_runner_destroy(only_to_set_the_limit);
    OP_TRY(status);
  }
  runner.log = print_notice;
  pipit_detector_options settings = {sizeof settings,
                                     &runner,
                                     task->model,
                                     .labels = (const char *const *)task->labels.items,
                                     .label_count = given->labels ? (int)task->labels.count : 0,
                                     .head = given->head,
                                     .min_score = given->min_score,
                                     .iou = given->iou,
                                     .max_detections = given->top};
  OP_TRY(detector_create(task->builtin ? NULL : task->model_path, &settings, &given->recipe,
                         &s->detector));
  const pipit_detector *d = s->detector;
  if (pipit_runner_device_index(d->runner) < 0) idle_on_the_cpu(given);
  notice("head: %s, for scores above %g", head_names[d->head.kind],
         d->options.min_score > FLT_MIN ? d->options.min_score : 0);
  json_object_update_new(
      report, json_pack("{so ss ss sO}", "device", json_text(pipit_runner_device_name(d->runner)),
                        "precision", precision_names[runner.precision], "head",
                        head_names[d->head.kind], "runs", s->record.runs));
  return PIPIT_OK;
}

static json_t *describe(const search *s, const pipit_detection *found, size_t count) {
  const char *indent = s->record.several ? "  " : "";
  int label_width = 0;
  for (size_t i = 0; i < count; i++) {
    if (found[i].label) label_width = OP_MAX(label_width, (int)strlen(found[i].label) + 2);
    if (!json_array_size(s->detector->labels)) notice("to name the classes, give --labels FILE");
  }
  if (!count) say("%sno detections", indent);
  json_t *list = json_array();
  for (const pipit_detection *at = found; at < found + count; at++) {
    say("%s%6.2f%%  %4d  %-*s%.0f,%.0f to %.0f,%.0f", indent, 100 * at->score, at->index,
        label_width, at->label ? at->label : "", at->left, at->top, at->right, at->bottom);
    json_array_append_new(list, json_pack("{si so so s[ffff]}", "index", at->index, "label",
                                          json_text(at->label), "score", json_double(at->score),
                                          "box", at->left, at->top, at->right, at->bottom));
  }
  return list;
}

static pipit_status find_objects(search *s, const image *picture, const pipit_detection **found,
                                 size_t *count) {
  const pipit_detector *d = s->detector;
  pipit_frame frame = frame_of_image(picture);
  picture_announce(s->task, d->picture->name, &d->layout, d->recipe,
                   (image_size){picture->width, picture->height});
  pipit_status status = pipit_detector_run(s->detector, &frame, found, count);
  return size_advice_add(s->task, d->picture, &d->input, status);
}

static pipit_status record(search *s, size_t file, const image *picture,
                           const pipit_detection *found, size_t count) {
  const char *path = s->task->files.items[file];
  json_t *run = json_pack("{so}", "file", json_text(path));
  pipit_status status = PIPIT_OK;
  if (s->task->given->output_image) {
    pipit_tensor pixels = pixels_of_image(picture);
    status = pipit_image_draw_detections(&pixels, found, count);
    if (status == PIPIT_OK) status = result_files_write_picture(&s->record, file, picture, run);
  }
  if (status == PIPIT_OK) {
    const char *drawn = json_string_value(json_object_get(run, "output_image"));
    if (s->record.several) say("%s%s%s", path, drawn ? " -> " : "", drawn ? drawn : "");
    json_object_set_new(run, "detections", describe(s, found, count));
    if (s->task->given->json) json_array_append(s->record.runs, run);
  }
  json_decref(run);
  return status;
}

// With several files, the failure of one is reported, and the others go on.
static pipit_status search_file(search *s, loader *files, size_t file) {
  const char *path = s->task->files.items[file];
  const pipit_detection *found = NULL;
  size_t count = 0;
  image picture;
  pipit_status status = loader_next(files, &(pipit_tensor){0}, &picture);
  if (status == PIPIT_OK && (status = find_objects(s, &picture, &found, &count)) != PIPIT_OK) {
    op_message_prefix("%s", path);
  }
  if (status == PIPIT_OK) {
    status = record(s, file, &picture, found, count);
  } else if (s->record.several && status != PIPIT_DEVICE_ERROR) {
    results_add_failure(&s->record, file);
    s->failures++;
    status = PIPIT_OK;
  }
  free(picture.pixels);
  return status;
}

static pipit_status search_files(search *s, json_t *report) {
  job *task = s->task;
  const text_list *operands = &task->given->operands, *paths = &task->files;
  for (size_t i = 1; i < operands->count; i++) {
    OP_TRY(inputs_list_files(operands->items[i], &task->files));
  }
  s->record.several = operands->count > 2 || is_folder(operands->items[1]);
  OP_TRY(result_files_plan(&s->record, 0));
  OP_TRY(open_detector(s, report));
  loader *files;
  OP_TRY(loader_start(task, NULL, 1, true, &files));
  pipit_status status = PIPIT_OK;
  for (size_t i = 0; i < paths->count && status == PIPIT_OK; i++) {
    status = search_file(s, files, i);
    if (s->record.several) print_progress(i, paths->count);
  }
  print_progress(0, 0);
  loader_stop(files);
  OP_TRY(status);
  notice("ran on %s", pipit_runner_device_name(s->detector->runner));
  OP_REQUIRE(!s->failures, "%zu of %zu files failed", s->failures, paths->count);
  return PIPIT_OK;
}

static pipit_status detect_job(job *task, json_t *report) {
  search s = {task, .record = {.task = task, .runs = json_array()}};
  pipit_status status = search_files(&s, report);
  pipit_detector_destroy(s.detector);
  json_decref(s.record.runs);
  text_list_free(&s.record.names);
  return status;
}

pipit_status command_detect(const options *given, json_t *report) {
  return job_do(given, report, detect_job);
}
