// What `generate` and `bench` share: a generator as the options describe it.
#ifndef TOOLS_CLI_GENERATOR_H
#define TOOLS_CLI_GENERATOR_H

#include <pipit_tasks.h>

#include "tools/cli/hub_name.h"
#include "tools/cli/options.h"
#include "tools/cli/print.h"

// Gives MODEL's local path, which the caller frees.
PIPIT_MUST_USE pipit_status generator_find(const options *given, hub_need need, char **path);
// Reports its device and precision. `*generator` is to be destroyed also after a failure.
PIPIT_MUST_USE pipit_status generator_open(const options *given, const char *path, size_t context,
                                           json_t *report, pipit_generator **generator);

#endif  // TOOLS_CLI_GENERATOR_H
