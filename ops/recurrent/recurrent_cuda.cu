// A block has some hidden units of a few sequences. Thread (unit, slice) keeps all gates' weights
// for one slice of K in registers, and reads any that do not fit through L1. In a pass, every
// thread multiplies its slice of each sequence's factor; then thread (unit, row) adds up the slices
// and updates that cell, whose state is in its registers too.
//
// Where one block or one cluster has all the units, a layer is one launch, and each cell stores its
// part of the next factor in every block's shared memory. Otherwise a pass is a launch, which
// fetches its weights while the one before it runs.
#include "ops/cuda/hopper.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/vector.cuh"
#include "ops/recurrent/recurrent.h"

namespace {

constexpr int MAX_THREADS = 256, MAX_CLUSTER = 8, MAX_SHARED_BYTES = 96 << 10;
constexpr int SHALLOW = 8, DEEP = 32;  // how much of K a thread may keep
constexpr int BANK_PADDING = 4;        // floats between the slices of a factor

__device__ __noinline__ RECURRENT_DEFINE_ACTIVATE(activate, float, f);
__device__ __noinline__ RECURRENT_DEFINE_ACTIVATE(activate, double, );
template <typename Real>
__device__ __forceinline__ RECURRENT_DEFINE_UPDATE(update_any, Real, activate, activate);
#define SIGMOID(activation, x) ((void)(activation), op_gated(1, x, 1))
#define TANH(activation, x) ((void)(activation), tanhf(x))
template <typename Real>
__device__ __forceinline__ RECURRENT_DEFINE_UPDATE(update_standard, Real, SIGMOID, TANH);

// One unit of one sequence. Every branch adds to a pass's latency, so a `Known` kind stands for a
// layer as PyTorch has it: standard, in one pass a step, and with no options.
template <typename Real, int Known = 0>
struct cell {
  static constexpr bool IS_DOUBLE = sizeof(Real) == 8;
  const recurrent_job &job;
  int direction, unit;
  int64_t row;
  int length;
  int64_t x_offset, y_offset;
  Real hidden, memory, diagonal[3];
  // The next pass's inputs. Halves stay as they were loaded, so that nothing waits for them.
  Real x[RECURRENT_MAX_GATES];

  __device__ int64_t offset(const recurrent_operand &operand) const {
    return recurrent_offset(&operand, 0, direction, row) + unit;
  }

  __device__ int step_of(int pass) const {
    int done = Known ? pass : pass >> job.params.resets_first;
    return direction || job.params.reverse ? static_cast<int>(job.steps) - 1 - done : done;
  }

  static __device__ Real load(const recurrent_operand &from, int64_t at) {
    if (!from.type) return 0;
    return IS_DOUBLE ? static_cast<Real *>(from.data)[at] : op_load_float(from.data, from.type, at);
  }

  static __device__ void store(const recurrent_operand &to, int64_t at, Real value) {
    if (IS_DOUBLE) static_cast<Real *>(to.data)[at] = value;
    if (!IS_DOUBLE) op_store_float(to.data, to.type, at, value);
  }

  __device__ Real *saved(const recurrent_scratch &scratch) const {
    return static_cast<Real *>(scratch.states) +
           2 * ((direction * job.batch + row) * job.width + unit);
  }

  __device__ void fetch(int pass) {
    const recurrent_operand &from = job.operands[RECURRENT_X];
    int64_t at = x_offset + step_of(pass) * from.step;
    auto each = [&](auto read) {
      for (int gate = 0; gate < (Known ? Known : RECURRENT_MAX_GATES); gate++)
        x[gate] = read(Known || gate < job.params.kind ? gate * job.width : 0);
    };
    if (!IS_DOUBLE && from.type == PIPIT_FLOAT16) {
      each([&](int i) { return __uint_as_float((static_cast<uint16_t *>(from.data) + at)[i]); });
    } else {
      each([&](int i) { return (static_cast<Real *>(from.data) + at)[i]; });
    }
  }

