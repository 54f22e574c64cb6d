// Pictures as a job's inputs: what the user is told of them, and their preparation on a GPU.
#ifndef TOOLS_CLI_PICTURES_H
#define TOOLS_CLI_PICTURES_H

#include "tools/cli/job.h"
#include "tools/image/preparer.h"

// Says how a picture of this size is prepared for the input. Thread-safe.
void picture_announce(job *task, const char *input, const image_layout *layout, image_recipe recipe,
                      image_size own);
// Gives the tensor's type and shape, and prepares its data too unless `kept` takes the picture
// over. That happens if `kept` is not NULL, and a GPU would do the work sooner. Thread-safe.
PIPIT_MUST_USE pipit_status picture_prepare(job *task, const pipit_port *port, image *picture,
                                            pipit_tensor *tensor, image *kept);

// A batch on a runner's GPU.
typedef struct picture_stack {
  pipit_preparer *preparer;
  pipit_tensor buffer;
  pipit_tensor tensor;  // a view of it
} picture_stack;

// As tensor_stack(). A part with no data is made from its picture, on the runner's stream.
PIPIT_MUST_USE pipit_status picture_stack_fill(picture_stack *stack, const job *task,
                                               const pipit_port *port, const pipit_runner *runner,
                                               const pipit_tensor *parts, const image *pictures,
                                               int64_t count, int64_t rows);
void picture_stack_free(picture_stack *stack);

#endif  // TOOLS_CLI_PICTURES_H
