// An option that a command accepts is either honoured, or named in one of these notices.
#ifndef TOOLS_CLI_IDLE_OPTIONS_H
#define TOOLS_CLI_IDLE_OPTIONS_H

#include "tools/cli/options.h"

// Those that the rest of the command line leaves without effect.
void idle_in_command(const char *command, const options *given);

// Those that turn out to have no effect once the work has begun.
void idle_on_the_cpu(const options *given);
void idle_without_images(const options *given);
void idle_without_recordings(const options *given);
void idle_without_a_model(const options *given);

#endif  // TOOLS_CLI_IDLE_OPTIONS_H
