// GroupNorm with channels last, in two launches over the same grid. A block has a slab of channels
// in a part of one image's pixels. The first launch finds each part's moments. In the second, every
// block merges them, always in the same order, and normalises its own part.
#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/team.cuh"
#include "ops/norm/group_norm.h"

namespace {

constexpr int THREADS = 512, MAX_PARTS = 256, ROWS = 2;  // a thread loads so many pixels at once

struct group_job {
  op_matrix x, scale;  // a row for each pixel of each image
  op_result result;
  float2 *moments;  // by image, part and channel: the mean, and the sum of squared deviations
  int pixels, part_pixels, channels, slab, group_size;
  float epsilon;

  __device__ int pixels_in(int part) const { return min(part_pixels, pixels - part * part_pixels); }
  __device__ float2 *moments_of(int part) const {
    return moments + (int64_t{blockIdx.z} * gridDim.x + part) * channels;
  }
};

// A thread's pixels, and its first channel. It has no pixels if it is past the slab's end.
template <int Width>
__device__ op_rows own_rows(const group_job &job) {
  int first = blockIdx.z * job.pixels + blockIdx.x * job.part_pixels;
  int channel = blockIdx.y * job.slab + threadIdx.x * Width;
  bool exists = threadIdx.x * Width < job.slab && channel < job.channels;
  return {first + int(threadIdx.y), channel, int(blockDim.y),
          exists ? first + job.pixels_in(blockIdx.x) : 0};
}

__device__ op_rows later(op_rows rows) {
  rows.row += ROWS * rows.row_step;
  return rows;
}

// Loads are issued together, and waited for only here.
template <int Width, int Rows>
__device__ __forceinline__ void widen(const op_addend<Width, Rows> &stored, pipit_type type,
                                      op_fragment<Width> (&values)[Rows]) {
  for (auto &row : values) row = {};
  stored.add_to(values, type);
}

// The squares are taken about a value near the mean, or their sum would cancel. The median of three
// is near it even if one is an outlier, as a picture's corner often is.
template <int Width>
__global__ __launch_bounds__(THREADS) void moments_kernel(const __grid_constant__ group_job job) {
  __shared__ float exchange[2 * Width * OP_TEAM_THREADS];
  op_rows rows = own_rows<Width>(job);
  int count = job.pixels_in(blockIdx.x);
  op_await_inputs();
  op_addend<Width, 3> sampled = {};
  op_addend<Width, ROWS> next = {};
  sampled.load(job.x, {rows.row - int(threadIdx.y), rows.column, (count - 1) / 2, rows.end_row});
  next.load(job.x, rows);
  op_fragment<Width> samples[3], values[ROWS];
  widen(sampled, job.x.type, samples);
  float pivots[Width], sums[2 * Width] = {};
  for (; rows.has(0); rows = later(rows)) {
    widen(next, job.x.type, values);
    next.load(job.x, later(rows));
    for (int c = 0; c < Width; c++) {
      float a = samples[0].at[c], b = samples[1].at[c];
      pivots[c] = fmaxf(fminf(a, b), fminf(fmaxf(a, b), samples[2].at[c]));
      for (int i = 0; i < ROWS; i++) {
        float deviation = rows.has(i) ? values[i].at[c] - pivots[c] : 0;
        sums[2 * c] += deviation;
        sums[2 * c + 1] += deviation * deviation;
      }
    }
  }
  op_team_reduce(sums, exchange, op_sum{});
  for (int c = 0; c < Width && threadIdx.y == 0 && rows.end_row; c++) {
    float shift = sums[2 * c] / count;
    job.moments_of(blockIdx.x)[rows.column + c] = {pivots[c] + shift,
                                                   sums[2 * c + 1] - shift * sums[2 * c]};
  }
}

// Leaves the moments of the slab's channels, over the whole image, in `merged`.
template <int Width>
__device__ void merge_parts(const group_job &job, const op_rows &rows, float2 *merged) {
  __shared__ float exchange[2 * Width * OP_TEAM_THREADS];
  using moments = op_array<float2, Width>;
  auto moments_at = [&](int part) {
    return *reinterpret_cast<const moments *>(job.moments_of(part) + rows.column);
  };
  moments pivots = rows.end_row ? moments_at(gridDim.x / 2) : moments{};
  float sums[2 * Width] = {};
#pragma unroll 2
  for (int part = threadIdx.y; rows.end_row && part < gridDim.x; part += blockDim.y) {
    moments own = moments_at(part);
    for (int c = 0; c < Width; c++) {
      float deviation = own.at[c].x - pivots.at[c].x, weighted = deviation * job.pixels_in(part);
      sums[2 * c] += weighted;
      sums[2 * c + 1] += own.at[c].y + deviation * weighted;
    }
  }
  op_team_reduce(sums, exchange, op_sum{});
  for (int c = 0; c < Width && threadIdx.y == 0; c++) {
    float shift = sums[2 * c] / job.pixels;
    merged[threadIdx.x * Width + c] = {pivots.at[c].x + shift,
                                       sums[2 * c + 1] - shift * sums[2 * c]};
  }
  __syncthreads();
}

// The mean of the group that starts at `channels`, and its inverse deviation.
__device__ float2 merge_group(const group_job &job, const float2 *channels) {
  float shift = 0, variance = 0;
  for (int c = 1; c < job.group_size; c++) shift += channels[c].x - channels[0].x;
  float mean = channels[0].x + shift / job.group_size;
  for (int c = 0; c < job.group_size; c++) {
    variance += channels[c].y / job.pixels + (channels[c].x - mean) * (channels[c].x - mean);
  }
  return {mean, rsqrtf(op_maximum{}(variance, 0) / job.group_size + job.epsilon)};
}

template <int Width>
__global__ __launch_bounds__(THREADS) void normalise_kernel(const __grid_constant__ group_job job) {
  __shared__ float2 channels[32 * Width], groups[32 * Width];
  op_rows rows = own_rows<Width>(job);
  op_await_inputs();
  op_addend<Width> stored_scale = {}, bias = {};
  op_addend<Width, ROWS> next = {}, residual = {};
  stored_scale.load(job.scale, {0, rows.column, 0, rows.end_row});
  bias.load(job.result.bias, {0, rows.column, 0, rows.end_row});
  next.load(job.x, rows);
  merge_parts<Width>(job, rows, channels);
  int own = threadIdx.y * blockDim.x + threadIdx.x;
  if (own < job.slab) groups[own] = merge_group(job, channels + own - own % job.group_size);
  __syncthreads();
  op_fragment<Width> scale[1], values[ROWS];
  widen(stored_scale, job.scale.type, scale);
  for (; rows.has(0); rows = later(rows)) {
    residual.load(job.result.residual, rows);
    widen(next, job.x.type, values);
    next.load(job.x, later(rows));
    for (int c = 0; c < Width; c++) {
      float2 group = groups[threadIdx.x * Width + c];
      for (auto &row : values) row.at[c] = (row.at[c] - group.x) * group.y * scale[0].at[c];
    }
    bias.add_to(values, job.result.bias.type);
    residual.add_to(values, job.result.residual.type);
    op_activate_and_store(job.result.epilogue, job.result.output, rows, values);
  }
}

// Fills in the sizes of the job.
op_grid divide(const op_call *call, const op_target &target, group_job *job) {
  const auto *params = static_cast<const group_norm_params *>(call->params);
  const pipit_tensor &x = call->inputs[OP_PRODUCT_X];
  job->pixels = op_tensor_extent(&x, 2, x.rank);
  job->channels = x.shape[1];
  job->group_size = params->group_size;
  job->epsilon = params->epsilon;
  job->slab = group_norm_slab(&x, job->group_size);
  int across = op_power_of_two_from(job->slab / group_norm_width(job->channels));
  int slabs = OP_CEIL_DIV(job->channels, job->slab), at_once = THREADS / across * ROWS;
  int64_t parts = OP_MIN(OP_MAX(target.multiprocessors / (slabs * x.shape[0]), 1), MAX_PARTS);
  job->part_pixels = OP_ROUND_UP(OP_CEIL_DIV(job->pixels, parts), at_once);
  return {dim3(OP_CEIL_DIV(job->pixels, job->part_pixels), slabs, x.shape[0]),
          dim3(across, THREADS / across)};
}

// The distance between pixels, if that is even and suits vectors; else 0.
int64_t pixel_stride(const pipit_tensor &tensor) {
  if (tensor.shape[1] > 1 && tensor.strides[1] != 1) return 0;
  int64_t stride = 0, pixels = 1;
  for (int axis = tensor.rank - 1; axis >= 0; axis--) {
    if (axis == 1 || tensor.shape[axis] == 1) continue;
    if (pixels == 1) stride = tensor.strides[axis];
    if (tensor.strides[axis] != stride * pixels) return 0;
    pixels *= tensor.shape[axis];
  }
  return pixels == 1 ? tensor.shape[1] : stride % group_norm_width(tensor.shape[1]) ? 0 : stride;
}

bool supports(const op_call *call, const op_target *target) {
  return group_norm_slab(call->inputs,
                         static_cast<const group_norm_params *>(call->params)->group_size) > 0;
}

void arrange(op_call *call, const op_target *target) {
  for (int i : {OP_PRODUCT_X, OP_PRODUCT_RESIDUAL}) {
    pipit_tensor *pixels = &call->inputs[i];
    if (op_present(pixels) && !pixel_stride(*pixels)) op_layout_channels_last(pixels, 1);
  }
  op_layout_dense(&call->inputs[OP_PRODUCT_WEIGHTS]);
  op_layout_dense(&call->inputs[OP_PRODUCT_BIAS]);
  op_layout_channels_last(&call->outputs[0], call->outputs[0].shape[1] > 8 ? 8 : 1);
  call->workspace_size = call->inputs->shape[0] * call->inputs->shape[1] * sizeof(float2);
  group_job job = {};
  call->workspace_size *= divide(call, *target, &job).blocks.x;
}

pipit_status run(const op_call *call, const op_context *context) {
  const pipit_tensor *in = call->inputs;
  auto pixels = [](const pipit_tensor &tensor) {
    return op_matrix{tensor.data, tensor.type, op_present(&tensor) ? pixel_stride(tensor) : 0, 1};
  };
  auto row = [](const pipit_tensor &tensor) { return op_matrix{tensor.data, tensor.type, 0, 1}; };
  group_job job = {
      pixels(in[OP_PRODUCT_X]),
      row(in[OP_PRODUCT_WEIGHTS]),
      {static_cast<const group_norm_params *>(call->params)->epilogue, pixels(call->outputs[0]),
       row(in[OP_PRODUCT_BIAS]), pixels(in[OP_PRODUCT_RESIDUAL])},
      static_cast<float2 *>(call->workspace)};
  op_grid grid = divide(call, context->target, &job);
  bool wide = group_norm_width(job.channels) > 1;
  OP_TRY(op_launch(context, wide ? moments_kernel<8> : moments_kernel<1>, grid, job));
  return op_launch(context, wide ? normalise_kernel<8> : normalise_kernel<1>, grid, job);
}

}  // namespace

const op_kernel group_norm_cuda = {"group_norm", OP_CUDA, supports,
                                   arrange,      run,     (1u << OP_PRODUCT_INPUTS) - 1};
