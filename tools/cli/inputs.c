#include "tools/cli/inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/audio/signatures.h"
#include "tools/cli/builtin.h"
#include "tools/cli/fill.h"
#include "tools/cli/npy.h"
#include "tools/cli/pictures.h"
#include "tools/cli/sizes.h"
#include "tools/cli/tensors.h"
#include "tools/cli/waveforms.h"

char *port_text(const pipit_port *port) {
  char *text = NULL;
  size_t size;
  FILE *stream = must_have(open_memstream(&text, &size));
  fprintf(stream, "%s [%s", port->type ? pipit_type_name(port->type) : "any type",
          port->rank < 0 ? "any shape" : "");
  for (int axis = 0; axis < port->rank; axis++) {
    if (axis) fputs(", ", stream);
    if (port->shape[axis] >= 0) {
      fprintf(stream, "%" PRId64, port->shape[axis]);
    } else {
      fputs(port->size_names[axis] ? port->size_names[axis] : "?", stream);
    }
  }
  fputc(']', stream);
  fclose(stream);
  return must_have(text);
}

// Puts the input's name and declaration before the message of a failure.
static pipit_status name_port(const pipit_port *port, pipit_status status) {
  if (status == PIPIT_OK) return status;
  char *declared = port_text(port);
  op_message_prefix("input '%s' takes %s", port->name, declared);
  free(declared);
  return status;
}

// Exporters write 0 for a size that they do not know.
static bool shape_fits(const pipit_port *port, const pipit_tensor *tensor) {
  if (port->rank >= 0 && port->rank != tensor->rank) return false;
  for (int axis = 0; axis < port->rank; axis++) {
    if (port->shape[axis] > 0 && port->shape[axis] != tensor->shape[axis]) return false;
  }
  return true;
}

// ---- Which input gets what

// Splits NAME=VALUE after the longest name of an input, since both may hold '='.
static pipit_status find_binding(const job *task, const char *binding, job_input **input,
                                 const char **value) {
  *input = NULL;
  char typed[256] = "";
  memcpy(typed, binding, OP_MIN(strcspn(binding, "="), sizeof typed - 1));
  nearest guess = {.typed = typed};
  for (job_input *next = task->inputs; next < task->inputs + task->input_count; next++) {
    size_t length = strlen(next->port.name);
    nearest_offer(&guess, next->port.name);
    if (strncmp(binding, next->port.name, length) || binding[length] != '=') continue;
    if (*input && strlen((*input)->port.name) > length) continue;
    *input = next;
    *value = binding + length + 1;
  }
  OP_REQUIRE(guess.word, "the model has no inputs");
  OP_REQUIRE(*input, "the model has no input '%s'; the nearest is '%s'", typed, guess.word);
  return PIPIT_OK;
}

static pipit_status apply_shape(job *task, const char *binding) {
  job_input *input;
  const char *text = "";
  OP_TRY(find_binding(task, binding, &input, &text));
  pipit_tensor shape = {.type = PIPIT_UINT8};
  OP_REQUIRE(options_parse_shape(text, &shape), "'%s' is not a shape", text);
  OP_TRY(op_tensor_check(&shape));
  if (!shape_fits(&input->port, &shape)) {
    return name_port(&input->port, OP_FAIL(PIPIT_INVALID, "--shape asks for %s", text));
  }
  input->port.rank = shape.rank;
  memcpy(input->port.shape, shape.shape, sizeof shape.shape);
  return PIPIT_OK;
}

pipit_status inputs_list_files(const char *path, text_list *files) {
  if (!is_folder(path)) {
    text_list_take(files, format_text("%s", path));
    return PIPIT_OK;
  }
  size_t before = files->count;
  OP_TRY(folder_list(path, false, files));
  OP_REQUIRE(files->count > before, "the folder %s holds no files; subfolders are not read", path);
  return PIPIT_OK;
}

pipit_status inputs_assign(job *task, job_input **repeated) {
  const options *given = task->given;
  for (size_t i = 0; i < given->shapes.count; i++)
    OP_TRY(apply_shape(task, given->shapes.items[i]));
  for (size_t i = 0; i < given->inputs.count; i++) {
    job_input *input;
    const char *source = NULL;
    OP_TRY(find_binding(task, given->inputs.items[i], &input, &source));
    OP_REQUIRE(!input->source, "input '%s' is given twice", input->port.name);
    input->source = source;
  }

  size_t open = task->input_count - given->inputs.count, files = given->operands.count - 1,
         next = 1;
  bool each_a_run = repeated && open == 1 && files > 0;
  OP_REQUIRE(files <= open || each_a_run, "%zu file%s for %zu input%s; give one for each", files,
             plural(files), open, plural(open));
  if (repeated) *repeated = NULL;
  for (job_input *input = task->inputs; input < task->inputs + task->input_count; input++) {
    if (!input->source && each_a_run) {
      *repeated = input;
      while (next <= files) OP_TRY(inputs_list_files(given->operands.items[next++], &task->files));
      continue;
    }
    if (!input->source && next <= files) input->source = given->operands.items[next++];
    if (repeated && !each_a_run && !*repeated && input->source && is_folder(input->source)) {
      *repeated = input;
      OP_TRY(inputs_list_files(input->source, &task->files));
      input->source = NULL;
    }
  }
  return PIPIT_OK;
}

// ---- Files

