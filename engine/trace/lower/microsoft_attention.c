// onnxruntime's forms of attention, in terms of ONNX's Attention and RotaryEmbedding.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/trace/lower/attention.h"

enum { Q, K, V };
enum { MASKED_SCORES = 2, PROBABILITIES };  // values of qk_matmul_output_mode

// Sets the call's output 0. Returns the scores at the stage `shown`.
static trace_value *attend(trace *t, lower_call *call, trace_value *const *qkv, trace_value *bias,
                           int shown) {
  float scale = op_attr_float(call->attrs, "scale", 0);
  op_attrs attrs = OP_ATTRS(OP_INT("qk_matmul_output_mode", shown), OP_INT("keep_masked_rows", 1),
                            OP_FLOAT("softcap", op_attr_float(call->attrs, "softcap", 0)),
                            OP_FLOAT("scale", scale));
  attrs.count -= scale == 0;  // which asks for the default
  trace_value *results[4];
  trace_apply(t, "Attention", attrs, (trace_value *[]){qkv[Q], qkv[K], qkv[V], bias}, 4, results,
              OP_COUNT(results));
  call->outputs[0] = lower_join_heads(t, results[0]);
  return results[3];
}

// Cuts the last axis of `packed` into the queries, the keys and the values.
static pipit_status unpack(trace *t, trace_value *packed, const int64_t *sizes, trace_value **qkv) {
  const pipit_tensor *x = &packed->tensor;
  int64_t start = 0, width = x->rank ? x->shape[x->rank - 1] : 0;
  for (int i = Q; i <= V; start += sizes[i++]) {
    OP_REQUIRE(sizes[i] > 0 && sizes[i] <= width - start && (i < V || sizes[i] == width - start),
               "%s does not split into Q, K and V of %" PRId64 ", %" PRId64 " and %" PRId64,
               op_shape_text(x).text, sizes[Q], sizes[K], sizes[V]);
    qkv[i] = trace_slice(t, packed, -1, start, start + sizes[i]);
  }
  return t->status;
}

// The positions of `tokens` tokens that follow each other from the first value of `start` on.
static trace_value *positions_from(trace *t, trace_value *start, int64_t tokens) {
  start = trace_slice(t, trace_reshape(t, start, 2, LIST(1, -1)), 1, 0, 1);
  return TRACE(t, "Add", trace_cast(t, start, PIPIT_INT64), trace_range(t, 0, tokens, 0));
}

// ---- Attention and MultiHeadAttention

// Which keys each query may see, by any form of mask. `scores` is their shape.
static pipit_status visible_keys(trace *t, trace_value *mask, const int64_t *scores, int64_t past,
                                 trace_value **visible) {
  int64_t batch = scores[BATCH], queries = scores[2], keys = scores[3];
  const pipit_tensor *given = &mask->tensor;
  int64_t count = pipit_tensor_count(given);
  if (given->rank == 1 && (count == batch || count == 2 * batch || count == 3 * batch + 2)) {
    // The keys' ends come first. Their starts may follow, or offsets that repeat the ends.
    trace_value *bounds = trace_reshape(t, mask, 4, LIST(-1, 1, 1, 1));
    trace_value *places = trace_cast(t, trace_range(t, 0, keys, 0), given->type);
    *visible = TRACE(t, "Less", places, trace_slice(t, bounds, 0, 0, batch));
    if (count != 2 * batch) return PIPIT_OK;
    *visible = TRACE(t, "And", *visible,
                     TRACE(t, "GreaterOrEqual", places, trace_slice(t, bounds, 0, batch, count)));
    return PIPIT_OK;
  }
  if (given->rank == 4) {  // Megatron's, which covers the longest sequence
    mask = trace_slice(t, trace_slice(t, mask, 2, past, past + queries), 3, 0, keys);
  } else if (given->rank > 1) {
    mask = TRACE(t, "Unsqueeze", mask, trace_ints(t, 4 - given->rank, LIST(1, 2)));
  }
  const int64_t *shape = mask->tensor.shape;
  OP_REQUIRE(mask->tensor.rank == 4 && (shape[BATCH] == batch || shape[BATCH] == 1) &&
                 (shape[2] == queries || shape[2] == 1) && (shape[3] == keys || shape[3] == 1),
             "the mask %s does not fit a batch of %" PRId64 " with %" PRId64 " queries and %" PRId64
             " keys",
             op_shape_text(given).text, batch, queries, keys);
  *visible = TRACE(t, "Greater", mask, trace_scalar(t, given->type, 0));
  return PIPIT_OK;
}

