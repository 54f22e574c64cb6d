#include "tools/cli/sources.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "models/files.h"
#include "models/folder.h"
#include "tools/cli/hub.h"

// The same for all links to a file and all spellings of its path. Empty if there is no such file.
static op_text identity_of(const char *path) {
  op_text identity = {""};
  struct stat about;
  if (stat(path, &about) == 0) {
    snprintf(identity.text, sizeof identity.text, "%jx:%jx", (uintmax_t)about.st_dev,
             (uintmax_t)about.st_ino);
  }
  return identity;
}

static void add_file(json_t *sources, const char *path) {
  op_text identity = identity_of(path);
  if (*identity.text && !json_object_get(sources, identity.text)) {
    json_object_set_new(sources, identity.text, json_text(path));
  }
}

// A folder that cannot be listed is reported when it is read.
static void add_input(json_t *sources, const char *path) {
  text_list files = {0};
  if (!is_folder(path)) {
    add_file(sources, path);
  } else if (folder_list(path, false, &files) == PIPIT_OK) {
    for (size_t i = 0; i < files.count; i++) add_file(sources, files.items[i]);
  }
  text_list_free(&files);
}

static void add_model(json_t *sources, const char *path) {
  static const char *const configs[] = {HUB_CONFIG, HUB_PREPROCESSOR_CONFIG, MODELS_SHARD_INDEX};
  if (!strcmp(path, "builtin")) return;
  if (!is_folder(path)) add_file(sources, path);
  for (int i = 0; i < OP_COUNT(configs); i++) {
    char *config = path_join(path, configs[i]);
    add_file(sources, config);
    free(config);
  }
}

// Each module of sentence-transformers has a subfolder.
static void add_text_files(json_t *sources, const char *folder) {
  static const char *const names[] = {"added_tokens.json",
                                      "config_sentence_transformers.json",
                                      "merges.txt",
                                      "modules.json",
                                      "sentence_bert_config.json",
                                      "special_tokens_map.json",
                                      "tokenizer.json",
                                      "tokenizer_config.json",
                                      "vocab.json",
                                      "vocab.txt",
                                      MODELS_CONFIG,
                                      MODELS_WEIGHTS};
  text_list places = {0};
  text_list_take(&places, format_text("%s", folder));
  if (is_file_in(folder, "modules.json")) (void)!folder_list(folder, true, &places);
  for (size_t place = 0; place < places.count; place++) {
    for (int i = 0; i < OP_COUNT(names); i++) {
      add_file(sources, models_path_join(places.items[place], names[i]).text);
    }
  }
  text_list_free(&places);
}

// An ONNX file has its tokenizer beside it, or above its folder.
static void add_text_model(json_t *sources, const char *path) {
  bool is_file = !is_folder(path);
  char *folder = is_file ? format_text("%.*s.", (int)(path_name(path) - path), path) : NULL;
  add_text_files(sources, is_file ? folder : path);
  if (is_file) add_text_files(sources, models_path_join(folder, "..").text);
  free(folder);
}

// A loaded model keeps its file and its external weights mapped. This finds the program itself too.
static void add_mapped_files(json_t *sources) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  char *line = NULL;
  for (size_t room = 0; getline(&line, &room, maps) > 0;) {
    line[strcspn(line, "\n")] = '\0';
    if (strchr(line, '/')) add_file(sources, strchr(line, '/'));
  }
  free(line);
  fclose(maps);
}

json_t *sources_find(const options *given, const char *model_path) {
  json_t *sources = json_object();
  add_model(sources, model_path);
  for (size_t i = 1; i < given->operands.count; i++) add_input(sources, given->operands.items[i]);
  for (size_t i = 0; i < given->inputs.count; i++) {
    // An input's name may hold '=' too.
    for (const char *at = given->inputs.items[i]; (at = strchr(at, '='));) add_input(sources, ++at);
  }
  if (given->labels) add_file(sources, given->labels);
  if (given->lines) add_file(sources, strcmp(given->lines, "-") ? given->lines : "/dev/stdin");
  if (given->lines || given->texts.count) add_text_model(sources, model_path);
  add_mapped_files(sources);
  return sources;
}

const char *sources_name_of(const json_t *sources, const char *path) {
  char *resolved = path_once_made(path);
  const json_t *name = json_object_get(sources, identity_of(resolved).text);
  free(resolved);
  return json_string_value(name);
}

pipit_status sources_protect(const json_t *sources, const char *option, const char *path) {
  const char *source = path ? sources_name_of(sources, path) : NULL;
  OP_REQUIRE(!source, "%s would overwrite %s, which this command reads; write somewhere else",
             option, source);
  return PIPIT_OK;
}
