// What the lowerings of quantised operators share. A zero point of NULL is zero.
#ifndef ENGINE_TRACE_LOWER_QUANTIZE_H
#define ENGINE_TRACE_LOWER_QUANTIZE_H

#include "engine/trace/lower.h"

static inline trace_value *real(trace *t, trace_value *x) {
  return trace_cast(t, x, PIPIT_FLOAT32);
}
static inline bool is_single(const trace_value *x) { return pipit_tensor_count(&x->tensor) == 1; }

// Whether activations stay floats that are not rounded to levels: see rewrite/round_trips.c.
static inline bool lower_skips_rounding(const trace *t) {
  return t->target.cuda && t->math == OP_MATH_FP16;
}

// x - zero, in `type`.
trace_value *lower_centre(trace *t, trace_value *x, trace_value *zero, pipit_type type);
// The operands broadcast. A scale of NULL is 1.
trace_value *lower_quantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero,
                            pipit_type type);
trace_value *lower_dequantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero);
// The same two with elementwise operators alone.
trace_value *lower_spell_quantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero,
                                  pipit_type type);
trace_value *lower_spell_dequantize(trace *t, trace_value *x, trace_value *scale,
                                    trace_value *zero);
// Spreads each byte over 8 / bits elements of the last axis, low bits first.
trace_value *lower_unpack(trace *t, trace_value *packed, int bits, bool is_signed);

// Makes scalars of the inputs [first, end), which hold one number each. The first is a scale.
PIPIT_MUST_USE pipit_status lower_per_tensor(trace *t, lower_call *call, int first, int end);
// Shapes one number, or one for each index along `axis`, so that it broadcasts to x.
PIPIT_MUST_USE pipit_status lower_per_axis(trace *t, const pipit_tensor *x, int64_t axis,
                                           trace_value **values);

#endif  // ENGINE_TRACE_LOWER_QUANTIZE_H
