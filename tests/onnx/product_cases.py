"""Random matrix products, and the operators that are built on them."""

import numpy as np
from builder import FLOATS, Family, ints, run_onnxruntime
from onnx import helper

family = Family("product")


def matrix_sizes(g):
    return g.choices([1, 2, 5, 8, 17, 33, 64], k=3)


@family.recipe(30)
def matmul(g):
    g.since(9)
    (m, n, k), batch = matrix_sizes(g), g.sizes(g.randint(0, 2), 1, 3)
    a = [k] if g.chance(0.15) else [*g.narrower(batch), m, k]
    b = [k] if g.chance(0.15) else [*g.narrower(batch), k, n]
    dtype = g.choice([*FLOATS, "int32", "int64", "uint32", "uint64"])
    bound = k**-0.5 if dtype in FLOATS else 1000
    return g.op("MatMul", g.new(a, dtype), g.either(g.array(b, dtype, -bound, bound)))


def gemm_operands(g):
    (m, n, k), flip_a, flip_b = matrix_sizes(g), g.maybe(1), g.maybe(1)
    a = g.new([k, m] if flip_a else [m, k])
    b = g.either(g.array([n, k] if flip_b else [k, n]) / k)
    c = g.either(g.array(g.narrower([m, n]))) if g.opset < 11 or g.chance(0.7) else None
    attributes = {"transA": flip_a, "transB": flip_b, "alpha": g.maybe(0.5), "beta": g.maybe(-2.0)}
    return (a, b, c), attributes


@family.recipe(16)
def gemm(g):
    g.since(7)
    operands, attributes = gemm_operands(g)
    return g.op("Gemm", *operands, **attributes)


EQUATIONS = [
    "ij,jk",
    "ba",
    "i,i",
    "i,j->ji",
    "ii",
    "iij->ji",
    "iji,j->i",
    "ij->",
    "bqhd,bkhd->bhqk",
    "ab,bc,cd->da",
    "ab,ab,ab->b",
    "abc,cd,e->ea",
    "...ij,...jk->...ik",
    "...ij, ...jk",
    "i...j,j...->...i",
    "...ii->...i",
    "aB,Bc->acB",
    ",ij->ij",
]


