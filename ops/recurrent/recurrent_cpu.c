// A few sequences at a time go through all their passes. A pass multiplies them by one panel of
// units of every gate, and updates those cells while the products are in the cache.
#include "ops/cpu/functions.h"
#include "ops/gemm/gemm_cpu.h"
#include "ops/recurrent/recurrent.h"

enum { MOST_ROWS = 48, CELL_CYCLES = 80 };
// The workspace has these for each sequence. Passes take turns with the two factors.
enum { HIDDEN, CELL, FACTOR, STATES = FACTOR + 2 };

typedef struct row_group {
  const recurrent_job *job;
  float *states;
  int rows, direction;
  int64_t first_row, pass;
} row_group;

static RECURRENT_DEFINE_ACTIVATE(activate_lane, float, f);

static floats activate(const recurrent_activation *a, floats x) {
  x = simd_clip(x, -a->clip, a->clip);
  if (a->function == RECURRENT_SIGMOID) return simd_gated(simd_all(1), x);
  if (a->function == RECURRENT_TANH) return simd_tanh(x);
  if (a->function == RECURRENT_RELU) return simd_at_least(x, simd_all(0));
  if (a->function == RECURRENT_HARD_SIGMOID) return simd_clip(a->alpha * x + a->beta, 0, 1);
  for (int i = 0; i < SIMD_LANES; i++) x[i] = activate_lane(a, x[i]);
  return x;
}

#define SIGMOID(activation, x) ((void)(activation), simd_gated(simd_all(1), x))
#define TANH(activation, x) ((void)(activation), simd_tanh(x))
SIMD_INLINE RECURRENT_DEFINE_UPDATE(update_standard, floats, SIGMOID, TANH);
static RECURRENT_DEFINE_UPDATE(update_any, floats, activate, activate);

// An odd number of cache lines, so that a tile's rows do not fight for one set.
static int64_t padded_width(const recurrent_job *job) { return OP_ROUND_UP(job->width, 16) | 16; }

static float *state_of(const row_group *group, int row, int state) {
  return group->states + (row * STATES + state) * padded_width(group->job);
}

static float *row_of(const row_group *group, int operand, int64_t step, int row) {
  const recurrent_operand *own = &group->job->operands[operand];
  int64_t place = operand == RECURRENT_DIAGONAL ? 0 : group->first_row + row;
  if (!own->type) return NULL;
  return (float *)own->data + recurrent_offset(own, step, group->direction, place);
}

// One row is too little for a tile to hide its latency, so the gates share a loop. Each sum is
// added up as a tile would.
SIMD_INLINE void multiply_row(const float *factor, const float *panel, int64_t width, int gates,
                              int vectors, floats products[][GEMM_VECTORS]) {
#define EACH_ACCUMULATOR \
  SIMD_UNROLL for (int g = 0; g < gates; g++) SIMD_UNROLL for (int v = 0; v < vectors; v++)
  floats accumulators[RECURRENT_MAX_GATES][GEMM_VECTORS];
  EACH_ACCUMULATOR accumulators[g][v] = simd_all(0);
  for (int64_t k = 0; k < width; k++) {
    EACH_ACCUMULATOR accumulators[g][v] +=
        factor[k] * simd_load(panel + ((g * width + k) * vectors + v) * SIMD_LANES);
  }
  EACH_ACCUMULATOR products[g][v] = accumulators[g][v];
}

