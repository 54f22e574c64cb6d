#include "tools/text/pretrained.h"

#include <errno.h>
#include <math.h>
#include <pipit_tasks.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "models/folder.h"

static pipit_status resolve(const char *name, models_path *path, bool *is_folder) {
  OP_REQUIRE(name, "the model's name is NULL");
  struct stat about;
  if (stat(name, &about) == 0) {
    *is_folder = S_ISDIR(about.st_mode);
    snprintf(path->text, sizeof path->text, "%s", name);
    return PIPIT_OK;
  }
  if (errno != ENOENT || !models_is_hub_name(name)) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", name);
  }
  char *cached;
  OP_TRY_IN(models_find_cached(name, &cached), "there is no file or folder %s", name);
  *is_folder = true;
  snprintf(path->text, sizeof path->text, "%s", cached);
  free(cached);
  return PIPIT_OK;
}

pipit_status pipit_model_load_pretrained(const char *name, pipit_model **model) {
  OP_REQUIRE(model, "pipit_model_load_pretrained needs a place for the model");
  *model = NULL;
  models_path path;
  bool is_folder;
  OP_TRY(resolve(name, &path, &is_folder));
  return is_folder ? models_load_folder(path.text, model) : pipit_model_load(path.text, model);
}

pipit_status pretrained_folder(const char *name, models_path *folder) {
  models_path path;
  bool is_folder;
  OP_TRY(resolve(name, &path, &is_folder));
  *folder = is_folder ? path : models_folder_of_file(path.text);
  return PIPIT_OK;
}

pipit_status pretrained_path(const char *name, models_path *path) {
  return resolve(name, path, &(bool){false});
}

void task_notice(const pipit_runner_options *runner, const char *format, ...) {
  if (!runner->log) return;
  char message[OP_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  runner->log(runner->log_context, message);
}

pipit_status setting_count(const json_t *object, const char *key, size_t *count) {
  const json_t *value = json_object_get(object, key);
  if (!setting_is_given(value)) return PIPIT_OK;
  double number = json_number_value(value);
  OP_REQUIRE(number >= 1 && number == floor(number), "%s is not a whole number above 0", key);
  *count = (size_t)fmin(number, INT32_MAX);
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
