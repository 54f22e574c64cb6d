"""Builds a graph, and with it a bound on how far rounding may move each element.

The bound is a running error analysis in float64. It is infinite where either of two results is
right: where a value overflows only if it is stored, or an infinity meets a number that may be 0.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper

SINGLE = np.finfo(np.float32)
FUNCTION_ROUNDING = 8 * float(SINGLE.eps)  # of exp, erf and their kin
TF32_SUBNORMAL = 2.0**-136


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# Each has a slope of at most 1.2.
FUNCTIONS = {
    "Abs": np.abs,
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "HardSigmoid": lambda x, alpha: np.clip(alpha * x + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Neg": np.negative,
    "Relu": lambda x: np.where(x < 0, 0, x),
    "Sigmoid": sigmoid,
    "Tanh": np.tanh,
}


@dataclass
class Tensor:
    name: str
    value: np.ndarray
    error: np.ndarray
    constant: bool = False
    partial_sums: np.ndarray | float = 0  # how large those of a product may get

    @property
    def size(self):
        """0 for NaN and infinities, which rounding does not move."""
        return np.where(np.isfinite(self.value), np.abs(self.value), 0)

    @property
    def may_be_zero(self):
        return (self.error > 0) & (np.abs(self.value) <= self.error)

    def map(self, function, name=""):
        return Tensor(name, function(self.value), function(self.error), self.constant)


def product_error(multiply, a, b):
    """How far the errors of two factors move their product, which may be a sum of products."""
    error = multiply(a.size + a.error, b.error) + multiply(a.error, b.size)
    doubts = multiply(1.0 * np.isinf(a.value), 1.0 * b.may_be_zero)
    doubts = doubts + multiply(1.0 * a.may_be_zero, 1.0 * np.isinf(b.value))
    return np.where(doubts > 0, np.inf, error)


def matmul(a, b):
    """Not by BLAS, which may skip a zero that meets a NaN."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def convolve(x, w, stride, depthwise):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    form = "ncyxij,ckij->ncyx" if depthwise else "ncyxij,fcij->nfyx"
    return np.einsum(form, windows[:, :, ::stride, ::stride], w)


def spread(x, w):
    """A ConvTranspose whose stride is its kernel's size."""
    y = np.einsum("ncyx,cfij->nfyixj", x, w)
    return y.reshape(*y.shape[:2], y.shape[2] * y.shape[3], -1)


