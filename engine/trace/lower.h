// Operators that are written in terms of others, once shapes are known.
#ifndef ENGINE_TRACE_LOWER_H
#define ENGINE_TRACE_LOWER_H

#include "engine/trace/trace.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})

// The arrays have at least signature.max_inputs and max_outputs entries, unless variadic.
typedef struct lower_call {
  op_attrs attrs;
  int variant;
  trace_value **inputs;   // NULL where absent
  trace_value **outputs;  // to be set, below output_count; those that nothing reads cost nothing
  int input_count, output_count;
} lower_call;

typedef struct lower_def {
  op_signature signature;
  // Validates with OP_REQUIRE. A failure stuck in the trace need not be returned.
  pipit_status (*lower)(trace *t, lower_call *call);
  int variant;
} lower_def;

// A file's lowerings, as lower.c lists them.
typedef struct lower_family {
  const lower_def *defs;
  int count;
} lower_family;

extern const lower_family *const lower_families[];  // NULL-terminated

const lower_def *lower_find(const char *op);
// Of a lowered operator or one in ops/table.h; NULL if pipit has neither. No name is both.
const op_signature *lower_signature(const char *op);

#endif  // ENGINE_TRACE_LOWER_H
