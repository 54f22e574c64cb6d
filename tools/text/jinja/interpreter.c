#include "tools/text/jinja/interpreter.h"

#include "tools/text/jinja/builtins.h"

// What is set in a scope is gone when the scope ends, as each trip of a loop does.
typedef struct scope {
  struct scope *outer;
  dict variables;
  string_builder *output;
  bool filters_loop;  // pipit does that before the trips, and Jinja between them
} scope;

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static value evaluate(jinja *j, scope *s, const node *n);
static flow run(jinja *j, scope *s, const node *statements);

static value look_up(jinja *j, const scope *s, string name) {
  for (bool filters_loop = s->filters_loop; s; s = s->outer) {
    const value *found = dict_find(j, &s->variables, STRING(name));
    if (found && filters_loop && found->kind == VALUE_NAMESPACE) {
      value_reject(j, *found, "a loop's condition");
    }
    if (found) return *found;
  }
  if (string_is_among(name, "caller kwargs self varargs ")) JINJA_REFUSE(j, "'%s'", SHOWN(j, name));
  return jinja_has_function(name) ? (value){VALUE_FUNCTION, .string = name} : UNDEFINED(name);
}

static value capture(jinja *j, scope inner, const node *statements) {
  string_builder output = {0};
  inner.output = &output;
  run(j, &inner, statements);
  return STRING(builder_string(&output));
}

static arguments evaluate_arguments(jinja *j, scope *s, const node *call) {
  arguments given = {0};
  for (const node *n = call->parts[1]; n; n = n->next) {
    if (n->kind == NODE_KEYWORD) {
      dict_set(j, &given.named, STRING(n->name), evaluate(j, s, n->parts[0]));
    } else {
      list_add(j, &given.placed, evaluate(j, s, n));
    }
  }
  return given;
}

// Macros are defined only in the outermost scope, so that is the one they see.
static value call_macro(jinja *j, scope *s, const node *macro, const arguments *given) {
  while (s->outer) s = s->outer;
  scope inner = {s};
  size_t at = 0, used = 0;
  for (const node *parameter = macro->parts[0]; parameter; parameter = parameter->next, at++) {
    value name = STRING(parameter->name);
    const value *argument =
        at < given->placed.count ? &given->placed.items[at] : dict_find(j, &given->named, name);
    used += argument != NULL;
    dict_set(j, &inner.variables, name,
             argument              ? *argument
             : parameter->parts[0] ? evaluate(j, &inner, parameter->parts[0])
                                   : UNDEFINED(parameter->name));
  }
  if (used < given->placed.count + given->named.keys.count) {
    JINJA_REFUSE(j, "extra arguments of the macro '%.200s'", SHOWN(j, macro->name));
  }
  return capture(j, inner, macro->parts[1]);
}

static value evaluate_call(jinja *j, scope *s, const node *n) {
  const node *callee = n->parts[0];
  bool is_method = n->kind == NODE_CALL && callee->kind == NODE_ATTRIBUTE;
  value subject = evaluate(j, s, is_method ? callee->parts[0] : callee);
  arguments given = evaluate_arguments(j, s, n);
  if (n->kind == NODE_FILTER) return jinja_filter(j, n->name, subject, &given);
  if (n->kind == NODE_TEST) return BOOLEAN(jinja_test(j, n->name, subject, &given));
  if (is_method) return jinja_method(j, callee->name, subject, &given);
  if (subject.kind == VALUE_MACRO) return call_macro(j, s, subject.macro, &given);
  if (subject.kind != VALUE_FUNCTION) value_reject(j, subject, "a call");
  return jinja_function(j, subject.string, &given);
}

static value evaluate_list(jinja *j, scope *s, const node *n) {
  value made = value_create(j, n->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE);
  for (n = n->parts[0]; n; n = n->next) list_add(j, made.list, evaluate(j, s, n));
  return made;
}

static value evaluate_dict(jinja *j, scope *s, const node *n) {
  value made = value_create(j, VALUE_DICT);
  for (n = n->parts[0]; n; n = n->next->next) {
    value key = evaluate(j, s, n);
    dict_set(j, made.dict, key, evaluate(j, s, n->next));
  }
  return made;
}

