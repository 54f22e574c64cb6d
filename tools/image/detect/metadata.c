#include "tools/image/detect/metadata.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tools/image/folder.h"

#define LARGEST_SIZE 16384

const char *metadata_text(const pipit_model *model, const char *key) {
  const pipit_metadata *entry = pipit_model_find_metadata(model, key);
  return entry ? entry->value : "";
}

bool metadata_sizes(const pipit_model *model, const char *key, int sizes[2]) {
  const char *text = metadata_text(model, key);
  char *end;
  long first = strtol(text + strspn(text, "[("), &end, 10);
  long second = *end == ',' ? strtol(end + 1, NULL, 10) : first;
  if (OP_MIN(first, second) < 1 || OP_MAX(first, second) > LARGEST_SIZE) return false;
  sizes[0] = (int)first;
  sizes[1] = (int)second;
  return true;
}

// Takes the character, and the spaces around it.
static bool take(const char **at, char wanted) {
  while (isspace((uint8_t) * *at)) ++*at;
  if (**at != wanted) return false;
  for (++*at; isspace((uint8_t) * *at);) ++*at;
  return true;
}

static bool is_quote(char c) { return c == '\'' || c == '"'; }

// Spells a Python string as JSON does, which needs up to twice the room.
static bool respell_string(const char **text, char *json) {
  const char *at = *text;
  char quote = *at++;
  if (!is_quote(quote)) return false;
  for (*json++ = '"'; *at != quote; at++) {
    if (!*at || (*at == '\\' && !at[1])) return false;
    if (*at == '\\') {
      at++;
      if (*at != '\'') *json++ = '\\';
      json = *at == 'x' ? stpcpy(json, "u00") : (*json = *at, json + 1);
    } else {
      if (*at == '"') *json++ = '\\';
      *json++ = *at;
    }
  }
  stpcpy(json, "\"");
  *text = at + 1;
  return true;
}

// JSON puts quotes round the number.
static bool read_key(const char **at, size_t *id) {
  bool quoted = is_quote(**at);
  const char *digits = *at + quoted;
  char *end;
  *id = strtoul(digits, &end, 10);
  *at = end + (quoted && is_quote(*end));
  return end > digits && take(at, ':');
}

static pipit_status read_names(const char *at, char *room, json_t *labels) {
  static const char wrong[] = "the metadata 'names' is no list or dict of strings";
  bool keyed = take(&at, '{');
  OP_REQUIRE(keyed || take(&at, '['), "%s", wrong);
  for (size_t id = 0; !take(&at, keyed ? '}' : ']'); id++) {
    OP_REQUIRE((!keyed || read_key(&at, &id)) && id < IMAGE_MOST_CLASSES, "%s", wrong);
    json_t *name = respell_string(&at, room) ? json_loads(room, JSON_DECODE_ANY, NULL) : NULL;
    OP_REQUIRE(name, "%s", wrong);
    OP_TRY(image_labels_set(labels, id, name));
    take(&at, ',');
  }
  return PIPIT_OK;
}

pipit_status metadata_names(const pipit_model *model, json_t *labels) {
  const char *text = metadata_text(model, "names");
  if (!*text) return PIPIT_OK;
  char *room = malloc(2 * strlen(text) + 1);
  pipit_status status = room ? read_names(text, room, labels) : OP_NO_MEMORY();
  if (status != PIPIT_OK) json_array_clear(labels);
  free(room);
  return status;
}
