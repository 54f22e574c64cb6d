// The shape rule and the reference of pipit.CachedAttention.
#include "ops/decoding/cached_attention.h"

#include <inttypes.h>

static pipit_status check_floats(const pipit_tensor *x, const char *name, int rank,
                                 const int64_t *shape) {
  pipit_tensor wanted = op_tensor(x->type, rank, shape);
  OP_REQUIRE(OP_TYPE_IN(x->type, OP_FAST_FLOATS) && op_same_shape(x, &wanted),
             "the %s must be floats of the shape %s, not %s %s", name, op_shape_text(&wanted).text,
             pipit_type_name(x->type), op_shape_text(x).text);
  return PIPIT_OK;
}

static pipit_status check_new_tokens(const pipit_tensor *in) {
  const int64_t *q = in[CACHED_Q].shape, *cache = in[CACHED_KEYS].shape;
  const int64_t added[] = {q[0], q[1], cache[1], q[3]};
  OP_TRY(check_floats(&in[CACHED_K], "new keys", 4, added));
  OP_TRY(check_floats(&in[CACHED_V], "new values", 4, added));
  OP_REQUIRE(
      in[CACHED_POSITION].type == PIPIT_INT32 && pipit_tensor_count(&in[CACHED_POSITION]) == 1,
      "the position must be one int32");
  for (int i = CACHED_Q_NORM; i <= CACHED_K_NORM; i++) {
    if (op_present(&in[i])) OP_TRY(check_floats(&in[i], "weights of a norm", 1, &q[3]));
  }
  if (!op_present(&in[CACHED_COSINES]) && !op_present(&in[CACHED_SINES])) return PIPIT_OK;
  const int64_t *table = in[CACHED_COSINES].shape;
  OP_TRY(check_floats(&in[CACHED_COSINES], "cosines", 2, table));
  OP_TRY(check_floats(&in[CACHED_SINES], "sines", 2, table));
  OP_REQUIRE(table[0] >= cache[2] && 2 * table[1] <= q[3], "cosines of %s do not fit a cache of %s",
             op_shape_text(&in[CACHED_COSINES]).text, op_shape_text(&in[CACHED_KEYS]).text);
  return PIPIT_OK;
}

pipit_status cached_attention_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs, *q = &in[CACHED_Q], *keys = &in[CACHED_KEYS];
  OP_REQUIRE(q->rank == 4 && keys->rank == 4 && pipit_tensor_count(keys) > 0 &&
                 q->shape[2] % keys->shape[1] == 0,
             "queries of %s do not fit a cache of %s", op_shape_text(q).text,
             op_shape_text(keys).text);
  const int64_t cache[] = {q->shape[0], keys->shape[1], keys->shape[2], q->shape[3]};
  OP_TRY(check_floats(keys, "cached keys", 4, cache));
  OP_TRY(check_floats(&in[CACHED_VALUES], "cached values", 4, cache));
  OP_SUPPORT(q->shape[3] <= CACHED_MAX_HEAD_SIZE,
             "a head has %" PRId64 " features: the limit is %d", q->shape[3], CACHED_MAX_HEAD_SIZE);
  OP_SUPPORT(OP_MAX(op_tensor_extent(q, 0, 3), op_tensor_extent(keys, 0, 3)) <= 1 << 29,
             "the queries or the cache have too many rows: the limit is 2^29");
  bool appends = false;
  for (int i = CACHED_K; i < CACHED_INPUTS; i++) appends |= op_present(&in[i]);
  if (appends) OP_TRY(check_new_tokens(in));
  int64_t window = op_attr_int(attrs, "window", 0);
  OP_REQUIRE(window == 0 || (window > 0 && appends),
             "a window must be positive, and needs a position");
  *(cached_params *)call->params =
      (cached_params){op_attr_float(attrs, "scale", 1 / sqrtf((float)q->shape[3])),
                      op_attr_int(attrs, "interleaved", 0) != 0,
                      window < cache[2] ? (int)window : 0, op_attr_float(attrs, "epsilon", 1e-6f)};
  call->outputs[0] = op_tensor(q->type, 4, q->shape);
  return PIPIT_OK;
}

void cached_attention_arrange(op_call *call, const op_target *target) {
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    if (i >= CACHED_COSINES && input->type == PIPIT_FLOAT16) input->type = PIPIT_FLOAT32;
    if (i >= CACHED_POSITION || (input->shape[3] > 1 && input->strides[3] != 1)) {
      op_layout_dense(input);
    }
  }
}

static cached_operand operand(const pipit_tensor *x, int head_axis, const float *norm) {
  return (cached_operand){
      x->data, x->type, x->strides[0], x->strides[head_axis], x->strides[3 - head_axis], norm};
}

cached_job cached_job_make(const op_call *call) {
  const pipit_tensor *in = call->inputs;
  const int64_t *q = in[CACHED_Q].shape, *cache = in[CACHED_KEYS].shape;
  return (cached_job){.params = *(const cached_params *)call->params,
                      .q = operand(&in[CACHED_Q], 2, in[CACHED_Q_NORM].data),
                      .keys = operand(&in[CACHED_KEYS], 1, NULL),
                      .values = operand(&in[CACHED_VALUES], 1, NULL),
                      .k = operand(&in[CACHED_K], 2, in[CACHED_K_NORM].data),
                      .v = operand(&in[CACHED_V], 2, NULL),
                      .y = operand(call->outputs, 2, NULL),
                      .position = in[CACHED_POSITION].data,
                      .cosines = in[CACHED_COSINES].data,
                      .sines = in[CACHED_SINES].data,
                      .batch = (int)q[0],
                      .tokens = (int)q[1],
                      .heads = (int)q[2],
                      .key_heads = (int)cache[1],
                      .head_size = (int)q[3],
                      .capacity = (int)cache[2],
                      .pairs = (int)in[CACHED_COSINES].shape[1]};
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  cached_job job = cached_job_make(call);
  if (job.position) OP_HOST_EACH(cached_append, job, pipit_tensor_count(&call->inputs[CACHED_K]));
  OP_HOST_EACH(cached_attend, job, op_tensor_extent(call->outputs, 0, 3));
  return PIPIT_OK;
}

const op_kernel cached_attention_reference = {"cached_attention_reference", OP_REFERENCE, NULL,
                                              cached_attention_arrange, run_reference};
