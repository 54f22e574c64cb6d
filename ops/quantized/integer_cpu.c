// Integer products on the CPU. An item is a box of pixels times some panels. Its pixels' taps are
// first gathered into rows in the cache, with the zero point for padding, unless they are rows
// already.
//
// VNNI multiplies four unsigned bytes by four signed ones. Without it both are widened to 16 bits,
// since the instruction that adds pairs of bytes' products saturates. Zero points come off last:
//
//   sum((x - x_zero) * (w - w_zero)) = sum(x * w) - x_zero * sum(w) - w_zero * sum(x - x_zero)
#include "ops/quantized/windows_cpu.h"

enum {
  TILE_ROWS = 6,
  BOX_BYTES = 100 << 10,  // of gathered rows, on the stack: room for the longest, widened
};

// ---- Microkernels

// A widened row has two words for each four bytes: the even ones, then the odd ones.
SIMD_INLINE void compute(const uint8_t *const *rows, const uint32_t *panel, int64_t quads,
                         uintptr_t ahead, tile_row *sums, int height, int vectors, bool vnni) {
  words accumulators[TILE_ROWS][GEMM_VECTORS] = {{{0}}}, w[GEMM_VECTORS];
  const uint8_t *x[TILE_ROWS];
  EACH_ROW x[r] = rows[r];
  int64_t k = 0;
  do {
    SIMD_UNROLL
    for (int odd = 0; odd < 2 - vnni; odd++, k += 4) {
      EACH_VECTOR w[v] = load_words(panel + v * SIMD_LANES);
      EACH_VECTOR if (!vnni) w[v] = (words)((shorts)(odd ? w[v] : w[v] << 8) >> 8);
      EACH_ROW {
        words same = repeat_word(x[r] + k);
        EACH_VECTOR {
          words *sum = &accumulators[r][v];
          *sum = vnni ? add_quads(*sum, same, w[v]) : *sum + multiply_pairs(same, w[v]);
#ifdef SIMD_X86
          __asm__("" : "+v"(*sum));  // or the compiler reorders the sums, and runs out of registers
#endif
        }
      }
    }
    panel += vectors * SIMD_LANES;
    if (vectors == GEMM_VECTORS) __builtin_prefetch((const void *)(ahead += VECTOR_BYTES), 0, 2);
  } while (--quads);
  EACH_ROW EACH_VECTOR sums[r][v] = accumulators[r][v];
}

typedef void microkernel(const uint8_t *const *rows, const uint32_t *panel, int64_t quads,
                         uintptr_t ahead, tile_row *sums);

#define HEIGHTS(F, vectors) F(1, vectors) F(2, vectors) F(4, vectors) F(6, vectors)
#if GEMM_VECTORS == 4
#define EACH_SIZE(F) HEIGHTS(F, 1) HEIGHTS(F, 2) HEIGHTS(F, 3) HEIGHTS(F, 4)
#else
#define EACH_SIZE(F) HEIGHTS(F, 1) HEIGHTS(F, 2)
#endif
#define DEFINE_ONE(name, height, vectors, vnni)                                              \
  static void name##_##height##x##vectors(const uint8_t *const *rows, const uint32_t *panel, \
                                          int64_t quads, uintptr_t ahead, tile_row *sums) {  \
    compute(rows, panel, quads, ahead, sums, height, vectors, vnni);                         \
  }
#define DEFINE(height, vectors) \
  DEFINE_ONE(widened, height, vectors, false) DEFINE_ONE(vnni, height, vectors, true)
