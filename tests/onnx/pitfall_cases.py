"""Mistakes that ONNX engines are known to make, each with its right value written out."""

import numpy as np
from builder import Builder, floats, ints


def single(name, opset, operator, inputs, expected, **attributes):
    g = Builder(name, opset)
    y = g.op(operator, *(x if x is None else g.input(x) for x in inputs), **attributes)
    return g.case(f"pitfall_{name}", y, [expected])


def resize():
    for mode, expected in {
        "half_pixel": [0, 0.25, 0.75, 1],
        "asymmetric": [0, 0.5, 1, 1],
        "align_corners": [0, 1 / 3, 2 / 3, 1],
    }.items():
        inputs = [floats([[0, 1]]), None, floats([1, 2])]
        attributes = {"mode": "linear", "coordinate_transformation_mode": mode}
        yield single(f"resize_{mode}", 13, "Resize", inputs, floats([expected]), **attributes)
    # The corners stay aligned although the length, 2.5, is rounded down.
    inputs = [floats([[0, 1, 2, 3, 4]]), None, floats([1, 0.5])]
    for mode in ("nearest", "linear", "cubic"):
        attributes = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        yield single(f"shrink_{mode}", 13, "Resize", inputs, floats([[0, 4]]), **attributes)


def windows():
    x = floats([[[1, 2, 3, 4, 5]]])
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    yield single("ceil_mode_max", 12, "MaxPool", [x], floats([[[1, 3, 5]]]), **window)
    yield single("ceil_mode_average", 19, "AveragePool", [x], floats([[[1, 2.5, 4.5]]]), **window)
    inputs = [floats([[[1, 2, 3]]]), floats([[[1, 1]]])]
    yield single("same_upper", 11, "Conv", inputs, floats([[[3, 5, 3]]]), auto_pad="SAME_UPPER")
    yield single("same_lower", 11, "Conv", inputs, floats([[[1, 3, 5]]]), auto_pad="SAME_LOWER")


def integers():
    yield single("negative_index", 13, "Gather", [floats([10, 20, 30]), ints(-1)], floats(30))
    yield single(
        "int64_div", 14, "Div", [ints([2147483647, -7]), ints([11, 2])], ints([195225786, -3])
    )
    yield single("int64_add", 14, "Add", [ints([2**53]), ints([1])], ints([2**53 + 1]))
    x, least, most = floats([1, 2, 3, 4]), -(2**63), 2**63 - 1
    for name, start, end, step, expected in [
        ("reversed", -1, least, -1, [4, 3, 2, 1]),
        ("whole", least, most, 1, [1, 2, 3, 4]),
        ("largest_step", 1, most, most, [2]),
        ("smallest_step", most, least, least, [4]),
    ]:
        inputs = [x, ints([start]), ints([end]), ints([0]), ints([step])]
        yield single(f"slice_{name}", 13, "Slice", inputs, floats(expected))


def empty_tensors():
    empty, zeros = np.zeros((0, 4), np.float32), np.zeros(4, np.float32)
    yield single("empty_sum", 13, "ReduceSum", [empty, ints([0])], zeros, keepdims=0)
    yield single("empty_relu", 14, "Relu", [empty], empty)
    yield single("empty_softmax", 13, "Softmax", [empty], empty)
    yield single("empty_concat", 13, "Concat", [empty, zeros[None] + 1], zeros[None] + 1, axis=0)
    yield single("empty_inner_axis", 13, "MatMul", [empty.T, empty], np.zeros((4, 4), np.float32))
    yield single("empty_indices", 13, "Gather", [zeros[None], ints([])], empty)


def opset_changes():
    zeros = np.zeros((1, 2, 2), np.float32)
    yield single("softmax_11", 11, "Softmax", [zeros], zeros + 0.25, axis=1)
    yield single("softmax_13", 13, "Softmax", [zeros], zeros + 0.5, axis=1)
    x = floats([[1, 2], [3, 4]])
    for operator, since, data, moved, others, expected in [
        ("ReduceMean", 18, x, {"axes": [1]}, {"keepdims": 0}, [1.5, 3.5]),
        ("Clip", 11, x, {"min": 2.0, "max": 3.0}, {}, [[2, 2], [3, 3]]),
        ("Pad", 11, x, {"pads": [0, 1, 0, 0], "value": 9.0}, {}, [[9, 1, 2], [9, 3, 4]]),
        ("Squeeze", 13, x[None, :1], {"axes": [0]}, {}, [[1, 2]]),
        ("Unsqueeze", 13, x, {"axes": [1]}, {}, [[[1, 2]], [[3, 4]]]),
    ]:
        name, expected = operator.lower(), floats(expected)
        inputs = [ints(v) if isinstance(v, list) else floats(v) for v in moved.values()]
        yield single(f"{name}_attribute", since - 1, operator, [data], expected, **moved, **others)
        yield single(f"{name}_input", since, operator, [data, *inputs], expected, **others)
    for opset in (12, 13):
        g = Builder("split", opset)
        parts = g.op_with_lists("Split", g.input(x.ravel()), 13, {"split": [1, 3]}, outputs=2)
        yield g.case(f"pitfall_split_{opset}", parts, [floats([1]), floats([2, 3, 4])])


def spelled_layer_norm(dtype):
    g = Builder("layer norm", 13)
    x = g.input(np.array([[300, -300]], dtype))
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, np.array(2, dtype)), axes=[-1])
    y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, np.array(1e-5, dtype))))
    return g.case(f"pitfall_spelled_layer_norm_{dtype}", y, [np.array([[1, -1]], dtype)])


def layer_norm(dtype):
    inputs = [np.array([[300, -300]], dtype), np.ones(2, dtype)]
    expected = np.array([[1, -1]], dtype)
    return single(f"layer_norm_{dtype}", 17, "LayerNormalization", inputs, expected)


def additive_mask():
    """The second row is wholly masked, as a padded sequence's are."""
    g = Builder("mask", 13)
    scores = g.op("MatMul", g.input(np.zeros((2, 2), np.float32)), np.eye(2, dtype=np.float32))
    hidden = g.op("Sub", floats(1), g.input(floats([[1, 0], [0, 0]])))
    y = g.op("Softmax", g.op("Add", scores, g.op("Mul", hidden, floats(-3.4e38))))
    return g.case("pitfall_additive_mask", y, [floats([[1, 0], [0.5, 0.5]])])


def half_precision_cases():
    """float32 models that must also be right at --precision fp16."""
    return [layer_norm("float32"), spelled_layer_norm("float32"), additive_mask()]


def cases():
    for group in (resize, windows, integers, empty_tensors, opset_changes, half_precision_cases):
        yield from group()
    yield layer_norm("float16")
    yield spelled_layer_norm("float16")
    inputs = [floats([0.5, 1.5, 2.5, 300]), floats(1)]
    yield single("rounding", 13, "QuantizeLinear", inputs, np.array([0, 2, 2, 255], np.uint8))
