// Products of floats and weights that are quantised in blocks.
#include <inttypes.h>

#include "engine/trace/lower/quantize.h"

// `values` as a row of `columns` for each of `rows`, however the file has shaped them.
static pipit_status as_rows(trace *t, const char *what, int64_t rows, int64_t columns,
                            trace_value **values) {
  OP_REQUIRE(pipit_tensor_count(&(*values)->tensor) == rows * columns,
             "%s must hold %" PRId64 " x %" PRId64
             " values for this N, K, bits and block_size, not %s",
             what, rows, columns, op_shape_text(&(*values)->tensor).text);
  *values = trace_reshape(t, *values, 2, LIST(rows, columns));
  return PIPIT_OK;
}

// The accuracy_level at which a model lets its activations be rounded to int8.
#define INT8_ACCURACY 4

static pipit_status lower_matmul_bits(trace *t, lower_call *call) {
  enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
  trace_value **in = call->inputs;
  int64_t n = op_attr_int(call->attrs, "N", 0), k = op_attr_int(call->attrs, "K", 0);
  int64_t bits = op_attr_int(call->attrs, "bits", 4),
          block = op_attr_int(call->attrs, "block_size", 0);
  OP_SUPPORT(bits == 2 || bits == 4 || bits == 8, "bits is %" PRId64 ", not 2, 4 or 8", bits);
  OP_SUPPORT(!op_attr_int(call->attrs, "weight_prepacked", 0) && !in[GROUPS],
             "weight_prepacked and g_idx are not supported");
  OP_REQUIRE(block >= 16 && block <= 1 << 29 && (block & (block - 1)) == 0,
             "block_size is %" PRId64 ", not a power of two from 16 up", block);
  OP_REQUIRE(OP_MIN(n, k) > 0 && OP_MAX(n, k) <= 1 << 29, "N and K must be from 1 to 2^29");
  OP_REQUIRE(in[B]->tensor.type == PIPIT_UINT8, "B must be uint8");
  int64_t blocks = OP_CEIL_DIV(k, block);
  OP_TRY(as_rows(t, "B", n, blocks * block * bits / 8, &in[B]));
  OP_TRY(as_rows(t, "the scales", n, blocks, &in[SCALES]));
  trace_value *zeros = in[ZEROS] ? in[ZEROS] : trace_scalar(t, PIPIT_UINT8, 1 << (bits - 1));
  bool packed = zeros->tensor.type == PIPIT_UINT8;
  if (in[ZEROS])
    OP_TRY(
        as_rows(t, "the zero points", n, packed ? OP_CEIL_DIV(blocks * bits, 8) : blocks, &zeros));
  if (in[ZEROS] && packed)
    zeros = trace_slice(t, lower_unpack(t, zeros, (int)bits, false), 1, 0, blocks);
  trace_value *w = lower_unpack(t, in[B], (int)bits, false);
  OP_REQUIRE(!in[BIAS] || (in[BIAS]->tensor.rank == 1 && in[BIAS]->tensor.shape[0] == n &&
                           in[BIAS]->tensor.type == in[A]->tensor.type),
             "the bias must have N values, of A's type");
  bool rounds = !t->target.cuda && op_attr_int(call->attrs, "accuracy_level", 0) == INT8_ACCURACY &&
                block <= 1 << 15;
  zeros = trace_expand(t, packed ? zeros : real(t, zeros), 2, LIST(n, blocks));
  call->outputs[0] =
      TRACE_WITH(t, "pipit.BlockMatMul",
                 OP_ATTRS(OP_INT("bits", OP_MAX(bits, 4)), OP_INT("block_size", block),
                          OP_INT("rounds_x", rounds)),
                 in[A], trace_swap_last_axes(t, trace_slice(t, w, 1, 0, k)), in[BIAS], NULL,
                 trace_swap_last_axes(t, zeros), trace_swap_last_axes(t, real(t, in[SCALES])));
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"com.microsoft.MatMulNBits", 3, 6, 1, OP_FAST_FLOATS,
      "2, 4 or 8 bits; no g_idx or weight_prepacked"},
     lower_matmul_bits},
};

const lower_family lower_block_products_family = {defs, OP_COUNT(defs)};
