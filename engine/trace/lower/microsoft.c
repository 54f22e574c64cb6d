// The fused operators that onnxruntime's optimiser writes, taken apart for pipit's own rewrites.
// Its attention is in microsoft_attention.c, and its QLinear operators are in quantized.c.
#include <string.h>

#include "engine/trace/lower.h"

// The activations that it fuses, with the names of their parameters.
static const struct {
  const char *name, *parameters[2];
} activations[] = {
    {"Clip", {"min", "max"}},     {"Elu", {"alpha"}},       {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {NULL}},        {"LeakyRelu", {"alpha"}}, {"Relu", {NULL}},
    {"Selu", {"alpha", "gamma"}}, {"Sigmoid", {NULL}},      {"Softplus", {NULL}},
    {"Softsign", {NULL}},         {"Tanh", {NULL}},         {"ThresholdedRelu", {"alpha"}},
};

// FusedConv lists the parameters in activation_params; FusedGemm has activation_alpha and the like.
static const float *activation_parameter(op_attrs attrs, int index, const char *name) {
  const pipit_attribute *list = op_attr_find(attrs, "activation_params", PIPIT_ATTRIBUTE_FLOATS);
  if (list) return index < list->count ? (const float *)list->values + index : NULL;
  char full_name[32] = "activation_";
  strncat(full_name, name, sizeof full_name - sizeof "activation_");
  list = op_attr_find(attrs, full_name, PIPIT_ATTRIBUTE_FLOATS);
  return list && list->count > 0 ? list->values : NULL;
}

static pipit_status finish_with_activation(trace *t, lower_call *call, trace_value *x) {
  const char *name = op_attr_string(call->attrs, "activation", "");
  call->outputs[0] = x;
  if (!*name) return PIPIT_OK;
  int known = 0;
  while (strcmp(name, activations[known].name)) {
    OP_SUPPORT(++known < OP_COUNT(activations), "the activation '%s' is not supported", name);
  }
  pipit_attribute parameters[2];
  op_attrs attrs = {parameters, 0};
  trace_value *bounds[2] = {NULL, NULL};
  for (int i = 0; i < 2 && activations[known].parameters[i]; i++) {
    const char *parameter = activations[known].parameters[i];
    const float *value = activation_parameter(call->attrs, i, parameter);
    if (!value) continue;
    parameters[attrs.count++] = (pipit_attribute){parameter, PIPIT_ATTRIBUTE_FLOATS, 1, value};
    bounds[i] = trace_scalar(t, x->tensor.type, *value);
  }
  call->outputs[0] = strcmp(name, "Clip") ? TRACE_WITH(t, name, attrs, x)
                                          : TRACE(t, name, x, bounds[0], bounds[1]);
  return PIPIT_OK;
}

static trace_value *add_optional(trace *t, trace_value *x, trace_value *addend) {
  return addend ? TRACE(t, "Add", x, addend) : x;
}

static pipit_status lower_fused_conv(trace *t, lower_call *call) {
  trace_value *y = trace_apply_one(t, "Conv", call->attrs, call->inputs, 3);
  return finish_with_activation(t, call, add_optional(t, y, call->inputs[3]));
}

static pipit_status lower_fused_gemm(trace *t, lower_call *call) {
  return finish_with_activation(t, call, trace_apply_one(t, "Gemm", call->attrs, call->inputs, 3));
}

// With `batch_inside`, the matrices' rows are the first axis, outside the batch axes.
static trace_value *matmul_operand(trace *t, trace_value *x, bool transposed, bool batch_inside) {
  int rank = x->tensor.rank;
  if (rank < 2) return x;
  int64_t order[PIPIT_MAX_RANK] = {0};
  for (int axis = 0; axis < rank - 2; axis++) order[axis] = axis + batch_inside;
  order[rank - 2 + transposed] = batch_inside ? 0 : rank - 2;
  order[rank - 1 - transposed] = rank - 1;
  return trace_transpose(t, x, order);
}

static pipit_status lower_fused_matmul(trace *t, lower_call *call) {
  trace_value *a = matmul_operand(t, call->inputs[0], op_attr_int(call->attrs, "transA", 0),
                                  op_attr_int(call->attrs, "transBatchA", 0));
  trace_value *b = matmul_operand(t, call->inputs[1], op_attr_int(call->attrs, "transB", 0),
                                  op_attr_int(call->attrs, "transBatchB", 0));
  trace_value *y = TRACE(t, "MatMul", a, b);
  float alpha = op_attr_float(call->attrs, "alpha", 1);
  call->outputs[0] = alpha == 1 ? y : TRACE(t, "Mul", y, trace_scalar(t, y->tensor.type, alpha));
  return PIPIT_OK;
}

enum { EXACT, APPROXIMATE };

static pipit_status lower_gelu(trace *t, lower_call *call) {
  trace_value *x = add_optional(t, call->inputs[0], call->input_count > 1 ? call->inputs[1] : NULL);
  const char *form = call->variant == APPROXIMATE ? "tanh" : "none";
  call->outputs[0] = TRACE_WITH(t, "Gelu", OP_ATTRS(OP_STRING("approximate", form)), x);
  return PIPIT_OK;
}

