// Conv with few channels or few filters in a group, in fp16. An implicit GEMM would fetch each
// pixel once for every tap, and leave most of its tile empty. Here a block keeps a patch of the
// input and all its weights in shared memory, and mma.sync reads the windows in place.
//
// A tile is up to 256 output pixels by 8, 16 or 32 filters of one group, and each warp has 32 of
// its pixels. K runs over chunks of 8 channels, within each tap. A volume's tile lies in one plane,
// and has a patch for each plane of the kernel. There is room for one patch only: the next one
// loads during the epilogue, and other blocks hide the rest of the wait.
#include "ops/conv/geometry.cuh"
#include "ops/cuda/epilogue_io.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/mma.cuh"

namespace {

constexpr int M_BLOCKS = 2, WARP_PIXELS = 16 * M_BLOCKS, MAX_WARPS = 8, RESIDENT = 3;
constexpr size_t MAX_BYTES = 99 * 1024;  // a larger block would be alone on its multiprocessor
// For each multiprocessor, over all groups. With fewer, an implicit GEMM's lower latency wins.
constexpr int MANY_PIXELS = 96;

// Shared memory holds the weights, the patch, and where in the patch each chunk of K lies. Sizes
// are in chunks. Rows are an odd number of them apart, which spreads them over the banks.
struct narrow_tiling {
  int warps, rows, columns;  // the last two of output pixels
  int n_blocks;              // of 8 filters
  int64_t pixel_chunks, plane_chunks, k_chunks, patch_height, patch_width, tiles;

