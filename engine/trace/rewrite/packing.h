// Bringing the weights of pipit.BlockMatMul into the slabs of pipit.Linear, by setup steps.
#ifndef ENGINE_TRACE_REWRITE_PACKING_H
#define ENGINE_TRACE_REWRITE_PACKING_H

#include "engine/trace/trace.h"

// Whether slabs can hold the product's levels, zero points and blocks.
bool packing_fits(const trace_node *product);
// Sets the weights, scales and zero points among a pipit.Linear's inputs. `up` is a product of the
// same form that `product` gates, or NULL.
void packing_apply(trace *t, const trace_node *product, const trace_node *up, trace_value **inputs);

#endif  // ENGINE_TRACE_REWRITE_PACKING_H
