"""Cases for the attributes that no random case depends on, and for recent opsets' forms."""

import numpy as np
from builder import Builder, floats, ints
from edge_cases import case, halves
from onnx import AttributeProto, TensorProto

REDUCTIONS = ["L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def by_onnxruntime(operator, inputs, opset=21, **attributes):
    """An input is an array, or the shape of a float32 one."""
    name = "_".join(["attribute", operator, *attributes])
    g = Builder(name, opset)
    inputs = [g.new(x) if isinstance(x, list) else g.input(x) for x in inputs]
    return g.case(name, g.op(operator, *inputs, **attributes))


def elementwise():
    for operator in ("Elu", "HardSigmoid", "LeakyRelu"):
        yield by_onnxruntime(operator, [[9]], alpha=0.7)
    infinities = floats([np.inf, -np.inf, 1])
    yield by_onnxruntime("IsInf", [infinities], detect_negative=0)
    yield by_onnxruntime("IsInf", [infinities], detect_positive=0)
    yield by_onnxruntime("Mod", [ints([-7, 7]), ints([3, -3])], fmod=1)
    floored = [floats([-7.5, 7.5, 1]), floats([2, -2, -np.inf])]
    yield case("float_mod", "Mod", floored, floats([0.5, -0.5, -np.inf]), opset=28)
    shifts = [np.int8([-128, -7, -7, 7, 7, 64]), np.int8([7, 1, 8, -1, 8, 1])]
    for direction, shifted in {
        "RIGHT": [-1, -4, -1, 0, 0, 32],
        "LEFT": [0, -14, 0, 0, 0, -128],
    }.items():
        yield case(
            f"signed_{direction}",
            "BitShift",
            shifts,
            np.int8(shifted),
            opset=28,
            direction=direction,
        )


def reductions():
    yield by_onnxruntime("ArgMax", [floats([3, 1, 3])], select_last_index=1)
    x = floats([[1, 2], [3, 4]])
    for kind in REDUCTIONS:
        alone = {"LogSum": np.log(x), "SumSquare": x * x}.get(kind, x)
        yield case(f"no_axes_{kind}", f"Reduce{kind}", [x], alone, noop_with_empty_axes=1)
        yield by_onnxruntime(f"Reduce{kind}", [x], opset=11, axes=[1])


def norms():
    yield by_onnxruntime("LpNormalization", [[2, 5]], p=1)
    yield by_onnxruntime(
        "com.microsoft.SkipLayerNormalization", [[1, 2, 4], [1, 2, 4], [4]], epsilon=0.5
    )
    x, signs = floats([[1, 5], [1, 5]]), floats([[-1, 1], [-1, 1]])
    yield case(
        "mvn_epsilon", "MeanVarianceNormalization", [x], signs / 2, opset=29, axes=[1], epsilon=2.0
    )
    g = Builder("all axes", 29)
    y = g.op("MeanVarianceNormalization", g.input(x))
    g.nodes[-1].attribute.add(name="axes", type=AttributeProto.INTS)
    yield g.case("edge_mvn_all_axes", y, [signs])
    # These squares overflow float32.
    huge, ones, wide = signs * 1e30, floats([1, 1]), {"stash_type": TensorProto.DOUBLE, "opset": 23}
    yield case("wide_layer_norm", "LayerNormalization", [huge, ones], signs, **wide)
    yield case("wide_rms_norm", "RMSNormalization", [huge, ones], signs, **wide)
    grouped = [huge, ones, ones * 0]
    yield case("wide_group_norm", "GroupNormalization", grouped, signs, num_groups=1, **wide)
    identity = [x, ones, ones * 0, ones * 0, ones]
    yield case("old_batch_norm", "BatchNormalization", identity, x, opset=6, is_test=1, epsilon=0.0)
    yield case("old_dropout", "Dropout", [x], x, opset=6, is_test=1)


def windows():
    yield by_onnxruntime("AveragePool", [[1, 1, 5]], kernel_shape=[2], strides=[2], ceil_mode=1)
    image, weights, window = [1, 2, 6, 6], [2, 2, 2, 2], {"kernel_shape": [2, 2]}
    yield by_onnxruntime("Conv", [image, weights], **window)
    yield by_onnxruntime("ConvTranspose", [image, weights], output_shape=[6, 6], **window)
    fused = {"activation": "Tanh", "dilations": [2, 1], "strides": [1, 2], "group": 2, **window}
    for padding in (
        {"pads": [1, 0, 0, 1], **fused},
        {"auto_pad": "SAME_UPPER", "activation": "Tanh"},
    ):
        shape = [2, 2 // padding.get("group", 1), 2, 2]
        yield by_onnxruntime("com.microsoft.FusedConv", [image, shape], **padding)
    levels, unit = (
        np.arange(4, dtype=np.uint8).reshape(1, 1, 2, 2),
        [floats(1), np.array(0, np.uint8)],
    )
    yield by_onnxruntime("ConvInteger", [levels, levels], **window)
    yield by_onnxruntime(
        "QLinearConv", [levels, *unit, levels, *unit, *unit], pads=[1] * 4, **window
    )
    yield by_onnxruntime("Upsample", [image], opset=7, mode="linear", scales=[1.0, 1.0, 2.0, 2.0])


def movement():
    yield by_onnxruntime("Reshape", [[0, 3], ints([3, 0])], allowzero=1)
    yield by_onnxruntime("Shape", [[2, 3, 4]], end=-1)
    x = floats(range(8))
    yield case("old_reshape", "Reshape", [x], x.reshape(2, 4), opset=4, shape=[2, 4])
    yield case("two_parts", "Split", [x], x[:4], x[4:], num_outputs=2)
    blocks = [x.reshape(1, 2, 2, 2)], x.reshape(1, 8, 1, 1)
    yield case("crd_blocks", "SpaceToDepth", *blocks, opset=28, blocksize=2, mode="CRD")


def scattered_means():
    """The first element has two updates, the second has one, and the third has none."""
    least, most = -(2**63), 2**63 - 1
    for dtype, data, updates, means in [
        ("float32", [3e38, 1, 7], [3e38, 3e38, 2], [3e38, 1.5, 7]),
        ("float16", [6e4, np.inf, 7], [6e4, 6e4, 2], [6e4, np.inf, 7]),
        ("int8", [127, -1, 7], [127, 126, -2], [126, -2, 7]),
        ("int64", [most, least, -7], [most, most - 1, least + 1], [most - 1, least, -7]),
        ("uint64", [2**64 - 1, 1, 7], [2**64 - 1, 2**64 - 2, 2], [2**64 - 2, 1, 7]),
    ]:
        data, updates, means = (np.array(values, dtype) for values in (data, updates, means))
        for operator, indices in {
            "ScatterElements": [0, -3, 1],
            "ScatterND": [[0], [-3], [1]],
        }.items():
            inputs = [data, np.int32(indices), updates]
            yield case(
                f"{operator}_mean_{dtype}", operator, inputs, means, opset=29, reduction="mean"
            )


def quantisation():
    small = [np.int8([3]), floats(0.5)]
    yield case(
        "to_halves",
        "DequantizeLinear",
        small,
        halves([1.5]),
        opset=23,
        output_dtype=TensorProto.FLOAT16,
    )
    signed = {"opset": 23, "output_dtype": TensorProto.INT16}
    inputs = [floats([-2049]), floats(1)]
    yield case(
        "half_division",
        "QuantizeLinear",
        inputs,
        np.int16([-2048]),
        precision=TensorProto.FLOAT16,
        **signed,
    )
    # The quotient is just under 3.5, and float32 rounds it to the tie.
    inputs, exact = [floats([0.35]), floats(0.1)], np.int16([3])
    yield case(
        "double_division", "QuantizeLinear", inputs, exact, precision=TensorProto.DOUBLE, **signed
    )


def cases():
    for group in (elementwise, reductions, norms, windows, movement, scattered_means, quantisation):
        yield from group()
