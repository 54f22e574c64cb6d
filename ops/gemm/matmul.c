#include "ops/gemm/matmul.h"

#include "ops/core/each.h"
#include "ops/gemm/norm_matmul.h"

int matmul_k_axis(const op_call *call, int input) {
  return OP_MAX(call->inputs[input].rank - 1 - input, 0);
}

// The axes in front of a matrix.
static pipit_tensor batch_of(const pipit_tensor *tensor) {
  pipit_tensor batch = *tensor;
  batch.rank = OP_MAX(tensor->rank - 2, 0);
  return batch;
}

pipit_status matmul_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *a = &call->inputs[0], *b = &call->inputs[1];
  OP_REQUIRE(a->rank > 0 && b->rank > 0 &&
                 a->shape[matmul_k_axis(call, 0)] == b->shape[matmul_k_axis(call, 1)],
             "cannot multiply the shapes %s and %s", op_shape_text(a).text, op_shape_text(b).text);
  pipit_tensor shape = batch_of(a), b_batch = batch_of(b);
  OP_TRY_IN(op_broadcast_shape(&shape, &b_batch), "the batches of %s and %s", op_shape_text(a).text,
            op_shape_text(b).text);
  if (a->rank > 1) shape.shape[shape.rank++] = a->shape[a->rank - 2];
  if (b->rank > 1) shape.shape[shape.rank++] = b->shape[b->rank - 1];
  call->outputs[0] = op_tensor(a->type, shape.rank, shape.shape);
  return product_check(call, shape.rank - 1);
}

static int64_t stride_of(const pipit_tensor *tensor, int axis) {
  return axis >= 0 && axis < tensor->rank && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
}

gemm_problem matmul_problem(const op_call *call) {
  // A matrix times a vector is taken as the vector times the transpose, so that the output's last
  // axis is always the columns.
  int right = call->inputs[1].rank == 1 ? 0 : 1, left = 1 - right;
  const pipit_tensor *a = &call->inputs[left], *b = &call->inputs[right], *y = &call->outputs[0];
  const pipit_tensor *bias = &call->inputs[OP_PRODUCT_BIAS];
  const pipit_tensor *residual = &call->inputs[OP_PRODUCT_RESIDUAL];
  int last = y->rank - 1, b_k_axis = matmul_k_axis(call, right);

  // Each operand over the output's axes but the last: the batch, and the rows if `a` has any.
  pipit_tensor outer[OP_WALK_OPERANDS] = {*y, *a, batch_of(b), *residual};
  outer[GEMM_OUTPUT].rank = OP_MAX(last, 0);
  outer[GEMM_A].rank--;
  if (a->rank > 1) outer[GEMM_B].shape[outer[GEMM_B].rank++] = 1;
  outer[GEMM_RESIDUAL].rank = op_present(residual) ? outer[GEMM_OUTPUT].rank : 0;
  for (int i = GEMM_A; i < OP_WALK_OPERANDS; i++) outer[i] = op_broadcast_view(&outer[i], outer);
  op_walk batch = op_walk_make(outer, OP_WALK_OPERANDS, OP_ALL_AXES);

  int64_t m = 1, rows[OP_WALK_OPERANDS] = {0};
  int inner = batch.rank - 1;
  if (batch.strides[GEMM_B][inner] == 0 && batch.count > 0) {
    m = batch.shape[inner];
    batch.count /= m;
    batch.shape[inner] = 1;
    batch.rank = OP_MAX(inner, 1);
    for (int i = 0; i < OP_WALK_OPERANDS; i++) {
      rows[i] = batch.strides[i][inner];
      batch.strides[i][inner] = 0;
    }
  }
  return (gemm_problem){
      .m = m,
      .n = last >= 0 ? y->shape[last] : 1,
      .k = b->shape[b_k_axis],
      .a = product_matrix(a, rows[GEMM_A], stride_of(a, a->rank - 1)),
      .b = product_matrix(b, stride_of(b, b->rank - 2 + right), stride_of(b, b_k_axis)),
      .result = {((const matmul_params *)call->params)->epilogue,
                 product_matrix(y, rows[GEMM_OUTPUT], stride_of(y, last)),
                 product_matrix(bias, 0, stride_of(bias, 0)),
                 product_matrix(residual, rows[GEMM_RESIDUAL], stride_of(residual, last))},
      .constant_b = call->constant_inputs >> right & 1,
      .batch = batch,
  };
}

void matmul_arrange_chunks(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  for (int i = 0; i < 2; i++) {
    product_arrange_chunks(&call->inputs[i], type, matmul_k_axis(call, i));
  }
}

// Sums run along memory, or the cache makes them many times slower.
static void arrange_reference(op_call *call, const op_target *target) {
  pipit_type type = call->inputs[1].type;
  product_repack(&call->inputs[1], type == PIPIT_BFLOAT16 ? PIPIT_FLOAT32 : type,
                 matmul_k_axis(call, 1), 1);
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  gemm_problem problem = matmul_problem(call);
  OP_HOST_EACH(matmul_element, problem, pipit_tensor_count(&call->outputs[0]));
  return PIPIT_OK;
}

static const op_kernel reference = {"matmul_reference", OP_REFERENCE, NULL, arrange_reference,
                                    run_reference};

OP_DECLARE_CPU_KERNELS(matmul_narrow);
OP_DECLARE_CPU_KERNELS(matmul);
static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&matmul_hopper, &matmul_mma, &matmul_wmma, &matmul_direct, &matmul_cublas)
            OP_CPU_KERNELS(matmul_narrow) OP_CPU_KERNELS(matmul) &
        reference,
    NULL};

const op_kernel *matmul_gpu_kernel(const op_call *call, const op_target *target) {
  const op_kernel *const *kernel = kernels;
  while ((*kernel)->supports && !(*kernel)->supports(call, target)) kernel++;
  return *kernel;
}

static const op_def ops[] = {
    {{"MatMul", 2, OP_PRODUCT_INPUTS, 1, OP_NUMBERS},
     .flags = OP_PRODUCT,
     .params_size = sizeof(matmul_params),
     .infer = matmul_infer,
     .kernels = kernels},
    {{"pipit.NormMatMul", 2, NORM_MATMUL_INPUTS, 2, OP_FAST_FLOATS},
     .params_size = sizeof(norm_matmul_params),
     .infer = norm_matmul_infer,
     .kernels = norm_matmul_kernels},
};

const op_family op_gemm_family = {"gemm", ops, OP_COUNT(ops)};
