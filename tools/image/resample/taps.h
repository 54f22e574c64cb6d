// Which of a frame's pixels make each pixel of a tensor, along one axis, and with what weights.
// Resizing, cropping and padding are all in these tables, so the CPU and the GPU agree exactly.
#ifndef TOOLS_IMAGE_RESAMPLE_TAPS_H
#define TOOLS_IMAGE_RESAMPLE_TAPS_H

#include "ops/core/tensor.h"

// The first three give Pillow's pixels, and the last gives those of OpenCV's INTER_LINEAR.
typedef enum image_filter {
  IMAGE_BILINEAR,
  IMAGE_BICUBIC,
  IMAGE_NEAREST,
  IMAGE_PLAIN
} image_filter;
extern const char *const image_filter_names[];  // ends with NULL

// Weights are fixed-point numbers with this many bits after the point.
enum { PILLOW_WEIGHT_BITS = 22, PLAIN_WEIGHT_BITS = 11 };

// One side of a picture, as it is resized, then cropped, and then padded.
typedef struct image_span {
  int own, resized;
  int crop_start, kept;  // what a crop takes from outside the picture is black
  int before, length;    // the padding in front, and the tensor's side
  int mirrored;          // nonzero if the padding is the picture's mirror image
} image_span;

enum { TAPS_PADDING = -1 };

typedef struct image_taps {
  int length, pitch;  // the tensor's side, and that rounded up to whole vectors
  int most;           // the highest count
  // Position i reads count[i] pixels from first[i] on, and the nearest pixel for any that lies
  // outside. A count of 0 gives black, and TAPS_PADDING gives the padding's value.
  int32_t *first, *count;
  int32_t *weights;  // [most, pitch], and zero past a position's count
} image_taps;

size_t taps_bytes(const image_span *span, image_filter filter);
// Fills `memory`, which has that many bytes.
image_taps taps_make(const image_span *span, image_filter filter, void *memory);

#endif  // TOOLS_IMAGE_RESAMPLE_TAPS_H
