"""Tensors that few kernels ever see: bfloat16 ones, and those of more than 8 axes."""

import numpy as np
import onnx
from builder import ALL_TYPES, Family, floats, ints
from onnx import helper

family = Family("tensor")
BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


def bfloats(g, shape):
    """Seeded values, and the same as float32."""
    values = g.array(shape).astype(BFLOAT16)
    return values, values.astype("float32")


@family.recipe(2)
def bfloat16_layer(g):
    (table, table32), (w, w32), (bias, bias32) = (bfloats(g, s) for s in ([50, 9], [4, 9], [4]))
    tokens = g.array([2, 7], "int64", -50, 49)
    rows = g.op("Gather", table, g.either(tokens))
    y = g.op("Relu", g.op("Add", g.op("MatMul", rows, g.op("Transpose", w)), g.input(bias)))
    y32 = np.maximum(table32[tokens] @ w32.T + bias32, 0)
    g.expected = [y32.reshape(14, 4).astype(BFLOAT16), table[tokens], y32.argmax(2)]
    return [g.op("Reshape", y, ints([14, 4])), rows, g.op("ArgMax", y, axis=2, keepdims=0)]


@family.recipe(1)
def bfloat16_casts_round_to_even(g):
    narrow = g.op("Cast", g.input(floats([257, 259, -1e30, 3.4e38])), to=onnx.TensorProto.BFLOAT16)
    g.expected = [floats([256, 260, -202 * 2.0**92, np.inf])]
    return g.op("Cast", narrow, to=onnx.TensorProto.FLOAT)


@family.recipe(1)
def bfloat16_results_of_other_types(g):
    x, x32 = bfloats(g, [3, 8])
    g.expected = [x32.mean(1, keepdims=True), x32 > 0, x[0, :2][np.eye(3, dtype=int)[[2, 0]]]]
    given = g.input(x)
    _, mean = g.op("LayerNormalization", given, np.ones(8, BFLOAT16), outputs=2)
    positive = g.op("Greater", given, np.zeros([], BFLOAT16))
    return [mean, positive, g.op("OneHot", ints([2, 0]), floats(3), x[0, :2])]


@family.recipe(12)
def many_axes_between_reshapes(g):
    g.since(15)
    shape = [g.choice([1, 2, 2, 2, 3]) for _ in range(g.randint(9, 14))]
    x = g.array([shape[0], int(np.prod(shape[1:]))], g.choice(ALL_TYPES), -99, 99)
    spelled = [0, -1, *shape[2:]] if g.chance() else shape
    y, expected = g.op("Reshape", g.input(x), g.either(ints(spelled))), x.reshape(shape)
    for _ in range(g.randint(1, 2)):
        order = g.sample(range(len(shape)), len(shape)) if g.number else None
        y, expected = g.op("Transpose", y, perm=order), expected.transpose(order)
    g.expected = [expected.reshape(len(expected), -1), ints(expected.shape[2:])]
    return [g.op("Reshape", y, ints([0, -1])), g.op("Shape", y, start=2)]
