#include "tools/audio/rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models/folder.h"
#include "models/whisper.h"
#include "tools/audio/languages.h"

#define PREPROCESSOR_CONFIG "preprocessor_config.json"
#define LONGEST_PROMPT 3
// The vocabularies of the models for English alone are smaller.
#define MULTILINGUAL_VOCABULARY 51865

typedef struct reading {
  whisper_rules *rules;
  const json_t *settings;
  const tokenizer *words;
} reading;

static bool is_token(const whisper_rules *rules, const json_t *value) {
  double id = json_is_number(value) ? json_number_value(value) : -1;
  return id >= 0 && id < rules->vocabulary && id == floor(id);
}

// From `object`, or else by its spelling, since older folders list few.
static pipit_status read_token(const reading *r, const json_t *object, const char *key,
                               const char *spelling, int32_t *token) {
  const json_t *value = json_object_get(object, key);
  if (json_array_size(value) == 1) value = json_array_get(value, 0);
  if (setting_is_given(value)) {
    OP_REQUIRE(is_token(r->rules, value), "%s is not one of the model's tokens", key);
    *token = (int32_t)json_number_value(value);
    return PIPIT_OK;
  }
  *token = tokenizer_id(r->words, (tokenizer_text){spelling, strlen(spelling)});
  OP_REQUIRE(*token >= 0 && *token < r->rules->vocabulary,
             "it has no %s, and the tokenizer has no %s", key, spelling);
  return PIPIT_OK;
}

static pipit_status read_special_tokens(const reading *r) {
  whisper_rules *rules = r->rules;
  OP_TRY(read_token(r, r->settings, "eos_token_id", "<|endoftext|>", &rules->end));
  OP_TRY(
      read_token(r, r->settings, "decoder_start_token_id", "<|startoftranscript|>", &rules->start));
  OP_TRY(read_token(r, r->settings, "no_timestamps_token_id", "<|notimestamps|>",
                    &rules->no_timestamps));
  rules->no_speech = rules->no_timestamps - 1;
  rules->first_timestamp = rules->no_timestamps + 1;
  OP_REQUIRE(rules->end < rules->no_timestamps && rules->first_timestamp < rules->vocabulary,
             "no_timestamps_token_id must lie after eos_token_id, and before the timestamps");
  return PIPIT_OK;
}

static pipit_status add_language(whisper_rules *rules, const char *spelling, int32_t token) {
  OP_SUPPORT(rules->language_count < RULES_MOST_LANGUAGES, "it has more than %d languages",
             RULES_MOST_LANGUAGES);
  whisper_language *language = &rules->languages[rules->language_count++];
  language->token = token;
  OP_REQUIRE(spelling && sscanf(spelling, "<|%15[-_a-zA-Z0-9]|>", language->code) == 1,
             "the token %d is not spelt as a language, such as <|en|>", token);
  return PIPIT_OK;
}

static pipit_status read_languages(const reading *r) {
  whisper_rules *rules = r->rules;
  json_t *listed = json_object_get(r->settings, "lang_to_id"), *token;
  bool multilingual = json_object_size(listed) || rules->vocabulary >= MULTILINGUAL_VOCABULARY;
  OP_TRY(setting_flag(r->settings, "is_multilingual", &multilingual));
  if (!multilingual) return PIPIT_OK;
  const json_t *tasks = json_object_get(r->settings, "task_to_id");
  OP_TRY(read_token(r, tasks, "translate", "<|translate|>", &rules->translate));
  OP_TRY(read_token(r, tasks, "transcribe", "<|transcribe|>", &rules->transcribe));
  const char *spelling;
  json_object_foreach(listed, spelling, token) {
    OP_REQUIRE(is_token(rules, token), "lang_to_id gives %s none of the model's tokens", spelling);
    OP_TRY(add_language(rules, spelling, (int32_t)json_number_value(token)));
  }
  for (int32_t id = rules->start + 1; !json_object_size(listed) && id < rules->translate; id++) {
    OP_TRY(add_language(rules, tokenizer_token(r->words, id).data, id));
  }
  return PIPIT_OK;
}

pipit_status rules_find_language(const whisper_rules *rules, const char *name,
                                 const whisper_language **language) {
  *language = NULL;
  if (!rules->language_count) {
    OP_REQUIRE(language_is_named("en", name), "the model knows only English, and not '%s'", name);
    return PIPIT_OK;
  }
  for (int i = 0; i < rules->language_count; i++) {
    *language = &rules->languages[i];
    if (language_is_named((*language)->code, name)) return PIPIT_OK;
  }
  op_message_set("the model does not know the language '%.100s'; it knows", name);
  for (int i = 0; i < rules->language_count; i++) {
    op_message_set("%s %s", pipit_last_error(), rules->languages[i].code);
  }
  return PIPIT_INVALID;
}

// A model that was tuned for one language or task may name it, in the old way or the new.
static pipit_status read_usual_prompt(const reading *r) {
  whisper_rules *rules = r->rules;
  const char *language = NULL, *task = NULL;
  OP_TRY(setting_string(r->settings, "language", &language));
  OP_TRY(setting_string(r->settings, "task", &task));
  OP_REQUIRE(!task || word_index(task, WORDS("transcribe", "translate")) >= 0,
             "task is neither transcribe nor translate");
  rules->usually_translates = rules->language_count && task && !strcmp(task, "translate");
  if (language) return rules_find_language(rules, language, &rules->usual_language);
  const json_t *forced = task ? NULL : json_object_get(r->settings, "forced_decoder_ids"), *pair;
  size_t place;
  json_array_foreach(forced, place, pair) {
    const json_t *token = json_array_get(pair, 1);
    for (int i = 0; i < rules->language_count && is_token(rules, token); i++) {
      double id = json_number_value(token);
      if (id == rules->languages[i].token) rules->usual_language = &rules->languages[i];
      rules->usually_translates |= id == rules->translate;
    }
  }
  return PIPIT_OK;
}

