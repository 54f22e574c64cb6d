// Conv of a picture's few channels in fp16. A block keeps a patch of the input in shared memory,
// with each pixel padded to 4 or 8 channels. A row of a window is then a gapless run that tensor
// cores read in place. Neighbouring runs overlap, which WMMA does not allow, so this uses mma.sync.
//
// A tile is 8 x 16 output pixels by 32 filters, and each of the four warps has two of its rows.
// There is no pipeline: a block loads a patch, multiplies it, and takes the next tile with the same
// filters.
#include "ops/conv/geometry.cuh"
#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/mma.cuh"

namespace {

constexpr int MAX_CHANNELS = 4, THREADS = 128, RESIDENT = 4;
constexpr int WARP_ROWS = 2, ROWS = WARP_ROWS * THREADS / 32, COLUMNS = 16;  // of output pixels
constexpr int FILTERS = 32;                                                  // in a set
constexpr int MAX_BYTES = 48 * 1024;
constexpr int PIXELS_AT_ONCE = 8;

// Sizes in shared memory, in halves but for the patch's height and width.
struct stem_layout {
  int64_t pixel, run, filter, height, width;

  explicit stem_layout(const op_window &window)
      : pixel(window.stride[2] % 2 ? 8 : 4),  // so that every window starts on a chunk
        run(OP_ROUND_UP(window.kernel[2] * pixel, 16)),
        filter(window.kernel[1] * run + 8),
        height(int64_t{ROWS - 1} * window.stride[1] + window.kernel[1]),
        width(int64_t{COLUMNS - 1} * window.stride[2] + run / pixel) {}

