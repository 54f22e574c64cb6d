// Attention in fp16 through cuDNN's graph API, which knows this spelling of it and compiles a fused
// kernel. No plan takes it: that needs a second for each layer, and may be refused.
#include "ops/attention/attention.h"

#if PIPIT_WITH_CUDNN
#include "ops/cuda/cudnn_plan.h"
#include "ops/gemm/product.h"

enum { RANK = 4, QUERY_AXIS = 2, KEY_AXIS = 3 };
// Tensors are numbered as the job's operands, then these. The virtual ones follow.
enum { SCALE = ATTENTION_OPERANDS, FILL, FIRST_VIRTUAL };

typedef struct graph {
  cudnn_plan *plan;
  pipit_tensor scores, rows;  // the shapes of virtual tensors
  descriptor operations[16];
  int count;
} graph;

static bool supports(const op_call *call, const op_target *target) {
  const attention_params *params = call->params;
  return product_math(call) == OP_MATH_FP16 && call->inputs[ATTENTION_Q].rank == RANK &&
         !params->zero_nan && !params->mask_fills;
}

static void arrange(op_call *call, const op_target *target) {
  attention_arrange_chunks(call, target);
  call->workspace_size = OP_VENDOR_WORKSPACE;
}

static descriptor describe(graph *g, const pipit_tensor *tensor, cudnnDataType_t type, int64_t id) {
  bool is_virtual = id >= FIRST_VIRTUAL, by_value = id == SCALE || id == FILL;
  const int64_t alignment = OP_ALIGNMENT;
  return MAKE(g->plan, TENSOR, ONE(TENSOR_DATA_TYPE, DATA_TYPE, type),
              MANY(TENSOR_DIMENSIONS, INT64, RANK, tensor->shape),
              MANY(TENSOR_STRIDES, INT64, RANK, tensor->strides), ONE(TENSOR_UNIQUE_ID, INT64, id),
              ONE(TENSOR_BYTE_ALIGNMENT, INT64, alignment),
              ONE(TENSOR_IS_VIRTUAL, BOOLEAN, is_virtual),
              ONE(TENSOR_IS_BY_VALUE, BOOLEAN, by_value));
}

static descriptor number(graph *g, int64_t id) {
  pipit_tensor one = op_tensor(PIPIT_FLOAT32, RANK, (const int64_t[]){1, 1, 1, 1});
  return describe(g, &one, CUDNN_DATA_FLOAT, id);
}

static descriptor next_result(graph *g, const pipit_tensor *shape, cudnnDataType_t type) {
  return describe(g, shape, type, FIRST_VIRTUAL + g->count);
}

static descriptor multiply(graph *g, descriptor a, descriptor b, descriptor c) {
  const cudnnDataType_t sums = CUDNN_DATA_FLOAT;
  descriptor product = MAKE(g->plan, MATMUL, ONE(MATMUL_COMP_TYPE, DATA_TYPE, sums));
  g->operations[g->count++] = MAKE(g->plan, OPERATION_MATMUL, PART(OPERATION_MATMUL_ADESC, a),
                                   PART(OPERATION_MATMUL_BDESC, b), PART(OPERATION_MATMUL_CDESC, c),
                                   PART(OPERATION_MATMUL_DESC, product));
  return c;
}

typedef struct pointwise_call {
  cudnnPointwiseMode_t mode;
  descriptor x, b, condition;
  cudnnDataType_t type;  // of the result; float32 by default
  int64_t axis;          // along which indices count
  bool by_row;
} pointwise_call;

static descriptor pointwise(graph *g, pointwise_call call) {
  descriptor y = next_result(g, call.by_row ? &g->rows : &g->scores, call.type);
  cudnnDataType_t math = call.type == CUDNN_DATA_HALF ? CUDNN_DATA_FLOAT : call.type;
  descriptor function = MAKE(g->plan, POINTWISE, ONE(POINTWISE_MODE, POINTWISE_MODE, call.mode),
                             ONE(POINTWISE_MATH_PREC, DATA_TYPE, math),
                             MANY(POINTWISE_AXIS, INT64, call.axis != 0, &call.axis));
  g->operations[g->count++] = MAKE(
      g->plan, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
      PART(OPERATION_POINTWISE_XDESC, call.x), PART(OPERATION_POINTWISE_YDESC, y),
      MANY(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, call.b != NULL, &call.b),
      MANY(OPERATION_POINTWISE_TDESC, BACKEND_DESCRIPTOR, call.condition != NULL, &call.condition));
  return y;
}
#define POINTWISE(g, mode, ...) pointwise(g, (pointwise_call){CUDNN_POINTWISE_##mode, __VA_ARGS__})

static descriptor reduce_rows(graph *g, cudnnReduceTensorOp_t kind, descriptor x) {
  const cudnnDataType_t type = CUDNN_DATA_FLOAT;
  descriptor y = next_result(g, &g->rows, type);
  descriptor reduction =
      MAKE(g->plan, REDUCTION, ONE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, kind),
           ONE(REDUCTION_COMP_TYPE, DATA_TYPE, type));
  g->operations[g->count++] =
      MAKE(g->plan, OPERATION_REDUCTION, PART(OPERATION_REDUCTION_XDESC, x),
           PART(OPERATION_REDUCTION_YDESC, y), PART(OPERATION_REDUCTION_DESC, reduction));
  return y;
}

