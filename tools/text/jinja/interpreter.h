// Runs a template's tree.
#ifndef TOOLS_TEXT_JINJA_INTERPRETER_H
#define TOOLS_TEXT_JINJA_INTERPRETER_H

#include "tools/text/jinja/syntax.h"

string jinja_interpret(jinja *j, const node *statements, const dict *variables);

#endif  // TOOLS_TEXT_JINJA_INTERPRETER_H
