#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/team.cuh"
#include "ops/pool/pool.h"

namespace {

constexpr int TILE = 3;  // a window is loaded 3x3 taps at a time

// The axes of the walk over the results. Channels are innermost or not, as they are in memory.
enum { INNER_CHANNELS, WIDTH_AXIS, OUTER_CHANNELS = WIDTH_AXIS + OP_WINDOW_AXES };

// Folds the taps at `offset`, of which `rows` by `columns` remain, into `totals`.
template <int WIDTH, pipit_type TYPE, typename Combine>
__device__ __forceinline__ void pool_tile(const pool_job &job, int offset, int rows, int columns,
                                          float (&totals)[WIDTH]) {
  op_elements x = op_known_as<TYPE>({job.x.data, job.x.type});
  int row_step = job.x.strides[3], column_step = job.x.strides[4];
  op_any_vector<WIDTH> vectors[TILE * TILE] = {};
  auto is_inside = [&](int tap) { return tap == 0 || (tap / TILE < rows && tap % TILE < columns); };
#pragma unroll
  for (int tap = 0; tap < TILE * TILE; tap++) {
    if (is_inside(tap))
      vectors[tap].load(x, offset + tap / TILE * row_step + tap % TILE * column_step);
  }
  // A maximum is exact in float16, where one instruction takes two.
  constexpr bool in_pairs = TYPE == PIPIT_FLOAT16 && Combine::identity != 0;
#pragma unroll
  for (int tap = 1; in_pairs && tap < TILE * TILE; tap++) {
    auto *best = reinterpret_cast<__half2 *>(vectors[0].words),
         *next = reinterpret_cast<__half2 *>(vectors[tap].words);
    for (int i = 0; i < WIDTH / 2 && is_inside(tap); i++) best[i] = __hmax2_nan(best[i], next[i]);
  }
#pragma unroll
  for (int tap = 0; tap < (in_pairs ? 1 : TILE * TILE); tap++) {
    if (!is_inside(tap)) continue;
    float values[WIDTH];
    vectors[tap].widen_to(x, values);
    for (int i = 0; i < WIDTH; i++) totals[i] = Combine()(totals[i], values[i]);
  }
}

// A thread for each WIDTH channels of a result. TYPE is x's, where that is known when compiling.
template <int WIDTH, pipit_type TYPE, typename Combine>
__global__ void __launch_bounds__(128, WIDTH == 1 || TYPE == PIPIT_FLOAT16 ? 8 : 4)
    pool_kernel(const __grid_constant__ pool_job job,
                const __grid_constant__ op_short_walk<1> walk) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x, rest = index;
  int from = 0, to = 0, taps[OP_WINDOW_AXES];
  auto step = [&](int axis, int x_place, int y_place) {
    from += x_place * static_cast<int>(job.x.strides[axis]);
    to += y_place * static_cast<int>(job.y.strides[axis]);
  };
  int channel = op_divisor_take(&walk.axes[INNER_CHANNELS].size, &rest) * WIDTH,
      channels = job.y.shape[1];
  float divisor = 1;
#pragma unroll
  for (int i = 0, axis = OP_WINDOW_AXES - 1; axis >= 0; i++, axis--) {
    int place = op_divisor_take(&walk.axes[WIDTH_AXIS + i].size, &rest);
    pool_span span = pool_span_at(&job.params, axis, place, 1);
    step(2 + axis, span.first, place);
    taps[axis] = span.taps;
    divisor *= OP_MAX(span.divisor, 1);
  }
  if (WIDTH == 1) channel += op_divisor_take(&walk.axes[OUTER_CHANNELS].size, &rest);
  step(1, channel, channel);
  step(0, rest, rest);
  float totals[WIDTH];
  for (float &total : totals) total = Combine::identity;
  op_await_inputs();
  if (index >= walk.count) return;
#pragma unroll 1
  for (int d = 0; d < taps[0]; d++) {
#pragma unroll 1
    for (int h = 0; h < taps[1]; h += TILE) {
#pragma unroll 1
      for (int w = 0; w < taps[2]; w += TILE) {
        int offset = from + d * job.x.strides[2] + h * job.x.strides[3] + w * job.x.strides[4];
        pool_tile<WIDTH, TYPE, Combine>(job, offset, taps[1] - h, taps[2] - w, totals);
      }
    }
  }
  if constexpr (Combine::identity == 0) {
    float factor = 1 / divisor;
    for (float &total : totals) total *= factor;
  }
  if (channel + WIDTH <= channels) return op_any_store<WIDTH>({job.y.data, job.y.type}, to, totals);
#pragma unroll
  for (int i = 0; i < WIDTH - 1; i++) {
    if (channel + i < channels) op_store_float(job.y.data, job.y.type, to + i, totals[i]);
  }
}

