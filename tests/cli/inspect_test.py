"""pipit info, bench, verify, check and devices."""

import numpy as np
import onnx
import pytest

from tests.cli.harness import identity, pipit, refusal, report, save_model

COUNTS = ["kernels", "vendor_kernels", "cpu_nodes"]


def test_info():
    graph = onnx.load("models/builtin.onnx").graph
    info = report("info", "builtin")
    assert info["inputs"] == [{"name": "image", "type": "float32", "shape": ["batch", 1, 28, 28]}]
    assert info["outputs"] == [{"name": "logits", "type": "float32", "shape": ["batch", 10]}]
    ops = [node.op_type for node in graph.node]
    assert info["operators"] == {op: ops.count(op) for op in ops}
    assert info["weights"] == sum(np.prod(weight.dims) for weight in graph.initializer)
    assert "image: float32 [batch, 1, 28, 28]" in pipit("info", "builtin").stdout


def test_plan_follows_the_shape():
    small, large = (
        report("info", "builtin", "--plan", f"--shape=image={n}x1x28x28") for n in (1, 8)
    )
    assert small["kernels"] == len(small["steps"]) and small["cpu_nodes"] == 0
    assert large["steps"][-1]["shape"] == [8, 10] and large["arena_bytes"] > small["arena_bytes"]