class Graph:
    """`half` says that the run may store tensors as float16, whatever their type."""

    def __init__(self, prefix, dtype, half):
        self.prefix, self.dtype, self.count = prefix, np.dtype(dtype), 0
        stored = np.finfo(np.float16 if half or self.dtype == np.float16 else np.float32)
        self.rounding, self.most = float(stored.eps) / 2, float(stored.max)
        self.least = float(stored.smallest_subnormal)
        self.nodes, self.constants, self.inputs = [], {}, {}

    def new_name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def leaf(self, values, constant):
        array = np.asarray(values)
        array = array if array.dtype.kind in "bi" else array.astype(self.dtype)
        name = self.new_name()
        (self.constants if constant else self.inputs)[name] = array
        return Tensor(name, array.astype(float), np.zeros(array.shape), constant)

    def input(self, values):
        return self.leaf(values, constant=False)

    def constant(self, values):
        return self.leaf(values, constant=True)

    def number(self, value):
        return self.constant(float(value))

    def node(self, op, *inputs, **attributes):
        name = self.new_name()
        self.nodes.append(helper.make_node(op, [x.name for x in inputs], [name], **attributes))
        return name

    def initializers(self):
        return [numpy_helper.from_array(array, name) for name, array in self.constants.items()]

    def stored(self, name, value, error, saturates=False):
        """Rounds a result. A masked score `saturates`, which leaves it as well hidden."""
        result = Tensor(name, np.asarray(value), np.where(np.isnan(error), np.inf, error))
        rounded = (result.size > 0) | (result.error > 0)
        error = result.error + rounded * (self.rounding * result.size + self.least)
        overflows = result.size + error > (SINGLE.max if saturates else self.most)
        error = np.where(np.isfinite(value), error, np.where(np.isinf(result.error), np.inf, 0))
        return Tensor(name, result.value, np.where(overflows, np.inf, error))

    def narrowed(self, x):
        """A product's operand or result, where the stored type is narrower than the model's."""
        return x if self.most == np.finfo(self.dtype).max else self.stored(x.name, x.value, x.error)

    def add(self, a, b, op="Add", saturates=False):
        value = a.value + b.value if op == "Add" else a.value - b.value
        # A constant that joins a bias is rounded by itself.
        error = a.error + b.error + self.rounding * (a.size + b.size)
        # A product's sum may start from its bias.
        error = np.where(a.partial_sums + b.size > SINGLE.max, np.inf, error)
        return self.stored(self.node(op, a, b), value, error, saturates)

    def scaled(self, name, value, error):
        # Such an error is that of terms beyond float32, which cancel only if they are added first.
        return self.stored(name, value, np.where(error > SINGLE.max * SINGLE.eps, np.inf, error))

    def mul(self, a, b):
        return self.scaled(
            self.node("Mul", a, b), a.value * b.value, product_error(np.multiply, a, b)
        )

    def div(self, a, b):
        error = np.where(b.error > 0, b.error / (b.size * (b.size - b.error)), 0)
        inverse = Tensor("", 1 / b.value, np.where(b.may_be_zero, np.inf, error))
        error = product_error(np.multiply, a, inverse)
        return self.scaled(self.node("Div", a, b), a.value / b.value, error)

    def power(self, x, exponent):
        exponent = self.number(exponent)
        error = (x.size + x.error) ** exponent.value - x.size**exponent.value
        error += FUNCTION_ROUNDING * x.size**exponent.value
        if exponent.value % 1:
            error = np.where(x.may_be_zero, np.inf, error)
        return self.stored(self.node("Pow", x, exponent), x.value**exponent.value, error)

    def sqrt(self, x):
        error = np.where(x.may_be_zero, np.inf, x.error / np.sqrt(x.size + (x.error == 0)))
        return self.stored(self.node("Sqrt", x), np.sqrt(x.value), error)

    def apply(self, op, x, **attributes):
        value = FUNCTIONS[op](x.value, **attributes)
        error = 1.2 * x.error + FUNCTION_ROUNDING * np.where(np.isfinite(value), np.abs(value), 0)
        if op in ("Erf", "HardSigmoid", "Sigmoid", "Tanh"):
            # They stay within 1, and quick forms are exact only against that.
            error = np.where(np.isinf(error), error, np.minimum(error, 2))
            error = error + FUNCTION_ROUNDING * np.isfinite(x.value)
        return self.stored(self.node(op, x, **attributes), value, error)

    def clip(self, x, low, high):
        value = np.where(x.value < low.value, low.value, x.value)
        value = np.where(value > high.value, high.value, value)
        return self.stored(self.node("Clip", x, low, high), value, x.error)

    def where(self, condition, a, b):
        """Nothing of the side that is not chosen reaches the result, not even its error."""
        value, error = (
            np.where(condition.value, *pair) for pair in ((a.value, b.value), (a.error, b.error))
        )
        return Tensor(self.node("Where", condition, a, b), value, error)

    def zero_nan(self, x):
        is_nan = Tensor(self.node("IsNaN", x), np.isnan(x.value), 0)
        guarded = self.where(is_nan, self.number(0), x)
        return Tensor(guarded.name, guarded.value, x.error)

    def round_trip(self, x):
        """Casts to float16, which overflows, and back."""
        narrow = Tensor(self.node("Cast", x, to=helper.TensorProto.FLOAT16), x.value, x.error)
        name = self.node("Cast", narrow, to=helper.np_dtype_to_tensor_dtype(self.dtype))
        low, value, high = (
            (x.value + side * x.error).astype(np.float16).astype(float) for side in (-1, 0, 1)
        )
        error = np.where((low == high) | np.isnan(x.value), 0, high - low)
        # A masked score that was stored as float16 has saturated, and so does not overflow here.
        unsure = np.isinf(x.error) | (x.size > self.most)
        return self.stored(name, value, np.where(unsure, np.inf, error))

    def reshape(self, x, *shape):
        name = self.node("Reshape", x, self.constant(shape))
        return x.map(lambda array: array.reshape(shape), name)

    def transpose(self, x):
        order = [*range(x.value.ndim - 2), x.value.ndim - 1, x.value.ndim - 2]
        return x.map(lambda array: array.transpose(order), self.node("Transpose", x, perm=order))

    def pad(self, x, before, after):
        """With zeros, around the last two axes."""
        lead = [0] * (x.value.ndim - 2)
        ends = [*lead, before, before], [*lead, after, after]
        name = self.node("Pad", x, self.constant(ends[0] + ends[1]))
        return x.map(lambda array: np.pad(array, list(zip(*ends, strict=True))), name)

    def halves(self, x):
        names = [self.new_name(), self.new_name()]
        self.nodes.append(helper.make_node("Split", [x.name], names, axis=-1, num_outputs=2))
        return [x.map(lambda a, i=i: np.split(a, 2, -1)[i], names[i]) for i in range(2)]

    def concat(self, a, b):
        value, error = (np.concatenate(p, -1) for p in ((a.value, b.value), (a.error, b.error)))
        return Tensor(self.node("Concat", a, b, axis=-1), value, error)

    def mean(self, x):
        name = self.node("ReduceMean", x, self.constant([-1]))
        error = x.error + SINGLE.eps * x.value.shape[-1] * x.size
        error = np.where(x.size.sum(-1, keepdims=True) > SINGLE.max, np.inf, error)
        return self.stored(name, x.value.mean(-1, keepdims=True), error.mean(-1, keepdims=True))

    def softmax(self, x):
        def weights(scores, others):
            top = x.value.max(-1, keepdims=True)
            return np.exp(scores - top) / np.exp(others - top).sum(-1, keepdims=True)

        value = weights(x.value, x.value)
        moved = x.error + FUNCTION_ROUNDING * np.minimum(x.size, 100)
        error = np.fmin(weights(x.value + moved, x.value - moved), 1) - value
        error = np.fmax(error, value - np.nan_to_num(weights(x.value - moved, x.value + moved)))
        error = np.where(np.isnan(value), 0, error + FUNCTION_ROUNDING * value)
        error = np.where(np.isinf(x.error).any(-1, keepdims=True), np.inf, error)
        return self.stored(self.node("Softmax", x), value, error)

    def summed(self, multiply, x, w, length):
        """A product, not yet stored. Folding may round each weight as it does the largest."""
        folding = w.constant * 2 * self.rounding * w.size.max()
        x, w = (
            Tensor("", f.value, f.error + (f.size > 0) * (TF32_SUBNORMAL + extra))
            for f, extra in ((self.narrowed(x), 0), (self.narrowed(w), folding))
        )
        terms = multiply(x.size, w.size)
        # Three TF32 products leave out the last two or three bits of a float32 one.
        error = product_error(multiply, x, w) + (length + 8) * SINGLE.eps * terms
        error = error + length * SINGLE.smallest_subnormal * (terms > 0)
        error = np.where(terms > SINGLE.max, np.inf, error)
        return Tensor("", multiply(x.value, w.value), error, partial_sums=terms * (length > 1))

    def product(self, name, *operands):
        sums = self.summed(*operands)
        return replace(self.stored(name, sums.value, sums.error), partial_sums=sums.partial_sums)

    def matmul(self, x, w):
        return self.product(self.node("MatMul", x, w), matmul, x, w, x.value.shape[-1])

    def gemm(self, x, w, c, alpha, beta):
        """One operator, so only its result has to fit a float16 model's type."""
        name = self.node("Gemm", x, w, c, alpha=alpha, beta=beta, transB=1)
        weights = w.map(np.transpose)
        product = self.narrowed(self.summed(matmul, x, weights, x.value.shape[-1]))
        return self.affine(name, product, np.float32(alpha), float(np.float32(beta)) * c.value)

    def batch_norm(self, x, *statistics):
        name = self.node("BatchNormalization", x, *statistics, epsilon=1e-5)
        shape = [-1] + [1] * (x.value.ndim - 2)
        gain, bias, mean, variance = (tensor.value.reshape(shape) for tensor in statistics)
        scale = gain / np.sqrt(variance + 1e-5)
        result = self.affine(name, x, scale, bias - mean * scale)
        # The shift's two parts may cancel, and the scale is computed in float32.
        error = np.nan_to_num(FUNCTION_ROUNDING * np.abs(mean * scale), posinf=0)
        error = error + SINGLE.smallest_subnormal * (x.size + np.abs(mean))
        error = np.where(np.isfinite(scale) & (np.abs(scale) > SINGLE.max), np.inf, error)
        return self.stored(name, result.value, result.error + error)

    def affine(self, name, x, scale, shift):
        scale, shift = (
            Tensor("", np.array(v, float), np.zeros(np.shape(v))) for v in (scale, shift)
        )
        sizes = x.size * scale.size + shift.size
        error = product_error(np.multiply, x, scale) + (self.rounding + FUNCTION_ROUNDING) * sizes
        error = np.where(np.maximum(sizes, x.size) > SINGLE.max, np.inf, error)
        return self.scaled(name, x.value * scale.value + shift.value, error)

    def conv(self, x, w, stride=1, depthwise=False):
        groups = w.value.shape[0] if depthwise else 1
        name = self.node("Conv", x, w, strides=[stride] * 2, group=groups)
        return self.product(
            name, lambda a, b: convolve(a, b, stride, depthwise), x, w, w.value[0].size
        )

    def conv_transpose(self, x, w):
        name = self.node("ConvTranspose", x, w, strides=w.value.shape[2:])
        return self.product(name, spread, x, w, len(w.value))
