// The methods of strings and dicts.
#include "tools/text/jinja/builtins.h"

static bool is_stripped(jinja *j, string s, size_t at, value set) {
  if (!value_is_given(set)) return jinja_spend(j, 1), is_space(string_at(s, at));
  return string_find(j, value_string(j, set, "strip"), 0, string_between(s, at, at + 1)) !=
         SIZE_MAX;
}

static value method_lstrip(jinja *j, value subject, const value *a) {
  string s = subject.string;
  size_t start = 0;
  while (start < s.size && is_stripped(j, s, start, a[0])) start++;
  return STRING(string_between(s, start, s.size));
}

static value method_rstrip(jinja *j, value subject, const value *a) {
  string s = subject.string;
  while (s.size && is_stripped(j, s, s.size - 1, a[0])) s.size--;
  return STRING(s);
}

value method_strip(jinja *j, value subject, const value *a) {
  return method_lstrip(j, method_rstrip(j, STRING(value_print(j, subject)), a), a);
}

// `parts` is a string, or a tuple of them.
static value has_at_edge(jinja *j, string s, value parts, bool at_end) {
  list each = parts.kind == VALUE_TUPLE ? *parts.list : (list){&parts, 1};
  for (size_t i = 0; i < each.count; i++) {
    jinja_spend(j, 1);
    string part = value_string(j, each.items[i], at_end ? "endswith" : "startswith");
    if (part.size > s.size) continue;
    size_t start = at_end ? s.size - part.size : 0;
    if (!string_compare(j, string_between(s, start, start + part.size), part)) return BOOLEAN(true);
  }
  return BOOLEAN(false);
}

static value method_startswith(jinja *j, value subject, const value *a) {
  return has_at_edge(j, subject.string, a[0], false);
}

static value method_endswith(jinja *j, value subject, const value *a) {
  return has_at_edge(j, subject.string, a[0], true);
}

static value split_at_spaces(jinja *j, string s, int64_t cuts) {
  value words = value_create(j, VALUE_LIST);
  jinja_spend(j, s.size);
  for (size_t at = string_skip_spaces(s, 0), end; at < s.size; at = string_skip_spaces(s, end)) {
    end = cuts-- == 0 ? s.size : at;
    while (end < s.size && !is_space(string_at(s, end))) end++;
    list_add(j, words.list, STRING(string_between(s, at, end)));
  }
  return words;
}

static value method_split(jinja *j, value subject, const value *a) {
  string s = subject.string;
  int64_t cuts = value_is_given(a[1]) ? value_integer(j, a[1], "a count of cuts") : -1;
  if (cuts < 0) cuts = INT64_MAX;
  if (!value_is_given(a[0])) return split_at_spaces(j, s, cuts);
  string separator = value_string(j, a[0], "a separator");
  if (!separator.size) JINJA_REFUSE(j, "searching for an empty string");
  value parts = value_create(j, VALUE_LIST);
  size_t at = 0;
  for (size_t found; cuts-- > 0 && (found = string_find(j, s, at, separator)) != SIZE_MAX;) {
    list_add(j, parts.list, STRING(string_between(s, at, found)));
    at = found + separator.size;
  }
  list_add(j, parts.list, STRING(string_between(s, at, s.size)));
  return parts;
}

string join_items(jinja *j, list items, string separator) {
  string_builder joined = {0};
  jinja_spend(j, items.count);
  for (size_t i = 0; i < items.count; i++) {
    if (i > 0) builder_add(j, &joined, separator);
    builder_add(j, &joined, value_print(j, items.items[i]));
  }
  return builder_string(&joined);
}

static value method_join(jinja *j, value subject, const value *a) {
  return STRING(join_items(j, value_items(j, a[0]), subject.string));
}

value method_replace(jinja *j, value subject, const value *a) {
  value cut[] = {STRING(value_print(j, a[0])), a[2]};
  value parts = method_split(j, STRING(value_print(j, subject)), cut);
  return STRING(join_items(j, *parts.list, value_print(j, a[1])));
}

