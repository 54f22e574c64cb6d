// Elementwise functions on the CPU, a block at a time. An operand that does not lie as
// the output does is first gathered into the cache.
#include "ops/cpu/functions.h"
#include "ops/elementwise/kernels.h"

enum { BLOCK = 512 };

// ---- Floats

static void gather_run(const elementwise_job *job, int k, int64_t at, int64_t count, float *to) {
  int64_t stride = job->walk.strides[k][job->walk.rank - 1];
  const void *data = job->data[k];
  pipit_type type = job->types[k];
  if (stride == 0) {
    floats same = simd_all((float)op_load_double(data, type, at));
    for (int64_t i = 0; i < count; i += SIMD_LANES) simd_store(to + i, same);
  } else if (type == PIPIT_FLOAT32 && stride == 1) {
    for (int64_t i = 0; i < count; i += SIMD_LANES) {
      simd_store(to + i, simd_load_some((const float *)data + at + i, count - i));
    }
  } else if (type == PIPIT_FLOAT32) {
    for (int64_t i = 0; i < count; i++) to[i] = ((const float *)data)[at + i * stride];
  } else if (type == PIPIT_BOOL && stride == 1) {
    for (int64_t i = 0; i < count; i++) to[i] = (float)(((const uint8_t *)data)[at + i] != 0);
  } else {
    for (int64_t i = 0; i < count; i++) to[i] = (float)op_load_double(data, type, at + i * stride);
  }
}

SIMD_INLINE floats truth(ints condition) { return (floats)(condition & (ints)simd_all(1)); }

// Returns false for a function that has no vector form.
static bool compute_vectors(const elementwise_job *job, float *to, const float *const *from,
                            int count) {
  float alpha = job->params.alpha, beta = job->params.beta;
  const float *xs = from[1], *ys = from[2], *zs = from[3];
#define CASE(name, formula)                                                        \
  case ELEMENTWISE_##name:                                                         \
    for (int i = 0; i < count; i += SIMD_LANES) {                                  \
      __attribute__((unused)) floats x = simd_load(xs + i), y = simd_load(ys + i), \
                                     z = simd_load(zs + i);                        \
      simd_store(to + i, formula);                                                 \
    }                                                                              \
    return true
#define ACTIVATION(name) simd_activate((op_epilogue){OP_ACTIVATION_##name, alpha}, x)
  int squares = 0;
  for (int i = 0; job->function == ELEMENTWISE_POW && i < count; i++) squares += ys[i] == 2;
  if (job->function == ELEMENTWISE_POW && squares < count) return false;
  switch (job->function) {
    CASE(ABS, simd_abs(x));
    CASE(ERF, simd_erf(x));
    CASE(EXP, simd_exp(x));
    CASE(GELU, ACTIVATION(GELU));
    CASE(GELU_TANH, ACTIVATION(GELU_TANH));
    CASE(HARD_SIGMOID, simd_clip(alpha * x + beta, 0, 1));
    CASE(HARD_SWISH, ACTIVATION(HARD_SWISH));
    CASE(LEAKY_RELU, ACTIVATION(LEAKY));
    CASE(NEG, -x);
    CASE(RECIPROCAL, 1 / x);
    CASE(RELU, simd_at_least(x, simd_all(0)));
    CASE(SIGMOID, ACTIVATION(SIGMOID));
    CASE(SQRT, simd_sqrt(x));
    CASE(SWISH, simd_gated(x, alpha * x));
    CASE(TANH, simd_tanh(x));
    CASE(ADD, x + y);
    CASE(DIV, x / y);
    CASE(MAX, simd_max(x, y));
    CASE(MIN, simd_min(x, y));
    CASE(MUL, (x * y));
    CASE(POW, (x * x));
    CASE(PRELU, simd_select(x < 0, x * y, x));
    CASE(SUB, x - y);
    CASE(EQUAL, truth(x == y));
    CASE(GREATER, truth(x > y));
    CASE(GREATER_OR_EQUAL, truth(x >= y));
    CASE(LESS, truth(x < y));
    CASE(LESS_OR_EQUAL, truth(x <= y));
    CASE(CLIP, simd_at_most(simd_at_least(x, y), z));
    CASE(MUL_ADD, (x * y + z));
    CASE(WHERE, simd_select(x != 0, y, z));
    default: return false;
  }
}