  int64_t patch_start() const { return 8 * n_blocks * (k_chunks | 1); }
  int64_t table_start() const {
    return patch_start() + patch_height * patch_width * (pixel_chunks | 1);
  }
  int64_t bytes() const { return table_start() * PRODUCT_CHUNK + (plane_chunks + 1) * sizeof(int); }
};

struct narrow_job {
  conv_geometry<3> geometry;
  op_divisor across, down, patch_width, pixel_chunks, k_chunks, sets, group_sets;
  int rows, column_bits, plane_chunks, patch_chunks, patch_start, table_start;
  int tiles, channels, filters;  // the last two in a group
  bool constant_weights, vectors;
  const __half *x, *w;
  int64_t filter_stride;
  op_matrix bias;    // the accumulators start from it
  op_result result;  // without the bias
};

// Starts copying up to 8 channels, and fills the rest of the chunk with zeros.
__device__ __forceinline__ void copy_chunk(const narrow_job &job, uint32_t to, const __half *from,
                                           int chunk, bool exists) {
  if (job.channels % 8 == 0) return op_copy_async(to, from, true, !exists);
  int bytes = exists ? 2 * job.channels - PRODUCT_CHUNK * chunk : 0;
  op_copy_async_part<8>(to, from, min(bytes, 8));
  op_copy_async_part<8>(to + 8, from + 4, max(min(bytes - 8, 8), 0));
}

// Orders the filters so that the product leaves each thread with neighbouring ones.
template <int NBlocks>
__device__ void load_weights(const narrow_job &job, uint32_t shared, int group, int first) {
  int k_chunks = job.k_chunks.value;
  for (int i = threadIdx.x; i < 8 * NBlocks * k_chunks; i += blockDim.x) {
    unsigned row = i;
    int k = op_divisor_take(&job.k_chunks, &row);
    int filter = first + row % 8 / 2 * 2 * NBlocks + row / 8 * 2 + row % 2;
    unsigned tap = k;
    copy_chunk(job, shared + (row * (k_chunks | 1) + k) * PRODUCT_CHUNK,
               job.w + (group * job.filters + filter) * job.filter_stride + 8 * k,
               op_divisor_take(&job.pixel_chunks, &tap), filter < job.filters);
  }
}

// The last entry repeats, for an odd number of chunks.
__device__ void fill_table(const narrow_job &job, int *table) {
  for (unsigned k = threadIdx.x; k <= job.plane_chunks; k += blockDim.x) {
    unsigned index = min(k, job.plane_chunks - 1u);
    int chunk = op_divisor_take(&job.pixel_chunks, &index);
    conv_place<3> tap = job.geometry.take_tap(index);
    int pixel = tap.at[1] * job.patch_width.value + tap.at[2];
    table[k] = (pixel * (job.pixel_chunks.value | 1) + chunk) * PRODUCT_CHUNK;
  }
}

__device__ void load_patch(const narrow_job &job, uint32_t patch, const __half *x,
                           const conv_place<3> &corner) {
  const conv_geometry<3> &geometry = job.geometry;
#pragma unroll 2
  for (int i = threadIdx.x; i < job.patch_chunks; i += blockDim.x) {
    unsigned row = i;
    int chunk = op_divisor_take(&job.pixel_chunks, &row);
    uint32_t to = patch + (row * (job.pixel_chunks.value | 1) + chunk) * PRODUCT_CHUNK;
    int column = op_divisor_take(&job.patch_width, &row);
    int offset = corner.offset + row * geometry.input_stride[1] + column * geometry.input_stride[2];
    copy_chunk(job, to, x + offset + 8 * chunk, chunk,
               geometry.inside(corner, {{0, int(row), column}}));
  }
  op_copy_commit();
}

// `windows` and `weights` are this lane's rows for ldmatrix.
template <int NBlocks>
__device__ __forceinline__ void multiply(const narrow_job &job, const uint32_t (&windows)[M_BLOCKS],
                                         uint32_t weights, const int *table,
                                         float (&accumulators)[M_BLOCKS][NBlocks][4]) {
  int k_chunks = job.plane_chunks, k = 0;
  uint32_t a[M_BLOCKS][4], b[OP_CEIL_DIV(NBlocks, 2) * 4];
  auto load = [&] {
    int offset = table[k + threadIdx.x % 32 / 16];
    for (int j = 0; j < NBlocks; j += 2) {
      op_load_matrices(&b[2 * j], weights + (8 * j * (job.k_chunks.value | 1) + k) * PRODUCT_CHUNK);
    }
    for (int i = 0; i < M_BLOCKS; i++) op_load_matrices(a[i], windows[i] + offset);
  };
#pragma unroll 3
  for (; k + 1 < k_chunks; k += 2) {
    load();
    for (int i = 0; i < M_BLOCKS; i++) {
      for (int j = 0; j < NBlocks; j++) op_mma(accumulators[i][j], a[i], b[2 * j], b[2 * j + 1]);
    }
  }
  if (k == k_chunks) return;
  load();
  for (int i = 0; i < M_BLOCKS; i++) {
    for (int j = 0; j < NBlocks; j++) op_mma_k8(accumulators[i][j], a[i][0], a[i][1], b[2 * j]);
  }
}

__device__ __noinline__ void store_column(const op_result &result, op_rows rows, float upper,
                                          float lower) {
  op_fragment<1> values[] = {{upper}, {lower}};
  op_apply_epilogue(result, rows, values);
}

// `left` counts the group's filters from the thread's first one on.
template <int NBlocks>
__device__ __forceinline__ void store(const narrow_job &job, op_rows rows, int left,
                                      const float (&accumulators)[NBlocks][4]) {
  op_fragment<2 * NBlocks> values[2];
  for (int e = 0; e < 4 * NBlocks; e++)
    values[e % 4 / 2].at[e / 4 * 2 + e % 2] = accumulators[e / 4][e % 4];
  if (job.vectors) return op_apply_epilogue(job.result, rows, values);
#pragma unroll
  for (int e = 0; e < 2 * NBlocks; e++, rows.column++) {
    if (e < left) store_column(job.result, rows, values[0].at[e], values[1].at[e]);
  }
}

// A block keeps one set of filters. Neighbouring blocks take the same pixels, so they share L2's
// sectors.
template <int NBlocks>
__global__ __launch_bounds__(32 * MAX_WARPS,
                             RESIDENT) void narrow_kernel(const __grid_constant__ narrow_job job) {
  extern __shared__ uint4 chunks[];
  const conv_geometry<3> &geometry = job.geometry;
  uint32_t shared = op_shared_address(chunks), patch = op_shared_address(chunks + job.patch_start);
  int *table = reinterpret_cast<int *>(chunks + job.table_start);
  unsigned tile = blockIdx.x, group = op_divisor_take(&job.sets, &tile);
  int first = op_divisor_take(&job.group_sets, &group) * 8 * NBlocks;
  if (!job.constant_weights) op_await_inputs();
  load_weights<NBlocks>(job, shared, group, first);
  fill_table(job, table);
  int lane = threadIdx.x % 32, own_pixel = threadIdx.x / 32 * WARP_PIXELS;
  int column_mask = (1 << job.column_bits) - 1, filter = first + lane % 4 * 2 * NBlocks;
  int weights_row = lane % 8 + (NBlocks > 1 ? lane / 16 * 8 : 0);
  uint32_t weights =
      shared + (weights_row * (job.k_chunks.value | 1) + lane / 8 % 2) * PRODUCT_CHUNK;
  uint32_t windows[M_BLOCKS];
  for (int i = 0; i < M_BLOCKS; i++) {
    int pixel = own_pixel + 16 * i + lane % 16;
    int place = (pixel >> job.column_bits) * geometry.stride[1] * job.patch_width.value +
                (pixel & column_mask) * geometry.stride[2];
    windows[i] = patch + place * (job.pixel_chunks.value | 1) * PRODUCT_CHUNK;
  }
  if (job.constant_weights) op_await_inputs();

  int height = geometry.output[1].value, width = geometry.output[2].value;
  int planes = geometry.kernel[0].value, step = op_divisor_quotient(&job.sets, gridDim.x);
  // Its left column, its top row and its plane, counted over all images.
  auto locate = [&](unsigned tile) {
    int left = op_divisor_take(&job.across, &tile) << job.column_bits;
    int top = op_divisor_take(&job.down, &tile) * job.rows;
    return int3{left, top, int(tile)};
  };
  auto request = [&](unsigned tile, int plane) {
    int3 at = locate(tile);
    conv_place<3> corner = geometry.corner((at.z * height + at.y) * width + at.x, ~0u);
    corner.at[0] += plane * geometry.dilation[0];
    corner.offset += plane * geometry.dilation[0] * geometry.input_stride[0];
    load_patch(job, patch, job.x + group * job.channels, corner);
  };
  request(tile, 0);
  float bias[2 * NBlocks] = {};
  for (int e = 0; e < 2 * NBlocks; e++) {
    if (job.bias.data && filter + e < job.filters)
      bias[e] = op_load_float(job.bias.data, job.bias.type, group * job.filters + filter + e);
  }
  for (; tile < job.tiles; tile += step) {
    float accumulators[M_BLOCKS][NBlocks][4];
    for (auto &m_block : accumulators) {
      for (int e = 0; e < 4 * NBlocks; e++) m_block[e / 4][e % 4] = bias[e / 4 * 2 + e % 2];
    }
#pragma unroll 1
    for (int plane = 0; plane < planes; plane++) {
      op_copy_wait<0>();
      __syncthreads();
      multiply(job, windows, weights + plane * job.plane_chunks * PRODUCT_CHUNK, table,
               accumulators);
      __syncthreads();
      bool last = plane + 1 == planes;
      if (!last || tile + step < job.tiles)
        request(last ? tile + step : tile, last ? 0 : plane + 1);
    }
    auto [left, top, image] = locate(tile);
#pragma unroll
    for (int i = 0; i < M_BLOCKS; i++) {
      int pixel = own_pixel + 16 * i, y = top + (pixel >> job.column_bits);
      int start = (image * height + y) * width, x = left + (pixel & column_mask) + lane / 4;
      if (y >= height || filter >= job.filters) break;
      store(job, {start + x, int(group) * job.filters + filter, 8, start + width},
            job.filters - filter, accumulators[i]);
    }
  }
}

// The tile of so many warps that loads the least in all. It has no warps if none fits.
narrow_tiling shape_tile(const conv_job &job, int warps, const op_target &target) {
  int64_t room = OP_MIN(target.shared_memory, MAX_BYTES);
  const op_window &window = job.window;
  int64_t filters = job.group_outputs, pixel_chunks = OP_CEIL_DIV(job.group_inputs, 8);
  int n_blocks = filters > 16 && filters % 8 != 4 ? 4 : filters > 8 ? 2 : 1;
  int64_t plane_chunks = pixel_chunks * window.kernel[1] * window.kernel[2];
  auto span = [&](int axis, int64_t outputs) {
    return (outputs - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis] +
           1;
  };
  narrow_tiling best = {};
  double least = INFINITY;
  for (int columns = 16; columns <= warps * WARP_PIXELS; columns *= 2) {
    int rows = warps * WARP_PIXELS / columns;
    narrow_tiling tiling = {warps,
                            rows,
                            columns,
                            n_blocks,
                            pixel_chunks,
                            plane_chunks,
                            plane_chunks * window.kernel[0],
                            span(1, rows),
                            span(2, columns),
                            job.x.shape[0] * window.output[0] *
                                OP_CEIL_DIV(window.output[1], rows) *
                                OP_CEIL_DIV(window.output[2], columns)};
    double pixels = double(tiling.patch_height) * tiling.patch_width;
    if (pixels * pixel_chunks > room || tiling.bytes() > room) continue;
    if (pixels * tiling.tiles >= least) continue;
    least = pixels * tiling.tiles;
    best = tiling;
  }
  return best;
}

int64_t count_sets(const conv_job &job, const narrow_tiling &tiling) {
  return job.y.shape[1] / job.group_outputs * OP_CEIL_DIV(job.group_outputs, 8 * tiling.n_blocks);
}

// The largest tile that still fills the card, unless one of half the size covers as much.
narrow_tiling choose_tiling(const conv_job &job, const op_target &target) {
  narrow_tiling chosen = shape_tile(job, 2, target);
  for (int warps = 4; chosen.warps && warps <= MAX_WARPS; warps *= 2) {
    narrow_tiling larger = shape_tile(job, warps, target);
    if (!larger.warps || larger.tiles == chosen.tiles) break;
    if (larger.tiles * count_sets(job, larger) < target.multiprocessors) break;
    chosen = larger;
  }
  return chosen;
}

// Whether the implicit GEMMs would do worse. Only the slowest of them takes a part of a chunk.
bool is_narrow(const conv_job &job, const op_target &target) {
  int64_t channels = job.group_inputs, filters = job.group_outputs;
  bool grouped = channels < job.x.shape[1];
  if (channels % 8 != 0 && (channels < 16 || grouped || !target.sm90a)) return true;
  int64_t pixels = pipit_tensor_count(&job.y) / filters;
  if (pixels < MANY_PIXELS * target.multiprocessors) return false;
  if (grouped || channels < 16) return channels <= 64 && filters <= 64;
  if (op_tensor_extent(&job.w, 2, 5) == 1)
    return filters < 32 && filters % 8 != 0 && channels <= 64;
  return filters <= 32 || (channels <= 32 && filters <= 64);
}

bool supports(const op_call *call, const op_target *target) {
  if (!product_is_fast(call) || product_math(call) != OP_MATH_FP16) return false;
  conv_job job = conv_job_make(call);
  bool aligned = job.group_inputs % 4 == 0 || job.group_inputs == job.x.shape[1];
  return job.group_inputs >= 4 && aligned &&
         pipit_tensor_count(&job.x) <= PRODUCT_MAX_ELEMENTS / 2 && is_narrow(job, *target) &&
         shape_tile(job, 2, *target).warps > 0;
}

void arrange(op_call *call, const op_target *target) {
  pipit_tensor *x = &call->inputs[OP_PRODUCT_X], *bias = &call->inputs[OP_PRODUCT_BIAS];
  product_arrange_chunks(x, PIPIT_FLOAT16, 1);
  if (!conv_within_reach(x)) product_repack(x, PIPIT_FLOAT16, 1, 8);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], PIPIT_FLOAT16, 1, 8);
  if (op_present(bias)) product_arrange_chunks(bias, bias->type, 0);
  conv_arrange_result(call);
}