// Puts the past before the keys and values. `present` gets the same, or with `past_length` the
// whole of the buffers, of which only that many tokens were in use.
static pipit_status extend_past(trace *t, trace_value *const *past, trace_value *past_length,
                                trace_value **qkv, trace_value **present) {
  for (int i = 0; i < 2; i++) {
    present[i] = qkv[K + i];
    if (!past[i]) continue;
    OP_REQUIRE(past[i]->tensor.rank == 4, "the past %s does not have 4 axes",
               op_shape_text(&past[i]->tensor).text);
    int64_t room = past[i]->tensor.shape[TOKENS], used = room;
    if (past_length) OP_TRY(trace_read_ints(t, past_length, "past_sequence_length", 1, &used));
    int64_t added = qkv[K + i]->tensor.shape[TOKENS];
    OP_REQUIRE(!past_length || (used >= 0 && used <= room - added),
               "a buffer of %" PRId64 " tokens cannot hold %" PRId64 " more after %" PRId64, room,
               added, used);
    trace_value *kept = past_length ? trace_slice(t, past[i], TOKENS, 0, used) : past[i];
    qkv[K + i] = trace_concat(t, TOKENS, kept, qkv[K + i]);
    present[i] =
        trace_concat(t, TOKENS, qkv[K + i], trace_slice(t, past[i], TOKENS, used + added, room));
  }
  return t->status;
}

// The keys and values have `past` earlier tokens. Adds the masks to `bias`, which may be NULL.
static pipit_status add_masks(trace *t, op_attrs attrs, trace_value *const *qkv, int64_t past,
                              trace_value *mask, trace_value **bias) {
  const pipit_tensor *q = &qkv[Q]->tensor;
  int64_t queries = q->shape[TOKENS], keys = qkv[K]->tensor.shape[TOKENS];
  trace_value *zero = trace_scalar(t, q->type, 0), *addend = zero, *visible = NULL;
  if (mask) {
    OP_TRY(visible_keys(t, mask, LIST(q->shape[BATCH], 1, queries, keys), past, &visible));
    float fill = op_attr_float(attrs, "mask_filter_value", -10000);
    addend = TRACE(t, "Where", visible, zero, trace_scalar(t, q->type, fill));
  }
  if (op_attr_int(attrs, "unidirectional", 0) && queries > 1) {
    visible = TRACE(t, "LessOrEqual", trace_range(t, 0, keys, 0), trace_range(t, past, queries, 1));
    addend = TRACE(t, "Where", visible, addend, trace_scalar(t, q->type, -FLT_MAX));
  }
  if (visible) *bias = *bias ? TRACE(t, "Add", *bias, addend) : addend;
  return PIPIT_OK;
}

// GPT-NeoX's rotation, with a base of 10000, for tokens that follow `past` others.
static trace_value *rotate_by_default(trace *t, op_attrs attrs, trace_value *x, int64_t past) {
  int64_t tokens = x->tensor.shape[TOKENS], width = op_attr_int(attrs, "rotary_embedding_dim", 0);
  if (width == 0) width = x->tensor.shape[FEATURES];
  trace_value *ratio = trace_scalar(t, PIPIT_FLOAT64, pow(1e4, -2 / (double)OP_MAX(width, 1)));
  trace_value *angles = TRACE(t, "Mul", TRACE(t, "Pow", ratio, trace_range(t, 0, width / 2, 0)),
                              trace_cast(t, trace_range(t, past, tokens, 1), PIPIT_FLOAT64));
  angles = trace_reshape(t, angles, 3, LIST(1, tokens, width / 2));
  return TRACE_WITH(t, "RotaryEmbedding", attrs, x,
                    trace_cast(t, TRACE(t, "Cos", angles), x->tensor.type),
                    trace_cast(t, TRACE(t, "Sin", angles), x->tensor.type));
}

