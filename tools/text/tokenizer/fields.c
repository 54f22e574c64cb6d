#include "tools/text/tokenizer/fields.h"

#include "tools/text/tokenizer/unicode.h"

static bool has_type(json_t *value, field_type type) {
  double number = json_number_value(value);
  switch (type) {
    case FIELD_OBJECT: return json_is_object(value);
    case FIELD_LIST: return json_is_array(value);
    case FIELD_BOOL: return json_is_boolean(value);
    case FIELD_INT:
      return json_is_number(value) && number >= 0 && number <= INT32_MAX &&
             number == (int32_t)number;
    case FIELD_TEXT: return json_is_string(value);
    case FIELD_CHARACTER:
      return json_is_string(value) &&
             json_string_length(value) == utf8_width(json_string_value(value)[0]);
    default: return true;
  }
}

pipit_status field_convert(json_t *value, field wanted) {
  static const char *const names[] = {
      [FIELD_OBJECT] = "an object",   [FIELD_LIST] = "a list",
      [FIELD_BOOL] = "true or false", [FIELD_INT] = "a whole number from 0 to 2^31 - 1",
      [FIELD_TEXT] = "a string",      [FIELD_CHARACTER] = "one character",
  };
  if (!value || json_is_null(value)) {
    OP_REQUIRE(!wanted.required, "'%s' is missing", wanted.key);
    return PIPIT_OK;
  }
  OP_REQUIRE(has_type(value, wanted.type), "'%s' must be %s", wanted.key, names[wanted.type]);
  if (!wanted.value) return PIPIT_OK;
  switch (wanted.type) {
    case FIELD_BOOL: *(bool *)wanted.value = json_is_true(value); break;
    case FIELD_INT: *(int32_t *)wanted.value = (int32_t)json_number_value(value); break;
    case FIELD_TEXT:
    case FIELD_CHARACTER:
      *(span *)wanted.value = (span){json_string_value(value), json_string_length(value)};
      break;
    default: *(json_t **)wanted.value = value;
  }
  return PIPIT_OK;
}

pipit_status field_read(json_t *object, field wanted) {
  return field_convert(json_object_get(object, wanted.key), wanted);
}

pipit_status fields_read(json_t *object, const field *fields, int count) {
  OP_REQUIRE(json_is_object(object), "expected an object");
  const char *key;
  json_t *value;
  json_object_foreach(object, key, value) {
    bool known = strcmp(key, "type") == 0;
    for (int i = 0; i < count; i++) known |= strcmp(key, fields[i].key) == 0;
    OP_SUPPORT(known, "the key '%.*s' is not supported", SPAN_SHOWN(((span){key, strlen(key)})));
  }
  for (int i = 0; i < count; i++) OP_TRY(field_read(object, fields[i]));
  return PIPIT_OK;
}

pipit_status field_choose(json_t *object, const char *key, const char *const *choices, int *index) {
  span text = {0};
  OP_TRY(field_read(object, (field){key, FIELD_TEXT, &text}));
  if (!text.data) return PIPIT_OK;
  for (*index = 0; choices[*index]; ++*index) {
    if (span_is(text, choices[*index])) return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_UNSUPPORTED, "the %s '%.*s' is not supported", key, SPAN_SHOWN(text));
}

pipit_status part_read(json_t *object, const char *steps_key, const part_reader *readers, int count,
                       void *part) {
  if (!object) return PIPIT_OK;
  span type = SPAN("");
  OP_TRY(field_read(object, (field){"type", FIELD_TEXT, &type, REQUIRED}));
  if (span_is(type, "Sequence")) {
    json_t *steps = NULL;
    OP_TRY_IN(FIELDS_READ(object, {steps_key, FIELD_LIST, &steps, REQUIRED}), "Sequence");
    for (size_t i = 0; i < json_array_size(steps); i++) {
      OP_TRY(part_read(json_array_get(steps, i), steps_key, readers, count, part));
    }
    return PIPIT_OK;
  }
  char known[512] = "";
  for (int i = 0; i < count; i++) {
    if (span_is(type, readers[i].type)) {
      OP_TRY_IN(readers[i].read(object, part), "%s", readers[i].type);
      return PIPIT_OK;
    }
    size_t used = strlen(known);
    snprintf(known + used, sizeof known - used, "%s, ", readers[i].type);
  }
  return OP_FAIL(PIPIT_UNSUPPORTED, "the type '%.*s' is not supported; pipit has %sSequence",
                 SPAN_SHOWN(type), known);
}
