// Finding a window's elements with 32-bit arithmetic and no division.
#ifndef OPS_CONV_GEOMETRY_CUH
#define OPS_CONV_GEOMETRY_CUH

#include "ops/conv/conv.h"
#include "ops/core/divisor.h"

inline bool conv_within_reach(const pipit_tensor *x) {
  return op_tensor_bytes(x) / pipit_type_size(x->type) <= INT32_MAX;
}

// A place in the input, or a move within it. Offsets wrap around in the padding, and fit an int
// inside the input.
template <int Axes>
struct conv_place {
  int at[Axes];
  unsigned offset;
};

// The window's last `Axes` axes, over an input that conv_within_reach().
template <int Axes>
struct conv_geometry {
  op_divisor output[Axes], kernel[Axes];
  int input[Axes], stride[Axes], dilation[Axes], pad[Axes];
  unsigned input_stride[Axes], image_stride, channel_stride;

  explicit conv_geometry(const conv_job &job)
      : image_stride(job.x.strides[0]), channel_stride(job.x.strides[1]) {
    for (int i = 0, axis = OP_WINDOW_AXES - Axes; i < Axes; i++, axis++) {
      output[i] = op_divisor_make(job.window.output[axis]);
      kernel[i] = op_divisor_make(job.window.kernel[axis]);
      input[i] = job.window.input[axis];
      stride[i] = job.window.stride[axis];
      dilation[i] = job.window.dilation[axis];
      pad[i] = job.window.pad_begin[axis];
      input_stride[i] = job.x.strides[2 + axis];
    }
  }

  // The corner of an output pixel's window. Past the last pixel, it is far outside the input.
  __device__ conv_place<Axes> corner(unsigned pixel, unsigned pixels) const {
    conv_place<Axes> place = {};
    bool exists = pixel < pixels;
    for (int i = Axes - 1; i >= 0; i--) {
      place.at[i] = op_divisor_take(&output[i], &pixel) * stride[i] - pad[i];
      place.offset += place.at[i] * input_stride[i];
    }
    place.offset += pixel * image_stride;
    if (!exists) place.at[0] = INT32_MIN;
    return place;
  }

  // Takes a tap of the kernel from `index`, and leaves the rest.
  __device__ conv_place<Axes> take_tap(unsigned &index) const {
    conv_place<Axes> move = {};
    for (int i = Axes - 1; i >= 0; i--) {
      move.at[i] = op_divisor_take(&kernel[i], &index) * dilation[i];
      move.offset += move.at[i] * input_stride[i];
    }
    return move;
  }

  __device__ bool inside(const conv_place<Axes> &corner, const conv_place<Axes> &tap) const {
    bool all = true;
    for (int i = 0; i < Axes; i++) {
      all &= static_cast<unsigned>(corner.at[i] + tap.at[i]) < static_cast<unsigned>(input[i]);
    }
    return all;
  }
};

#endif  // OPS_CONV_GEOMETRY_CUH
