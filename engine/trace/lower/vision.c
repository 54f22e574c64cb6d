// Operators that fold, spread or warp pictures.
#include <inttypes.h>

#include "engine/trace/lower.h"
#include "ops/core/element.h"
#include "ops/core/window.h"

// A list of `count` values as axis `axis` of `rank`.
static trace_value *along(trace *t, trace_value *list, int axis, int rank) {
  int64_t shape[PIPIT_MAX_RANK] = {pipit_tensor_count(&list->tensor), 1, 1, 1, 1, 1, 1, 1};
  return trace_reshape(t, list, rank - axis, shape);
}

// first + step * i for each i below `count`, in float64.
static trace_value *steps_from(trace *t, double first, double step, int64_t count) {
  return TRACE(t, "pipit.MulAdd", trace_cast(t, trace_range(t, 0, count, 0), PIPIT_FLOAT64),
               trace_scalar(t, PIPIT_FLOAT64, step), trace_scalar(t, PIPIT_FLOAT64, first));
}

// Each coordinate is a short list, so only the last sum is as large as the grid. It is made with
// a plane for each coordinate, whose rows suit vectors.
static pipit_status lower_affine_grid(trace *t, lower_call *call) {
  trace_value *theta = call->inputs[0];
  pipit_tensor given = theta->tensor;
  int axes = (int)OP_MIN(given.shape[1], 4);
  OP_REQUIRE(given.rank == 3 && (axes == 2 || axes == 3) && given.shape[2] == axes + 1,
             "theta is %s, not batch x 2 x 3 or batch x 3 x 4", op_shape_text(&given).text);
  int64_t size[5], column[] = {given.shape[0], axes, 1, 1, 1};
  int64_t order[] = {0, 2, 3, 4, 1};
  OP_TRY(trace_read_ints(t, call->inputs[1], "size", axes + 2, size));
  OP_REQUIRE(size[0] == given.shape[0], "theta is %s, but the size asks for a batch of %" PRId64,
             op_shape_text(&given).text, size[0]);
  order[axes + 1] = 1;
  pipit_type wide = given.type == PIPIT_FLOAT64 ? given.type : PIPIT_FLOAT32;
  theta = trace_cast(t, theta, wide);
  trace_value *grid = trace_reshape(t, trace_slice(t, theta, 2, axes, axes + 1), axes + 2, column);
  for (int i = 0; i < axes; i++) {  // from the last axis to the first
    int64_t count = size[axes + 1 - i];
    OP_REQUIRE(count >= 0, "the size holds %" PRId64, count);
    double step = 2 / (double)OP_MAX(count - !!op_attr_int(call->attrs, "align_corners", 0), 1);
    trace_value *places =
        trace_cast(t, steps_from(t, step * (double)(1 - count) / 2, step, count), wide);
    grid = TRACE(t, "pipit.MulAdd", along(t, places, axes + 1 - i, axes + 2),
                 trace_reshape(t, trace_slice(t, theta, 2, i, i + 1), axes + 2, column), grid);
  }
  call->outputs[0] = trace_cast(t, trace_transpose(t, grid, order), given.type);
  return PIPIT_OK;
}

static pipit_status lower_center_crop_pad(trace *t, lower_call *call) {
  const pipit_tensor *x = &call->inputs[0]->tensor;
  const int64_t *listed;
  int listed_count = op_attr_ints(call->attrs, "axes", &listed);
  int count = listed_count ? OP_MIN(listed_count, x->rank) : x->rank;
  int64_t sizes[PIPIT_MAX_RANK], pads[2 * PIPIT_MAX_RANK];
  OP_TRY(trace_read_ints(t, call->inputs[1], "shape", count, sizes));
  for (int i = 0, axis; i < count; i++) {
    OP_TRY(op_axis(listed_count ? listed[i] : i, x->rank, &axis));
    OP_REQUIRE(sizes[i] >= 0, "the shape holds %" PRId64, sizes[i]);
    pads[i] = (sizes[i] - x->shape[axis]) / 2;
    pads[count + i] = sizes[i] - x->shape[axis] - pads[i];
  }
  call->outputs[0] = TRACE(t, "Pad", call->inputs[0], trace_ints(t, 2 * count, pads), NULL,
                           listed_count ? trace_ints(t, listed_count, listed) : NULL);
  return PIPIT_OK;
}

