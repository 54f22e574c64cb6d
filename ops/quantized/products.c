#include "ops/quantized/products.h"

#include "ops/core/each.h"
#include "ops/quantized/levels.h"

extern const op_family op_conv_family, op_gemm_family;

pipit_status quantized_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs;
  quantized_params *params = call->params;
  // The shapes are those of the float operator.
  pipit_tensor factors[OP_PRODUCT_INPUTS] = {in[OP_PRODUCT_X], in[OP_PRODUCT_WEIGHTS]};
  factors[0].type = factors[1].type = PIPIT_FLOAT32;
  const op_def *twin =
      call->op->variant == QUANTIZED_CONV ? op_conv_family.ops : op_gemm_family.ops;
  OP_TRY(twin->infer(attrs, &(op_call){twin, factors, call->outputs, 2, 1, &params->conv}));
  pipit_tensor *y = call->outputs;
  OP_SUPPORT(call->op->variant == QUANTIZED_CONV || op_tensor_extent(y, 0, y->rank - 1) <= 1 << 29,
             "%s has too many rows: the limit is 2^29", op_shape_text(y).text);
  params->bits = (int)op_attr_int(attrs, "bits", 8);
  params->block_size = (int)op_attr_int(attrs, "block_size", 0);
  params->rounds_x = (int)op_attr_int(attrs, "rounds_x", 0);
  params->y_factor = op_attr_float(attrs, "y_factor", 1);
  params->y_zero = (int)op_attr_int(attrs, "y_zero", 0);
  if (!op_present(&in[QUANTIZED_SCALE])) y->type = PIPIT_INT32;
  if (call->op->variant == QUANTIZED_BLOCKS) y->type = in[OP_PRODUCT_X].type;
  y->type = (pipit_type)op_attr_int(attrs, "y_type", y->type);
  return PIPIT_OK;
}

static int channel_axis(const op_call *call) {
  return call->op->variant == QUANTIZED_CONV ? 1 : call->outputs[0].rank - 1;
}

// The distance between a tensor's pixels, or 0 unless they are evenly spaced in their own order.
static int64_t pixel_stride(const pipit_tensor *tensor, int channels) {
  int64_t stride = 0, span = 0;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    if (axis == channels || tensor->shape[axis] == 1) continue;
    if (!span) span = stride = tensor->strides[axis];
    if (!span || tensor->strides[axis] != span) return 0;
    span *= tensor->shape[axis];
  }
  return span ? stride : tensor->shape[channels];
}

void quantized_arrange(op_call *call, const op_target *target) {
  int channels = channel_axis(call);
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    bool of_blocks = i >= QUANTIZED_W_ZERO && call->op->variant == QUANTIZED_BLOCKS;
    if (input->type == PIPIT_FLOAT16 && !of_blocks) input->type = PIPIT_FLOAT32;
    if (i >= QUANTIZED_W_ZERO && input->rank == 2 && input->strides[1] > 1) op_layout_dense(input);
    if (!op_present(input) || (i != OP_PRODUCT_X && i != OP_PRODUCT_RESIDUAL)) continue;
    bool slides = i == OP_PRODUCT_X && call->op->variant == QUANTIZED_CONV;
    bool neighbours = input->shape[channels] == 1 || input->strides[channels] == 1;
    for (int axis = 0; axis < input->rank; axis++) neighbours &= input->strides[axis] >= 0;
    if (neighbours && (slides || pixel_stride(input, channels))) continue;
    product_repack(input, input->type, channels, 1);
  }
  pipit_tensor *y = call->outputs;
  product_repack(y, y->type == PIPIT_FLOAT16 ? PIPIT_FLOAT32 : y->type, channels, 1);
}

// A MatMul's operand as a row of pixels.
static pipit_tensor as_image(const pipit_tensor *matrix) {
  int last = matrix->rank - 1;
  if (!op_present(matrix)) return *matrix;
  return (pipit_tensor){matrix->data, matrix->type, .rank = 5,
                        .shape = {1, matrix->shape[last], 1, 1, op_tensor_extent(matrix, 0, last)},
                        .strides = {0, 1, 0, 0, pixel_stride(matrix, last)}};
}

