#include "tools/cli/result_files.h"

#include <stdlib.h>
#include <string.h>

#include "tools/audio/encode.h"
#include "tools/cli/output_folder.h"
#include "tools/cli/run_names.h"
#include "tools/cli/sources.h"
#include "tools/cli/waveforms.h"
#include "tools/image/draw.h"

// The caller frees the results of these two.
static char *folder_of_run(const results *record, size_t file) {
  const char *folder = record->task->given->output_dir;
  return record->several ? path_join(folder, record->names.items[file]) : format_text("%s", folder);
}

static char *file_of_run(const results *record, const char *path, size_t file) {
  if (!path) return NULL;
  if (!record->several) return format_text("%s", path);
  int stem = length_without_extension(path);
  return format_text("%.*s-%s%s", stem, path, record->names.items[file], path + stem);
}

static pipit_status choose_format(const char *path, image_format *format) {
  OP_TRY_IN(image_format_of(path + length_without_extension(path), format), "--output-image %s",
            path);
  return PIPIT_OK;
}

static pipit_status check_run(const results *record, size_t file, int output_count) {
  const job *task = record->task;
  char *folder = task->given->output_dir ? folder_of_run(record, file) : NULL;
  char *picture = file_of_run(record, task->given->output_image, file);
  char *sound = file_of_run(record, task->given->output_audio, file);
  pipit_status status = sources_protect(task->sources, "--output-image", picture);
  if (status == PIPIT_OK) status = sources_protect(task->sources, "--output-audio", sound);
  if (status == PIPIT_OK && folder)
    status = output_folder_check(folder, output_count, task->sources);
  free(folder);
  free(picture);
  free(sound);
  return status;
}

pipit_status result_files_plan(results *record, int output_count) {
  const job *task = record->task;
  const char *folder = task->given->output_dir, *picture = task->given->output_image;
  const char *sound = task->given->output_audio;
  if (!folder && !picture && !sound) return PIPIT_OK;
  if (record->several) run_names_make(&task->files, &record->names);
  for (size_t i = 0; i < OP_MAX(record->names.count, 1); i++) {
    OP_TRY(check_run(record, i, output_count));
  }
  if (picture) OP_TRY(choose_format(picture, &record->picture_format));
  if (sound) {
    OP_TRY_IN(audio_format_of(sound + length_without_extension(sound), &record->audio_format),
              "--output-audio %s", sound);
  }
  if (folder && record->several && is_file_in(folder, "output_0.npy")) {
    notice("warning: output_0.npy in %s is not from this run, whose results are in subfolders",
           folder);
  }
  return PIPIT_OK;
}

static pipit_status write_arrays(const char *folder, const finished_run *run) {
  OP_TRY(folder_create(folder));
  for (int i = 0; i < run->output_count; i++) {
    OP_TRY(output_folder_write(folder, i, &run->outputs[i].tensor));
  }
  return output_folder_remove_stale(folder, run->output_count);
}

// That of the first input with colour channels, else of any that is shaped like a picture.
static image_layout layout_of_input(const job *task, const finished_run *run) {
  image_layout best = {0}, layout;
  for (int i = 0; i < task->input_count && !best.channel_axis; i++) {
    const pipit_tensor *tensor = task->inputs[i].tensor.data ? &task->inputs[i].tensor : run->input;
    if (!tensor || !image_layout_find(tensor->type, tensor->rank, tensor->shape, &layout)) continue;
    if (layout.channel_axis || !best.width) best = layout;
  }
  return best;
}

pipit_status result_files_write_picture(const results *record, size_t file, const image *picture,
                                        json_t *report) {
  char *path = file_of_run(record, record->task->given->output_image, file);
  bytes encoded = {0};
  pipit_status status = image_encode(picture, record->picture_format, &encoded.data, &encoded.size);
  if (status == PIPIT_OK) status = file_write(path, &encoded, 1);
  if (status == PIPIT_OK) json_object_set_new(report, "output_image", json_text(path));
  free(encoded.data);
  free(path);
  return status;
}

static pipit_status draw_output(const results *record, const finished_run *run, json_t *report) {
  const result *output = run->outputs, *end = output + run->output_count;
  while (output < end && !image_fits_tensor(&output->tensor)) output++;
  OP_REQUIRE(output < end,
             "no output has a picture's shape, such as 1x3xHxW or HxW; use --output-dir");
  image_layout input = layout_of_input(record->task, run);
  image picture = {0};
  const char *how = "";
  pipit_status status =
      image_from_tensor(&output->tensor, &input, record->task->recipe.bgr, &picture, &how);
  if (status == PIPIT_OK) status = result_files_write_picture(record, run->file, &picture, report);
  if (status == PIPIT_OK) {
    notice("drew '%s' at %dx%d, with %s", output->name, picture.width, picture.height, how);
  }
  free(picture.pixels);
  return status;
}

pipit_status result_files_write(const results *record, const finished_run *run, json_t *report) {
  const options *given = record->task->given;
  pipit_status status = PIPIT_OK;
  if (given->output_dir) {
    char *path = folder_of_run(record, run->file);
    status = write_arrays(path, run);
    if (status == PIPIT_OK) json_object_set_new(report, "output_dir", json_text(path));
    free(path);
  }
  if (given->output_image && status == PIPIT_OK) status = draw_output(record, run, report);
  if (given->output_audio && status == PIPIT_OK) {
    char *path = file_of_run(record, given->output_audio, run->file);
    status = waveform_write(path, record, run);
    if (status == PIPIT_OK) json_object_set_new(report, "output_audio", json_text(path));
    free(path);
  }
  return status;
}

pipit_status result_files_withdraw(const results *record, size_t file) {
  if (!record->task->given->output_dir) return PIPIT_OK;
  char *folder = folder_of_run(record, file);
  pipit_status status = output_folder_remove_stale(folder, 0);
  free(folder);
  return status;
}
