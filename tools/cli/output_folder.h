// A run's folder of output_N.npy files. Afterwards it holds this run's results and no others, and
// nothing is lost but the results that pipit wrote there before.
#ifndef TOOLS_CLI_OUTPUT_FOLDER_H
#define TOOLS_CLI_OUTPUT_FOLDER_H

#include "tools/cli/files.h"
#include "tools/cli/print.h"

// Fails where writing `count` outputs could not keep that promise. Changes nothing.
PIPIT_MUST_USE pipit_status output_folder_check(const char *folder, int count,
                                                const json_t *sources);
// A file of that name that pipit did not write is first renamed.
PIPIT_MUST_USE pipit_status output_folder_write(const char *folder, int index,
                                                const pipit_tensor *dense);
// Removes an earlier run's results from output_`first`.npy on.
PIPIT_MUST_USE pipit_status output_folder_remove_stale(const char *folder, int first);

#endif  // TOOLS_CLI_OUTPUT_FOLDER_H
