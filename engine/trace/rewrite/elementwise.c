// Runs of elementwise operators that one operator can do.
#include <math.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/elementwise/elementwise.h"

#define MAX_FACTORS 4

// A product of values and a number, however it is bracketed.
typedef struct factors {
  trace_value *values[MAX_FACTORS];
  int count;
  double number;
} factors;

static bool gather_node(const trace_node *node, factors *found, int depth);

static bool gather_factors(trace_value *value, factors *found, int depth) {
  double number = 0;
  if (rewrite_number(value, &number) && rewrite_is_modest(number)) {
    found->number *= number;
    return true;
  }
  factors before = *found;
  if (depth < MAX_FACTORS && gather_node(rewrite_sole(value, NULL), found, depth + 1)) return true;
  *found = before;
  if (found->count == MAX_FACTORS) return false;
  found->values[found->count++] = value;
  return true;
}

static bool gather_node(const trace_node *node, factors *found, int depth) {
  double divisor = 0;
  if (rewrite_is(node, "Div") && rewrite_number(node->inputs[1], &divisor) &&
      rewrite_is_modest(divisor)) {
    found->number /= divisor;
    return gather_factors(node->inputs[0], found, depth);
  }
  return rewrite_is(node, "Mul") && gather_factors(node->inputs[0], found, depth) &&
         gather_factors(node->inputs[1], found, depth);
}

// Exporters write these constants to as few as five digits, and fp16 holds fewer.
static bool near(double a, double b, const trace_value *x) {
  return fabs(a - b) <= fabs(b) * (x->tensor.type == PIPIT_FLOAT16 ? 2e-3 : 1e-5);
}

// Whether `value` is `number` times `x` to the power of `power`.
static bool is_multiple(trace_value *value, const trace_value *x, int power, double number) {
  factors found = {.number = 1};
  if (!gather_factors(value, &found, 0) || !near(found.number, number, x)) return false;
  for (int i = 0; i < found.count; i++) {
    const trace_node *raised = rewrite_sole(found.values[i], "Pow");
    bool cube = raised && raised->inputs[0] == x && rewrite_equals(raised->inputs[1], 3);
    if (!cube && found.values[i] != x) return false;
    power -= cube ? 3 : 1;
  }
  return power == 0;
}

// For `value` = number + y, in either order, y.
static trace_value *added_to(const trace_value *value, double number) {
  const trace_node *sum = rewrite_sole(value, "Add");
  for (int i = 0; sum && i < 2; i++) {
    if (rewrite_equals(sum->inputs[i], number)) return sum->inputs[1 - i];
  }
  return NULL;
}

// sqrt(2 / pi) * (x + 0.044715 * x^3)
static bool is_gelu_cubic(trace_value *value, const trace_value *x) {
  factors found = {.number = 1};
  if (!gather_factors(value, &found, 0) || found.count != 1) return false;
  const trace_node *sum = rewrite_sole(found.values[0], "Add");
  if (!sum || !near(found.number, sqrt(M_2_PI), x)) return false;
  return is_multiple(sum->inputs[sum->inputs[0] == x], x, 3, 0.044715) &&
         (sum->inputs[0] == x || sum->inputs[1] == x);
}

// The activation that number * x * gate is, or NULL.
static const char *gated_activation(const trace_value *x, const trace_value *gate, double number) {
  const trace_node *node = rewrite_sole(gate, NULL);
  if (rewrite_is(node, "Sigmoid") && node->inputs[0] == x && number == 1) return "Swish";
  if (rewrite_is(node, "HardSigmoid") && node->inputs[0] == x && number == 1) {
    const elementwise_params *params = node->params;
    return near(params->alpha, 1.0 / 6, x) && params->beta == 0.5f ? "HardSwish" : NULL;
  }
  if (rewrite_is(node, "Clip") && near(number, 1.0 / 6, x)) {
    bool relu6 = rewrite_equals(node->inputs[1], 0) && rewrite_equals(node->inputs[2], 6);
    return relu6 && added_to(node->inputs[0], 3) == x ? "HardSwish" : NULL;
  }
  const trace_node *curve = number == 0.5 ? rewrite_sole(added_to(gate, 1), NULL) : NULL;
  if (rewrite_is(curve, "Erf") && is_multiple(curve->inputs[0], x, 1, M_SQRT1_2)) {
    return "pipit.Gelu";
  }
  return rewrite_is(curve, "Tanh") && is_gelu_cubic(curve->inputs[0], x) ? "pipit.GeluTanh" : NULL;
}

// Swish, HardSwish and GELU, as exporters spell them for opsets that lack them. A PRelu with one
// slope is a LeakyRelu, which an epilogue can do.
void rewrite_activation_spellings(trace *t, trace_node *node) {
  double slope = 0;
  if (rewrite_is(node, "PRelu") && rewrite_number(node->inputs[1], &slope)) {
    op_attrs attrs = OP_ATTRS(OP_FLOAT("alpha", (float)slope));
    rewrite_replace(t, node->outputs[0], TRACE_WITH(t, "LeakyRelu", attrs, node->inputs[0]));
  }
  factors found = {.number = 1};
  if (!gather_node(node, &found, 0) || found.count != 2) return;
  for (int i = 0; i < 2; i++) {
    const char *op = gated_activation(found.values[i], found.values[1 - i], found.number);
    if (op) rewrite_replace(t, node->outputs[0], TRACE(t, op, found.values[i]));
  }
}

// Above all for a scale and a shift that follow no product.
void rewrite_multiply_add(trace *t, trace_node *node) {
  for (int i = 0; rewrite_is(node, "Add") && i < 2; i++) {
    const trace_node *product = rewrite_sole(node->inputs[i], "Mul");
    if (!product || product->inputs[0] == product->inputs[1]) continue;  // squares are stored wide
    // A sum is stored as its first computed term is, which may be wide. A chain keeps to that.
    if (t->target.cuda && i == 1 && !node->inputs[0]->constant) continue;
    rewrite_replace(
        t, node->outputs[0],
        TRACE(t, "pipit.MulAdd", product->inputs[0], product->inputs[1], node->inputs[1 - i]));
    return;
  }
}
