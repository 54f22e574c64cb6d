// One thread makes one pixel of the tensor, with the CPU's integer arithmetic.
#include "ops/cuda/error.h"
#include "tools/image/resample/resample.h"

namespace {

constexpr int THREADS = 128;

__device__ int clamp(int x, int highest) { return min(max(x, 0), highest); }

__device__ int3 read_pixel(const image_frame &frame, int x, int y) {
  x = clamp(x, frame.width - 1) + frame.left;
  y = clamp(y, frame.height - 1) + frame.top;
  const uint8_t *pixel = frame.data + y * frame.stride + x * frame.pixel_bytes;
  if (!frame.chroma) {
    return {pixel[frame.places[0]], pixel[frame.places[1]], pixel[frame.places[2]]};
  }
  const uint8_t *pair = frame.chroma + (y >> frame.chroma_row_shift) * frame.chroma_stride +
                        (x & ~1) * frame.pixel_bytes;
  const yuv_matrix &m = frame.matrix;
  int light = YUV_LUMA(m, *pixel), u = pair[0] - 128, v = pair[frame.pixel_bytes] - 128;
  return {clamp((light + v * m.red_v) >> YUV_BITS, 255),
          clamp((light + u * m.green_u + v * m.green_v) >> YUV_BITS, 255),
          clamp((light + u * m.blue_u) >> YUV_BITS, 255)};
}

__device__ int weight_of(const image_taps &taps, int i, int k) {
  return taps.weights[static_cast<size_t>(k) * taps.pitch + i];
}

__device__ void resize_pixel(const resampling &job, int x, int y, int (&levels)[3]) {
  int left = job.across.first[x], columns = job.across.count[x];
  int top = job.down.first[y], rows = job.down.count[y];
  int sums[3] = {};
  for (int row = 0; row < rows; row++) {
    int across[3] = {};
    for (int column = 0; column < columns; column++) {
      int3 pixel = read_pixel(job.source, left + column, top + row);
      int weight = weight_of(job.across, x, column);
      across[0] += weight * (job.channels == 1 ? GREY_OF(pixel.x, pixel.y, pixel.z) : pixel.x);
      across[1] += weight * pixel.y;
      across[2] += weight * pixel.z;
    }
    int weight = weight_of(job.down, y, row);
    for (int c = 0; c < 3; c++) {
      sums[c] += job.plain ? PLAIN_TERM(PLAIN_ACROSS(across[c]), weight)
                           : clamp(PILLOW_ROUND(across[c]), 255) * weight;
    }
  }
  for (int c = 0; c < 3; c++) {
    levels[c] = columns == TAPS_PADDING || rows == TAPS_PADDING
                    ? PADDING_LEVEL
                    : clamp(job.plain ? PLAIN_DOWN(sums[c]) : PILLOW_ROUND(sums[c]), 255);
  }
}

template <typename Element>
__device__ void copy_value(const resampling &job, int64_t to, int from) {
  static_cast<Element *>(job.target)[to] = static_cast<const Element *>(job.values)[from];
}

__global__ void resample_kernel(const __grid_constant__ resampling job) {
  int pixel = blockIdx.x * THREADS + threadIdx.x, width = job.across.length;
  if (pixel >= width * job.down.length) return;
  int levels[3];
  resize_pixel(job, pixel % width, pixel / width, levels);
#pragma unroll
  for (int colour = 0; colour < 3; colour++) {
    if (colour == job.channels) break;
    int channel = job.bgr ? job.channels - 1 - colour : colour;
    int64_t to = channel * job.channel_stride + pixel * job.pixel_stride;
    int from = channel * VALUES_A_CHANNEL + levels[colour];
    switch (job.element_bytes) {
      case 1: copy_value<uint8_t>(job, to, from); break;
      case 2: copy_value<uint16_t>(job, to, from); break;
      case 4: copy_value<uint32_t>(job, to, from); break;
      default: copy_value<uint64_t>(job, to, from);
    }
  }
}

}  // namespace

pipit_status resample_on_gpu(const resampling *job, void *stream) {
  void *parameters[] = {const_cast<resampling *>(job)};
  int blocks = OP_CEIL_DIV(job->across.length * job->down.length, THREADS);
  return op_cuda_status(cudaLaunchKernel(resample_kernel, blocks, THREADS, parameters, 0,
                                         static_cast<cudaStream_t>(stream)),
                        "preparing a frame");
}

pipit_status resample_upload(void *to, const void *from, size_t stride, size_t row_bytes, int rows,
                             void *stream) {
  return op_cuda_status(
      cudaMemcpy2DAsync(to, row_bytes, from, stride, row_bytes, rows, cudaMemcpyHostToDevice,
                        static_cast<cudaStream_t>(stream)),
      "uploading a frame");
}