pipit_status lower_projected_attention(trace *t, lower_call *call, trace_value *projected,
                                       lower_attention_extras extras) {
  OP_TRY(t->status);
  op_attrs attrs = call->attrs;
  const int64_t *sizes, third = projected->tensor.shape[2] / 3;
  int count = op_attr_ints(attrs, "qkv_hidden_sizes", &sizes);
  OP_REQUIRE(count == 0 || count == 3, "qkv_hidden_sizes has %d values, not 3", count);
  OP_REQUIRE(projected->tensor.rank == 3, "the projected input %s does not have 3 axes",
             op_shape_text(&projected->tensor).text);
  trace_value *qkv[3], *past[2] = {NULL, NULL}, *present[2];
  OP_TRY(unpack(t, projected, count ? sizes : LIST(third, third, third), qkv));
  for (int i = Q; i <= V; i++) OP_TRY(lower_split_heads(t, attrs, "num_heads", &qkv[i]));

  bool shares_buffer = extras.past && op_attr_int(attrs, "past_present_share_buffer", 0);
  int64_t earlier = 0;
  if (extras.past) {
    const pipit_tensor *both = &extras.past->tensor;
    OP_REQUIRE(both->rank == 5 && both->shape[0] == 2,
               "the past %s is not 2 x batch x heads x tokens x features",
               op_shape_text(both).text);
    for (int i = 0; i < 2; i++) past[i] = TRACE(t, "Gather", extras.past, trace_int(t, i));
    earlier = both->shape[1 + TOKENS];
  }
  if (shares_buffer) {
    OP_TRY(trace_read_ints(t, extras.past_length, "past_sequence_length", 1, &earlier));
  }
  for (int i = Q; i <= K && op_attr_int(attrs, "do_rotary", 0); i++) {
    qkv[i] = rotate_by_default(t, attrs, qkv[i], earlier);
  }
  OP_TRY(extend_past(t, past, shares_buffer ? extras.past_length : NULL, qkv, present));
  OP_TRY(add_masks(t, attrs, qkv, earlier, extras.mask, &extras.score_bias));
  attend(t, call, qkv, extras.score_bias, MASKED_SCORES);
  if (call->output_count > 1) {
    call->outputs[1] = trace_concat(t, 0, TRACE(t, "Unsqueeze", present[0], trace_int(t, 0)),
                                    TRACE(t, "Unsqueeze", present[1], trace_int(t, 0)));
  }
  return PIPIT_OK;
}

static pipit_status lower_attention(trace *t, lower_call *call) {
  enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
  trace_value *const *in = call->inputs, *projected = TRACE(t, "MatMul", in[X], in[WEIGHTS]);
  return lower_projected_attention(
      t, call, in[BIAS] ? TRACE(t, "Add", projected, in[BIAS]) : projected,
      (lower_attention_extras){in[MASK], in[PAST], in[SCORE_BIAS], in[PAST_LENGTH]});
}

