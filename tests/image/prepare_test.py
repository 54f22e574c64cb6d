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
    save_array,
    save_image,
)
from tests.image.oracle import (
    BILINEAR,
    MEAN,
    STD,
    assert_close,
    centre,
    plain_bilinear,
    planes,
    shorter_side,
)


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


@pytest.mark.parametrize("size", [(19, 13), (150, 101), (64, 1), (32, 24), (1, 200)])
def test_plain_bilinear(tmp_path, size):
    got = levels(tmp_path, noise(64, 48), "--resize", "{}x{}".format(*size), "--filter", "plain")
    np.testing.assert_allclose(got, plain_bilinear(noise(64, 48), size), atol=1)


@pytest.mark.parametrize("batch", ["N", 3, 1])
def test_a_folder_of_pictures_and_arrays(tmp_path, batch):
    """A GPU prepares the small pictures itself, in batches that also hold the others."""
    folder, sizes = tmp_path / "files", [(9, 7), (200, 100), (16, 12), (5, 30), (90, 70)]
    folder.mkdir()
    expected = [planes(noise(*size).resize((16, 12), BILINEAR)) for size in sizes]
    for i, size in enumerate(sizes):
        save_image(folder, noise(*size), f"{i}.png")
    expected.append(np.load(save_array(folder, np.ones((1, 3, 12, 16), np.float32), "5.npy")))
    model = identity(tmp_path, f"float[{batch},3,12,16]")
    if batch == 3:
        (folder / "5.npy").unlink()
        expected.pop()
    pipit("run", model, folder, "--batch", 4, "--output-dir", tmp_path)
    for i, array in enumerate(expected):
        assert_close(np.load(tmp_path / f"{i}/output_0.npy"), array)


def test_more_taps_than_rows_are_kept(tmp_path):
    got = levels(tmp_path, noise(17, 900), "--resize", "5x4", "--filter", "bicubic")
    assert_same(got, np.array(noise(17, 900).resize((5, 4), Image.Resampling.BICUBIC)))


@pytest.mark.parametrize(
    "options, resized, padded",
    [
        ("--multiple 32", (96, 32), (96, 32)),
        ("--multiple 8 --resize 20", (48, 24), (48, 24)),
        ("--letterbox --multiple 32", (100, 41), (128, 64)),
        ("--letterbox --resize 50x51", (50, 20), (50, 51)),
        ("--letterbox --resize 64x64 --multiple 16", (64, 26), (64, 32)),
    ],
)
def test_letterboxes_and_multiples(tmp_path, options, resized, padded):
    expected = Image.new("RGB", padded, (114, 114, 114))
    corner = tuple((np.subtract(padded, resized) // 2).tolist())
    expected.paste(noise(100, 41).resize(resized, BILINEAR), corner)
    assert_same(levels(tmp_path, noise(100, 41), *options.split()), np.array(expected))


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
