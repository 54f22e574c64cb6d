// What surrounds the Loop that the loader makes of a Scan: see engine/graph/scan.c.
#include "engine/trace/lower.h"

enum { TO_FRONT, FROM_FRONT };

// Moves the scanned axis to the front or back from there, and reverses it if the scan does.
static pipit_status lower_turn(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0];
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", 0), x->tensor.rank, &axis));
  if (op_attr_int(call->attrs, "reverse", 0)) {
    int64_t bounds[] = {-1, INT64_MIN, call->variant == TO_FRONT ? axis : 0};
    trace_value *last = trace_ints(t, 1, &bounds[0]);
    x = TRACE(t, "Slice", x, last, trace_ints(t, 1, &bounds[1]), trace_ints(t, 1, &bounds[2]),
              last);
  }
  int64_t order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int i = 0; i <= axis; i++) {
    order[i] = (call->variant == TO_FRONT ? i + axis : i + 1) % (axis + 1);
  }
  call->outputs[0] = axis ? trace_transpose(t, x, order) : x;
  return PIPIT_OK;
}

static pipit_status lower_length(trace *t, lower_call *call) {
  const pipit_tensor *first = &call->inputs[0]->tensor;
  for (int i = 1; i < call->input_count; i++) {
    OP_REQUIRE(call->inputs[i]->tensor.shape[0] == first->shape[0],
               "the scanned inputs 0 and %d differ in length", i);
  }
  call->outputs[0] = trace_scalar(t, PIPIT_INT64, (double)first->shape[0]);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"pipit.ScanInput", 1, 1, 1, OP_ALL_TYPES}, lower_turn, TO_FRONT},
    {{"pipit.ScanLength", 1, OP_VARIADIC, 1, OP_ALL_TYPES}, lower_length},
    {{"pipit.ScanOutput", 1, 1, 1, OP_ALL_TYPES}, lower_turn, FROM_FRONT},
};

const lower_family lower_scan_family = {defs, OP_COUNT(defs)};
