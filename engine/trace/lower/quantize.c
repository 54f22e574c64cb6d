// Moving between floats and levels. Bytes have primitives of their own, which the rewrites join to
// their neighbours. Other levels are spelled with elementwise operators.
#include "engine/trace/lower/quantize.h"

#include <inttypes.h>
#include <string.h>

#define QUANTIZED (OP_BYTES | OP_TYPE_BIT(PIPIT_INT16) | OP_TYPE_BIT(PIPIT_UINT16))
#define INT32S OP_TYPE_BIT(PIPIT_INT32)

trace_value *lower_centre(trace *t, trace_value *x, trace_value *zero, pipit_type type) {
  if (type == PIPIT_FLOAT32) return lower_dequantize(t, x, NULL, zero);
  x = trace_cast(t, x, type);
  return zero ? TRACE(t, "Sub", x, trace_cast(t, zero, type)) : x;
}

// Rounds halves to even, adds the zero point, and saturates.
trace_value *lower_spell_quantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero,
                                  pipit_type type) {
  double levels = pipit_type_size(type) == 1 ? 0x1p8 : 0x1p16;
  double lowest = OP_TYPE_IN(type, OP_SIGNED) ? -levels / 2 : 0;
  x = real(t, TRACE(t, "Round", scale ? TRACE(t, "Div", real(t, x), real(t, scale)) : x));
  if (zero) x = TRACE(t, "Add", x, real(t, zero));
  x = TRACE(t, "Clip", x, trace_scalar(t, PIPIT_FLOAT32, lowest),
            trace_scalar(t, PIPIT_FLOAT32, lowest + levels - 1));
  return trace_cast(t, x, type);
}

trace_value *lower_quantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero,
                            pipit_type type) {
  if (!OP_TYPE_IN(type, OP_BYTES) || x->tensor.type == PIPIT_FLOAT64)
    return lower_spell_quantize(t, x, scale, zero, type);
  return TRACE(t, "pipit.Quantize", real(t, x),
               scale ? real(t, scale) : trace_scalar(t, PIPIT_FLOAT32, 1),
               zero ? trace_cast(t, zero, type) : trace_scalar(t, type, 0));
}

trace_value *lower_spell_dequantize(trace *t, trace_value *x, trace_value *scale,
                                    trace_value *zero) {
  x = zero ? TRACE(t, "Sub", real(t, x), real(t, zero)) : real(t, x);
  return scale ? TRACE(t, "Mul", x, real(t, scale)) : x;
}

trace_value *lower_dequantize(trace *t, trace_value *x, trace_value *scale, trace_value *zero) {
  pipit_type type = x->tensor.type;
  if (!OP_TYPE_IN(type, OP_BYTES)) return lower_spell_dequantize(t, x, scale, zero);
  if (!zero) zero = trace_scalar(t, type, 0);
  return TRACE(t, "pipit.Dequantize", x, scale ? real(t, scale) : trace_scalar(t, PIPIT_FLOAT32, 1),
               zero->tensor.type == type ? zero : real(t, zero));
}

trace_value *lower_unpack(trace *t, trace_value *packed, int bits, bool is_signed) {
  if (bits == 8 || packed->tensor.rank == 0) return packed;
  return TRACE_WITH(t, "pipit.Unpack", OP_ATTRS(OP_INT("bits", bits), OP_INT("signed", is_signed)),
                    packed);
}

pipit_status lower_per_tensor(trace *t, lower_call *call, int first, int end) {
  OP_REQUIRE(call->inputs[first], "input %d, a scale, is missing", first);
  for (int i = first; i < end; i++) {
    if (!call->inputs[i]) continue;
    OP_REQUIRE(is_single(call->inputs[i]), "input %d must be one number, not %s", i,
               op_shape_text(&call->inputs[i]->tensor).text);
    call->inputs[i] = trace_reshape(t, call->inputs[i], 0, LIST(1));
  }
  return PIPIT_OK;
}

