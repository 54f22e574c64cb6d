// Members, slices and the operators between two values.
#include "tools/text/jinja/value.h"

// Jinja finds these on Python's own objects, where pipit would find nothing.
static bool is_python_attribute(value v, string name) {
  if (string_at(name, 0) == '_') return true;
  if (value_is_list(v)) return string_is_among(name, "copy count index start step stop ");
  if (v.kind == VALUE_DICT) return string_is_among(name, "copy fromkeys get items keys values ");
  if (v.kind != VALUE_STRING) return v.kind != VALUE_NONE && v.kind != VALUE_NAMESPACE;
  return string_is_among(
      name,
      "capitalize casefold center count encode endswith expandtabs find format format_map index "
      "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
      "isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix "
      "removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines "
      "startswith strip swapcase title translate upper zfill ");
}

static value item_at(value v, size_t at) {
  return value_is_list(v) ? v.list->items[at] : STRING(string_between(v.string, at, at + 1));
}

static value loop_member(jinja *j, value loop, string name) {
  size_t at = (size_t)loop.number, count = loop.list->count;
  if (string_is(name, "index0")) return INTEGER(at);
  if (string_is(name, "index")) return INTEGER(at + 1);
  if (string_is(name, "revindex0")) return INTEGER(count - at - 1);
  if (string_is(name, "revindex")) return INTEGER(count - at);
  if (string_is(name, "length")) return INTEGER(count);
  if (string_is(name, "first")) return BOOLEAN(at == 0);
  if (string_is(name, "last")) return BOOLEAN(at + 1 == count);
  if (string_is(name, "previtem")) return at > 0 ? loop.list->items[at - 1] : UNDEFINED(name);
  if (!string_is(name, "nextitem")) JINJA_REFUSE(j, "loop.%.200s", SHOWN(j, name));
  return at + 1 < count ? loop.list->items[at + 1] : UNDEFINED(name);
}

value value_member(jinja *j, value v, value key, bool dotted) {
  if (v.kind == VALUE_UNDEFINED) value_reject(j, v, "a member");
  bool named = key.kind == VALUE_STRING;
  if (named && v.kind == VALUE_LOOP) return loop_member(j, v, key.string);
  if (value_is_number(key) && (value_is_list(v) || v.kind == VALUE_STRING)) {
    int64_t count = (int64_t)value_length(j, v), at = key.number + (key.number < 0 ? count : 0);
    if (at >= 0 && at < count) return item_at(v, (size_t)at);
  }
  bool has_keys = v.kind == VALUE_DICT || v.kind == VALUE_NAMESPACE;
  const value *found = has_keys ? dict_find(j, v.dict, key) : NULL;
  if (found && !dotted) return *found;
  if (named && (is_python_attribute(v, key.string) ||
                (found && string_is_among(key.string, "clear pop popitem setdefault update ")))) {
    JINJA_REFUSE(j, "the attribute '%.200s'", SHOWN(j, key.string));
  }
  return found ? *found : UNDEFINED(named ? key.string : string_of(j, "an item"));
}

static int64_t slice_bound(jinja *j, value bound, int64_t count, int64_t step, int64_t usual) {
  if (!value_is_given(bound)) return usual;
  int64_t at = value_integer(j, bound, "a slice's bound"), lowest = step < 0 ? -1 : 0;
  if (at < 0) at += count;
  return at < lowest ? lowest : at > count + lowest ? count + lowest : at;
}

value value_slice(jinja *j, value v, const value bounds[3]) {
  if (!value_is_list(v) && v.kind != VALUE_STRING) value_reject(j, v, "a slice");
  int64_t step = value_is_given(bounds[2]) ? value_integer(j, bounds[2], "a slice's step") : 1;
  if (step == 0) JINJA_FAIL(j, "a slice's step is zero");
  int64_t count = (int64_t)value_length(j, v);
  int64_t at = slice_bound(j, bounds[0], count, step, step < 0 ? count - 1 : 0);
  int64_t end = slice_bound(j, bounds[1], count, step, step < 0 ? -1 : count);
  value items = value_create(j, v.kind);
  string_builder characters = {0};
  for (; step < 0 ? at > end : at<end; at += step> count ? count : step) {
    if (value_is_list(v)) {
      list_add(j, items.list, v.list->items[at]);
    } else {
      builder_add_code(j, &characters, v.string.codes[at]);
    }
  }
  return value_is_list(v) ? items : STRING(builder_string(&characters));
}

