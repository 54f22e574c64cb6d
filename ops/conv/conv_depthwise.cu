// Depthwise Conv: a kernel for the common windows on large tensors, and one for any window. The
// first also takes groups of a few channels, which would leave a tensor core mostly idle.
#include "ops/conv/geometry.cuh"
#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/launch.cuh"

namespace {

// The input, the weights and the output all have their channels innermost.
struct depthwise_job {
  conv_geometry<2> geometry;
  op_divisor vectors;  // in a pixel
  unsigned pixels;
  int channels, taps;
  const void *x, *w;
  op_result result;
  op_divisor group_outputs;
  int group_inputs;
};

constexpr int THREADS = 128;
constexpr int TAPS_AT_ONCE = 9;  // so that all the loads of a 3x3 window are in flight together

constexpr int MAX_SHARES = 8;
// With fewer threads than this for each multiprocessor, a large window is bound by latency.
constexpr int FEW_THREADS = 512;

// A thread computes N channels of one pixel. If `Shared`, the block's warps divide the taps among
// them, and the first adds up their sums.
template <typename T, int N, bool Shared = false>
__global__ __launch_bounds__(Shared ? 32 * MAX_SHARES : THREADS) void depthwise_kernel(
    const __grid_constant__ depthwise_job job) {
  unsigned pixel = blockIdx.x * (Shared ? 32 : THREADS) + threadIdx.x;
  int channel = op_divisor_take(&job.vectors, &pixel) * N;
  conv_place<2> corner = job.geometry.corner(pixel, job.pixels);
  const T *x = static_cast<const T *>(job.x) + channel,
          *w = static_cast<const T *>(job.w) + channel;
  op_await_inputs();
  if (!Shared && pixel >= job.pixels) return;

  op_addend<N> addend = {};
  addend.load(job.result.bias, {0, channel});
  op_fragment<N> accumulators[1] = {};
  int share = Shared ? threadIdx.y : 0, shares = Shared ? blockDim.y : 1;
  for (int first = share * TAPS_AT_ONCE; first < job.taps; first += shares * TAPS_AT_ONCE) {
    op_vector<T, N> inputs[TAPS_AT_ONCE] = {}, weights[TAPS_AT_ONCE] = {};
#pragma unroll
    for (int i = 0; i < TAPS_AT_ONCE; i++) {
      unsigned index = first + i;
      conv_place<2> tap = job.geometry.take_tap(index);
      if (first + i >= job.taps || !job.geometry.inside(corner, tap)) continue;
      op_load<N>(inputs[i].words, x + static_cast<int>(corner.offset + tap.offset));
      op_load<N>(weights[i].words, w + (first + i) * job.channels);
    }
#pragma unroll
    for (int i = 0; i < TAPS_AT_ONCE; i++) {
      for (int e = 0; e < N; e++) accumulators[0].at[e] += inputs[i][e] * weights[i][e];
    }
  }
  if constexpr (Shared) {
    __shared__ op_fragment<N> sums[MAX_SHARES][32];
    sums[share][threadIdx.x] = accumulators[0];
    __syncthreads();
    if (share > 0 || pixel >= job.pixels) return;
    for (int other = 1; other < shares; other++) {
      for (int e = 0; e < N; e++) accumulators[0].at[e] += sums[other][threadIdx.x].at[e];
    }
  }
  op_rows own = {static_cast<int>(pixel), channel};
  addend.add_to(accumulators, job.result.bias.type);
  op_limit(job.result.epilogue, accumulators);
  addend.load(job.result.residual, own);
  addend.add_to(accumulators, job.result.residual.type);
  op_activate_and_store(job.result.epilogue, job.result.output, own, accumulators);
}

constexpr int STRIP_CHANNELS = 4;
__host__ __device__ constexpr int strip_rows(int stride) { return 8 / stride; }
// With fewer strips than this for each multiprocessor, latency counts for more than traffic.
constexpr int MIN_STRIPS = 128;

// A thread computes a strip of pixels down a column. Their windows overlap, so it loads and
// converts each input and each weight once for several uses. It takes `Depth` of a group's
// channels at a time.
template <typename T, int Size, int Stride, int Depth = 1>
__global__ __launch_bounds__(THREADS, Depth == 1 ? 5 : 4) void strips_kernel(
    const __grid_constant__ depthwise_job job, op_divisor strips, unsigned images) {
  constexpr int N = STRIP_CHANNELS, ROWS = strip_rows(Stride), SPAN = (ROWS - 1) * Stride + Size;
  const conv_geometry<2> &geometry = job.geometry;
  unsigned image = blockIdx.x * THREADS + threadIdx.x;
  int channel = op_divisor_take(&job.vectors, &image) * N;
  int column = op_divisor_take(&geometry.output[1], &image),
      row = op_divisor_take(&strips, &image) * ROWS;
  int top = row * Stride - geometry.pad[0], left = column * Stride - geometry.pad[1];
  unsigned corner = image * geometry.image_stride + top * geometry.input_stride[0] +
                    left * geometry.input_stride[1];
  corner +=
      Depth == 1 ? channel : op_divisor_quotient(&job.group_outputs, channel) * job.group_inputs;
  const T *x = static_cast<const T *>(job.x), *w = static_cast<const T *>(job.w) + channel;
  op_await_inputs();
  if (image >= images) return;

  op_addend<N> bias = {};
  if (Depth == 1) bias.load(job.result.bias, {0, channel});
  op_fragment<N> accumulators[ROWS] = {};
#pragma unroll 1
  for (int step = 0; step < Size * (Depth == 1 ? 1 : job.group_inputs / Depth); step++) {
    int j = Depth == 1 ? step : step % Size, first = Depth == 1 ? 0 : step / Size * Depth;
    op_vector<T, N> inputs[SPAN] = {}, weights[Depth][Size];
#pragma unroll
    for (int i = 0; i < SPAN; i++) {
      int offset = corner + i * geometry.input_stride[0] + j * geometry.input_stride[1];
      if (geometry.inside({{top, left}}, {{i, j}})) op_load<N>(inputs[i].words, x + offset + first);
      for (int c = 0; c < Depth && i < Size; c++)
        op_load<N>(weights[c][i].words, w + (((first + c) * Size + i) * Size + j) * job.channels);
    }
#pragma unroll
    for (int k = 0; k < Depth * ROWS * Size * N; k++) {
      int c = k / N / Size / ROWS, r = k / N / Size % ROWS, i = k / N % Size, e = k % N;
      accumulators[r].at[e] += inputs[r * Stride + i][Depth == 1 ? e : c] * weights[c][i][e];
    }
  }
  int height = geometry.output[0].value, width = geometry.output[1].value;
  int first = image * height * width;
  op_rows own = {first + row * width + column, channel, width, first + height * width};
  if (Depth > 1) return op_apply_epilogue(job.result, own, accumulators);
  bias.add_to(accumulators, job.result.bias.type);
  op_limit(job.result.epilogue, accumulators);
  op_activate_and_store(job.result.epilogue, job.result.output, own, accumulators);
}

bool supports_depthwise(const op_call *call, const op_target *target) {
  conv_job job = conv_job_make(call);
  return product_is_fast(call) && call->inputs[OP_PRODUCT_X].rank <= 4 && job.group_inputs == 1 &&
         job.group_outputs == 1;
}

void arrange_depthwise(op_call *call, const op_target *target) {
  pipit_type type = product_type(call);
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  if (x->type != type || x->strides[1] != 1 || !conv_within_reach(x)) product_repack(x, type, 1, 1);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], type, 0, 1);
  conv_arrange_result(call);
}

