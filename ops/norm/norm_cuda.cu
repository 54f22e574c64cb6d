#include <initializer_list>

#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/ptx.cuh"
#include "ops/cuda/team.cuh"
#include "ops/norm/norm.h"

namespace {

// For each multiprocessor: about what it has in progress.
constexpr int PREFETCH_ELEMENTS = 16384;

struct row_hints {
  bool constant_weights;
  int rows_ahead;  // at which to fetch into L2, or 0
};

// One thread's part of a row: VECTORS vectors, a team's width apart. A row that its team can hold
// is read once; a longer one is read again on each pass. A TYPE promises that every operand of the
// row's size has that type, and with whole vectors that the row is held. This leaves far fewer
// instructions.
template <int WIDTH, int VECTORS, pipit_type TYPE>
struct row_part {
  static constexpr bool ALWAYS_HELD = VECTORS == 1 || (WIDTH > 1 && TYPE != PIPIT_NO_TYPE);
  const norm_job &job;
  bool adds_residual;
  unsigned vectors;  // in the row; 0 for a team beyond the last row
  int64_t start[OP_WALK_OPERANDS];
  float values[VECTORS][WIDTH];

  __device__ __forceinline__ row_part(const norm_job &job, bool adds_residual)
      : job(job), adds_residual(adds_residual) {
    vectors =
        op_team_line() < job.rows.starts.count ? static_cast<unsigned>(job.rows.length) / WIDTH : 0;
    op_walk_offsets(&job.rows.starts, op_team_line(), start);
  }

  __device__ int64_t offset(int operand, unsigned vector) const {
    return start[operand] + vector * (WIDTH == 1 ? job.rows.steps[operand] : WIDTH);
  }

  __device__ __forceinline__ void load(unsigned first) {
    op_elements x = op_known_as<TYPE>(job.x), residual = op_known_as<TYPE>(job.residual);
    op_any_vector<WIDTH> xs[VECTORS] = {}, residuals[VECTORS] = {};
#pragma unroll
    for (unsigned p = 0, vector = first; p < VECTORS; p++, vector += blockDim.y) {
      if (vector < vectors) xs[p].load(x, offset(NORM_AT_X, vector));
      if (vector < vectors && adds_residual)
        residuals[p].load(residual, offset(NORM_AT_RESIDUAL, vector));
    }
#pragma unroll
    for (int p = 0; p < VECTORS; p++) xs[p].widen_to(x, values[p]);
#pragma unroll
    for (int p = 0; p < VECTORS && adds_residual; p++) {
      float addends[WIDTH];
      residuals[p].widen_to(residual, addends);
      for (int i = 0; i < WIDTH; i++) values[p][i] += addends[i];
    }
  }

  // Keeps the memory busy while this team adds up and stores, with no more registers.
  __device__ __forceinline__ void prefetch(int rows_ahead) const {
    if (rows_ahead == 0 || op_team_line() + rows_ahead >= job.rows.starts.count) return;
    int64_t row = start[NORM_AT_X] + rows_ahead * job.rows.starts.strides[NORM_AT_X][0];
    unsigned vector = 4 * threadIdx.y;  // L2 fetches 64 bytes
    if (vector < vectors)
      op_prefetch(static_cast<const __half *>(job.x.data) + row + vector * WIDTH);
  }

  __device__ __forceinline__ void store(op_elements to, unsigned vector,
                                        const float *results) const {
    op_any_store<WIDTH>(op_known_as<TYPE>(to), offset(NORM_AT_Y, vector), results);
  }