  __device__ void begin(const recurrent_scratch &scratch, int first, int end) {
    const recurrent_operand *operands = job.operands, &own = operands[RECURRENT_DIAGONAL];
    x_offset = offset(operands[RECURRENT_X]), y_offset = offset(operands[RECURRENT_Y]);
    if (first < end) fetch(first);
    length = OP_MIN(recurrent_length(&job, row), INT32_MAX);
    if (first > 0) {
      hidden = saved(scratch)[0], memory = saved(scratch)[1];
    } else {
      hidden = load(operands[RECURRENT_FIRST_HIDDEN], offset(operands[RECURRENT_FIRST_HIDDEN]));
      memory = load(operands[RECURRENT_FIRST_CELL], offset(operands[RECURRENT_FIRST_CELL]));
    }
#pragma unroll
    for (int i = 0; i < 3; i++) {
      if (i == 0 || job.params.peepholes)
        diagonal[i] = load(own, direction * own.direction + i * job.width + unit);
    }
  }

  // Gives the next factor.
  __device__ Real update(int pass, const Real *products) {
    Real inputs[RECURRENT_MAX_GATES], next, new_hidden = hidden, new_memory = memory;
    bool half = !IS_DOUBLE && job.operands[RECURRENT_X].type == PIPIT_FLOAT16;
    for (int gate = 0; gate < RECURRENT_MAX_GATES; gate++)
      inputs[gate] = half ? op_half_to_float(__float_as_uint(x[gate])) : x[gate];
    const recurrent_params known = {static_cast<recurrent_kind>(Known)},
                           *params = Known ? &known : &job.params;
    if (Known || (!IS_DOUBLE && params->standard)) {
      next = update_standard(params, direction, pass, inputs, products, diagonal, &new_hidden,
                             &new_memory);
    } else {
      next =
          update_any(params, direction, pass, inputs, products, diagonal, &new_hidden, &new_memory);
    }
    bool running = step_of(pass) < length;
    if (running) hidden = new_hidden, memory = new_memory;
    return running ? next : hidden;
  }

  __device__ void write(int pass) const {
    const recurrent_operand &y = job.operands[RECURRENT_Y];
    store(y, y_offset + step_of(pass) * y.step, step_of(pass) < length ? hidden : 0);
  }

  // Leaves what the next launch needs, or else the last states.
  __device__ void end(const recurrent_scratch &scratch, int pass, Real next) const {
    if (pass < recurrent_passes(&job)) {
      saved(scratch)[0] = hidden, saved(scratch)[1] = memory;
      return store(scratch.factor, offset(scratch.factor) + pass % 2 * scratch.factor.step, next);
    }
    for (int i = RECURRENT_LAST_HIDDEN; i <= RECURRENT_LAST_CELL; i++) {
      Real state = i == RECURRENT_LAST_CELL ? memory : hidden;
      if (job.operands[i].type)
        store(job.operands[i], offset(job.operands[i]), length > 0 ? state : 0);
    }
  }
};

// The cells alone, one a thread, between the products of recurrent_matmul.
template <typename Real>
__global__ void update_cells(const __grid_constant__ recurrent_job job,
                             const __grid_constant__ recurrent_scratch scratch, int first,
                             int end) {
  int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  cell<Real> c = {job, static_cast<int>(blockIdx.y), static_cast<int>(index % job.width),
                  index / job.width};
  op_await_inputs();
  if (c.row >= job.batch) return;
  Real products[RECURRENT_MAX_GATES] = {};
  const Real *own = static_cast<Real *>(scratch.products.data) + c.offset(scratch.products);
#pragma unroll
  for (int gate = 0; gate < RECURRENT_MAX_GATES; gate++) {
    if (first < end && gate < job.params.kind) products[gate] = own[gate * job.width];
  }
  c.begin(scratch, first, end);
  Real next = first < end ? c.update(first, products) : c.hidden;
  if (first < end) c.write(first);
  c.end(scratch, end, next);
}

struct tiling {
  int kept, depth;    // how much of a slice of K is in registers, and all of it
  int units, slices;  // a block's threads
  int rows, blocks;   // `blocks` have all the units of `rows` sequences
  bool resident;      // one launch does every pass
  double cycles;      // a pass, by estimate