static pipit_status read_list(const reading *r, const char *key, token_list *list) {
  const json_t *given = json_object_get(r->settings, key), *token;
  OP_REQUIRE(!setting_is_given(given) || json_is_array(given), "%s is not a list", key);
  list->ids = calloc(json_array_size(given) + 1, sizeof *list->ids);
  if (!list->ids) return OP_NO_MEMORY();
  size_t i;
  json_array_foreach(given, i, token) {
    OP_REQUIRE(json_is_number(token), "%s holds something other than numbers", key);
    // The defaults of transformers go beyond a small vocabulary.
    if (is_token(r->rules, token)) list->ids[list->count++] = (int32_t)json_number_value(token);
  }
  return PIPIT_OK;
}

static pipit_status read_limits(const reading *r) {
  whisper_rules *rules = r->rules;
  rules->most_tokens = rules->context;
  OP_TRY(setting_count(r->settings, "max_length", &rules->most_tokens));
  OP_TRY(setting_count(r->settings, "max_new_tokens", &rules->most_tokens));
  double last = rules->vocabulary - 1 - rules->first_timestamp, latest = last;
  OP_TRY(setting_number(r->settings, "max_initial_timestamp_index", &latest));
  rules->latest_first_timestamp = rules->first_timestamp + (int32_t)fmin(fmax(latest, 0), last);
  // These are the values of Whisper's paper.
  rules->no_speech_probability = 0.6;
  rules->log_probability = -1;
  OP_TRY(setting_number(r->settings, "no_speech_threshold", &rules->no_speech_probability));
  return setting_number(r->settings, "logprob_threshold", &rules->log_probability);
}

static void list_ignored(const reading *r) {
  static const struct {
    const char *key;
    double neutral;
  } unimplemented[] = {{"bad_words_ids"},
                       {"compression_ratio_threshold"},
                       {"condition_on_prev_tokens"},
                       {"do_sample"},
                       {"min_length"},
                       {"min_new_tokens"},
                       {"no_repeat_ngram_size"},
                       {"num_beams", 1},
                       {"repetition_penalty", 1},
                       {"sequence_bias"}};
  char *list = r->rules->ignored;
  for (int i = 0; i < OP_COUNT(unimplemented); i++) {
    const json_t *value = json_object_get(r->settings, unimplemented[i].key);
    if (!setting_is_given(value) || json_is_false(value)) continue;
    if (json_is_number(value) && json_number_value(value) == unimplemented[i].neutral) continue;
    size_t used = strlen(list);
    snprintf(list + used, sizeof r->rules->ignored - used, "%s%s", used ? ", " : "",
             unimplemented[i].key);
  }
}

static pipit_status read_settings(const reading *r, bool are_for_generation) {
  OP_TRY(read_special_tokens(r));
  OP_TRY(read_languages(r));
  // config.json of the original models forces English, though they know many languages.
  if (are_for_generation) OP_TRY(read_usual_prompt(r));
  OP_TRY(read_list(r, "suppress_tokens", &r->rules->suppressed));
  OP_TRY(read_list(r, "begin_suppress_tokens", &r->rules->suppressed_first));
  list_ignored(r);
  return read_limits(r);
}

pipit_status rules_read(whisper_rules *rules, const char *folder, const json_t *config,
                        const tokenizer *words) {
  rules->context = WHISPER_USUAL_CONTEXT;
  OP_TRY(setting_count(config, "max_target_positions", &rules->context));
  OP_REQUIRE(rules->context > LONGEST_PROMPT, "max_target_positions leaves no room for a text");
  json_t *generation;
  OP_TRY(models_json_read(folder, GENERATION_CONFIG, &generation));
  const char *file = generation ? GENERATION_CONFIG : MODELS_CONFIG;
  pipit_status status =
      read_settings(&(reading){rules, generation ? generation : config, words}, generation);
  json_decref(generation);
  OP_TRY_IN(status, "%s", models_path_join(folder, file).text);
  return PIPIT_OK;
}

void rules_free(whisper_rules *rules) {
  free(rules->suppressed.ids);
  free(rules->suppressed_first.ids);
}

static pipit_status check_features(const json_t *settings, int64_t frames, int64_t bands) {
  const struct {
    const char *key;
    double value;
  } fixed[] = {{"chunk_length", (double)frames * MEL_HOP / MEL_SAMPLE_RATE},
               {"dither", 0},
               {"feature_size", (double)bands},
               {"hop_length", MEL_HOP},
               {"n_fft", MEL_FRAME_LENGTH},
               {"padding_value", 0},
               {"sampling_rate", MEL_SAMPLE_RATE}};
  for (int i = 0; i < OP_COUNT(fixed); i++) {
    double value = fixed[i].value;
    OP_TRY(setting_number(settings, fixed[i].key, &value));
    OP_SUPPORT(value == fixed[i].value, "%s is %g, and pipit runs this model only with %g",
               fixed[i].key, value, fixed[i].value);
  }
  return PIPIT_OK;
}

pipit_status rules_check_features(const char *folder, int64_t frames, int64_t bands) {
  json_t *settings;
  OP_TRY(models_json_read(folder, PREPROCESSOR_CONFIG, &settings));
  pipit_status status = check_features(settings, frames, bands);
  json_decref(settings);
  OP_TRY_IN(status, "%s", models_path_join(folder, PREPROCESSOR_CONFIG).text);
  return PIPIT_OK;
}
