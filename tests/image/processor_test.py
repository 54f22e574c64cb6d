"""A Hugging Face folder's preprocessor_config.json gives the pixels that transformers does."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.cli.harness import identity, noise, outputs, pipit, refusal, save_image
from tests.image.oracle import (
    BICUBIC,
    BILINEAR,
    MEAN,
    STD,
    assert_close,
    centre,
    planes,
    shorter_side,
)

PHOTO = noise(70, 40)
NORMALISE = {"do_normalize": True, "image_mean": MEAN, "image_std": STD}


def floor_centre(picture, side):
    return centre(picture, side, lambda margin: margin // 2)


def from_folder(folder, config, *options, photo=PHOTO, declared="float[N,C,H,W]"):
    identity(folder, declared)
    text = "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n") + "\r\n\r\n"
    (folder / "preprocessor_config.json").write_bytes(text.encode())
    return folder, save_image(folder, photo), *options


@pytest.mark.parametrize(
    "config, picture",
    [
        ({"size": 16}, PHOTO.resize((16, 16), BILINEAR)),
        ({"size": {"height": 8, "width": 6}, "resample": 3}, PHOTO.resize((6, 8), BICUBIC)),
        ({"size": 20, "crop_size": 16}, floor_centre(shorter_side(PHOTO, 20), 16)),
        (
            {"size": {"shortest_edge": 20}, "crop_size": {"height": 17, "width": 17}},
            floor_centre(shorter_side(PHOTO, 20), 17),
        ),
        (
            {"size": {"shortest_edge": 20}, "crop_size": 16, "do_center_crop": False},
            shorter_side(PHOTO, 20),
        ),
        ({"size": 14, "crop_pct": 0.875}, floor_centre(shorter_side(PHOTO, 16), 14)),
        ({"size": 384, "crop_pct": 0.875}, PHOTO.resize((384, 384), BILINEAR)),
        ({"size": {"shortest_edge": 20, "longest_edge": 30}}, PHOTO.resize((30, 17), BILINEAR)),
        ({"size": 16, "do_resize": False}, PHOTO),
    ],
)
def test_hugging_face_preparation(tmp_path, config, picture):
    (got,) = outputs(*from_folder(tmp_path, config | NORMALISE))
    assert_close(got, planes(picture, mean=MEAN, std=STD))


def test_hugging_face_switches(tmp_path):
    config = NORMALISE | {"do_normalize": False, "do_rescale": False, "rescale_factor": 0.5}
    assert_close(outputs(*from_folder(tmp_path, config))[0], planes(PHOTO, 1))


def test_flags_win_over_the_preset_and_the_folder(tmp_path):
    config = {"size": 16, "resample": 3, "image_mean": 9, "image_std": 9, "rescale_factor": 0.5}
    options = "--resize", "9x7", "--mean", 1, "--preset", "imagenet", "--crop", "none"
    (got,) = outputs(*from_folder(tmp_path, config, *options))
    assert_close(got, planes(PHOTO.resize((9, 7), BICUBIC), 0.5, 1, STD))


@pytest.mark.parametrize(
    "key, value",
    [("size", "224"), ("size", -1), ("crop_size", {}), ("resample", 1), ("image_std", [1, 0, 1])]
    + [("image_mean", [1, 2]), ("image_mean", "0.5"), ("do_resize", "no"), ("crop_pct", 2)]
    + [("max_size", 0.5), ("ensure_multiple_of", 0)],
)
def test_bad_setting_is_named(tmp_path, key, value):
    size = {"size": {"height": 8, "width": 8} if key == "ensure_multiple_of" else 8}
    message = refusal("run", *from_folder(tmp_path, size | {key: value}))
    assert f"preprocessor_config.json: {key}" in message


HALVES = {"mean": 0.5, "std": 0.5}
IMAGENET = {"mean": MEAN, "std": STD}
OPENAI = {"mean": [0.48145466, 0.4578275, 0.40821073], "std": [0.26862954, 0.26130258, 0.27577711]}
NEAREST = Image.Resampling.NEAREST


def stretched(width, height, resample=BILINEAR, **levels):
    return planes(PHOTO.resize((width, height), resample), **levels)


def cropped(shorter, side, resample=BILINEAR, **levels):
    return planes(floor_centre(shorter_side(PHOTO, shorter, resample), side), **levels)


def padded(array, rows, columns, mode="constant"):
    return np.pad(array, [(0, 0), (0, 0), rows, columns], mode)


DEIT = planes(floor_centre(PHOTO.resize((256, 256), BICUBIC), 224), **HALVES)
CLASSES = [
    ("ViT", {}, stretched(224, 224, **HALVES)),
    ("ViT", {"size": 16, "crop_size": 8, "do_center_crop": True}, stretched(16, 16, **HALVES)),
    ("ViT", {"size": 16, "resample": None, "image_mean": None}, stretched(16, 16, **HALVES)),
    ("Siglip", {}, stretched(224, 224, BICUBIC, **HALVES)),
    ("Pvt", {}, stretched(224, 224, **IMAGENET)),
    ("Segformer", {"reduce_labels": True}, stretched(512, 512, **IMAGENET)),
    ("Blip", {}, stretched(384, 384, BICUBIC, **OPENAI)),
    ("OwlViT", {"size": [8, 6], "rescale": False}, stretched(6, 8, BICUBIC, scale=1, **OPENAI)),
    ("CLIP", {}, cropped(224, 224, BICUBIC, **OPENAI)),
    ("CLIP", {"size": 20, "do_center_crop": False}, stretched(35, 20, BICUBIC, **OPENAI)),
    ("Bit", {"size": {"shortest_edge": 256}}, cropped(256, 224, BICUBIC, **OPENAI)),
    ("Beit", {}, DEIT),
    ("DeiT", {"size": 256, "crop_size": 224}, DEIT),
    ("MobileNetV2", {}, cropped(256, 224, **HALVES)),
    ("MobileViT", {"size": 288, "do_flip_channels": True}, cropped(288, 256)[:, ::-1]),
    ("MobileViT", {"do_flip_channel_order": False}, cropped(224, 256)),
    ("ConvNext", {}, stretched(384, 384, **HALVES)),
    ("ConvNext", {"size": 224}, cropped(256, 224, **HALVES)),
    ("Levit", {}, cropped(256, 224, BICUBIC, **IMAGENET)),
    ("PoolFormer", {}, cropped(248, 224, BICUBIC, **IMAGENET)),
    (
        "PoolFormer",
        {"size": [19, 19], "crop_pct": 0.95, "crop_size": 19},
        cropped(20, 19, BICUBIC, **IMAGENET),
    ),
    ("EfficientNet", {}, stretched(346, 346, NEAREST, mean=0.5, std=0.25)),
    ("EfficientNet", {"size": 9, "include_top": False}, stretched(9, 9, NEAREST, **HALVES)),
    (
        "EfficientNet",
        {"size": 9, "do_normalize": False, "rescale_offset": True, "rescale_factor": 1 / 127.5},
        stretched(9, 9, NEAREST, scale=1 / 127.5, mean=1, std=0.5),
    ),
    ("DPT", {"size": 30, "ensure_multiple_of": 4}, stretched(32, 32, BICUBIC, **HALVES)),
    ("DPT", {"size": 60, "keep_aspect_ratio": True}, stretched(60, 34, BICUBIC, **HALVES)),
    (
        "DPT",
        {"do_resize": False, "do_pad": True, "size_divisor": 15},
        padded(planes(PHOTO, **HALVES), (2, 3), (2, 3)),
    ),
    ("GLPN", {}, stretched(64, 32)),
    ("Swin2SR", {}, padded(planes(PHOTO), (0, 8), (0, 2), "symmetric")),
    ("Swin2SR", {"pad_size": 128}, padded(planes(PHOTO), (0, 88), (0, 58), "symmetric")),
    ("Swin2SR", {"do_pad": False}, planes(PHOTO)),
    ("Detr", {"size": 800}, stretched(1333, 762, **IMAGENET)),
    (
        "Detr",
        {"size": {"max_height": 30, "max_width": 30}, "pad_size": {"height": 30, "width": 32}},
        padded(stretched(30, 17, **IMAGENET), (0, 13), (0, 2)),
    ),
    ("Yolos", {"size": 50, "max_size": 100}, stretched(80, 48, **IMAGENET)),
    ("RTDetr", {}, stretched(640, 640)),
    (
        "Sam",
        {"size": {"longest_edge": 50}, "pad_size": {"height": 50, "width": 50}},
        padded(stretched(50, 29, **IMAGENET), (0, 21), (0, 0)),
    ),
]


@pytest.mark.parametrize("stem, keys, expected", CLASSES, ids=[row[0] for row in CLASSES])
def test_classes(tmp_path, stem, keys, expected):
    arguments = from_folder(tmp_path, keys | {"image_processor_type": f"{stem}ImageProcessor"})
    assert_close(outputs(*arguments)[0], expected)
    assert "warning" not in pipit("run", *arguments).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"feature_extractor_type": "DeiTFeatureExtractor"},
        {
            "image_processor_type": "DeiTImageProcessorFast",
            "device": None,
            "default_to_square": True,
        },
        {},
    ],
    ids=["older", "fast", "model type"],
)
def test_other_names_of_a_class(tmp_path, keys):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit" if keys else "deit"}))
    assert_close(outputs(*from_folder(tmp_path, keys))[0], DEIT)


DEPTH_ANYTHING = {
    "image_processor_type": "DPTImageProcessor",
    "size": {"height": 518, "width": 518},
    "keep_aspect_ratio": True,
    "ensure_multiple_of": 14,
}


def test_depth_anything(tmp_path):
    photo = noise(640, 480)
    (got,) = outputs(*from_folder(tmp_path, DEPTH_ANYTHING, photo=photo))
    assert_close(got, planes(photo.resize((686, 518), BICUBIC), **HALVES))


def test_a_model_of_one_size_still_runs(tmp_path):
    arguments = from_folder(tmp_path, DEPTH_ANYTHING, declared="float[1,3,518,518]")
    assert_close(outputs(*arguments)[0], stretched(518, 518, BICUBIC, **HALVES))
    assert "warning: input 'x' has a fixed size" in pipit("run", *arguments).stderr


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"image_processor_type": "DonutImageProcessor"}, "the processor DonutImageProcessor"),
        ({"feature_extractor_type": "ViTMAEFeatureExtractor"}, "the processor ViTMAEFeature"),
        (
            {"image_processor_type": "CLIPImageProcessor", "use_square_size": True},
            "the key 'use_sq",
        ),
        ({"do_thumbnail": True}, "the key 'do_thumbnail'"),
        ({"do_pad": True}, "the key 'do_pad'"),
    ],
)
def test_what_is_unknown_is_named(tmp_path, keys, words):
    notices = pipit("run", *from_folder(tmp_path, keys | {"size": 8})).stderr
    assert f"warning: pipit does not know {words}" in notices
