#include "engine/plan/choice.h"

#include <string.h>

#include "ops/evaluate.h"

// Opening a vendor's library takes about a second, and its plan gets no CUDA graph.
#define WORTH_A_VENDOR_US 500

static const op_kernel *first_supporting(const op_call *call, const op_target *target,
                                         op_backend backend) {
  for (const op_kernel *const *kernel = call->op->kernels; *kernel; kernel++) {
    if ((*kernel)->backend != backend || (*kernel)->isa > target->isa) continue;
    if (!(*kernel)->supports || (*kernel)->supports(call, target)) return *kernel;
  }
  return NULL;
}

static const op_kernel *own_or_vendor(const op_call *call, const op_target *target, bool vendor) {
  const op_kernel *own = first_supporting(call, target, OP_CUDA);
  bool slow = !own || (own->plain_us && own->plain_us(call) >= WORTH_A_VENDOR_US);
  const op_kernel *other = vendor && slow ? first_supporting(call, target, OP_VENDOR) : NULL;
  int version = 0;
  return other && other->open_library && other->open_library(&version) == PIPIT_OK ? other : own;
}

const op_kernel *plan_choose_kernel(const op_call *call, const plan_options *options, bool setup) {
  const op_target *target = &options->target;
  const op_kernel *kernel = NULL;
  if (options->kernels != PIPIT_KERNELS_REFERENCE) {
    // Preparing weights is not worth the time that opening a vendor library takes.
    bool vendor = target->cuda && !setup && options->kernels != PIPIT_KERNELS_CUSTOM;
    bool vendor_first = vendor && options->kernels == PIPIT_KERNELS_VENDOR;
    if (vendor_first) kernel = first_supporting(call, target, OP_VENDOR);
    if (!kernel && target->cuda) kernel = own_or_vendor(call, target, vendor);
    if (!target->cuda) kernel = first_supporting(call, target, OP_CPU);
  }
  return kernel ? kernel : first_supporting(call, target, OP_REFERENCE);
}

op_math plan_choose_math(const trace_node *node, const plan_options *options) {
  const trace_value *result = node->outputs[0];
  if (!options->target.cuda || result->constant) return OP_MATH_FULL;
  return result->tensor.type == PIPIT_FLOAT16 ? OP_MATH_FP16 : options->math;
}

void plan_find_uses(const trace *t, plan_use *uses) {
  for (int i = 0; i < t->output_count; i++) uses[t->outputs[i]->id].is_exact = true;
  for (const trace_node *node = t->first; node; node = node->next) {
    if (!(node->op->flags & OP_PRODUCT)) {
      for (int i = 0; (node->op->flags & OP_EXACT_INPUTS) && i < node->input_count; i++) {
        if (node->inputs[i]) uses[node->inputs[i]->id].is_exact = true;
      }
      continue;
    }
    if (strstr(node->op->signature.name, "Conv")) {
      const trace_node *maker = node->inputs[0]->producer;
      bool sliced = maker && !strcmp(maker->op->signature.name, "Slice");
      uses[(sliced ? maker : node)->inputs[0]->id].is_image = true;
    }
    for (int i = 0; i < 2; i++) {
      for (const trace_value *value = node->inputs[i]; value && !uses[value->id].is_factor;) {
        uses[value->id].is_factor = true;
        value = value->producer && value->producer->op->view ? value->producer->inputs[0] : NULL;
      }
    }
  }
}

pipit_type plan_leading_type(const trace_node *node, const trace_value *result,
                             const pipit_tensor *inputs) {
  pipit_type smaller = PIPIT_NO_TYPE;
  for (int i = 0; i < node->input_count; i++) {
    if (!OP_TYPE_IN(inputs[i].type, OP_FAST_FLOATS) || node->inputs[i]->constant) continue;
    if (pipit_tensor_count(&inputs[i]) >= pipit_tensor_count(&result->tensor)) {
      return inputs[i].type;
    }
    if (!smaller) smaller = inputs[i].type;
  }
  return smaller ? smaller : result->tensor.type;
}

pipit_type plan_choose_type(const trace_node *node, const trace_value *result, pipit_type leading,
                            const plan_use *uses, const plan_options *options) {
  const plan_use *use = &uses[result->id];
  pipit_type declared = result->tensor.type;
  if (!OP_TYPE_IN(declared, OP_FAST_FLOATS) || (node->op->flags & OP_EXACT_TYPE)) return declared;
  if (use->is_exact && (declared == PIPIT_FLOAT32 || result->readers == 1)) return declared;
  // Weights that are only put side by side stay as narrow as they came.
  if (result->constant && use->is_factor && op_is_concat(node->op)) return declared;
  // A lone value is a statistic or a scale, where precision counts and size does not.
  bool wide =
      result->constant || trace_outgrows_half(node) || pipit_tensor_count(&result->tensor) == 1;
  if (!options->target.cuda || wide) return PIPIT_FLOAT32;
  if (plan_choose_math(node, options) != OP_MATH_FP16) return declared;
  return use->is_factor || (node->op->flags & OP_PRODUCT) ? PIPIT_FLOAT16 : leading;
}

pipit_type plan_state_type(pipit_type declared, const plan_options *options) {
  if (!OP_TYPE_IN(declared, OP_FAST_FLOATS)) return declared;
  if (!options->target.cuda) return PIPIT_FLOAT32;
  return options->math == OP_MATH_FP16 ? PIPIT_FLOAT16 : declared;
}