// The nodes that start by evaluating their first part.
static value evaluate_on(jinja *j, scope *s, const node *n, value first) {
  value bounds[3] = {0};
  switch (n->kind) {
    case NODE_ATTRIBUTE: return value_member(j, first, STRING(n->name), true);
    case NODE_ITEM: return value_member(j, first, evaluate(j, s, n->parts[1]), false);
    case NODE_NOT: return BOOLEAN(!value_is_true(first));
    case NODE_SLICE:
      for (int i = 0; i < 3; i++)
        bounds[i] = n->parts[i + 1] ? evaluate(j, s, n->parts[i + 1]) : NONE;
      return value_slice(j, first, bounds);
    case NODE_CHOICE:
      n = n->parts[value_is_true(first) ? 1 : 2];
      return n ? evaluate(j, s, n) : UNDEFINED(string_of(j, "if without else"));
    default:
      if (!string_is_among(n->name, "and or ")) {
        return value_combine(j, n->name, first, evaluate(j, s, n->parts[1]));
      }
      return value_is_true(first) == string_is(n->name, "or") ? first : evaluate(j, s, n->parts[1]);
  }
}

static value evaluate_node(jinja *j, scope *s, const node *n) {
  switch (n->kind) {
    case NODE_CONSTANT: return n->constant;
    case NODE_NUMBER: JINJA_REFUSE(j, "numbers such as %.200s", SHOWN(j, n->name));
    case NODE_NAME: return look_up(j, s, n->name);
    case NODE_LIST:
    case NODE_TUPLE: return evaluate_list(j, s, n);
    case NODE_DICT: return evaluate_dict(j, s, n);
    case NODE_CALL:
    case NODE_FILTER:
    case NODE_TEST: return evaluate_call(j, s, n);
    case NODE_CAPTURE: return capture(j, (scope){s}, n->parts[0]);
    default: return evaluate_on(j, s, n, evaluate(j, s, n->parts[0]));
  }
}

static value evaluate(jinja *j, scope *s, const node *n) {
  j->line = n->line;
  jinja_enter(j);
  value result = evaluate_node(j, s, n);
  jinja_leave(j);
  return result;
}

static void assign(jinja *j, scope *s, const node *target, value v) {
  if (target->kind == NODE_NAME) {
    dict_set(j, &s->variables, STRING(target->name), v);
  } else if (target->kind == NODE_ATTRIBUTE) {
    value space = evaluate(j, s, target->parts[0]);
    if (space.kind != VALUE_NAMESPACE) value_reject(j, space, "setting an attribute");
    dict_set(j, space.dict, STRING(target->name), v);
  } else if (target->kind == NODE_TUPLE) {
    list items = value_items(j, v);
    size_t at = 0;
    for (target = target->parts[0]; target && at < items.count; target = target->next) {
      assign(j, s, target, items.items[at++]);
    }
    if (target || at < items.count)
      JINJA_FAIL(j, "the names do not match the %zu values", items.count);
  } else {
    JINJA_FAIL(j, "only a name can be set");
  }
}

static void run_loop(jinja *j, scope *s, const node *n) {
  const node *target = n->parts[0], *condition = n->parts[2];
  list all = value_items(j, evaluate(j, s, n->parts[1]));
  value loop = value_create(j, VALUE_LOOP), name = STRING(string_of(j, "loop"));
  if (!condition) *loop.list = all;
  // The trips reuse one scope's memory.
  scope inner = {s, .output = s->output, .filters_loop = true};
  for (size_t i = 0; condition && i < all.count; i++) {
    assign(j, &inner, target, all.items[i]);
    if (value_is_true(evaluate(j, &inner, condition))) list_add(j, loop.list, all.items[i]);
  }
  for (inner.filters_loop = false; (size_t)loop.number < loop.list->count; loop.number++) {
    inner.variables.keys.count = inner.variables.values.count = 0;
    dict_set(j, &inner.variables, name, loop);
    assign(j, &inner, target, loop.list->items[loop.number]);
    if (run(j, &inner, n->parts[3]) == FLOW_BREAK) break;
  }
}

static flow run_statement(jinja *j, scope *s, const node *n) {
  switch (n->kind) {
    case NODE_IF: return run(j, s, n->parts[value_is_true(evaluate(j, s, n->parts[0])) ? 1 : 2]);
    case NODE_FOR: run_loop(j, s, n); break;
    case NODE_SET: assign(j, s, n->parts[0], evaluate(j, s, n->parts[1])); break;
    case NODE_MACRO:
      dict_set(j, &s->variables, STRING(n->name), (value){VALUE_MACRO, .macro = n});
      break;
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    default: builder_add(j, s->output, value_print(j, evaluate(j, s, n->parts[0])));
  }
  return FLOW_ON;
}

static flow run(jinja *j, scope *s, const node *statements) {
  flow next = FLOW_ON;
  jinja_enter(j);
  for (const node *n = statements; n && next == FLOW_ON; n = n->next) next = run_statement(j, s, n);
  jinja_leave(j);
  return next;
}

string jinja_interpret(jinja *j, const node *statements, const dict *variables) {
  return capture(j, (scope){NULL, *variables}, statements).string;
}
