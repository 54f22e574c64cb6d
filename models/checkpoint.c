#include "models/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "models/folder.h"
#include "models/safetensors.h"
#include "models/status.h"

// Each takes a mapping, of which a process has only so many.
enum { MOST_SHARDS = 1000 };

typedef struct shard {
  struct shard *next;
  models_bytes file;
  safetensors parsed;
  char name[];
} shard;

struct checkpoint {
  shard *shards;
  json_t *index;    // NULL for a single file
  json_t *tensors;  // its keys are their names; in an index, its values name their shards
  int shard_count;
  size_t header_bytes;
};

static const shard *find_shard(const checkpoint *weights, const char *name) {
  const shard *found = weights->shards;
  while (found && strcmp(found->name, name)) found = found->next;
  return found;
}

static pipit_status add_shard(checkpoint *weights, const char *folder, const char *name) {
  shard *added = calloc(1, sizeof *added + strlen(name) + 1);
  if (!added) return MODELS_NO_MEMORY();
  memcpy(added->name, name, strlen(name) + 1);
  added->next = weights->shards;
  weights->shards = added;
  models_path path = models_path_join(folder, name);
  MODELS_TRY(models_file_map(path.text, &added->file));
  MODELS_TRY(models_status_in(path.text, safetensors_parse(added->file, &added->parsed)));
  weights->header_bytes += added->parsed.header_size;
  MODELS_REQUIRE(
      ++weights->shard_count <= MOST_SHARDS && weights->header_bytes <= MODELS_MOST_JSON_BYTES,
      "the shards are over the limit of %d files, or of %zu MiB of headers", MOST_SHARDS,
      MODELS_MOST_JSON_BYTES >> 20);
  return PIPIT_OK;
}

static pipit_status add_listed_shards(checkpoint *weights, const char *folder) {
  weights->tensors = json_object_get(weights->index, "weight_map");
  MODELS_REQUIRE(json_object_size(weights->tensors), "it has no weight_map");
  const char *tensor;
  const json_t *file;
  json_object_foreach(weights->tensors, tensor, file) {
    const char *name = json_string_value(file);
    MODELS_REQUIRE(name, "it gives no file name for the tensor '%s'", tensor);
    MODELS_REQUIRE(
        models_stays_in_folder(name),
        "the shard '%s' must lie in the model's folder, with no '/' in front and no '..'", name);
    if (!find_shard(weights, name)) MODELS_TRY(add_shard(weights, folder, name));
  }
  return PIPIT_OK;
}

static pipit_status refuse_other_formats(const char *folder) {
  bool pickled = models_has_file(folder, "pytorch_model.bin") ||
                 models_has_file(folder, "pytorch_model.bin.index.json");
  return MODELS_FAIL(PIPIT_IO_ERROR,
                     "the folder %s holds no " MODELS_WEIGHTS
                     " and no .onnx file. %s: convert it "
                     "by loading the model in transformers and calling save_pretrained()",
                     folder,
                     pickled ? "Its pytorch_model.bin is a pickle, which pipit does not read"
                             : "If the model comes only as pytorch_model.bin");
}

static pipit_status open_files(checkpoint *weights, const char *folder) {
  if (models_has_file(folder, MODELS_WEIGHTS)) {
    MODELS_TRY(add_shard(weights, folder, MODELS_WEIGHTS));
    weights->tensors = weights->shards->parsed.header;
    return PIPIT_OK;
  }
  MODELS_TRY(models_json_read(folder, MODELS_SHARD_INDEX, &weights->index));
  if (!weights->index) return refuse_other_formats(folder);
  return models_status_in(models_path_join(folder, MODELS_SHARD_INDEX).text,
                          add_listed_shards(weights, folder));
}

pipit_status checkpoint_open(const char *folder, checkpoint **opened) {
  *opened = calloc(1, sizeof **opened);
  if (!*opened) return MODELS_NO_MEMORY();
  pipit_status status = open_files(*opened, folder);
  if (status != PIPIT_OK) {
    checkpoint_close(*opened);
    *opened = NULL;
  }
  return status;
}

void checkpoint_close(checkpoint *weights) {
  if (!weights) return;
  for (shard *next = weights->shards, *each; (each = next);) {
    next = each->next;
    json_decref(each->parsed.header);
    models_file_unmap(each->file);
    free(each);
  }
  json_decref(weights->index);
  free(weights);
}

bool checkpoint_has(const checkpoint *weights, const char *name) {
  return json_object_get(weights->tensors, name);
}

bool checkpoint_has_prefix(const checkpoint *weights, const char *prefix) {
  const char *name;
  const json_t *unused;
  json_object_foreach(weights->tensors, name, unused) {
    if (!strncmp(name, prefix, strlen(prefix))) return true;
  }
  return false;
}

pipit_status checkpoint_get(const checkpoint *weights, const char *name, pipit_tensor *tensor) {
  const shard *holder = weights->shards;
  if (weights->index) {
    const char *file = json_string_value(json_object_get(weights->tensors, name));
    holder = file ? find_shard(weights, file) : NULL;
    MODELS_REQUIRE(holder, MODELS_SHARD_INDEX ": the tensor '%s' is missing", name);
  }
  return models_status_in(holder->name, safetensors_get(&holder->parsed, name, tensor));
}
