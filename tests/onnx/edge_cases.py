"""Corners of broadcasts, reductions, norms and resamplings, each with its right value."""

import numpy as np
from builder import Builder, floats, ints


def case(name, operator, inputs, *expected, opset=21, **attributes):
    g = Builder(name, opset)
    inputs = [x if x is None else g.input(x) for x in inputs]
    outputs = g.op(operator, *inputs, outputs=len(expected), **attributes)
    return g.case(f"edge_{name}", outputs, list(expected))


def halves(values):
    return np.array(values, np.float16)


def repeating_operands():
    """Periods that divide the CPU's block of 512 elements, that do not, and that are longer."""
    random = np.random.default_rng(0)
    for shape in [(2, 3), (700, 3), (90, 16), (70, 24), (5, 511), (5, 512), (5, 513), (99, 5, 7)]:
        name = "x".join(map(str, shape))
        x, y = floats(random.normal(size=shape)), floats(random.normal(size=shape[1:]))
        yield case(f"repeats_{name}", "Sub", [y, x], y - x)
        mask = y[..., :1] > 0
        yield case(f"two_periods_{name}", "Where", [mask, x, y], np.where(mask, x, y))


def reductions():
    big = ints([2**62 + 1, 2**62 + 2, -(2**62)])
    yield case("int64_sum", "ReduceSum", [big], ints([2**62 + 3]))
    yield case("int64_max", "ReduceMax", [big], ints([2**62 + 2]))
    yield case("int64_argmax", "ArgMax", [big], ints([1]))
    yield case("int64_cumsum", "CumSum", [big[1:], ints(0)], ints([2**62 + 2, 2]))
    unsigned = np.array([2**63 + 1, 5], np.uint64)
    yield case("uint64_min", "ReduceMin", [unsigned], unsigned[1:])
    yield case("empty_int8_max", "ReduceMax", [np.zeros(0, np.int8)], np.array([-128], np.int8))
    yield case("no_axes", "ReduceL1", [floats([-1, 2])], floats([1, 2]), noop_with_empty_axes=1)
    yield case("nan_max", "ReduceMax", [floats([1, np.nan, 2])], floats([np.nan]))
    yield case("large_exponents", "ReduceLogSumExp", [floats([900, 900])], floats([900.69315]))
    yield case("float16_mean", "ReduceMean", [halves([60000] * 8)], halves([60000]))
    yield case("float16_l2", "ReduceL2", [halves([300, 400])], halves([500]))
    ties = [floats([0, 7, -0.0, 7, 0]), ints([4])]
    yield case("top_ties", "TopK", ties, floats([7, 7, 0, 0]), ints([1, 3, 0, 2]))
    yield case("top_none", "TopK", [ties[0], ints([0])], floats([]), ints([]))
    for used, expected in enumerate([floats([7, 7, 0, 0]), ints([1, 3, 0, 2])]):
        for source in (Builder.input, Builder.weight):
            g = Builder("one output")
            outputs = g.op("TopK", source(g, ties[0]), ties[1], outputs=2)
            yield g.case(f"edge_top_{used}_of_{source.__name__}", outputs[used], [expected])


def long_rankings():
    """Rows with ties, NaNs and sorted runs, for each way in which TopK selects."""
    ramp = np.arange(3000, dtype=np.float32) // 3 - 500
    mixed = np.random.default_rng(0).permutation(ramp)
    mixed[[5, 700, 2999]], mixed[[9, 800]] = np.nan, [np.inf, -np.inf]
    rows = np.stack([ramp, -ramp, np.arange(3000, dtype=np.float32), mixed])
    ranks = np.stack([np.unique(row, return_inverse=True)[1] for row in rows])  # NaN is the largest
    for k in (1, 2, 32, 33, 400, 3000):
        for largest in (0, 1):
            indices = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
            expected = np.take_along_axis(rows, indices, 1), indices
            yield case(f"top_{k}_{largest}", "TopK", [rows, ints([k])], *expected, largest=largest)


def norms():
    x, unit = floats([[[1, 3], [5, 9]]]), floats([[[-1, 1], [-1, 1]]])
    scale, bias = floats([[2], [3]]), floats(10)
    yield case("broadcast_scale", "LayerNormalization", [x, scale, bias], unit * scale + bias)
    rows = floats([[0, 0], [3, 4]])
    yield case("zero_norm", "LpNormalization", [rows], rows / 5)
    grouped = [x.reshape(1, 4, 1), floats([2, 3]), floats([0, 1])]
    by_group = floats([-2, 2, -2, 4]).reshape(1, 4, 1)
    yield case("scale_by_group", "GroupNormalization", grouped, by_group, opset=18, num_groups=2)
    wide, signs = halves([[[300, -300]]]), halves([[[1, -1]]])
    yield case("float16_instance", "InstanceNormalization", [wide, halves([1]), halves([0])], signs)
    yield case("float16_rms", "RMSNormalization", [wide, halves([1, 1])], signs, opset=23)
    yield case("float16_mvn", "MeanVarianceNormalization", [wide], signs, axes=[2])
    yield case("float16_lrn", "LRN", [wide], signs, size=1, alpha=1.0, beta=0.5)


def resamplings():
    def resize(name, x, expected, roi=None, scales=None, sizes=None, **attributes):
        attributes["coordinate_transformation_mode"] = attributes.pop("mapping", None)
        return case(f"resize_{name}", "Resize", [x, roi, scales, sizes], expected, **attributes)

    ramp, linear = floats([0, 1, 2]), {"mode": "linear"}
    spike, shrunk = floats([255, 0, 0, 0]), floats([255 * 1.125 / 4])
    yield resize("antialias", spike, shrunk, sizes=ints([1]), antialias=1, **linear)
    pillow = {"antialias": 1, "exclude_outside": 1, **linear}
    yield resize("as_pillow", spike.astype(np.uint8), np.uint8([53]), sizes=ints([1]), **pillow)
    step, clipped = np.uint8([0, 255]), np.uint8([0, 58, 197, 255])
    yield resize("overshoot", step, clipped, scales=floats([2]), mode="cubic")
    yield resize("seven_tenths", floats([1] * 10), floats([1] * 7), scales=floats([0.7]))
    corners = floats([0, 2 / 3, 4 / 3, 2])
    yield resize("corners", ramp, corners, scales=floats([1.5]), mapping="align_corners", **linear)
    crop = {"mapping": "tf_crop_and_resize", "extrapolation_value": 9.0, **linear}
    yield resize("crop", ramp, floats([1, 2, 9]), floats([0.5, 1.5]), sizes=ints([3]), **crop)
    cube = ints([2**62 + 1]).reshape(1, 1, 1)
    yield resize("three_axes", cube, np.tile(cube, (2, 3, 4)), sizes=ints([2, 3, 4]))
    fit = {"axes": [2, 1], "keep_aspect_ratio_policy": "not_larger"}
    image, fitted = np.ones((3, 2, 4), np.float32), np.ones((3, 4, 8), np.float32)
    yield resize("aspect", image, fitted, sizes=ints([8, 8]), **fit)
    far = [floats([[[[1, 2]]]]), floats([[[[3e38, 0], [-np.inf, 0]]]])]
    yield case("grid_far_zeros", "GridSample", far, floats([[[[0, 0]]]]))
    yield case("grid_far_border", "GridSample", far, floats([[[[2, 1]]]]), padding_mode="border")


def cases():
    for group in (repeating_operands, reductions, long_rankings, norms, resamplings):
        yield from group()
