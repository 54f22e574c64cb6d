// Models as Hugging Face publishes them: in a folder, or by name in its cache. Nothing here
// downloads, and nothing in a folder is executed.
#ifndef MODELS_FOLDER_H
#define MODELS_FOLDER_H

#include <stdbool.h>

#include "models/files.h"

#define MODELS_CONFIG "config.json"
#define MODELS_WEIGHTS "model.safetensors"
#define MODELS_SHARD_INDEX "model.safetensors.index.json"

// Loads the folder's ONNX model, or else builds the one that config.json describes from its
// safetensors. Either way the files are mapped, and must not change while the model lives.
PIPIT_MUST_USE pipit_status models_load_folder(const char *folder, pipit_model **model);
// Finds model.onnx, or else the only ONNX file, in the folder or its onnx/. `*path` is NULL if
// there is none; the caller frees it.
PIPIT_MUST_USE pipit_status models_find_onnx(const char *folder, char **path);
// The folder with an ONNX file's configs. A repository keeps its exports in onnx/, below those.
models_path models_folder_of_file(const char *file);
// Whether pipit builds this `model_type` from safetensors. NULL gives false.
bool models_has_architecture(const char *model_type);

// Whether `text` has the form of a hub name: "owner/model", or "model" alone.
bool models_is_hub_name(const char *text);
// Gives the folder of the name's main branch in the cache, which the caller frees. It may hold only
// some of the model's files, and is missing if it holds none. Fails with PIPIT_IO_ERROR if the name
// is not cached.
PIPIT_MUST_USE pipit_status models_find_cached(const char *name, char **folder);

#endif  // MODELS_FOLDER_H