def test_plan_for_a_gpu_needs_none():
    arguments = "info", "builtin", "--plan", "--device=cuda", "--kernels=custom", "--precision=fp16"
    if not report("devices")["built_with_cuda"]:
        pytest.skip("this build has no CUDA kernels")
    plan = report(*arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    assert plan["kernels"] > 0 and plan["vendor_kernels"] == plan["cpu_nodes"] == 0


def test_a_build_without_cuda_says_so_when_it_plans_for_a_gpu():
    notices = pipit("info", "builtin", "--plan", "--device=cuda").stderr
    assert ("built for the CPU only" in notices) != report("devices")["built_with_cuda"]


def test_plan_ends_with_the_search_that_decides_a_size(tmp_path):
    model = save_model(tmp_path, "(float[9] x) => (int64[1, N] y) {r = Relu(x)\ny = NonZero(r)}")
    if not report("devices")["built_with_cuda"]:
        pytest.skip("this build has no CUDA kernels")
    plan = report("info", model, "--plan", "--device=cuda")
    assert plan["partial"] and plan["cpu_nodes"] == 0
    assert [step["op"] for step in plan["steps"]] == ["Relu", "NonZero"]


def test_planning_keeps_to_the_memory_limit(tmp_path):
    graph = """(float[1] x) => (float[1] y) <int64[1] one = {1}, int64[1] many = {4000000}> {
        ones = Expand(one, many)
        size = ReduceMax(ones)
        y = Reshape(x, size)
    }"""
    arguments = "info", save_model(tmp_path, graph), "--plan"
    assert "planning" in refusal(*arguments, "--memory-limit=8M")
    assert report(*arguments, "--memory-limit=64M")["steps"]


def test_bench():
    options = "--shape", "image=2x1x28x28", "--precision", "fp16"
    bench = report("bench", "builtin", "--runs", 7, *options)
    assert (bench["runs"], bench["batch"], bench["precision"]) == (7, 2, "fp16")
    assert bench["device"] and bench["load_ms"] >= 0 and bench["first_run_ms"] > 0
    assert (
        0 < bench["min_ms"] <= bench["median_ms"] <= bench["p99_ms"] and bench["end_to_end_ms"] > 0
    )
    plan = report("info", "builtin", "--plan", *options)
    assert [bench[key] for key in COUNTS] == [plan[key] for key in COUNTS]


def test_bench_on_an_image_fills_the_batch():
    arguments = "builtin", "models/builtin_sample.png", "--shape", "image=3x1x28x28", "--runs", 1
    assert "at batch 3" in pipit("bench", *arguments).stdout


def test_verify_compares_each_step():
    verdict = report("verify", "builtin")
    steps = report("info", "builtin", "--plan")["steps"]
    named = [step["tensor"] for step in steps if step["tensor"]]
    assert len(named) > 5
    assert [tensor["name"] for tensor in verdict["tensors"]] == [*named, "logits"]
    assert verdict["first_departure"] is None and verdict["largest_error"] < 1e-4


def test_verify_names_the_first_departure():
    """With no tolerance, the rounding of a fused or fast kernel is a departure."""
    arguments = "verify", "builtin", "--tolerance", 0
    verdict = report(*arguments, status=1)
    first = next(tensor for tensor in verdict["tensors"] if tensor["error"] > 0)
    assert verdict["first_departure"] == first["name"] and not first["agrees"]
    assert f"first to depart is '{first['name']}'" in pipit(*arguments, status=1).stdout


def test_verify_holds_repeated_runs_to_the_same_bits():
    assert report("verify", "builtin", "--runs", 20)["runs"] == 20
    assert "20 runs on" in pipit("verify", "builtin", "--runs", 20, "--serial").stdout


def save_case(folder, declared, *sets):
    identity(folder, declared)
    for i, arrays in enumerate(sets):
        (folder / f"test_data_set_{i}").mkdir()
        for kind, array in zip(["input", "output"], arrays, strict=False):
            tensor = onnx.numpy_helper.from_array(array)
            onnx.save_tensor(tensor, folder / f"test_data_set_{i}/{kind}_0.pb")
    return folder


F16, F32, I64 = np.float16, np.float32, np.int64


@pytest.mark.parametrize(
    "declared, got, expected, passes",
    [
        ("float", F32([np.nan, np.inf, 100.09, 9e-6]), F32([np.nan, np.inf, 100, 0]), True),
        ("float", F32([100.11]), F32([100]), False),
        ("float", F32([2e-5]), F32([0]), False),
        ("float", F32([np.nan]), F32([1]), False),
        ("float", F32([1]), F32([np.nan]), False),
        ("float", F32([1]), F32([np.inf]), False),
        ("float", F32([-np.inf]), F32([np.inf]), False),
        ("float", F32([1]), F32([[1]]), False),
        ("float", F32([1]), F16([1]), False),
        ("float16", F16([100.3]), F16([100]), True),
        ("float16", F16([100.5]), F16([100]), False),
        ("int64", I64([2**53 + 1]), I64([2**53]), False),
    ],
)
def test_check_judges_each_element(tmp_path, declared, got, expected, passes):
    case = save_case(tmp_path, f"{declared}[N]", (got, expected))
    assert report("check", case, status=0 if passes else 1)["passed"] == passes


def test_check_by_norm(tmp_path):
    case = save_case(tmp_path / "near", "float[N]", (F32([100, 1]), F32([100, 0])))
    verdict = report("check", case, "--tolerance", 0.011)
    assert verdict["cases"][0]["relative_error"] == pytest.approx(0.01)
    assert "above the tolerance" in pipit("check", case, "--tolerance", 0.009, status=1).stdout
    case = save_case(tmp_path / "nan", "float[N]", (F32([100, np.nan]), F32([100, 0])))
    assert report("check", case, "--tolerance", 1, status=1)["failed"] == 1


def test_check_tells_the_outcomes_apart(tmp_path):
    one, two = F32([1]), F32([2])
    save_case(tmp_path / "a_right", "float[N]", (one, one), (two, two))
    save_case(tmp_path / "b_second_set", "float[N]", (one, one), (one, two))
    save_case(tmp_path / "c_no_data", "float[N]")
    save_case(tmp_path / "d_no_output", "float[N]", (one,))
    save_model(tmp_path / "e_unknown", "(float[1] x) => (float[1] y) {y = Frob(x)}")
    *lines, summary = pipit("check", tmp_path, status=1).stdout.splitlines()
    causes = ["test_data_set_1, output 'y'", "no test_data_set_0", "output_0.pb", "Frob"]
    assert [line.split()[0] for line in lines] == ["FAILED"] * 3 + ["refused"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
    assert summary.startswith("1 passed, 1 refused, 3 failed")
    assert report("check", tmp_path / "e_unknown", status=1)["cases"][0]["status"] == "refused"


def test_check_without_cases_or_device(tmp_path):
    assert "no model.onnx" in refusal("check", tmp_path)
    case = save_case(tmp_path, "float[N]", (F32([1]), F32([1])))
    assert "GPU" in refusal("check", case, "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})


def test_devices_without_a_gpu():
    env = {"CUDA_VISIBLE_DEVICES": ""}
    found = report("devices", env=env)
    assert found["cards"] == [] and found["driver"]["cause"]
    assert all(found[name]["version"] or found[name]["cause"] for name in ["cublas", "cudnn"])
    assert found["driver"]["cause"] in pipit("devices", env=env).stdout


def test_devices_lists_the_generations():
    found = report("devices")
    assert bool(found["compiled_for"]) == found["built_with_cuda"]
    assert " ".join(found["compiled_for"]) in pipit("devices").stdout
    for card in found["cards"]:
        assert card["usable"] == (card["code"] in found["compiled_for"]) == (not card["cause"])


def test_devices_names_imposed_limits():
    assert report("devices", env={"PIPIT_CUDA_LIMITS": ""})["limits"] is None
    env = {"PIPIT_CUDA_LIMITS": "t4"}
    assert report("devices", env=env)["limits"] == "t4"
    assert "at most 40 multiprocessors, 64 KiB" in pipit("devices", env=env).stdout
    wrong = pipit("devices", env={"PIPIT_CUDA_LIMITS": "t5"}, status=1)
    assert "PIPIT_CUDA_LIMITS is 't5'" in wrong.stderr