EACH_SIZE(DEFINE)
#define ENTRY(height, vectors) \
  [(vectors)-1][height] = {widened_##height##x##vectors, vnni_##height##x##vectors},
static microkernel *const microkernels[GEMM_VECTORS][TILE_ROWS + 1][2] = {EACH_SIZE(ENTRY)};

// ---- Products

typedef struct work {
  quantized_job job;
  bool vnni, in_place;
  bool has_w_zero;  // once the weights are signed
  tap_runs runs;
  int64_t last_roomy;  // the last offset from which the runs can be read in whole vectors
  int64_t quads, boxes, panels, panel_parts;
  int box_pixels;
} work;

// Makes each pixel's taps a row of unsigned bytes, which ends with zeros on a whole word. It may
// write a vector more.
static void gather_rows(const work *w, const pixel_box *box, int64_t group, uint8_t *restrict to) {
  const quantized_job *job = &w->job;
  const uint8_t *x = job->conv.x.data;
  int64_t channels = job->conv.group_inputs, k = job->k, length = w->runs.length,
          bytes = 4 * w->quads;
  int count = w->runs.count;
  for (int r = 0; r < box->count; r++) {
    int64_t first = box->offsets[r] + group * channels;
    uint8_t *row = to + r * bytes;
    if (box->padded[r] || first > w->last_roomy) {
      quantized_gather(job, box, r, group * channels, channels, row);
    } else {
      for (int run = 0; run < count; run++) {
        const uint8_t *from = x + first + w->runs.offsets[run];
        int64_t i = 0;
        do {
          memcpy(row + run * length + i, from + i, VECTOR_BYTES);
        } while ((i += VECTOR_BYTES) < length);
      }
    }
    memset(row + k, simd_sign_bit(job->conv.x.type), 4);
  }
  for (int64_t i = 0, end = box->count * bytes; job->conv.x.type == PIPIT_INT8 && i < end; i++)
    to[i] ^= 128;
}

// Widens a row into `to`, if that is not NULL, and returns the sum of its bytes.
SIMD_INLINE uint32_t widen_and_add(const uint8_t *row, int64_t quads, float *to) {
  words sums = {0};
  for (int64_t i = 0; i < quads; i += SIMD_LANES) {
    words word = {0};
#ifdef SIMD_X86
    word = (words)simd_load_some((const void *)(row + 4 * i), quads - i);
#else
    memcpy(&word, row + 4 * i, (size_t)OP_MIN(quads - i, SIMD_LANES) * 4);
#endif
    words even = word & 0x00ff00ff, odd = word >> 8 & 0x00ff00ff;
    sums += multiply_pairs(even + odd, 0x00010001 + (words){0});
    if (!to) continue;
    simd_store(to + 2 * i, simd_zip_low((floats)even, (floats)odd));
    simd_store(to + 2 * i + SIMD_LANES, simd_zip_high((floats)even, (floats)odd));
  }
  return (uint32_t)simd_sum_lanes(simd_floats((ints)sums));  // exact, below 2^24
}

static void multiply_panel(const work *w, const uint8_t *const *rows, const uint32_t *row_sums,
                           int64_t pixel, int count, int64_t group, int64_t column) {
  const quantized_job *job = &w->job;
  int64_t outputs = job->conv.group_outputs;
  tile_columns columns = quantized_columns(job, group * outputs + column, outputs - column);
  const uint32_t *panel = panel_at(job, group, column);
  int vectors = columns.vectors;
  for (int v = 0; v < vectors; v++) {
    words column_sums = load_words(panel + (w->quads * vectors + v) * SIMD_LANES);
    columns.offset[v] -= column_sums * (uint32_t)(job->x_zero + simd_sign_bit(job->conv.x.type));
    columns.w_zero[v] -= (uint32_t)(128 - simd_sign_bit(job->conv.w.type));
  }
  for (int first = 0; first < count; first += EPILOGUE_ROWS) {
    tile_row sums[EPILOGUE_ROWS];
    int most = OP_MIN(count - first, EPILOGUE_ROWS);
    for (int r = 0, height; r < most; r += height) {
      height = most - r == 1 ? 1 : OP_MIN(OP_ROUND_UP(most - r, 2), TILE_ROWS);
      // The first tiles fetch the next panel between them.
      int part = GEMM_VECTORS + (first + r) / TILE_ROWS % GEMM_VECTORS;
      uintptr_t ahead = (uintptr_t)panel + (uintptr_t)(part * w->quads * VECTOR_BYTES);
      microkernels[vectors - 1][height][w->vnni](rows + first + r, panel, w->quads, ahead,
                                                 sums + r);
    }
    for (int r = 0; w->has_w_zero && r < most; r++) {
      for (int v = 0; v < vectors; v++) sums[r][v] -= columns.w_zero[v] * row_sums[first + r];
    }
    quantized_epilogue(job, &columns, sums, pixel + first, most);
  }
}

static void multiply_items(const void *context, int64_t first, int64_t end) {
  const work *w = context;
  const quantized_job *job = &w->job;
  _Alignas(64) uint8_t buffer[BOX_BYTES + 4 * VECTOR_BYTES];
  pixel_box box;
  const uint8_t *rows[BOX_PIXELS + 1] = {NULL};
  uint32_t row_sums[BOX_PIXELS];
  uint32_t zeros = (uint32_t)(job->k * (job->x_zero + simd_sign_bit(job->conv.x.type)));
  int64_t groups = job->params.conv.groups, bytes = 4 * w->quads;
  for (int64_t item = first; item < end; item++) {
    int64_t part = item % w->panel_parts, group = item / w->panel_parts % groups;
    int64_t pixel = item / w->panel_parts / groups * w->box_pixels;
    int count = (int)OP_MIN(job->pixels - pixel, w->box_pixels);
    if (item == first || (part == 0 && group == 0)) quantized_box(job, pixel, count, &box);
    if (item == first || part == 0) {
      // Widened rows come before those that they are made from.
      uint8_t *gathered = buffer + (w->vnni ? 0 : count * 2 * bytes + 2 * VECTOR_BYTES);
      const uint8_t *x = (const uint8_t *)job->conv.x.data + group * job->conv.group_inputs;
      if (!w->in_place) gather_rows(w, &box, group, gathered);
      for (int r = 0; r < count; r++)
        rows[r] = w->in_place ? x + box.offsets[r] : gathered + r * bytes;
      for (int r = 0; w->vnni && w->has_w_zero && r < count; r++) {
        row_sums[r] = widen_and_add(rows[r], w->quads, NULL) - zeros;
      }
      for (int r = 0; !w->vnni && r < count; r++) {
        uint8_t *wide = buffer + r * 2 * bytes;
        row_sums[r] = widen_and_add(rows[r], w->quads, (float *)wide) - zeros;
        rows[r] = wide;
      }
      rows[count] = rows[0];  // a tile of even height may take one more
    }
    for (int64_t panel = part * w->panels / w->panel_parts;
         panel < (part + 1) * w->panels / w->panel_parts; panel++) {
      multiply_panel(w, rows, row_sums, pixel, count, group, panel * GEMM_PANEL);
    }
  }
}

static bool has_w_zero(const quantized_job *job) {
  const pipit_tensor *zeros = &job->inputs[QUANTIZED_W_ZERO];
  int middle = 128 - simd_sign_bit(job->conv.w.type), others = 0;
  if (!op_present(zeros)) return middle != 0;
  for (int64_t i = 0; i < (zeros->strides[0] ? zeros->shape[0] : 1); i++) {
    others |= ((const uint8_t *)zeros->data)[i * zeros->strides[0]] ^ middle;
  }
  return others != 0;
}

static pipit_status run(const op_call *call, const op_context *context) {
  work w = {quantized_job_make(call), context->target.vnni};
  const quantized_job *job = &w.job;
  const op_window *window = &job->conv.window;
  w.has_w_zero = has_w_zero(job);
  w.in_place = job->taps == 1 && job->k % 4 == 0 && job->conv.x.type == PIPIT_UINT8;
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    w.in_place &= window->pad_begin[axis] == 0 && window->pad_end[axis] == 0;
  }
  w.quads = OP_CEIL_DIV(job->k, 4);
  w.panels = OP_CEIL_DIV(job->conv.group_outputs, GEMM_PANEL);
  quantized_runs(job, job->conv.group_inputs, &w.runs);
  w.last_roomy = -1;
  if (w.runs.count) {
    w.last_roomy = (int64_t)op_tensor_bytes(&job->conv.x) - w.runs.offsets[w.runs.count - 1] -
                   w.runs.length - VECTOR_BYTES;
  }
  int64_t row_bytes = 4 * w.quads * (!w.in_place + 2 * !w.vnni);
  int64_t most = OP_MIN(BOX_BYTES / OP_MAX(row_bytes, 1), BOX_PIXELS);
  int64_t multiple = most < TILE_ROWS ? 1 : TILE_ROWS, sharers = op_threads_count(context->threads);
  w.boxes = OP_CEIL_DIV(job->pixels, most / multiple * multiple);
  w.box_pixels = (int)OP_ROUND_UP(OP_CEIL_DIV(job->pixels, w.boxes), multiple);
  w.boxes = OP_CEIL_DIV(job->pixels, w.box_pixels) * job->params.conv.groups;
  w.panel_parts = OP_MIN(w.panels, sharers == 1 ? 1 : OP_CEIL_DIV(8 * sharers, w.boxes));
  int64_t vectors = OP_CEIL_DIV(job->conv.group_outputs, SIMD_LANES * w.panel_parts);
  op_parallel(context->threads, w.boxes * w.panel_parts,
              (OP_MIN(job->pixels, w.box_pixels) + 2) * (w.quads + 8) * vectors / 2, multiply_items,
              &w);
  return PIPIT_OK;
}

SIMD_KERNEL(integer, .supports = integer_supports, .arrange = quantized_arrange,
            .packing = quantized_packing, .run = run);
