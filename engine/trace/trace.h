// A graph with its shapes known and its operators lowered to those in ops/table.h. It is built by
// calling operators as if they ran: each call checks its operands and returns the result's value.
#ifndef ENGINE_TRACE_TRACE_H
#define ENGINE_TRACE_TRACE_H

#include "engine/graph/region.h"
#include "ops/core/op.h"

// A constant of at most this many elements is computed at once; a larger one when it is needed.
#define TRACE_SMALL 64
// A search among a value's users looks at no more than this, so that planning takes linear time.
#define TRACE_USER_LIMIT 32

// What one model may make planning do: see docs/limits.md.
#define TRACE_VALUE_LIMIT 500000
#define TRACE_WORK_LIMIT (1 << 24)

typedef struct trace_value {
  pipit_tensor tensor;          // dense; `data` is set once the value is known on the host
  struct trace_node *producer;  // NULL for an input or a leaf constant
  bool constant;  // the same in every run of the plan, though perhaps not computed yet
  int id;
  int source;        // for a model's weight or an input, its number in the model; else -1
  int readers;       // as of the last trace_sort(); being an output of the trace counts
  bool is_output;    // likewise
  bool is_key;       // an input whose data decided something, so the plan holds for that data alone
  bool is_state;     // a leaf that the runner owns, and that a node may change
  const char *name;  // the model's name for it, or NULL
  // The nodes whose first computed input this was when they were made, newest first.
  struct trace_node *users;
  struct trace_value **items;         // of the sequence whose layout this is, if they are known
  const struct many_axes *many_axes;  // if set, the value only stands for that: see many_axes.h
} trace_value;

typedef struct trace_node {
  const op_def *op;
  void *params;
  trace_value **inputs, **outputs;  // NULL where absent, or read by the shape rule alone
  int input_count, output_count;
  int input_slots;          // the length of `inputs`, which may exceed input_count
  const char *name;         // of the model's node
  struct trace_node *next;  // as of the last trace_sort()
  struct trace_node *next_user;
  // The state of the search that sorts.
  struct trace_node *parent;
  int mark, cursor;
} trace_node;

// What an operator's name stands for: one of the two, or neither if pipit lacks it.
typedef struct trace_operator {
  const op_def *primitive;
  const struct lower_def *lowered;
} trace_operator;

// The first failure sticks: later calls do nothing, and return a scalar that stands for any value.
// So a lowering is written as plain expressions, and checked once. That scalar's rank and sizes are
// 0: check `status` before dividing by a result's size, or counting back from its rank.
typedef struct trace {
  region *memory;
  trace_node *first;  // as of the last trace_sort()
  int value_count, mark;
  double work;  // elements computed on the host so far
  trace_value **outputs;
  int output_count;
  const char *node_name;  // given to new nodes
  // Gives an input's data, on the host.
  pipit_status (*fetch)(void *context, int source, const void **data);
  void *fetch_context;
  const struct pipit_model *model;  // remembers what the rewrites learn of its weights
  op_target target;                 // what the rewrites aim at
  op_math math;
  bool vendor_first;          // so convolutions must stay as a vendor library knows them
  bool share_results;         // repeating a call gives the earlier call's result
  bool may_read_all;          // any input may be read, though the trace then serves a single run
  bool read_all;              // and one was
  trace_value *random_state;  // made for the first random node
  int random_streams;         // handed out so far
  int unrolled_trips;         // of all Loops so far
  pipit_status status;
  bool needs_data;  // the failure is only that a value is not known until the model runs
  char message[OP_MESSAGE_SIZE];
  trace_value failed;
  trace_operator recent[256];  // by a hash of the name, as searching the tables is slow
} trace;

// Applies any operator that a model may use, lowered or not, and the "pipit." ones. A NULL input
// is an absent one. Fills all `output_count` outputs.
void trace_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                 int input_count, trace_value **outputs, int output_count);
trace_value *trace_apply_one(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                             int input_count);

