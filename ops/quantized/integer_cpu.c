// Integer products on the CPU. An item is a box of pixels times some panels. Its pixels' taps are
// first gathered into rows in the cache, with the zero point for padding, unless they are rows
// already.
//
// VNNI multiplies four unsigned bytes by four signed ones. Without it both are widened to 16 bits,
// since the instruction that adds pairs of bytes' products saturates. Zero points come off last:
//
//   sum((x - x_zero) * (w - w_zero)) = sum(x * w) - x_zero * sum(w) - w_zero * sum(x - x_zero)
#include "ops/quantized/tiles_cpu.h"

#if !defined(SIMD_X86) && defined(__SSE2__)
#include <emmintrin.h>
#endif

enum {
  TILE_ROWS = 6,
  BOX_PIXELS = 16 * TILE_ROWS,
  BOX_BYTES = 100 << 10,  // of gathered rows, on the stack: room for the longest, widened
  EPILOGUE_ROWS = 2 * TILE_ROWS,
  MOST_DEPTHWISE_TAPS = 128,
};

#define EACH_ROW SIMD_UNROLL for (int r = 0; r < height; r++)
#define EACH_VECTOR SIMD_UNROLL for (int v = 0; v < vectors; v++)

// ---- Windows

// A pixel's first tap, which may be padding.
typedef struct origin {
  int64_t offset;
  int at[OP_WINDOW_AXES];
  bool padded;  // some tap is
} origin;

static void find_origins(const conv_job *conv, int64_t pixel, int count, origin *origins) {
  const op_window *window = &conv->window;
  for (int done = 0, run; done < count; done += run) {
    origin next = {0};
    int64_t rest = pixel + done;
    run = OP_MIN(count - done, window->output[2] - (int)(rest % window->output[2]));
    int room[OP_WINDOW_AXES];
    for (int axis = OP_WINDOW_AXES - 1; axis >= 0; rest /= window->output[axis--]) {
      int at = (int)(rest % window->output[axis]) * window->stride[axis] - window->pad_begin[axis];
      room[axis] = window->input[axis] - (window->kernel[axis] - 1) * window->dilation[axis];
      next.at[axis] = at;
      next.offset += at * conv->x.strides[2 + axis];
      next.padded |= axis < 2 && (at < 0 || at >= room[axis]);
    }
    next.offset += rest * conv->x.strides[0];
    for (int i = 0; i < run; i++) {
      origin *own = &origins[done + i];
      *own = next;
      own->offset += (int64_t)i * window->stride[2] * conv->x.strides[4];
      own->at[2] += i * window->stride[2];
      own->padded |= own->at[2] < 0 || own->at[2] >= room[2];
    }
  }
}

SIMD_INLINE void copy_bytes(uint8_t *to, const uint8_t *from, int64_t count) {
#ifdef SIMD_AVX512
  for (; count > 64; count -= 64, to += 64, from += 64) memcpy(to, from, 64);
  __mmask64 lanes = ~0ull >> (64 - count);
  _mm512_mask_storeu_epi8(to, lanes, _mm512_maskz_loadu_epi8(lanes, from));
#else
  memcpy(to, from, (size_t)count);
#endif
}

// Copies `channels` bytes of each of a pixel's taps, from `channel` on.
SIMD_INLINE void gather(const quantized_job *job, const origin *pixel, int64_t channel,
                        int64_t channels, uint8_t *restrict to) {
  const op_window *window = &job->conv.window;
  const int64_t *strides = job->conv.x.strides + 2;
  const int *kernel = window->kernel, *dilation = window->dilation;
  int first = 0, end = kernel[2];
  if (pixel->padded) {
    memset(to, job->x_zero, (size_t)(job->taps * channels));
    while (first < end && pixel->at[2] + first * dilation[2] < 0) first++;
    while (end > first && pixel->at[2] + (end - 1) * dilation[2] >= window->input[2]) end--;
  }
  int64_t apart = dilation[2] * strides[2];
  int together = apart == channels ? end - first : 1;
  for (int d = 0; d < kernel[0] * dilation[0]; d += dilation[0]) {
    for (int h = 0; h < kernel[1] * dilation[1]; h += dilation[1], to += kernel[2] * channels) {
      if ((unsigned)(pixel->at[0] + d) >= (unsigned)window->input[0]) continue;
      if ((unsigned)(pixel->at[1] + h) >= (unsigned)window->input[1]) continue;
      int64_t line = pixel->offset + channel + d * strides[0] + h * strides[1];
      for (int i = first; i < end; i += together) {
        copy_bytes(to + i * channels, (const uint8_t *)job->conv.x.data + (line + i * apart),
                   together * channels);
      }
    }
  }
}

