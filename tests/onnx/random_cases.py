"""Random operators whose results are certain. tests/engine/random_test.c checks distributions."""

import numpy as np
from builder import Family, onnx_type

family = Family("random")


@family.recipe(8)
def without_spread(g):
    g.since(7)
    is_normal, is_like = g.number % 2, g.number // 2 % 2
    shape, dtype = g.shape(1), "float32" if g.number < 4 else g.choice(["float16", "float64"])
    g.expected = [np.full(shape, 3, dtype)]
    return g.op(
        ("RandomNormal" if is_normal else "RandomUniform") + "Like" * is_like,
        g.new(shape) if is_like else None,
        shape=None if is_like else shape,
        dtype=None if g.number < 4 else onnx_type(dtype),
        seed=g.maybe(5.0),
        **({"mean": 3.0, "scale": 0.0} if is_normal else {"low": 3.0, "high": 3.0}),
    )


@family.recipe(4)
def sure_coins(g):
    g.since(15)
    chances = g.array([5, 41], "bool").astype(g.choice(["float16", "float32", "float64"]))
    dtype = [None, "bool", "int32", "uint8"][g.number]
    g.expected = [chances.astype(dtype or chances.dtype)]
    return g.op("Bernoulli", g.input(chances), dtype=dtype and onnx_type(dtype))


@family.recipe(2)
def one_possible_class(g):
    g.since(7)
    classes = g.array([3], "int64", 0, 8)
    logits = np.where(np.eye(9)[classes], -50, -np.inf).astype("float32")
    dtype, samples = [("int32", 1), ("int64", 6)][g.number]
    g.expected = [np.repeat(classes[:, None], samples, 1).astype(dtype)]
    attributes = {"dtype": onnx_type(dtype), "sample_size": samples} if g.number else {}
    return g.op("Multinomial", g.input(logits), **attributes)