// Takes the queries, keys and values from the first three inputs, and adds their `bias`. An input
// of [batch, tokens, heads, parts, features] also holds those that follow it.
static pipit_status multi_head_operands(trace *t, const lower_call *call, trace_value *bias,
                                        trace_value **qkv) {
  trace_value *const *in = call->inputs, *biases[3] = {NULL};
  int packed = in[K] ? in[V] ? V + 1 : K : Q;
  OP_REQUIRE(packed > V || (in[packed]->tensor.rank == 5 && !in[V] &&
                            in[packed]->tensor.shape[3] == 3 - packed),
             "the key or the value is missing, and is not packed into the input before it");
  int64_t sizes[3];
  for (int i = Q; i <= V; i++) {
    qkv[i] = in[i];
    if (i >= packed) {
      qkv[i] = TRACE_WITH(t, "Gather", OP_ATTRS(OP_INT("axis", 3)), in[packed],
                          trace_int(t, i - packed));
      qkv[i] = trace_transpose(t, qkv[i], LIST(0, 2, 1, 3));
    }
    const int64_t *shape = qkv[i]->tensor.shape;
    sizes[i] = qkv[i]->tensor.rank == 4 ? shape[HEADS] * shape[FEATURES] : shape[2];
  }
  if (bias) OP_TRY_IN(unpack(t, bias, sizes, biases), "the bias");
  for (int i = Q; i <= V; i++) {
    if (bias && i >= packed) {
      biases[i] = trace_reshape(t, biases[i], 3, LIST(qkv[i]->tensor.shape[HEADS], 1, -1));
    }
    // Keys and values that come with their heads apart are a cache, and have had their bias.
    if (bias && (i >= packed || qkv[i]->tensor.rank == 3)) {
      qkv[i] = TRACE(t, "Add", qkv[i], biases[i]);
    }
    OP_TRY(t->status);
    OP_TRY(lower_split_heads(t, call->attrs, "num_heads", &qkv[i]));
  }
  return PIPIT_OK;
}

static pipit_status lower_multi_head_attention(trace *t, lower_call *call) {
  enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
  trace_value *const *in = call->inputs, *qkv[3], *bias = in[SCORE_BIAS];
  OP_SUPPORT(!in[BEAMS], "cache_indirection is not supported");
  OP_REQUIRE(!in[PAST_KEY] == !in[PAST_VALUE], "past_key and past_value must come together");
  OP_TRY(multi_head_operands(t, call, in[BIAS], qkv));
  int64_t added = qkv[K]->tensor.shape[TOKENS];
  OP_TRY(extend_past(t, &in[PAST_KEY], in[PAST_LENGTH], qkv, &call->outputs[1]));
  OP_TRY(add_masks(t, call->attrs, qkv, qkv[K]->tensor.shape[TOKENS] - added, in[MASK], &bias));
  call->outputs[3] = attend(t, call, qkv, bias, MASKED_SCORES);
  return PIPIT_OK;
}

// ---- GroupQueryAttention. Each sequence has its own length, which only the run knows.

// clang-format off
enum {
  PAST_KEY = 3, PAST_VALUE, LAST_KEYS, TOTAL, COSINES, SINES, POSITIONS, SCORE_BIAS, SINKS,
  KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, QUERY_COUNTS, GROUP_QUERY_INPUTS
};
// clang-format on

// Gives the queries, the keys and the values, with their heads apart.
static pipit_status group_query_operands(trace *t, const lower_call *call, trace_value **qkv) {
  trace_value *const *in = call->inputs;
  op_attrs attrs = call->attrs;
  OP_SUPPORT(!strcmp(op_attr_string(attrs, "k_quant_type", "NONE"), "NONE") &&
                 !strcmp(op_attr_string(attrs, "v_quant_type", "NONE"), "NONE"),
             "a quantised cache (k_quant_type, v_quant_type) is not supported");
  OP_SUPPORT(!op_attr_int(attrs, "sliding_window_cache", 0),
             "sliding_window_cache is not supported");
  int64_t heads = op_attr_int(attrs, "num_heads", 0),
          groups = op_attr_int(attrs, "kv_num_heads", 0);
  OP_REQUIRE(groups > 0 && groups <= heads && heads <= INT32_MAX,
             "kv_num_heads must be from 1 to num_heads");
  OP_REQUIRE(!in[K] == !in[V], "the key and the value must come together");
  int64_t width = in[Q]->tensor.shape[2] / (heads + 2 * groups);
  memcpy(qkv, in, 3 * sizeof *qkv);
  if (!in[K]) OP_TRY(unpack(t, in[Q], LIST(heads * width, groups * width, groups * width), qkv));
  for (int i = Q; i <= V; i++) {
    OP_TRY(lower_split_heads(t, attrs, i == Q ? "num_heads" : "kv_num_heads", &qkv[i]));
    if (i == V || !in[QUERY_NORM + i]) continue;
    float epsilon = op_attr_float(attrs, i == Q ? "q_norm_epsilon" : "k_norm_epsilon",
                                  op_attr_float(attrs, "qk_norm_epsilon", 1e-6f));
    qkv[i] = TRACE_WITH(t, "RMSNormalization", OP_ATTRS(OP_FLOAT("epsilon", epsilon)), qkv[i],
                        in[QUERY_NORM + i]);
  }
  return t->status;
}