  __host__ __device__ int factor_floats() const { return slices * (depth + BANK_PADDING); }
  size_t shared_bytes() const {
    return rows * (units * slices * sizeof(float4) + 2 * factor_floats() * sizeof(float));
  }
};

// In shared memory, two factors that the passes take turns with. In a cluster, each has a barrier
// that counts its bytes. A block cannot overwrite one too early: it has had the other from every
// block, and they send that only after their products.
struct exchange {
  float *factors;
  int floats, blocks;
  uint32_t barriers;

  __device__ void open() const {
    int thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int i = thread; i < 2 * floats; i += blockDim.x * blockDim.y) factors[i] = 0;
    __syncthreads();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (blocks == 1) return;
    if (thread < 2) op_barrier_init(barriers + 8 * thread, 1);
    op_barrier_publish();
    op_cluster_share();
#endif
  }

  __device__ void send(int turn, int place, float value) const {
    float *own = factors + turn * floats + place;
    if (blocks == 1) *own = value;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (blocks == 1) return;
    for (int rank = 0; rank < blocks; rank++) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
              op_cluster_address(op_shared_address(own), rank)),
          "r"(__float_as_uint(value)), "r"(op_cluster_address(barriers + 8 * turn, rank))
          : "memory");
    }
#endif
  }

  __device__ const float *receive(int pass, int bytes) const {
    __syncthreads();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (blocks > 1) {
      if (threadIdx.x + threadIdx.y == 0) op_barrier_expect(barriers + 8 * (pass & 1), bytes);
      op_barrier_wait(barriers + 8 * (pass & 1), pass >> 1 & 1);
    }
#endif
    return factors + (pass & 1) * floats;
  }
};

template <typename T>
__device__ __forceinline__ float4 load_gates(const T *from) {
  op_vector<T, 4> gates;
  op_load<4>(gates.words, from);
  return {gates[0], gates[1], gates[2], gates[3]};
}

__device__ __forceinline__ float4 added(float4 sums, float4 gates, float factor) {
  return {sums.x + gates.x * factor, sums.y + gates.y * factor, sums.z + gates.z * factor,
          sums.w + gates.w * factor};
}