  double bytes(int sets) const {
    return 2.0 * sets * FILTERS * filter + 2.0 * height * width * pixel;
  }
};

struct stem_job {
  conv_geometry<2> geometry;
  op_divisor across, down, patch_width;
  int pixel, run, filter, patch_pixels;
  int tiles, channels, filters, sets;
  bool constant_weights;
  const void *x;
  const __half *w;  // channels-last, with MAX_CHANNELS for each tap
  op_result result;
};

// Orders the filters so that the product leaves each thread with eight neighbouring ones.
__device__ void load_filters(const stem_job &job, int first, __half *filters) {
  int own = threadIdx.x / 4, filter = first + own;
  int height = job.geometry.kernel[0].value, width = job.geometry.kernel[1].value;
  __half *row = filters + (own % 8 / 2 * 8 + own / 8 * 2 + own % 2) * job.filter;
  for (int k = threadIdx.x % 4 * MAX_CHANNELS; k < job.run; k += 4 * MAX_CHANNELS) {
    int tap = job.pixel == 8 ? k / 8 : k / 4;
    bool exists = filter < job.filters && tap < width && tap * job.pixel == k;
    const __half *source = job.w + (int64_t{filter} * height * width + tap) * MAX_CHANNELS;
    for (int y = 0; y < height; y++) {
      op_copy_async_part<8>(op_shared_address(row + y * job.run + k),
                            source + y * width * MAX_CHANNELS, exists ? 2 * job.channels : 0);
    }
  }
  op_copy_commit();
}

template <typename Stored>
__device__ void load_patch(const stem_job &job, const conv_place<2> &corner, __half *patch) {
  const conv_geometry<2> &geometry = job.geometry;
  for (int first = threadIdx.x; first < job.patch_pixels; first += PIXELS_AT_ONCE * THREADS) {
    Stored values[PIXELS_AT_ONCE][MAX_CHANNELS] = {};
#pragma unroll
    for (int i = 0; i < PIXELS_AT_ONCE; i++) {
      unsigned y = first + i * THREADS;
      int x = op_divisor_take(&job.patch_width, &y);
      bool exists =
          (first + i * THREADS < job.patch_pixels) & geometry.inside(corner, {{int(y), x}});
      unsigned offset = corner.offset + y * geometry.input_stride[0] + x * geometry.input_stride[1];
      asm volatile("" : "+r"(offset));  // or it is found behind a branch for each pixel
#pragma unroll
      for (int c = 0; c < MAX_CHANNELS; c++, offset += geometry.channel_stride) {
        if (exists & (c < job.channels))
          values[i][c] = static_cast<const Stored *>(job.x)[int(offset)];
      }
    }
#pragma unroll
    for (int i = 0; i < PIXELS_AT_ONCE && first + i * THREADS < job.patch_pixels; i++) {
      float wide[MAX_CHANNELS];
      for (int c = 0; c < MAX_CHANNELS; c++) wide[c] = op_saturate_half(values[i][c]);
      auto *place = reinterpret_cast<uint2 *>(patch + (first + i * THREADS) * job.pixel);
      place[0] = {op_round_pair(wide[0], wide[1]), op_round_pair(wide[2], wide[3])};
      if (job.pixel == 8) place[1] = {0, 0};
    }
  }
}

__device__ void multiply(const stem_job &job, const __half *patch, const __half *filters,
                         float (&accumulators)[WARP_ROWS][FILTERS / 8][4]) {
  const conv_geometry<2> &geometry = job.geometry;
  int lane = threadIdx.x % 32, line = job.patch_width.value * job.pixel;
  int row_step = geometry.stride[0] * line;
  patch += threadIdx.x / 32 * WARP_ROWS * row_step + lane % 16 * geometry.stride[1] * job.pixel +
           lane / 16 * 8;
  filters += (lane / 16 * 8 + lane % 8) * job.filter + lane / 8 % 2 * 8;
  for (int k = 0; k < job.run; k += 16) {
    // The end of a run belongs to other windows. Zero weights would not hide an infinity there.
    int left = geometry.kernel[1].value * job.pixel - k - lane % 4 * 2;
    uint32_t masks[] = {left > 0 ? ~0u : 0, left > 8 ? ~0u : 0};
#pragma unroll 2
    for (unsigned y = 0; y < geometry.kernel[0].value; y++) {
      uint32_t a[WARP_ROWS][4], b[FILTERS / 16][4];
      for (int j = 0; j < FILTERS / 16; j++) {
        op_load_matrices(b[j], filters + j * 16 * job.filter + y * job.run + k);
      }
      for (int i = 0; i < WARP_ROWS; i++)
        op_load_matrices(a[i], patch + i * row_step + y * line + k);
#pragma unroll
      for (int i = 0; i < WARP_ROWS; i++) {
        for (int part = 0; part < 4; part++) a[i][part] &= masks[part / 2];
        for (int j = 0; j < FILTERS / 8; j++) {
          op_mma(accumulators[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }
}

// `top` and `left` are the tile's first output pixel, and `first` the set's first filter.
__device__ void compute_set(const stem_job &job, const __half *patch, const __half *filters,
                            int image, int top, int left, int first) {
  int height = job.geometry.output[0].value, width = job.geometry.output[1].value;
  int filter = first + threadIdx.x % 4 * 8;
  op_addend<8> bias = {};
  if (filter < job.filters) bias.load(job.result.bias, {0, filter});
  float accumulators[WARP_ROWS][FILTERS / 8][4] = {};
  multiply(job, patch, filters, accumulators);
#pragma unroll
  for (int i = 0; i < WARP_ROWS; i++) {
    int y = top + threadIdx.x / 32 * WARP_ROWS + i;
    if (y >= height || filter >= job.filters) break;
    op_fragment<8> values[2];
    for (int e = 0; e < 16; e++)
      values[e / 8].at[e % 8] = accumulators[i][e % 8 / 2][e / 8 * 2 + e % 2];
    bias.add_to(values, job.result.bias.type);
    op_limit(job.result.epilogue, values);
    int start = (image * height + y) * width, own = left + threadIdx.x % 32 / 4;
    op_activate_and_store(job.result.epilogue, job.result.output,
                          {start + own, filter, 8, start + width}, values);
  }
  __syncwarp();
}

// A block keeps its sets of filters through many tiles.
template <typename Stored>
__global__ __launch_bounds__(THREADS,
                             RESIDENT) void stem_kernel(const __grid_constant__ stem_job job) {
  extern __shared__ __align__(16) __half filters[];
  int set_size = FILTERS * job.filter, first = blockIdx.y * job.sets * FILTERS;
  __half *patch = filters + job.sets * set_size;
  if (!job.constant_weights) op_await_inputs();
#pragma unroll 1
  for (int set = 0; set < job.sets; set++) {
    load_filters(job, first + set * FILTERS, filters + set * set_size);
  }
  if (job.constant_weights) op_await_inputs();

  for (int tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    const conv_geometry<2> &geometry = job.geometry;
    unsigned image = tile;
    int left = op_divisor_take(&job.across, &image) * COLUMNS,
        top = op_divisor_take(&job.down, &image) * ROWS;
    unsigned pixel = (image * geometry.output[0].value + top) * geometry.output[1].value + left;
    load_patch<Stored>(job, geometry.corner(pixel, ~0u), patch);
    op_copy_wait<0>();
    __syncthreads();
#pragma unroll 1
    for (int set = 0; set < job.sets; set++) {
      compute_set(job, patch, filters + set * set_size, image, top, left, first + set * FILTERS);
    }
    __syncthreads();
  }
}

bool supports(const op_call *call, const op_target *target) {
  conv_job job = conv_job_make(call);
  return product_is_fast(call) && product_math(call) == OP_MATH_FP16 &&
         call->inputs[OP_PRODUCT_X].rank == 4 && !op_present(&job.residual) &&
         job.x.shape[1] <= MAX_CHANNELS && job.group_inputs == job.x.shape[1] &&
         job.y.shape[1] % 8 == 0 && job.y.shape[1] / FILTERS < UINT16_MAX &&
         job.window.dilation[1] == 1 && job.window.dilation[2] == 1 &&
         stem_layout(job.window).bytes(1) <= MAX_BYTES;
}

void arrange(op_call *call, const op_target *target) {
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X], *bias = &call->inputs[OP_PRODUCT_BIAS];
  if (!conv_within_reach(x)) op_layout_dense(x);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], PIPIT_FLOAT16, 1, MAX_CHANNELS);
  if (op_present(bias)) product_arrange_chunks(bias, bias->type, 0);
  conv_arrange_result(call);
}

pipit_status run(const op_call *call, const op_context *context) {
  conv_job conv = conv_job_make(call);
  gemm_problem problem = conv_problem(call);
  stem_layout layout(conv.window);
  stem_job job = {
      conv_geometry<2>(conv), op_divisor_make(OP_CEIL_DIV(conv.window.output[2], COLUMNS)),
      op_divisor_make(OP_CEIL_DIV(conv.window.output[1], ROWS)), op_divisor_make(layout.width)};
  job.pixel = layout.pixel;
  job.run = layout.run;
  job.filter = layout.filter;
  job.patch_pixels = layout.height * layout.width;
  job.tiles = conv.x.shape[0] * job.across.value * job.down.value;
  job.channels = conv.group_inputs;
  job.filters = problem.n;
  job.constant_weights = problem.constant_b;
  job.x = conv.x.data;
  job.w = static_cast<const __half *>(conv.w.data);
  job.result = problem.result;
  // Where tiles alone fill the card, two sets share each patch.
  int places = RESIDENT * context->target.multiprocessors;
  job.sets = job.tiles >= places && job.filters > FILTERS && layout.bytes(2) <= MAX_BYTES ? 2 : 1;
  int shares = OP_CEIL_DIV(job.filters, job.sets * FILTERS);
  dim3 blocks(OP_MIN(job.tiles, OP_MAX(places / shares, 1)), shares);
  return op_launch(context, conv.x.type == PIPIT_FLOAT16 ? stem_kernel<__half> : stem_kernel<float>,
                   {blocks, THREADS, static_cast<size_t>(layout.bytes(job.sets))}, job);
}

}  // namespace

const op_kernel conv_stem = {
    "conv_stem", OP_CUDA, supports, arrange, run, 1u << OP_PRODUCT_WEIGHTS | 1u << OP_PRODUCT_BIAS};
