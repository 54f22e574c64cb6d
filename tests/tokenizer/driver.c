// Usage: driver < REQUESTS
// Makes the tokenizer's calls for the Python tests. It reads one JSON request a line, and answers
// each with a line: an object with "error" and "status", or else the result.
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/text/tokenizer/tokenizer.h"

static tokenizer *current;
// One output serves every tokenizer, as it may in an application.
static tokenizer_output output;

static tokenizer_text text_of(json_t *string) {
  return (tokenizer_text){json_string_value(string), json_string_length(string)};
}

static json_t *failure(pipit_status status) {
  return json_pack("{ss si}", "error", pipit_last_error(), "status", status);
}

static json_t *list_of(const int32_t *numbers, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(numbers[i]));
  return list;
}

static json_t *load(json_t *folder, json_t *json) {
  tokenizer_destroy(current);
  pipit_status status = folder ? tokenizer_load(json_string_value(folder), &current)
                               : tokenizer_load_memory(text_of(json), &current);
  if (status != PIPIT_OK) return failure(status);
  return json_pack("{si si sI}", "id_count", tokenizer_id_count(current), "pad_id",
                   tokenizer_pad_id(current), "max_length",
                   (json_int_t)tokenizer_max_length(current));
}

// An item is a text, or a list of two.
static json_t *encode(json_t *item, json_t *request) {
  tokenizer_options options = {json_is_true(json_object_get(request, "omit_special_tokens")),
                               json_is_true(json_object_get(request, "special_tokens_as_text")),
                               (size_t)json_integer_value(json_object_get(request, "max_length"))};
  bool is_pair = json_is_array(item);
  tokenizer_text text = text_of(is_pair ? json_array_get(item, 0) : item);
  tokenizer_text pair = text_of(json_array_get(item, 1));
  pipit_status status = tokenizer_encode(current, text, is_pair ? &pair : NULL, &options, &output);
  if (status != PIPIT_OK) return failure(status);
  if (!json_is_true(json_object_get(request, "details"))) return list_of(output.ids, output.count);
  return json_pack("[oob]", list_of(output.ids, output.count),
                   list_of(output.type_ids, output.count), output.truncated);
}

static json_t *decode(json_t *list, json_t *request) {
  size_t count = json_array_size(list);
  int32_t *ids = calloc(count + 1, sizeof *ids);
  for (size_t i = 0; i < count; i++) ids[i] = (int32_t)json_integer_value(json_array_get(list, i));
  bool skip = json_is_true(json_object_get(request, "skip_special_tokens"));
  pipit_status status = tokenizer_decode(current, ids, count, skip, &output);
  free(ids);
  return status == PIPIT_OK ? json_stringn(output.text.data, output.text.size) : failure(status);
}

// An id gives its token, and a token its id.
static json_t *look_up(json_t *item, json_t *request) {
  if (json_is_string(item)) return json_integer(tokenizer_id(current, text_of(item)));
  tokenizer_text token = tokenizer_token(current, (int32_t)json_integer_value(item));
  return token.data ? json_stringn(token.data, token.size) : json_null();
}

static json_t *answer(json_t *request) {
  static const struct {
    const char *key;
    json_t *(*call)(json_t *item, json_t *request);
  } calls[] = {{"encode", encode}, {"decode", decode}, {"look_up", look_up}};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
    json_t *items = json_object_get(request, calls[i].key);
    if (!items) continue;
    json_t *results = json_array();
    for (size_t n = 0; n < json_array_size(items); n++) {
      if (json_array_append_new(results, calls[i].call(json_array_get(items, n), request))) abort();
    }
    return results;
  }
  return load(json_object_get(request, "folder"), json_object_get(request, "json"));
}

int main(void) {
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
    if (!request) abort();
    json_t *reply = answer(request);
    char *text = json_dumps(reply, JSON_COMPACT);
    if (!text) abort();
    puts(text);
    fflush(stdout);
    free(text);
    json_decref(reply);
    json_decref(request);
  }
  free(line);
  tokenizer_output_free(&output);
  tokenizer_destroy(current);
  return 0;
}
