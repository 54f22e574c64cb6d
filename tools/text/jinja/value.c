#include "tools/text/jinja/value.h"

#include <inttypes.h>
#include <stdio.h>

value value_create(jinja *j, value_kind kind) {
  if (kind == VALUE_DICT || kind == VALUE_NAMESPACE) {
    return (value){kind, .dict = jinja_allocate(j, 1, sizeof(dict))};
  }
  return (value){kind, .list = jinja_allocate(j, 1, sizeof(list))};
}

void list_add(jinja *j, list *l, value item) {
  l->items = jinja_grow(j, l->items, sizeof item, l->count, 1, &l->room);
  l->items[l->count++] = item;
}

value *dict_find(jinja *j, const dict *d, value key) {
  if (key.kind == VALUE_LIST || key.kind == VALUE_DICT) value_reject(j, key, "use as a key");
  for (size_t i = 0; i < d->keys.count; i++) {
    if (value_equals(j, d->keys.items[i], key)) return &d->values.items[i];
  }
  return NULL;
}

void dict_set(jinja *j, dict *d, value key, value item) {
  value *place = dict_find(j, d, key);
  if (place) {
    *place = item;
    return;
  }
  list_add(j, &d->keys, key);
  list_add(j, &d->values, item);
}

void value_reject(jinja *j, value v, const char *what) {
  static const char *const names[] = {"nothing",     "",         "none",        "a boolean",
                                      "an integer",  "a string", "a list",      "a tuple",
                                      "a generator", "a dict",   "a namespace", "a loop",
                                      "a function",  "a macro"};
  if (v.kind == VALUE_UNDEFINED) JINJA_FAIL(j, "'%.200s' is undefined", SHOWN(j, v.string));
  JINJA_REFUSE(j, "%s for %s", what, names[v.kind]);
}

string value_string(jinja *j, value v, const char *what) {
  if (v.kind != VALUE_STRING) value_reject(j, v, what);
  return v.string;
}

int64_t value_integer(jinja *j, value v, const char *what) {
  if (!value_is_number(v)) value_reject(j, v, what);
  return v.number;
}

bool value_is_true(value v) {
  if (value_is_number(v)) return v.number;
  if (value_is_list(v)) return v.list->count;
  if (v.kind == VALUE_STRING) return v.string.size;
  if (v.kind == VALUE_DICT) return v.dict->keys.count;
  return v.kind > VALUE_NONE;
}

static bool contents_equal(jinja *j, value a, value b) {
  bool is_dict = a.kind == VALUE_DICT;
  const list *left = is_dict ? &a.dict->values : a.list;
  const list *right = is_dict ? &b.dict->values : b.list;
  if (left->count != right->count) return false;
  for (size_t i = 0; i < left->count; i++) {
    const value *other = is_dict ? dict_find(j, b.dict, a.dict->keys.items[i]) : &right->items[i];
    if (!other || !value_equals(j, left->items[i], *other)) return false;
  }
  return true;
}

bool value_equals(jinja *j, value a, value b) {
  jinja_spend(j, 1);
  if (value_is_number(a) && value_is_number(b)) return a.number == b.number;
  if (a.kind != b.kind) return false;
  if (a.kind <= VALUE_NONE) return true;
  if (a.kind == VALUE_STRING) {
    return a.string.size == b.string.size && string_compare(j, a.string, b.string) == 0;
  }
  if (!value_is_list(a) && a.kind != VALUE_DICT) value_reject(j, a, "==");
  jinja_enter(j);
  bool equal = contents_equal(j, a, b);
  jinja_leave(j);
  return equal;
}

string value_print(jinja *j, value v) {
  char digits[24];
  switch (v.kind) {
    case VALUE_UNDEFINED: return (string){0};
    case VALUE_NONE: return string_of(j, "None");
    case VALUE_BOOLEAN: return string_of(j, v.number ? "True" : "False");
    case VALUE_INTEGER:
      snprintf(digits, sizeof digits, "%" PRId64, v.number);
      return string_of(j, digits);
    default: return value_string(j, v, "printing");
  }
}

size_t value_length(jinja *j, value v) {
  if (value_is_list(v)) return v.list->count;
  if (v.kind == VALUE_DICT) return v.dict->keys.count;
  return v.kind == VALUE_UNDEFINED ? 0 : value_string(j, v, "a length").size;
}

list value_items(jinja *j, value v) {
  if (value_is_list(v)) return *v.list;
  if (v.kind == VALUE_DICT) return v.dict->keys;
  if (v.kind == VALUE_GENERATOR) {
    if (v.list->spent) JINJA_REFUSE(j, "reading a generator twice");
    v.list->spent = true;
    return *v.list;
  }
  list characters = {0};
  string s = v.kind == VALUE_UNDEFINED ? (string){0} : value_string(j, v, "a loop");
  for (size_t i = 0; i < s.size; i++) list_add(j, &characters, STRING(string_between(s, i, i + 1)));
  return characters;
}
