// Joining float elementwise operators into one pipit.Chain, which saves a GPU a launch and a trip
// to memory for each. A chain grows back from its last node, and takes in each node whose result
// only the chain reads.
#include <math.h>
#include <string.h>

#include "engine/trace/rewrite/passes.h"
#include "ops/elementwise/chain.h"

// Up to this many results, a launch costs more than computing a broadcast operand anew for each.
#define MAX_REPEATED (1 << 19)
#define MAX_TERMS (3 * CHAIN_STEPS)
#define NO_TERM (-1)

typedef struct chain {
  const trace_node *nodes[CHAIN_STEPS];  // the first gives the result
  int count;
} chain;

// An input, a number, or a function of one or two earlier terms.
typedef struct term {
  const trace_value *value;  // NULL for a part of an operator
  int function, operands[2];
  elementwise_params params;
  int uses, slot;
} term;

typedef struct program {
  const chain *chain;
  term terms[MAX_TERMS];
  trace_value *inputs[CHAIN_INPUTS];
  float steps[CHAIN_STEPS][CHAIN_STEP_NUMBERS];
  int term_count, input_count, step_count;
  unsigned taken_slots;
  bool overflowed;
} program;

static bool can_join(const trace_node *node) {
  if (!node || !elementwise_owns(node->op) || node->outputs[0]->constant) return false;
  for (int i = 0; i < node->input_count; i++) {
    const trace_value *input = node->inputs[i];
    double number = 0;
    if (!input || (rewrite_number(input, &number) && !isnan(number))) continue;
    // Clip ignores a bound that is NaN, which the chain's Max and Min would pass on.
    bool bound = i > 0 && rewrite_is(node, "Clip");
    if (bound || !OP_TYPE_IN(input->tensor.type, OP_FAST_FLOATS)) return false;
  }
  return OP_TYPE_IN(node->outputs[0]->tensor.type, OP_FAST_FLOATS) && !rewrite_is(node, "Where");
}

static bool computes(const chain *c, const trace_value *value) {
  for (int i = 0; i < c->count; i++) {
    if (c->nodes[i]->outputs[0] == value) return true;
  }
  return false;
}

static int reads(const chain *c, const trace_value *value) {
  int count = 0;
  for (int i = 0; i < c->count; i++) {
    for (int k = 0; k < c->nodes[i]->input_count; k++) count += c->nodes[i]->inputs[k] == value;
  }
  return count;
}

static int64_t size_of(const trace_value *value) { return pipit_tensor_count(&value->tensor); }

// The planner stores a result as it does its leading input, unless it is wide. Follows that rule
// back to the chain's own input.
static trace_value *leading_input(const chain *c, bool *wide) {
  trace_value *value = c->nodes[0]->outputs[0];
  while (computes(c, value)) {
    const trace_node *node = value->producer;
    *wide |= trace_outgrows_half(node) || size_of(value) == 1;
    trace_value *first = NULL, *first_whole = NULL;
    for (int i = node->input_count - 1; i >= 0; i--) {
      if (!node->inputs[i] || node->inputs[i]->constant) continue;
      first = node->inputs[i];
      if (size_of(first) >= size_of(value)) first_whole = first;
    }
    if (!first) return NULL;  // all have become constants, to decide a shape
    value = first_whole ? first_whole : first;
  }
  return value;
}

static int add_term(program *p, int function, int first, int second, elementwise_params params) {
  p->overflowed |= p->term_count == MAX_TERMS;
  if (p->overflowed) return 0;
  if (first != NO_TERM) p->terms[first].uses++;
  if (second != NO_TERM) p->terms[second].uses++;
  p->terms[p->term_count] = (term){NULL, function, {first, second}, params, 0, CHAIN_NO_SLOT};
  return p->term_count++;
}

static int take_slot(program *p) {
  int slot = __builtin_ctz(~p->taken_slots);
  p->overflowed |= slot >= CHAIN_SLOTS;
  p->taken_slots |= 1u << slot;
  return slot;
}

static int term_of(program *p, trace_value *value);

static int apply(program *p, elementwise_function function, int x, trace_value *y) {
  return y ? add_term(p, (int)function, x, term_of(p, y), (elementwise_params){0}) : x;
}

static int term_of_node(program *p, const trace_node *node) {
  trace_value *const *in = node->inputs;
  elementwise_function function = (elementwise_function)node->op->variant;
  int x = term_of(p, in[0]);
  switch (function) {
    case ELEMENTWISE_CLIP:
      return apply(p, ELEMENTWISE_MIN, apply(p, ELEMENTWISE_MAX, x, in[1] ? in[1] : in[0]), in[2]);
    case ELEMENTWISE_MUL_ADD:
      return apply(p, ELEMENTWISE_ADD, apply(p, ELEMENTWISE_MUL, x, in[1]), in[2]);
    default:
      if (node->input_count == 2) return apply(p, function, x, in[1]);
      return add_term(p, (int)function, x, NO_TERM, *(const elementwise_params *)node->params);
  }
}