template <int Kept, int Known>
__global__ void __launch_bounds__(MAX_THREADS, Kept == DEEP ? 1 : 2)
    recur(const __grid_constant__ recurrent_job job,
          const __grid_constant__ recurrent_scratch scratch, const tiling tile,
          bool constant_weights, int first, int end) {
  extern __shared__ float4 partials[];  // [rows][slices][units]
  __shared__ uint64_t barriers[2];
  int width = job.width, direction = blockIdx.y, slice = threadIdx.y;
  int threads = tile.units * tile.slices, thread = slice * tile.units + threadIdx.x;
  int unit = blockIdx.x % tile.blocks * tile.units + threadIdx.x;
  int first_row = blockIdx.x / tile.blocks * tile.rows;
  int rows = OP_MIN(tile.rows, static_cast<int>(job.batch) - first_row);
  int depth = OP_MIN(tile.depth, width - slice * tile.depth);
  auto place_of = [&](int row, int k) {
    return row * tile.factor_floats() + k + k / tile.depth * BANK_PADDING;
  };

  if (!constant_weights) op_await_inputs();
  const recurrent_operand &weights = job.operands[RECURRENT_WEIGHTS];
  int64_t own_weights =
      ((direction * int64_t{width} + slice * tile.depth) * width + OP_MIN(unit, width - 1)) * 4;
  float4 kept[Kept];
  op_with_type<true>(weights.type, [&](auto type) {
    const auto *from = static_cast<const decltype(type) *>(weights.data) + own_weights;
#pragma unroll
    for (int k = 0; k < Kept; k++) kept[k] = load_gates(from + OP_MIN(k, depth - 1) * width * 4);
  });
#pragma unroll
  for (int k = 0; k < Kept; k++) kept[k] = k < depth ? kept[k] : float4{};
  const exchange shared = {reinterpret_cast<float *>(partials + tile.rows * threads),
                           tile.rows * tile.factor_floats(), tile.resident ? tile.blocks : 1,
                           op_shared_address(barriers)};
  shared.open();
  cell<float, Known> c = {job, direction, unit, first_row + slice};
  bool has_cell = slice < rows && unit < width;
  int place = place_of(slice, unit), chunks = OP_CEIL_DIV(width, 4);
  op_await_inputs();

  for (int i = thread; !tile.resident && first < end && i < rows * chunks; i += threads) {
    int row = i / chunks, k = i % chunks * 4;
    op_copy_async_part(
        op_shared_address(shared.factors + (first & 1) * shared.floats + place_of(row, k)),
        static_cast<float *>(scratch.factor.data) +
            recurrent_offset(&scratch.factor, first & 1, direction, first_row + row) + k,
        4 * OP_MIN(width - k, 4));
  }
  op_copy_commit();
  if (has_cell) c.begin(scratch, first, end);
  if (has_cell && tile.resident) shared.send(0, place, c.hidden);
  float next = c.hidden;
  op_copy_wait<0>();

  for (int pass = first; pass < end; pass++) {
    const float *factor =
        shared.receive(pass, rows * width * 4) + slice * (tile.depth + BANK_PADDING);
#pragma unroll 1
    for (int row = 0; row < rows; row++, factor += tile.factor_floats()) {
      float4 sums = {};
      auto held = *reinterpret_cast<const op_array<float, Kept> *>(factor);
#pragma unroll
      for (int k = 0; k < Kept; k++) sums = added(sums, kept[k], held.at[k]);
      if (Kept == DEEP && depth > Kept) {
        op_with_type<true>(weights.type, [&](auto type) {
          const auto *from = static_cast<const decltype(type) *>(weights.data) + own_weights;
#pragma unroll 8
          for (int k = Kept; k < depth; k++)
            sums = added(sums, load_gates(from + k * width * 4), factor[k]);
        });
      }
      partials[row * threads + thread] = sums;
    }
    __syncthreads();
    if (!has_cell) continue;
    float4 sums = {};
    const float4 *part = partials + slice * threads + threadIdx.x;
#pragma unroll 1
    for (int left = tile.slices; left > 0; left -= 4, part += 4 * tile.units) {
      float4 parts[4];
      for (int i = 0; i < 4; i++) parts[i] = part[OP_MIN(i, left - 1) * tile.units];
      for (int i = 0; i < 4; i++) sums = i == 0 || i < left ? added(sums, parts[i], 1) : sums;
    }
    const float products[] = {sums.x, sums.y, sums.z, sums.w};
    next = c.update(pass, products);
    if (pass + 1 < end) shared.send((pass + 1) & 1, place, next), c.fetch(pass + 1);
    c.write(pass);
  }
  if (has_cell) c.end(scratch, end, next);
}

template <int Kept>
auto kernel_for(const recurrent_params &params) {
  bool known = params.standard && !params.resets_first && !params.peepholes && !params.input_forget;
  if (known && params.kind == RECURRENT_LSTM) return recur<Kept, RECURRENT_LSTM>;
  return known && params.kind == RECURRENT_GRU ? recur<Kept, RECURRENT_GRU> : recur<Kept, 0>;
}

