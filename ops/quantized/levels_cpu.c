// Elementwise operators on levels, a vector of a row at a time.
#include "ops/cpu/bytes.h"
#include "ops/quantized/levels.h"

// Rounding here keeps the compiler from fusing a product with the sum after it.
SIMD_INLINE floats rounded(floats x) {
#ifdef SIMD_X86
  __asm__("" : "+v"(x));
#endif
  return x;
}

// With `plain`, x and a second operand run along the row, and a scale and a zero point do not vary.
SIMD_INLINE void compute_row(const levels_job *job, levels_function function, bool plain,
                             const int64_t *at, int64_t length) {
  bool binary = function >= LEVELS_ADD;
  int last = job->walk.rank - 1, inputs = binary ? 2 : 3, varying = plain ? 1 + binary : inputs;
  const levels_job own = *job;  // stores of bytes would make the compiler read it anew
  const float *n = own.params.numbers;
  floats v[OP_WALK_OPERANDS] = {{0}};
  for (int k = 2; !binary && k <= inputs; k++) {
    v[k] = simd_load_spaced(own.data[k], own.types[k], at[k], 0, 1);
  }
  for (int64_t i = 0; i < length; i += SIMD_LANES) {
    SIMD_UNROLL
    for (int k = 1; k <= varying; k++) {
      int64_t stride = plain ? 1 : own.walk.strides[k][last];
      v[k] = simd_load_spaced(own.data[k], own.types[k], at[k] + i * stride, stride, length - i);
    }
    if (function == LEVELS_DEQUANTIZE) {
      simd_store_some((float *)own.data[0] + at[0] + i, (v[1] - v[3]) * v[2], length - i);
      continue;
    }
    floats x = function == LEVELS_QUANTIZE ? v[1] / v[2]
               : function == LEVELS_ADD    ? v[1] * n[0] + (v[2] * n[1] + n[2])
                                           : rounded((v[1] - n[0]) * (v[2] - n[1]) * n[2]) + n[3];
    floats low = levels_lowest(own.types[0]) - v[3];
    ints levels = simd_saturate(x, low, low + 255) + __builtin_convertvector(v[3], ints);
    simd_store_bytes((uint8_t *)own.data[0] + at[0] + i, levels, length - i);
  }
}

static void look_up_row(const levels_job *job, const int64_t *at, int64_t length) {
  const uint8_t *x = (const uint8_t *)job->data[1] + at[1], *table = job->data[2];
  uint8_t *y = (uint8_t *)job->data[0] + at[0];
  int64_t stride = job->walk.strides[1][job->walk.rank - 1], i = 0;
#if defined(SIMD_AVX512)
  // Two permutes choose among the table's 128 pairs, and the lowest bit chooses within the pair.
  __m512i parts[4];
  for (int part = 0; part < 4; part++) parts[part] = _mm512_loadu_si512(table + 64 * part);
  for (; stride == 1 && i < length; i += 32) {
    __mmask32 lanes = (__mmask32)((1ull << OP_MIN(length - i, 32)) - 1);
    __m512i index = _mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8(lanes, x + i));
    __m512i pair = _mm512_srli_epi16(index, 1);
    pair = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(128)),
                                   _mm512_permutex2var_epi16(parts[0], pair, parts[1]),
                                   _mm512_permutex2var_epi16(parts[2], pair, parts[3]));
    __mmask32 odd = _mm512_test_epi16_mask(index, _mm512_set1_epi16(1));
    _mm256_mask_storeu_epi8(y + i, lanes,
                            _mm512_cvtepi16_epi8(_mm512_mask_srli_epi16(pair, odd, pair, 8)));
  }
#endif
  _Pragma("GCC unroll 4") for (; i < length; i++) y[i] = table[x[i * stride]];
}

static void do_elements(const void *context, int64_t first, int64_t end) {
  const levels_job *job = context;
  const op_walk *walk = &job->walk;
  int last = walk->rank - 1;
  bool plain = walk->strides[1][last] == 1 && walk->strides[3][last] == 0 &&
               walk->strides[2][last] == (job->function >= LEVELS_ADD);
  simd_cursor cursor;
  simd_cursor_start(&cursor, walk, first);
  for (int64_t count; first < end; first += count, simd_cursor_advance(&cursor, walk, count)) {
    count = OP_MIN(end - first, simd_cursor_left(&cursor, walk));
#define CASE(function)                                               \
  case function:                                                     \
    if (plain) compute_row(job, function, true, cursor.at, count);   \
    if (!plain) compute_row(job, function, false, cursor.at, count); \
    break;
    switch (job->function) {
      CASE(LEVELS_QUANTIZE)
      CASE(LEVELS_DEQUANTIZE)
      CASE(LEVELS_ADD)
      CASE(LEVELS_MUL)
      default: look_up_row(job, cursor.at, count);
    }
  }
}

static pipit_status run(const op_call *call, const op_context *context) {
  levels_job job = levels_job_make(call);
  op_parallel(context->threads, job.walk.count, 1, do_elements, &job);
  return PIPIT_OK;
}

SIMD_KERNEL(levels, .arrange = levels_arrange, .run = run);
