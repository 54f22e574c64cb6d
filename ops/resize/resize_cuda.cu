#include "ops/cuda/any_vector.cuh"
#include "ops/resize/resize.h"
#include "ops/resize/roi_align.h"

namespace {

__device__ float weight_at(const resize_table &table, int64_t entry) {
  return table.indices ? op_load_float(table.weights.data, table.weights.type, entry) : 1;
}

// resize_element() in float32, for WIDTH neighbours along an axis that is not resized.
template <int WIDTH>
__global__ void resize_kernel(const __grid_constant__ resize_job job,
                              const __grid_constant__ op_short_walk<OP_WALK_OPERANDS> walk) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  int at[OP_WALK_OPERANDS][1];
  walk.offsets(index, 0, at);
  const resize_table &a = job.tables[0], &b = job.tables[1];
  int64_t rows[] = {at[RESIZE_AT_TABLE][0], at[RESIZE_AT_TABLE + 1][0]};
  op_await_inputs();
  if (index >= walk.count) return;
  bool outside = resize_is_outside(&job, rows);
  float totals[WIDTH], values[WIDTH];
  for (float &total : totals) total = outside ? job.outside : 0;
#pragma unroll 1
  for (int i = 0; i < a.taps && !outside; i++) {
    int64_t from = at[RESIZE_AT_X][0] + resize_offset(&a, rows[0] + i);
    float row_weight = weight_at(a, rows[0] + i);
#pragma unroll 2
    for (int j = 0; j < b.taps; j++) {
      op_any_vector<WIDTH> vector = {};
      vector.load(job.x, from + resize_offset(&b, rows[1] + j));
      float weight = row_weight * weight_at(b, rows[1] + j);
      vector.widen_to(job.x, values);
      for (int k = 0; k < WIDTH && weight != 0; k++) totals[k] += weight * values[k];
    }
  }
  op_any_store<WIDTH>(job.y, at[RESIZE_AT_Y][0], totals);
}

pipit_status run_each(const op_call *call, const op_context *context) {
  resize_job job = resize_job_make(call);
  return OP_CUDA_EACH(context, resize_element, job, job.walk.count);
}

pipit_status run_vectors(const op_call *call, const op_context *context) {
  resize_job job = resize_job_make(call);
  if (!op_walk_is_short(job.walk)) return run_each(call, context);
  bool vectorised =
      op_vectors_fit(job.x, job.walk, RESIZE_AT_X) && op_vectors_fit(job.y, job.walk, RESIZE_AT_Y);
  op_short_walk<OP_WALK_OPERANDS> walk(job.walk, vectorised ? OP_VECTOR : 1);
  return op_launch(context, vectorised ? resize_kernel<OP_VECTOR> : resize_kernel<1>,
                   {OP_CEIL_DIV(walk.count, 256), 256}, job, walk);
}

pipit_status run_grid(const op_call *call, const op_context *context) {
  grid_job job = grid_job_make(call);
  return OP_CUDA_EACH(context, grid_element, job, pipit_tensor_count(&call->outputs[0]));
}

pipit_status run_roi(const op_call *call, const op_context *context) {
  roi_job job = roi_job_make(call, context);
  return OP_CUDA_EACH(context, roi_element, job, pipit_tensor_count(&job.y));
}

}  // namespace

const op_kernel resize_cuda_vectors = {"interpolate_vectors", OP_CUDA, op_vectors_support,
                                       resize_arrange, run_vectors};
const op_kernel resize_cuda_each = {"interpolate_each", OP_CUDA, nullptr, resize_arrange, run_each};
const op_kernel grid_cuda_each = {"grid_each", OP_CUDA, nullptr, grid_arrange, run_grid};
const op_kernel roi_cuda_each = {"roi_align_each", OP_CUDA, nullptr, roi_arrange, run_roi};
