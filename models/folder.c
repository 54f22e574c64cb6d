#include "models/folder.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "models/architectures.h"
#include "models/files.h"
#include "models/onnx_decoder.h"
#include "models/status.h"

static int has_onnx_name(const struct dirent *entry) {
  const char *extension = strrchr(entry->d_name, '.');
  return entry->d_name[0] != '.' && extension && !strcasecmp(extension, ".onnx");
}

// `found` is empty, or the one ONNX file so far.
static pipit_status search_for_onnx(const char *folder, const char *place, models_path *found) {
  struct dirent **entries;
  int count = scandir(place, &entries, has_onnx_name, versionsort);
  if (count < 0) return MODELS_FAIL(PIPIT_IO_ERROR, "cannot open the folder %s: %m", place);
  pipit_status status = PIPIT_OK;
  for (int i = 0; i < count; i++) {
    models_path path = models_path_join(place, entries[i]->d_name);
    free(entries[i]);
    struct stat about;
    if (status != PIPIT_OK || (stat(path.text, &about) == 0 && !S_ISREG(about.st_mode))) continue;
    if (*found->text) {
      status = MODELS_FAIL(PIPIT_INVALID,
                           "%s holds several models, such as %s and %s; name one of the files",
                           folder, found->text, path.text);
    }
    *found = path;
  }
  free(entries);
  return status;
}

pipit_status models_find_onnx(const char *folder, char **path) {
  *path = NULL;
  models_path found = {""};
  if (models_has_file(folder, "model.onnx")) {
    found = models_path_join(folder, "model.onnx");
  } else if (models_has_file(folder, "onnx/model.onnx")) {
    found = models_path_join(folder, "onnx/model.onnx");
  } else {
    MODELS_TRY(search_for_onnx(folder, folder, &found));
    if (models_has_file(folder, "onnx/.")) {
      MODELS_TRY(search_for_onnx(folder, models_path_join(folder, "onnx").text, &found));
    }
  }
  if (!*found.text) return PIPIT_OK;
  *path = strdup(found.text);
  return *path ? PIPIT_OK : MODELS_NO_MEMORY();
}

static pipit_status load_safetensors(const char *folder, const decoder_options *options,
                                     decoder *built) {
  json_t *config;
  MODELS_TRY(models_json_read(folder, MODELS_CONFIG, &config));
  MODELS_REQUIRE(
      config, "the folder %s holds no .onnx file, and no " MODELS_CONFIG " to build a model from",
      folder);
  pipit_status status = architectures_build(folder, config, options, built);
  json_decref(config);
  return status;
}

pipit_status models_load_folder(const char *folder, pipit_model **model) {
  MODELS_REQUIRE(folder && model, "the folder or the place for the model is NULL");
  *model = NULL;
  char *onnx;
  MODELS_TRY(models_find_onnx(folder, &onnx));
  decoder built = {0};
  pipit_status status =
      onnx ? pipit_model_load(onnx, &built.model) : load_safetensors(folder, NULL, &built);
  free(onnx);
  *model = built.model;
  return status;
}

models_path models_folder_of_file(const char *file) {
  models_path path;
  snprintf(path.text, sizeof path.text, "%s", file);
  models_path folder = models_path_join(dirname(path.text), ".");
  char real[PATH_MAX];
  if (realpath(folder.text, real)) {
    bool nested =
        !strcmp(strrchr(real, '/'), "/onnx") && models_has_file(real, "../" MODELS_CONFIG);
    snprintf(folder.text, sizeof folder.text, "%s", nested ? dirname(real) : real);
  }
  return folder;
}

static pipit_status has_decoder_weights(const char *folder, bool *has) {
  json_t *config;
  MODELS_TRY(models_json_read(folder, MODELS_CONFIG, &config));
  *has = decoder_has_architecture(json_string_value(json_object_get(config, "model_type"))) &&
         (models_has_file(folder, MODELS_WEIGHTS) || models_has_file(folder, MODELS_SHARD_INDEX));
  json_decref(config);
  return PIPIT_OK;
}

pipit_status decoder_load(const char *path, const decoder_options *options, decoder *loaded) {
  *loaded = (decoder){0};
  if (!models_has_file(path, ".")) {
    return onnx_decoder_load(path, models_folder_of_file(path).text, options, loaded);
  }
  bool buildable;
  char *onnx = NULL;
  MODELS_TRY(has_decoder_weights(path, &buildable));
  if (!buildable) MODELS_TRY(models_find_onnx(path, &onnx));
  pipit_status status = onnx ? onnx_decoder_load(onnx, path, options, loaded)
                             : load_safetensors(path, options, loaded);
  free(onnx);
  return status;
}