@family.recipe(2 * len(EQUATIONS))
def einsum(g):
    g.since(12)
    equation, dtype = EQUATIONS[g.number // 2], g.choice(["float32", "float64", "int32", "int64"])
    sizes = {label: g.randint(1, 5) for label in sorted(set(equation))}
    hidden, operands = g.sizes(g.randint(1, 2), 2, 3), []
    for term in equation.split("->")[0].replace(" ", "").replace("...", ".").split(","):
        own = [1 if g.chance(0.3) else size for size in hidden]
        shape = [size for label in term for size in (own if label == "." else [sizes[label]])]
        operands.append(g.new(shape, dtype))
    return g.op("Einsum", *operands, equation=equation)


@family.recipe(24)
def attention(g):
    batch, kv_heads, group = g.sizes(3, 1, 3)
    queries, keys, past = g.randint(1, 9), g.randint(2, 9), g.choice([0, 0, 3])
    size, value_size = g.choices([3, 8, 32], k=2)
    flat = g.chance()

    def heads(count, tokens, features):
        return g.new(
            [batch, tokens, count * features] if flat else [batch, count, tokens, features]
        )

    inputs = [heads(kv_heads * group, queries, size), heads(kv_heads, keys, size)]
    inputs += [heads(kv_heads, keys, value_size), None]
    attributes = {"scale": g.maybe(0.2), "is_causal": g.maybe(1), "softcap": g.maybe(1.5)}
    if g.chance(0.6):
        outer = g.choice([[], [batch, 1], [batch, kv_heads if group == 1 else 1]])
        mask = g.array([*outer, queries, past + keys], g.choice(["float32", "bool"]))
        mask[..., 0] = 1  # attention_masks has the rows with no visible key
        inputs[3] = g.either(mask)
    if past:
        inputs += [g.new([batch, kv_heads, past, features]) for features in (size, value_size)]
    if flat:
        attributes.update(q_num_heads=kv_heads * group, kv_num_heads=kv_heads)
    return g.op("Attention", *inputs, outputs=3 if past else 1, **attributes)


@family.recipe(80)
def attention_masks(g):
    """Causality, windows, caches and masks together, which often leave a query with no key."""
    g.opset = g.randint(23, 25)
    batch, kv_heads, group = g.sizes(3, 1, 2)
    (queries, keys), size = g.sizes(2, 1, 7), g.choice([3, 8, 16])
    cache = g.choice([None, "past"] + ["counts"] * 2 * (g.opset >= 24))
    past = 3 if cache == "past" else 0
    inputs = [g.new([batch, kv_heads * group, queries, size])]
    inputs += [g.new([batch, kv_heads, keys, size]), g.new([batch, kv_heads, keys, size]), None]
    if g.chance(0.6):
        outer = g.choice([[], [kv_heads * group], [batch, 1]])
        visible = g.array([*outer, queries, g.choice([past + keys, g.randint(1, keys)])], "bool")
        visible[..., g.randrange(queries), :] = False
        addend = np.where(visible, g.array(visible.shape), np.float32(-np.inf))
        inputs[3] = g.either(g.choice([visible, addend]))
    inputs += [g.new([batch, kv_heads, past, size]) if past else None for _ in range(2)]
    if cache == "counts":
        inputs.append(g.either(g.array([batch], "int64", 0, keys)))
    attributes = {"is_causal": g.maybe(1), "softcap": g.choice([None, None, 1.5])}
    if g.opset >= 25:
        attributes["left_window_size"] = g.maybe(g.randint(-1, 3))
        attributes["right_window_size"] = g.maybe(
            g.randint(-1, 0 if attributes["is_causal"] else 3)
        )
    if cache == "counts" or g.chance():
        return g.by_reference(g.op("Attention", *inputs, **attributes))
    attributes["qk_matmul_output_mode"] = g.randint(1, 3)
    return g.by_reference(g.op("Attention", *inputs, outputs=4, **attributes))


@family.recipe(16)
def gemm_of_any_rank(g):
    g.opset = 29
    (m, k, n), transposed = matrix_sizes(g), g.sizes(2, 0, 1)
    leading = [*g.shape(0, 2), m] if g.number % 4 else []
    a = [*leading[:-1], k, m] if leading and transposed[0] else [*leading, k]
    inputs = [g.new(a), g.either(g.array([n, k] if transposed[1] else [k, n]))]
    inputs.append(g.either(g.array(g.narrower([*leading, n]))) if g.chance() else None)
    attributes = {"alpha": g.maybe(0.5), "beta": g.maybe(2.0)}
    return g.by_reference(
        g.op("Gemm", *inputs, transA=transposed[0], transB=transposed[1], **attributes)
    )


@family.recipe(10)
def rotary_embedding(g):
    (batch, heads, tokens), size = g.sizes(3, 1, 4), g.choice([4, 10])
    width, flat = g.maybe(2 * g.randint(1, size // 2)), g.chance()
    x = g.new([batch, tokens, heads * size] if flat else [batch, heads, tokens, size])
    positions = g.new([batch, tokens], "int64", 0, 8) if g.chance() else None
    angles = g.array([*([9] if positions else [batch, tokens]), (width or size) // 2])
    caches = g.either(np.cos(angles)), g.either(np.sin(angles))
    attributes = {"rotary_embedding_dim": width, "num_heads": heads, "interleaved": g.maybe(1)}
    return g.op("RotaryEmbedding", x, *caches, positions, **attributes)


ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Softsign": 0, "LeakyRelu": 1, "Elu": 1, "HardSigmoid": 2}


@family.recipe(45)
def recurrent(g):
    g.since(7)
    operator, gates, functions = [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)][g.number % 3]
    steps, batch, features, width = g.sizes(4, 1, 6)
    direction = g.choice(["forward", "reverse", "bidirectional"])
    sides = 2 if direction == "bidirectional" else 1

    def optional(*shape):
        return g.either(g.array(shape) / 2) if g.chance() else None

    inputs = [g.new([steps, batch, features])]
    inputs += [g.either(g.array([sides, gates * width, n]) / 4) for n in (features, width)]
    inputs += [optional(sides, 2 * gates * width)]
    inputs += [g.new([batch], "int32", 1, steps) if g.chance() else None]
    inputs += [optional(sides, batch, width)]
    attributes = {"hidden_size": width, "direction": direction, "clip": g.maybe(0.7)}
    if operator == "GRU":
        attributes["linear_before_reset"] = g.maybe(1)
    if operator == "LSTM":
        inputs += [optional(sides, batch, width), optional(sides, 3 * width)]
        attributes["input_forget"] = g.maybe(1)
    if g.chance(0.4):
        # In an RNN, onnxruntime takes an alpha and a beta even for a function that has none.
        usable = {"HardSigmoid": 2, "ScaledTanh": 2, "Affine": 2} if gates == 1 else ACTIVATIONS
        names = attributes["activations"] = g.choices(sorted(usable), k=sides * functions)
        for place, parameter in enumerate(["activation_alpha", "activation_beta"]):
            attributes[parameter] = [
                g.uniform(0.1, 0.6) for n in names if usable[n] > place
            ] or None
    return g.op(operator, *inputs, outputs=3 if operator == "LSTM" else 2, **attributes)


@family.recipe(1)
def long_sequence(g):
    inputs = g.new([20001, 1, 2]), g.array([2, 3, 2]), g.array([2, 3, 3]) / 8
    return g.op("RNN", *inputs, hidden_size=3, direction="bidirectional", outputs=2)


@family.recipe(4)
def wide_recurrence(g):
    """On a GPU: a cluster of blocks, a launch a pass, and a MatMul a pass."""
    batch, width = [(1, 256), (5, 150), (2, 530), (200, 520)][g.number]
    operator, gates = [("LSTM", 4), ("GRU", 3)][g.number % 2]
    weights = [g.array([1, gates * width, n]) / n for n in (8, width)]
    return g.op(operator, g.new([5, batch, 8]), *weights, hidden_size=width, outputs=2)


@family.recipe(9)
def batch_first(g):
    """onnxruntime refuses layout=1, so its answers come from the same layer with time first."""
    outputs = recurrent(g)
    (results,) = run_onnxruntime(g.model(outputs), [g.feed])
    g.expected = [np.moveaxis(y, -2, 0) for y in results]
    layer = g.nodes.pop()
    for index in (0, 5, 6):
        if index < len(layer.input) and layer.input[index]:
            layer.input[index] = g.op("Transpose", layer.input[index], perm=[1, 0, 2])
    layer.attribute.append(helper.make_attribute("layout", 1))
    g.nodes.append(layer)
    g.opset = max(g.opset, 14)
    return outputs


@family.recipe(8)
def fused_conv(g):
    activation, parameters = [
        ("Relu", None),
        ("Clip", [-0.5, 1.0]),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.3, 0.4]),
    ][g.number % 4]
    inputs = [g.new([1, 3, 6, 7]), g.array([5, 3, 3, 3]) / 5, g.array([5])]
    inputs.append(g.new([1, 5, 4, 5]) if g.number >= 4 else None)
    attributes = {"activation": activation, "activation_params": parameters}
    return g.op("com.microsoft.FusedConv", *inputs, **attributes)


@family.recipe(4)
def fused_gemm(g):
    operands, attributes = gemm_operands(g)
    attributes |= [
        {"activation": "Tanh"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
    ][g.number]
    return g.op("com.microsoft.FusedGemm", *operands, **attributes)


@family.recipe(10)
def fused_matmul(g):
    (m, n, k), operands, attributes = g.sizes(3, 2, 7), [], {"alpha": g.maybe(0.25)}
    for side, sizes in (("A", [m, k]), ("B", [k, n])):
        flipped = attributes[f"trans{side}"] = g.maybe(1)
        inside = attributes[f"transBatch{side}"] = g.maybe(1)
        rows, columns = sizes[::-1] if flipped else sizes
        operands.append(g.new([rows, 2, 3, columns] if inside else [2, 3, rows, columns]))
    return g.op("com.microsoft.FusedMatMul", *operands, **attributes)


@family.recipe(2)
def gelus(g):
    x, bias = g.new([2, 3, 9]), g.array([9])
    return [
        g.op("com.microsoft.Gelu", x),
        g.op("com.microsoft.BiasGelu", x, bias),
        g.op("com.microsoft.FastGelu", x, bias if g.number else None),
        g.op("com.microsoft.QuickGelu", x, alpha=1.0 if g.number else None),
    ]


@family.recipe(6)
def skip_layer_norm(g):
    shape = [2, g.randint(1, 4), g.choice([7, 32])]
    inputs = [g.new(shape), g.new(g.choice([shape, shape[1:]])), g.array(shape[2:])]
    inputs += [g.maybe(g.array(shape[2:])) for _ in range(2)]
    y, _, _, total = g.op("com.microsoft.SkipLayerNormalization", *inputs, outputs=4, epsilon=1e-5)
    g.nodes[-1].output[1:3] = ["", ""]
    return [y, g.op("Reshape", total, ints([-1]))]
