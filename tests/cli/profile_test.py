"""pipit profile."""

import json

import pytest

from tests.cli.harness import pipit, refusal, report, save_model

LAYER = """(float[4, 8] x, float[8, 16] w, float[16] b) => (float[64] y) <int64[1] flat = {64}> {
    product = MatMul(x, w)
    sum = Add(product, b)
    positive = Relu(sum)
    scores = Softmax(positive)
    y = Reshape(scores, flat)
}"""


def test_steps_follow_the_plan_and_add_up():
    profile = report("profile", "builtin")
    plan = report("info", "builtin", "--plan")
    assert [s["kernel"] for s in profile["steps"]] == [s["kernel"] for s in plan["steps"]]
    assert sum(step["us"] for step in profile["steps"]) == pytest.approx(profile["total_us"])
    assert not profile["partial"]


def test_fused_nodes_and_work(tmp_path):
    steps = report("profile", save_model(tmp_path, LAYER), "--device=cpu")["steps"]
    named = [step for step in steps if step["nodes"]]
    assert [step["nodes"] for step in named] == [["product", "sum", "positive"], ["scores", "y"]]
    assert named[0]["flops"] == 2 * 4 * 8 * 16
    assert named[0]["bytes"] == 4 * (4 * 8 + 8 * 16 + 16 + 4 * 16)
    assert named[0]["share_of_limit"] is None


def test_trace_is_one_timeline(tmp_path):
    steps = report("profile", "builtin", "--trace", tmp_path / "t.json")["steps"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["args"]["nodes"] for event in events] == [step["nodes"] for step in steps]
    for event, later in zip(events, events[1:], strict=False):
        assert event["ph"] == "X" and event["ts"] + event["dur"] == pytest.approx(later["ts"])
    assert "missing" in refusal("profile", "builtin", "--trace", tmp_path / "missing/t.json")


@pytest.mark.parametrize(
    ("body", "steps"), [("r = Relu(x)\ny = NonZero(r)", 2), ("y = NonZero(x)", 1)]
)
def test_stops_where_data_decides(tmp_path, body, steps):
    model = save_model(tmp_path, f"(float[100] x) => (int64[1, N] y) {{{body}}}")
    profile = report("profile", model)
    assert profile["partial"] and len(profile["steps"]) == steps
    assert "depends on computed data" in pipit("profile", model).stderr