// The optimiser writes this for every x * Sigmoid(alpha * x).
static pipit_status lower_quick_gelu(trace *t, lower_call *call) {
  float alpha = op_attr_float(call->attrs, "alpha", 1.702f);
  call->outputs[0] = TRACE_WITH(t, "Swish", OP_ATTRS(OP_FLOAT("alpha", alpha)), call->inputs[0]);
  return PIPIT_OK;
}

static float epsilon_of(const lower_call *call) {
  return op_attr_float(call->attrs, "epsilon", 1e-12f);
}

enum { CENTRED, SIMPLIFIED };

static pipit_status lower_skip_layer_norm(trace *t, lower_call *call) {
  enum { X, SKIP, GAMMA, BETA, BIAS };
  bool simplified = call->variant == SIMPLIFIED;  // so it has no beta, and its mean is zero
  trace_value *const *in = call->inputs;
  trace_value *sum = TRACE(t, "Add", add_optional(t, in[X], in[BIAS - simplified]), in[SKIP]);
  trace_value *const operands[] = {sum, in[GAMMA], simplified ? NULL : in[BETA]};
  const char *op = simplified ? "SimplifiedLayerNormalization" : "LayerNormalization";
  op_attrs attrs = OP_ATTRS(OP_FLOAT("epsilon", epsilon_of(call)));
  // The statistics are seldom read, so they get a node of their own that can be dropped.
  if (call->output_count > 1) {
    trace_apply(t, op, attrs, operands, 3, call->outputs + simplified, 3 - simplified);
    const pipit_tensor *rows = &call->outputs[2]->tensor;
    if (simplified) {
      call->outputs[1] = trace_expand(t, trace_scalar(t, rows->type, 0), rows->rank, rows->shape);
    }
  }
  call->outputs[0] = trace_apply_one(t, op, attrs, operands, 3);
  call->outputs[3] = sum;
  return PIPIT_OK;
}

static pipit_status lower_embed_layer_norm(trace *t, lower_call *call) {
  enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
  trace_value *const *in = call->inputs;
  const pipit_tensor *ids = &in[WORD_IDS]->tensor;
  OP_REQUIRE(in[WORDS] && in[POSITIONS] && in[GAMMA] && !in[SEGMENT_IDS] == !in[SEGMENTS],
             "an embedding, gamma or segment_ids is missing");
  OP_REQUIRE(ids->rank == 2 && (!in[MASK] || op_same_shape(&in[MASK]->tensor, ids)),
             "input_ids is %s, but it and the mask must be batch x tokens",
             op_shape_text(ids).text);
  trace_value *places = in[POSITION_IDS] ? in[POSITION_IDS] : trace_range(t, 0, ids->shape[1], 0);
  trace_value *sum = TRACE(t, "Add", TRACE(t, "Gather", in[WORDS], in[WORD_IDS]),
                           TRACE(t, "Gather", in[POSITIONS], places));
  if (in[SEGMENTS]) sum = TRACE(t, "Add", sum, TRACE(t, "Gather", in[SEGMENTS], in[SEGMENT_IDS]));
  op_attrs attrs = OP_ATTRS(OP_FLOAT("epsilon", epsilon_of(call)));
  call->outputs[0] = TRACE_WITH(t, "LayerNormalization", attrs, sum, in[GAMMA], in[BETA]);
  call->outputs[1] = in[MASK] ? TRACE_WITH(t, "ReduceSum", OP_ATTRS(OP_INT("keepdims", 0)),
                                           in[MASK], trace_int(t, 1))
                              : trace_expand(t, trace_scalar(t, ids->type, 0), 1, ids->shape);
  call->outputs[2] = sum;
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"com.microsoft.BiasGelu", 2, 2, 1, OP_FLOATS, NULL}, lower_gelu, EXACT},
    {{"com.microsoft.EmbedLayerNormalization", 1, 9, 3, OP_TYPE_BIT(PIPIT_INT32)},
     lower_embed_layer_norm},
    {{"com.microsoft.FastGelu", 1, 2, 1, OP_FLOATS, NULL}, lower_gelu, APPROXIMATE},
    {{"com.microsoft.FusedConv", 2, 4, 1, OP_FLOATS, NULL}, lower_fused_conv, 0},
    {{"com.microsoft.FusedGemm", 2, 3, 1, OP_FLOATS, "no ScaledTanh or ParametricSoftplus"},
     lower_fused_gemm,
     0},
    {{"com.microsoft.FusedMatMul", 2, 2, 1, OP_FLOATS, NULL}, lower_fused_matmul, 0},
    {{"com.microsoft.Gelu", 1, 1, 1, OP_FLOATS, NULL}, lower_gelu, EXACT},
    {{"com.microsoft.QuickGelu", 1, 1, 1, OP_FLOATS, NULL}, lower_quick_gelu, 0},
    {{"com.microsoft.SkipLayerNormalization", 3, 5, 4, OP_FAST_FLOATS, NULL},
     lower_skip_layer_norm,
     CENTRED},
    {{"com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, 4, OP_FAST_FLOATS, NULL},
     lower_skip_layer_norm,
     SIMPLIFIED},
};

const lower_family lower_microsoft_family = {defs, OP_COUNT(defs)};
