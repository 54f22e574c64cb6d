// Operators on bfloat16: they compute in float32, between casts.
#ifndef ENGINE_TRACE_BFLOAT16_H
#define ENGINE_TRACE_BFLOAT16_H

#include "engine/trace/trace.h"

// Does what trace_apply() does, and returns true, if the call's inputs need widening.
bool bfloat16_apply(trace *t, const char *op, op_attrs attrs, trace_value *const *inputs,
                    int input_count, trace_value **outputs, int output_count);

#endif  // ENGINE_TRACE_BFLOAT16_H
