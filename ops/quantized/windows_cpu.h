// Finding and gathering the taps of a box of neighbouring pixels.
#ifndef OPS_QUANTIZED_WINDOWS_CPU_H
#define OPS_QUANTIZED_WINDOWS_CPU_H

#include "ops/quantized/tiles_cpu.h"

enum { BOX_PIXELS = 96, MOST_RUNS = 128, VECTOR_BYTES = sizeof(words) };

typedef struct pixel_box {
  int64_t first;
  int count;
  int64_t offsets[BOX_PIXELS];  // in x, of each pixel's first tap, which may be padding
  bool padded[BOX_PIXELS];      // some tap is
} pixel_box;

// Where a pixel's taps lie, from its first. Taps that are neighbours in memory make one run.
typedef struct tap_runs {
  int count;  // 0 if there are too many
  int64_t length, offsets[MOST_RUNS];
} tap_runs;

#define quantized_box SIMD_NAME(quantized_box)
void quantized_box(const quantized_job *job, int64_t first, int count, pixel_box *box);
// With no `channels`, each tap is a run.
#define quantized_runs SIMD_NAME(quantized_runs)
void quantized_runs(const quantized_job *job, int64_t channels, tap_runs *runs);
// Copies `channels` bytes of each tap of a pixel, from `channel` on. Padding is the zero point.
#define quantized_gather SIMD_NAME(quantized_gather)
void quantized_gather(const quantized_job *job, const pixel_box *box, int pixel, int64_t channel,
                      int64_t channels, uint8_t *to);

#endif  // OPS_QUANTIZED_WINDOWS_CPU_H
