"""Operators of opset 24 and later, held to ONNX's reference evaluator."""

import numpy as np
from builder import FLOATS, Family, ints, onnx_type

family = Family("recent")
OPSET = 29


@family.recipe(3)
def near_zero(g):
    """The results are scaled up, so that a plain logarithm or exponential would be found out."""
    g.opset, dtype = OPSET, ["float16", "float32", "float64"][g.number]
    unit = np.array(1e-3 if g.number == 0 else 1e-20, dtype)
    tiny = g.input(g.array([9], dtype) * unit)
    others = g.input(np.array([-np.inf, -2, -1, -0.5, 3, np.inf, np.nan], dtype))
    outputs = [g.op("Div", g.op(name, tiny), unit) for name in ["Log1p", "Expm1"]]
    with np.errstate(all="ignore"):
        return g.by_reference([*outputs, g.op("Log1p", others), g.op("Expm1", others)])


@family.recipe(4)
def cum_prod(g):
    g.opset, shape = OPSET, g.shape(1, 3)
    x = g.new(shape, g.choice(["float32", "float64", "int32", "int64"]))
    axis = g.either(ints(g.randrange(-len(shape), len(shape))))
    return g.by_reference(g.op("CumProd", x, axis, exclusive=g.number % 2, reverse=g.number // 2))


@family.recipe(3)
def log_cum_sum_exp(g):
    g.opset = OPSET
    x = g.array([5, 19], g.choice(FLOATS), -200, 200)
    x[0, :3], x[1, 7], x[2, 9] = -np.inf, np.inf, np.nan
    with np.errstate(all="ignore"):
        return g.by_reference(g.op("LogCumSumExp", g.input(x), axis=[None, 1, -1][g.number]))


@family.recipe(6)
def bit_cast(g):
    """Both ways, between other operators."""
    g.opset = OPSET
    real, whole = [("float16", "uint16"), ("float32", "int32"), ("float64", "int64")][g.number % 3]
    x = g.op("Neg", g.new([3, 50], real))
    bits = g.op("BitCast", g.op("Transpose", x) if g.number > 2 else x, to=onnx_type(whole))
    doubled = g.op("Add", bits, np.array(1 << np.finfo(real).nmant, whole))
    return g.by_reference([bits, g.op("Abs", g.op("BitCast", doubled, to=onnx_type(real)))])


@family.recipe(2)
def gated_units(g):
    g.opset, shape = OPSET, g.shape()
    a, b = g.new(shape or [9], low=-4), g.new(shape or [9], high=9)
    y = g.op("GeGLU", a, b, approximate="tanh" if g.number else None)
    return g.by_reference([y, g.op("SwiGLU", a, b, alpha=0.5 if g.number else None)])


@family.recipe(4)
def tensor_scatter(g):
    g.opset, dtype = OPSET, g.choice(["float16", "float32", "int8"])
    mode, axis = "circular" if g.number % 2 else None, [None, 1][g.number // 2]
    update = g.new([2, 3, 6, 4] if axis else [2, 6, 3, 4], dtype)
    starts = g.input(ints([5, 8] if mode else [3, 1])) if g.number else None
    cache = g.new([2, 6, 6, 4], dtype)
    return g.by_reference(g.op("TensorScatter", cache, update, starts, mode=mode, axis=axis))


@family.recipe(4)
def grouped_matmul(g):
    """Many rows among few matrices, and the reverse."""
    g.opset, (k, n) = OPSET, g.sizes(2, 2, 9)
    (rows, groups), transposed = [(7, 3), (1, 9)][g.number % 2], g.number // 2
    weights = g.either(g.array([groups, n, k] if transposed else [groups, k, n]))
    choices = g.new([rows, 2], g.choice(["int32", "int64"]), 0, groups - 1)
    inputs = [g.new([rows, k]), weights, choices, g.maybe(g.array([groups, n]))]
    return g.by_reference(g.op("GroupedMatMul", *inputs, transB=transposed))


@family.recipe(5)
def causal_conv_with_state(g):
    g.opset, dilation = OPSET, 2 if g.number % 2 else None
    length, taps = [(9, 4), (1, 3), (5, 1), (6, 2), (0, 3)][g.number]
    past = g.new([2, 8, (taps - 1) * (dilation or 1)]) if g.chance(0.7) else None
    inputs = [g.new([2, 8, length]), g.array([8, 1, taps]), g.maybe(g.array([8])), past]
    attributes = {"dilation": dilation, "activation": [None, "silu", "swish"][g.number % 3]}
    return g.by_reference(g.op("CausalConvWithState", *inputs, outputs=2, **attributes))
