#include "tools/image/draw.h"

#include "ops/core/element.h"

static bool has_area(const int64_t *sides) { return sides[0] > 1 && sides[1] > 1; }

static bool has_size_of(const int64_t *sides, const image_layout *input) {
  return sides[0] == input->height && sides[1] == input->width;
}

// Strided layers round each side, so each may be a pixel off.
static bool has_proportions_of(const int64_t *sides, const image_layout *input) {
  double height = (double)input->height, width = (double)input->width;
  return fabs((double)sides[0] * width - (double)sides[1] * height) < fmax(width, height);
}

static double elongation(const int64_t *sides) {
  return (double)OP_MAX(sides[0], sides[1]) / (double)OP_MIN(sides[0], sides[1]);
}

// Whether three axes are [height, width, planes] and not [planes, height, width]. The first kind of
// evidence that tells the two apart decides.
static bool has_planes_last(const int64_t *shape, const image_layout *input) {
  const int64_t *if_last = shape, *if_first = shape + 1;
  if (has_area(if_last) != has_area(if_first)) return has_area(if_last);
  if (has_size_of(if_last, input) != has_size_of(if_first, input)) {
    return has_size_of(if_last, input);
  }
  // Many models give a square whatever they are given, so a square fits any proportions.
  bool last_fits = has_proportions_of(if_last, input) || if_last[0] == if_last[1];
  bool first_fits = has_proportions_of(if_first, input) || if_first[0] == if_first[1];
  bool colour_last = shape[2] == 3, colour_first = shape[0] == 3;
  bool inputs_layout_fits = input->channels_last ? last_fits : first_fits;
  if (input->channel_axis && inputs_layout_fits) return input->channels_last;
  if (colour_last != colour_first) return colour_last;
  if (last_fits != first_fits) return last_fits;
  if (input->channel_axis) return input->channels_last;
  return shape[2] < OP_MIN(shape[0], shape[1]) && elongation(if_last) < elongation(if_first);
}

// Sees a tensor as [planes, height, width]. With 1 plane it is grey, with 3 it is colour, and with
// any other number it holds a score for each class.
static bool view_planes(const pipit_tensor *tensor, const image_layout *input,
                        pipit_tensor *planes) {
  pipit_tensor dense = op_tensor(tensor->type, tensor->rank, tensor->shape);
  int first = 0;
  while (dense.rank - first > 2 && dense.shape[first] == 1) first++;
  int rank = dense.rank - first;
  if (rank != 2 && rank != 3) return false;
  const int64_t *shape = dense.shape + first, *strides = dense.strides + first;
  bool last = rank == 3 && has_planes_last(shape, input);
  *planes = (pipit_tensor){.data = tensor->data, .type = tensor->type, .rank = 3, .shape = {1}};
  for (int axis = 0; axis < rank; axis++) {
    int to = last ? (axis + 1) % 3 : axis + 3 - rank;
    planes->shape[to] = shape[axis];
    planes->strides[to] = strides[axis];
  }
  return planes->shape[0] > 0 && has_area(planes->shape + 1);
}

bool image_fits_tensor(const pipit_tensor *tensor) {
  pipit_tensor planes;
  return view_planes(tensor, &(image_layout){0}, &planes);
}

// Finds the values that become black and white. Networks overshoot their range a little.
static const char *choose_range(const pipit_tensor *planes, double *black, double *white) {
  double low = INFINITY, high = -INFINITY;
  for (int64_t i = 0; i < pipit_tensor_count(planes); i++) {
    double value = op_load_double(planes->data, planes->type, i);
    if (isfinite(value)) low = fmin(low, value), high = fmax(high, value);
  }
  *black = 0;
  *white = 1;
  if (planes->type != PIPIT_UINT8 && low >= -0.5 && high <= 1.5) return "0..1 as black to white";
  *white = 255;
  bool photo = planes->shape[0] == 3 && low >= -128 && high > 16 && high <= 384;
  if (planes->type == PIPIT_UINT8 || photo) return "0..255 as black to white";
  *black = low;
  *white = high;
  return "its lowest to highest value as black to white";
}

static double value_at(const pipit_tensor *planes, int64_t plane, int x, int y) {
  return op_load_double(
      planes->data, planes->type,
      plane * planes->strides[0] + y * planes->strides[1] + x * planes->strides[2]);
}

static int64_t best_class(const pipit_tensor *planes, int x, int y) {
  int64_t best = 0;
  for (int64_t plane = 1; plane < planes->shape[0]; plane++) {
    if (value_at(planes, plane, x, y) > value_at(planes, best, x, y)) best = plane;
  }
  return best;
}

pipit_status image_from_tensor(const pipit_tensor *tensor, const image_layout *input, bool bgr,
                               image *picture, const char **how) {
  pipit_tensor planes;
  OP_REQUIRE(view_planes(tensor, input, &planes), "%s is not a picture's shape",
             op_shape_text(tensor).text);
  int channels = planes.shape[0] == 3 ? 3 : 1;
  bool classes = planes.shape[0] != channels;
  OP_TRY(image_create(planes.shape[2], planes.shape[1], channels, picture));
  double black = 0, white = (double)planes.shape[0] - 1;
  *how = classes ? "the best class as a level of grey" : choose_range(&planes, &black, &white);
  for (int y = 0; y < picture->height; y++) {
    for (int x = 0; x < picture->width; x++) {
      for (int channel = 0; channel < channels; channel++) {
        double value = classes ? (double)best_class(&planes, x, y)
                               : value_at(&planes, bgr ? channels - 1 - channel : channel, x, y);
        double level = (value - black) / (white - black) * 255;  // fmax makes a NaN black
        image_pixel(picture, x, y)[channel] = (uint8_t)lrint(fmin(fmax(level, 0), 255));
      }
    }
  }
  return PIPIT_OK;
}
