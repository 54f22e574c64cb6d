// Reads the objects of tokenizer.json, and refuses what pipit does not know in them.
#ifndef TOOLS_TEXT_TOKENIZER_FIELDS_H
#define TOOLS_TEXT_TOKENIZER_FIELDS_H

#include <jansson.h>

#include "tools/text/tokenizer/span.h"

// The most steps that a normalizer, a pre-tokenizer or a decoder may have.
#define MAX_STEPS 32

typedef enum field_type {
  FIELD_ANY,        // json_t *
  FIELD_OBJECT,     // json_t *
  FIELD_LIST,       // json_t *
  FIELD_BOOL,       // bool
  FIELD_INT,        // int32_t, not negative
  FIELD_TEXT,       // span, which lives as long as the JSON
  FIELD_CHARACTER,  // the same, of one character
} field_type;

typedef struct field {
  const char *key;
  field_type type;
  void *value;  // keeps its default if the key is absent or null; NULL if it changes no result
  bool required;
} field;

#define REQUIRED true

// Converts one value. `value` may be NULL.
pipit_status field_convert(json_t *value, field wanted);
// Reads one key of an object that may have others, or that is NULL.
pipit_status field_read(json_t *object, field wanted);
// Reads an object that has no other keys than these and "type".
pipit_status fields_read(json_t *object, const field *fields, int count);

#define FIELDS_READ(object, ...) \
  fields_read(object, (field[]){__VA_ARGS__}, OP_COUNT(((field[]){__VA_ARGS__})))

// The index of a key's text among `choices`, which end with NULL.
pipit_status field_choose(json_t *object, const char *key, const char *const *choices, int *index);

// One type of a part, such as the normalizer "Strip".
typedef struct part_reader {
  const char *type;
  pipit_status (*read)(json_t *object, void *part);
} part_reader;

// Calls the reader for the object's type, or for each step of a Sequence, which lists them under
// `steps_key`. `object` may be NULL.
pipit_status part_read(json_t *object, const char *steps_key, const part_reader *readers, int count,
                       void *part);

#endif  // TOOLS_TEXT_TOKENIZER_FIELDS_H