  // Calls visit(values, vector) for each of this thread's vectors.
  template <bool IS_FIRST, typename Visit>
  __device__ __forceinline__ void pass(Visit visit) {
    unsigned first = threadIdx.y;
    do {
      if (IS_FIRST || (!ALWAYS_HELD && vectors > VECTORS * blockDim.y)) load(first);
#pragma unroll
      for (int p = 0; p < VECTORS; p++, first += blockDim.y) {
        if (first < vectors) visit(values[p], first);
      }
    } while (!ALWAYS_HELD && first < vectors);
  }
};

// For x <= 0. Its error is that of rounding x.
__device__ __forceinline__ float exponential(float x) {
  return op_fast_exp2(x * static_cast<float>(M_LOG2E));
}

template <int WIDTH, int VECTORS, pipit_type TYPE>
__global__ void __launch_bounds__(OP_TEAM_THREADS)
    softmax_kernel(const __grid_constant__ norm_job job, row_hints) {
  __shared__ float exchange[2][OP_TEAM_THREADS];
  row_part<WIDTH, VECTORS, TYPE> row(job, false);
  float largest[1] = {-INFINITY}, total[1] = {0};
  op_await_inputs();
  row.template pass<true>([&](float(&values)[WIDTH], unsigned) {
    for (float x : values) largest[0] = fmaxf(largest[0], x);
  });
  op_team_reduce(largest, exchange[0], op_maximum());
  row.template pass<false>([&](float(&values)[WIDTH], unsigned) {
    for (float x : values) total[0] += exponential(x - largest[0]);
  });
  op_team_reduce(total, exchange[1], op_sum());
  bool logarithm = job.kind == NORM_LOG_SOFTMAX;
  float term = logarithm ? logf(total[0]) : 1 / total[0];
  row.template pass<false>([&](float(&values)[WIDTH], unsigned vector) {
    for (float &x : values)
      x = logarithm ? x - largest[0] - term : exponential(x - largest[0]) * term;
    row.store(job.y, vector, values);
  });
}

// Softmax over gapless rows that are no whole vectors. A warp holds ROWS of them, with every
// address a constant offset from its row's start.
template <typename T, int ELEMENTS, int ROWS>
__global__ void odd_softmax_kernel(const __grid_constant__ norm_job job) {
  int64_t first = (int64_t{blockIdx.x} * blockDim.y + threadIdx.y) * ROWS;
  int left[ROWS];
  uint32_t words[ROWS][ELEMENTS];
  auto start_of = [&](op_elements elements, int operand, int row) {
    return static_cast<T *>(elements.data) + (first + row) * job.rows.starts.strides[operand][0] +
           threadIdx.x;
  };
  auto over_warp = [](float value, auto combine) {
    for (int lanes = 1; lanes < 32; lanes *= 2)
      value = combine(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
  };
  op_await_inputs();
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    left[row] =
        first + row < job.rows.starts.count ? static_cast<int>(job.rows.length) - threadIdx.x : 0;
    const T *x = start_of(job.x, NORM_AT_X, row);
#pragma unroll
    for (int i = 0; i < ELEMENTS; i++) {
      words[row][i] = sizeof(T) == 2 ? 0xfc00 : 0xff800000;  // -infinity
      if (32 * i < left[row]) op_load<1>(&words[row][i], x + 32 * i);
    }
  }
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    float values[ELEMENTS], largest = -INFINITY, total = 0;
    for (int i = 0; i < ELEMENTS; i++) values[i] = op_traits<T>::widen(&words[row][i], 0);
    for (int i = 0; i < ELEMENTS; i++) largest = fmaxf(largest, values[i]);
    largest = over_warp(largest, op_maximum());
    for (int i = 0; i < ELEMENTS; i++) total += values[i] = exponential(values[i] - largest);
    float inverse = __fdividef(1, over_warp(total, op_sum()));
    T *y = start_of(job.y, NORM_AT_Y, row);
#pragma unroll
    for (int i = 0; i < ELEMENTS; i++) {
      if (32 * i < left[row]) y[32 * i] = values[i] * inverse;
    }
  }
}

constexpr int ODD_SOFTMAX_LONGEST = 1024;

bool is_odd_softmax(const norm_job &job) {
  const op_lines &rows = job.rows;
  return job.kind == NORM_SOFTMAX && job.x.type == job.y.type && rows.starts.rank == 1 &&
         rows.steps[NORM_AT_X] == 1 && rows.steps[NORM_AT_Y] == 1 && rows.length > 32 &&
         rows.length <= ODD_SOFTMAX_LONGEST;
}

template <typename T, int ELEMENTS = 2>
pipit_status launch_odd_softmax(const norm_job &job, const op_context *context) {
  if constexpr (32 * ELEMENTS < ODD_SOFTMAX_LONGEST) {
    if (job.rows.length > 32 * ELEMENTS) return launch_odd_softmax<T, 2 * ELEMENTS>(job, context);
  }
  constexpr int WARPS = 4, ROWS = ELEMENTS <= 8 ? 2 : 1;
  op_grid grid = {dim3(OP_CEIL_DIV(job.rows.starts.count, WARPS * ROWS)), dim3(32, WARPS)};
  return op_launch(context, odd_softmax_kernel<T, ELEMENTS, ROWS>, grid, job);
}

