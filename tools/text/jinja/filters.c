// The filters.
#include <stdio.h>
#include <string.h>

#include "tools/text/jinja/builtins.h"

static value filter_length(jinja *j, value subject, const value *a) {
  return INTEGER(value_length(j, subject));
}

static value filter_string(jinja *j, value subject, const value *a) {
  return STRING(value_print(j, subject));
}

static value filter_default(jinja *j, value subject, const value *a) {
  bool kept = value_is_true(a[1]) ? value_is_true(subject) : subject.kind != VALUE_UNDEFINED;
  return kept ? subject : a[0].kind == VALUE_ABSENT ? STRING((string){0}) : a[0];
}

static value filter_list(jinja *j, value subject, const value *a) {
  value items = value_create(j, VALUE_LIST);
  *items.list = value_items(j, subject);
  return items;
}

static value filter_first(jinja *j, value subject, const value *a) {
  return value_member(j, filter_list(j, subject, a), INTEGER(0), false);
}

static value filter_last(jinja *j, value subject, const value *a) {
  if (subject.kind == VALUE_GENERATOR) value_reject(j, subject, "the filter 'last'");
  return value_member(j, filter_list(j, subject, a), INTEGER(-1), false);
}

static value filter_reverse(jinja *j, value subject, const value *a) {
  const value backwards[] = {NONE, NONE, INTEGER(-1)};
  if (subject.kind == VALUE_STRING) return value_slice(j, subject, backwards);
  value reversed = value_slice(j, filter_list(j, subject, a), backwards);
  if (subject.kind != VALUE_GENERATOR) reversed.kind = VALUE_GENERATOR;
  return reversed;
}

static value filter_join(jinja *j, value subject, const value *a) {
  string separator = a[0].kind == VALUE_ABSENT ? (string){0} : value_print(j, a[0]);
  return STRING(join_items(j, value_items(j, subject), separator));
}

static value filter_items(jinja *j, value subject, const value *a) {
  if (subject.kind == VALUE_UNDEFINED) return value_create(j, VALUE_GENERATOR);
  if (subject.kind != VALUE_DICT) value_reject(j, subject, "the filter 'items'");
  return dict_pairs(j, subject.dict, VALUE_GENERATOR);
}

// These filters take anything that is false for an empty list.
static list items_if_true(jinja *j, value subject) {
  list items = value_is_true(subject) ? value_items(j, subject) : (list){0};
  jinja_spend(j, items.count);
  return items;
}

static value attribute_of(jinja *j, value item, value attribute) {
  string name = value_string(j, attribute, "an attribute's name");
  bool is_path = string_find(j, name, 0, string_of(j, ".")) != SIZE_MAX;
  if (is_path || (string_at(name, 0) >= '0' && string_at(name, 0) <= '9')) {
    JINJA_REFUSE(j, "the attribute path '%.200s'", SHOWN(j, name));
  }
  return value_member(j, item, attribute, false);
}

// `test` is a test's name and its argument. Either may be absent, and so may `attribute`.
static value keep_items(jinja *j, value subject, value attribute, const value *test, bool wanted) {
  list items = items_if_true(j, subject);
  value kept = value_create(j, VALUE_GENERATOR), argument = test[1];
  arguments given = {{&argument, argument.kind != VALUE_ABSENT}};
  for (size_t i = 0; i < items.count; i++) {
    value item = items.items[i];
    value tested = attribute.kind == VALUE_ABSENT ? item : attribute_of(j, item, attribute);
    bool passes = test[0].kind == VALUE_ABSENT
                      ? value_is_true(tested)
                      : jinja_test(j, value_string(j, test[0], "a test's name"), tested, &given);
    if (passes == wanted) list_add(j, kept.list, item);
  }
  return kept;
}

static value filter_select(jinja *j, value subject, const value *a) {
  return keep_items(j, subject, (value){0}, a, true);
}

static value filter_reject(jinja *j, value subject, const value *a) {
  return keep_items(j, subject, (value){0}, a, false);
}

static value filter_selectattr(jinja *j, value subject, const value *a) {
  return keep_items(j, subject, a[0], a + 1, true);
}

