// Reads a job's files on threads, a bounded way ahead of the device.
#ifndef TOOLS_CLI_LOADER_H
#define TOOLS_CLI_LOADER_H

#include "tools/cli/job.h"

typedef struct loader loader;

// Keeps up to `ahead` files ready.
PIPIT_MUST_USE pipit_status loader_start(job *task, const pipit_port *port, size_t ahead,
                                         loader **started);
// Waits for the next file in order. The caller frees the data; a failure is that file's alone.
PIPIT_MUST_USE pipit_status loader_next(loader *files, pipit_tensor *tensor);
void loader_stop(loader *files);

#endif  // TOOLS_CLI_LOADER_H