__device__ float inverse_spread(const norm_job &job, float total, float inverse_length) {
  if (job.kind <= NORM_RMS) return rsqrtf(total * inverse_length + job.epsilon);
  if (total == 0) return 1;
  return job.kind == NORM_L1 ? 1 / total : rsqrtf(total);
}

template <int WIDTH>
__device__ __forceinline__ void load_weights(op_elements from, unsigned vector, float absent,
                                             float (&weights)[WIDTH]) {
  for (float &weight : weights) weight = absent;
  if (!from.data) return;
  op_any_vector<WIDTH> loaded;
  loaded.load(op_known_as<PIPIT_FLOAT32>(from), vector * WIDTH);
  loaded.widen_to(op_known_as<PIPIT_FLOAT32>(from), weights);
}

template <int WIDTH, int VECTORS, pipit_type TYPE>
__global__ void __launch_bounds__(OP_TEAM_THREADS)
    norm_kernel(const __grid_constant__ norm_job job, row_hints hints) {
  __shared__ float exchange[2][OP_TEAM_THREADS];
  row_part<WIDTH, VECTORS, TYPE> row(job, job.residual.data);
  float scale[WIDTH], bias[WIDTH], mean[1] = {0}, total[1] = {0};
  auto load_affine = [&](unsigned vector) {
    load_weights(job.scale, vector, 1, scale);
    load_weights(job.bias, vector, 0, bias);
  };
  float length = static_cast<int>(job.rows.length), inverse_length = 1 / length;
  // With one vector a thread, the weights arrive while the previous kernel still runs.
  if (VECTORS == 1 && !hints.constant_weights) op_await_inputs();
  if (VECTORS == 1) load_affine(threadIdx.y < row.vectors ? threadIdx.y : 0);
  op_await_inputs();
  if (VECTORS > 1 && TYPE == PIPIT_FLOAT16) row.prefetch(hints.rows_ahead);
  row.template pass<true>([&](float(&values)[WIDTH], unsigned vector) {
    for (float x : values) mean[0] += x;
    if (job.sum.data) row.store(job.sum, vector, values);
  });
  if (job.kind == NORM_LAYER) op_team_reduce(mean, exchange[0], op_sum());
  // The second term corrects the quotient's rounding, so that a constant row is centred exactly.
  float centre = mean[0] * inverse_length;
  centre = job.kind == NORM_LAYER ? centre + fmaf(-centre, length, mean[0]) * inverse_length : 0;
  row.template pass<false>([&](float(&values)[WIDTH], unsigned) {
    if (job.kind == NORM_L1) {
      for (float x : values) total[0] += fabsf(x);
    } else {
      for (float x : values) total[0] += (x - centre) * (x - centre);
    }
  });
  op_team_reduce(total, exchange[1], op_sum());
  float factor = inverse_spread(job, total[0], inverse_length);
  row.template pass<false>([&](float(&values)[WIDTH], unsigned vector) {
    if (VECTORS > 1) load_affine(vector);
    for (int i = 0; i < WIDTH; i++) values[i] = (values[i] - centre) * factor * scale[i] + bias[i];
    row.store(job.y, vector, values);
  });
  if (row.vectors == 0 || threadIdx.y != 0) return;
  int64_t at = row.start[NORM_AT_STATISTICS];
  if (job.mean.data) static_cast<float *>(job.mean.data)[at] = centre;
  if (job.inverse_deviation.data) static_cast<float *>(job.inverse_deviation.data)[at] = factor;
}

bool rows_are_vectors(const norm_job &job) {
  const op_walk &starts = job.rows.starts;
  auto fits = [&](op_elements elements, int operand) {
    return !elements.data || (job.rows.steps[operand] == 1 &&
                              op_vectors_align(elements, starts.strides[operand], starts.rank));
  };
  return job.rows.length % OP_VECTOR == 0 && fits(job.x, NORM_AT_X) && fits(job.y, NORM_AT_Y) &&
         fits(job.sum, NORM_AT_Y) && fits(job.residual, NORM_AT_RESIDUAL) &&
         op_vectors_align(job.scale, nullptr, 0) && op_vectors_align(job.bias, nullptr, 0);
}

struct row_kernel {
  void (*function)(norm_job, row_hints);
  int elements;  // that a thread holds
};

template <int WIDTH, int VECTORS, pipit_type TYPE = PIPIT_NO_TYPE>
row_kernel kernel_of(bool softmax) {
  return {softmax ? softmax_kernel<WIDTH, VECTORS, TYPE> : norm_kernel<WIDTH, VECTORS, TYPE>,
          WIDTH * VECTORS};
}

