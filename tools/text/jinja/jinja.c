// From JSON and UTF-8 to the interpreter's values, and back.
#include "tools/text/jinja/jinja.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "tools/text/jinja/interpreter.h"

#define MOST_SOURCE_BYTES ((size_t)1 << 20)
// The limits start as those for an input of this size.
#define BASE_INPUT_BYTES 16384

static value from_json(jinja *j, const json_t *json, const char *quoted_key, uint32_t mark) {
  if (json_is_null(json)) return NONE;
  if (json_is_boolean(json)) return BOOLEAN(json_is_true(json));
  if (json_is_integer(json)) return INTEGER(json_integer_value(json));
  if (json_is_string(json)) {
    jinja_allow_for(j, json_string_length(json) + sizeof(value));
    return STRING(string_from_utf8(j, json_string_value(json), json_string_length(json), mark));
  }
  value made = value_create(j, json_is_array(json) ? VALUE_LIST : VALUE_DICT);
  const json_t *item;
  const char *key;
  size_t i;
  json_array_foreach(json, i, item) list_add(j, made.list, from_json(j, item, quoted_key, mark));
  json_object_foreach((json_t *)json, key, item) {
    value member = from_json(j, item, quoted_key, strcmp(key, quoted_key) ? mark : STRING_QUOTED);
    dict_set(j, made.dict, STRING(string_of(j, key)), member);
  }
  return made;
}

// Gives the count of offsets at which quoting starts or ends, and stores them unless it gets NULL.
static size_t find_quoted(string s, size_t *offsets) {
  size_t count = 0, offset = 0;
  for (size_t i = 0; i <= s.size; i++) {
    bool quoted = i < s.size && s.codes[i] & STRING_QUOTED;
    if (quoted != count % 2 && offsets) offsets[count] = offset;
    count += quoted != count % 2;
    offset += (size_t)utf8proc_encode_char((int32_t)string_at(s, i), (uint8_t[4]){0});
  }
  return count;
}

static pipit_status render(jinja *j, const char *source, size_t size, const json_t *variables,
                           const char *quoted_key, jinja_output *output) {
  if (setjmp(j->on_failure)) return j->status;
  jinja_allow_for(j, BASE_INPUT_BYTES + size);
  value given = from_json(j, variables, quoted_key, 0);
  const node *tree = jinja_parse(j, jinja_lex(j, string_from_utf8(j, source, size, 0)));
  string rendered = jinja_interpret(j, tree, given.dict);
  const char *text = string_to_utf8(j, rendered, &output->size);
  output->quoted_count = find_quoted(rendered, NULL) / 2;
  output->text = malloc(output->size + 1);
  output->quoted = calloc(output->quoted_count + 1, 2 * sizeof *output->quoted);
  if (!output->text || !output->quoted) return OP_NO_MEMORY();
  memcpy(output->text, text, output->size + 1);
  find_quoted(rendered, output->quoted);
  return PIPIT_OK;
}

pipit_status jinja_render(const char *source, size_t size, const json_t *variables,
                          const char *quoted_key, jinja_output *output) {
  *output = (jinja_output){0};
  OP_SUPPORT(size <= MOST_SOURCE_BYTES, "the template is larger than %zu MiB",
             MOST_SOURCE_BYTES >> 20);
  jinja j = {0};
  pipit_status status = render(&j, source, size, variables, quoted_key, output);
  jinja_free(&j);
  return status;
}

void jinja_output_free(jinja_output *output) {
  free(output->text);
  free(output->quoted);
  *output = (jinja_output){0};
}
