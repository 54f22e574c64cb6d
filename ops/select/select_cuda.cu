// NonZero and NonMaxSuppression on the GPU. Each block searches one stretch of the input. Where
// there are several, a second launch adds up their counts to learn where each one's indices go.
#include "ops/cuda/team.cuh"
#include "ops/select/select.h"

namespace {

constexpr int THREADS = 1024, WARPS = THREADS / 32;
constexpr int MAX_BLOCKS = THREADS;  // so that a thread adds one block's count
constexpr int BATCH = 8;             // elements that a thread loads at once

struct search_results {
  int32_t *indices;
  int64_t *count;
  int *block_counts;  // at the start of the workspace
};

search_results results_of(const op_call *call) {
  return {static_cast<int32_t *>(call->outputs[SELECT_INDICES].data),
          static_cast<int64_t *>(call->outputs[SELECT_COUNT].data),
          static_cast<int *>(call->workspace)};
}

// Gives each thread the sum of the earlier threads' values, and the block's total.
__device__ int block_prefix_sum(int value, int *total) {
  __shared__ int warp_totals[WARPS];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = value;
  for (int distance = 1; distance < 32; distance *= 2) {
    int earlier = __shfl_up_sync(~0u, sum, distance);
    if (lane >= distance) sum += earlier;
  }
  if (lane == 31) warp_totals[warp] = sum;
  __syncthreads();
  *total = 0;
  for (int other = 0; other < WARPS; other++) {
    *total += warp_totals[other];
    if (other < warp) sum += warp_totals[other];
  }
  __syncthreads();
  return sum - value;
}

__device__ int found_by_earlier_blocks(const search_results &results) {
  int total;
  block_prefix_sum(threadIdx.x < blockIdx.x ? results.block_counts[threadIdx.x] : 0, &total);
  return total;
}

// ---- NonZero

// A pass that does not write only counts.
__global__ void __launch_bounds__(THREADS)
    nonzero_kernel(op_elements x, int count, int stretch, search_results results, bool writes) {
  op_await_inputs();
  int found = writes ? found_by_earlier_blocks(results) : 0;
  int end = min(count, (blockIdx.x + 1) * stretch);
  for (int tile = blockIdx.x * stretch; tile < end; tile += THREADS * BATCH) {
    int first = tile + threadIdx.x * BATCH, in_tile;
    unsigned set = 0;
    for (int i = 0; i < BATCH && first + i < end; i++)
      set |= (op_elements_get(x, first + i) != 0) << i;
    int at = found + block_prefix_sum(__popc(set), &in_tile);
    for (; writes && set; set &= set - 1) results.indices[at++] = first + __ffs(set) - 1;
    found += in_tile;
  }
  if (threadIdx.x == 0 && !writes) results.block_counts[blockIdx.x] = found;
  if (threadIdx.x == 0 && writes && blockIdx.x == gridDim.x - 1) *results.count = found;
}

void arrange_nonzero(op_call *call, const op_target *target) {
  op_layout_dense(&call->inputs[0]);
  call->workspace_size = MAX_BLOCKS * sizeof(int);
}

pipit_status run_nonzero(const op_call *call, const op_context *context) {
  int count = pipit_tensor_count(call->inputs), room = OP_MAX(count, 1);
  int stretch = OP_ROUND_UP(OP_CEIL_DIV(room, MAX_BLOCKS), THREADS * BATCH);
  op_grid grid = {dim3(OP_CEIL_DIV(room, stretch)), THREADS};
  for (int writes = grid.blocks.x == 1; writes < 2; writes++) {
    OP_TRY(op_launch(context, nonzero_kernel, grid, op_elements_of(call->inputs), count, stretch,
                     results_of(call), writes));
  }
  return PIPIT_OK;
}

// ---- NonMaxSuppression

// A block's shared memory starts with this, and the entries follow. None of it is static, which a
// launch would not count when it asks for more than the default.
struct nms_shared {
  nms_box fresh[THREADS];  // the boxes that each warp has just kept
  int fresh_counts[WARPS];
  int listed;
};
extern __shared__ nms_shared block_memory[];

// How the lines and the workspace are shared out. The offsets are in bytes.
struct nms_layout {
  int blocks, block_lines;
  int shared_entries, spilled_entries;  // of one block; the latter is 0 if any line fits the former
  size_t kept_at, spill_at, found_at, bytes;
};

nms_layout nms_lay_out(const nms_job &job, const op_target *target) {
  nms_layout layout = {};
  int lines = OP_MAX(job.lines, 1), entries = op_power_of_two_from(job.length);
  layout.block_lines = OP_CEIL_DIV(lines, OP_MIN(target->multiprocessors, MAX_BLOCKS));
  size_t blocks = layout.blocks = OP_CEIL_DIV(lines, layout.block_lines);
  size_t room = target->shared_memory - sizeof(nms_shared);
  layout.shared_entries = OP_MIN(entries, op_power_of_two_from(room / sizeof(uint64_t) + 1) / 2);
  layout.spilled_entries = entries > layout.shared_entries ? entries : 0;
  layout.kept_at = MAX_BLOCKS * sizeof(int);
  layout.spill_at = layout.kept_at + blocks * job.params.limit * sizeof(nms_box);
  layout.found_at = layout.spill_at + blocks * layout.spilled_entries * sizeof(uint64_t);
  layout.bytes = layout.found_at + size_t{1} * job.lines * job.params.limit * sizeof(int32_t);
  return layout;
}

// Lists the line's candidates in no order, as entries that are greater for a better one: the score
// in the high half, and the flipped index in the low half. Returns their count.
__device__ int list_candidates(const nms_job &job, const nms_layout &layout, int line,
                               uint64_t *shared, uint64_t *spill) {
  int &listed = block_memory->listed;
  if (threadIdx.x == 0) listed = 0;
  __syncthreads();
  float threshold = nms_score_threshold(&job);
  int64_t start = nms_line_start(&job, line);
  for (int first = threadIdx.x; first < job.length; first += THREADS * BATCH) {
    float scores[BATCH];
#pragma unroll
    for (int b = 0; b < BATCH; b++) {
      int64_t at = start + min(first + b * THREADS, job.length - 1) * job.scores.strides[2];
      scores[b] = op_load_float(job.scores.data, job.scores.type, at);
    }
#pragma unroll
    for (int b = 0, i = first; b < BATCH; b++, i += THREADS) {
      if (i >= job.length || !nms_is_candidate(scores[b], threshold)) continue;
      unsigned bits = __float_as_uint(scores[b] + 0.0f);  // turns -0 into 0
      uint64_t entry = uint64_t{bits >> 31 ? ~bits : bits | 1u << 31} << 32 | ~unsigned(i);
      int slot = atomicAdd(&listed, 1);
      if (slot < layout.shared_entries) shared[slot] = entry;
      if (layout.spilled_entries) spill[slot] = entry;
    }
  }
  __syncthreads();
  int count = listed;
  __syncthreads();
  return count;
}

// A bitonic sort, greatest first. Every exchange has the same direction, so any count will do.
__device__ void sort_entries(uint64_t *entries, unsigned count) {
  for (unsigned run = 2; run < 2 * count; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      for (unsigned pair = threadIdx.x, low; (low = 2 * pair - (pair & (distance - 1))) < count;
           pair += THREADS) {
        unsigned high = low ^ (2 * distance == run ? run - 1 : distance);
        if (high >= count) continue;
        uint64_t a = entries[low], b = entries[high];
        if (a > b) continue;
        entries[low] = b;
        entries[high] = a;
      }
      __syncthreads();
    }
  }
}