// Few elements for each thread end soonest, as long as all the threads run at once.
row_kernel choose_kernel(const norm_job &job, const op_target &target) {
  int64_t length = job.rows.length, threads = 1024 * target.multiprocessors;
  auto is_small = [&](int elements) {
    return length <= elements * OP_TEAM_THREADS &&
           length * job.rows.starts.count <= elements * threads;
  };
  auto all_are = [&](pipit_type type) {
    bool same = true;
    for (op_elements operand : {job.x, job.residual, job.y, job.sum})
      same &= !operand.data || operand.type == type;
    return same;
  };
  bool softmax = job.kind >= NORM_SOFTMAX, halves = all_are(PIPIT_FLOAT16);
  if (!rows_are_vectors(job)) {
    bool many = softmax && length > 8 && !is_small(4);
    if (many && halves) return {softmax_kernel<1, 16, PIPIT_FLOAT16>, 16};
    if (many && all_are(PIPIT_FLOAT32)) return {softmax_kernel<1, 16, PIPIT_FLOAT32>, 16};
    return kernel_of<1, 4>(softmax);
  }
  if (is_small(OP_VECTOR))
    return halves ? kernel_of<OP_VECTOR, 1, PIPIT_FLOAT16>(softmax)
                  : kernel_of<OP_VECTOR, 1>(softmax);
  if (!halves || length > 4 * OP_VECTOR * OP_TEAM_THREADS) return kernel_of<OP_VECTOR, 4>(softmax);
  // Half of a norm's instructions run once in each thread, so three vectors must need no more
  // threads.
  int64_t team = op_team_grid(1, OP_CEIL_DIV(length, 4 * OP_VECTOR), 1).threads.y;
  if (!softmax && length <= 3 * OP_VECTOR * team)
    return {norm_kernel<OP_VECTOR, 3, PIPIT_FLOAT16>, 3 * OP_VECTOR};
  return kernel_of<OP_VECTOR, 4, PIPIT_FLOAT16>(softmax);
}

pipit_status run_teams(const op_call *call, const op_context *context) {
  norm_job job = norm_job_make(call);
  if (is_odd_softmax(job) && !rows_are_vectors(job)) {
    return job.x.type == PIPIT_FLOAT16 ? launch_odd_softmax<__half>(job, context)
                                       : launch_odd_softmax<float>(job, context);
  }
  row_kernel kernel = choose_kernel(job, context->target);
  const op_walk &starts = job.rows.starts;
  bool adjacent = starts.strides[NORM_AT_X][starts.rank - 1] == 1;
  int across = !adjacent ? 1 : job.rows.length > 128 ? 8 : 32;
  unsigned weights =
      (job.scale.data ? 1u << NORM_SCALE : 0) | (job.bias.data ? 1u << NORM_BIAS : 0);
  int64_t ahead = PREFETCH_ELEMENTS * context->target.multiprocessors / job.rows.length;
  row_hints hints = {(call->constant_inputs & weights) == weights,
                     starts.rank == 1 ? static_cast<int>(ahead) : 0};
  return op_launch(
      context, kernel.function,
      op_team_grid(starts.count, OP_CEIL_DIV(job.rows.length, kernel.elements), across), job,
      hints);
}

// Long rows that are interleaved would leave most of the card idle, so they are gathered first.
void arrange_teams(op_call *call, const op_target *target) {
  const norm_params *params = static_cast<const norm_params *>(call->params);
  pipit_tensor *x = &call->inputs[NORM_X];
  int last = params->end_axis - 1;
  if (last == x->rank - 1 && op_tensor_extent(x, params->first_axis, x->rank) > 2048 &&
      x->shape[last] > 1 && x->strides[last] != 1) {
    op_layout_dense(x);
  }
  for (int i = NORM_SCALE; i <= NORM_BIAS && i < call->input_count; i++) {
    if (op_present(&call->inputs[i])) call->inputs[i].type = PIPIT_FLOAT32;
  }
  norm_arrange(call, target);
}

pipit_status run_each(const op_call *call, const op_context *context) {
  norm_job job = norm_job_make(call);
  return OP_CUDA_EACH(context, norm_row, job, job.rows.starts.count);
}

}  // namespace

const op_kernel norm_cuda_teams = {"norm_teams", OP_CUDA, op_vectors_support, arrange_teams,
                                   run_teams};
const op_kernel norm_cuda_each = {"norm_each", OP_CUDA, nullptr, norm_arrange, run_each};
