"""Help, wrong usage, and the failures that must name their cause."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.cli.harness import PIPIT, identity, pipit, refusal, report, save_array, save_model

COMMANDS = ["run", "embed", "tokenize", "info", "bench", "verify", "check", "devices"]
BUILTIN = Path("models/builtin.onnx")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(command, tmp_path):
    assert f"pipit {command} " in pipit("--help").stdout
    text = pipit(command, "--help").stdout
    assert text == pipit("help", command).stdout
    examples = text.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        done = subprocess.run([PIPIT, *example.split()[1:]], capture_output=True, cwd=tmp_path)
        assert done.returncode in (0, 1), done.stderr  # its files do not exist


@pytest.mark.parametrize(
    "line, words",
    [
        ("", "name a command"),
        ("rnu builtin", "nearest is 'run'"),
        ("benchmark builtin", "nearest is 'bench'"),
        ("run", "MODEL"),
        ("check", "DIR"),
        ("devices all", "unexpected argument 'all'"),
        ("run builtin --precison fp16", "nearest is --precision"),
        ("run builtin --label=x", "nearest is --labels"),
        ("run builtin -top 3", "nearest is --top"),
        ("bench builtin --top 3", "does not take --top"),
        ("run builtin --top", "--top needs a value"),
        ("run builtin --labels --json", "--labels needs a value"),
        ("run builtin --json=1", "takes no value"),
        ("run builtin --device gpu", "auto|cpu|cuda[:N], not 'gpu'"),
    ]
    + [
        (f"run builtin {option} {value}", f"not '{value}'")
        for option, values in {
            "--device": "cuda: cuda:-1",
            "--precision": "int8",
            "--kernels": "fast",
            "--top": "0 -1 2.5 99999999999999999999",
            "--resize": "0 10x 1x2x3",
            "--std": "0 1,2 nan",
            "--mean": "1,2,3,4 a",
            "--scale": "1/0 1,1,1",
            "--shape": "image image=1x-1 image=1x1x1x1x1x1x1x1x1",
            "--input": "image",
            "--memory-limit": "0 5X 1e30",
        }.items()
        for value in values.split()
    ],
)
def test_wrong_usage(line, words):
    assert words in refusal(*line.split(), status=2)


def test_mistyped_input_name():
    assert "no input 'imgae'; the nearest is 'image'" in refusal(
        "run", "builtin", "--input=imgae=1"
    )


@pytest.mark.parametrize("command", ["run", "info", "bench", "verify"])
def test_missing_model(command):
    message = refusal(command, "absent.onnx")
    assert "absent.onnx" in message and "No such file" in message


def test_missing_input():
    assert "absent.png: No such file" in refusal("run", "builtin", "absent.png")
    assert "input 'image' has no value" in refusal("run", BUILTIN)


@pytest.mark.parametrize("size", [20, 1000, 200_000])
def test_cut_off_model(tmp_path, size):
    (tmp_path / "cut.onnx").write_bytes(BUILTIN.read_bytes()[:size])
    assert "cut off" in refusal("run", tmp_path / "cut.onnx")


def test_unknown_operators(tmp_path):
    model = save_model(tmp_path, "(float[1] x) => (float[1] y) {t = Frob(x) y = Nicate(t)}")
    message = refusal("info", model)
    assert "Frob" in message and "Nicate" in message


def test_wrong_input_shape(tmp_path):
    message = refusal("run", "builtin", save_array(tmp_path, np.zeros((1, 3, 28, 28))))
    assert "input 'image' takes float32 [batch, 1, 28, 28]" in message
    assert "float64 1x3x28x28" in message
    assert "asks for 1x3x28x28" in refusal("bench", "builtin", "--shape", "image=1x3x28x28")
    assert "too large" in refusal("bench", "builtin", "--shape", f"image={2**62}x1x28x28")


def test_too_many_files(tmp_path):
    model = save_model(tmp_path, "(float[1] a, float[1] b) => (float[1] y) {y = Add(a, b)}")
    assert "3 files for 2 inputs" in refusal("run", model, "a", "b", "c")
    assert "given twice" in refusal("run", model, "--input", "a=1", "--input", "a=2")


@pytest.mark.parametrize("command", ["run", "bench", "verify"])
def test_cuda_without_a_gpu(command):
    assert "GPU" in refusal(command, "builtin", "--device", "cuda", env=NO_GPU)


def test_auto_says_which_device_it_took():
    assert "ran on cpu in" in pipit("run", "builtin", env=NO_GPU).stderr


def test_out_of_memory():
    message = refusal("run", "builtin", "--memory-limit", "16K")
    assert "out of" in message and "limit" in message
    assert "Ankle boot" in pipit("run", "builtin", "--memory-limit", "64MiB").stdout


def test_failure_is_json_too():
    assert "absent.onnx" in report("run", "absent.onnx", status=1)["error"]


def test_full_standard_output():
    with open("/dev/full", "w") as full:
        done = subprocess.run([PIPIT, "run", "builtin"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"standard output" in done.stderr


def test_relative_paths_under_bazel_run(tmp_path):
    identity(tmp_path / "user", "float[1]")
    for folder, status in [("pipit.runfiles", 0), ("elsewhere", 1)]:
        (tmp_path / folder).mkdir()
        env = {"BUILD_WORKING_DIRECTORY": str(tmp_path / "user")}
        pipit("info", "model.onnx", cwd=tmp_path / folder, env=env, status=status)
