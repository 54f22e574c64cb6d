#include "tools/image/folder.h"

#include <stdlib.h>

#include "models/files.h"
#include "models/folder.h"
#include "models/status.h"
#include "tools/image/processor.h"

typedef pipit_status config_reader(const json_t *config, void *result);

static pipit_status read_config(const char *folder, const char *name, config_reader *read,
                                void *result) {
  json_t *config;
  OP_TRY(models_json_read(folder, name, &config));
  pipit_status status = config ? read(config, result) : PIPIT_OK;
  if (status != PIPIT_OK) op_message_prefix("%s", models_path_join(folder, name).text);
  json_decref(config);
  return status;
}

pipit_status image_labels_set(json_t *labels, size_t id, json_t *name) {
  int failed = 0;
  while (!failed && json_array_size(labels) <= id) {
    failed = json_array_append_new(labels, json_string(""));
  }
  return json_array_set_new(labels, id, name) ? OP_NO_MEMORY() : PIPIT_OK;
}

static pipit_status read_labels(const json_t *config, void *labels) {
  json_t *names = json_object_get(config, "id2label"), *name;
  OP_REQUIRE(!names || json_is_null(names) || json_is_object(names), "id2label is not an object");
  const char *key;
  json_object_foreach(names, key, name) {
    char *end;
    long id = strtol(key, &end, 10);
    OP_REQUIRE(end > key && !*end && id >= 0 && id < IMAGE_MOST_CLASSES && json_is_string(name),
               "id2label's entry '%s' is not a class number with a name", key);
    OP_TRY(image_labels_set(labels, (size_t)id, json_incref(name)));
  }
  return PIPIT_OK;
}

pipit_status image_folder_labels(const char *folder, json_t *labels) {
  return read_config(folder, MODELS_CONFIG, read_labels, labels);
}

static pipit_status read_model_type(const json_t *config, void *result) {
  *(json_t **)result = json_incref(json_object_get(config, "model_type"));
  return PIPIT_OK;
}

typedef struct preparation {
  const char *model_type;
  image_recipe *recipe;
  json_t *remarks;
} preparation;

static pipit_status read_recipe(const json_t *config, void *result) {
  const preparation *wanted = result;
  processor chosen;
  pipit_status status = processor_find(config, wanted->model_type, wanted->remarks, &chosen);
  if (status == PIPIT_OK) status = processor_complete_recipe(&chosen, wanted->recipe);
  if (status != PIPIT_OK && !chosen.known && chosen.name) {
    models_message_set("%s (pipit does not know the processor %s)", pipit_last_error(),
                       json_string_value(chosen.name));
  }
  processor_free(&chosen);
  return status;
}

pipit_status image_folder_recipe(const char *folder, image_recipe *recipe, json_t *remarks) {
  if (!models_has_file(folder, IMAGE_PROCESSOR_CONFIG)) return PIPIT_OK;
  json_t *model_type = NULL;
  // A damaged config.json is reported when its labels are read, and --labels does without it.
  if (read_config(folder, MODELS_CONFIG, read_model_type, &model_type) != PIPIT_OK)
    model_type = NULL;
  preparation wanted = {json_string_value(model_type), recipe, remarks};
  pipit_status status = read_config(folder, IMAGE_PROCESSOR_CONFIG, read_recipe, &wanted);
  json_decref(model_type);
  return status;
}
