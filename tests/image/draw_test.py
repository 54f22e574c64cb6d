"""--output-image: from an output to a picture, and to a file."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.harness import (
    assert_same,
    identity,
    noise,
    pipit,
    refusal,
    save_array,
    save_image,
    save_model,
)
from tests.image.oracle import BICUBIC, planes

PICTURE = noise(12, 9)
RAMP = np.uint8([[0, 51, 102], [153, 204, 255]]).repeat(2, 1)


@pytest.mark.parametrize(
    "array, expected",
    [
        (planes(PICTURE), np.array(PICTURE)),
        (planes(PICTURE, 1), np.array(PICTURE)),
        (np.array(PICTURE)[None] / 255, np.array(PICTURE)),
        (RAMP[None, None] / 255, RAMP),
        (RAMP[None] * 40.0 + 1000, RAMP),
        (np.array([[-0.1, 1.2], [np.nan, 0.2]]), np.uint8([[0, 255], [0, 51]])),
        (np.eye(6)[RAMP // 51].transpose(2, 0, 1)[None], RAMP),
    ],
    ids=["0..1", "0..255", "channels last", "mask", "depth", "overshoot", "classes"],
)
def test_output_image(tmp_path, array, expected):
    model = identity(tmp_path, f"float{list(array.shape)}")
    pipit("run", model, save_array(tmp_path, array), "--output-image", tmp_path / "out.png")
    assert_same(np.array(Image.open(tmp_path / "out.png")), expected)


def test_output_image_undoes_bgr(tmp_path):
    model, file = identity(tmp_path, "float[1,3,H,W]"), save_image(tmp_path, PICTURE)
    pipit("run", model, file, "--bgr", "--output-image", tmp_path / "out.png")
    assert_same(np.array(Image.open(tmp_path / "out.png")), np.array(PICTURE))


def test_output_image_needs_a_picture(tmp_path):
    assert "picture's shape" in refusal("run", "builtin", "--output-image", tmp_path / "out.png")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "picture_input, height, width, classes, last",
    [
        ("1,257,257,3", 257, 257, 21, True),
        ("1,21,21,3", 21, 21, 21, True),
        ("1,3,21,21", 21, 21, 21, False),
        ("1,40,60,3", 10, 15, 150, True),
        ("1,40,60,3", 7, 30, 2, True),
        ("1,3,40,60", 10, 15, 150, False),
        ("1,3,40,60", 16, 16, 11, False),
        ("1,3,40,60", 40, 60, 21, True),
        ("1,40,60,3", 40, 60, 21, False),
        ("1,3,40,60", 20, 30, 5, True),
        ("1,6,60,3", 3, 30, 5, True),
        (None, 33, 33, 21, True),
        (None, 16, 16, 150, True),
        (None, 16, 16, 150, False),
        (None, 40, 60, 5, True),
        (None, 20, 30, 21, False),
    ],
)
def test_layout_of_class_scores(tmp_path, picture_input, height, width, classes, last):
    best = np.random.default_rng(0).integers(0, classes, (height, width))
    scores = np.eye(classes, dtype=np.float32)[best][None]
    scores = scores if last else scores.transpose(0, 3, 1, 2)
    declared = f"float{list(scores.shape)}"
    model = save_model(
        tmp_path,
        f"(float[{picture_input or 1}] x, {declared} s) => ({declared} y) {{y = Identity(s)}}",
    )
    inputs = "--input=x=0", f"--input=s={save_array(tmp_path, scores)}"
    pipit("run", model, *inputs, "--output-image", tmp_path / "out.png")
    expected = np.uint8(np.rint(best / (classes - 1) * 255))
    assert_same(np.array(Image.open(tmp_path / "out.png")), expected)


def test_layout_follows_each_files_size(tmp_path):
    model = save_model(
        tmp_path, "(float[N,H,W,3] x) => (float[N,H,W,6] y) {y = Concat<axis = 3>(x, x)}"
    )
    sizes = [(6, 20), (4, 5)]
    files = [save_image(tmp_path, noise(*size), f"{i}.png") for i, size in enumerate(sizes)]
    pipit("run", model, *files, "--output-image", tmp_path / "out.png")
    assert [Image.open(tmp_path / f"out-{i}.png").size for i in range(2)] == sizes


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "name, kind",
    [("o.jpg", "JPEG"), ("o.JPEG", "JPEG"), ("o.bmp", "BMP"), ("o.tga", "TGA"), ("o", "PNG")],
)
def test_the_extension_names_the_format(tmp_path, mode, name, kind):
    picture = noise(3, 2).resize((83, 61), BICUBIC).convert(mode)
    model = identity(tmp_path, f"uint8[1,H,W,{len(mode)}]")
    pipit("run", model, save_image(tmp_path, picture), "--output-image", tmp_path / name)
    written = Image.open(tmp_path / name)
    apart = np.abs(np.array(written.convert(mode), int) - np.array(picture))
    assert written.format == kind
    assert apart.mean() < 1 if kind == "JPEG" else not apart.any()


@pytest.mark.parametrize("name", ["o.webp", "o.gif", "o.npy"])
def test_other_formats_are_refused_before_the_run(tmp_path, name):
    options = "--output-image", tmp_path / name, "--output-dir", tmp_path / "out"
    assert f"cannot write {name[1:]} files" in refusal("run", "builtin", *options)
    assert not any(tmp_path.iterdir())


def test_too_wide_for_jpeg(tmp_path):
    arguments = identity(tmp_path, "float[2,70000]"), "--input=x=1"
    assert "at most 65535" in refusal("run", *arguments, "--output-image", tmp_path / "o.jpg")
