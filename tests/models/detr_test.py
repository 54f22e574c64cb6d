"""DETR, built from safetensors, gives the answers of transformers."""

import json

import numpy as np
import pytest

from tests.cli.harness import outputs, refusal, save_array
from tests.models.seeded_detr import ANSWER, PICTURES, save_folder


def test_answers_of_transformers(tmp_path):
    with np.load(ANSWER) as answer:
        folder = save_folder(tmp_path, json.loads(answer["shapes"].item()))
        got = outputs(folder, save_array(tmp_path, PICTURES), "--device", "cpu")
        for array, name in zip(got, ["logits", "boxes"], strict=True):
            np.testing.assert_allclose(array, answer[name], rtol=1e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dilation": True}, "dilation"),
        ({"backbone_config": {"backbone": "resnet50", "output_stride": 16}}, "output_stride"),
        ({"backbone": "resnet18"}, "only on timm's backbone"),
        ({"backbone_config": {"model_type": "resnet"}}, "only on timm's backbone"),
        ({"use_timm_backbone": False}, "use_timm_backbone"),
        ({"position_embedding_type": "learned"}, "position_embedding_type"),
        ({"architectures": ["DetrForSegmentation"]}, "DetrForSegmentation"),
    ],
)
def test_what_is_not_implemented_is_named(tmp_path, settings, words):
    assert words in refusal("info", save_folder(tmp_path, {"unused": [1]}, **settings))