// The tables of a "pipit.Interpolate" that adds up, for each pixel of one axis, the entries that
// fall on it. Those lie by tap, and then by block.
static pipit_status overlap_tables(trace *t, const op_window *window, int axis,
                                   trace_value **tables) {
  int64_t pixels = window->input[axis], blocks = window->output[axis], taps = window->kernel[axis];
  int64_t stride = window->stride[axis], dilation = window->dilation[axis];
  int64_t most = OP_MIN(taps, (taps - 1) * dilation / stride + 1), shape[] = {pixels, most};
  if (!trace_spend(t, (double)(pixels * most + taps * blocks))) return t->status;
  int32_t *entries = trace_alloc(t, (size_t)(pixels * most), sizeof *entries);
  float *weights = trace_alloc(t, (size_t)(pixels * most), sizeof *weights);
  int32_t *counts = trace_alloc(t, (size_t)pixels, sizeof *counts);
  if (!entries || !weights || !counts) return t->status;
  for (int32_t entry = 0; entry < taps * blocks; entry++) {
    int64_t pixel = entry % blocks * stride + entry / blocks * dilation - window->pad_begin[axis];
    if (pixel < 0 || pixel >= pixels) continue;
    entries[pixel * most + counts[pixel]] = entry;
    weights[pixel * most + counts[pixel]++] = 1;
  }
  tables[0] =
      trace_leaf(t, &(pipit_tensor){entries, PIPIT_INT32, .rank = 2, {shape[0], shape[1]}}, -1);
  tables[1] =
      trace_leaf(t, &(pipit_tensor){weights, PIPIT_FLOAT32, .rank = 2, {shape[0], shape[1]}}, -1);
  return PIPIT_OK;
}

// Sums are made with the channels last, two axes at a time.
static pipit_status lower_col2im(trace *t, lower_call *call) {
  trace_value *y = call->inputs[0];
  pipit_tensor columns = y->tensor;
  int axes = (int)OP_MIN(pipit_tensor_count(&call->inputs[1]->tensor), OP_WINDOW_AXES + 1);
  OP_SUPPORT(axes <= OP_WINDOW_AXES, "over 3 spatial axes are not supported");
  pipit_tensor image = {.rank = axes + 2, .shape = {columns.shape[0]}};
  int64_t block[OP_WINDOW_AXES];
  OP_TRY(trace_read_ints(t, call->inputs[1], "image_shape", axes, image.shape + 2));
  OP_TRY(trace_read_ints(t, call->inputs[2], "block_shape", axes, block));
  op_window window;
  OP_TRY(op_window_slide(call->attrs, &image, block, &window));
  // The columns are [batch, channels, taps..., blocks...].
  int64_t split[PIPIT_MAX_RANK] = {columns.shape[0], columns.shape[1]},
          order[PIPIT_MAX_RANK] = {0, 1};
  int64_t joined[PIPIT_MAX_RANK] = {columns.shape[0]};
  double taps = 1, blocks = 1;
  for (int i = 0; i < axes; i++) {
    split[1] /= block[i];
    taps *= (double)(split[2 + i] = block[i]);
    blocks *= (double)(split[2 + axes + i] = window.output[OP_WINDOW_AXES - axes + i]);
    order[1 + 2 * i] = 2 + i;
    order[2 + 2 * i] = 2 + axes + i;
    joined[1 + i] = split[2 + i] * split[2 + axes + i];
  }
  OP_REQUIRE(columns.rank == 3 && (double)split[1] * taps == (double)columns.shape[1] &&
                 blocks == (double)columns.shape[2],
             "the input is %s, not batch x a multiple of %g x %g", op_shape_text(&columns).text,
             taps, blocks);
  order[1 + 2 * axes] = 1;
  joined[1 + axes] = split[1];
  if (!OP_TYPE_IN(columns.type, OP_FLOATS)) y = trace_cast(t, y, PIPIT_FLOAT64);
  y = trace_transpose(t, trace_reshape(t, y, 2 + 2 * axes, split), order);
  y = trace_reshape(t, y, axes + 2, joined);
  for (int done = 0; done < axes; done += 2) {
    int pass = OP_MIN(axes - done, 2);
    trace_value *inputs[5] = {y};
    for (int i = 0; i < pass; i++) {
      OP_TRY(overlap_tables(t, &window, OP_WINDOW_AXES - axes + done + i, &inputs[1 + 2 * i]));
    }
    op_attrs attrs = OP_ATTRS(OP_INTS("axes", pass, LIST(1 + done, 2 + done)));
    y = trace_apply_one(t, "pipit.Interpolate", attrs, inputs, 1 + 2 * pass);
  }
  call->outputs[0] = trace_cast(t, trace_transpose(t, y, LIST(0, axes + 1, 1, 2, 3)), columns.type);
  return PIPIT_OK;
}

