// Passing arguments to builtins, and the tests and the functions.
#include "tools/text/jinja/builtins.h"

#include <locale.h>
#include <time.h>

value builtin_call(jinja *j, const builtin *table, const char *kind, string name, value subject,
                   const arguments *given) {
  const builtin *row = table;
  while (row->name && !string_is(name, row->name)) row++;
  if (!row->name) JINJA_REFUSE(j, "the %s '%.200s'", kind, SHOWN(j, name));
  value a[BUILTIN_MOST_PARAMETERS] = {0};
  size_t count = 0;
  while (count < BUILTIN_MOST_PARAMETERS && row->parameters[count]) count++;
  if (given->placed.count > count) {
    JINJA_REFUSE(j, "argument %zu of the %s '%s'", count + 1, kind, row->name);
  }
  for (size_t i = 0; i < given->placed.count; i++) a[i] = given->placed.items[i];
  for (size_t i = 0; i < given->named.keys.count; i++) {
    string keyword = given->named.keys.items[i].string;
    size_t at = given->placed.count;
    while (at < count && !string_is(keyword, row->parameters[at])) at++;
    if (at == count) JINJA_REFUSE(j, "the argument '%.200s' of '%s'", SHOWN(j, keyword), row->name);
    a[at] = given->named.values.items[i];
  }
  return row->call(j, subject, a);
}

// ---- Tests

#define KIND(name) (1u << VALUE_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT))

static bool test_comparison(jinja *j, string name, value subject, value other) {
  static const char *const operators[][2] = {
      {"equalto eq == ", "=="}, {"ne != ", "!="}, {"lessthan lt < ", "<"},    {"le <= ", "<="},
      {"ge >= ", ">="},         {"in ", "in"},    {"greaterthan gt > ", ">"},
  };
  for (int i = 0; i < OP_COUNT(operators); i++) {
    if (!string_is_among(name, operators[i][0])) continue;
    return value_combine(j, string_of(j, operators[i][1]), subject, other).number;
  }
  JINJA_REFUSE(j, "the test '%.200s' with an argument", SHOWN(j, name));
}

bool jinja_test(jinja *j, string name, value subject, const arguments *given) {
  static const struct {
    const char *name;
    unsigned kinds;
  } types[] = {
      {"boolean", KIND(BOOLEAN)},
      {"defined", ~KIND(UNDEFINED)},
      {"float", 0},
      {"integer", KIND(INTEGER)},
      {"iterable", SEQUENCES | KIND(GENERATOR) | KIND(LOOP)},
      {"mapping", KIND(DICT)},
      {"none", KIND(NONE)},
      {"number", KIND(INTEGER) | KIND(BOOLEAN)},
      {"sequence", SEQUENCES},
      {"string", KIND(STRING)},
      {"undefined", KIND(UNDEFINED)},
  };
  if (given->placed.count > 1 || given->named.keys.count) {
    JINJA_REFUSE(j, "these arguments of the test '%.200s'", SHOWN(j, name));
  }
  if (given->placed.count) return test_comparison(j, name, subject, given->placed.items[0]);
  for (int i = 0; i < OP_COUNT(types); i++) {
    if (string_is(name, types[i].name)) return types[i].kinds >> subject.kind & 1;
  }
  if (string_is_among(name, "true false ")) {
    return subject.kind == VALUE_BOOLEAN && subject.number == string_is(name, "true");
  }
  if (!string_is_among(name, "odd even ")) JINJA_REFUSE(j, "the test '%.200s'", SHOWN(j, name));
  return (value_integer(j, subject, "odd and even") & 1) == string_is(name, "odd");
}

// ---- Functions

static value function_raise(jinja *j, value subject, const value *a) {
  const char *message = SHOWN(j, value_print(j, a[0]));
  j->line = 0;
  JINJA_FAIL(j, "it rejects these messages: %s", message);
}

static value function_range(jinja *j, value subject, const value *a) {
  bool has_start = a[1].kind != VALUE_ABSENT;
  int64_t at = has_start ? value_integer(j, a[0], "range") : 0;
  int64_t end = value_integer(j, a[has_start], "range");
  int64_t step = a[2].kind == VALUE_ABSENT ? 1 : value_integer(j, a[2], "range");
  if (step == 0) JINJA_FAIL(j, "a range's step is zero");
  value numbers = value_create(j, VALUE_TUPLE);
  while (step < 0 ? at > end : at < end) {
    list_add(j, numbers.list, INTEGER(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return numbers;
}

// Python names months in English, whatever locale the application has set.
static value function_strftime(jinja *j, value subject, const value *a) {
  string format = value_string(j, a[0], "strftime_now");
  for (size_t i = 0; i < format.size; i++) {
    if (string_at(format, i) != '%') continue;
    i += string_at(format, i + 1) == '-' ? 2 : 1;
    string field = string_between(format, i, i + (i < format.size));
    if (string_is_among(field, "a A b B c d D e F H I j m M p S T x X y Y % ")) continue;
    JINJA_REFUSE(j, "the time field %%%s", SHOWN(j, field));
  }
  size_t room = 16 * format.size + 1;
  char *text = jinja_allocate(j, room, 1);
  const char *format_bytes = string_to_utf8(j, format, NULL);
  locale_t plain = newlocale(LC_TIME_MASK, "C", (locale_t)0);
  if (!plain) jinja_stop(j, PIPIT_OUT_OF_MEMORY, "out of host memory");
  time_t now = time(NULL);
  size_t size = strftime_l(text, room, format_bytes, localtime_r(&now, &(struct tm){0}), plain);
  freelocale(plain);
  return STRING(string_from_utf8(j, text, size, 0));
}

bool jinja_has_function(string name) {
  return string_is_among(name,
                         "cycler dict joiner lipsum namespace raise_exception range strftime_now ");
}

value jinja_function(jinja *j, string name, const arguments *given) {
  static const builtin functions[] = {
      {"raise_exception", function_raise, {"message"}},
      {"range", function_range, {"", "", ""}},
      {"strftime_now", function_strftime, {"format"}},
      {0},
  };
  if (!string_is_among(name, "namespace dict ")) {
    return builtin_call(j, functions, "function", name, NONE, given);
  }
  if (given->placed.count) JINJA_REFUSE(j, "unnamed arguments of '%s'", SHOWN(j, name));
  value made = value_create(j, string_is(name, "dict") ? VALUE_DICT : VALUE_NAMESPACE);
  *made.dict = given->named;
  return made;
}
