#include "ops/linear/linear.h"

#include "ops/core/each.h"

static bool is_packed(const op_call *call) {
  return call->inputs[OP_PRODUCT_WEIGHTS].type == PIPIT_UINT8;
}

static int tile_outputs(const linear_params *params) { return LINEAR_TILE >> params->gated; }

static pipit_status check_weights(const op_call *call, int64_t k) {
  const linear_params *params = call->params;
  const pipit_tensor *in = call->inputs, *w = &in[OP_PRODUCT_WEIGHTS];
  const pipit_tensor *scales = &in[LINEAR_SCALES], *zeros = &in[LINEAR_ZEROS];
  if (!is_packed(call)) {
    OP_REQUIRE(OP_TYPE_IN(w->type, OP_FAST_FLOATS | OP_TYPE_BIT(PIPIT_BFLOAT16)) && w->rank == 2 &&
                   w->shape[0] == k && (!params->gated || op_same_shape(w, &in[LINEAR_UP])),
               "the weights %s do not fit x", op_shape_text(w).text);
    return PIPIT_OK;
  }
  int64_t blocks = scales->shape[2];
  const int64_t shape[] = {OP_CEIL_DIV(params->columns, tile_outputs(params)),
                           OP_CEIL_DIV(k, LINEAR_SLAB), blocks, LINEAR_TILE};
  pipit_tensor wanted = op_tensor(PIPIT_UINT8, 4, shape);
  OP_REQUIRE(w->rank == 3 && w->shape[0] == shape[0] && w->shape[1] == shape[1] &&
                 (w->shape[2] == 512 || w->shape[2] == 1024) &&
                 (blocks == 1 || blocks == 2 || blocks == 4) && op_same_shape(scales, &wanted) &&
                 OP_TYPE_IN(scales->type, OP_FAST_FLOATS) &&
                 (!op_present(zeros) ||
                  (op_same_shape(zeros, &wanted) &&
                   OP_TYPE_IN(zeros->type, OP_FAST_FLOATS | OP_TYPE_BIT(PIPIT_UINT8)))),
             "the packed weights %s, their scales or their zero points do not fit x",
             op_shape_text(w).text);
  return PIPIT_OK;
}

static bool is_absent_or_floats(const pipit_tensor *tensor, int rank, const int64_t *shape) {
  pipit_tensor wanted = op_tensor(tensor->type, rank, shape);
  return !op_present(tensor) ||
         (OP_TYPE_IN(tensor->type, OP_FAST_FLOATS) && op_same_shape(tensor, &wanted));
}

static pipit_status infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs, *x = &in[OP_PRODUCT_X];
  linear_params *params = call->params;
  int64_t k = x->rank ? x->shape[x->rank - 1] : 0;
  int64_t n = is_packed(call) ? op_attr_int(attrs, "columns", 0) : in[OP_PRODUCT_WEIGHTS].shape[1];
  OP_SUPPORT(
      OP_MIN(k, n) > 0 && OP_MAX(pipit_tensor_count(x), n) <= 1 << 29 && k % LINEAR_K_MULTIPLE == 0,
      "x is %s, and N is %lld", op_shape_text(x).text, (long long)n);
  *params = (linear_params){.norm = (linear_norm)op_attr_int(attrs, "norm", LINEAR_NO_NORM),
                            .epsilon = op_attr_float(attrs, "epsilon", 0),
                            .gated = op_attr_int(attrs, "gated", 0) != 0,
                            .columns = (int)n};
  OP_TRY(check_weights(call, k));
  pipit_tensor y = *x;
  y.shape[y.rank - 1] = n;
  call->outputs[0] = op_tensor(y.type, y.rank, y.shape);
  OP_REQUIRE(is_absent_or_floats(&in[OP_PRODUCT_BIAS], 1, &(int64_t){n << params->gated}) &&
                 is_absent_or_floats(&in[OP_PRODUCT_RESIDUAL], y.rank, y.shape) &&
                 !(params->gated && op_present(&in[OP_PRODUCT_RESIDUAL])) &&
                 is_absent_or_floats(&in[LINEAR_NORM_SCALE], 1, &k) &&
                 is_absent_or_floats(&in[LINEAR_NORM_BIAS], 1, &k),
             "the bias, the residual or the norm does not fit");
  return PIPIT_OK;
}

