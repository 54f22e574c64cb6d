// Copies, gathers, scatters and padding on the GPU.
#include "ops/cuda/vector_walk.cuh"
#include "ops/movement/indexed.h"
#include "ops/movement/pad.h"

namespace {

constexpr int ELEMENTS = OP_THREAD_ELEMENTS;
constexpr int LINES = 4;  // of threads in a tile's block

bool moves_in_vectors(const movement_transfer &t, const op_walk &walk) {
  constexpr unsigned types = OP_FAST_FLOATS | OP_BOOLS;
  return OP_TYPE_IN(t.to_type, types) && OP_TYPE_IN(t.from_type, types) && op_walk_is_short(walk);
}

// A copy is a gather with no indices. The walk's operands are those of a gather.
template <bool gathers>
struct vector_job {
  op_walked to, from;
  op_short_walk<gathers ? 3 : 2> walk;
  movement_lookup lookup;
};

template <bool gathers, int width>
__global__ void move_vectors(const __grid_constant__ vector_job<gathers> job) {
  using vectors = op_thread_vectors<width>;
  unsigned first = blockIdx.x * blockDim.x * vectors::count + threadIdx.x;
  int at[gathers ? 3 : 2][vectors::count];
  job.walk.offsets(first, blockDim.x, at);
  op_await_inputs();
  if constexpr (gathers) {
#pragma unroll
    for (int p = 0; p < vectors::count; p++) {
      int64_t place = at[MOVEMENT_DATA][p];
      if (!movement_locate(&job.lookup, at[MOVEMENT_INDICES][p], &place)) return;
      at[MOVEMENT_DATA][p] = static_cast<int>(place);
    }
  }
  vectors loaded;
  float values[ELEMENTS];
  loaded.load(job.from, at[MOVEMENT_DATA]);
  loaded.widen_to(job.from, values);
  vectors::store(job.to, at[MOVEMENT_MOVED], job.walk.count - first, blockDim.x, values);
}

struct part_job {
  op_walked to, from;
  unsigned first_block;
  op_short_walk<2> walk;
};

struct parts_job {
  part_job parts[MOVEMENT_MAX_PARTS];
  int count;
};

template <int width>
__global__ void move_parts(const __grid_constant__ parts_job job) {
  using vectors = op_thread_vectors<width>;
  int index = job.count - 1, at[2][vectors::count];
  while (blockIdx.x < job.parts[index].first_block) index--;
  const auto &part = job.parts[index];
  unsigned first = (blockIdx.x - part.first_block) * blockDim.x * vectors::count + threadIdx.x;
  part.walk.offsets(first, blockDim.x, at);
  op_await_inputs();
  vectors loaded;
  float values[ELEMENTS];
  loaded.load(part.from, at[1]);
  loaded.widen_to(part.from, values);
  vectors::store(part.to, at[0], part.walk.count - first, blockDim.x, values);
}

op_walked destination(const movement_transfer &t, const op_walk &walk) {
  op_walked to = {t.to, t.to_type, walk, 0};
  to.saturates = !t.overflows;
  return to;
}

template <bool gathers>
pipit_status launch_vectors(const movement_transfer &t, const op_walk &walk,
                            const movement_lookup &lookup, const op_context *context) {
  const op_walked operands[] = {destination(t, walk), {t.from, t.from_type, walk, MOVEMENT_DATA}};
  int width = op_vector_width(walk, operands, 2);
  if (walk.strides[MOVEMENT_INDICES][walk.rank - 1] != 0) width = 1;
  for (int i = 0; i < lookup.depth; i++) {
    while (lookup.strides[i] % width != 0) width = width == 8 ? 4 : 1;
  }
  vector_job<gathers> job = {operands[0], operands[1], {walk, width}, lookup};
  auto kernel = width == 8   ? move_vectors<gathers, 8>
                : width == 4 ? move_vectors<gathers, 4>
                             : move_vectors<gathers, 1>;
  return op_launch(context, kernel, op_vector_grid(walk.count), job);
}

// The source runs down the columns of a tile, and the destination along its rows.
struct tiled_job {
  op_walked to, from;
  int rows, columns, row_stride, column_stride;  // the strides that are not 1
  op_short_walk<4>
      tiles;  // each one's offsets in the destination and the source; its first row and column
};

// Beyond the tensor's edge, threads read its last row or column again, and store nothing.
template <int side>
__global__ void move_tiles(const __grid_constant__ tiled_job job) {
  constexpr int parts = side / (LINES * ELEMENTS);
  __shared__ float tile[side][side + 1];
  int corner[4][1], at[ELEMENTS];
  job.tiles.offsets(blockIdx.x, 0, corner);
  int rows = job.rows - corner[2][0], columns = job.columns - corner[3][0];
  int across = threadIdx.x, down = threadIdx.y;
  op_await_inputs();
  op_thread_vectors<1> loaded[parts];
  float values[ELEMENTS];
#pragma unroll
  for (int part = 0; part < parts; part++) {
    for (int i = 0; i < ELEMENTS; i++) {
      int column = min(down + (part * ELEMENTS + i) * LINES, columns - 1);
      at[i] = corner[1][0] + min(across, rows - 1) + column * job.column_stride;
    }
    loaded[part].load(job.from, at);
  }
#pragma unroll
  for (int part = 0; part < parts; part++) {
    loaded[part].widen_to(job.from, values);
    for (int i = 0; i < ELEMENTS; i++)
      tile[across][down + (part * ELEMENTS + i) * LINES] = values[i];
  }
  __syncthreads();
  if (across >= columns) return;
#pragma unroll
  for (int part = 0; part < parts; part++) {
    int first = down + part * ELEMENTS * LINES;
    for (int i = 0; i < ELEMENTS; i++) {
      values[i] = tile[first + i * LINES][across];
      at[i] = corner[0][0] + across + (first + i * LINES) * static_cast<unsigned>(job.row_stride);
    }
    op_thread_vectors<1>::store(job.to, at, rows - first, LINES, values);
  }
}

// A thread turns 8x8 halves in its registers, with a sixteenth of the memory instructions.
__global__ void move_half_tiles(const __grid_constant__ tiled_job job) {
  int corner[4][1], row = threadIdx.x * 8, column = threadIdx.y * 8;
  job.tiles.offsets(blockIdx.x, 0, corner);
  op_await_inputs();
  if (corner[2][0] + row >= job.rows || corner[3][0] + column >= job.columns) return;
  auto *from = static_cast<const uint16_t *>(job.from.data) + corner[1][0] + row;
  auto *to = static_cast<uint16_t *>(job.to.data) + corner[0][0] + column;
  using line = op_array<uint32_t, 4>;
  line loaded[8], turned;
#pragma unroll
  for (int i = 0; i < 8; i++)
    loaded[i] = *reinterpret_cast<const line *>(from + (column + i) * job.column_stride);
#pragma unroll
  for (int i = 0; i < 8; i++) {
    for (int j = 0; j < 4; j++) {
      turned.at[j] = __byte_perm(loaded[2 * j].at[i / 2], loaded[2 * j + 1].at[i / 2],
                                 i % 2 ? 0x7632 : 0x5410);
    }
    *reinterpret_cast<line *>(to + (row + i) * job.row_stride) = turned;
  }
}

// Whether both sides are made of aligned squares of 8x8 halves.
bool has_half_squares(const movement_copy_job &copy, int axis) {
  const movement_transfer &t = copy.transfer;
  const op_walk &walk = copy.walk;
  int last = walk.rank - 1;
  int64_t multiples = walk.shape[axis] | walk.shape[last];
  for (int i = 0; i <= last; i++)
    multiples |= (i == last ? 0 : walk.strides[0][i]) | (i == axis ? 0 : walk.strides[1][i]);
  return t.to_type == PIPIT_FLOAT16 && t.from_type == PIPIT_FLOAT16 && multiples % 8 == 0 &&
         (reinterpret_cast<uintptr_t>(t.to) | reinterpret_cast<uintptr_t>(t.from)) % 16 == 0;
}

// The source's innermost axis, if it is not the destination's and both are long enough to tile.
int transposed_axis(const movement_copy_job &job) {
  const op_walk &walk = job.walk;
  int last = walk.rank - 1;
  if (walk.shape[last] < 16) return -1;
  for (int axis = 0; axis < last && walk.strides[0][last] == 1 && llabs(walk.strides[1][last]) > 1;
       axis++) {
    if (walk.strides[1][axis] == 1 && walk.shape[axis] >= 16) return axis;
  }
  return -1;
}

pipit_status launch_tiles(const movement_copy_job &copy, int axis, const op_context *context) {
  const movement_transfer &t = copy.transfer;
  const op_walk &walk = copy.walk;
  int last = walk.rank - 1, rows = static_cast<int>(walk.shape[axis]),
      columns = static_cast<int>(walk.shape[last]);
  bool wide = OP_MIN(rows, columns) > 32, squares = wide && has_half_squares(copy, axis);
  unsigned side = squares || (wide && walk.count >= (1 << 20)) ? 64 : 32;
  op_walk tiles = walk;
  tiles.strides[2][axis] = tiles.strides[3][last] = 1;
  for (int tiled : {axis, last}) {
    tiles.shape[tiled] = OP_CEIL_DIV(walk.shape[tiled], side);
    tiles.count = tiles.count / walk.shape[tiled] * tiles.shape[tiled];
    for (auto &strides : tiles.strides) strides[tiled] *= side;
  }
  tiled_job job = {destination(t, walk),
                   {t.from, t.from_type, walk, 1},
                   rows,
                   columns,
                   static_cast<int>(walk.strides[0][axis]),
                   static_cast<int>(walk.strides[1][last]),
                   {tiles, 1}};
  if (squares) return op_launch(context, move_half_tiles, {job.tiles.count, {8, 8}}, job);
  return op_launch(context, side == 64 ? move_tiles<64> : move_tiles<32>,
                   {job.tiles.count, {side, LINES}}, job);
}

__device__ void copy_element(const movement_copy_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->walk, index, at);
  movement_move(&job->transfer, at[0], at[1]);
}

