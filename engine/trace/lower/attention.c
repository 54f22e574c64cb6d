// Attention and RotaryEmbedding. Attention comes out as exporters spell it (MatMul, Add, Softmax,
// MatMul), so that one rewrite can fuse both.
#include "engine/trace/lower/attention.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

pipit_status lower_split_heads(trace *t, op_attrs attrs, const char *heads_name, trace_value **x) {
  const pipit_tensor *tensor = &(*x)->tensor;
  if (tensor->rank == 4) return PIPIT_OK;
  OP_REQUIRE(tensor->rank == 3, "the shape %s has neither 3 nor 4 axes",
             op_shape_text(tensor).text);
  int64_t heads = op_attr_int(attrs, heads_name, 0);
  OP_REQUIRE(heads > 0 && tensor->shape[2] % heads == 0,
             "%s is %" PRId64 ", which does not divide the last axis of %s", heads_name, heads,
             op_shape_text(tensor).text);
  *x = trace_reshape(t, *x, 4,
                     LIST(tensor->shape[0], tensor->shape[1], heads, tensor->shape[2] / heads));
  *x = trace_transpose(t, *x, LIST(0, 2, 1, 3));
  return t->status;
}

trace_value *lower_join_heads(trace *t, trace_value *x) {
  const int64_t *shape = x->tensor.shape;
  return trace_reshape(t, trace_transpose(t, x, LIST(0, 2, 1, 3)), 3,
                       LIST(shape[BATCH], shape[TOKENS], shape[HEADS] * shape[FEATURES]));
}

// Gives each query head of a group its own copy of the group's keys or values.
static trace_value *repeat_heads(trace *t, trace_value *x, int64_t heads) {
  const int64_t *shape = x->tensor.shape;
  if (t->status != PIPIT_OK || shape[HEADS] == heads) return x;
  int64_t groups[] = {shape[BATCH], shape[HEADS], 1, shape[TOKENS], shape[FEATURES]};
  x = trace_reshape(t, x, 5, groups);
  groups[2] = heads / shape[HEADS];
  return trace_reshape(t, trace_expand(t, x, 5, groups), 4,
                       LIST(shape[BATCH], heads, shape[TOKENS], shape[FEATURES]));
}

