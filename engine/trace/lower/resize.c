// Resize. All of its modes come down to a table for each axis: which elements make up each new one,
// and with what weights. "pipit.Interpolate" applies the tables, two axes at a time.
#include "ops/resize/resize.h"

#include <inttypes.h>

#include "engine/trace/lower.h"

enum { X, ROI, SCALES, SIZES };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, TF_NEAREST };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, LEGACY };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct resize_modes {
  int filter, coordinates, rounding, aspect;
  bool antialias, exclude_outside;
  double cubic_a;
} resize_modes;

typedef struct resize_axis {
  int axis;
  int64_t from, to;
  double scale;
  double start, end;  // the region of interest
} resize_axis;

static pipit_status read_modes(op_attrs attrs, resize_modes *modes) {
  static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
  static const char *const coordinates[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
      "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};
  static const char *const roundings[] = {
      "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "legacy", NULL};
  static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
  OP_TRY(op_attr_choice(attrs, "mode", filters, &modes->filter));
  OP_TRY(op_attr_choice(attrs, "coordinate_transformation_mode", coordinates, &modes->coordinates));
  OP_TRY(op_attr_choice(attrs, "nearest_mode", roundings, &modes->rounding));
  OP_TRY(op_attr_choice(attrs, "keep_aspect_ratio_policy", aspects, &modes->aspect));
  modes->antialias = op_attr_int(attrs, "antialias", 0);
  modes->exclude_outside = op_attr_int(attrs, "exclude_outside", 0);
  modes->cubic_a = op_attr_float(attrs, "cubic_coeff_a", -0.75f);
  return PIPIT_OK;
}

// Exporters leave an input out by giving an empty one.
static bool is_given(const trace_value *value) {
  return value && pipit_tensor_count(&value->tensor) > 0;
}

static pipit_status read_list(trace *t, trace_value *value, const char *name, int count,
                              double *list) {
  OP_REQUIRE(is_given(value) && pipit_tensor_count(&value->tensor) == count,
             "%s must have %d values", name, count);
  const pipit_tensor *data = trace_read(t, value);
  if (!data) return t->status;
  for (int i = 0; i < count; i++) {
    list[i] = op_get_double(data, i);
    OP_REQUIRE(fabs(list[i]) <= (double)OP_MAX_ELEMENTS, "%s holds %g", name, list[i]);
  }
  return PIPIT_OK;
}

// Sets each axis's new size and scale, from whichever of the two the node has.
static pipit_status read_sizes(trace *t, lower_call *call, int aspect, resize_axis *axes,
                               int count) {
  bool by_size = is_given(call->inputs[SIZES]);
  OP_REQUIRE(by_size != is_given(call->inputs[SCALES]), "either scales or sizes must be given");
  const char *name = by_size ? "sizes" : "scales";
  double list[PIPIT_MAX_RANK] = {0}, common = aspect == NOT_LARGER ? INFINITY : 0;
  OP_TRY(read_list(t, call->inputs[by_size ? SIZES : SCALES], name, count, list));
  for (int i = 0; i < count; i++) {
    OP_REQUIRE(by_size ? list[i] == 0 || (list[i] > 0 && axes[i].from > 0) : list[i] > 0,
               "%s holds %g for an axis of size %" PRId64, name, list[i], axes[i].from);
    axes[i].scale = !by_size ? list[i] : axes[i].from ? list[i] / (double)axes[i].from : 1;
    common = aspect == NOT_LARGER ? fmin(common, axes[i].scale) : fmax(common, axes[i].scale);
  }
  for (int i = 0; i < count; i++) {
    resize_axis *axis = &axes[i];
    if (by_size && aspect != STRETCH) axis->scale = common;
    double length = by_size && aspect == STRETCH ? list[i] : axis->scale * (double)axis->from;
    // A scale is a float32, and so is the product: 10 times 0.7 is 7, not 6.99999988.
    if (!by_size && length < 0x1p22) length = (float)length;
    OP_REQUIRE(length <= (double)OP_MAX_ELEMENTS, "the new size %g is too large", length);
    axis->to = (int64_t)(length + (by_size ? 0.5 : 0));
  }
  return PIPIT_OK;
}

// Where new element `i` lies among the old ones.
static double source_of(const resize_modes *modes, const resize_axis *axis, double i) {
  double last = (double)axis->from - 1, span = (axis->end - axis->start) * last;
  double steps = (double)axis->to - 1;
  double centre = modes->coordinates == ASYMMETRIC ? i : i + 0.5, unscaled = centre / axis->scale;
  // Other engines divide in float32, which decides the nearest element where two are about as near.
  if (modes->filter == RESIZE_NEAREST && last < 0x1p16)
    unscaled = (float)centre / (float)axis->scale;
  switch (modes->coordinates) {
    case SYMMETRIC: return (centre - (double)axis->to / 2) / axis->scale + last / 2;
    case PYTORCH: return steps > 0 ? unscaled - 0.5 : 0;
    case ALIGN_CORNERS: return steps > 0 ? i * last / steps : 0;
    case CROP: return axis->start * last + (steps > 0 ? i * span / steps : span / 2);
    case HALF_PIXEL: return unscaled - 0.5;
    default: return unscaled;
  }
}

static double nearest_to(int rounding, double scale, double source) {
  switch (rounding) {
    case PREFER_FLOOR: return ceil(source - 0.5);
    case PREFER_CEIL: return floor(source + 0.5);
    case FLOOR: return floor(source);
    case LEGACY: return scale < 1 ? ceil(source) : floor(source);  // opset 10
    default: return ceil(source);
  }
}

// Sets table[0] to the indices and table[1] to the weights.
static pipit_status make_table(trace *t, const resize_modes *modes, const resize_axis *axis,
                               pipit_type weight_type, trace_value **table) {
  // Antialiasing widens the filter, whose radius is 1 or 2 elements, as the axis shrinks.
  double shrink = modes->antialias && axis->to > 0 ? fmin(axis->scale, 1) : 1,
         last = (double)axis->from - 1;
  double radius = ceil(modes->filter / shrink);
  OP_SUPPORT(axis->from <= INT32_MAX, "axis %d is too long to resize, from %" PRId64 " to %" PRId64,
             axis->axis, axis->from, axis->to);
  if (!trace_spend(t, fmax((double)axis->to, 1) * fmax(2 * radius, 1))) return t->status;
  int64_t taps = OP_MAX(2 * (int64_t)radius, 1), shape[] = {axis->to, taps};
  pipit_tensor indices = op_tensor(PIPIT_INT32, 2, shape),
               weights = op_tensor(weight_type, 2, shape);
  indices.data = trace_alloc(t, (size_t)(axis->to * taps), sizeof(int32_t));
  weights.data = trace_alloc(t, (size_t)(axis->to * taps), pipit_type_size(weight_type));
  double *row = trace_alloc(t, (size_t)taps, sizeof *row);
  if (!indices.data || !weights.data || !row) return t->status;
  for (int64_t i = 0; i < axis->to; i++) {
    double source = source_of(modes, axis, (double)i), total = 0;
    double first =
        taps == 1 ? nearest_to(modes->rounding, axis->scale, source) : floor(source) + 1 - radius;
    bool outside = modes->coordinates == CROP && (source < 0 || source > last);
    for (int64_t tap = 0; tap < taps; tap++) {
      double place = first + (double)tap, inside = fmin(fmax(place, 0), last);
      bool excluded = modes->exclude_outside && taps > 1 && place != inside;
      row[tap] =
          excluded ? 0 : resize_weight(modes->filter, modes->cubic_a, (place - source) * shrink);
      total += row[tap];
      ((int32_t *)indices.data)[i * taps + tap] = outside ? -1 : (int32_t)inside;
    }
    for (int64_t tap = 0; tap < taps && total != 0; tap++) {
      op_store_double(weights.data, weight_type, i * taps + tap, row[tap] / total);
    }
  }
  table[0] = trace_constant(t, &indices);
  table[1] = trace_constant(t, &weights);
  return PIPIT_OK;
}

// Fills `axes` with those that change, and counts them.
static pipit_status read_axes(trace *t, lower_call *call, const resize_modes *modes,
                              resize_axis *axes, int *changed) {
  const pipit_tensor *x = &call->inputs[X]->tensor;
  const int64_t *listed;
  int listed_count = op_attr_ints(call->attrs, "axes", &listed);
  int count = listed_count ? listed_count : x->rank;
  for (int i = 0, seen = 0, axis; i < count; i++) {
    OP_TRY(op_axis(listed_count ? listed[i] : i, x->rank, &axis));
    OP_REQUIRE(!(seen >> axis & 1), "axis %d is listed twice", axis);
    seen |= 1 << axis;
    axes[i] = (resize_axis){axis, x->shape[axis], .end = 1};
  }
  OP_TRY(read_sizes(t, call, modes->aspect, axes, count));
  double roi[2 * PIPIT_MAX_RANK] = {0};
  if (modes->coordinates == CROP) OP_TRY(read_list(t, call->inputs[ROI], "roi", 2 * count, roi));
  for (int i = 0; i < count; i++) {
    resize_axis axis = axes[i];
    if (modes->coordinates == CROP) {
      axis.start = roi[i];
      axis.end = roi[count + i];
    }
    if (axis.scale != 1 || axis.start != 0 || axis.end != 1) axes[(*changed)++] = axis;
  }
  return PIPIT_OK;
}

// Rounds blended integers, and keeps a cubic's overshoot within their type.
static trace_value *back_to_integers(trace *t, trace_value *y, pipit_type type) {
  int is_signed = OP_TYPE_IN(type, OP_SIGNED);
  double end = ldexp(1, type == PIPIT_BOOL ? 1 : 8 * (int)pipit_type_size(type) - is_signed);
  y = TRACE(t, "Clip", TRACE(t, "Round", y), trace_scalar(t, PIPIT_FLOAT64, is_signed ? -end : 0),
            trace_scalar(t, PIPIT_FLOAT64, end - 1));
  return trace_cast(t, y, type);
}

static pipit_status resize(trace *t, lower_call *call) {
  resize_modes modes;
  resize_axis axes[PIPIT_MAX_RANK];
  int count = 0;
  OP_TRY(read_modes(call->attrs, &modes));
  OP_TRY(read_axes(t, call, &modes, axes, &count));
  trace_value *y = call->inputs[X];
  pipit_type type = y->tensor.type;
  bool blends_integers =
      count > 0 && modes.filter != RESIZE_NEAREST && !OP_TYPE_IN(type, OP_FLOATS);
  if (blends_integers) y = trace_cast(t, y, PIPIT_FLOAT64);
  pipit_type weight_type = y->tensor.type == PIPIT_FLOAT64 ? PIPIT_FLOAT64 : PIPIT_FLOAT32;
  float outside = op_attr_float(call->attrs, "extrapolation_value", 0);
  for (int done = 0; done < count; done += 2) {
    int pass = OP_MIN(count - done, 2);
    trace_value *inputs[5] = {y};
    int64_t list[2];
    for (int i = 0; i < pass; i++) {
      list[i] = axes[done + i].axis;
      OP_TRY(make_table(t, &modes, &axes[done + i], weight_type, &inputs[1 + 2 * i]));
    }
    y = trace_apply_one(t, "pipit.Interpolate",
                        OP_ATTRS(OP_INTS("axes", pass, list), OP_FLOAT("outside", outside)), inputs,
                        1 + 2 * pass);
  }
  call->outputs[0] = blends_integers ? back_to_integers(t, y, type) : y;
  return PIPIT_OK;
}

static const lower_def defs[] = {{{"Resize", 1, 4, 1, OP_ALL_TYPES}, resize}};

const lower_family lower_resize_family = {defs, OP_COUNT(defs)};
