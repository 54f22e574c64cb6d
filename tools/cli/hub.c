#include "tools/cli/hub.h"

#include "tools/cli/print.h"

static pipit_status move_texts(pipit_status status, json_t *texts, text_list *list) {
  for (size_t i = 0; i < json_array_size(texts); i++) {
    text_list_take(list, format_text("%s", json_string_value(json_array_get(texts, i))));
  }
  json_decref(texts);
  return status;
}

pipit_status hub_read_labels(const char *folder, text_list *labels) {
  json_t *found = must_have(json_array());
  return move_texts(image_folder_labels(folder, found), found, labels);
}

pipit_status hub_read_recipe(const char *folder, image_recipe *recipe, text_list *remarks) {
  json_t *found = must_have(json_array());
  return move_texts(image_folder_recipe(folder, recipe, found), found, remarks);
}
