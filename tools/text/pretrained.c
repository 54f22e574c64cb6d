#include "tools/text/pretrained.h"

#include <math.h>
#include <pipit_tasks.h>
#include <stdlib.h>

#include "models/folder.h"
#include "models/name.h"

pipit_status pipit_model_load_pretrained(const char *name, pipit_model **model) {
  OP_REQUIRE(model, "pipit_model_load_pretrained needs a place for the model");
  *model = NULL;
  models_path path;
  bool is_folder;
  OP_TRY(models_locate(name, &path, &is_folder));
  return is_folder ? models_load_folder(path.text, model) : pipit_model_load(path.text, model);
}

pipit_status pretrained_folder(const char *name, models_path *folder) {
  models_path path;
  bool is_folder;
  OP_TRY(models_locate(name, &path, &is_folder));
  *folder = is_folder ? path : models_folder_of_file(path.text);
  return PIPIT_OK;
}

pipit_status pretrained_path(const char *name, models_path *path) {
  return models_locate(name, path, &(bool){false});
}

pipit_status setting_count(const json_t *object, const char *key, size_t *count) {
  const json_t *value = json_object_get(object, key);
  if (!setting_is_given(value)) return PIPIT_OK;
  double number = json_number_value(value);
  OP_REQUIRE(number >= 1 && number == floor(number), "%s is not a whole number above 0", key);
  *count = (size_t)fmin(number, INT32_MAX);
  return PIPIT_OK;
}

pipit_status setting_number(const json_t *object, const char *key, double *number) {
  const json_t *value = json_object_get(object, key);
  if (!setting_is_given(value)) return PIPIT_OK;
  OP_REQUIRE(json_is_number(value), "%s is not a number", key);
  *number = json_number_value(value);
  return PIPIT_OK;
}

pipit_status setting_flag(const json_t *object, const char *key, bool *flag) {
  const json_t *value = json_object_get(object, key);
  if (!setting_is_given(value)) return PIPIT_OK;
  OP_REQUIRE(json_is_boolean(value), "%s is neither true nor false", key);
  *flag = json_is_true(value);
  return PIPIT_OK;
}

pipit_status setting_string(const json_t *object, const char *key, const char **string) {
  const json_t *value = json_object_get(object, key);
  if (!setting_is_given(value)) return PIPIT_OK;
  OP_REQUIRE(json_is_string(value), "%s is not a string", key);
  *string = json_string_value(value);
  return PIPIT_OK;
}

int word_index(const char *word, const char *const *words) {
  for (int i = 0; word && words[i]; i++) {
    if (!strcmp(word, words[i])) return i;
  }
  return -1;
}