static descriptor masked(graph *g, const op_call *call, descriptor x) {
  pipit_tensor mask = call->inputs[ATTENTION_MASK];
  if (op_present(&mask)) {
    for (int axis = KEY_AXIS - 1; axis >= 0; axis--) {
      if (mask.strides[axis] != 0) continue;
      mask.shape[axis] = 1;
      mask.strides[axis] = mask.strides[axis + 1] * mask.shape[axis + 1];
    }
    return POINTWISE(g, ADD, x, describe(g, &mask, CUDNN_DATA_FLOAT, ATTENTION_MASK));
  }
  if (!((const attention_params *)call->params)->causal) return x;
  descriptor query = POINTWISE(g, GEN_INDEX, x, .type = CUDNN_DATA_INT32, .axis = QUERY_AXIS);
  descriptor key = POINTWISE(g, GEN_INDEX, x, .type = CUDNN_DATA_INT32, .axis = KEY_AXIS);
  descriptor seen = POINTWISE(g, CMP_GE, query, key, .type = CUDNN_DATA_BOOLEAN);
  return POINTWISE(g, BINARY_SELECT, x, number(g, FILL), seen);
}

static descriptor make_graph(cudnn_plan *plan, const op_call *call) {
  const pipit_tensor *in = call->inputs, *k = &in[ATTENTION_K];
  graph whole = {plan, in[ATTENTION_Q], in[ATTENTION_Q]}, *g = &whole;
  pipit_tensor transposed = *k;
  for (int axis = QUERY_AXIS; axis <= KEY_AXIS; axis++) {
    transposed.shape[axis] = k->shape[QUERY_AXIS + KEY_AXIS - axis];
    transposed.strides[axis] = k->strides[QUERY_AXIS + KEY_AXIS - axis];
  }
  g->scores.shape[KEY_AXIS] = transposed.shape[KEY_AXIS];
  g->rows.shape[KEY_AXIS] = 1;
  op_layout_dense(&g->scores);
  op_layout_dense(&g->rows);
  descriptor x = multiply(g, describe(g, &in[ATTENTION_Q], CUDNN_DATA_HALF, ATTENTION_Q),
                          describe(g, &transposed, CUDNN_DATA_HALF, ATTENTION_K),
                          next_result(g, &g->scores, CUDNN_DATA_FLOAT));
  x = masked(g, call, POINTWISE(g, MUL, x, number(g, SCALE)));
  descriptor highest = reduce_rows(g, CUDNN_REDUCE_TENSOR_MAX, x);
  x = POINTWISE(g, EXP, POINTWISE(g, SUB, x, highest));
  descriptor total = reduce_rows(g, CUDNN_REDUCE_TENSOR_ADD, x);
  // Nothing reads these statistics, but they are a part of the spelling.
  POINTWISE(g, ADD, highest, POINTWISE(g, LOG, total, .by_row = true), .by_row = true);
  x = POINTWISE(g, DIV, x, total, .type = CUDNN_DATA_HALF);
  multiply(g, x, describe(g, &in[ATTENTION_V], CUDNN_DATA_HALF, ATTENTION_V),
           describe(g, call->outputs, CUDNN_DATA_HALF, ATTENTION_Y));
  return MAKE(plan, OPERATIONGRAPH, ONE(OPERATIONGRAPH_HANDLE, HANDLE, plan->cudnn->handle),
              MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, g->count, g->operations));
}

static pipit_status prepare(cudnn_plan *plan, const op_call *call) {
  plan->may_compile = true;
  cudnn_plan_choose(plan, call, make_graph(plan, call), OP_MATH_FP16, CUDNN_HEUR_MODE_A, 0);
  OP_SUPPORT(plan->chosen, "cuDNN has no kernel for this attention (%s)",
             plan->cudnn->cudnnGetErrorString(plan->status));
  return PIPIT_OK;
}

static pipit_status bind(op_call *call, const op_context *context) {
  return cudnn_plan_bind(call, context, prepare);
}

static pipit_status run(const op_call *call, const op_context *context) {
  attention_params *params = call->params;
  const pipit_tensor *in = call->inputs;
  int64_t ids[] = {ATTENTION_Q, ATTENTION_K, ATTENTION_V,
                   ATTENTION_Y, SCALE,       params->causal ? FILL : ATTENTION_MASK};
  void *addresses[] = {
      in[ATTENTION_Q].data, in[ATTENTION_K].data,
      in[ATTENTION_V].data, call->outputs[0].data,
      &params->scale,       params->causal ? &params->causal_fill : in[ATTENTION_MASK].data};
  bool is_masked = params->causal || op_present(&in[ATTENTION_MASK]);
  return cudnn_plan_run(call, context, OP_COUNT(ids) - !is_masked, ids, addresses);
}

const op_kernel attention_cudnn = {"attention_cudnn",
                                   OP_VENDOR,
                                   supports,
                                   arrange,
                                   run,
                                   ATTENTION_FACTORS | 1u << ATTENTION_MASK,
                                   bind,
                                   cudnn_plan_release};
#endif
