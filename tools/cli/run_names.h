// Names for the results of several files.
#ifndef TOOLS_CLI_RUN_NAMES_H
#define TOOLS_CLI_RUN_NAMES_H

#include "tools/cli/files.h"

int length_without_extension(const char *path);
// Appends each file's name without its extension, numbered where an earlier one has it too.
void run_names_make(const text_list *files, text_list *names);

#endif  // TOOLS_CLI_RUN_NAMES_H
