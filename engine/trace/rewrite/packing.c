#include "engine/trace/rewrite/packing.h"

#include "engine/trace/rewrite/passes.h"
#include "ops/evaluate.h"
#include "ops/linear/linear.h"
#include "ops/quantized/products.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})

enum { HALF_TILE = LINEAR_TILE / 2, MOST_CONCATS = 1 };

// A slab's rows that share a scale.
static int slab_block(const trace_node *product) {
  int size = ((const quantized_params *)product->params)->block_size;
  bool whole = size >= product->inputs[OP_PRODUCT_WEIGHTS]->tensor.shape[0];
  return whole ? LINEAR_SLAB : OP_MIN(size & -size, LINEAR_SLAB);
}

bool packing_fits(const trace_node *product) {
  pipit_type levels = product->inputs[OP_PRODUCT_WEIGHTS]->tensor.type;
  pipit_type zeros = product->inputs[QUANTIZED_W_ZERO]->tensor.type;
  return slab_block(product) >= LINEAR_STEP &&
         (zeros == levels || (zeros == PIPIT_FLOAT32 && levels == PIPIT_UINT8));
}

typedef bool source_test(const trace *t, const trace_node *product, const trace_value *source);

// Whether all that was moved, widened or joined to make `value` passes the test.
static bool all_sources(const trace *t, const trace_node *product, const trace_value *value,
                        source_test *test, int concats) {
  const trace_node *maker = value->producer;
  for (; maker; value = maker->inputs[0], maker = value->producer) {
    bool widens = rewrite_is(maker, "Cast") && maker->inputs[0]->tensor.type == PIPIT_FLOAT16 &&
                  value->tensor.type == PIPIT_FLOAT32;
    if (!widens && !maker->op->view) break;
  }
  if (!maker || !op_is_concat(maker->op) || concats == 0) return test(t, product, value);
  for (int i = 0; i < maker->input_count; i++) {
    if (!all_sources(t, product, maker->inputs[i], test, concats - 1)) return false;
  }
  return true;
}

static bool holds_for_both(const trace *t, const trace_node *product, const trace_node *up,
                           int input, source_test *test) {
  return all_sources(t, product, product->inputs[input], test, MOST_CONCATS) &&
         (!up || all_sources(t, up, up->inputs[input], test, MOST_CONCATS));
}

// Scales that pipit chose stand for weights, which fp16 arithmetic would round just as much.
static bool suits_float16(const trace *t, const trace_node *product, const trace_value *source) {
  return !OP_TYPE_IN(source->tensor.type, OP_FLOATS) || source->tensor.type == PIPIT_FLOAT16 ||
         (t->math == OP_MATH_FP16 && rewrite_is(source->producer, "pipit.ChooseLevels"));
}

static bool is_middle_level(const trace *t, const trace_node *product, const trace_value *source) {
  int bits = ((const quantized_params *)product->params)->bits;
  return rewrite_equals(source, source->tensor.type == PIPIT_INT8 ? 0 : 1 << (bits - 1));
}

// Levels and their zero points move alike. The sum wraps around.
static trace_value *made_unsigned(trace *t, trace_value *values, int bits) {
  if (values->tensor.type != PIPIT_INT8) return values;
  return TRACE(t, "Add", trace_cast(t, values, PIPIT_UINT8),
               trace_scalar(t, PIPIT_UINT8, 1 << (bits - 1)));
}

// An input with `rows` rows, as [columns / 8, 8, rows]. Padding makes whole tiles of it.
static trace_value *by_half_tiles(trace *t, const trace_node *product, int input, int64_t rows,
                                  int multiple) {
  const quantized_params *params = product->params;
  trace_value *values = trace_swap_last_axes(t, product->inputs[input]);
  int64_t columns = values->tensor.shape[0], given = values->tensor.shape[1];
  if (input != OP_PRODUCT_WEIGHTS) {  // a large block is several of a slab's
    int64_t repeats = given == 1 ? rows : params->block_size / slab_block(product);
    values = trace_reshape(t, values, 3, LIST(columns, given, 1));
    values = trace_expand(t, values, 3, LIST(columns, given, repeats));
    values = trace_reshape(t, values, 2, LIST(columns, given *= repeats));
  }
  int64_t padded = OP_ROUND_UP(columns, multiple);
  values = TRACE(t, "Pad", values, trace_ints(t, 4, LIST(0, 0, padded - columns, rows - given)));
  return trace_reshape(t, made_unsigned(t, values, params->bits), 3,
                       LIST(padded / HALF_TILE, HALF_TILE, rows));
}