static bool contains(jinja *j, value whole, value part) {
  if (whole.kind == VALUE_STRING) {
    return string_find(j, whole.string, 0, value_string(j, part, "'in'")) != SIZE_MAX;
  }
  list items = value_items(j, whole);
  for (size_t i = 0; i < items.count; i++) {
    if (value_equals(j, items.items[i], part)) return true;
  }
  return false;
}

static bool is_in_order(jinja *j, string op, value a, value b) {
  int order;
  if (a.kind == VALUE_STRING) {
    order = string_compare(j, a.string, value_string(j, b, "comparing a string"));
  } else {
    int64_t x = value_integer(j, a, "comparing"), y = value_integer(j, b, "comparing a number");
    order = (x > y) - (x < y);
  }
  return order == 0 ? op.size == 2 : (order < 0) == (string_at(op, 0) == '<');
}

static value join_strings(jinja *j, string a, string b) {
  string_builder both = {jinja_allocate(j, a.size + b.size, sizeof *a.codes), 0, a.size + b.size};
  builder_add(j, &both, a);
  builder_add(j, &both, b);
  return STRING(builder_string(&both));
}

static value join_lists(jinja *j, value a, value b) {
  if (a.kind != b.kind) value_reject(j, b, "adding to a list");
  value both = value_create(j, a.kind);
  for (size_t i = 0; i < a.list->count; i++) list_add(j, both.list, a.list->items[i]);
  for (size_t i = 0; i < b.list->count; i++) list_add(j, both.list, b.list->items[i]);
  return both;
}

static value repeat(jinja *j, string s, int64_t times) {
  string_builder repeated = {0};
  for (int64_t i = 0; s.size && i < times; i++) builder_add(j, &repeated, s);
  return STRING(builder_string(&repeated));
}

static value calculate(jinja *j, string op, value a, value b) {
  if (string_is_among(op, "/ ** ")) JINJA_REFUSE(j, "the operator %s", SHOWN(j, op));
  int64_t x = value_integer(j, a, "arithmetic"), y = value_integer(j, b, "arithmetic"), z = 0;
  bool overflows;
  if (string_is(op, "+")) {
    overflows = __builtin_add_overflow(x, y, &z);
  } else if (string_is(op, "-")) {
    overflows = __builtin_sub_overflow(x, y, &z);
  } else if (string_is(op, "*")) {
    overflows = __builtin_mul_overflow(x, y, &z);
  } else if (y == 0) {
    JINJA_FAIL(j, "division by zero");
  } else if (!(overflows = x == INT64_MIN && y == -1)) {
    bool rounded_up = x % y != 0 && (x < 0) != (y < 0);  // Python rounds down
    z = string_is(op, "%") ? x % y + (rounded_up ? y : 0) : x / y - rounded_up;
  }
  if (overflows) JINJA_REFUSE(j, "integers of more than 64 bits");
  return INTEGER(z);
}

value value_combine(jinja *j, string op, value a, value b) {
  if (string_is_among(op, "== != ")) return BOOLEAN(value_equals(j, a, b) == string_is(op, "=="));
  if (string_is_among(op, "< <= > >= ")) return BOOLEAN(is_in_order(j, op, a, b));
  if (string_is(op, "in")) return BOOLEAN(contains(j, b, a));
  if (string_is(op, "~")) return join_strings(j, value_print(j, a), value_print(j, b));
  if (string_is(op, "+") && value_is_list(a)) return join_lists(j, a, b);
  if (string_is(op, "+") && a.kind == VALUE_STRING) {
    return join_strings(j, a.string, value_string(j, b, "adding to a string"));
  }
  if (string_is(op, "*") && a.kind == VALUE_STRING) {
    return repeat(j, a.string, value_integer(j, b, "repeating a string"));
  }
  return calculate(j, op, a, b);
}
