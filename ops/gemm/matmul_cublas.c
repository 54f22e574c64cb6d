// MatMul through cuBLASLt. Its matrices are column-major, so it computes the transposed product.
#include <stdlib.h>

#include "ops/cuda/cublas.h"
#include "ops/gemm/matmul.h"

typedef struct cublas_plan {
  gemm_problem problem;  // its result keeps what cuBLAS does not fuse
  cublasLtMatmulDescOpaque_t product;
  cublasLtMatrixLayoutOpaque_t layouts[GEMM_RESIDUAL];
  cublasLtMatmulAlgo_t algorithm;
  const void *addend;  // the residual, where cuBLAS adds it
} cublas_plan;

// The problem without its residual, which lies as the output does.
static gemm_problem bare_problem(const op_call *call) {
  pipit_tensor inputs[OP_PRODUCT_INPUTS] = {call->inputs[0], call->inputs[1], call->inputs[2]};
  op_call bare = *call;
  bare.inputs = inputs;
  return matmul_problem(&bare);
}

// cuBLAS has one batch axis. Where the operands' own strides do not give that, dense ones may.
static void arrange(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  matmul_arrange_chunks(call, target);
  gemm_problem problem = bare_problem(call);
  bool plain = problem.batch.rank == 1 && problem.batch.strides[GEMM_A][0] >= 0 &&
               problem.batch.strides[GEMM_B][0] >= 0 &&
               (problem.m == 1 || problem.a.row_stride >= problem.k) &&
               (problem.n == 1 || problem.b.row_stride >= problem.k);
  for (int i = 0; i < 2 && !plain; i++) {
    product_repack(&call->inputs[i], type, matmul_k_axis(call, i),
                   PRODUCT_CHUNK / (int64_t)pipit_type_size(type));
  }
  pipit_tensor *bias = &call->inputs[OP_PRODUCT_BIAS];
  if (op_present(bias)) product_arrange_chunks(bias, type, 0);
  op_layout_dense(&call->inputs[OP_PRODUCT_RESIDUAL]);
  call->outputs[0].type = type;
  call->workspace_size = OP_VENDOR_WORKSPACE;
}

static bool supports(const op_call *call, const op_target *target) {
  if (!product_is_fast(call)) return false;
  pipit_tensor inputs[OP_PRODUCT_INPUTS] = {0};
  pipit_tensor output = op_tensor(PIPIT_FLOAT32, call->outputs[0].rank, call->outputs[0].shape);
  for (int i = 0; i < 2; i++) {
    inputs[i] = op_tensor(PIPIT_FLOAT32, call->inputs[i].rank, call->inputs[i].shape);
  }
  op_call dense = {.inputs = inputs, .outputs = &output, .params = call->params};
  return matmul_problem(&dense).batch.rank == 1;
}

#define SET(function, object, attribute, value) \
  OP_CUBLAS_TRY(cublas, function, object, attribute, &(value), sizeof(value))

// Describes one operand as `rows` runs of `length` elements, and promises its alignment.
static pipit_status describe(const op_cublas *cublas, cublas_plan *plan, int operand,
                             cublasLtMatmulPreference_t preference) {
  static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
      [GEMM_OUTPUT] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
      [GEMM_A] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
      [GEMM_B] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES};
  const gemm_problem *problem = &plan->problem;
  const op_matrix *matrix = operand == GEMM_A   ? &problem->a
                            : operand == GEMM_B ? &problem->b
                                                : &problem->result.output;
  int64_t rows = operand == GEMM_B ? problem->n : problem->m;
  int64_t length = operand == GEMM_OUTPUT ? problem->n : problem->k;
  int64_t row_stride = rows > 1 ? matrix->row_stride : OP_ROUND_UP(length, 8);
  int64_t batch_stride = problem->batch.strides[operand][0];
  int32_t batches = (int32_t)problem->batch.count;
  cublasLtMatrixLayout_t layout = &plan->layouts[operand];
  OP_CUBLAS_TRY(cublas, cublasLtMatrixLayoutInit_internal, layout, sizeof *layout,
                matrix->type == PIPIT_FLOAT16 ? CUDA_R_16F : CUDA_R_32F, length, rows, row_stride);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batches);
  SET(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      batch_stride);
  uintptr_t bits = 256 | (uintptr_t)matrix->data |
                   (uintptr_t)(row_stride | batch_stride) * pipit_type_size(matrix->type);
  uint32_t alignment = (uint32_t)(bits & -bits);
  SET(cublasLtMatmulPreferenceSetAttribute, preference, alignments[operand], alignment);
  if (operand == GEMM_OUTPUT) {
    SET(cublasLtMatmulPreferenceSetAttribute, preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment);
  }
  return PIPIT_OK;
}

// A layer's shortcut is computed, and is added to a product with constant weights.
static bool may_add_a_mask(const op_call *call) {
  return !(call->constant_inputs >> OP_PRODUCT_WEIGHTS & 1) ||
         call->constant_inputs >> OP_PRODUCT_RESIDUAL & 1;
}

