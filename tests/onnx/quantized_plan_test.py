"""What plans make of quantised models, and that those rewrites hold at the extremes."""

import numpy as np
import pytest
import quantized_cases as cases
from builder import Builder

from tests.cli import harness


def saved(folder, model, feed):
    return [*harness.save_with_inputs(folder, model, feed), "--device", "cpu"]


def drawn(folder, recipe, number):
    case = cases.family.draw(recipe, number)
    return saved(folder, case.model, case.data_sets[0][0])


def operators(arguments):
    steps = harness.report("profile", *arguments)["steps"]
    return [step["op"].removeprefix("pipit.") for step in steps if step["op"] != "pipit.Copy"]


@pytest.mark.parametrize("number", range(8))
def test_a_qdq_network_stays_in_levels(tmp_path, number):
    first, *middle, last = operators(drawn(tmp_path, cases.qdq_network, number))
    assert (first, last) == ("Quantize", "Dequantize")
    assert not {"Quantize", "Dequantize", "Conv", "MatMul", "Relu"} & set(middle)
    assert middle.count("IntegerConv") == 2 and "LookUp" in middle


@pytest.mark.parametrize("number", range(4))
def test_a_dynamic_layer_ends_with_its_product(tmp_path, number):
    assert operators(drawn(tmp_path, cases.dynamic_layer, number))[-1].startswith("Integer")


@pytest.mark.parametrize(("device", "rows"), [("cpu", 1), ("cuda", 1), ("cuda", 200)])
@pytest.mark.parametrize("form", ["MatMulNBits", "DequantizeLinear", "GatherBlockQuantized"])
def test_four_bit_weights_stay_packed(tmp_path, form, device, rows):
    g = Builder(form)
    x, scales = g.new([rows, 256]), cases.scale(g, [128, 8])
    if form == "MatMulNBits":
        weights = cases.levels(g, [128, 8, 16], "uint8")
        y = g.op("com.microsoft.MatMulNBits", x, weights, scales, N=128, K=256, block_size=32)
    elif form == "GatherBlockQuantized":
        table, indices = cases.levels(g, [128, 128], "uint8"), g.new([rows], "int64", 0, 127)
        y = g.op("Add", x, g.op(f"com.microsoft.{form}", table, indices, scales, block_size=32))
    else:
        weights = g.op(form, cases.four_bits(g, [128, 256], 1), scales, block_size=32)
        y = g.op("Gemm", x, weights, transB=1)
    model = saved(tmp_path, g.model(y), g.feed)[0]
    plan = harness.report("info", model, "--plan", "--device", device)
    assert plan["planned_weight_bytes"] < 1.2 * (128 * 256 // 2 + scales.nbytes)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("zeros", ["absent", "packed", "float"])
@pytest.mark.parametrize(("dtype", "block"), [("float16", 16), ("float16", 128), ("float32", 32)])
def test_scales_and_zero_points_stay_small(tmp_path, dtype, block, zeros, device):
    g, blocks = Builder("small"), 1024 // block
    stored = [cases.levels(g, [64, blocks, block // 2], "uint8"), g.array([64, blocks], dtype)]
    if zeros == "packed":
        stored.append(cases.levels(g, [64, blocks // 2], "uint8"))
    if zeros == "float":
        stored.append(g.array([64, blocks], dtype, 0, 15))
    x = g.new([1, 1024], dtype)
    y = g.op("com.microsoft.MatMulNBits", x, *stored, N=64, K=1024, block_size=block)
    model = saved(tmp_path, g.model(y), g.feed)[0]
    plan = harness.report("info", model, "--plan", "--device", device)
    assert plan["planned_weight_bytes"] < 1.1 * sum(array.nbytes for array in stored)


def test_an_accuracy_level_of_int8_is_taken(tmp_path):
    results = []
    for level in (0, 4):
        g = Builder("accuracy")
        inputs = g.new([5, 64]), cases.levels(g, [70, 2, 16], "uint8"), cases.scale(g, [70, 2])
        attributes = {"N": 70, "K": 64, "block_size": 32, "accuracy_level": level}
        y = g.op("com.microsoft.MatMulNBits", *inputs, **attributes)
        results += harness.outputs(*saved(tmp_path, g.model(y), g.feed))
    assert 1e-4 < np.linalg.norm(results[1] - results[0]) / np.linalg.norm(results[0]) < 1e-2


@pytest.mark.parametrize("scale", [0.25, -0.25, 0, 2.0**-140, 2.0**126, np.inf, np.nan])
@pytest.mark.parametrize("place", range(3))
def test_extreme_scales_and_inputs_give_what_the_reference_does(tmp_path, scale, place):
    g = Builder("extremes")
    scales = [np.float32(scale if i == place else 0.25) for i in range(3)]
    x = g.array([1, 8, 4, 4])
    x[0, 0, 0] = [np.nan, np.inf, -np.inf, 3e38]
    x, _ = cases.through_levels(g, g.input(x), "uint8", 0, (scales[0], np.uint8(100)))
    x = g.op("MaxPool", x, kernel_shape=[2, 2])
    weights = g.op("DequantizeLinear", g.array([9, 8, 1, 1], "int8", -1, 1), scales[1])
    results = [g.op("Conv", x, weights), g.op("Add", x, x), g.op("Relu", x)]
    results = [g.op("QuantizeLinear", y, scales[2], np.uint8(10)) for y in results]
    arguments = saved(tmp_path, g.model(results), g.feed)
    expected = harness.outputs(*arguments, "--kernels", "reference")
    for got, wanted in zip(harness.outputs(*arguments), expected, strict=True):
        harness.assert_same(got, wanted)
