// The random operators, as draws of ops/random.
#include "ops/random/random.h"

#include <inttypes.h>

#include "engine/trace/lower.h"

static trace_value *draw(trace *t, op_attrs attrs, random_distribution distribution, int64_t type,
                         trace_value *shape) {
  if (!t->random_state) t->random_state = trace_apply_one(t, "pipit.RandomState", attrs, NULL, 0);
  // A node's own seed decides its numbers, wherever the node stands.
  float seed = op_attr_float(attrs, "seed", NAN);
  int stream = isnan(seed) ? t->random_streams++ : t->unrolled_trips;
  op_attrs all = OP_ATTRS(OP_INT("distribution", distribution), OP_INT("dtype", type),
                          OP_INT("stream", stream), OP_FLOAT("seed", seed),
                          OP_FLOAT("low", op_attr_float(attrs, "low", 0)),
                          OP_FLOAT("high", op_attr_float(attrs, "high", 1)),
                          OP_FLOAT("mean", op_attr_float(attrs, "mean", 0)),
                          OP_FLOAT("scale", op_attr_float(attrs, "scale", 1)));
  return TRACE_WITH(t, "pipit.Random", all, t->random_state, shape);
}

static pipit_status lower_random(trace *t, lower_call *call) {
  trace_value *like = call->input_count ? call->inputs[0] : NULL;
  OP_REQUIRE(like || op_attr_find(call->attrs, "shape", PIPIT_ATTRIBUTE_INTS),
             "the attribute shape is missing");
  const int64_t *sizes;
  int rank = op_attr_ints(call->attrs, "shape", &sizes);
  int64_t type = op_attr_int(call->attrs, "dtype", like ? like->tensor.type : PIPIT_FLOAT32);
  call->outputs[0] = draw(t, call->attrs, (random_distribution)call->variant, type,
                          like ? TRACE(t, "Shape", like) : trace_ints(t, rank, sizes));
  return PIPIT_OK;
}

static pipit_status lower_bernoulli(trace *t, lower_call *call) {
  trace_value *p = call->inputs[0];
  int64_t type = op_attr_int(call->attrs, "dtype", p->tensor.type);
  if (p->tensor.type == PIPIT_FLOAT16) p = trace_cast(t, p, PIPIT_FLOAT32);
  trace_value *u = draw(t, call->attrs, RANDOM_UNIFORM, p->tensor.type, TRACE(t, "Shape", p));
  call->outputs[0] = TRACE_WITH(t, "Cast", OP_ATTRS(OP_INT("to", type)), TRACE(t, "Less", u, p));
  return PIPIT_OK;
}

// With Gumbel noise added, each logit is the largest as often as its softmax says.
static pipit_status lower_multinomial(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  int64_t samples = op_attr_int(call->attrs, "sample_size", 1);
  int64_t type = op_attr_int(call->attrs, "dtype", PIPIT_INT32);
  OP_REQUIRE(x->rank == 2, "the input must have 2 axes, but is %s", op_shape_text(x).text);
  OP_REQUIRE(type == PIPIT_INT32 || type == PIPIT_INT64,
             "dtype is %" PRId64 ", but must be that of int32 or int64", type);
  pipit_type wide = x->type == PIPIT_FLOAT64 ? PIPIT_FLOAT64 : PIPIT_FLOAT32;
  trace_value *logits =
      trace_reshape(t, trace_cast(t, call->inputs[0], wide), 3, LIST(x->shape[0], 1, x->shape[1]));
  trace_value *noise = draw(t, call->attrs, RANDOM_GUMBEL, wide,
                            trace_ints(t, 3, LIST(x->shape[0], samples, x->shape[1])));
  trace_value *best = TRACE_WITH(t, "ArgMax", OP_ATTRS(OP_INT("axis", 2), OP_INT("keepdims", 0)),
                                 TRACE(t, "Add", noise, logits));
  call->outputs[0] = trace_cast(t, best, (pipit_type)type);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"Bernoulli", 1, 1, 1, OP_FLOATS}, lower_bernoulli},
    {{"Multinomial", 1, 1, 1, OP_FLOATS}, lower_multinomial},
    {{"RandomNormal", 0, 0, 1, OP_FLOATS}, lower_random, RANDOM_NORMAL},
    {{"RandomNormalLike", 1, 1, 1, OP_ALL_TYPES}, lower_random, RANDOM_NORMAL},
    {{"RandomUniform", 0, 0, 1, OP_FLOATS}, lower_random, RANDOM_UNIFORM},
    {{"RandomUniformLike", 1, 1, 1, OP_ALL_TYPES}, lower_random, RANDOM_UNIFORM},
};

const lower_family lower_random_family = {defs, OP_COUNT(defs)};
