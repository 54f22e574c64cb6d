#include "tools/cli/sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/expression.h"

#define LARGEST_SIZE ((int64_t)1 << 40)
#define DEFAULT (-1)

typedef struct solver {
  json_t *formulas;  // for each size's name, most often that name itself
  json_t *sizes;     // for the names whose size is known, and for the variables in formulas
  json_t *defaults;  // for the variables that have no size and cannot be 1
  json_t *open;      // the variables with no size that the last evaluation met
  int64_t trial;     // what the first of those counted as, or DEFAULT
} solver;

static void set_size(json_t *sizes, const char *name, int64_t size) {
  json_object_set_new_nocheck(sizes, name, json_integer(size));
}

static const char *first_key(json_t *object) {
  return json_object_iter_key(json_object_iter(object));
}

static double look_up(void *context, const char *name, size_t length) {
  solver *s = context;
  char *key = must_have(strndup(name, length));
  const json_t *size = json_object_get(s->sizes, key);
  int64_t value = json_integer_value(size);
  if (!size) {
    json_object_set_new_nocheck(s->open, key, json_true());
    bool on_trial = s->trial != DEFAULT && !strcmp(key, first_key(s->open));
    value = on_trial ? s->trial : OP_MAX(json_integer_value(json_object_get(s->defaults, key)), 1);
  }
  free(key);
  return (double)value;
}

// -1 where the name is no formula, or gives no size.
static int64_t evaluate(solver *s, const char *name, int64_t trial) {
  json_object_clear(s->open);
  s->trial = trial;
  double value;
  const char *formula = json_string_value(json_object_get(s->formulas, name));
  if (!expression_evaluate(formula, look_up, s, &value)) {
    json_object_clear(s->open);
    return -1;
  }
  return isfinite(value) && value >= 0 ? (int64_t)fmin(value, (double)LARGEST_SIZE) : -1;
}

// The least value of the formula's first open variable at which the formula reaches `size`, or 1 if
// that serves or none does. Sizes grow with their variables, so bisection finds it.
static int64_t solve_for_first(solver *s, const char *name, int64_t size) {
  int64_t low = 0, high = LARGEST_SIZE;
  if (evaluate(s, name, 1) == size || evaluate(s, name, high) < size) return 1;
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (evaluate(s, name, middle) >= size) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The formula's first open variable makes up the size, and the others are 1.
static void settle_variables(solver *s, const char *name, int64_t size) {
  int64_t value = solve_for_first(s, name, size);
  const char *variable;
  const json_t *unused;
  json_object_foreach(s->open, variable, unused) {
    set_size(s->sizes, variable, value);
    value = 1;
  }
}

// Decoders call the sum of past_X and X total_X.
static void spell_out_totals(solver *s) {
  const char *name;
  json_t *formula;
  json_object_foreach(s->formulas, name, formula) {
    if (strncmp(name, "total_", strlen("total_"))) continue;
    const char *part = name + strlen("total_");
    char *past = format_text("past_%s", part), *sum = format_text("%s + %s", past, part);
    if (json_object_get(s->formulas, past)) {
      json_string_set_nocheck(formula, sum);
    } else if (json_object_get(s->formulas, part)) {
      json_string_set_nocheck(formula, part);
    }
    free(past);
    free(sum);
  }
}

static void collect_names(solver *s, const job *task) {
  for (const job_input *input = task->inputs; input < task->inputs + task->input_count; input++) {
    for (int axis = 0; axis < input->port.rank; axis++) {
      const char *name = input->port.size_names[axis];
      if (!name) continue;
      json_object_set_new_nocheck(s->formulas, name, json_string_nocheck(name));
      int64_t size = input->tensor.data ? input->tensor.shape[axis] : input->port.shape[axis];
      if (size >= 0 && !json_object_get(s->sizes, name)) set_size(s->sizes, name, size);
    }
  }
  spell_out_totals(s);
}

// A given size with one open variable decides that variable, so such sizes go first.
static void follow_given_sizes(solver *s) {
  json_t *given = json_copy(s->sizes);
  const char *name;
  const json_t *size;
  for (size_t most_open = 1; json_object_size(given);) {
    size_t before = json_object_size(given);
    void *next;
    json_object_foreach_safe(given, next, name, size) {
      evaluate(s, name, DEFAULT);
      if (json_object_size(s->open) > most_open) continue;
      settle_variables(s, name, json_integer_value(size));
      json_object_del(given, name);
      most_open = 1;
    }
    if (json_object_size(given) == before) most_open++;
  }
  json_decref(given);
}

json_t *sizes_solve(const job *task) {
  solver s = {json_object(), json_object(), job_usual_sizes(task), json_object(), DEFAULT};
  collect_names(&s, task);
  follow_given_sizes(&s);
  const char *name;
  const json_t *formula;
  // A variable is 1, unless that would leave a formula such as "n - 2" or "n // 4" without a size.
  json_object_foreach(s.formulas, name, formula) {
    if (evaluate(&s, name, DEFAULT) >= 1 || !json_object_size(s.open)) continue;
    int64_t least = solve_for_first(&s, name, 1);
    set_size(s.defaults, first_key(s.open), least);
  }
  json_object_foreach(s.formulas, name, formula) {
    int64_t size = evaluate(&s, name, DEFAULT);
    // Exporters write "0" and "-1" for a size that they do not know.
    bool valid = size > 0 || (size == 0 && strcmp(name, "0") != 0);
    if (!json_object_get(s.sizes, name)) set_size(s.sizes, name, valid ? size : 1);
  }
  json_decref(s.formulas);
  json_decref(s.defaults);
  json_decref(s.open);
  return s.sizes;
}

int64_t size_of_axis(const json_t *sizes, const pipit_port *port, int axis) {
  if (port->shape[axis] >= 0) return port->shape[axis];
  const char *name = port->size_names[axis];
  return name ? json_integer_value(json_object_get(sizes, name)) : 1;
}
