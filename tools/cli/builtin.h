// The files that are compiled into the program.
#ifndef TOOLS_CLI_BUILTIN_H
#define TOOLS_CLI_BUILTIN_H

#include <stddef.h>

extern const unsigned char builtin_model[], builtin_labels[], builtin_sample[];
extern const size_t builtin_model_size, builtin_labels_size, builtin_sample_size;

#endif  // TOOLS_CLI_BUILTIN_H