// `first` is the place of each sequence's first new token.
static pipit_status rotate_new_tokens(trace *t, const lower_call *call, trace_value *first,
                                      bool is_prompt, trace_value **qkv) {
  trace_value *const *in = call->inputs, *positions = in[POSITIONS];
  OP_REQUIRE(in[COSINES] && in[SINES], "do_rotary needs cos_cache and sin_cache");
  int64_t tokens = qkv[Q]->tensor.shape[TOKENS];
  if (positions && is_prompt) positions = positions_from(t, positions, tokens);
  if (!positions) {
    positions =
        TRACE(t, "Add", trace_reshape(t, first, 2, LIST(-1, 1)), trace_range(t, 0, tokens, 0));
  }
  op_attrs attrs =
      OP_ATTRS(OP_INT("interleaved", op_attr_int(call->attrs, "rotary_interleaved", 0)),
               OP_INT("rotary_embedding_dim", 2 * in[COSINES]->tensor.shape[1]));
  for (int i = Q; i <= K && qkv[i]->tensor.shape[TOKENS] > 0; i++) {
    qkv[i] = TRACE_WITH(t, "RotaryEmbedding", attrs, qkv[i], in[COSINES], in[SINES], positions);
  }
  return t->status;
}

// The first `kept` tokens of the past, then the new ones, then zeros. So what an unused part of the
// past holds, even a NaN, does not matter.
static trace_value *updated_cache(trace *t, trace_value *past, trace_value *x, trace_value *kept,
                                  int64_t total) {
  const int64_t *shape = x->tensor.shape;
  int64_t room = past ? past->tensor.shape[TOKENS] : 0, length = OP_MAX(room, total);
  if (room == 0 && length == shape[TOKENS]) return x;
  trace_value *zeros = trace_expand(t, trace_scalar(t, x->tensor.type, 0), 4,
                                    LIST(shape[BATCH], shape[HEADS], 1, shape[FEATURES]));
  trace_value *parts[] = {past, x, zeros}, *places = trace_range(t, 0, length, 1);
  trace_value *rows =
      trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", TOKENS)), parts + !past, 3 - !past);
  trace_value *later = TRACE(t, "Add", places, TRACE(t, "Sub", trace_int(t, room), kept));
  trace_value *sources = TRACE(t, "Where", TRACE(t, "Less", places, kept), places,
                               TRACE(t, "Min", later, trace_int(t, room + shape[TOKENS])));
  return TRACE_WITH(t, "GatherND", OP_ATTRS(OP_INT("batch_dims", 2)), rows,
                    trace_expand(t, sources, 4, LIST(shape[BATCH], shape[HEADS], length, 1)));
}

// A sink is one more key, whose score is its bias and whose value is zero.
static trace_value *add_sinks(trace *t, trace_value *sinks, trace_value **qkv, trace_value *bias) {
  const int64_t *q = qkv[Q]->tensor.shape;
  sinks = sinks ? trace_reshape(t, sinks, 3, LIST(q[HEADS], 1, 1))
                : trace_scalar(t, bias->tensor.type, 0);
  trace_value *each_query = trace_ints(t, 4, LIST(q[BATCH], q[HEADS], q[TOKENS], 1));
  for (int i = K; i <= V; i++) {
    qkv[i] = TRACE(t, "Pad", qkv[i], trace_ints(t, 2, LIST(0, 1)), NULL, trace_int(t, TOKENS));
  }
  return trace_concat(t, -1, TRACE(t, "Expand", bias, each_query),
                      TRACE(t, "Expand", sinks, each_query));
}