// Seen as one product, with a column for each channel.
gemm_problem channels_problem(const op_call *call) {
  gemm_problem problem = conv_problem(call);
  problem.n *= problem.batch.count;
  problem.batch = {};
  problem.bias_batch_stride = 0;
  return problem;
}

depthwise_job describe(const conv_job &conv, const gemm_problem &problem, int thread_channels) {
  return {conv_geometry<2>(conv),
          op_divisor_make(problem.n / thread_channels),
          static_cast<unsigned>(problem.m),
          static_cast<int>(problem.n),
          static_cast<int>(problem.k),
          conv.x.data,
          conv.w.data,
          problem.result,
          op_divisor_make(conv.group_outputs),
          static_cast<int>(conv.group_inputs)};
}

int strips_down(const op_window &window) {
  return OP_CEIL_DIV(window.output[1], strip_rows(OP_MIN(window.stride[2], 2)));
}

int64_t count_strips(const conv_job &conv) {
  return conv.y.shape[0] * strips_down(conv.window) * conv.window.output[2] *
         (conv.y.shape[1] / STRIP_CHANNELS);
}

pipit_status launch_strips(void (*kernel)(depthwise_job, op_divisor, unsigned), const op_call *call,
                           const op_context *context) {
  conv_job conv = conv_job_make(call);
  return op_launch(context, kernel, {unsigned(OP_CEIL_DIV(count_strips(conv), THREADS)), THREADS},
                   describe(conv, channels_problem(call), STRIP_CHANNELS),
                   op_divisor_make(strips_down(conv.window)), unsigned(conv.y.shape[0]));
}

