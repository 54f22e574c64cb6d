"""What a GPU's plans make of quantised models at fp16, and that their ranges still hold."""

import numpy as np
import pytest
import quantized_cases as cases
from builder import Builder

from tests.cli import harness

HALF = ["--device", "cuda", "--precision", "fp16"]
STEP = np.float32(1 / 64)
SIGNED, RECTIFIED = (STEP, np.uint8(128)), (STEP, np.uint8(0))


def operators(files):
    steps = harness.report("info", files[0], "--plan", *HALF)["steps"]
    return [step["op"].removeprefix("pipit.") for step in steps if step["op"] != "pipit.Copy"]


def stored(g, x, parameters):
    return cases.through_levels(g, x, "uint8", 0, parameters)[0]


def weights(g, *shape):
    return g.op("DequantizeLinear", g.array(shape, "int8", -127, 127), np.float32(1 / 256))


def convolved(g):
    """Its input and its sums often lie beyond the ranges, so a lost Clip would show."""
    x = stored(g, g.input(3 * g.array([1, 16, 8, 8])), SIGNED)
    return x, stored(g, g.op("Conv", x, weights(g, 16, 16, 1, 1)), SIGNED)


def residual(g):
    x, y = convolved(g)
    return g.op("Neg", stored(g, g.op("Add", y, x), RECTIFIED))


def swish(g, top=255):
    _, y = convolved(g)
    gate = stored(g, g.op("Sigmoid", y), (np.float32(1 / 255), np.uint8(0)))
    return g.op("Neg", stored(g, g.op("Mul", y, gate), (STEP, np.uint8(255 - top // 2))))


def narrowed_swish(g):
    return swish(g, top=64)


def pooled_levels(g):
    x = g.op("QuantizeLinear", convolved(g)[1], *RECTIFIED)
    return g.op(
        "Neg", g.op("DequantizeLinear", g.op("MaxPool", x, kernel_shape=[2, 2]), *RECTIFIED)
    )


def rectified_norm(g):
    y = g.op("LayerNormalization", g.new([4, 32]), np.ones(32, np.float32))
    return g.op("MatMul", stored(g, y, RECTIFIED), weights(g, 32, 12))


def attention(g):
    x = g.new([1, 40, 32], low=-0.5, high=0.5)
    q, k, v = (stored(g, g.op("MatMul", x, weights(g, 32, 32)), SIGNED) for _ in "qkv")
    scores = stored(
        g, g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1])), (4 * STEP, SIGNED[1])
    )
    shares = stored(g, g.op("Softmax", scores), (np.float32(1 / 255), np.uint8(0)))
    return g.op("MatMul", shares, v)


PLANS = {
    residual: ["Clip", "Conv", "Neg"],
    swish: ["Clip", "Conv", "Neg"],
    narrowed_swish: ["Clip", "Conv", "Chain"],
    pooled_levels: ["Clip", "Conv", "MaxPool", "Neg"],
    rectified_norm: ["RowNorm", "Clip", "Linear"],
    attention: ["MatMul", "Attention"],
}


def built(folder, network):
    g = Builder(network.__name__)
    return harness.save_with_inputs(folder, g.model(network(g)), g.feed)


@pytest.mark.parametrize("network", PLANS)
def test_round_trips_cost_no_kernels(tmp_path, network):
    assert operators(built(tmp_path, network)) == PLANS[network]


@pytest.mark.parametrize("network", PLANS)
def test_results_differ_only_by_rounding(tmp_path, network, device):
    files = built(tmp_path, network)
    (exact,) = harness.outputs(*files, "--kernels", "reference")
    (got,) = harness.outputs(*files, "--device", device, "--precision", "fp16")
    assert np.linalg.norm(got - exact) < (0.1 if network is attention else 0.02) * np.linalg.norm(
        exact
    )


def test_an_output_lies_on_its_levels(tmp_path, device):
    g = Builder("output")
    files = harness.save_with_inputs(tmp_path, g.model(convolved(g)[1]), g.feed)
    (got,) = harness.outputs(*files, "--device", device, "--precision", "fp16")
    harness.assert_same(got, np.clip(np.round(got / STEP), -128, 127) * STEP)


@pytest.mark.parametrize("number", range(4))
def test_a_dynamic_layer_is_one_product(tmp_path, number):
    case = cases.family.draw(cases.dynamic_layer, number)
    assert len(operators(harness.save_with_inputs(tmp_path, case.model, []))) == 1
