// The planner's two choices for a node: its kernel, and the type in which its results are stored.
#ifndef ENGINE_PLAN_CHOICE_H
#define ENGINE_PLAN_CHOICE_H

#include "engine/plan/plan.h"
#include "engine/trace/trace.h"

// Never NULL, as each operator's reference supports every call.
const op_kernel *plan_choose_kernel(const op_call *call, const plan_options *options, bool setup);
op_math plan_choose_math(const trace_node *node, const plan_options *options);

// Sets feeds_product[id] for each value that a product takes as a factor, perhaps through views.
void plan_find_factors(trace *t, bool *feeds_product);
// `inputs` are the node's, as they are stored.
pipit_type plan_choose_type(const trace_node *node, const trace_value *result,
                            const pipit_tensor *inputs, bool feeds_product,
                            const plan_options *options);

#endif  // ENGINE_PLAN_CHOICE_H
