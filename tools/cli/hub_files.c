#include "tools/cli/hub_files.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models/files.h"
#include "models/folder.h"
#include "tools/cli/hub.h"
#include "tools/text/language_model.h"
#include "tools/text/tokens.h"

#define MODULES "modules.json"
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const tokenizer_settings[] = {"tokenizer_config.json", "special_tokens_map.json",
                                                 "added_tokens.json", NULL};
static const char *const older_vocabularies[] = {"vocab.txt", "vocab.json", "merges.txt", NULL};
static const char *const pooling_settings[] = {MODULES, "sentence_bert_config.json",
                                               "config_sentence_transformers.json", NULL};

typedef struct survey {
  const char *folder;
  const json_t *asked;
  const json_t *listing;  // every file of the repository, where hf has cached that
  json_t *config;
  hub_gaps gaps;
} survey;

// How much speaks for a download when a file is not in the cache.
typedef enum urgency {
  ALONG,     // nothing: this command does not read it, but the next may
  OPTIONAL,  // the listing, if it has the file
  EXPECTED,  // models of this kind have it
  ESSENTIAL,
} urgency;

static bool is_cached(const survey *s, const char *name) {
  return s->folder && is_file_in(s->folder, name);
}

// What the cache keeps about the commit of a snapshot, which is REPOSITORY/snapshots/COMMIT.
static models_path record_of(const char *snapshot, const char *kind, const char *extension) {
  const char *commit = path_name(snapshot);
  int repository = (int)(commit - snapshot - strlen("snapshots/"));
  models_path path;
  snprintf(path.text, sizeof path.text, "%.*s%s/%s%s", repository, snapshot, kind, commit,
           extension);
  return path;
}

// Whether the file is not cached, and the repository is not known to lack it.
static bool may_come(const survey *s, const char *name) {
  if (is_cached(s, name) || json_object_get(s->asked, name)) return false;
  if (s->listing) return json_object_get(s->listing, name);
  return !s->folder || !is_file_in(record_of(s->folder, ".no_exist", "").text, name);
}

// Names from a model's files become hf's arguments, and part of a command that a user may paste. So
// they must be no option, pattern or folder, and must need no quotes.
static bool is_plain_name(const char *name) {
  for (const char *at = name; *at; at++) {
    if (!isalnum((unsigned char)*at) && !strchr("_-+./", *at)) return false;
  }
  return models_stays_in_folder(name) && *name != '-' && *path_name(name);
}

static bool want(survey *s, const char *name, urgency level) {
  if (!is_plain_name(name) || !may_come(s, name)) return false;
  char *copy = format_text("%s", name);
  text_list_take(&s->gaps.names, copy);
  s->gaps.suspected |= level >= EXPECTED || (level == OPTIONAL && s->listing);
  if (level == ESSENTIAL && !s->gaps.essential) s->gaps.essential = copy;
  return true;
}

static bool want_each(survey *s, const char *const *names, urgency level) {
  bool any = false;
  for (; *names; names++) any |= want(s, *names, level);
  return any;
}

// NULL for a damaged file too, which is reported when the model is loaded.
static json_t *read_json(const char *folder, const char *name) {
  models_bytes file;
  json_t *value = NULL;
  if (!folder || models_file_map(models_path_join(folder, name).text, &file) != PIPIT_OK)
    return NULL;
  (void)!models_json_parse(file, &value);
  models_file_unmap(file);
  return value;
}

static void want_tokenizer(survey *s, bool needed) {
  bool has_older =
      is_cached(s, "vocab.txt") || (is_cached(s, "vocab.json") && is_cached(s, "merges.txt"));
  urgency vocabulary = !needed ? ALONG : has_older ? OPTIONAL : ESSENTIAL;
  want(s, "tokenizer.json", vocabulary);
  if (!is_cached(s, "tokenizer.json")) want_each(s, older_vocabularies, vocabulary);
  want_each(s, tokenizer_settings, needed ? OPTIONAL : ALONG);
}

static void want_pooling(survey *s, bool needed) {
  // transformers fetches an encoder without these files, and the vectors would then be others.
  const char *class =
      json_string_value(json_array_get(json_object_get(s->config, "architectures"), 0));
  bool headless = class && !strstr(class, "For") && !is_cached(s, MODULES);
  want(s, MODULES, !needed ? ALONG : headless ? EXPECTED : OPTIONAL);
  want_each(s, pooling_settings + 1, needed ? OPTIONAL : ALONG);
  json_t *modules = read_json(s->folder, MODULES), *module;
  size_t i;
  json_array_foreach(modules, i, module) {
    const char *place = json_string_value(json_object_get(module, "path"));
    const char *type = json_string_value(json_object_get(module, "type"));
    if (!place || !*place || !type || strstr(type, "Normalize")) continue;
    want(s, models_path_join(place, MODELS_CONFIG).text, needed ? ESSENTIAL : ALONG);
    if (strstr(type, "Dense")) {
      want(s, models_path_join(place, MODELS_WEIGHTS).text, needed ? ESSENTIAL : ALONG);
    }
  }
  json_decref(modules);
}