// False if the tensor's rows are not evenly spaced.
static bool view_rows(const pipit_tensor *tensor, op_matrix *matrix) {
  *matrix = product_matrix(tensor, 0, 0);
  if (!op_present(tensor)) return true;
  int last = tensor->rank - 1;
  pipit_tensor rows = op_tensor(
      tensor->type, 2, (int64_t[]){op_tensor_extent(tensor, 0, last), tensor->shape[last]});
  if (!op_reshape_view(tensor, &rows)) return false;
  *matrix = product_matrix(tensor, rows.strides[0], rows.strides[1]);
  return true;
}

// Float weights lie as matmul_hopper's do, so a model's plans for few and many rows share them.
static void arrange_floats(op_call *call) {
  pipit_tensor *w = &call->inputs[OP_PRODUCT_WEIGHTS], *up = &call->inputs[LINEAR_UP];
  pipit_type type = op_present(up) && up->type != w->type ? PIPIT_FLOAT32 : w->type;
  if (type == PIPIT_FLOAT32 && call->math == OP_MATH_FP16) type = PIPIT_FLOAT16;
  product_arrange_chunks(w, type, 0);
  if (!op_present(up)) return;
  product_arrange_chunks(up, type, 0);
  if (op_same_strides(w, up)) return;
  product_repack(w, type, 0, 1);
  product_repack(up, type, 0, 1);
}

static linear_format format_of(const pipit_tensor *w) {
  switch (w->type) {
    case PIPIT_UINT8: return w->shape[2] == 512 ? LINEAR_4_BITS : LINEAR_8_BITS;
    case PIPIT_FLOAT16: return LINEAR_FLOAT16;
    case PIPIT_BFLOAT16: return LINEAR_BFLOAT16;
    default: return LINEAR_FLOAT32;
  }
}

void linear_arrange(op_call *call, const op_target *target) {
  pipit_tensor *in = call->inputs, *x = &in[OP_PRODUCT_X];
  op_matrix rows;
  if (!view_rows(&in[OP_PRODUCT_RESIDUAL], &rows)) op_layout_dense(&in[OP_PRODUCT_RESIDUAL]);
  if (is_packed(call)) {
    op_layout_dense(&in[OP_PRODUCT_WEIGHTS]);
  } else {
    arrange_floats(call);
  }
  // At 8 bits, float16 scales save too little to be worth a kernel of their own.
  bool narrow = format_of(&in[OP_PRODUCT_WEIGHTS]) == LINEAR_4_BITS &&
                in[LINEAR_ZEROS].type != PIPIT_FLOAT32 && in[LINEAR_SCALES].type == PIPIT_FLOAT16;
  for (int i = is_packed(call) ? LINEAR_SCALES : LINEAR_ZEROS; i < LINEAR_INPUTS; i++) {
    if (in[i].type == PIPIT_FLOAT16 && !(narrow && i <= LINEAR_ZEROS)) in[i].type = PIPIT_FLOAT32;
    op_layout_dense(&in[i]);
  }
  linear_job job = linear_job_make(call);
  pipit_type multiplied = job.halves ? PIPIT_FLOAT16 : PIPIT_FLOAT32;
  product_arrange_chunks(x, job.params.norm ? x->type : multiplied, x->rank - 1);
  if (!view_rows(x, &rows)) op_layout_dense(x);
}

