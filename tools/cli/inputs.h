// From the command line's files, numbers and shapes to a job's input tensors.
#ifndef TOOLS_CLI_INPUTS_H
#define TOOLS_CLI_INPUTS_H

#include "tools/cli/job.h"

// Such as "float32 [batch, 3, 224, 224]". The caller frees it.
char *port_text(const pipit_port *port);

// Appends a file, or a folder's files.
PIPIT_MUST_USE pipit_status inputs_list_files(const char *path, text_list *files);

// Applies --shape and --input, and gives the FILE operands to the other inputs in graph order.
// With `repeated`, an input that is the only one open, or is given a folder, has its files put in
// the job's list instead, and is returned there; else that is NULL.
PIPIT_MUST_USE pipit_status inputs_assign(job *task, job_input **repeated);
// Loads the inputs that have a source. With `seeded`, makes up the others.
PIPIT_MUST_USE pipit_status inputs_load(job *task, bool seeded);

// Reads an image, a recording or a .npy file for an input; NULL reads the embedded sample. The
// first two are a batch of one, whatever the input's batch. The caller frees the data, also after a
// failure. Thread-safe.
// `kept` is as for picture_prepare(). With no port, it takes the file as an RGB picture.
PIPIT_MUST_USE pipit_status input_read(job *task, const pipit_port *port, const char *path,
                                       pipit_tensor *tensor, image *kept);

#endif  // TOOLS_CLI_INPUTS_H
