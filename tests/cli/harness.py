"""Runs the pipit program, and makes the small files that its tests give it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import Image

PIPIT = Path("pipit").resolve()


def pipit(*arguments, status=0, env=None, **options):
    done = subprocess.run(
        [PIPIT, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(*arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(pipit(*arguments, "--json", **options).stdout, parse_constant=refuse)


def refusal(*arguments, status=1, **options):
    """The error message of a command that must fail."""
    return pipit(*arguments, status=status, **options).stderr.partition("pipit: error: ")[2]


def outputs(*arguments):
    """The arrays that `pipit run` writes."""
    with tempfile.TemporaryDirectory() as folder:
        pipit("run", *arguments, "--output-dir", folder)
        return [np.load(f"{folder}/output_{i}.npy") for i in range(len(os.listdir(folder)))]


def parse_model(graph):
    """A model from ONNX's text form, as in "(float[N] x) => (float[N] y) {y = Relu(x)}"."""
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 19]> test ' + graph)


def save_model(folder, graph, name="model.onnx"):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse_model(graph) if isinstance(graph, str) else graph, path)
    return path


def identity(folder, declaration, name="model.onnx"):
    """A model whose output shows what the program made of its input."""
    return save_model(folder, f"({declaration} x) => ({declaration} y) {{y = Identity(x)}}", name)


def save_array(folder, array, name="x.npy"):
    np.save(Path(folder, name), array)
    return Path(folder, name)


def save_with_inputs(folder, model, feed):
    onnx.save(model, folder / "model.onnx")
    inputs = [save_array(folder, x, f"{i}.npy") for i, x in enumerate(feed)]
    return [folder / "model.onnx", *inputs]


def noise(width, height, seed=0):
    levels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(levels)


def save_image(folder, picture, name="x.png", **options):
    picture.save(Path(folder, name), **options)
    return Path(folder, name)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