// Without these files a chat model would still run, but would not answer as it should.
static void want_generation(survey *s, bool needed) {
  s->gaps.suspected |= needed && may_come(s, TOKENIZER_CONFIG);
  want(s, GENERATION_CONFIG, needed ? EXPECTED : ALONG);
  want(s, CHAT_TEMPLATE_FILE, needed ? OPTIONAL : ALONG);
}

// Returns whether the weights are cached or may come in this format.
static bool want_safetensors(survey *s) {
  if (is_cached(s, MODELS_WEIGHTS)) return true;
  if (!is_cached(s, MODELS_SHARD_INDEX)) {
    return want_each(s, NAMES(MODELS_WEIGHTS, MODELS_SHARD_INDEX), ESSENTIAL);
  }
  json_t *index = read_json(s->folder, MODELS_SHARD_INDEX), *shards = json_object(), *shard;
  const char *name;
  json_object_foreach(json_object_get(index, "weight_map"), name, shard) {
    if (json_is_string(shard)) json_object_set(shards, json_string_value(shard), shard);
  }
  json_object_foreach(shards, name, shard) want(s, name, ESSENTIAL);
  json_decref(shards);
  json_decref(index);
  return true;
}

// Exporters put the weights of a large model beside it, under one of these names.
static void want_onnx_data(survey *s, const char *model, urgency level) {
  for (const char *const *suffix = NAMES("_data", ".data"); *suffix; suffix++) {
    char *name = format_text("%s%s", model, *suffix);
    want(s, name, level);
    free(name);
  }
}

// Returns how many ONNX files the listing has, and gives the first.
static int count_listed_onnx(const survey *s, const char **first) {
  int count = 0;
  const char *name;
  const json_t *entry;
  json_object_foreach((json_t *)s->listing, name, entry) {
    const char *extension = strrchr(name, '.');
    if (extension && !strcasecmp(extension, ".onnx") && is_plain_name(name) && count++ == 0)
      *first = name;
  }
  return count;
}

// In the order of models_find_onnx(). Repositories hold many variants, so it takes one at a time.
static void want_onnx(survey *s, urgency level) {
  const char *listed = NULL;
  bool is_only = count_listed_onnx(s, &listed) == 1 &&
                 !strchr(listed + (strncmp(listed, "onnx/", 5) ? 0 : 5), '/');
  for (const char *const *name = NAMES("model.onnx", "onnx/model.onnx", is_only ? listed : NULL);
       *name; name++) {
    if (!want(s, *name, level)) continue;
    want_onnx_data(s, *name, ALONG);
    return;
  }
  if (listed) s->gaps.onnx_choice = format_text("%s", listed);
}

static void want_weights(survey *s) {
  char *onnx = NULL;
  // Several ONNX files are an error that a download would not cure.
  if (s->folder && is_folder(s->folder) && models_find_onnx(s->folder, &onnx) != PIPIT_OK) return;
  if (onnx) {
    want_onnx_data(s, onnx + strlen(s->folder) + 1, OPTIONAL);
    free(onnx);
    return;
  }
  // The config comes first, so that no weights are fetched that pipit would then refuse.
  if (may_come(s, MODELS_CONFIG)) {
    s->gaps.suspected = true;
    s->gaps.essential = MODELS_CONFIG;
    return;
  }
  const char *type = json_string_value(json_object_get(s->config, "model_type"));
  if (models_has_architecture(type)) {
    if (!want_safetensors(s)) want_onnx(s, ESSENTIAL);
  } else {
    // Failing an export, the loader's refusal of the type says more than a failed download does.
    want_onnx(s, s->config && !s->listing ? EXPECTED : ESSENTIAL);
  }
}

hub_gaps hub_find_gaps(const char *folder, hub_need need, const json_t *asked) {
  json_t *tree = folder ? read_json("", record_of(folder, "trees", ".json").text) : NULL;
  survey s = {folder, asked, json_object_get(tree, "files"), read_json(folder, MODELS_CONFIG)};
  want(&s, MODELS_CONFIG, OPTIONAL);
  want_tokenizer(&s, need & HUB_TOKENIZER);
  const char *type = json_string_value(json_object_get(s.config, "model_type"));
  if (need & HUB_GENERATION || decoder_has_architecture(type)) {
    want_generation(&s, need & HUB_GENERATION);
  } else if (need & HUB_MODEL) {
    bool for_pictures = json_object_get(s.config, "num_channels");
    want(&s, HUB_PREPROCESSOR_CONFIG, for_pictures ? EXPECTED : OPTIONAL);
    want_pooling(&s, need & HUB_POOLING);
  }
  if (json_object_get(s.config, "num_mel_bins") && need & HUB_GENERATION) {
    want(&s, HUB_PREPROCESSOR_CONFIG, OPTIONAL);
  }
  if (need & HUB_MODEL) want_weights(&s);
  json_decref(s.config);
  json_decref(tree);
  return s.gaps;
}

void hub_gaps_free(hub_gaps *gaps) {
  text_list_free(&gaps->names);
  free(gaps->onnx_choice);
}
