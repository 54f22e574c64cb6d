#include "ops/quantized/windows_cpu.h"

// Sets the position of a pixel's first tap, and returns the pixel's image.
SIMD_INLINE int64_t locate(const op_window *window, int64_t pixel, int at[OP_WINDOW_AXES]) {
  for (int axis = OP_WINDOW_AXES - 1; axis >= 0; axis--) {
    int64_t size = window->output[axis], outer = pixel < size ? 0 : pixel / size;
    at[axis] = (int)(pixel - outer * size) * window->stride[axis] - window->pad_begin[axis];
    pixel = outer;
  }
  return pixel;
}

void quantized_box(const quantized_job *job, int64_t first, int count, pixel_box *restrict box) {
  const op_window *window = &job->conv.window;
  const int64_t *strides = job->conv.x.strides;
  box->first = first;
  box->count = count;
  for (int done = 0, run; done < count; done += run) {
    int at[OP_WINDOW_AXES], room = 0, stride = window->stride[2];
    int64_t offset = locate(window, first + done, at) * strides[0], step = stride * strides[4];
    bool padded = false;
    for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
      room = window->input[axis] - (window->kernel[axis] - 1) * window->dilation[axis];
      offset += at[axis] * strides[2 + axis];
      padded |= axis < 2 && (at[axis] < 0 || at[axis] >= room);
    }
    run = OP_MIN(count - done, window->output[2] - (at[2] + window->pad_begin[2]) / stride);
    for (int i = 0, column = at[2]; i < run; i++, column += stride, offset += step) {
      box->offsets[done + i] = offset;
      box->padded[done + i] = padded | (column < 0) | (column >= room);
    }
  }
}

void quantized_runs(const quantized_job *job, int64_t channels, tap_runs *runs) {
  const int *kernel = job->conv.window.kernel, *dilation = job->conv.window.dilation;
  const int64_t *strides = job->conv.x.strides + 2;
  int together = channels && dilation[2] * strides[2] == channels ? kernel[2] : 1;
  runs->count = 0;
  runs->length = together * channels;
  for (int64_t d = 0; d < kernel[0] && job->taps / together <= MOST_RUNS; d++) {
    for (int64_t h = 0; h < kernel[1]; h++) {
      for (int64_t i = 0; i < kernel[2]; i += together) {
        runs->offsets[runs->count++] = d * dilation[0] * strides[0] + h * dilation[1] * strides[1] +
                                       i * dilation[2] * strides[2];
      }
    }
  }
}

void quantized_gather(const quantized_job *job, const pixel_box *box, int pixel, int64_t channel,
                      int64_t channels, uint8_t *restrict to) {
  const op_window *window = &job->conv.window;
  const int64_t *strides = job->conv.x.strides + 2;
  const int *kernel = window->kernel, *dilation = window->dilation;
  int at[OP_WINDOW_AXES], first = 0, end = kernel[2];
  locate(window, box->first + pixel, at);
  memset(to, job->x_zero, (size_t)(job->taps * channels));
  while (first < end && at[2] + first * dilation[2] < 0) first++;
  while (end > first && at[2] + (end - 1) * dilation[2] >= window->input[2]) end--;
  int64_t apart = dilation[2] * strides[2];
  int together = apart == channels ? end - first : 1;
  for (int64_t d = 0; d < (int64_t)kernel[0] * dilation[0]; d += dilation[0]) {
    for (int64_t h = 0; h < (int64_t)kernel[1] * dilation[1];
         h += dilation[1], to += kernel[2] * channels) {
      if (at[0] + d < 0 || at[0] + d >= window->input[0]) continue;
      if (at[1] + h < 0 || at[1] + h >= window->input[1]) continue;
      int64_t line = box->offsets[pixel] + channel + d * strides[0] + h * strides[1];
      for (int i = first; i < end; i += together) {
        memcpy(to + i * channels, (const uint8_t *)job->conv.x.data + (line + i * apart),
               (size_t)(together * channels));
      }
    }
  }
}
