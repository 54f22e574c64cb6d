// cuBLASLt's product of int8 matrices, with int32 results. It takes row-major operands only if both
// have K innermost. Its matrices are column-major, so it computes the transposed product.
#include <stdlib.h>

#include "ops/cuda/cublas.h"
#include "ops/gemm/product.h"

enum { X, WEIGHTS, OUTPUT, OPERANDS };

typedef struct int8_plan {
  cublasLtMatmulDescOpaque_t product;
  cublasLtMatrixLayoutOpaque_t layouts[OPERANDS];
  cublasLtMatmulAlgo_t algorithm;
} int8_plan;

static bool supports(const op_call *call, const op_target *target) {
  const int64_t *weights = call->inputs[WEIGHTS].shape;
  return weights[0] % PRODUCT_CHUNK == 0 && weights[1] % 4 == 0;
}

static void arrange(op_call *call, const op_target *target) {
  product_repack(&call->inputs[WEIGHTS], PIPIT_INT8, 0, 1);
  call->workspace_size = OP_VENDOR_WORKSPACE;
}

static pipit_status prepare(const op_cublas *cublas, const op_call *call, int8_plan *plan) {
  int64_t m = call->outputs[0].shape[0], n = call->outputs[0].shape[1];
  int64_t k = call->inputs[X].shape[1];
  OP_CUBLAS_TRY(cublas, cublasLtMatmulDescInit_internal, &plan->product, sizeof plan->product,
                CUBLAS_COMPUTE_32I, CUDA_R_32I);
  cublasOperation_t transposed = CUBLAS_OP_T;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulDescSetAttribute, &plan->product, CUBLASLT_MATMUL_DESC_TRANSA,
                &transposed, sizeof transposed);
  cublasLtMatrixLayoutOpaque_t *layouts = plan->layouts;
  for (int i = 0; i < OPERANDS; i++) {
    int64_t length = i == OUTPUT ? n : k;
    OP_CUBLAS_TRY(cublas, cublasLtMatrixLayoutInit_internal, &layouts[i], sizeof *layouts,
                  i == OUTPUT ? CUDA_R_32I : CUDA_R_8I, length, i == WEIGHTS ? n : m, length);
  }
  cublasLtMatmulPreferenceOpaque_t preference;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
  uint64_t workspace = call->workspace_size;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulPreferenceSetAttribute, &preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
  cublasLtMatmulHeuristicResult_t suggested[OP_VENDOR_SUGGESTIONS];
  int wanted = OP_MAX(call->suggestion, 1), found = 0;
  OP_CUBLAS_TRY(cublas, cublasLtMatmulAlgoGetHeuristic, cublas->handle, &plan->product,
                &layouts[WEIGHTS], &layouts[X], &layouts[OUTPUT], &layouts[OUTPUT], &preference,
                wanted, suggested, &found);
  OP_SUPPORT(found == wanted, "cuBLAS has no int8 kernel for this product");
  plan->algorithm = suggested[wanted - 1].algo;
  return PIPIT_OK;
}

static pipit_status bind(op_call *call, const op_context *context) {
  const op_cublas *cublas;
  OP_TRY(op_cublas_get(context, &cublas));
  call->state = calloc(1, sizeof(int8_plan));
  return call->state ? prepare(cublas, call, call->state) : OP_NO_MEMORY();
}

static pipit_status run(const op_call *call, const op_context *context) {
  const op_cublas *cublas = context->vendor->cublas;
  int8_plan *plan = call->state;
  void *output = call->outputs[0].data;
  const int32_t one = 1, zero = 0;
  OP_CUBLAS_TRY(cublas, cublasLtMatmul, cublas->handle, &plan->product, &one,
                call->inputs[WEIGHTS].data, &plan->layouts[WEIGHTS], call->inputs[X].data,
                &plan->layouts[X], &zero, output, &plan->layouts[OUTPUT], output,
                &plan->layouts[OUTPUT], &plan->algorithm, call->workspace, call->workspace_size,
                context->stream);
  return PIPIT_OK;
}

const op_kernel matmul_cublas_int8 = {"matmul_cublas_int8", OP_VENDOR, supports, arrange, run,
                                      PRODUCT_FACTORS,      bind};
