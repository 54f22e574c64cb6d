// The files of a model's folder. Errors name the path.
#ifndef MODELS_FILES_H
#define MODELS_FILES_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#include "engine/pipit.h"

// For a JSON file or a safetensors header. Parsed JSON can take 100 times its size.
#define MODELS_MOST_JSON_BYTES ((size_t)16 << 20)

typedef struct models_path {
  char text[PATH_MAX + 1];  // one that is cut short is still too long to open
} models_path;

models_path models_path_join(const char *folder, const char *name);
// A broken link counts, so that it is reported when it is read.
bool models_has_file(const char *folder, const char *name);
// Whether a name from a model's own files leads to a place within its folder.
bool models_stays_in_folder(const char *name);

typedef struct models_bytes {
  const char *data;
  size_t size;
} models_bytes;

// Refuses an empty file and a Git LFS pointer.
PIPIT_MUST_USE pipit_status models_file_map(const char *path, models_bytes *file);
void models_file_unmap(models_bytes file);

// Parses a JSON text file, in which every number becomes a real. The caller releases the result.
PIPIT_MUST_USE pipit_status models_json_parse(models_bytes text, json_t **value);
// Reads a file that holds a JSON object. `*object` is NULL if the folder has no such file.
PIPIT_MUST_USE pipit_status models_json_read(const char *folder, const char *name, json_t **object);

#endif  // MODELS_FILES_H
