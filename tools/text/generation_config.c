#include "tools/text/generation_config.h"

#include <math.h>

#include "engine/api.h"
#include "models/folder.h"

#define USUAL_TOP_K 50  // as in transformers

static const char *const honoured[] = {
    "do_sample",    "repetition_penalty", "max_new_tokens", "max_length",
    "bos_token_id", "eos_token_id",       "stop_strings",   NULL};
static const char *const of_sampling[] = {"temperature", "top_k", "top_p", NULL};
// These change nothing in the text of one reply.
static const char *const harmless[] = {
    "pad_token_id",         "transformers_version",    "use_cache",
    "cache_implementation", "return_dict_in_generate", NULL};
// These are off at 1. Any other key is off at 0, or when it is false or empty.
static const char *const factors[] = {"temperature",
                                      "top_p",
                                      "num_beams",
                                      "num_beam_groups",
                                      "num_return_sequences",
                                      "length_penalty",
                                      "typical_p",
                                      "encoder_repetition_penalty",
                                      "guidance_scale",
                                      NULL};

static bool is_off(const char *key, const json_t *value) {
  if (!strcmp(key, "top_k") && json_number_value(value) == USUAL_TOP_K) return true;
  if (json_is_number(value)) return json_number_value(value) == (word_index(key, factors) >= 0);
  return json_is_null(value) || json_is_false(value) ||
         (json_is_array(value) && !json_array_size(value));
}

static void name_idle_keys(const json_t *file, bool samples, const pipit_runner_options *runner) {
  const char *key;
  const json_t *value;
  json_object_foreach((json_t *)file, key, value) {
    bool is_read = word_index(key, honoured) >= 0 || word_index(key, harmless) >= 0;
    if (is_read || *key == '_' || is_off(key, value)) continue;
    if (word_index(key, of_sampling) < 0) {
      api_notice(runner, GENERATION_CONFIG " sets %s, which pipit does not implement", key);
    } else if (!samples) {
      api_notice(runner, GENERATION_CONFIG " sets %s, which has no effect without do_sample", key);
    }
  }
}

pipit_status sampling_check(const pipit_sampling *s) {
  OP_REQUIRE(s->temperature >= 0 && isfinite(s->temperature),
             "temperature is %g, and must be 0 or more", s->temperature);
  OP_REQUIRE(s->top_p >= 0 && s->top_p <= 1, "top_p is %g, and must be from 0 to 1", s->top_p);
  OP_REQUIRE(s->repetition_penalty >= 0 && isfinite(s->repetition_penalty),
             "repetition_penalty is %g, and must be 0 or more", s->repetition_penalty);
  return PIPIT_OK;
}

static pipit_status read_sampling(const json_t *file, bool samples, pipit_sampling *s) {
  *s = (pipit_sampling){sizeof *s, .temperature = 1, .top_p = 1, .repetition_penalty = 1};
  double top_k = json_is_null(json_object_get(file, "top_k")) ? 0 : USUAL_TOP_K;
  OP_TRY(setting_number(file, "temperature", &s->temperature));
  OP_TRY(setting_number(file, "top_k", &top_k));
  OP_TRY(setting_number(file, "top_p", &s->top_p));
  OP_TRY(setting_number(file, "repetition_penalty", &s->repetition_penalty));
  OP_REQUIRE(top_k == floor(top_k), "top_k is not a whole number");
  s->top_k = (size_t)fmin(fmax(top_k, 0), INT32_MAX);  // some files turn it off with -1
  if (s->top_p == 0) s->top_k = 1;  // transformers then keeps only the best token
  if (!samples) s->temperature = 0;
  return sampling_check(s);
}

static bool is_id(const json_t *value) {
  double number = json_number_value(value);
  return json_is_number(value) && number == floor(number) && fabs(number) <= INT32_MAX;
}

static bool is_stop_string(const json_t *value) { return json_string_length(value) > 0; }

// The key holds one item, or a list of them. A list that an earlier file gave stays.
static pipit_status read_list(const json_t *file, const char *key, bool (*is_item)(const json_t *),
                              const char *item_name, json_t **list) {
  json_t *value = json_object_get(file, key), *item;
  if (*list || !setting_is_given(value)) return PIPIT_OK;
  *list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
  if (!*list) return OP_NO_MEMORY();
  size_t i;
  json_array_foreach(*list, i, item) {
    OP_REQUIRE(is_item(item), "%s is neither %s nor a list of them", key, item_name);
  }
  return PIPIT_OK;
}

static pipit_status read_ids(const json_t *file, generation_config *config) {
  const json_t *start = json_object_get(file, "bos_token_id");
  if (config->start_id < 0 && is_id(start)) config->start_id = (int32_t)json_number_value(start);
  return read_list(file, "eos_token_id", is_id, "an id", &config->stop_ids);
}

static pipit_status read_all(const json_t *file, const pipit_runner_options *runner,
                             generation_config *config) {
  bool samples = false;
  OP_TRY(setting_flag(file, "do_sample", &samples));
  OP_TRY(read_sampling(file, samples, &config->sampling));
  OP_TRY(setting_count(file, "max_new_tokens", &config->max_new_tokens));
  OP_TRY(setting_count(file, "max_length", &config->max_length));
  OP_TRY(read_list(file, "stop_strings", is_stop_string, "a text", &config->stop_strings));
  name_idle_keys(file, samples, runner);
  return read_ids(file, config);
}

pipit_status generation_config_read(const char *folder, const pipit_runner_options *runner,
                                    generation_config *config) {
  config->start_id = -1;
  const char *const names[] = {GENERATION_CONFIG, MODELS_CONFIG};
  for (int i = 0; i < OP_COUNT(names); i++) {
    json_t *file;
    OP_TRY(models_json_read(folder, names[i], &file));
    pipit_status status = i == 0 ? read_all(file, runner, config) : read_ids(file, config);
    json_decref(file);
    OP_TRY_IN(status, "%s", models_path_join(folder, names[i]).text);
  }
  return PIPIT_OK;
}

void generation_config_free(generation_config *config) {
  json_decref(config->stop_ids);
  json_decref(config->stop_strings);
}
