"""Metadata, bfloat16, random numbers and sequences, as the command line shows them."""

import numpy as np
import onnx
import pytest

from tests.cli import harness
from tests.cli.harness import outputs, pipit, refusal, report, save_array, save_model

NOISE = "() => (float[9] y) {n = RandomNormal <shape = [9]> ()\ny = Tanh(n)}"


def test_metadata_stays_text(tmp_path):
    entries = {"names": "{0: 'café'}", "odd\n": "\x1b[2J\0"}
    model = harness.parse_model("(float x) => (float y) {y = Neg(x)}")
    onnx.helper.set_model_props(model, entries)
    path = save_model(tmp_path, model)
    assert report("info", path)["metadata"] == entries | {"odd\n": "\x1b[2J\\x00"}
    assert pipit("info", path).stdout.splitlines()[-2:] == [
        "metadata    names: {0: 'café'}",
        r"            odd\x0a: \x1b[2J\x00",
    ]


def test_bfloat16_is_read_from_and_written_as_float32(tmp_path):
    model = harness.identity(tmp_path, "bfloat16[3]")
    (y,) = outputs(model, save_array(tmp_path, np.float32([257, 259, -1e30])))
    harness.assert_same(y, np.float32([256, 260, -202 * 2.0**92]))
    too_large = save_array(tmp_path, np.float32([0, 0, 3.4e38]))
    assert "does not fit in bfloat16" in refusal("run", model, too_large)


def test_a_seed_repeats_a_run(tmp_path):
    model = save_model(tmp_path, NOISE)
    seeds = ["--seed=0"], ["--seed=0"], ["--seed=1"], [], []
    draws = [tuple(outputs(model, *seed)[0]) for seed in seeds]
    assert draws[0] == draws[1] and len(set(draws)) == 4
    assert "--seed takes N" in refusal("run", model, "--seed=-1", status=2)


@pytest.mark.parametrize("options", [[], ["--runs=3"]])
def test_a_model_with_noise_verifies(tmp_path, options):
    pipit("verify", save_model(tmp_path, NOISE), *options)


def test_known_sequences_cost_no_step(tmp_path):
    graph = """(float[3, 80] x) => (float[3, 80] y) {
        rows = SplitToSequence(x)
        count = SequenceLength(rows)
        none = SequenceEmpty()
        results = Loop(count, , none) <body = trip (i, going, old) => (going, new) {
            row = SequenceAt(rows, i)
            result = Tanh(row)
            new = SequenceInsert(old, result)
        }>
        y = ConcatFromSequence <axis = 0> (results)
    }"""
    plan = report("info", save_model(tmp_path, graph), "--plan", "--device=cpu")
    assert not plan["partial"] and [step["op"] for step in plan["steps"]] == ["Tanh"] * 3


LOOP_OF_DRAWS = """() => (double[N] y) <int64 count = {COUNT}, double two = {2}, bool on = {1}> {
    none = SequenceEmpty <dtype = 11> ()
    drawn = Loop(count, on, none) <body = trip (i, going, old) => (CONDITION, new) {
        u = RandomUniform <shape = [1], dtype = 11, seed = 4.0> ()
        computed = Less(u, two)
        new = SequenceInsert(old, u)
    }>
    y = ConcatFromSequence <axis = 0> (drawn)
}"""


def loop_of_draws(folder, count, condition):
    graph = LOOP_OF_DRAWS.replace("COUNT", str(count)).replace("CONDITION", condition)
    return save_model(folder, graph)


@pytest.mark.parametrize("condition", ["going", "computed"])
def test_each_trip_of_a_loop_draws_anew(tmp_path, condition):
    (y,) = outputs(loop_of_draws(tmp_path, 40, condition))
    assert len(set(y)) == 40


@pytest.mark.parametrize(
    ("count", "condition", "is_unrolled"),
    [(1000, "going", True), (5000, "going", False), (3, "computed", False)],
)
def test_which_loops_are_unrolled(tmp_path, count, condition, is_unrolled):
    plan = report("info", loop_of_draws(tmp_path, count, condition), "--plan", "--device=cpu")
    assert plan["partial"] != is_unrolled
