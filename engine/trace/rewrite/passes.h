// The passes, and what they share. A pass is shown each node in order. It may change how that
// node's result is computed, but never the result; what is then unread is dropped.
//
// That holds for NaN, infinities and subnormals too. A pass may only change the rounding, and spare
// a value that it does not store from overflowing.
#ifndef ENGINE_TRACE_REWRITE_PASSES_H
#define ENGINE_TRACE_REWRITE_PASSES_H

#include <string.h>

#include "engine/graph/graph.h"
#include "engine/trace/trace.h"

// The elements that every plan may compute to learn one scale or bias.
#define REWRITE_PEEK_BUDGET (1 << 16)

// Runs every pass on a sorted trace, and leaves it sorted.
void rewrite_all(trace *t);

void rewrite_reshape_chains(trace *t, trace_node *node);
void rewrite_padding(trace *t, trace_node *node);
void rewrite_gathered_rows(trace *t, trace_node *node);
void rewrite_viewed_activation(trace *t, trace_node *node);
void rewrite_rolls(trace *t, trace_node *node);
void rewrite_rotation(trace *t, trace_node *node);
void rewrite_activation_spellings(trace *t, trace_node *node);
void rewrite_norm_spellings(trace *t, trace_node *node);
void rewrite_attention(trace *t, trace_node *node);
void rewrite_reshaped_matmul(trace *t, trace_node *node);
void rewrite_into_product(trace *t, trace_node *node);
void rewrite_patch_convolution(trace *t, trace_node *node);
void rewrite_transposed_convolution(trace *t, trace_node *node);
void rewrite_expansion(trace *t, trace_node *node);
void rewrite_sibling_matmuls(trace *t, trace_node *node);
void rewrite_into_norm(trace *t, trace_node *node);
void rewrite_gate(trace *t, trace_node *node);
void rewrite_linear(trace *t, trace_node *node);
void rewrite_norm_into_linear(trace *t, trace_node *node);
void rewrite_norm_between_layers(trace *t, trace_node *node);
void rewrite_multiply_add(trace *t, trace_node *node);
void rewrite_slice_assignment(trace *t, trace_node *node);
void rewrite_narrow_weights(trace *t, trace_node *node);
void rewrite_dequantize_later(trace *t, trace_node *node);
void rewrite_spelling_levels(trace *t, trace_node *node);
void rewrite_requantizing(trace *t, trace_node *node);
// These take the whole trace. Chains come last, as no other pass looks inside a chain.
bool rewrite_has_levels(const trace *t);
void rewrite_levels(trace *t);
void rewrite_round_trips(trace *t);
void rewrite_quantized_products(trace *t);
void rewrite_concats(trace *t);
void rewrite_chains(trace *t);

// Shows a pass every node, those of constants and integers too, and leaves the trace sorted.
void rewrite_each(trace *t, void (*pass)(trace *, trace_node *));

static inline bool rewrite_is(const trace_node *node, const char *op) {
  return node && !strcmp(node->op->signature.name, op);
}
// Whether it is a ConvTranspose that is to become ordinary convolutions.
static inline bool rewrite_splits_into_phases(const trace *t, const trace_node *node) {
  return t->target.cuda && !t->vendor_first && rewrite_is(node, "ConvTranspose");
}
// The producer of `value`, if that is an `op` (NULL for any) and the value has a single reader.
trace_node *rewrite_sole(const trace_value *value, const char *op);
// Whether `value` is a known constant of one element, which is then put in `*number`.
bool rewrite_number(const trace_value *value, double *number);
// Whether `value` is exactly that number.
bool rewrite_equals(const trace_value *value, double number);
// Whether a factor is so near 1 in size that it may change places with its neighbours.
bool rewrite_is_modest(double factor);
// The value that has the same elements, before they were moved, repeated or widened.
trace_value *rewrite_unarranged(trace_value *value);
// The float16 or bfloat16 elements that were widened to make `value`, in its shape; or NULL.
trace_value *rewrite_unwidened(trace *t, const trace_value *value);
// Of a float16 or float32 value. From 0 to infinity if it is not cheap to know.
graph_magnitudes rewrite_magnitudes(trace *t, trace_value *value);
// Moves `scale`, which has a number for each channel, into a product. False if that is not safe.
bool rewrite_fold_scale(trace *t, trace_node *product, trace_value *scale, bool divides);
// The same for a product of levels, where it may be computed.
bool rewrite_scale_levels(trace_node *product, trace_value *scale);
// The bias of a product with one matrix, or else one that changes nothing.
trace_value *rewrite_bias_of(trace *t, const trace_node *matmul);
// Whether two tensors have the same last two sizes.
bool rewrite_same_matrices(const pipit_tensor *a, const pipit_tensor *b);
bool rewrite_swaps_last_axes(const trace_node *node);
// Whether it is a pipit.Quantize or a pipit.Dequantize, as `op` says, with one zero point, of its
// levels' type, and one ordinary scale, both known.
bool rewrite_is_plain(const trace_node *node, const char *op);
// Whether each result is an element of input 0, or else zero.
bool rewrite_only_picks(const trace_node *node);
// Gives a node an optional input.
void rewrite_set_input(trace_node *node, int index, trace_value *value);
// A value like `result`, from a new node that does to `inputs` what `node` does to its own.
trace_value *rewrite_repeat(trace *t, const trace_node *node, trace_value *const *inputs,
                            pipit_tensor result);
// Has `result` computed as `fresh` is, which must be like it, and have no reader of its own.
void rewrite_replace(trace *t, trace_value *result, trace_value *fresh);

#endif  // ENGINE_TRACE_REWRITE_PASSES_H
