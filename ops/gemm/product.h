// What MatMul and Conv share: the matrix problem that both come down to, the operands' types and
// layouts, and the plain arithmetic of their reference and direct kernels.
#ifndef OPS_GEMM_PRODUCT_H
#define OPS_GEMM_PRODUCT_H

#include "ops/core/epilogue.h"
#include "ops/core/op.h"
#include "ops/core/walk.h"

OP_BEGIN_C

// The operands of gemm_problem.batch.
enum { GEMM_OUTPUT, GEMM_A, GEMM_B, GEMM_RESIDUAL };

// For each step of `batch`, the m x n result of `a` (m x k) times the transpose of `b` (n x k).
typedef struct gemm_problem {
  int64_t m, n, k;
  op_matrix a, b;
  op_result result;
  bool constant_b;
  int64_t bias_batch_stride;
  op_walk batch;
} gemm_problem;

// Fast kernels move operands in aligned pieces of this many bytes.
#define PRODUCT_CHUNK OP_ALIGNMENT
// For op_kernel.aligned_inputs.
#define PRODUCT_FACTORS (1u << OP_PRODUCT_X | 1u << OP_PRODUCT_WEIGHTS)
#define PRODUCT_FACTORS_AND_BIAS (PRODUCT_FACTORS | 1u << OP_PRODUCT_BIAS)
#define PRODUCT_OPERANDS (PRODUCT_FACTORS_AND_BIAS | 1u << OP_PRODUCT_RESIDUAL)
// Their largest tensor. It leaves room in an int for tiles that hang over an edge.
#define PRODUCT_MAX_ELEMENTS ((int64_t)15 << 27)

// The direct kernels' multiplications in a µs, as measured for a ConvTranspose on an H100.
#define PRODUCT_DIRECT_RATE 5e5

// Checks the operands' types, and the bias and residual against the output that has been set.
PIPIT_MUST_USE pipit_status product_check(const op_call *call, int bias_axis);

// Whether the operands are float16 or float32, not empty, and within reach of 32-bit offsets.
bool product_is_fast(const op_call *call);
// The arithmetic that a fast kernel uses, and the type that it needs x and the weights in.
op_math product_math(const op_call *call);
pipit_type product_type(const op_call *call);

// Whether the runs along `axis` are gapless, and whole chunks apart.
bool product_has_chunks(const pipit_tensor *tensor, int axis);
// Asks for the tensor in `type`, with `axis` innermost and its runs padded to `row_multiple`.
void product_repack(pipit_tensor *tensor, pipit_type type, int axis, int64_t row_multiple);
// Asks for `type` and product_has_chunks(), leaving alone a tensor that has both.
void product_arrange_chunks(pipit_tensor *tensor, pipit_type type, int axis);

// Whether every row of every batch can be stored `width` columns at a time: see epilogue_io.cuh.
bool gemm_has_vectors(const gemm_problem *problem, int width);
// The same, but a row may end in a part of a vector.
bool gemm_has_aligned_rows(const gemm_problem *problem, int width);

// After a vendor's kernel: runs the epilogue, unless it is empty, on the accumulators in the
// output. The output and the residual are dense.
PIPIT_MUST_USE pipit_status product_epilogue_in_place(const op_context *context,
                                                      const op_result *result, int64_t rows,
                                                      int64_t columns);

OP_END_C

OP_INLINE op_matrix product_matrix(const pipit_tensor *tensor, int64_t row_stride,
                                   int64_t column_stride) {
  op_matrix matrix = {tensor->data, tensor->type, row_stride, column_stride};
  return matrix;
}

// Integers wrap around in `whole`; floats add up in `real`.
typedef struct product_sum {
  double real;
  uint64_t whole;
} product_sum;

// Most GPUs are slow at float64, while the reference wants its accuracy.
#ifdef __CUDA_ARCH__
typedef float product_partial;
#else
typedef double product_partial;
#endif

// Adds the products of `count` columns of `a` and `b`, from the offsets `i` and `j`.
OP_INLINE void product_add_dot(product_sum *sum, const op_matrix *a, int64_t i, const op_matrix *b,
                               int64_t j, int64_t count) {
  int64_t a_step = a->column_stride, b_step = b->column_stride;
  if (OP_TYPE_IN(a->type, OP_FAST_FLOATS)) {
    product_partial partial = 0;
    if (a->type == PIPIT_FLOAT32 && b->type == PIPIT_FLOAT32) {
      const float *x = (const float *)a->data, *y = (const float *)b->data;
      for (; count >= 2; count -= 2, i += 2 * a_step, j += 2 * b_step) {
        partial += (product_partial)x[i] * y[j] + (product_partial)x[i + a_step] * y[j + b_step];
      }
    }
    for (; count > 0; count--, i += a_step, j += b_step) {
      partial +=
          (product_partial)op_load_float(a->data, a->type, i) * op_load_float(b->data, b->type, j);
    }
    sum->real += partial;
    return;
  }
  for (; count > 0; count--, i += a_step, j += b_step) {
    if (a->type == PIPIT_FLOAT64) {
      sum->real += ((const double *)a->data)[i] * ((const double *)b->data)[j];
    } else {
      sum->whole +=
          (uint64_t)op_load_int(a->data, a->type, i) * (uint64_t)op_load_int(b->data, b->type, j);
    }
  }
}

OP_INLINE void product_add_element(product_sum *sum, const op_matrix *matrix, int64_t offset) {
  if (OP_TYPE_IN(matrix->type, OP_FLOATS)) {
    sum->real += op_load_double(matrix->data, matrix->type, offset);
  } else if (matrix->type != PIPIT_NO_TYPE) {
    sum->whole += (uint64_t)op_load_int(matrix->data, matrix->type, offset);
  }
}

// The epilogue for one element of any type, given its offset in each of the three tensors. Only
// float16 and float32 have limits and activations.
OP_INLINE void product_epilogue(product_sum sum, const op_result *result, int64_t output,
                                int64_t bias, int64_t residual) {
  product_add_element(&sum, &result->bias, bias);
  const op_epilogue *epilogue = &result->epilogue;
  if (op_is_limited(epilogue)) sum.real = op_clip((float)sum.real, epilogue->low, epilogue->high);
  product_add_element(&sum, &result->residual, residual);
  void *data = result->output.data;
  pipit_type type = result->output.type;
  if (OP_TYPE_IN(type, OP_FAST_FLOATS)) {
    op_store_float(data, type, output, op_activate(epilogue, (float)sum.real));
  } else if (type == PIPIT_FLOAT64) {
    ((double *)data)[output] = sum.real;
  } else {
    op_store_int(data, type, output, (int64_t)sum.whole);
  }
}

#endif  // OPS_GEMM_PRODUCT_H
