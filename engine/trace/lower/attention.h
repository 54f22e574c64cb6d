// What the lowerings of attention share.
#ifndef ENGINE_TRACE_LOWER_ATTENTION_H
#define ENGINE_TRACE_LOWER_ATTENTION_H

#include "engine/trace/lower.h"

enum { BATCH, HEADS, TOKENS, FEATURES };

// [batch, tokens, heads * features] becomes [batch, heads, tokens, features]; four axes stay.
// `heads_name` is the attribute that counts the heads.
pipit_status lower_split_heads(trace *t, op_attrs attrs, const char *heads_name, trace_value **x);
trace_value *lower_join_heads(trace *t, trace_value *x);

// The optional inputs of com.microsoft.Attention, which are NULL where absent.
typedef struct lower_attention_extras {
  trace_value *mask, *past, *score_bias, *past_length;
} lower_attention_extras;

// All of com.microsoft.Attention that follows its input projection. `projected` is Q, K and V
// side by side, with their bias. It reads the call's attributes, and sets its two outputs.
pipit_status lower_projected_attention(trace *t, lower_call *call, trace_value *projected,
                                       lower_attention_extras extras);

#endif  // ENGINE_TRACE_LOWER_ATTENTION_H
