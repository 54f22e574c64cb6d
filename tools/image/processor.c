// Which class a preprocessor_config.json means, and which of its keys count.
#include "tools/image/processor.h"

#include <string.h>

extern const unsigned char processors_json[];
extern const size_t processors_json_size;

#define REMARK(remarks, ...) json_array_append_new(remarks, json_sprintf(__VA_ARGS__))

// These concern names, annotations, masks or Python's containers. Older MobileViT files have
// do_flip_channels, which transformers does not read.
static const char *const keys_without_effect[] = {"image_processor_type",
                                                  "feature_extractor_type",
                                                  "processor_class",
                                                  "transformers_version",
                                                  "auto_map",
                                                  "format",
                                                  "do_convert_annotations",
                                                  "do_reduce_labels",
                                                  "reduce_labels",
                                                  "ignore_index",
                                                  "num_labels",
                                                  "mask_size",
                                                  "mask_pad_size",
                                                  "return_segmentation_masks",
                                                  "do_convert_rgb",
                                                  "data_format",
                                                  "input_data_format",
                                                  "return_tensors",
                                                  "device",
                                                  "disable_grouping",
                                                  "default_to_square",
                                                  "do_flip_channels"};

static bool has_no_effect(const char *key, const json_t *value) {
  for (int i = 0; i < OP_COUNT(keys_without_effect); i++) {
    if (!strcmp(key, keys_without_effect[i])) return true;
  }
  return *key == '_' || json_is_null(value) || (!strncmp(key, "do_", 3) && json_is_false(value));
}

static bool is_class(const char *name, const char *stem) {
  static const char *const endings[] = {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil",
                                        "FeatureExtractor"};
  if (!*stem || strncmp(name, stem, strlen(stem))) return false;
  for (int i = 0; i < OP_COUNT(endings); i++) {
    if (!strcmp(name + strlen(stem), endings[i])) return true;
  }
  return false;
}

static bool serves_model_type(const json_t *row, const char *model_type) {
  size_t index;
  const json_t *type;
  json_array_foreach(json_object_get(row, "model_types"), index, type) {
    if (!strcmp(json_string_value(type), model_type)) return true;
  }
  return false;
}

// The key of the class's row.
static const char *find_stem(json_t *table, const char *name, const char *model_type) {
  const char *stem;
  const json_t *row;
  json_object_foreach(table, stem, row) {
    if (name ? is_class(name, stem) : model_type && serves_model_type(row, model_type)) return stem;
  }
  return "";
}

static json_t *complete_row(const json_t *table, const char *stem) {
  json_t *defaults = json_object(), *older_keys = json_object();
  json_t *rule = json_object_get(json_object_get(table, stem), "rule");
  while (stem) {
    const json_t *row = json_object_get(table, stem);
    json_object_update_missing(defaults, json_object_get(row, "defaults"));
    json_object_update_missing(older_keys, json_object_get(row, "older_keys"));
    stem = json_string_value(json_object_get(row, "like"));
  }
  return json_pack("{so so sO?}", "defaults", defaults, "older_keys", older_keys, "rule", rule);
}

static bool any_class_reads(json_t *table, const char *key) {
  const char *stem;
  const json_t *row;
  json_object_foreach(table, stem, row) {
    if (json_object_get(json_object_get(row, "defaults"), key)) return true;
  }
  return false;
}

static void take_settings(processor *chosen, json_t *table, json_t *remarks) {
  const json_t *older_keys = json_object_get(chosen->row, "older_keys");
  const char *key;
  json_t *value;
  json_object_foreach((json_t *)chosen->file, key, value) {
    const char *newer = json_string_value(json_object_get(older_keys, key));
    if (json_is_null(value) || (newer && json_object_get(chosen->file, newer))) continue;
    if (newer || json_object_get(chosen->settings, key)) {
      json_object_set(chosen->settings, newer ? newer : key, value);
    } else if (has_no_effect(key, value)) {
      continue;
    } else if (chosen->known && any_class_reads(table, key)) {
      REMARK(remarks,
             "%s does not use the key '%s' in preprocessor_config.json, so neither does pipit",
             json_string_value(chosen->name), key);
    } else {
      REMARK(remarks,
             "warning: pipit does not know the key '%s' in preprocessor_config.json, and "
             "ignores it; the pixels may differ from those of transformers",
             key);
    }
  }
}

pipit_status processor_find(const json_t *file, const char *model_type, json_t *remarks,
                            processor *chosen) {
  json_t *table = json_loadb((const char *)processors_json, processors_json_size,
                             JSON_DECODE_INT_AS_REAL, NULL);
  const char *name = json_string_value(json_object_get(file, "image_processor_type"));
  if (!name) name = json_string_value(json_object_get(file, "feature_extractor_type"));
  const char *stem = find_stem(table, name, model_type);
  *chosen = (processor){.known = *stem, .row = complete_row(table, stem), .file = file};
  if (name || chosen->known)
    chosen->name = name ? json_string(name) : json_sprintf("%sImageProcessor", stem);
  chosen->settings = json_copy(json_object_get(chosen->row, "defaults"));
  if (name && !chosen->known) {
    REMARK(remarks,
           "warning: pipit does not know the processor %s, and follows only the usual keys; the "
           "pixels may differ from those of transformers",
           name);
  } else if (!chosen->known) {
    REMARK(remarks,
           "preprocessor_config.json names no processor, so the keys that it lacks take pipit's "
           "defaults");
  }
  take_settings(chosen, table, remarks);
  json_decref(table);
  return json_object_size(chosen->settings) ? PIPIT_OK : OP_NO_MEMORY();
}

void processor_free(processor *chosen) {
  json_decref(chosen->name);
  json_decref(chosen->row);
  json_decref(chosen->settings);
}