linear_job linear_job_make(const op_call *call) {
  const pipit_tensor *in = call->inputs, *x = &in[OP_PRODUCT_X], *w = &in[OP_PRODUCT_WEIGHTS];
  const linear_params *params = call->params;
  int k = (int)x->shape[x->rank - 1];
  linear_job job = {
      .params = *params,
      .format = format_of(w),
      .rows = (int)op_tensor_extent(x, 0, x->rank - 1),
      .k = k,
      .tiles = OP_CEIL_DIV(params->columns, tile_outputs(params)),
      .slabs = OP_CEIL_DIV(k, LINEAR_SLAB),
      .slab_blocks = is_packed(call) ? (int)in[LINEAR_SCALES].shape[2] : 0,
      .constant = true,
      .weights = w->data,
      .column_bytes = w->strides[1] * (int64_t)pipit_type_size(w->type),
      .scales = in[LINEAR_SCALES].data,
      .zeros = in[LINEAR_ZEROS].data,
      .scale_size = (int)pipit_type_size(in[LINEAR_SCALES].type),
      .zero_size = (int)pipit_type_size(in[LINEAR_ZEROS].type),
      .norm_scale = in[LINEAR_NORM_SCALE].data,
      .norm_bias = in[LINEAR_NORM_BIAS].data,
      .result = {params->epilogue,
                 .bias = product_matrix(&in[OP_PRODUCT_BIAS], 0, in[OP_PRODUCT_BIAS].strides[0])}};
  job.half_tile_bytes = params->gated ? (intptr_t)in[LINEAR_UP].data - (intptr_t)w->data
                                      : LINEAR_TILE / 2 * job.column_bytes;
  // In fp16 a scale serves two steps, which blocks of 16 do not allow. And a level less a float
  // zero point is not exact there.
  job.halves = call->math == OP_MATH_FP16 && job.format <= LINEAR_FLOAT16 && job.slab_blocks < 4 &&
               job.zero_size <= 1;
  for (int i = OP_PRODUCT_WEIGHTS; i < LINEAR_INPUTS; i++) {
    job.constant &=
        i == OP_PRODUCT_RESIDUAL || !op_present(&in[i]) || OP_HAS_BIT(call->constant_inputs, i);
  }
  (void)view_rows(x, &job.x);
  (void)view_rows(call->outputs, &job.result.output);
  (void)view_rows(&in[OP_PRODUCT_RESIDUAL], &job.result.residual);
  return job;
}

// A block's shared memory holds x, partial sums, and 4 KB of weights for each warp. It needs at
// least four warps, and with a norm one for each 256 elements.
bool linear_rows_are_few(int64_t rows, int64_t k, bool normalises, const op_target *target) {
  int64_t x_bytes = rows * (k + 2 * LINEAR_SLAB) * (int64_t)sizeof(float), sums_bytes = 11 << 10;
  int64_t warps = OP_MAX(normalises ? OP_CEIL_DIV(k, 256) : 0, 4);
  return (normalises ? rows <= LINEAR_NORM_ROWS && k <= LINEAR_LONGEST_NORM
                     : rows <= LINEAR_FEW_ROWS) &&
         x_bytes + sums_bytes + warps * (4 << 10) <= (int64_t)target->shared_memory;
}

// A slab is in the order in which a warp's lanes hand it to the tensor cores, each taking 16 bytes
// at a time: see slabs.cuh.
linear_place linear_packed_place(const linear_job *job, int row, int column, bool up) {
  int bits = job->format == LINEAR_4_BITS ? 4 : 8, outputs = tile_outputs(&job->params);
  int64_t slab = (int64_t)(column / outputs) * job->slabs + row / LINEAR_SLAB;
  row %= LINEAR_SLAB;
  column = column % outputs + (up ? outputs : 0);
  int steps = 16 / bits, step = row / LINEAR_STEP, lane = column % 8 * 4 + row / 2 % 4;
  int fragment = (step / steps * 32 + lane) * steps + step % steps;
  int byte = row % 2 * 2 + row / 8 % 2, half = column / 8;
  int level = fragment * 8 + (bits == 4 ? byte * 2 + half : half * 4 + byte);
  int64_t bit = (slab * LINEAR_TILE * LINEAR_SLAB + level) * bits;
  int64_t block = slab * job->slab_blocks + row * job->slab_blocks / LINEAR_SLAB;
  return (linear_place){bit / 8, block * LINEAR_TILE + column % 8 * 2 + half, (int)(bit % 8),
                        (1 << bits) - 1, 1 << (bits - 1)};
}