// The walk follows the output, whose rows are gapless.
static void store_run(const elementwise_job *job, int64_t at, int count, const float *values) {
  if (job->types[0] == PIPIT_BOOL) {
    uint8_t *to = (uint8_t *)job->data[0] + at;
    for (int i = 0; i < count; i++) to[i] = values[i] != 0;
  } else if (job->types[0] == PIPIT_FLOAT32) {
    memcpy((float *)job->data[0] + at, values, (size_t)count * sizeof *values);
  } else {
    for (int i = 0; i < count; i++) op_store_float(job->data[0], job->types[0], at + i, values[i]);
  }
}

static void store_block(const elementwise_job *job, int64_t first, int count, const float *values) {
  simd_cursor cursor;
  simd_cursor_start(&cursor, &job->walk, first);
  for (int done = 0, run; done < count; done += run) {
    run = (int)OP_MIN(count - done, simd_cursor_left(&cursor, &job->walk));
    store_run(job, cursor.at[0], run, values + done);
    simd_cursor_advance(&cursor, &job->walk, run);
  }
}

static bool has_strides(const op_walk *walk, int k, const int64_t *strides) {
  return !memcmp(walk->strides[k], strides, (size_t)walk->rank * sizeof *strides);
}

typedef float block_buffer[2 * BLOCK + SIMD_LANES];

// `operands` has a bit for each one to gather.
static void gather_block(const elementwise_job *job, unsigned operands, int64_t first,
                         int64_t count, block_buffer *buffers) {
  simd_cursor cursor;
  simd_cursor_start(&cursor, &job->walk, first);
  for (int64_t done = 0, run; done < count; done += run) {
    run = OP_MIN(count - done, simd_cursor_left(&cursor, &job->walk));
    for (int k = 1; k < OP_WALK_OPERANDS; k++) {
      if (operands >> k & 1) gather_run(job, k, cursor.at[k], run, buffers[k] + done);
    }
    simd_cursor_advance(&cursor, &job->walk, run);
  }
}

// An operand with a short period, such as a scale for each channel, is gathered only once, and far
// enough for a block to start anywhere in the period. Returns that period, or 0 if it has none.
static int64_t gather_repeats(const elementwise_job *job, int k, block_buffer *buffers) {
  const op_walk *walk = &job->walk;
  int64_t period = walk->count;
  for (int axis = 0; axis < walk->rank && !walk->strides[k][axis]; axis++) {
    period /= walk->shape[axis];
  }
  if (period == 1) {
    gather_run(job, k, 0, OP_MIN(walk->count, BLOCK), buffers[k]);
    return period;
  }
  if (period > BLOCK || period == walk->count) return 0;
  gather_block(job, 1u << k, 0, period, buffers);
  for (int64_t done = period, end = OP_MIN(walk->count, BLOCK + period); done < end; done *= 2) {
    memcpy(buffers[k] + done, buffers[k], (size_t)OP_MIN(done, end - done) * sizeof(float));
  }
  return period;
}

static void do_blocks(const void *context, int64_t first, int64_t end) {
  const elementwise_job *job = context;
  const op_walk *walk = &job->walk;
  _Alignas(floats) block_buffer buffers[OP_WALK_OPERANDS];
  bool in_place[OP_WALK_OPERANDS];
  int64_t periods[OP_WALK_OPERANDS];
  pipit_tensor gapless = op_tensor(PIPIT_FLOAT32, walk->rank, walk->shape);
  bool has_gaps = !has_strides(walk, 0, gapless.strides) && walk->count > 1;
  for (int k = 0; k < OP_WALK_OPERANDS; k++) {
    in_place[k] = job->types[k] == PIPIT_FLOAT32 && has_strides(walk, k, gapless.strides);
    periods[k] = k > 0 && k <= job->input_count ? gather_repeats(job, k, buffers) : 0;
  }
  for (int64_t at = first * BLOCK; at < end * BLOCK; at += BLOCK) {
    int count = (int)OP_MIN(walk->count - at, BLOCK);
    bool whole = count % SIMD_LANES == 0;
    const float *from[OP_WALK_OPERANDS];
    unsigned gathered = 0;
    for (int k = 1; k < OP_WALK_OPERANDS; k++) {
      bool direct = in_place[k] && whole;
      from[k] = k > job->input_count ? from[1]
                : direct             ? (const float *)job->data[k] + at
                : periods[k] > 1     ? buffers[k] + at % periods[k]
                                     : buffers[k];
      if (k <= job->input_count && !direct && !periods[k]) gathered |= 1u << k;
    }
    if (gathered) gather_block(job, gathered, at, count, buffers);
    float *to = in_place[0] && whole ? (float *)job->data[0] + at : buffers[0];
    if (!compute_vectors(job, to, from, count)) {
      for (int i = 0; i < count; i++) {
        to[i] = elementwise_float(job->function, job->params, from[1][i], from[2][i], from[3][i]);
      }
    }
    if (to == buffers[0]) (has_gaps ? store_block : store_run)(job, at, count, to);
  }
}

