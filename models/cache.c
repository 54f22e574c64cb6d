// Hub names in the Hugging Face cache. CACHE/models--OWNER--MODEL/refs/main holds a commit, and
// snapshots/COMMIT beside it is the model's folder.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models/files.h"
#include "models/folder.h"
#include "models/status.h"

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
enum { LONGEST_NAME_PART = 96 };

static bool is_name_part(const char *text, size_t length) {
  return length > 0 && length <= LONGEST_NAME_PART &&
         strspn(text, WORD_CHARACTERS ".-") == length && strchr(WORD_CHARACTERS, text[0]) &&
         strchr(WORD_CHARACTERS, text[length - 1]);
}

bool models_is_hub_name(const char *text) {
  size_t first = strcspn(text, "/");
  return is_name_part(text, first) && !strstr(text, "--") && !strstr(text, "..") &&
         (!text[first] || is_name_part(text + first + 1, strlen(text + first + 1)));
}

// The first of these variables that is set decides, as in huggingface_hub.
static models_path cache_folder(void) {
  static const struct {
    const char *variable, *below;
  } places[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "hub"},
      {"XDG_CACHE_HOME", "huggingface/hub"},
      {"HOME", ".cache/huggingface/hub"},
  };
  for (int i = 0; i < MODELS_COUNT(places); i++) {
    const char *value = getenv(places[i].variable), *home = getenv("HOME");
    if (!value || !*value) continue;
    // A Dockerfile or a service's settings leave the tilde as it is.
    if (!home || strncmp(value, "~/", 2)) return models_path_join(value, places[i].below);
    return models_path_join(models_path_join(home, value + 2).text, places[i].below);
  }
  return (models_path){"~/.cache/huggingface/hub"};
}

static bool find_snapshot(const char *repository, models_path *snapshot) {
  FILE *reference = fopen(models_path_join(repository, "refs/main").text, "re");
  if (!reference) return false;
  char commit[65];
  bool named = fscanf(reference, "%64[" WORD_CHARACTERS "]", commit) == 1;
  fclose(reference);
  if (!named) return false;
  *snapshot = models_path_join(models_path_join(repository, "snapshots").text, commit);
  return true;
}

pipit_status models_find_cached(const char *name, char **folder) {
  *folder = NULL;
  MODELS_REQUIRE(models_is_hub_name(name), "'%s' is not a name of the form owner/model", name);
  int first = (int)strcspn(name, "/");
  char repository[2 * LONGEST_NAME_PART + 16];
  snprintf(repository, sizeof repository, "models--%.*s%s%s", first, name, name[first] ? "--" : "",
           name[first] ? name + first + 1 : "");
  models_path cache = cache_folder(), snapshot;
  if (!find_snapshot(models_path_join(cache.text, repository).text, &snapshot)) {
    return MODELS_FAIL(PIPIT_IO_ERROR,
                       "%s is neither a path nor a model in the cache %s; to fetch it, run "
                       "'hf download %s'",
                       name, cache.text, name);
  }
  *folder = strdup(snapshot.text);
  return *folder ? PIPIT_OK : MODELS_NO_MEMORY();
}
