"""Random quantised operators, whose integers must equal onnxruntime's."""

import numpy as np
from builder import Builder, Family, ints, run_onnxruntime
from onnx import TensorProto, helper
from window_cases import channels, window

family = Family("quantized")
BYTES = ["uint8", "int8"]


def levels(g, shape, dtype):
    return g.array(shape, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max)


def scale(g, shape=(), about=0.02):
    return g.array(shape, low=about / 2, high=about * 2)


def zero_point(g, dtype, shape=()):
    middle = (np.iinfo(dtype).min + np.iinfo(dtype).max) // 2
    return g.array(shape, dtype, middle - 20, middle + 20)


def operand(g, shape, dtype):
    return g.input(levels(g, shape, dtype)), scale(g), zero_point(g, dtype)


@family.recipe(36)
def linear(g):
    kind, shape = g.number // 2 % 3, g.shape(2)
    g.since([10, 13, 21][kind])
    dtype, axis = g.choice(BYTES + ["uint16", "int16"] * (g.opset >= 21)), g.randrange(len(shape))
    attributes, scales = {}, []
    if kind == 1:
        attributes, scales = {"axis": g.spelled(axis, len(shape))}, [shape[axis]]
    if kind == 2:
        attributes, scales = {"axis": axis, "block_size": g.randint(2, 4)}, list(shape)
        scales[axis] = -(-shape[axis] // attributes["block_size"])
    parameters = g.either(scale(g, scales)), g.either(zero_point(g, dtype, scales))
    if g.number % 2:
        return g.op("QuantizeLinear", g.new(shape, low=-4, high=4), *parameters, **attributes)
    return g.op("DequantizeLinear", g.either(levels(g, shape, dtype)), *parameters, **attributes)


@family.recipe(8)
def dynamic(g):
    g.since(11)
    low, high = [(-2, 3), (1, 5), (-5, -1), (0, 0)][g.number % 4]
    return g.op("DynamicQuantizeLinear", g.new(g.shape(1), low=low, high=high), outputs=3)


def product(g, name, shapes, lines, **attributes):
    """MatMul or Conv: plain integers for odd numbers, else requantised, perhaps line by line."""
    g.since(10)
    a_type, b_type = g.choice([("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])
    a, a_scale, a_zero = operand(g, shapes[0], a_type)
    # Without VNNI, onnxruntime's sums saturate for signed weights of more than 7 bits.
    b = g.either(levels(g, shapes[1], b_type) >> (b_type == "int8"))
    each = [lines] if g.chance() else []
    b_zero = zero_point(g, b_type, each if name == "MatMul" else [])
    if g.number % 2:
        return g.op(f"{name}Integer", a, b, a_zero, g.maybe(b_zero), **attributes)
    inputs = [
        a,
        a_scale,
        a_zero,
        b,
        scale(g, each),
        b_zero,
        scale(g, (), 0.2),
        zero_point(g, a_type),
    ]
    bias = g.maybe(g.array([lines], "int32", -9999, 9999)) if name == "Conv" else None
    return g.op(f"QLinear{name}", *inputs, bias, **attributes)


@family.recipe(16)
def matmul(g):
    m, n, k = g.choices([1, 3, 8, 33], k=3)
    return product(g, "MatMul", [[*g.shape(0, 1), m, k], [k, n]], n)


@family.recipe(20)
def conv(g):
    (sizes, attributes), (groups, inputs, outputs) = window(g, g.randint(1, 2)), channels(g)
    shapes = [[2, groups * inputs, *sizes], [groups * outputs, inputs, *attributes["kernel_shape"]]]
    return product(g, "Conv", shapes, groups * outputs, group=groups, **attributes)


@family.recipe(12)
def binary(g):
    shape, dtype = g.shape(1), g.choice(BYTES)
    inputs = [*operand(g, shape, dtype), *operand(g, g.narrower(shape), dtype)]
    operator = "com.microsoft.QLinearAdd" if g.number % 2 else "com.microsoft.QLinearMul"
    return g.op(operator, *inputs, scale(g, (), 0.04), g.maybe(zero_point(g, dtype)))


@family.recipe(6)
def unary(g):
    dtype = g.choice(BYTES)
    x, result = operand(g, g.sizes(4, 1, 6), dtype), (scale(g, (), 0.01), zero_point(g, dtype))
    return [
        g.op("com.microsoft.QLinearSigmoid", *x, *result),
        g.op("com.microsoft.QLinearGlobalAveragePool", *x, *result, channels_last=g.number % 2),
    ]


@family.recipe(4)
def concat(g):
    dtype = g.choice(BYTES)
    parts = [value for size in g.sizes(3, 1, 4) for value in operand(g, [2, size, 5], dtype)]
    return g.op("com.microsoft.QLinearConcat", scale(g), zero_point(g, dtype), *parts, axis=1)


@family.recipe(12)
def other_unary(g):
    dtype = g.choice(BYTES)
    x, result = operand(g, [2, 7, 6, 5], dtype), (scale(g, (), 0.01), zero_point(g, dtype))
    pooling = {
        "kernel_shape": [3, 2],
        "strides": [2, 2],
        "ceil_mode": g.number // 2 % 2,
        "count_include_pad": g.number // 4 % 2 * (1 - g.number // 2 % 2),
        "channels_last": g.number % 2,
    } | ({"pads": [1, 0, 1, 0]} if g.number < 8 else {"auto_pad": "SAME_UPPER", "ceil_mode": 0})
    lowest = np.array(np.iinfo(dtype).min, dtype)
    return [
        g.op("com.microsoft.QLinearLeakyRelu", *x, *result, alpha=0.2),
        g.op("com.microsoft.QLinearAveragePool", *x, *result, **pooling),
        g.op(
            "com.microsoft.QLinearSoftmax",
            *x,
            np.float32(1 / 256),
            lowest,
            axis=g.choice([1, 2, -1]),
            opset=[11, 13][g.number % 2],
        ),
    ]


@family.recipe(4)
def where(g):
    dtype, shape = g.choice(BYTES), g.shape(1)
    choices = [*operand(g, shape, dtype), *operand(g, g.narrower(shape), dtype)]
    result = scale(g), zero_point(g, dtype)
    return g.op("com.microsoft.QLinearWhere", g.new(shape, "bool"), *choices, *result)


@family.recipe(4)
def microsoft_linear(g):
    dtype = g.choice([*BYTES, "uint16"])
    parameters = scale(g, [5]), zero_point(g, dtype, [5])
    y = g.op("com.microsoft.QuantizeLinear", g.new([5, 3, 2]), *parameters, axis=0)
    return [y, g.op("com.microsoft.DequantizeLinear", y, *parameters, axis=0)]


def matrix(g, shape, columns=()):
    """Weights with their scale and zero point. Signed ones have 7 bits, as in product()."""
    dtype = g.choice(BYTES)
    return (
        levels(g, shape, dtype) >> (dtype == "int8"),
        scale(g, columns),
        zero_point(g, dtype, columns),
    )


@family.recipe(16)
def gemm(g):
    (m, n, k), flips = g.sample([1, 5, 19, 70], 3), (g.number % 2, g.number // 2 % 2)
    a = operand(g, [k, m] if flips[0] else [m, k], "uint8")
    b = matrix(g, [n, k] if flips[1] else [k, n], [n] * g.chance())
    c = g.maybe(g.array(g.choice([[], [n], [1, n], [m, 1], [m, n]]), "int32", -9999, 9999))
    result = (scale(g, (), 0.2), zero_point(g, "uint8")) if g.number < 8 else ()
    attributes = {"transA": flips[0], "transB": flips[1], "alpha": g.choice([1.0, 0.5])}
    return g.op("com.microsoft.QGemm", *a, *b, c, *result, **attributes)


@family.recipe(8)
def to_floats(g):
    b, b_scale, b_zero = matrix(g, [40, 21], [21] * g.chance())
    bias = g.maybe(g.array([21]))
    if g.number % 2:
        return g.op(
            "com.microsoft.DynamicQuantizeMatMul", g.new([2, 3, 40]), b, b_scale, b_zero, bias
        )
    a, a_scale, a_zero = operand(g, [2, 3, 40], "uint8")
    return g.op("com.microsoft.MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, bias)


@family.recipe(8)
def dynamic_layer(g):
    """A product as quantize_dynamic spells it."""
    convolves = g.number % 2
    x = g.new([1, 6, 7, 5] if convolves else [2, 5, 36])
    w, w_scale, w_zero = matrix(g, [70, 6, 3, 3] if convolves else [36, 70])
    x, x_scale, x_zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    attributes = {"pads": [1, 0, 2, 1]} if convolves else {}
    y = g.op("ConvInteger" if convolves else "MatMulInteger", x, w, x_zero, w_zero, **attributes)
    y = g.op("Mul", g.op("Cast", y, to=TensorProto.FLOAT), g.op("Mul", x_scale, w_scale))
    y = g.op("Add", y, g.array([70, 1, 1] if convolves else [70]))
    return g.op(g.choice(["Relu", "Tanh", "Identity"]), y)


@family.recipe(6)
def attention(g):
    x, x_scale, x_zero = operand(g, [2, 5, 12], "uint8")
    w, w_scale, w_zero = matrix(g, [12, 36], [36] * g.chance())
    inputs = [x, w, g.array([36]), x_scale, w_scale / 8, g.input(np.int32([3, 5])), x_zero, w_zero]
    attributes = [
        {"unidirectional": 1},
        {"scale": 0.1},
        {"mask_filter_value": -2.0},
        {},
    ][g.number % 4]
    return g.op("com.microsoft.QAttention", *inputs, num_heads=3, **attributes)


@family.recipe(1)
def rotary_attention(g):
    """onnxruntime's CPU does not rotate here, so the oracle spells it out."""
    x, w, bias = levels(g, [1, 5, 6], "uint8"), levels(g, [6, 12], "int8"), g.array([12])
    twin, angles = Builder("twin"), np.outer(range(5), [1, 0.01]).astype(np.float32)
    q, k, v = np.split(np.float32(x.astype(int) @ w) * 2**-15 + bias, 3, axis=2)
    rotation = [ints([0]), np.cos(angles), np.sin(angles)]
    q, k = (twin.op("com.microsoft.RotaryEmbedding", y, *rotation) for y in (q, k))
    y = twin.op("com.microsoft.MultiHeadAttention", q, k, v, num_heads=1)
    (g.expected,) = run_onnxruntime(twin.model(y), [[]])
    inputs = g.input(x), w, bias, np.float32(2**-8), np.float32(2**-7)
    return g.op("com.microsoft.QAttention", *inputs, num_heads=1, do_rotary=1)


@family.recipe(2)
def embeddings(g):
    shapes = [[11, 8], [6, 8], [2, 8], [8], [8]]
    parts = [[levels(g, shape, "uint8"), scale(g), zero_point(g, "uint8")] for shape in shapes]
    ids, segments = g.new([2, 5], "int32", 0, 10), g.new([2, 5], "int32", 0, 1)
    if g.number:
        segments, parts[2] = None, [None] * 3
    tables, scales, zeros = zip(*parts, strict=True)
    inputs = [
        ids,
        segments,
        *tables,
        g.input(np.int32([[1] * 5, [1, 1, 0, 0, 0]])),
        *scales,
        *zeros,
    ]
    return g.op("com.microsoft.QEmbedLayerNormalization", *inputs, epsilon=0.1, outputs=2)


@family.recipe(6)
def lstm(g):
    """onnxruntime also quantises each state, so the oracle is a float LSTM."""
    directions, each = 1 + g.number % 2, [20] * g.chance()
    attributes = {"hidden_size": 5, "direction": ["reverse", "bidirectional"][g.number % 2]} | [
        {"clip": 0.3},
        {"input_forget": 1},
        {
            "activations": ["HardSigmoid", "Tanh", "Tanh"] * directions,
            "activation_alpha": [0.4] * directions,
            "activation_beta": [0.3] * directions,
        },
    ][g.number // 2]
    x, bias, stored, real = g.array([4, 2, 3]), g.array([directions, 40]), [], []
    for size in (3, 5):
        w, w_scale, w_zero = matrix(g, [directions, size, 20], [directions, *each])
        stored.append((w, w_scale / 4, w_zero))
        centred = w.astype(np.float32) - w_zero.reshape(directions, 1, -1)
        real.append((centred * (w_scale / 4).reshape(directions, 1, -1)).transpose(0, 2, 1))
    twin = Builder("twin")
    model = twin.model(twin.op("LSTM", twin.input(x), *real, bias, outputs=3, **attributes))
    (g.expected,) = run_onnxruntime(model, [[x]])
    inputs = [
        g.input(x),
        stored[0][0],
        stored[1][0],
        bias,
        *[None] * 4,
        *stored[0][1:],
        *stored[1][1:],
    ]
    return g.op("com.microsoft.DynamicQuantizeLSTM", *inputs, outputs=3, **attributes)


@family.recipe(18)
def matmul_bits(g):
    bits, block = [4, 8, 2][g.number % 3], g.choice([16, 32, 128])
    n, k = g.choice([5, 64, 150]), g.choice([32, 72, 300])
    blocks = -(-k // block)
    zeros = [
        None,
        levels(g, [n, -(-blocks * bits // 8)], "uint8"),
        g.array([n, blocks], low=0, high=9),
    ]
    return g.op(
        "com.microsoft.MatMulNBits",
        g.new([*g.shape(0, 1), g.choice([1, 3, 9]), k]),
        levels(g, [n, blocks, block * bits // 8], "uint8"),
        scale(g, [n, blocks], 0.5 / 2**bits),
        zeros[g.number // 3 % (3 if bits == 4 else 2)],
        None,
        g.maybe(g.array([n])),
        N=n,
        K=k,
        bits=bits,
        block_size=block,
    )


def four_bits(g, shape, signed):
    values = g.array(shape, "int8", -8 * signed, 15 - 8 * signed)
    kind = TensorProto.INT4 if signed else TensorProto.UINT4
    g.weights.append(helper.make_tensor(next(g.names), kind, shape, values.flatten().tolist()))
    return g.weights[-1].name


@family.recipe(16)
def blocked_weights(g):
    """Weights of 4 or 8 bits behind a DequantizeLinear, with K first or last."""
    signed, axis, block = g.number % 2, g.number // 2 % 2, g.choice([0, 5, 16, 32])
    k, n = g.choice([33, 64]), g.choice([7, 64, 70])
    shape = [n, k] if axis else [k, n]
    scales = (
        [-(-size // block) if i == axis else size for i, size in enumerate(shape)] if block else [n]
    )
    if g.number // 4 % 2:
        w, zeros = four_bits(g, shape, signed), four_bits(g, scales, signed)
    else:
        w, zeros = levels(g, shape, BYTES[signed]), zero_point(g, BYTES[signed], scales)
    attributes = {"axis": axis, "block_size": block} if block else {"axis": 1 - axis}
    w = g.op("DequantizeLinear", w, scale(g, scales, 0.005), zeros, **attributes)
    return g.op("Gemm", g.new([g.choice([1, 2, 13]), k]), w, g.array([n]), transB=axis)


@family.recipe(10)
def gather_blocks(g):
    indices = g.input(ints([[3, -1], [0, 3]]))
    if g.number < 4:
        bits = [4, 8][g.number % 2]
        data, zeros = (
            levels(g, [5, 48 * bits // 8], "uint8"),
            levels(g, [5, -(-3 * bits // 8)], "uint8"),
        )
        inputs = [data, indices, scale(g, [5, 3]), zeros if g.number < 2 else None]
        return g.op("com.microsoft.GatherBlockQuantized", *inputs, bits=bits, block_size=16)
    signed, shape = g.number % 2, [20, 6, g.choice([32, 35])]
    gathered, blocked = [(0, 2), (1, 0), (2, 2)][g.number // 2 % 3]
    scales = [-(-size // 16) if i == blocked else size for i, size in enumerate(shape)]
    inputs = [four_bits(g, shape, signed), indices, scale(g, scales), four_bits(g, scales, signed)]
    attributes = {"gather_axis": gathered, "quantize_axis": blocked, "block_size": 16}
    return g.op("com.microsoft.GatherBlockQuantized", *inputs, **attributes)


def exact_scale(g, exponent, shape=()):
    """Powers of two, with which floats and integers give the same, however they are ordered."""
    return np.float32(2.0 ** g.array(shape, "int8", exponent - 1, exponent))


def through_levels(g, x, dtype, exponent, parameters=None):
    # A fused Add rounds after it adds the zero point, so an odd one sends ties the other way.
    parameters = parameters or (
        exact_scale(g, exponent),
        zero_point(g, dtype) & np.array(-2).astype(dtype),
    )
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters), parameters


def dequantized(g, shape, axis):
    dtype, each = g.choice(BYTES), [shape[axis]] * g.chance()
    zeros = zero_point(g, dtype, each) * np.array(g.chance(), dtype)
    return g.op(
        "DequantizeLinear", levels(g, shape, dtype), exact_scale(g, -9, each), zeros, axis=axis
    )


@family.recipe(16)
def qdq_network(g):
    """What quantize_static writes: each operator between a pair of Q and DQ nodes."""
    dtype, width = BYTES[g.number % 2], g.choice([8, 20])
    x, _ = through_levels(g, g.new([2, 3, 9, 8]), dtype, -5)
    bias = g.op("DequantizeLinear", g.array([width], "int32", -999, 999), exact_scale(g, -10))
    x = g.op("Conv", x, dequantized(g, [width, 3, 3, 3], 0), bias, pads=[1] * 4)
    x, same = through_levels(g, g.op(g.choice(["Relu", "Identity"]), x), dtype, -5)
    y, _ = through_levels(
        g,
        g.op("Conv", x, dequantized(g, [width, 1, 3, 3], 0), pads=[1] * 4, group=width),
        dtype,
        -5,
    )
    gate, _ = through_levels(g, g.op("HardSigmoid", y, alpha=0.25), dtype, -7)
    y, _ = through_levels(g, g.op("Mul", y, gate), dtype, -5)
    y, _ = through_levels(g, g.op(g.choice(["Add", "Mul"]), x, y), dtype, -4)
    moved = [
        lambda: g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.op(
            "Resize",
            g.op("Slice", x, ints([4]), ints([8]), ints([3])),
            None,
            np.float32([1, 1, 1, 2]),
        ),
        lambda: g.op(
            "Pad", g.op("Slice", x, ints([1]), ints([8]), ints([2])), ints([0, 0, 1, 0] * 2)
        ),
        lambda: g.op("Gather", x, ints([1, 0])),
    ][g.number // 2 % 4]()
    moved, _ = through_levels(g, moved, dtype, 0, same)
    y, _ = through_levels(
        g,
        g.op("Concat", moved, y, axis=1),
        dtype,
        0,
        g.maybe(same) or (exact_scale(g, -4), same[1]),
    )
    y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 3, 1]), ints([-1, 2 * width]))
    return through_levels(
        g, g.op("Gemm", y, dequantized(g, [7, 2 * width], 0), transB=1), dtype, -4
    )[0]