__device__ void gather_element(const movement_indexed_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->walk, index, at);
  if (movement_locate(&job->lookup, at[MOVEMENT_INDICES], &at[MOVEMENT_DATA])) {
    movement_move(&job->transfer, at[MOVEMENT_MOVED], at[MOVEMENT_DATA]);
  }
}

// Updates that replace run in parallel. Where several name one place, the last must win, so they
// first agree on its owner.
enum { CLEAR, CLAIM, WRITE };

struct replace_job {
  movement_indexed_job scatter;
  unsigned long long *owners;
  int pass;
};

__device__ void replace_element(const replace_job *job, int64_t index) {
  int64_t at[OP_WALK_OPERANDS];
  op_walk_offsets(&job->scatter.walk, index, at);
  if (!movement_locate(&job->scatter.lookup, at[MOVEMENT_INDICES], &at[MOVEMENT_DATA])) return;
  unsigned long long *owner = &job->owners[at[MOVEMENT_DATA]], self = index;
  if (job->pass == CLEAR) {
    atomicExch(owner, 0);
  } else if (job->pass == CLAIM) {
    atomicMax(owner, self);
  } else if (*owner == self) {
    movement_move(&job->scatter.transfer, at[MOVEMENT_DATA], at[MOVEMENT_MOVED]);
  }
}