static value method_find(jinja *j, value subject, const value *a) {
  size_t found = string_find(j, subject.string, 0, value_string(j, a[0], "find"));
  return found == SIZE_MAX ? INTEGER(-1) : INTEGER(found);
}

static bool is_letter(uint32_t code) { return (code | 32) >= 'a' && (code | 32) <= 'z'; }

// The first `capitals` characters become upper case, and the rest lower case.
static value change_case(jinja *j, value subject, size_t capitals) {
  string s = value_print(j, subject);
  string_builder changed = {0};
  for (size_t i = 0; i < s.size; i++) {
    uint32_t code = s.codes[i];
    if (string_at(s, i) > 127) JINJA_REFUSE(j, "changing the case of text that is not ASCII");
    if (is_letter(string_at(s, i))) code = i < capitals ? code & ~32u : code | 32;
    builder_add_code(j, &changed, code);
  }
  return STRING(builder_string(&changed));
}

value method_upper(jinja *j, value subject, const value *a) {
  return change_case(j, subject, SIZE_MAX);
}

value method_lower(jinja *j, value subject, const value *a) { return change_case(j, subject, 0); }

value method_capitalize(jinja *j, value subject, const value *a) {
  return change_case(j, subject, 1);
}

// The filter and the method disagree on where a second word starts.
value method_title(jinja *j, value subject, const value *a) {
  value word = change_case(j, subject, 1);
  for (size_t i = 0; i < word.string.size; i++) {
    if (!is_letter(string_at(word.string, i))) JINJA_REFUSE(j, "'title' for more than one word");
  }
  return word;
}

static value method_get(jinja *j, value subject, const value *a) {
  const value *found = dict_find(j, subject.dict, a[0]);
  return found ? *found : a[1].kind == VALUE_ABSENT ? NONE : a[1];
}

value dict_pairs(jinja *j, const dict *d, value_kind kind) {
  value pairs = value_create(j, kind);
  for (size_t i = 0; i < d->keys.count; i++) {
    value pair = value_create(j, VALUE_TUPLE);
    list_add(j, pair.list, d->keys.items[i]);
    list_add(j, pair.list, d->values.items[i]);
    list_add(j, pairs.list, pair);
  }
  return pairs;
}

static value method_items(jinja *j, value subject, const value *a) {
  return dict_pairs(j, subject.dict, VALUE_TUPLE);
}

static value method_keys(jinja *j, value subject, const value *a) {
  return (value){VALUE_TUPLE, .list = &subject.dict->keys};
}

static value method_values(jinja *j, value subject, const value *a) {
  return (value){VALUE_TUPLE, .list = &subject.dict->values};
}

value jinja_method(jinja *j, string name, value subject, const arguments *given) {
  static const builtin of_strings[] = {
      {"capitalize", method_capitalize},
      {"endswith", method_endswith, {"suffix"}},
      {"find", method_find, {"sub"}},
      {"join", method_join, {"iterable"}},
      {"lower", method_lower},
      {"lstrip", method_lstrip, {"chars"}},
      {"replace", method_replace, {"old", "new", "count"}},
      {"rstrip", method_rstrip, {"chars"}},
      {"split", method_split, {"sep", "maxsplit"}},
      {"startswith", method_startswith, {"prefix"}},
      {"strip", method_strip, {"chars"}},
      {"title", method_title},
      {"upper", method_upper},
      {0},
  };
  static const builtin of_dicts[] = {
      {"get", method_get, {"key", "default"}},
      {"items", method_items},
      {"keys", method_keys},
      {"values", method_values},
      {0},
  };
  if (subject.kind == VALUE_UNDEFINED) value_reject(j, subject, "a method");
  const builtin *table = subject.kind == VALUE_STRING ? of_strings
                         : subject.kind == VALUE_DICT ? of_dicts
                                                      : &(const builtin){0};
  return builtin_call(j, table, "method", name, subject, given);
}
