// The files that a command reads, which it must never write over, under any name.
#ifndef TOOLS_CLI_SOURCES_H
#define TOOLS_CLI_SOURCES_H

#include "tools/cli/options.h"
#include "tools/cli/print.h"

// Call it with the model loaded. The caller releases the result with json_decref().
json_t *sources_find(const options *given, const char *model_path);
// Fails if writing `path`, as `option` asks, would replace one of the sources.
PIPIT_MUST_USE pipit_status sources_protect(const json_t *sources, const char *option,
                                            const char *path);
// The name under which the command reads the file at `path`, or NULL if it does not.
const char *sources_name_of(const json_t *sources, const char *path);

#endif  // TOOLS_CLI_SOURCES_H
