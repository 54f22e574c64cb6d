// Where a model's name leads.
#ifndef MODELS_NAME_H
#define MODELS_NAME_H

#include "models/files.h"

// `name` is a file, a folder, or else a hub name that is in the cache.
PIPIT_MUST_USE pipit_status models_locate(const char *name, models_path *path, bool *is_folder);

#endif  // MODELS_NAME_H
