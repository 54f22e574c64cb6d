#include "tools/cli/expression.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// The text comes from a model, and its length bounds the depth of the recursion.
#define LONGEST_FORMULA 256

typedef struct parser {
  const char *at;
  expression_lookup *lookup;
  void *context;
  bool failed;
} parser;

static bool accept(parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  bool found = !strncmp(p->at, token, strlen(token));
  if (found) p->at += strlen(token);
  return found;
}

static double parse_sum(parser *p);

static bool is_word(const char *name, size_t length, const char *word) {
  return length == strlen(word) && !strncasecmp(name, word, length);
}

// What follows an opening parenthesis, with the name before it, which may be empty.
static double parse_call(parser *p, const char *name, size_t length) {
  double value = parse_sum(p);
  if (is_word(name, length, "min")) {
    while (accept(p, ",")) value = fmin(value, parse_sum(p));
  } else if (is_word(name, length, "max")) {
    while (accept(p, ",")) value = fmax(value, parse_sum(p));
  } else if (is_word(name, length, "floor")) {
    value = floor(value);
  } else if (is_word(name, length, "ceiling") || is_word(name, length, "ceil")) {
    value = ceil(value);
  } else if (length) {
    p->failed = true;
  }
  if (!accept(p, ")")) p->failed = true;
  return value;
}

static double parse_operand(parser *p) {
  p->at += strspn(p->at, " ");
  const char *name = p->at;
  if (isdigit((unsigned char)*name)) return strtod(name, (char **)&p->at);
  while (isalnum((unsigned char)*p->at) || *p->at == '_' || *p->at == '.') p->at++;
  size_t length = p->at - name;
  if (accept(p, "(")) return parse_call(p, name, length);
  if (length) return p->lookup(p->context, name, length);
  p->failed = true;
  return 0;
}

static double parse_power(parser *p) {
  if (accept(p, "-")) return -parse_power(p);
  double base = parse_operand(p);
  return accept(p, "**") ? pow(base, parse_power(p)) : base;
}

static double parse_product(parser *p) {
  for (double value = parse_power(p);;) {
    if (accept(p, "*")) {
      value *= parse_power(p);
    } else if (accept(p, "//")) {
      value = floor(value / parse_power(p));
    } else if (accept(p, "/")) {
      value /= parse_power(p);
    } else if (accept(p, "%")) {
      double divisor = parse_power(p);
      value -= divisor * floor(value / divisor);
    } else {
      return value;
    }
  }
}

static double parse_sum(parser *p) {
  for (double value = parse_product(p);;) {
    if (accept(p, "+")) {
      value += parse_product(p);
    } else if (accept(p, "-")) {
      value -= parse_product(p);
    } else {
      return value;
    }
  }
}

bool expression_evaluate(const char *text, expression_lookup *lookup, void *context,
                         double *value) {
  if (strlen(text) > LONGEST_FORMULA) return false;
  parser p = {text, lookup, context, false};
  *value = parse_sum(&p);
  return !p.failed && !*p.at;
}
