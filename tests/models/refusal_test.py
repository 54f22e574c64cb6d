"""A damaged or unsupported folder gets an error that names the cause."""

import json
import os

import numpy as np
import pytest

from tests.cli.harness import pipit, refusal
from tests.models.seeded import header_and_data, safetensors_file, save_folder, seeded_weights

BIAS = "encoder.layer.1.output.dense.bias"
INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00002.safetensors"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90868376\n"


def refusal_of_file(folder, content):
    (save_folder(folder, "bert") / "model.safetensors").write_bytes(content)
    message = refusal("info", folder)
    assert "model.safetensors" in message
    return message


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: b"", "empty"),
        (lambda file: file[:5], "cut off"),
        (lambda file: file[:100], "cut off"),
        (lambda file: file[:-1], "cut off"),
        (lambda file: file + b"\0", "last 1 bytes belong to no tensor"),
        (lambda file: b"\xff" * 8 + file[8:], "header claims 18446744073709551615 bytes"),
        (lambda file: (20).to_bytes(8, "little") + file[8:], "not valid JSON"),
        (lambda file: POINTER, "Git LFS pointer"),
        (lambda file: b"<!DOCTYPE html><html>", "not a safetensors file"),
        (lambda file: safetensors_file(b'{"a": {}, "a": {}}', b""), "duplicate"),
        (lambda file: safetensors_file(b'{"a":' + b"[" * 100_000, b""), "not valid JSON"),
        (lambda file: safetensors_file(b"{}" + b" " * 2**24, b""), "limit of 16 MiB"),
    ],
)
def test_a_damaged_file(tmp_path, damage, words):
    file = safetensors_file(*header_and_data(seeded_weights("bert")))
    assert words in refusal_of_file(tmp_path, damage(file))


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"shape": [17]}, "has 64 bytes, but its shape and the type F32 take 68"),
        ({"dtype": "F16"}, "take 32"),
        ({"shape": [-4, -4]}, "impossible shape"),
        ({"shape": [2**62 + 4, 4]}, "impossible shape"),
        ({"shape": [16.5]}, "impossible shape"),
        ({"shape": 16}, "needs a dtype"),
        ({"shape": [1] * 8 + [16]}, "9 axes"),
        ({"dtype": None}, "needs a dtype"),
        ({"dtype": "I32"}, "the type I32"),
        ({"dtype": "F4"}, "the type F4"),
        ({"data_offsets": [0]}, "needs a dtype"),
        ({"data_offsets": [64, 0]}, "impossible data_offsets"),
        ({"data_offsets": [-64, 0]}, "impossible data_offsets"),
        ({"data_offsets": [2**62, 2**62 + 64]}, "cut off"),
        ({"data_offsets": [4, 68]}, "overlap"),
    ],
)
def test_a_lying_header(tmp_path, lie, words):
    header, data = header_and_data(seeded_weights("bert"))
    header[BIAS] |= lie
    message = refusal_of_file(tmp_path, safetensors_file(header, data))
    assert words in message and BIAS in message


@pytest.mark.parametrize("shards", [0, 2])
def test_a_missing_tensor(tmp_path, shards):
    weights = seeded_weights("bert_classes")
    del weights[f"bert.{BIAS}"]
    save_folder(tmp_path, "bert_classes", weights, shards)
    assert f"'bert.{BIAS}' is missing" in refusal("info", tmp_path)


