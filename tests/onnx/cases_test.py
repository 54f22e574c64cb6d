"""The generated cases, through `pipit check`."""

from collections import Counter

import attribute_cases
import edge_cases
import numpy as np
import onnx
import pitfall_cases
import pytest
from builder import Builder, floats
from make_cases import FAMILIES, all_cases, optimised_graphs, with_constant_inputs

from tests.cli import harness

RECIPES = {
    family.case_prefix(recipe): (family, recipe, count)
    for family in FAMILIES
    for recipe, count in family.recipes
}


@pytest.mark.parametrize("name", RECIPES)
def test_random_cases(failures, tmp_path, name):
    family, recipe, count = RECIPES[name]
    folders = [family.draw(recipe, number).save(tmp_path) for number in range(count)]
    assert failures(folders) == {}


@pytest.mark.parametrize("case", list(pitfall_cases.cases()), ids=lambda case: case.name)
def test_pitfalls(failures, tmp_path, case):
    assert failures([case.save(tmp_path)]) == {}


@pytest.mark.parametrize("case", pitfall_cases.half_precision_cases(), ids=lambda case: case.name)
def test_pitfalls_in_half_precision(failures, tmp_path, case):
    assert failures([case.save(tmp_path)], "--precision", "fp16") == {}


@pytest.mark.parametrize(
    "cases", [attribute_cases.cases, edge_cases.cases], ids=["attributes", "edges"]
)
def test_single_cases(failures, tmp_path, cases):
    assert failures([case.save(tmp_path) for case in cases()]) == {}


def test_folded_constants_give_the_same(failures, tmp_path):
    assert failures([with_constant_inputs(case).save(tmp_path) for case in all_cases()]) == {}


def test_graphs_as_onnxruntime_optimises_them(failures, tmp_path):
    cases = list(optimised_graphs())
    operators = {node.op_type for case in cases for node in case.model.graph.node}
    assert operators >= {"FusedConv", "FusedMatMul", "QuickGelu"}
    assert failures([case.save(tmp_path) for case in cases]) == {}


def fused_layers(operator, count):
    """Masked, causal layers over more tokens than planning would compute a mask for."""
    g = Builder("layers")
    x, lengths = g.new([2, 70, 16]), g.new([2], "int32", 1, 9)
    for _ in range(count):
        if operator == "Attention":
            inputs, attributes = [g.array([16, 48]), g.array([48]), lengths], {"unidirectional": 1}
        elif operator == "MultiHeadAttention":
            inputs, attributes = [x, x, None, lengths], {"unidirectional": 1}
        else:
            inputs, attributes = [x, x, None, None, lengths, np.int32(70)], {"kv_num_heads": 2}
        x = g.op(f"com.microsoft.{operator}", x, *inputs, num_heads=2, **attributes)
    return g.model(x)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("operator", ["Attention", "MultiHeadAttention", "GroupQueryAttention"])
def test_a_further_layer_of_fused_attention_adds_only_its_own_kernels(tmp_path, operator, target):
    plans = []
    for count in (1, 2):
        onnx.save(fused_layers(operator, count), tmp_path / "model.onnx")
        report = harness.report("info", tmp_path / "model.onnx", "--plan", "--device", target)
        plans.append(Counter(step["op"] for step in report["steps"]))
    added = plans[1] - plans[0]
    del added["pipit.Copy"]
    assert added == Counter({"pipit.Attention": 1, "MatMul": int(operator == "Attention")})


def test_a_wrong_answer_is_noticed(failures, tmp_path):
    g = Builder("wrong")
    case = g.case("wrong", g.op("Neg", g.input(floats([1, 2]))), [floats([-1, -2.01])])
    assert "1 of 2 values differ" in failures([case.save(tmp_path)])["wrong"]


def test_an_empty_result_is_a_valid_file(device, tmp_path):
    model = harness.save_model(tmp_path, "(float[N, 4] x) => (float[N, 4] y) {y = Relu(x)}")
    empty = floats([]).reshape(0, 4)
    (result,) = harness.outputs(model, harness.save_array(tmp_path, empty), "--device", device)
    harness.assert_same(result, empty)
