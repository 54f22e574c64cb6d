// Tensors of more than PIPIT_MAX_RANK axes, which exist only between two Reshapes.
#ifndef ENGINE_TRACE_MANY_AXES_H
#define ENGINE_TRACE_MANY_AXES_H

#include "engine/trace/trace.h"

// Does what trace_apply() does, and returns true, if the call takes or makes such a tensor.
bool many_axes_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                     int input_count, trace_value **outputs, int output_count);
// Makes a failure stick if `value` is such a tensor. `user` names what would take it.
void many_axes_refuse(trace *t, const trace_value *value, const char *user);

#endif  // ENGINE_TRACE_MANY_AXES_H