// ---- The reference

static double weight_at(const linear_job *job, int row, int column, bool up) {
  static const pipit_type types[] = {[LINEAR_FLOAT16] = PIPIT_FLOAT16,
                                     [LINEAR_BFLOAT16] = PIPIT_BFLOAT16,
                                     [LINEAR_FLOAT32] = PIPIT_FLOAT32};
  if (types[job->format]) {
    const char *first = (const char *)((intptr_t)job->weights + up * job->half_tile_bytes);
    return op_load_double(first + column * job->column_bytes, types[job->format], row);
  }
  linear_place at = linear_packed_place(job, row, column, up);
  int level = (uint8_t)job->weights[at.byte] >> at.shift & at.mask;
  static const pipit_type by_size[] = {[1] = PIPIT_UINT8, [2] = PIPIT_FLOAT16, [4] = PIPIT_FLOAT32};
  double zero =
      job->zero_size ? op_load_double(job->zeros, by_size[job->zero_size], at.scale) : at.middle;
  return (level - zero) * op_load_double(job->scales, by_size[job->scale_size], at.scale);
}

static double element_at(const op_matrix *matrix, int64_t row, int64_t column) {
  if (!matrix->type) return 0;
  return op_load_float(matrix->data, matrix->type,
                       row * matrix->row_stride + column * matrix->column_stride);
}

static void multiply_row(const linear_job *job, int64_t row) {
  const linear_params *params = &job->params;
  const op_result *result = &job->result;
  double mean = 0, squares = 0;
  for (int i = 0; i < job->k && params->norm == LINEAR_LAYER_NORM; i++)
    mean += element_at(&job->x, row, i) / job->k;
  for (int i = 0; i < job->k; i++) squares += pow(element_at(&job->x, row, i) - mean, 2);
  double deviation = params->norm ? sqrt(squares / job->k + params->epsilon) : 1;
  for (int column = 0; column < params->columns; column++) {
    double sums[] = {0, 1};
    for (int up = 0; up <= params->gated; up++) {
      sums[up] = element_at(&result->bias, 0, up * params->columns + column);
      for (int i = 0; i < job->k; i++) {
        double h = (element_at(&job->x, row, i) - mean) / deviation;
        if (job->norm_scale) h *= job->norm_scale[i];
        if (job->norm_bias) h += job->norm_bias[i];
        sums[up] += h * weight_at(job, i, column, up);
      }
    }
    if (op_is_limited(&params->epilogue))
      sums[0] = op_clip((float)sums[0], params->epilogue.low, params->epilogue.high);
    float y = (float)(sums[0] + element_at(&result->residual, row, column));
    op_store_float(result->output.data, result->output.type,
                   row * result->output.row_stride + column * result->output.column_stride,
                   op_activate(&params->epilogue, y) * (float)sums[1]);
  }
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  linear_job job = linear_job_make(call);
  OP_HOST_EACH(multiply_row, job, job.rows);
  return PIPIT_OK;
}

static const op_kernel reference = {"linear_reference", OP_REFERENCE, NULL, linear_arrange,
                                    run_reference};

static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&linear_few_rows, &linear_expanded, &linear_many_rows) & reference, NULL};

static const op_def ops[] = {
    {{"pipit.Linear", 2, LINEAR_INPUTS, 1, OP_FAST_FLOATS},
     .flags = OP_PRODUCT,
     .params_size = sizeof(linear_params),
     .infer = infer,
     .kernels = kernels},
};

const op_family op_linear_family = {"linear", ops, OP_COUNT(ops)};
