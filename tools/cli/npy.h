// NumPy's .npy files.
#ifndef TOOLS_CLI_NPY_H
#define TOOLS_CLI_NPY_H

#include "tools/cli/files.h"

bool npy_has_signature(bytes file);
// Gives a dense, little-endian host tensor, whose data the caller frees with free().
PIPIT_MUST_USE pipit_status npy_parse(bytes file, pipit_tensor *tensor);
PIPIT_MUST_USE pipit_status npy_write(const char *path, const pipit_tensor *dense);

// A matrix that is written a few rows at a time. It needs one call at least, which may add no rows.
typedef struct npy_matrix {
  new_file file;
  int64_t rows;
} npy_matrix;
PIPIT_MUST_USE pipit_status npy_append_rows(npy_matrix *matrix, const pipit_tensor *rows);

// Whether pipit made this regular file. NumPy spells a header differently.
bool npy_is_from_pipit(const char *path);

#endif  // TOOLS_CLI_NPY_H
