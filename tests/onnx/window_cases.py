"""Random convolutions, pools and resamplings."""

import math

from builder import Family, floats, ints

family = Family("window")


def window(g, rank, dilated=True):
    """An input's spatial sizes, and the attributes of a window that fits them."""
    kernel = g.sizes(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": g.maybe(g.sizes(rank, 1, 3))}
    if g.chance(0.3):
        attributes["auto_pad"] = g.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        attributes["strides"] = [g.randint(1, size) for size in kernel]
    else:
        attributes["pads"] = g.maybe([g.randrange(size) for size in kernel * 2])
        attributes["dilations"] = g.maybe(g.sizes(rank, 1, 2)) if dilated else None
    return g.sizes(rank, 5, [40, 12, 6][rank - 1]), attributes


def channels(g):
    """Groups, and the input and output channels of each: plain, grouped or depthwise."""
    plain = 1, g.choice([1, 3, 8, 17]), g.choice([1, 5, 8, 20])
    return g.choice([plain, plain, g.sizes(3, 2, 4), (g.choice([3, 8]), 1, g.choice([1, 1, 2]))])


@family.recipe(60)
def conv(g):
    g.since(7)
    transposed, dtype = g.number % 3 == 0, g.choice(["float32", "float32", "float16"])
    sizes, attributes = window(g, g.choice([1, 2, 2, 2, 3]))
    (groups, inputs, outputs), kernel = channels(g), attributes["kernel_shape"]
    filters = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    bound = (inputs * math.prod(kernel)) ** -0.5
    x = g.new([g.randint(1, 2), groups * inputs, *sizes], dtype)
    w = g.either(g.array(filters + kernel, dtype, -bound, bound))
    bias = g.either(g.array([groups * outputs], dtype)) if g.chance() else None
    if transposed and attributes["strides"] and "auto_pad" not in attributes:
        attributes["output_padding"] = [g.randrange(stride) for stride in attributes["strides"]]
    attributes["kernel_shape"] = g.maybe(kernel)
    return g.op("ConvTranspose" if transposed else "Conv", x, w, bias, group=groups, **attributes)


@family.recipe(45)
def pool(g):
    g.since(7)
    operator, has_dilation, has_ceil = [
        ("MaxPool", 10, 10),
        ("AveragePool", 19, 19),
        ("LpPool", 18, 18),
    ][g.number % 3]
    sizes, attributes = window(g, g.choice([1, 2, 2, 3]), g.opset >= has_dilation)
    if g.opset >= has_ceil and "auto_pad" not in attributes:
        attributes["ceil_mode"] = g.maybe(1)
    if operator == "AveragePool":
        attributes["count_include_pad"] = g.maybe(1)
    if operator == "LpPool":
        attributes["p"] = g.randint(1, 3)
    if operator == "MaxPool" and g.opset >= 8 and g.chance(0.3):
        attributes.update(outputs=2, storage_order=g.maybe(1))
    return g.op(operator, g.new([g.randint(1, 2), g.choice([1, 3, 8]), *sizes]), **attributes)


@family.recipe(8)
def global_pool(g):
    g.since(7)
    x = g.new([g.randint(1, 3), g.choice([1, 5, 16]), *g.sizes(g.randint(1, 3), 1, 7)])
    return g.op("GlobalAveragePool" if g.number % 2 else "GlobalMaxPool", x)


@family.recipe(36)
def resize(g):
    g.since(7)
    shape = [g.randint(1, 2), g.randint(1, 3), *g.sizes(2, 4, 9)]
    x, mode = g.new(shape), g.choice(["nearest", "linear"])
    # These scales are exact in binary, so that ties between two neighbours are true ties.
    scales = [1.0, 1.0, *g.choices([1.0, 2.0, 4.0] + [0.5] * (g.opset >= 10), k=2)]
    if g.opset < 9:
        return g.op("Upsample", x, scales=scales, mode=mode)
    if g.opset < 11:
        return g.op("Upsample" if g.opset == 9 else "Resize", x, floats(scales), mode=mode)
    mappings = ["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"]
    attributes = {"mode": g.choice([mode, mode, "cubic"])}
    nothing = floats([]) if g.opset < 13 else None
    inputs = [nothing, g.either(floats(scales))] if mode == "nearest" or g.chance() else None
    if attributes["mode"] == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attributes["nearest_mode"] = g.choice(roundings)
    if attributes["mode"] == "cubic":
        attributes.update(cubic_coeff_a=g.maybe(-0.5), exclude_outside=g.maybe(1))
    if not inputs:
        inputs = [nothing, nothing, g.either(ints(shape[:2] + g.sizes(2, 2, 15)))]
    attributes["coordinate_transformation_mode"] = g.choice(mappings)
    return g.op("Resize", x, *inputs, **attributes)


@family.recipe(14)
def grid_sample(g):
    g.since(16)
    mode = g.choice(["linear", "nearest", "cubic"])
    rank = 2 if g.opset < 20 or mode == "cubic" else g.randint(2, 3)
    padding = g.choice(["zeros", "reflection"] + ["border"] * (mode != "cubic"))
    if g.opset < 20 and mode != "nearest":
        mode = "bi" + mode
    x = g.new([2, 3, *g.sizes(rank, 2, 6)])
    grid = g.new([2, *g.sizes(rank, 1, 5), rank], low=-1.4, high=1.4)
    return g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=g.maybe(1))