pipit_status lower_per_axis(trace *t, const pipit_tensor *x, int64_t axis, trace_value **values) {
  if (!*values) return PIPIT_OK;
  int64_t shape[PIPIT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  int place = x->rank;
  if (!is_single(*values)) {
    const pipit_tensor *given = &(*values)->tensor;
    OP_TRY(op_axis(axis, x->rank, &place));
    OP_REQUIRE(given->rank == 1 && given->shape[0] == x->shape[place],
               "a scale or zero point of shape %s does not fit axis %d of %s",
               op_shape_text(given).text, place, op_shape_text(x).text);
    shape[0] = x->shape[place];
  }
  *values = trace_reshape(t, *values, x->rank - place, shape);
  return PIPIT_OK;
}

// Gives each block an axis of its own, so that its scale and zero point broadcast.
static pipit_status split_blocks(trace *t, int64_t named_axis, int64_t block,
                                 trace_value **operands, int *axis) {
  const pipit_tensor *x = &operands[0]->tensor;
  OP_TRY(op_axis(named_axis, x->rank, axis));
  block = OP_MIN(block, OP_MAX(x->shape[*axis], 1));
  pipit_tensor wanted = *x;
  int64_t blocks = wanted.shape[*axis] = OP_CEIL_DIV(x->shape[*axis], block);
  int64_t outer = op_tensor_extent(x, 0, *axis), inner = op_tensor_extent(x, *axis + 1, x->rank);
  for (int i = 1; i < 3; i++) {
    if (!operands[i]) continue;
    OP_REQUIRE(is_single(operands[i]) || op_same_shape(&operands[i]->tensor, &wanted),
               "blocks of %" PRId64 " need scales and zero points of shape %s, not %s", block,
               op_shape_text(&wanted).text, op_shape_text(&operands[i]->tensor).text);
    operands[i] = trace_reshape(t, operands[i], is_single(operands[i]) ? 0 : 4,
                                LIST(outer, blocks, 1, inner));
  }
  int64_t pads[2 * PIPIT_MAX_RANK] = {0};
  pads[x->rank + *axis] = blocks * block - x->shape[*axis];
  operands[0] = trace_reshape(t, TRACE(t, "Pad", operands[0], trace_ints(t, 2 * x->rank, pads)), 4,
                              LIST(outer, blocks, block, inner));
  return PIPIT_OK;
}

// Brings what was computed on split blocks back to the shape of x.
static trace_value *join_blocks(trace *t, trace_value *y, pipit_tensor x, int axis) {
  if (t->status != PIPIT_OK) return y;
  int64_t size = x.shape[axis];
  x.shape[axis] = y->tensor.shape[1] * y->tensor.shape[2];
  y = trace_reshape(t, y, x.rank, x.shape);
  return x.shape[axis] == size ? y : trace_slice(t, y, axis, 0, size);
}

// With a scale and a zero point for each `block` levels along `axis`.
static trace_value *dequantize_blocks(trace *t, trace_value *x, trace_value *scale,
                                      trace_value *zero, int64_t axis, int64_t block) {
  trace_value *in[] = {x, scale, zero};
  int place = 0;
  if (!trace_check(t, split_blocks(t, axis, block, in, &place))) return &t->failed;
  return join_blocks(t, lower_dequantize(t, in[0], in[1], in[2]), x->tensor, place);
}

// Makes the three inputs broadcast, by the attributes `axis` and `block_size`. `*blocked` becomes
// the axis that was split into blocks, or -1.
static pipit_status line_up(trace *t, lower_call *call, int *blocked) {
  trace_value **in = call->inputs;
  int64_t block = op_attr_int(call->attrs, "block_size", 0),
          axis = op_attr_int(call->attrs, "axis", 1);
  OP_REQUIRE(block >= 0, "block_size is negative");
  *blocked = -1;
  if (block > 0 && !is_single(in[1])) return split_blocks(t, axis, block, in, blocked);
  OP_TRY(lower_per_axis(t, &in[0]->tensor, axis, &in[1]));
  return lower_per_axis(t, &in[0]->tensor, axis, &in[2]);
}

// The attribute output_dtype, if it is set; else `type`.
static pipit_status output_type(op_attrs attrs, unsigned allowed, pipit_type *type) {
  int64_t named = op_attr_int(attrs, "output_dtype", 0);
  OP_REQUIRE(named >= 0 && named <= INT16_MAX, "output_dtype is not a type");
  if (named) *type = (pipit_type)named;
  OP_SUPPORT(OP_TYPE_IN(*type, allowed), "the output type %s is not supported",
             pipit_type_name(*type));
  return PIPIT_OK;
}

static pipit_status lower_quantize_linear(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  pipit_tensor x = in[0]->tensor;
  pipit_type type = in[2] ? in[2]->tensor.type : PIPIT_UINT8;
  int blocked;
  OP_TRY(output_type(call->attrs, QUANTIZED, &type));
  OP_TRY(line_up(t, call, &blocked));
  int64_t precision = op_attr_int(call->attrs, "precision", 0);
  if (precision == 0) precision = PIPIT_FLOAT32;
  OP_SUPPORT(precision == PIPIT_FLOAT16 || precision == PIPIT_FLOAT32 || precision == PIPIT_FLOAT64,
             "precision must be float16, float32 or float64, not type %" PRId64, precision);
  if (precision != PIPIT_FLOAT32) {
    in[0] = TRACE(t, "Div", trace_cast(t, in[0], (pipit_type)precision),
                  trace_cast(t, in[1], (pipit_type)precision));
    in[1] = NULL;
  }
  // The planner may hold a float16 result as float32, but it always carries out a cast.
  if (precision == PIPIT_FLOAT16) in[0] = trace_cast(t, real(t, in[0]), PIPIT_FLOAT16);
  trace_value *y = lower_quantize(t, in[0], in[1], in[2], type);
  call->outputs[0] = blocked < 0 ? y : join_blocks(t, y, x, blocked);
  return PIPIT_OK;
}

static pipit_status lower_dequantize_linear(trace *t, lower_call *call) {
  trace_value **in = call->inputs;
  pipit_tensor x = in[0]->tensor;
  pipit_type type = in[1]->tensor.type;
  int blocked;
  OP_TRY(output_type(call->attrs, OP_FAST_FLOATS, &type));
  OP_TRY(line_up(t, call, &blocked));
  trace_value *y = lower_dequantize(t, in[0], in[1], in[2]);
  call->outputs[0] = trace_cast(t, blocked < 0 ? y : join_blocks(t, y, x, blocked), type);
  return PIPIT_OK;
}

static pipit_status lower_dynamic_quantize(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *nought = trace_scalar(t, PIPIT_FLOAT32, 0);
  op_attrs to_scalar = OP_ATTRS(OP_INT("keepdims", 0));
  trace_value *low = TRACE(t, "Min", TRACE_WITH(t, "ReduceMin", to_scalar, x), nought);
  trace_value *high = TRACE(t, "Max", TRACE_WITH(t, "ReduceMax", to_scalar, x), nought);
  trace_value *scale =
      TRACE(t, "Div", TRACE(t, "Sub", high, low), trace_scalar(t, PIPIT_FLOAT32, 255));
  scale =
      TRACE(t, "Where", TRACE(t, "Equal", scale, nought), trace_scalar(t, PIPIT_FLOAT32, 1), scale);
  trace_value *zero = lower_quantize(t, TRACE(t, "Neg", low), scale, NULL, PIPIT_UINT8);
  call->outputs[0] =
      TRACE_WITH(t, "pipit.Quantize", OP_ATTRS(OP_INT("covers", 1)), real(t, x), scale, zero);
  call->outputs[1] = scale;
  call->outputs[2] = zero;
  return PIPIT_OK;
}

// An int4 or uint4 weight, as the reader leaves it: its bytes, and the attributes `shape` and
// `signed`.
static pipit_status lower_four_bits(trace *t, lower_call *call) {
  const int64_t *shape;
  int rank = op_attr_ints(call->attrs, "shape", &shape);
  pipit_tensor packed = op_tensor(PIPIT_UINT8, rank, shape);
  trace_value *x = call->inputs[0];
  int64_t count = pipit_tensor_count(&packed);
  bool whole_rows = rank > 0 && shape[rank - 1] % 2 == 0;
  if (whole_rows) packed.shape[rank - 1] /= 2;
  x = lower_unpack(t, whole_rows ? trace_reshape(t, x, rank, packed.shape) : x, 4,
                   op_attr_int(call->attrs, "signed", 0));
  call->outputs[0] = whole_rows ? x : trace_reshape(t, trace_slice(t, x, 0, 0, count), rank, shape);
  return PIPIT_OK;
}

// Packed rows are gathered as they are, so that the table stays packed.
static trace_value *gather_levels(trace *t, trace_value *table, trace_value *indices, int axis) {
  const trace_node *maker = table->producer;
  op_attrs along = OP_ATTRS(OP_INT("axis", axis));
  if (!maker || strcmp(maker->op->signature.name, "pipit.Unpack") || axis == table->tensor.rank - 1)
    return TRACE_WITH(t, "Gather", along, table, indices);
  return lower_unpack(t, TRACE_WITH(t, "Gather", along, maker->inputs[0], indices),
                      *(const int *)maker->params, table->tensor.type == PIPIT_INT8);
}

enum { PACKED_IN_BYTES, FOUR_BIT_TYPE };

static pipit_status lower_gather_blocks(trace *t, lower_call *call) {
  trace_value *data = call->inputs[0], *indices = call->inputs[1];
  trace_value *scales = call->inputs[2], *zeros = call->inputs[3];
  int64_t bits = op_attr_int(call->attrs, "bits", 4),
          block = op_attr_int(call->attrs, "block_size", 128);
  OP_REQUIRE(bits == 2 || bits == 4 || bits == 8, "bits is %" PRId64 ", not 2, 4 or 8", bits);
  OP_REQUIRE(block > 0, "block_size must be positive");
  int rank = data->tensor.rank, gathered, blocked;
  OP_TRY(op_axis(op_attr_int(call->attrs, "gather_axis", 0), rank, &gathered));
  OP_TRY(op_axis(op_attr_int(call->attrs, "quantize_axis", 1), rank, &blocked));
  OP_REQUIRE(scales->tensor.rank == rank, "the scales %s need as many axes as the data %s",
             op_shape_text(&scales->tensor).text, op_shape_text(&data->tensor).text);
  if (call->variant == PACKED_IN_BYTES) {
    OP_REQUIRE(data->tensor.type == PIPIT_UINT8 && (!zeros || zeros->tensor.type == PIPIT_UINT8),
               "the data and zero points must be int4, uint4 or uint8");
    data = lower_unpack(t, data, (int)bits, false);
    zeros = zeros ? trace_slice(t, lower_unpack(t, zeros, (int)bits, false), -1, 0,
                                scales->tensor.shape[rank - 1])
                  : trace_scalar(t, PIPIT_UINT8, 1 << (bits - 1));
  }
  // This also checks the shapes of the whole tables.
  trace_value *y = dequantize_blocks(t, data, scales, zeros, blocked, block);
  if (gathered == blocked || is_single(scales)) {
    y = gather_levels(t, y, indices, gathered);
  } else {
    if (zeros && !is_single(zeros)) zeros = gather_levels(t, zeros, indices, gathered);
    y = dequantize_blocks(t, gather_levels(t, data, indices, gathered),
                          gather_levels(t, scales, indices, gathered), zeros,
                          blocked < gathered ? blocked : blocked - rank, block);
  }
  call->outputs[0] = trace_cast(t, y, scales->tensor.type);
  return PIPIT_OK;
}

#define TO_INTEGERS "to 8- and 16-bit integers only"

static const lower_def defs[] = {
    {{"DequantizeLinear", 2, 3, 1, QUANTIZED | INT32S}, lower_dequantize_linear},
    {{"DynamicQuantizeLinear", 1, 1, 3, OP_TYPE_BIT(PIPIT_FLOAT32)}, lower_dynamic_quantize},
    {{"QuantizeLinear", 2, 3, 1, OP_FAST_FLOATS | INT32S, TO_INTEGERS}, lower_quantize_linear},
    {{"com.microsoft.DequantizeLinear", 2, 3, 1, QUANTIZED | INT32S}, lower_dequantize_linear},
    {{"com.microsoft.GatherBlockQuantized", 3, 4, 1, OP_BYTES, "an index out of range is an error"},
     lower_gather_blocks,
     PACKED_IN_BYTES},
    {{"com.microsoft.QuantizeLinear", 2, 3, 1, OP_FAST_FLOATS, TO_INTEGERS}, lower_quantize_linear},
    {{"pipit.FourBits", 1, 1, 1, OP_BYTES}, lower_four_bits},
    {{"pipit.GatherFourBits", 3, 4, 1, OP_BYTES}, lower_gather_blocks, FOUR_BIT_TYPE},
};

const lower_family lower_quantize_family = {defs, OP_COUNT(defs)};
