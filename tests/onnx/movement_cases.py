"""Random operators that move, select and make elements."""

import math

import numpy as np
from builder import ALL_TYPES, FLOATS, Family, floats, ints, onnx_type
from onnx import numpy_helper

family = Family("movement")


def data(g, shape, types=ALL_TYPES):
    return g.new(shape, g.choice(types if g.opset >= 13 else FLOATS), -99, 99)


@family.recipe(16)
def transpose(g):
    g.since(7)
    shape = g.shape(1, 5) if g.chance(0.7) else [2, g.randint(30, 70), g.randint(30, 40)]
    return g.op("Transpose", data(g, shape), perm=g.maybe(g.sample(range(len(shape)), len(shape))))


@family.recipe(16)
def reshape(g):
    g.since(7)
    shape = g.shape(2)
    x, rank = g.op("Transpose", data(g, shape[::-1])), len(shape)
    if g.number % 4 == 0:
        return g.op("Flatten", x, axis=g.randint(0, rank))
    if g.number % 4 == 1:
        return g.op("Reshape", x, g.either(ints([0, -1, *g.sample(shape[2:], rank - 2)])))
    axes = [g.spelled(axis, rank + 2) for axis in sorted(g.sample(range(rank + 2), 2))]
    x = g.op_with_lists("Unsqueeze", x, 13, {"axes": axes})
    return g.op_with_lists("Squeeze", x, 13, {"axes": g.maybe(axes[:1])})