// Where each tap of each window samples one axis, before its offset: [outputs..., taps].
static trace_value *tap_places(trace *t, const op_window *window, int axes, int i) {
  int axis = OP_WINDOW_AXES - axes + i;
  int64_t kernel[OP_WINDOW_AXES];
  for (int k = 0; k < axes; k++) kernel[k] = window->kernel[OP_WINDOW_AXES - axes + k];
  trace_value *taps = along(t, steps_from(t, 0, window->dilation[axis], kernel[i]), i, axes);
  taps = trace_reshape(t, trace_expand(t, taps, axes, kernel), 1, LIST(-1));
  trace_value *starts =
      steps_from(t, -window->pad_begin[axis], window->stride[axis], window->output[axis]);
  return TRACE(t, "Add", along(t, starts, i, axes + 1), taps);
}

// GridSample makes a picture with a row for each window and a column for each tap, and an ordinary
// convolution weighs the rows. The grid is float64, as no precision may round it.
static pipit_status lower_deform_conv(trace *t, lower_call *call) {
  enum { X, WEIGHTS, OFFSETS, BIAS, MASK };
  trace_value *const *in = call->inputs;
  const pipit_tensor *x = &in[X]->tensor, *w = &in[WEIGHTS]->tensor;
  // The plain convolution checks the weights and the attributes, and is then dropped.
  pipit_tensor y = TRACE_WITH(t, "Conv", call->attrs, in[X], in[WEIGHTS])->tensor;
  op_window window;
  OP_TRY(t->status);
  OP_TRY(op_window_slide(call->attrs, x, w->shape + 2, &window));
  int axes = x->rank - 2;
  int64_t groups = op_attr_int(call->attrs, "offset_group", 1),
          taps = op_tensor_extent(w, 2, w->rank);
  OP_REQUIRE(groups > 0 && groups <= x->shape[1] && x->shape[1] % groups == 0,
             "offset_group is %" PRId64 ", which does not divide the channels of %s", groups,
             op_shape_text(x).text);
  for (int i = OFFSETS; i <= MASK; i += MASK - OFFSETS) {
    pipit_tensor wanted = y;
    wanted.shape[1] = groups * taps * (i == OFFSETS ? axes : 1);
    OP_REQUIRE(!in[i] || op_same_shape(&in[i]->tensor, &wanted), "the %s is %s, not %s",
               i == MASK ? "mask" : "offset", op_shape_text(&in[i]->tensor).text,
               op_shape_text(&wanted).text);
  }
  int64_t images = x->shape[0] * groups, windows = op_tensor_extent(&y, 2, y.rank);
  pipit_tensor grouped = *x, points = y;
  grouped.shape[0] = points.shape[0] = images;
  grouped.shape[1] /= groups;
  memcpy(points.shape + 1, y.shape + 2, (size_t)axes * sizeof *y.shape);
  points.shape[axes + 1] = taps;
  trace_value *offsets = trace_reshape(t, trace_cast(t, in[OFFSETS], PIPIT_FLOAT64), 4,
                                       LIST(images, taps, axes, windows));
  offsets = trace_transpose(t, offsets, LIST(0, 3, 1, 2));
  trace_value *coordinates[OP_WINDOW_AXES];
  int64_t grid[] = {images, windows * taps, 1, 1, 1};
  for (int i = 0; i < axes; i++) {
    trace_value *places =
        trace_reshape(t, trace_slice(t, offsets, 3, i, i + 1), y.rank, points.shape);
    places = TRACE(t, "Add", places, tap_places(t, &window, axes, i));
    double pixel = 2 / (double)x->shape[2 + i];
    places = TRACE(t, "pipit.MulAdd", places, trace_scalar(t, PIPIT_FLOAT64, pixel),
                   trace_scalar(t, PIPIT_FLOAT64, pixel / 2 - 1));
    coordinates[axes - 1 - i] = trace_reshape(t, places, y.rank, grid);
  }
  trace_value *samples =
      TRACE(t, "GridSample", trace_reshape(t, in[X], x->rank, grouped.shape),
            trace_apply_one(t, "Concat", OP_ATTRS(OP_INT("axis", -1)), coordinates, axes));
  samples = trace_reshape(t, samples, 4, LIST(images, grouped.shape[1], windows, taps));
  if (in[MASK]) {
    trace_value *mask = trace_reshape(t, in[MASK], 4, LIST(images, 1, taps, windows));
    samples = TRACE(t, "Mul", samples, trace_swap_last_axes(t, mask));
  }
  trace_value *sums = TRACE_WITH(
      t, "Conv", OP_ATTRS(OP_INT("group", op_attr_int(call->attrs, "group", 1))),
      trace_reshape(t, samples, 4, LIST(x->shape[0], x->shape[1], windows, taps)),
      trace_reshape(t, in[WEIGHTS], 4, LIST(w->shape[0], w->shape[1], 1, taps)), in[BIAS]);
  call->outputs[0] = trace_reshape(t, sums, y.rank, y.shape);
  return PIPIT_OK;
}

