#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/team.cuh"
#include "ops/reduce/reduce.h"

namespace {

constexpr int BATCH = 4;  // loads that a thread has under way

struct product {
  static constexpr float identity = 1;
  __device__ float operator()(float a, float b) const { return a * b; }
};

struct log_add_exp {
  static constexpr float identity = -INFINITY;
  __device__ float operator()(float a, float b) const {
    return fmaxf(a, b) + log1pf(a == b ? 1 : expf(-fabsf(a - b)));
  }
};

// What one launch does to each element before combining them, and to each total afterwards: the
// first and the last step of these kinds. REDUCE_SUM has neither.
struct reduce_steps {
  reduce_kind first, last;
  float count;          // what a mean divides by
  int64_t part_stride;  // between the totals of blocks that share a line
};

struct reduce_pass {
  reduce_steps steps;
  bool vectors_of_lines;  // a vector holds one element each of eight lines, not eight of one
  op_elements x, y;
  op_short_walk<2> kept;
  op_short_walk<1> reduced;
};

// A minimum is the negated maximum of the negations.
__device__ float first_step(reduce_kind kind, float x) {
  bool squares = kind == REDUCE_SUM_SQUARE || kind == REDUCE_L2;
  return kind == REDUCE_L1 ? fabsf(x) : x * (squares ? x : kind == REDUCE_MIN ? -1.0f : 1.0f);
}

__device__ __noinline__ float root_or_logarithm(reduce_kind kind, float total) {
  return kind == REDUCE_L2 ? sqrtf(total) : logf(total);
}

template <int WIDTH>
__device__ void store_totals(const reduce_pass &pass, int offset, float (&totals)[WIDTH]) {
  reduce_kind kind = pass.steps.last;
  float factor = kind == REDUCE_MEAN ? 1 / pass.steps.count : kind == REDUCE_MIN ? -1 : 1;
  for (float &total : totals) total *= factor;
  if (kind == REDUCE_L2 || kind == REDUCE_LOG_SUM) {
    for (float &total : totals) total = root_or_logarithm(kind, total);
  }
  op_any_store<WIDTH>(pass.y, offset + blockIdx.y * pass.steps.part_stride, totals);
}

template <int WIDTH, typename Combine>
__global__ void __launch_bounds__(OP_TEAM_THREADS)
    reduce_kernel(const __grid_constant__ reduce_pass pass) {
  __shared__ float exchange[WIDTH * OP_TEAM_THREADS];
  Combine combine;
  bool live = op_team_line() < pass.kept.count;
  unsigned count = live ? pass.reduced.count : 0, members = gridDim.y * blockDim.y;
  unsigned first = blockIdx.y * blockDim.y + threadIdx.y;
  int start[2][1], at[1][BATCH];
  pass.kept.offsets(op_team_line(), 0, start);
  pass.reduced.offsets(first, members, at);
  bool is_plain = pass.steps.first <= REDUCE_MEAN || pass.steps.first == REDUCE_MAX;
  float totals[WIDTH], values[WIDTH];
  for (float &total : totals) total = Combine::identity;
  op_await_inputs();
  while (first < count) {
    op_any_vector<WIDTH> vectors[BATCH] = {};
#pragma unroll
    for (int b = 0; b < BATCH; b++) vectors[b].load(pass.x, start[0][0] + at[0][b]);
    pass.reduced.offsets(first + BATCH * members, members, at);
#pragma unroll
    for (int b = 0; b < BATCH; b++, first += members) {
      if (first >= count) break;
      vectors[b].widen_to(pass.x, values);
      if (!is_plain) {
        for (float &value : values) value = first_step(pass.steps.first, value);
      }
      for (int i = 0; i < WIDTH; i++) totals[i] = combine(totals[i], values[i]);
    }
  }
  bool stores = live && threadIdx.y == 0;
  if (WIDTH > 1 && pass.vectors_of_lines) {
    op_team_reduce(totals, exchange, combine);
    if (stores) store_totals(pass, start[1][0], totals);
    return;
  }
  float total[1] = {totals[0]};
  for (int i = 1; i < WIDTH; i++) total[0] = combine(total[0], totals[i]);
  op_team_reduce(total, exchange, combine);
  if (stores) store_totals(pass, start[1][0], total);
}

struct reduce_launch {
  reduce_pass pass;
  void (*kernel)(reduce_pass);
  op_grid grid;
};

reduce_launch choose_launch(const reduce_job &job, reduce_steps steps, const op_target &target) {
  bool has_vectors = job.kind != REDUCE_PRODUCT && job.kind != REDUCE_LOG_SUM_EXP;
  bool along = has_vectors && op_vectors_fit(job.x, job.reduced, 0) &&
               op_vectors_align(job.x, job.kept.strides[0], job.kept.rank);
  bool of_lines = has_vectors && op_vectors_fit(job.x, job.kept, 0) &&
                  op_vectors_fit(job.y, job.kept, 1) &&
                  op_vectors_align(job.x, job.reduced.strides[0], job.reduced.rank);
  reduce_pass pass = {steps,
                      of_lines,
                      job.x,
                      job.y,
                      {job.kept, of_lines ? OP_VECTOR : 1},
                      {job.reduced, along ? OP_VECTOR : 1}};
  bool adjacent = job.kept.strides[0][job.kept.rank - 1] == 1, vectorised = along || of_lines;
  int across = !adjacent ? 1 : vectorised ? 8 : 32;
  // One batch for each thread ends soonest. Once that overfills the card, longer-lived threads win.
  int64_t waves =
      int64_t{pass.kept.count} * pass.reduced.count / (BATCH * 1024 * target.multiprocessors);
  int64_t share = BATCH * OP_MAX(1, OP_MIN(waves, 4));
  int64_t members = OP_MIN(OP_CEIL_DIV(pass.reduced.count, share), 256 / across);
  op_grid grid = op_team_grid(pass.kept.count, members, across);
  switch (job.kind) {
    case REDUCE_PRODUCT: return {pass, reduce_kernel<1, product>, grid};
    case REDUCE_LOG_SUM_EXP: return {pass, reduce_kernel<1, log_add_exp>, grid};
    case REDUCE_MAX:
    case REDUCE_MIN:
      return {pass,
              vectorised ? reduce_kernel<OP_VECTOR, op_maximum> : reduce_kernel<1, op_maximum>,
              grid};
    default:
      return {pass, vectorised ? reduce_kernel<OP_VECTOR, op_sum> : reduce_kernel<1, op_sum>, grid};
  }
}

pipit_status run_each(const op_call *call, const op_context *context) {
  reduce_job job = reduce_job_make(call);
  return OP_CUDA_EACH(context, reduce_element, job, job.kept.count);
}

// Lines that are few and long are shared among blocks, whose totals a second launch reduces.
void arrange_teams(op_call *call, const op_target *target) {
  const pipit_tensor *x = &call->inputs[0];
  pipit_tensor *y = &call->outputs[0];
  if (y->rank == x->rank) op_layout_like(y, x);
  int64_t lines = pipit_tensor_count(y), count = pipit_tensor_count(x);
  if (count <= 128 * lines || lines > 128 * target->multiprocessors) return;
  call->workspace_size = OP_MIN(count / 32, 1 << 17) * sizeof(float);
}

pipit_status run_teams(const op_call *call, const op_context *context) {
  reduce_job job = reduce_job_make(call);
  if (!op_tensor_is_short(&call->inputs[0])) return run_each(call, context);
  float count = job.reduced.count;
  reduce_launch launch = choose_launch(job, {job.kind, job.kind, count}, context->target);
  int64_t lines = job.kept.count, room = call->workspace_size / sizeof(float) / lines;
  int64_t batches = launch.pass.reduced.count / (launch.grid.threads.y * BATCH);
  int64_t parts = 8 * context->target.multiprocessors / launch.grid.blocks.x;
  parts = OP_MIN(parts, OP_MIN(batches, room));
  if (batches > 4 && parts > 2) {
    reduce_job first = job, second = job;
    first.y = second.x = {call->workspace, PIPIT_FLOAT32};
    for (int64_t axis = job.kept.rank - 1, stride = 1; axis >= 0;
         stride *= job.kept.shape[axis--]) {
      first.kept.strides[1][axis] = second.kept.strides[0][axis] = stride;
    }
    second.reduced = {1, parts, {parts}, {{lines}}};
    launch = choose_launch(first, {job.kind, REDUCE_SUM, count, lines}, context->target);
    launch.grid.blocks.y = parts;
    OP_TRY(op_launch(context, launch.kernel, launch.grid, launch.pass));
    launch = choose_launch(second, {REDUCE_SUM, job.kind, count}, context->target);
  }
  return op_launch(context, launch.kernel, launch.grid, launch.pass);
}

// A warp for each line. T is double for floats, and uint64_t for integers.
template <typename T>
__global__ void cumsum_kernel(const __grid_constant__ cumulative_job job) {
  constexpr bool floats = T(0.5) != 0;
  int64_t start[OP_WALK_OPERANDS], length = job.lines.length;
  op_walk_offsets(&job.lines.starts, blockIdx.x, start);
  int64_t direction = job.params.reverse ? -1 : 1;
  T carried = 0;
  op_await_inputs();
  for (int64_t i = threadIdx.x; i - threadIdx.x < length; i += 32) {
    int64_t place = job.params.reverse ? length - 1 - i : i;
    int64_t from = start[0] + (place - job.params.exclusive * direction) * job.lines.steps[0];
    int64_t to = start[1] + place * job.lines.steps[1];
    T total = 0;
    if (i < length && i >= job.params.exclusive) {
      total =
          floats ? T(op_elements_get(job.x, from)) : T(op_load_int(job.x.data, job.x.type, from));
    }
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      T earlier = __shfl_up_sync(~0u, total, distance);
      if (threadIdx.x >= distance) total += earlier;
    }
    total += carried;
    carried = __shfl_sync(~0u, total, 31);
    if (i < length && floats) op_elements_set(job.y, to, total);
    if (i < length && !floats) op_store_int(job.y.data, job.y.type, to, total);
  }
}

pipit_status run_cumulative(const op_call *call, const op_context *context) {
  cumulative_job job = cumulative_job_make(call);
  int64_t lines = job.lines.starts.count;
  if (job.kind != REDUCE_SUM || job.lines.length < 16 || lines > 1 << 16)
    return OP_CUDA_EACH(context, cumulative_line, job, lines);
  bool floats = OP_TYPE_IN(job.x.type, OP_FLOATS);
  return op_launch(context, floats ? cumsum_kernel<double> : cumsum_kernel<uint64_t>,
                   {dim3(lines), 32}, job);
}

}  // namespace

const op_kernel reduce_cuda_teams = {"reduce_teams", OP_CUDA, op_vectors_support, arrange_teams,
                                     run_teams};
const op_kernel reduce_cuda_each = {"reduce_each", OP_CUDA, nullptr, reduce_as_it_lies, run_each};
const op_kernel cumulative_cuda = {"cumulative", OP_CUDA, nullptr, reduce_as_it_lies,
                                   run_cumulative};
