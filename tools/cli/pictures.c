#include "tools/cli/pictures.h"

#include "tools/cli/tensors.h"

void picture_announce(job *task, const char *input, const image_layout *layout, image_recipe recipe,
                      image_size own) {
  task->prepared_image = true;
  if (image_recipe_yield(&recipe, layout, own)) {
    notice(
        "warning: input '%s' has a fixed size, which is not the one that the folder's processor "
        "gives, so pictures are stretched to it",
        input);
  }
  char preparation[512];
  image_recipe_describe(&recipe, layout, preparation, sizeof preparation);
  notice("input '%s': %s", input, preparation);
  if (image_recipe_mean_is_stray(&recipe, layout)) {
    notice(
        "warning: the mean lies outside the range of the scaled pixels; for a mean in 0..255, "
        "add --scale 1");
  }
}

// The one thread that feeds the GPU copies a prepared tensor twice, into its batch and into pinned
// memory, and a picture once. A larger picture is better shrunk by the threads that read it.
static bool suits_the_gpu(const image *picture, const pipit_tensor *tensor) {
  return (size_t)picture->width * picture->height * picture->channels <=
         2 * op_tensor_bytes(tensor);
}

pipit_status picture_prepare(job *task, const pipit_port *port, image *picture,
                             pipit_tensor *tensor, image *kept) {
  for (size_t i = 0; i < task->recipe_remarks.count; i++)
    notice("%s", task->recipe_remarks.items[i]);
  image_layout layout;
  image_size own = {picture->width, picture->height};
  OP_TRY(image_layout_of_input(port, &layout));
  OP_TRY(preparer_measure(&layout, &task->recipe, own, tensor));
  if (kept && layout.batch_axis && suits_the_gpu(picture, tensor)) {
    *kept = *picture;
    *picture = (image){0};
  } else {
    OP_TRY(image_prepare(picture, &task->recipe, &layout, tensor));
  }
  picture_announce(task, port->name, &layout, task->recipe, own);
  return PIPIT_OK;
}

static pipit_status reserve_stack(picture_stack *stack, pipit_tensor one, int64_t rows,
                                  int device) {
  one.shape[0] = rows;
  OP_TRY(op_tensor_check(&one));
  pipit_tensor *all = &stack->tensor;
  *all = op_tensor(one.type, one.rank, one.shape);
  OP_TRY(buffer_reserve(&stack->buffer, PIPIT_DEVICE, device, op_tensor_bytes(all)));
  all->data = stack->buffer.data;
  all->memory = PIPIT_DEVICE;
  all->device = device;
  return PIPIT_OK;
}

pipit_status picture_stack_fill(picture_stack *stack, const job *task, const pipit_port *port,
                                const pipit_runner *runner, const pipit_tensor *parts,
                                const image *pictures, int64_t count, int64_t rows) {
  // This waits for the kernels of a batch that failed, which may still be writing the buffer.
  pipit_preparer_destroy(stack->preparer);
  stack->preparer = NULL;
  image_layout layout;
  OP_TRY(image_layout_of_input(port, &layout));
  OP_TRY(preparer_create(runner, &layout, &task->recipe, &stack->preparer));
  OP_TRY(reserve_stack(stack, *parts, rows, pipit_runner_device_index(runner)));
  for (int row = 0; row < rows; row++) {
    int64_t part = OP_MIN(row, count - 1);
    pipit_tensor place = tensor_row(&stack->tensor, row);
    place.memory = PIPIT_DEVICE;
    place.device = stack->tensor.device;
    pipit_frame frame = frame_of_image(&pictures[part]);
    OP_TRY(frame.data ? pipit_preparer_run(stack->preparer, &frame, &stack->tensor, row, NULL)
                      : pipit_tensor_copy(&place, &parts[part]));
  }
  return PIPIT_OK;
}

void picture_stack_free(picture_stack *stack) {
  pipit_preparer_destroy(stack->preparer);
  pipit_tensor_destroy(&stack->buffer);
}
