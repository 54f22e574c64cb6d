"""Random graphs whose intermediate tensors have second readers or are outputs, which is where
fusion, layouts and the reuse of memory go wrong."""

import math

import numpy as np
from builder import Family, floats, ints

family = Family("graph")


def weights(g, shape, fan_in):
    return g.array(shape, low=-(fan_in**-0.5), high=fan_in**-0.5)


# A step gets a value, its shape (always four axes) and the earlier values with theirs. It returns
# the new value and shape.


def conv(g, x, shape, earlier):
    n, c, h, w = shape
    kernel, stride, groups = g.choice([1, 3]), g.choice([1, 1, 1, 2]), g.choice([1, 1, c])
    filters = c if groups > 1 or g.chance() else g.choice([3, 8, 16])
    filter_shape = [filters, c // groups, kernel, kernel]
    inputs = weights(g, filter_shape, math.prod(filter_shape[1:])), g.maybe(g.array([filters]) / 2)
    y = g.op("Conv", x, *inputs, pads=[kernel // 2] * 4, strides=[stride] * 2, group=groups)
    return y, [n, filters, -(-h // stride), -(-w // stride)]


def batch_norm(g, x, shape, earlier):
    parameters = [g.array([shape[1]], low=0.5, high=1.2) for _ in range(4)]
    return g.op("BatchNormalization", x, *parameters), shape


def matmul(g, x, shape, earlier):
    columns = g.choice([shape[3], shape[3], 5, 8])
    return g.op("MatMul", x, weights(g, [shape[3], columns], shape[3])), [*shape[:3], columns]


def with_constant(g, x, shape, earlier):
    constant = g.array(g.choice([[], [shape[3]], [shape[1], 1, 1], g.narrower(shape)])) / 2
    return g.op(g.choice(["Add", "Add", "Mul", "Sub"]), *g.sample([x, constant], 2)), shape


def with_earlier(g, x, shape, earlier):
    fitting = [v for v, s in earlier if all(a in (1, b) for a, b in zip(s, shape, strict=True))]
    operator, other = g.choice(["Add", "Add", "Add", "Sub", "Max", "Mul"]), g.choice(fitting)
    if operator == "Mul":
        other = g.op("Sigmoid", other)
    return g.op(operator, *g.sample([x, other], 2)), shape


def activation(g, x, shape, earlier):
    operator = g.choice(
        ["Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "Clip", "Erf"]
    )
    if operator == "Erf":
        erf = g.op("Add", g.op("Erf", g.op("Div", x, floats(2**0.5))), floats(1))
        return g.op("Mul", g.op("Mul", x, erf), floats(0.5)), shape
    return g.op(operator, x, *([floats(-0.5), floats(1)] if operator == "Clip" else [])), shape


def transpose(g, x, shape, earlier):
    order = g.choice([[0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2], [0, 2, 1, 3]])
    return g.op("Transpose", x, perm=order), [shape[axis] for axis in order]


def reshape(g, x, shape, earlier):
    n, c, h, w = shape
    shape = g.choice([[n, c, w, h], [n, h, c, w], [1, c, n * h, w], shape])
    return g.op("Reshape", x, ints(shape)), shape


def slice_(g, x, shape, earlier):
    axis = g.randint(1, 3)
    start, end, step = g.choice([(shape[axis] // 2, 99, 1), (0, 99, 2), (-1, -99, -1)])
    y = g.op("Slice", x, ints([start]), ints([end]), ints([axis]), ints([step]))
    return y, [*shape[:axis], len(range(shape[axis])[start:end:step]), *shape[axis + 1 :]]


def concat(g, x, shape, earlier):
    axis = g.choice([1, 1, 3])
    if shape[axis] > 24:
        return slice_(g, x, shape, earlier)
    rest = shape[:axis], shape[axis + 1 :]
    other, other_shape = g.choice([(v, s) for v, s in earlier if (s[:axis], s[axis + 1 :]) == rest])
    y = g.op("Concat", *g.sample([x, other], 2), axis=axis)
    return y, [*rest[0], shape[axis] + other_shape[axis], *rest[1]]


def pool(g, x, shape, earlier):
    if g.chance(0.2):
        return g.op("GlobalAveragePool", x), [*shape[:2], 1, 1]
    return g.op(g.choice(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=[1] * 4), shape


def normalize(g, x, shape, earlier):
    if g.chance():
        return g.op("Softmax", x, axis=g.choice([1, -1])), shape
    return g.op("LayerNormalization", x, g.array([shape[3]]) / 2, epsilon=0.1), shape


def attend(g, x, shape, earlier):
    keys, values = (g.choice([v for v, s in earlier if s == shape]) for _ in range(2))
    scores = g.op("MatMul", x, g.op("Transpose", keys, perm=[0, 1, 3, 2]))
    scores = g.op("Div", scores, floats(shape[3]))
    if g.chance():
        scores = g.op("Add", scores, g.array([shape[2]]))
    shares = g.op("Softmax", scores)
    if g.chance(0.3):
        earlier.append((g.choice([scores, shares]), [*shape[:3], shape[2]]))
    return g.op("MatMul", shares, values), shape


# Runs that the planner fuses, and single steps.
RUNS = [
    [conv, batch_norm, activation],
    [conv, batch_norm, with_earlier, activation],
    [conv, with_constant, activation],
    [conv, activation, with_earlier],
    [matmul, with_constant, activation],
    [matmul, with_constant, with_earlier, normalize],
    [transpose, matmul],
    *([step] for step in (with_earlier, concat, concat, pool, transpose, reshape, slice_, attend)),
]


@family.recipe(150)
def mixed(g):
    g.since(17)
    shape = [g.randint(1, 2), g.choice([3, 4, 8]), *g.sizes(2, 3, 8)]
    values = [(g.new(shape, low=-1, high=1), shape)]
    for run in g.choices(RUNS, k=g.randint(2, 6)):
        x, shape = values[-1] if g.chance(0.7) else g.choice(values)
        for step in run:
            x, shape = step(g, x, shape, values)
            values.append((x, shape))
    read = {name for node in g.nodes for name in node.input}
    return [name for name, _ in values[1:] if name not in read or g.chance(0.12)]


def concat_of_many(g, x, shape, earlier):
    """Parts that other Concats may hold too, in their order or in another."""
    axis = g.choice([1, 1, 1, 2, 3])
    rest = shape[:axis], shape[axis + 1 :]
    fitting = [(v, s) for v, s in earlier if (s[:axis], s[axis + 1 :]) == rest and s[axis] <= 24]
    parts = [(x, shape), *g.choices(fitting, k=g.randint(1, 7))] if fitting else [(x, shape)]
    parts = fitting[-g.randint(1, 4) :] if fitting and g.chance() else parts
    y = g.op("Concat", *(v for v, _ in parts), axis=axis)
    return y, [*rest[0], sum(s[axis] for _, s in parts), *rest[1]]


def split(g, x, shape, earlier):
    if shape[1] % 2:
        return x, shape
    first, second = g.op("Split", x, ints([shape[1] // 2] * 2), axis=1, outputs=2)
    shape = [shape[0], shape[1] // 2, *shape[2:]]
    earlier.append((first, shape))
    return second, shape


def resize(g, x, shape, earlier):
    small = g.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1])
    return g.op("Resize", small, None, None, ints(shape), mode="linear"), shape


def padded_conv(g, x, shape, earlier):
    top, left = g.sizes(2, 0, 2)
    x = g.op("Pad", x, ints([0, 0, top, left, 0, 0, 2 - top, 2 - left]))
    if g.chance(0.3):
        return g.op(g.choice(["AveragePool", "MaxPool"]), x, kernel_shape=[3, 3]), shape
    return g.op("Conv", x, weights(g, [8, shape[1], 3, 3], 9 * shape[1])), [shape[0], 8, *shape[2:]]


@family.recipe(100)
def concatenated(g):
    g.since(17)
    shape = [g.randint(1, 2), g.choice([4, 8, 16]), *g.sizes(2, 3, 8)]
    values = [(g.new(shape, low=-1, high=1), shape)]
    makers = [conv, conv, padded_conv, activation, batch_norm, pool, resize, split, matmul]
    steps = [*makers, *makers, transpose, reshape, normalize, *[concat_of_many] * 9]
    for step in [conv, *g.choices(steps, k=g.randint(4, 12)), concat_of_many]:
        x, shape = values[-1] if g.chance(0.6) else g.choice(values)
        values.append(step(g, x, shape, values))
    read = {name for node in g.nodes for name in node.input}
    return sorted({name for name, _ in values[1:] if name not in read or g.chance(0.06)} - {"v0"})


@family.recipe(4)
def outputs_that_are_not_computed(g):
    x, constant = g.new([2, 3]), g.weight(g.array([40, 30]))
    y = g.op("Relu", x)
    return [
        g.op("Identity", x),
        g.op("Identity", constant),
        g.op("Neg", constant),
        y,
        g.op("Identity", y),
        g.op("Transpose", y),
        g.op("Shape", y),
        g.op("Expand", np.float32(g.number), ints([2, 2])),
    ]