quantized_job quantized_job_make(const op_call *call) {
  const pipit_tensor *in = call->inputs, *w = &in[OP_PRODUCT_WEIGHTS], *y = call->outputs;
  quantized_job job = {*(const quantized_params *)call->params, .inputs = in};
  conv_job *conv = &job.conv;
  if (call->op->variant == QUANTIZED_CONV) {
    op_call forward = *call;
    forward.op = op_conv_family.ops;
    *conv = conv_job_make(&forward);
  } else {
    int rows = (int)op_tensor_extent(y, 0, y->rank - 1);
    job.params.conv.groups = 1;
    job.params.conv.window =
        (op_window){{1, 1, rows}, {1, 1, rows}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
    *conv = (conv_job){job.params.conv.window,
                       false,
                       w->shape[0],
                       w->shape[1],
                       as_image(&in[OP_PRODUCT_X]),
                       {w->data,
                        w->type,
                        .rank = 5,
                        {w->shape[1], w->shape[0], 1, 1, 1},
                        {w->strides[1], w->strides[0]}},
                       as_image(y),
                       as_image(&in[OP_PRODUCT_RESIDUAL])};
  }
  conv->result.output.row_stride = pixel_stride(&conv->y, 1);
  conv->result.residual.row_stride = pixel_stride(&conv->residual, 1);
  job.pixels = conv->y.shape[0] * op_tensor_extent(&conv->y, 2, 5);
  job.taps = op_tensor_extent(&conv->w, 2, 5);
  job.k = job.taps * conv->group_inputs;
  const pipit_tensor *zero = &in[QUANTIZED_X_ZERO];
  if (op_present(zero) && zero->data) job.x_zero = (int)op_load_int(zero->data, zero->type, 0);
  return job;
}

bool integer_supports(const op_call *call, const op_target *target) {
  return pipit_tensor_count(&call->inputs[0]) > 0 && pipit_tensor_count(&call->inputs[1]) > 0 &&
         quantized_job_make(call).k <= QUANTIZED_MAX_K;
}

// ---- The reference

// An optional input's value for a column, in a row of blocks.
static double of_column(const quantized_job *job, int input, int64_t block, int64_t column) {
  const pipit_tensor *values = &job->inputs[input];
  if (!op_present(values)) return 0;
  int64_t at = block * values->strides[0] + column * values->strides[values->rank - 1];
  return op_load_double(values->data, values->type, at);
}

static double sum_terms(const quantized_job *job, int64_t pixel, int64_t column) {
  const conv_job *conv = &job->conv;
  const int *size = conv->window.output, *kernel = conv->window.kernel;
  double sum = 0;
  for (int64_t tap = 0; tap < job->taps; tap++) {
    int64_t x = column / conv->group_outputs * conv->group_inputs * conv->x.strides[1];
    int64_t w = column * conv->w.strides[0], image = pixel;
    bool padding = false;
    for (int64_t axis = OP_WINDOW_AXES - 1, rest = tap; axis >= 0; axis--) {
      int source =
          conv_source(conv, (int)axis, (int)(image % size[axis]), (int)(rest % kernel[axis]));
      padding |= source < 0;
      x += source * conv->x.strides[2 + axis];
      w += rest % kernel[axis] * conv->w.strides[2 + axis];
      image /= size[axis];
      rest /= kernel[axis];
    }
    x += image * conv->x.strides[0];
    int64_t size = job->params.block_size;
    float step = 0;
    for (int64_t i = 0; !padding && i < conv->group_inputs; i++) {
      int64_t block = size ? i / size : 0;
      double weight = op_load_double(conv->w.data, conv->w.type, w + i * conv->w.strides[1]) -
                      of_column(job, QUANTIZED_W_ZERO, block, column);
      if (size) weight *= of_column(job, QUANTIZED_SCALE, block, column);
      double value = op_load_double(conv->x.data, conv->x.type, x + i * conv->x.strides[1]);
      if (job->params.rounds_x && i == block * size) {
        step = quantized_block_scale((const float *)conv->x.data + x + i, OP_MIN(size, job->k - i));
      }
      sum +=
          weight * (job->params.rounds_x ? rintf((float)value / step) * step : value - job->x_zero);
    }
  }
  return sum;
}

static void product_element(const quantized_job *job, int64_t index) {
  const conv_job *conv = &job->conv;
  int64_t column = index % conv->y.shape[1], pixel = index / conv->y.shape[1];
  int64_t at = pixel * conv->result.output.row_stride + column;
  double sum = sum_terms(job, pixel, column);
  float y = (float)sum;
  if (!job->params.block_size) {
    int32_t whole = (int32_t)(uint32_t)(int64_t)(sum + of_column(job, QUANTIZED_OFFSET, 0, column));
    if (conv->y.type == PIPIT_INT32) {
      ((int32_t *)conv->y.data)[at] = whole;
      return;
    }
    y = (float)whole * (float)of_column(job, QUANTIZED_SCALE, 0, column);
  }
  y += (float)of_column(job, OP_PRODUCT_BIAS, 0, column);
  if (op_present(&conv->residual)) {
    y += ((const float *)conv->residual.data)[pixel * conv->result.residual.row_stride + column];
  }
  y = op_activate(&job->params.conv.epilogue, y);
  if (conv->y.type != PIPIT_FLOAT32) {
    y = (float)levels_round(y * job->params.y_factor, (float)job->params.y_zero, conv->y.type);
  }
  op_store_double(conv->y.data, conv->y.type, at, y);
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  quantized_job job = quantized_job_make(call);
  OP_HOST_EACH(product_element, job, pipit_tensor_count(call->outputs));
  return PIPIT_OK;
}

static const op_kernel reference = {"quantized_reference", OP_REFERENCE, NULL, quantized_arrange,
                                    run_reference};

OP_DECLARE_CPU_KERNELS(integer_depthwise);
OP_DECLARE_CPU_KERNELS(integer);
OP_DECLARE_CPU_KERNELS(blocks);
OP_DECLARE_CPU_KERNELS(rounded_blocks);
const op_kernel *const integer_kernels[] = {
    OP_CPU_KERNELS(integer_depthwise) OP_CPU_KERNELS(integer) & reference, NULL};
const op_kernel *const block_kernels[] = {
    OP_CPU_KERNELS(blocks) OP_CPU_KERNELS(rounded_blocks) & reference, NULL};