// Of up to 32 kept boxes, few touch this one. Only those get the whole test.
__device__ bool survives(nms_box box, const nms_box *kept, int count, float iou) {
  unsigned touching = 0;
#pragma unroll 8
  for (int i = 0; i < count; i++) {
    if (nms_touches(kept[i], box)) touching |= 1u << i;
  }
  while (touching && !nms_suppresses(kept[__ffs(touching) - 1], box, iou)) touching &= touching - 1;
  return !touching;
}

// The earlier lanes whose boxes would suppress this one's.
__device__ unsigned rival_lanes(nms_box box, bool alive, float iou) {
  unsigned rivals = 0;
  for (unsigned lanes = __ballot_sync(~0u, alive); lanes; lanes &= lanes - 1) {
    int lane = __ffs(lanes) - 1;
    nms_box other = {{__shfl_sync(~0u, box.low[0], lane), __shfl_sync(~0u, box.low[1], lane)},
                     {__shfl_sync(~0u, box.high[0], lane), __shfl_sync(~0u, box.high[1], lane)}};
    if (lane < threadIdx.x % 32 && nms_suppresses(other, box, iou)) rivals |= 1u << lane;
  }
  return rivals;
}

// Takes the sorted candidates a thread each. The warps settle theirs in turn, and the later warps
// then test against those that were just kept. Returns how many indices it wrote.
__device__ int suppress_line(const nms_job &job, int line, const uint64_t *entries, int count,
                             nms_box *kept_boxes, int32_t *indices) {
  nms_box *fresh = block_memory->fresh;
  int *fresh_counts = block_memory->fresh_counts;
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, limit = job.params.limit, kept = 0;
  float iou = job.params.iou_threshold;
  for (int first = 0; first < count && kept < limit; first += THREADS) {
    bool alive = first + threadIdx.x < count;
    int index = alive ? ~unsigned(entries[first + threadIdx.x]) : 0;
    nms_box box = nms_box_at(&job, line, index);
    for (int i = 0; i < kept && alive; i += 32)
      alive = survives(box, kept_boxes + i, min(kept - i, 32), iou);
    unsigned rivals = rival_lanes(box, alive, iou);
    for (int turn = 0; turn < WARPS && first + turn * 32 < count && kept < limit; turn++) {
      if (warp == turn) {
        // Each round settles at least one more lane, and most need only two rounds.
        unsigned winners = __ballot_sync(~0u, alive), before = 0;
        while (winners != before) {
          before = winners;
          winners = __ballot_sync(~0u, alive && !(rivals & before));
        }
        int place = __popc(winners & ((1u << lane) - 1));
        if ((winners >> lane & 1) && kept + place < limit) {
          fresh[turn * 32 + place] = kept_boxes[kept + place] = box;
          indices[kept + place] = line * job.length + index;
        }
        if (lane == 0) fresh_counts[turn] = min(__popc(winners), limit - kept);
      }
      __syncthreads();
      kept += fresh_counts[turn];
      if (warp > turn && alive) alive = survives(box, fresh + turn * 32, fresh_counts[turn], iou);
    }
    __syncthreads();
  }
  return kept;
}