static pipit_status lower_group_query_attention(trace *t, lower_call *call) {
  trace_value *const *in = call->inputs, *qkv[3];
  op_attrs attrs = call->attrs;
  OP_REQUIRE(!in[PAST_KEY] == !in[PAST_VALUE], "past_key and past_value must come together");
  OP_TRY(group_query_operands(t, call, qkv));
  pipit_type type = qkv[Q]->tensor.type;
  int64_t batch = qkv[Q]->tensor.shape[BATCH], tokens = qkv[Q]->tensor.shape[TOKENS], total;
  int64_t window = op_attr_int(attrs, "local_window_size", -1);
  int64_t shown = op_attr_int(attrs, "qk_output", 0);
  OP_REQUIRE(window == -1 || window > 0, "local_window_size must be -1 or positive");
  OP_REQUIRE(shown <= 2 && shown >= (call->output_count > 3), "output_qk needs qk_output 1 or 2");
  OP_REQUIRE(in[LAST_KEYS] && pipit_tensor_count(&in[LAST_KEYS]->tensor) == batch,
             "seqlens_k must have %" PRId64 " values", batch);
  OP_TRY(trace_read_ints(t, in[TOTAL], "total_sequence_length", 1, &total));
  int64_t room = in[PAST_KEY] ? in[PAST_KEY]->tensor.shape[TOKENS] : 0;
  OP_REQUIRE(total >= tokens && (total <= room + tokens || in[QUERY_COUNTS]),
             "total_sequence_length is %" PRId64 ", with %" PRId64
             " new tokens and a past of %" PRId64,
             total, tokens, room);

  // Looking each length up makes one that is too long an error.
  trace_value *end = TRACE(t, "Gather", trace_range(t, 1, total, 0),
                           trace_reshape(t, in[LAST_KEYS], 4, LIST(batch, 1, 1, 1)));
  trace_value *added = in[QUERY_COUNTS] ? trace_reshape(t, in[QUERY_COUNTS], 4, end->tensor.shape)
                                        : trace_int(t, tokens);
  trace_value *first = TRACE(t, "Relu", TRACE(t, "Sub", end, trace_cast(t, added, PIPIT_INT64)));
  if (op_attr_int(attrs, "do_rotary", 0)) {
    OP_TRY(rotate_new_tokens(t, call, first, tokens == total && !in[QUERY_COUNTS], qkv));
  }
  for (int i = K; i <= V; i++) {
    // A layer with no keys of its own reads all of another layer's.
    trace_value *kept = qkv[i]->tensor.shape[TOKENS] > 0 ? first : end;
    call->outputs[i] = updated_cache(t, in[PAST_KEY + i - K], qkv[i], kept, total);
    qkv[i] = trace_slice(t, call->outputs[i], TOKENS, 0, total);
  }

  if (op_attr_int(attrs, "causal", 1) && tokens > 1) {
    end = TRACE(t, "Min", end, TRACE(t, "Add", first, trace_range(t, 1, tokens, 1)));
  }
  trace_value *places = trace_range(t, 0, total, 0), *visible = TRACE(t, "Less", places, end);
  if (window > 0 && window < total) {
    trace_value *start = TRACE(t, "Sub", end, trace_int(t, window));
    visible = TRACE(t, "And", visible, TRACE(t, "GreaterOrEqual", places, start));
  }
  trace_value *zero = trace_scalar(t, type, 0);
  trace_value *bias = in[SCORE_BIAS] ? trace_slice(t, in[SCORE_BIAS], -1, 0, total) : zero;
  bias = TRACE(t, "Where", visible, bias, trace_scalar(t, type, -INFINITY));
  if (in[SINKS] || op_attr_int(attrs, "smooth_softmax", 0) == 1) {
    bias = add_sinks(t, in[SINKS], qkv, bias);
  }
  trace_value *scores = attend(t, call, qkv, bias, shown == 1 ? MASKED_SCORES : PROBABILITIES);
  call->outputs[3] = TRACE(t, "Where", visible, trace_slice(t, scores, -1, 0, total), zero);
  return PIPIT_OK;
}

