#include "ops/gemm/product.h"

pipit_status product_check(const op_call *call, int bias_axis) {
  const pipit_tensor *output = &call->outputs[0];
  const pipit_tensor *bias = &call->inputs[OP_PRODUCT_BIAS];
  const pipit_tensor *residual = &call->inputs[OP_PRODUCT_RESIDUAL];
  for (int i = OP_PRODUCT_WEIGHTS; i < OP_PRODUCT_INPUTS; i++) {
    pipit_type type = call->inputs[i].type;
    bool both_fast = OP_TYPE_IN(type, OP_FAST_FLOATS) && OP_TYPE_IN(output->type, OP_FAST_FLOATS);
    OP_REQUIRE(type == PIPIT_NO_TYPE || type == output->type || both_fast,
               "input %d is %s, but input 0 is %s", i, pipit_type_name(type),
               pipit_type_name(output->type));
  }
  OP_REQUIRE(!op_present(bias) ||
                 (bias->rank == 1 && bias_axis >= 0 && bias->shape[0] == output->shape[bias_axis]),
             "the bias %s does not have one value for each channel of the output %s",
             op_shape_text(bias).text, op_shape_text(output).text);
  OP_REQUIRE(!op_present(residual) || op_same_shape(residual, output),
             "the residual %s does not have the output's shape %s", op_shape_text(residual).text,
             op_shape_text(output).text);
  return PIPIT_OK;
}

bool product_is_fast(const op_call *call) {
  const pipit_tensor *tensors[] = {&call->inputs[0], &call->inputs[1], &call->outputs[0]};
  for (int i = 0; i < OP_COUNT(tensors); i++) {
    int64_t count = pipit_tensor_count(tensors[i]);
    if (count == 0 || count > PRODUCT_MAX_ELEMENTS) return false;
  }
  return OP_TYPE_IN(call->inputs[0].type, OP_FAST_FLOATS);
}

op_math product_math(const op_call *call) {
  bool halves = call->inputs[0].type == PIPIT_FLOAT16 && call->inputs[1].type == PIPIT_FLOAT16;
  return halves ? OP_MATH_FP16 : call->math;
}

pipit_type product_type(const op_call *call) {
  return product_math(call) == OP_MATH_FP16 ? PIPIT_FLOAT16 : PIPIT_FLOAT32;
}

bool product_has_chunks(const pipit_tensor *tensor, int axis) {
  int64_t size = (int64_t)pipit_type_size(tensor->type);
  for (int other = 0; other < tensor->rank; other++) {
    int64_t stride = tensor->strides[other];
    bool fits = other == axis ? stride == 1 : stride * size % PRODUCT_CHUNK == 0;
    if (tensor->shape[other] > 1 && !fits) return false;
  }
  return true;
}

void product_repack(pipit_tensor *tensor, pipit_type type, int axis, int64_t row_multiple) {
  int order[PIPIT_MAX_RANK] = {0};
  for (int place = 0; place < tensor->rank; place++) {
    order[place] = place == tensor->rank - 1 ? axis : place + (place >= axis);
  }
  tensor->type = type;
  op_layout_ordered(tensor, order, row_multiple);
}

void product_arrange_chunks(pipit_tensor *tensor, pipit_type type, int axis) {
  if (tensor->type == type && product_has_chunks(tensor, axis)) return;
  product_repack(tensor, type, axis, PRODUCT_CHUNK / (int64_t)pipit_type_size(type));
}

static bool is_vectors(const op_matrix *matrix, const int64_t *batch_strides, int batch_rank,
                       int width) {
  if (matrix->type == PIPIT_NO_TYPE) return true;
  for (int axis = 0; axis < batch_rank; axis++) {
    if (batch_strides[axis] % width != 0) return false;
  }
  size_t bytes = OP_MIN((size_t)width * pipit_type_size(matrix->type), PRODUCT_CHUNK);
  return matrix->column_stride == 1 && matrix->row_stride % width == 0 &&
         (uintptr_t)matrix->data % bytes == 0;
}

bool gemm_has_aligned_rows(const gemm_problem *problem, int width) {
  const op_result *result = &problem->result;
  const op_walk *batch = &problem->batch;
  int rank = batch->count > 1 ? batch->rank : 0;
  return is_vectors(&result->output, batch->strides[GEMM_OUTPUT], rank, width) &&
         is_vectors(&result->residual, batch->strides[GEMM_RESIDUAL], rank, width) &&
         is_vectors(&result->bias, &problem->bias_batch_stride, OP_MIN(rank, 1), width);
}

bool gemm_has_vectors(const gemm_problem *problem, int width) {
  return problem->n % width == 0 && gemm_has_aligned_rows(problem, width);
}