// A pass's costs in cycles, as measured on an H100. Those of rows and of K are for four warps.
constexpr double CELL_CYCLES = 650, SLICE_CYCLES = 20, CLUSTER_CYCLES = 300;
constexpr double ROW_CYCLES = 50, KEPT_K_CYCLES = 5, STREAMED_K_CYCLES = 26;
constexpr double LAUNCH_CYCLES = 1800, LAUNCH_ROW_CYCLES = 140, LAUNCH_LEAST_CYCLES = 5000;
constexpr double LOADED_K_CYCLES = 20;  // for each byte of a weight
constexpr double MATMUL_CYCLES = 6700, MATMUL_CELL_CYCLES = 4, MATMUL_PRODUCT_CYCLES = 0.0025;
constexpr double MATMUL_HALF_CYCLES = 0.11, MATMUL_FLOAT_CYCLES = 0.62;  // for each weight
constexpr int MAX_STREAMED_BYTES = 128 << 10;                            // they must stay in L1

pipit_type weight_type(const op_call *call) {
  return call->math == OP_MATH_FP16 ? PIPIT_FLOAT16 : call->inputs[RECURRENT_WEIGHTS].type;
}

double estimate(const recurrent_job &job, const tiling &tile, int weight_bytes,
                const op_target *target) {
  int warps = OP_CEIL_DIV(tile.units * tile.slices, 32), cluster = tile.resident ? tile.blocks : 1;
  int usable = target->multiprocessors, at_once = (tile.kept == DEEP ? 8 : 16) / warps;
  if (cluster > 2) usable = OP_MAX(usable * 15 / 16 / cluster, 1) * cluster;  // they leave gaps
  int64_t all_blocks = tile.blocks * job.directions * OP_CEIL_DIV(job.batch, tile.rows);
  int64_t blocks = OP_CEIL_DIV(all_blocks, usable), warpgroups = OP_CEIL_DIV(blocks * warps, 4);
  double row =
      ROW_CYCLES + tile.kept * KEPT_K_CYCLES + (tile.depth - tile.kept) * STREAMED_K_CYCLES;
  double wave = CELL_CYCLES + tile.slices * SLICE_CYCLES + (cluster > 1) * CLUSTER_CYCLES;
  double pass = OP_CEIL_DIV(blocks, at_once) * wave + warpgroups * tile.rows * row;
  double loading = warpgroups * tile.depth * weight_bytes * LOADED_K_CYCLES;
  if (tile.resident) return pass + loading / recurrent_passes(&job);
  if (target->sm90 && 2 * all_blocks <= usable * at_once) loading = 0;  // two launches fit
  return OP_MAX(pass + loading + LAUNCH_CYCLES + warpgroups * tile.rows * LAUNCH_ROW_CYCLES,
                LAUNCH_LEAST_CYCLES);
}

// The fastest tiling, or one of no blocks if recurrent_matmul is faster still.
tiling choose_tiling(const op_call *call, const op_target *target) {
  recurrent_job job = recurrent_job_make(call);
  int width = job.width, weight_bytes = pipit_type_size(weight_type(call));
  double units = 1.0 * job.directions * width / target->multiprocessors,
         weights = units * job.params.kind * width;
  tiling best = {};
  best.cycles = MATMUL_CYCLES +
                weights * (weight_bytes == 2 ? MATMUL_HALF_CYCLES : MATMUL_FLOAT_CYCLES) +
                job.batch * (units * MATMUL_CELL_CYCLES + weights * MATMUL_PRODUCT_CYCLES);
  int largest_cluster = target->sm90a ? OP_MIN(target->largest_cluster, MAX_CLUSTER) : 1;
  size_t room = OP_MIN(target->shared_memory - 1024, size_t{MAX_SHARED_BYTES});  // beside barriers
  for (int kept : {SHALLOW, DEEP}) {
    // A cluster of no blocks stands for a launch a pass.
    for (int cluster = 0; cluster <= largest_cluster; cluster++) {
      tiling tile = {kept};
      tile.resident = cluster > 0;
      tile.units =
          cluster ? OP_CEIL_DIV(width, cluster) : OP_MAX(MAX_THREADS / OP_CEIL_DIV(width, kept), 4);
      if (tile.units > MAX_THREADS) continue;
      tile.depth = OP_MAX(OP_ROUND_UP(OP_CEIL_DIV(width, MAX_THREADS / tile.units), 4), kept);
      tile.slices = OP_CEIL_DIV(width, tile.depth);
      tile.blocks = OP_CEIL_DIV(width, tile.units);
      int streamed = (tile.depth - kept) * tile.units * tile.slices * 4 * weight_bytes;
      if (streamed > (kept == DEEP ? MAX_STREAMED_BYTES : 0)) continue;
      for (tile.rows = 1; tile.rows <= OP_MIN(tile.slices, job.batch); tile.rows++) {
        if (tile.shared_bytes() >= room) break;
        tile.cycles = estimate(job, tile, weight_bytes, target);
        if (tile.cycles < best.cycles) best = tile;
      }
    }
  }
  return best;
}

