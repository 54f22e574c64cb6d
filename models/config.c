#include "models/config.h"

#include <math.h>
#include <string.h>

#define LARGEST_NUMBER (1 << 24)

static const json_t *value_of(const net *n, const char *key) {
  const json_t *value = json_object_get(n->config, key);
  return json_is_null(value) ? NULL : value;
}

static int64_t whole_number(net *n, const char *key, const json_t *value, int least,
                            int64_t usual) {
  if (!value) return usual;
  double number = json_is_number(value) ? json_number_value(value) : NAN;
  if (number >= least && number <= LARGEST_NUMBER && number == floor(number))
    return (int64_t)number;
  CONFIG_FAIL(n, PIPIT_INVALID, "%s takes whole numbers from %d to %d", key, least, LARGEST_NUMBER);
  return usual;
}

int64_t config_count(net *n, const char *key, int64_t usual) {
  return whole_number(n, key, value_of(n, key), 0, usual);
}

int64_t config_size(net *n, const char *key, int64_t usual) {
  return whole_number(n, key, value_of(n, key), 1, usual);
}

int config_sizes(net *n, const char *key, int room, int64_t *sizes) {
  const json_t *list = value_of(n, key);
  size_t count = json_array_size(list);
  if (list && (count == 0 || count > (size_t)room)) {
    CONFIG_FAIL(n, PIPIT_INVALID, "%s must be a list of 1 to %d sizes", key, room);
    return 0;
  }
  for (size_t i = 0; i < count; i++) sizes[i] = whole_number(n, key, json_array_get(list, i), 1, 1);
  return (int)count;
}

config_area config_area_of(net *n, const char *key, int64_t usual) {
  int64_t sides[2];
  if (json_array_size(value_of(n, key)) == 2 && config_sizes(n, key, 2, sides) == 2) {
    return (config_area){sides[0], sides[1]};
  }
  int64_t side = config_size(n, key, usual);
  return (config_area){side, side};
}

double config_real(net *n, const char *key, double usual) {
  const json_t *value = value_of(n, key);
  double number = json_is_number(value) ? json_number_value(value) : NAN;
  if (number >= 0 && number <= LARGEST_NUMBER) return number;
  if (value) CONFIG_FAIL(n, PIPIT_INVALID, "%s must be a number from 0 to %d", key, LARGEST_NUMBER);
  return usual;
}

bool config_flag(net *n, const char *key, bool usual) {
  const json_t *value = value_of(n, key);
  if (json_is_boolean(value)) return json_is_true(value);
  if (value) CONFIG_FAIL(n, PIPIT_INVALID, "%s must be true or false", key);
  return usual;
}

const char *config_text(net *n, const char *key, const char *usual) {
  const json_t *value = value_of(n, key);
  if (json_is_string(value)) return json_string_value(value);
  if (value) CONFIG_FAIL(n, PIPIT_INVALID, "%s must be a string", key);
  return usual;
}

void config_refuse(net *n, const char *key) {
  const json_t *value = value_of(n, key);
  if (!value || json_is_false(value) || (json_is_object(value) && !json_object_size(value))) return;
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED, "pipit does not implement %s; export the model to ONNX", key);
}

void config_require(net *n, const char *key, const char *only) {
  const char *text = config_text(n, key, only);
  if (!strcmp(text, only)) return;
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
              "pipit does not implement the %s '%s', only '%s'; export the model to ONNX", key,
              text, only);
}

config_head config_head_of(net *n, unsigned allowed) {
  static const struct {
    const char *ending;
    config_head head;
  } classes[] = {
      {"LMHeadModel", HEAD_NEXT_TOKEN},
      {"Model", HEAD_NONE},
      {"ForMaskedLM", HEAD_NONE},
      {"ForPreTraining", HEAD_NONE},
      {"ForMaskedImageModeling", HEAD_NONE},
      {"ForSequenceClassification", HEAD_SEQUENCE_CLASSES},
      {"ForTokenClassification", HEAD_TOKEN_CLASSES},
      {"ForQuestionAnswering", HEAD_ANSWER_SPAN},
      {"ForImageClassification", HEAD_IMAGE_CLASSES},
      {"ForCausalLM", HEAD_NEXT_TOKEN},
      {"ForObjectDetection", HEAD_OBJECTS},
  };
  const json_t *list = value_of(n, "architectures");
  if (!list || (json_is_array(list) && !json_array_size(list))) return HEAD_NONE;
  const char *name = json_string_value(json_array_get(list, 0));
  if (!name) {
    CONFIG_FAIL(n, PIPIT_INVALID, "architectures must be a list of names");
    return HEAD_NONE;
  }
  for (int i = 0; i < MODELS_COUNT(classes); i++) {
    const char *ending = strstr(name, classes[i].ending);
    if (ending && !strcmp(ending, classes[i].ending) && (classes[i].head & (allowed | HEAD_NONE))) {
      return classes[i].head;
    }
  }
  CONFIG_FAIL(n, PIPIT_UNSUPPORTED,
              "pipit does not implement the head of %s; export the model to ONNX, or remove "
              "'architectures' to run its encoder alone",
              name);
  return HEAD_NONE;
}

int64_t config_label_count(net *n) {
  const json_t *names = value_of(n, "id2label");
  return json_is_object(names) ? (int64_t)json_object_size(names)
                               : config_count(n, "num_labels", 2);
}
