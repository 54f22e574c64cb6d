// The normalisations, in terms of "pipit.RowNorm", reductions and elementwise operators.
#include "ops/norm/norm.h"

#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/norm/group_norm.h"

// The type in which statistics of `x` are computed.
static pipit_type wide_type(const trace_value *x) {
  return x->tensor.type == PIPIT_FLOAT64 ? PIPIT_FLOAT64 : PIPIT_FLOAT32;
}

static float epsilon_of(const lower_call *call) {
  return op_attr_float(call->attrs, "epsilon", 1e-5f);
}

// Statistics are computed in float32 at least, so only a wish for float64 changes anything.
static trace_value *stashed_input(trace *t, const lower_call *call) {
  bool wide = op_attr_int(call->attrs, "stash_type", PIPIT_FLOAT32) == PIPIT_FLOAT64;
  return wide ? trace_cast(t, call->inputs[0], PIPIT_FLOAT64) : call->inputs[0];
}

// Shapes a parameter so that it broadcasts along axis 1 of `x`. Before opset 9,
// BatchNormalization's may cover the spatial axes too.
static pipit_status per_channel(trace *t, const pipit_tensor *x, trace_value **parameter) {
  const pipit_tensor *given = &(*parameter)->tensor;
  int rank = OP_MAX(x->rank - 1, 1);
  pipit_tensor sample = op_tensor(x->type, rank, x->rank > 1 ? x->shape + 1 : LIST(1));
  if (op_same_shape(given, &sample)) return PIPIT_OK;
  OP_REQUIRE(given->rank == 1 && given->shape[0] == sample.shape[0],
             "a parameter has shape %s, but the input %s has %" PRId64 " channels",
             op_shape_text(given).text, op_shape_text(x).text, sample.shape[0]);
  *parameter = trace_reshape(t, *parameter, rank, LIST(sample.shape[0], 1, 1, 1, 1, 1, 1));
  return PIPIT_OK;
}

static pipit_status batch_norm(trace *t, lower_call *call) {
  OP_SUPPORT(call->output_count == 1 && !op_attr_int(call->attrs, "training_mode", 0),
             "training mode is not supported; export the model in evaluation mode");
  enum { SCALE = 1, BIAS, MEAN, VARIANCE };
  trace_value *x = call->inputs[0], *in[VARIANCE + 1];
  for (int i = SCALE; i <= VARIANCE; i++) {
    in[i] = call->inputs[i];
    OP_TRY(per_channel(t, &x->tensor, &in[i]));
    in[i] = trace_cast(t, in[i], wide_type(x));
  }
  trace_value *epsilon = trace_scalar(t, wide_type(x), epsilon_of(call));
  trace_value *scale =
      TRACE(t, "Div", in[SCALE], TRACE(t, "Sqrt", TRACE(t, "Add", in[VARIANCE], epsilon)));
  trace_value *shift = TRACE(t, "Sub", in[BIAS], TRACE(t, "Mul", in[MEAN], scale));
  // Both stay wide, as they may outgrow float16 where the result does not.
  call->outputs[0] = TRACE(t, "pipit.MulAdd", x, scale, shift);
  return PIPIT_OK;
}

// Whether `parameter` is absent, or has exactly the sizes of x's axes from `axis` on.
static bool matches_row(const trace_value *parameter, const pipit_tensor *x, int axis) {
  if (!parameter) return true;
  const pipit_tensor *given = &parameter->tensor;
  bool matches = given->rank <= x->rank;
  for (int i = 0; matches && i < x->rank; i++) {
    int own = i - (x->rank - given->rank);
    matches = (own < 0 ? 1 : given->shape[own]) == (i < axis ? 1 : x->shape[i]);
  }
  return matches;
}

// LayerNormalization and RMSNormalization. The latter's result has the type of its scale.
static pipit_status layer_norm(trace *t, lower_call *call) {
  trace_value *x = stashed_input(t, call), *scale = call->inputs[1];
  trace_value *bias = call->variant == NORM_LAYER ? call->inputs[2] : NULL;
  int axis;
  OP_TRY(op_axis(op_attr_int(call->attrs, "axis", -1), x->tensor.rank, &axis));
  pipit_type type = scale->tensor.type;
  bool fused = type == x->tensor.type && matches_row(scale, &x->tensor, axis) &&
               matches_row(bias, &x->tensor, axis);
  trace_value *results[NORM_OUTPUTS];
  trace_apply(t, "pipit.RowNorm",
              OP_ATTRS(OP_INT("kind", call->variant), OP_INT("axis", axis),
                       OP_FLOAT("epsilon", epsilon_of(call))),
              (trace_value *[]){x, scale, bias}, fused ? 3 : 1, results,
              call->output_count > 1 ? NORM_OUTPUTS : 1);
  trace_value *y = results[NORM_Y];
  if (!fused) y = TRACE(t, "Mul", trace_cast(t, y, type), scale);
  if (!fused && bias) y = TRACE(t, "Add", y, bias);
  OP_REQUIRE(t->status != PIPIT_OK || op_same_shape(&y->tensor, &x->tensor),
             "the scale or bias does not broadcast to the input %s",
             op_shape_text(&x->tensor).text);
  call->outputs[0] = y;
  int first = call->variant == NORM_LAYER ? NORM_MEAN : NORM_INVERSE_DEVIATION;
  for (int i = 1; i < call->output_count; i++) {
    call->outputs[i] = trace_cast(t, results[first + i - 1], PIPIT_FLOAT32);
  }
  return PIPIT_OK;
}

