// The planner's two choices for a node: its kernel, and the type in which its results are stored.
#ifndef ENGINE_PLAN_CHOICE_H
#define ENGINE_PLAN_CHOICE_H

#include "engine/plan/plan.h"
#include "engine/trace/trace.h"

// Never NULL, as each operator's reference supports every call.
const op_kernel *plan_choose_kernel(const op_call *call, const plan_options *options, bool setup);
op_math plan_choose_math(const trace_node *node, const plan_options *options);

// What a value's readers want of it.
typedef struct plan_use {
  bool is_factor;  // of a product, perhaps through views
  bool is_image;   // a convolution reads it, or a Slice of it
  bool is_exact;   // it leaves the plan, or an OP_EXACT_INPUTS operator reads it
} plan_use;

// `uses` is indexed by a value's id.
void plan_find_uses(const trace *t, plan_use *uses);
// The stored type of the computed float input that the result is most like, if there is one.
// `inputs` are the node's, as they are stored.
pipit_type plan_leading_type(const trace_node *node, const trace_value *result,
                             const pipit_tensor *inputs);
pipit_type plan_choose_type(const trace_node *node, const trace_value *result, pipit_type leading,
                            const plan_use *uses, const plan_options *options);
// The type in which a runner keeps state.
pipit_type plan_state_type(pipit_type declared, const plan_options *options);

#endif  // ENGINE_PLAN_CHOICE_H