__device__ int32_t *found_by_block(const nms_job &job, const nms_layout &layout, char *workspace) {
  return reinterpret_cast<int32_t *>(workspace + layout.found_at) +
         blockIdx.x * layout.block_lines * job.params.limit;
}

__global__ void __launch_bounds__(THREADS)
    nms_kernel(const __grid_constant__ nms_job job, const __grid_constant__ nms_layout layout,
               char *workspace, search_results results) {
  auto *shared = reinterpret_cast<uint64_t *>(block_memory + 1);
  size_t block = blockIdx.x;
  auto *kept = reinterpret_cast<nms_box *>(workspace + layout.kept_at) + block * job.params.limit;
  auto *spill =
      reinterpret_cast<uint64_t *>(workspace + layout.spill_at) + block * layout.spilled_entries;
  int32_t *indices = gridDim.x == 1 ? results.indices : found_by_block(job, layout, workspace);
  op_await_inputs();
  int found = 0, first = blockIdx.x * layout.block_lines;
  for (int line = first; line < min(first + layout.block_lines, job.lines); line++) {
    int count = list_candidates(job, layout, line, shared, spill);
    uint64_t *entries = count > layout.shared_entries ? spill : shared;
    sort_entries(entries, count);
    found += suppress_line(job, line, entries, count, kept, indices + found);
  }
  if (threadIdx.x == 0) results.block_counts[blockIdx.x] = found;
  if (threadIdx.x == 0 && gridDim.x == 1) *results.count = found;
}

__global__ void __launch_bounds__(THREADS)
    nms_collect(const __grid_constant__ nms_job job, const __grid_constant__ nms_layout layout,
                char *workspace, search_results results) {
  const int32_t *found = found_by_block(job, layout, workspace);
  op_await_inputs();
  int count = results.block_counts[blockIdx.x], earlier = found_by_earlier_blocks(results);
  for (int i = threadIdx.x; i < count; i += THREADS) results.indices[earlier + i] = found[i];
  if (threadIdx.x == 0 && blockIdx.x == gridDim.x - 1) *results.count = earlier + count;
}

void arrange_nms(op_call *call, const op_target *target) {
  call->workspace_size = nms_lay_out(nms_job_make(call), target).bytes;
}

pipit_status run_nms(const op_call *call, const op_context *context) {
  nms_job job = nms_job_make(call);
  nms_layout layout = nms_lay_out(job, &context->target);
  char *workspace = static_cast<char *>(call->workspace);
  dim3 blocks(layout.blocks);
  size_t shared_bytes = sizeof(nms_shared) + layout.shared_entries * sizeof(uint64_t);
  OP_TRY(op_launch(context, nms_kernel, {blocks, THREADS, shared_bytes}, job, layout, workspace,
                   results_of(call)));
  if (layout.blocks == 1) return PIPIT_OK;
  return op_launch(context, nms_collect, {blocks, THREADS}, job, layout, workspace,
                   results_of(call));
}

pipit_status run_unravel(const op_call *call, const op_context *context) {
  unravel_job job = unravel_job_make(call);
  return OP_CUDA_EACH(context, unravel_index, job, job.count);
}

}  // namespace

const op_kernel nonzero_cuda = {"nonzero", OP_CUDA, nullptr, arrange_nonzero, run_nonzero};
const op_kernel nms_cuda = {"nms", OP_CUDA, nullptr, arrange_nms, run_nms};
const op_kernel unravel_cuda = {"unravel", OP_CUDA, nullptr, nullptr, run_unravel};
