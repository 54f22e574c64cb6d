#include "engine/trace/rewrite/packing.h"

#include "ops/linear/linear.h"
#include "ops/quantized/products.h"

#define LIST(...) ((const int64_t[]){__VA_ARGS__})

enum { HALF_TILE = LINEAR_TILE / 2 };

// A slab's rows that share a scale.
static int slab_block(const trace_node *product) {
  int size = ((const quantized_params *)product->params)->block_size;
  bool whole = size >= product->inputs[OP_PRODUCT_WEIGHTS]->tensor.shape[0];
  return whole ? LINEAR_SLAB : OP_MIN(size & -size, LINEAR_SLAB);
}

bool packing_fits(const trace_node *product) {
  return slab_block(product) >= LINEAR_STEP && product->inputs[QUANTIZED_W_ZERO]->tensor.type ==
                                                   product->inputs[OP_PRODUCT_WEIGHTS]->tensor.type;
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
  if (up) return trace_concat(t, 1, values, by_half_tiles(t, up, input, rows, HALF_TILE));
  return trace_reshape(t, values, 3, LIST(values->tensor.shape[0] / 2, LINEAR_TILE, rows));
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
  inputs[OP_PRODUCT_WEIGHTS] =
      pack_levels(t, by_tiles(t, product, up, OP_PRODUCT_WEIGHTS, slabs * LINEAR_SLAB), slabs,
                  ((const quantized_params *)product->params)->bits);
  inputs[LINEAR_SCALES] =
      pack_blocks(t, by_tiles(t, product, up, QUANTIZED_SCALE, slabs * blocks), slabs, blocks);
  inputs[LINEAR_ZEROS] =
      pack_blocks(t, by_tiles(t, product, up, QUANTIZED_W_ZERO, slabs * blocks), slabs, blocks);
}