static value filter_rejectattr(jinja *j, value subject, const value *a) {
  return keep_items(j, subject, a[0], a + 1, false);
}

static value filter_map(jinja *j, value subject, const value *a) {
  if (value_is_given(a[0]) == value_is_given(a[1])) JINJA_REFUSE(j, "these arguments of 'map'");
  list items = items_if_true(j, subject);
  value mapped = value_create(j, VALUE_GENERATOR);
  for (size_t i = 0; i < items.count; i++) {
    value item = items.items[i];
    list_add(j, mapped.list,
             value_is_given(a[1]) ? attribute_of(j, item, a[1])
                                  : jinja_filter(j, value_string(j, a[0], "a filter's name"), item,
                                                 &(arguments){0}));
  }
  return mapped;
}

static void add_json_string(jinja *j, string_builder *json, string s) {
  static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
  builder_add_code(j, json, '"');
  for (size_t i = 0; i < s.size; i++) {
    uint32_t code = string_at(s, i);
    const char *found = code && code < 128 ? strchr(escaped, (int)code) : NULL;
    char escape[16] = {'\\', found ? letters[found - escaped] : '\0'};
    if (!found && code < ' ') snprintf(escape, sizeof escape, "\\u%04x", code);
    builder_add(j, json, escape[1] ? string_of(j, escape) : string_between(s, i, i + 1));
  }
  builder_add_code(j, json, '"');
}

static void add_json(jinja *j, string_builder *json, value v) {
  bool is_dict = v.kind == VALUE_DICT;
  jinja_enter(j);
  if (is_dict || value_is_list(v)) {
    const list *items = is_dict ? &v.dict->values : v.list;
    builder_add_code(j, json, is_dict ? '{' : '[');
    for (size_t i = 0; i < items->count; i++) {
      if (i > 0) builder_add(j, json, string_of(j, ", "));
      if (is_dict) add_json_string(j, json, value_string(j, v.dict->keys.items[i], "a JSON key"));
      if (is_dict) builder_add(j, json, string_of(j, ": "));
      add_json(j, json, items->items[i]);
    }
    builder_add_code(j, json, is_dict ? '}' : ']');
  } else if (value_is_number(v)) {
    builder_add(j, json, method_lower(j, v, NULL).string);
  } else if (v.kind == VALUE_NONE) {
    builder_add(j, json, string_of(j, "null"));
  } else {
    add_json_string(j, json, value_string(j, v, "the filter 'tojson'"));
  }
  jinja_leave(j);
}

// That of transformers, which is Python's json.dumps().
static value filter_tojson(jinja *j, value subject, const value *a) {
  if (value_is_true(a[0])) JINJA_REFUSE(j, "the argument 'ensure_ascii' of 'tojson'");
  string_builder json = {0};
  add_json(j, &json, subject);
  return STRING(builder_string(&json));
}

value jinja_filter(jinja *j, string name, value subject, const arguments *given) {
  static const builtin filters[] = {
      {"capitalize", method_capitalize},
      {"count", filter_length},
      {"d", filter_default, {"default_value", "boolean"}},
      {"default", filter_default, {"default_value", "boolean"}},
      {"first", filter_first},
      {"items", filter_items},
      {"join", filter_join, {"d"}},
      {"last", filter_last},
      {"length", filter_length},
      {"list", filter_list},
      {"lower", method_lower},
      {"map", filter_map, {"", "attribute"}},
      {"reject", filter_reject, {"", ""}},
      {"rejectattr", filter_rejectattr, {"", "", ""}},
      {"replace", method_replace, {"old", "new", "count"}},
      {"reverse", filter_reverse},
      {"select", filter_select, {"", ""}},
      {"selectattr", filter_selectattr, {"", "", ""}},
      {"string", filter_string},
      {"title", method_title},
      {"tojson", filter_tojson, {"ensure_ascii"}},
      {"trim", method_strip, {"chars"}},
      {"upper", method_upper},
      {0},
  };
  return builtin_call(j, filters, "filter", name, subject, given);
}