// Whether each position's channels begin a vector. The last vector may reach into the row's
// padding.
bool has_channel_vectors(const pipit_tensor *tensor) {
  int64_t strides[PIPIT_MAX_RANK] = {0}, channels = tensor->shape[1];
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (axis != 1 && tensor->shape[axis] > 1) strides[axis] = tensor->strides[axis];
  }
  return channels > 1 && tensor->strides[1] == 1 &&
         op_vectors_align(op_elements_of(tensor), strides, tensor->rank);
}

bool reads_vectors(const pipit_tensor *x) {
  return has_channel_vectors(x) &&
         (x->shape[1] % OP_VECTOR == 0 || pipit_tensor_count(x) > x->shape[1]);
}

bool supports_tiles(const op_call *call, const op_target *target) {
  const int *dilation = static_cast<const pool_params *>(call->params)->window.dilation;
  return op_vectors_support(call, target) && call->op->variant != POOL_LP && dilation[0] == 1 &&
         dilation[1] == 1 && dilation[2] == 1 &&
         (call->output_count == 1 || !op_present(&call->outputs[1]));
}

void arrange(op_call *call, const op_target *target) {
  if (reads_vectors(&call->inputs[0])) {
    op_layout_channels_last(&call->outputs[0], OP_VECTOR);
  } else {
    op_layout_like(&call->outputs[0], &call->inputs[0]);
  }
}

template <typename Combine>
pipit_status launch(const op_context *context, const pool_job &job) {
  bool vectorised = reads_vectors(&job.x) && has_channel_vectors(&job.y),
       inner = job.y.strides[1] == 1;
  const int64_t *shape = job.y.shape;
  int64_t groups = OP_CEIL_DIV(shape[1], vectorised ? OP_VECTOR : 1);
  op_walk results = {5,
                     pipit_tensor_count(&job.y) / shape[1] * groups,
                     {inner ? 1 : groups, shape[2], shape[3], shape[4], inner ? groups : 1}};
  op_short_walk<1> walk(results, 1);
  auto kernel = !vectorised                   ? pool_kernel<1, PIPIT_NO_TYPE, Combine>
                : job.x.type == PIPIT_FLOAT16 ? pool_kernel<OP_VECTOR, PIPIT_FLOAT16, Combine>
                                              : pool_kernel<OP_VECTOR, PIPIT_FLOAT32, Combine>;
  return op_launch(context, kernel, {OP_CEIL_DIV(walk.count, 128), 128}, job, walk);
}

pipit_status run_each(const op_call *call, const op_context *context) {
  pool_job job = pool_job_make(call);
  return OP_CUDA_EACH(context, pool_element, job, pipit_tensor_count(&job.y));
}

pipit_status run_tiles(const op_call *call, const op_context *context) {
  pool_job job = pool_job_make(call);
  if (!op_tensor_is_short(&job.x) || !op_tensor_is_short(&job.y)) return run_each(call, context);
  return job.params.kind == POOL_MAX ? launch<op_maximum>(context, job)
                                     : launch<op_sum>(context, job);
}

}  // namespace

const op_kernel pool_cuda_tiles = {"pool_tiles", OP_CUDA, supports_tiles, arrange, run_tiles};
const op_kernel pool_cuda_each = {"pool_each", OP_CUDA, nullptr, arrange, run_each};
