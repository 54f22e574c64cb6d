// Sizes for the dynamic axes of made-up inputs, which agree with each other and with those given.
#ifndef TOOLS_CLI_SIZES_H
#define TOOLS_CLI_SIZES_H

#include "tools/cli/job.h"

// Maps each size's name to its value: from a loaded input or --shape, else from its formula, else
// 1. The caller releases the result with json_decref().
json_t *sizes_solve(const job *task);
int64_t size_of_axis(const json_t *sizes, const pipit_port *port, int axis);

#endif  // TOOLS_CLI_SIZES_H