// ---- Microkernels

typedef int16_t shorts __attribute__((vector_size(4 * SIMD_LANES)));

// Adds the products of each lane's two signed halves.
SIMD_INLINE words multiply_pairs(words a, words b) {
#if defined(SIMD_AVX512)
  return (words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(SIMD_AVX2)
  return (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
  return (words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
  return (words)(((ints)(a << 16) >> 16) * ((ints)(b << 16) >> 16) +
                 ((ints)a >> 16) * ((ints)b >> 16));
#endif
}

// It is not in the file's instruction set, so the compiler has no name for it.
SIMD_INLINE words add_quads(words sum, words x, words w) {
#if defined(SIMD_AVX512)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(SIMD_AVX2)
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#endif
  return sum;
}

SIMD_INLINE words repeat_word(const uint8_t *from) {
  uint32_t word;
  memcpy(&word, from, sizeof word);
  return word + (words){0};
}

// A widened row has two words for each four bytes: the even ones, then the odd ones.
SIMD_INLINE void compute(const uint8_t *const *rows, const uint32_t *panel, int64_t quads,
                         tile_row *sums, int height, int vectors, bool vnni) {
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
  } while (--quads);
  EACH_ROW EACH_VECTOR sums[r][v] = accumulators[r][v];
}

typedef void microkernel(const uint8_t *const *rows, const uint32_t *panel, int64_t quads,
                         tile_row *sums);

#define HEIGHTS(F, vectors) F(1, vectors) F(2, vectors) F(4, vectors) F(6, vectors)
#if GEMM_VECTORS == 4
#define EACH_SIZE(F) HEIGHTS(F, 1) HEIGHTS(F, 2) HEIGHTS(F, 3) HEIGHTS(F, 4)
#else
#define EACH_SIZE(F) HEIGHTS(F, 1) HEIGHTS(F, 2)
#endif
#define DEFINE_ONE(name, height, vectors, vnni)                                              \
  static void name##_##height##x##vectors(const uint8_t *const *rows, const uint32_t *panel, \
                                          int64_t quads, tile_row *sums) {                   \
    compute(rows, panel, quads, sums, height, vectors, vnni);                                \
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
  int64_t quads, row_bytes, boxes, panels, panel_parts;
  int box_pixels;
} work;

// Makes a row unsigned, pads it to whole words, and widens it where there is no VNNI.
static void finish_row(const work *w, uint8_t *row) {
  int64_t k = w->job.k;
  for (int64_t i = 0; w->job.conv.x.type == PIPIT_INT8 && i < k; i++) row[i] ^= 128;
  for (int64_t i = k; i % 4; i++) row[i] = 0;
}

static void widen(const uint8_t *restrict from, int64_t quads, uint32_t *restrict to) {
  for (int64_t i = 0; i < quads; i++) {
    uint32_t word;
    memcpy(&word, from + 4 * i, sizeof word);
    to[2 * i] = word & 0x00ff00ff;
    to[2 * i + 1] = word >> 8 & 0x00ff00ff;
  }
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
      microkernels[vectors - 1][height][w->vnni](rows + first + r, panel, w->quads, sums + r);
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
  _Alignas(64) uint32_t gathered[BOX_BYTES / 4];
  origin origins[BOX_PIXELS];
  const uint8_t *rows[BOX_PIXELS + 1];
  uint32_t row_sums[BOX_PIXELS];
  for (int64_t item = first; item < end; item++) {
    int64_t part = item % w->panel_parts, groups = job->params.conv.groups;
    int64_t group = item / w->panel_parts % groups, channels = job->conv.group_inputs;
    int64_t pixel = item / w->panel_parts / groups * w->box_pixels;
    int count = (int)OP_MIN(job->pixels - pixel, w->box_pixels);
    bool is_new = item == first || part == 0;
    if (is_new) find_origins(&job->conv, pixel, count, origins);
    for (int r = 0; is_new && r < count; r++) {
      uint32_t *own = w->in_place && w->vnni ? NULL : gathered + r * w->row_bytes / 4;
      if (w->in_place) {
        rows[r] = (const uint8_t *)job->conv.x.data + origins[r].offset + group * channels;
      } else {
        uint8_t *row = (uint8_t *)(w->vnni ? own : gathered + count * w->row_bytes / 4);
        gather(job, &origins[r], group * channels, channels, row);
        finish_row(w, row);
        rows[r] = row;
      }
      uint32_t sum = 0;
      for (int64_t i = 0; w->has_w_zero && i < job->k; i++) sum += rows[r][i];
      row_sums[r] = sum - (uint32_t)(job->k * (job->x_zero + simd_sign_bit(job->conv.x.type)));
      if (!w->vnni) widen(rows[r], w->quads, own);
      if (!w->vnni) rows[r] = (const uint8_t *)own;
      rows[r + 1] = rows[r];  // a tile of even height may take one more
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
  work w = {quantized_job_make(call), context->target.vnni && SIMD_LEVEL != OP_ISA_PORTABLE};
  const quantized_job *job = &w.job;
  const op_window *window = &job->conv.window;
  w.has_w_zero = has_w_zero(job);
  w.in_place = job->taps == 1 && job->k % 4 == 0 && job->conv.x.type == PIPIT_UINT8;
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    w.in_place &= window->pad_begin[axis] == 0 && window->pad_end[axis] == 0;
  }
  w.quads = OP_CEIL_DIV(job->k, 4);
  w.row_bytes = w.quads * (w.vnni ? 4 : 8);
  w.panels = OP_CEIL_DIV(job->conv.group_outputs, GEMM_PANEL);
  // The last bytes are for a row before it is widened.
  int64_t most = w.vnni && w.in_place ? BOX_PIXELS
                                      : OP_MIN((BOX_BYTES - 4 * w.quads) / w.row_bytes, BOX_PIXELS);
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

static bool supports(const op_call *call, const op_target *target) {
  int64_t k = quantized_job_make(call).k;
  return pipit_tensor_count(call->inputs) > 0 && pipit_tensor_count(&call->inputs[1]) > 0 &&
         k <= QUANTIZED_MAX_K;
}

SIMD_KERNEL(integer, .supports = supports, .arrange = quantized_arrange,
            .packing = quantized_packing, .run = run);

// ---- Depthwise convolutions, in which each column reads its own channel

// `x` has the bytes of tap i at offsets[i].
SIMD_INLINE void sum_taps(const uint8_t *x, const int64_t *offsets, int64_t taps, tile_row *weights,
                          words *sums, int vectors, int last, int sign) {
  words accumulators[GEMM_VECTORS] = {{0}};
  for (int64_t tap = 0; tap < taps; tap++) {
    EACH_VECTOR {
      ints bytes =
          simd_load_bytes(x + offsets[tap] + v * SIMD_LANES, v < vectors - 1 ? SIMD_LANES : last);
      accumulators[v] += multiply_pairs((words)(bytes ^ sign), weights[tap][v]);
    }
  }
  EACH_VECTOR sums[v] = accumulators[v];
}

SIMD_INLINE void depthwise_panel(const quantized_job *job, const origin *origins, int64_t pixel,
                                 int count, int64_t column, int vectors, bool whole) {
  const conv_job *conv = &job->conv;
  const int *kernel = conv->window.kernel, *dilation = conv->window.dilation;
  tile_columns columns = quantized_columns(job, column, conv->y.shape[1] - column);
  int last = whole ? SIMD_LANES : columns.count - (vectors - 1) * SIMD_LANES;
  int sign = whole ? 0 : simd_sign_bit(conv->x.type);
  tile_row weights[MOST_DEPTHWISE_TAPS], sums[EPILOGUE_ROWS];
  int64_t offsets[MOST_DEPTHWISE_TAPS], gathered_offsets[MOST_DEPTHWISE_TAPS], tap = 0;
  for (int d = 0; d < kernel[0]; d++) {
    for (int h = 0; h < kernel[1]; h++) {
      for (int i = 0; i < kernel[2]; i++, tap++) {
        const int64_t *xs = conv->x.strides + 2, *ws = conv->w.strides + 2;
        offsets[tap] = d * dilation[0] * xs[0] + h * dilation[1] * xs[1] + i * dilation[2] * xs[2];
        gathered_offsets[tap] = tap * columns.count;
        int64_t at = d * ws[0] + h * ws[1] + i * ws[2] + column;
        EACH_VECTOR {
          floats w = simd_load_as(conv->w.data, conv->w.type, at + v * SIMD_LANES,
                                  columns.count - v * SIMD_LANES);
          weights[tap][v] = (words) __builtin_convertvector(w, ints) - columns.w_zero[v];
          columns.offset[v] -= weights[tap][v] * (uint32_t)(job->x_zero + sign);
        }
      }
    }
  }
  for (int first = 0; first < count; first += EPILOGUE_ROWS) {
    int most = OP_MIN(count - first, EPILOGUE_ROWS);
    for (int r = 0; r < most; r++) {
      const origin *own = &origins[first + r];
      uint8_t gathered[MOST_DEPTHWISE_TAPS * GEMM_PANEL];
      if (own->padded) gather(job, own, column, columns.count, gathered);
      sum_taps(own->padded ? gathered : (const uint8_t *)conv->x.data + own->offset + column,
               own->padded ? gathered_offsets : offsets, tap, weights, sums[r], vectors, last,
               sign);
    }
    quantized_epilogue(job, &columns, sums, pixel + first, most);
  }
}

static void depthwise_items(const void *context, int64_t first, int64_t end) {
  const quantized_job *job = context;
  int64_t channels = job->conv.y.shape[1], panels = OP_CEIL_DIV(channels, GEMM_PANEL);
  origin origins[BOX_PIXELS];
  for (int64_t item = first; item < end; item++) {
    int64_t pixel = item / panels * BOX_PIXELS, column = item % panels * GEMM_PANEL;
    int count = (int)OP_MIN(job->pixels - pixel, BOX_PIXELS);
    int columns = (int)OP_MIN(channels - column, GEMM_PANEL);
    if (item == first || column == 0) find_origins(&job->conv, pixel, count, origins);
    bool whole = columns % SIMD_LANES == 0 && job->conv.x.type == PIPIT_UINT8;
    SIMD_UNROLL
    for (int vectors = 1; vectors <= GEMM_VECTORS; vectors++) {
      if (vectors != OP_CEIL_DIV(columns, SIMD_LANES)) continue;
      if (whole) depthwise_panel(job, origins, pixel, count, column, vectors, true);
      if (!whole) depthwise_panel(job, origins, pixel, count, column, vectors, false);
    }
  }
}

static pipit_status run_depthwise(const op_call *call, const op_context *context) {
  quantized_job job = quantized_job_make(call);
  int64_t items =
      OP_CEIL_DIV(job.pixels, BOX_PIXELS) * OP_CEIL_DIV(job.conv.y.shape[1], GEMM_PANEL);
  op_parallel(context->threads, items,
              OP_MIN(job.pixels, BOX_PIXELS) * (job.taps + 4) * GEMM_VECTORS, depthwise_items,
              &job);
  return PIPIT_OK;
}

static bool supports_depthwise(const op_call *call, const op_target *target) {
  quantized_job job = quantized_job_make(call);
  return call->op->variant == QUANTIZED_CONV && job.conv.group_inputs == 1 &&
         job.conv.group_outputs == 1 && job.taps <= MOST_DEPTHWISE_TAPS && supports(call, target);
}

static void arrange_depthwise(op_call *call, const op_target *target) {
  quantized_arrange(call, target);
  product_repack(&call->inputs[OP_PRODUCT_WEIGHTS], call->inputs[OP_PRODUCT_WEIGHTS].type, 0, 1);
}

SIMD_KERNEL(integer_depthwise, .supports = supports_depthwise, .arrange = arrange_depthwise,
            .run = run_depthwise);