static void multiply(const row_group *group, int64_t unit, int vectors,
                     floats products[][RECURRENT_MAX_GATES][GEMM_VECTORS]) {
  const recurrent_job *job = group->job;
  int gates = job->params.kind, width = job->width, first = 0, end = gates;
  if (job->params.resets_first) first = group->pass % 2 ? 2 : 0, end = group->pass % 2 ? 3 : 2;
  int64_t gate_floats = (int64_t)width * vectors * SIMD_LANES;
  const float *factor = state_of(group, 0, FACTOR + group->pass % 2);
  const float *panel = (const float *)job->operands[RECURRENT_WEIGHTS].data +
                       unit * job->directions * gates * width +
                       (group->direction * gates + first) * gate_floats;
#define MULTIPLY_ROW(gate_count, vector_count)                                         \
  if (group->rows == 1 && end - first == (gate_count) && vectors == (vector_count)) {  \
    multiply_row(factor, panel, width, gate_count, vector_count, products[0] + first); \
    return;                                                                            \
  }
  MULTIPLY_ROW(4, GEMM_VECTORS)
  MULTIPLY_ROW(3, GEMM_VECTORS)
  MULTIPLY_ROW(2, GEMM_VECTORS)
  MULTIPLY_ROW(3, 1)
  gemm_row rows[MOST_ROWS];
  for (int row = 0; row < group->rows; row++) {
    rows[row] =
        (gemm_row){row * STATES * padded_width(job), {row * RECURRENT_MAX_GATES * GEMM_PANEL}};
  }
  for (int gate = first; gate < end; gate++, panel += gate_floats) {
    gemm_tile tile = {
        factor,
        panel,
        .y = (float *)products[0][gate],
        .columns = vectors * SIMD_LANES,
        .run_count = 1,
        .runs = &(gemm_run){0, 0, width},
        .ahead = (uintptr_t)(panel + gate_floats),
        .ahead_step = vectors * sizeof(floats) / OP_CEIL_DIV(group->rows, GEMM_MOST_ROWS)};
    gemm_cpu_tiles(&tile, rows, group->rows, false);
  }
}

static void update_cells(const row_group *group, int row, int64_t unit, int vectors,
                         floats products[][GEMM_VECTORS]) {
  const recurrent_job *job = group->job;
  const recurrent_params *params = &job->params;
  int64_t pass = group->pass, step = recurrent_step(job, group->direction, pass);
  bool running = step < recurrent_length(job, group->first_row + row);
  const float *x_row = row_of(group, RECURRENT_X, step, row);
  const float *diagonal_row = row_of(group, RECURRENT_DIAGONAL, 0, 0);
  float *y = row_of(group, RECURRENT_Y, step, row), *states = state_of(group, row, 0);
  for (int64_t v = 0, width = job->width, stride = padded_width(job); v < vectors;
       v++, unit += SIMD_LANES) {
    floats x[RECURRENT_MAX_GATES] = {0}, own[RECURRENT_MAX_GATES] = {0}, diagonal[3] = {0};
    SIMD_UNROLL
    for (int gate = 0; gate < RECURRENT_MAX_GATES; gate++) {
      if (gate >= (int)params->kind) continue;
      x[gate] = simd_load_some(x_row + gate * width + unit, width - unit);
      __builtin_prefetch(x_row + gate * width + unit + GEMM_PANEL);  // too many streams to guess
      own[gate] = products[gate][v];
      if (diagonal_row && gate < (params->peepholes ? 3 : 1))
        diagonal[gate % 3] = simd_load_some(diagonal_row + gate * width + unit, width - unit);
    }
    floats hidden = simd_load(states + HIDDEN * stride + unit), next = hidden;
    floats cell = simd_load(states + CELL * stride + unit);
    if (running && params->standard) {
      next = update_standard(params, group->direction, pass, x, own, diagonal, &hidden, &cell);
    } else if (running) {
      next = update_any(params, group->direction, pass, x, own, diagonal, &hidden, &cell);
    }
    simd_store(states + HIDDEN * stride + unit, hidden);
    simd_store(states + CELL * stride + unit, cell);
    simd_store(states + (FACTOR + (pass + 1) % 2) * stride + unit, next);
    simd_store_some(y + unit, running ? hidden : simd_all(0), width - unit);
  }
}

static void do_panels(const void *context, int64_t first, int64_t end) {
  const row_group *group = context;
  floats products[MOST_ROWS][RECURRENT_MAX_GATES][GEMM_VECTORS];
  for (int64_t unit = first * GEMM_PANEL; unit < end * GEMM_PANEL; unit += GEMM_PANEL) {
    int vectors = (int)OP_MIN(GEMM_VECTORS, OP_CEIL_DIV(group->job->width - unit, SIMD_LANES));
    multiply(group, unit, vectors, products);
    for (int row = 0; row < group->rows; row++)
      update_cells(group, row, unit, vectors, products[row]);
  }
}