// `bias`, or zero if there is none yet, with minus infinity where `visible` is false.
static trace_value *hide(trace *t, trace_value *visible, trace_value *bias, pipit_type type) {
  return TRACE(t, "Where", visible, bias ? bias : trace_scalar(t, type, 0),
               trace_scalar(t, type, -INFINITY));
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { UNBOUNDED = -1 };

// Hides the keys that lie too far from each query, by causality or the sliding window. `first` is
// the place of the first query among the keys: one number, or one for each item of the batch.
static pipit_status hide_distant(trace *t, op_attrs attrs, const pipit_tensor *scores,
                                 trace_value *first, trace_value **bias) {
  int64_t queries = scores->shape[2], keys = scores->shape[3];
  int64_t left = op_attr_int(attrs, "left_window_size", UNBOUNDED);
  int64_t right = op_attr_int(attrs, "right_window_size", UNBOUNDED);
  OP_REQUIRE(left >= UNBOUNDED && right >= UNBOUNDED, "a window size must be -1 or more");
  if (op_attr_int(attrs, "is_causal", 0)) right = 0;
  for (int side = 0; side < 2; side++) {
    int64_t reach = OP_MIN(side ? right : left, queries + keys);
    if (reach == UNBOUNDED) continue;
    trace_value *limits = TRACE(t, "Add", trace_range(t, side ? reach : -reach, queries, 1), first);
    const char *within = side ? "LessOrEqual" : "GreaterOrEqual";
    *bias = hide(t, TRACE(t, within, trace_range(t, 0, keys, 0), limits), *bias, scores->type);
  }
  return PIPIT_OK;
}

// Gathers the mask, causality, the window and the keys' counts in one addend for the scores, or
// NULL.
static pipit_status score_bias(trace *t, const lower_call *call, const pipit_tensor *scores,
                               trace_value **result) {
  int64_t queries = scores->shape[2], keys = scores->shape[3];
  trace_value *bias = call->inputs[MASK], *counts = call->inputs[KEY_COUNTS];
  if (bias) {
    const pipit_tensor *mask = &bias->tensor;
    bias = mask->type == PIPIT_BOOL ? hide(t, bias, NULL, scores->type)
                                    : trace_cast(t, bias, scores->type);
    if (mask->rank > 0 && mask->shape[mask->rank - 1] < keys) {
      bias = TRACE(t, "Pad", bias, trace_ints(t, 2, LIST(0, keys - mask->shape[mask->rank - 1])),
                   trace_scalar(t, scores->type, -INFINITY), trace_ints(t, 1, LIST(-1)));
    }
    pipit_tensor both = *scores;
    OP_REQUIRE(op_broadcast_shape(&both, &bias->tensor) == PIPIT_OK && op_same_shape(&both, scores),
               "the mask %s does not fit the scores %s", op_shape_text(mask).text,
               op_shape_text(scores).text);
  }
  const trace_value *past = call->inputs[PAST_KEY];
  trace_value *first = trace_int(t, past ? past->tensor.shape[TOKENS] : 0);
  if (counts) {
    counts = trace_reshape(t, counts, 4, LIST(scores->shape[BATCH], 1, 1, 1));
    bias = hide(t, TRACE(t, "Less", trace_range(t, 0, keys, 0), counts), bias, scores->type);
    // In a cache that the caller keeps, the queries are the last of its valid tokens.
    if (!past) first = TRACE(t, "Sub", counts, trace_int(t, queries));
  }
  *result = bias;
  return hide_distant(t, call->attrs, scores, first, result);
}

// True for each query from which `bias` hides every key; NULL if there is known to be none.
// The attribute keep_masked_rows is pipit's own, for lowerings whose masks always leave a key.
static trace_value *fully_masked_rows(trace *t, const lower_call *call, trace_value *bias) {
  bool sees_first_key = !call->inputs[MASK] && !call->inputs[KEY_COUNTS] &&
                        op_attr_int(call->attrs, "left_window_size", UNBOUNDED) == UNBOUNDED;
  if (!bias || sees_first_key || op_attr_int(call->attrs, "keep_masked_rows", 0)) return NULL;
  if (bias->tensor.rank > 0) bias = TRACE(t, "ReduceMax", bias, trace_ints(t, 1, LIST(-1)));
  trace_value *rows = TRACE(t, "Equal", bias, trace_scalar(t, bias->tensor.type, -INFINITY));
  const pipit_tensor *known = t->status == PIPIT_OK ? trace_peek(t, rows) : NULL;
  return known && !memchr(known->data, true, op_tensor_bytes(known)) ? NULL : rows;
}

static pipit_status lower_attention(trace *t, lower_call *call) {
  trace_value *const *in = call->inputs;
  trace_value *q = in[QUERY], *k = in[KEY], *v = in[VALUE];
  pipit_type type = q->tensor.type;
  OP_TRY(lower_split_heads(t, call->attrs, "q_num_heads", &q));
  OP_TRY(lower_split_heads(t, call->attrs, "kv_num_heads", &k));
  OP_TRY(lower_split_heads(t, call->attrs, "kv_num_heads", &v));
  OP_REQUIRE(!in[PAST_KEY] == !in[PAST_VALUE], "past_key and past_value must come together");
  if (in[PAST_KEY]) {
    k = trace_concat(t, TOKENS, in[PAST_KEY], k);
    v = trace_concat(t, TOKENS, in[PAST_VALUE], v);
    if (t->status != PIPIT_OK) return PIPIT_OK;
  }
  const int64_t *q_shape = q->tensor.shape, *k_shape = k->tensor.shape, *v_shape = v->tensor.shape;
  OP_REQUIRE(
      k_shape[BATCH] == q_shape[BATCH] && v_shape[BATCH] == q_shape[BATCH] && k_shape[HEADS] > 0 &&
          q_shape[HEADS] % k_shape[HEADS] == 0 && v_shape[HEADS] == k_shape[HEADS] &&
          v_shape[TOKENS] == k_shape[TOKENS] && k_shape[FEATURES] == q_shape[FEATURES],
      "queries %s, keys %s and values %s do not fit each other", op_shape_text(&q->tensor).text,
      op_shape_text(&k->tensor).text, op_shape_text(&v->tensor).text);
  int64_t shown = op_attr_int(call->attrs, "qk_matmul_output_mode", 0);
  OP_REQUIRE(shown >= 0 && shown <= 3, "qk_matmul_output_mode must be 0 to 3");

  // Scaling comes before the product, which might otherwise overflow float16.
  double scale = op_attr_find(call->attrs, "scale", PIPIT_ATTRIBUTE_FLOATS)
                     ? op_attr_float(call->attrs, "scale", 1)
                     : 1 / sqrt((double)OP_MAX(q_shape[FEATURES], 1));
  trace_value *stages[4], *bias;
  stages[0] = TRACE(t, "MatMul", TRACE(t, "Mul", q, trace_scalar(t, type, scale)),
                    trace_transpose(t, repeat_heads(t, k, q_shape[HEADS]), LIST(0, 1, 3, 2)));
  if (t->status != PIPIT_OK) return PIPIT_OK;
  stages[1] = stages[0];
  float softcap = op_attr_float(call->attrs, "softcap", 0);
  if (softcap > 0) {
    trace_value *cap = trace_scalar(t, type, softcap);
    stages[1] = TRACE(t, "Mul", TRACE(t, "Tanh", TRACE(t, "Div", stages[0], cap)), cap);
  }
  OP_TRY(score_bias(t, call, &stages[0]->tensor, &bias));
  stages[2] = bias ? TRACE(t, "Add", stages[1], bias) : stages[1];
  // Softmax computes in float32 at least, so only a wish for float64 changes anything.
  bool wide = op_attr_int(call->attrs, "softmax_precision", 0) == PIPIT_FLOAT64;
  stages[3] = trace_cast(
      t, TRACE(t, "Softmax", trace_cast(t, stages[2], wide ? PIPIT_FLOAT64 : type)), type);
  trace_value *y =
      TRACE(t, "MatMul", stages[3], repeat_heads(t, trace_cast(t, v, type), q_shape[HEADS]));
  // Such rows give zeros. Clearing the result, and not the softmax, keeps the products fusable.
  trace_value *masked = fully_masked_rows(t, call, bias);
  if (masked) {
    y = TRACE(t, "Where", masked, trace_scalar(t, type, 0), y);
    stages[3] = TRACE(t, "Where", masked, trace_scalar(t, type, 0), stages[3]);
  }

  call->outputs[0] = in[QUERY]->tensor.rank == 3 ? lower_join_heads(t, y) : y;
  call->outputs[1] = k;
  call->outputs[2] = v;
  call->outputs[3] = stages[shown];
  return PIPIT_OK;
}

// A cache's entries for each token, as [batch, 1, tokens, pairs].
static pipit_status token_angles(trace *t, trace_value *positions, const int64_t *shape,
                                 int64_t pairs, trace_value **cache) {
  trace_value *rows = positions ? TRACE(t, "Gather", *cache, positions) : *cache;
  const pipit_tensor *found = &rows->tensor;
  OP_REQUIRE(found->rank == 3 && (found->shape[0] == 1 || found->shape[0] == shape[BATCH]) &&
                 found->shape[1] == shape[TOKENS] && found->shape[2] == pairs,
             "the caches give %s, not %" PRId64 "x%" PRId64 "x%" PRId64, op_shape_text(found).text,
             shape[BATCH], shape[TOKENS], pairs);
  *cache = trace_reshape(t, rows, 4, LIST(found->shape[0], 1, shape[TOKENS], pairs));
  return PIPIT_OK;
}

static pipit_status lower_rotary_embedding(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *cosines = call->inputs[1], *sines = call->inputs[2];
  OP_TRY(lower_split_heads(t, call->attrs, "num_heads", &x));
  const int64_t *shape = x->tensor.shape;
  int64_t width = op_attr_int(call->attrs, "rotary_embedding_dim", 0);
  if (width == 0) width = shape[FEATURES];
  OP_REQUIRE(width >= 0 && width % 2 == 0 && width <= shape[FEATURES],
             "cannot rotate %" PRId64 " of a head's %" PRId64 " features in pairs", width,
             shape[FEATURES]);
  OP_TRY(token_angles(t, call->inputs[3], shape, width / 2, &cosines));
  OP_TRY(token_angles(t, call->inputs[3], shape, width / 2, &sines));

  // The two members of a pair get an axis of their own, outside the pairs' axis or inside it.
  int member_axis = op_attr_int(call->attrs, "interleaved", 0) ? 4 : 3;
  int64_t paired[] = {shape[BATCH], shape[HEADS], shape[TOKENS], width / 2, width / 2};
  paired[member_axis] = 2;
  trace_value *pairs = trace_reshape(t, trace_slice(t, x, FEATURES, 0, width), 5, paired);
  trace_value *real = trace_slice(t, pairs, member_axis, 0, 1);
  trace_value *imaginary = trace_slice(t, pairs, member_axis, 1, 2);
  cosines = TRACE(t, "Unsqueeze", cosines, trace_ints(t, 1, LIST(member_axis)));
  sines = TRACE(t, "Unsqueeze", sines, trace_ints(t, 1, LIST(member_axis)));
  trace_value *y = trace_concat(
      t, member_axis,
      TRACE(t, "Sub", TRACE(t, "Mul", real, cosines), TRACE(t, "Mul", imaginary, sines)),
      TRACE(t, "Add", TRACE(t, "Mul", real, sines), TRACE(t, "Mul", imaginary, cosines)));
  y = trace_reshape(t, y, 4, LIST(shape[BATCH], shape[HEADS], shape[TOKENS], width));
  if (width < shape[FEATURES]) {
    y = trace_concat(t, FEATURES, y, trace_slice(t, x, FEATURES, width, shape[FEATURES]));
  }
  call->outputs[0] = call->inputs[0]->tensor.rank == 3 ? lower_join_heads(t, y) : y;
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"Attention", 3, 7, 4, OP_FLOATS, NULL}, lower_attention, 0},
    {{"RotaryEmbedding", 3, 4, 1, OP_FAST_FLOATS, NULL}, lower_rotary_embedding, 0},
};

const lower_family lower_attention_family = {defs, OP_COUNT(defs)};
