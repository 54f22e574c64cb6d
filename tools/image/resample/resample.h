// From a frame's pixels to a tensor in one pass, which converts, resizes, pads and normalises.
#ifndef TOOLS_IMAGE_RESAMPLE_RESAMPLE_H
#define TOOLS_IMAGE_RESAMPLE_RESAMPLE_H

#include "tools/image/resample/taps.h"

OP_BEGIN_C

// Colours are a fixed-point product of this matrix and Y - black, U - 128 and V - 128.
enum { YUV_BITS = 16 };
typedef struct yuv_matrix {
  int32_t black, luma, red_v, green_u, green_v, blue_u;
} yuv_matrix;

// The pixels that are read: a frame, or a region of one.
typedef struct image_frame {
  const uint8_t *data;
  size_t stride;
  int width, height;
  int pixel_bytes;
  int places[3];  // of red, green and blue among a pixel's bytes

  // For YUV alone, where `data` has the luma. Pairs of pixels share a U and a V, so the pointers
  // start at an even column and row, and the region starts `left` and `top`, 0 or 1, after that.
  const uint8_t *chroma;
  size_t chroma_stride;
  int chroma_row_shift;  // 1 if pairs of rows share them too
  int left, top;
  yuv_matrix matrix;
} image_frame;

// A channel's table has a value for each level, and then one for the padding.
enum { PADDING_LEVEL = 256, VALUES_A_CHANNEL };

typedef struct resampling {
  image_frame source;
  image_taps across, down;
  bool plain;  // the filter is IMAGE_PLAIN
  int channels;
  bool bgr;
  int element_bytes;
  const void *values;  // [channels, VALUES_A_CHANNEL], in the tensor's order and type
  void *target;
  int64_t channel_stride, pixel_stride;  // in elements
} resampling;

// These serve both numbers and vectors. Pillow rounds to 8 bits after each pass. OpenCV drops bits
// along the way, so that its products fit in 16.
#define GREY_OF(red, green, blue) (((red)*19595 + (green)*38470 + (blue)*7471 + 0x8000) >> 16)
#define PILLOW_ROUND(sum) (((sum) + (1 << (PILLOW_WEIGHT_BITS - 1))) >> PILLOW_WEIGHT_BITS)
#define PLAIN_ACROSS(sum) ((sum) >> 4)
#define PLAIN_TERM(level, weight) ((level) * (weight) >> 16)
#define PLAIN_DOWN(sum) (((sum) + 2) >> 2)
#define YUV_LUMA(m, y) (((y) - (m).black) * (m).luma + (1 << (YUV_BITS - 1)))

// The CPU keeps the rows that it has resized across for as long as the next rows need them.
enum { MOST_KEPT_ROWS = 64 };
size_t resample_scratch_bytes(const resampling *job);
PIPIT_MUST_USE pipit_status resample_on_cpu(const resampling *job, void *scratch);

// These two only queue work, on the current card.
PIPIT_MUST_USE pipit_status resample_on_gpu(const resampling *job, void *stream);
// Copies rows from the host to dense ones. Pageable memory has been read on return.
PIPIT_MUST_USE pipit_status resample_upload(void *to, const void *from, size_t stride,
                                            size_t row_bytes, int rows, void *stream);

OP_END_C

#endif  // TOOLS_IMAGE_RESAMPLE_RESAMPLE_H
