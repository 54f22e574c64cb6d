#include "ops/cuda/error.h"
#include "tools/compare/rig.h"

constexpr int THREADS = 256;
constexpr long long PAUSE_CLOCKS = 80000;

template <typename... Params, typename... Args>
static pipit_status launch(rig *r, void (*kernel)(Params...), int64_t count, Args... args) {
  unsigned blocks = OP_MIN(OP_CEIL_DIV(count, THREADS), r->card.multiprocessors * 16);
  kernel<<<blocks, THREADS, 0, static_cast<cudaStream_t>(r->context.stream)>>>(count, args...);
  return op_cuda_status(cudaGetLastError(), "launching a kernel");
}

#define FOR_EACH(i, count) \
  for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < (count); i += gridDim.x * THREADS)

static __global__ void fill_kernel(int64_t count, void *data, pipit_type type, int input,
                                   float range) {
  FOR_EACH(i, count) op_store_double(data, type, i, answer_input(input, i, range, type));
}

pipit_status rig_fill(rig *r, const pipit_tensor *tensor, int input, float range) {
  return launch(r, fill_kernel, op_tensor_bytes(tensor) / pipit_type_size(tensor->type),
                tensor->data, tensor->type, input, range);
}

static __global__ void sample_kernel(int64_t count, const __grid_constant__ pipit_tensor tensor,
                                     bool gapless, rig_mailbox *mailbox) {
  FOR_EACH(i, ANSWER_COUNT) {
    mailbox->results[i] = op_load_double(tensor.data, tensor.type, mailbox->offsets[i]);
  }
  bool has_nan = false;
  FOR_EACH(i, count) {
    has_nan |= isnan(op_load_double(tensor.data, tensor.type, gapless ? i : op_offset(&tensor, i)));
  }
  if (has_nan) mailbox->has_nan = 1;
}

pipit_status rig_sample(rig *r, const pipit_tensor *tensor) {
  int64_t count = pipit_tensor_count(tensor);
  bool gapless = op_tensor_bytes(tensor) == count * pipit_type_size(tensor->type);
  return launch(r, sample_kernel, count, *tensor, gapless, r->mailbox);
}

// The store keeps the loads alive; it could only ever rewrite a result that has been read.
static __global__ void read_kernel(int64_t count, const uint4 *data, unsigned stride, float *sink) {
  unsigned rows = count / stride, bits = 0;
#pragma unroll 4
  FOR_EACH(i, count) {
    unsigned index = i;
    uint4 piece = data[stride == 1 ? index : index % rows * stride + index / rows];
    bits += piece.x ^ piece.y ^ piece.z ^ piece.w;
  }
  if (bits == 0x9e3779b9) *sink = 0;
}

pipit_status rig_read(rig *r, const void *data, size_t bytes, unsigned stride) {
  return launch(r, read_kernel, bytes / sizeof(uint4), static_cast<const uint4 *>(data), stride,
                &r->mailbox->results[0]);
}

static __global__ void pause_kernel(int64_t count) {
  for (long long start = clock64(); clock64() - start < PAUSE_CLOCKS;) {
  }
}

pipit_status rig_pause(rig *r) { return launch(r, pause_kernel, 1); }