typedef struct work {
  recurrent_job job;
  float *states;
  int64_t rows, groups, panels, panel_cycles;  // `groups` of `rows` each, in each direction
  op_threads *panel_threads;
} work;

static void do_groups(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  const recurrent_job *job = &w->job;
  size_t bytes = (size_t)job->width * sizeof(float);
  for (int64_t item = first; item < end; item++) {
    int64_t direction = item / w->groups, first_row = item % w->groups * w->rows;
    row_group group = {
        job, w->states + (direction * job->batch + first_row) * STATES * padded_width(job),
        (int)OP_MIN(w->rows, job->batch - first_row), (int)direction, first_row};
    memset(group.states, 0, (size_t)(group.rows * STATES * padded_width(job)) * sizeof(float));
    for (int row = 0; row < group.rows; row++) {
      for (int state = HIDDEN; state <= FACTOR; state++) {
        const float *given = row_of(&group, RECURRENT_FIRST_HIDDEN + (state == CELL), 0, row);
        if (given) memcpy(state_of(&group, row, state), given, bytes);
      }
    }
    for (; group.pass < recurrent_passes(job); group.pass++) {
      op_parallel(w->panel_threads, w->panels, w->panel_cycles, do_panels, &group);
    }
    for (int row = 0; row < group.rows; row++) {
      for (int state = HIDDEN; state <= CELL; state++) {
        float *last = row_of(&group, RECURRENT_LAST_HIDDEN + state, 0, row);
        if (recurrent_length(job, first_row + row) <= 0)
          memset(state_of(&group, row, state), 0, bytes);
        if (last) memcpy(last, state_of(&group, row, state), bytes);
      }
    }
  }
}

static bool supports(const op_call *call, const op_target *target) {
  return OP_TYPE_IN(call->inputs[RECURRENT_X].type, OP_FAST_FLOATS) &&
         pipit_tensor_count(&call->inputs[RECURRENT_WEIGHTS]) > 0;
}

static void arrange(op_call *call, const op_target *target) {
  simd_widen_all(call);
  recurrent_arrange(call);
  recurrent_job job = recurrent_job_make(call);
  call->workspace_size =
      (size_t)(job.directions * job.batch * STATES * padded_width(&job)) * sizeof(float);
}

// The units become the columns.
static op_packing packing(const op_call *call) {
  pipit_tensor weights = call->inputs[RECURRENT_WEIGHTS];
  weights.strides[2] = call->inputs[RECURRENT_WEIGHTS].strides[3];
  weights.strides[3] = call->inputs[RECURRENT_WEIGHTS].strides[2];
  return gemm_cpu_packing(&weights);
}

// Threads share out the sequences, and so never wait for each other. But where the weights outgrow
// a core's cache, or there is one sequence, they share out the panels of each pass.
static pipit_status run(const op_call *call, const op_context *context) {
  enum { CACHE_BYTES = 512 << 10 };
  work w = {recurrent_job_make(call), call->workspace};
  const recurrent_job *job = &w.job;
  int64_t columns = (int64_t)job->params.kind * job->width;
  bool by_panels = columns * job->width * 4 > CACHE_BYTES || job->directions * job->batch == 1;
  int64_t sharers =
      by_panels ? 1 : OP_CEIL_DIV(op_threads_count(context->threads), job->directions);
  w.rows = OP_CEIL_DIV(job->batch, OP_ROUND_UP(OP_CEIL_DIV(job->batch, MOST_ROWS), sharers));
  w.groups = OP_CEIL_DIV(job->batch, w.rows);
  w.panels = OP_CEIL_DIV(job->width, GEMM_PANEL);
  w.panel_cycles = GEMM_VECTORS * ((w.rows + 2) * columns / 2 + w.rows * CELL_CYCLES);
  w.panel_threads = by_panels ? context->threads : NULL;
  op_parallel(by_panels ? NULL : context->threads, job->directions * w.groups,
              recurrent_passes(job) * w.panels * w.panel_cycles, do_groups, &w);
  return PIPIT_OK;
}

SIMD_KERNEL(recurrent, .supports = supports, .arrange = arrange, .packing = packing, .run = run);
