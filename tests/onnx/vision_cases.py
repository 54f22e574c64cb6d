"""Operators of detectors and of models that warp, fold or unpool pictures."""

import math

import numpy as np
from builder import ALL_TYPES, Family, ints

family = Family("vision")


@family.recipe(10)
def roi_align(g):
    """The boxes reach beyond the picture. The first case has none."""
    g.since(16 if g.number % 3 == 1 else 10)
    dtype, count = g.choice(["float32", "float32", "float64"]), g.randint(1, 5) if g.number else 0
    corners = g.array([count, 2], dtype, -4, 9)
    boxes = np.hstack([corners, corners + g.array([count, 2], dtype, 0, 14)])
    boxes[:1] = np.round(boxes[:1])
    attributes = {"output_height": g.maybe(2), "output_width": g.maybe(3), "mode": g.maybe("max")}
    attributes |= {"sampling_ratio": g.choice([None, 0, 2]), "spatial_scale": g.maybe(0.5)}
    attributes["coordinate_transformation_mode"] = (
        "output_half_pixel" if g.number % 3 == 1 else None
    )
    x = g.new([2, g.choice([1, 3, 19]), *g.sizes(2, 1, 9)], dtype)
    return g.op("RoiAlign", x, g.input(boxes), g.new([count], "int64", 0, 1), **attributes)


def sliding(g, axes):
    """A picture's sizes, a kernel, its attributes, and the number of its places on each axis."""
    sizes, kernel, pads = g.sizes(axes, 5, 8), g.sizes(axes, 1, 3), g.sizes(2 * axes, 0, 1)
    strides, dilations = g.sizes(axes, 1, 3), g.sizes(axes, 1, 2)
    places = [
        (sizes[i] + pads[i] + pads[axes + i] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1
        for i in range(axes)
    ]
    return sizes, kernel, {"pads": pads, "strides": strides, "dilations": dilations}, places


@family.recipe(6)
def col2im(g):
    g.since(18)
    sizes, block, attributes, places = sliding(g, 1 + g.number % 3)
    columns = g.array([2, g.choice([1, 3]) * math.prod(block), math.prod(places)])
    columns.flat[1] = np.inf  # which must reach only its own pixel
    y = g.op("Col2Im", g.input(columns), g.either(ints(sizes)), ints(block), **attributes)
    return y if len(sizes) == 2 else g.by_reference(y)  # onnxruntime dilates only pictures right


@family.recipe(6)
def deform_conv(g):
    g.since(19)
    sizes, kernel, attributes, places = sliding(g, 2)
    group, offset_group = g.sizes(2, 1, 2)
    taps = offset_group * math.prod(kernel)
    inputs = [g.new([2, 4, *sizes]), g.either(g.array([6, 4 // group, *kernel]) / 4)]
    inputs += [g.new([2, 2 * taps, *places]), g.maybe(g.array([6]))]
    inputs.append(g.new([2, taps, *places]) if g.chance() else None)
    attributes |= {"group": group, "offset_group": offset_group, "kernel_shape": g.maybe(kernel)}
    return g.op("DeformConv", *inputs, **attributes)


@family.recipe(2)
def deform_conv_of_other_ranks(g):
    """With whole offsets, it is a convolution of the shifted picture."""
    axes = 1 + 2 * g.number
    x, weights = g.array([1, 2, *[4] * axes]), g.array([3, 2, *[2] * axes])
    shifted = g.op("Conv", x[:, :, 1:], weights, pads=[0] * axes + [1] + [0] * (axes - 1))
    g.expected, g.nodes = g.case("shifted", shifted).data_sets[0][1], []
    offsets = np.zeros([1, 2**axes * axes, *[3] * axes], np.float32)
    offsets[:, ::axes] = 1
    return g.op("DeformConv", g.input(x), weights, g.input(offsets))


@family.recipe(4)
def affine_grid(g):
    g.since(20)
    axes = 2 + g.number % 2
    size = g.either(ints([2, 3, *g.sizes(axes, 2, 9)]))
    return g.op("AffineGrid", g.new([2, axes, axes + 1]), size, align_corners=g.number // 2)


@family.recipe(5)
def max_unpool(g):
    g.since(9)
    axes = g.randint(1, 3)
    shape = [2, 2, *[g.choice([4, 6, 7] if g.number % 2 else [4, 6])] * axes]
    window = {"kernel_shape": [2] * axes, "strides": [2] * axes, "pads": g.maybe([1] * 2 * axes)}
    pooled, indices = g.op("MaxPool", g.new(shape), outputs=2, **window)
    return g.op("MaxUnpool", pooled, indices, ints(shape) if g.number % 2 else None, **window)


@family.recipe(4)
def center_crop_pad(g):
    g.since(18)
    shape = g.shape(2, 4)
    axes = [-1, 0] if g.number % 2 else None
    sizes = g.either(ints(g.sizes(len(axes or shape), 1, 9)))
    return g.op("CenterCropPad", g.new(shape, g.choice(ALL_TYPES)), sizes, axes=axes)


@family.recipe(3)
def global_lp_pool(g):
    g.since(7)
    x = g.new(g.shape(3, 5))
    return g.op("GlobalLpPool", x, p=[1, None, 3][g.number])


@family.recipe(8)
def unique(g):
    g.since(11)
    shape = [0] if g.number == 0 else g.shape(1, 3)
    axis = g.spelled(g.randrange(len(shape)), len(shape)) if g.number % 2 else None
    x = g.array(shape, "int8", -1, 1 if g.number % 2 else 9)
    x = g.input(x.astype(g.choice(["float32", "float64", "int8", "int64"])))
    outputs = g.op("Unique", x, axis=axis, sorted=g.maybe(0), outputs=4)
    return outputs if g.chance(0.7) else g.op("Neg", outputs[0])


@family.recipe(4)
def reverse_sequence(g):
    g.since(10)
    shape, batch = g.shape(2, 4), g.number % 2
    lengths = g.either(g.array([shape[batch]], "int64", 1, shape[1 - batch]))
    axes = {} if batch else {"batch_axis": 0, "time_axis": 1}
    return g.op("ReverseSequence", g.new(shape, g.choice(ALL_TYPES)), lengths, **axes)