template <typename T>
pipit_status launch_depthwise(const op_call *call, const op_context *context) {
  conv_job conv = conv_job_make(call);
  gemm_problem problem = channels_problem(call);
  constexpr int wide = PRODUCT_CHUNK / sizeof(T);
  bool vectors =
      gemm_has_vectors(&problem, wide) && product_has_chunks(&conv.x, 1) &&
      (reinterpret_cast<uintptr_t>(conv.x.data) | reinterpret_cast<uintptr_t>(conv.w.data)) %
              PRODUCT_CHUNK ==
          0;
  int64_t in_pixel = problem.n / (vectors ? wide : 1);
  depthwise_job job = describe(conv, problem, vectors ? wide : 1);
  int size = conv.window.kernel[2], stride = conv.window.stride[2];
  op_window like_common = conv.window;  // 7x7 of stride 1 has strips too
  if (size == 7 && stride == 1 && conv.window.kernel[1] == 7)
    like_common.kernel[1] = like_common.kernel[2] = 5;
  if (vectors && conv_is_common_window(&like_common) && !op_present(&conv.residual) &&
      count_strips(conv) >= MIN_STRIPS * context->target.multiprocessors) {
    auto kernel = size == 7     ? strips_kernel<T, 7, 1>
                  : size == 3   ? stride == 1 ? strips_kernel<T, 3, 1> : strips_kernel<T, 3, 2>
                    : stride == 1 ? strips_kernel<T, 5, 1>
                                : strips_kernel<T, 5, 2>;
    return launch_strips(kernel, call, context);
  }
  unsigned shares = OP_MIN(OP_CEIL_DIV(job.taps, TAPS_AT_ONCE), MAX_SHARES);
  if (vectors && shares > 1 &&
      problem.m * in_pixel < FEW_THREADS * context->target.multiprocessors) {
    return op_launch(context, depthwise_kernel<T, wide, true>,
                     {unsigned(OP_CEIL_DIV(problem.m * in_pixel, 32)), {32, shares}}, job);
  }
  unsigned blocks = OP_CEIL_DIV(problem.m * in_pixel, THREADS);
  return op_launch(context, vectors ? depthwise_kernel<T, wide> : depthwise_kernel<T, 1>,
                   {blocks, THREADS}, job);
}

pipit_status run_depthwise(const op_call *call, const op_context *context) {
  return product_type(call) == PIPIT_FLOAT16 ? launch_depthwise<__half>(call, context)
                                             : launch_depthwise<float>(call, context);
}

// Tensor cores do better in fp16, unless a group has half of their least depth.
bool supports_strips(const op_call *call, const op_target *target) {
  conv_job job = conv_job_make(call);
  int most = product_math(call) == OP_MATH_FP16 ? STRIP_CHANNELS : 4 * STRIP_CHANNELS;
  return product_is_fast(call) && call->inputs[OP_PRODUCT_X].rank == 4 &&
         job.group_inputs <= most &&
         job.group_outputs <= (most > STRIP_CHANNELS ? 2 * most : most) &&
         (job.group_inputs | job.group_outputs) % STRIP_CHANNELS == 0 &&
         conv_is_common_window(&job.window) && job.window.kernel[2] == 3 &&
         count_strips(job) >= MIN_STRIPS * target->multiprocessors;
}

void arrange_strips(op_call *call, const op_target *target) {
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X];
  pipit_type type = product_type(call);
  product_arrange_chunks(x, type, 1);
  if (!conv_within_reach(x)) product_repack(x, type, 1, STRIP_CHANNELS);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], type, 0, 1);
  conv_arrange_vector_result(call);
}

template <typename T>
auto strips_kernel(int stride) {
  return stride == 1 ? strips_kernel<T, 3, 1, STRIP_CHANNELS>
                     : strips_kernel<T, 3, 2, STRIP_CHANNELS>;
}

pipit_status run_strips(const op_call *call, const op_context *context) {
  int stride = conv_job_make(call).window.stride[2];
  bool halves = product_type(call) == PIPIT_FLOAT16;
  return launch_strips(halves ? strips_kernel<__half>(stride) : strips_kernel<float>(stride), call,
                       context);
}

}  // namespace

const op_kernel conv_depthwise = {"conv_depthwise", OP_CUDA, supports_depthwise, arrange_depthwise,
                                  run_depthwise};
const op_kernel conv_strips = {"conv_strips",  OP_CUDA,    supports_strips,
                               arrange_strips, run_strips, PRODUCT_OPERANDS};
