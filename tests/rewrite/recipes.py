"""Seeded graphs that the rewrites match, or nearly match, with extreme values and constants."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.rewrite.bounds import Graph

NON_FINITE = [np.nan, np.inf, -np.inf]
# Powers of ten, out to each type's subnormals and its largest number.
HALF_POWERS = [-7, -6, -5, -4, -3, -2, -1, 1, 2, 2.5, 3, 4, 4.8]
SINGLE_POWERS = [-43, -38, -30, -20, -10, 6, 10, 19, 20, 30, 38]


class Draw(Graph):
    """A graph, and the seeded choices that make it."""

    def __init__(self, seed, prefix, dtype, half):
        super().__init__(prefix, dtype, half)
        choices = random.Random(seed)
        self.random, self.choice = choices.random, choices.choice
        self.numbers = np.random.default_rng(choices.getrandbits(64))

    def chance(self, probability=0.5):
        return self.random() < probability

    def magnitude(self):
        wide = self.dtype == np.float32 and self.chance(0.7 if self.most > 1e5 else 0.1)
        return 10.0 ** self.choice(SINGLE_POWERS if wide else HALF_POWERS)

    def balancing(self, *magnitudes):
        """A magnitude that brings a product of the others back to about 1, if it can."""
        limits = np.finfo(self.dtype)
        return float(np.clip(1 / np.prod(magnitudes), limits.smallest_subnormal, limits.max))

    def values(self, *shape, size=1.0, spoilt=0.25):
        """With the probability `spoilt`, one or two of them are 0, NaN or infinite."""
        values = self.numbers.uniform(0.25, 1, shape) * self.numbers.choice([-size, size], shape)
        values = np.array(values)
        for _ in range(self.choice([1, 2]) if self.chance(spoilt) else 0):
            values.flat[int(self.random() * values.size)] = self.choice([0, -0.0, *NON_FINITE])
        return values

    def any_values(self, *shape):
        return self.values(*shape, size=self.magnitude() if self.chance() else 2, spoilt=0.5)

    def near(self, number):
        """Mostly the number; else a close neighbour, which is another function."""
        step = 1 + np.finfo(self.dtype).eps
        return number if self.chance(0.85) else float(self.dtype.type(number * step))

    def either_order(self, operator, a, b):
        return operator(a, b) if self.chance() else operator(b, a)


def activation(g, x):
    match g.choice(["Relu", "Sigmoid", "Tanh", "LeakyRelu", "Clip", "spelled"]):
        case "Clip":
            bounds = [0, 6, -1, 1e30, *NON_FINITE]
            return g.clip(x, g.number(g.choice(bounds)), g.number(g.choice(bounds)))
        case "LeakyRelu":
            return g.apply("LeakyRelu", x, alpha=g.choice([0.125, -0.5, 1.125]))
        case "spelled":
            return spelled_activation(g, x)
        case op:
            return g.apply(op, x)


def spelled_activation(g, x):
    one, half = g.number(g.near(1)), g.number(0.5)
    match g.choice(["swish", "hard sigmoid", "relu6", "gelu", "tanh gelu"]):
        case "swish":
            gate = g.apply("Sigmoid", x)
        case "hard sigmoid":
            gate = g.apply("HardSigmoid", x, alpha=1 / 6)
        case "relu6":
            gate = g.clip(g.add(x, g.number(g.near(3))), g.number(0), g.number(6))
            gate = g.div(gate, g.number(6))
        case "gelu":
            gate = g.mul(g.add(g.apply("Erf", g.div(x, g.number(2**0.5))), one), half)
        case _:
            cubic = g.add(x, g.mul(g.number(0.044715), g.power(x, g.near(3))))
            curve = g.apply("Tanh", g.mul(cubic, g.number((2 / np.pi) ** 0.5)))
            gate = g.mul(half, g.add(one, curve))
    if g.chance(0.2):  # factors that cancel on paper
        factor = g.number(2.0 ** g.choice([-120, -14, 2, 14]))
        x = g.div(g.mul(x, factor), factor)
    return g.either_order(g.mul, x, gate)


def product(g, x_size, w_size):
    """Any kind of product, and the shape of a number for each of its channels."""

    def operands(x_shape, w_shape):
        x = g.input(g.values(*x_shape, size=x_size))
        return x, g.constant(g.values(*w_shape, size=w_size, spoilt=0.1))

    length, channels = g.choice([(2, 2), (16, 8), (64, 72)])
    match g.choice(["MatMul", "transposed", "Conv", "depthwise", "ConvTranspose"]):
        case "MatMul":
            return g.matmul(*operands((5, length), (length, channels))), [channels]
        case "transposed":
            x, w = operands((5, length), (channels, length))
            return g.matmul(x, g.transpose(w)), [channels]
        case "Conv":
            y = g.conv(*operands((1, length, 3, 4), (channels, length, 2, 2)))
        case "depthwise":
            y = g.conv(*operands((1, channels, 4, 4), (channels, 1, 3, 3)), depthwise=True)
        case _:
            y = g.conv_transpose(*operands((1, length, 2, 2), (length, channels, 2, 2)))
    return y, [channels, 1, 1]


def scale(g, y, channels, size):
    factors = g.values(*g.choice([channels, []]), size=size, spoilt=0.2)
    if factors.size > 1 and g.chance(0.2):
        factors.flat[0] = g.magnitude()
    match g.choice(["Mul", "Div", "BatchNormalization"]):
        case "Mul":
            return g.either_order(g.mul, y, g.constant(factors))
        case "Div":
            return g.div(y, g.constant(1 / factors))
    count, variance = channels[0], g.choice([0, 1, 1e4])
    gain = np.resize(factors, count) * np.sqrt(variance + 1e-5)
    mean = g.values(count, size=g.choice([0, 1 / size]), spoilt=0)
    statistics = gain, g.values(count, size=g.choice([0, 1])), mean, np.full(count, 1.0 * variance)
    return g.batch_norm(y, *map(g.constant, statistics))


def scales(g):
    """The result is of ordinary size, though weights times scales may be far out of range."""
    w_size, *sizes = (g.magnitude() if g.chance(0.7) else 1.0 for _ in range(g.choice([2, 2, 3])))
    x_size = g.balancing(w_size, *sizes)
    y, channels = product(g, x_size, w_size)
    if g.chance(0.3):
        y = g.add(y, g.constant(g.values(*channels, size=x_size * w_size)))
    for size in sizes:
        y = scale(g, y, channels, size)
    return [y]


def gemm(g):
    alpha, beta, w_size = (g.choice([1.0, g.magnitude(), 1e6, 1e-8]) for _ in range(3))
    alpha = alpha if g.chance(0.9) else g.choice([0.0, *NON_FINITE])
    x = g.input(g.values(3, 16, size=g.balancing(abs(alpha) or 1, w_size) if alpha < 1e39 else 1))
    w = g.leaf(g.values(8, 16, size=min(w_size, g.most), spoilt=0.1), constant=g.chance(0.7))
    return [g.gemm(x, w, g.constant(g.values(8, size=g.balancing(beta))), alpha, beta)]


def epilogues(g):
    size = g.magnitude() if g.chance() else 1.0
    y, channels = product(g, size, 0.25)
    for _ in range(g.choice([1, 2, 3])):
        shape = g.choice([channels, [], y.value.shape])
        addend = g.leaf(g.values(*shape, size=g.choice([0, size])), constant=g.chance(0.7))
        y = g.add(y, addend, g.choice(["Add", "Add", "Sub"]))
    return [activation(g, y) if g.chance(0.8) else y]


def large_biases(g):
    """Each bias fits its type, and so does each sum, but the two together do not."""
    size = 0.9 * g.most
    y = g.matmul(g.input(np.full((2, 1), -size)), g.constant(np.ones((1, g.choice([2, 72])))))
    for _ in range(2):
        y = g.add(y, g.constant(np.full(y.value.shape[1], 0.7 * size)))
    return [y]


def attention_mask(g, scores, keys):
    """Masks the scores: hides `keys`, later keys, a whole row or nothing."""
    shape = scores.value.shape[-2:]
    visible = np.ones(shape, bool)
    match g.choice(["keys", "keys", "causal", "clear", "row"]):
        case "keys":
            visible[:, keys] = False
        case "causal":
            visible = np.tril(visible)
        case "row":
            visible[0] = visible[:, keys] = False
    constant = g.chance()
    lowest = -0.99 * float(np.finfo(g.dtype).max)
    fill = g.choice([-np.inf, -np.inf, lowest, lowest, -1e4, -1, 0, np.nan])
    if g.chance(0.35):
        mask = g.leaf(np.where(visible, 0.0, fill), constant)
        return g.add(scores, mask, saturates=True)
    if g.chance():
        return g.where(g.leaf(visible, constant), scores, g.number(fill))
    return g.where(g.leaf(~visible, constant), g.number(fill), scores)


def attention(g):
    queries, keys, width = g.choice([(1, 2, 8), (5, 19, 16), (5, 19, 16), (20, 70, 64)])
    # The factors of the queries, the keys and the scores, each undone by the size of q or k.
    factors = [g.choice([1, 1, 0.5, -0.125, g.magnitude()]) for _ in range(3)]
    q = g.values(2, queries, width, size=g.balancing(abs(factors[0])), spoilt=0.1)
    k = g.values(2, keys, width, size=g.balancing(*np.abs(factors[1:]), width**0.5), spoilt=0.1)
    v = g.values(2, keys, width, size=g.choice([1, 1, 1, g.magnitude(), 0.9 * g.most]), spoilt=0.1)
    unused = slice(keys - 1 - keys // 4, None)
    for cache in (k, v):
        if g.chance(0.6 if cache is k else 0.2):
            cache[0, unused, : g.choice([1, width])] = g.choice([*NON_FINITE, 0.9 * g.most])

    def times(x, factor):
        if factor == 1:
            return x
        return g.mul(x, g.number(factor)) if g.chance() else g.div(x, g.number(1 / factor))

    k = g.transpose(g.input(k))
    scores = times(g.matmul(times(g.input(q), factors[0]), times(k, factors[1])), factors[2])
    if g.chance(0.15):
        scores = g.add(scores, g.constant(g.any_values(queries, keys)))
    if g.chance(0.85):
        scores = attention_mask(g, scores, unused)
    if g.chance(0.1):
        scores = g.round_trip(scores)
    weights = g.softmax(scores)
    return [g.matmul(g.zero_nan(weights) if g.chance(0.3) else weights, g.input(v))]


def large_scores(g):
    """Only the scale keeps the scores in range."""
    size = (g.most / 4) ** 0.5
    q, k = (g.input(size * np.abs(g.values(*shape, spoilt=0))) for shape in ((2, 32), (32, 1)))
    scores = g.matmul(g.mul(q, g.number(1 / 16)), k)
    return [g.matmul(g.softmax(scores), g.input(g.values(1, 32)))]


def activations(g):
    return [spelled_activation(g, g.input(g.any_values(4, 9)))]


def norms(g):
    size = g.magnitude() if g.chance() else 1.0
    x = g.input(g.values(3, 24, size=size))
    if g.chance():
        x = g.add(x, g.input(g.values(3, 24, size=size)))
    centred = g.add(x, g.mean(x), "Sub") if g.chance() else x
    square = g.mul(centred, centred) if g.chance() else g.power(centred, g.near(2))
    epsilon = g.number(g.choice([1e-5, 1e-5, 1e-12, 0, -1, np.inf]))
    y = g.div(centred, g.sqrt(g.add(g.mean(square), epsilon)))
    for _ in range(g.choice([0, 1, 2, 3])):
        y = g.either_order(g.choice([g.mul, g.add]), y, g.constant(g.any_values(24)))
    return [y, x] if g.chance(0.3) and x.name not in g.inputs else [y]


def siblings(g):
    """The rows are flattened before the products and restored after them, as around a Gemm."""
    x, results = g.reshape(g.reshape(g.input(g.any_values(2, 3, 16)), 3, 2, 16), 6, 16), []
    for _ in range(3):
        y = g.matmul(x, g.constant(g.any_values(16, 8)))
        if g.chance():
            y = g.add(y, g.constant(g.any_values(8)))
        results.append(g.apply("Neg", g.reshape(y, 2, 3, 8)))
    return results


def repeats(g):
    """Nodes that differ only in a constant's sign or NaN, or that seem to change nothing."""
    x, op = g.input(g.values(2, 9, spoilt=0.7)), g.choice([g.mul, g.add, g.div])
    numbers = g.choice([(0.0, -0.0), (np.nan, 0.0), (np.inf, -np.inf), (1.0, 1.0)])
    return [g.div(g.number(1), op(x, g.number(number))) for number in numbers]