// ---- Integers and bools, widened to int64

// These get loops of their own, which the compiler vectorises.
// clang-format off
#define COMMON_INTEGERS(F) F(PIPIT_BOOL) F(PIPIT_UINT8) F(PIPIT_INT8) F(PIPIT_INT32) F(PIPIT_INT64)
#define COMMON_FUNCTIONS(F) \
  F(ADD) F(BIT_AND) F(BIT_OR) F(EQUAL) F(GREATER) F(LESS) F(MUL) F(NOT) F(SUB) F(WHERE)
// clang-format on

static void load_integers(const elementwise_job *job, int k, int64_t at, int64_t count,
                          int64_t *to) {
  int64_t stride = job->walk.strides[k][job->walk.rank - 1];
  const void *data = job->data[k];
#define LOAD(type, stride) \
  for (int64_t i = 0; i < count; i++) to[i] = op_load_int(data, type, at + i * (stride))
#define LOAD_CASE(type) \
  case type: LOAD(type, 1); return;
  switch (stride == 1 ? job->types[k] : PIPIT_NO_TYPE) {
    COMMON_INTEGERS(LOAD_CASE)
    default: break;
  }
  if (stride == 0) {
    for (int64_t i = 0, same = op_load_int(data, job->types[k], at); i < count; i++) to[i] = same;
  } else {
    LOAD(job->types[k], stride);
  }
}

// Flattened, so that each loop holds its one formula and not the switch.
__attribute__((flatten)) static void compute_integers(const elementwise_job *job, int64_t count,
                                                      int64_t v[OP_WALK_OPERANDS][BLOCK]) {
  bool is_uint64 = job->types[1] == PIPIT_UINT64;
#define COMPUTE(function)             \
  for (int64_t i = 0; i < count; i++) \
  v[0][i] = elementwise_integer(function, is_uint64, v[1][i], v[2][i], v[3][i])
#define COMPUTE_CASE(name) \
  case ELEMENTWISE_##name: COMPUTE(ELEMENTWISE_##name); break;
  switch (job->function) {
    COMMON_FUNCTIONS(COMPUTE_CASE)
    default: COMPUTE(job->function);
  }
}

static void store_integers(void *data, pipit_type stored, int64_t at, int64_t count,
                           const int64_t *from) {
#define STORE(type) \
  for (int64_t i = 0; i < count; i++) op_store_int(data, type, at + i, from[i])
#define STORE_CASE(type) \
  case type: STORE(type); break;
  switch (stored) {
    COMMON_INTEGERS(STORE_CASE)
    default: STORE(stored);
  }
}

static void do_integers(const void *context, int64_t first, int64_t end) {
  const elementwise_job job = *(const elementwise_job *)context;
  int64_t v[OP_WALK_OPERANDS][BLOCK] = {{0}};
  simd_cursor cursor;
  simd_cursor_start(&cursor, &job.walk, first);
  for (int64_t count; first < end; first += count) {
    count = OP_MIN(OP_MIN(end - first, BLOCK), simd_cursor_left(&cursor, &job.walk));
    for (int k = 1; k <= job.input_count; k++) load_integers(&job, k, cursor.at[k], count, v[k]);
    compute_integers(&job, count, v);
    store_integers(job.data[0], job.types[0], cursor.at[0], count, v[0]);
    simd_cursor_advance(&cursor, &job.walk, count);
  }
}

static bool supports(const op_call *call, const op_target *target) {
  return elementwise_is_float(call, target) || elementwise_job_make(call).exact;
}

static pipit_status run(const op_call *call, const op_context *context) {
  elementwise_job job = elementwise_job_make(call);
  if (job.exact) {
    op_parallel(context->threads, job.walk.count, 1, do_integers, &job);
  } else {
    op_parallel(context->threads, OP_CEIL_DIV(job.walk.count, BLOCK), BLOCK / 2, do_blocks, &job);
  }
  return PIPIT_OK;
}

SIMD_KERNEL(elementwise, .supports = supports, .arrange = elementwise_arrange, .run = run);
