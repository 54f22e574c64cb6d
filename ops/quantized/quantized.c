// The table of quantised primitives. Most have kernels on the CPU alone: for a GPU, the rewrites
// spell them with other operators.
#include "ops/quantized/choosing.h"
#include "ops/quantized/levels.h"
#include "ops/quantized/products.h"
#include "ops/quantized/unpack.h"

#define LEVELS(name, inputs, types, function)                                                \
  {                                                                                          \
    {name, inputs, inputs, 1, types}, function, OP_STRIDED_RESULT, 0, sizeof(levels_params), \
        levels_infer, NULL, levels_kernels                                                   \
  }
#define PRODUCT(name, types, product, kernels)                                               \
  {                                                                                          \
    {name, 2, QUANTIZED_INPUTS, 1, types}, product, OP_PRODUCT, 0, sizeof(quantized_params), \
        quantized_infer, NULL, kernels                                                       \
  }

static const op_def ops[] = {
    LEVELS("pipit.AddLevels", 2, OP_BYTES, LEVELS_ADD),
    PRODUCT("pipit.BlockMatMul", OP_FAST_FLOATS, QUANTIZED_BLOCKS, block_kernels),
    {{"pipit.ChooseLevels", 1, 1, CHOSEN_OUTPUTS, OP_FAST_FLOATS | OP_TYPE_BIT(PIPIT_BFLOAT16)},
     .flags = OP_EXACT_TYPE,
     .params_size = sizeof(int),
     .infer = choosing_infer,
     .kernels = choosing_kernels},
    LEVELS("pipit.Dequantize", 3, OP_BYTES, LEVELS_DEQUANTIZE),
    PRODUCT("pipit.IntegerConv", OP_BYTES, QUANTIZED_CONV, integer_kernels),
    PRODUCT("pipit.IntegerMatMul", OP_BYTES, QUANTIZED_MATMUL, integer_kernels),
    LEVELS("pipit.LookUp", 2, OP_BYTES, LEVELS_LOOK_UP),
    LEVELS("pipit.MulLevels", 2, OP_BYTES, LEVELS_MUL),
    LEVELS("pipit.Quantize", 3, OP_FAST_FLOATS, LEVELS_QUANTIZE),
    {{"pipit.Unpack", 1, 1, 1, OP_BYTES},
     .params_size = sizeof(int),
     .infer = unpack_infer,
     .kernels = unpack_kernels},
};

const op_family op_quantized_family = {"quantized", ops, OP_COUNT(ops)};