def chains(g):
    y = first = g.input(g.any_values(4, 9))
    for _ in range(g.choice([2, 3, 5])):
        other = g.leaf(g.any_values(*g.choice([[], [9], [4, 9]])), constant=g.chance())
        match g.choice(["affine", "binary", "binary", "clip", "activation"]):
            case "affine":
                y = g.either_order(g.add, g.mul(y, other), first)
            case "binary":
                y = g.either_order(g.choice([g.add, g.mul, g.div]), y, other)
            case "clip":
                y = g.clip(y, g.input(g.choice([-1.0, np.nan])), g.number(np.inf))
            case _:
                y = activation(g, y)
    return [y]


def patches(g):
    x, w = g.input(g.any_values(1, 3, 16, 16)), g.constant(g.any_values(8, 3, 8, 8))
    return [activation(g, g.conv(x, w, stride=8))]


def expansions(g):
    x, w = g.input(g.any_values(1, 16, 7, 7)), g.constant(g.values(16, 16, 1, 1, spoilt=0.1))
    y = g.conv(x, w)
    y = g.clip(y, g.number(0), g.number(6)) if g.chance() else activation(g, y)
    y = g.conv(y, g.constant(g.values(16, 1, 3, 3, spoilt=0.1)), g.choice([1, 2]), depthwise=True)
    return [activation(g, y) if g.chance() else y]