// The same as [tiles, 16, rows].
static trace_value *by_tiles(trace *t, const trace_node *product, const trace_node *up, int input,
                             int64_t rows) {
  trace_value *values = by_half_tiles(t, product, input, rows, up ? HALF_TILE : LINEAR_TILE);
  if (!up) return trace_reshape(t, values, 3, LIST(values->tensor.shape[0] / 2, LINEAR_TILE, rows));
  trace_value *others = by_half_tiles(t, up, input, rows, HALF_TILE);
  pipit_type type =
      values->tensor.type == others->tensor.type ? others->tensor.type : PIPIT_FLOAT32;
  return trace_concat(t, 1, trace_cast(t, values, type), trace_cast(t, others, type));
}

// Both of these follow linear_packed_place().
static trace_value *pack_blocks(trace *t, trace_value *values, int64_t slabs, int blocks) {
  int64_t tiles = values->tensor.shape[0];
  values = trace_reshape(t, values, 4, LIST(tiles, 2, HALF_TILE, slabs * blocks));
  values = trace_transpose(t, values, LIST(0, 3, 2, 1));
  return trace_reshape(t, values, 4, LIST(tiles, slabs, blocks, LINEAR_TILE));
}

static trace_value *pack_levels(trace *t, trace_value *levels, int64_t slabs, int bits) {
  enum { TILE, HALF, COLUMN, PIECE, STEP, PAIR, LANE, ELEMENT, AXES };
  int64_t tiles = levels->tensor.shape[0];
  levels = trace_reshape(t, levels, AXES,
                         LIST(tiles, 2, HALF_TILE, slabs * bits / 4, 16 / bits, 2, 4, 2));
  if (bits == 4) {
    trace_value *high =
        TRACE(t, "Mul", trace_slice(t, levels, HALF, 1, 2), trace_scalar(t, PIPIT_UINT8, 16));
    levels = TRACE(t, "Add", trace_slice(t, levels, HALF, 0, 1), high);
  }
  levels = trace_transpose(t, levels, LIST(TILE, PIECE, COLUMN, LANE, STEP, HALF, ELEMENT, PAIR));
  return trace_reshape(t, levels, 3, LIST(tiles, slabs, LINEAR_TILE * LINEAR_SLAB / 8 * bits));
}

void packing_apply(trace *t, const trace_node *product, const trace_node *up,
                   trace_value **inputs) {
  int64_t slabs = OP_CEIL_DIV(product->inputs[OP_PRODUCT_WEIGHTS]->tensor.shape[0], LINEAR_SLAB);
  int blocks = LINEAR_SLAB / slab_block(product);
  int bits = ((const quantized_params *)product->params)->bits;
  inputs[OP_PRODUCT_WEIGHTS] = pack_levels(
      t, by_tiles(t, product, up, OP_PRODUCT_WEIGHTS, slabs * LINEAR_SLAB), slabs, bits);
  bool narrow = bits == 4 && holds_for_both(t, product, up, QUANTIZED_SCALE, suits_float16) &&
                holds_for_both(t, product, up, QUANTIZED_W_ZERO, suits_float16);
  int last = holds_for_both(t, product, up, QUANTIZED_W_ZERO, is_middle_level) ? LINEAR_SCALES
                                                                               : LINEAR_ZEROS;
  for (int i = LINEAR_SCALES; i <= last; i++) {
    int given = i == LINEAR_SCALES ? QUANTIZED_SCALE : QUANTIZED_W_ZERO;
    inputs[i] = pack_blocks(t, by_tiles(t, product, up, given, slabs * blocks), slabs, blocks);
    if (narrow && inputs[i]->tensor.type == PIPIT_FLOAT32)
      inputs[i] = trace_cast(t, inputs[i], PIPIT_FLOAT16);
  }
}
