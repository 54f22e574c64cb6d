// Seeded frames for the tests, each in a block that ends with its last pixel.
#ifndef TESTS_IMAGE_FRAMES_H
#define TESTS_IMAGE_FRAMES_H

#include <pipit_image.h>
#include <stdlib.h>

#include "tests/support/support.h"

static inline size_t pixel_bytes(pipit_pixel_format format) {
  return (size_t[]){3, 3, 4, 4, 1, 1, 2}[format];
}

static inline size_t frame_bytes(const pipit_frame *frame) {
  size_t rows = frame->format == PIPIT_PIXELS_NV12 ? frame->height * 3 / 2 : frame->height;
  return (rows - 1) * frame->stride + frame->width * pixel_bytes(frame->format);
}

// The caller frees the data.
static inline pipit_frame noise_frame(int width, int height, pipit_pixel_format format,
                                      size_t padding) {
  pipit_frame frame = {sizeof frame, NULL,   width,
                       height,       format, .stride = width * pixel_bytes(format) + padding};
  uint8_t *data = malloc(frame_bytes(&frame));
  uint32_t state = width * 977 + height;
  for (size_t i = 0; i < frame_bytes(&frame); i++) {
    state = state * 1664525 + 1013904223;
    data[i] = state >> 24;
  }
  frame.data = data;
  return frame;
}

// The same pixels in `copy`, which the caller destroys.
static inline pipit_frame frame_in(pipit_memory memory, pipit_frame frame, pipit_tensor *copy) {
  pipit_tensor bytes = {(void *)frame.data, PIPIT_UINT8, .rank = 1,
                        .shape = {(int64_t)frame_bytes(&frame)}};
  assert_ok(pipit_tensor_create(PIPIT_UINT8, 1, bytes.shape, memory, 0, copy));
  assert_ok(pipit_tensor_copy(copy, &bytes));
  frame.data = copy->data;
  frame.memory = memory;
  return frame;
}

#endif  // TESTS_IMAGE_FRAMES_H
