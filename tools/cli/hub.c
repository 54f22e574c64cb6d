#include "tools/cli/hub.h"

#include <stdlib.h>
#include <string.h>

#include "models/files.h"
#include "tools/cli/processor.h"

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

// Ids need not be in order, and some may be left out.
static pipit_status read_labels(const json_t *config, void *result) {
  enum { MOST_CLASSES = 1000000 };
  text_list *labels = result;
  json_t *names = json_object_get(config, "id2label"), *name;
  OP_REQUIRE(!names || json_is_null(names) || json_is_object(names), "id2label is not an object");
  const char *key;
  json_object_foreach(names, key, name) {
    char *end;
    long id = strtol(key, &end, 10);
    OP_REQUIRE(end > key && !*end && id >= 0 && id < MOST_CLASSES && json_is_string(name),
               "id2label's entry '%s' is not a class number with a name", key);
    while (labels->count <= (size_t)id) text_list_take(labels, format_text("%s", ""));
    free(labels->items[id]);
    labels->items[id] = format_text("%s", json_string_value(name));
  }
  return PIPIT_OK;
}

pipit_status hub_read_labels(const char *folder, text_list *labels) {
  return read_config(folder, HUB_CONFIG, read_labels, labels);
}

static pipit_status read_model_type(const json_t *config, void *result) {
  *(json_t **)result = json_incref(json_object_get(config, "model_type"));
  return PIPIT_OK;
}

typedef struct preparation {
  const char *model_type;
  image_recipe *recipe;
  text_list *remarks;
} preparation;

static pipit_status read_recipe(const json_t *config, void *result) {
  const preparation *wanted = result;
  processor chosen = processor_find(config, wanted->model_type, wanted->remarks);
  pipit_status status = processor_complete_recipe(&chosen, wanted->recipe);
  if (status != PIPIT_OK && !chosen.known && chosen.name) {
    char *cause = format_text("%s", pipit_last_error());
    op_message_set("%s (pipit does not know the processor %s)", cause, chosen.name);
    free(cause);
  }
  processor_free(&chosen);
  return status;
}

pipit_status hub_read_recipe(const char *folder, image_recipe *recipe, text_list *remarks) {
  if (!is_file_in(folder, HUB_PREPROCESSOR_CONFIG)) return PIPIT_OK;
  json_t *model_type = NULL;
  // A damaged config.json is reported when its labels are read, and --labels does without it.
  if (read_config(folder, HUB_CONFIG, read_model_type, &model_type) != PIPIT_OK) model_type = NULL;
  preparation wanted = {json_string_value(model_type), recipe, remarks};
  pipit_status status = read_config(folder, HUB_PREPROCESSOR_CONFIG, read_recipe, &wanted);
  json_decref(model_type);
  return status;
}
