// Planning finds a wrong size without running anything, so each cure is tried before it is named.
#include "tools/cli/size_advice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_MULTIPLE 128

typedef struct trial {
  const job *task;
  pipit_tensor *inputs, *picture;
  image_layout layout;  // as declared
  int height_axis;
} trial;

static bool plans_at(const trial *t, int64_t width, int64_t height) {
  if (!t->layout.height) t->picture->shape[t->height_axis] = height;
  if (!t->layout.width) t->picture->shape[t->height_axis + 1] = width;
  op_layout_dense(t->picture);
  inspect_plan plan;
  pipit_runner_options on_cpu = {sizeof on_cpu, PIPIT_DEVICE_CPU};
  if (inspect_model_plan(t->task->model, &on_cpu, t->inputs, &plan) != PIPIT_OK) return false;
  inspect_plan_free(&plan);
  return true;
}

// An even one may be a multiple of what the model really needs.
static int64_t odd_multiple(int64_t length, int multiple) {
  return (length / multiple | 1) * multiple;
}

static int64_t nearest_multiple(int64_t length, int multiple) {
  return OP_MAX((length + multiple / 2) / multiple, 1) * multiple;
}

static int curing_multiple(const trial *t, image_size size) {
  for (int multiple = 2; multiple <= LARGEST_MULTIPLE; multiple *= 2) {
    if (plans_at(t, nearest_multiple(size.width, multiple),
                 nearest_multiple(size.height, multiple)) &&
        plans_at(t, odd_multiple(size.width, multiple), odd_multiple(size.height, multiple))) {
      return multiple;
    }
  }
  return 0;
}

// Leaves the picture at that size.
static bool find_curing_size(const trial *t) {
  static const int usual[] = {640, 512, 448, 416, 384, 320, 256, 224,
                              128, 112, 96,  64,  32,  28,  1024};
  for (int i = 0; i < OP_COUNT(usual); i++) {
    if (plans_at(t, usual[i], usual[i])) return true;
  }
  return false;
}

// NULL if the size is not the cause. The caller frees the result.
static char *advice_for(const trial *t, const char *name) {
  const int64_t *sides = t->picture->shape + t->height_axis;
  image_size size = {sides[1], sides[0]};
  if (plans_at(t, size.width, size.height)) return NULL;
  if (!t->task->prepared_image) {
    return find_curing_size(t)
               ? format_text("; add --shape '%s=%s', or give an input of that shape", name,
                             op_shape_text(t->picture).text)
               : NULL;
  }
  int multiple = curing_multiple(t, size);
  if (multiple) {
    return format_text(
        ", and the model needs multiples of %d; add --multiple %d, or --resize %" PRId64
        "x%" PRId64,
        multiple, multiple, t->layout.width ? size.width : nearest_multiple(size.width, multiple),
        t->layout.height ? size.height : nearest_multiple(size.height, multiple));
  }
  if (!find_curing_size(t))
    return format_text("; if the model needs another size, add --resize WxH");
  return format_text("; add --resize %" PRId64 "x%" PRId64, sides[1], sides[0]);
}

pipit_status size_advice_add(const job *task, const pipit_port *port, const pipit_tensor *picture,
                             pipit_status status) {
  trial t = {task};
  if (status != PIPIT_INVALID || !*pipit_last_error() || picture->rank < 3 ||
      !image_layout_find(port->type, port->rank, port->shape, &t.layout) ||
      !t.layout.channel_axis || (t.layout.width && t.layout.height)) {
    return status;
  }
  for (int i = 0; i < task->input_count; i++) {
    const job_input *input = &task->inputs[i];
    if (!input->tensor.data && strcmp(input->port.name, port->name)) return status;
  }
  char *cause = format_text("%s", pipit_last_error());
  t.height_axis = picture->rank - 2 - t.layout.channels_last;
  t.inputs = t.picture = must_have(calloc(task->input_count, sizeof *t.inputs));
  for (int i = 0; i < task->input_count; i++) {
    t.inputs[i] = task->inputs[i].tensor;
    if (!strcmp(task->inputs[i].port.name, port->name)) t.picture = &t.inputs[i];
  }
  *t.picture = op_tensor(picture->type, picture->rank, picture->shape);
  char *advice = advice_for(&t, port->name);
  const int64_t *sides = picture->shape + t.height_axis;
  if (advice) {
    op_message_set("%s. The picture in '%s' is %" PRId64 "x%" PRId64 "%s", cause, port->name,
                   sides[1], sides[0], advice);
  } else {
    op_message_set("%s", cause);
  }
  free(advice);
  free(t.inputs);
  free(cause);
  return status;
}

pipit_status size_advice_add_for_inputs(const job *task, pipit_status status) {
  for (int i = 0; i < task->input_count && !task->files.count; i++) {
    const job_input *input = &task->inputs[i];
    if (!input->tensor.data || input->tensor.rank != 4) continue;
    return size_advice_add(task, pipit_model_input(task->model, i), &input->tensor, status);
  }
  return status;
}
