#include "tools/cli/run_names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/print.h"

int length_without_extension(const char *path) {
  const char *name = path_name(path), *dot = strrchr(name + strspn(name, "."), '.');
  return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

// Counts a use of the name, whatever its case, since some file systems ignore that.
static json_int_t count_use(json_t *used_names, const char *name) {
  char *key = format_text("%s", name);
  for (char *at = key; *at; at++) *at = (char)tolower((uint8_t)*at);
  json_int_t uses = json_integer_value(json_object_get(used_names, key)) + 1;
  json_object_set_new_nocheck(used_names, key, json_integer(uses));
  free(key);
  return uses;
}

static char *name_run(json_t *used_names, const char *file) {
  char *stem = format_text("%.*s", length_without_extension(path_name(file)), path_name(file));
  json_int_t uses = count_use(used_names, stem);
  if (uses == 1) return stem;
  for (;; uses = count_use(used_names, stem)) {
    char *numbered = format_text("%s-%lld", stem, uses);
    if (count_use(used_names, numbered) == 1) {
      free(stem);
      return numbered;
    }
    free(numbered);
  }
}

void run_names_make(const text_list *files, text_list *names) {
  json_t *used_names = json_object();
  for (size_t i = 0; i < files->count; i++) {
    text_list_take(names, name_run(used_names, files->items[i]));
  }
  json_decref(used_names);
}