// Where the innermost axis is not padded, as in NHWC, a thread moves 16 bytes of it.
struct padded_rows_job {
  movement_pad_job pad;
  int size, run;  // bytes in an element, and elements in 16 bytes
};

__device__ void pad_run(const padded_rows_job *job, int64_t index) {
  const movement_transfer &t = job->pad.transfer;
  int64_t first = index * job->run, from;
  if (movement_pad_locate(&job->pad, first, &from)) {
    static_cast<uint4 *>(t.to)[index] =
        *reinterpret_cast<const uint4 *>(static_cast<const char *>(t.from) + from * job->size);
  } else {
    for (int i = 0; i < job->run; i++) movement_pad_fill(&job->pad, first + i);
  }
}

bool pads_whole_runs(const padded_rows_job &job) {
  const movement_transfer &t = job.pad.transfer;
  if (job.pad.rank == 0 || t.to_type != t.from_type) return false;
  const auto &inner = job.pad.axes[job.pad.rank - 1];
  int64_t multiples = job.pad.start | inner.size;
  for (int axis = 0; axis < job.pad.rank - 1; axis++) multiples |= job.pad.axes[axis].stride;
  return inner.stride == 1 && inner.padded == inner.size && inner.before == 0 &&
         multiples % job.run == 0 &&
         (reinterpret_cast<uintptr_t>(t.to) | reinterpret_cast<uintptr_t>(t.from)) % 16 == 0;
}

}  // namespace

