// What the CPU's quantised products share: their packed weights, and their epilogue.
#ifndef OPS_QUANTIZED_TILES_CPU_H
#define OPS_QUANTIZED_TILES_CPU_H

#include "ops/cpu/bytes.h"
#include "ops/gemm/gemm_cpu.h"
#include "ops/quantized/products.h"

#if !defined(SIMD_X86) && defined(__SSE2__)
#include <emmintrin.h>
#endif

#define EACH_ROW SIMD_UNROLL for (int r = 0; r < height; r++)
#define EACH_VECTOR SIMD_UNROLL for (int v = 0; v < vectors; v++)

enum { EPILOGUE_ROWS = 24 };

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

// VNNI's sums of four unsigned bytes times four signed ones. It is beyond the file's instruction
// set, so the compiler has no name for it.
SIMD_INLINE words add_quads(words sum, words a, words b) {
#if defined(SIMD_AVX512)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(SIMD_AVX2)
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
  return sum;
}

SIMD_INLINE words repeat_word(const uint8_t *from) {
  uint32_t word;
  memcpy(&word, from, sizeof word);
  return word + (words){0};
}

// Weights are packed in panels of GEMM_PANEL columns, as floats are. A word of a panel holds a
// column's next 32 / bits levels: signed if they have 8 bits, and else unsigned. A last row holds
// each column's sum.
#define quantized_packing SIMD_NAME(quantized_packing)
op_packing quantized_packing(const op_call *call);

static inline int64_t panel_rows(int64_t k, int bits) { return OP_CEIL_DIV(k, 32 / bits) + 1; }

// Where a word holds its level i. Low nibbles come first, so that a mask leaves four neighbours.
static inline int panel_shift(int i, int bits) { return i % 4 * 8 + (bits == 4 ? i / 4 * 4 : 0); }

// The panel that starts at `column` of a group.
static inline const uint32_t *panel_at(const quantized_job *job, int64_t group, int64_t column) {
  column += group * OP_ROUND_UP(job->conv.group_outputs, SIMD_LANES);
  return (const uint32_t *)job->conv.w.data + column * panel_rows(job->k, job->params.bits);
}

SIMD_INLINE words load_words(const uint32_t *from) { return (words)simd_load((const float *)from); }

// The sums of a panel's columns for some rows: int32, or floats in a pipit.BlockMatMul.
typedef words tile_row[GEMM_VECTORS];

// What the epilogue needs of a panel's columns.
typedef struct tile_columns {
  int64_t first;
  int count, vectors;
  words offset[GEMM_VECTORS], w_zero[GEMM_VECTORS];
  floats scale[GEMM_VECTORS], bias[GEMM_VECTORS];
} tile_columns;

#define quantized_columns SIMD_NAME(quantized_columns)
tile_columns quantized_columns(const quantized_job *job, int64_t first, int64_t count);
// Turns the sums of `count` pixels into results, and stores them.
#define quantized_epilogue SIMD_NAME(quantized_epilogue)
void quantized_epilogue(const quantized_job *job, const tile_columns *columns, tile_row *sums,
                        int64_t pixel, int count);

#endif  // OPS_QUANTIZED_TILES_CPU_H
