// From tokens to a tree, by recursive descent.
#include <string.h>

#include "tools/text/jinja/syntax.h"

typedef struct parser {
  jinja *j;
  const token *next;
  bool in_loop, in_scope;  // a loop's body, a macro and a capture each have a scope
} parser;

static bool token_is(const token *t, const char *words) {
  return (t->kind == TOKEN_NAME || t->kind == TOKEN_SIGN) && string_is_among(t->text, words);
}

// In these two, and in expect(), a space follows each of the `words`.
static bool sees(const parser *p, const char *words) { return token_is(p->next, words); }
static bool accept(parser *p, const char *words) {
  bool seen = sees(p, words);
  p->next += seen;
  return seen;
}

_Noreturn static void fail_here(const parser *p, const char *wanted) {
  p->j->line = p->next->line;
  if (p->next->kind == TOKEN_END) {
    JINJA_FAIL(p->j, "expected '%.*s' before the end", (int)strcspn(wanted, " "), wanted);
  }
  jinja_stop(p->j, PIPIT_UNSUPPORTED, "expected %sin place of '%.200s'", wanted,
             SHOWN(p->j, p->next->text));
}

static void expect(parser *p, const char *words) {
  if (!accept(p, words)) fail_here(p, words);
}

static string expect_name(parser *p) {
  if (p->next->kind != TOKEN_NAME) fail_here(p, "a name ");
  return p->next++->text;
}

// The node has the line and the name of the token that was read last.
static node *create(parser *p, node_kind kind, node *first_part) {
  node *n = jinja_allocate(p->j, 1, sizeof *n);
  *n = (node){kind, p->next[-1].line, p->next[-1].text, .parts = {first_part}};
  p->j->line = n->line;
  return n;
}

static node *create_constant(parser *p, value constant) {
  node *n = create(p, NODE_CONSTANT, NULL);
  n->constant = constant;
  return n;
}

static node *create_named(parser *p, node_kind kind, node *first_part) {
  expect_name(p);
  return create(p, kind, first_part);
}

// ---- Expressions

static node *parse_expression(parser *p);
typedef node *item_parser(parser *p);

// Reads items with commas between them, and the `closer`. An item may be a list itself.
static node *parse_items(parser *p, item_parser *parse_item, const char *closer) {
  node *first = NULL, **last = &first;
  while (!sees(p, closer)) {
    for (*last = parse_item(p); *last;) last = &(*last)->next;
    if (!accept(p, ", ")) break;
  }
  expect(p, closer);
  return first;
}

// One item, or several with commas between them, which make a tuple.
static node *parse_tuple(parser *p, item_parser *parse_item) {
  node *first = parse_item(p), *last = first;
  if (!sees(p, ", ")) return first;
  while (accept(p, ", ") && !sees(p, ") }} %} ")) last = last->next = parse_item(p);
  return create(p, NODE_TUPLE, first);
}

static node *parse_entry(parser *p) {
  node *key = parse_expression(p);
  expect(p, ": ");
  key->next = parse_expression(p);
  return key;
}

static node *parse_argument(parser *p) {
  if (p->next->kind != TOKEN_NAME || !token_is(p->next + 1, "= ")) return parse_expression(p);
  node *keyword = create_named(p, NODE_KEYWORD, NULL);
  p->next++;
  keyword->parts[0] = parse_expression(p);
  return keyword;
}

static node *parse_number(parser *p) {
  enum { MOST_DIGITS = 18 };
  string digits = p->next++->text;
  int64_t number = 0;
  for (size_t i = 0; i < digits.size; i++) {
    uint32_t digit = string_at(digits, i) - '0';
    if (digit > 9 || i == MOST_DIGITS) return create(p, NODE_NUMBER, NULL);
    number = 10 * number + digit;
  }
  return create_constant(p, INTEGER(number));
}

static node *parse_primary(parser *p) {
  if (accept(p, "true True ")) return create_constant(p, BOOLEAN(true));
  if (accept(p, "false False ")) return create_constant(p, BOOLEAN(false));
  if (accept(p, "none None ")) return create_constant(p, NONE);
  if (p->next->kind == TOKEN_NAME) return create_named(p, NODE_NAME, NULL);
  if (p->next->kind == TOKEN_NUMBER) return parse_number(p);
  if (p->next->kind == TOKEN_STRING) {
    string_builder joined = {0};
    while (p->next->kind == TOKEN_STRING) builder_add(p->j, &joined, p->next++->text);
    return create_constant(p, STRING(builder_string(&joined)));
  }
  if (accept(p, "[ ")) return create(p, NODE_LIST, parse_items(p, parse_expression, "] "));
  if (accept(p, "{ ")) return create(p, NODE_DICT, parse_items(p, parse_entry, "} "));
  if (!accept(p, "( ")) fail_here(p, "a value ");
  node *inner = sees(p, ") ") ? create(p, NODE_TUPLE, NULL) : parse_tuple(p, parse_expression);
  expect(p, ") ");
  return inner;
}

