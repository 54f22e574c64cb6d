// Moving int8, uint8 and float16 values between memory and vectors, one to each 32-bit lane.
#ifndef OPS_CPU_BYTES_H
#define OPS_CPU_BYTES_H

#include "ops/cpu/simd.h"

// Their sums wrap around.
typedef uint32_t words __attribute__((vector_size(4 * SIMD_LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * SIMD_LANES)));

// Flipping these bits of a byte of `type` adds as much to its value, and makes it unsigned.
static inline int simd_sign_bit(pipit_type type) { return type == PIPIT_INT8 ? 128 : 0; }

// As unsigned. These touch no more than `count` bytes, which is positive.
SIMD_INLINE ints simd_load_bytes(const uint8_t *from, int64_t count) {
#if defined(SIMD_AVX512)
  if (count >= SIMD_LANES) return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
  return (ints)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1u << count) - 1), from));
#elif defined(SIMD_AVX2)
  if (count >= SIMD_LANES) return (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#endif
#ifndef SIMD_AVX512
  ints lanes = {0};
  for (int i = 0; i < SIMD_LANES; i++) lanes[i] = i < count ? from[i] : 0;
  return lanes;
#endif
}

// Stores each lane's low byte.
SIMD_INLINE void simd_store_bytes(uint8_t *to, ints x, int64_t count) {
#if defined(SIMD_AVX512)
  __m128i bytes = _mm512_cvtepi32_epi8((__m512i)x);
  if (count >= SIMD_LANES) _mm_storeu_si128((void *)to, bytes);
  if (count < SIMD_LANES) _mm_mask_storeu_epi8(to, (__mmask16)((1u << count) - 1), bytes);
#else
#if defined(SIMD_AVX2)
  if (count >= SIMD_LANES) {
    __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    __m128i high = _mm256_extracti128_si256(halves, 1);
    _mm_storel_epi64((void *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), high));
    return;
  }
#endif
  for (int i = 0; i < OP_MIN(count, SIMD_LANES); i++) to[i] = (uint8_t)x[i];
#endif
}

SIMD_INLINE floats simd_floats(ints x) { return __builtin_convertvector(x, floats); }

SIMD_INLINE floats simd_load_halves(const uint16_t *from) {
#if defined(SIMD_AVX512)
  return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(SIMD_AVX2)
  floats wide;  // every processor with AVX2 has this instruction, but the compiler does not know
  __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "m"(*(const uint16_t(*)[SIMD_LANES])from));
  return wide;
#else
  ints half = {from[0], from[1], from[2], from[3]}, size = half & 0x7fff;
  ints normal = ((size << 13) + (112 << 23)) | ((size >= 0x7c00) & 0x7f800000);
  floats wide = simd_select(size < 0x400, simd_floats(size) * 0x1p-24f, (floats)normal);
  return (floats)((words)wide | (words)(half ^ size) << 16);
#endif
}

// Rounds halves to even. Only the low 22 bits are right, and only for sizes below 2^22.
SIMD_INLINE ints simd_round_small(floats x) { return (ints)(x + 0x1.8p23f); }

// Elements from `at` of a float32, int8 or uint8 array.
SIMD_INLINE floats simd_load_as(const void *data, pipit_type type, int64_t at, int64_t count) {
  if (type == PIPIT_FLOAT32) return simd_load_some((const float *)data + at, count);
  int sign = simd_sign_bit(type);
  return simd_floats((simd_load_bytes((const uint8_t *)data + at, count) ^ sign) - sign);
}

// The values must be ones that the type has.
SIMD_INLINE void simd_store_as(void *data, pipit_type type, int64_t at, floats x, int64_t count) {
  if (type == PIPIT_FLOAT32) simd_store_some((float *)data + at, x, count);
  if (type != PIPIT_FLOAT32) simd_store_bytes((uint8_t *)data + at, simd_round_small(x), count);
}

// The same from elements that are `stride` apart.
SIMD_INLINE floats simd_load_spaced(const void *data, pipit_type type, int64_t at, int64_t stride,
                                    int64_t count) {
  if (stride == 1) return simd_load_as(data, type, at, count);
  floats lanes = simd_all(simd_load_as(data, type, at, 1)[0]);
  for (int i = 1; stride != 0 && i < OP_MIN(count, SIMD_LANES); i++) {
    lanes[i] = simd_load_as(data, type, at + i * stride, 1)[0];
  }
  return lanes;
}

// Rounds x into [low, high], where a NaN becomes `low`.
SIMD_INLINE ints simd_saturate(floats x, floats low, floats high) {
  return simd_round_small(simd_at_most(simd_at_least(low, x), high));
}

#endif  // OPS_CPU_BYTES_H
