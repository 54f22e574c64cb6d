#include <utility>

#include "ops/cuda/any_vector.cuh"
#include "ops/cuda/team.cuh"
#include "ops/reduce/rank.h"
#include "ops/reduce/reduce.h"

namespace {

constexpr int BATCH = 8;              // loads that a thread has under way
constexpr int SHARED_ENTRIES = 8192;  // the most that TopK sorts in shared memory

// An entry holds rank_key()'s order in its high half and the index in its low half. So entries all
// differ, and the greatest is the best. This turns an index into a low half, and back.
__device__ unsigned flip_index(const rank_job &job, unsigned index) {
  return job.params.prefer_last ? index : ~index;
}

// Calls visit(entry) for elements first, first + step, ... of the line at `start`.
template <typename Visit>
__device__ void visit_entries(const rank_job &job, int64_t start, unsigned first, unsigned step,
                              Visit visit) {
  unsigned length = job.lines.length;
  for (; first < length; first += BATCH * step) {
    op_any_vector<1> vectors[BATCH] = {};
#pragma unroll
    for (unsigned b = 0, i = first; b < BATCH; b++, i += step) {
      if (i < length) vectors[b].load(job.x, start + i * job.lines.steps[RANK_X]);
    }
#pragma unroll
    for (unsigned b = 0, i = first; b < BATCH; b++, i += step) {
      float value;
      vectors[b].widen_to(job.x, &value);
      value += 0.0f;  // turns -0 into 0
      unsigned bits = __float_as_uint(value);
      unsigned key = isnan(value) ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
      if (i < length) visit(uint64_t{job.params.smallest ? ~key : key} << 32 | flip_index(job, i));
    }
  }
}

__global__ void arg_kernel(const __grid_constant__ rank_job job) {
  __shared__ uint64_t exchange[OP_TEAM_THREADS];
  auto better = [](uint64_t a, uint64_t b) { return a > b ? a : b; };
  bool live = op_team_line() < job.lines.starts.count;
  int64_t start[OP_WALK_OPERANDS];
  op_walk_offsets(&job.lines.starts, op_team_line(), start);
  uint64_t best[1] = {0};
  op_await_inputs();
  if (live)
    visit_entries(job, start[RANK_X], threadIdx.y, blockDim.y,
                  [&](uint64_t entry) { best[0] = better(best[0], entry); });
  op_team_reduce(best, exchange, better);
  if (live && threadIdx.y == 0) job.indices[start[RANK_INDICES]] = flip_index(job, best[0]);
}

// Returns a bound that at least k entries reach, and at most `capacity`. It is found a byte at a
// time, from a histogram of the entries that share the bytes so far.
__device__ uint64_t find_bound(const rank_job &job, int64_t start, int capacity) {
  __shared__ int histogram[256], digit, above_digit, from_digit;
  uint64_t bound = 0;
  int above = 0, reaching = job.lines.length, wanted = job.params.count;
  for (int shift = 56; reaching > capacity; shift -= 8) {
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) histogram[bin] = 0;
    __syncthreads();
    visit_entries(job, start, threadIdx.x, blockDim.x, [&](uint64_t entry) {
      if ((entry ^ bound) >> shift < 256) atomicAdd(&histogram[entry >> shift & 255], 1);
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
      if (histogram[bin] == 0) continue;
      int higher = above;
      for (int other = bin + 1; other < 256; other++) higher += histogram[other];
      if (higher >= wanted || higher + histogram[bin] < wanted) continue;
      digit = bin;
      above_digit = higher;
      from_digit = higher + histogram[bin];
    }
    __syncthreads();
    bound |= static_cast<uint64_t>(digit) << shift;
    above = above_digit;
    reaching = from_digit;
  }
  return bound;
}

// A bitonic sort by the whole block, greatest first. `count` is a power of two.
__device__ void sort_entries(uint64_t *entries, unsigned count) {
  for (unsigned run = 2; run <= count; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      for (unsigned pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
        unsigned low = 2 * pair - (pair & (distance - 1));
        uint64_t a = entries[low], b = entries[low + distance];
        if ((a < b) != ((low & run) == 0)) continue;
        entries[low] = b;
        entries[low + distance] = a;
      }
      __syncthreads();
    }
  }
}

__device__ void store_result(const rank_job &job, const int64_t *start, int64_t place,
                             uint64_t entry) {
  const int64_t *steps = job.lines.steps;
  int64_t index = flip_index(job, entry);
  job.indices[start[RANK_INDICES] + place * steps[RANK_INDICES]] = index;
  op_store_float(job.values.data, job.values.type, start[RANK_VALUES] + place * steps[RANK_VALUES],
                 op_load_float(job.x.data, job.x.type, start[RANK_X] + index * steps[RANK_X]));
}

// A block for each line: it gathers a few more than the k best entries, and sorts those. Entries
// that spill out of shared memory are left for the whole card to sort.
__global__ void __launch_bounds__(1024)
    top_kernel(const __grid_constant__ rank_job job, int capacity, uint64_t *spill) {
  extern __shared__ uint64_t shared_entries[];
  __shared__ int filled;
  uint64_t *entries = spill ? spill + int64_t{capacity} * blockIdx.x : shared_entries;
  int64_t start[OP_WALK_OPERANDS];
  op_walk_offsets(&job.lines.starts, blockIdx.x, start);
  op_await_inputs();
  if (threadIdx.x == 0) filled = 0;
  for (int i = threadIdx.x; i < capacity; i += blockDim.x) entries[i] = 0;
  __syncthreads();
  uint64_t bound = find_bound(job, start[RANK_X], capacity);
  visit_entries(job, start[RANK_X], threadIdx.x, blockDim.x, [&](uint64_t entry) {
    if (entry >= bound) entries[atomicAdd(&filled, 1)] = entry;
  });
  if (spill) return;
  __syncthreads();
  sort_entries(entries, filled > capacity / 2 ? capacity : capacity / 2);
  for (int i = threadIdx.x; i < job.params.count; i += blockDim.x) {
    store_result(job, start, i, entries[i]);
  }
}

