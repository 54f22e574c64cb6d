// NumPy's .npy files.
#ifndef TOOLS_CLI_NPY_H
#define TOOLS_CLI_NPY_H

#include "tools/cli/files.h"

bool npy_has_signature(bytes file);
// Gives a dense, little-endian host tensor, whose data the caller frees with free().
PIPIT_MUST_USE pipit_status npy_parse(bytes file, pipit_tensor *tensor);
PIPIT_MUST_USE pipit_status npy_write(const char *path, const pipit_tensor *dense);
// Whether npy_write() made this regular file. NumPy spells a header differently.
bool npy_is_from_pipit(const char *path);

#endif  // TOOLS_CLI_NPY_H
