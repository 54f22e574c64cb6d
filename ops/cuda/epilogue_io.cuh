// The epilogue's loads and stores, for kernels whose bias, residual and output may each have any
// stored type. A thread takes N columns of several rows, and tests each type once for all of them.
// If N is above 1, the columns must be gapless and aligned: see gemm_has_vectors().
#ifndef OPS_CUDA_EPILOGUE_IO_CUH
#define OPS_CUDA_EPILOGUE_IO_CUH

#include "ops/cuda/epilogue.cuh"

template <int N>
__device__ __forceinline__ int64_t op_matrix_offset(const op_matrix &matrix, int row, int column) {
  return row * matrix.row_stride + (N > 1 ? column : column * matrix.column_stride);
}

__device__ __forceinline__ op_matrix op_matrix_from(op_matrix matrix, int64_t offset) {
  int size = 0;
  op_with_type<true>(matrix.type, [&](auto element) { size = sizeof element; });
  matrix.data = static_cast<char *>(matrix.data) + offset * size;
  return matrix;
}

// A thread's place in the result. Its row i is row + i * row_step, unless that is not below
// end_row.
struct op_rows {
  int row, column;
  int row_step = 0, end_row = INT32_MAX;

  __device__ bool has(int i) const { return row + i * row_step < end_row; }

  // Calls use(i, address) for each row that exists.
  template <typename T, int N, int Rows, typename Use>
  __device__ void each(const op_matrix &matrix, Use use) const {
    int64_t offset = op_matrix_offset<N>(matrix, row, column), step = row_step * matrix.row_stride;
#pragma unroll
    for (int i = 0; i < Rows; i++, offset += step) {
      // Or nvcc finds each address anew, behind a branch of its own.
      if (Rows > 1) asm volatile("" : "+l"(offset));
      if (has(i)) use(i, static_cast<T *>(matrix.data) + offset);
    }
  }
};

// A bias or a residual, as it is stored: nothing waits for load() until add_to().
template <int N, int Rows = 1>
struct op_addend {
  uint32_t words[Rows][N];

  __device__ void load(const op_matrix &matrix, const op_rows &rows) {
    op_with_type(matrix.type, [&](auto element) {
      rows.each<decltype(element), N, Rows>(matrix,
                                            [&](int i, auto *from) { op_load<N>(words[i], from); });
    });
  }

  // A single row is added to every fragment.
  template <int Count>
  __device__ void add_to(op_fragment<N> (&fragments)[Count], pipit_type type) const {
    op_with_type(type, [&](auto element) {
#pragma unroll
      for (int i = 0; i < Count; i++) fragments[i].template add<decltype(element)>(words[i % Rows]);
    });
  }
};

template <int N, int Rows>
__device__ __forceinline__ void op_limit(const op_epilogue &epilogue,
                                         op_fragment<N> (&fragments)[Rows]) {
  if (!op_is_limited(&epilogue)) return;
#pragma unroll
  for (op_fragment<N> &fragment : fragments) fragment.limit(epilogue);
}

// For a kernel that has added the bias and the residual.
template <int N, int Rows>
__device__ __forceinline__ void op_activate_and_store(op_epilogue epilogue, const op_matrix &output,
                                                      const op_rows &rows,
                                                      op_fragment<N> (&fragments)[Rows]) {
  if (epilogue.activation > OP_ACTIVATION_CLIP) {
#pragma unroll
    for (int i = 0; i < Rows; i++) {
      if (rows.has(i))
        fragments[i] = op_activated(epilogue.activation, epilogue.alpha, fragments[i]);
    }
    epilogue.activation = OP_ACTIVATION_NONE;
  }
  op_with_type<true>(output.type, [&](auto element) {
    using T = decltype(element);
    op_fragment<N * Rows> all;  // so that one test for saturation serves all the rows
    memcpy(all.at, fragments, sizeof all);
    auto stored = all.template complete<T, OP_ACTIVATION_CLIP>(epilogue, op_bounds<T>(epilogue));
    rows.each<T, N, Rows>(output, [&](int i, T *to) { op_store<N>(to, stored.words, i * N); });
  });
}

template <int N, int Rows>
__device__ __forceinline__ void op_apply_epilogue(const op_result &result, const op_rows &rows,
                                                  op_fragment<N> (&fragments)[Rows]) {
  op_addend<N> bias = {};
  op_addend<N, Rows> residual = {};
  bias.load(result.bias, {0, rows.column});
  residual.load(result.residual, rows);
  bias.add_to(fragments, result.bias.type);
  op_limit(result.epilogue, fragments);
  residual.add_to(fragments, result.residual.type);
  op_activate_and_store(result.epilogue, result.output, rows, fragments);
}

#endif  // OPS_CUDA_EPILOGUE_IO_CUH