// On a GPU, computed pictures have their channels last. NULL if that layout is of no use here.
static trace_value *group_norm_in_place(trace *t, const lower_call *call, int64_t groups,
                                        trace_value *const *affine) {
  trace_value *given = call->inputs[0], *x = given;
  if (!t->target.cuda || !OP_TYPE_IN(x->tensor.type, OP_FAST_FLOATS) || x->tensor.rank < 3)
    return NULL;
  if (x->constant || !x->producer || stashed_input(t, call) != x) return NULL;
  // PyTorch exports a GroupNorm as an InstanceNormalization of the groups.
  if (!strcmp(x->producer->op->signature.name, "Reshape")) {
    const pipit_tensor *whole = &x->producer->inputs[0]->tensor;
    if (whole->rank >= 3 && whole->shape[0] == x->tensor.shape[0] &&
        whole->shape[1] % OP_MAX(x->tensor.shape[1], 1) == 0) {
      x = x->producer->inputs[0];
    }
  }
  int64_t channels = x->tensor.shape[1], count = given->tensor.shape[1];
  if (channels < 8 || !group_norm_slab(&x->tensor, channels / groups)) return NULL;
  trace_value *rows[2];
  for (int i = 0; i < 2; i++) {
    trace_value *column = trace_reshape(t, affine[i], 2, LIST(count, 1));
    rows[i] =
        trace_reshape(t, trace_expand(t, column, 2, LIST(count, channels / count)), 1, &channels);
  }
  op_attrs attrs = OP_ATTRS(OP_INT("groups", groups), OP_FLOAT("epsilon", epsilon_of(call)));
  trace_value *y = TRACE_WITH(t, "pipit.GroupNorm", attrs, x, rows[0], rows[1]);
  return trace_reshape(t, y, given->tensor.rank, given->tensor.shape);
}

