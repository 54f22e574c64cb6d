"""A decoder's layers, in the forms that a GPU fuses into pipit.Linear."""

import quantized_cases as quantized
from builder import Family
from onnx import TensorProto, helper

family = Family("linear")

FORMS = ["float32", "float16", "bfloat16", "nbits4", "nbits8", "int4", "int8"]
FORMS += ["nbits_float_zeros4"]


def widened(g, array, form):
    kind = TensorProto.FLOAT16 if form == "float16" else TensorProto.BFLOAT16
    g.weights.append(helper.make_tensor(next(g.names), kind, array.shape, array.flatten()))
    return g.op("Cast", g.weights[-1].name, to=TensorProto.FLOAT)


def layer(g, x, k, n, form, block=32, has_zeros=False, narrow_scales=False):
    blocks = -(-k // block)
    if form.startswith("nbits"):
        bits = int(form[-1])
        weights = quantized.levels(g, [n, blocks, block * bits // 8], "uint8")
        zeros = quantized.levels(g, [n, -(-blocks * bits // 8)], "uint8") if has_zeros else None
        scales = quantized.scale(g, [n, blocks], 0.2 / 2**bits)
        if form == "nbits_float_zeros4":
            zeros = g.array([n, blocks], low=0, high=15)
        if narrow_scales:
            scales = widened(g, scales, "float16")
        if narrow_scales and form == "nbits_float_zeros4" and g.chance():
            zeros = widened(g, zeros, "float16")
        attributes = {"N": n, "K": k, "bits": bits, "block_size": block}
        return g.op("com.microsoft.MatMulNBits", x, weights, scales, zeros, **attributes)
    if form.startswith("int"):
        narrow = form == "int4"
        levels = quantized.four_bits(g, [k, n], 1) if narrow else g.array([k, n], "int8", -128, 127)
        scales = quantized.scale(g, [blocks, n], 0.01 if narrow else 0.001)
        return g.op("MatMul", x, g.op("DequantizeLinear", levels, scales, axis=0, block_size=block))
    weights = g.array([n, k], low=-0.2, high=0.2)
    if form != "float32":
        weights = widened(g, weights, form)
    return g.op("MatMul", x, g.op("Transpose", weights))


def feed_forward(g, x, width, hidden, **weights):
    h = g.op("RMSNormalization", x, g.array([width]))
    gate, up = (layer(g, h, width, hidden, **weights) for _ in range(2))
    gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
    return g.op("Add", x, layer(g, gated, hidden, width, **weights))


def projections(g, x, width, **weights):
    h = g.op("LayerNormalization", x, g.array([width]), g.array([width]))
    q, k = (g.op("Add", layer(g, h, width, 24, **weights), g.array([24])) for _ in range(2))
    return g.op("Sub", q, k)


@family.recipe(3 * len(FORMS))
def decoder_layer(g):
    rows = [1, g.choice([3, 8]), g.choice([9, 40, 130])][g.number % 3]
    width, hidden = g.choice([64, 72, 136]), g.choice([24, 40, 128])
    weights = {
        "form": FORMS[g.number // 3],
        "block": g.choice([16, 32, 64, 128]),
        "has_zeros": g.chance(),
        "narrow_scales": g.number % 3 != 1,
    }
    x = feed_forward(g, g.new([1, rows, width]), width, hidden, **weights)
    return projections(g, x, width, **weights)
