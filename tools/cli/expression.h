// Sizes that exporters name by a formula, such as "past_sequence_length + 1" or "2*(n//4)".
#ifndef TOOLS_CLI_EXPRESSION_H
#define TOOLS_CLI_EXPRESSION_H

#include <stdbool.h>
#include <stddef.h>

// `name` is `length` characters of the formula.
typedef double expression_lookup(void *context, const char *name, size_t length);

// Knows numbers, names, parentheses, + - * / // % **, floor, ceiling, min and max. False if the
// text is no such formula.
bool expression_evaluate(const char *text, expression_lookup *lookup, void *context, double *value);

#endif  // TOOLS_CLI_EXPRESSION_H
