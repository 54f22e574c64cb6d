// A template's values, and what Python's operators do with them.
#ifndef TOOLS_TEXT_JINJA_VALUE_H
#define TOOLS_TEXT_JINJA_VALUE_H

#include "tools/text/jinja/characters.h"

typedef enum value_kind {
  VALUE_ABSENT,  // an argument that was left out; no template sees it
  VALUE_UNDEFINED,
  VALUE_NONE,
  VALUE_BOOLEAN,
  VALUE_INTEGER,
  VALUE_STRING,
  VALUE_LIST,
  VALUE_TUPLE,
  VALUE_GENERATOR,  // what select and map give: always true, and read only once
  VALUE_DICT,
  VALUE_NAMESPACE,
  VALUE_LOOP,
  VALUE_FUNCTION,
  VALUE_MACRO,
} value_kind;

typedef struct value {
  value_kind kind;
  int64_t number;  // also a boolean, or a loop's index
  union {
    string string;  // also the name of a function, or of what is undefined
    struct list *list;
    struct dict *dict;  // also a namespace
    const struct node *macro;
  };
} value;

typedef struct list {
  value *items;
  size_t count, room;
  bool spent;  // a generator has been read
} list;

typedef struct dict {
  list keys, values;
} dict;

#define NONE ((value){VALUE_NONE})
#define UNDEFINED(name) ((value){VALUE_UNDEFINED, .string = (name)})
#define BOOLEAN(condition) ((value){VALUE_BOOLEAN, (bool)(condition)})
#define INTEGER(n) ((value){VALUE_INTEGER, (int64_t)(n)})
#define STRING(s) ((value){VALUE_STRING, .string = (s)})

static inline bool value_is_number(value v) {
  return v.kind == VALUE_INTEGER || v.kind == VALUE_BOOLEAN;
}
static inline bool value_is_list(value v) { return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE; }
// Whether an optional argument says anything.
static inline bool value_is_given(value v) {
  return v.kind != VALUE_ABSENT && v.kind != VALUE_NONE;
}

// An empty list, tuple, generator, dict or namespace.
value value_create(jinja *j, value_kind kind);
void list_add(jinja *j, list *l, value item);
// NULL if there is no such key.
value *dict_find(jinja *j, const dict *d, value key);
void dict_set(jinja *j, dict *d, value key, value item);

// Ends the rendering, because `what` does not take the value.
_Noreturn void value_reject(jinja *j, value v, const char *what);
string value_string(jinja *j, value v, const char *what);
int64_t value_integer(jinja *j, value v, const char *what);

bool value_is_true(value v);
bool value_equals(jinja *j, value a, value b);
// As Python's str().
string value_print(jinja *j, value v);
size_t value_length(jinja *j, value v);
// What a loop over the value goes through.
list value_items(jinja *j, value v);

// v[key], or with `dotted` v.key.
value value_member(jinja *j, value v, value key, bool dotted);
// v[start:end:step].
value value_slice(jinja *j, value v, const value bounds[3]);
// `op` is spelled as in a template. It is neither `and` nor `or`.
value value_combine(jinja *j, string op, value a, value b);

#endif  // TOOLS_TEXT_JINJA_VALUE_H
