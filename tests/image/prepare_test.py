"""Resizing, cropping and normalising, against Pillow and torchvision's rules."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.harness import (
    assert_same,
    identity,
    noise,
    outputs,
    pipit,
    refusal,
    save_image,
)
from tests.image.oracle import BILINEAR, MEAN, STD, assert_close, centre, planes, shorter_side


def levels(folder, picture, *options):
    return outputs(identity(folder, "uint8[H,W,3]"), save_image(folder, picture), *options)[0]


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "nearest"])
def test_resize_is_exact_for_100_sizes(tmp_path, name):
    random = np.random.default_rng(8)
    cases = [(500, 375, 341, 256), (4, 1, 1, 1), (1, 1, 9, 7), (30, 20, 30, 7), (30, 20, 90, 20)]
    cases += random.integers(1, 200, (100, 4)).tolist()
    for seed, (width, height, *size) in enumerate(cases):
        picture = noise(width, height, seed)
        got = levels(tmp_path, picture, "--resize", "{}x{}".format(*size), "--filter", name)
        assert_same(got, np.array(picture.resize(size, Image.Resampling[name.upper()])))


@pytest.mark.parametrize("size", [(500, 375), (301, 451), (343, 256), (64, 64)])
def test_imagenet_preset(tmp_path, size):
    picture = noise(*size)
    model = identity(tmp_path, "float[N,3,224,224]")
    (got,) = outputs(model, save_image(tmp_path, picture), "--preset", "imagenet")
    assert_close(got, planes(centre(shorter_side(picture, 256), 224), mean=MEAN, std=STD))


@pytest.mark.parametrize("size, corner", [((9, 11), (0, 2)), ((13, 8), (2, 0)), ((5, 3), (-1, -2))])
def test_crop_rounds_to_even_and_pads(tmp_path, size, corner):
    left, top = corner
    expected = noise(*size).crop((left, top, left + 8, top + 8))
    assert_same(levels(tmp_path, noise(*size), "--crop", 8), np.array(expected))


PICTURE = noise(12, 9)
SMALL = PICTURE.resize((6, 5), BILINEAR)
GREY = np.array(PICTURE.convert("L").resize((6, 5), BILINEAR))


@pytest.mark.parametrize(
    "declared, expected",
    [
        ("float[N,3,5,6]", np.float32(planes(SMALL))),
        ("float[2,3,5,6]", np.float32(planes(SMALL))),
        ("float[N,C,H,W]", np.float32(planes(PICTURE))),
        ("float[1,3,5,W]", np.float32(planes(PICTURE.resize((12, 5), BILINEAR)))),
        ("float[3,5,6]", np.float32(planes(SMALL)[0])),
        ("float16[1,3,5,6]", np.float16(planes(SMALL))),
        ("float[N,5,6,3]", np.float32(np.array(SMALL)[None] / 255)),
        ("uint8[1,5,6,3]", np.array(SMALL)[None]),
        ("int8[1,5,6,3]", np.int8(np.array(SMALL, int)[None] - 128)),
        ("uint8[N,1,5,6]", GREY[None, None]),
        ("uint8[N,5,6,1]", GREY[None, ..., None]),
        ("uint8[N,5,6]", GREY[None]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_layout_and_type_follow_the_input(tmp_path, declared, expected):
    assert_same(outputs(identity(tmp_path, declared), save_image(tmp_path, PICTURE))[0], expected)


def test_bgr_with_the_mean_in_the_models_order(tmp_path):
    arguments = identity(tmp_path, "float[1,3,H,W]"), save_image(tmp_path, PICTURE), "--bgr"
    arguments += "--mean", "104,117,123"
    expected = planes(np.array(PICTURE)[..., ::-1], 1, [104, 117, 123], 2)
    assert_close(outputs(*arguments, "--scale", 1, "--std", 2)[0], expected)
    assert "mean lies outside" in pipit("run", *arguments).stderr
    notices = pipit("run", *arguments, "--scale", 1).stderr
    assert "BGR, not resized, scale 1, mean 104,117,123" in notices and "outside" not in notices


@pytest.mark.parametrize(
    "declared, options, words",
    [
        ("float[1,3,8,8]", "--resize 8", "is 10x8, and the input takes 8x8"),
        ("float[1,3,8,8]", "--resize none", "is 12x9"),
        ("float[1,1,H,W]", "--preset imagenet", "grey"),
        ("float[1,784]", "", "no picture"),
        ("float[1,4,8,8]", "", "no picture"),
        ("float[1,3,H,W]", "--resize 100000", "too large"),
        ("float[1,3,H,W]", "--crop 100000", "too large"),
    ],
)
def test_preparations_that_cannot_work(tmp_path, declared, options, words):
    model, file = identity(tmp_path, declared), save_image(tmp_path, PICTURE)
    assert words in refusal("run", model, file, *options.split())
