// Reads a job's files on threads, a bounded way ahead of the device.
#ifndef TOOLS_CLI_LOADER_H
#define TOOLS_CLI_LOADER_H

#include "tools/cli/job.h"

typedef struct loader loader;

// Keeps up to `ahead` files ready. With `keeps_pictures`, it leaves some unprepared, as
// input_read() does.
PIPIT_MUST_USE pipit_status loader_start(job *task, const pipit_port *port, size_t ahead,
                                         bool keeps_pictures, loader **started);
// Waits for the next file in order. The caller frees the data and the pixels; a failure is that
// file's alone.
PIPIT_MUST_USE pipit_status loader_next(loader *files, pipit_tensor *tensor, image *picture);
void loader_stop(loader *files);

#endif  // TOOLS_CLI_LOADER_H