static pipit_status lower_max_unpool(trace *t, lower_call *call) {
  trace_value *x = call->inputs[0], *indices = call->inputs[1];
  pipit_tensor y = x->tensor;
  const int64_t *kernel, *strides, *pads;
  int axes = y.rank - 2, stride_count = op_attr_ints(call->attrs, "strides", &strides);
  int pad_count = op_attr_ints(call->attrs, "pads", &pads);
  OP_REQUIRE(op_attr_ints(call->attrs, "kernel_shape", &kernel) == axes &&
                 (!stride_count || stride_count == axes) && (!pad_count || pad_count == 2 * axes) &&
                 op_same_shape(&indices->tensor, &y),
             "kernel_shape, strides, pads or the indices %s do not fit the input %s",
             op_shape_text(&indices->tensor).text, op_shape_text(&y).text);
  for (int i = 0; i < axes; i++) {
    double size = (double)(y.shape[2 + i] - 1) * (double)(stride_count ? strides[i] : 1) +
                  (double)kernel[i] - (pad_count ? (double)pads[i] + (double)pads[axes + i] : 0);
    y.shape[2 + i] = op_truncate(size, PIPIT_INT64);
  }
  if (call->inputs[2]) OP_TRY(trace_read_ints(t, call->inputs[2], "output_shape", y.rank, y.shape));
  OP_TRY(op_tensor_check(&y));
  trace_value *zeros = trace_expand(t, trace_scalar(t, y.type, 0), 1, LIST(pipit_tensor_count(&y)));
  trace_value *flat = TRACE(t, "ScatterElements", zeros, trace_reshape(t, indices, 1, LIST(-1)),
                            trace_reshape(t, x, 1, LIST(-1)));
  call->outputs[0] = trace_reshape(t, flat, y.rank, y.shape);
  return PIPIT_OK;
}

static const lower_def defs[] = {
    {{"AffineGrid", 2, 2, 1, OP_FLOATS}, lower_affine_grid},
    {{"CenterCropPad", 2, 2, 1, OP_ALL_TYPES}, lower_center_crop_pad},
    {{"Col2Im", 3, 3, 1, OP_ALL_TYPES, "at most 3 spatial axes; integers are added in float64"},
     lower_col2im},
    {{"DeformConv", 3, 5, 1, OP_FLOATS, "at most 3 spatial axes"}, lower_deform_conv},
    {{"MaxUnpool", 2, 3, 1, OP_FLOATS}, lower_max_unpool},
};

const lower_family lower_vision_family = {defs, OP_COUNT(defs)};
