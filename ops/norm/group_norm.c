#include "ops/norm/group_norm.h"

int group_norm_slab(const pipit_tensor *x, int64_t group_size) {
  int64_t channels = x->shape[1], count = pipit_tensor_count(x);
  if (count == 0 || count > INT32_MAX / 2 || x->shape[0] > UINT16_MAX || channels > UINT16_MAX)
    return 0;
  int width = group_norm_width(channels), slab = 0;
  // The least that fills a cache line, or else the most.
  for (int size = width; size <= OP_MIN(32 * width, channels) && slab < 64; size += width) {
    if (size % group_size == 0) slab = size;
  }
  return slab;
}

pipit_status group_norm_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  int64_t groups = op_attr_int(attrs, "groups", 1);
  OP_REQUIRE(x->rank >= 3 && groups > 0 && x->shape[1] > 0 && x->shape[1] <= INT32_MAX &&
                 x->shape[1] % groups == 0,
             "the channels of the input %s do not divide into its groups", op_shape_text(x).text);
  for (int i = OP_PRODUCT_WEIGHTS; i < OP_PRODUCT_INPUTS; i++) {
    const pipit_tensor *operand = &call->inputs[i];
    bool fits = i == OP_PRODUCT_RESIDUAL ? op_same_shape(operand, x)
                                         : operand->rank == 1 && operand->shape[0] == x->shape[1];
    OP_REQUIRE(!op_present(operand) || (fits && OP_TYPE_IN(operand->type, OP_FAST_FLOATS)),
               "input %d does not fit the input %s", i, op_shape_text(x).text);
  }
  group_norm_params *params = call->params;
  params->group_size = (int)(x->shape[1] / groups);
  params->epsilon = op_attr_float(attrs, "epsilon", 1e-5f);
  call->outputs[0] = op_tensor(x->type, x->rank, x->shape);
  return PIPIT_OK;
}

// Of a dense tensor. An absent one reads as zero.
static double read_element(const pipit_tensor *tensor, int64_t index) {
  return op_present(tensor) ? op_load_double(tensor->data, tensor->type, index) : 0;
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  const group_norm_params *params = call->params;
  const pipit_tensor *in = call->inputs, *x = &in[OP_PRODUCT_X], *y = &call->outputs[0];
  int64_t pixels = op_tensor_extent(x, 2, x->rank), length = params->group_size * pixels;
  for (int64_t start = 0; start < pipit_tensor_count(x); start += length) {
    double sum = 0, squares = 0;
    for (int64_t i = start; i < start + length; i++) sum += read_element(x, i);
    double mean = sum / (double)length;
    for (int64_t i = start; i < start + length; i++) squares += pow(read_element(x, i) - mean, 2);
    double deviation = sqrt(squares / (double)length + params->epsilon);
    for (int64_t i = start; i < start + length; i++) {
      int64_t channel = i / pixels % x->shape[1];
      double result =
          (read_element(x, i) - mean) / deviation * read_element(&in[OP_PRODUCT_WEIGHTS], channel) +
          read_element(&in[OP_PRODUCT_BIAS], channel) + read_element(&in[OP_PRODUCT_RESIDUAL], i);
      op_store_float(y->data, y->type, i, op_activate(&params->epilogue, (float)result));
    }
  }
  return PIPIT_OK;
}

static const op_kernel reference = {"group_norm_reference", OP_REFERENCE, .run = run_reference};

const op_kernel *const group_norm_kernels[] = {OP_IF_CUDA(&group_norm_cuda) & reference, NULL};