def test_a_tensor_of_another_shape(tmp_path):
    save_folder(tmp_path, "bert", seeded_weights("bert") | {BIAS: np.zeros((1, 16), np.float32)})
    assert f"'{BIAS}' is 1x16, but config.json makes it 16" in refusal("info", tmp_path)


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("bert", {"intermediate_size": 32}, "intermediate.dense.weight' is 24x16"),
        ("bert", {"num_hidden_layers": 2**24}, "'encoder.layer.2."),
        ("bert", {"num_attention_heads": 3}, "3 attention heads"),
        ("bert", {"num_attention_heads": 0}, "num_attention_heads"),
        ("bert", {"hidden_size": "16"}, "hidden_size"),
        ("bert", {"hidden_size": 1e30}, "hidden_size"),
        ("bert", {"layer_norm_eps": -1}, "layer_norm_eps"),
        ("bert", {"hidden_act": "laplace"}, "hidden_act 'laplace'"),
        (
            "bert",
            {"position_embedding_type": "relative_key"},
            "position_embedding_type 'relative_k",
        ),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("bert", {"add_cross_attention": True}, "add_cross_attention"),
        ("bert", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("bert", {"auto_map": {"AutoModel": "own.Bert"}}, "auto_map"),
        ("bert", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("bert", {"architectures": ["BertForMultipleChoice"]}, "BertForMultipleChoice"),
        ("bert", {"architectures": ["BertForImageClassification"]}, "BertForImageClassification"),
        (
            "bert",
            {"architectures": ["BertForTokenClassification"]},
            "'classifier.weight' is missing",
        ),
        ("bert_classes", {"id2label": {"0": "ash"}}, "'classifier.weight' is 3x16"),
        ("vit", {"image_size": 32}, "position_embeddings' is 1x5x16"),
        ("vit", {"is_causal": True}, "is_causal"),
        ("vit", {"patch_size": 17}, "patch_size"),
        ("vit", {"qkv_bias": "no"}, "qkv_bias"),
        ("dinov2", {"image_size": [32, 8]}, "image_size"),
        ("resnet", {"layer_type": "preactivation"}, "layer_type 'preactivation'"),
        ("resnet", {"depths": [2]}, "depths"),
        ("resnet", {"hidden_sizes": [8] * 17}, "hidden_sizes"),
    ],
)
def test_a_config_that_pipit_cannot_follow(tmp_path, name, settings, words):
    assert words in refusal("info", save_folder(tmp_path, name, **settings))


def test_another_model_type(tmp_path):
    message = refusal("info", save_folder(tmp_path, "bert", model_type="deberta-v2"))
    assert all(word in message for word in ("'deberta-v2'", "xlm-roberta", "optimum-cli export"))
    assert "no model_type" in refusal("info", save_folder(tmp_path, "bert", model_type=None))


def test_weights_without_their_folder(tmp_path):
    save_folder(tmp_path, "bert")
    assert "name the folder" in refusal("info", tmp_path / "model.safetensors")
    (tmp_path / "config.json").unlink()
    assert "no config.json" in refusal("info", tmp_path)


def test_only_a_pickle(tmp_path):
    (save_folder(tmp_path, "bert") / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    message = refusal("info", tmp_path)
    assert "pytorch_model.bin is a pickle" in message and "save_pretrained" in message


@pytest.mark.parametrize(
    ("replace", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.symlink_to("gone"), "No such file"),
        (lambda path: path.write_bytes(POINTER), "Git LFS pointer"),
        (lambda path: path.write_bytes(safetensors_file({}, b"")), "is missing"),
        (os.mkfifo, "not an ordinary file"),
    ],
)
def test_a_bad_shard(tmp_path, replace, words):
    (save_folder(tmp_path, "bert", shards=2) / SHARD).unlink()
    replace(tmp_path / SHARD)
    message = refusal("info", tmp_path, timeout=60)
    assert SHARD in message and words in message


@pytest.mark.parametrize("name", ["../{shard}", "inner/../../{shard}", "{outside}/{shard}"])
def test_a_shard_stays_in_the_folder(tmp_path, name):
    folder = save_folder(tmp_path / "model", "bert", shards=2)
    (folder / "inner").mkdir()
    (folder / SHARD).rename(tmp_path / SHARD)
    index = (folder / INDEX).read_text()
    (folder / INDEX).write_text(index.replace(SHARD, name.format(shard=SHARD, outside=tmp_path)))
    assert "must lie in the model's folder" in refusal("info", folder)

    (folder / INDEX).write_text(index)
    (folder / SHARD).symlink_to(f"../{SHARD}")
    pipit("info", folder)


@pytest.mark.parametrize("index", [{}, {"weight_map": []}, {"weight_map": {BIAS: 1}}])
def test_a_bad_index(tmp_path, index):
    (save_folder(tmp_path, "bert", shards=2) / INDEX).write_text(json.dumps(index))
    assert INDEX in refusal("info", tmp_path)


def test_too_many_shards(tmp_path):
    (save_folder(tmp_path, "bert", shards=2) / "empty").write_bytes(safetensors_file({}, b""))
    names = {str(i): "./" * i + "empty" for i in range(1001)}
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": names}))
    assert "limit of 1000 files" in refusal("info", tmp_path)