// One round of a merge sort of the spilled entries. `run` and `capacity` are powers of two.
struct merge_job {
  rank_job rank;
  uint64_t *from, *to;
  int64_t run, capacity;
};

// Places one entry by a binary search of the neighbouring run. The last round stores the results.
__device__ void merge_entry(const merge_job *job, int64_t at) {
  uint64_t entry = job->from[at];
  int64_t run = job->run, within = at & (run - 1), ahead = 0;
  const uint64_t *other = job->from + ((at - within) ^ run);
  bool loses_ties = at & run;  // the zeros that pad a line are equal
  for (int64_t end = run; ahead < end;) {
    int64_t middle = (ahead + end) / 2;
    if (other[middle] > entry || (loses_ties && other[middle] == entry)) {
      ahead = middle + 1;
    } else {
      end = middle;
    }
  }
  if (2 * run < job->capacity) {
    job->to[(at & ~(2 * run - 1)) + within + ahead] = entry;
  } else if (within + ahead < job->rank.params.count) {
    int64_t start[OP_WALK_OPERANDS];
    op_walk_offsets(&job->rank.lines.starts, at / job->capacity, start);
    store_result(job->rank, start, within + ahead, entry);
  }
}

pipit_status run_arg(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  const op_walk &starts = job.lines.starts;
  int across = starts.strides[RANK_X][starts.rank - 1] == 1 ? 32 : 1;
  return op_launch(context, arg_kernel,
                   op_team_grid(starts.count, OP_CEIL_DIV(job.lines.length, BATCH), across), job);
}

bool supports_top(const op_call *call, const op_target *target) {
  return op_vectors_support(call, target) &&
         static_cast<const rank_params *>(call->params)->count < 1 << 28;
}

int64_t top_capacity(const op_call *call) {
  const rank_params *params = static_cast<const rank_params *>(call->params);
  int64_t length = call->inputs[0].shape[params->axis];
  return op_power_of_two_from(OP_MIN(length, OP_MAX(params->count + params->count / 4, 256)));
}

// Each merge round reads one half of the spill, and writes the other.
size_t spill_size(const op_call *call, const op_target &target) {
  int64_t capacity = top_capacity(call);
  // A third leaves room for the kernel's own shared memory.
  if (capacity <= SHARED_ENTRIES && capacity * sizeof(uint64_t) <= target.shared_memory / 3 * 2)
    return 0;
  int64_t count = static_cast<const rank_params *>(call->params)->count;
  return pipit_tensor_count(&call->outputs[0]) / count * 2 * capacity * sizeof(uint64_t);
}

void arrange_top(op_call *call, const op_target *target) {
  rank_top_arrange(call, target);
  call->workspace_size += spill_size(call, *target);
}

pipit_status run_top(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  int capacity = top_capacity(call);
  size_t spilled = spill_size(call, context->target);
  char *spill =
      spilled ? static_cast<char *>(call->workspace) + call->workspace_size - spilled : nullptr;
  int64_t threads = OP_MAX(capacity / 2, OP_CEIL_DIV(job.lines.length, BATCH));
  op_grid grid = {dim3(job.lines.starts.count), dim3(OP_MIN(OP_ROUND_UP(threads, 32), 1024)),
                  spill ? 0 : capacity * sizeof(uint64_t)};
  uint64_t *entries = reinterpret_cast<uint64_t *>(spill);
  OP_TRY(op_launch(context, top_kernel, grid, job, capacity, entries));
  if (!spill) return PIPIT_OK;
  int64_t total = job.lines.starts.count * capacity;
  for (merge_job merge = {job, entries, entries + total, 1, capacity}; merge.run < capacity;
       merge.run *= 2) {
    OP_TRY(OP_CUDA_EACH(context, merge_entry, merge, total));
    std::swap(merge.from, merge.to);
  }
  return PIPIT_OK;
}

pipit_status run_arg_each(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  return OP_CUDA_EACH(context, rank_arg_line, job, job.lines.starts.count);
}

pipit_status run_top_each(const op_call *call, const op_context *context) {
  rank_job job = rank_job_make(call);
  return OP_CUDA_EACH(context, rank_top_line, job, job.lines.starts.count);
}

}  // namespace

const op_kernel rank_cuda_arg_teams = {"arg_teams", OP_CUDA, op_vectors_support, reduce_as_it_lies,
                                       run_arg};
const op_kernel rank_cuda_arg_each = {"arg_each", OP_CUDA, nullptr, reduce_as_it_lies,
                                      run_arg_each};
const op_kernel rank_cuda_top_radix = {"top_radix", OP_CUDA, supports_top, arrange_top, run_top};
const op_kernel rank_cuda_top_each = {"top_each", OP_CUDA, nullptr, rank_top_arrange, run_top_each};
