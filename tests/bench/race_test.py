"""The races' table, and the race against onnxruntime on the CPU."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.cli.harness import PIPIT, save_array, save_model
from tools.bench.race import RaceError, Result, fastest, load_arrays, print_table, relative_error

SCRIPT = Path("tools/bench/onnxruntime_race.py").absolute()


def race(*arguments, status=0):
    command = [sys.executable, SCRIPT, PIPIT, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rows(text, name):
    return [line for line in text.splitlines() if line.startswith(name)]


def difference(folder):
    save_model(folder, "(float[2,3] a, float[2,3] b) => (float[2,3] y) {y = Sub(a, b)}")
    save_array(folder, np.full((2, 3), 5, np.float32), "input_0.npy")
    save_array(folder, np.full((2, 3), 2, np.float32), "input_1.npy")
    return folder


def test_error_is_that_of_the_worst_output():
    ones = np.ones(4, np.float32)
    assert relative_error([ones, 3 * ones], [ones, 2 * ones]) == 0.5
    assert relative_error([ones, np.nan * ones], [ones, ones]) == math.inf
    assert relative_error([ones[None]], [ones]) == math.inf
    assert relative_error([ones], [ones, ones]) == math.inf


def test_arrays_load_in_the_order_of_their_numbers(tmp_path):
    for i in range(12):
        save_array(tmp_path, np.array(i), f"input_{i}.npy")
    assert load_arrays(tmp_path, "input") == list(range(12))


def test_the_peer_gets_its_fastest_way():
    assert fastest([Result(2, 0, "slow"), None, Result(1, 0, "quick")]).way == "quick"
    with pytest.raises(RaceError):
        fastest([None])


def test_the_mean_leaves_out_wrong_and_failed_rows(capsys):
    results = {
        "exact": (Result(1, 0), Result(2, 0)),
        "sensitive": (Result(1, 0.1), Result(8, 0.06)),
        "wrong": (Result(1, 0.1), Result(100, 0.04)),
    }

    def measure(name):
        if name not in results:
            raise RaceError("no such model")
        return results[name]

    assert not print_table("title", [*results, "absent"], "fp16", measure)
    text = capsys.readouterr().out
    assert "WRONG" in rows(text, "wrong")[0]
    assert "FAILED: no such model" in rows(text, "absent")[0]
    assert "geometric mean 4.00, least 2.00, over 2 of 4" in text


def test_both_races_run_and_leave_the_folder_alone(tmp_path):
    folder = difference(tmp_path / "sub")
    before = sorted(folder.iterdir())
    text = race(folder, "--device", "cpu", "--threads", "1").stdout
    tuned, default = rows(text, "sub")
    assert tuned.endswith("fp32, I/O binding") and default.endswith("no options")
    assert text.count("over 1 of 1") == 2
    assert sorted(folder.iterdir()) == before


def test_bad_models_fail_without_ending_the_race(tmp_path):
    folders = [difference(tmp_path / name) for name in ("broken", "mistaken", "sound")]
    (folders[0] / "input_1.npy").unlink()
    save_array(folders[1], np.ones((2, 3), np.float32), "expected_0.npy")
    done = race(*folders, "--device", "cpu", "--only", "tuned", status=1)
    assert "the folder has 1 inputs, and the model 2" in done.stderr
    assert "left out mistaken, fp32, I/O binding: its error is 2.0e+00" in done.stderr
    assert done.stdout.count("FAILED") == 2 and "over 1 of 3" in done.stdout


def test_a_missing_model_is_named(tmp_path):
    assert f"no {tmp_path}/model.onnx" in race(tmp_path, "--device", "cpu", status=1).stderr


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="it has the provider"
)
def test_a_missing_cuda_provider_is_explained(tmp_path):
    assert "install onnxruntime-gpu" in race(difference(tmp_path), status=1).stderr
