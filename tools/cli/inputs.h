// From the command line's files, numbers and shapes to a job's input tensors.
#ifndef TOOLS_CLI_INPUTS_H
#define TOOLS_CLI_INPUTS_H

#include "tools/cli/job.h"

// Such as "float32 [batch, 3, 224, 224]". The caller frees it.
char *port_text(const pipit_port *port);

// Adds a file, or a folder's files, to the job's list.
PIPIT_MUST_USE pipit_status inputs_add_files(job *task, const char *path);
// Applies --shape and --input, and gives the FILE operands to the other inputs in graph order.
// With `repeated`, an input that is the only one open, or is given a folder, has its files put in
// the job's list instead, and is returned there; else that is NULL.
PIPIT_MUST_USE pipit_status inputs_assign(job *task, job_input **repeated);
// Loads the inputs that have a source. With `seeded`, makes up the others.
PIPIT_MUST_USE pipit_status inputs_load(job *task, bool seeded);

// Reads an image or a .npy file for an input; NULL reads the embedded sample. An image is a batch
// of one, whatever the input's batch. The caller frees the data, also after a failure. Thread-safe.
// `kept` is as for picture_prepare(). With no port, it takes the file as an RGB picture.
PIPIT_MUST_USE pipit_status input_read(job *task, const pipit_port *port, const char *path,
                                       pipit_tensor *tensor, image *kept);

#endif  // TOOLS_CLI_INPUTS_H
