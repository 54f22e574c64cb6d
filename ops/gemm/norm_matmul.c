#include "ops/gemm/norm_matmul.h"

static pipit_status shape_moments(const pipit_tensor *rows, pipit_tensor *moments) {
  int64_t width = rows->shape[rows->rank - 1];
  OP_REQUIRE(rows->rank < PIPIT_MAX_RANK && width > 0 && width % NORM_WIDTH_MULTIPLE == 0 &&
                 width <= NORM_MAX_WIDTH,
             "the rows of %s cannot have moments", op_shape_text(rows).text);
  pipit_tensor shape = *rows;
  shape.shape[rows->rank - 1] = width / NORM_RUN;
  shape.shape[rows->rank] = 2;
  *moments = op_tensor(rows->type, rows->rank + 1, shape.shape);
  return PIPIT_OK;
}

pipit_status norm_matmul_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs, *x = &in[OP_PRODUCT_X];
  OP_REQUIRE(x->rank > 1 && in[OP_PRODUCT_WEIGHTS].rank == 2, "the factors must be matrices");
  OP_TRY(matmul_infer(attrs, call));
  norm_matmul_params *params = call->params;
  params->epsilon = op_attr_float(attrs, "epsilon", 0);
  params->gain = op_attr_float(attrs, "gain", 1);
  if (norm_matmul_measures(call)) {
    OP_REQUIRE(call->output_count == 2, "it must take moments or give them");
    return shape_moments(call->outputs, &call->outputs[1]);
  }
  pipit_tensor moments;
  OP_TRY(shape_moments(x, &moments));
  OP_REQUIRE(
      op_same_shape(&moments, &in[NORM_MATMUL_MOMENTS]) && !op_present(&in[OP_PRODUCT_RESIDUAL]),
      "the moments must fit x, and leave no room for a residual");
  if (call->output_count == 1) return PIPIT_OK;
  for (int i = NORM_MATMUL_SCALE; i <= NORM_MATMUL_SHIFT; i++) {
    OP_REQUIRE(op_present(&in[i]) && pipit_tensor_count(&in[i]) == x->shape[x->rank - 1],
               "a normalised x needs a scale and a shift for each column");
  }
  call->outputs[1] = op_tensor(x->type, x->rank, x->shape);
  return PIPIT_OK;
}

bool norm_matmul_supports(const op_call *call, const op_target *target) {
  const pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS];
  const op_epilogue *epilogue = call->params;
  return product_is_fast(call) && product_math(call) == OP_MATH_FP16 &&
         (epilogue->activation <= OP_ACTIVATION_CLIP || !norm_matmul_measures(call)) &&
         w->shape[0] % 8 == 0 && w->shape[1] % 8 == 0;
}

// Only the epilogue's vector path knows of norms.
void norm_matmul_arrange(op_call *call, const op_target *target) {
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    if (!op_present(input)) continue;
    bool wide = i == OP_PRODUCT_BIAS || i >= NORM_MATMUL_SCALE;
    int axis = i == OP_PRODUCT_WEIGHTS ? 0 : input->rank - 1;
    product_repack(input, wide ? PIPIT_FLOAT32 : PIPIT_FLOAT16, axis, 1);
  }
  for (int i = 0; i < call->output_count; i++) call->outputs[i].type = PIPIT_FLOAT16;
}

gemm_norm norm_matmul_parts(const op_call *call) {
  const pipit_tensor *in = call->inputs, *second = &call->outputs[1];
  bool measures = norm_matmul_measures(call), normalised = !measures && call->output_count > 1;
  int width = (int)in[OP_PRODUCT_WEIGHTS].shape[0];
  unsigned affine = normalised ? 1u << NORM_MATMUL_SCALE | 1u << NORM_MATMUL_SHIFT : 0;
  const norm_matmul_params *params = call->params;
  return (gemm_norm){in[OP_PRODUCT_X].data,
                     in[NORM_MATMUL_MOMENTS].data,
                     in[NORM_MATMUL_SCALE].data,
                     in[NORM_MATMUL_SHIFT].data,
                     normalised ? second->data : NULL,
                     measures ? second->data : NULL,
                     width,
                     params->epsilon,
                     params->gain,
                     (float)NORM_RUN / (float)width,
                     (call->constant_inputs & affine) == affine};
}

// ---- The reference, on dense tensors

static void put(const pipit_tensor *tensor, int64_t index, double value) {
  op_store_float(tensor->data, tensor->type, index, (float)value);
}

// Returns the factor for the row's sums.
static double normalise_row(const op_call *call, int64_t row, int64_t width) {
  const pipit_tensor *in = call->inputs, *moments = &in[NORM_MATMUL_MOMENTS];
  if (!op_present(moments)) return 1;
  int64_t runs = width / NORM_RUN, first = 2 * runs * row;
  double mean = 0, variance = 0;
  for (int64_t i = 0; i < runs; i++) mean += op_get_double(moments, first + 2 * i);
  mean /= (double)runs;
  for (int64_t i = first; i < first + 2 * runs; i += 2) {
    variance += pow(op_get_double(moments, i) - mean, 2) + pow(op_get_double(moments, i + 1), 2);
  }
  double factor = norm_matmul_factor((float)(variance / (double)runs),
                                     ((const norm_matmul_params *)call->params)->epsilon);
  for (int64_t i = 0; call->output_count > 1 && i < width; i++) {
    double x = (op_get_double(&in[OP_PRODUCT_X], row * width + i) - mean) * factor;
    put(&call->outputs[1], row * width + i,
        x * op_get_double(&in[NORM_MATMUL_SCALE], i) + op_get_double(&in[NORM_MATMUL_SHIFT], i));
  }
  return factor * ((const norm_matmul_params *)call->params)->gain;
}

static void measure_run(const pipit_tensor *y, int64_t run, const pipit_tensor *moments) {
  double mean = 0, variance = 0;
  for (int i = 0; i < NORM_RUN; i++) mean += op_get_double(y, run * NORM_RUN + i) / NORM_RUN;
  for (int i = 0; i < NORM_RUN; i++)
    variance += pow(op_get_double(y, run * NORM_RUN + i) - mean, 2) / NORM_RUN;
  put(moments, 2 * run, mean);
  put(moments, 2 * run + 1, sqrt(variance));
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  gemm_problem p = matmul_problem(call);
  for (int64_t row = 0; row < p.m; row++) {
    double factor = normalise_row(call, row, p.k);
    for (int64_t column = 0, at = row * p.n; column < p.n; column++, at++) {
      product_sum sum = {0, 0};
      product_add_dot(&sum, &p.a, row * p.k, &p.b, column * p.b.row_stride, p.k);
      sum.real *= factor;
      product_epilogue(sum, &p.result, at, column, at);
    }
  }
  for (int64_t run = 0; norm_matmul_measures(call) && run < p.m * p.n / NORM_RUN; run++)
    measure_run(call->outputs, run, &call->outputs[1]);
  return PIPIT_OK;
}

static const op_kernel reference = {"norm_matmul_reference", OP_REFERENCE, .run = run_reference};

const op_kernel *const norm_matmul_kernels[] = {
    OP_IF_CUDA(&norm_matmul_hopper, &norm_matmul_mma) & reference, NULL};