def paddings(g):
    x = g.pad(g.input(g.any_values(1, 8, 3, 4)), g.choice([0, 1, 3]), g.choice([1, 2]))
    return [g.conv(x, g.constant(g.values(8, 8, 3, 3, spoilt=0.4)), g.choice([1, 2]))]


def rotations(g):
    x, cosines, sines = (g.choice([g.input, g.constant])(g.any_values(3, 8)) for _ in range(3))
    first, second = g.halves(x)
    turned = g.concat(g.apply("Neg", second), first)
    return [g.add(g.mul(g.input(g.any_values(3, 8)), cosines), g.mul(turned, sines))]


@dataclass
class Recipe:
    """`removes` is an operator that the rewrite leaves fewer of, on the devices that it `needs`."""

    make: Callable
    count: int
    removes: str | None = None
    needs: str = "any"  # or "cuda", or "cuda fp16"


RECIPES = {
    recipe.make.__name__: recipe
    for recipe in [
        Recipe(scales, 250, "Mul"),
        Recipe(gemm, 60, "Add"),
        Recipe(epilogues, 100, "Add"),
        Recipe(large_biases, 4, "Add"),
        Recipe(attention, 150, "Softmax"),
        Recipe(large_scores, 4, "Softmax"),
        Recipe(activations, 80, "Erf"),
        Recipe(norms, 60, "ReduceMean"),
        Recipe(siblings, 20, "MatMul"),
        Recipe(repeats, 30),
        Recipe(chains, 80, "Mul"),
        Recipe(paddings, 30, "Pad"),
        Recipe(rotations, 30, "Neg"),
        Recipe(patches, 15, "Conv", "cuda"),
        Recipe(expansions, 30, "Conv", "cuda fp16"),
    ]
}
