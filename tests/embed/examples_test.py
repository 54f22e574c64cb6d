"""Runs the programs in tools/examples."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.audio.recordings import save_as
from tests.cli.harness import noise, report, save_image, save_model

MODEL, PICTURE = "models/builtin.onnx", "models/builtin_sample.png"


def example(name, *arguments, status=0, **options):
    done = subprocess.run([f"tools/examples/{name}", *arguments], capture_output=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout.decode().splitlines(), done.stderr.decode()


def outside(path):
    if "PIPIT_TEST_DATA" not in os.environ:
        pytest.skip("PIPIT_TEST_DATA is not set")
    return Path(os.environ["PIPIT_TEST_DATA"], path)


def test_classify():
    assert example("classify", MODEL, PICTURE)[0][0].startswith("class 9, on ")
    assert "absent" in example("classify", "absent", PICTURE, status=1)[1]


def test_classify_a_real_photo(tmp_path):
    model, photo = outside("models/shufflenet_v2_int8/model.onnx"), outside("photos/pelican.jpeg")
    assert example("classify", model, photo, "imagenet")[0][0].startswith("class 144, on ")


def test_multiply():
    assert example("multiply")[0] == ["14 32", "32 77"]


def test_serve_goes_on_after_a_bad_request():
    lines, errors = example("serve", MODEL, *[PICTURE] * 10, MODEL, *[PICTURE] * 10)
    assert lines == [f"{PICTURE}: class 9"] * 20
    assert errors.startswith(f"{MODEL}: this is not a PNG")


def test_faces_draws_the_best_of_overlapping_boxes(tmp_path):
    graph = """(float[1, 3, 24, 32] input) => (float[1, 4, 2] scores, float[1, 4, 4] boxes) {
        scores = Constant<value = float[1, 4, 2] {0, 0.8, 0, 0.9, 0, 0.1, 0, 0.75}>()
        boxes = Constant<value = float[1, 4, 4] {
            0.25, 0.25, 0.5, 0.6,  0.25, 0.25, 0.5, 0.5,  0, 0, 0.1, 0.1,  0.75, -1, 2, 0.5}>()
    }"""
    photo, drawn = save_image(tmp_path, noise(200, 100)), tmp_path / "drawn.png"
    lines, _ = example("faces", save_model(tmp_path, graph), photo, drawn)
    assert lines == ["0.90 at 50,25 to 100,50", "0.75 at 150,0 to 200,50"]
    before, after = np.array(Image.open(photo)), np.array(Image.open(drawn))
    assert (after[49, 50:100] == after[25, 50]).all()
    assert (after[27:48, 52:98] == before[27:48, 52:98]).all()


def test_faces_finds_what_ultraface_is_known_to(tmp_path):
    folder = outside("models/ultraface_rfb320")
    levels = np.load(folder / "input_0.npy")[0].transpose(1, 2, 0) * 128 + 127
    photo = save_image(tmp_path, Image.fromarray(levels.round().astype(np.uint8)))
    lines, _ = example("faces", folder / "model.onnx", photo, tmp_path / "drawn.png")
    best = np.load(folder / "expected_0.npy")[0, :, 1].max()
    assert lines[0].startswith(f"{best:.2f} at ")


def assert_streams(model, folder):
    time = np.arange(40 * 512 - 100) / 16000
    sound = (np.sin(900 * time + 40 * np.sin(7 * time)) * np.sin(8 * time)).astype(np.float32)
    lines, _ = example("voice", model, save_as(folder, "float.wav", sound))
    oracle, state, expected = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), "f"), []
    for start in range(0, len(sound), 512):
        window = np.pad(sound, (64, 100))[None, start : start + 576]
        speech, state = oracle.run(None, {"input": window, "state": state, "sr": np.array(16000)})
        expected.append(speech.flat[0])
    np.testing.assert_allclose(list(map(float, lines)), expected, atol=2e-4)


def test_voice_carries_its_state(tmp_path):
    graph = """(float[1, 576] input, float[2, 1, 128] state, int64 sr)
        => (float[1, 1, 1] output, float[2, 1, 128] stateN) {
        level = ReduceMean(input)
        stateN = Add(state, level)
        output = ReduceMax(stateN)
    }"""
    assert_streams(save_model(tmp_path, graph), tmp_path)


def test_voice_with_silero(tmp_path):
    assert_streams(outside("models/silero_vad/model.onnx"), tmp_path)


def test_frames(tmp_path):
    if report("run", "builtin")["device"] == "cpu":
        pytest.skip("no GPU")
    graph = """(float[1, 3, 32, 32] images) => (float[1, 4] boxes, float[1, 1, 1, 1] scores) {
        boxes = Constant<value = float[1, 4] {8, 8, 16, 32}>()
        scores = ReduceMean(images)
    }"""
    black, white = (bytes([luma] * 64 * 48 + [128] * 64 * 24) for luma in (16, 235))
    lines, _ = example("frames", save_model(tmp_path, graph), "64", "48", input=black + white)
    assert lines == ["frame 0: 0", "frame 1: 1", "  1.00 0 - at 16,12 to 32,48"]
