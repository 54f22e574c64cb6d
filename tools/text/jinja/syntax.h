// A template as tokens, and as a tree.
#ifndef TOOLS_TEXT_JINJA_SYNTAX_H
#define TOOLS_TEXT_JINJA_SYNTAX_H

#include "tools/text/jinja/value.h"

typedef enum token_kind {
  TOKEN_END,
  TOKEN_DATA,  // what lies between the tags
  TOKEN_NAME,
  TOKEN_SIGN,  // an operator, a bracket, or one of {{ }} {% %}
  TOKEN_NUMBER,
  TOKEN_STRING,  // without its quotes and escapes
} token_kind;

typedef struct token {
  token_kind kind;
  int line;
  string text;
} token;

// Comments, and the white space that tags strip, are left out. TOKEN_END comes last.
const token *jinja_lex(jinja *j, string source);

// Each comment names the node's `parts`. One that is left out is NULL.
typedef enum node_kind {
  NODE_CONSTANT,
  NODE_NUMBER,     // not a plain decimal integer; refused if it is reached
  NODE_NAME,       // as a macro's parameter: its default
  NODE_LIST,       // items
  NODE_TUPLE,      // items
  NODE_DICT,       // keys and values in turn
  NODE_ATTRIBUTE,  // object
  NODE_ITEM,       // object, key
  NODE_SLICE,      // object, start, end, step
  NODE_CALL,       // function, arguments
  NODE_FILTER,     // subject, arguments
  NODE_TEST,       // subject, arguments
  NODE_KEYWORD,    // the argument's value
  NODE_NOT,        // operand
  NODE_BINARY,     // left, right
  NODE_CHOICE,     // condition, value, other value
  NODE_CAPTURE,    // statements, whose output is the value

  NODE_PRINT,  // value
  NODE_IF,     // condition, statements, other statements
  NODE_FOR,    // target, items, condition, statements
  NODE_SET,    // target, value
  NODE_MACRO,  // parameters, statements
  NODE_BREAK,
  NODE_CONTINUE,
} node_kind;

typedef struct node {
  node_kind kind;
  int line;
  string name;  // also an operator, or a number's spelling
  value constant;
  struct node *parts[4];
  struct node *next;  // in a list of items, arguments or statements
} node;

// Gives the first statement, or NULL.
const node *jinja_parse(jinja *j, const token *tokens);

#endif  // TOOLS_TEXT_JINJA_SYNTAX_H