// TRACE(t, "Add", a, b); TRACE_WITH(t, "Softmax", OP_ATTRS(OP_INT("axis", 1)), x).
#define TRACE_WITH(t, op, attrs, ...)                                \
  trace_apply_one(t, op, attrs, (trace_value *const[]){__VA_ARGS__}, \
                  OP_COUNT(((trace_value *const[]){__VA_ARGS__})))
#define TRACE(t, op, ...) TRACE_WITH(t, op, OP_NO_ATTRS, __VA_ARGS__)

// The value's data, dense and aligned. NULL, with the failure stuck, if it is not known yet: the
// engine then runs what comes before the model's node, and calls the lowering again. So read only
// constants and the node's own inputs.
const pipit_tensor *trace_read(trace *t, trace_value *value);
// Likewise, for an input that must be present and hold `count` integers. `name` is for the message.
PIPIT_MUST_USE pipit_status trace_read_ints(trace *t, trace_value *value, const char *name,
                                            int count, int64_t *values);
// The same for a value that seldom changes: as an input it joins the plan's key, however large.
const pipit_tensor *trace_read_key(trace *t, trace_value *value);

// Constants. The data is copied.
trace_value *trace_constant(trace *t, const pipit_tensor *tensor);
trace_value *trace_scalar(trace *t, pipit_type type, double value);
trace_value *trace_ints(trace *t, int count, const int64_t *values);  // 1-D int64
trace_value *trace_int(trace *t, int64_t value);                      // an int64 scalar
// The `count` integers from `first` on, followed by `trailing` axes of size 1.
trace_value *trace_range(trace *t, int64_t first, int64_t count, int trailing);

// Shorthands. Only a cast to another type costs a kernel. Sizes are literal: 0 is empty.
trace_value *trace_reshape(trace *t, trace_value *x, int rank, const int64_t *shape);
trace_value *trace_expand(trace *t, trace_value *x, int rank, const int64_t *shape);
trace_value *trace_transpose(trace *t, trace_value *x, const int64_t *order);
trace_value *trace_swap_last_axes(trace *t, trace_value *x);  // a vector stays as it is
trace_value *trace_slice(trace *t, trace_value *x, int axis, int64_t start, int64_t end);
trace_value *trace_concat(trace *t, int axis, trace_value *a, trace_value *b);
trace_value *trace_cast(trace *t, trace_value *x, pipit_type type);

// Counts elements that are about to be computed on the host. False, with the failure stuck, past
// TRACE_WORK_LIMIT.
bool trace_spend(trace *t, double elements);
// Zeroed scratch that lives as long as the trace. NULL, with the failure stuck, if there is none.
void *trace_alloc(trace *t, size_t count, size_t size);

// ---- For the engine, not for lowerings.

// Makes a failure stick, with pipit_last_error() as its message. True if all is still well.
bool trace_check(trace *t, pipit_status status);
// Fails, naming the cause, if a failure has stuck.
PIPIT_MUST_USE pipit_status trace_status(const trace *t);
// A value with no producer: a constant if `tensor` has data, which is not copied.
trace_value *trace_leaf(trace *t, const pipit_tensor *tensor, int source);
// A constant's data if it is known or cheap to compute; else NULL, and no failure.
const pipit_tensor *trace_peek(trace *t, trace_value *value);
// The same, computing at most `budget` elements.
const pipit_tensor *trace_peek_within(trace *t, trace_value *value, double budget);
// Computes a node's outputs on the host, from inputs that are known there.
void trace_fold(trace *t, trace_node *node);
// Whether a node's results are likely to be too large for fp16.
bool trace_outgrows_half(const trace_node *node);
// Links the nodes that the outputs need, producers first, and counts each value's readers.
void trace_sort(trace *t);

#endif  // ENGINE_TRACE_TRACE_H