pipit_status run(const op_call *call, const op_context *context) {
  conv_job conv = conv_job_make(call);
  gemm_problem problem = conv_problem(call);
  narrow_tiling tiling = choose_tiling(conv, context->target);
  int64_t sets = count_sets(conv, tiling);
  narrow_job job = {conv_geometry<3>(conv),
                    op_divisor_make(OP_CEIL_DIV(conv.window.output[2], tiling.columns)),
                    op_divisor_make(OP_CEIL_DIV(conv.window.output[1], tiling.rows)),
                    op_divisor_make(tiling.patch_width),
                    op_divisor_make(tiling.pixel_chunks),
                    op_divisor_make(tiling.k_chunks),
                    op_divisor_make(sets),
                    op_divisor_make(sets / problem.batch.count)};
  job.rows = tiling.rows;
  job.plane_chunks = tiling.plane_chunks;
  job.column_bits = __builtin_ctz(tiling.columns);
  job.patch_chunks = tiling.patch_height * tiling.patch_width * tiling.pixel_chunks;
  job.patch_start = tiling.patch_start();
  job.table_start = tiling.table_start();
  job.tiles = tiling.tiles;
  job.channels = conv.group_inputs;
  job.filters = conv.group_outputs;
  job.constant_weights = problem.constant_b;
  job.vectors = gemm_has_vectors(&problem, 2 * tiling.n_blocks);
  job.x = static_cast<const __half *>(conv.x.data);
  job.w = static_cast<const __half *>(conv.w.data);
  job.filter_stride = conv.w.strides[0];
  job.result = problem.result;
  job.bias = job.result.bias;
  job.result.bias = {};
  // Each block costs another 1024 bytes. All blocks get as many tiles as the busiest needs.
  int64_t resident =
      OP_MIN(RESIDENT * MAX_WARPS / tiling.warps,
             int64_t(context->target.shared_memory + 1024) / (tiling.bytes() + 1024));
  int64_t places = OP_MAX(resident * context->target.multiprocessors / sets, 1);
  int64_t blocks = OP_CEIL_DIV(tiling.tiles, OP_CEIL_DIV(tiling.tiles, places)) * sets;
  void (*kernels[])(narrow_job) = {narrow_kernel<1>, narrow_kernel<2>, narrow_kernel<4>};
  return op_launch(context, kernels[tiling.n_blocks / 2],
                   {unsigned(blocks), 32u * tiling.warps, size_t(tiling.bytes())}, job);
}

}  // namespace

const op_kernel conv_narrow = {"conv_narrow", OP_CUDA, supports,
                               arrange,       run,     PRODUCT_FACTORS_AND_BIAS};