static int term_of(program *p, trace_value *value) {
  for (int i = 0; i < p->term_count; i++) {
    if (p->terms[i].value == value) return i;
  }
  double number = 0;
  bool inside = computes(p->chain, value), input = !inside && !rewrite_number(value, &number);
  p->overflowed |= input && p->input_count == CHAIN_INPUTS;
  if (p->overflowed) return 0;
  int index = inside
                  ? term_of_node(p, value->producer)
                  : add_term(p, CHAIN_LOAD, NO_TERM, NO_TERM, (elementwise_params){(float)number});
  p->terms[index].value = value;
  if (input) {
    p->inputs[p->input_count++] = value;
    p->terms[index].slot = take_slot(p);
  }
  return index;
}

// Returns the step's `keep`.
static float *add_step(program *p, int function, const term *operand, bool swapped) {
  p->overflowed |= p->step_count == CHAIN_STEPS;
  float *step = p->steps[p->overflowed ? 0 : p->step_count++];
  float numbers[] = {(float)function, (float)operand->slot,  swapped,
                     CHAIN_NO_SLOT,   operand->params.alpha, operand->params.beta};
  memcpy(step, numbers, sizeof numbers);
  return &step[3];
}

static void release(program *p, int index) {
  term *used = index == NO_TERM ? NULL : &p->terms[index];
  if (used && --used->uses == 0 && used->slot >= 0) p->taken_slots &= ~(1u << used->slot);
}

// False if the chain does not fit the machine.
static bool compile(const chain *c, program *p, bool *wide) {
  *p = (program){c};
  trace_value *leader = leading_input(c, wide);
  if (!leader) return false;
  term_of(p, leader);
  term_of(p, c->nodes[0]->outputs[0]);
  int held = NO_TERM;  // by the accumulator
  float *keep = NULL;
  for (int i = 0; i < p->term_count && !p->overflowed; i++) {
    const term *next = &p->terms[i];
    if (next->function == CHAIN_LOAD) continue;
    int x = next->operands[0], y = next->operands[1];
    bool swapped = keep && x != held && y == held, chained = x == held || swapped;
    if (keep && p->terms[held].uses > chained) *keep = (float)(p->terms[held].slot = take_slot(p));
    if (!chained) add_step(p, CHAIN_LOAD, &p->terms[x], false);
    keep = add_step(p, next->function, y == NO_TERM ? next : &p->terms[swapped ? x : y], swapped);
    release(p, x);
    release(p, y);
    held = i;
  }
  return !p->overflowed;
}

static void grow(chain *c) {
  int64_t size = size_of(c->nodes[0]->outputs[0]);
  for (int i = 0; i < c->count; i++) {
    for (int k = 0; k < c->nodes[i]->input_count && c->count < CHAIN_STEPS; k++) {
      const trace_value *value = c->nodes[i]->inputs[k];
      if (!value || !can_join(value->producer) || computes(c, value)) continue;
      if (reads(c, value) < value->readers || (size_of(value) < size && size > MAX_REPEATED))
        continue;
      program trial;
      c->nodes[c->count++] = value->producer;
      if (!compile(c, &trial, &(bool){false})) c->count--;
    }
  }
}

static void join(trace *t, const chain *c) {
  program p;
  bool wide = false;
  if (c->count < 2 || !compile(c, &p, &wide)) return;
  trace_value *result = c->nodes[0]->outputs[0];
  t->node_name = c->nodes[0]->name;
  p.inputs[0] = trace_expand(t, p.inputs[0], result->tensor.rank, result->tensor.shape);
  op_attrs attrs =
      OP_ATTRS({"program", PIPIT_ATTRIBUTE_FLOATS, p.step_count * CHAIN_STEP_NUMBERS, p.steps});
  trace_value *fresh =
      trace_apply_one(t, wide ? "pipit.WideChain" : "pipit.Chain", attrs, p.inputs, p.input_count);
  if (fresh->tensor.type == result->tensor.type) rewrite_replace(t, result, fresh);
}

void rewrite_chains(trace *t) {
  const trace_node **nodes = trace_alloc(t, (size_t)t->value_count, sizeof *nodes);
  bool *joined = trace_alloc(t, (size_t)t->value_count, sizeof *joined);
  int count = 0;
  for (const trace_node *node = t->first; nodes && node; node = node->next) {
    if (can_join(node)) nodes[count++] = node;
  }
  while (count-- > 0 && t->status == PIPIT_OK) {
    const trace_value *result = nodes[count]->outputs[0];
    if (joined[result->id] || size_of(result) > INT32_MAX) continue;
    chain c = {{nodes[count]}, 1};
    grow(&c);
    for (int i = 0; i < c.count; i++) joined[c.nodes[i]->outputs[0]->id] = true;
    join(t, &c);
  }
  if (t->status == PIPIT_OK) trace_sort(t);
}