// GroupNormalization, and InstanceNormalization, which has a group for each channel.
static pipit_status group_norm(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  OP_REQUIRE(x->rank >= 2, "the input %s needs a batch and channels", op_shape_text(x).text);
  int64_t channels = x->shape[1];
  int64_t groups = call->variant ? op_attr_int(call->attrs, "num_groups", 0) : OP_MAX(channels, 1);
  OP_REQUIRE(groups > 0 && channels % groups == 0,
             "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, groups);
  trace_value *affine[2];
  for (int i = 0; i < 2; i++) {
    affine[i] = call->inputs[1 + i];
    // Opset 18 has one value a group.
    if (groups != channels && pipit_tensor_count(&affine[i]->tensor) == groups) {
      trace_value *column = trace_reshape(t, affine[i], 2, LIST(groups, 1));
      column = trace_expand(t, column, 2, LIST(groups, channels / groups));
      affine[i] = trace_reshape(t, column, 1, &channels);
    }
    OP_TRY(per_channel(t, x, &affine[i]));
  }
  bool alike = affine[0]->tensor.type == x->type && affine[1]->tensor.type == x->type &&
               pipit_tensor_count(&affine[0]->tensor) == channels &&
               pipit_tensor_count(&affine[1]->tensor) == channels;
  call->outputs[0] = alike ? group_norm_in_place(t, call, groups, affine) : NULL;
  if (call->outputs[0]) return PIPIT_OK;
  int64_t rows[] = {x->shape[0], groups, channels / groups * op_tensor_extent(x, 2, x->rank)};
  trace_value *y = TRACE_WITH(t, "pipit.RowNorm", OP_ATTRS(OP_FLOAT("epsilon", epsilon_of(call))),
                              trace_reshape(t, stashed_input(t, call), 3, rows));
  y = trace_reshape(t, trace_cast(t, y, x->type), x->rank, x->shape);
  call->outputs[0] = TRACE(t, "pipit.MulAdd", y, affine[0], affine[1]);
  return PIPIT_OK;
}

static pipit_status lp_norm(trace *t, lower_call *call) {
  int64_t power = op_attr_int(call->attrs, "p", 2);
  OP_REQUIRE(power == 1 || power == 2, "p is %" PRId64 ", but must be 1 or 2", power);
  call->outputs[0] =
      TRACE_WITH(t, "pipit.RowNorm",
                 OP_ATTRS(OP_INT("kind", power == 1 ? NORM_L1 : NORM_L2), OP_INT("axis_count", 1),
                          OP_INT("axis", op_attr_int(call->attrs, "axis", -1))),
                 call->inputs[0]);
  return PIPIT_OK;
}

static trace_value *power_of(trace *t, trace_value *x, double exponent) {
  return TRACE(t, "Pow", x, trace_scalar(t, wide_type(x), exponent));
}

static pipit_status mean_variance_norm(trace *t, lower_call *call) {
  const int64_t *list;
  int count = op_attr_ints(call->attrs, "axes", &list);
  trace_value *axes = count ? trace_ints(t, count, list) : NULL;  // an empty list means all axes
  if (!op_attr_find(call->attrs, "axes", PIPIT_ATTRIBUTE_INTS)) {
    axes = trace_ints(t, 3, LIST(0, 2, 3));
  }
  trace_value *x = trace_cast(t, call->inputs[0], wide_type(call->inputs[0]));
  trace_value *centred = TRACE(t, "Sub", x, TRACE(t, "ReduceMean", x, axes));
  trace_value *deviation = TRACE(t, "Sqrt", TRACE(t, "ReduceMean", power_of(t, centred, 2), axes));
  float epsilon = op_attr_float(call->attrs, "epsilon", 1e-9f);
  deviation = TRACE(t, "Add", deviation, trace_scalar(t, wide_type(x), epsilon));
  call->outputs[0] =
      trace_cast(t, TRACE(t, "Div", centred, deviation), call->inputs[0]->tensor.type);
  return PIPIT_OK;
}

// The mean of the neighbouring channels' squares is a pooling along the channels.
static pipit_status local_response_norm(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int64_t size = op_attr_int(call->attrs, "size", 0);
  OP_REQUIRE(x->rank >= 2, "the input %s needs a batch and channels", op_shape_text(x).text);
  OP_REQUIRE(size >= 1, "size is %" PRId64 ", but must be positive", size);
  call->outputs[0] = call->inputs[0];
  if (pipit_tensor_count(x) == 0) return PIPIT_OK;
  pipit_type type = wide_type(call->inputs[0]);
  trace_value *wide = trace_cast(t, call->inputs[0], type);
  int64_t shape[] = {x->shape[0], 1, x->shape[1], op_tensor_extent(x, 2, x->rank)};
  int64_t kernel[] = {size, 1}, pads[] = {(size - 1) / 2, 0, size / 2, 0};
  trace_value *mean = TRACE_WITH(t, "AveragePool",
                                 OP_ATTRS(OP_INTS("kernel_shape", 2, kernel),
                                          OP_INTS("pads", 4, pads), OP_INT("count_include_pad", 1)),
                                 trace_reshape(t, power_of(t, wide, 2), 4, shape));
  trace_value *base = TRACE(t, "pipit.MulAdd", trace_reshape(t, mean, x->rank, x->shape),
                            trace_scalar(t, type, op_attr_float(call->attrs, "alpha", 1e-4f)),
                            trace_scalar(t, type, op_attr_float(call->attrs, "bias", 1)));
  trace_value *factor = power_of(t, base, -op_attr_float(call->attrs, "beta", 0.75f));
  call->outputs[0] = trace_cast(t, TRACE(t, "Mul", wide, factor), x->type);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"BatchNormalization", 5, 5, 5, OP_FLOATS, "no training mode"}, batch_norm},
    {{"GroupNormalization", 3, 3, 1, OP_FLOATS}, group_norm, true},
    {{"InstanceNormalization", 3, 3, 1, OP_FLOATS}, group_norm, false},
    {{"LRN", 1, 1, 1, OP_FLOATS}, local_response_norm},
    {{"LayerNormalization", 2, 3, 3, OP_FLOATS}, layer_norm, NORM_LAYER},
    {{"LpNormalization", 1, 1, 1, OP_FLOATS}, lp_norm},
    {{"MeanVarianceNormalization", 1, 1, 1, OP_FLOATS}, mean_variance_norm},
    {{"RMSNormalization", 2, 2, 1, OP_FLOATS}, layer_norm, NORM_RMS},
    {{"SimplifiedLayerNormalization", 2, 2, 2, OP_FLOATS}, layer_norm, NORM_RMS},
    {{"com.microsoft.SimplifiedLayerNormalization", 2, 2, 2, OP_FLOATS}, layer_norm, NORM_RMS},
};

const lower_family lower_norm_family = {defs, OP_COUNT(defs)};
