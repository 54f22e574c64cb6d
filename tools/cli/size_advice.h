// Many models declare dynamic sides, and yet take only some sizes of picture.
#ifndef TOOLS_CLI_SIZE_ADVICE_H
#define TOOLS_CLI_SIZE_ADVICE_H

#include "tools/cli/job.h"

// Yields `status`. If it is a failure that another size of `picture` cures, the message gets the
// option to give. `port` is the picture's input, and the job has the others.
PIPIT_MUST_USE pipit_status size_advice_add(const job *task, const pipit_port *port,
                                            const pipit_tensor *picture, pipit_status status);
// The same for the pictures that are among the job's loaded inputs.
PIPIT_MUST_USE pipit_status size_advice_add_for_inputs(const job *task, pipit_status status);

#endif  // TOOLS_CLI_SIZE_ADVICE_H