// Moves all that cuBLAS can do out of the plan's result. Its GELU is too coarse for fp32, and its
// float16 overflows where a mask must saturate.
static pipit_status fuse(const op_cublas *cublas, const op_call *call, cublas_plan *plan) {
  op_result *result = &plan->problem.result;
  if (op_is_limited(&result->epilogue)) return PIPIT_OK;
  if (result->residual.type != PIPIT_NO_TYPE) {
    if (result->residual.type != result->output.type) return PIPIT_OK;
    if (result->output.type == PIPIT_FLOAT16 && may_add_a_mask(call)) return PIPIT_OK;
    if ((uintptr_t)result->residual.data % 256 != 0) return PIPIT_OK;
    plan->addend = result->residual.data;
    result->residual.type = PIPIT_NO_TYPE;
  }
  op_epilogue *own = &result->epilogue;
  bool relu = op_is_relu(own);
  bool gelu = own->activation == OP_ACTIVATION_GELU_TANH && result->output.type == PIPIT_FLOAT16;
  cublasLtEpilogue_t epilogue = relu   ? CUBLASLT_EPILOGUE_RELU
                                : gelu ? CUBLASLT_EPILOGUE_GELU
                                       : CUBLASLT_EPILOGUE_DEFAULT;
  if (result->bias.type != PIPIT_NO_TYPE) {
    epilogue = relu   ? CUBLASLT_EPILOGUE_RELU_BIAS
               : gelu ? CUBLASLT_EPILOGUE_GELU_BIAS
                      : CUBLASLT_EPILOGUE_BIAS;
    SET(cublasLtMatmulDescSetAttribute, &plan->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        result->bias.data);
  }
  SET(cublasLtMatmulDescSetAttribute, &plan->product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  result->bias.type = PIPIT_NO_TYPE;
  if (relu || gelu) own->activation = OP_ACTIVATION_NONE;
  return PIPIT_OK;
}

static pipit_status prepare(const op_cublas *cublas, const op_call *call, cublas_plan *plan) {
  plan->problem = bare_problem(call);
  plan->problem.result.residual = product_matrix(&call->inputs[OP_PRODUCT_RESIDUAL], 0, 0);
  bool tf32 = product_math(call) == OP_MATH_TF32;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulDescInit_internal, &plan->product, sizeof plan->product,
                tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasOperation_t transposed = CUBLAS_OP_T;
  SET(cublasLtMatmulDescSetAttribute, &plan->product, CUBLASLT_MATMUL_DESC_TRANSA, transposed);
  OP_TRY(fuse(cublas, call, plan));

  cublasLtMatmulPreferenceOpaque_t preference;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
  uint64_t workspace = call->workspace_size;
  SET(cublasLtMatmulPreferenceSetAttribute, &preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      workspace);
  // Partial results stay fp32, and are added up in a fixed order.
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  SET(cublasLtMatmulPreferenceSetAttribute, &preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      reductions);
  for (int i = 0; i < OP_COUNT(plan->layouts); i++) OP_TRY(describe(cublas, plan, i, &preference));
  cublasLtMatmulHeuristicResult_t suggested[OP_VENDOR_SUGGESTIONS];
  int wanted = OP_MAX(call->suggestion, 1), found = 0;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulAlgoGetHeuristic, cublas->handle, &plan->product,
                &plan->layouts[GEMM_B], &plan->layouts[GEMM_A], &plan->layouts[GEMM_OUTPUT],
                &plan->layouts[GEMM_OUTPUT], &preference, wanted, suggested, &found);
  OP_SUPPORT(found == wanted, "cuBLAS has no kernel for this product; use the custom kernels");
  plan->algorithm = suggested[wanted - 1].algo;
  return PIPIT_OK;
}

static pipit_status bind(op_call *call, const op_context *context) {
  const op_cublas *cublas;
  OP_TRY(op_cublas_get(context, &cublas));
  call->state = calloc(1, sizeof(cublas_plan));
  return call->state ? prepare(cublas, call, call->state) : OP_NO_MEMORY();
}

static pipit_status run(const op_call *call, const op_context *context) {
  const op_cublas *cublas = context->vendor->cublas;
  cublas_plan *plan = call->state;
  const gemm_problem *problem = &plan->problem;
  void *output = problem->result.output.data;
  const float one = 1, beta = plan->addend ? 1 : 0;
  OP_CUBLAS_TRY(cublas, cublasLtMatmul, cublas->handle, &plan->product, &one,
                call->inputs[call->inputs[1].rank > 1].data, &plan->layouts[GEMM_B],
                problem->a.data, &plan->layouts[GEMM_A], &beta,
                plan->addend ? plan->addend : output, &plan->layouts[GEMM_OUTPUT], output,
                &plan->layouts[GEMM_OUTPUT], &plan->algorithm, call->workspace,
                call->workspace_size, context->stream);
  return product_epilogue_in_place(context, &problem->result, problem->batch.count * problem->m,
                                   problem->n);
}

const op_kernel matmul_cublas = {"matmul_cublas",          OP_VENDOR, supports, arrange, run,
                                 PRODUCT_FACTORS_AND_BIAS, bind};