static pipit_status fit_array(const pipit_port *port, pipit_tensor *tensor) {
  pipit_tensor fitted = *tensor;
  if (port->rank == tensor->rank + 1) {
    int64_t shape[PIPIT_MAX_RANK] = {1};
    memcpy(shape + 1, tensor->shape, tensor->rank * sizeof *shape);
    fitted = op_tensor(tensor->type, port->rank, shape);
  } else if (port->rank == 0 && pipit_tensor_count(tensor) == 1) {
    fitted.rank = 0;
  }
  fitted.data = tensor->data;
  const char *type = pipit_type_name(tensor->type);
  op_text shape = op_shape_text(tensor);
  OP_REQUIRE(shape_fits(port, &fitted), "the file holds %s %s", type, shape.text);
  OP_TRY_IN(tensor_convert(&fitted, port->type ? port->type : fitted.type), "the file holds %s %s",
            type, shape.text);
  if (fitted.type != tensor->type) {
    notice("input '%s': converted %s to %s", port->name, type, pipit_type_name(fitted.type));
  }
  if (fitted.rank != tensor->rank) {
    notice("input '%s': %s", port->name,
           fitted.rank ? "added a batch axis" : "took the one value as a scalar");
  }
  *tensor = fitted;
  return PIPIT_OK;
}

static pipit_status read_image(job *task, const pipit_port *port, bytes file, pipit_tensor *tensor,
                               image *kept) {
  if (!port) return image_decode(file.data, file.size, 3, kept);
  image_layout layout = {.channels = 3};
  bool takes_images = image_layout_find(port->type, port->rank, port->shape, &layout);
  image picture;
  pipit_status status = image_decode(file.data, file.size, layout.channels, &picture);
  if (status == PIPIT_OK && !takes_images) {
    status = name_port(port, OP_FAIL(PIPIT_INVALID,
                                     "that is no picture of 1 or 3 channels; give "
                                     "it a .npy file"));
  }
  if (status == PIPIT_OK) status = picture_prepare(task, port, &picture, tensor, kept);
  free(picture.pixels);
  return status;
}

static pipit_status read_recording(job *task, const pipit_port *port, const char *path, bytes file,
                                   pipit_tensor *tensor) {
  if (waveform_fits(port)) return waveform_read(task, port, path, file, tensor);
  return name_port(
      port, OP_FAIL(PIPIT_INVALID, "that is no waveform, and this file is a recording or a video"));
}

static bool starts_with(bytes file, const char *prefix) {
  return file.size >= strlen(prefix) && !memcmp(file.data, prefix, strlen(prefix));
}

static pipit_status parse_file(job *task, const pipit_port *port, const char *path, bytes file,
                               pipit_tensor *tensor, image *kept) {
  OP_REQUIRE(file.size, "the file is empty");
  OP_REQUIRE(!starts_with(file, "version https://git-lfs"),
             "this is a Git LFS pointer; fetch the file with 'git lfs pull'");
  OP_REQUIRE(!starts_with(file, "PK\3\4"),
             "this is a zip archive, such as .npz or .pt; save one array with numpy.save");
  OP_REQUIRE(!starts_with(file, "<"), "this is an HTML, SVG or XML page, not an image or an array");
  if (port && audio_has_signature(file.data, file.size)) {
    return read_recording(task, port, path, file, tensor);
  }
  if (!port || !npy_has_signature(file)) return read_image(task, port, file, tensor, kept);
  OP_TRY(npy_parse(file, tensor));
  return name_port(port, fit_array(port, tensor));
}

pipit_status input_read(job *task, const pipit_port *port, const char *path, pipit_tensor *tensor,
                        image *kept) {
  *tensor = (pipit_tensor){0};
  if (!path) {
    return read_image(task, port, (bytes){(uint8_t *)builtin_sample, builtin_sample_size}, tensor,
                      kept);
  }
  bytes file;
  pipit_status status = file_read(path, &file);
  if (status == PIPIT_OK &&
      (status = parse_file(task, port, path, file, tensor, kept)) != PIPIT_OK) {
    op_message_prefix("%s", path);
  }
  free(file.data);
  return status;
}

static pipit_status load_file(job *task, job_input *input) {
  OP_TRY(input_read(task, &input->port, input->source, &input->tensor, NULL));
  if (shape_fits(&input->port, &input->tensor)) return PIPIT_OK;
  pipit_tensor one = input->tensor;  // an image or a recording, which fills the whole batch
  pipit_status status = tensor_stack(&one, 1, input->port.shape[0], &input->tensor);
  free(one.data);
  return status;
}

// ---- All inputs

static pipit_status load_input(job *task, job_input *input, source_kind kind, const json_t *sizes) {
  if (kind == SOURCE_FILE) return load_file(task, input);
  uint64_t seed = (uint64_t)(input - task->inputs) + 1;
  return name_port(&input->port, kind == SOURCE_LIST     ? fill_with_list(input, sizes)
                                 : kind == SOURCE_NUMBER ? fill_with_number(input, sizes)
                                                         : fill_seeded(input, sizes, seed));
}

static pipit_status load_all_of_kind(job *task, source_kind kind) {
  json_t *sizes = sizes_solve(task);
  pipit_status status = PIPIT_OK;
  for (int i = 0; i < task->input_count && status == PIPIT_OK; i++) {
    job_input *input = &task->inputs[i];
    if (source_kind_of(input->source) == kind) status = load_input(task, input, kind, sizes);
  }
  json_decref(sizes);
  return status;
}

// Files and lists come first, since they give sizes to the others.
pipit_status inputs_load(job *task, bool seeded) {
  OP_TRY(load_all_of_kind(task, SOURCE_FILE));
  OP_TRY(load_all_of_kind(task, SOURCE_LIST));
  OP_TRY(load_all_of_kind(task, SOURCE_NUMBER));
  return seeded ? load_all_of_kind(task, SOURCE_NONE) : PIPIT_OK;
}