pipit_status movement_copy_on_cuda(const op_call *call, const op_context *context) {
  movement_copy_job job = movement_copy_job_make(call);
  if (!moves_in_vectors(job.transfer, job.walk))
    return OP_CUDA_EACH(context, copy_element, job, job.walk.count);
  int axis = transposed_axis(job);
  return axis >= 0 ? launch_tiles(job, axis, context)
                   : launch_vectors<false>(job.transfer, job.walk, {}, context);
}

pipit_status movement_copy_parts_on_cuda(const op_call *call, const op_context *context) {
  constexpr unsigned threads = 256;
  parts_job job = {};
  op_walk walks[MOVEMENT_MAX_PARTS];
  int width = 8;
  unsigned blocks = 0;
  for (int i = 0; i < call->output_count; i++) {
    op_call part = movement_part_call(call, i);
    auto [t, walk] = movement_copy_job_make(&part);
    if (!moves_in_vectors(t, walk)) {
      OP_TRY(movement_copy_on_cuda(&part, context));
      continue;
    }
    const op_walked both[] = {destination(t, walk), {t.from, t.from_type, walk, 1}};
    width = OP_MIN(width, op_vector_width(walk, both, 2));
    walks[job.count] = walk;
    job.parts[job.count++] = part_job{both[0], both[1], blocks};
    blocks += OP_CEIL_DIV(walk.count, threads * ELEMENTS);
  }
  if (blocks == 0) return PIPIT_OK;
  for (int i = 0; i < job.count; i++) job.parts[i].walk = {walks[i], width};
  auto kernel = width == 8 ? move_parts<8> : width == 4 ? move_parts<4> : move_parts<1>;
  return op_launch(context, kernel, {blocks, threads}, job);
}

pipit_status movement_gather_on_cuda(const op_call *call, const op_context *context) {
  movement_indexed_job job = movement_indexed_job_make(call, context);
  size_t span = op_tensor_bytes(&call->inputs[0]) / pipit_type_size(job.transfer.from_type);
  if (!moves_in_vectors(job.transfer, job.walk) || span > INT32_MAX) {
    return OP_CUDA_EACH(context, gather_element, job, job.walk.count);
  }
  return launch_vectors<true>(job.transfer, job.walk, job.lookup, context);
}

pipit_status movement_scatter_on_cuda(const op_call *call, const op_context *context) {
  OP_TRY(movement_copy_on_cuda(call, context));
  movement_indexed_job job = movement_indexed_job_make(call, context);
  if (job.walk.count == 0) return PIPIT_OK;
  if (job.reduction != MOVEMENT_REPLACE || job.turns.count == 1) {
    return OP_CUDA_EACH(context, movement_scatter_lane, job, job.lanes.count);
  }
  replace_job replace = {job, static_cast<unsigned long long *>(call->workspace), CLEAR};
  for (; replace.pass <= WRITE; replace.pass++)
    OP_TRY(OP_CUDA_EACH(context, replace_element, replace, job.walk.count));
  return PIPIT_OK;
}

pipit_status movement_pad_on_cuda(const op_call *call, const op_context *context) {
  movement_pad_job job = movement_pad_job_make(call);
  int size = static_cast<int>(pipit_type_size(job.transfer.to_type));
  int64_t count = pipit_tensor_count(&call->outputs[0]);
  padded_rows_job rows = {job, size, 16 / size};
  if (pads_whole_runs(rows)) return OP_CUDA_EACH(context, pad_run, rows, count / rows.run);
  return OP_CUDA_EACH(context, movement_pad_element, job, count);
}