bool supports(const op_call *call, const op_target *target) {
  const pipit_tensor *x = &call->inputs[RECURRENT_X];
  int64_t count = pipit_tensor_count(x);
  return OP_TYPE_IN(x->type, OP_FAST_FLOATS) && count > 0 && count < 1 << 30 &&
         pipit_tensor_count(&call->inputs[RECURRENT_WEIGHTS]) < 1 << 28 &&
         choose_tiling(call, target).blocks;
}

// The two factors that launches take turns with, and after them the states.
pipit_tensor factors_of(const op_call *call) {
  pipit_tensor factors = call->outputs[0];
  const int order[] = {0, 1, 2, 3};
  factors.type = PIPIT_FLOAT32, factors.shape[0] = 2, factors.data = call->workspace;
  op_layout_ordered(&factors, order, 4);
  return factors;
}

// A unit's gates are one vector, and a warp's units are neighbours.
void arrange(op_call *call, const op_target *target) {
  const int order[] = {0, 3, 2, 1};
  recurrent_arrange(call);
  call->inputs[RECURRENT_WEIGHTS].type = weight_type(call);
  op_layout_ordered(&call->inputs[RECURRENT_WEIGHTS], order, 4);
  if (!choose_tiling(call, target).resident)
    call->workspace_size = 4 * factors_of(call).strides[0] * sizeof(float);
}

pipit_status run(const op_call *call, const op_context *context) {
  recurrent_job job = recurrent_job_make(call);
  tiling tile = choose_tiling(call, &context->target);
  op_grid grid = {dim3(tile.blocks * OP_CEIL_DIV(job.batch, tile.rows), job.directions),
                  dim3(tile.units, tile.slices), tile.shared_bytes(),
                  dim3(tile.resident ? tile.blocks : 1)};
  auto kernel = tile.kept == DEEP ? kernel_for<DEEP>(job.params) : kernel_for<SHALLOW>(job.params);
  recurrent_scratch scratch = {};
  auto launch = [&](int first, int end) {
    return op_launch(context, kernel, grid, job, scratch, tile,
                     static_cast<bool>(call->constant_inputs >> RECURRENT_WEIGHTS & 1), first, end);
  };
  if (tile.resident) return launch(0, recurrent_passes(&job));
  pipit_tensor factors = factors_of(call);
  scratch = {static_cast<float *>(call->workspace) + 2 * factors.strides[0],
             recurrent_operand_make(&factors)};
  for (int end = 0; end <= recurrent_passes(&job); end++) OP_TRY(launch(OP_MAX(end - 1, 0), end));
  return PIPIT_OK;
}

}  // namespace

const op_kernel recurrent_fused = {"recurrent_fused", OP_CUDA, supports,
                                   arrange,           run,     1u << RECURRENT_WEIGHTS};

pipit_status recurrent_launch_cells(const op_context *context, const recurrent_job *job,
                                    const recurrent_scratch *scratch, int first, int end) {
  bool doubles = scratch->products.type == PIPIT_FLOAT64;
  dim3 blocks(OP_CEIL_DIV(job->batch * job->width, MAX_THREADS), job->directions);
  return op_launch(context, doubles ? update_cells<double> : update_cells<float>,
                   {blocks, MAX_THREADS}, *job, *scratch, first, end);
}