// The same on a runner's state, as engine/graph/decoder.c leaves it: it is given the position.
static pipit_status lower_cached_group_query_attention(trace *t, lower_call *call) {
  enum { POSITION = LAST_KEYS };
  trace_value *const *in = call->inputs, *qkv[3];
  op_attrs attrs = call->attrs;
  OP_SUPPORT(!in[POSITIONS] && !in[SCORE_BIAS] && !in[SINKS] && !in[QUERY_COUNTS],
             "a decoder that generates cannot have position_ids, attention_bias, head_sink or a "
             "count of queries here");
  OP_SUPPORT(op_attr_float(attrs, "softcap", 0) == 0 && op_attr_int(attrs, "causal", 1) &&
                 op_attr_int(attrs, "smooth_softmax", 0) != 1,
             "a decoder that generates must be causal, without softcap and smooth_softmax");
  bool rotates = op_attr_int(attrs, "do_rotary", 0);
  OP_REQUIRE(!rotates || (in[COSINES] && in[SINES]), "do_rotary needs cos_cache and sin_cache");
  OP_TRY(group_query_operands(t, call, qkv));
  for (int i = Q; i <= V; i++) qkv[i] = trace_transpose(t, qkv[i], LIST(0, 2, 1, 3));
  float scale = op_attr_float(attrs, "scale", 0);
  op_attrs cached =
      OP_ATTRS(OP_INT("interleaved", op_attr_int(attrs, "rotary_interleaved", 0)),
               OP_INT("window", OP_MAX(op_attr_int(attrs, "local_window_size", -1), 0)),
               OP_FLOAT("scale", scale));
  cached.count -= scale == 0;  // which asks for the default
  trace_value *y =
      TRACE_WITH(t, "pipit.CachedAttention", cached, qkv[Q], in[PAST_KEY], in[PAST_VALUE], qkv[K],
                 qkv[V], in[POSITION], rotates ? in[COSINES] : NULL, rotates ? in[SINES] : NULL);
  call->outputs[0] = trace_reshape(
      t, y, 3, LIST(y->tensor.shape[0], y->tensor.shape[1], op_tensor_extent(&y->tensor, 2, 4)));
  return PIPIT_OK;
}

// A lone position is that of the first token. Without num_heads, the caches give a head's width.
static pipit_status lower_rotary_embedding(trace *t, lower_call *call) {
  enum { X, PLACES, COS, SIN };
  trace_value *const *in = call->inputs, *positions = in[PLACES];
  const pipit_tensor *x = &in[X]->tensor;
  int64_t width = op_attr_int(call->attrs, "rotary_embedding_dim", 0);
  int64_t heads = op_attr_int(call->attrs, "num_heads", 0);
  if (heads == 0) heads = x->shape[2] / OP_MAX(2 * in[COS]->tensor.shape[1], 1);
  if (pipit_tensor_count(&positions->tensor) == 1) {
    positions = positions_from(t, positions, x->shape[x->rank == 4 ? TOKENS : 1]);
  }
  op_attrs attrs = OP_ATTRS(OP_INT("interleaved", op_attr_int(call->attrs, "interleaved", 0)),
                            OP_INT("num_heads", heads), OP_INT("rotary_embedding_dim", width));
  call->outputs[0] = TRACE_WITH(t, "RotaryEmbedding", attrs, in[X], in[COS], in[SIN], positions);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"com.microsoft.Attention", 2, 7, 2, OP_FAST_FLOATS}, lower_attention},
    {{"com.microsoft.GroupQueryAttention", 1, GROUP_QUERY_INPUTS, 4, OP_FAST_FLOATS,
      "no quantised or sliding-window cache"},
     lower_group_query_attention},
    {{"com.microsoft.MultiHeadAttention", 1, 10, 4, OP_FAST_FLOATS, "no cache_indirection"},
     lower_multi_head_attention},
    {{"com.microsoft.RotaryEmbedding", 4, 4, 1, OP_FAST_FLOATS}, lower_rotary_embedding},
    {{"pipit.CachedGroupQueryAttention", 1, GROUP_QUERY_INPUTS, 1, OP_FAST_FLOATS},
     lower_cached_group_query_attention},
};

const lower_family lower_microsoft_attention_family = {defs, OP_COUNT(defs)};