static node *parse_subscript(parser *p, node *object) {
  node *n = create(p, NODE_ITEM, object);
  if (!sees(p, ": ")) n->parts[1] = parse_expression(p);
  for (int part = 2; part <= 3 && accept(p, ": "); part++) {
    n->kind = NODE_SLICE;
    if (!sees(p, ": ] ")) n->parts[part] = parse_expression(p);
  }
  expect(p, "] ");
  return n;
}

static node *parse_postfixes(parser *p, node *n) {
  for (;;) {
    if (accept(p, "[ ")) {
      n = parse_subscript(p, n);
    } else if (accept(p, "( ")) {
      n = create(p, NODE_CALL, n);
      n->parts[1] = parse_items(p, parse_argument, ") ");
    } else if (!accept(p, ". ")) {
      return n;
    } else if (p->next->kind == TOKEN_NUMBER) {
      n = create(p, NODE_ITEM, n);
      n->parts[1] = parse_number(p);
    } else {
      n = create_named(p, NODE_ATTRIBUTE, n);
    }
  }
}

static node *parse_test(parser *p, node *subject) {
  bool negated = accept(p, "not ");
  node *test = create_named(p, NODE_TEST, subject);
  bool sees_value = p->next->kind == TOKEN_SIGN ? sees(p, "[ { ") : !sees(p, "else or and ");
  if (accept(p, "( ")) {
    test->parts[1] = parse_items(p, parse_argument, ") ");
  } else if (sees_value) {
    test->parts[1] = parse_postfixes(p, parse_primary(p));
  }
  return negated ? create(p, NODE_NOT, test) : test;
}

static node *parse_filters(parser *p, node *n) {
  while (sees(p, "| is ")) {
    if (token_is(p->next++, "is ")) {
      n = parse_test(p, n);
    } else {
      n = create_named(p, NODE_FILTER, n);
      if (accept(p, "( ")) n->parts[1] = parse_items(p, parse_argument, ") ");
    }
  }
  return n;
}

// -x is read as 0 - x.
static node *parse_signed(parser *p) {
  if (!accept(p, "- + ")) return parse_postfixes(p, parse_primary(p));
  node *n = create(p, NODE_BINARY, create_constant(p, INTEGER(0)));
  jinja_enter(p->j);
  n->parts[1] = parse_signed(p);
  jinja_leave(p->j);
  return n;
}

// From the loosest to the tightest.
static const char *const operators[] = {"or ",       "and ", "== != < <= > >= in ", "+ - ", "~ ",
                                        "* / // % ", "** "};
enum { COMPARISONS = 2 };

static node *parse_level(parser *p, int level) {
  if (level == OP_COUNT(operators)) return parse_filters(p, parse_signed(p));
  if (level == COMPARISONS && accept(p, "not ")) {
    jinja_enter(p->j);
    node *operand = parse_level(p, level);
    jinja_leave(p->j);
    return create(p, NODE_NOT, operand);
  }
  node *n = parse_level(p, level + 1);
  for (int count = 0;; count++) {
    bool negated = level == COMPARISONS && sees(p, "not ") && token_is(p->next + 1, "in ");
    p->next += negated;
    if (!accept(p, operators[level])) return n;
    n = create(p, NODE_BINARY, n);
    if (level == COMPARISONS && count > 0) JINJA_REFUSE(p->j, "chained comparisons");
    n->parts[1] = parse_level(p, level + 1);
    if (negated) n = create(p, NODE_NOT, n);
  }
}

// An expression after which `if` means something else.
static node *parse_unconditional(parser *p) { return parse_level(p, 0); }

static node *parse_expression(parser *p) {
  jinja_enter(p->j);
  node *n = parse_unconditional(p);
  while (accept(p, "if ")) {
    node *choice = create(p, NODE_CHOICE, parse_unconditional(p));
    choice->parts[1] = n;
    if (accept(p, "else ")) choice->parts[2] = parse_expression(p);
    n = choice;
  }
  jinja_leave(p->j);
  return n;
}

// ---- Statements

