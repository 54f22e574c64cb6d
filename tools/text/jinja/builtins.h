// Jinja's filters, tests and functions, and the methods of Python's strings and dicts.
#ifndef TOOLS_TEXT_JINJA_BUILTINS_H
#define TOOLS_TEXT_JINJA_BUILTINS_H

#include "tools/text/jinja/value.h"

typedef struct arguments {
  list placed;
  dict named;
} arguments;

// Each refuses a name that it does not know.
value jinja_filter(jinja *j, string name, value subject, const arguments *given);
bool jinja_test(jinja *j, string name, value subject, const arguments *given);
value jinja_method(jinja *j, string name, value subject, const arguments *given);
value jinja_function(jinja *j, string name, const arguments *given);
bool jinja_has_function(string name);

#define BUILTIN_MOST_PARAMETERS 3

// `a` has an argument for each parameter; those that were left out are absent.
typedef value builtin_function(jinja *j, value subject, const value *a);

typedef struct builtin {
  const char *name;
  builtin_function *call;
  const char *parameters[BUILTIN_MOST_PARAMETERS];
} builtin;

// A row without a name ends the `table`. `kind` is what a message calls its rows.
value builtin_call(jinja *j, const builtin *table, const char *kind, string name, value subject,
                   const arguments *given);

// Methods of a string that are filters too.
builtin_function method_strip, method_replace, method_upper, method_lower, method_capitalize,
    method_title;
string join_items(jinja *j, list items, string separator);
// The dict's keys and values, as pairs in a list of that `kind`.
value dict_pairs(jinja *j, const dict *d, value_kind kind);

#endif  // TOOLS_TEXT_JINJA_BUILTINS_H