@family.recipe(20)
def slice_(g):
    g.since(7)
    shape = g.shape(1)
    axes = g.sample(range(len(shape)), g.randint(1, len(shape)))
    lists = {"starts": [], "ends": [], "axes": [g.spelled(axis, len(shape)) for axis in axes]}
    steps = [g.choice([1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    for axis, step in zip(axes, steps, strict=True):
        low = g.choice([0, 1, -shape[axis], -100])
        high = g.choice([-1, shape[axis] - 1, 100])
        lists["starts"].append(low if step > 0 else high)
        lists["ends"].append(high if step > 0 else low)
    if g.opset >= 10:
        lists["steps"] = steps
    return g.op_with_lists("Slice", data(g, shape), 10, lists)


@family.recipe(12)
def concat(g):
    g.since(7)
    shape, dtype = g.shape(1), g.choice(ALL_TYPES)
    axis, parts = g.randrange(len(shape)), []
    for size in [3, *g.sizes(g.randint(0, 3), 0, 5)]:
        shape[axis] = size
        parts.append((g.either if parts else g.input)(g.array(shape, dtype)))
    return g.op("Concat", *parts, *parts[: g.randint(0, 1)], axis=g.spelled(axis, len(shape)))


@family.recipe(10)
def split(g):
    g.since(7)
    shape, sizes = g.shape(1), g.sizes(g.randint(2, 4), 1, 4)
    axis, count = g.randrange(len(shape)), len(sizes)
    shape[axis] = sum(sizes)
    if g.opset >= 18 and g.chance():
        shape[axis] = 4 * count - 1
        return g.op("Split", data(g, shape), axis=axis, num_outputs=count, outputs=count)
    return g.op_with_lists("Split", data(g, shape), 13, {"split": sizes}, axis=axis, outputs=count)


@family.recipe(12)
def repeat(g):
    g.since(8)
    shape = g.shape(1)
    if g.number % 2:
        return g.op("Tile", data(g, shape), g.either(ints(g.sizes(len(shape), 1, 2))))
    return g.op("Expand", data(g, g.narrower(shape)), g.either(ints([*g.narrower(shape)] or [1])))


@family.recipe(16)
def pad(g):
    g.since(7)
    mode = g.choice(["constant", "reflect", "edge"] + ["wrap"] * 3 * (g.opset >= 19))
    shape = g.sizes(g.randint(1, 4), 3, 6)
    pads = g.sizes(2 * len(shape), -1 if mode == "constant" else 0, 2)
    if g.opset < 11:
        return g.op("Pad", g.new(shape), pads=pads, mode=mode, value=g.maybe(1.5))
    dtype = g.choice([*FLOATS, "int32", "int64", "uint8"])
    value = g.either(np.array(7, dtype)) if g.chance() else None
    axes = ints(g.sample(range(-len(shape), 0), len(shape))) if g.opset >= 18 else None
    return g.op("Pad", g.new(shape, dtype), g.either(ints(pads)), value, axes, mode=mode)


@family.recipe(8)
def blocks(g):
    g.since(11)
    block, (n, c, h, w) = g.randint(2, 3), g.sizes(4, 1, 3)
    if g.number % 2:
        return g.op("SpaceToDepth", g.new([n, c, h * block, w * block]), blocksize=block)
    x = g.new([n, c * block * block, h, w])
    return g.op("DepthToSpace", x, blocksize=block, mode=g.choice(["DCR", "CRD"]))


@family.recipe(20)
def gather(g):
    g.since(11)
    shape = g.shape(1)
    axis = g.randrange(len(shape))
    operator, index_shape = "Gather", g.shape(0, 2)
    if g.number % 2:
        operator, index_shape = "GatherElements", [g.randint(1, n) for n in shape]
        index_shape[axis] = g.randint(1, 6)
    indices = g.array(index_shape, g.choice(["int32", "int64"]), -shape[axis], shape[axis] - 1)
    return g.op(operator, data(g, shape), g.either(indices), axis=g.spelled(axis, len(shape)))


@family.recipe(8)
def gather_nd(g):
    g.since(12)
    shape = g.shape(2)
    batch = g.randint(0, 1)
    outer, indexed = shape[:batch] + g.shape(1, 2), shape[batch : g.randint(batch + 1, len(shape))]
    indices = np.stack([g.array(outer, "int64", -n, n - 1) for n in indexed], -1)
    return g.op("GatherND", data(g, shape), g.either(indices), batch_dims=batch)


@family.recipe(20)
def scatter(g):
    g.since(9)
    shape, dtype = g.shape(1, 3), g.choice(["float32", "int32", "int64"])
    reduction = g.choice([None, "add", "mul", "min", "max"]) if g.opset >= 18 else None
    x, axis = g.new(shape, dtype), g.randrange(len(shape))
    # An index may repeat only where there is a reduction.
    if g.number % 2 and g.opset >= 11:
        rows = shape[: axis + 1]
        flat = g.numbers.choice(math.prod(rows), g.randint(1, shape[0]), replace=bool(reduction))
        indices = np.stack(np.unravel_index(flat, rows), -1)
        updates = g.new([len(flat), *shape[axis + 1 :]], dtype)
        return g.op("ScatterND", x, g.either(indices), updates, reduction=reduction)
    indices = g.array(shape, "int64", -shape[axis], shape[axis] - 1)
    if not reduction:
        indices = np.argsort(g.array(shape), axis).take(range(g.randint(1, shape[axis])), axis)
    operator = "ScatterElements" if g.opset >= 11 else "Scatter"
    updates = g.new(indices.shape, dtype)
    return g.op(operator, x, g.either(indices), updates, axis=axis, reduction=reduction)


@family.recipe(16)
def slice_assignment(g):
    """As PyTorch exports x[:, a:b] = y; and then a box, or a slice in another order."""
    g.since(11)
    shape = g.sizes(g.randint(1, 4), 2, 5)
    indexed = shape[: g.randint(1, len(shape))]
    ranges = [np.arange(n) for n in indexed]
    for axis in g.choices(range(len(indexed)), k=2 if g.number % 4 == 2 else 1):
        start = g.randrange(shape[axis])
        ranges[axis] = np.arange(start, g.randint(start + 1, shape[axis]))
    indices = np.stack(np.meshgrid(*ranges, indexing="ij"), -1)
    if g.number % 4 == 3:
        indices = indices[::-1].copy()
    updates = g.new([*indices.shape[:-1], *shape[len(indexed) :]])
    return g.op("ScatterND", g.new(shape), indices, updates)


@family.recipe(6)
def one_hot(g):
    g.since(11)
    shape, depth = g.shape(1, 3), g.randint(1, 6)
    indices, axis = g.new(shape, "int64", -depth - 1, depth), g.randint(-len(shape) - 1, len(shape))
    return g.op("OneHot", indices, g.either(ints(depth)), g.either(floats([-1, 3])), axis=axis)


@family.recipe(6)
def trilu(g):
    g.since(14)
    k = g.either(ints(g.randint(-4, 4))) if g.chance(0.7) else None
    return g.op("Trilu", data(g, g.shape(2)), k, upper=g.maybe(0))


@family.recipe(6)
def sources(g):
    g.since(15)
    x, dtype = g.new(g.sizes(2, 1, 9)), g.choice(["float32", "int32", "int64"])
    value = numpy_helper.from_array(np.array([5], dtype))
    bounds = g.choice([(1, 20, 3), (9, -4, -2), (3, 3, 1), (0, 3000, 1)])
    return [
        g.op("ConstantOfShape", g.op("Shape", x, start=g.maybe(-1)), value=value),
        g.op("EyeLike", x, k=g.randint(-2, 2), dtype=onnx_type(dtype)),
        g.op("Range", *(g.either(np.array(bound, dtype)) for bound in bounds)),
        g.op("Size", x),
        g.op("Dropout", x),
    ]