static node *parse_statements(parser *p, const char *enders);

// Reads the end of the opening tag, the statements, and the closing tag.
static node *parse_scope(parser *p, bool is_loop, const char *ender) {
  parser outer = *p;
  expect(p, "%} ");
  p->in_loop = is_loop;
  p->in_scope = true;
  node *body = parse_statements(p, ender);
  if (is_loop && sees(p, "else ")) JINJA_REFUSE(p->j, "a loop's 'else'");
  p->next++;
  expect(p, "%} ");
  outer.next = p->next;
  *p = outer;
  return body;
}

static node *parse_if(parser *p) {
  node *first = NULL, **place = &first;
  do {
    node *n = *place = create(p, NODE_IF, parse_tuple(p, parse_unconditional));
    expect(p, "%} ");
    n->parts[1] = parse_statements(p, "endif elif else ");
    place = &n->parts[2];
  } while (accept(p, "elif "));
  if (accept(p, "else ")) {
    expect(p, "%} ");
    *place = parse_statements(p, "endif ");
  }
  p->next++;
  expect(p, "%} ");
  return first;
}

static node *parse_target(parser *p) {
  node *target = parse_primary(p);
  return accept(p, ". ") ? create_named(p, NODE_ATTRIBUTE, target) : target;
}

static node *parse_for(parser *p) {
  node *n = create(p, NODE_FOR, parse_tuple(p, parse_target));
  expect(p, "in ");
  n->parts[1] = parse_tuple(p, parse_unconditional);
  if (accept(p, "if ")) n->parts[2] = parse_expression(p);
  n->parts[3] = parse_scope(p, true, "endfor else ");
  return n;
}

static node *parse_set(parser *p) {
  node *n = create(p, NODE_SET, parse_tuple(p, parse_target));
  if (accept(p, "= ")) {
    n->parts[1] = parse_tuple(p, parse_expression);
    expect(p, "%} ");
  } else {
    node *capture = create(p, NODE_CAPTURE, NULL);
    n->parts[1] = parse_filters(p, capture);
    capture->parts[0] = parse_scope(p, false, "endset ");
  }
  return n;
}

static node *parse_parameter(parser *p) {
  node *parameter = create_named(p, NODE_NAME, NULL);
  if (accept(p, "= ")) parameter->parts[0] = parse_expression(p);
  return parameter;
}

static node *parse_macro(parser *p) {
  node *n = create_named(p, NODE_MACRO, NULL);
  if (p->in_scope) JINJA_REFUSE(p->j, "a macro inside a loop or a macro");
  expect(p, "( ");
  n->parts[0] = parse_items(p, parse_parameter, ") ");
  n->parts[1] = parse_scope(p, false, "endmacro ");
  return n;
}

static node *parse_tag(parser *p) {
  if (accept(p, "if ")) return parse_if(p);
  if (accept(p, "for ")) return parse_for(p);
  if (accept(p, "set ")) return parse_set(p);
  if (accept(p, "macro ")) return parse_macro(p);
  if (accept(p, "generation ")) {  // transformers marks the assistant's words with it
    return create(p, NODE_PRINT, create(p, NODE_CAPTURE, parse_scope(p, false, "endgeneration ")));
  }
  bool is_known = p->in_loop && sees(p, "break continue ");
  node *n = create_named(p, sees(p, "break ") ? NODE_BREAK : NODE_CONTINUE, NULL);
  if (!is_known) JINJA_REFUSE(p->j, "the tag '%.200s' here", SHOWN(p->j, n->name));
  expect(p, "%} ");
  return n;
}

// Stops before the name of a tag that is among the `enders`. With "", it reads to the end.
static node *parse_statements(parser *p, const char *enders) {
  jinja_enter(p->j);
  node *first = NULL;
  for (node **last = &first; *enders || p->next->kind != TOKEN_END; last = &(*last)->next) {
    if (p->next->kind == TOKEN_DATA) {
      string data = p->next++->text;
      *last = create(p, NODE_PRINT, create_constant(p, STRING(data)));
    } else if (accept(p, "{{ ")) {
      *last = create(p, NODE_PRINT, parse_tuple(p, parse_expression));
      expect(p, "}} ");
    } else if (!accept(p, "{% ")) {
      fail_here(p, enders);
    } else if (sees(p, enders)) {
      break;
    } else {
      *last = parse_tag(p);
    }
  }
  jinja_leave(p->j);
  return first;
}

const node *jinja_parse(jinja *j, const token *tokens) {
  return parse_statements(&(parser){j, tokens}, "");
}
